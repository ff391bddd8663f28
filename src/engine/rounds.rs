//! Carries out a scope's plan: write, read again, plan again, until nothing is left.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::catalog::Anything;
use super::outcome::{Effect, Responses};
use super::scope::{Member, Scope, Surroundings};
use super::{Done, Lane, diff};
use crate::context::Event;
use crate::error::{Cause, Error, Result};
use crate::report::Action;

/// Conflicts that one document may meet, unless lagging reads explain them.
const MAX_SETBACKS: usize = 8;
/// Only something that undoes every write can cause this many.
const MAX_ROUNDS: usize = 200;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A step's document, its intent, and what came of it.
type Attempt = (usize, String, Result<Done>);

impl Scope {
    /// Starts from the latest plan.
    pub async fn converge(&mut self, around: Surroundings<'_>) {
        let context = &around.engine.context;
        let (mut progress_at, mut pause) = (Instant::now(), FIRST_PAUSE);
        for _ in 0..MAX_ROUNDS {
            self.abandon_doomed_lanes();
            let lanes = std::mem::take(&mut self.lanes);
            let (held, fresh): (Vec<_>, Vec<_>) =
                lanes.into_iter().partition(|lane| self.repeats(lane));
            let lagging = progress_at.elapsed() < self.kind.read_lag();
            if !fresh.is_empty() {
                self.show_new_diffs(around);
                let attempts = join_all(fresh.iter().map(|lane| self.run_lane(lane, around))).await;
                let mut progressed = false;
                for (lane, attempts) in fresh.iter().zip(attempts) {
                    progressed |= self.record(lane, attempts, lagging, around);
                }
                if progressed {
                    (progress_at, pause) = (Instant::now(), Duration::ZERO);
                }
            } else if !lagging || (held.is_empty() && !self.awaits_reads()) {
                break;
            }
            if self.members.iter().all(|member| member.closed) {
                break;
            }
            // An interrupt ends the pause here and the run at the next read.
            let _ = context
                .sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0))
                .await;
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            self.plan(around).await;
        }
        let strict = self.kind.is_firewall();
        self.members
            .iter_mut()
            .filter(|member| !member.closed)
            .for_each(|member| member.judge_read_back(strict));
    }

    /// Reads a document's resource again until its `until` holds.
    pub async fn wait_until(&mut self, index: usize, around: Surroundings<'_>) {
        let task = around.engine.task(self.members[index].item.polling);
        let mut waiting = task.waiting(None);
        while self.members[index].outcome.error.is_none()
            && self.members[index].outcome.action != Action::Skipped
        {
            let member = &mut self.members[index];
            let paused = match member.until_holds() {
                Ok(Some(true)) => return,
                Ok(_) => waiting.pause("waiting for `until`", None).await,
                Err(error) => Err(error),
            };
            if let Err(error) = paused {
                return member.fail(error);
            }
            let fetches = member.item.identity.only_fetches;
            self.members
                .iter_mut()
                .enumerate()
                .for_each(|(other, member)| member.closed = other != index);
            self.plan(around).await;
            if fetches {
                self.fetch(index, around).await;
            }
        }
    }

    fn repeats(&self, lane: &Lane<Box<Anything>>) -> bool {
        lane.iter().flatten().any(|step| {
            self.members[step.document]
                .document
                .done
                .iter()
                .any(|(intent, _)| *intent == step.intent)
        })
    }

    /// A change with no step yet, which a read that catches up may make possible.
    fn awaits_reads(&self) -> bool {
        self.members
            .iter()
            .any(|member| !member.closed && member.differs())
            && self.members.iter().any(Member::may_have_written)
            && self
                .members
                .iter()
                .all(|member| member.outcome.error.is_none())
    }

    /// A lane's later writes may be safe only after its earlier ones, so it cannot go on without a failed document.
    fn abandon_doomed_lanes(&mut self) {
        while let Some(index) = self.lanes.iter().position(|lane| {
            lane.iter()
                .flatten()
                .any(|step| self.members[step.document].closed)
        }) {
            let lane = self.lanes.swap_remove(index);
            self.abandon(&lane, &HashSet::new());
        }
    }

    fn abandon(&mut self, lane: &Lane<Box<Anything>>, tried: &HashSet<(usize, String)>) {
        let documents = || {
            lane.iter()
                .flatten()
                .map(|step| &self.members[step.document].outcome)
        };
        let failed = documents()
            .find(|outcome| outcome.error.is_some())
            .map(|outcome| outcome.address.clone());
        let Some(failed) =
            failed.or_else(|| documents().find_map(|outcome| outcome.blocked_by.clone()))
        else {
            return;
        };
        for step in lane
            .iter()
            .flatten()
            .filter(|step| !tried.contains(&(step.document, step.intent.clone())))
        {
            match &mut self.members[step.document] {
                member if member.closed => {}
                member if member.may_have_written() => {
                    member.fail(Error::failed(format!(
                        "stopped half-way, in a safe state, because {failed} failed"
                    )));
                }
                member => {
                    member.outcome.block(&failed);
                    member.closed = true;
                }
            }
        }
    }

    /// Nothing is written that no printed diff has shown.
    fn show_new_diffs(&mut self, around: Surroundings<'_>) {
        let context = &around.engine.context;
        for member in self.members.iter_mut().filter(|member| !member.closed) {
            let Some(latest) = member.latest.clone() else {
                continue;
            };
            // The rest of a create is what its first diff showed, whatever the cloud has added meanwhile.
            let creating =
                member.outcome.action == Action::Create && !member.document.done.is_empty();
            let deleting = latest.action == Action::Delete
                && latest.diffs.len() <= 1
                && member
                    .shown
                    .iter()
                    .any(|shown| shown.action == Action::Delete);
            if creating
                || deleting
                || member
                    .shown
                    .iter()
                    .any(|shown| std::sync::Arc::ptr_eq(shown, &latest))
            {
                continue;
            }
            let shown: String = member
                .shown
                .iter()
                .map(|shown| diff::unified(shown, &context.secrets))
                .collect();
            if diff::adds_to(&diff::unified(&latest, &context.secrets), &shown) {
                let mut outcome = member.outcome.clone();
                (outcome.action, outcome.changes) = (latest.action, vec![latest.clone()]);
                outcome
                    .notes
                    .push("planned again, from what is known now".into());
                context.tell(Event::Planned(
                    &outcome.resource(&context.secrets, Responses::Omitted),
                ));
                if !member
                    .outcome
                    .changes
                    .iter()
                    .any(|change| std::sync::Arc::ptr_eq(change, &latest))
                {
                    member.outcome.changes.push(latest.clone());
                }
            }
            member.shown.push(latest);
        }
    }

    async fn run_lane(&self, lane: &Lane<Box<Anything>>, around: Surroundings<'_>) -> Vec<Attempt> {
        let mut attempts: Vec<Attempt> = Vec::new();
        for batch in lane {
            let results = join_all(batch.iter().map(|step| self.execute(step, around))).await;
            let stopped = results.iter().any(Result::is_err);
            attempts.extend(
                batch
                    .iter()
                    .zip(results)
                    .map(|(step, result)| (step.document, step.intent.clone(), result)),
            );
            if stopped {
                break;
            }
        }
        attempts
    }

    /// Whether any write went through.
    fn record(
        &mut self,
        lane: &Lane<Box<Anything>>,
        mut attempts: Vec<Attempt>,
        lagging: bool,
        around: Surroundings<'_>,
    ) -> bool {
        let tried = attempts
            .iter()
            .map(|(document, intent, _)| (*document, intent.clone()))
            .collect();
        let progressed = attempts.iter().any(|(_, _, result)| result.is_ok());
        attempts.sort_by_key(|(_, _, result)| result.is_err());
        for (document, intent, result) in attempts {
            let member = &mut self.members[document];
            let acts = member.outcome.action == Action::Post;
            match result {
                Ok(done) if acts => member.take_answer(done, around),
                Ok(Done { answer, async_url }) => {
                    member.document.done.push((intent, answer));
                    member.document.force_update = false;
                    member.closed |= async_url.is_some();
                    member.outcome.async_url = async_url;
                }
                Err(error) if acts && error.cause() == Cause::Unsure => {
                    member.fail(error.hint("the action may have run, so it was not sent again: check before you repeat it"));
                }
                Err(error) if !acts && matches!(error.cause(), Cause::Stale | Cause::Unsure) => {
                    member.document.setbacks.push(error.clone());
                    if member.document.setbacks.len() > MAX_SETBACKS + member.document.done.len()
                        && !lagging
                    {
                        member.fail(error.during("gave up after planning again and again"));
                    }
                }
                Err(error) => member.fail(error),
            }
        }
        self.abandon(lane, &tried);
        progressed
    }
}

