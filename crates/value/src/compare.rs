//! Equality: Rust's, which is structural, and the language's, which can be unknown.

use std::hash::{Hash, Hasher};

use crate::types::Type;
use crate::value::{Kind, Value};

fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    std::ptr::eq(a, b) || a == b
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self.kind(), other.kind()) {
            (Kind::Null, Kind::Null) => self.ty() == other.ty(),
            (Kind::Unknown(a), Kind::Unknown(b)) => a == b && self.ty() == other.ty(),
            (Kind::Bool(a), Kind::Bool(b)) => a == b,
            (Kind::Number(a), Kind::Number(b)) => a == b,
            (Kind::String(a), Kind::String(b)) => std::ptr::eq(a, b) || a == b,
            (Kind::Tuple(a), Kind::Tuple(b)) => same(a, b),
            (Kind::Object(a), Kind::Object(b)) => same(a, b),
            (Kind::List(a), Kind::List(b)) => same(a, b) && self.ty() == other.ty(),
            (Kind::Map(a), Kind::Map(b)) => same(a, b) && self.ty() == other.ty(),
            (Kind::Set(a), Kind::Set(b)) => {
                self.ty() == other.ty() && (same(a, b) || crate::set::same_members(a, b))
            }
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.kind() {
            Kind::Null => 2u8.hash(state),
            Kind::Unknown(_) => 3u8.hash(state),
            Kind::Bool(value) => value.hash(state),
            Kind::Number(number) => number.hash(state),
            Kind::String(text) => text.hash(state),
            Kind::List(items) | Kind::Tuple(items) => items.hash(state),
            Kind::Map(entries) | Kind::Object(entries) => entries.hash(state),
            // Equal sets can differ in order, where the peers' order has ties.
            Kind::Set(items) => {
                let alone = |item: &Value| {
                    let mut hasher = std::hash::DefaultHasher::new();
                    item.hash(&mut hasher);
                    hasher.finish()
                };
                items.iter().map(alone).fold(0, u64::wrapping_add).hash(state);
            }
        }
    }
}

impl Value {
    /// The language's `==`: a bool, perhaps unknown, with the marks of all parts of both values.
    pub fn equals(&self, other: &Value) -> Value {
        let result = match self.known_equal(other) {
            Some(equal) => Value::bool(equal),
            None => Value::unknown(Type::Bool).not_null(),
        };
        result.with_marks(&self.deep_marks().union(&other.deep_marks()))
    }

    /// The language's `==` without the marks. `None` if unknowns leave it open.
    pub fn known_equal(&self, other: &Value) -> Option<bool> {
        match (self.kind(), other.kind()) {
            (Kind::Unknown(_), Kind::Unknown(_)) => None,
            (Kind::Unknown(_), _) => other.known_equal(self),
            (_, Kind::Unknown(refinement)) => {
                let fits = self.is_null() || self.ty().conforms_to(other.ty());
                (!fits || !refinement.admits(self)).then_some(false)
            }
            (Kind::Null, _) | (_, Kind::Null) => Some(self.is_null() && other.is_null()),
            _ if self.is_wholly_known() && other.is_wholly_known() => Some(self == other),
            _ if self.awaits_type() || other.awaits_type() => {
                let (a, b) = (self.ty(), other.ty());
                (!a.conforms_to(b) && !b.conforms_to(a)).then_some(false)
            }
            _ if self.ty() != other.ty() => Some(false),
            // To the peers, an element with an unknown part is one that the other set lacks.
            (Kind::Set(a), Kind::Set(b)) => a.iter().chain(b).all(Value::is_known).then_some(false),
            _ if self.count() != other.count() => Some(false),
            (Kind::Map(a) | Kind::Object(a), _) => {
                let mut result = Some(true);
                for (name, value) in a {
                    match other.attr(name).map_or(Some(false), |theirs| value.known_equal(theirs)) {
                        Some(false) => return Some(false),
                        equal => result = result.and(equal),
                    }
                }
                result
            }
            _ => {
                let mut pairs = self.parts().zip(other.parts()).map(|(a, b)| a.known_equal(b));
                pairs.find(|equal| *equal != Some(true)).unwrap_or(Some(true))
            }
        }
    }

    /// Whether some unknown part has a type that is not settled.
    fn awaits_type(&self) -> bool {
        !self.is_wholly_known()
            && self.ty().has_dynamic()
            && (!self.is_known() || self.parts().any(Value::awaits_type))
    }
}
