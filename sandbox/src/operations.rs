//! Asynchronous operations: which run, on what, and until when.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conditions::Cloud;
use super::stamps;

/// Finished operations expire beyond this many.
const KEPT: usize = 100_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Operation {
    /// A GUID.
    pub id: String,
    pub cloud: Cloud,
    /// The key of the record that it keeps busy.
    pub target: String,
    pub deletes: bool,
    /// Whatever its cloud needs in order to describe and finish it.
    pub about: Value,
    pub error: Option<OperationError>,
    pub ends_ms: u64,
    pub done: bool,
    /// Started by a direct call, so its effects never lag.
    pub direct: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OperationError {
    pub code: String,
    pub message: String,
}

impl Operation {
    pub fn new(cloud: Cloud, target: &str, about: Value) -> Self {
        Self {
            id: stamps::guid(),
            cloud,
            target: target.to_owned(),
            deletes: false,
            about,
            error: None,
            ends_ms: 0,
            done: false,
            direct: false,
        }
    }

    pub fn deleting(self, deletes: bool) -> Self {
        Self { deletes, ..self }
    }

    pub fn failing(mut self, code: &str, message: impl Into<String>) -> Self {
        self.error = Some(OperationError {
            code: code.to_owned(),
            message: message.into(),
        });
        self
    }

    /// Its error, once it has ended.
    pub fn failure(&self) -> Option<&OperationError> {
        self.error.as_ref().filter(|_| self.done)
    }

    /// Where it is saved while it runs.
    pub fn key(&self) -> String {
        format!("operations/{}", self.id)
    }
}

#[derive(Default)]
pub struct Operations {
    by_id: BTreeMap<String, Operation>,
    /// The ids of those that run, by their end and then by the order in which they began.
    running: BTreeMap<(u64, u64), String>,
    /// Target and id of those that run.
    busy: BTreeSet<(String, String)>,
    finished: std::collections::VecDeque<String>,
    /// Ids by the token with which a client marks the repeats of one request.
    by_token: BTreeMap<String, String>,
    begun: u64,
}

impl Operations {
    pub fn add(&mut self, operation: Operation) {
        let id = operation.id.clone();
        self.begun += 1;
        self.running
            .insert((operation.ends_ms, self.begun), id.clone());
        self.busy.insert((operation.target.clone(), id.clone()));
        if let Some(token) = operation.about["token"].as_str() {
            self.by_token.insert(token.to_owned(), id.clone());
        }
        self.by_id.insert(id, operation);
    }

    pub fn get(&self, id: &str) -> Option<&Operation> {
        self.by_id.get(id)
    }

    pub fn with_token(&self, token: &str) -> Option<&Operation> {
        self.get(self.by_token.get(token)?)
    }

    pub fn running_on(&self, target: &str) -> Option<&Operation> {
        let (found, id) = self
            .busy
            .range((target.to_owned(), String::new())..)
            .next()?;
        self.get(id).filter(|_| found == target)
    }

    pub fn is_deleting(&self, target: &str) -> bool {
        self.running_on(target)
            .is_some_and(|operation| operation.deletes && operation.error.is_none())
    }

    pub fn running(&self) -> impl Iterator<Item = &Operation> {
        self.running.values().filter_map(|id| self.get(id))
    }

    pub fn finished(&self) -> impl Iterator<Item = &Operation> {
        self.finished.iter().filter_map(|id| self.get(id))
    }

    /// Ends the first operation that is due by then.
    pub fn end_next(&mut self, by_ms: u64) -> Option<Operation> {
        let first = self.running.first_entry()?;
        let id = (first.key().0 <= by_ms).then(|| first.remove())?;
        if self.finished.len() >= KEPT
            && let Some(oldest) = self.finished.pop_front()
            && let Some(expired) = self.by_id.remove(&oldest)
        {
            self.by_token
                .remove(expired.about["token"].as_str().unwrap_or_default());
        }
        self.finished.push_back(id.clone());
        let operation = self.by_id.get_mut(&id)?;
        operation.done = true;
        self.busy.remove(&(operation.target.clone(), id));
        Some(operation.clone())
    }
}
