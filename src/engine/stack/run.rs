//! A stack's part in a run: read the record, plan the prunes, take the lock, record, prune and release.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::leavers::Fate;
use super::{Record, Stack};
use crate::engine::item::{Unit, items_of};
use crate::engine::outcome::Outcome;
use crate::engine::prepare::Prune;
use crate::engine::{Mode, Run, Stage};
use crate::error::{Error, Result};
use crate::report::Action;

/// Which units a pass takes. Members are pruned last, and only if all else has succeeded.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::engine) enum Phase {
    #[default]
    All,
    Declared,
    Prunes,
}

impl Run {
    /// The record as it is now, for `cloudbare stack`.
    pub async fn record(&self) -> Result<(String, Record)> {
        let Some(Stack { ledger, .. }) = &self.stack else {
            return Err(Error::input("the files have no `kind: stack`"));
        };
        ledger.load().await?;
        Ok((ledger.store.address(), ledger.view(Record::clone)))
    }

    /// Reads the record, unless this run holds its lock and so has the latest.
    pub(in crate::engine) async fn recall(&mut self) -> Result<()> {
        let Some(stack) = &mut self.stack else {
            return Ok(());
        };
        if !stack.ledger.is_held() {
            stack.ledger.load().await?;
        }
        // A child whose own document is released, skipped or only reads has not left the files either.
        let items = items_of(&self.units).chain(items_of(&self.left_out));
        let declared = items.filter(|item| item.is_inert() || !item.is_deleted());
        stack.adopt_record(declared.map(|item| item.identity.id.clone()).collect());
        Ok(())
    }

    /// Follows the plan of the files' own documents. If members are to be pruned, all is planned again with them.
    pub(in crate::engine) async fn plan_prunes(&mut self) -> Result<()> {
        let Some(mut stack) = self.stack.clone() else {
            if self.options.prune {
                self.engine
                    .context
                    .warn("nothing is pruned, since the files have no `kind: stack`");
            }
            return Ok(());
        };
        // A document may be refused only for the sake of a member that is about to be pruned.
        let fates = match self.options.only.is_empty() && self.refusals.is_empty() {
            true => self.fates(&stack).await?,
            false => BTreeMap::new(),
        };
        if self.options.prune && !self.options.only.is_empty() {
            self.engine.context.warn("nothing is pruned with --only");
        }
        let mut prunes = Vec::new();
        for (key, fate) in fates {
            let Some(member) = stack.members().get(&key).cloned() else {
                continue;
            };
            if matches!(fate, Fate::Forgotten | Fate::Released(_)) {
                stack.forgotten.insert(key.clone());
            }
            let (action, warning) = match fate {
                Fate::Forgotten => continue,
                Fate::Pruned(node) if self.options.shows_prunes() => {
                    let after = member.after.clone();
                    prunes.push(Prune { key, node, after });
                    continue;
                }
                Fate::Pruned(_) => (Action::Skipped, LEFT.to_owned()),
                Fate::Released(why) => (
                    Action::None,
                    format!("it has left the files, and is released rather than deleted: {why}"),
                ),
                Fate::Kept(why) => (
                    Action::Skipped,
                    format!("it has left the files, but is not pruned: {why}"),
                ),
            };
            stack.remarks.push(member.remark(self, action, warning));
        }
        let (is_empty, has_prunes) = (self.units.is_empty(), !prunes.is_empty());
        self.stack = Some(stack);
        if has_prunes {
            self.rebuild(prunes).await?;
            self.plan_documents().await;
        }
        self.annotate();
        if has_prunes && is_empty && self.options.may_prune() && self.options.mode == Mode::Apply {
            let error =
                Error::input("the files hold nothing but the stack, so all of it would be pruned");
            return Err(error.hint("give -f the other files too, or use `cloudbare delete`"));
        }
        Ok(())
    }

