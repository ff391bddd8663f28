//! Decides which fault, if any, strikes a request.

use std::collections::HashMap;
use std::time::Instant;

use super::conditions::{Conditions, Failure, Fault};
use super::wire::{Call, Request};

const ALL: [Fault; 13] = [
    Fault::Error,
    Fault::ErrorAfter,
    Fault::Throttle,
    Fault::ResetBefore,
    Fault::ResetAfter,
    Fault::Truncated,
    Fault::Html,
    Fault::Stall,
    Fault::StaleRead,
    Fault::ExpiredToken,
    Fault::ConcurrentWrite,
    Fault::FailedOperation,
    Fault::EndlessOperation,
];

/// A rate limit.
pub struct Bucket {
    pub name: String,
    pub size: f64,
    pub refill: Refill,
    /// The header in which the cloud tells how many tokens are left.
    pub header: Option<&'static str>,
}

pub enum Refill {
    PerSecond(f64),
    /// All at once, a minute after the last time.
    EachMinute,
}

pub struct Strike {
    pub failure: Failure,
    /// Its place in the `fail` condition.
    scripted: Option<usize>,
}

pub struct Faults {
    script: Vec<Failure>,
    dice: fastrand::Rng,
    /// Tokens left in each bucket, and when it was last refilled.
    levels: HashMap<String, (f64, Instant)>,
}

impl Faults {
    pub fn new(conditions: &Conditions) -> Self {
        let seed = conditions.chaos.as_ref().map_or(0, |chaos| chaos.seed);
        Self {
            script: conditions.fail.clone(),
            dice: fastrand::Rng::with_seed(seed),
            levels: HashMap::new(),
        }
    }

    pub fn pick(
        &mut self,
        conditions: &Conditions,
        request: &Request,
        call: &Call,
    ) -> Option<Strike> {
        for (index, failure) in self.script.iter_mut().enumerate() {
            if failure.times == 0 || !matches(failure, request, call) {
                continue;
            }
            if failure.skip > 0 {
                failure.skip -= 1;
                continue;
            }
            failure.times -= 1;
            return Some(Strike {
                failure: failure.clone(),
                scripted: Some(index),
            });
        }
        let chaos = conditions.chaos.as_ref()?;
        if self.dice.f64() >= chaos.rate {
            return None;
        }
        let allowed = chaos.faults.as_deref().unwrap_or(&ALL).iter();
        let possible: Vec<_> = allowed.filter(|fault| can_strike(**fault, call)).collect();
        let failure = Failure {
            fault: *self.dice.choice(possible)?,
            status: self.dice.choice([500, 502, 503, 504]),
            ..Failure::default()
        };
        Some(Strike {
            failure,
            scripted: None,
        })
    }

    /// Keeps a scripted fault that found nothing to act on for the next match.
    pub fn give_back(&mut self, strike: &Strike) {
        if let Some(failure) = strike.scripted.and_then(|index| self.script.get_mut(index)) {
            failure.times += 1;
        }
    }

    /// Takes a token and tells how many are left; `None` when there was none.
    pub fn take_token(&mut self, bucket: &Bucket) -> Option<u64> {
        let now = Instant::now();
        let level = self.levels.entry(bucket.name.clone());
        let (tokens, refilled) = level.or_insert((bucket.size, now));
        let seconds = (now - *refilled).as_secs_f64();
        match bucket.refill {
            Refill::PerSecond(rate) => {
                (*tokens, *refilled) = (bucket.size.min(*tokens + seconds * rate), now);
            }
            Refill::EachMinute if seconds >= 60.0 => (*tokens, *refilled) = (bucket.size, now),
            Refill::EachMinute => {}
        }
        (*tokens >= 1.0).then(|| {
            *tokens -= 1.0;
            *tokens as u64
        })
    }
}

fn matches(failure: &Failure, request: &Request, call: &Call) -> bool {
    let mentions = |text: &String| {
        [&request.path, &call.action, &request.body]
            .iter()
            .any(|place| place.to_lowercase().contains(&text.to_lowercase()))
    };
    let is_method = |method: &String| method.eq_ignore_ascii_case(&request.method);
    can_strike(failure.fault, call)
        && failure.cloud.is_none_or(|cloud| cloud == request.cloud())
        && failure.write.is_none_or(|write| write == call.write)
        && failure.method.as_ref().is_none_or(is_method)
        && failure.matching.as_ref().is_none_or(mentions)
}

fn can_strike(fault: Fault, call: &Call) -> bool {
    match fault {
        Fault::StaleRead => !call.write && !call.poll,
        Fault::ConcurrentWrite | Fault::FailedOperation | Fault::EndlessOperation => call.write,
        _ => true,
    }
}
