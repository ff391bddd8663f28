//! `protect` and `--forbid`: changes that a run must not make, whatever its files say.

use std::collections::{BTreeMap, BTreeSet};

use super::Run;
use super::item::{Item, Status, items_of};
use super::outcome::Outcome;
use super::plan::Change;
use crate::error::{Error, Place};
use crate::report::{Action, Traffic};

/// A sort of change that a run can be told to refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Forbid {
    /// Deleting a resource, also one that goes with its parent's update or replacement.
    Delete,
    /// Replacing a resource, also where only the write will show whether it comes to that.
    Replace,
    /// Opening a firewall to traffic from the internet.
    Internet,
}

/// The resources with `protect: true`, and what they lie in. Each is listed under every name that it has.
#[derive(Default)]
pub(super) struct Protected(BTreeMap<String, (String, Place)>);

impl Protected {
    fn add(&mut self, name: &str, item: &Item) {
        let entry = || {
            (
                item.identity.address.clone(),
                item.source.node.place.clone(),
            )
        };
        if !name.is_empty() {
            self.0.entry(name.to_owned()).or_insert_with(entry);
        }
    }

    /// A protected resource that would go with the one of this id.
    pub fn within(&self, id: &str) -> Option<&(String, Place)> {
        let prefix = format!("{id}/");
        let inside = self.0.range(prefix.clone()..).next();
        let inside = inside.filter(|(other, _)| other.starts_with(&prefix));
        self.0.get(id).or(inside.map(|(_, entry)| entry))
    }
}

impl Run {
    /// Follows planning, and refuses each change that must not be made.
    pub(super) fn guard(&mut self) {
        let mut protected = Protected::default();
        let is_guarded = |item: &&Item| item.is_protected() && item.status != Status::Skipped;
        for item in items_of(&self.left_out).filter(is_guarded) {
            protected.add(&item.identity.id, item);
        }
        for outcome in self.outcomes.iter().flatten() {
            if let Some(item) = outcome.item.as_deref().filter(is_guarded) {
                let names = outcome.delta.aliases.iter().chain(&outcome.delta.pinned_to);
                (names.chain([&item.identity.id])).for_each(|name| protected.add(name, item));
            }
        }
        self.protected = protected;
        let mut outcomes = std::mem::take(&mut self.outcomes);
        for outcome in outcomes.iter_mut().flatten().filter(|it| it.has_work()) {
            let objection = (outcome.changes.first())
                .and_then(|change| self.objection(outcome, outcome.action, change));
            if let Some(error) = objection {
                outcome.refuse(error);
            }
        }
        self.outcomes = outcomes;
    }

    /// Why this change of an outcome's resource must not be made.
    pub(super) fn objection(
        &self,
        outcome: &Outcome,
        action: Action,
        change: &Change,
    ) -> Option<Error> {
        let item = outcome.item.as_deref()?;
        let is_open = !item.is_protected() && self.protected.0.is_empty();
        if is_open && self.options.forbidden.is_empty() {
            return None;
        }
        let dropped = change.lost_children();
        let error = self
            .breach_of_protection(item, outcome, action, &dropped)
            .or_else(|| self.forbidden(outcome, action, change, &dropped))?;
        Some(error.at(&item.source.node.place))
    }

    fn breach_of_protection(
        &self,
        item: &Item,
        outcome: &Outcome,
        action: Action,
        dropped: &BTreeSet<String>,
    ) -> Option<Error> {
        let verb = match action {
            Action::Delete => "deleted",
            Action::Replace => "replaced",
            _ => {
                let (address, place) = dropped.iter().find_map(|id| self.protected.within(id))?;
                let error =
                    Error::input(format!("this would delete {address}, which is protected"));
                return Some(error.hint(format!("keep it, or remove `protect` at {place}")));
            }
        };
        if item.is_protected() {
            let error = Error::input(format!("it would be {verb}, but it has `protect: true`"));
            return Some(error.hint("to allow that, remove `protect`"));
        }
        let by_alias = || (outcome.delta.aliases.iter()).find_map(|it| self.protected.0.get(it));
        let by_id = item.is_located.then_some(&item.identity.id);
        let (address, place) =
            (by_id.and_then(|id| self.protected.within(id))).or_else(by_alias)?;
        let error = Error::input(format!("it cannot be {verb} while {address} is protected"));
        Some(error.hint(format!("to allow that, remove `protect` at {place}")))
    }

    fn forbidden(
        &self,
        outcome: &Outcome,
        action: Action,
        change: &Change,
        dropped: &BTreeSet<String>,
    ) -> Option<Error> {
        let finding = |forbid: &Forbid| match forbid {
            Forbid::Delete if action == Action::Delete => Some("it would be deleted".to_owned()),
            Forbid::Delete => Some(format!("{} would be deleted", dropped.first()?)),
            Forbid::Replace if change.may_replace => Some("it may be replaced".to_owned()),
            Forbid::Replace => (action == Action::Replace).then(|| "it would be replaced".into()),
            Forbid::Internet => {
                let traffic = outcome.traffic.iter().chain(&outcome.delta.traffic);
                let line = traffic.flat_map(Traffic::internet).next()?;
                Some(format!("it opens {line}"))
            }
        };
        self.options.forbidden.iter().find_map(|forbid| {
            let word = format!("{forbid:?}").to_lowercase();
            let message = format!("{}, which `--forbid {word}` refuses", finding(forbid)?);
            Some(Error::input(message))
        })
    }
}
