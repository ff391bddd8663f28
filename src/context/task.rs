//! The one loop that waits for a cloud's operation.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Context, Details};
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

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

/// Work on behalf of one document or command.
#[derive(Clone)]
pub(crate) struct Task {
    pub context: Arc<Context>,
    pub polling: Polling,
}

impl Task {
    /// Starts the clock. `operation` is the URL or token by which a user could follow it up.
    ///
    /// ```text
    /// let mut waiting = task.waiting(Some(url));
    /// while let Pending { state, retry_after } = poll(url).await? {
    ///     waiting.pause(&state, retry_after).await?;
    /// }
    /// ```
    pub fn waiting(&self, operation: Option<&str>) -> Waiting<'_> {
        Waiting {
            task: self,
            operation: operation.map(str::to_owned),
            started: Instant::now(),
            pause: FIRST_PAUSE,
        }
    }
}

pub(crate) struct Waiting<'a> {
    task: &'a Task,
    operation: Option<String>,
    started: Instant,
    pause: Duration,
}

impl Waiting<'_> {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Sleeps until the next poll is due. Fails, naming `state`, when the time is up or the user interrupts.
    pub async fn pause(&mut self, state: &str, retry_after: Option<Duration>) -> Result<()> {
        let Task { context, polling } = self.task;
        let mut pause = polling
            .interval
            .or(retry_after.filter(|pause| !pause.is_zero()))
            .unwrap_or(self.pause);
        // Growing by half notices an operation within 1.5 times its length, in about 20 polls for ten minutes.
        self.pause = self.pause.mul_f64(1.5).min(LONGEST_PAUSE);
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
    pub fn left_running(&self, mut error: Error) -> Error {
        error.0.async_url.clone_from(&self.operation);
        error
    }
}
