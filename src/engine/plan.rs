//! A plan is data: what changes for each document, and the writes that get there.

use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::report::{Action, Traffic};

pub(crate) struct Plan<W> {
    /// One for each document, in their order. A document with an error has no steps.
    pub changes: Vec<Result<Change>>,
    /// Lanes run side by side. A lane stops at its first error, and if that is final, so do all documents that
    /// still had steps in it: a later write may be safe only after an earlier one.
    pub lanes: Vec<Lane<W>>,
}

/// Batches, one after another. The steps of one batch run side by side.
pub(crate) type Lane<W> = Vec<Vec<Step<W>>>;

impl<W> Plan<W> {
    /// The plan of a scope of one: `(intent, write)` pairs, in order.
    pub fn single(planned: Result<(Change, Vec<(String, W)>)>) -> Self {
        match planned {
            Ok((change, writes)) => {
                let lane = writes.into_iter().map(|(intent, write)| {
                    vec![Step {
                        document: 0,
                        intent,
                        write,
                    }]
                });
                Self {
                    changes: vec![Ok(change)],
                    lanes: vec![lane.collect()],
                }
            }
            Err(error) => Self {
                changes: vec![Err(error)],
                lanes: Vec::new(),
            },
        }
    }
}

pub(crate) struct Step<W> {
    /// The index of the document that it serves.
    pub document: usize,
    /// What it does, in a few words for the progress line, such as `update` or `authorize tcp:22 from 10.0.0.0/8`.
    ///
    /// A document's intent is carried out once. Planned again, it means that the read missed the write: the engine
    /// holds back the lane and reads again for the kind's lag, and then reports that the change did not stick.
    pub intent: String,
    pub write: W,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Change {
    /// `Read` for `state: check` and `Post` for an action, whatever the diff says.
    pub action: Action,
    /// Replaces the identity's address where the read found a better one, such as an id that the cloud chose.
    pub address: Option<String>,
    /// Empty when nothing differs. Further entries show what changes along with it, such as a temporary rule.
    pub diffs: Vec<Sides>,
    /// The resource as read. For one that is yet to be written, as much as is known of what it will be.
    pub response: Value,
    /// Dotted paths in `diffs` and `response` to mask, beyond the fields whose names give them away.
    pub secret: Vec<String>,
    /// The fields that differ, which are named if they do not stick.
    pub fields: Vec<String>,
    /// What to do if they do not stick, such as the option that would settle it.
    pub remedy: Option<String>,
    pub warnings: Vec<String>,
    /// Shown under a diff, and with `-v`: the api-version chosen, secrets that were not compared.
    pub notes: Vec<String>,
    pub traffic: Option<Traffic>,
}

/// The two normalised sides of a diff. Null stands for a resource that does not exist.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sides {
    /// Set when it is about another resource than the document's own.
    pub label: Option<String>,
    pub before: Value,
    pub after: Value,
    /// For firewalls: each item of a top-level list goes on one line, and items on both sides are only counted.
    pub rules: bool,
}

impl Sides {
    pub fn new(before: Value, after: Value) -> Self {
        Self {
            before,
            after,
            ..Self::default()
        }
    }
}

/// What a write came to.
#[derive(Debug, Clone, Default)]
pub(crate) struct Done {
    /// An action's result. For other writes, whatever the next round needs, such as a new id.
    pub answer: Value,
    /// Set when `force_async` left an operation running. The document is then not read back.
    pub async_url: Option<String>,
}

/// What `explain` asks, as the user typed it.
#[derive(Debug, Clone)]
pub(crate) struct Question {
    pub service: String,
    pub inbound: bool,
    pub peer: String,
}

/// One firewall's answer.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Explanation {
    pub address: String,
    pub verdict: Verdict,
    /// A line for each rule that decides a part, and for what cannot be seen.
    pub reasons: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Allowed,
    Denied,
    Partly,
    /// It depends on something that cannot be seen.
    Undecided,
}
