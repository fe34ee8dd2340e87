//! The order and the uniqueness of a set's elements.
//!
//! Primitives are in their natural order. Other elements are ordered by the text that the peers
//! derive from them for hashing, which users see in `tolist` and in every `for` over a set.

use std::collections::HashSet;

use crate::quote::go_quote;
use crate::value::{Kind, Value};

/// Sorts elements and drops duplicates. An element that holds an unknown duplicates nothing.
pub(crate) fn arrange(mut items: Vec<Value>) -> Vec<Value> {
    if items.len() < 2 {
        return items;
    }
    let rank = |item: &Value| (item.is_null(), !item.is_known());
    if items.iter().all(|item| item.count().is_none()) {
        items.sort_by(|a, b| match (a.kind(), b.kind()) {
            (Kind::String(a), Kind::String(b)) => a.cmp(b),
            (Kind::Number(a), Kind::Number(b)) => a.compare(b),
            (Kind::Bool(a), Kind::Bool(b)) => a.cmp(&b),
            (a_kind, b_kind) => {
                // Should a caller mix types, the order must still be total.
                let class = |kind| (matches!(kind, Kind::String(_)), matches!(kind, Kind::Bool(_)));
                (rank(a), class(a_kind)).cmp(&(rank(b), class(b_kind)))
            }
        });
        items.dedup_by(|a, b| a.is_known() && a == b);
    } else {
        let mut seen = HashSet::new();
        items.retain(|item| !item.is_wholly_known() || seen.insert(item.clone()));
        items.sort_by_cached_key(|item| {
            let mut key = String::new();
            write_key(item, &mut key);
            (rank(item), key)
        });
    }
    items
}

/// Whether two sets that differ in order hold the same elements.
pub(crate) fn same_members(a: &[Value], b: &[Value]) -> bool {
    a.len() == b.len() && a.iter().collect::<HashSet<_>>() == b.iter().collect::<HashSet<_>>()
}

fn write_key(value: &Value, key: &mut String) {
    let (open, close) = match value.kind() {
        Kind::Null => return key.push('~'),
        Kind::Unknown(_) => return key.push('?'),
        Kind::Bool(value) => return key.push(if value { 'T' } else { 'F' }),
        Kind::String(text) => return key.push_str(&go_quote(text)),
        Kind::Number(number) => {
            let Some(exact) = number.exact_decimal() else {
                return key.push_str(&number.to_string());
            };
            key.extend(number.is_sign_negative().then_some('-'));
            return key.push_str(&exact.ten_digits());
        }
        Kind::Map(entries) => {
            key.push('{');
            for (name, value) in entries {
                key.push_str(&go_quote(name));
                key.push(':');
                write_key(value, key);
                key.push(';');
            }
            return key.push('}');
        }
        Kind::List(_) | Kind::Set(_) => ('[', ']'),
        Kind::Tuple(_) | Kind::Object(_) => ('<', '>'),
    };
    key.push(open);
    for part in value.parts() {
        write_key(part, key);
        key.push(';');
    }
    key.push(close);
}
