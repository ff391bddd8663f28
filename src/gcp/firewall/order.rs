//! A hitless order for changing several rules, when each write changes only one.
//!
//! One order always works. Add the new rules from the highest precedence down: a packet then meets either its old
//! first match or its new one. Remove the old rules from the lowest precedence up, and the same holds. This is so
//! from any hitless state, so a run that died needs no record of where it stopped.
//!
//! A PATCH adds and removes at once. It is used where the model finds the result hitless. Elsewhere a temporary copy
//! of the new rule is added in its turn, the PATCH waits for the old rule's turn to go, and the copy goes last.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::network::{Modelled, Networks};
use super::rule::{Mark, Rule};
use crate::firewall::{Access, Gap, Ruleset};

/// Each round can cost a check for every rule. A chain longer than this gets temporary rules instead.
const ROUNDS_WITHOUT_COPIES: usize = 4;

/// One rule going from `old` to `new`. As a write, it is an insert, a delete or a PATCH.
#[derive(Clone)]
pub struct Edit {
    /// The document that it serves.
    pub document: usize,
    pub old: Option<Modelled>,
    pub new: Option<Modelled>,
}

impl Edit {
    pub fn rules(&self) -> impl Iterator<Item = &Modelled> {
        self.old.iter().chain(&self.new)
    }

    pub fn name(&self) -> &str {
        self.rules().next().map_or("", |one| &one.rule.name)
    }

    fn is_replacement(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if new.rule.fixed_difference(&old.rule).is_some())
    }

    fn with(&self, old: Option<&Modelled>, new: Option<&Modelled>) -> Self {
        Self {
            document: self.document,
            old: old.cloned(),
            new: new.cloned(),
        }
    }

    /// The one verdict that it can move packets to, if it is an insert or a delete.
    fn pushes_towards(&self) -> Option<Access> {
        match (&self.old, &self.new) {
            (None, Some(new)) => Some(new.rule.access),
            (Some(old), None) => Some(old.rule.access.opposite()),
            _ => None,
        }
    }

    /// A PATCH of nothing but the description or the logging.
    fn is_harmless(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new))
            if old.rule.rank() == new.rule.rank() && old.model.effect() == new.model.effect())
    }

    /// Two writes may land in either order if they push packets the same way or share none.
    fn commutes_with(&self, other: &Self) -> bool {
        let meet = |one: &Modelled, other: &Modelled| {
            one.rule.network == other.rule.network && one.model.may_overlap(&other.model)
        };
        self.name() != other.name()
            && (self.pushes_towards().is_some() && self.pushes_towards() == other.pushes_towards()
                || self.is_harmless()
                || other.is_harmless()
                || !self
                    .rules()
                    .any(|one| other.rules().any(|other| meet(one, other))))
    }
}

/// How much the project's rule quota has been found to allow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Enough,
    /// Rules that can go hitlessly go first.
    Tight,
    /// Nothing is added until all that is to go has gone, whatever that does to traffic.
    None,
}

/// Batches of writes. Within a batch, any order is hitless. `taken` holds every rule name in the project and the files.
pub fn order(
    edits: Vec<Edit>,
    before: &Networks,
    after: &Networks,
    taken: &mut HashSet<String>,
    room: Room,
) -> Vec<Vec<Edit>> {
    if room == Room::None {
        return removals_first(&edits);
    }
    let mut ends = BTreeMap::new();
    for one in edits.iter().flat_map(Edit::rules) {
        let network = &one.rule.network;
        ends.entry(network.clone())
            .or_insert_with(|| (before.ruleset(network), after.ruleset(network)));
    }
    let mut sequence = Sequence {
        ends,
        now: before.clone(),
        batches: Vec::new(),
    };
    let (mut arrivals, mut departures): (Vec<Edit>, Vec<Edit>) =
        edits.into_iter().partition(|edit| edit.new.is_some());
    // Among equals inserts go first, since they may take over what a PATCH gives up.
    let rank = |side: &Option<Modelled>| side.as_ref().map(|one| one.rule.rank());
    arrivals.sort_by_key(|edit| (rank(&edit.new), edit.old.is_some()));
    let lowest_first = |edit: &Edit| Reverse(rank(&edit.old));
    if room == Room::Tight {
        departures.sort_by_key(lowest_first);
        departures.retain(|edit| !sequence.push_if_hitless(edit));
    }
    sequence.add_without_copies(&mut arrivals);

    let (mut rebuilds, mut copies) = (Vec::new(), Vec::new());
    for edit in arrivals {
        let (Some(old), Some(new)) = (&edit.old, &edit.new) else {
            sequence.push(edit);
            continue;
        };
        if sequence.push_if_hitless(&edit) {
            continue;
        }
        let left_behind = |other: &Edit| {
            other.new.is_none() && other.rules().any(|one| is_copy(&one.rule, &new.rule))
        };
        if let Some(position) = departures.iter().position(left_behind) {
            copies.push(departures.remove(position));
        } else {
            let copy = Modelled::new(copy(&new.rule, free_name(&new.rule.name, taken)), true);
            sequence.push(edit.with(None, Some(&copy)));
            copies.push(edit.with(Some(&copy), None));
        }
        if edit.is_replacement() {
            departures.push(edit.with(Some(old), None));
            rebuilds.push(edit.with(None, Some(new)));
        } else {
            departures.push(edit);
        }
    }
    departures.sort_by_key(lowest_first);
    for edit in departures.into_iter().chain(rebuilds).chain(copies) {
        sequence.push(edit);
    }
    sequence.batches
}

