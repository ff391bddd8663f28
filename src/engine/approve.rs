//! The last check before each round of writes: nothing is written that the user has not been shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::batch::{Batch, Member, Surroundings};
use super::plan::{Change, Excess};
use super::{Intent, Journal};
use crate::error::{Error, Result};
use crate::report::Action;

impl Batch {
    /// Fails each member whose steps must not be sent.
    pub async fn approve(&mut self, around: Surroundings<'_>) {
        let steps = self.lanes.iter().flatten().flatten();
        let writing: BTreeSet<usize> = steps.map(|step| step.document).collect();
        for member in self
            .members
            .iter_mut()
            .filter(|member| member.shown.is_empty())
        {
            member.shown = (around.run.plan).shown_for(member.item.key, &member.item.identity.id);
        }
        for &index in &writing {
            if let Err(error) = self.approve_member(index, around).await {
                self.members[index].fail(error);
            }
        }
        let open = writing
            .iter()
            .map(|index| &self.members[*index])
            .filter(|it| !it.closed);
        let planned = open.filter_map(|it| Some((&it.outcome, it.latest.as_ref()?.action)));
        around.run.stage(planned);
        if let Some(journal) = &around.run.options.undo {
            self.record_undo(&writing, journal, around).await;
        }
        for index in writing {
            let member = &mut self.members[index];
            if member.destruction() == Some(Action::Replace)
                && let Err(error) = around.run.tear_down(member.item.key).await
            {
                member.fail(error);
            }
        }
    }

    async fn record_undo(
        &mut self,
        writing: &BTreeSet<usize>,
        journal: &Journal,
        around: Surroundings<'_>,
    ) {
        let (run, mut lists, mut recorded) = (around.run, Vec::new(), Vec::new());
        for &index in writing {
            let member = &self.members[index];
            if let Some(latest) = member.latest.as_ref().filter(|_| !member.closed) {
                lists.push(run.undo_entries(member, latest.action).await);
                recorded.push(index);
            }
        }
        if lists.iter().all(Vec::is_empty) {
            return;
        }
        let losses = journal.add(lists, &run.engine.context.secrets.concealing());
        for (place, index) in recorded.into_iter().enumerate() {
            let member = &mut self.members[index];
            let outcome = &mut member.outcome;
            outcome.is_undone = matches!(outcome.action, Action::Create | Action::Delete);
            match &losses {
                Ok(losses) => {
                    let warning = |loss| format!("cannot be taken back: {loss}");
                    outcome.warnings.extend(losses[place].iter().map(warning));
                }
                Err(error) => member.fail(error.clone()),
            }
        }
    }

    async fn approve_member(&mut self, index: usize, around: Surroundings<'_>) -> Result<()> {
        let (run, member) = (around.run, &mut self.members[index]);
        let Some(mut latest) = member.latest.clone() else {
            return Ok(());
        };
        let is_reported = member
            .outcome
            .changes
            .iter()
            .any(|change| Arc::ptr_eq(change, &latest));
        if member.destruction().is_some() {
            // The command prints any other new diff and goes on, but a delete cannot be undone.
            if !member.shown.iter().any(|shown| shown.may_destroy()) {
                let error = Error::failed("it would now be deleted, which the plan did not show");
                return Err(error.hint("run `check` and review the new diff"));
            }
            let children = run.lost_children(&member.item, latest.action).await?;
            if is_reported {
                member.outcome.show_also(children.clone());
            }
            Arc::make_mut(&mut latest).diffs.extend(children);
        }
        // Half-way through a change, what is left may look like something that the whole is not.
        if (!member.may_have_written() || member.destruction().is_some())
            && let Some(error) = run.objection(&member.outcome, latest.action, &latest)
        {
            member.outcome.ignore_errors = false;
            return Err(error);
        }

        let excess = self.excess(index, &latest);
        let member = &mut self.members[index];
        let interfered = self.kind.is_exclusive
            && excess == Excess::Removes
            && !member.document.history.is_empty();
        if interfered {
            let error = Error::failed(
                "someone else changed it during this run, so the run stopped and left their change",
            );
            return Err(
                error.hint("run `check` to see what differs now, once any other run has ended")
            );
        }
        // The rest of a create is what its first diff showed, whatever the cloud has added meanwhile.
        if excess > Excess::Nothing && !member.document.has_sent(&Intent::Create) {
            if !is_reported {
                member.outcome.changes.push(latest.clone());
            }
            let is_bound = run.options.check || run.options.reviewed.is_some();
            if is_bound && !member.shown.iter().any(|shown| shown.covers(&latest)) {
                let error = Error::failed("it now needs a change that the plan did not show");
                member.outcome.refuse(error.clone());
                let mut outcome = member.outcome.clone();
                outcome.changes = vec![latest.clone()];
                run.tell(&outcome);
                return Err(error.hint("plan again, and review the new diff"));
            }
            let mut outcome = member.outcome.clone();
            (outcome.action, outcome.changes) = (latest.action, vec![latest.clone()]);
            outcome
                .notes
                .push("planned again, from what is known now".into());
            run.tell(&outcome);
        }
        member.shown.push(latest);
        Ok(())
    }

    fn excess(&self, index: usize, latest: &Change) -> Excess {
        let of = |fresh: &Change| {
            let shown = self.members[index].shown.iter();
            let least = shown.map(|shown| shown.excess(fresh)).min();
            least.unwrap_or_else(|| Change::default().excess(fresh))
        };
        if of(latest) == Excess::Nothing {
            return Excess::Nothing;
        }
        let shown = self.members.iter().flat_map(|member| &member.shown);
        let rest = latest.beyond(shown.map(Arc::as_ref));
        rest.map_or(Excess::Nothing, |rest| of(&rest))
    }
}

impl Member {
    /// The delete or the replacement that its next writes begin.
    fn destruction(&self) -> Option<Action> {
        let action = self.latest.as_ref()?.action;
        let is_due = !self.closed && !self.document.has_sent(&Intent::Delete);
        (is_due && matches!(action, Action::Delete | Action::Replace)).then_some(action)
    }
}
