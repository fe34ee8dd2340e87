//! Whatever a provider answers is used or refused: its schema, its values and its diagnostics.
#![no_main]

use bytes::Bytes;
use plumb_config::addr::ProviderAddr;
use plumb_provider::schema::{Block, Kind};
use plumb_provider::wire::{self, Protocol};
use plumb_provider::{Problem, RawSchema, contract, decode_schema};
use plumb_value::{Path, Value, json, msgpack};
use prost::Message;

/// The replies of one conversation.
#[derive(Message)]
struct Replies {
    #[prost(bool, tag = "1")]
    protocol_6: bool,
    #[prost(bytes = "bytes", tag = "2")]
    schema: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    identities: Bytes,
    #[prost(message, required, tag = "4")]
    read: wire::ReadResponse,
    #[prost(message, required, tag = "5")]
    plan: wire::PlanResponse,
    #[prost(message, required, tag = "6")]
    apply: wire::ApplyResponse,
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Replies { protocol_6, schema, identities, read, plan, apply }) = Replies::decode(bytes)
    else {
        return;
    };
    for diagnostic in [read.diagnostics, plan.diagnostics, apply.diagnostics].concat() {
        let problem = Problem::from(diagnostic);
        drop((problem.to_string(), problem.path.map(|path| path.to_string())));
    }
    let protocol = if protocol_6 { Protocol::V6 } else { Protocol::V5 };
    let raw = RawSchema { protocol, schema, identities };
    let Ok(schema) = decode_schema(&ProviderAddr::builtin(), &raw) else { return };
    let states = [read.state, plan.state, apply.state].map(Option::unwrap_or_default);
    let paths = Vec::from_iter(plan.requires_replace.into_iter().map(Path::from));
    for kind in Kind::ALL {
        for resource in schema.names(kind).filter_map(|name| schema.get(kind, name).ok()) {
            let block = &resource.block;
            paths.iter().for_each(|path| _ = block.attribute_at(path));
            let [prior, planned, applied] = states.each_ref().map(|state| {
                let value = state.value(block.ty()).unwrap_or_else(|_| block.empty_value());
                use_value(block, &value);
                value
            });
            drop(contract::proposed_new(block, &prior, &planned));
            drop(contract::check_plan(block, &prior, &applied, &planned));
            drop(contract::check_compatible(block, &planned, &applied));
        }
    }
});

fn use_value(block: &Block, value: &Value) {
    drop((block.sensitive_paths(value), block.without_write_only(value)));
    drop((contract::normalize_legacy(block, value), plumb_lang::literal(value)));
    // The next call sends it back, and the next run reads it from the state.
    if let Ok(sent) = msgpack::encode(value, block.ty()) {
        msgpack::decode(&sent, block.ty()).unwrap();
    }
    if let Ok(stored) = json::encode(value, block.ty()) {
        json::decode(&block.strip_removed(&stored), block.ty()).unwrap();
    }
}
