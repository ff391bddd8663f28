//! From one document and its live group to a diff and at most one PUT.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::group::{self, Group};
use super::keys::Spec;
use super::live::{Home, Live};
use super::resource_group;
use super::rule::{Rule, ruleset};
use crate::azure::operation::Write;
use crate::azure::{spelling, state};
use crate::engine::{Change, Document, Files, Sides};
use crate::error::{Error, Result};
use crate::firewall::{self, Expectation};
use crate::load::{State, UNKNOWN};
use crate::report::Action;

type Planned = (Change, Vec<(&'static str, Write)>);

pub fn sides(before: Value, after: Value) -> Sides {
    Sides {
        rules: true,
        ..Sides::new(before, after)
    }
}

pub fn plan(document: &Document<Spec>, live: &Live, files: &Files) -> Result<Planned> {
    let spec = &*document.spec;
    let found = live.of(spec)?;
    let found = found.as_ref();
    if document.state() == State::Absent {
        return Ok(found.map(|found| delete(spec, found)).unwrap_or_default());
    }
    let only_reads = document.state() == State::Check;
    let mut change = Change {
        action: if only_reads {
            Action::Read
        } else {
            Action::None
        },
        response: found
            .filter(|_| document.wants_response)
            .cloned()
            .unwrap_or_default(),
        warnings: spec.warnings.clone(),
        ..Change::default()
    };
    let before = found.map(Group::read).transpose()?;
    let empty = Group::default();
    let old = before.as_ref().unwrap_or(&empty);
    let after = Group {
        location: location(document, before.as_ref(), &live.home, files)?,
        tags: tags(spec, &old.tags),
        rules: rules(document, &old.rules, &mut change)?,
    };
    if !spec.expect.is_empty() {
        let result = if only_reads { old } else { &after };
        Expectation::check_all(&spec.expect, &ruleset(&spec.id, &result.rules))?;
    }
    let defines = spec.rules.is_some() || spec.tags.is_some() || spec.location.is_some();
    let differs = before.as_ref() != Some(&after) && (defines || !only_reads);
    if differs {
        describe(spec, before.as_ref(), Some(&after), &mut change);
    }
    let broken = found
        .and_then(state::provisioning)
        .is_some_and(state::has_failed);
    if only_reads || !(differs || broken || document.force_update) {
        return Ok((change, Vec::new()));
    }

    let body = after.send(found.unwrap_or(&Value::Null));
    let put = |body: &Value, guard| Write::put(spec.url.clone(), body.clone(), guard);
    let (action, writes) = match found {
        None => (Action::Create, vec![("create", put(&body, None))]),
        Some(found) if old.location != after.location => {
            may_replace(document, found, &old.location)?;
            let delete = Write::delete(spec.url.clone());
            (
                Action::Replace,
                vec![("delete", delete), ("create", put(&body, None))],
            )
        }
        Some(_) => (Action::Update, vec![("update", put(&body, found))]),
    };
    if broken {
        change.fields.push("provisioningState".into());
        change
            .warnings
            .push("its last operation failed, so it is written again".into());
    }
    if found.is_none() {
        let names = [
            ("id", spec.id.to_string()),
            ("name", spec.id.name().to_owned()),
        ];
        let mut response = Map::from_iter(names.map(|(key, text)| (key.to_owned(), text.into())));
        response.extend(body.as_object().cloned().unwrap_or_default());
        change.response = response.into();
    }
    change.action = action;
    Ok((change, writes))
}

fn delete(spec: &Spec, found: &Value) -> Planned {
    let mut change = Change {
        action: Action::Delete,
        response: found.clone(),
        ..Change::default()
    };
    match Group::read(found) {
        Ok(before) => describe(spec, Some(&before), None, &mut change),
        Err(_) => change.diffs.push(Sides::new(found.clone(), Value::Null)),
    }
    (change, vec![("delete", Write::delete(spec.url.clone()))])
}

/// Fills in the diff and the traffic. A group that does not exist counts as one with only the default rules.
fn describe(spec: &Spec, before: Option<&Group>, after: Option<&Group>, change: &mut Change) {
    let [old, new] = [before, after].map(|group| group.map(|group| group.show(&spec.id)).into());
    let differs = |field: &&str| Value::get(&old, *field) != Value::get(&new, *field);
    let fields = ["location", "tags", "rules"].into_iter().filter(differs);
    change.fields = fields.map(str::to_owned).collect();
    change.diffs.push(sides(old, new));
    let [old, new] =
        [before, after].map(|group| ruleset(&spec.id, group.map_or(&[], |group| &group.rules)));
    change.traffic = Some(firewall::Change::between(&old, &new).traffic());
}

/// In the live spelling, if it is the live place.
fn location(
    document: &Document<Spec>,
    before: Option<&Group>,
    home: &Home,
    files: &Files,
) -> Result<String> {
    let written = document.spec.location.as_ref();
    if let Some(Group { location, .. }) = before {
        let other = written.filter(|written| !spelling::same_location(written, location));
        return Ok(other.unwrap_or(location).clone());
    }
    let group = resource_group(&document.spec.id);
    let is_coming = files.defined.contains(&group.key()) || document.state() == State::Check;
    match (home, written) {
        (Home::Missing, _) if !is_coming => {
            let error = Error::missing(format!(
                "the resource group {} does not exist",
                group.name()
            ));
            Err(error.hint("define it in these files, as an azure.resource with `path: \"\"`"))
        }
        (_, Some(location)) | (Home::At(location), None) => Ok(location.clone()),
        (Home::Missing, None) => Ok(UNKNOWN.to_owned()),
        (Home::Unread, None) => {
            let error = Error::input(format!(
                "the location of resource group {} cannot be read",
                group.name()
            ));
            Err(error.hint("add `location`"))
        }
    }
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

/// The written rules, and the live ones that stay beside them.
fn rules(document: &Document<Spec>, live: &[Rule], change: &mut Change) -> Result<Vec<Rule>> {
    let listed = |rules: &[&Rule]| Vec::from_iter(rules.iter().map(|rule| rule.label())).join(", ");
    let Some(written) = &document.spec.rules else {
        if !live.is_empty() {
            let live = listed(&Vec::from_iter(live));
            change
                .notes
                .push(format!("`rules` is left out, so these stay: {live}"));
        }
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
        let mut foreign: Vec<&Rule> = others.into_values().collect();
        foreign.sort_by_key(|rule| (rule.direction, rule.priority));
        Error::all(written.iter().enumerate().filter_map(|(index, rule)| {
            let place = |rule: &Rule| (rule.direction, rule.priority);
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
        change
            .warnings
            .push(format!("`purge_rules` is off, so these stay: {kept}"));
        rules.extend(foreign.into_iter().cloned());
    }
    group::sort(&mut rules);
    Ok(rules)
}

/// Only a group that filters nothing can be deleted, so replacing one leaves no gap.
fn may_replace(document: &Document<Spec>, found: &Value, location: &str) -> Result<()> {
    let message = format!("`location` cannot change in place; the live group is in {location}");
    let error = document.source.node.error("location", message);
    let users = group::attachments(found);
    if !document.source.common.replace {
        Err(error.hint("add `replace: true` to delete the group and make it again"))
    } else if users.is_empty() {
        Ok(())
    } else {
        Err(error.hint(format!(
            "to replace it, first detach it from {}",
            users.join(", ")
        )))
    }
}
