//! How a type's schema steers the merge.

use serde_json::Value;

use super::schema::{Pointer, Schema};
use super::spelling;
use crate::merge::{Access, Dialect, Options, Path};

const TAG_KEYS: &[&[&str]] = &[&["Key"], &["TagKey"]];
/// No schema keyword names a list's key. These are the fields that do so across the registry.
const ITEM_KEYS: &[&[&str]] = &[
    &["Key"],
    &["TagKey"],
    &["Name"],
    &["Id"],
    &["PolicyName"],
    &["IndexName"],
    &["DeviceName"],
    &["ParameterName"],
];

impl Dialect for Schema {
    fn access(&self, path: &Path) -> Access {
        let named = |pointers: &[Pointer]| pointers.iter().any(|pointer| pointer.names(path));
        if named(&self.read_only) {
            Access::ReadOnly
        } else if named(&self.write_only) {
            Access::WriteOnly
        } else {
            Access::ReadWrite
        }
    }

    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        if spelling::same_json(live, written)
            || self.shape().at(path).is_opaque()
                && spelling::same_in_policy(path.field(), live, written)
        {
            return true;
        }
        let (Some(live), Some(written)) = (live.as_str(), written.as_str()) else {
            return false;
        };
        let at_path = |pointer: &Pointer| pointer.covers(path.keys());
        let mut transforms = self
            .transforms
            .iter()
            .filter(|(pointer, _)| at_path(pointer));
        transforms.any(|(_, code)| spelling::transformed(code, live, written))
            || spelling::same_network(path.field(), live, written)
            || self.create_only.iter().any(at_path) && spelling::is_arn_of(live, written)
    }

    /// `DefaultAction: {Allow: {}}` says something; an empty `VpcConfig` at the top does not.
    fn empty_matters(&self, path: &Path) -> bool {
        path.steps().len() > 1 && self.shape().at(path).is_closed()
    }

    fn free_form(&self, path: &Path) -> bool {
        let shape = self.shape().at(path);
        shape.is_text_map()
            || self.tags().names(path)
                && shape.field_names().next().is_none()
                && shape.types() != ["array"]
    }

    fn list_keys(&self, path: &Path) -> &[&[&str]] {
        match self.shape().at(path).is_opaque() {
            true => TAG_KEYS,
            false => ITEM_KEYS,
        }
    }

    fn ordered(&self, path: &Path) -> bool {
        let shape = self.shape().at(path);
        match shape.is_opaque() {
            true => !path.keys().any(|key| key == "Statement"),
            false => shape.is_ordered(),
        }
    }

    fn service_owned(&self, path: &Path, item: &Value) -> bool {
        let key = item["Key"].as_str().unwrap_or_default();
        self.tags().names(path) && key.starts_with("aws:")
    }
}

/// The merge ignores the order of named items, but a pipeline's stages have one. Lists of names and values are left
/// out: they come back shuffled whatever their schema says.
pub(super) fn keep_orders(schema: &Schema, path: &Path, written: &Value, options: &mut Options) {
    match written {
        Value::Object(fields) => {
            for (key, field) in fields {
                keep_orders(schema, &path.key(key), field, options);
            }
        }
        Value::Array(items) => {
            let shape = schema.shape().at(path);
            let item = shape.item();
            let named = item.has_field("Name") || item.has_field("Id");
            if named && shape.is_ordered() && !item.has_field("Value") {
                let own = options.lists.keys().find(|pattern| path.matches(pattern));
                let pattern = own.cloned().unwrap_or_else(|| path.to_string());
                let list = options.lists.entry(pattern).or_default();
                if list.purge != Some(false) {
                    list.ordered.get_or_insert(true);
                }
            }
            for (index, item) in items.iter().enumerate() {
                keep_orders(schema, &path.item(index, item), item, options);
            }
        }
        _ => {}
    }
}
