//! The options with which a document steers its merge.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde_json::Value;

use super::{Memory, Path};
use crate::load::{Many, UnknownPaths};

/// The keys with which a raw document steers its merge.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Options {
    /// How lists merge, by dotted path; `*` stands for any list item.
    pub lists: BTreeMap<String, ListOptions>,
    /// Paths that are sent on create; after that the live value wins.
    #[serde(deserialize_with = "paths")]
    #[schemars(with = "Many<String>")]
    pub ignore: Vec<String>,
    /// Paths that are always sent and never compared.
    #[serde(deserialize_with = "paths")]
    #[schemars(with = "Many<String>")]
    pub write_only: Vec<String>,
    /// Paths whose values are masked in all output.
    #[serde(deserialize_with = "paths")]
    #[schemars(with = "Many<String>")]
    pub secret: Vec<String>,
    /// Paths of the live resource that are never sent back.
    #[serde(deserialize_with = "paths")]
    #[schemars(with = "Many<String>")]
    pub omit: Vec<String>,
    /// With `false`, an update leaves out, and so clears, what the definition does not write.
    pub merge: bool,
    /// The values of the definition that are not known yet. They always differ.
    #[serde(skip)]
    pub unknown: UnknownPaths,
    /// Where the live spelling or order stays, although the written one differs.
    #[serde(skip)]
    pub kept: Vec<Path>,
    #[serde(skip)]
    pub memory: Option<Memory>,
    /// The findings are to hold the live items that stay without being written.
    #[serde(skip)]
    pub wants_unwritten: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            lists: BTreeMap::new(),
            ignore: Vec::new(),
            write_only: Vec::new(),
            secret: Vec::new(),
            omit: Vec::new(),
            merge: true,
            unknown: UnknownPaths::default(),
            kept: Vec::new(),
            memory: None,
            wants_unwritten: false,
        }
    }
}

/// How one list merges.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ListOptions {
    /// The field, or fields, that identify an item.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(schema_with = "one_or_more_schema")]
    pub key: Vec<String>,
    /// Remove live items that are not written. Default: only in a list without a key.
    pub purge: Option<bool>,
    /// Whether another order is a change. Default: only in a list without a key.
    pub ordered: Option<bool>,
    /// Items to remove, each as its value or as enough of its fields. Other live items then stay.
    #[serde(deserialize_with = "patterns")]
    pub absent: Vec<Value>,
}

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Value>, D::Error> {
    let items = Vec::deserialize(deserializer)?;
    match items.iter().any(super::scalar::is_empty) {
        true => Err(de::Error::custom(
            "an empty item under `absent` would fit every live item",
        )),
        false => Ok(items),
    }
}

fn paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Many::deserialize(deserializer).map(|paths| paths.0)
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct Fields;
    impl<'de> Visitor<'de> for Fields {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a field name or a list of them")
        }

        fn visit_str<E: de::Error>(self, field: &str) -> Result<Self::Value, E> {
            Ok(field
                .split(',')
                .map(|field| field.trim().to_owned())
                .collect())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(fields))
        }
    }
    deserializer.deserialize_any(Fields)
}

fn one_or_more_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
}

/// The options with their patterns in one spelling.
pub(super) struct Rules<'a> {
    pub lists: Vec<(String, &'a ListOptions)>,
    pub ignore: Vec<String>,
    pub write_only: Vec<String>,
    pub secret: Vec<String>,
    pub omit: Vec<String>,
    pub unknown: &'a UnknownPaths,
    pub kept: &'a [Path],
}

impl Options {
    pub const KEYS: &[&str] = &["lists", "ignore", "write_only", "secret", "omit", "merge"];

    pub fn ignores(&self, path: &Path) -> bool {
        (self.ignore.iter()).any(|pattern| path.matches(&dotted(pattern)))
    }

    pub(super) fn compile(&self) -> Rules<'_> {
        let all = |patterns: &[String]| patterns.iter().map(|pattern| dotted(pattern)).collect();
        Rules {
            lists: self
                .lists
                .iter()
                .map(|(pattern, list)| (dotted(pattern), list))
                .collect(),
            ignore: all(&self.ignore),
            write_only: all(&self.write_only),
            secret: all(&self.secret),
            omit: all(&self.omit),
            unknown: &self.unknown,
            kept: &self.kept,
        }
    }
}

/// Reads `a[*].b`, `a[].b` and `a[0].b`, as other tools spell them.
fn dotted(pattern: &str) -> String {
    pattern
        .trim()
        .replace("[]", ".*")
        .replace('[', ".")
        .replace(']', "")
}

impl Rules<'_> {
    /// A note for each `lists` entry that applies to nothing: a mistyped `purge` must not pass in silence.
    pub fn unused_lists(&self, definition: &Value) -> Vec<String> {
        self.lists
            .iter()
            .filter(|(pattern, _)| !names_a_list(pattern, &Path::default(), definition))
            .map(|(pattern, _)| {
                format!("`lists` names {pattern}, which is not a list in the definition")
            })
            .collect()
    }
}

fn names_a_list(pattern: &str, path: &Path, value: &Value) -> bool {
    match value {
        Value::Object(map) => map
            .iter()
            .any(|(key, value)| names_a_list(pattern, &path.key(key), value)),
        Value::Array(items) => {
            path.matches(pattern)
                || items
                    .iter()
                    .enumerate()
                    .any(|(i, item)| names_a_list(pattern, &path.item(i, item), item))
        }
        _ => false,
    }
}
