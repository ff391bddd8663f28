//! `protect` and `--forbid`: changes that a run must not make, whatever its files say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::Run;
use super::item::{Item, items_of};
use super::outcome::Outcome;
use super::plan::Change;
use crate::error::{Error, Place};
use crate::load::Node;
use crate::report::{Action, Traffic};

/// A sort of change that a run can be told to refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Forbid {
    /// Deleting a resource, also one that goes with its parent's update or replacement.
    Delete,
    /// Replacing a resource, also where only the write will show whether it comes to that.
    Replace,
    /// Opening a firewall to traffic from the internet, or granting a role to everyone.
    Internet,
}

/// The resources with `protect: true`, and what they lie in. Each is listed under every name that it has.
#[derive(Default)]
pub(super) struct Protected {
    /// The address of each, and the place of its document.
    named: BTreeMap<String, (String, Place)>,
    /// Those whose address is not known yet.
    unlocated: Vec<Arc<Item>>,
}

impl Protected {
    fn add(&mut self, name: &str, item: &Item) {
        let entry = || {
            (
                item.identity.address.clone(),
                item.source.node.place.clone(),
            )
        };
        if !name.is_empty() {
            self.named.entry(name.to_owned()).or_insert_with(entry);
        }
    }

    /// A protected resource that would go with the one of this id.
    pub fn within(&self, id: &str) -> Option<&(String, Place)> {
        (self.named.get(id)).or_else(|| Some(self.inside(id).next()?.1))
    }

    fn inside(&self, id: &str) -> impl Iterator<Item = (&String, &(String, Place))> {
        let prefix = format!("{id}/");
        let later = self.named.range(prefix.clone()..);
        later.take_while(move |(other, _)| other.starts_with(&prefix))
    }

    /// A protected child that this update drops from a list in its parent, as a purge does a subnet or a rule.
    fn dropped_by(&self, id: &str, change: &Change) -> Option<&(String, Place)> {
        let own = change.diffs.first()?;
        let mut children = self.inside(id);
        let is_dropped = |(child, _): &(&String, _)| {
            let mut names = child[id.len()..].split('/').skip(2).step_by(2);
            names.any(|name| has_item(&own.before, name) && !has_item(&own.after, name))
        };
        Some(children.find(is_dropped)?.1)
    }

    /// A protected document whose address is not known yet, and may turn out to be this item's.
    fn may_be(&self, item: &Item) -> Option<&Item> {
        let may_be_it = |other: &&Arc<Item>| {
            let node = &other.source.node;
            let text = |item: &Item| item.source.node.get("type").map(Node::to_json);
            let mut names = ["name", "path", "identifier"]
                .into_iter()
                .filter_map(|key| node.get(key));
            other.kind_name == item.kind_name
                && text(other) == text(item)
                && (other.identity.name == item.identity.name || names.any(Node::holds_unknown))
        };
        self.unlocated.iter().find(may_be_it).map(Arc::as_ref)
    }
}

/// Whether a list anywhere in the value has an item of this name.
pub(super) fn has_item(value: &Value, name: &str) -> bool {
    let is_named = |item: &Value| {
        item["name"]
            .as_str()
            .is_some_and(|it| it.eq_ignore_ascii_case(name))
    };
    match value {
        Value::Array(items) => items
            .iter()
            .any(|item| is_named(item) || has_item(item, name)),
        Value::Object(fields) => fields.values().any(|field| has_item(field, name)),
        _ => false,
    }
}

impl Run {
    /// Follows planning, and refuses each change that must not be made.
    pub(super) async fn guard(&mut self) {
        let is_guarded = |item: &&Item| item.is_protected() && !item.is_inert();
        // Only a read shows by what other names a document that `--only` leaves out protects its resource.
        let mut unread = BTreeSet::from_iter(
            items_of(&self.left_out)
                .filter(is_guarded)
                .map(|it| it.key.document),
        );
        unread.retain(|_| self.has_work());
        let observed = self
            .templates
            .observe(&self.engine, unread, &self.options)
            .await;
        let observed = observed.unwrap_or_else(|error| {
            self.refusals
                .push(error.during("cannot read what is protected"));
            Vec::new()
        });
        let mut protected = Protected::default();
        for outcome in self.outcomes.iter().flatten().chain(&observed) {
            if let Some(item) = outcome.item.as_ref().filter(|item| is_guarded(&&***item)) {
                let names = outcome.delta.aliases.iter().chain(&outcome.delta.pinned_to);
                (names.chain([&item.identity.id])).for_each(|name| protected.add(name, item));
                protected
                    .unlocated
                    .extend((!item.is_located).then(|| item.clone()));
            }
        }
        for stack in self.stack.iter().filter(|_| self.has_work()) {
            for (id, address, place) in stack.protected(self.outcomes.iter().flatten()) {
                (protected.named.entry(id.clone())).or_insert((address.clone(), place));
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
        let is_open = !item.is_protected()
            && self.protected.named.is_empty()
            && self.protected.unlocated.is_empty();
        if is_open && self.options.forbidden.is_empty() {
            return None;
        }
        let error = self
            .breach_of_protection(item, outcome, action, change)
            .or_else(|| self.forbidden(outcome, action, change))?;
        Some(error.at(&item.source.node.place))
    }

    fn breach_of_protection(
        &self,
        item: &Item,
        outcome: &Outcome,
        action: Action,
        change: &Change,
    ) -> Option<Error> {
        let verb = match action {
            Action::Delete => "deleted",
            Action::Replace => "replaced",
            _ => {
                let (address, place) = self.protected.dropped_by(&item.identity.id, change)?;
                let error =
                    Error::input(format!("this would delete {address}, which is protected"));
                return Some(error.hint(format!("keep it, or remove `protect` at {place}")));
            }
        };
        if item.is_protected() {
            let error = Error::input(format!("it would be {verb}, but it has `protect: true`"));
            return Some(error.hint(match item.is_pruned {
                true => "the stack remembers that: put its document back, and apply it without `protect` or as `released`",
                false => "to allow that, remove `protect`",
            }));
        }
        if let Some(other) = self.protected.may_be(item) {
            let place = &other.source.node.place;
            let message = format!(
                "it may turn out to be the resource that {place} protects, whose address is not known yet"
            );
            return Some(Error::input(message).hint("apply that document first, with --only"));
        }
        let by_alias =
            || (outcome.delta.aliases.iter()).find_map(|it| self.protected.named.get(it));
        let by_id = item.is_located.then_some(&item.identity.id);
        let (address, place) =
            (by_id.and_then(|id| self.protected.within(id))).or_else(by_alias)?;
        let error = Error::input(format!("it cannot be {verb} while {address} is protected"));
        Some(error.hint(format!("to allow that, remove `protect` at {place}")))
    }

    fn forbidden(&self, outcome: &Outcome, action: Action, change: &Change) -> Option<Error> {
        let finding = |forbid: &Forbid| match forbid {
            Forbid::Delete if action == Action::Delete => Some("it would be deleted".to_owned()),
            Forbid::Delete => Some(format!(
                "{} would be deleted",
                change.lost_children().first()?
            )),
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
