//! Discrete-event simulations of cloud APIs, which compare the adaptive limit with a fixed one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::*;

const SEED_COUNT: u64 = 8;

/// Identical calls. Times are in seconds.
#[derive(Clone, Copy)]
struct Batch {
    kind: u8,
    call_count: usize,
    /// The sequential requests of one call.
    request_count: usize,
    latency: f64,
}

#[derive(Clone, Copy)]
enum Quota {
    Unlimited,
    TokenBucket {
        rate: f64,
        capacity: f64,
    },
    /// At most `request_count` requests in each minute.
    PerMinute {
        request_count: usize,
    },
    /// More than `request_count` requests in one second block the client for `duration`.
    BlocksBursts {
        request_count: usize,
        duration: f64,
    },
    /// Requests are served one at a time, and each takes `duration`.
    Serial {
        duration: f64,
    },
}

#[derive(Clone, Copy)]
enum RetryPolicy {
    /// 25 attempts, with delays that double from one or two seconds up to five minutes.
    Aws,
    /// Fibonacci delays from half a second, for 90 seconds.
    Google,
}

impl RetryPolicy {
    fn get_delay(self, retry_count: usize, rng: &mut fastrand::Rng) -> Option<f64> {
        match self {
            Self::Aws => (retry_count < 24)
                .then(|| (f64::from(1 << retry_count) * (1.0 + rng.f64())).min(300.0)),
            Self::Google => {
                [0.5, 1.0, 1.5, 2.5, 4.0, 6.5, 10.5, 17.0, 27.5].get(retry_count).copied()
            }
        }
    }
}

#[derive(Clone)]
struct Scenario {
    /// Each phase starts when the previous one has finished. Its calls are shuffled.
    phases: Vec<Vec<Batch>>,
    quota: Quota,
    retry_policy: RetryPolicy,
    /// The latency of a call varies by up to this factor in each direction.
    latency_spread: f64,
    /// How many provider configurations run the phases against the one quota.
    configuration_count: usize,
    /// How many of the first calls of each configuration are not measured, as for creations.
    warmup_count: usize,
    /// No request is served before this time.
    cold_start_duration: f64,
}

#[derive(Debug, Default)]
struct Totals {
    duration: f64,
    throttled_count: usize,
    failed_count: usize,
    peak_concurrency: usize,
}

#[derive(Default)]
struct Api {
    used_tokens: f64,
    last_request_time: f64,
    accepted_times: Vec<f64>,
    busy_until: f64,
}

impl Api {
    /// Returns how long the request is queued, or `None` if it is throttled.
    fn handle_request(&mut self, quota: Quota, time: f64) -> Option<f64> {
        let count_since =
            |start| self.accepted_times.iter().rev().take_while(|&&it| it >= start).count();
        let is_accepted = match quota {
            Quota::Unlimited => true,
            Quota::TokenBucket { rate, capacity } => {
                let refill = (time - self.last_request_time) * rate;
                self.used_tokens = (self.used_tokens - refill).max(0.0);
                self.used_tokens + 1.0 <= capacity
            }
            Quota::PerMinute { request_count } => count_since(time - time % 60.0) < request_count,
            Quota::BlocksBursts { request_count, duration } => {
                if time >= self.busy_until && count_since(time - 1.0) >= request_count {
                    self.busy_until = time + duration;
                }
                time >= self.busy_until
            }
            Quota::Serial { duration } => {
                self.busy_until = self.busy_until.max(time) + duration;
                return Some(self.busy_until - time);
            }
        };
        self.last_request_time = time;
        self.used_tokens += f64::from(is_accepted);
        self.accepted_times.extend(is_accepted.then_some(time));
        is_accepted.then_some(0.0)
    }
}

struct Call {
    /// `None` for a warm-up call.
    id: Option<CallId>,
    start_time: Instant,
    configuration_index: usize,
    remaining: Batch,
    retry_count: usize,
}

struct Configuration {
    limit: AdaptiveLimit<u8>,
    phase_index: usize,
    active_count: usize,
    started_count: usize,
    queue: Vec<Batch>,
}

impl Scenario {
    fn new(phases: &[&[Batch]], quota: Quota) -> Self {
        Self {
            phases: phases.iter().map(|phase| phase.to_vec()).collect(),
            quota,
            retry_policy: RetryPolicy::Aws,
            latency_spread: 1.1,
            configuration_count: 1,
            warmup_count: 0,
            cold_start_duration: 0.0,
        }
    }

