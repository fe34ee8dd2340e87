//! Turning the files of one folder into a module: overrides, duplicates and decoding.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use plumb_syntax::{
    Attribute, Block, Body, Diagnostics, Name, Schema, Source, Span, parse_file, quote,
};

use super::folder::is_override;
use crate::addr::Mode;
use crate::decl::{Layers, check_language_block, check_required_version, read};
use crate::query::is_query_file;
use crate::{
    Check, Import, Local, Module, ModuleCall, MovedBlock, Output, Provider, Removed, Resource,
    Settings, Variable,
};

/// Parsing this much takes several times as long as starting a thread.
const MIN_BYTES_PER_THREAD: usize = 32 << 10;

const NAME: &[&str] = &["name"];
const TYPE_AND_NAME: &[&str] = &["type", "name"];
const FILE: Schema = Schema {
    required: &[],
    optional: &[],
    blocks: &[
        ("terraform", &[]),
        ("language", &[]),
        ("required_providers", &[]),
        ("provider", NAME),
        ("variable", NAME),
        ("locals", &[]),
        ("output", NAME),
        ("module", NAME),
        ("resource", TYPE_AND_NAME),
        ("data", TYPE_AND_NAME),
        ("ephemeral", TYPE_AND_NAME),
        ("action", TYPE_AND_NAME),
        ("check", NAME),
        ("moved", &[]),
        ("removed", &[]),
        ("import", &[]),
    ],
};

const QUERY_FILE: Schema = Schema {
    blocks: &[("list", TYPE_AND_NAME), ("provider", NAME), ("variable", NAME), ("locals", &[])],
    ..Schema::EMPTY
};

/// The blocks of a folder, sorted by how they combine.
#[derive(Default)]
struct Blocks {
    settings: Vec<Block>,
    settings_overrides: Vec<Block>,
    language: Vec<Block>,
    locals: BTreeMap<Name, Attribute>,
    /// Those that have a name, in source order.
    named: Vec<Layers>,
    /// From the kind and name of a block to its place in `named`.
    places: BTreeMap<(Name, String), usize>,
    unnamed: Vec<Block>,
}

pub(super) fn assemble(
    dir: &str,
    sources: Vec<Arc<Source>>,
    diagnostics: &mut Diagnostics,
) -> Module {
    let mut found = Diagnostics::new();
    let mut blocks = Blocks::default();
    let (overrides, primary): (Vec<_>, Vec<_>) =
        sources.iter().partition(|source| is_override(source.name()));
    let mut all_parsed = true;
    for (source, body, syntax) in parse_sources([primary, overrides].concat()) {
        let parsed = !syntax.has_errors();
        found.extend(syntax);
        all_parsed &= parsed;
        let overriding = is_override(source.name());
        // What follows from a syntax error, such as an override that lacks its original, is noise.
        let mut noise = Diagnostics::new();
        let report = if parsed && (all_parsed || !overriding) { &mut found } else { &mut noise };
        let schema = if is_query_file(source.name()) { &QUERY_FILE } else { &FILE };
        for block in body.content(schema, report).blocks {
            match (overriding, parsed) {
                (true, true) => blocks.add_override(block, report),
                (false, true) => blocks.add(block, report),
                (_, false) if &*block.kind == "terraform" => blocks.settings.push(block),
                (_, false) => {}
            }
        }
    }
    let mut module = Module { dir: dir.into(), sources, ..Module::default() };
    // A module for another version of the language may have any number of errors that are beside the point.
    let mut version = Diagnostics::new();
    check_required_version(&blocks.settings, &blocks.settings_overrides, &mut version);
    blocks.language.iter().for_each(|block| check_language_block(block, &mut version));
    blocks.decode(&mut module, &mut found);
    diagnostics.extend(if version.has_errors() && all_parsed { version } else { found });
    module
}

/// Returns each of `sources` with its body and its syntax errors.
fn parse_sources(sources: Vec<&Arc<Source>>) -> Vec<(&Arc<Source>, Body, Diagnostics)> {
    let byte_count: usize = sources.iter().map(|source| source.text().len()).sum();
    let thread_count = match byte_count / MIN_BYTES_PER_THREAD {
        count @ 2.. => std::thread::available_parallelism().map_or(1, usize::from).min(count),
        _ => 1,
    };
    plumb_parallel::map_concurrently(sources, thread_count, |source| {
        let mut diagnostics = Diagnostics::new();
        (source, parse_file(source, &mut diagnostics), diagnostics)
    })
}

/// The labels, and a provider's alias.
fn identity(block: &Block) -> (Name, String) {
    let mut parts: Vec<String> = block.labels.iter().map(|label| label.text.to_string()).collect();
    if &*block.kind == "provider" {
        let later = &mut Diagnostics::new();
        let (content, _) =
            block.body.partial_content(&Schema { optional: &["alias"], ..Schema::EMPTY }, later);
        parts.extend(read::text(&content, "alias", later));
    }
    (block.kind.clone(), parts.join("."))
}

fn report_duplicate(
    subject: &str,
    name: &str,
    span: &Span,
    earlier: &Span,
    diagnostics: &mut Diagnostics,
) {
    let detail =
        format!("{name:?} is already declared at {earlier}. A module can use each name only once.");
    diagnostics.error(span, format!("Duplicate {subject}"), detail);
}

/// Returns the peers' term for a named block in the summary about its duplicate.
fn describe_duplicate(block: &Block) -> String {
    match &*block.kind {
        "variable" => "variable declaration".into(),
        "output" => "output definition".into(),
        "module" => "module call".into(),
        "provider" => "provider configuration".into(),
        kind => format!("{kind} {} configuration", quote(&block.labels[0].text)),
    }
}

