//! What became of one document, for the report and for the documents that come after it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::item::{Item, Status};
use super::{Change, Sides, diff};
use crate::error::{Cause, Error};
use crate::load::{State, UNKNOWN, partly_known};
use crate::report::{Action, Failure, Resource};
use crate::secret::Secrets;

#[derive(Debug, Clone, Default)]
pub(crate) struct Outcome {
    pub kind: &'static str,
    pub address: String,
    pub register: Option<String>,
    pub action: Action,
    pub changed: bool,
    /// Not masked.
    pub response: Arc<Value>,
    pub async_url: Option<String>,
    pub error: Option<Error>,
    pub ignore_errors: bool,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub(super) id: String,
    pub(super) name: String,
    /// The first plan, then each later one that showed something new.
    pub(super) changes: Vec<Arc<Change>>,
    pub(super) effect: Effect,
    /// What it was skipped for, if that was a failure.
    pub(super) blocked_by: Option<String>,
    /// Its answer was refused in `check`.
    pub(super) unchecked: bool,
    /// An action that `apply` would count as a change.
    pub(super) would_change: bool,
    pub(super) hidden: bool,
    pub(super) never_started: bool,
    pub(super) conditional: bool,
}

/// What a document means for those that wait for it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    #[default]
    Settled,
    /// What was read before it is written may be out of date.
    Changing,
    /// Until it is written, what depends on it may not even be readable.
    Unborn,
}

/// What a document's predecessors came to.
#[derive(Debug, Clone, Default)]
pub(super) struct Upstream {
    pub effect: Effect,
    pub failure: Option<String>,
}

impl Upstream {
    pub fn after<'a>(mut self, outcomes: impl Iterator<Item = &'a Outcome>) -> Self {
        for outcome in outcomes {
            self.effect = self.effect.max(outcome.effect);
            if self.failure.is_none() {
                self.failure = if outcome.fails_run() {
                    Some(outcome.address.clone())
                } else {
                    outcome.blocked_by.clone()
                };
            }
        }
        self
    }
}

/// How much of each `response` a report holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Responses {
    Omitted,
    /// Only those of reads and actions, masked.
    AskedFor,
    Masked,
    Revealed,
}

impl Outcome {
    pub(super) fn of(item: &Item, upstream: &Upstream) -> Self {
        Self {
            kind: item.kind_name,
            address: item.identity.address.clone(),
            id: item.identity.id.clone(),
            name: item.identity.name.clone(),
            register: item
                .source
                .common
                .register
                .as_ref()
                .map(|name| name.value.clone()),
            ignore_errors: item.source.common.ignore_errors,
            warnings: item.warnings.clone(),
            effect: upstream.effect.min(Effect::Changing),
            hidden: item.status == Status::Idle,
            conditional: item.conditional,
            ..Self::default()
        }
    }

    /// For an item that is not planned; `None` for one that is.
    pub(super) fn without_plan(item: &Item, upstream: &Upstream, preview: bool) -> Option<Self> {
        let mut outcome = Self::of(item, upstream);
        match (&upstream.failure, item.status) {
            (_, Status::Skipped) => {
                outcome.skip(if item.warnings.is_empty() {
                    "its `when` is false"
                } else {
                    "see the warning"
                });
                outcome.blocked_by.clone_from(&upstream.failure);
            }
            (Some(failure), _) => outcome.block(failure),
            (None, Status::Idle) => {}
            (None, Status::Waiting) if preview => {
                outcome.defer(item, "it is planned once its values are known")
            }
            (None, Status::Waiting) => {
                outcome.fail(
                    Error::input(format!("a value is still {UNKNOWN}")).at(&item.source.node.place),
                );
            }
            (None, Status::Ready) => return None,
        }
        Some(outcome)
    }

    /// After a preview: what depends on it may not exist until it is applied.
    pub fn is_unborn(&self) -> bool {
        self.effect == Effect::Unborn
    }

    pub fn fails_run(&self) -> bool {
        self.error.is_some() && !self.ignore_errors
    }

    /// A mistake or a refusal, which is found before any write and stops them all.
    pub(super) fn stops_run(&self) -> bool {
        self.fails_run()
            && self
                .error
                .as_ref()
                .is_some_and(|error| matches!(error.cause(), Cause::Input | Cause::Missing))
    }

    pub(super) fn has_work(&self) -> bool {
        self.error.is_none() && (self.action.writes() || self.action == Action::Post)
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.async_url = self.async_url.take().or_else(|| error.0.async_url.clone());
        self.error = Some(error);
    }

    pub(super) fn skip(&mut self, why: &str) {
        (self.action, self.changed, self.would_change) = (Action::Skipped, false, false);
        self.changes.clear();
        self.notes = vec![why.to_owned()];
    }

    pub fn never_start(&mut self, because: &str) {
        self.skip(&format!("never started, because {because}"));
        self.never_started = true;
    }

    pub(super) fn block(&mut self, failure: &str) {
        self.never_start(&format!("{failure} failed"));
        self.blocked_by = Some(failure.to_owned());
    }

