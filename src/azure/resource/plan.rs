//! Decides what one `azure.resource` document needs. No I/O.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{Live, Spec, Step};
use crate::azure::client::Found;
use crate::azure::dialect::Arm;
use crate::azure::id::Id;
use crate::azure::operation::Write;
use crate::azure::{document, error, state};
use crate::engine::{Change, Document, Files, Sides};
use crate::error::{Error, Result};
use crate::load::{State, UNKNOWN};
use crate::merge::{self, Merged};
use crate::report::Action;

const CREATE: &str = "create";
const UPDATE: &str = "update";
const DELETE: &str = "delete";
const MOST_NAMED: usize = 20;

struct Planner<'a> {
    document: &'a Document<Spec>,
    spec: &'a Spec,
    id: &'a Id,
    live: &'a Live,
    files: &'a Files,
    change: Change,
    steps: Vec<(String, Step)>,
}

pub fn plan(
    document: &Document<Spec>,
    live: &Live,
    files: &Files,
) -> Result<(Change, Vec<(String, Step)>)> {
    let spec = &*document.spec;
    let id = &spec.target.id;
    let change = Change {
        secret: spec.secret.clone(),
        ..Change::default()
    };
    let mut planner = Planner {
        document,
        spec,
        id,
        live,
        files,
        change,
        steps: Vec::new(),
    };
    if spec.target.api_version.is_none() && id.provider().is_some() {
        planner.change.notes.push(format!(
            "api-version {} was chosen; pin it with `api_version`",
            live.api_version
        ));
    }
    let (resource, etag) = match &live.found {
        Some(Found::Resource(resource, etag)) => (Some(resource), etag.as_deref()),
        _ => (None, None),
    };
    planner.change.response = resource.cloned().unwrap_or_default();
    match (spec.state, resource) {
        (State::SpecialPost, _) => planner.post(),
        (State::Check, _) => planner.compare(resource)?,
        (State::Absent, None) => {}
        (State::Absent, Some(resource)) => planner.delete(resource)?,
        (State::Present, None) => planner.create()?,
        (State::Present, Some(resource)) => planner.update(resource, etag)?,
    }
    Ok((planner.change, planner.steps))
}

