//! The definition that takes a merge back.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::list::{has_key, key_field};
use super::merger::Merger;
use super::{Dialect, Merged, Options, Path, overlay, writable};

/// The keys of a raw document that turn `merged.after` into `merged.before` again, and leave all else as it is then.
pub fn revert(merged: &Merged, options: &Options, dialect: &dyn Dialect) -> Value {
    let [before, after] = [&merged.before, &merged.after].map(|side| writable(side, dialect));
    keys(options, dialect, |reverter| {
        reverter.edit(&Path::default(), &before, &after)
    })
}

/// The keys of a raw document that make `before` again, whether it is gone or `after` has taken its place.
pub fn restore(before: &Value, after: &Value, options: &Options, dialect: &dyn Dialect) -> Value {
    keys(options, dialect, |reverter| {
        reverter.whole(&Path::default(), before, &[after])
    })
}

fn keys(
    options: &Options,
    dialect: &dyn Dialect,
    definition: impl FnOnce(&mut Reverter) -> Value,
) -> Value {
    let rules = options.compile();
    let mut reverter = Reverter {
        merger: Merger::new(&rules, dialect),
        lists: Map::new(),
    };
    let definition = definition(&mut reverter);
    let mut keys = Map::new();
    for (key, paths) in [("omit", &options.omit), ("secret", &options.secret)] {
        keys.extend((!paths.is_empty()).then(|| (key.to_owned(), json!(paths))));
    }
    if !reverter.lists.is_empty() {
        keys.insert("lists".into(), reverter.lists.into());
    }
    keys.insert("definition".into(), definition);
    keys.into()
}

struct Reverter<'a> {
    merger: Merger<'a>,
    lists: Map<String, Value>,
}

