//! Plans the groups of one profile and region together.
//!
//! A rule can name a group only by its id, so new groups that name each other take two rounds: all are created, then
//! all get their rules.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::SecurityGroup;
use super::call::{Call, Write};
use super::group::Group;
use super::live::{Found, Live};
use super::permission::{Peer, Rules};
use super::removal::Removal;
use super::spec::{Managed, Spec, list_key};
use super::steps::{self, by_direction, misses_a_write};
use super::view::Naming;
use super::wanted::{Neighbours, Wanted};
use crate::engine::{BatchPlan, Delta, Document, Files, Kind, Lifecycle, Sides, Writes, decide};
use crate::error::{Cause, Error, Result};
use crate::firewall::Direction;
use crate::load::State;

/// A document's group as it is, and as the document wants it.
#[derive(Default)]
struct Subject<'a> {
    group: Option<&'a Group>,
    wanted: Option<Wanted>,
}

pub(super) fn plan(documents: &[Document<Spec>], live: &Live, files: &Files) -> BatchPlan<Write> {
    let found = find_all(documents, live);
    let coming = documents
        .iter()
        .zip(&found)
        .filter_map(|(document, found)| {
            let (found, name) = (found.as_ref().ok()?, document.spec.name.as_str());
            let is_new = found.group.is_none() && document.state() == State::Present;
            is_new.then(|| ((found.vpc, name.to_lowercase()), name))
        });
    let neighbours = Neighbours {
        live,
        files,
        coming: coming.collect(),
    };
    let subjects: Vec<Result<Subject>> = (documents.iter().zip(found))
        .map(|(document, found)| subject(document, found, &neighbours))
        .collect();
    let removal = removal(documents, &subjects, &neighbours);
    let (claimed, no_group) = (RefCell::default(), Wanted::default());
    let plan = |(document, subject): (&Document<Spec>, &Result<Subject>)| {
        let Subject { group, wanted } = subject.as_ref().map_err(Error::clone)?;
        let planner = Planner {
            document,
            live,
            group: *group,
            wanted: wanted.as_ref().unwrap_or(&no_group),
            removal: removal.as_ref(),
            claimed: &claimed,
        };
        planner.check_expectations()?;
        let (mut delta, writes) = decide(document, *group, &planner)?;
        if let Some(wanted) = wanted.as_ref().filter(|_| files.wants_outlook) {
            delta.wanted = Some(Arc::new(wanted.group.clone()));
        }
        Ok((delta, writes))
    };
    documents.iter().zip(&subjects).map(plan).collect()
}

/// Only now can it be seen that two spellings of a VPC, or a name and an id, lead to one group.
fn find_all<'a>(documents: &'a [Document<Spec>], live: &'a Live) -> Vec<Result<Found<'a>>> {
    let mut defined = HashMap::new();
    let find = |document: &'a Document<Spec>| {
        let mut found = live.find(&document.spec)?;
        found.group.take_if(|_| document.recreated);
        if document.state() == State::Check {
            return Ok(found);
        }
        let name = found.group.map_or(&document.spec.name, |group| &group.name);
        let key = found
            .group
            .map_or_else(|| name.to_lowercase(), |group| group.id.clone());
        match defined.insert((found.vpc, key), &document.source.node.place) {
            Some(other) => Err(Error::input(format!(
                "the group `{name}` is also defined at {other}"
            ))
            .hint("keep one of the two documents")),
            None => Ok(found),
        }
    };
    documents.iter().map(find).collect()
}

fn subject<'a>(
    document: &Document<Spec>,
    found: Result<Found<'a>>,
    neighbours: &Neighbours,
) -> Result<Subject<'a>> {
    let needed = match document.state() {
        State::Absent => false,
        State::Check => document.spec.defines_something(),
        _ => true,
    };
    let found = match found {
        Err(error) if error.cause() == Cause::Missing && !needed => return Ok(Subject::default()),
        found => found?,
    };
    let group = found.group;
    let is_described = needed || (group.is_some() && document.state() == State::Check);
    let wanted =
        is_described.then(|| neighbours.wanted(&document.spec, found, document.memory.as_ref()));
    Ok(Subject {
        group,
        wanted: wanted.transpose()?,
    })
}

