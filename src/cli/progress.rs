//! Shows what a run is waiting for: live on a terminal, and anywhere else as a line now and then.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::Output;
use crate::context::Activity;
use crate::report::{Resource, harmless};

pub(super) const TICK: Duration = Duration::from_millis(200);
/// Nearly every read ends sooner, and would only flicker.
const SLOW_READ: Duration = Duration::from_secs(1);
const MOST_SHOWN: usize = 8;
const FIRST_REMINDER: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub(super) struct Progress {
    output: Arc<Output>,
    /// The terminal's lines, of which the first is the count.
    bars: Vec<ProgressBar>,
    /// Oldest first.
    running: BTreeMap<u64, (Instant, Activity)>,
    queued: usize,
    finished: usize,
    last_line: Instant,
    /// How long it may be until the next line.
    silence: Duration,
}

impl Progress {
    pub fn new(output: Arc<Output>) -> Self {
        Self {
            output,
            bars: Vec::new(),
            running: BTreeMap::new(),
            queued: 0,
            finished: 0,
            last_line: Instant::now(),
            silence: FIRST_REMINDER,
        }
    }

    fn count(&self) -> String {
        format!("{}/{}", self.finished, self.queued.max(self.finished))
    }

    pub fn queue(&mut self, count: usize) {
        self.queued += count;
    }

    pub fn start(&mut self, number: u64, activity: &Activity) {
        (self.running).insert(number, (Instant::now(), activity.clone()));
    }

    pub fn stop(&mut self, number: u64) {
        self.running.remove(&number);
    }

    pub fn finish(&mut self, what: &str) {
        self.finished += 1;
        (self.last_line, self.silence) = (Instant::now(), FIRST_REMINDER);
        self.output.status(&format!("[{}] {what}", self.count()));
    }

    pub fn tick(&mut self) {
        match self.output.bars.is_hidden() {
            true => self.remind(),
            false => self.draw(),
        }
    }

    fn remind(&mut self) {
        let Some((since, oldest)) = self.running.values().next() else {
            return;
        };
        if since.elapsed() < FIRST_REMINDER || self.last_line.elapsed() < self.silence {
            return;
        }
        let others = self.running.len() - 1;
        let more = (others > 0).then(|| format!(", and {others} more"));
        let (what, more) = (oldest.described(), more.unwrap_or_default());
        (self.output).status(&format!("waiting for {}: {what}{more}", age(since)));
        self.last_line = Instant::now();
        self.silence = (self.silence * 2).min(LONGEST_SILENCE);
    }

    fn draw(&mut self) {
        let is_notable =
            |(since, it): &&(Instant, Activity)| it.write.is_some() || since.elapsed() >= SLOW_READ;
        let notable = Vec::from_iter(self.running.values().filter(is_notable));
        let shown = notable.iter().take(MOST_SHOWN);
        let shown = shown.map(|(since, it)| format!("{:>7}  {}", age(since), it.described()));
        let hidden = notable.len().saturating_sub(MOST_SHOWN);
        let count = (self.finished < self.queued).then(|| format!("{} done", self.count()));
        let more = (hidden > 0).then(|| format!("{:7}  and {hidden} more", ""));
        let lines = Vec::from_iter(count.into_iter().chain(shown).chain(more));
        self.keep_bars(lines.len());
        for (bar, line) in self.bars.iter().zip(lines) {
            bar.set_message(harmless(&line).replace('\n', " "));
            bar.tick();
        }
    }

    fn keep_bars(&mut self, count: usize) {
        for bar in self.bars.split_off(count.min(self.bars.len())) {
            bar.finish_and_clear();
            self.output.bars.remove(&bar);
        }
        while self.bars.len() < count {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}");
            let bar = ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            self.bars.push(self.output.bars.add(bar));
        }
    }

    pub fn close(&mut self) {
        self.running.clear();
        self.queued = self.finished;
        self.keep_bars(0);
    }
}

fn age(since: &Instant) -> String {
    match since.elapsed().as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

impl Activity {
    pub(super) fn described(&self) -> String {
        let resource = Resource {
            kind: self.kind.into(),
            address: self.address.clone(),
            name: self.name.clone(),
            ..Resource::default()
        };
        let what = self.write.as_deref().unwrap_or("read");
        format!("{}: {what}", resource.label(false))
    }
}
