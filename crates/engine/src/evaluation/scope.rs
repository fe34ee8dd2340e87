//! Resolves the names and provider functions in the expressions of one node instance.

use std::path::Path;
use std::sync::Arc;

use plumb_config::addr::{InstanceKey, Mode, ResourceName};
use plumb_config::{ModuleId, Referent};
use plumb_lang::functions::{CallError, Param, Signature, call_declared};
use plumb_lang::{FileQuery, Host, Input, Scope};
use plumb_provider::schema::Parameter;
use plumb_syntax::{Diagnostic, Diagnostics, Expr, Name, Span, Step, StepKind, did_you_mean};
use plumb_value::{Marks, Type, Value, convert};

use super::context::{EvaluationContext, Phase};
use super::expansion::RepetitionData;
use super::instance_graph::ModuleInstance;
use super::remote_state::resolve_remote_outputs;
use super::value_store::CallMember;
use crate::graph::{Node, NodeKind};
use crate::ids::NodeId;
use crate::root_scopes::qualify_file_query;

#[derive(Clone, Copy)]
pub(crate) struct EvaluationScope<'s> {
    pub context: &'s EvaluationContext<'s>,
    /// The module instance in which names resolve. For a module call's argument it is the caller.
    pub module: &'s ModuleInstance,
    /// `None` for an expression that is not part of the graph.
    pub node: Option<&'s Node>,
    pub repetition: &'s RepetitionData,
    /// The value of `self`, or of `caller` in an action.
    pub self_value: Option<&'s Value>,
}

impl<'s> EvaluationScope<'s> {
    pub fn with_self(self, value: &'s Value) -> Self {
        Self { self_value: Some(value), ..self }
    }

    pub fn evaluate(&self, expr: &Expr) -> Result<Value, Diagnostics> {
        plumb_lang::eval(expr, self)
    }

    /// Evaluates the argument `name` to a non-null value of type `ty`, which can be unknown.
    pub fn evaluate_argument(
        &self,
        name: &str,
        expr: &Expr,
        ty: &Type,
    ) -> Result<Value, Diagnostics> {
        let value = self.evaluate(expr)?;
        let actual = match convert(&value, ty) {
            Ok(value) if !value.is_null() => return Ok(value),
            Ok(_) => "null".to_owned(),
            Err(_) => value.ty().with_article(),
        };
        let detail =
            format!("The {name} argument must be {}, but it is {actual}.", ty.with_article());
        Err(Diagnostic::error(format!("Invalid {name} argument"), detail).at(expr.span()).into())
    }

    /// Returns the value of `node` in `module`, or an unknown if it has none.
    fn read_node(&self, module: &ModuleInstance, node: Option<NodeId>) -> Value {
        let id = node.and_then(|node| module.find_node(&self.context.graph[node]));
        id.and_then(|id| self.context.values.get_value(id)).unwrap_or(Value::DYNAMIC)
    }

    fn read_variable(&self, name: &Name) -> Value {
        let graph = self.context.graph;
        let input = graph.get_module_nodes(self.module.module).inputs.get(name);
        let is_own_validation = matches!(
            self.node.map(|node| &node.kind),
            Some(NodeKind::Validation(variable, _)) if variable.name == *name
        );
        match input.map(|id| &graph[id].kind) {
            // A module must be valid for any input, and the given input can leave a block unused.
            Some(NodeKind::Input(variable, _))
                if self.context.phase == Phase::Validate && !is_own_validation =>
            {
                variable.unknown()
            }
            _ => self.read_node(self.module, input),
        }
    }

    /// Returns one output of one module instance. Other outputs may not have been evaluated yet.
    fn read_call_output(&self, child: ModuleId, key: &InstanceKey, name: &Name) -> Option<Value> {
        let EvaluationContext { graph, instances, values, .. } = self.context;
        let call = values.get_call(instances.find_expand_node(self.module, child)?)?;
        match &call.members[call.expansion.find_index(key)?] {
            CallMember::Instance(module) => {
                Some(self.read_node(module, Some(graph.get_module_nodes(child).outputs.get(name)?)))
            }
            CallMember::Override(outputs) => outputs.attr(name).cloned(),
        }
    }

