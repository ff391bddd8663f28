//! What differs for one `azure.resource` document, and how ARM spells the write. No I/O.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{Live, Spec, Step, unmanaged};
use crate::azure::client::Found;
use crate::azure::dialect::{Arm, Purpose};
use crate::azure::id::Id;
use crate::azure::operation::Write;
use crate::azure::{document, error, export, secrets, state};
use crate::engine::{Delta, Document, Files, Intent, Lifecycle, Sides, Writes, decide};
use crate::error::{Error, Result};
use crate::load::State;
use crate::merge::{self, Merged, Path};
use crate::report::Action;

/// With the engine's limit on plans, these give another operation about two minutes to end.
const FIRST_PATIENCE: Duration = Duration::from_millis(250);
const MAX_PATIENCE: Duration = Duration::from_secs(30);

struct Planner<'a> {
    document: &'a Document<Spec>,
    spec: &'a Spec,
    id: &'a Id,
    live: &'a Live,
    files: &'a Files,
}

pub fn plan(
    document: &Document<Spec>,
    live: &Live,
    files: &Files,
) -> Result<(Delta, Writes<Step>)> {
    let spec = &*document.spec;
    let id = &spec.target.id;
    let planner = Planner {
        document,
        spec,
        id,
        live,
        files,
    };
    let resource = match &live.found {
        None => {
            let body = spec.definition.as_ref();
            let write = Write::post(live.url.clone(), body, spec.target.only_fetches(body));
            let step = Step {
                write,
                retried: None,
                patience: Duration::ZERO,
            };
            return Ok(planner
                .observe(None)
                .post(id.name(), body, &document.source, step));
        }
        // It has no DELETE of its own, and is deleted with its parent.
        Some(_) if document.retried.iter().any(is_not_allowed) => None,
        Some(Found::Resource(resource, _)) => Some(resource),
        Some(Found::Nothing(_)) => None,
    };
    let (mut delta, writes) = decide(document, resource, &planner)?;
    delta.warnings.extend_from_slice(&live.knowledge.doubts);
    Ok((delta, writes))
}

fn is_not_allowed(error: &Error) -> bool {
    error.status() == Some(405)
}

fn is_immutable(error: &Error) -> bool {
    error.code() == error::IMMUTABLE
}

