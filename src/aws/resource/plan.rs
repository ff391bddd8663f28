//! What differs for one Cloud Control resource, and the operations that change it. No I/O.

use std::sync::Arc;

use serde_json::{Value, json};

use super::control::Found;
use super::dialect::keep_orders;
use super::lookup::{Desired, Lookup};
use super::schema::{Pointer, Schema};
use super::shape::one_or_many;
use super::write::{Operation, is_not_updatable};
use super::{export, patch};
use crate::engine::{Delta, Document, Intent, Lifecycle, Sides, Writes, decide};
use crate::error::{Cause, Error, Result};
use crate::load::{More, State};
use crate::merge::{self, Merged, Options, Path};
use crate::report::Action;

/// What was read for one document.
pub(crate) struct Reading {
    pub(super) schema: Arc<Schema>,
    pub(super) desired: Desired,
    pub(super) found: Option<Found>,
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
        schema: &reading.schema,
        desired: &reading.desired,
    };
    decide(document, reading.found.as_ref(), &planner)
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
        let (source, force) = (&self.document.source, self.document.force_update);
        let mut definition = self.desired.definition.clone().unwrap_or_default();
        if let Some(found) = live {
            self.check_findable(found)?;
            self.keep_fixed_properties(found, &mut definition);
        }
        let options = self.options(&definition);
        let properties = live.map(|found| &found.properties);
        let merged = merge::merge(properties, &definition, &options, self.schema, force);
        let merged = merged.map_err(|error| error.locate(&source.node))?;
        delta.show_merged(&merged);
        delta.remedy = Some(
            "write the value as AWS returns it, or list the path under `ignore` or `write_only`"
                .into(),
        );
        if let Some(found) = live {
            delta.refused = self.document.retried.iter().any(is_not_updatable);
            delta.cannot_change(self.fixed_changes(&merged), |fields| {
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
        let state = merged.body;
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
        let patch = patch::between(
            self.schema,
            &[],
            [Some(&before), Some(&merged.body)],
            forced,
        );
        delta.differs = !merged.changes.is_empty() || !patch.is_empty();
        // The create sent all of it, so a patch would change nothing.
        delta.not_visible_yet = delta.differs && self.document.has_sent(&Intent::Create);
        if !delta.differs || delta.not_visible_yet {
            return Ok(Vec::new());
        }
        delta.predict(&merged);
        delta.notes.extend(self.unwritten_secrets(&merged.body));
        let may_replace = self.document.source.common.replace;
        if may_replace {
            delta.replace_if_refused();
        }
        let identifier = found.identifier.clone();
        Ok(vec![(
            Intent::Update,
            Operation::Update {
                identifier,
                patch,
                may_replace,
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
            ..self.document.source.merge.clone()
        };
        keep_orders(self.schema, &Path::default(), definition, &mut options);
        options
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
    fn fixed_changes(&self, merged: &Merged) -> Vec<(String, bool)> {
        let schema = self.schema;
        if !schema.updatable || self.document.retried.iter().any(is_not_updatable) {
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
