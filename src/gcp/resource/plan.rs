//! Decides what one document needs. No I/O.

use serde_json::Value;

use super::update::Update;
use super::{Found, Spec, Write, action, guards, keys};
use crate::engine::{Change, Document, Sides};
use crate::error::{Error, Place, Result};
use crate::gcp::Call;
use crate::gcp::dialect::Google;
use crate::gcp::recipe::{Recipe, put};
use crate::load::State;
use crate::merge::{self, Merged, Path};
use crate::report::Action;

const CREATE: &str = "create";
pub const DELETE: &str = "delete";

struct Planner<'a> {
    document: &'a Document<Spec>,
    spec: &'a Spec,
    recipe: &'a Recipe,
    change: Change,
    steps: Vec<(String, Write)>,
}

pub(super) fn plan(
    document: &Document<Spec>,
    found: &Found,
) -> Result<(Change, Vec<(String, Write)>)> {
    let spec = &*document.spec;
    let mut change = Change {
        secret: spec.options.secret.clone(),
        ..Change::default()
    };
    let (recipe, live) = match found {
        Found::Action(call) => {
            change.action = Action::Post;
            change
                .diffs
                .extend(call.body.clone().map(|body| Sides::new(Value::Null, body)));
            return Ok((
                change,
                vec![(
                    action::name(&call.link).to_owned(),
                    Write::Action(call.clone()),
                )],
            ));
        }
        Found::Answer(answer) => {
            change.action = Action::Read;
            change.response = answer.clone().unwrap_or_default();

            return Ok((change, Vec::new()));
        }
        Found::Resource(recipe, live) => (recipe, live.as_ref()),
    };
    change.response = live.cloned().unwrap_or_default();
    let mut planner = Planner {
        document,
        spec,
        recipe,
        change,
        steps: Vec::new(),
    };
    let planned = match (spec.state, live) {
        (State::Check | State::SpecialPost, _) => planner.compare(live),
        (State::Absent, None) => Ok(()),
        (State::Absent, Some(live)) if guards::is_soft_deleted(live) => Ok(()),
        (State::Present, Some(live)) if guards::is_soft_deleted(live) => {
            Err(guards::soft_deleted())
        }
        (State::Absent, Some(live)) => planner
            .delete(live)
            .map(|before| planner.show(Action::Delete, before, Value::Null)),
        (State::Present, None) => planner
            .create()
            .map(|after| planner.show(Action::Create, Value::Null, after)),
        (State::Present, Some(live)) => planner.update(live),
    };
    planned.map_err(|error| error.at(document.source.node.place_of(["path"])))?;
    Ok((planner.change, planner.steps))
}

