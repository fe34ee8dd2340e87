//! The limits that keep a call from exhausting memory.

use plumb_value::Value;

use super::error::{CallError, Result};

/// The most text that one call may read or produce.
pub(super) const MAX_BYTES: usize = crate::MAX_VALUE_SIZE;
/// The most elements that one call may produce from less.
pub(super) const MAX_ELEMENTS: usize = 1 << 22;

/// Refuses a result of this many bytes, before it is built.
pub(super) fn check_bytes(bytes: usize) -> Result<()> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(CallError::new(format!(
            "the result would exceed the limit of {} MiB",
            MAX_BYTES >> 20
        ))),
    }
}

/// Refuses a result of this many elements, before it is built.
pub(super) fn check_elements(count: usize) -> Result<()> {
    match count {
        ..=MAX_ELEMENTS => Ok(()),
        _ => Err(CallError::new(format!(
            "the result would exceed the limit of {MAX_ELEMENTS} elements"
        ))),
    }
}

/// Refuses to gather the elements of these collections if they alone would be too large.
pub(super) fn check_parts(collections: &[Value]) -> Result<()> {
    let count: usize = collections.iter().filter_map(Value::count).sum();
    check_bytes(count.saturating_mul(Value::NULL.size()))
}
