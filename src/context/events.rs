//! What a run tells its user while it goes on.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::report::Resource;

pub(crate) type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// Secrets are masked in all of these.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Event<'a> {
    /// A subscription, project or region that the run is about to use.
    Using(&'a str),
    Log(&'a str),
    Warning(&'a str),
    /// A plan for one resource, before any write that follows from it.
    Planned(&'a Resource),
    /// This many more resources are to be written.
    Queued(usize),
    /// A read or a write has started. The number identifies it in `Stopped`.
    Started(u64, &'a Activity),
    /// It has ended, whether it succeeded or not.
    Stopped(u64),
    /// Every write of a changed resource has ended.
    Finished(&'a Resource),
}

/// What a run is waiting for.
#[derive(Debug, Clone)]
pub(crate) struct Activity {
    pub kind: &'static str,
    pub address: String,
    pub name: String,
    /// `None` for a read.
    pub write: Option<String>,
}

/// How much to print about a document's requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Details {
    /// Only the result.
    #[default]
    Nothing,
    /// Also a line for each request.
    Info,
    /// Also the bodies, with secrets masked.
    Debug,
}

tokio::task_local! {
    static DETAILS: (Details, bool);
}

impl Details {
    /// Applies to every request that `work` sends. If it is `confidential`, no body is logged.
    pub async fn during<T>(self, confidential: bool, work: impl Future<Output = T>) -> T {
        DETAILS.scope((self, confidential), work).await
    }

    pub fn is_confidential() -> bool {
        DETAILS.try_with(|details| details.1).unwrap_or_default()
    }

    pub(super) fn current() -> Self {
        DETAILS.try_with(|details| details.0).unwrap_or_default()
    }
}
