//! Warnings about names that the schemas do not know. They are incomplete, so none of this is an error.

use serde_json::Value;

use super::{Index, Schema, Shape};
use crate::azure::id::Id;
use crate::error::nearest;
use crate::http::json;
use crate::load::Node;

/// Fields that ARM or the az CLI adds to any resource, and that a pasted answer therefore holds.
const ENVELOPE: &[&str] = &[
    "id",
    "name",
    "type",
    "etag",
    "location",
    "resourceGroup",
    "systemData",
];

/// A type that is further from every known one is more likely new than misspelt.
const MAX_SLIPS: usize = 2;

/// The known type for which this one is probably a slip.
pub fn misspelt_type(index: &Index, id: &Id, document: &Node) -> Option<String> {
    let (namespace, types) = id.provider().filter(|_| index.entries(id).is_empty())?;
    let written = id.resource_type();
    let (_, meant) = (index.names())
        .filter(|(key, _)| key.len().abs_diff(written.len()) <= MAX_SLIPS)
        .map(|(key, name)| (strsim::osa_distance(&written, key), name))
        .filter(|(slips, _)| *slips <= MAX_SLIPS)
        .min()?;
    Some(format!(
        "{}: Azure's schemas have no type `{namespace}/{}`; did you mean `{meant}`?",
        document.place_of(["path"]),
        types.join("/")
    ))
}

/// One warning for each field of the document's `definition` that neither the schema nor `live` has.
pub fn misspelt_fields(schema: &Schema, document: &Node, live: &Value) -> Vec<String> {
    let mut search = Search {
        is_exact: schema.is_exact,
        warnings: Vec::new(),
    };
    if let Some(definition) = document.get("definition") {
        search.value(&schema.root(), definition, &[live], "");
    }
    search.warnings
}

struct Search {
    is_exact: bool,
    warnings: Vec<String>,
}

impl Search {
    /// `live` holds what Azure returned at this place, in any item of the lists above it.
    fn value(&mut self, shape: &Shape, node: &Node, live: &[&Value], path: &str) {
        if let Some(shape) = shape.item() {
            let live = Vec::from_iter(live.iter().flat_map(|list| json::items(list)));
            for item in node.items() {
                self.value(&shape, item, &live, path);
            }
        }
        for (key, inner) in node.entries() {
            let is_key = |name: &str| name.eq_ignore_ascii_case(&key.name);
            let fields = live.iter().flat_map(|map| json::fields(map));
            let live = Vec::from_iter(fields.filter_map(|(name, it)| is_key(name).then_some(it)));
            let path = format!("{path}{}", key.name);
            match shape.field(&key.name) {
                Some(field) if field.is_read_only() => {}
                Some(field) => self.value(&field, inner, &live, &format!("{path}.")),
                None if !shape.is_closed() || !live.is_empty() => {}
                None if ENVELOPE.iter().copied().any(is_key) || inner.to_json().is_null() => {}
                None => {
                    let place = &key.place;
                    let warning = format!("{place}: Azure's schema has no field `{path}`");
                    match meant(shape, &key.name) {
                        Some(meant) => {
                            (self.warnings).push(format!("{warning}; did you mean `{meant}`?"))
                        }
                        // Another version's schema may just be too old for the field.
                        None if self.is_exact => self.warnings.push(warning),
                        None => {}
                    }
                }
            }
        }
    }
}

/// The same name below `properties`, where az's flattened output misleads, or else a similar one.
fn meant(shape: &Shape, key: &str) -> Option<String> {
    let below = shape.field("properties").and_then(|properties| {
        let mut names = properties.field_names();
        names.find(|name| name.eq_ignore_ascii_case(key))
    });
    let below = below.map(|name| format!("properties.{name}"));
    below.or_else(|| nearest(key, shape.field_names()).map(str::to_owned))
}
