//! From a project's documents and live rules to each document's change and the lanes of writes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use http::Method;
use serde_json::{Map, Value};

use super::keys::Spec;
use super::network::{Modelled, Networks};
use super::order::{Edit, Room, order};
use super::rule::Rule;
use super::{HIGHER_POLICIES, Live, is_quota, link};
use crate::engine::{Change, Document, Files, Lane, Plan, Sides, Step};
use crate::error::{Cause, Error, Result};
use crate::firewall::{self, Expectation, Ruleset};
use crate::gcp::Call;
use crate::load::State;
use crate::report::{Action, Traffic};

pub fn plan(documents: &[Document<Spec>], live: &Live, files: &Files) -> Plan<Call> {
    let mut planner = Planner {
        documents,
        live,
        files,
        changes: Vec::new(),
        edits: Vec::new(),
    };
    let lanes = planner.run().unwrap_or_else(|error| {
        planner.changes = documents.iter().map(|_| Err(error.clone())).collect();
        Vec::new()
    });
    Plan {
        changes: planner.changes,
        lanes,
    }
}

pub fn sides(before: Option<&Rule>, after: Option<&Rule>) -> Sides {
    let [before, after] = [before, after].map(|rule| rule.map(Rule::show).into());
    Sides {
        rules: true,
        ..Sides::new(before, after)
    }
}

struct Planner<'a> {
    documents: &'a [Document<Spec>],
    live: &'a Live,
    files: &'a Files,
    changes: Vec<Result<Change>>,
    edits: Vec<Edit>,
}

