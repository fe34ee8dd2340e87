//! Reuses the result of a validation for an equal request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plumb_config::addr::ProviderAddr;
use tokio::sync::OnceCell;

use crate::Problem;

/// The cache is emptied when its keys exceed this size.
const MAX_KEY_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct ValidationCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The warnings of each request that has no error.
    results: HashMap<Vec<u8>, Arc<OnceCell<Vec<Problem>>>>,
    key_bytes: usize,
}

impl ValidationCache {
    /// Returns the result of an earlier or a running validation with this `key`, or else awaits
    /// `validation`. An error is never reused, because it can be due to one process or directory.
    pub async fn get_or_validate(
        &self,
        key: Vec<u8>,
        validation: impl Future<Output = Vec<Problem>>,
    ) -> Vec<Problem> {
        let cell = self.find_cell(key);
        let validate = async || {
            let problems = validation.await;
            if problems.iter().any(Problem::is_error) { Err(problems) } else { Ok(problems) }
        };
        cell.get_or_try_init(validate).await.map_or_else(|problems| problems, Clone::clone)
    }

    pub fn clear(&self) {
        *self.lock_entries() = Entries::default();
    }

    fn find_cell(&self, key: Vec<u8>) -> Arc<OnceCell<Vec<Problem>>> {
        let mut entries = self.lock_entries();
        if entries.key_bytes > MAX_KEY_BYTES {
            *entries = Entries::default();
        }
        let Entries { results, key_bytes } = &mut *entries;
        let create_cell = |key: &Vec<u8>| {
            *key_bytes += key.len();
            Arc::default()
        };
        results.entry(key).or_insert_with_key(create_cell).clone()
    }

    fn lock_entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether one process of `addr` can validate a provider configuration for all others. These
/// providers check the schemas of all their resource types in that call, which takes half as long
/// as their start, and keep nothing from it.
pub(super) fn shares_provider_validation(addr: &ProviderAddr) -> bool {
    addr.namespace() == "hashicorp"
        && matches!(addr.name(), "aws" | "azurerm" | "google" | "google-beta")
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;

    use super::*;

    /// Validates each of `keys` concurrently with the result `problems`, and returns the number of calls.
    async fn count_calls(cache: &ValidationCache, keys: &[&str], problems: &[Problem]) -> usize {
        let call_count = Cell::new(0);
        let validate = async || {
            call_count.update(|count| count + 1);
            tokio::task::yield_now().await;
            problems.to_vec()
        };
        let calls = keys.iter().map(|&key| cache.get_or_validate(key.into(), validate()));
        assert!(join_all(calls).await.iter().all(|result| result == problems));
        call_count.get()
    }

    #[tokio::test]
    async fn equal_requests_share_one_call_and_its_warnings() {
        let (cache, warnings) = (ValidationCache::default(), [Problem::warning("Deprecated", "")]);
        assert_eq!(count_calls(&cache, &["a", "b", "a", "a"], &warnings).await, 2);
        assert_eq!(count_calls(&cache, &["b"], &warnings).await, 0);
        cache.clear();
        assert_eq!(count_calls(&cache, &["b"], &warnings).await, 1);
    }

    #[tokio::test]
    async fn errors_are_not_reused() {
        let cache = ValidationCache::default();
        assert_eq!(count_calls(&cache, &["a", "a"], &[Problem::error("Invalid", "")]).await, 2);
        assert_eq!(count_calls(&cache, &["a"], &[]).await, 1);
    }

    #[tokio::test]
    async fn large_requests_empty_the_cache() {
        let (cache, large) = (ValidationCache::default(), "x".repeat(MAX_KEY_BYTES));
        assert_eq!(count_calls(&cache, &["a", &large, "a"], &[]).await, 3);
    }
}