    fn simulate(&self, fixed_limit: Option<usize>, seed: u64) -> Totals {
        let (mut rng, epoch) = (fastrand::Rng::with_seed(seed), Instant::now());
        let (mut api, mut totals, mut calls) = (Api::default(), Totals::default(), Vec::new());
        let growth = match self.retry_policy {
            RetryPolicy::Aws => Growth::Fast,
            RetryPolicy::Google => Growth::Gradual,
        };
        let mut configurations: Vec<_> = (0..self.configuration_count)
            .map(|_| Configuration {
                limit: AdaptiveLimit::new(growth),
                phase_index: 0,
                active_count: 0,
                started_count: 0,
                queue: vec![],
            })
            .collect();
        // An event is the next step of a call, or without one an increase of the limit.
        let mut events = BinaryHeap::from([Reverse((epoch, None::<usize>))]);
        while let Some(Reverse((now, call_index))) = events.pop() {
            let time = (now - epoch).as_secs_f64();
            let after = |delay, index| Reverse((now + Duration::from_secs_f64(delay), Some(index)));
            if let Some(index) = call_index {
                let call: &mut Call = &mut calls[index];
                let Configuration { limit, active_count, .. } =
                    &mut configurations[call.configuration_index];
                let mut finish_call = |call: &Call, result| {
                    *active_count -= 1;
                    match call.id {
                        Some(id) => limit.finish_call(id, result, now),
                        None => limit.record_warmup_call(now - call.start_time),
                    }
                };
                totals.duration = time;
                if call.remaining.request_count == 0 {
                    finish_call(call, CallResult::Succeeded);
                } else if let Some(delay) = api.handle_request(self.quota, time) {
                    call.remaining.request_count -= 1;
                    call.retry_count = 0;
                    let delay = delay.max(self.cold_start_duration - time);
                    events.push(after(delay + call.remaining.latency, index));
                } else if let Some(delay) = self.retry_policy.get_delay(call.retry_count, &mut rng)
                {
                    totals.throttled_count += 1;
                    call.retry_count += 1;
                    events.push(after(delay + call.remaining.latency, index));
                } else {
                    totals.failed_count += 1;
                    finish_call(call, CallResult::Throttled);
                }
            }
            for (configuration_index, configuration) in configurations.iter_mut().enumerate() {
                let Configuration { limit, phase_index, active_count, started_count, queue } =
                    configuration;
                if queue.is_empty() && *active_count == 0 {
                    let batches = self.phases.get(*phase_index).into_iter().flatten();
                    queue.extend(batches.flat_map(|&batch| vec![batch; batch.call_count]));
                    rng.shuffle(queue);
                    *phase_index += 1;
                }
                while *active_count < fixed_limit.unwrap_or(limit.get_limit(now))
                    && let Some(mut remaining) = queue.pop()
                {
                    remaining.latency *= self.latency_spread.powf(rng.f64() - rng.f64());
                    (*active_count, *started_count) = (*active_count + 1, *started_count + 1);
                    let is_measured = *started_count > self.warmup_count;
                    let id = is_measured.then(|| limit.start_call(remaining.kind, now));
                    events.push(after(0.0, calls.len()));
                    calls.push(Call {
                        id,
                        start_time: now,
                        configuration_index,
                        remaining,
                        retry_count: 0,
                    });
                    totals.peak_concurrency = totals.peak_concurrency.max(*active_count);
                }
                if call_index.is_some() {
                    events
                        .extend(limit.get_next_increase_time(now).map(|end| Reverse((end, None))));
                }
            }
        }
        totals
    }

    /// Simulates each seed with both limits, and asserts that the adaptive one causes no failure.
    fn compare_with_default(&self) -> Comparison {
        let [adaptive, fixed] = [None, Some(DEFAULT_LIMIT)].map(|limit| {
            (0..SEED_COUNT).map(|seed| self.simulate(limit, seed)).collect::<Vec<_>>()
        });
        let sum = |runs: &[Totals], get: fn(&Totals) -> f64| runs.iter().map(get).sum::<f64>();
        let get_ratio = |get| sum(&adaptive, get) / sum(&fixed, get).max(1.0);
        for (adaptive, fixed) in adaptive.iter().zip(&fixed) {
            assert!(adaptive.peak_concurrency <= MAX_LIMIT, "{adaptive:?}");
            assert!(adaptive.failed_count == 0 || fixed.failed_count > 0, "{adaptive:?} {fixed:?}");
        }
        Comparison {
            duration_ratio: get_ratio(|totals| totals.duration),
            throttled_ratio: get_ratio(|totals| totals.throttled_count as f64),
        }
    }
}