impl Planner<'_> {
    fn run(&mut self) -> Result<Vec<Lane<Call>>> {
        let rules = self.live.rules_beside(self.documents)?;
        for (index, document) in self.documents.iter().enumerate() {
            let change = self.compare(index, document, &rules);
            self.changes.push(change);
        }
        self.sweep(&rules)?;
        let is_asked = |(document, change): (&Document<Spec>, &Result<Change>)| {
            !document.spec.expect.is_empty()
                || change.as_ref().is_ok_and(|change| !change.diffs.is_empty())
        };
        if self.edits.is_empty() && !self.documents.iter().zip(&self.changes).any(is_asked) {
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

    /// One document against its own live rule.
    fn compare(
        &mut self,
        index: usize,
        document: &Document<Spec>,
        rules: &BTreeMap<&str, Rule>,
    ) -> Result<Change> {
        let (spec, name) = (&*document.spec, document.spec.link.name());
        let (old, new) = (rules.get(name), spec.rule.as_ref());
        let mut change = Change {
            response: self.live.rules.get(name).cloned().unwrap_or_default(),
            warnings: spec.warnings.clone(),
            ..Change::default()
        };
        let may_replace = document.source.common.replace && new.is_some();
        if let Some(old) = old.filter(|old| {
            old.network != spec.network.name() && !spec.in_any_network && !may_replace
        }) {
            let message = format!(
                "a rule named {name} exists in network {}, not {}",
                old.network,
                spec.network.name()
            );
            let hint = "names are unique in a project: choose another, correct `network`, or add `replace: true` to move the rule";
            return Err(document.source.node.error("network", message).hint(hint));
        }
        let only_reads = document.state() == State::Check;
        if old != new && (new.is_some() || !only_reads) {
            let sides = sides(old, new);
            let keys = [&sides.before, &sides.after]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(Map::keys);
            let fields = keys.filter(|key| sides.before.get(key) != sides.after.get(key));
            change.fields = Vec::from_iter(BTreeSet::from_iter(fields.cloned()));
            change.diffs.push(sides);
        }
        change.action = match (old, new) {
            _ if only_reads => Action::Read,
            (None, None) => Action::None,
            (Some(_), None) if document.state() == State::Absent => Action::Delete,
            (Some(_), None) => return Err(Error::input("the rule's values are not known yet")),
            (None, Some(new)) => {
                let mut response = new.insert_body(&spec.project);
                let own = spec.link.relative().join("/");
                response.insert(
                    "selfLink".into(),
                    format!("https://www.googleapis.com/compute/v1/{own}").into(),
                );
                change.response = response.into();
                Action::Create
            }
            (Some(old), Some(new)) if old == new && !document.force_update => Action::None,
            (Some(old), Some(new)) => {
                if old.names_targets() && !new.names_targets() {
                    change.warnings.push("the rule loses its targets, so it will apply to every machine in the network".into());
                }
                match new.fixed_difference(old) {
                    None => Action::Update,
                    Some(_) if may_replace => Action::Replace,
                    Some(key) => {
                        let what = if key == "direction" {
                            "`direction`"
                        } else {
                            "`allowed` or `denied`"
                        };
                        let error = document
                            .source
                            .node
                            .error(key, format!("a rule's {what} cannot change in place"));
                        return Err(
                            error.hint("add `replace: true`; a temporary rule bridges the change")
                        );
                    }
                }
            }
        };
        if !change.action.writes() {
            return Ok(change);
        }
        let network = &spec.network;
        if self.live.missing_networks.contains(network.name())
            && !self.files.defined.contains(&network.id())
            && new.is_some()
        {
            let error = Error::missing(format!(
                "project {} has no network {}",
                spec.project,
                network.name()
            ));
            let error = error.at(document.source.node.place_of(["network"]));
            return Err(error.hint("correct `network`, or define it as a gcp.network"));
        }
        self.edits.push(Edit {
            document: index,
            old: old.map(|old| Modelled::new(old.clone(), false)),
            new: new.map(|new| Modelled::new(new.clone(), true)),
        });
        Ok(change)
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
            let of_policy = rule
                .mark
                .policy
                .as_deref()
                .and_then(|policy| by_policy.get(&(&*rule.network, policy)));
            let Some(&index) = of_document.or(of_policy) else {
                continue;
            };
            let document = &self.documents[index];
            // With `--only`, a rule may be defined by a document that is not among these.
            let is_defined = |name: &str| {
                Ok::<_, Error>(
                    self.files
                        .defined
                        .contains(&link(&document.spec.project, name)?.id()),
                )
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
            if let Ok(change) = &mut self.changes[index] {
                change.diffs.push(Sides {
                    label: Some(label),
                    ..sides(Some(rule), None)
                });
                change.fields.push(format!("the removal of {}", rule.name));
                if change.action == Action::None {
                    let is_absent = document.state() == State::Absent;
                    change.action = if is_absent {
                        Action::Delete
                    } else {
                        Action::Update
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
        for (document, change) in self.documents.iter().zip(&mut self.changes) {
            let spec = &document.spec;
            if spec.expect.is_empty() || change.is_err() {
                continue;
            }
            let planned = match spec.rule.as_ref().or(rules.get(spec.link.name())) {
                Some(rule) => after.ruleset_for(rule),
                None => after.ruleset(spec.network.name()),
            };
            if let Err(error) = Expectation::check_all(&spec.expect, &planned) {
                *change = Err(error);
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
            if let (false, Ok(change)) = (ends.contains_key(network), &mut self.changes[index]) {
                change.notes.push(HIGHER_POLICIES.to_owned());
            }
            let (old, new) = ends
                .entry(network)
                .or_insert_with(|| (before.ruleset(network), after.ruleset(network)));
            let (share, part) = (
                shares.entry(index).or_default(),
                firewall::Change::decided_by(old, new, &rules),
            );
            share.opened.extend(part.opened);
            share.closed.extend(part.closed);
        }
        for (index, (document, change)) in self.documents.iter().zip(&mut self.changes).enumerate()
        {
            let Ok(change) = change else { continue };
            change.traffic = match (shares.get(&index), &document.spec.rule) {
                (Some(share), _) => Some(share.traffic()),
                (None, Some(rule)) if !change.diffs.is_empty() => {
                    Some(if_applied(before, current.get(&*rule.name), rule))
                }
                _ => None,
            };
        }
    }

    /// One lane for each network, or one for all if a rule moves between two.
    fn lanes(&mut self, before: &Networks, after: &Networks) -> Result<Vec<Lane<Call>>> {
        let edits = std::mem::take(&mut self.edits);
        let network_of = |one: &Modelled| one.rule.network.clone();
        let moves = edits
            .iter()
            .any(|edit| edit.rules().map(network_of).collect::<HashSet<_>>().len() > 1);
        let lane_of = |network: &str| {
            if moves {
                String::new()
            } else {
                network.to_owned()
            }
        };
        let mut grouped: BTreeMap<String, Vec<Edit>> = BTreeMap::new();
        for edit in edits {
            let lane = edit.rules().next().map(|one| lane_of(&one.rule.network));
            grouped
                .entry(lane.unwrap_or_default())
                .or_default()
                .push(edit);
        }
        let written = self
            .documents
            .iter()
            .map(|document| document.spec.link.name().to_owned());
        let mut taken: HashSet<String> = written.chain(self.live.rules.keys().cloned()).collect();
        let mut lanes = Vec::new();
        for (lane, edits) in grouped {
            // The rest of a change may be safe only together with the part that cannot be made.
            let failed = (self.documents.iter().zip(&self.changes)).find(|(document, change)| {
                change.is_err() && lane_of(document.spec.network.name()) == lane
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
                        if let change @ Ok(_) = &mut self.changes[edit.document] {
                            *change = Err(error.clone());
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
            Vec::from_iter(document.setbacks.iter().filter(|error| is_quota(error)))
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
        let target = link(&spec.project, edit.name())?;
        let (verb, method, target, body) = match (&edit.old, &edit.new) {
            (None, Some(new)) => (
                "create",
                Method::POST,
                target.parent(),
                Some(new.rule.insert_body(&spec.project)),
            ),
            (Some(old), Some(new)) => (
                "update",
                Method::PATCH,
                target,
                Some(new.rule.patch_body(&old.rule)),
            ),
            (_, None) => ("delete", Method::DELETE, target, None),
        };
        let is_own = edit.name() == spec.link.name();
        if let Ok(change) = &mut self.changes[edit.document] {
            if let (Some(copy), false) = (&edit.new, is_own) {
                change.diffs.push(Sides {
                    label: Some(format!(
                        "{} (temporary, deleted again at the end)",
                        copy.rule.name
                    )),
                    ..sides(None, Some(&copy.rule))
                });
            }
            let warning = "the quota leaves no hitless order, so `allow_gap` lets old rules go before new ones come";
            if room == Room::None && !change.warnings.iter().any(|known| known == warning) {
                change.warnings.push(warning.to_owned());
            }
        }
        Ok(Step {
            document: edit.document,
            intent: if is_own {
                verb.to_owned()
            } else {
                format!("{verb} {}", edit.name())
            },
            write: Call::compute(method, target, body.map(Value::Object)),
        })
    }
}

/// For `state: check`: what this one rule would change.
fn if_applied(before: &Networks, old: Option<&Modelled>, rule: &Rule) -> Traffic {
    let mut after = before.clone();
    after.swap(old, Some(&Modelled::new(rule.clone(), true)));
    firewall::Change::between(
        &before.ruleset(&rule.network),
        &after.ruleset(&rule.network),
    )
    .traffic()
}
