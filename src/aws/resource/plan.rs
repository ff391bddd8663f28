//! What differs for one Cloud Control resource, and the operations that change it. No I/O.

use std::sync::Arc;

use serde_json::{Value, json};

use super::control::Found;
use super::lists::keep_orders;
use super::lookup::{Desired, Lookup};
use super::schema::{Pointer, Schema};
use super::shape::one_or_many;
use super::write::{Operation, is_not_updatable};
use super::{choice, export, patch, unmanaged};
use crate::engine::{Delta, Document, Intent, Lifecycle, Sides, Writes, decide};
use crate::error::{Cause, Error, Result};
use crate::load::{More, State};
use crate::merge::{self, Dialect, MergeError, Merged, Options, Path};
use crate::report::Action;

/// What was read for one document.
pub(crate) struct Reading {
    pub(super) schema: Arc<Schema>,
    pub(super) desired: Desired,
    pub(super) found: Option<Found>,
    pub(super) warnings: Vec<String>,
}

struct Planner<'a, S> {
    document: &'a Document<S>,
    schema: &'a Schema,
    desired: &'a Desired,
}

pub(super) fn plan<S>(
    document: &Document<S>,
    reading: &Reading,
) -> Result<(Delta, Writes<Operation>)> {
    let planner = Planner {
        document,
        schema: &reading.schema.steered_by(&document.source.merge),
        desired: &reading.desired,
    };
    let (mut delta, writes) = decide(document, reading.found.as_ref(), &planner)?;
    delta.warnings.extend_from_slice(&reading.warnings);
    Ok((delta, writes))
}