impl Reverter<'_> {
    /// Only what differs. Null stands for a value that is not there.
    fn edit(&mut self, path: &Path, before: &Value, after: &Value) -> Value {
        match (before, after) {
            _ if self.is_atomic(path, before) => before.clone(),
            (Value::Object(_), Value::Object(_)) => self.edit_map(path, before, after),
            // Others may add tags of their own to a map that this change made.
            (Value::Null, Value::Object(_)) if self.merger.dialect.free_form(path) => {
                self.edit_map(path, before, after)
            }
            (Value::Array(old), Value::Array(new)) => self
                .edit_list(path, old, new)
                .unwrap_or_else(|| self.whole(path, before, &[after])),
            (Value::Null, Value::Array(new)) => self.edit_list(path, &[], new).unwrap_or_default(),
            _ => before.clone(),
        }
    }

    fn edit_map(&mut self, path: &Path, before: &Value, after: &Value) -> Value {
        let inside = self.merger.inside(path);
        let mut edits = Map::new();
        let maps = [before, after].into_iter().filter_map(Value::as_object);
        for key in maps.flat_map(Map::keys) {
            if before[key] != after[key] && !edits.contains_key(key) {
                let edit = self.edit(&inside.key(key), &before[key], &after[key]);
                edits.insert(key.clone(), edit);
            }
        }
        edits.into()
    }

    /// `None` for a list that can only be written whole.
    fn edit_list(&mut self, path: &Path, before: &[Value], after: &[Value]) -> Option<Value> {
        let options = self.merger.list_options(path).cloned().unwrap_or_default();
        let is_sequence = !path.in_free_form && self.merger.dialect.is_sequence(path);
        if options.ordered.unwrap_or(is_sequence) {
            return None;
        }
        let (mut written, mut absent) = (Vec::new(), Vec::new());
        match self.key(path, before, after) {
            Some(key) => {
                for old in before {
                    let new = partner(&key, old, after).unwrap_or(&Value::Null);
                    if old != new {
                        let mut item = identity(&key, old);
                        let edit = self.edit(&path.item(written.len(), old), old, new);
                        overlay(&mut item, &edit);
                        written.push(item);
                    }
                }
                let added = after
                    .iter()
                    .filter(|new| partner(&key, new, before).is_none());
                absent.extend(added.map(|new| identity(&key, new)));
            }
            None if options.purge == Some(false) => {
                written = before.to_vec();
                absent.extend(after.iter().filter(|new| !before.contains(new)).cloned());
            }
            None => return None,
        }
        self.steer(path, "purge", false.into());
        if !absent.is_empty() {
            self.steer(path, "absent", absent.into());
        }
        Some(written.into())
    }

    /// All of `before`, with null for each field that it would otherwise take over from one of `successors`.
    fn whole(&mut self, path: &Path, before: &Value, successors: &[&Value]) -> Value {
        let successors = Vec::from_iter(successors.iter().copied().filter(|it| *it != before));
        match before {
            _ if self.is_atomic(path, before) => before.clone(),
            Value::Object(old) => {
                let inside = self.merger.inside(path);
                let mut fields = Map::new();
                for (key, value) in old {
                    let later = Vec::from_iter(successors.iter().map(|new| &new[key]));
                    fields.insert(key.clone(), self.whole(&inside.key(key), value, &later));
                }
                let maps = successors.iter().filter_map(|new| new.as_object());
                for key in maps.flat_map(Map::keys) {
                    fields.entry(key).or_insert(Value::Null);
                }
                fields.into()
            }
            Value::Array(old) if successors.iter().any(|new| new.is_array()) => {
                self.steer(path, "purge", true.into());
                let lists = successors.iter().filter_map(|new| new.as_array());
                let new = Vec::from_iter(lists.flatten().filter(|it| !old.contains(it)).cloned());
                let key = self.key(path, old, &new);
                let item = |(index, old): (usize, &Value)| {
                    let later = match &key {
                        Some(key) => Vec::from_iter(partner(key, old, &new)),
                        None => new.iter().collect(),
                    };
                    self.whole(&path.item(index, old), old, &later)
                };
                old.iter().enumerate().map(item).collect()
            }
            _ => before.clone(),
        }
    }

    fn is_atomic(&self, path: &Path, value: &Value) -> bool {
        !path.in_free_form && self.merger.dialect.is_atomic(path, value)
    }

    /// The fields that tell the items of both lists apart, if there are any.
    fn key(&self, path: &Path, before: &[Value], after: &[Value]) -> Option<Vec<String>> {
        let keys = self.merger.keys(path, &[before, after].concat());
        let key = keys.into_iter().next()?;
        let is_keyed = |list: &[Value]| list.iter().all(|item| has_key(item, &key));
        let key = Vec::from_iter(key.iter().map(ToString::to_string));
        let is_unique = |list: &[Value]| {
            let mut seen = HashSet::new();
            list.iter().all(|item| seen.insert(identity(&key, item)))
        };
        [before, after]
            .into_iter()
            .all(|list| is_keyed(list) && is_unique(list))
            .then_some(key)
    }

    /// Sets one option of a list, beside those of the user's that still apply.
    fn steer(&mut self, path: &Path, option: &str, value: Value) {
        let own = self.merger.list_options(path).cloned().unwrap_or_default();
        let list = self.lists.entry(path.to_string()).or_insert(json!({}));
        if !own.key.is_empty() {
            list["key"] = own.key.into();
        }
        if let Some(ordered) = own.ordered {
            list["ordered"] = ordered.into();
        }
        list[option] = value;
    }
}

/// An item with nothing but its key. A part that it lacks is null, so that it fits no item that has one.
fn identity(key: &[String], item: &Value) -> Value {
    let mut identity = json!({});
    for field in key {
        let value = key_field(item, field).cloned().unwrap_or_default();
        let nested = (field.rsplit('.')).fold(value, |value, step| json!({ step: value }));
        overlay(&mut identity, &nested);
    }
    identity
}

fn partner<'v>(key: &[String], item: &Value, others: &'v [Value]) -> Option<&'v Value> {
    let is_it = |other: &&Value| {
        (key.iter()).all(|field| key_field(item, field) == key_field(other, field))
    };
    others.iter().find(is_it)
}