fn report_missing_base(kind: &str, name: &str, span: &Span, diagnostics: &mut Diagnostics) {
    let summary = match kind {
        "variable" => "Missing base variable declaration to override".into(),
        "output" => "Missing base output definition to override".into(),
        "locals" => "Missing base local value definition to override".into(),
        "provider" => "Missing base provider configuration for override".into(),
        "module" => "Missing module call to override".into(),
        "data" | "ephemeral" => format!("Missing {kind} resource to override"),
        _ => format!("Missing {kind} to override"),
    };
    let detail = format!(
        "An override file only amends what another file declares, and none declares {name:?}."
    );
    diagnostics.error(span, summary, detail);
}

impl Blocks {
    fn add(&mut self, block: Block, diagnostics: &mut Diagnostics) {
        match &*block.kind {
            "terraform" => self.settings.push(block),
            "language" => self.language.push(block),
            "required_providers" => {
                diagnostics.error(
                    &block.span,
                    "Invalid required_providers block",
                    "It belongs inside a terraform block.",
                );
            }
            "moved" | "removed" | "import" => self.unnamed.push(block),
            "locals" => {
                for local in block.body.just_attributes(diagnostics) {
                    read::check_name(
                        &local.name,
                        &local.name_span,
                        "local value name",
                        diagnostics,
                    );
                    match self.locals.get(&local.name) {
                        Some(earlier) => report_duplicate(
                            "local value definition",
                            &local.name,
                            &local.span,
                            &earlier.span,
                            diagnostics,
                        ),
                        None => drop(self.locals.insert(local.name.clone(), local)),
                    }
                }
            }
            _ => match self.places.entry(identity(&block)) {
                Entry::Occupied(place) => {
                    let earlier = &self.named[*place.get()].block.span;
                    report_duplicate(
                        &describe_duplicate(&block),
                        &place.key().1,
                        &block.span,
                        earlier,
                        diagnostics,
                    );
                }
                Entry::Vacant(place) => {
                    place.insert(self.named.len());
                    self.named.push(Layers::new(block));
                }
            },
        }
    }

    fn add_override(&mut self, block: Block, diagnostics: &mut Diagnostics) {
        match &*block.kind {
            "terraform" => self.settings_overrides.push(block),
            "language" => self.language = vec![block],
            "required_providers" => self.add(block, diagnostics),
            kind @ ("moved" | "removed" | "import" | "check") => {
                let summary = match kind {
                    "check" => "Can't override check blocks".to_owned(),
                    "removed" => "Cannot override 'Removed' blocks".to_owned(),
                    _ => format!("Cannot override '{kind}' blocks"),
                };
                diagnostics.error(&block.span, summary, "Move the block to an ordinary file.");
            }
            "locals" => {
                for local in block.body.just_attributes(diagnostics) {
                    match self.locals.get_mut(&local.name) {
                        Some(original) => *original = local,
                        None => {
                            report_missing_base("locals", &local.name, &local.span, diagnostics)
                        }
                    }
                }
            }
            kind => {
                let identity = identity(&block);
                match self.places.get(&identity) {
                    Some(&place) => self.named[place].overrides.push(block.body),
                    // A provider's default configuration exists even when it is not written.
                    None if kind == "provider" && identity.1 == *block.labels[0].text => {
                        self.add(block, diagnostics)
                    }
                    None => report_missing_base(kind, &identity.1, &block.span, diagnostics),
                }
            }
        }
    }

    fn decode(self, module: &mut Module, diagnostics: &mut Diagnostics) {
        module.settings = Settings::decode(&self.settings, &self.settings_overrides, diagnostics);
        for (name, Attribute { expr, span, .. }) in self.locals {
            module.locals.insert(name.clone(), Arc::new(Local { name, expr, span }));
        }
        for layers in &self.named {
            decode_named(layers, module, diagnostics);
        }
        for block in &self.unnamed {
            match &*block.kind {
                "moved" => module.moved.extend(MovedBlock::decode(block, diagnostics)),
                "removed" => {
                    module.removed.extend(Removed::decode(block, diagnostics).map(Arc::new))
                }
                _ => module.imports.extend(Import::decode(block, diagnostics).map(Arc::new)),
            }
        }
    }
}

fn decode_named(layers: &Layers, module: &mut Module, diagnostics: &mut Diagnostics) {
    let name = layers.block.labels[0].text.clone();
    let mut resource = None;
    match &*layers.block.kind {
        "provider" => module.providers.push(Arc::new(Provider::decode(layers, diagnostics))),
        "variable" => {
            module.variables.extend([(name, Arc::new(Variable::decode(layers, diagnostics)))])
        }
        "output" => module.outputs.extend([(name, Arc::new(Output::decode(layers, diagnostics)))]),
        "module" => module
            .calls
            .extend(ModuleCall::decode(layers, diagnostics).map(|call| (name, Arc::new(call)))),
        "check" => {
            let check;
            (check, resource) = Check::decode(&layers.block, diagnostics);
            module.checks.insert(name, Arc::new(check));
        }
        kind => {
            resource =
                Mode::from_keyword(kind).map(|mode| Resource::decode(mode, layers, diagnostics))
        }
    }
    let Some(resource) = resource else { return };
    // Only the data source of a check block can get this far under a name that is taken.
    match module.resources.get(&resource.name) {
        Some(earlier) => report_duplicate(
            &format!("data {} configuration", quote(&resource.name.type_name)),
            &resource.name.to_string(),
            &resource.span,
            &earlier.span,
            diagnostics,
        ),
        None => module.resources.extend([(resource.name.clone(), Arc::new(resource))]),
    }
}