    /// Shows a document that cannot be planned yet as it is written.
    pub(super) fn defer(&mut self, item: &Item, why: &str) {
        let mut written = item.source.node.to_json();
        if let Some(fields) = written.as_object_mut() {
            fields.retain(|key, _| !crate::load::Common::KEYS.contains(&key.as_str()));
        }
        let (action, before, after) = match item.state() {
            State::Present => (Action::Create, Value::Null, written),
            State::Absent => (Action::Delete, written, Value::Null),
            State::Check => (Action::Read, Value::Null, Value::Null),
            State::SpecialPost => (Action::Post, Value::Null, Value::Null),
        };
        let rules = item
            .parsed
            .as_ref()
            .is_some_and(|(kind, _)| kind.is_firewall());
        let secret = item
            .secret_paths
            .iter()
            .map(|path| format!("definition.{path}"))
            .collect();
        self.changes = vec![Arc::new(Change {
            diffs: vec![Sides {
                before,
                after,
                rules,
                label: None,
            }],
            secret,
            ..Change::default()
        })];
        (self.action, self.changed, self.effect, self.error) =
            (action, action.writes(), Effect::Unborn, None);
        self.would_change = action == Action::Post && !item.identity.only_fetches;
        self.response = Arc::default();
        self.notes.push(format!("{UNKNOWN}: {why}"));
    }

    /// The value of its registered name. In a preview, what it does not have yet is unknown.
    pub fn result(&self, preview: bool, secrets: &Secrets) -> Value {
        secrets.learn(&self.response, self.secret_paths());
        let open = self.effect == Effect::Unborn
            || self.unchecked
            || matches!(self.action, Action::Update);
        let response = Value::clone(&self.response);
        json!({
            "response": if preview && open && self.error.is_none() { partly_known(response) } else { response },
            "kind": self.kind,
            "address": self.address,
            "changed": self.changed || self.would_change,
            "failed": self.error.is_some(),
            "skipped": self.action == Action::Skipped,
            "async_url": if preview && self.has_work() { Some(crate::load::UNKNOWN) } else { self.async_url.as_deref() },
            "error": self.error.as_ref().map(Failure::from),
        })
    }

    fn secret_paths(&self) -> &[String] {
        self.changes.first().map_or(&[], |change| &change.secret)
    }

    pub(super) fn diff(&self, secrets: &Secrets) -> String {
        self.changes
            .iter()
            .map(|change| diff::unified(change, secrets))
            .collect()
    }

    /// As the user may see it.
    pub fn resource(&self, secrets: &Secrets, responses: Responses) -> Resource {
        let response = match (responses, self.action) {
            (Responses::Omitted, _) => Value::Null,
            (Responses::Revealed, _) => Value::clone(&self.response),
            (_, Action::Post) => secrets.mask_answer(&self.response),
            (Responses::Masked, _) | (_, Action::Read) => {
                secrets.mask_document(&self.response, self.secret_paths())
            }
            (Responses::AskedFor, _) => Value::Null,
        };
        let masked = |lines: &[String]| {
            lines
                .iter()
                .map(|line| secrets.mask_text(line))
                .collect::<Vec<_>>()
        };
        let mut notes = masked(&self.notes);
        if self.conditional {
            notes.push("conditional: its `when` is known only after apply".into());
        }
        if self.action == Action::Post && !response.is_null() && response != *self.response {
            notes.push(
                "the answer is masked; --show-secrets, --query or `cloudbare post` shows it".into(),
            );
        }
        let async_url = self.async_url.as_ref().map(|url| match responses {
            Responses::Revealed => url.clone(),
            _ => secrets.mask_text(url),
        });
        Resource {
            kind: self.kind.to_owned(),
            address: secrets.mask_text(&self.address),
            name: secrets.mask_text(&self.name),
            register: self.register.clone(),
            action: self.action,
            changed: self.changed,
            failed: self.error.is_some(),
            diff: self.diff(secrets),
            response,
            warnings: masked(&self.warnings),
            notes,
            async_url,
            traffic: self
                .changes
                .first()
                .and_then(|change| change.traffic.clone()),
            error: self
                .error
                .as_ref()
                .map(|error| Failure::from(&error.clone().masked(secrets))),
            ignored: self.error.is_some() && self.ignore_errors,
            never_started: self.never_started,
            conditional: self.conditional,
        }
    }
}

/// The value of a registered name: one result, or for a loop or a policy, all of them under `results`.
pub(super) fn registered(
    outcomes: &[&Outcome],
    several: bool,
    preview: bool,
    secrets: &Secrets,
) -> Value {
    let mut results: Vec<Value> = outcomes
        .iter()
        .map(|outcome| outcome.result(preview, secrets))
        .collect();
    if !several && let Some(result) = results.pop() {
        return result;
    }
    let any = |field: &str| {
        results
            .iter()
            .any(|result| result.get(field) == Some(&Value::Bool(true)))
    };
    json!({
        "response": results.iter().filter_map(|result| result.get("response")).collect::<Vec<_>>(),
        "changed": any("changed"),
        "failed": any("failed"),
        "skipped": outcomes.iter().all(|outcome| outcome.action == Action::Skipped),
        "async_url": null,
        "error": results.iter().filter_map(|result| result.get("error")).find(|error| !error.is_null()),
        "results": results,
    })
}
