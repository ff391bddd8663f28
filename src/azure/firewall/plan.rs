//! From one document and its live group to a diff and at most one PUT.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::group::{self, Group};
use super::keys::Spec;
use super::live::{Home, Live};
use super::resource_group;
use super::rule::{Rule, ruleset};
use crate::azure::operation::Write;
use crate::azure::{spelling, state};
use crate::engine::stack::UniqueId;
use crate::engine::{Delta, Document, Files, Intent, Lifecycle, Sides, Writes, decide};
use crate::error::{Error, Result};
use crate::firewall::{self, Expectation};
use crate::load::{State, UnknownPaths};
use crate::merge::{self, Findings, Memory, Path, Unwritten};
use crate::placeholder::UNKNOWN;
use crate::report::Traffic;

pub fn plan(
    document: &Document<Spec>,
    live: &Live,
    files: &Files,
) -> Result<(Delta, Writes<Write>)> {
    let found = live.of(&document.spec)?.filter(|_| !document.recreated);
    let planner = Planner {
        document,
        live,
        files,
        found: found.as_ref(),
    };
    decide(document, found.as_ref(), &planner)
}

struct Planner<'a> {
    document: &'a Document<Spec>,
    live: &'a Live,
    files: &'a Files,
    found: Option<&'a Value>,
}

impl Planner<'_> {
    fn body(&self, group: &Group, delta: &mut Delta) -> Value {
        let mut named = group.rules.iter().flat_map(Rule::application_groups);
        delta.lacks = named
            .find(|id| self.live.missing.contains(&id.to_lowercase()))
            .map(|id| {
                Error::missing(format!(
                    "the application security group {id} does not exist, and no file defines it"
                ))
                .hint("correct its name, or define it as an azure.resource")
            });
        group.send(self.found.unwrap_or(&Value::Null))
    }
}

impl Lifecycle for Planner<'_> {
    const CARRIES_OVER: bool = true;

    type Resource = Value;
    /// With whether its location is known.
    type Draft = (Group, bool);
    type Write = Write;

    fn observe(&self, found: Option<&Value>) -> Delta {
        let is_wanted = self.document.wants_response || self.document.state() == State::Absent;
        Delta {
            warnings: self.document.spec.warnings.clone(),
            unique_id: (found.and_then(|it| it.pointer("/properties/resourceGuid")))
                .map(|guid| UniqueId("resourceGuid".into(), merge::checksum(guid))),
            ..Delta::of(found.filter(|_| is_wanted).cloned().unwrap_or_default())
        }
    }

    fn compare(&self, found: Option<&Value>, delta: &mut Delta) -> Result<Self::Draft> {
        let Document { spec, source, .. } = self.document;
        let only_reads = self.document.state() == State::Check;
        let (before, empty) = (found.map(Group::read).transpose()?, Group::default());
        let old = before.as_ref().unwrap_or(&empty);
        let location = location(self.document, before.as_ref(), &self.live.home, self.files)?;
        let is_located = location.is_some();
        let kept = self
            .document
            .memory
            .as_ref()
            .map(|it| without_departed(it, spec, old, &mut delta.findings));
        let kept = kept.as_ref().unwrap_or(old);
        let after = Group {
            location: location.unwrap_or_else(|| UNKNOWN.to_owned()),
            tags: tags(spec, &kept.tags),
            rules: rules(self.document, &kept.rules, delta)?,
        };
        if self.files.wants_outlook {
            delta.wanted = Some(std::sync::Arc::new(after.clone()));
        }
        if !spec.expect.is_empty() {
            let result = if only_reads { old } else { &after };
            Expectation::check_all(&spec.expect, &ruleset(&spec.id, &result.rules))?;
        }
        let describes = !only_reads || source.has_any(&["rules", "tags", "location"]);
        if describes && before.as_ref() != Some(&after) {
            show(spec, [before.as_ref(), Some(&after)], delta);
            if let Some(sides) = delta.diffs.first_mut().filter(|_| !is_located) {
                sides.unknown_paths = UnknownPaths::at(&["location"]);
            }
        }
        if before.is_some() && old.location != after.location {
            let message = format!(
                "`location` cannot change in place; the live group is in {}",
                old.location
            );
            delta.immutable = Some(source.node.error("location", message));
        }
        if !only_reads
            && found
                .and_then(state::provisioning)
                .is_some_and(state::has_failed)
        {
            delta.differs = true;
            delta.fields.push("provisioningState".into());
            delta
                .warnings
                .push("its last operation failed, so it is written again".into());
        }
        delta.differs |= self.document.force_update;
        Ok((after, is_located))
    }

    fn create(&self, (group, is_located): Self::Draft, delta: &mut Delta) -> Result<Writes<Write>> {
        let (spec, body) = (&self.document.spec, self.body(&group, delta));
        delta.response = json!({"id": spec.id.to_string(), "name": spec.id.name()});
        merge::overlay(&mut delta.response, &body);
        if !is_located {
            delta.will_learn(&["location"]);
        }
        Ok(vec![(
            Intent::Create,
            Write::put(spec.url.clone(), body, None),
        )])
    }

    fn update(
        &self,
        found: &Value,
        (group, _): Self::Draft,
        delta: &mut Delta,
    ) -> Result<Writes<Write>> {
        let body = self.body(&group, delta);
        if let Some(response) = delta.response.as_object_mut() {
            response.insert("tags".into(), body["tags"].clone());
        }
        Ok(vec![(
            Intent::Update,
            Write::put(self.document.spec.url.clone(), body, Some(found)),
        )])
    }

    fn delete(&self, found: &Value, delta: &mut Delta) -> Result<Writes<Write>> {
        let Document { spec, source, .. } = self.document;
        // Only a group that filters nothing can be deleted, so replacing one leaves no gap.
        let users = group::attachments(found);
        if self.document.state() == State::Present && !users.is_empty() {
            let error = source.node.error(
                "location",
                "`location` cannot change in place, and the group is in use",
            );
            return Err(error.hint(format!(
                "to replace it, first detach it from {}",
                users.join(", ")
            )));
        }
        match Group::read(found) {
            Ok(before) => show(spec, [Some(&before), None], delta),
            Err(_) => delta.show(Sides::new(found.clone(), Value::Null)),
        }
        Ok(vec![(Intent::Delete, Write::delete(spec.url.clone()))])
    }

    fn undo(&self, found: Option<&Value>, delta: &mut Delta) -> Result<Value> {
        match found {
            Some(found) => Ok(delta.narrow(super::export(found)?, &["rules", "tags"])),
            None => Ok(super::address(&self.document.spec.id).into()),
        }
    }
}

