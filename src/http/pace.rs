//! Shared, adaptive pacing: full speed until the cloud throttles, then the rate that it really grants.
//!
//! The clouds use token buckets. A bucket is empty at each throttle, so the requests accepted between two throttles,
//! over the time between them, are its refill rate. The pace drops a little below that and creeps up again.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Requests a second before anything is measured: the lowest refill rate that a cloud publishes.
const INITIAL_RATE: f64 = 5.0;
const MIN_RATE: f64 = 0.5;
/// Each accepted request raises the rate: fast while the cloud's limit is unknown, and slowly once it is measured.
const FAST_GROWTH: f64 = 0.4;
const SLOW_GROWTH: f64 = 0.06;
const SAFETY_FACTOR: f64 = 0.85;

#[derive(Default)]
pub(super) struct Pacer {
    /// Tokio's mutex is fair, so requests leave in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    /// `None` until the first throttle.
    pace: Mutex<Option<Pace>>,
}

struct Pace {
    rate: f64,
    growth: f64,
    next: Instant,
    throttled_at: Instant,
    accepted: u32,
}

impl Pacer {
    fn pace(&self) -> MutexGuard<'_, Option<Pace>> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until a request may leave, and gives that moment.
    pub async fn turn(&self) -> Instant {
        let _first = self.queue.lock().await;
        loop {
            let now = Instant::now();
            let next = match self.pace().as_mut() {
                None => return now,
                Some(pace) if pace.next <= now => {
                    pace.next = now + Duration::from_secs_f64(1.0 / pace.rate);
                    return now;
                }
                Some(pace) => pace.next,
            };
            tokio::time::sleep_until(next).await;
        }
    }

    pub fn accepted(&self) {
        if let Some(pace) = self.pace().as_mut() {
            pace.accepted = pace.accepted.saturating_add(1);
            pace.rate += pace.growth;
        }
    }

    pub fn throttled(&self, sent: Instant, retry_after: Option<Duration>) {
        let now = Instant::now();
        let mut pace = self.pace();
        let (rate, growth) = match pace.as_ref() {
            // The request was sent before the last slowdown, so it says nothing about the present rate.
            Some(last) if sent <= last.throttled_at => return,
            None => (INITIAL_RATE, FAST_GROWTH),
            // Too few requests were accepted to measure a rate. The quota may refill all at once.
            Some(last) if last.accepted < 4 => (last.rate * 0.7, FAST_GROWTH),
            Some(last) => {
                let measured = f64::from(last.accepted) / (now - last.throttled_at).as_secs_f64();
                (measured.min(last.rate) * SAFETY_FACTOR, SLOW_GROWTH)
            }
        };
        let rate = rate.max(MIN_RATE);
        let gap = Duration::from_secs_f64(1.0 / rate);
        let next = now + retry_after.unwrap_or_default().max(gap);
        *pace = Some(Pace {
            rate,
            growth,
            next,
            throttled_at: now,
            accepted: 0,
        });
    }
}