    /// Says what the record means for the files' own documents, and for the prunes.
    fn annotate(&mut self) {
        let mut outcomes = std::mem::take(&mut self.outcomes);
        for outcome in outcomes.iter_mut().flatten() {
            let warning = self.candidate(outcome).and_then(|candidate| match candidate.key() {
                None => Some("its address holds a secret, so the stack does not record it"),
                Some(_) if candidate.is_succeeded() => {
                    Some("someone has deleted it and made another, which is not the stack's own without `adopt: true`")
                }
                Some(_) if outcome.has_work() && candidate.adds_unrecorded() => {
                    Some("the stack cannot record an entry whose name or content is a secret, so that one will stay if it leaves the file")
                }
                Some(_) => None,
            });
            outcome.warnings.extend(warning.map(str::to_owned));
            if outcome.item.as_ref().is_some_and(|item| item.is_pruned) && outcome.has_work() {
                let is_due = self.options.may_prune();
                let how = if is_due {
                    ""
                } else {
                    "; `apply --prune` deletes it"
                };
                outcome
                    .notes
                    .push(format!("it has left the stack's files{how}"));
            }
        }
        self.outcomes = outcomes;
    }

    /// Takes the stack's lock if there is anything to write, and plans again if another run has had it meanwhile.
    /// With `reviewed`, the run stays held to the plan that was shown.
    pub async fn lock(&mut self, reviewed: bool) {
        if let Err(error) = self.try_lock(reviewed).await {
            self.refusals.push(error);
        }
    }

    async fn try_lock(&mut self, reviewed: bool) -> Result<()> {
        let Some(stack) = self
            .stack
            .clone()
            .filter(|it| it.loaded.is_some() && !it.ledger.is_held())
        else {
            return Ok(());
        };
        // What another run has half done may look like a mistake.
        let is_taken = stack.ledger.view(|record| record.lock.is_some());
        let is_due = match self.is_refused() {
            true => is_taken && self.refusals.is_empty(),
            false => {
                self.has_writes()
                    || !self.is_as_recorded(&stack)
                        && self.settled(&stack, stack.members())? != *stack.members()
            }
        };
        if !is_due {
            return Ok(());
        }
        if stack.ledger.acquire(self.options.lock_timeout).await? {
            let shown = std::mem::take(&mut self.plan);
            self.rebuild(Vec::new()).await?;
            if let Some(stack) = &mut self.stack {
                (stack.forgotten, stack.remarks) = Default::default();
            }
            Box::pin(self.plan()).await;
            if reviewed {
                self.plan = shown;
            }
        }
        let accounts = self.check_accounts_of(&stack).await?;
        stack.ledger.edit(|record| record.accounts.extend(accounts));
        Ok(())
    }

    fn has_writes(&self) -> bool {
        let is_due = |outcome: &&Outcome| {
            let is_left = !self.options.may_prune()
                && outcome.item.as_ref().is_some_and(|item| item.is_pruned);
            outcome.has_work() && outcome.changes_anything() && !is_left
        };
        self.outcomes().any(|outcome| is_due(&outcome))
    }

    /// The accounts that the credentials choose, which must be those on record.
    pub(super) async fn check_accounts_of(
        &self,
        stack: &Stack,
    ) -> Result<BTreeMap<String, String>> {
        let own = self.unnamed_accounts().await?;
        let recorded = stack.ledger.view(|record| match record.members.is_empty() {
            true => BTreeMap::new(),
            false => record.accounts.clone(),
        });
        for (chooser, account) in &own {
            if let Some(other) = recorded.get(chooser).filter(|other| *other != account) {
                let error = Error::input(format!(
                    "the stack is in {other}, but this run uses {account}"
                ));
                let hint = "use that account's credentials, or give this stack another `name`";
                return Err(error.hint(hint).at(&stack.ledger.place()));
            }
        }
        Ok(own)
    }