impl<S> Lifecycle for Planner<'_, S> {
    type Resource = Found;
    type Draft = Merged;
    type Write = Operation;

    fn observe(&self, live: Option<&Found>) -> Delta {
        let schema = self.schema;
        let mut delta = Delta {
            secret: self.document.source.merge.secret.clone(),
            response_gains: More::Named(schema.shape().field_names().map(str::to_owned).collect()),
            ..Delta::default()
        };
        if let Some(found) = live {
            delta.address = Some(format!("{}/{}", schema.name, found.identifier));
            delta.response = found.properties.clone();
            delta.aliases = vec![found.identifier.clone()];
            delta.pinned_to = containers(schema, &found.properties);
        }
        if self.document.state() == State::Absent && self.desired.lookup == Lookup::Later {
            (delta.warnings)
                .push("what it is found by has no value, so it is taken not to exist".into());
        }
        delta
    }

    fn describes(&self) -> bool {
        self.desired.definition.is_some()
    }

    fn compare(&self, live: Option<&Found>, delta: &mut Delta) -> Result<Merged> {
        let source = &self.document.source;
        let mut definition = self.desired.definition.clone().unwrap_or_default();
        if let Some(found) = live {
            self.check_findable(found)?;
            self.keep_fixed_properties(found, &mut definition);
        }
        let properties = live.map(|found| &found.properties);
        let merged = self.merge(properties, &definition);
        let (merged, refused) = merged.map_err(|error| error.locate(&source.node))?;
        delta.show_merged(&merged);
        delta
            .warnings
            .extend(self.idle_maps(&Path::default(), &definition, &merged.after));
        delta.remedy = Some(
            "write the value as AWS returns it, or list the path under `ignore` or `write_only`"
                .into(),
        );
        if let Some(found) = live {
            for item in &mut delta.findings.unwritten {
                item.id = unmanaged::address_of(item, &self.schema.name, found);
            }
            delta.refused = refused;
            delta.cannot_change(self.fixed_changes(&merged, refused), |fields| {
                let message = format!("{} of {} cannot change in place", fields.join(", "), found.identifier);
                let hint = "add `replace: true` to delete the resource and create it again, or list the path under `ignore`";
                source.node.error(&format!("definition.{}", fields[0]), message).hint(hint)
            });
        }
        Ok(merged)
    }

    fn create(&self, merged: Merged, delta: &mut Delta) -> Result<Writes<Operation>> {
        let (schema, node) = (self.schema, &self.document.source.node);
        if let Some(reason) = &self.desired.unfindable {
            let error = match delta.address {
                None => reason.clone().during("it does not exist"),
                Some(_) => reason.clone(),
            };
            return Err(error.because(Cause::Missing).at(&node.place));
        }
        let missing: Vec<_> = (schema.required())
            .filter(|name| merged.body.get(name).is_none())
            .collect();
        if !missing.is_empty() {
            let message = format!("a new {} needs {}", schema.name, missing.join(" and "));
            return Err(node
                .error("definition", message)
                .hint("add that to the definition"));
        }
        delta.predict(&merged);
        let unique = !schema.invents_identifier()
            && (schema.identifier.iter()).all(|part| part.get(&merged.body).is_some());
        let mut state = merged.body;
        choice::drop_twins(&schema.shape(), &mut state);
        Ok(vec![(Intent::Create, Operation::Create { state, unique })])
    }

    fn update(
        &self,
        found: &Found,
        merged: Merged,
        delta: &mut Delta,
    ) -> Result<Writes<Operation>> {
        let before = merge::writable(&found.properties, self.schema);
        let forced = (self.desired.definition.as_ref()).filter(|_| self.document.force_update);
        let (schema, mut body, mut unsent) = (self.schema, merged.body.clone(), Vec::new());
        patch::drop_fixed(schema, &schema.shape(), &[], &mut body, &mut unsent);
        choice::drop_twins(&schema.shape(), &mut body);
        let patch = patch::between(schema, &[], [Some(&before), Some(&body)], forced);
        delta.differs = !merged.changes.is_empty() || !patch.is_empty();
        // The create sent all of it, so a patch would change nothing.
        delta.not_visible_yet = delta.differs && self.document.has_sent(&Intent::Create);
        if !delta.differs || delta.not_visible_yet {
            return Ok(Vec::new());
        }
        delta.predict(&merged);
        delta.notes.extend(self.unwritten_secrets(&merged.body));
        if !unsent.is_empty() {
            unsent.dedup();
            let fields = unsent.join(", ");
            delta.notes.push(format!(
                "left out of the update, since AWS takes it only in a create: {fields}"
            ));
        }
        let may_spare = !merged.alike.is_empty() && !self.document.insists_on_replacing();
        let is_all_spared = may_spare && merged.changes.iter().all(|it| merged.alike.contains(it));
        let may_replace = self.document.source.common.replace && !is_all_spared;
        if may_replace {
            delta.replace_if_refused();
        }
        let identifier = found.identifier.clone();
        Ok(vec![(
            Intent::Update,
            Operation::Update {
                identifier,
                patch,
                has_fallback: may_replace || may_spare,
            },
        )])
    }

    fn delete(&self, found: &Found, delta: &mut Delta) -> Result<Writes<Operation>> {
        delta.show(Sides::new(
            merge::writable(&found.properties, self.schema),
            Value::Null,
        ));
        let identifier = found.identifier.clone();
        Ok(vec![(Intent::Delete, Operation::Delete { identifier })])
    }

    /// The document still lacks its `kind` and its location.
    fn undo(&self, live: Option<&Found>, delta: &mut Delta) -> Result<Value> {
        let (schema, node) = (self.schema, &self.document.source.node);
        let mut document = json!({"type": schema.name});
        let written = self.desired.definition.clone().unwrap_or_default();
        let options = &self.options(&written);
        if let (Some(found), Action::Update) = (live, delta.action) {
            let merged = self.compare(live, &mut Delta::default())?;
            document["identifier"] = found.identifier.as_str().into();
            merge::overlay(&mut document, &delta.undo.revert(&merged, options, schema));
            return Ok(document);
        }
        let finder = ["identifier", "match"].map(|key| Some((key, node.get(key)?.to_json())));
        merge::overlay(&mut document, &finder.into_iter().flatten().collect());
        let Some(found) = live else {
            if node.get("identifier").is_none() {
                document["definition"] = self.desired.lookup.properties(schema, &written);
            }
            return Ok(document);
        };
        if let Some(reason) = &self.desired.unfindable {
            let loss = format!("it is not made again, since {}", reason.message());
            delta.undo.losses.push(loss);
            return Ok(Value::Null);
        }
        let old = export::definition(schema, found);
        delta.undo.losses.extend(old.omissions);
        let keys = merge::restore(&old.fields, delta.after(), options, schema);
        merge::overlay(&mut document, &keys);
        Ok(document)
    }
}

