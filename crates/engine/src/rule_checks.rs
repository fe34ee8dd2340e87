//! Warns of rules in a root module's own `plumb.hcl` that have no effect.

use std::collections::BTreeSet;

use plumb_config::addr::{InstanceAddr, Mode};
use plumb_syntax::Diagnostics;

use crate::graph::ConfigGraph;
use crate::ignore::is_valid_path;

/// `addrs` are the known instances. If `is_complete`, they include all configured ones.
pub(crate) fn check_rules(
    graph: &ConfigGraph,
    addrs: impl Iterator<Item = InstanceAddr>,
    is_complete: bool,
) -> Diagnostics {
    let mut warnings = Diagnostics::new();
    // The schema of each resource type that each rule can match.
    let mut schemas = Vec::from_iter(graph.rules.iter().map(|_| Vec::new()));
    if schemas.is_empty() {
        return warnings;
    }
    let mut seen = BTreeSet::new();
    for (_, block) in graph.iter_blocks() {
        for &index in graph.rules.find_block_rules(&block.addr).iter() {
            if seen.insert((index, &block.addr.name.type_name)) {
                schemas[index].push(&block.schema.block);
            }
        }
    }
    let mut is_used: Vec<_> = (graph.rules.iter().zip(&schemas))
        .map(|((_, pattern), schemas)| !schemas.is_empty() && !(is_complete && pattern.has_keys()))
        .collect();
    if is_used.contains(&false) {
        for addr in addrs.filter(|addr| addr.mode() == Mode::Managed) {
            graph
                .rules
                .find_instance_rules(&addr)
                .into_iter()
                .for_each(|index| is_used[index] = true);
        }
    }
    for (index, (rule, _)) in graph.rules.iter().enumerate().filter(|(_, (rule, _))| rule.is_local)
    {
        if !is_used[index] {
            let detail = format!("No resource instance matches the pattern {}.", rule.pattern);
            warnings.warning(&rule.span, "Lifecycle rule matches nothing", detail);
        }
        let paths = rule.ignore_changes.iter().filter_map(|list| list.as_list().ok()).flatten();
        for path in paths.filter(|_| !schemas[index].is_empty()) {
            if !schemas[index].iter().any(|schema| is_valid_path(path, schema)) {
                let detail = format!(
                    "No resource type that {} matches has the argument {}.",
                    rule.pattern,
                    path.span().text()
                );
                warnings.warning(path.span(), "Ignored path matches nothing", detail);
            }
        }
    }
    warnings
}