impl Planner<'_> {
    fn post(&mut self) {
        let body = self.spec.definition.as_ref();
        self.change.action = Action::Post;
        self.change
            .diffs
            .extend(body.map(|body| Sides::new(Value::Null, body.clone())));
        let write = Write::post(
            self.live.url.clone(),
            body,
            self.spec.target.only_fetches(body),
        );
        self.steps.push((
            self.id.name().to_owned(),
            Step {
                write,
                replaceable: false,
            },
        ));
    }

    fn compare(&mut self, resource: Option<&Value>) -> Result<()> {
        self.change.action = Action::Read;
        if self.spec.definition.is_some() {
            let merged = self.merge(resource, false)?;
            self.change.diffs.extend(
                merged
                    .write
                    .then(|| Sides::new(merged.before, merged.after)),
            );
        }
        Ok(())
    }

    fn delete(&mut self, resource: &Value) -> Result<()> {
        self.change.action = Action::Delete;
        self.change
            .diffs
            .push(Sides::new(self.shown(resource), Value::Null));
        self.guard_contents()?;
        self.step(DELETE, Write::delete(self.live.url.clone()));
        Ok(())
    }

    fn create(&mut self) -> Result<()> {
        let merged = self.merge(None, false)?;
        let mut response = json!({"id": self.id.to_string(), "name": self.id.name()});
        overlay(&mut response, &merged.after);
        self.change.action = Action::Create;
        self.change.response = response;
        self.change
            .diffs
            .push(Sides::new(Value::Null, merged.after));
        self.warn_of_missing_parent();
        self.step(CREATE, Write::put(self.live.url.clone(), merged.body, None));
        Ok(())
    }

    fn update(&mut self, resource: &Value, etag: Option<&str>) -> Result<()> {
        let written = [CREATE, UPDATE]
            .into_iter()
            .find(|intent| self.document.done.iter().any(|(done, _)| done == intent));
        let failed = state::provisioning(resource)
            .filter(|state| state::has_failed(state) && written.is_none());
        let mut merged = self.merge(
            Some(resource),
            self.document.force_update || failed.is_some(),
        )?;
        if !merged.write {
            return Ok(());
        }
        let is_known = |location: &str| !location.contains(UNKNOWN);
        let moves = merged.changes.iter().any(|path| path.matches("location"))
            && merged.after["location"].as_str().is_none_or(is_known);
        let refused = self
            .document
            .setbacks
            .iter()
            .any(|setback| setback.code() == error::IMMUTABLE);
        if written.is_none() && (moves || refused) {
            return self.replace(resource);
        }

        self.guard_children(&merged)?;
        overlay(&mut self.change.response, &merged.after);
        if let Some(state) = failed {
            overlay(
                &mut merged.before,
                &json!({"properties": {"provisioningState": state}}),
            );
            overlay(
                &mut merged.after,
                &json!({"properties": {"provisioningState": "Succeeded"}}),
            );
            self.change.notes.push(format!(
                "its last operation ended {state}, so it is written again"
            ));
        }
        self.change.action = Action::Update;
        self.change.diffs.extend(
            (merged.before != merged.after).then(|| Sides::new(merged.before, merged.after)),
        );
        self.change.fields = merged.changes.iter().map(ToString::to_string).collect();
        self.change.remedy = Some(
            "write it as Azure returns it, or list it under `write_only` if Azure never returns it, \
             or under `ignore` if Azure decides it"
                .into(),
        );
        // Under the first write's intent, a difference that remains is reported and not written again.
        let write =
            Write::put(self.live.url.clone(), merged.body, Some(resource)).or_if_match(etag);
        self.step(written.unwrap_or(UPDATE), write);
        Ok(())
    }

    fn replace(&mut self, resource: &Value) -> Result<()> {
        let source = &self.document.source;
        if !source.common.replace {
            let message = format!(
                "`location` cannot change in place: the resource is in {}",
                resource["location"]
            );
            let hint = "keep the live location, or allow delete and re-create with `replace: true`";
            return Err(source.node.error("definition.location", message).hint(hint));
        }
        if source.common.force_async {
            let message = "a replacement must wait for its delete, so it cannot be `force_async`";
            return Err(source
                .node
                .error("force_async", message)
                .hint("remove `force_async` for this change"));
        }
        self.delete(resource)?;
        self.create()?;
        // One diff from the old to the new, in place of the two.
        let after = self.change.diffs.pop().map(|sides| sides.after);
        if let Some((sides, after)) = self.change.diffs.first_mut().zip(after) {
            sides.after = after;
        }
        self.change.action = Action::Replace;
        Ok(())
    }

    fn merge(&mut self, resource: Option<&Value>, force: bool) -> Result<Merged> {
        let resource = resource.map(|resource| match self.spec.state {
            State::Present => document::live(&self.id.resource_type(), resource.clone()),
            _ => resource.clone(),
        });
        let empty = Value::Object(Map::new());
        let definition = self.spec.definition.as_ref().unwrap_or(&empty);
        let mut merged = merge::merge(
            resource.as_ref(),
            definition,
            &self.spec.options,
            &Arm::of(self.id),
            force,
        )
        .map_err(|error| error.locate(&self.document.source.node))?;
        document::drop_empty_identities(&mut merged.body);
        self.change.notes.append(&mut merged.notes);
        self.change.warnings.clone_from(&merged.warnings);
        Ok(merged)
    }

    fn shown(&self, resource: &Value) -> Value {
        merge::writable(resource, &Arm::of(self.id))
    }

    fn step(&mut self, intent: &str, write: Write) {
        let replaceable = intent == UPDATE && self.document.source.common.replace;
        let write = write.confidential(!self.change.secret.is_empty());
        self.steps
            .push((intent.to_owned(), Step { write, replaceable }));
    }

    /// Deleting a group deletes all that it holds, so that is shown, and needs consent.
    fn guard_contents(&mut self) -> Result<()> {
        let is_deleted = |id: &str| {
            let upwards = std::iter::successors(Id::parse(id).ok(), Id::parent);
            upwards
                .take_while(|id| !id.is_group())
                .any(|id| self.files.deleted.contains(&id.key()))
        };
        let id_of = |item: &Value| {
            item["id"]
                .as_str()
                .unwrap_or("a resource without an id")
                .to_owned()
        };
        let others: Vec<_> = self
            .live
            .contents
            .iter()
            .filter(|item| !is_deleted(&id_of(item)))
            .collect();
        if others.is_empty() || self.spec.cascade || self.files.cascade {
            let sides = |item: &&Value| Sides {
                label: Some(id_of(item)),
                ..Sides::new(json!({"type": item["type"]}), Value::Null)
            };
            self.change.diffs.extend(others.iter().map(sides));
            return Ok(());
        }
        let mut named: Vec<_> = others
            .iter()
            .take(MOST_NAMED)
            .map(|item| id_of(item))
            .collect();
        named.extend(
            (others.len() > MOST_NAMED).then(|| format!("and {} more", others.len() - MOST_NAMED)),
        );
        let message = format!(
            "the group {} holds resources that the files do not delete: {}",
            self.id.name(),
            named.join(", ")
        );
        Err(Error::input(message)
            .at(&self.document.source.node.place)
            .hint("to delete them with it, set `cascade: true` or pass --cascade"))
    }

    /// A purge must not take a child that another document defines: each run would delete it and make it again.
    fn guard_children(&self, merged: &Merged) -> Result<()> {
        let children = |document: &Value| -> HashSet<String> {
            let lists = document["properties"]
                .as_object()
                .into_iter()
                .flat_map(Map::values);
            let items = lists.filter_map(Value::as_array).flatten();
            items
                .filter_map(|item| item["id"].as_str())
                .map(str::to_lowercase)
                .collect()
        };
        let (own, kept) = (format!("{}/", self.id.key()), children(&merged.after));
        let is_lost = |child: &String| {
            child.starts_with(&own) && self.files.defined.contains(child) && !kept.contains(child)
        };
        match children(&merged.before).into_iter().filter(is_lost).min() {
            Some(child) if self.spec.options.merge => Err(self
                .document
                .source
                .node
                .error(
                    "lists",
                    format!("this would remove {child}, which another document defines"),
                )
                .hint("name it in this list too, or stop purging the list")),
            _ => Ok(()),
        }
    }

    fn warn_of_missing_parent(&mut self) {
        let Some(Found::Nothing(absence)) = &self.live.found else {
            return;
        };
        let mut parents = std::iter::successors(self.id.parent(), Id::parent);
        let is_defined = |id: &Id| self.files.defined.contains(&id.key());
        let missing = match absence.code() {
            "ResourceGroupNotFound" => parents
                .find(Id::is_group)
                .filter(|group| !is_defined(group)),
            "ParentResourceNotFound" if !parents.any(|id| !id.is_group() && is_defined(&id)) => {
                self.id.parent()
            }
            _ => None,
        };
        let warning =
            |id| format!("{id} does not exist and no file defines it, so this create will fail");
        self.change.warnings.extend(missing.map(warning));
    }
}

/// Lays `top` over `base`, map by map.
fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.iter()
                .for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, top) => *base = top.clone(),
    }
}
