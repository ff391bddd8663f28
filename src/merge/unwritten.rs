//! The live list items that a merge keeps although the definition lacks them.

use serde_json::{Value, json};

use super::list::{Key, has_key, key_field};
use super::merger::Merger;
use super::{Path, Step};

#[derive(Debug, Clone, PartialEq)]
pub struct Unwritten {
    pub list: Path,
    /// The fields that identify it.
    pub key: Vec<String>,
    pub item: Value,
    /// Its id or address as a resource, if a document of its own could declare it.
    pub id: Option<String>,
}

impl Unwritten {
    pub fn new(list: Path, key: &[&str], item: Value) -> Self {
        Self {
            list,
            key: key.iter().map(|field| (*field).to_owned()).collect(),
            item,
            id: None,
        }
    }

    /// Its list's name and its own, unless the list lies in an item of another.
    pub fn names(&self) -> Option<(&str, &str)> {
        let is_nested = self.list.keys().count() < self.list.steps().len();
        let name = ["name", "PolicyName"].map(|field| self.item[field].as_str());
        Some((self.list.field(), name.into_iter().flatten().next()?)).filter(|_| !is_nested)
    }

    /// A resource that holds nothing but this item, in its place, so that paths to secrets still apply.
    pub fn in_place(&self) -> Value {
        let wrap = |mut inner: Value, step: &Step| match step {
            Step::Key(key) => json!({key: inner}),
            Step::Item { name, .. } => {
                if let (Value::Object(fields), Some(name)) = (&mut inner, name) {
                    fields.shift_insert(0, "name".into(), name.as_str().into());
                }
                json!([inner])
            }
        };
        (self.list.steps().iter().rev()).fold(json!([self.item]), wrap)
    }

    /// Such as `properties.routes[name=hole]`. The key may be secret, so it is read from a masked [`Self::in_place`].
    pub fn label(&self, masked: &Value) -> String {
        let list = self
            .list
            .steps()
            .iter()
            .fold(masked, |outer, step| match step {
                Step::Key(key) => &outer[key],
                Step::Item { .. } => &outer[0],
            });
        let part = |field: &String| match key_field(&list[0], field)? {
            Value::String(text) => Some(format!("{field}={text}")),
            value => Some(format!("{field}={value}")),
        };
        let parts = Vec::from_iter(self.key.iter().filter_map(part));
        format!("{}[{}]", self.list, parts.join(","))
    }
}

impl Merger<'_> {
    /// Notes an item that stays. One in a list without a key has nothing to be named by.
    pub(super) fn note_unwritten(&mut self, list: &Path, path: &Path, keys: &[Key], item: &Value) {
        if !self.is_ignored(path)
            && let Some(key) = keys.iter().find(|key| has_key(item, key))
        {
            (self.findings.unwritten).push(Unwritten::new(list.clone(), key, item.clone()));
        }
    }
}
