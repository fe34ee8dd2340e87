//! A first-in, first-out semaphore whose size is an `AdaptiveLimit`.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use plumb_provider::Reply;
use plumb_value::Name;
use tokio::sync::{Mutex, Notify};

use super::adaptive::{AdaptiveLimit, CallResult, DEFAULT_LIMIT, Growth};
use super::throttling::is_throttled;
use crate::event::Operation;

/// An operation and a resource type.
pub(super) type CallKind = (Operation, Name);

pub(super) struct AdaptiveSlots {
    limit: RefCell<AdaptiveLimit<CallKind>>,
    used_count: Cell<usize>,
    /// How many more creations start before their latency is measured.
    warmup_count: Cell<usize>,
    /// The first waiter holds it. The lock is fair, so it orders the others.
    waiters: Mutex<()>,
    availability_changed: Notify,
}

pub(super) struct AdaptivePermit<'a>(&'a AdaptiveSlots);

impl AdaptiveSlots {
    pub fn new(growth: Growth) -> Self {
        Self {
            limit: RefCell::new(AdaptiveLimit::new(growth)),
            used_count: Cell::new(0),
            warmup_count: Cell::new(DEFAULT_LIMIT),
            waiters: Mutex::new(()),
            availability_changed: Notify::new(),
        }
    }

    pub fn get_upcoming_limit(&self) -> usize {
        self.limit.borrow().get_upcoming_limit()
    }

    pub async fn acquire(&self) -> AdaptivePermit<'_> {
        let _guard = self.waiters.lock().await;
        loop {
            let now = Instant::now();
            if self.used_count.get() < self.limit.borrow().get_limit(now) {
                self.used_count.update(|count| count + 1);
                return AdaptivePermit(self);
            }
            let (released, increase_time) = (
                self.availability_changed.notified(),
                self.limit.borrow().get_next_increase_time(now),
            );
            match increase_time {
                Some(end) => _ = tokio::time::timeout_at(end.into(), released).await,
                None => released.await,
            }
        }
    }

    /// Awaits `call`, and adapts the limit to its latency and its errors.
    pub async fn measure_call<T>(
        &self,
        kind: CallKind,
        call: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        // The first creations can be the first requests to a service, and include its cold start.
        // As a baseline, their latency would hide the backoff of later calls.
        if kind.0 == Operation::Create && self.warmup_count.get() > 0 {
            self.warmup_count.update(|count| count - 1);
            let (start_time, reply) = (Instant::now(), call.await);
            // A failure can be due to throttling, so it counts as a reason not to grow.
            let latency = if reply.has_errors() { Duration::ZERO } else { start_time.elapsed() };
            self.limit.borrow_mut().record_warmup_call(latency);
            return reply;
        }
        let id = self.limit.borrow_mut().start_call(kind, Instant::now());
        // A waiter must learn of a probe that this call has started.
        self.availability_changed.notify_waiters();
        let reply = call.await;
        let result = match reply.has_errors() {
            false => CallResult::Succeeded,
            true if is_throttled(&reply.problems) => CallResult::Throttled,
            true => CallResult::Failed,
        };
        self.limit.borrow_mut().finish_call(id, result, Instant::now());
        reply
    }
}

impl Drop for AdaptivePermit<'_> {
    fn drop(&mut self) {
        self.0.used_count.update(|count| count - 1);
        self.0.availability_changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn released_slots_go_to_waiters_in_order() {
        let slots = AdaptiveSlots::new(Growth::Fast);
        let mut permits: Vec<_> =
            (0..DEFAULT_LIMIT).map(|_| slots.acquire().now_or_never().unwrap()).collect();
        let mut waiters = [(); 3].map(|()| Box::pin(slots.acquire()));
        assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));

        permits.truncate(DEFAULT_LIMIT - 2);
        let [first, second, third] = &mut waiters;
        assert!(second.now_or_never().is_none());
        permits.extend([first, second].map(|waiter| waiter.now_or_never().unwrap()));
        assert!(third.now_or_never().is_none());
    }
}
