//! Reading and changing JSON of any shape without panicking. A path is keys joined by dots.

use serde_json::{Map, Value};

pub trait Json {
    /// Null where the path leads nowhere.
    fn at(&self, path: &str) -> &Value;
    /// Empty where there is no string.
    fn text(&self, path: &str) -> &str;
    /// Empty where there is no list.
    fn list(&self, path: &str) -> &[Value];
    /// The strings of a list.
    fn texts(&self, path: &str) -> Vec<&str>;
    /// A whole number, quoted or not.
    fn integer(&self, path: &str) -> Option<i64>;
    fn has(&self, path: &str) -> bool;
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    fn list_mut(&mut self, path: &str) -> &mut [Value];
    /// Sets one key, which may hold dots, turning this value into a map if it is none.
    fn insert(&mut self, key: &str, value: impl Into<Value>);
    /// Makes the maps on the way.
    fn set(&mut self, path: &str, value: impl Into<Value>);
    fn push(&mut self, path: &str, value: impl Into<Value>);
    /// Null where there was nothing.
    fn remove(&mut self, path: &str) -> Value;
    /// Adds what is missing, at any depth.
    fn fill(&mut self, defaults: &Value);
    /// RFC 7396.
    fn merge_patch(&mut self, patch: &Value);
    /// Removes the map entries that `unwanted` picks, innermost first.
    fn prune(&mut self, unwanted: &dyn Fn(&Value) -> bool);
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, key| &value[key])
    }

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn list(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, path: &str) -> Vec<&str> {
        self.list(path).iter().filter_map(Value::as_str).collect()
    }

    fn integer(&self, path: &str) -> Option<i64> {
        let value = self.at(path);
        value.as_i64().or_else(|| value.as_str()?.parse().ok())
    }

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        path.split('.')
            .try_fold(self, |value, key| value.get_mut(key))
    }

    fn list_mut(&mut self, path: &str) -> &mut [Value] {
        match self.at_mut(path) {
            Some(Value::Array(items)) => items,
            _ => &mut [],
        }
    }

    fn insert(&mut self, key: &str, value: impl Into<Value>) {
        *slot(self, key) = value.into();
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        *path.split('.').fold(self, slot) = value.into();
    }

    fn push(&mut self, path: &str, value: impl Into<Value>) {
        match path.split('.').fold(self, slot) {
            Value::Array(items) => items.push(value.into()),
            other => *other = Value::Array(vec![value.into()]),
        }
    }

    fn remove(&mut self, path: &str) -> Value {
        let (parent, key) = match path.rsplit_once('.') {
            Some((parent, key)) => (self.at_mut(parent), key),
            None => (Some(self), path),
        };
        parent
            .and_then(|parent| parent.as_object_mut()?.shift_remove(key))
            .unwrap_or_default()
    }

    fn fill(&mut self, defaults: &Value) {
        match defaults {
            _ if self.is_null() => self.clone_from(defaults),
            Value::Object(defaults) if self.is_object() => {
                for (key, default) in defaults.iter().filter(|(_, value)| !value.is_null()) {
                    slot(self, key).fill(default);
                }
            }
            _ => {}
        }
    }

    fn merge_patch(&mut self, patch: &Value) {
        let Value::Object(patch) = patch else {
            return self.clone_from(patch);
        };
        if !self.is_object() {
            *self = Value::Object(Map::new());
        }
        for (key, value) in patch {
            match (&mut *self, value) {
                (Value::Object(map), Value::Null) => drop(map.shift_remove(key)),
                (target, _) => slot(target, key).merge_patch(value),
            }
        }
    }

    fn prune(&mut self, unwanted: &dyn Fn(&Value) -> bool) {
        match self {
            Value::Object(map) => map.retain(|_, value| {
                value.prune(unwanted);
                !unwanted(value)
            }),
            Value::Array(items) => items.iter_mut().for_each(|item| item.prune(unwanted)),
            _ => {}
        }
    }
}

fn slot<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    &mut value[key]
}

/// The entries of a map; none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn is_empty_list(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
}

/// The first item that occurs twice.
pub fn repeated<T: Ord + Clone>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.into_iter().find(|item| !seen.insert(item.clone()))
}

/// Saving a document wraps it in a few more levels, and the journal's parser stops at 128.
pub fn is_storable(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        let inner = entries(value)
            .map(|(_, inner)| inner)
            .chain(value.as_array().into_iter().flatten());
        inner.map(depth).max().map_or(0, |depth| depth + 1)
    }
    depth(value) <= 100
}
