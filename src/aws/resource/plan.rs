//! Decides what to do about one Cloud Control resource. No I/O.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::control::Found;
use super::dialect::keep_orders;
use super::lookup::{Desired, Lookup, holds_unknown, matches};
use super::patch;
use super::schema::{Pointer, Schema};
use super::write::Operation;
use crate::engine::{Change, Sides, Source};
use crate::error::{Cause, Error, Result};
use crate::load::State;
use crate::merge::{self, Merged, Options, Path};
use crate::report::Action;

/// What was read for one document.
pub(crate) struct Reading {
    pub(super) schema: Arc<Schema>,
    pub(super) desired: Desired,
    pub(super) found: Option<Found>,
}

pub(super) struct Planner<'a> {
    pub reading: &'a Reading,
    pub source: &'a Source,
    pub options: &'a Options,
    pub force: bool,
    /// This run has created it.
    pub created: bool,
    /// AWS has refused to make this run's change in place.
    pub not_updatable: bool,
}

type Planned = (Change, Vec<Operation>);

impl Planner<'_> {
    pub fn plan(&self) -> Result<Planned> {
        let Reading {
            schema,
            desired,
            found,
        } = self.reading;
        let state = self.source.common.state;
        let (mut change, operations) = match (state, found, &desired.definition) {
            (State::Absent, Some(found), _) => {
                let diff = Sides::new(merge::writable(&found.properties, &**schema), Value::Null);
                let delete = Operation::Delete {
                    identifier: found.identifier.clone(),
                };
                (changed(Action::Delete, diff), vec![delete])
            }
            (State::Absent, None, _) | (_, _, None) => (
                Change {
                    action: Action::None,
                    ..Change::default()
                },
                Vec::new(),
            ),
            (_, None, Some(definition)) => self.create(definition, Value::Null)?,
            (_, Some(found), Some(definition)) => self.update(found, definition)?,
        };
        if let Some(found) = found {
            change.address = Some(format!("{}/{}", schema.name, found.identifier));
            if change.response.is_null() || state == State::Check {
                change.response = found.properties.clone();
            }
        }
        if state == State::Absent && desired.lookup == Lookup::Later {
            change
                .warnings
                .push("what it is found by has no value, so it is taken not to exist".into());
        }
        change.secret.clone_from(&self.options.secret);
        Ok((change, operations))
    }

    fn writes(&self) -> bool {
        self.source.common.state == State::Present
    }

    fn merge(&self, live: Option<&Value>, definition: &Value) -> Result<Merged> {
        let schema = &*self.reading.schema;
        let mut options = self.options.clone();
        keep_orders(schema, &Path::default(), definition, &mut options);
        merge::merge(live, definition, &options, schema, self.force)
            .map_err(|error| error.locate(&self.source.node))
    }

    /// A replacement is made from the definition alone: what AWS filled in for the old one may not be valid input.
    fn create(&self, definition: &Value, replaced: Value) -> Result<Planned> {
        let Reading {
            schema, desired, ..
        } = self.reading;
        let merged = self.merge(None, definition)?;
        if self.writes() {
            if let Some(reason) = &desired.unfindable {
                let situation = if replaced.is_null() {
                    "it does not exist"
                } else {
                    "it must be replaced"
                };
                let error = reason.clone().during(situation).because(Cause::Missing);
                return Err(error.at(&self.source.node.place));
            }
            let missing: Vec<_> = schema
                .required()
                .filter(|name| merged.body.get(name).is_none())
                .collect();
            if !missing.is_empty() {
                let message = format!("a new {} needs {}", schema.name, missing.join(" and "));
                return Err(self
                    .source
                    .node
                    .error("definition", message)
                    .hint("add that to the definition"));
            }
        }
        let change = Change {
            response: merged.after.clone(),
            warnings: merged.warnings,
            ..changed(Action::Create, Sides::new(replaced, merged.after))
        };
        let unique = !schema.invents_identifier()
            && schema
                .identifier
                .iter()
                .all(|part| part.get(&merged.body).is_some());
        Ok((
            change,
            vec![Operation::Create {
                state: merged.body,
                unique,
            }],
        ))
    }

    fn update(&self, found: &Found, definition: &Value) -> Result<Planned> {
        let schema = &*self.reading.schema;
        self.check_findable(found)?;
        let merged = self.merge(
            Some(&found.properties),
            &self.with_fixed_properties(found, definition),
        )?;
        let before = merge::writable(&found.properties, schema);
        let fixed = self.fixed_changes(&merged);
        if !fixed.is_empty() && self.writes() && !self.created {
            return self.replace(found, definition, before, &fixed);
        }
        let patch = patch::between(
            schema,
            &before,
            &merged.body,
            Some(definition).filter(|_| self.force),
        );
        let mut change = Change {
            action: Action::None,
            fields: merged.changes.iter().map(Path::to_string).collect(),
            remedy: Some("write the value as AWS returns it, or list the path under `ignore` or `write_only`".into()),
            warnings: merged.warnings,
            notes: merged.notes,
            ..Change::default()
        };
        if !merged.write || merged.changes.is_empty() && patch.is_empty() {
            return Ok((change, Vec::new()));
        }
        change.action = Action::Update;
        change.response = overlaid(&found.properties, &merged.after);
        change.notes.extend(self.unwritten_secrets(&merged.body));
        if before != merged.after {
            change.diffs.push(Sides::new(before, merged.after));
        }
        let operation = match self.created {
            // Planning the create again has the engine read once more, and then name what did not stick.
            true => Operation::Create {
                state: merged.body,
                unique: false,
            },
            false => Operation::Update {
                identifier: found.identifier.clone(),
                patch,
                may_replace: self.source.common.replace,
            },
        };
        Ok((change, vec![operation]))
    }

    fn replace(
        &self,
        found: &Found,
        definition: &Value,
        before: Value,
        fixed: &[String],
    ) -> Result<Planned> {
        let fields = fixed.join(", ");
        if !self.source.common.replace {
            let place = format!("definition.{}", fixed.first().map_or("", String::as_str));
            let message = format!("{fields} of {} cannot change in place", found.identifier);
            let hint = "add `replace: true` to delete the resource and create it again, or list the path under `ignore`";
            return Err(self.source.node.error(&place, message).hint(hint));
        }
        let (mut change, mut operations) = self.create(definition, before)?;
        operations.insert(
            0,
            Operation::Delete {
                identifier: found.identifier.clone(),
            },
        );
        change.action = Action::Replace;
        change.fields = fixed.to_vec();
        change
            .notes
            .push(format!("{fields} cannot change in place"));
        Ok((change, operations))
    }

    /// AWS may respell what a resource is found by. Unnoticed, every run would then create another.
    fn check_findable(&self, found: &Found) -> Result<()> {
        match &self.reading.desired.lookup {
            Lookup::Search { wanted, .. }
                if self.created && !matches(&self.reading.schema, &found.properties, wanted) =>
            {
                let message = format!(
                    "{} was created, but it does not read back with {wanted}, so the next run would create another",
                    found.identifier
                );
                let hint = format!(
                    "add `identifier: {}`, or a `match` that fits what `cloudbare get` shows",
                    json!(found.identifier)
                );
                Err(Error::failed(message)
                    .at(&self.source.node.place)
                    .hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// With `merge: false`, a property that cannot change stays although it is not written.
    fn with_fixed_properties(&self, found: &Found, definition: &Value) -> Value {
        let mut definition = definition.clone();
        if let (Value::Object(written), false) = (&mut definition, self.options.merge) {
            for (key, value) in found.properties.as_object().into_iter().flatten() {
                if self.reading.schema.create_only.contains(&Pointer::top(key)) {
                    written.entry(key).or_insert_with(|| value.clone());
                }
            }
        }
        definition
    }

    /// The changed properties that need a new resource. One whose value is not known yet may turn out the same.
    fn fixed_changes(&self, merged: &Merged) -> Vec<String> {
        let schema = &self.reading.schema;
        if !schema.updatable || self.not_updatable {
            let known = merged
                .changed_fields()
                .into_iter()
                .filter(|field| !field.get(&merged.after).is_some_and(holds_unknown));
            return known.map(|field| field.to_string()).collect();
        }
        let differs = |pointer: &&Pointer| {
            let (before, after) = (pointer.all(&merged.before), pointer.all(&merged.after));
            let is_hidden = schema
                .write_only
                .iter()
                .any(|hidden| hidden.covers(pointer.0.iter().map(String::as_str)));
            before != after && !is_hidden && !after.into_iter().any(holds_unknown)
        };
        let mut fixed: Vec<_> = schema
            .create_only
            .iter()
            .chain(&schema.identifier)
            .filter(differs)
            .map(Pointer::dotted)
            .collect();
        fixed.sort();
        fixed.dedup();
        fixed
    }

    fn unwritten_secrets(&self, body: &Value) -> Option<String> {
        let schema = &self.reading.schema;
        let at_risk = schema.write_only.iter().filter(|pointer| {
            !schema.create_only.contains(pointer) && pointer.all(body).is_empty()
        });
        let names: Vec<_> = at_risk.map(Pointer::dotted).collect();
        (!names.is_empty()).then(|| format!("AWS never returns these, so an update may reset any that is set and not written here: {}", names.join(", ")))
    }
}

fn changed(action: Action, diff: Sides) -> Change {
    Change {
        action,
        diffs: vec![diff],
        ..Change::default()
    }
}

/// What the resource will read as: `after`, with the read-only properties that it has now.
fn overlaid(live: &Value, after: &Value) -> Value {
    let fields = [live, after]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten();
    fields
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect::<Map<_, _>>()
        .into()
}
