//! Adapts the concurrency limit of one provider configuration to the latency of its calls.
//!
//! An SDK retries a throttled request inside the call, so the only sign of throttling is a
//! *delayed* call: one that takes much longer than the median of its kind.

mod baseline;
mod probe;
mod reduction;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use self::baseline::Baseline;
use self::probe::Probe;
use self::reduction::Reduction;

/// The peers' default, which rate-limited APIs are known to accept.
pub(super) const DEFAULT_LIMIT: usize = 10;
pub(super) const MAX_LIMIT: usize = 64;
/// The limit during a `Reduction`.
const REDUCED_LIMIT: usize = 5;

const FAST_GROWTH_FACTOR: usize = 4;
/// The limit after a successful `Probe`.
const PROBED_LIMIT: usize = DEFAULT_LIMIT * FAST_GROWTH_FACTOR;

/// A quota allows a burst, so a limit is observed for this long before it is increased.
const FAST_WINDOW_DURATION: Duration = Duration::from_secs(1);
const GRADUAL_WINDOW_DURATION: Duration = Duration::from_secs(4);
/// Calls with this median latency have so low a rate that fast growth needs no minimum window.
const HIGH_LATENCY: Duration = Duration::from_millis(450);
/// A cold start rarely takes this long, and `MAX_LIMIT` calls this slow have a low rate.
const VERY_HIGH_LATENCY: Duration = Duration::from_millis(1250);
/// After a decrease, the limit does not grow for this many times the delayed call's latency.
const COOLDOWN_FACTOR: u32 = 20;

/// A decrease needs `MIN_DELAYED_COUNT` delayed calls among the latest `HISTORY_LENGTH`.
const HISTORY_LENGTH: usize = 30;
const MIN_DELAYED_COUNT: usize = 3;