impl Lifecycle for Planner<'_> {
    type Resource = Value;
    type Draft = Merged;
    type Write = Step;

    fn observe(&self, live: Option<&Value>) -> Delta {
        let chosen = self.spec.target.api_version.is_none() && self.id.provider().is_some();
        let note = || {
            format!(
                "api-version {} was chosen; pin it with `api_version`",
                self.live.api_version
            )
        };
        Delta {
            secret: self.live.knowledge.secret.clone(),
            notes: Vec::from_iter(chosen.then(note)),
            ..Delta::of(live.cloned().unwrap_or_default())
        }
    }

    fn describes(&self) -> bool {
        self.spec.definition.is_some()
    }

    fn compare(&self, live: Option<&Value>, delta: &mut Delta) -> Result<Merged> {
        let source = &self.document.source;
        let writes = self.document.state() == State::Present;
        let failed = (live.and_then(state::provisioning))
            .filter(|state| writes && state::has_failed(state) && !self.document.is_written());
        let resource = live.map(|live| match writes {
            true => document::live(&self.id.resource_type(), live.clone()),
            false => live.clone(),
        });
        let force = self.document.force_update || failed.is_some();
        let (mut merged, refusal) = self.merge(resource.as_ref(), force)?;
        document::drop_empty_identities(&mut merged.body);
        if let Some(live) = live.filter(|_| merged.write && !source.merge.omit.is_empty()) {
            self.show_omitted_children(live, &mut merged);
        }
        if let Some(state) = failed {
            let in_state = |state| json!({"properties": {"provisioningState": state}});
            merge::overlay(&mut merged.before, &in_state(state));
            merge::overlay(&mut merged.after, &in_state("Succeeded"));
            (delta.notes).push(format!(
                "its last operation ended {state}, so it is written again"
            ));
        }
        delta.show_merged(&merged);
        if self.document.wants_unwritten && live.is_some() {
            delta.findings.unwritten =
                unmanaged::unwritten(self.id, self.definition(), &merged, &source.merge);
        }
        delta.remedy = Some(
            "write it as Azure returns it, or list it under `write_only` if Azure never returns it, \
             or under `ignore` if Azure decides it"
                .into(),
        );
        if let Some(refusal) = refusal {
            (delta.immutable, delta.refused) = (Some(refusal.clone()), true);
        } else if let Some(live) =
            live.filter(|_| merged.changes.iter().any(|path| path.matches("location")))
        {
            let message = format!(
                "`location` cannot change in place: the resource is in {}",
                live["location"]
            );
            delta.immutable = Some(source.node.error("definition.location", message));
            delta.may_replace = !merged.unknown.under("location").is_empty();
        }
        Ok(merged)
    }

    fn create(&self, merged: Merged, delta: &mut Delta) -> Result<Writes<Step>> {
        delta.response = json!({"id": self.id.to_string(), "name": self.id.name()});
        delta.predict(&merged);
        delta.lacks = self.missing_parent().map(|parent| {
            Error::missing(format!("{parent} does not exist, and no file defines it"))
                .hint("correct the `group` or the `path`, or define it in these files")
        });
        let write = Write::put(self.live.url.clone(), merged.body, None);
        Ok(self.step(Intent::Create, write, None))
    }

    fn update(&self, live: &Value, merged: Merged, delta: &mut Delta) -> Result<Writes<Step>> {
        self.guard_children(&merged)?;
        delta.predict(&merged);
        // The create sent all of it, so a second PUT would change nothing.
        if self.document.has_sent(&Intent::Create) {
            delta.not_visible_yet = true;
            return Ok(Vec::new());
        }
        self.warn_of_dropped_secrets(&merged, delta);
        let may_replace = self.document.source.common.replace;
        let is_respelling = !merged.alike.is_empty()
            && merged.changes.iter().all(|it| merged.alike.contains(it))
            && !self.document.insists_on_replacing();
        if may_replace && !is_respelling {
            delta.replace_if_refused();
        }
        let outlives_refusal = may_replace || !merged.alike.is_empty();
        let etag = match &self.live.found {
            Some(Found::Resource(_, etag)) => etag.as_deref(),
            _ => None,
        };
        let write = Write::put(self.live.url.clone(), merged.body, Some(live)).or_if_match(etag);
        Ok(self.step(
            Intent::Update,
            write,
            outlives_refusal.then_some(is_immutable),
        ))
    }

    fn delete(&self, live: &Value, delta: &mut Delta) -> Result<Writes<Step>> {
        delta.show(Sides::new(
            merge::writable(live, &self.dialect(Purpose::Update)),
            Value::Null,
        ));
        let with_parent = self
            .parents()
            .any(|parent| self.files.surely_deleted.contains(&parent.key()));
        let write = Write::delete(self.live.url.clone());
        Ok(self.step(Intent::Delete, write, with_parent.then_some(is_not_allowed)))
    }

    fn undo(&self, live: Option<&Value>, delta: &mut Delta) -> Result<Value> {
        let mut document = export::address(self.id, &self.live.api_version);
        let Some(live) = live else {
            return Ok(document);
        };
        let (options, dialect) = (&self.document.source.merge, &self.dialect(Purpose::Update));
        let keys = if delta.action == Action::Update {
            let merged = self.compare(Some(live), &mut Delta::default())?;
            delta.undo.revert(&merged, options, dialect)
        } else {
            let old = export::definition(self.id, live, self.live.knowledge.schema.as_ref());
            delta.undo.losses.extend(old.omissions);
            merge::restore(&old.fields, delta.after(), options, dialect)
        };
        merge::overlay(&mut document, &keys);
        Ok(document)
    }
}

