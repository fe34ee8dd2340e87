//! Types, and type constraints: types that hold `Dynamic` or optional attributes.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::reuse::Serial;
use crate::text::{Name, find, normalize, sort_entries};
use crate::value::Value;

#[derive(Clone, PartialEq, Eq)]
pub enum Type {
    /// `any` in a constraint; in a value, a type that is not known yet.
    Dynamic,
    Bool,
    Number,
    String,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>),
    Tuple(Arc<TupleType>),
    Object(Arc<ObjectType>),
}

/// The element types of a tuple. Dereferences to `[Type]`.
#[derive(PartialEq, Eq)]
pub struct TupleType {
    summary: Summary,
    elements: Vec<Type>,
    pub(crate) serial: Serial,
}

#[derive(PartialEq, Eq)]
pub struct ObjectType {
    summary: Summary,
    attrs: Vec<(Name, Type)>,
    /// The attributes that may be left out, each with its default if it has one.
    optional: BTreeMap<Name, Option<Value>>,
    pub(crate) serial: Serial,
}

/// What would otherwise take a walk over the whole type.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Summary {
    size: usize,
    depth: usize,
    dynamic: bool,
    optional: bool,
}

impl Summary {
    fn of<'a>(children: impl IntoIterator<Item = &'a Type>) -> Summary {
        let empty = Summary { size: 1, depth: 1, ..Summary::default() };
        children.into_iter().map(Type::summary).fold(empty, |all, child| Summary {
            size: all.size.saturating_add(child.size),
            depth: all.depth.max(child.depth + 1),
            dynamic: all.dynamic || child.dynamic,
            optional: all.optional || child.optional,
        })
    }
}

impl Type {
    pub fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    pub fn set(element: Type) -> Type {
        Type::Set(Arc::new(element))
    }

    pub fn map(element: Type) -> Type {
        Type::Map(Arc::new(element))
    }

    pub fn tuple(elements: impl IntoIterator<Item = Type>) -> Type {
        let elements: Vec<Type> = elements.into_iter().collect();
        let summary = Summary::of(&elements);
        Type::Tuple(Arc::new(TupleType { summary, elements, serial: Serial::default() }))
    }

    pub fn object<K: Into<Name>>(attrs: impl IntoIterator<Item = (K, Type)>) -> Type {
        Type::object_with_optional(attrs, [])
    }

    /// An object constraint. `optional` names the attributes that may be left out, and their defaults.
    pub fn object_with_optional<K: Into<Name>>(
        attrs: impl IntoIterator<Item = (K, Type)>,
        optional: impl IntoIterator<Item = (Name, Option<Value>)>,
    ) -> Type {
        let attrs = sort_entries(attrs);
        let optional: BTreeMap<_, _> =
            optional.into_iter().map(|(name, default)| (normalize(name), default)).collect();
        let mut summary = Summary::of(attrs.iter().map(|(_, ty)| ty));
        summary.optional |= !optional.is_empty();
        Type::Object(Arc::new(ObjectType { summary, attrs, optional, serial: Serial::default() }))
    }

    pub fn empty_object() -> Type {
        Type::object::<Name>([])
    }