/// How the limit grows. The calls that a larger limit admits can all be throttled at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Growth {
    /// By `FAST_GROWTH_FACTOR`, for an SDK that retries for longer than an API blocks a client.
    Fast,
    /// By a factor of 1.5.
    Gradual,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CallId(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CallResult {
    Succeeded,
    /// The SDK returned a throttling error.
    Throttled,
    /// Any other error, after which the latency is not a sample.
    Failed,
}

/// Calls of one `Kind` are expected to have similar latencies.
pub(super) struct AdaptiveLimit<Kind> {
    /// From `DEFAULT_LIMIT` to `MAX_LIMIT`.
    limit: usize,
    /// What the next decrease sets `limit` to, unless most calls are delayed.
    fallback_limit: usize,
    /// `None` after a throttling error.
    growth: Option<Growth>,
    cooldown_end: Option<Instant>,
    reduction: Reduction,
    probe: Probe,
    /// Only a warm-up call's latency justifies `limit`, until a measured call finishes.
    is_limit_tentative: bool,
    baselines: FxHashMap<Kind, Baseline>,
    active_calls: BTreeMap<CallId, ActiveCall<Kind>>,
    next_id: CallId,
    /// Earlier calls started before the latest decrease, so they cannot cause another.
    first_id_after_decrease: CallId,
    /// Whether each of the latest calls was delayed.
    history: VecDeque<bool>,
    window: Option<Window>,
    /// When a call last started or succeeded.
    last_event_time: Option<Instant>,
}

struct ActiveCall<Kind> {
    kind: Kind,
    start_time: Instant,
    /// The call started among at most `DEFAULT_LIMIT`.
    is_unloaded: bool,
}

/// The period since the slots of the current limit were first in use.
struct Window {
    start_time: Instant,
    finished_count: usize,
}

impl<Kind: Eq + Hash> AdaptiveLimit<Kind> {
    pub fn new(growth: Growth) -> Self {
        Self {
            limit: DEFAULT_LIMIT,
            fallback_limit: DEFAULT_LIMIT,
            growth: Some(growth),
            cooldown_end: None,
            reduction: Reduction::default(),
            probe: if growth == Growth::Fast { Probe::default() } else { Probe::Finished },
            is_limit_tentative: false,
            baselines: FxHashMap::default(),
            active_calls: BTreeMap::new(),
            next_id: CallId(0),
            first_id_after_decrease: CallId(0),
            history: VecDeque::new(),
            window: None,
            last_event_time: None,
        }
    }

    pub fn get_limit(&self, now: Instant) -> usize {
        match self.reduction.get_end_time(now) {
            Some(_) => REDUCED_LIMIT,
            None if self.probe.has_succeeded(now) => PROBED_LIMIT,
            None => self.limit,
        }
    }

    /// Returns the highest value that the limit can reach before a call finishes.
    pub fn get_upcoming_limit(&self) -> usize {
        if self.probe.is_pending() { PROBED_LIMIT } else { self.limit }
    }

    /// Returns when the limit rises even if no call finishes.
    pub fn get_next_increase_time(&self, now: Instant) -> Option<Instant> {
        self.reduction.get_end_time(now).or(self.probe.get_end_time().filter(|&end| now < end))
    }

    /// Records a call whose `latency` can include a service's cold start, and so is no sample.
    pub fn record_warmup_call(&mut self, latency: Duration) {
        if self.probe == Probe::Unarmed && latency >= VERY_HIGH_LATENCY {
            (self.limit, self.is_limit_tentative) = (MAX_LIMIT, true);
            self.probe = Probe::Finished;
        }
        self.probe.record_warmup_latency(latency);
    }

    pub fn start_call(&mut self, kind: Kind, now: Instant) -> CallId {
        if self.probe.has_succeeded(now) {
            self.finish_probe(now);
        }
        let (id, is_unloaded) = (self.next_id, self.active_calls.len() < DEFAULT_LIMIT);
        self.next_id.0 += 1;
        self.active_calls.insert(id, ActiveCall { kind, start_time: now, is_unloaded });
        self.last_event_time = Some(now);
        if self.is_saturated(now) {
            self.window.get_or_insert(Window { start_time: now, finished_count: 0 });
            self.probe.start(now);
        }
        id
    }

    pub fn finish_call(&mut self, id: CallId, result: CallResult, now: Instant) {
        self.finish_probe(now);
        let is_saturated = self.is_saturated(now);
        let Some(call) = self.active_calls.remove(&id) else { return };
        match result {
            CallResult::Succeeded => {}
            CallResult::Failed => return,
            CallResult::Throttled => {
                (self.limit, self.growth) = (DEFAULT_LIMIT, None);
                return self.reduction.extend(now);
            }
        }
        let latency = now - call.start_time;
        if std::mem::take(&mut self.is_limit_tentative) && latency < HIGH_LATENCY {
            (self.limit, self.window) = (DEFAULT_LIMIT, None);
        }
        let baseline = self.baselines.entry(call.kind).or_default();
        let is_delayed = baseline.is_delayed(latency);
        match call.is_unloaded {
            true => baseline.add_unloaded_latency(latency),
            false => baseline.add_loaded_latency(latency),
        }
        let median = baseline.get_median();
        let elapsed = now - self.last_event_time.replace(now).unwrap_or(now);
        if is_saturated && self.limit == DEFAULT_LIMIT {
            self.reduction.record_call(elapsed, now);
        }
        if id < self.first_id_after_decrease {
            return;
        }
        if self.history.len() == HISTORY_LENGTH {
            self.history.pop_front();
        }
        self.history.push_back(is_delayed);
        if self.history.iter().filter(|&&is_delayed| is_delayed).count() < MIN_DELAYED_COUNT {
            self.try_increase_limit(median, now);
        } else if is_delayed && is_saturated {
            self.decrease_limit(latency, now);
        }
    }

    fn finish_probe(&mut self, now: Instant) {
        if std::mem::replace(&mut self.probe, Probe::Finished).has_succeeded(now) {
            (self.limit, self.window) = (PROBED_LIMIT, None);
        }
    }

    /// Whether the active calls use at least three quarters of the limit.
    fn is_saturated(&self, now: Instant) -> bool {
        self.active_calls.len() * 4 >= self.get_limit(now) * 3
    }

    fn count_delayed_calls(&self, now: Instant) -> usize {
        let is_delayed = |call: &&ActiveCall<Kind>| {
            let baseline = self.baselines.get(&call.kind);
            baseline.is_some_and(|baseline| baseline.is_delayed(now - call.start_time))
        };
        self.active_calls.values().filter(is_delayed).count()
    }

    fn decrease_limit(&mut self, latency: Duration, now: Instant) {
        self.window = None;
        self.growth = self.growth.and(Some(Growth::Gradual));
        self.cooldown_end = self.cooldown_end.max(Some(now + latency * COOLDOWN_FACTOR));
        if self.limit == DEFAULT_LIMIT {
            return self.reduction.extend(now);
        }
        let is_blocked = self.count_delayed_calls(now) * 4 >= self.limit * 3;
        self.limit = if is_blocked { DEFAULT_LIMIT } else { self.fallback_limit };
        self.fallback_limit = (self.limit / 2).max(DEFAULT_LIMIT);
        self.first_id_after_decrease = self.next_id;
        self.history.clear();
    }

    /// Counts a finished call whose kind has the latency `median`, and increases the limit if the
    /// window is complete and few of the active calls are delayed.
    fn try_increase_limit(&mut self, median: Duration, now: Instant) {
        let (Some(growth), Some(window)) = (self.growth, &mut self.window) else { return };
        window.finished_count += 1;
        let (min_duration, increased_limit) = match growth {
            Growth::Fast if median >= HIGH_LATENCY => {
                (Duration::ZERO, self.limit * FAST_GROWTH_FACTOR)
            }
            Growth::Fast => (FAST_WINDOW_DURATION, self.limit * FAST_GROWTH_FACTOR),
            Growth::Gradual => (GRADUAL_WINDOW_DURATION, self.limit * 3 / 2),
        };
        if self.limit < MAX_LIMIT
            && window.finished_count >= self.limit / 2
            && now - window.start_time >= min_duration
            && self.cooldown_end.is_none_or(|end| now >= end)
            && !self.history.back().is_some_and(|&is_delayed| is_delayed)
            && self.count_delayed_calls(now) * 4 < self.limit
        {
            (self.fallback_limit, self.limit) = (self.limit, increased_limit.min(MAX_LIMIT));
            self.window = None;
        }
    }
}
