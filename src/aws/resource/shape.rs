//! What a type's JSON Schema allows at one place in a document.

use serde_json::Value;

use crate::http::json::items;
use crate::merge::{Path, Step};

/// Every subschema that applies, with references and `oneOf` and its siblings opened. With none, anything goes.
#[derive(Clone)]
pub(super) struct Shape<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    pub fn of(root: &'a Value) -> Self {
        Self::opened(root, vec![root])
    }

    fn opened(root: &'a Value, mut waiting: Vec<&'a Value>) -> Self {
        let mut parts: Vec<&Value> = Vec::new();
        while let Some(part) = waiting.pop() {
            // A definition may refer to itself.
            if parts.iter().any(|seen| std::ptr::eq(*seen, part)) {
                continue;
            }
            parts.push(part);
            let reference = part.get("$ref").and_then(Value::as_str);
            waiting
                .extend(reference.and_then(|reference| root.pointer(reference.split_once('#')?.1)));
            for keyword in ["oneOf", "anyOf", "allOf"] {
                waiting.extend(items(&part[keyword]));
            }
        }
        Self { root, parts }
    }

    fn keyword(&self, name: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(name))
    }

    pub fn field(&self, name: &str) -> Self {
        let mut found: Vec<_> = self
            .keyword("properties")
            .filter_map(|fields| fields.get(name))
            .collect();
        if found.is_empty() {
            found.extend(self.other_fields());
        }
        Self::opened(self.root, found)
    }

    /// The subschemas for keys that the user chooses.
    fn other_fields(&self) -> impl Iterator<Item = &'a Value> {
        let by_pattern = self
            .keyword("patternProperties")
            .filter_map(Value::as_object);
        let any = self
            .keyword("additionalProperties")
            .filter(|schema| schema.is_object());
        by_pattern.flat_map(|patterns| patterns.values()).chain(any)
    }

    /// The value under a key that the user chooses.
    pub fn entry(&self) -> Self {
        Self::opened(self.root, self.other_fields().collect())
    }

    pub fn item(&self) -> Self {
        Self::opened(self.root, self.keyword("items").collect())
    }

    pub fn at(&self, path: &Path) -> Self {
        path.steps()
            .iter()
            .fold(self.clone(), |shape, step| match step {
                Step::Key(name) => shape.field(name),
                Step::Item { .. } => shape.item(),
            })
    }

    /// Whether the last key on this path is one that the schema names, and not one that the user chose.
    pub fn declares(&self, path: &Path) -> bool {
        let walk = |(shape, is_declared): (Self, bool), step: &Step| match step {
            Step::Key(name) => (shape.field(name), shape.has_field(name)),
            Step::Item { .. } => (shape.item(), is_declared),
        };
        path.steps().iter().fold((self.clone(), false), walk).1
    }

    pub fn field_names(&self) -> impl Iterator<Item = &'a str> {
        let maps = self.keyword("properties").filter_map(Value::as_object);
        maps.flat_map(|fields| fields.keys().map(String::as_str))
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.keyword("properties")
            .any(|fields| fields.get(name).is_some())
    }

    /// Whether a key that the schema does not name is a mistake.
    pub fn is_closed(&self) -> bool {
        let says_so = |part: &&Value| part.get("additionalProperties") == Some(&Value::Bool(false));
        let is_open_alternative =
            |part: &&Value| part.get("type").is_some_and(|name| name == "object") && !says_so(part);
        let is_root = self
            .parts
            .first()
            .is_some_and(|first| std::ptr::eq(*first, self.root));
        self.parts.iter().any(says_so)
            && self.other_fields().next().is_none()
            && (is_root || !self.parts.iter().any(is_open_alternative))
    }

    /// Whether it maps the user's own keys to text, as tags and environment variables do.
    pub fn is_text_map(&self) -> bool {
        self.field_names().next().is_none() && self.entry().types() == ["string"]
    }

    /// Whether it is a list of `{Key, Value}`.
    pub fn is_pair_list(&self) -> bool {
        let item = self.item();
        item.has_field("Key") && item.has_field("Value")
    }

    /// Whether the schema says nothing about it, as inside a policy document.
    pub fn is_opaque(&self) -> bool {
        self.parts.is_empty()
    }

    /// The JSON types that it may have; empty when the schema does not say.
    pub fn types(&self) -> Vec<&'a str> {
        let named = self.keyword("type").flat_map(one_or_many);
        let mut types: Vec<_> = named.filter_map(Value::as_str).collect();
        types.sort_unstable();
        types.dedup();
        types
    }

    pub fn choices(&self) -> impl Iterator<Item = &'a str> {
        self.keyword("enum")
            .flat_map(items)
            .filter_map(Value::as_str)
    }

    pub fn requires(&self, name: &str) -> bool {
        self.keyword("required")
            .flat_map(items)
            .any(|it| it == name)
    }

    /// The fields that are required whichever branch of a choice is taken, as far as the schema says so outright.
    pub fn always_required(&self) -> Vec<&'a str> {
        let choices = self.keyword("oneOf").chain(self.keyword("anyOf"));
        let branches = Self::opened(self.root, choices.flat_map(items).collect()).parts;
        let is_common = |part: &&&Value| !branches.iter().any(|it| std::ptr::eq(*it, **part));
        let common = self.parts.iter().filter(is_common);
        let names = common.flat_map(|part| items(&part["required"]));
        names.filter_map(Value::as_str).collect()
    }

    pub fn description(&self) -> &'a str {
        (self.keyword("description").find_map(Value::as_str)).unwrap_or_default()
    }

    pub fn defaults_to(&self, value: &Value) -> bool {
        self.keyword("default").any(|default| default == value)
    }

    pub fn holds_one_field(&self) -> bool {
        self.keyword("maxProperties").any(|most| most == 1)
    }

    /// Whether two fields belong to different branches of a `oneOf`.
    pub fn excludes(&self, one: &str, other: &str) -> bool {
        self.keyword("oneOf").any(|branches| {
            let holds = |branch| {
                let branch = Self::opened(self.root, vec![branch]);
                // A branch that is open may name a field only to restrict or to forbid it.
                let has =
                    |name| branch.requires(name) || branch.is_closed() && branch.has_field(name);
                [has(one), has(other)]
            };
            let held = Vec::from_iter(items(branches).map(holds));
            held.contains(&[true, false])
                && held.contains(&[false, true])
                && !held.contains(&[true, true])
        })
    }

    /// The list's `insertionOrder`, if the schema gives one.
    pub fn stated_order(&self) -> Option<bool> {
        self.keyword("insertionOrder")
            .filter_map(Value::as_bool)
            .min()
    }

    /// Whether it is a list without order in which a repeated item counts once.
    pub fn is_set(&self) -> bool {
        self.stated_order() == Some(false)
            && self.keyword("uniqueItems").any(|unique| unique == true)
    }
}

/// The items of a list, or else the value alone.
pub(super) fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}
