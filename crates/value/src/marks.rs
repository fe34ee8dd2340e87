//! Marks: facts about a value that follow it through every computation.

use std::sync::Arc;

/// An opaque label. It flows as sensitivity does, but never alters a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub u32);

/// Sensitivity, ephemerality and a set of tags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    sensitive: bool,
    ephemeral: bool,
    /// Sorted, without duplicates, never empty.
    tags: Option<Arc<Vec<Tag>>>,
}

impl Marks {
    pub const NONE: Marks = Marks { sensitive: false, ephemeral: false, tags: None };
    pub const SENSITIVE: Marks = Marks { sensitive: true, ephemeral: false, tags: None };
    pub const EPHEMERAL: Marks = Marks { sensitive: false, ephemeral: true, tags: None };

    pub fn tag(tag: Tag) -> Marks {
        Marks::from_tags([tag])
    }

    pub fn from_tags(tags: impl IntoIterator<Item = Tag>) -> Marks {
        let mut tags: Vec<Tag> = tags.into_iter().collect();
        // The stable sort merges runs that are already in order in linear time.
        tags.sort();
        tags.dedup();
        Marks { tags: (!tags.is_empty()).then(|| Arc::new(tags)), ..Marks::NONE }
    }

    pub fn is_empty(&self) -> bool {
        !self.sensitive && !self.ephemeral && self.tags.is_none()
    }

    pub fn is_sensitive(&self) -> bool {
        self.sensitive
    }

    pub fn is_ephemeral(&self) -> bool {
        self.ephemeral
    }

    /// The tags, in ascending order.
    pub fn tags(&self) -> &[Tag] {
        self.tags.as_deref().map_or(&[], Vec::as_slice)
    }

    pub fn without_sensitive(&self) -> Marks {
        Marks { sensitive: false, ..self.clone() }
    }

    pub fn without_ephemeral(&self) -> Marks {
        Marks { ephemeral: false, ..self.clone() }
    }

    pub fn without_tags(&self) -> Marks {
        Marks { sensitive: self.sensitive, ephemeral: self.ephemeral, tags: None }
    }

    pub fn only_tags(&self) -> Marks {
        Marks { tags: self.tags.clone(), ..Marks::NONE }
    }

    /// Both sets of marks. To unite many, `collect()` them: that is linear, a fold is not.
    pub fn union(&self, other: &Marks) -> Marks {
        let tags = match (&self.tags, &other.tags) {
            (tags, None) | (None, tags) => tags.clone(),
            (Some(a), Some(b)) => unite(a, b),
        };
        Marks {
            sensitive: self.sensitive || other.sensitive,
            ephemeral: self.ephemeral || other.ephemeral,
            tags,
        }
    }

    pub fn add(&mut self, other: &Marks) {
        if !other.is_empty() {
            *self = self.union(other);
        }
    }
}

/// Shares the larger set if it holds the other.
fn unite(a: &Arc<Vec<Tag>>, b: &Arc<Vec<Tag>>) -> Option<Arc<Vec<Tag>>> {
    let (small, large) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    if Arc::ptr_eq(a, b) || small.iter().all(|tag| large.binary_search(tag).is_ok()) {
        return Some(large.clone());
    }
    Marks::from_tags(a.iter().chain(b.iter()).copied()).tags
}

impl FromIterator<Marks> for Marks {
    fn from_iter<I: IntoIterator<Item = Marks>>(all: I) -> Marks {
        let mut result = Marks::NONE;
        let mut sets = Vec::new();
        for marks in all {
            result.sensitive |= marks.sensitive;
            result.ephemeral |= marks.ephemeral;
            sets.extend(marks.tags);
        }
        // Elements often share one large set, which should be read only once.
        sets.sort_unstable_by_key(Arc::as_ptr);
        sets.dedup_by(|a, b| Arc::ptr_eq(a, b));
        result.tags = match sets.len() {
            0 | 1 => sets.pop(),
            2 => unite(&sets[0], &sets[1]),
            _ => Marks::from_tags(sets.iter().flat_map(|set| set.iter().copied())).tags,
        };
        result
    }
}

impl<'a> FromIterator<&'a Marks> for Marks {
    fn from_iter<I: IntoIterator<Item = &'a Marks>>(all: I) -> Marks {
        all.into_iter().cloned().collect()
    }
}
