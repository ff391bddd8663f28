//! The one loop that waits for a cloud's operation.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::Instant;

use super::{Context, Details};
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// How many polls in a row may fail, each after its own retries. An outage says nothing about the operation.
const MAX_FAILED_POLLS: u32 = 3;

/// A document's `force_async`, `polling_timeout` and `polling_interval`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Polling {
    pub force_async: bool,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    pub interval: Option<Duration>,
}

impl Default for Polling {
    fn default() -> Self {
        Self {
            force_async: false,
            timeout: Some(Duration::from_secs(3600)),
            interval: None,
        }
    }
}

/// The context and the polling settings of one document or command.
#[derive(Clone)]
pub(crate) struct Task {
    pub context: Arc<Context>,
    pub polling: Polling,
}

/// What one answer says about an operation.
pub(crate) enum Progress {
    /// The operation's state in the cloud's words, and the delay that the cloud asks for.
    Pending(String, Option<Duration>),
    Done(Value),
    Failed(Error),
}

/// A cloud's way to ask about one operation.
#[async_trait]
pub(crate) trait Poller: Send {
    /// An error means that the status could not be read, so the operation may still be running.
    async fn poll(&mut self, waiting: &Waiting<'_>) -> Result<Progress>;
}

impl Task {
    /// Polls an operation until it ends. `operation` is the URL or token by which a user could follow it up.
    pub async fn follow(
        &self,
        operation: &str,
        mut progress: Progress,
        poller: &mut dyn Poller,
    ) -> Result<Value> {
        let mut waiting = self.waiting(Some(operation));
        loop {
            match progress {
                Progress::Pending(state, retry_after) => waiting.pause(&state, retry_after).await?,
                Progress::Done(answer) => return Ok(answer),
                Progress::Failed(error) => return Err(error),
            }
            (progress, waiting.failed_polls) = match poller.poll(&waiting).await {
                Ok(progress) => (progress, 0),
                Err(error) if waiting.tolerates(&error) => (
                    Progress::Pending("unreadable".into(), None),
                    waiting.failed_polls + 1,
                ),
                Err(error) => return Err(waiting.left_running(error)),
            };
        }
    }

    /// Starts the clock for a caller with a loop of its own, such as one that waits for a lagging read.
    pub fn waiting(&self, operation: Option<&str>) -> Waiting<'_> {
        Waiting {
            task: self,
            operation: operation.map(str::to_owned),
            started: Instant::now(),
            pause: FIRST_PAUSE,
            failed_polls: 0,
        }
    }
}

pub(crate) struct Waiting<'a> {
    task: &'a Task,
    operation: Option<String>,
    started: Instant,
    pause: Duration,
    failed_polls: u32,
}

impl Waiting<'_> {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Whether polling goes on after this error. An error with status 200 is a damaged answer.
    pub fn tolerates(&self, error: &Error) -> bool {
        matches!(error.status(), Some(200 | 429 | 500..)) && self.failed_polls < MAX_FAILED_POLLS
    }

    /// Sleeps until the next poll is due. Fails, naming `state`, when the time is up or the user interrupts.
    pub async fn pause(&mut self, state: &str, retry_after: Option<Duration>) -> Result<()> {
        let Task { context, polling } = self.task;
        let mut pause = polling
            .interval
            .or(retry_after.filter(|pause| !pause.is_zero()))
            .unwrap_or(self.pause);
        // With this backoff the end is noticed within 1.5 times the duration. Ten minutes take about 20 polls.
        self.pause = self.pause.mul_f64(1.5).min(MAX_PAUSE);
        if let Some(timeout) = polling.timeout {
            let left = timeout.saturating_sub(self.elapsed());
            if left.is_zero() {
                let error =
                    Error::failed(format!("still {state} after {} s", timeout.as_secs_f64()));
                let error = error.with_code("PollingTimeout");
                return Err(self.left_running(
                    error.hint("raise `polling_timeout`, or run again when it has ended"),
                ));
            }
            pause = pause.min(left);
        }
        context.log(Details::Debug, || {
            format!("{state}; asking again in {pause:.1?}")
        });
        context
            .sleep(pause)
            .await
            .map_err(|error| self.left_running(error.during(format!("still {state}"))))
    }

    /// Marks an error as one after which the operation may still be running.
    fn left_running(&self, mut error: Error) -> Error {
        error.0.async_url.clone_from(&self.operation);
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::Settings;

    /// Each poll is answered with the next HTTP status, where 202 is pending. After the last, it is done.
    #[async_trait]
    impl Poller for std::slice::Iter<'_, u16> {
        async fn poll(&mut self, _: &Waiting<'_>) -> Result<Progress> {
            match self.next() {
                Some(202) => Ok(Progress::Pending("running".into(), None)),
                Some(status) => Err(Error::failed("refused").with_status(*status)),
                None => Ok(Progress::Done(Value::Null)),
            }
        }
    }

    #[tokio::test]
    async fn three_outages_in_a_row_are_tolerated_and_giving_up_names_the_operation() {
        let mut task = Task {
            context: Context::new(Settings::default(), Arc::new(|_| {})),
            polling: Polling::default(),
        };
        task.polling.interval = Some(Duration::ZERO);
        for (statuses, left_running) in [
            (&[503, 429, 200, 202, 500, 500, 500][..], None),
            (&[503, 503, 503, 503], Some("token")),
            (&[403], Some("token")),
        ] {
            let first = Progress::Pending("running".into(), None);
            let ended = task.follow("token", first, &mut statuses.iter()).await;
            let named = ended.err().map(|error| error.0.async_url.unwrap());
            assert_eq!(named.as_deref(), left_running, "{statuses:?}");
        }
    }
}
