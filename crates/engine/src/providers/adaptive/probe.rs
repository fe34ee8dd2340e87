//! Detects slow operations before the first measured one has finished.
//!
//! The first creations can include a service's cold start, so their latency alone proves nothing.
//! If they were slow, and the next calls do not finish quickly either, the operations are slow.

use std::time::{Duration, Instant};

use super::HIGH_LATENCY;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Probe {
    #[default]
    Unarmed,
    /// All finished warm-up calls had a high latency.
    Armed,
    /// It succeeds at this time, unless a call finishes first.
    Running(Instant),
    Finished,
}

impl Probe {
    pub fn record_warmup_latency(&mut self, latency: Duration) {
        if latency < HIGH_LATENCY {
            *self = Self::Finished;
        } else if *self == Self::Unarmed {
            *self = Self::Armed;
        }
    }

    /// Call it when measured calls saturate the limit.
    pub fn start(&mut self, now: Instant) {
        if *self == Self::Armed {
            *self = Self::Running(now + HIGH_LATENCY);
        }
    }

    /// Whether it can still succeed.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Armed | Self::Running(_))
    }

    pub fn get_end_time(self) -> Option<Instant> {
        match self {
            Self::Running(end_time) => Some(end_time),
            _ => None,
        }
    }

    pub fn has_succeeded(self, now: Instant) -> bool {
        self.get_end_time().is_some_and(|end_time| now >= end_time)
    }
}
