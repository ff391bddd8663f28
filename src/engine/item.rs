//! One document about one resource, with its variables filled in as far as they are known.

use std::sync::Arc;

use super::catalog::{AnyKind, Anything};
use super::{Document, Identity, Options, Source};
use crate::context::Polling;
use crate::load::{State, Variables};

#[derive(Clone)]
pub(super) struct Item {
    pub kind_name: &'static str,
    pub source: Arc<Source>,
    /// `None` while its unknown values keep it from being parsed.
    pub parsed: Option<(&'static dyn AnyKind, Arc<Anything>)>,
    pub identity: Arc<Identity>,
    /// The name of the document that it was expanded from.
    pub origin: Option<String>,
    pub status: Status,
    /// Its `when` is not yet known.
    pub conditional: bool,
    pub polling: Polling,
    /// For `until`.
    pub variables: Variables,
    /// Another document's expression uses its result.
    pub result_used: bool,
    pub warnings: Vec<String>,
    /// The fields of its definition that carry a secret.
    pub secret_paths: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Ready,
    /// It needs values that are known only after apply.
    Waiting,
    /// Its `when` is false, or its warning says why nothing can be done.
    Skipped,
    /// A read or an action during `delete`: it only orders the others.
    Idle,
}

impl Item {
    pub fn state(&self) -> State {
        self.source.common.state
    }

    /// It says what its resource should be, rather than reading it or acting on it.
    pub fn defines(&self) -> bool {
        matches!(self.state(), State::Present | State::Absent)
            && matches!(self.status, Status::Ready | Status::Waiting)
    }

    /// Its place in the order is that of a delete.
    pub fn goes(&self) -> bool {
        self.state() == State::Absent || self.status == Status::Idle
    }

    /// What documents must share to be planned together.
    pub fn scope(&self) -> Option<(&'static str, &str)> {
        let scope = self
            .identity
            .scope
            .as_deref()
            .filter(|_| matches!(self.status, Status::Ready | Status::Waiting));
        Some((self.kind_name, scope?))
    }

    /// The scope that must not be written without it.
    pub fn joint_scope(&self) -> Option<(&'static str, &str)> {
        self.scope().filter(|_| {
            self.parsed
                .as_ref()
                .is_some_and(|(kind, _)| kind.is_joint())
        })
    }

    pub fn document(&self, options: &Options) -> Option<Document<Anything>> {
        Some(Document {
            spec: self.parsed.as_ref()?.1.clone(),
            source: self.source.clone(),
            wants_response: options.responses
                || self.result_used
                || self.state() != State::Present
                || self.source.common.until.is_some(),
            force_update: (options.force_update || self.source.common.force_update)
                && self.state() == State::Present,
            done: Vec::new(),
            setbacks: Vec::new(),
        })
    }
}

/// What the order is made of: one item, or all the items of a document that waits for results.
pub(super) struct Piece {
    pub entry: usize,
    /// For a document that waits for results, a first guess with those unknown.
    pub items: Vec<Item>,
}
