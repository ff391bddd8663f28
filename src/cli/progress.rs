//! Shows the running writes: spinners on a terminal, and plain lines anywhere else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::Output;
use crate::report::harmless;

const TICK: Duration = Duration::from_millis(200);

pub(super) struct Progress {
    output: Arc<Output>,
    overall: Option<ProgressBar>,
    running: HashMap<u64, ProgressBar>,
    queued: usize,
    finished: usize,
}

impl Progress {
    pub fn new(output: Arc<Output>) -> Self {
        Self {
            output,
            overall: None,
            running: HashMap::new(),
            queued: 0,
            finished: 0,
        }
    }

    fn bar(&self, template: &str, message: String) -> ProgressBar {
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner().with_style(style);
        let bar = self.output.bars.add(bar.with_message(message));
        bar.enable_steady_tick(TICK);
        bar
    }

    fn count(&self) -> String {
        format!("{}/{}", self.finished, self.queued.max(self.finished))
    }

    pub fn queue(&mut self, count: usize) {
        self.queued += count;
        if count > 0 && self.overall.is_none() && !self.output.bars.is_hidden() {
            self.overall = Some(self.bar("{msg} done, {elapsed}", self.count()));
        }
    }

    pub fn start(&mut self, number: u64, what: &str) {
        if self.output.bars.is_hidden() {
            return self.output.status(&format!("started {what}"));
        }
        // The end of an address says more than its start.
        let line = harmless(what).replace('\n', " ");
        let excess = line.chars().count().saturating_sub(70);
        let ellipsis = if excess > 0 { "…" } else { "" };
        let short = ellipsis.chars().chain(line.chars().skip(excess)).collect();
        let bar = self.bar("{spinner} {elapsed:>4} {wide_msg}", short);
        self.running.insert(number, bar);
    }

    pub fn stop(&mut self, number: u64) {
        if let Some(bar) = self.running.remove(&number) {
            bar.finish_and_clear();
            self.output.bars.remove(&bar);
        }
    }

    pub fn finish(&mut self, what: &str) {
        self.finished += 1;
        self.overall
            .iter()
            .for_each(|bar| bar.set_message(self.count()));
        self.output.status(&format!("[{}] {what}", self.count()));
    }

    pub fn close(&mut self) {
        let running = self.running.drain().map(|(_, bar)| bar);
        for bar in self.overall.take().into_iter().chain(running) {
            bar.finish_and_clear();
        }
    }
}