fn removal<'a>(
    documents: &'a [Document<Spec>],
    subjects: &'a [Result<Subject>],
    neighbours: &'a Neighbours,
) -> Option<Removal<'a>> {
    let (mut deleted, mut kept) = (Vec::new(), HashMap::new());
    for (document, subject) in documents.iter().zip(subjects) {
        let Ok(Subject { group, wanted }) = subject else {
            continue;
        };
        match (document.state(), group, wanted) {
            (State::Absent, Some(group), _) => deleted.push(*group),
            (State::Present, Some(group), Some(wanted)) => {
                kept.insert(group.id.as_str(), &wanted.group);
            }
            _ => {}
        }
    }
    let location = &documents.first()?.spec.location;
    let Neighbours { live, files, .. } = neighbours;
    (!deleted.is_empty()).then(|| Removal::new(live, files, location, &deleted, kept))
}

struct Planner<'a> {
    document: &'a Document<Spec>,
    live: &'a Live,
    group: Option<&'a Group>,
    wanted: &'a Wanted,
    removal: Option<&'a Removal<'a>>,
    /// The missing peers that an earlier document creates, by VPC and name.
    claimed: &'a RefCell<HashSet<(String, String)>>,
}

impl Planner<'_> {
    fn naming(&self) -> Naming<'_> {
        Naming::new(self.live, &self.wanted.group, &self.document.spec.rules)
    }

    fn check_expectations(&self) -> Result<()> {
        let none = Rules::new();
        let rules = match self.document.state() {
            State::Check => self.group.map_or(&none, |group| &group.rules),
            _ => &self.wanted.group.rules,
        };
        self.naming().check(&self.document.spec.expect, rules)
    }

    /// Whether every group that the wanted rules name exists.
    fn has_ids(&self) -> bool {
        let mut rules = self.wanted.group.rules.keys();
        rules.all(|rule| !matches!(rule.peer, Peer::Named(_)))
    }

    fn create_peers(&self, delta: &mut Delta) -> Vec<Call> {
        let mut calls = Vec::new();
        for peer in &self.wanted.new_peers {
            let key = (peer.vpc.clone(), peer.name.to_lowercase());
            if self.claimed.borrow_mut().insert(key) {
                calls.push(create(peer, Rules::new()));
                let sides = Sides::of_rules(Value::Null, self.naming().side(peer));
                let label = format!("{}/{}", peer.vpc, peer.name);
                delta.diffs.push(sides.labelled(label));
            }
        }
        calls
    }

    fn writes(&self, calls: impl IntoIterator<Item = Call>) -> Writes<Write> {
        let spec = &self.document.spec;
        let write = |call| Write {
            location: spec.location.clone(),
            group: self.group.map(|group| group.id.clone()).unwrap_or_default(),
            call,
        };
        calls
            .into_iter()
            .map(|call| (call.intent(&spec.name), write(call)))
            .collect()
    }
}

