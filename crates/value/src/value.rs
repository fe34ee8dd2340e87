//! Values: immutable, shared, and aware of what they hold.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::marks::Marks;
use crate::node::{Node, Summary, mapping, sequence};
use crate::number::Number;
use crate::refinement::Refinement;
use crate::reuse::Serial;
use crate::text::{Name, find, normalize, sort_entries};
use crate::types::Type;

/// A value of the language. Cloning takes constant time.
///
/// `==` compares types and contents, takes two like unknowns to be equal, and **ignores marks**.
/// [`Value::equals`] is the language's operator.
///
/// Accessors that borrow a part (`attr`, `elements`, `entries`, `kind`) leave the holder's marks
/// behind; [`Value::at`] carries them down.
#[derive(Clone)]
pub struct Value(Repr);

#[derive(Clone)]
enum Repr {
    Null(Type),
    Unknown(Type, Option<Arc<Refinement>>),
    Bool(bool),
    Number(Number),
    String(Name),
    List(Arc<Node<Value>>),
    Set(Arc<Node<Value>>),
    Tuple(Arc<Node<Value>>),
    Map(Arc<Node<(Name, Value)>>),
    Object(Arc<Node<(Name, Value)>>),
    /// Any other variant, with marks. Most values have none, and are two words smaller this way.
    Marked(Arc<(Value, Marks)>),
}