    fn summary(&self) -> Summary {
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => {
                Summary::of([&**element])
            }
            Type::Tuple(tuple) => tuple.summary,
            Type::Object(object) => object.summary,
            _ => Summary { size: 1, depth: 0, dynamic: self.is_dynamic(), optional: false },
        }
    }

    pub fn is_dynamic(&self) -> bool {
        matches!(self, Type::Dynamic)
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self, Type::Bool | Type::Number | Type::String)
    }

    /// A list, a set or a map.
    pub fn is_collection(&self) -> bool {
        self.element().is_some()
    }

    /// A list, a set or a tuple.
    pub fn is_sequence(&self) -> bool {
        matches!(self, Type::List(_) | Type::Set(_) | Type::Tuple(_))
    }

    /// A map or an object.
    pub fn is_mapping(&self) -> bool {
        matches!(self, Type::Map(_) | Type::Object(_))
    }

    /// Whether `Dynamic` appears at any depth.
    pub fn has_dynamic(&self) -> bool {
        self.summary().dynamic
    }

    /// Whether an optional attribute appears at any depth.
    pub fn has_optional(&self) -> bool {
        self.summary().optional
    }

    /// How many types this one is made of.
    pub fn size(&self) -> usize {
        self.summary().size
    }

    /// How deeply it nests: 0 for a primitive.
    pub fn depth(&self) -> usize {
        self.summary().depth
    }

    /// The element type of a list, a set or a map.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => Some(element),
            _ => None,
        }
    }

    pub fn as_object(&self) -> Option<&ObjectType> {
        match self {
            Type::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The type of an object's attribute.
    pub fn attr(&self, name: &str) -> Option<&Type> {
        self.as_object()?.get(name)
    }

    /// The same kind of collection with another element type. Other types stay as they are.
    pub fn with_element(&self, element: Type) -> Type {
        match self {
            Type::List(_) => Type::list(element),
            Type::Set(_) => Type::set(element),
            Type::Map(_) => Type::map(element),
            other => other.clone(),
        }
    }

    /// The type that values have once they meet this constraint.
    pub fn without_optional(&self) -> Type {
        match self {
            _ if !self.has_optional() => self.clone(),
            Type::Tuple(tuple) => Type::tuple(tuple.iter().map(Type::without_optional)),
            Type::Object(object) => {
                Type::object(object.iter().map(|(name, ty)| (name.clone(), ty.without_optional())))
            }
            _ => self.with_element(self.element().map_or(Type::Dynamic, Type::without_optional)),
        }
    }

    /// Whether this type is `constraint`, with anything in the places where that has `Dynamic`.
    pub fn conforms_to(&self, constraint: &Type) -> bool {
        match (self, constraint) {
            (_, Type::Dynamic) => true,
            (Type::List(a), Type::List(b))
            | (Type::Set(a), Type::Set(b))
            | (Type::Map(a), Type::Map(b)) => a.conforms_to(b),
            (Type::Tuple(a), Type::Tuple(b)) => {
                Arc::ptr_eq(a, b)
                    || a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.conforms_to(b))
            }
            (Type::Object(a), Type::Object(b)) => {
                Arc::ptr_eq(a, b)
                    || a.len() == b.len()
                        && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && a.1.conforms_to(&b.1))
            }
            _ => self == constraint,
        }
    }

    /// A short name for messages: `list of string`, `object`.
    pub fn friendly_name(&self) -> String {
        let of = |kind: &str, element: &Type| match element {
            Type::Dynamic => kind.to_owned(),
            _ => format!("{kind} of {}", element.friendly_name()),
        };
        match self {
            Type::Dynamic => "any type".to_owned(),
            Type::List(element) => of("list", element),
            Type::Set(element) => of("set", element),
            Type::Map(element) => of("map", element),
            Type::Tuple(_) => "tuple".to_owned(),
            Type::Object(_) => "object".to_owned(),
            _ => self.to_string(),
        }
    }

    /// The short name with its article: `a string`, `an object`.
    pub fn with_article(&self) -> String {
        match self {
            Type::Dynamic => "a value of any type".to_owned(),
            Type::Object(_) => "an object".to_owned(),
            _ => format!("a {}", self.friendly_name()),
        }
    }
}

impl Deref for TupleType {
    type Target = [Type];

    fn deref(&self) -> &[Type] {
        &self.elements
    }
}

impl ObjectType {
    /// The attributes, sorted by name.
    pub fn attrs(&self) -> &[(Name, Type)] {
        &self.attrs
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (Name, Type)> {
        self.attrs.iter()
    }

    pub fn len(&self) -> usize {
        self.attrs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.attrs.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Type> {
        find(&self.attrs, name)
    }

    pub fn is_optional(&self, name: &str) -> bool {
        self.optional.contains_key(name)
    }

    pub fn default_of(&self, name: &str) -> Option<&Value> {
        self.optional.get(name)?.as_ref()
    }

    /// The optional attributes and their defaults, sorted by name.
    pub fn optional(&self) -> impl Iterator<Item = (&Name, Option<&Value>)> {
        self.optional.iter().map(|(name, default)| (name, default.as_ref()))
    }
}

/// The type as a configuration would write it: `map(object({a = string}))`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Dynamic => f.write_str("any"),
            Type::Bool => f.write_str("bool"),
            Type::Number => f.write_str("number"),
            Type::String => f.write_str("string"),
            Type::List(element) => write!(f, "list({element})"),
            Type::Set(element) => write!(f, "set({element})"),
            Type::Map(element) => write!(f, "map({element})"),
            Type::Tuple(tuple) => {
                let elements: Vec<String> = tuple.iter().map(Type::to_string).collect();
                write!(f, "tuple([{}])", elements.join(", "))
            }
            Type::Object(object) => {
                let attr = |(name, ty): &(Name, Type)| match object.is_optional(name) {
                    true => format!("{name} = optional({ty})"),
                    false => format!("{name} = {ty}"),
                };
                let attrs: Vec<String> = object.iter().map(attr).collect();
                write!(f, "object({{{}}})", attrs.join(", "))
            }
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
