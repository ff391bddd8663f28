//! Plans the groups of one profile and region together.
//!
//! A rule can name a group only by its id, so new groups that name each other take two rounds: all are created, then
//! all get their rules.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::call::{Call, Write};
use super::group::Group;
use super::live::{Found, Live};
use super::permission::{Peer, Rules};
use super::removal::Removal;
use super::spec::{Managed, Spec, list_key};
use super::steps::{by_direction, unseen, update};
use super::view::Naming;
use super::wanted::{Neighbours, Wanted};
use crate::engine::{Change, Document, Files, Plan, Sides, Step};
use crate::error::{Cause, Error, Result};
use crate::firewall::{self, Direction};
use crate::load::State;
use crate::report::Action;

/// What a document is about, before the writes are chosen.
enum Subject<'a> {
    /// It does not exist, and is not to be made.
    Nothing,
    Keep(Option<&'a Group>, Box<Wanted>),
    Delete(&'a Group),
}

pub(super) fn plan(documents: &[Document<Spec>], live: &Live, files: &Files) -> Plan<Write> {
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

    let mut plan = Plan {
        changes: Vec::new(),
        lanes: Vec::new(),
    };
    let mut claimed = HashSet::new();
    for (index, (document, subject)) in documents.iter().zip(&subjects).enumerate() {
        let (group, planned) = match (subject, &removal) {
            (Err(error), _) => (None, Err(error.clone())),
            (Ok(Subject::Keep(before, wanted)), _) => {
                (*before, keep(document, live, *before, wanted, &mut claimed))
            }
            (Ok(Subject::Delete(group)), Some(removal)) => {
                (Some(*group), delete(document, live, group, removal))
            }
            _ => (None, nothing(document, live)),
        };
        let (change, calls) = match planned {
            Ok((change, calls)) => (Ok(change), calls),
            Err(error) => (Err(error.at(&document.source.node.place)), Vec::new()),
        };
        let step = |call: Call| Step {
            document: index,
            intent: call.intent(),
            write: Write {
                location: document.spec.location.clone(),
                group: group.map(|group| group.id.clone()).unwrap_or_default(),
                call,
            },
        };
        plan.changes.push(change);
        if !calls.is_empty() {
            plan.lanes
                .push(calls.into_iter().map(|call| vec![step(call)]).collect());
        }
    }
    plan
}

/// Only now can it be seen that two spellings of a VPC, or a name and an id, lead to one group.
fn find_all<'a>(documents: &'a [Document<Spec>], live: &'a Live) -> Vec<Result<Found<'a>>> {
    let mut defined = HashMap::new();
    let find = |document: &'a Document<Spec>| {
        let found = live.find(&document.spec)?;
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
    match found {
        Err(error) if error.cause() == Cause::Missing && !needed => Ok(Subject::Nothing),
        Err(error) => Err(error),
        Ok(Found { group: None, .. }) if !needed => Ok(Subject::Nothing),
        Ok(Found {
            group: Some(group), ..
        }) if document.state() == State::Absent => Ok(Subject::Delete(group)),
        Ok(found) => {
            let wanted = neighbours.wanted(&document.spec, found)?;
            Ok(Subject::Keep(found.group, Box::new(wanted)))
        }
    }
}

fn removal<'a>(
    documents: &'a [Document<Spec>],
    subjects: &'a [Result<Subject>],
    neighbours: &'a Neighbours,
) -> Option<Removal<'a>> {
    let (mut doomed, mut kept) = (Vec::new(), HashMap::new());
    for (document, subject) in documents.iter().zip(subjects) {
        match subject {
            Ok(Subject::Delete(group)) => doomed.push(*group),
            Ok(Subject::Keep(Some(group), wanted)) if document.state() == State::Present => {
                kept.insert(group.id.as_str(), &wanted.group);
            }
            _ => {}
        }
    }
    let location = &documents.first()?.spec.location;
    let Neighbours { live, files, .. } = neighbours;
    (!doomed.is_empty()).then(|| Removal::new(live, files, location, &doomed, kept))
}

type Planned = Result<(Change, Vec<Call>)>;

fn nothing(document: &Document<Spec>, live: &Live) -> Planned {
    let none = Group::default();
    Naming::new(live, &none, &[]).check(&document.spec.expect, &none.rules)?;
    let action = match document.state() {
        State::Check => Action::Read,
        _ => Action::None,
    };
    Ok((
        Change {
            action,
            ..Change::default()
        },
        Vec::new(),
    ))
}

fn delete(document: &Document<Spec>, live: &Live, group: &Group, removal: &Removal) -> Planned {
    let calls = match unseen(document, group) {
        Some(wait) => vec![wait],
        None => removal.calls(group)?,
    };
    let naming = Naming::new(live, group, &[]);
    let mut change = Change {
        action: Action::Delete,
        address: Some(group.id.clone()),
        response: group.response(),
        ..difference(&naming, Some(group), None)
    };
    // The first diff has shown all that is left after a cycle is cut.
    if !document.done.is_empty() {
        change.diffs.clear();
    }
    Ok((change, calls))
}