/// A view of a value to match on. Entries are sorted by name, and sets are in the peers' order.
#[derive(Clone, Copy, Debug)]
pub enum Kind<'a> {
    Null,
    Unknown(&'a Refinement),
    Bool(bool),
    Number(&'a Number),
    String(&'a str),
    List(&'a [Value]),
    Set(&'a [Value]),
    Tuple(&'a [Value]),
    Map(&'a [(Name, Value)]),
    Object(&'a [(Name, Value)]),
}

/// Settles the element type of a collection, and gives it to the elements that have none.
fn settle<T>(declared: &Type, items: &mut [T], value: fn(&mut T) -> &mut Value) -> Type {
    let mut ty = declared.without_optional();
    if ty.has_dynamic()
        && let Some(typed) = items.iter_mut().map(value).find(|item| !item.ty().is_dynamic())
    {
        ty = ty.with_element(typed.ty().clone());
    }
    let element = ty.element().unwrap_or(&Type::Dynamic);
    for item in items.iter_mut().map(value) {
        let typed = match item.repr() {
            Repr::Null(Type::Dynamic) => Repr::Null(element.clone()),
            Repr::Unknown(Type::Dynamic, _) => Repr::Unknown(element.clone(), None),
            _ => continue,
        };
        *item = Value(typed).with_marks(item.marks());
    }
    ty
}

impl Value {
    /// The literal `null`, which has no type.
    pub const NULL: Value = Value(Repr::Null(Type::Dynamic));
    /// An unknown of unknown type.
    pub const DYNAMIC: Value = Value(Repr::Unknown(Type::Dynamic, None));

    /// Never `Marked`.
    fn repr(&self) -> &Repr {
        match &self.0 {
            Repr::Marked(marked) => &marked.0.0,
            bare => bare,
        }
    }

    pub fn null(ty: Type) -> Value {
        Value(Repr::Null(ty.without_optional()))
    }

    pub fn unknown(ty: Type) -> Value {
        Value(Repr::Unknown(ty.without_optional(), None))
    }

    pub(crate) fn unknown_with(ty: Type, refinement: Refinement) -> Value {
        // Most refinements state only this, so they share one allocation.
        static NOT_NULL: LazyLock<Arc<Refinement>> =
            LazyLock::new(|| Refinement::not_null().into());
        let refinement = (refinement != Refinement::NONE)
            .then(|| if refinement == **NOT_NULL { NOT_NULL.clone() } else { refinement.into() });
        Value(Repr::Unknown(ty.without_optional(), refinement))
    }

    pub const fn bool(value: bool) -> Value {
        Value(Repr::Bool(value))
    }

    pub fn number(value: impl Into<Number>) -> Value {
        Value(Repr::Number(value.into()))
    }

    pub fn string(text: impl Into<Name>) -> Value {
        Value(Repr::String(normalize(text.into())))
    }

    /// A list of items that all have one type. Where `element` is or holds `Dynamic`, the items'
    /// own type takes its place. For items of mixed types, [`convert`](crate::convert) a tuple.
    pub fn list(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        Value::sequence_of(&Type::list(element), items.into_iter().collect())
    }

    /// As [`Value::list`], sorted and without duplicates. The items' marks move up to the set.
    pub fn set(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        Value::sequence_of(&Type::set(element), items.into_iter().collect())
    }

    /// A list or a set, which shares the type `ty` if that is settled.
    pub(crate) fn sequence_of(ty: &Type, mut items: Vec<Value>) -> Value {
        let ty = settle(ty, &mut items, |item| item);
        if !matches!(ty, Type::Set(_)) {
            return Value(Repr::List(sequence(items, Some(ty))));
        }
        let marks = items.iter().map(Value::deep_marks).collect();
        let items = crate::set::arrange(items.into_iter().map(|item| item.unmark_deep()).collect());
        Value(Repr::Set(sequence(items, Some(ty)))).with_marks(&marks)
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        Value(Repr::Tuple(sequence(items.into_iter().collect(), None)))
    }

    /// As [`Value::list`]. Of two entries with one key, the later stays.
    pub fn map<K: Into<Name>>(
        element: Type,
        entries: impl IntoIterator<Item = (K, Value)>,
    ) -> Value {
        Value::map_of(&Type::map(element), entries)
    }

    /// A map, which shares the type `ty` if that is settled.
    pub(crate) fn map_of<K: Into<Name>>(
        ty: &Type,
        entries: impl IntoIterator<Item = (K, Value)>,
    ) -> Value {
        let mut entries = sort_entries(entries);
        let ty = settle(ty, &mut entries, |entry| &mut entry.1);
        Value(Repr::Map(mapping(entries, Some(ty))))
    }

    /// Of two attributes with one name, the later stays.
    pub fn object<K: Into<Name>>(attrs: impl IntoIterator<Item = (K, Value)>) -> Value {
        Value(Repr::Object(mapping(sort_entries(attrs), None)))
    }

    /// An object whose attributes were decoded, in order, by the type `ty`, which it can share.
    pub(crate) fn decoded_object(ty: &Type, attrs: Vec<(Name, Value)>) -> Value {
        let exact = !ty.has_dynamic() && !ty.has_optional();
        Value(Repr::Object(mapping(attrs, exact.then(|| ty.clone()))))
    }

    pub fn empty_object() -> Value {
        Value::object::<Name>([])
    }

    pub fn kind(&self) -> Kind<'_> {
        static UNREFINED: Refinement = Refinement::NONE;
        match self.repr() {
            Repr::Null(_) => Kind::Null,
            Repr::Unknown(_, refinement) => {
                Kind::Unknown(refinement.as_deref().unwrap_or(&UNREFINED))
            }
            Repr::Bool(value) => Kind::Bool(*value),
            Repr::Number(number) => Kind::Number(number),
            Repr::String(text) => Kind::String(text),
            Repr::List(node) => Kind::List(&node.items),
            Repr::Set(node) => Kind::Set(&node.items),
            Repr::Tuple(node) => Kind::Tuple(&node.items),
            Repr::Map(node) => Kind::Map(&node.items),
            Repr::Object(node) => Kind::Object(&node.items),
            Repr::Marked(marked) => marked.0.kind(),
        }
    }

    pub fn ty(&self) -> &Type {
        match self.repr() {
            Repr::Null(ty) | Repr::Unknown(ty, _) => ty,
            Repr::Bool(_) => &Type::Bool,
            Repr::Number(_) => &Type::Number,
            Repr::String(_) => &Type::String,
            Repr::List(node) | Repr::Set(node) | Repr::Tuple(node) => {
                node.ty.get_or_init(|| Type::tuple(node.items.iter().map(|item| item.ty().clone())))
            }
            Repr::Map(node) | Repr::Object(node) => node.ty.get_or_init(|| {
                Type::object(
                    node.items.iter().map(|(name, item)| (name.clone(), item.ty().clone())),
                )
            }),
            Repr::Marked(marked) => marked.0.ty(),
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        match &self.0 {
            Repr::List(node) | Repr::Set(node) | Repr::Tuple(node) => node.summary,
            Repr::Map(node) | Repr::Object(node) => node.summary,
            Repr::String(text) => {
                Summary { size: Summary::LEAF.size + text.len(), ..Summary::LEAF }
            }
            Repr::Unknown(..) => Summary { unknown: true, ..Summary::LEAF },
            Repr::Null(_) | Repr::Bool(_) | Repr::Number(_) => Summary::LEAF,
            Repr::Marked(marked) => marked.0.summary().with_marks(&marked.1),
        }
    }

    /// What tells a collection from all others, even equal ones. Its clones share it.
    pub(crate) fn serial(&self) -> Option<&Serial> {
        match self.repr() {
            Repr::List(node) | Repr::Set(node) | Repr::Tuple(node) => Some(&node.serial),
            Repr::Map(node) | Repr::Object(node) => Some(&node.serial),
            _ => None,
        }
    }

    /// Roughly the bytes that it takes when written out: its text, and 16 for each value in it.
    pub fn size(&self) -> usize {
        self.summary().size
    }

    /// How deeply it nests: 0 for a primitive.
    pub fn depth(&self) -> usize {
        self.summary().depth.into()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.repr(), Repr::Null(_))
    }

    /// Whether the value itself is known. Its parts may not be.
    pub fn is_known(&self) -> bool {
        !matches!(self.repr(), Repr::Unknown(..))
    }

    pub fn is_wholly_known(&self) -> bool {
        !self.summary().unknown
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.repr() {
            Repr::Bool(value) => Some(*value),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<&Number> {
        match self.repr() {
            Repr::Number(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_name().map(|text| &**text)
    }

    /// A string's shared text, to use as a key without copying it.
    pub fn as_name(&self) -> Option<&Name> {
        match self.repr() {
            Repr::String(text) => Some(text),
            _ => None,
        }
    }

    /// The elements of a known list, set or tuple.
    pub fn elements(&self) -> Option<&[Value]> {
        match self.repr() {
            Repr::List(node) | Repr::Set(node) | Repr::Tuple(node) => Some(&node.items),
            _ => None,
        }
    }

    /// The entries of a known map or object, sorted by name.
    pub fn entries(&self) -> Option<&[(Name, Value)]> {
        match self.repr() {
            Repr::Map(node) | Repr::Object(node) => Some(&node.items),
            _ => None,
        }
    }

    /// An attribute of a known object, or an element of a known map.
    pub fn attr(&self, name: &str) -> Option<&Value> {
        find(self.entries()?, name)
    }

    /// The elements, or the entries' values. Other kinds of value have none.
    pub fn parts(&self) -> impl Iterator<Item = &Value> {
        let entries = self.entries().unwrap_or_default().iter().map(|(_, value)| value);
        self.elements().unwrap_or_default().iter().chain(entries)
    }

    /// How many elements or entries it stores. A set that holds unknowns may end up with fewer.
    pub fn count(&self) -> Option<usize> {
        self.elements().map(<[_]>::len).or_else(|| self.entries().map(<[_]>::len))
    }

    /// The marks on the value itself.
    pub fn marks(&self) -> &Marks {
        static NONE: Marks = Marks::NONE;
        match &self.0 {
            Repr::Marked(marked) => &marked.1,
            _ => &NONE,
        }
    }

    /// The marks at every depth. Computed once for each collection.
    pub fn deep_marks(&self) -> Marks {
        let cache = match self.repr() {
            Repr::List(node) | Repr::Tuple(node) if node.summary.marked => &node.inner_marks,
            Repr::Map(node) | Repr::Object(node) if node.summary.marked => &node.inner_marks,
            _ => return self.marks().clone(),
        };
        let gather = || Box::new(self.parts().map(Value::deep_marks).collect());
        self.marks().union(cache.get_or_init(gather))
    }

    /// Whether any mark, a tag included, appears at any depth.
    pub fn has_marks(&self) -> bool {
        self.summary().marked
    }

    pub fn is_sensitive(&self) -> bool {
        self.marks().is_sensitive()
    }

    pub fn is_ephemeral(&self) -> bool {
        self.marks().is_ephemeral()
    }

    /// Whether the value or any part of it is sensitive.
    pub fn holds_sensitive(&self) -> bool {
        self.summary().sensitive
    }

    /// Whether the value or any part of it is ephemeral.
    pub fn holds_ephemeral(&self) -> bool {
        self.summary().ephemeral
    }

    /// Adds `marks` to the value's own.
    #[must_use]
    pub fn with_marks(self, marks: &Marks) -> Value {
        if marks.is_empty() {
            return self;
        }
        let all = self.marks().union(marks);
        if all == *self.marks() { self } else { self.replace_marks(all) }
    }

    /// Puts `marks` in place of the value's own. Its parts keep theirs.
    #[must_use]
    pub fn replace_marks(self, marks: Marks) -> Value {
        let bare = if self.marks().is_empty() { self } else { self.unmark() };
        if marks.is_empty() { bare } else { Value(Repr::Marked(Arc::new((bare, marks)))) }
    }

    #[must_use]
    pub fn sensitive(self) -> Value {
        self.with_marks(&Marks::SENSITIVE)
    }

    #[must_use]
    pub fn ephemeral(self) -> Value {
        self.with_marks(&Marks::EPHEMERAL)
    }

    /// The value without its own marks. Its parts keep theirs.
    #[must_use]
    pub fn unmark(&self) -> Value {
        Value(self.repr().clone())
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value::bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value::number(value)
    }
}

impl From<Number> for Value {
    fn from(value: Number) -> Value {
        Value::number(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::string(text)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::string(text)
    }
}

/// Hides what is sensitive or ephemeral, so that no log can leak it.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            _ if self.is_sensitive() => f.write_str("(sensitive)"),
            _ if self.is_ephemeral() => f.write_str("(ephemeral)"),
            Kind::Null => write!(f, "null({})", self.ty()),
            Kind::Unknown(refinement) => write!(f, "unknown({}{refinement})", self.ty()),
            Kind::Bool(value) => write!(f, "{value}"),
            Kind::Number(number) => write!(f, "{number}"),
            Kind::String(text) => write!(f, "{text:?}"),
            Kind::Tuple(items) => write!(f, "{items:?}"),
            Kind::List(items) | Kind::Set(items) => write!(f, "{}{items:?}", self.ty()),
            Kind::Map(entries) | Kind::Object(entries) => {
                if self.ty().is_collection() {
                    write!(f, "{}", self.ty())?;
                }
                f.debug_map().entries(entries.iter().map(|(name, value)| (name, value))).finish()
            }
        }
    }
}
