//! Static analysis of how much of each input reaches the state.
//!
//! A digest lets a reader of the state test guesses. So the state holds the digest of a value only
//! if it also holds the value, and the value reaches nothing secret.

use plumb_config::addr::Mode;
use plumb_config::{ModuleId, Reference, Referent};
use plumb_syntax::{Access, AccessKind, BinaryOp, Call, Expr, ExprKind, Span, Traversal};

use crate::decode::Use;
use crate::graph::{Block, ConfigGraph, Node, NodeKind, find_linked_outputs};

/// A value with several uses has the greatest of their exposures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exposure {
    #[default]
    Unused,
    /// It affects the state, which does not contain it: `bcrypt(x)`, `x != ""`, `length(x)`.
    Opaque,
    /// The state contains a deterministic hash of it.
    Hashed,
    /// The state may contain it, which only a search of the planned values can confirm.
    Partial,
    /// The state contains all of it, possibly encoded.
    Complete,
    /// A file path or a lookup key, which is a name rather than data.
    Identifier,
    Secret,
}

/// Functions whose result contains all of their arguments, possibly encoded.
const ENCODING_FUNCTIONS: &str = "abspath base64decode base64encode base64gzip chomp concat \
    flatten format indent join jsonencode nonsensitive reverse sort textencodebase64 tobool tolist \
    tomap tonumber toset tostring trimspace urlencode yamlencode";
/// Functions whose result can contain parts of their arguments.
const SELECTING_FUNCTIONS: &str = "basename chunklist cidrhost cidrsubnet cidrsubnets coalesce \
    coalescelist compact csvdecode dirname distinct element formatlist jsondecode keys lookup lower \
    matchkeys max merge min one replace setintersection setproduct setsubtract setunion slice split \
    substr templatestring title transpose trim trimprefix trimsuffix try upper values yamldecode zipmap";
const HASH_FUNCTIONS: &str = "base64sha256 base64sha512 md5 sha1 sha256 sha512 uuidv5";
/// Substrings of the names of provider arguments that hold credentials. Schemas rarely mark them.
const CREDENTIAL_NAMES: [&str; 8] =
    ["auth", "cert", "credential", "exec", "key", "pass", "secret", "token"];

impl Exposure {
    pub fn is_secret(self) -> bool {
        self == Self::Secret
    }

    pub fn limit_to(self, limit: Self) -> Self {
        if self.is_secret() { self } else { self.min(limit) }
    }

    /// Returns `Secret` if `expr` calls `sensitive`.
    fn check_sensitivity(self, expr: &Expr) -> Self {
        let is_sensitive = (expr.calls().iter())
            .any(|call| call.name.ends_with("sensitive") && !call.name.ends_with("nonsensitive"));
        if is_sensitive { Self::Secret } else { self }
    }

    fn for_argument(self, call: &Call, index: usize) -> Self {
        let name = call.name.trim_start_matches("core::");
        let is_in = |names: &str| names.split(' ').any(|listed| listed == name);
        match (name, index) {
            ("templatefile", 1) => self.limit_to(Self::Partial),
            // A precision, as in `%.3s`, truncates its argument.
            ("format", 1..) if may_truncate(&call.args[0]) => self.limit_to(Self::Partial),
            ("lookup", 1) => self.for_key(&call.args[index]),
            _ if name.starts_with("file") || name == "templatefile" => self.max(Self::Identifier),
            _ if is_in(ENCODING_FUNCTIONS) => self,
            _ if is_in(SELECTING_FUNCTIONS) => self.limit_to(Self::Partial),
            _ if is_in(HASH_FUNCTIONS) => self.limit_to(Self::Hashed),
            _ => self.limit_to(Self::Opaque),
        }
    }

    fn for_key(self, key: &Expr) -> Self {
        match key.kind() {
            ExprKind::Literal(_) if self >= Self::Partial => self.max(Self::Identifier),
            _ => self.limit_to(Self::Opaque),
        }
    }
}

fn may_truncate(format: &Expr) -> bool {
    let ExprKind::Literal(value) = format.kind() else { return true };
    let mut verbs = value.as_str().unwrap_or_default().split('%').skip(1);
    verbs.any(|verb| verb.chars().take_while(|it| !it.is_alphabetic()).any(|it| it == '.'))
}

