//! The recent writes of one cloud, kept so that a read can miss them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::conditions::Conditions;
use super::store::Earlier;

/// How far back the `stale_read` fault looks.
const STALE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Lag {
    writes: VecDeque<Write>,
    reads: u64,
}

struct Write {
    replaced: Earlier,
    at: Instant,
    reads_before: u64,
}

impl Lag {
    pub fn record(&mut self, replaced: Earlier, conditions: &Conditions) {
        while let Some(oldest) = self.writes.front()
            && !self.hides(oldest, conditions, true)
        {
            self.writes.pop_front();
        }
        self.writes.push_back(Write {
            replaced,
            at: Instant::now(),
            reads_before: self.reads,
        });
    }

    /// Makes the present value of these keys visible at once.
    pub fn reveal(&mut self, keys: &Earlier) {
        for write in &mut self.writes {
            write.replaced.retain(|key, _| !keys.contains_key(key));
        }
    }

    /// Counts a read, and gives the earlier values that it sees in place of the present ones.
    pub fn read(&mut self, conditions: &Conditions, stale: bool) -> Earlier {
        let seen = self
            .hidden(conditions, stale)
            .flat_map(|write| write.replaced.clone())
            .fold(Earlier::new(), |mut seen, (key, value)| {
                seen.insert(key, value);
                seen
            });
        self.reads += 1;
        seen
    }

    /// Whether the creation of `key` has yet to show. Being told so counts as a read.
    pub fn misses(&mut self, key: &str, conditions: &Conditions) -> bool {
        let missed = self
            .hidden(conditions, false)
            .any(|write| matches!(write.replaced.get(key), Some(None)));
        self.reads += u64::from(missed);
        missed
    }

    /// Newest first.
    fn hidden(&self, conditions: &Conditions, stale: bool) -> impl Iterator<Item = &Write> {
        let writes = self.writes.iter().rev();
        writes.take_while(move |write| self.hides(write, conditions, stale))
    }

    fn hides(&self, write: &Write, conditions: &Conditions, stale: bool) -> bool {
        let age = write.at.elapsed();
        age < Duration::from_millis(conditions.lag_ms)
            || self.reads - write.reads_before < conditions.lag_reads
            || (stale && age < STALE)
    }
}