impl Planner<'_> {
    fn definition(&self) -> &Value {
        self.spec.definition.as_ref().unwrap_or(&Value::Null)
    }

    fn dialect(&self, purpose: Purpose) -> Arm<'_> {
        let schema = self.live.knowledge.schema.as_ref();
        Arm::new(self.id, self.definition(), schema, purpose)
    }

    /// The merge, and Azure's refusal if only a new resource can get past it.
    ///
    /// A refusal does not say which change is its cause, so the update is first tried without the respellings.
    fn merge(&self, live: Option<&Value>, force: bool) -> Result<(Merged, Option<&Error>)> {
        let Document {
            source, retried, ..
        } = self.document;
        let dialect = self.dialect(live.map_or(Purpose::Create, |_| Purpose::Update));
        let merge = |options: &merge::Options| {
            merge::merge(live, self.definition(), options, &dialect, force)
        };
        let refusals = Vec::from_iter(retried.iter().filter(|error| is_immutable(error)));
        let mut explained = 0;
        let fixed = |merged: &Merged| match refusals.is_empty() {
            true => Vec::from_iter(
                merged
                    .changes
                    .iter()
                    .filter(|it| it.matches("location"))
                    .cloned(),
            ),
            false => {
                explained = 1;
                merged.alike.clone()
            }
        };
        let options = self.document.remembering(&source.merge);
        let merged = match self.document.insists_on_replacing() {
            true => merge(&options),
            false => merge::sparing(&options, merge, fixed),
        };
        let merged = merged.map_err(|error| error.locate(&source.node))?;
        Ok((merged, refusals.get(explained).copied()))
    }

    /// A PUT deletes the children that it does not list, so the diff must not hide those that `omit` leaves out.
    fn show_omitted_children(&self, live: &Value, merged: &mut Merged) {
        let (own, whole) = (
            format!("{}/", self.id.key()),
            merge::writable(live, &self.dialect(Purpose::Update)),
        );
        let is_child = |item: &Value| {
            item["id"]
                .as_str()
                .is_some_and(|id| id.to_lowercase().starts_with(&own))
        };
        for (list, _) in inline_items(&whole).filter(|(_, item)| is_child(item)) {
            if merged.before["properties"][list].is_null() {
                let children = json!({"properties": {list: whole["properties"][list]}});
                merge::overlay(&mut merged.before, &children);
            }
        }
    }

    fn warn_of_dropped_secrets(&self, merged: &Merged, delta: &mut Delta) {
        let Some(schema) = &self.live.knowledge.schema else {
            return;
        };
        let omitted = &self.document.source.merge.omit;
        let mut paths = secrets::left_out(&self.id.resource_type(), &merged.body, schema);
        paths.retain(|path| !omitted.iter().any(|pattern| path.matches(pattern)));
        if !paths.is_empty() {
            delta.warnings.push(format!(
                "the update is sent without the secret {}, which Azure does not return and may then clear; \
                 write it in the definition, or list it under `omit` if it is not set",
                Path::join(&paths)
            ));
        }
    }

    fn step(
        &self,
        intent: Intent,
        write: Write,
        retried: Option<fn(&Error) -> bool>,
    ) -> Writes<Step> {
        let write = write.confidential(self.live.knowledge.is_confidential());
        let doublings = self.document.retried.len().min(8);
        let patience = (FIRST_PATIENCE * (1 << doublings)).min(MAX_PATIENCE);
        vec![(
            intent,
            Step {
                write,
                retried,
                patience,
            },
        )]
    }

    fn parents(&self) -> impl Iterator<Item = Id> {
        std::iter::successors(self.id.parent(), Id::parent)
    }

    /// A purge must not take a child that another document defines: each run would delete it and make it again.
    fn guard_children(&self, merged: &Merged) -> Result<()> {
        let children = |document: &Value| -> HashSet<String> {
            let ids = inline_items(document).filter_map(|(_, item)| item["id"].as_str());
            ids.map(str::to_lowercase).collect()
        };
        let (own, kept) = (format!("{}/", self.id.key()), children(&merged.after));
        let is_lost = |child: &String| {
            child.starts_with(&own) && self.files.defined.contains(child) && !kept.contains(child)
        };
        let source = &self.document.source;
        match children(&merged.before).into_iter().filter(is_lost).min() {
            Some(child) if source.merge.merge => {
                let message = format!("this would remove {child}, which another document defines");
                let error = source.node.error("lists", message);
                Err(error.hint("name it in this list too, or stop purging the list"))
            }
            _ => Ok(()),
        }
    }

    fn missing_parent(&self) -> Option<Id> {
        let Some(Found::Nothing(absence)) = &self.live.found else {
            return None;
        };
        let is_defined = |id: &Id| self.files.defined.contains(&id.key());
        match absence.code() {
            "ResourceGroupNotFound" => self
                .parents()
                .find(Id::is_group)
                .filter(|group| !is_defined(group)),
            "ParentResourceNotFound"
                if !self.parents().any(|id| !id.is_group() && is_defined(&id)) =>
            {
                self.id.parent()
            }
            _ => None,
        }
    }
}

/// The items of the lists in a resource's `properties`, where ARM shows some of its children, with each list's name.
pub(super) fn inline_items(resource: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let fields = resource["properties"]
        .as_object()
        .into_iter()
        .flat_map(Map::iter);
    fields.flat_map(|(name, list)| {
        list.as_array()
            .into_iter()
            .flatten()
            .map(move |item| (name, item))
    })
}