impl Planner<'_> {
    fn compare(&mut self, live: Option<&Value>) -> Result<()> {
        let merged = self.merge(live, false)?;
        self.change.action = Action::Read;
        if merged.write {
            self.show(Action::Read, merged.before, merged.after);
        }
        Ok(())
    }

    /// Gives the left side of the diff.
    fn delete(&mut self, live: &Value) -> Result<Value> {
        self.step(DELETE, self.recipe.delete.clone()?.call(None, &[]));
        Ok(merge::writable(live, &Google::new(self.recipe, Some(live))))
    }

    /// Gives the right side of the diff.
    fn create(&mut self) -> Result<Value> {
        let merged = self.merge(None, false)?;
        let required = self
            .spec
            .vocabulary
            .map_or(&[][..], |vocabulary| vocabulary.required);
        if let Some(missing) = required
            .iter()
            .find(|field| merged.after.get(field).is_none())
        {
            let key = self.key(missing);
            return Err(Error::input(format!(
                "it does not exist, and cannot be created without `{key}`"
            ))
            .hint(format!("add `{key}`")));
        }
        guards::check_create(
            &self.recipe.link,
            &merged.after,
            self.spec.vocabulary.is_some(),
        )?;
        self.step(CREATE, self.recipe.create_call(&merged.body)?);
        self.change.response = merged.after.clone();
        self.recipe.add_names(&mut self.change.response);
        if self.recipe.link.api() == "compute" {
            let link = format!(
                "https://www.googleapis.com{}",
                self.recipe.link.bare().target()
            );
            put(&mut self.change.response, &["selfLink"], link.into());
        }
        Ok(merged.after)
    }

    fn update(&mut self, live: &Value) -> Result<()> {
        let merged = self.merge(Some(live), self.document.force_update)?;
        if !merged.write {
            return Ok(());
        }
        let dialect = Google::new(self.recipe, Some(live));
        let update = Update {
            recipe: self.recipe,
            dialect: &dialect,
            live,
            merged: &merged,
        };
        self.change.fields = merged.changes.iter().map(|path| self.name(path)).collect();
        self.change.remedy = self.spec.vocabulary.is_none().then(|| {
            "write it as Google returns it, or list it under `write_only` if Google never returns it, \
             or under `ignore` if Google decides it"
                .into()
        });
        let fixed = update.fixed();
        let calls = match (fixed.is_empty(), self.is_done(CREATE)) {
            (true, _) => update.calls()?,
            // Just made, and still different: under the same intent this is reported, not done again.
            (false, true) => vec![(CREATE.to_owned(), self.recipe.create_call(&merged.body)?)],
            (false, false) => return self.replace(live, &fixed),
        };
        guards::check_write(&self.recipe.link, &merged.after)?;
        if calls.len() > 1 && self.document.source.common.force_async {
            self.change.warnings.push(format!(
                "this change takes {} requests, and `force_async` stops at the first that has to be waited for; run again for the rest",
                calls.len()
            ));
        }
        // One a round, each with a fresh fingerprint. One that did not stick holds up no other.
        match calls
            .into_iter()
            .min_by_key(|(intent, _)| self.is_done(intent))
        {
            Some((intent, call)) => self.step(&intent, call),
            None if merged.changes.is_empty() => {
                self.change
                    .notes
                    .push("it has no field that a forced update could write".into());
                return Ok(());
            }
            // What differs is not known yet; it is planned again once it is.
            None => {}
        }
        overlay(&mut self.change.response, &merged.after);
        self.show(Action::Update, merged.before, merged.after);
        Ok(())
    }

    fn replace(&mut self, live: &Value, fixed: &[&Path]) -> Result<()> {
        let source = &self.document.source;
        if !source.common.replace {
            let names: Vec<_> = fixed.iter().map(|path| self.name(path)).collect();
            let error = Error::input(format!("`{}` cannot change in place", names.join("`, `")));
            let error = fixed
                .iter()
                .fold(error, |error, path| error.at(self.place(path)));
            return Err(error
                .hint("keep the live value, or allow delete and re-create with `replace: true`"));
        }
        if source.common.force_async {
            let message = "a replacement must wait for its delete, so it cannot be `force_async`";
            return Err(source
                .node
                .error("force_async", message)
                .hint("remove `force_async` for this change"));
        }
        let before = self.delete(live)?;
        let after = self
            .create()
            .map_err(|error| error.during("it cannot be replaced"))?;
        self.show(Action::Replace, before, after);
        Ok(())
    }

    fn merge(&mut self, live: Option<&Value>, force: bool) -> Result<Merged> {
        let node = &self.document.source.node;
        let definition = keys::prepare(self.spec, self.recipe, live, node)?;
        let dialect = Google::new(self.recipe, live);
        let mut merged = merge::merge(live, &definition, &self.spec.options, &dialect, force)
            .map_err(|error| {
                match self.spec.vocabulary {
                    // The one list that these kinds have.
                    Some(_) => Error::input(
                        "`secondary_ranges` is empty, but ranges that are not written stay",
                    )
                    .at(self.place(&error.path))
                    .hint("to remove them, add `purge_secondary_ranges: true`"),
                    None => error.locate(node),
                }
            })?;
        self.change.notes = std::mem::take(&mut merged.notes);
        self.change.warnings = std::mem::take(&mut merged.warnings);
        Ok(merged)
    }

    fn show(&mut self, action: Action, before: Value, after: Value) {
        let [before, after] = [before, after].map(|side| match self.spec.vocabulary {
            Some(vocabulary) if !side.is_null() => (vocabulary.show)(&side),
            _ => side,
        });
        self.change.action = action;
        self.change
            .diffs
            .extend((before != after).then(|| Sides::new(before, after)));
    }

    fn step(&mut self, intent: &str, call: Call) {
        let call = Call {
            confidential: !self.change.secret.is_empty(),
            ..call
        };
        self.steps.push((intent.to_owned(), Write::Change(call)));
    }

    fn is_done(&self, intent: &str) -> bool {
        self.document.done.iter().any(|(done, _)| done == intent)
    }

    /// The key that stands for a field at the top.
    fn key<'f>(&self, field: &'f str) -> &'f str {
        let mut keys = self
            .spec
            .vocabulary
            .into_iter()
            .flat_map(|vocabulary| vocabulary.keys);
        keys.find(|(name, _)| *name == field)
            .map_or(field, |(_, key)| key)
    }

    fn name(&self, path: &Path) -> String {
        match (self.spec.vocabulary, path.keys().next()) {
            (Some(_), Some(top)) => self.key(top).to_owned(),
            _ => path.to_string(),
        }
    }

    fn place(&self, path: &Path) -> &Place {
        let node = &self.document.source.node;
        match self.spec.vocabulary {
            Some(_) => node.place_of([self.name(path)]),
            None => node.place_of(["definition"].into_iter().chain(path.keys())),
        }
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