    fn read_call(&self, child: ModuleId) -> Option<Value> {
        let EvaluationContext { graph, instances, values, provenance, .. } = self.context;
        let call = values.get_call(instances.find_expand_node(self.module, child)?);
        let call = call.filter(|call| !call.is_placeholder)?;
        if let Some(value) = &*call.cached_value.borrow() {
            return Some(value.clone());
        }
        let outputs = &graph.get_module_nodes(child).outputs;
        let members = call.members.iter().map(|member| match member {
            CallMember::Override(outputs) => outputs.clone(),
            CallMember::Instance(module) => Value::object(
                outputs.iter().map(|(name, id)| (name.clone(), self.read_node(module, Some(id)))),
            ),
        });
        let tags = provenance.map(|tracker| tracker.create_shape_tags(&call.expansion.tags));
        let value = call.expansion.assemble_value(members).with_marks(&tags.unwrap_or_default());
        // A reference to a key that does not exist gets here before the call is closed.
        call.cached_value.replace(call.is_closed.get().then(|| value.clone()));
        Some(value)
    }

    /// Resolves a reference from a provisioner or postcondition to its own block. Returns the value
    /// and the number of `steps` that it consumes.
    fn read_own_block(&self, node: &Node, steps: &[Step]) -> Option<(Value, usize)> {
        let self_value = self.self_value?;
        let own_key = match self.repetition {
            RepetitionData::None => return Some((self_value.clone(), 0)),
            RepetitionData::Count(key) | RepetitionData::ForEach(key, _) => key,
        };
        let StepKind::Index(key) = &steps.first()?.kind else { return None };
        let key = InstanceKey::from_value(&convert(key, own_key.ty()).ok()?)?;
        if InstanceKey::from_value(own_key).as_ref() == Some(&key) {
            return Some((self_value.clone(), 1));
        }
        let value = self.context.values.get_instance_value(self.module.find_node(node)?, &key);
        Some((value.unwrap_or(Value::DYNAMIC), 1))
    }

    fn is_action(&self) -> bool {
        self.node.and_then(Node::as_block).is_some_and(|block| block.mode() == Mode::Action)
    }

    fn find_own_node(&self, name: &ResourceName) -> Option<&Node> {
        let blocks = &self.context.graph.get_module_nodes(self.module.module).blocks;
        self.node.filter(|node| node.as_block().is_some() && blocks.get(name) == Some(&node.id))
    }