impl<S> Planner<'_, S> {
    fn options(&self, definition: &Value) -> Options {
        let mut options = Options {
            unknown: self.desired.unknown.clone(),
            ..self.document.remembering(&self.document.source.merge)
        };
        keep_orders(self.schema, &Path::default(), definition, &mut options);
        options
    }

    /// The merge, and whether AWS has refused to make its changes in place. A value that is only alike stays as it is
    /// if the schema calls it fixed, or once AWS has refused an update that held it.
    fn merge(
        &self,
        live: Option<&Value>,
        definition: &Value,
    ) -> Result<(Merged, bool), MergeError> {
        let (document, schema) = (self.document, self.schema);
        let merge = |options: &Options| {
            let mut merged =
                merge::merge(live, definition, options, schema, document.force_update)?;
            let resolved = merged
                .changes
                .iter()
                .filter(|path| is_latest(path, definition));
            merged.alike.extend(resolved.cloned());
            Ok(merged)
        };
        let options = self.options(definition);
        let refusals = (document.retried.iter())
            .filter(|error| is_not_updatable(error))
            .count();
        if document.insists_on_replacing() {
            return Ok((merge(&options)?, refusals > 0));
        }
        let mut has_spared = false;
        let merged = merge::sparing(&options, merge, |merged| {
            has_spared = refusals > 0;
            let is_fixed = |path: &&Path| schema.cannot_update(path);
            match has_spared {
                true => merged.alike.clone(),
                false => merged.changes.iter().filter(is_fixed).cloned().collect(),
            }
        })?;
        // What is left after the first refusal is worth an update of its own.
        Ok((merged, refusals > usize::from(has_spared)))
    }

    /// A warning for each `{}` that leaves a live map as it is, since it reads like an order to empty it.
    fn idle_maps(&self, path: &Path, written: &Value, after: &Value) -> Vec<String> {
        let (Some(written), Some(after)) = (written.as_object(), after.as_object()) else {
            return Vec::new();
        };
        let is_ignored = (self.document.source.merge.ignore.iter()).any(|it| path.matches(it));
        if is_ignored || self.schema.free_form(path) {
            return Vec::new();
        }
        if written.is_empty() && !after.is_empty() && !path.steps().is_empty() {
            let fields = Vec::from_iter(after.keys().map(String::as_str)).join(", ");
            return vec![format!(
                "{path} is `{{}}`, which keeps the live {fields}; to remove a field, write it as null"
            )];
        }
        let inner = |(key, value): (&String, _)| {
            Some(self.idle_maps(&path.key(key), value, after.get(key)?))
        };
        written.iter().filter_map(inner).flatten().collect()
    }

    /// AWS may respell what a resource is found by. Unnoticed, every run would then create another.
    fn check_findable(&self, found: &Found) -> Result<()> {
        match &self.desired.lookup {
            Lookup::Search { wanted, .. }
                if self.document.has_sent(&Intent::Create)
                    && !merge::matches(&found.properties, wanted, self.schema) =>
            {
                let message = format!(
                    "{} was created, but it does not read back with {wanted}, so the next run would create another",
                    found.identifier
                );
                let hint = format!(
                    "add `identifier: {}`, or a `match` that fits what `cloudbare get` shows",
                    json!(found.identifier)
                );
                Err(Error::failed(message).hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// With `merge: false`, a property that cannot change stays although it is not written.
    fn keep_fixed_properties(&self, found: &Found, definition: &mut Value) {
        if let (Value::Object(written), false) = (definition, self.document.source.merge.merge) {
            for (key, value) in found.properties.as_object().into_iter().flatten() {
                if self.schema.create_only.contains(&Pointer::top(key)) {
                    written.entry(key).or_insert_with(|| value.clone());
                }
            }
        }
    }

    /// The changed properties that need a new resource, each with whether its new value is known.
    fn fixed_changes(&self, merged: &Merged, refused: bool) -> Vec<(String, bool)> {
        let schema = self.schema;
        if !schema.updatable || refused {
            let is_known = |path: &Path| merged.unknown.below(path.keys()).is_empty();
            let field = |path: Path| (path.to_string(), is_known(&path));
            return merged.changed_fields().into_iter().map(field).collect();
        }
        let change = |pointer: &Pointer| {
            let keys = || pointer.0.iter().map(String::as_str);
            let is_hidden = schema.write_only.iter().any(|hidden| hidden.covers(keys()));
            let is_known = !pointer.overlaps(&merged.unknown);
            let differs = !is_known || pointer.all(&merged.before) != pointer.all(&merged.after);
            (differs && !is_hidden).then(|| (pointer.dotted(), is_known))
        };
        let mut fixed: Vec<_> = schema
            .create_only
            .iter()
            .chain(&schema.identifier)
            .filter_map(change)
            .collect();
        fixed.sort();
        fixed.dedup();
        fixed
    }

    fn unwritten_secrets(&self, body: &Value) -> Option<String> {
        let schema = self.schema;
        let at_risk = (schema.write_only.iter()).filter(|pointer| {
            !schema.create_only.contains(pointer) && pointer.all(body).is_empty()
        });
        let names: Vec<_> = at_risk.map(Pointer::dotted).collect();
        (!names.is_empty()).then(|| format!("AWS never returns these, so an update may reset any that is set and not written here: {}", names.join(", ")))
    }
}

/// Whether a version is written as `LATEST`, which reads back as a number. See go-to-k/cdk-real-drift:
/// tests/corpus/AWS__ECS__TaskSet.TaskSet.json.
fn is_latest(path: &Path, definition: &Value) -> bool {
    let written = definition.pointer(&String::from_iter(
        path.positions().map(|it| format!("/{it}")),
    ));
    path.field().ends_with("Version")
        && (written.and_then(Value::as_str)).is_some_and(|it| it.eq_ignore_ascii_case("latest"))
}

/// The identifiers of what a resource lies in for life: the ids among its create-only properties, and the other
/// parts of a compound identifier.
fn containers(schema: &Schema, properties: &Value) -> Vec<String> {
    let is_id = |pointer: &&Pointer| {
        ["Id", "Ids", "Arn"]
            .iter()
            .any(|end| pointer.dotted().ends_with(end))
    };
    let compound = schema
        .identifier
        .iter()
        .filter(|_| schema.identifier.len() > 1);
    let values = schema.create_only.iter().filter(is_id).chain(compound);
    let values = values.flat_map(|pointer| pointer.all(properties));
    let items = values.flat_map(one_or_many);
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}
