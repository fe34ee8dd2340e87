//! Strings and names, which are always in Unicode normalization form C.

use std::sync::Arc;

use unicode_normalization::{UnicodeNormalization, is_nfc};

const MAX_LINEAR_SEARCH_LENGTH: usize = 16;

/// An attribute name or a map key.
pub type Name = Arc<str>;

pub(crate) fn normalize(text: Name) -> Name {
    if text.is_ascii() || is_nfc(&text) { text } else { text.nfc().collect::<String>().into() }
}

/// Normalizes the names and sorts by them. Of two entries with one name, the later stays.
pub(crate) fn sort_entries<K: Into<Name>, T>(
    entries: impl IntoIterator<Item = (K, T)>,
) -> Vec<(Name, T)> {
    sort_normalized_entries(
        entries.into_iter().map(|(name, item)| (normalize(name.into()), item)).collect(),
    )
}

/// It is not generic over the iterator, so the sort is compiled once for each `T`.
fn sort_normalized_entries<T>(mut entries: Vec<(Name, T)>) -> Vec<(Name, T)> {
    if !entries.is_sorted_by(|a, b| a.0 < b.0) {
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
    }
    entries
}

pub(crate) fn find<'a, T>(entries: &'a [(Name, T)], name: &str) -> Option<&'a T> {
    // Equality rejects most names by their length, which is faster than ordering a few of them.
    let search = |name: &str| match entries.len() {
        ..=MAX_LINEAR_SEARCH_LENGTH => entries.iter().position(|entry| *entry.0 == *name),
        _ => entries.binary_search_by(|entry| (*entry.0).cmp(name)).ok(),
    };
    let index = match search(name) {
        None if !name.is_ascii() => search(&normalize(name.into())),
        found => found,
    };
    index.map(|index| &entries[index].1)
}