/// `claimed` holds the missing peers that an earlier document creates.
fn keep(
    document: &Document<Spec>,
    live: &Live,
    before: Option<&Group>,
    wanted: &Wanted,
    claimed: &mut HashSet<(String, String)>,
) -> Planned {
    let (spec, after) = (&*document.spec, &wanted.group);
    let only_reads = document.state() == State::Check;
    let naming = Naming::new(live, after, &spec.rules);
    let result = if only_reads { before } else { Some(after) };
    naming.check(
        &spec.expect,
        result.map_or(&Rules::new(), |group| &group.rules),
    )?;

    let fields = before.map(|before| differing(before, after));
    let differs = fields.as_ref().is_none_or(|fields| !fields.is_empty());
    let mut change = if differs {
        difference(&naming, before, Some(after))
    } else {
        Change::default()
    };
    change.action = match before {
        _ if only_reads => Action::Read,
        None => Action::Create,
        Some(_) if differs => Action::Update,
        Some(_) => Action::None,
    };
    change.fields = fields.unwrap_or_default();
    change.address = before.map(|group| group.id.clone());
    change.response = result.map_or(Value::Null, Group::response);
    change.warnings = warnings(spec, after, only_reads);
    if only_reads {
        return Ok((change, Vec::new()));
    }

    let has_ids = after
        .rules
        .keys()
        .all(|rule| !matches!(rule.peer, Peer::Named(_)));
    let inbound = || {
        by_direction(&after.rules, |rule, _| {
            has_ids && rule.direction == Direction::Inbound
        })
        .next()
    };
    let mut calls = Vec::from_iter(
        before
            .is_none()
            .then(|| create(after, inbound().unwrap_or_default())),
    );
    for peer in &wanted.new_peers {
        if claimed.insert((peer.vpc.clone(), peer.name.to_lowercase())) {
            calls.push(create(peer, Rules::new()));
            change.diffs.push(Sides {
                label: Some(format!("{}/{}", peer.vpc, peer.name)),
                ..sides(Value::Null, naming.side(peer))
            });
        }
    }
    if let Some(before) = before.filter(|_| has_ids) {
        match unseen(document, before) {
            Some(wait) => calls.push(wait),
            None if differs => calls.extend(update(document, &naming, before, after)),
            None => {}
        }
    }
    Ok((change, calls))
}

fn create(group: &Group, inbound: Rules) -> Call {
    Call::Create {
        vpc: group.vpc.clone(),
        name: group.name.clone(),
        description: group.description.clone(),
        tags: group.tags.clone(),
        inbound,
    }
}

fn differing(before: &Group, after: &Group) -> Vec<String> {
    let differs = |direction: &Direction| {
        let [old, new] = [before, after].map(|group| {
            let own = group
                .rules
                .iter()
                .filter(|(rule, _)| rule.direction == *direction);
            own.map(|(rule, detail)| (rule, &detail.description))
        });
        old.ne(new)
    };
    let lists = Direction::BOTH.into_iter().filter(differs).map(list_key);
    let tags = (before.tags != after.tags).then_some("tags");
    lists.chain(tags).map(str::to_owned).collect()
}

fn sides(before: Value, after: Value) -> Sides {
    Sides {
        rules: true,
        ..Sides::new(before, after)
    }
}

fn difference(naming: &Naming, before: Option<&Group>, after: Option<&Group>) -> Change {
    let side = |group: Option<&Group>| group.map_or(Value::Null, |group| naming.side(group));
    let ruleset =
        |group: Option<&Group>| naming.ruleset(group.map_or(&Rules::new(), |group| &group.rules));
    Change {
        diffs: vec![sides(side(before), side(after))],
        traffic: Some(firewall::Change::between(&ruleset(before), &ruleset(after)).traffic()),
        ..Change::default()
    }
}

/// A rule that stays without being written is a way in that the files do not show, so it is named on every run.
fn warnings(spec: &Spec, after: &Group, only_reads: bool) -> Vec<String> {
    let mut warnings = spec.warnings.clone();
    if spec
        .description
        .as_ref()
        .is_some_and(|text| text.trim() != after.description.trim())
    {
        warnings.push(format!(
            "the description stays {:?}, since EC2 cannot change a group's description",
            after.description
        ));
    }
    let foreign = by_direction(&after.rules, |rule, detail| {
        let is_expected = spec.managed(rule.direction) == Managed::Nothing
            && (only_reads || rule.is_all_outbound());
        detail.line.is_none() && !is_expected
    });
    for rules in foreign {
        let Some(direction) = rules.keys().next().map(|rule| rule.direction) else {
            continue;
        };
        let reason = match spec.managed(direction) {
            Managed::Nothing => format!("`{}` is left out", list_key(direction)),
            _ => format!("`purge_{}` is off", list_key(direction)),
        };
        let rules: Vec<String> = rules.keys().map(ToString::to_string).collect();
        warnings.push(format!(
            "{reason}, so these rules stay: {}",
            rules.join(", ")
        ));
    }
    warnings
}
