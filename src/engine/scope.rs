//! The documents that are read and planned together, and their first plan.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::catalog::{AnyKind, Anything};
use super::item::Item;
use super::outcome::{Effect, Outcome, Upstream};
use super::{Change, Document, Done, Engine, Files, Lane, Options, Step, unknown};
use crate::context::Polling;
use crate::error::{Cause, Error, Result};
use crate::load::State;
use crate::report::Action;

/// What a scope needs from its run.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub engine: &'a Engine,
    pub options: &'a Options,
    pub files: &'a Files,
    pub slots: &'a Semaphore,
}

pub(super) struct Scope {
    pub kind: &'static dyn AnyKind,
    pub members: Vec<Member>,
    /// The writes of the latest plan that have not been tried.
    pub lanes: Vec<Lane<Box<Anything>>>,
    pub planned_at: Instant,
}

pub(super) struct Member {
    pub item: Item,
    pub upstream: Effect,
    pub document: Document<Anything>,
    pub outcome: Outcome,
    /// From the latest plan.
    pub latest: Option<Arc<Change>>,
    /// The diffs that the user has seen.
    pub shown: Vec<Arc<Change>>,
    /// Nothing more is done for it. It stays in the plans, since the order of the others' writes may depend on it.
    pub closed: bool,
}

impl Scope {
    /// `None` without a parsed item.
    pub fn new(items: Vec<(Item, Upstream)>, options: &Options) -> Option<Self> {
        let kind = items.first()?.0.parsed.as_ref()?.0;
        let member = |(item, upstream): (Item, Upstream)| {
            Some(Member {
                document: item.document(options)?,
                outcome: Outcome::of(&item, &upstream),
                upstream: upstream.effect,
                latest: None,
                shown: Vec::new(),
                closed: false,
                item,
            })
        };
        let members = items.into_iter().map(member).collect::<Option<_>>()?;
        Some(Self {
            kind,
            members,
            lanes: Vec::new(),
            planned_at: Instant::now(),
        })
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.members
            .iter()
            .map(|member| member.outcome.clone())
            .collect()
    }

    /// Reads and plans, and gives each open member its change or its error.
    pub async fn plan(&mut self, around: Surroundings<'_>) {
        let documents: Vec<_> = self.members.iter().map(|member| &member.document).collect();
        let details = self
            .members
            .iter()
            .map(|member| member.item.source.common.details)
            .max()
            .unwrap_or_default();
        let polling = self
            .members
            .first()
            .map(|member| member.item.polling)
            .unwrap_or_default();
        let task = around.engine.task(Polling {
            force_async: false,
            ..polling
        });
        let slot = around.slots.acquire().await;
        let confidential = self
            .members
            .iter()
            .any(|member| !member.item.secret_paths.is_empty());
        let plan = details
            .during(
                confidential,
                self.kind
                    .read_and_plan(&around.engine.clients, &documents, around.files, &task),
            )
            .await;
        drop(slot);
        self.planned_at = Instant::now();
        let changes;
        (changes, self.lanes) = match plan {
            Ok(plan) => (plan.changes, plan.lanes),
            Err(error) => (vec![Err(error); self.members.len()], Vec::new()),
        };
        self.lanes
            .retain(|lane| lane.iter().any(|batch| !batch.is_empty()));
        for (member, change) in self
            .members
            .iter_mut()
            .zip(changes)
            .filter(|(member, _)| !member.closed)
        {
            match change {
                Ok(change) => member.take(change),
                Err(error) => member.fail(error),
            }
        }
    }

    /// The first plan, with no write but the fetching of answers that other documents need.
    pub async fn preview(&mut self, around: Surroundings<'_>) {
        self.plan(around).await;
        for index in 0..self.members.len() {
            let member = &self.members[index];
            let needed = member.item.identity.only_fetches
                && member.item.result_used
                && !member.item.conditional;
            if needed && !member.closed && member.upstream < Effect::Unborn {
                self.fetch(index, around).await;
            }
            self.members[index].conclude_preview(around.options.check);
        }
    }

    /// Sends an action that only fetches.
    pub async fn fetch(&mut self, index: usize, around: Surroundings<'_>) {
        let Some(step) = self
            .lanes
            .iter()
            .flatten()
            .flatten()
            .find(|step| step.document == index)
        else {
            return;
        };
        let done = self.execute(step, around).await;
        let member = &mut self.members[index];
        match done {
            Ok(done) => member.take_answer(done, around),
            Err(error) if around.options.check && error.status() == Some(403) => {
                member.outcome.warnings.push(format!(
                    "refused, so what uses its answer is unchecked: {error}"
                ));
                (member.outcome.unchecked, member.closed) = (true, true);
            }
            Err(error) => member.fail(error),
        }
    }

