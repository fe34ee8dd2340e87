//! Lossless serde for values and types, for saved plans. Only tags are left out.

use std::cell::RefCell;
use std::collections::HashMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::marks::Marks;
use crate::number::Number;
use crate::refinement::Refinement;
use crate::text::Name;
use crate::types::Type;
use crate::value::{Kind, Value};

/// The variants' names are short because self-describing formats repeat them.
#[derive(Serialize, Deserialize)]
enum SavedType {
    #[serde(rename = "?")]
    Dynamic,
    #[serde(rename = "b")]
    Bool,
    #[serde(rename = "n")]
    Number,
    #[serde(rename = "s")]
    String,
    List(Type),
    Set(Type),
    Map(Type),
    Tuple(Vec<Type>),
    Object(Vec<(Name, Type)>, Vec<(Name, Option<Value>)>),
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let saved = match self {
            Type::Dynamic => SavedType::Dynamic,
            Type::Bool => SavedType::Bool,
            Type::Number => SavedType::Number,
            Type::String => SavedType::String,
            Type::List(element) => SavedType::List((**element).clone()),
            Type::Set(element) => SavedType::Set((**element).clone()),
            Type::Map(element) => SavedType::Map((**element).clone()),
            Type::Tuple(tuple) => SavedType::Tuple(tuple.to_vec()),
            Type::Object(object) => SavedType::Object(
                object.attrs().to_vec(),
                object.optional().map(|(name, default)| (name.clone(), default.cloned())).collect(),
            ),
        };
        saved.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Type, D::Error> {
        Ok(match SavedType::deserialize(deserializer)? {
            SavedType::Dynamic => Type::Dynamic,
            SavedType::Bool => Type::Bool,
            SavedType::Number => Type::Number,
            SavedType::String => Type::String,
            SavedType::List(element) => Type::list(element),
            SavedType::Set(element) => Type::set(element),
            SavedType::Map(element) => Type::map(element),
            SavedType::Tuple(elements) => Type::tuple(elements),
            SavedType::Object(attrs, optional) => Type::object_with_optional(attrs, optional),
        })
    }
}

/// A value without its type, which is saved once beside the outermost one.
#[derive(Serialize, Deserialize)]
enum Saved {
    #[serde(rename = "0")]
    Null,
    #[serde(rename = "?")]
    Unknown(Box<Refinement>),
    #[serde(rename = "b")]
    Bool(bool),
    #[serde(rename = "n")]
    Number(Number),
    #[serde(rename = "s")]
    String(Name),
    /// The elements of a sequence, or an object's attributes in order.
    #[serde(rename = "p")]
    Parts(Vec<Saved>),
    #[serde(rename = "m")]
    Map(Vec<(Name, Saved)>),
    Sensitive(Box<Saved>),
    Ephemeral(Box<Saved>),
}

impl Saved {
    fn of(value: &Value) -> Saved {
        let mut saved = match value.kind() {
            Kind::Null => Saved::Null,
            Kind::Unknown(refinement) => Saved::Unknown(Box::new(refinement.clone())),
            Kind::Bool(value) => Saved::Bool(value),
            Kind::Number(number) => Saved::Number(number.clone()),
            Kind::String(text) => Saved::String(text.into()),
            Kind::Map(entries) => Saved::Map(
                entries.iter().map(|(key, item)| (key.clone(), Saved::of(item))).collect(),
            ),
            _ => Saved::Parts(value.parts().map(Saved::of).collect()),
        };
        if value.is_sensitive() {
            saved = Saved::Sensitive(Box::new(saved));
        }
        if value.is_ephemeral() {
            saved = Saved::Ephemeral(Box::new(saved));
        }
        saved
    }

