//! Validates a configuration without state or variable values, with one instance for each block.

use futures_util::FutureExt;
use plumb_config::addr::{InstanceKey, Mode};
use plumb_config::{Import, Repetition};
use plumb_syntax::{Diagnostic, Diagnostics};
use plumb_value::{Type, Value};

use crate::context::RunContext;
use crate::diagnostics::DiagnosticSink;
use crate::evaluation::{
    BlockInstance, EvaluationContext, EvaluationScope, Evaluator, InstanceGraph, NodeInstance,
    Phase, RepetitionData, ValueStore,
};
use crate::graph::{
    ConfigGraph, NodeKind, ProviderBlock, ProvisionerBlock, Selection, get_import_target,
};
use crate::options::PlanOptions;
use crate::providers::{CallLimiter, DiagnosticOrigin, ProcessPool, ProviderContext};
use crate::scheduler::{Outcome, Work};
use crate::sensitive::SensitiveStrings;
use crate::stop::Stop;
use crate::walk::walk_graph;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    AllBlocks,
    /// Skips the arguments of blocks that a complete plan always validates, with better values.
    OptionalBlocks,
}

pub(crate) async fn validate_graph(
    run: RunContext<'_>,
    graph: &ConfigGraph<'_>,
    processes: &ProcessPool,
    coverage: Coverage,
) -> Diagnostics {
    let mut selection = Selection::select_all(graph);
    selection.include_nodes(graph, graph.providers.values().copied());
    let (diagnostics, sensitive_strings) =
        (&DiagnosticSink::default(), &SensitiveStrings::new(run.events));
    let limiter = &CallLimiter::new(run.parallelism, run.cancel);
    let providers =
        &ProviderContext { run, graph, processes, limiter, sensitive_strings, diagnostics };
    let (options, instances, values) =
        (PlanOptions::default(), InstanceGraph::new(graph), ValueStore::new(graph));
    let evaluator = &Evaluator::new(EvaluationContext {
        run,
        graph,
        options: &options,
        phase: Phase::Validate,
        timestamp: None,
        instances: &instances,
        values: &values,
        provenance: None,
        files: None,
        sensitive_strings,
        diagnostics,
    });
    // A node with errors reads as unknown, so that its dependents are validated too.
    let finish = |result: Result<(), Stop>| {
        diagnostics.report_result(result);
        Outcome::Done
    };
    walk_graph(evaluator, &selection, limiter.get_task_limit(), |node, inherited| {
        match &node.node.kind {
            _ if inherited == Outcome::Skipped => Work::Finished(inherited),
            NodeKind::Block(block) => {
                let addr = node.get_resource_addr(block).instance(InstanceKey::None);
                let instance = BlockInstance::new(
                    &node,
                    block,
                    addr,
                    RepetitionData::unknown(&block.decl.repetition),
                );
                values.set_value(node.id, create_unknown_value(&instance));
                validate_lifecycle(evaluator, &instance);
                if coverage == Coverage::OptionalBlocks && is_always_planned(graph, &instance) {
                    return Work::Finished(Outcome::Done);
                }
                let validate =
                    async move { finish(validate_block(evaluator, providers, &instance).await) };
                Work::Running(validate.boxed_local())
            }
            NodeKind::Provider(block) => {
                let validate = async move {
                    finish(validate_provider(evaluator, providers, &node, block).await)
                };
                Work::Running(validate.boxed_local())
            }
            NodeKind::Import(import) => {
                Work::Finished(finish(validate_import(evaluator, &node, import)))
            }
            _ => Work::Finished(finish(evaluator.evaluate_node(&node))),
        }
    })
    .await;
    diagnostics.take_diagnostics()
}

fn create_unknown_value(BlockInstance { block, .. }: &BlockInstance) -> Value {
    let value = match block.decl.repetition {
        Repetition::Single if block.mode() != Mode::List => {
            Value::unknown(block.schema.ty().clone())
        }
        _ => Value::DYNAMIC,
    };
    if block.mode() == Mode::Ephemeral { value.ephemeral() } else { value }
}

fn is_always_planned(
    graph: &ConfigGraph,
    BlockInstance { node, block, .. }: &BlockInstance,
) -> bool {
    let calls =
        node.module.iter_ancestors().filter_map(|module| graph.config[module.module].call.as_ref());
    let mut repetitions = calls.map(|call| &call.repetition).chain([&block.decl.repetition]);
    block.mode() == Mode::Managed
        && repetitions.all(|repetition| matches!(repetition, Repetition::Single))
}