/// Visits `expr` and its subexpressions in preorder, each with its exposure. The parser bounds the depth.
pub(super) fn walk_expression<'e>(
    expr: &'e Expr,
    exposure: Exposure,
    visit: &mut dyn FnMut(&'e Expr, Exposure),
) {
    visit(expr, exposure);
    let [partial, opaque] =
        [Exposure::Partial, Exposure::Opaque].map(|limit| exposure.limit_to(limit));
    let mut walk = |child: &'e Expr, exposure| walk_expression(child, exposure, visit);
    match expr.kind() {
        ExprKind::Call(call) => (call.args.iter().enumerate())
            .for_each(|(index, argument)| walk(argument, exposure.for_argument(call, index))),
        ExprKind::Access { source, steps } => {
            walk(source, partial);
            let mut stack: Vec<&Access> = steps.iter().collect();
            while let Some(step) = stack.pop() {
                match &step.kind {
                    AccessKind::Attr(_) => {}
                    AccessKind::Index(key) => walk(key, exposure.for_key(key)),
                    AccessKind::Splat(steps) => stack.extend(steps),
                }
            }
        }
        ExprKind::Conditional { condition, if_true, if_false } => {
            walk(condition, opaque);
            walk(if_true, partial);
            walk(if_false, partial);
        }
        ExprKind::For(comprehension) => {
            walk(&comprehension.collection, partial);
            comprehension.key.iter().for_each(|key| walk(key, partial));
            walk(&comprehension.value, partial);
            comprehension.condition.iter().for_each(|condition| walk(condition, opaque));
        }
        ExprKind::Binary { rest, .. } => {
            let is_sum = rest.iter().all(|(operator, _)| *operator == BinaryOp::Add);
            let exposure = if is_sum { partial } else { opaque };
            expr.kind().each_child(&mut |child| walk(child, exposure));
        }
        kind => kind.each_child(&mut |child| walk(child, exposure)),
    }
}

/// Returns the exposure of each node's value; for a block or a call, of its `for_each` or `count`.
pub(super) fn compute_node_exposures(
    graph: &ConfigGraph,
    has_instances: &dyn Fn(&Block) -> bool,
) -> Vec<Exposure> {
    let mut flow = DataFlow { graph, nodes: vec![Exposure::Unused; graph.nodes.len()] };
    for node in graph.order.iter().rev().map(|&id| &graph[id]) {
        let (index, module) = (node.id.index(), node.module);
        match &node.kind {
            NodeKind::Input(variable, argument) => {
                if variable.sensitive || variable.ephemeral {
                    flow.raise_exposure(index, Exposure::Secret);
                }
                if let (Some(expr), Some(caller), Some(expand)) =
                    (argument, graph.config[module].parent, graph.get_module_nodes(module).expand)
                {
                    flow.propagate_node(index, caller, expr, expand.index());
                }
            }
            NodeKind::Local(local) => flow.propagate_node(index, module, &local.expr, index),
            NodeKind::Output(output) => {
                if (output.sensitive || output.ephemeral) && module != ModuleId::ROOT {
                    flow.raise_exposure(index, Exposure::Secret);
                }
                flow.propagate_node(index, module, &output.expr, index);
            }
            NodeKind::Provider(provider) => {
                for (argument, exposure) in list_arguments(node) {
                    flow.propagate_expression(module, argument.expr, exposure, index);
                }
                let for_each = provider.decl.as_ref().and_then(|decl| decl.for_each.as_ref());
                flow.propagate_repetition(index, module, for_each);
            }
            NodeKind::Block(block) => {
                let limit =
                    if has_instances(block) { Exposure::Complete } else { Exposure::Partial };
                for (argument, exposure) in list_arguments(node) {
                    let exposure = exposure.limit_to(limit);
                    flow.propagate_expression(module, argument.expr, exposure, index);
                }
                for traversal in block.iter_provisioner_traversals() {
                    flow.propagate_traversal(module, traversal, Exposure::Secret, index);
                }
                flow.propagate_repetition(index, module, block.decl.repetition.expr());
            }
            NodeKind::Expand(call, _) => {
                flow.propagate_repetition(index, module, call.repetition.expr());
            }
            _ => {}
        }
    }
    flow.nodes
}

/// Returns the arguments of a resource or provider block, each with its exposure.
pub(super) fn list_arguments(node: &Node) -> Vec<(Use<'_>, Exposure)> {
    let arguments = match &node.kind {
        NodeKind::Block(block) => block.template.uses(),
        NodeKind::Provider(provider) => provider.template.iter().flat_map(|it| it.uses()).collect(),
        _ => Vec::new(),
    };
    let get_exposure = |argument: &Use| match node.as_block() {
        Some(block) if is_secret_argument(block, &argument.names) => Exposure::Secret,
        Some(block) if block.ignore.is_none() && !argument.is_dynamic => Exposure::Complete,
        None if argument.names.iter().any(|name| is_credential_name(name)) => Exposure::Secret,
        _ => Exposure::Partial,
    };
    let add_exposure = |argument| {
        let exposure = get_exposure(&argument).check_sensitivity(argument.expr);
        (argument, exposure)
    };
    arguments.into_iter().map(add_exposure).collect()
}

pub(super) fn is_credential_name(name: &str) -> bool {
    CREDENTIAL_NAMES.iter().any(|substring| name.contains(substring))
}

/// Whether the attribute or nested block at the path `names` is or contains a secret.
pub(super) fn is_secret_argument(block: &Block, names: &[&plumb_value::Name]) -> bool {
    if !matches!(block.mode(), Mode::Managed | Mode::Data) {
        return true;
    }
    let mut schema = &block.schema.block;
    for name in names {
        if schema.attributes.get(&***name).is_some_and(|it| it.sensitive || it.write_only) {
            return true;
        }
        let Some(nested) = schema.nested(name) else { return false };
        schema = &nested.block;
    }
    schema.has_sensitive() || schema.has_write_only()
}