    pub async fn execute(
        &self,
        step: &Step<Box<Anything>>,
        around: Surroundings<'_>,
    ) -> Result<Done> {
        let Member { item, outcome, .. } = &self.members[step.document];
        let task = around.engine.task(item.polling);
        let _slot = around.slots.acquire().await;
        let _running = (!item.identity.only_fetches).then(|| {
            task.context
                .running(&format!("{}: {}", outcome.address, step.intent))
        });
        item.source
            .common
            .details
            .during(
                !item.secret_paths.is_empty(),
                self.kind
                    .execute(&around.engine.clients, &*step.write, &task),
            )
            .await
    }

    /// Whether `apply` can go on from this preview, as long as nothing before it changes.
    pub fn is_reusable(&self) -> bool {
        self.members.iter().all(|member| {
            member.upstream == Effect::Settled
                && !member.item.conditional
                && member.item.source.common.until.is_none()
        })
    }
}

impl Member {
    fn take(&mut self, mut change: Change) {
        change.secret.extend_from_slice(&self.item.secret_paths);
        let outcome = &mut self.outcome;
        outcome.response = Arc::new(std::mem::take(&mut change.response));
        if let Some(address) = change.address.take() {
            outcome.address = address;
        }
        for warning in std::mem::take(&mut change.warnings) {
            // What a plan half-way through a change warns of is not about the result.
            if self.document.done.is_empty() && !outcome.warnings.contains(&warning) {
                outcome.warnings.push(warning);
            }
        }
        let change = Arc::new(change);
        if self.latest.is_none() || (!outcome.action.writes() && outcome.action != Action::Post) {
            outcome.action = change.action;
            outcome.changed = change.action.writes();
            outcome.notes.clone_from(&change.notes);
            outcome.changes = vec![change.clone()];
        }
        self.latest = Some(change);
    }

    pub fn take_answer(&mut self, done: Done, around: Surroundings<'_>) {
        around.engine.context.secrets.learn_answer(&done.answer);
        self.outcome.response = Arc::new(done.answer);
        self.outcome.async_url = done.async_url;
        self.outcome.changed = !self.item.identity.only_fetches;
        self.closed = true;
    }

    pub fn may_have_written(&self) -> bool {
        !self.document.done.is_empty()
            || self
                .document
                .setbacks
                .iter()
                .any(|setback| setback.cause() == Cause::Unsure)
    }

    pub fn fail(&mut self, error: Error) {
        let untouched = !self.may_have_written() && error.0.async_url.is_none();
        if untouched && error.cause() == Cause::Interrupted {
            self.outcome.never_start("the run was interrupted");
        } else {
            self.outcome.changed = !untouched;
            self.outcome.fail(error.at(&self.item.source.node.place));
        }
        self.closed = true;
    }

    /// Whether the document's `until` holds for its latest response; `None` if that is not known.
    pub fn until_holds(&self) -> Result<Option<bool>> {
        let Some(until) = self.item.source.node.get("until") else {
            return Ok(Some(true));
        };
        let outcome = &self.outcome;
        let mut variables = self
            .item
            .variables
            .with("response", (*outcome.response).clone());
        if let Some(name) = &outcome.register {
            let result = json!({"response": *outcome.response, "changed": outcome.changed, "failed": false, "async_url": outcome.async_url});
            variables = variables.with(name, result);
        }
        match variables.holds(until) {
            // The field that it waits for may be what does not exist yet.
            Err(error) if error.is_missing_field() => Ok(Some(false)),
            other => other,
        }
    }

    fn conclude_preview(&mut self, check: bool) {
        if let Some(error) = self.outcome.error.clone() {
            let absent_yet = error.cause() == Cause::Missing
                || (error.cause() == Cause::Failed && matches!(error.status(), Some(400 | 404)));
            let on_account_of_unknown = error.cause() != Cause::Failed
                && unknown::real_mistakes(error.clone(), &self.item.source.node).is_ok();
            if (absent_yet && self.upstream == Effect::Unborn) || on_account_of_unknown {
                self.outcome
                    .defer(&self.item, "it is planned once what it needs exists");
            } else if self.item.conditional {
                self.outcome.defer(
                    &self.item,
                    &format!("its `when` is open, and as things are it would fail: {error}"),
                );
            }
            return;
        }
        let waits = match self.until_holds() {
            Ok(holds) => holds != Some(true),
            Err(error) => return self.fail(error),
        };
        let Self { outcome, item, .. } = self;
        let unsent = outcome.action == Action::Post && !self.closed;
        outcome.would_change = unsent && !item.identity.only_fetches;
        if check && item.state() == State::Check {
            outcome.changed = self
                .latest
                .as_ref()
                .is_some_and(|change| change.diffs.iter().any(|sides| sides.before != sides.after));
        }
        let effect = match outcome.action {
            Action::Create | Action::Replace => Effect::Unborn,
            Action::Post if outcome.would_change || (unsent && item.result_used) => Effect::Unborn,
            Action::Read if self.upstream == Effect::Unborn => Effect::Unborn,
            _ if waits => Effect::Unborn,
            Action::Update | Action::Delete => Effect::Changing,
            _ => Effect::Settled,
        };
        outcome.effect = outcome.effect.max(effect);

        if waits && !unsent {
            outcome
                .notes
                .push("`apply` waits here, as `until` does not hold yet".into());
        }
    }
}