impl Member {
    fn differs(&self) -> bool {
        self.latest
            .as_ref()
            .is_some_and(|change| change.action.writes())
    }

    fn judge_read_back(&mut self, strict: bool) {
        let Some(change) = self.latest.clone().filter(|_| self.differs()) else {
            return;
        };
        let finding = match change.action {
            Action::Create => "it does not exist".into(),
            Action::Delete => "it still exists".into(),
            _ if change.fields.is_empty() => "it still differs".into(),
            _ => format!("{} did not stick", change.fields.join(", ")),
        };
        let remedy = change.remedy.clone();
        if self.document.done.is_empty() {
            let error = self.document.setbacks.last().cloned();
            self.fail(
                error.unwrap_or_else(|| {
                    Error::failed(format!("it could not be written: {finding}"))
                }),
            );
        } else if strict {
            let error = Error::failed(format!("written, but on reading it back {finding}"))
                .with_code("ReadBackDiffers");
            self.fail(
                error.hint(remedy.unwrap_or_else(|| "run `check` to see what differs".into())),
            );
        } else {
            let remedy = remedy
                .map(|remedy| format!("; {remedy}"))
                .unwrap_or_default();
            self.outcome
                .warnings
                .push(format!("written, but on reading it back {finding}{remedy}"));
        }
    }

    /// After `apply`, all that matters to later documents is whether to read again.
    pub fn conclude(&mut self) {
        let changed = self.outcome.changed || self.upstream != Effect::Settled;
        self.outcome.effect = if changed {
            Effect::Changing
        } else {
            Effect::Settled
        };
        self.outcome.would_change = false;
    }
}
