//! Deletes or forgets one object.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use plumb_config::{ModuleId, When};
use plumb_provider::ApplyRequest;
use plumb_state::{Edit, Object, ObjectAddr};
use plumb_syntax::Diagnostic;

use super::context::ApplyContext;
use super::operation::{record_operation_start, report_operation_end, split_apply_reply};
use super::provision::{acquire_provisioner_slot, run_provisioners};
use crate::evaluation::{EvaluationScope, ModuleInstance, RepetitionData};
use crate::event::{Event, Operation, Subject};
use crate::graph::ProvisionerBlock;
use crate::object::{encode_object, get_display_id, mark_sensitive};
use crate::plan::{Action, Change};
use crate::providers::{ResourceInstanceClient, plan_deletion, read_object, upgrade_object};
use crate::stop::Stop;

/// Removes the object at `addr`, which is the old object of `change`.
pub(super) async fn remove_object(
    context: &ApplyContext<'_>,
    change: &Change,
    addr: &ObjectAddr,
) -> Result<(), Stop> {
    let Some(object) = context.writer.state.borrow().object(addr).cloned() else {
        let detail = format!("The plan destroys {addr}, which the state does not have.");
        return Err(Diagnostic::error("Object not in the state", detail).into());
    };
    let deposed = addr.deposed.as_ref().map(|key| key.as_str());
    let subject = Subject { addr: &change.addr, deposed, id: get_display_id(&change.before) };
    let forget = || {
        context.writer.record_edits(vec![Edit::Remove { addr: addr.clone() }]).map_err(Stop::from)
    };
    let (action, operation, start_time, result) = if change.action == Action::Forget {
        context.walk.run.events.emit(Event::Started { subject, operation: Operation::Forget });
        (Action::Forget, Operation::Forget, Instant::now(), forget())
    } else {
        let client = context.connect_planned_provider(change).await?;
        let refreshed;
        let change = if change.needs_refresh {
            refreshed = Box::pin(refresh_change(&client, change, &object)).await?;
            let Some(refreshed) = &refreshed else { return forget() };
            refreshed
        } else {
            change
        };
        let runs_provisioners = !object.tainted && (addr.deposed.is_none() || change.evicted);
        let provisioners =
            if runs_provisioners { find_destroy_provisioners(context, change)? } else { None };
        let blocks = provisioners.as_ref().map_or(&[][..], |(_, blocks)| blocks);
        let _provisioner_permit = acquire_provisioner_slot(context, blocks, When::Destroy).await;
        let _permit = client.acquire_slot().await?;
        let start_time = record_operation_start(
            context,
            &client,
            (addr, subject),
            Operation::Delete,
            Vec::new(),
        )
        .await?;
        (
            Action::Delete,
            Operation::Delete,
            start_time,
            delete_object(context, &client, change, (addr, &object), provisioners).await,
        )
    };
    report_operation_end(context, (subject, operation), start_time, result.is_ok());
    result?;
    context.writer.count_action(&change.addr, action);
    Ok(())
}

/// Completes a deletion that was planned without its provider. Returns `None` if the object is gone.
async fn refresh_change(
    client: &ResourceInstanceClient<'_>,
    change: &Change,
    object: &Object,
) -> Result<Option<Change>, Stop> {
    let upgraded = upgrade_object(client, object).await?;
    let Some(remote) =
        read_object(client, &upgraded, change.deposed.as_deref(), &object.sensitive_paths).await?
    else {
        return Ok(None);
    };
    let private = plan_deletion(client, &remote.unmarked).await?.into();
    Ok(Some(Change {
        before: remote.value,
        before_identity: remote.unmarked.identity,
        private,
        ..change.clone()
    }))
}

async fn delete_object(
    context: &ApplyContext<'_>,
    client: &ResourceInstanceClient<'_>,
    change: &Change,
    (addr, object): (&ObjectAddr, &Object),
    provisioners: Option<DestroyProvisioners>,
) -> Result<(), Stop> {
    let (writer, schema) = (context.writer, &client.schema.block);
    let mut edits = vec![Edit::End { addr: addr.clone() }];
    if let Some(provisioners) = provisioners
        && let Err(error) = Box::pin(run_destroy_provisioners(context, change, provisioners)).await
    {
        writer.record_edits(edits)?;
        return Err(error);
    }
    let planned = plumb_provider::Object {
        identity: change.before_identity.clone(),
        ..client.create_null_object(change.private.to_vec())
    };
    let request = ApplyRequest {
        type_name: client.type_name(),
        prior: &change.before.unmark_deep(),
        planned: &planned,
        config: &planned.value,
        meta: client.meta.as_ref(),
    };
    let reply = client.measure_call(Operation::Delete, client.provider.apply(request)).await;
    let (applied, status) = split_apply_reply(client, reply)?;
    let mut remaining = applied.object;
    if status.is_ok() && remaining.value.is_null() {
        edits.push(Edit::Remove { addr: addr.clone() });
        if addr.deposed.is_none() {
            edits.extend(context.triggers.record_pending_replacements(
                &writer.state.borrow(),
                change,
                None,
            ));
        }
        return Ok(writer.record_edits(edits)?);
    }
    if !remaining.value.is_null() {
        remaining.value = schema.without_write_only(&remaining.value.unknown_as_null());
        remaining.identity = remaining.identity.or(planned.identity);
        let value = mark_sensitive(&remaining.value, &object.sensitive_paths, schema);
        let object = Arc::new(encode_object(&value, &remaining, client.schema, object.clone())?);
        edits.push(Edit::Put { addr: addr.clone(), provider: change.provider.clone(), object });
    }
    writer.record_edits(edits)?;
    status?;
    let detail = "It reported the object as destroyed, and still returned it.";
    Err(client.build_provider_error("invalid result object after apply", detail))
}

/// Provisioners, and the module that declares them.
type DestroyProvisioners = (ModuleId, Rc<[ProvisionerBlock]>);

/// Returns the provisioners of the object's `removed` block, or else of its resource block.
fn find_destroy_provisioners(
    context: &ApplyContext,
    change: &Change,
) -> Result<Option<DestroyProvisioners>, Stop> {
    let walk = context.walk;
    let removal = context.removals.find_removal(&change.addr);
    if let Some((module, removed)) = removal.filter(|(_, it)| !it.provisioners.is_empty()) {
        let (blocks, connection) = (&removed.provisioners, removed.connection.as_ref());
        let decoded = ProvisionerBlock::decode_all(blocks, connection, walk.run.provisioners)?;
        return Ok(Some((module, decoded.into())));
    }
    let block = walk.graph.find_block(&change.addr.config());
    let block = block.filter(|(_, block)| !block.provisioners.is_empty());
    Ok(block.map(|(node, block)| (node.module, block.provisioners.clone())))
}

async fn run_destroy_provisioners(
    context: &ApplyContext<'_>,
    change: &Change,
    (module, provisioners): DestroyProvisioners,
) -> Result<(), Stop> {
    // They can refer only to the object and its key, so the module instance need not exist.
    let scope = EvaluationScope {
        context: &context.walk,
        module: &ModuleInstance::detached(module, change.addr.module().clone()),
        node: None,
        repetition: &RepetitionData::from_key(&change.addr.key),
        self_value: Some(&change.before),
    };
    run_provisioners(context, &scope, &provisioners, When::Destroy, &change.addr).await
}