/// The totals with the adaptive limit, divided by those with `DEFAULT_LIMIT`.
#[derive(Debug)]
struct Comparison {
    duration_ratio: f64,
    throttled_ratio: f64,
}

fn create_batch(kind: u8, call_count: usize, request_count: usize, latency: f64) -> Batch {
    Batch { kind, call_count, request_count, latency }
}

#[test]
fn slow_requests_without_a_quota_run_about_four_times_as_fast() {
    for request_count in [1, 3] {
        let [first, second] = [0, 1].map(|kind| [create_batch(kind, 100, request_count, 0.5)]);
        let comparison = Scenario::new(&[&first, &second], Quota::Unlimited).compare_with_default();
        assert!(comparison.duration_ratio < 0.27, "{comparison:?}");
    }
}

#[test]
fn slow_creations_widen_the_limit_during_the_second_round() {
    // Two rounds, or two and a probe, instead of five. Waiting for a measured call takes three.
    for (latency, max_ratio) in [(60.0, 0.45), (1.0, 0.55)] {
        let scenario = Scenario::new(&[&[create_batch(0, 50, 1, latency)]], Quota::Unlimited);
        let comparison =
            Scenario { warmup_count: DEFAULT_LIMIT, ..scenario }.compare_with_default();
        assert!(comparison.duration_ratio < max_ratio, "{comparison:?}");
    }
}

#[test]
fn a_fast_call_after_a_long_cold_start_restores_the_default() {
    let (mut limit, now) = (AdaptiveLimit::new(Growth::Fast), Instant::now());
    limit.record_warmup_call(Duration::from_secs(3));
    assert_eq!(limit.get_limit(now), MAX_LIMIT);
    let id = limit.start_call(0, now);
    limit.finish_call(id, CallResult::Succeeded, now + Duration::from_millis(100));
    assert_eq!(limit.get_limit(now), DEFAULT_LIMIT);
}

#[test]
fn a_cold_start_does_not_widen_the_limit() {
    let quota = Quota::TokenBucket { rate: 15.0, capacity: 15.0 };
    let scenario = Scenario::new(&[&[create_batch(0, 200, 3, 0.11)]], quota);
    let scenario = Scenario { warmup_count: DEFAULT_LIMIT, cold_start_duration: 0.7, ..scenario };
    let comparison = scenario.compare_with_default();
    assert!(comparison.duration_ratio < 1.0 && comparison.throttled_ratio < 0.8, "{comparison:?}");
    for seed in 0..SEED_COUNT {
        assert_eq!(scenario.simulate(None, seed).peak_concurrency, DEFAULT_LIMIT, "seed {seed}");
    }
}

#[test]
fn gradual_growth_reaches_the_maximum() {
    let scenario = Scenario::new(&[&[create_batch(0, 300, 1, 10.0)]], Quota::Unlimited);
    let scenario = Scenario { retry_policy: RetryPolicy::Google, ..scenario };
    assert_eq!(scenario.simulate(None, 0).peak_concurrency, MAX_LIMIT);
    assert!(scenario.compare_with_default().duration_ratio < 0.3);
}

#[test]
fn a_quota_that_the_default_exceeds_throttles_fewer_requests() {
    for (rate, request_count, latency) in [(15.0, 3, 0.11), (15.0, 2, 0.11), (5.0, 2, 0.3)] {
        let batch = create_batch(0, 200, request_count, latency);
        let quota = Quota::TokenBucket { rate, capacity: rate };
        let comparison = Scenario::new(&[&[batch]], quota).compare_with_default();
        assert!(comparison.duration_ratio < 1.0, "{comparison:?}");
        assert!(comparison.throttled_ratio < 0.8, "{comparison:?}");
    }
}

#[test]
fn a_quota_above_the_default_is_used() {
    for (rate, capacity) in [(30.0, 30.0), (30.0, 250.0)] {
        let quota = Quota::TokenBucket { rate, capacity };
        let scenario = Scenario::new(&[&[create_batch(0, 300, 3, 0.5)]], quota);
        let comparison = scenario.compare_with_default();
        assert!(comparison.duration_ratio < 0.85, "{comparison:?}");
    }
}

