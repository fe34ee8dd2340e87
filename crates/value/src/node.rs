//! The shared storage of a collection, with what would otherwise take a walk over it.

use std::sync::{Arc, OnceLock};

use crate::marks::Marks;
use crate::reuse::Serial;
use crate::text::Name;
use crate::types::Type;
use crate::value::Value;

pub(crate) struct Node<T> {
    pub items: Box<[T]>,
    pub summary: Summary,
    pub serial: Serial,
    /// Most tuples and objects are never asked for their type, so theirs is built on demand.
    pub ty: OnceLock<Type>,
    pub inner_marks: OnceLock<Box<Marks>>,
}

/// What a value holds at any depth.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub size: usize,
    pub depth: u16,
    pub unknown: bool,
    pub marked: bool,
    pub sensitive: bool,
    pub ephemeral: bool,
}

impl Summary {
    /// Of a known primitive with no text and no marks.
    pub const LEAF: Summary = Summary {
        size: 16,
        depth: 0,
        unknown: false,
        marked: false,
        sensitive: false,
        ephemeral: false,
    };

    pub fn with_marks(self, marks: &Marks) -> Summary {
        Summary {
            marked: self.marked || !marks.is_empty(),
            sensitive: self.sensitive || marks.is_sensitive(),
            ephemeral: self.ephemeral || marks.is_ephemeral(),
            ..self
        }
    }
}

impl<T> Node<T> {
    fn new(items: Vec<T>, ty: Option<Type>, part: impl Fn(&T) -> (usize, &Value)) -> Arc<Node<T>> {
        let mut summary = Summary { depth: 1, ..Summary::LEAF };
        for (key_size, value) in items.iter().map(part) {
            let inner = value.summary();
            summary.size = summary.size.saturating_add(inner.size).saturating_add(key_size);
            summary.depth = summary.depth.max(inner.depth.saturating_add(1));
            summary.unknown |= inner.unknown;
            summary.marked |= inner.marked;
            summary.sensitive |= inner.sensitive;
            summary.ephemeral |= inner.ephemeral;
        }
        Arc::new(Node {
            items: exactly(items),
            summary,
            serial: Serial::default(),
            ty: ty.map_or_else(OnceLock::new, OnceLock::from),
            inner_marks: OnceLock::new(),
        })
    }
}

/// Moves the items if they have room to spare, as an allocator that shrinks in place keeps that room.
fn exactly<T>(mut items: Vec<T>) -> Box<[T]> {
    if items.capacity() == items.len() {
        return items.into();
    }
    let mut exact = Vec::with_capacity(items.len());
    exact.append(&mut items);
    exact.into()
}

pub(crate) fn sequence(items: Vec<Value>, ty: Option<Type>) -> Arc<Node<Value>> {
    Node::new(items, ty, |value| (0, value))
}

pub(crate) fn mapping(items: Vec<(Name, Value)>, ty: Option<Type>) -> Arc<Node<(Name, Value)>> {
    Node::new(items, ty, |(name, value)| (name.len(), value))
}
