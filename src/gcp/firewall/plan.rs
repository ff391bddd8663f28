//! From a project's documents and live rules to each document's change and the lanes of writes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::compare::compare;
use super::keys::Spec;
use super::network::{Modelled, Networks};
use super::order::{Edit, Room, order};
use super::rule::Rule;
use super::{HIGHER_POLICIES, Live, export, is_quota, link};
use crate::engine::{BatchPlan, Delta, Document, Files, Intent, Lane, Sides, Step};
use crate::error::{Cause, Error, Result};
use crate::firewall::{self, Expectation, Ruleset};
use crate::gcp::Call;
use crate::load::State;
use crate::report::{Action, Traffic};

pub fn plan(documents: &[Document<Spec>], live: &Live, files: &Files) -> BatchPlan<Call> {
    let mut planner = Planner {
        documents,
        live,
        files,
        deltas: Vec::new(),
        edits: Vec::new(),
    };
    let lanes = planner.run().unwrap_or_else(|error| {
        planner.deltas = documents.iter().map(|_| Err(error.clone())).collect();
        Vec::new()
    });
    BatchPlan {
        deltas: planner.deltas,
        lanes,
    }
}

pub fn sides(before: Option<&Rule>, after: Option<&Rule>) -> Sides {
    let [before, after] = [before, after].map(|rule| rule.map(Rule::show).into());
    Sides::of_rules(before, after)
}

struct Planner<'a> {
    documents: &'a [Document<Spec>],
    live: &'a Live,
    files: &'a Files,
    deltas: Vec<Result<Delta>>,
    edits: Vec<Edit>,
}

