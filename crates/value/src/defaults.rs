//! The defaults of `optional()` attributes.

use std::collections::BTreeMap;
use std::slice::from_ref;

use crate::convert::{Rules, collect, unify_values};
use crate::reuse::Reuse;
use crate::text::Name;
use crate::types::Type;
use crate::value::Value;

/// Gives each optional attribute that is absent or null its default, at every depth.
/// The result still has to be [converted](crate::convert), which reports any mismatch.
pub fn apply_defaults(value: &Value, constraint: &Type) -> Value {
    if !constraint.has_optional() || value.count().is_none() {
        return value.clone();
    }
    thread_local!(static FILLED: Reuse<Value> = Reuse::default());
    FILLED.with(|filled| {
        filled.get(from_ref(value), from_ref(constraint), || with_defaults(value, constraint))
    })
}

fn with_defaults(value: &Value, constraint: &Type) -> Value {
    let parts = value.children().map(|(step, part)| {
        match constraint.element().or_else(|| constraint.child(&step)) {
            Some(inner) => apply_defaults(part, inner),
            None => part.clone(),
        }
    });
    let filled = match value.entries() {
        None => Value::tuple(parts),
        Some(entries) => {
            let mut attrs = entries.iter().map(|(name, _)| name.clone()).zip(parts).collect();
            fill(&mut attrs, constraint);
            Value::object(attrs)
        }
    };
    restore_collection(value.ty(), filled).with_marks(value.marks())
}

fn fill(attrs: &mut BTreeMap<Name, Value>, constraint: &Type) {
    let Type::Object(object) = constraint else { return };
    for (name, ty) in object.iter() {
        let Some(default) = object.default_of(name) else { continue };
        let attr = attrs.entry(name.clone()).or_insert(Value::NULL);
        if attr.is_null() {
            *attr = apply_defaults(default, ty).with_marks(&attr.marks().only_tags());
        } else if !default.is_null() {
            // Should an unknown turn out to be null, the default will take its place.
            *attr = attr.clone().not_null();
        }
    }
}

/// What was a collection becomes one again, if its elements still have a common type.
fn restore_collection(original: &Type, filled: Value) -> Value {
    if !original.is_collection() {
        return filled;
    }
    let items: Vec<Value> = filled.parts().cloned().collect();
    if items.is_empty() {
        return collect(original, &filled, items);
    }
    match unify_values(&items, Rules::Exact) {
        Ok((common, items)) if items.iter().all(|item| *item.ty() == common) => {
            collect(&original.with_element(common), &filled, items)
        }
        _ => filled,
    }
}