/// Fills in the diff and the traffic. A group that does not exist counts as one with only the default rules.
fn show(spec: &Spec, groups: [Option<&Group>; 2], delta: &mut Delta) {
    let [old, new] = groups.map(|group| group.map(|group| group.show(&spec.id)).into());
    delta.show(Sides::of_rules(old, new));
    let [old, new] = groups.map(|group| group.map_or(&[][..], |group| &group.rules));
    (delta.differs, delta.traffic) = (true, Some(traffic(spec, old, new)));
}

pub fn traffic(spec: &Spec, old: &[Rule], new: &[Rule]) -> Traffic {
    firewall::Change::between(&ruleset(&spec.id, old), &ruleset(&spec.id, new)).traffic()
}

/// In the live spelling, if it is the live place. `None` if it is that of a resource group that is yet to be made.
fn location(
    document: &Document<Spec>,
    before: Option<&Group>,
    home: &Home,
    files: &Files,
) -> Result<Option<String>> {
    let written = document.spec.location.as_ref();
    if let Some(Group { location, .. }) = before {
        let other = written.filter(|written| !spelling::same_location(written, location));
        return Ok(Some(other.unwrap_or(location).clone()));
    }
    let group = resource_group(&document.spec.id);
    let is_coming = files.defined.contains(&group.key()) || document.state() == State::Check;
    match (home, written) {
        _ if document.recreated => Ok(written.cloned()),
        (Home::Missing, _) if !is_coming => {
            let error = Error::missing(format!(
                "the resource group {} does not exist",
                group.name()
            ));
            Err(error.hint("define it in these files, as an azure.resource with `path: \"\"`"))
        }
        (_, Some(location)) | (Home::At(location), None) => Ok(Some(location.clone())),
        (Home::Missing, None) => Ok(None),
        (Home::Unread, None) => {
            let error = Error::input(format!(
                "the location of resource group {} cannot be read",
                group.name()
            ));
            Err(error.hint("add `location`"))
        }
    }
}

