//! The key that tells the instances of one block apart.

use std::fmt;
use std::sync::Arc;

use plumb_syntax::quote;
use plumb_value::Value;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Prints as an address suffix (nothing, `[0]` or `["a"]`) and serializes as null, a number or a
/// string.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum InstanceKey {
    /// The block has neither `count` nor `for_each`.
    #[default]
    None,
    Int(i64),
    Str(Arc<str>),
}

impl InstanceKey {
    /// The key that a known string or whole number stands for.
    pub fn from_value(value: &Value) -> Option<Self> {
        match value.as_name() {
            Some(text) => Some(Self::Str(text.clone())),
            None => value.as_number()?.to_i64().map(Self::Int),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }
}

impl From<i64> for InstanceKey {
    fn from(index: i64) -> Self {
        Self::Int(index)
    }
}

impl From<&str> for InstanceKey {
    fn from(key: &str) -> Self {
        Self::Str(key.into())
    }
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Int(index) => write!(f, "[{index}]"),
            Self::Str(key) => write!(f, "[{}]", quote(key)),
        }
    }
}

impl Serialize for InstanceKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => serializer.serialize_unit(),
            Self::Int(index) => serializer.serialize_i64(*index),
            Self::Str(key) => serializer.serialize_str(key),
        }
    }
}

impl<'de> Deserialize<'de> for InstanceKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeyVisitor)
    }
}

struct KeyVisitor;

impl de::Visitor<'_> for KeyVisitor {
    type Value = InstanceKey;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number or a string")
    }

    fn visit_unit<E>(self) -> Result<InstanceKey, E> {
        Ok(InstanceKey::None)
    }

    fn visit_i64<E>(self, index: i64) -> Result<InstanceKey, E> {
        Ok(index.into())
    }

    fn visit_u64<E: de::Error>(self, index: u64) -> Result<InstanceKey, E> {
        i64::try_from(index).map(InstanceKey::Int).map_err(E::custom)
    }

    fn visit_str<E>(self, key: &str) -> Result<InstanceKey, E> {
        Ok(key.into())
    }
}
