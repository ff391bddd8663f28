//! Shared, adaptive pacing: full speed until the cloud throttles, then the rate that it really grants.
//!
//! The clouds use token buckets. A bucket is empty at each throttle, so the requests accepted between two throttles,
//! over the time between them, are its refill rate. The pace drops a little below that and creeps up again.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Requests a second before anything is measured: the lowest refill rate that a cloud publishes.
const FIRST_RATE: f64 = 5.0;
const LOWEST_RATE: f64 = 0.5;
/// Added to the rate for each accepted request, while the cloud's rate is unknown and once it is known.
const SEARCHING: f64 = 0.4;
const CREEPING: f64 = 0.06;
const BELOW_MEASURED: f64 = 0.85;

#[derive(Default)]
pub(super) struct Pacer {
    /// Fair, so requests leave in the order in which they came.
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
            // It left before the last slowdown, so it says nothing about the present pace.
            Some(last) if sent <= last.throttled_at => return,
            None => (FIRST_RATE, SEARCHING),
            // Too few to measure by: a quota that refills all at once, or a throttle that has another cause.
            Some(last) if last.accepted < 4 => (last.rate * 0.7, SEARCHING),
            Some(last) => {
                let measured = f64::from(last.accepted) / (now - last.throttled_at).as_secs_f64();
                (measured.min(last.rate) * BELOW_MEASURED, CREEPING)
            }
        };
        let rate = rate.max(LOWEST_RATE);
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
