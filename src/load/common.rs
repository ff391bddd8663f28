//! The keys that every kind of document takes.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Located, Many};
use crate::context::{Details, Polling};
use crate::error::Result;

/// A year; a longer time would overflow the clock.
const MOST_SECONDS: f64 = 365.0 * 86_400.0;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Common {
    /// What to do with the resource.
    pub state: State,
    /// A name under which other documents can use this one's result.
    pub register: Option<Located<String>>,
    /// Registered names of documents to wait for.
    pub depends_on: Many<Located<String>>,
    /// An expression, or a list of them. The document is skipped unless all hold.
    pub when: Option<Value>,
    /// A list. The document is repeated for each of its values, as `item`.
    #[serde(rename = "loop")]
    pub repeat: Option<Value>,
    /// An expression over this document's registered name. The resource is read again until it holds.
    pub until: Option<Value>,
    /// A failure neither fails the run nor skips the documents that wait for this one.
    pub ignore_errors: bool,
    /// Write even when nothing differs, which pushes secrets that cannot be compared.
    pub force_update: bool,
    /// Do not wait for the operation; report its URL as `async_url`.
    pub force_async: bool,
    /// Seconds to wait for an operation. The default is 3600; 0 waits for ever.
    pub polling_timeout: Option<Located<f64>>,
    /// Seconds between polls. By default they start short, back off and honour Retry-After.
    pub polling_interval: Option<Located<f64>>,
    /// How much to print about this document's requests.
    pub details: Details,
    /// Allow delete and re-create when a field cannot change in place.
    pub replace: bool,
    /// Delete or replace it even if that takes resources inside it that the files do not account for.
    pub cascade: bool,
    /// Never delete or replace it, nor what it lies in.
    pub protect: bool,
    /// In a stack: make it the stack's own although it was there before, so that it can be pruned.
    pub adopt: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum State {
    /// Create it, or update it to match.
    #[default]
    Present,
    /// Delete it if it exists.
    Absent,
    /// Only read it. With a definition, also show the diff.
    Check,
    /// POST the definition to it as an action, and wait.
    SpecialPost,
    /// Take it out of the stack, and change nothing in the cloud.
    Released,
}

impl Common {
    pub const KEYS: &[&str] = &[
        "kind",
        "state",
        "register",
        "depends_on",
        "when",
        "loop",
        "until",
        "ignore_errors",
        "force_update",
        "force_async",
        "polling_timeout",
        "polling_interval",
        "details",
        "replace",
        "cascade",
        "protect",
        "adopt",
    ];

    pub fn polling(&self) -> Result<Polling> {
        let duration = |seconds: &Located<f64>| match seconds.value {
            0.0 => Ok(None),
            0.0..=MOST_SECONDS => Ok(Some(Duration::from_secs_f64(seconds.value))),
            _ => Err(seconds.error("a time must be from 0 seconds to a year")),
        };
        Ok(Polling {
            force_async: self.force_async,
            timeout: self
                .polling_timeout
                .as_ref()
                .map_or(Ok(Polling::default().timeout), duration)?,
            interval: self.polling_interval.as_ref().map_or(Ok(None), duration)?,
        })
    }
}