/// Returns the exposure of the file or path that the call at `span`, which `node` evaluates, reads.
pub(super) fn get_call_exposure(nodes: &[Exposure], node: &Node, span: &Span) -> Exposure {
    let expr = match &node.kind {
        NodeKind::Input(_, argument) => argument.as_ref(),
        NodeKind::Local(local) => Some(&local.expr),
        NodeKind::Output(output) => Some(&output.expr),
        NodeKind::Expand(call, _) => call.repetition.expr(),
        NodeKind::Block(block) => block.decl.repetition.expr(),
        _ => None,
    };
    let arguments = list_arguments(node).into_iter().map(|(it, exposure)| (it.expr, exposure));
    let roots: Vec<_> = arguments.chain(expr.map(|expr| (expr, nodes[node.id.index()]))).collect();
    let contains_call = |expr: &Expr| {
        expr.span().file() == span.file() && expr.span().range().contains(&span.range().start)
    };
    let mut innermost = None;
    for &(root, exposure) in roots.iter().filter(|(root, _)| contains_call(root)) {
        walk_expression(root, exposure, &mut |expr, exposure| {
            if contains_call(expr) {
                innermost = Some(match expr.kind() {
                    ExprKind::Call(call) if !matches!(&*call.name, "file" | "filebase64") => {
                        exposure.limit_to(Exposure::Hashed)
                    }
                    _ => exposure,
                });
            }
        });
    }
    // A call inside a template file can belong to any of the expressions.
    let greatest = || roots.iter().map(|(_, exposure)| *exposure).max().unwrap_or_default();
    innermost.unwrap_or_else(|| greatest().limit_to(Exposure::Partial))
}

struct DataFlow<'g> {
    graph: &'g ConfigGraph<'g>,
    nodes: Vec<Exposure>,
}

/// In each method, `each_node` is the index of the node whose `for_each` defines `each`.
impl DataFlow<'_> {
    fn raise_exposure(&mut self, node: usize, exposure: Exposure) {
        self.nodes[node] = self.nodes[node].max(exposure);
    }

    fn propagate_node(&mut self, node: usize, module: ModuleId, expr: &Expr, each_node: usize) {
        self.nodes[node] = self.nodes[node].check_sensitivity(expr);
        if self.nodes[node] != Exposure::Unused {
            self.propagate_expression(module, expr, self.nodes[node], each_node);
        }
    }

    fn propagate_repetition(&mut self, node: usize, module: ModuleId, expr: Option<&Expr>) {
        self.raise_exposure(node, Exposure::Partial);
        expr.into_iter().for_each(|expr| self.propagate_node(node, module, expr, node));
    }

    fn propagate_expression(
        &mut self,
        module: ModuleId,
        expr: &Expr,
        exposure: Exposure,
        each_node: usize,
    ) {
        walk_expression(expr, exposure, &mut |expr, exposure| {
            if let ExprKind::Variable(traversal) = expr.kind() {
                self.propagate_traversal(module, traversal, exposure, each_node);
            }
        });
    }

    fn propagate_traversal(
        &mut self,
        module: ModuleId,
        traversal: &Traversal,
        exposure: Exposure,
        each_node: usize,
    ) {
        let Ok(reference) = Reference::parse(traversal) else { return };
        let (graph, names) = (self.graph, self.graph.get_module_nodes(module));
        let mut is_whole_value = reference.rest.is_empty();
        let nodes: Vec<_> = match &reference.subject {
            Referent::Variable(name) => names.inputs.get(name).into_iter().collect(),
            Referent::Local(name) => names.locals.get(name).into_iter().collect(),
            Referent::Module(name) => {
                let Some(&child) = names.calls.get(name) else { return };
                let outputs = &graph.get_module_nodes(child).outputs;
                match graph.parse_output_reference(child, &reference.rest) {
                    Some((_, output)) => {
                        is_whole_value = reference.rest.len() == 1;
                        outputs.get(output).into_iter().collect()
                    }
                    None => outputs.iter_ids().collect(),
                }
            }
            Referent::Resource(_) => {
                is_whole_value = false;
                let outputs = find_linked_outputs(graph, module, &reference).into_iter();
                outputs
                    .filter_map(|(root, name)| graph.get_module_nodes(root).outputs.get(&name))
                    .collect()
            }
            Referent::EachKey | Referent::EachValue => {
                return self.raise_exposure(each_node, exposure.limit_to(Exposure::Partial));
            }
            _ => return,
        };
        let is_complete = is_whole_value && exposure == Exposure::Complete;
        let exposure = if is_complete { exposure } else { exposure.limit_to(Exposure::Partial) };
        nodes.into_iter().for_each(|node| self.raise_exposure(node.index(), exposure));
    }
}
