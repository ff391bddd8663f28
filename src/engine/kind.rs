//! What a kind of document must provide. The engine does the rest, and never asks which cloud it has.
//!
//! For the documents of one scope the engine loops: [`Kind::read`], [`Kind::plan`], [`Kind::execute`] each step,
//! until a plan has no steps. The last read is thus the read-back, and a change that needs an id which does not
//! exist yet simply takes two rounds. `check` stops after the first plan, so that plan's diffs show the whole change.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Change, Cloud, Done, Explanation, Plan, Question};
use crate::context::Task;
use crate::error::{Error, Result};
use crate::load::{Common, Node, State};

#[async_trait]
pub(crate) trait Kind: Send + Sync + 'static {
    /// The value of `kind:`.
    const NAME: &'static str;
    /// A firewall refuses `force_async`, and fails where other kinds warn that the read-back differs.
    const FIREWALL: bool = false;
    /// A scope's writes are safe only together, so when one of its documents cannot start, none does.
    const JOINT: bool = false;
    /// Whether `state: special-post` is accepted.
    const ACTIONS: bool = false;
    /// For how long a read may still miss a write.
    const READ_LAG: Duration = Duration::ZERO;

    type Cloud: Cloud;
    /// The kind's own keys as written. Their doc comments become the JSON Schema's descriptions.
    type Keys: DeserializeOwned + JsonSchema + Send;
    /// One document, checked and normalised.
    type Spec: Send + Sync + 'static;
    /// What was read for a whole scope.
    type Live: Send + Sync + 'static;
    /// One write, as data.
    type Write: Send + Sync + 'static;

    /// Finds every mistake that needs no network; `cloud` is only for the default subscription, project or region.
    ///
    /// With `state: absent` it must need no more keys than name the resource: `delete` passes documents that way,
    /// without the keys that it could not evaluate. In a first pass any text may hold
    /// [`UNKNOWN`](crate::load::UNKNOWN); an error is then forgiven, and only `definition` reaches a plan with it.
    async fn parse(keys: Self::Keys, source: &Source, cloud: &Self::Cloud) -> Result<Self::Spec>;

    fn identity(spec: &Self::Spec) -> Identity;

    /// Reads what all these documents of one scope need, in as few requests as it can. An error fails them all.
    async fn read(
        cloud: &Self::Cloud,
        documents: &[Document<Self::Spec>],
        files: &Files,
        task: &Task,
    ) -> Result<Self::Live>;

    /// Decides, without I/O. For `state: check` it gives no steps; for an action, exactly one.
    fn plan(
        documents: &[Document<Self::Spec>],
        live: &Self::Live,
        files: &Files,
    ) -> Plan<Self::Write>;

    /// Sends one write and waits for its operation, unless `task.polling.force_async`.
    ///
    /// An error whose cause is `Stale` or `Unsure` becomes a setback and leads to a new round, a bounded number of
    /// times and never for an action. Any other fails the document.
    async fn execute(cloud: &Self::Cloud, write: &Self::Write, task: &Task) -> Result<Done>;

    /// For `validate`: what can be said offline about one scope's documents. Warnings or an error for each.
    fn review(documents: &[Document<Self::Spec>]) -> Vec<Result<Vec<String>>> {
        documents.iter().map(|_| Ok(Vec::new())).collect()
    }

    /// For `explain`, on firewalls: by the documents' rules, or with `--live` by the cloud's.
    fn explain(
        _documents: &[Document<Self::Spec>],
        _live: Option<&Self::Live>,
        _question: &Question,
    ) -> Result<Vec<Explanation>> {
        Ok(Vec::new())
    }

    /// For `check --unmanaged`: firewalls beside these documents that no file defines, each with its address.
    async fn unmanaged(
        _cloud: &Self::Cloud,
        _documents: &[Document<Self::Spec>],
        _files: &Files,
        _task: &Task,
    ) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }
}

/// A document with its variables filled in.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub node: Node,
    pub common: Common,
}

/// A document in one round of reading and planning.
pub(crate) struct Document<S: ?Sized> {
    pub spec: Arc<S>,
    pub source: Arc<Source>,
    /// The key or `--force-update`; false again once a write has gone through.
    pub force_update: bool,
    /// Whether anyone will look at its `response`, which a large scope may otherwise leave out.
    pub wants_response: bool,
    /// The intent and answer of each of its steps that went through, oldest first.
    pub done: Vec<(String, Value)>,
    /// Why earlier rounds had to be planned again, oldest first.
    pub setbacks: Vec<Error>,
}

impl<S: ?Sized> Document<S> {
    pub fn state(&self) -> State {
        self.source.common.state
    }
}

/// How a document relates to the others. Ids are paths: `a/b/c` is a child of `a/b`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Identity {
    /// The same for every spelling of one resource, and unique across clouds. For an action, the resource that it
    /// acts on. An id in lower case is also found where another document's text mentions it, in any case.
    pub id: String,
    /// What the user sees; where possible, an address that `get` takes.
    pub address: String,
    /// For `--only`, and to find documents that mention this one by name.
    pub name: String,
    /// For the line that names what a run uses, such as `Azure subscription X`.
    pub account: String,
    /// Documents of one kind and scope are read and planned together. `None` stands alone.
    pub scope: Option<String>,
    /// Ids that must exist first, if the files define them or a parent of them. Parents need no entry.
    pub needs: Vec<String>,
    /// Documents with the same lock are written one at a time.
    pub lock: Option<String>,
    /// An action that only fetches: a `list…` or `get…` with no body. It counts as no change.
    pub only_fetches: bool,
}

/// What all the files say, beyond one scope.
#[derive(Debug, Clone, Default)]
pub(crate) struct Files {
    /// The ids of all documents with `state: present`, even those that `--only` leaves out.
    pub defined: HashSet<String>,
    /// The ids that this run deletes.
    pub deleted: HashSet<String>,
    /// `--cascade`
    pub cascade: bool,
}