    /// Puts these on record as they will be, before they are written.
    pub(in crate::engine) fn stage<'a>(
        &self,
        writing: impl Iterator<Item = (&'a Outcome, Action)>,
    ) {
        let Some(stack) = self.stack.as_ref().filter(|stack| stack.ledger.is_held()) else {
            return;
        };
        for (outcome, action) in writing.filter(|(_, action)| action.writes()) {
            let Some((candidate, key)) = self
                .candidate(outcome)
                .and_then(|it| it.key().map(|key| (it, key)))
            else {
                continue;
            };
            let present = stack
                .ledger
                .view(|record| record.members.get(&key).cloned());
            let member = candidate.staged(action, present.as_deref());
            // A checksum that was not known when the member was staged is not worth a write of the whole record.
            let is_covered = present.is_some_and(|present| {
                let mut pointers = member.remembered.fields.keys();
                (present.owned, &present.unique_id) == (member.owned, &member.unique_id)
                    && pointers.all(|pointer| present.remembered.fields.contains_key(pointer))
                    && !stack
                        .members()
                        .get(&key)
                        .is_some_and(|old| Arc::ptr_eq(old, &present))
            });
            if !is_covered {
                stack.ledger.edit(|record| {
                    _ = Arc::make_mut(&mut record.members).insert(key, Arc::new(member))
                });
            }
        }
    }

    /// Comes before each write to a cloud.
    pub(in crate::engine) async fn confirm_lock(&self) -> Result<()> {
        match &self.stack {
            Some(stack) => stack.ledger.confirm().await,
            None => Ok(()),
        }
    }

    pub(in crate::engine) fn takes(&self, unit: &Unit) -> bool {
        self.phase == Phase::All || (self.phase == Phase::Prunes) == self.is_late(unit)
    }

    /// The rules that an `expect` was checked against are those without the pruned ones, so they go together.
    fn is_late(&self, unit: &Unit) -> bool {
        let goes_together = |batch| {
            let mut others =
                items_of(&self.units).filter(|other| other.joint_batch() == Some(batch));
            self.options.may_prune()
                && others.any(|other| other.source.node.get("expect").is_some())
        };
        (unit.items.iter())
            .any(|item| item.is_pruned && !item.joint_batch().is_some_and(goes_together))
    }

    /// Carries out the plan, with the prunes last.
    pub(in crate::engine) async fn apply_in_phases(&mut self) {
        self.stage(
            self.outcomes()
                .filter(|it| it.has_work())
                .map(|it| (it, it.action)),
        );
        if self.options.mode == Mode::Delete || !items_of(&self.units).any(|item| item.is_pruned) {
            self.outcomes = self.pass(Stage::Apply).await;
            return;
        }
        self.phase = Phase::Declared;
        let declared = self.pass(Stage::Apply).await;
        let has_failed = declared
            .iter()
            .flatten()
            .any(|it| it.error.is_some() || it.never_started);
        self.phase = Phase::Prunes;
        let mut late = std::mem::take(&mut self.outcomes);
        if self.options.may_prune() && !has_failed && !self.engine.context.is_interrupted() {
            late = self.pass(Stage::Apply).await;
        } else {
            for outcome in late.iter_mut().flatten() {
                match self.options.may_prune() {
                    true => {
                        outcome.never_start("members are pruned only once all else has succeeded")
                    }
                    false => outcome.skip(LEFT),
                }
            }
        }
        let mut late = HashMap::<usize, _>::from_iter(late.into_iter().enumerate());
        late.retain(|unit, _| self.is_late(&self.units[*unit]));
        let outcomes = declared.into_iter().enumerate();
        self.outcomes = outcomes
            .map(|(unit, own)| late.remove(&unit).unwrap_or(own))
            .collect();
    }

    /// Records what became of the members, if the plan was `applied`, and lets the next run in.
    pub(in crate::engine) async fn unlock(&mut self, applied: bool) {
        let Some(stack) = self.stack.as_ref().filter(|it| it.ledger.was_acquired()) else {
            return;
        };
        let mut errors = Vec::new();
        if applied {
            match self.settled(stack, &stack.ledger.view(|record| record.members.clone())) {
                Ok(members) => stack.ledger.edit(|record| record.members = members.into()),
                Err(error) => errors.push(error),
            }
        }
        errors.extend(stack.ledger.release().await.err());
        self.refusals.extend(errors);
    }
}

const LEFT: &str = "it has left the files, and stays until `apply --prune` deletes it";
