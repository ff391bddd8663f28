//! The last check before each round of writes: nothing is written that the user has not been shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Intent;
use super::batch::{Batch, Surroundings};
use super::outcome::Responses;
use super::plan::{Change, Excess};
use crate::context::Event;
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
        for index in writing {
            if let Err(error) = self.approve_member(index, around).await {
                self.members[index].fail(error);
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
        let destroys = matches!(latest.action, Action::Delete | Action::Replace)
            && !member.document.has_sent(&Intent::Delete);
        if destroys {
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
            if run.options.check && !member.shown.iter().any(|shown| shown.covers(&latest)) {
                let error = Error::failed("it now needs a change that the plan did not show");
                return Err(error.hint("plan again, and review the new diff"));
            }
            let mut outcome = member.outcome.clone();
            (outcome.action, outcome.changes) = (latest.action, vec![latest.clone()]);
            outcome
                .notes
                .push("planned again, from what is known now".into());
            let context = &run.engine.context;
            context.tell(Event::Planned(
                &outcome.resource(&context.secrets, Responses::Omitted),
            ));
        }
        member.shown.push(latest.clone());
        match destroys && latest.action == Action::Replace {
            true => run.tear_down(member.item.key).await,
            false => Ok(()),
        }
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
        // The diff of a resource that has no document, such as a policy's old rule, may have stood under another.
        let mut own = latest.clone();
        own.diffs.retain(|sides| {
            let mut shown = self.members.iter().flat_map(|member| &member.shown);
            sides.label.is_none()
                || !shown.any(|shown| shown.excess_of(sides, false) == Excess::Nothing)
        });
        match own.diffs.is_empty() && !latest.diffs.is_empty() {
            true => Excess::Nothing,
            false => of(&own),
        }
    }
}