    /// Returns the value of `referent`, or the reason why it is not available here.
    fn resolve_referent(&self, referent: &Referent, span: &Span) -> Result<Value, &'static str> {
        let EvaluationContext { run, graph, phase, .. } = *self.context;
        let run = run.for_module(&self.module.addr);
        let module_nodes = graph.get_module_nodes(self.module.module);
        Ok(match (referent, self.repetition) {
            (Referent::Variable(name), _) => self.read_variable(name),
            (Referent::Local(name), _) => {
                self.read_node(self.module, module_nodes.locals.get(name))
            }
            (Referent::Resource(name), _) if name.mode == Mode::Action => {
                return Err("An action has no value.");
            }
            (Referent::Resource(name), _) if self.find_own_node(name).is_some() => {
                if phase == Phase::Validate {
                    return Ok(Value::DYNAMIC);
                }
                return Err(
                    "A block can refer to its own instances only by self or a constant key.",
                );
            }
            (Referent::Resource(name), _) => {
                self.read_node(self.module, module_nodes.blocks.get(name).copied())
            }
            (Referent::Module(name), _) => {
                let child = module_nodes.calls.get(name);
                child.and_then(|&child| self.read_call(child)).unwrap_or(Value::DYNAMIC)
            }
            (Referent::CountIndex, RepetitionData::Count(index)) => index.clone(),
            (Referent::CountIndex, _) => return Err("It exists only in a block that sets count."),
            (Referent::EachKey, RepetitionData::ForEach(key, _)) => key.clone(),
            (Referent::EachValue, RepetitionData::ForEach(_, value)) => value.clone(),
            (Referent::EachKey | Referent::EachValue, _) => {
                return Err("It exists only in a block that sets for_each.");
            }
            (Referent::SelfObject, _) => {
                let value = self.self_value.filter(|_| !self.is_action());
                value.ok_or("It exists only in provisioners and postconditions.")?.clone()
            }
            (Referent::Caller, _) if !self.is_action() => {
                return Err("It exists only in the config block of an action.");
            }
            (Referent::Caller, _) if phase == Phase::Validate => Value::DYNAMIC,
            (Referent::Caller, _) => self
                .self_value
                .ok_or("With -invoke, select the calling instance with -target.")?
                .clone(),
            (Referent::PathModule, _) => {
                graph.config[self.module.module].module.dir.as_str().into()
            }
            (Referent::PathRoot, _) => {
                graph.config.get_root_module(self.module.module).module.dir.as_str().into()
            }
            (Referent::PathCwd, _) => Value::from(&*run.cwd.to_string_lossy())
                .with_marks(&self.observe(Input::Location, span)),
            (Referent::Workspace, _) => run.workspace.into(),
            (Referent::Applying, _) if phase == Phase::Validate => {
                Value::unknown(Type::Bool).ephemeral()
            }
            (Referent::Applying, _) => Value::bool(phase == Phase::Apply).ephemeral(),
        })
    }
}

impl Scope for EvaluationScope<'_> {
    fn lookup(
        &self,
        root: &str,
        steps: &[Step],
        span: &Span,
    ) -> Result<(Value, usize), Diagnostics> {
        let graph = self.context.graph;
        let module_nodes = graph.get_module_nodes(self.module.module);
        // References in the graph were checked when it was built. Other expressions were not.
        let is_external = self.node.is_none();
        if is_external
            && root == "output"
            && let Some(name) = steps.first().and_then(Step::attr)
        {
            let output = module_nodes.outputs.get(name).ok_or_else(|| {
                let detail = format!("There is no output named {name:?}.");
                Diagnostic::error("Reference to undeclared output value", detail).at(span)
            })?;
            return Ok((self.read_node(self.module, Some(output)), 1));
        }
        let (referent, consumed) = Referent::parse(root, steps, span)?;
        if is_external {
            graph.config[self.module.module].module.check_declared(&referent, span)?;
        }
        let remaining = &steps[consumed..];
        if let Referent::Module(name) = &referent
            && let Some(&child) = module_nodes.calls.get(name)
            && let Some((key, output)) = graph.parse_output_reference(child, remaining)
            && let Some(value) = self.read_call_output(child, &key, output)
        {
            return Ok((value, consumed + 1 + usize::from(!key.is_none())));
        }
        if let Referent::Resource(name) = &referent
            && self.self_value.is_some()
            && let Some(node) = self.find_own_node(name)
            && let Some((value, key_steps)) = self.read_own_block(node, remaining)
        {
            return Ok((value, consumed + key_steps));
        }
        let value = self.resolve_referent(&referent, span).map_err(|detail| {
            let summary = match referent {
                Referent::CountIndex => r#"Reference to "count" in non-counted context"#.into(),
                Referent::EachValue => "each.value cannot be used in this context".into(),
                Referent::EachKey => r#"Reference to "each" in context without for_each"#.into(),
                Referent::SelfObject => r#"Invalid "self" reference"#.into(),
                _ => format!("Invalid reference to {referent}"),
            };
            Diagnostic::error(summary, detail).at(span)
        })?;
        let (node, steps) = match &referent {
            _ if self.context.run.roots.is_empty() => (None, None),
            Referent::Resource(name) => {
                (module_nodes.blocks.get(name).map(|&id| &graph[id]), Some(remaining))
            }
            Referent::SelfObject => (self.node, None),
            _ => (None, None),
        };
        match node.and_then(Node::as_block) {
            Some(block) => {
                Ok((resolve_remote_outputs(self.context, block, value, steps)?, consumed))
            }
            None => Ok((value, consumed)),
        }
    }

    fn varies(&self, root: &str) -> bool {
        matches!(root, "count" | "each" | "self" | "caller")
    }

    fn call_provider(
        &self,
        provider: &str,
        function: &str,
        arguments: &[Value],
        span: &Span,
    ) -> Result<Value, Diagnostics> {
        let EvaluationContext { run, graph, .. } = self.context;
        let module = &graph.config[self.module.module].module;
        let Some(required) = module.settings.required_providers.get(provider) else {
            let detail = format!(
                "To call its functions, name {provider:?} in this module's required_providers."
            );
            return Err(Diagnostic::error("Unknown provider function", detail).at(span).into());
        };
        let schema = graph
            .schemas
            .for_module(&self.module.addr)
            .get_provider_schema(&required.addr)
            .map_err(|error| error.at(span))?;
        let Some(declared) = schema.functions.get(function) else {
            let hint = did_you_mean(function, schema.functions.keys());
            let provider = required.addr.short();
            let detail =
                format!("The provider {provider} has no function named {function:?}.{hint}");
            return Err(Diagnostic::error("Unknown provider function", detail).at(span).into());
        };
        let signature = Signature {
            params: declared.parameters.iter().map(convert_parameter).collect(),
            variadic: declared.variadic.as_ref().map(convert_parameter),
            returns: declared.returns.clone(),
        };
        let call = |arguments: &[Value]| {
            let result = run.for_module(&self.module.addr).providers.call_function(
                &required.addr,
                function,
                arguments,
            );
            result.map_err(|error| match error.argument {
                Some(index) => CallError::at(index, error.message),
                None => CallError::new(error.message),
            })
        };
        call_declared(&signature, arguments, call).map_err(|error| {
            let detail = format!("Call to provider::{provider}::{function} failed: {error}.");
            let summary = match error.argument {
                Some(_) => "Invalid function argument",
                None => "Error in function call",
            };
            Diagnostic::error(summary, detail).at(span).into()
        })
    }

    fn host(&self) -> &dyn Host {
        self
    }
}