async fn validate_block(
    evaluator: &Evaluator<'_>,
    providers: &ProviderContext<'_>,
    instance: &BlockInstance<'_>,
) -> Result<(), Stop> {
    let (block, diagnostics) = (instance.block, providers.diagnostics);
    diagnostics.report_result(evaluator.expand(&instance.node, &block.decl.repetition));
    let config = evaluator.evaluate_config(instance)?.unmark_deep();
    let provider_addr = &block.binding.config;
    let provider = providers.processes.get_validator(providers.run, provider_addr).await?;
    let problems = providers
        .validate_config(&*provider, &block.addr.name, &block.schema.block, &config)
        .await?;
    Ok(DiagnosticOrigin::from_block(block).check_problems(diagnostics, problems, &block.addr)?)
}

fn validate_lifecycle(evaluator: &Evaluator, instance: &BlockInstance) {
    let (block, diagnostics) = (instance.block, evaluator.context.diagnostics);
    let self_value = Value::unknown(block.schema.ty().clone());
    diagnostics.report_result(evaluator.check_preconditions(instance));
    diagnostics.report_result(evaluator.check_postconditions(instance, &self_value));
    let scope = evaluator.create_instance_scope(instance).with_self(&self_value);
    for provisioner in block.provisioners.iter() {
        diagnostics.report(validate_provisioner(&scope, provisioner).err().unwrap_or_default());
    }
    for (name, expr, ty) in [
        ("limit", &block.decl.limit, Type::Number),
        ("include_resource", &block.decl.include_resource, Type::Bool),
    ] {
        let result = expr.as_ref().map(|expr| scope.evaluate_argument(name, expr, &ty));
        diagnostics.report(result.and_then(Result::err).unwrap_or_default());
    }
    if let Some(expr) = &block.decl.lifecycle.prevent_destroy {
        let scope = evaluator.create_node_scope(&instance.node);
        diagnostics.report(
            scope.evaluate_argument("prevent_destroy", expr, &Type::Bool).err().unwrap_or_default(),
        );
    }
}

fn validate_provisioner(
    scope: &EvaluationScope,
    block: &ProvisionerBlock,
) -> Result<(), Diagnostics> {
    let (config, connection) = block.evaluate_arguments(scope)?;
    block.provisioner.validate(&config, connection.as_ref()).map_err(|error| {
        let summary = format!("Invalid {} provisioner configuration", block.type_name);
        Diagnostic::error(summary, error.to_string()).at(&block.span).into()
    })
}

async fn validate_provider(
    evaluator: &Evaluator<'_>,
    providers: &ProviderContext<'_>,
    node: &NodeInstance<'_>,
    block: &ProviderBlock,
) -> Result<(), Stop> {
    // Environment variables, which validation lacks, can complete an empty configuration.
    let (Ok(template), Some(decl), false) = (&block.template, &block.decl, block.is_empty()) else {
        return Ok(());
    };
    let repetition = decl.for_each.clone().map_or(Repetition::Single, Repetition::ForEach);
    providers.diagnostics.report_result(evaluator.expand(node, &repetition));
    let repetition = RepetitionData::unknown(&repetition);
    let scope = EvaluationScope { repetition: &repetition, ..evaluator.create_node_scope(node) };
    let config = template.evaluate(&plumb_lang::Evaluator::new(&scope))?.unmark_deep();
    let problems =
        providers.processes.validate_provider(providers.run, &block.addr, &config).await?;
    let origin = DiagnosticOrigin { span: Some(&decl.span), template: Some(template) };
    Ok(origin.check_problems(providers.diagnostics, problems, &block.addr)?)
}

fn validate_import(
    evaluator: &Evaluator,
    node: &NodeInstance,
    import: &Import,
) -> Result<(), Stop> {
    let (scope, mut errors) = (evaluator.create_node_scope(node), Diagnostics::new());
    let repetition = import.for_each.as_ref().map_or(RepetitionData::None, |for_each| {
        errors.check(scope.evaluate(for_each));
        RepetitionData::ForEach(Value::DYNAMIC, Value::DYNAMIC)
    });
    let scope = EvaluationScope { repetition: &repetition, ..scope };
    for expr in import.to.keys().chain(&import.id).chain(&import.identity) {
        errors.check(scope.evaluate(expr));
    }
    Ok(errors.into_result(())?)
}

/// Returns an error for each `import` block whose target has no `resource` block, unless
/// `options.generate_config` can write one.
pub(crate) fn check_import_targets(graph: &ConfigGraph, options: &PlanOptions) -> Diagnostics {
    let mut errors = Diagnostics::new();
    for module in graph.config.modules() {
        for import in &module.module.imports {
            let target = get_import_target(module, import);
            let is_generated =
                options.generate_config && target.module.is_root() && import.to.key.is_none();
            if graph.config.resource(&target).is_none() && !is_generated {
                let detail = format!(
                    "No resource block declares {target}. Write one, or have it written with plan -generate-config-out=FILE."
                );
                let summary = "Configuration for import target does not exist";
                errors.push(Diagnostic::error(summary, detail).at(&import.to.span));
            }
        }
    }
    errors
}
