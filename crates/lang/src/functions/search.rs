//! Finds a value in a sequence. `index(var.names, each.key)` searches one list once for each of
//! its elements, so a long sequence that is searched again gets an index.

use std::rc::Rc;
use std::slice::from_ref;

use plumb_value::{Reuse, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Match {
    Sure,
    /// Unknowns leave it open.
    Possible,
}

#[derive(Default)]
struct Index {
    first_positions: FxHashMap<Value, usize>,
    /// The positions of the elements that are not wholly known.
    open: Vec<usize>,
}

thread_local!(static INDEXES: Reuse<Rc<Index>> = Reuse::default());

/// `None` where a scan is better, or is the only way.
fn index(sequence: &Value, wanted: &Value) -> Option<Rc<Index>> {
    let build = || {
        let mut index = Index::default();
        for (at, item) in sequence.parts().enumerate() {
            match item.is_wholly_known() {
                true => drop(index.first_positions.entry(item.clone()).or_insert(at)),
                false => index.open.push(at),
            }
        }
        Rc::new(index)
    };
    let hashable = wanted.is_wholly_known() && !wanted.is_null();
    hashable.then(|| INDEXES.with(|all| all.if_repeated(from_ref(sequence), &[], build)))?
}

fn compare(item: &Value, wanted: &Value) -> Option<Match> {
    wanted.known_equal(item).map_or(Some(Match::Possible), |equal| equal.then_some(Match::Sure))
}

/// The first element that is `wanted`, or may turn out to be.
pub(super) fn first_match(sequence: &Value, wanted: &Value) -> Option<(usize, Match)> {
    let items = sequence.elements()?;
    let matched = |at: usize| Some((at, compare(&items[at], wanted)?));
    let Some(index) = index(sequence, wanted) else { return (0..items.len()).find_map(matched) };
    let sure = index.first_positions.get(wanted).copied();
    let before = index.open.iter().copied().take_while(|at| sure.is_none_or(|sure| *at < sure));
    before.chain(sure).find_map(matched)
}

/// Whether any element is `wanted`. `None` if unknowns leave that open.
pub(super) fn holds(sequence: &Value, wanted: &Value) -> Option<bool> {
    let is_surely_there = || match index(sequence, wanted) {
        Some(index) => index.first_positions.contains_key(wanted),
        None => sequence.parts().any(|item| compare(item, wanted) == Some(Match::Sure)),
    };
    match first_match(sequence, wanted) {
        Some((_, Match::Possible)) => is_surely_there().then_some(true),
        found => Some(found.is_some()),
    }
}