/// The live group without the tags and rules that a stack wrote and the document no longer has.
fn without_departed(memory: &Memory, spec: &Spec, live: &Group, findings: &mut Findings) -> Group {
    let folded = |tags: &BTreeMap<String, String>| {
        tags.iter()
            .map(|(name, value)| (name.to_lowercase(), value.clone()))
            .collect()
    };
    let written = spec.tags.as_ref().map(folded).unwrap_or_default();
    let tags = memory.track_tags(&folded(&live.tags), &written, findings);
    let name = |rule: &Rule| format!("[name={}]", rule.name.0.to_lowercase());
    let written = spec.rules.iter().flatten().map(name);
    let rules = memory.track_names("rules", live.rules.iter().map(name), written, findings);
    let mut kept = live.clone();
    kept.tags
        .retain(|name, _| !tags.contains(&name.to_lowercase()));
    kept.rules.retain(|rule| !rules.contains(&name(rule)));
    kept
}

/// A tag's name has no letter case, and keeps the live one.
fn tags(spec: &Spec, live: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let Some(written) = &spec.tags else {
        return live.clone();
    };
    let mut tags = if spec.purge_tags {
        BTreeMap::new()
    } else {
        live.clone()
    };
    for (name, value) in written {
        let known = live
            .keys()
            .find(|known| spelling::same_but_case(known, name));
        tags.insert(known.unwrap_or(name).clone(), value.clone());
    }
    tags
}

fn note_unwritten<'a>(
    document: &Document<Spec>,
    rules: impl IntoIterator<Item = &'a Rule>,
    delta: &mut Delta,
) {
    let id = &document.spec.id;
    let item = |rule: &Rule| Unwritten {
        id: Some(rule.key(id)),
        ..Unwritten::new(Path::default().key("rules"), &["name"], rule.show(id))
    };
    if document.wants_unwritten {
        delta.findings.unwritten.extend(rules.into_iter().map(item));
    }
}

/// The written rules, and the live ones that stay beside them.
fn rules(document: &Document<Spec>, live: &[Rule], delta: &mut Delta) -> Result<Vec<Rule>> {
    let listed = |rules: &[&Rule]| Vec::from_iter(rules.iter().map(|rule| rule.label())).join(", ");
    let Some(written) = &document.spec.rules else {
        if !live.is_empty() {
            let live = listed(&Vec::from_iter(live));
            delta
                .notes
                .push(format!("`rules` is left out, so these stay: {live}"));
        }
        note_unwritten(document, live, delta);
        return Ok(live.to_vec());
    };
    let mut others: HashMap<String, &Rule> = (live.iter())
        .map(|rule| (rule.name.0.to_lowercase(), rule))
        .collect();
    let in_live_spelling = |rule: &Rule| match others.remove(&rule.name.0.to_lowercase()) {
        Some(was) if was == rule => was.clone(),
        Some(was) => Rule {
            name: was.name.clone(),
            ..rule.clone()
        },
        None => rule.clone(),
    };
    let mut rules: Vec<Rule> = written.iter().map(in_live_spelling).collect();
    if !document.spec.purge_rules && !others.is_empty() {
        let place = |rule: &Rule| (rule.direction, rule.priority);
        let mut foreign: Vec<&Rule> = others.into_values().collect();
        foreign.sort_by_key(|rule| place(rule));
        Error::all(written.iter().enumerate().filter_map(|(index, rule)| {
            let other = foreign.iter().find(|other| place(other) == place(rule))?;
            let message = format!(
                "rule {} has priority {}, and so has the live rule {}, which is not in this file",
                rule.name.0, rule.priority, other.name.0
            );
            let error = document
                .source
                .node
                .error(&format!("rules.{index}.priority"), message);
            Some(error.hint("choose another priority, or let `purge_rules` remove that rule"))
        }))?;
        let kept = listed(&foreign);
        delta
            .warnings
            .push(format!("`purge_rules` is off, so these stay: {kept}"));
        note_unwritten(document, foreign.iter().copied(), delta);
        rules.extend(foreign.into_iter().cloned());
    }
    group::sort(&mut rules);
    Ok(rules)
}