fn convert_parameter(declared: &Parameter) -> Param {
    let mut param = Param::new(declared.name.clone(), declared.ty.clone());
    (param.allow_null, param.allow_unknown) = (declared.allow_null, declared.allow_unknown);
    param
}

impl Host for EvaluationScope<'_> {
    fn base_dir(&self) -> &Path {
        self.context.run.for_module(&self.module.addr).base_dir
    }

    fn get_home_directory(&self) -> Option<&str> {
        self.context.run.environment.get("HOME")
    }

    fn plan_timestamp(&self) -> Option<&str> {
        self.context.timestamp
    }

    fn runs_impure_functions(&self) -> bool {
        matches!(self.context.phase, Phase::Apply | Phase::Inspect)
    }

    fn observe(&self, input: Input<'_>, span: &Span) -> Marks {
        let Some(node) = self.node else { return Marks::NONE };
        if let (Input::File { query, bytes, .. }, Some(files), None) =
            (input, self.context.files, self.self_value)
        {
            files.record_query(
                node.id,
                &qualify_file_query(self.context.run.config, self.module.module, query),
                bytes,
            );
        }
        self.context.provenance.map_or(Marks::NONE, |tracker| tracker.observe(node, input, span))
    }

    fn get_pinned_result(&self, query: &FileQuery) -> Option<Arc<[u8]>> {
        // Provisioners and postconditions run after the change, which can have written the file.
        let node = self.node.filter(|_| self.self_value.is_none())?;
        self.context.files?.get_pinned_result(
            node.id,
            &qualify_file_query(self.context.run.config, self.module.module, query),
        )
    }

    fn observe_nonsensitive(&self, result: &Value) {
        self.context.sensitive_strings.observe_nonsensitive(result);
    }
}