#[test]
fn a_few_slow_calls_do_not_prevent_growth() {
    for slow_kind in [0, 1] {
        let batches = [create_batch(0, 1000, 1, 0.5), create_batch(slow_kind, 30, 1, 30.0)];
        let comparison = Scenario::new(&[&batches], Quota::Unlimited).compare_with_default();
        assert!(comparison.duration_ratio < 0.4, "{comparison:?}");
    }
}

#[test]
fn a_wide_spread_of_latencies_does_not_lower_the_throughput() {
    let scenario = Scenario::new(&[&[create_batch(0, 500, 1, 1.0)]], Quota::Unlimited);
    let comparison = Scenario { latency_spread: 10.0, ..scenario }.compare_with_default();
    assert!(comparison.duration_ratio < 1.05, "{comparison:?}");
}

#[test]
fn a_reduction_ends_before_it_delays_slow_calls() {
    let phases = [&[create_batch(0, 100, 2, 0.1)][..], &[create_batch(1, 10, 1, 600.0)]];
    let quota = Quota::TokenBucket { rate: 15.0, capacity: 15.0 };
    let comparison = Scenario::new(&phases, quota).compare_with_default();
    assert!(comparison.duration_ratio < 1.05, "{comparison:?}");
}

#[test]
fn an_api_that_blocks_bursts_costs_one_block_and_no_failure() {
    for (retry_policy, duration) in [(RetryPolicy::Aws, 30.0), (RetryPolicy::Google, 60.0)] {
        let quota = Quota::BlocksBursts { request_count: 30, duration };
        let scenario = Scenario::new(&[&[create_batch(0, 2000, 1, 0.5)]], quota);
        let comparison = Scenario { retry_policy, ..scenario }.compare_with_default();
        // The default takes 100 seconds, and a block with its backoff less than twice `duration`.
        assert!(comparison.duration_ratio < 1.0 + duration / 50.0, "{comparison:?}");
    }
}

#[test]
fn a_quota_per_minute_does_not_exhaust_the_retries() {
    for (request_count, latency) in [(600, 1.0), (60, 10.0)] {
        let quota = Quota::PerMinute { request_count };
        let scenario = Scenario::new(&[&[create_batch(0, request_count * 5, 1, latency)]], quota);
        let scenario = Scenario { retry_policy: RetryPolicy::Google, ..scenario };
        let comparison = scenario.compare_with_default();
        assert!(comparison.duration_ratio < 1.05, "{comparison:?}");
    }
}

#[test]
fn a_queue_in_the_api_stops_growth() {
    let quota = Quota::Serial { duration: 0.5 };
    let totals = Scenario::new(&[&[create_batch(0, 300, 1, 0.1)]], quota).simulate(None, 0);
    assert!(totals.peak_concurrency < MAX_LIMIT, "{totals:?}");
}

#[test]
fn configurations_that_share_a_quota_are_not_slower() {
    for (retry_policy, rate) in [(RetryPolicy::Aws, 50.0), (RetryPolicy::Google, 20.0)] {
        let quota = Quota::TokenBucket { rate, capacity: 50.0 };
        let scenario = Scenario::new(&[&[create_batch(0, 200, 2, 0.5)]], quota);
        let scenario = Scenario { retry_policy, configuration_count: 4, ..scenario };
        let comparison = scenario.compare_with_default();
        assert!(comparison.duration_ratio < 1.1, "{comparison:?}");
    }
}

#[test]
fn a_throttling_error_ends_growth() {
    let (mut limit, mut now) = (AdaptiveLimit::new(Growth::Fast), Instant::now());
    let mut run_calls = |result| {
        let ids: Vec<_> = (0..limit.get_limit(now)).map(|_| limit.start_call(0, now)).collect();
        now += Duration::from_secs(3);
        ids.into_iter().for_each(|id| limit.finish_call(id, result, now));
        limit.get_limit(now)
    };
    use CallResult::{Failed, Succeeded, Throttled};
    let results = [Failed, Succeeded, Throttled, Succeeded, Succeeded, Succeeded];
    assert_eq!(results.map(&mut run_calls), [10, 40, 5, 5, 10, 10]);
}