    /// `None` if it does not fit the type.
    fn restore(self, ty: &Type) -> Option<Value> {
        Some(match (self, ty) {
            (Saved::Null, _) => Value::null(ty.clone()),
            (Saved::Unknown(refinement), _) => Value::refined(ty.clone(), *refinement),
            (Saved::Sensitive(inner), _) => inner.restore(ty)?.with_marks(&Marks::SENSITIVE),
            (Saved::Ephemeral(inner), _) => inner.restore(ty)?.with_marks(&Marks::EPHEMERAL),
            (Saved::Bool(value), Type::Bool) => Value::bool(value),
            (Saved::Number(number), Type::Number) => Value::number(number),
            (Saved::String(text), Type::String) => Value::string(text),
            (Saved::Parts(parts), Type::List(element) | Type::Set(element)) => {
                let items = parts.into_iter().map(|part| part.restore(element));
                Value::decoded_sequence(ty, items.collect::<Option<_>>()?).ok()?
            }
            (Saved::Parts(parts), Type::Tuple(tuple)) if parts.len() == tuple.len() => {
                let items = parts.into_iter().zip(tuple.iter()).map(|(part, ty)| part.restore(ty));
                Value::tuple(items.collect::<Option<Vec<_>>>()?)
            }
            (Saved::Parts(parts), Type::Object(object)) if parts.len() == object.len() => {
                let attrs = parts.into_iter().zip(object.iter());
                let attrs = attrs.map(|(part, (name, ty))| Some((name.clone(), part.restore(ty)?)));
                Value::decoded_object(ty, attrs.collect::<Option<_>>()?)
            }
            (Saved::Map(entries), Type::Map(element)) => {
                let entries =
                    entries.into_iter().map(|(key, part)| Some((key, part.restore(element)?)));
                Value::decoded_map(ty, entries.collect::<Option<_>>()?).ok()?
            }
            _ => return None,
        })
    }
}

/// The types of the values that have been written or read, in that order.
#[derive(Default)]
struct TypeTable {
    types: Vec<Type>,
    /// Positions in `types`, by size and depth.
    alike: HashMap<(usize, usize), Vec<usize>>,
}

thread_local!(static TABLE: RefCell<Option<TypeTable>> = const { RefCell::new(None) });

impl TypeTable {
    /// Only the latest few are tried, so that many types of one size do not take quadratic time.
    fn position(&self, ty: &Type) -> Option<usize> {
        let candidates = self.alike.get(&(ty.size(), ty.depth()))?;
        candidates.iter().rev().take(8).copied().find(|at| self.types[*at] == *ty)
    }

    fn add(ty: &Type) {
        TABLE.with_borrow_mut(|table| {
            if let Some(TypeTable { types, alike }) = table {
                alike.entry((ty.size(), ty.depth())).or_default().push(types.len());
                types.push(ty.clone());
            }
        });
    }
}

#[derive(Serialize, Deserialize)]
enum Shared {
    New(Type),
    Seen(usize),
}

/// While `work` runs, values of one type share it, on disk and in memory: a resource's type can be far
/// larger than its value. What one call writes must be read by one call, from its start.
pub fn sharing_types<R>(work: impl FnOnce() -> R) -> R {
    let outer = TABLE.replace(Some(TypeTable::default()));
    let result = work();
    TABLE.set(outer);
    result
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (ty, saved) = (self.ty(), Saved::of(self));
        match TABLE.with_borrow(|table| table.as_ref().map(|table| table.position(ty))) {
            None => (ty, saved).serialize(serializer),
            Some(Some(at)) => (Shared::Seen(at), saved).serialize(serializer),
            Some(None) => (Shared::New(ty.clone()), saved)
                .serialize(serializer)
                .inspect(|_| TypeTable::add(ty)),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        let value = if TABLE.with_borrow(Option::is_none) {
            let (ty, saved) = <(Type, Saved)>::deserialize(deserializer)?;
            saved.restore(&ty)
        } else {
            match <(Shared, Saved)>::deserialize(deserializer)? {
                (Shared::New(ty), saved) => {
                    TypeTable::add(&ty);
                    saved.restore(&ty)
                }
                (Shared::Seen(at), saved) => TABLE
                    .with_borrow(|table| table.as_ref()?.types.get(at).cloned())
                    .and_then(|ty| saved.restore(&ty)),
            }
        };
        value.ok_or_else(|| de::Error::custom("a saved value does not fit its type"))
    }
}