impl Lifecycle for Planner<'_> {
    type Resource = Group;
    type Draft = ();
    type Write = Write;

    fn observe(&self, live: Option<&Group>) -> Delta {
        live.map_or_else(Delta::default, |group| Delta {
            address: Some(group.id.clone()),
            aliases: vec![group.id.clone()],
            pinned_to: vec![group.vpc.clone()],
            not_visible_yet: misses_a_write(self.document, group),
            ..match self.document.wants_response {
                true => Delta::of(group.response()),
                false => Delta::default(),
            }
        })
    }

    fn describes(&self) -> bool {
        self.group.is_some() || self.document.spec.defines_something()
    }

    fn compare(&self, before: Option<&Group>, delta: &mut Delta) -> Result<()> {
        let after = &self.wanted.group;
        delta.warnings = warnings(self.document, after);
        delta.findings = self.wanted.findings.clone();
        if self.document.wants_unwritten {
            delta.findings.unwritten = self.naming().unwritten();
        }
        let fields = before.map(|before| differing(before, after));
        if fields.as_ref().is_none_or(|fields| !fields.is_empty()) {
            let initial = self.wanted.initial.as_ref();
            show(&self.naming(), [before, Some(after)], initial, delta);
            (delta.differs, delta.fields) = (true, fields.unwrap_or_default());
        }
        Ok(())
    }

    fn create(&self, (): (), delta: &mut Delta) -> Result<Writes<Write>> {
        let (group, has_ids) = (&self.wanted.group, self.has_ids());
        delta.response = group.response();
        delta.will_learn(&["group_id", "owner_id", "security_group_arn"]);
        let inbound = by_direction(&group.rules, |rule, _| {
            has_ids && rule.direction == Direction::Inbound
        })
        .next();
        let own = create(group, inbound.unwrap_or_default());
        Ok(self.writes([own].into_iter().chain(self.create_peers(delta))))
    }

    fn update(&self, before: &Group, (): (), delta: &mut Delta) -> Result<Writes<Write>> {
        let after = &self.wanted.group;
        delta.response = after.response();
        let mut calls = self.create_peers(delta);
        if self.has_ids() && !delta.not_visible_yet {
            calls.extend(steps::update(self.document, &self.naming(), before, after));
        }
        Ok(self.writes(calls))
    }

    fn delete(&self, group: &Group, delta: &mut Delta) -> Result<Writes<Write>> {
        let naming = Naming::new(self.live, group, &[]);
        show(&naming, [Some(group), None], None, delta);
        match self.removal.filter(|_| !delta.not_visible_yet) {
            Some(removal) => Ok(self.writes(removal.calls(group)?)),
            None => Ok(Vec::new()),
        }
    }

    fn undo(&self, live: Option<&Group>, delta: &mut Delta) -> Result<Value> {
        let location = &self.document.spec.location;
        let address = |group: &Group| {
            let keys = json!({"name": group.name, "vpc_id": group.vpc});
            location.document(SecurityGroup::NAME, keys)
        };
        for peer in &self.wanted.new_peers {
            let mut document = address(peer);
            document["state"] = "absent".into();
            let id = format!("{}/{}", peer.vpc, peer.name.to_lowercase());
            delta.undo.others.push((id, document));
        }
        let Some(group) = live else {
            return Ok(address(&self.wanted.group));
        };
        let keys = Naming::new(self.live, group, &[]).definition(&location.region);
        let mut keys = delta.narrow(keys, &["rules", "rules_egress", "tags"]);
        // A rule keeps its description unless the document says otherwise.
        for direction in Direction::BOTH {
            let gains_text = self.wanted.group.rules_of(direction).any(|(rule, new)| {
                let old = group.rules.get(rule);
                old.is_some_and(|old| old.description.is_empty()) && !new.description.is_empty()
            });
            let rules = keys.get_mut(list_key(direction)).filter(|_| gains_text);
            let rules = rules.and_then(Value::as_array_mut).into_iter().flatten();
            for rule in rules.filter(|rule| rule.get("rule_desc").is_none()) {
                rule["rule_desc"] = "".into();
            }
        }
        Ok(location.document(SecurityGroup::NAME, keys))
    }
}

fn create(group: &Group, inbound: Rules) -> Call {
    Call::Create(Box::new(Group {
        rules: inbound,
        ..group.clone()
    }))
}

fn differing(before: &Group, after: &Group) -> Vec<String> {
    let differs = |direction: &Direction| {
        let [old, new] = [before, after].map(|group| {
            let own = group.rules_of(*direction);
            own.map(|(rule, detail)| (rule, &detail.description))
        });
        old.ne(new)
    };
    let lists = Direction::BOTH.into_iter().filter(differs).map(list_key);
    let tags = (before.tags != after.tags).then_some("tags");
    lists.chain(tags).map(str::to_owned).collect()
}

fn show(naming: &Naming, groups: [Option<&Group>; 2], initial: Option<&Group>, delta: &mut Delta) {
    let side = |group: Option<&Group>| group.map_or(Value::Null, |group| naming.side(group));
    let [before, after] = groups.map(side);
    delta.diffs.push(Sides {
        defaults: side(initial),
        ..Sides::of_rules(before, after)
    });
    delta.traffic = Some(naming.traffic(groups));
}

/// A rule that stays without being written is a way in that the files do not show, so it is named on every run.
fn warnings(document: &Document<Spec>, after: &Group) -> Vec<String> {
    let (spec, only_reads) = (&document.spec, document.state() == State::Check);
    let mut warnings = spec.warnings.clone();
    if let Some(text) = &spec.description
        && text.trim() != after.description.trim()
    {
        warnings.push(format!(
            "the description stays {:?}, since EC2 cannot change a group's description",
            after.description
        ));
    }
    for direction in Direction::BOTH {
        let is_left_out = spec.managed(direction) == Managed::Nothing;
        let foreign = after.rules_of(direction).filter(|(rule, detail)| {
            let is_expected = is_left_out && (only_reads || rule.is_all_outbound());
            detail.line.is_none() && !is_expected
        });
        let rules = Vec::from_iter(foreign.map(|(rule, _)| rule.to_string())).join(", ");
        let reason = match list_key(direction) {
            _ if rules.is_empty() => continue,
            key if is_left_out => format!("`{key}` is left out"),
            key => format!("`purge_{key}` is off"),
        };
        warnings.push(format!("{reason}, so these rules stay: {rules}"));
    }
    warnings
}