impl Planner<'_> {
    fn run(&mut self) -> Result<Vec<Lane<Call>>> {
        let mut rules = self.live.rules_beside(self.documents)?;
        for (index, document) in self.documents.iter().enumerate() {
            let name = document.spec.link.name();
            if document.recreated {
                rules.remove(name);
            }
            let (old, new) = (rules.get(name), document.spec.rule.as_ref());
            let mut delta = compare(document, old, self.live, self.files);
            if let (Ok(delta), Some(new), true) = (&mut delta, new, self.files.wants_outlook) {
                delta.wanted = Some(Arc::new(new.clone()));
            }
            if delta
                .as_ref()
                .is_ok_and(|delta| delta.action.writes() && !delta.not_visible_yet)
            {
                self.edits.push(Edit {
                    document: index,
                    old: old.map(|old| Modelled::new(old.clone(), false)),
                    new: new.map(|new| Modelled::new(new.clone(), true)),
                });
            }
            self.deltas.push(delta);
        }
        self.sweep(&rules)?;
        let is_asked = |(document, delta): (&Document<Spec>, &Result<Delta>)| {
            !document.spec.expect.is_empty()
                || delta.as_ref().is_ok_and(|delta| !delta.diffs.is_empty())
        };
        if self.edits.is_empty() && !self.documents.iter().zip(&self.deltas).any(is_asked) {
            return Ok(Vec::new());
        }

        // Each old rule must be one value everywhere, for its share of the traffic is found by identity.
        let leaving: HashMap<&str, &Modelled> = (self.edits.iter())
            .filter_map(|edit| Some((edit.name(), edit.old.as_ref()?)))
            .collect();
        let modelled = |rule: &Rule| match leaving.get(rule.name.as_str()) {
            Some(old) => (*old).clone(),
            None => Modelled::new(rule.clone(), false),
        };
        let current: BTreeMap<&str, Modelled> = rules
            .iter()
            .map(|(name, rule)| (*name, modelled(rule)))
            .collect();
        let before: Networks = current.values().collect();
        let mut after = before.clone();
        for edit in &self.edits {
            after.swap(edit.old.as_ref(), edit.new.as_ref());
        }
        self.check_expectations(&after, &rules);
        self.add_traffic(&before, &after, &current);
        self.lanes(&before, &after)
    }

    /// Removes temporary rules that an earlier run left, and rules that their policy no longer has.
    fn sweep(&mut self, rules: &BTreeMap<&str, Rule>) -> Result<()> {
        let mut by_name = HashMap::new();
        let mut by_policy: HashMap<(&str, &str), usize> = HashMap::new();
        let edited: HashSet<usize> = self.edits.iter().map(|edit| edit.document).collect();
        for (index, document) in self.documents.iter().enumerate() {
            let spec = &document.spec;
            by_name.insert(spec.link.name(), index);
            if let (Some(policy), false) = (&spec.policy, document.state() == State::Check) {
                // An old rule reads best beside a new one.
                let shown_with = by_policy
                    .entry((spec.network.name(), policy))
                    .or_insert(index);
                if edited.contains(&index) && !edited.contains(shown_with) {
                    *shown_with = index;
                }
            }
        }
        for rule in rules
            .values()
            .filter(|rule| !by_name.contains_key(rule.name.as_str()))
        {
            let original = rule.mark.copy_of.as_deref();
            let of_document = original.and_then(|name| by_name.get(name));
            let policy = rule.mark.policy.as_deref();
            let of_policy = policy.and_then(|policy| by_policy.get(&(&*rule.network, policy)));
            let Some(&index) = of_document.or(of_policy) else {
                continue;
            };
            let document = &self.documents[index];
            // With `--only`, a rule may be defined by a document that is not among these.
            let is_defined = |name: &str| {
                link(&document.spec.project, name)
                    .map(|link| self.files.defined.contains(&link.id()))
            };
            let is_bridging = of_document.is_none()
                && original.is_some_and(|name| is_defined(name).unwrap_or_default());
            if is_defined(&rule.name)? || is_bridging || document.state() == State::Check {
                continue;
            }
            let label = match original {
                Some(_) => format!("{} (temporary, left by an earlier run)", rule.name),
                None => format!("{} (no longer in the policy)", rule.name),
            };
            if let Ok(delta) = &mut self.deltas[index] {
                delta.diffs.push(Sides {
                    temporary: original.is_some(),
                    ..sides(Some(rule), None).labelled(label)
                });
                delta
                    .removes
                    .push(link(&document.spec.project, &rule.name)?.id());
                let stored = self.live.rules.get(&*rule.name);
                if let Some(live) = stored.filter(|_| document.wants_undo && original.is_none()) {
                    let project = &document.spec.project;
                    let undo = (link(project, &rule.name)?.id(), export(live, project)?);
                    delta.undo.others.push(undo);
                }
                delta.fields.push(format!("the removal of {}", rule.name));
                if delta.action == Action::None {
                    delta.action = match document.state() {
                        State::Absent => Action::Delete,
                        _ => Action::Update,
                    };
                }
            }
            self.edits.push(Edit {
                document: index,
                old: Some(Modelled::new(rule.clone(), false)),
                new: None,
            });
        }
        Ok(())
    }

    fn check_expectations(&mut self, after: &Networks, rules: &BTreeMap<&str, Rule>) {
        for (document, delta) in self.documents.iter().zip(&mut self.deltas) {
            let spec = &document.spec;
            if spec.expect.is_empty() || delta.is_err() {
                continue;
            }
            let planned = match spec.rule.as_ref().or(rules.get(spec.link.name())) {
                Some(rule) => after.ruleset_for(rule),
                None => after.ruleset(spec.network.name()),
            };
            if let Err(error) = Expectation::check_all(&spec.expect, &planned) {
                *delta = Err(error);
            }
        }
    }

    /// Gives each document the share of its network's change that its own rules decide.
    fn add_traffic(
        &mut self,
        before: &Networks,
        after: &Networks,
        current: &BTreeMap<&str, Modelled>,
    ) {
        let mut touched: BTreeMap<(usize, &str), Vec<Arc<firewall::Rule>>> = BTreeMap::new();
        for edit in &self.edits {
            for one in edit.rules() {
                let key = (edit.document, one.rule.network.as_str());
                touched.entry(key).or_default().push(Arc::clone(&one.model));
            }
        }
        let mut ends: HashMap<&str, (Ruleset, Ruleset)> = HashMap::new();
        let mut shares: BTreeMap<usize, firewall::Change> = BTreeMap::new();
        for ((index, network), rules) in touched {
            if let (false, Ok(delta)) = (ends.contains_key(network), &mut self.deltas[index]) {
                delta.notes.push(HIGHER_POLICIES.to_owned());
            }
            let (old, new) = ends
                .entry(network)
                .or_insert_with(|| (before.ruleset(network), after.ruleset(network)));
            let part = firewall::Change::decided_by(old, new, &rules);
            let share = shares.entry(index).or_default();
            share.opened.extend(part.opened);
            share.closed.extend(part.closed);
        }
        for (index, (document, delta)) in self.documents.iter().zip(&mut self.deltas).enumerate() {
            let Ok(delta) = delta else { continue };
            delta.traffic = match (shares.get(&index), &document.spec.rule) {
                (Some(share), _) => Some(share.traffic()),
                (None, Some(rule)) if !delta.diffs.is_empty() => {
                    Some(if_applied(before, current.get(&*rule.name), rule))
                }
                _ => None,
            };
        }
    }

    /// One lane for each network, or one for all if a rule moves between two.
    fn lanes(&mut self, before: &Networks, after: &Networks) -> Result<Vec<Lane<Call>>> {
        let edits = std::mem::take(&mut self.edits);
        let moves = edits.iter().any(|edit| {
matches!((&edit.old, &edit.new), (Some(old), Some(new)) if old.rule.network != new.rule.network)
});
        let lane_of = |network: &str| (!moves).then(|| network.to_owned());
        let mut grouped: BTreeMap<Option<String>, Vec<Edit>> = BTreeMap::new();
        for edit in edits {
            let first = edit.rules().next();
            let lane = first.and_then(|one| lane_of(&one.rule.network));
            grouped.entry(lane).or_default().push(edit);
        }
        let mut taken: HashSet<String> = self.live.rules.keys().cloned().collect();
        taken.extend(
            self.documents
                .iter()
                .map(|it| it.spec.link.name().to_owned()),
        );
        let mut lanes = Vec::new();
        for (lane, edits) in grouped {
            // The rest of a change may be safe only together with the part that cannot be made.
            let failed = (self.documents.iter().zip(&self.deltas)).find(|(document, delta)| {
                delta.is_err() && lane_of(document.spec.network.name()) == lane
            });
            let room = match failed {
                Some((document, _)) => Err(Error::failed(format!(
                    "not written, since the rules of a network change together and {} cannot",
                    document.spec.link.name()
                ))),
                None => self.room(&edits),
            };
            match room {
                Ok(room) => {
                    let batches = order(edits, before, after, &mut taken, room).into_iter();
                    let steps =
                        |batch: Vec<Edit>| batch.iter().map(|edit| self.step(edit, room)).collect();
                    lanes.push(batches.map(steps).collect::<Result<_>>()?);
                }
                Err(error) => {
                    for edit in edits {
                        if let delta @ Ok(_) = &mut self.deltas[edit.document] {
                            *delta = Err(error.clone());
                        }
                    }
                }
            }
        }
        Ok(lanes)
    }

    /// The quota is adjustable, so it is learnt of from refusals.
    fn room(&self, edits: &[Edit]) -> Result<Room> {
        let documents = || edits.iter().map(|edit| &self.documents[edit.document]);
        let refusals = documents().map(|document| {
            Vec::from_iter(document.retried.iter().filter(|error| is_quota(error)))
        });
        let frees_room = edits.iter().any(|edit| edit.old.is_some());
        let accepts_gap = documents().all(|document| document.spec.allow_gap);
        match refusals.max_by_key(Vec::len).unwrap_or_default().as_slice() {
            [] => Ok(Room::Enough),
            // Even with nothing left to remove, a delete beside the refused insert may have made room.
            [_] => Ok(Room::Tight),
            [_, _] if frees_room && accepts_gap => Ok(Room::None),
            [.., last] => {
                let error = (*last).clone().because(Cause::Failed);
                Err(if frees_room && !accepts_gap {
                    error.during("there is no hitless order within the rule quota, so the change stops here").hint(
                        "raise the quota, or accept a moment of wrong verdicts with `allow_gap: true` on each rule that changes",
                    )
                } else {
                    error.hint("raise the project's quota of firewall rules, or delete some")
                })
            }
        }
    }

    fn step(&mut self, edit: &Edit, room: Room) -> Result<Step<Call>> {
        let spec = &self.documents[edit.document].spec;
        let mut target = link(&spec.project, edit.name())?;
        let (intent, verb, method, body) = match (&edit.old, &edit.new) {
            (None, Some(new)) => {
                let body = new.rule.insert_body(&spec.project);
                target = target.parent();
                (Intent::Create, "create", Method::POST, Some(body))
            }
            (Some(old), Some(new)) => {
                let body = new.rule.patch_body(&old.rule);
                (Intent::Update, "update", Method::PATCH, Some(body))
            }
            (_, None) => (Intent::Delete, "delete", Method::DELETE, None),
        };
        let is_own = edit.name() == spec.link.name();
        if let Ok(delta) = &mut self.deltas[edit.document] {
            if let (Some(copy), false) = (&edit.new, is_own) {
                let label = format!("{} (temporary, deleted again at the end)", copy.rule.name);
                delta.diffs.push(Sides {
                    temporary: true,
                    ..sides(None, Some(&copy.rule)).labelled(label)
                });
            }
            let warning = "the quota leaves no hitless order, so `allow_gap` lets old rules go before new ones come";
            if room == Room::None && !delta.warnings.iter().any(|known| known == warning) {
                delta.warnings.push(warning.to_owned());
            }
        }
        Ok(Step {
            document: edit.document,
            intent: if is_own {
                intent
            } else {
                Intent::part(verb, [edit.name()])
            },
            write: Call::compute(method, target, body.map(Value::Object)),
        })
    }
}

/// What this one rule would change.
pub fn if_applied(before: &Networks, old: Option<&Modelled>, rule: &Rule) -> Traffic {
    let mut after = before.clone();
    after.swap(old, Some(&Modelled::new(rule.clone(), true)));
    let [before, after] = [before, &after].map(|rules| rules.ruleset(&rule.network));
    firewall::Change::between(&before, &after).traffic()
}
