//! Maps a blocking function over items on several threads.

use std::sync::{Mutex, PoisonError};
use std::thread;

/// Parsing and encoding recurse to the depth of their input. Untouched pages cost nothing.
const STACK_BYTES: usize = 64 << 20;

/// Calls `function` with each of `items`, on at most `thread_count` threads including the caller's.
/// The results are in the order of `items`.
pub fn map_concurrently<Item: Send, Output: Send>(
    items: impl IntoIterator<Item = Item>,
    thread_count: usize,
    function: impl Fn(Item) -> Output + Sync,
) -> Vec<Output> {
    let mut inputs: Vec<_> = items.into_iter().map(Some).collect();
    let mut outputs: Vec<_> = inputs.iter().map(|_| None).collect();
    let thread_count = thread_count.min(inputs.len());
    let queue = Mutex::new(inputs.iter_mut().zip(&mut outputs));
    let take_next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    run_on_threads(thread_count, &|| {
        while let Some((input, output)) = take_next() {
            *output = input.take().map(&function);
        }
    });
    outputs.into_iter().flatten().collect()
}

fn run_on_threads(thread_count: usize, work: &(dyn Fn() + Sync)) {
    thread::scope(|scope| {
        for _ in 1..thread_count {
            // The other threads do the work of one that cannot be started.
            drop(thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work));
        }
        work();
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn results_keep_the_order_of_the_items() {
        for thread_count in [0, 1, 3, 200] {
            let squares = map_concurrently(0..100, thread_count, |number| number * number);
            assert_eq!(squares, Vec::from_iter((0..100).map(|number| number * number)));
        }
    }

    #[test]
    fn items_run_at_the_same_time() {
        let barrier = Barrier::new(4);
        let is_leader = map_concurrently(0..4, 4, |_| barrier.wait().is_leader());
        assert_eq!(is_leader.iter().filter(|&&is_leader| is_leader).count(), 1);
    }
}