struct Sequence {
    /// Each network's rules before and after the whole change.
    ends: BTreeMap<String, (Ruleset, Ruleset)>,
    now: Networks,
    batches: Vec<Vec<Edit>>,
}

impl Sequence {
    fn push(&mut self, edit: Edit) {
        self.now.swap(edit.old.as_ref(), edit.new.as_ref());
        match self.batches.last_mut() {
            Some(batch) if batch.iter().all(|other| edit.commutes_with(other)) => batch.push(edit),
            _ => self.batches.push(vec![edit]),
        }
    }

    fn push_if_hitless(&mut self, edit: &Edit) -> bool {
        let hitless =
            !edit.is_replacement() && (edit.is_harmless() || self.gap_after(edit).is_none());
        if hitless {
            self.push(edit.clone());
        }
        hitless
    }

    fn gap_after(&mut self, edit: &Edit) -> Option<Gap> {
        let network = &edit.rules().next()?.rule.network;
        let (before, after) = self.ends.get(network)?;
        self.now.swap(edit.old.as_ref(), edit.new.as_ref());
        let during = self.now.ruleset(network);
        self.now.swap(edit.new.as_ref(), edit.old.as_ref());
        Gap::find_within(before, &during, after, edit.rules().map(|one| &*one.model))
    }

    /// Does, in any order that the model allows, all that needs no temporary rule.
    fn add_without_copies(&mut self, arrivals: &mut Vec<Edit>) {
        for _ in 0..ROUNDS_WITHOUT_COPIES {
            let (count, mut in_turn) = (arrivals.len(), true);
            arrivals.retain(|edit| {
                if in_turn && edit.old.is_none() {
                    self.push(edit.clone());
                    return false;
                }
                let done = self.push_if_hitless(edit);
                in_turn &= done;
                !done
            });
            if arrivals.len() == count {
                return;
            }
        }
    }
}

fn removals_first(edits: &[Edit]) -> Vec<Vec<Edit>> {
    let (mut deletes, mut patches, mut inserts) = (Vec::new(), Vec::new(), Vec::new());
    for edit in edits {
        if edit.pushes_towards().is_none() && !edit.is_replacement() {
            patches.push(edit.clone());
            continue;
        }
        deletes.extend(edit.old.iter().map(|old| edit.with(Some(old), None)));
        inserts.extend(edit.new.iter().map(|new| edit.with(None, Some(new))));
    }
    let batches = [deletes, patches, inserts].into_iter();
    batches.filter(|batch| !batch.is_empty()).collect()
}

fn copy(rule: &Rule, name: String) -> Rule {
    Rule {
        name,
        mark: Mark {
            copy_of: Some(rule.name.clone()),
            ..rule.mark.clone()
        },
        ..rule.clone()
    }
}

fn is_copy(candidate: &Rule, of: &Rule) -> bool {
    *candidate == copy(of, candidate.name.clone())
}

/// `NAME-cloudbare-tmp`, cut to fit and numbered if it is taken.
fn free_name(name: &str, taken: &mut HashSet<String>) -> String {
    let stem: String = name.chars().take(44).collect();
    let mut candidate = format!("{stem}-cloudbare-tmp");
    let mut number = 1;
    while !taken.insert(candidate.clone()) {
        number += 1;
        candidate = format!("{stem}-cloudbare-tmp{number}");
    }
    candidate
}
