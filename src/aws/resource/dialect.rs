//! How a type's schema steers the merge.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::schema::{Pointer, Schema};
use super::shape::{Shape, one_or_many};
use super::{choice, lists, policy, spelling};
use crate::merge::{Access, Dialect, Path};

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
        let shape = self.shape().at(path);
        if let Some(written) = policy_of_one(&shape, path, written) {
            return policy::same(&json!({"Statement": live}), &written);
        }
        // AWS stores the `Value` of a tag or a parameter as it is, even if it looks like JSON.
        let is_verbatim = path.field() == "Value" && live.is_string() && written.is_string();
        let mut transforms = (self.transforms.iter()).filter(|(at, _)| at.covers(path.keys()));
        if !is_verbatim && spelling::same_document(live, written)
            || shape.is_opaque()
                && is_in_statement(path)
                && policy::same_value(path.field(), live, written)
            || transforms.any(|(_, code)| spelling::transformed(code, live, written))
        {
            return true;
        }
        let (Some(live), Some(written)) = (live.as_str(), written.as_str()) else {
            return shape.is_opaque() && one_or_many(live) == one_or_many(written);
        };
        let spellings =
            BTreeSet::from_iter(shape.choices().filter(|it| it.eq_ignore_ascii_case(live)));
        spellings.len() == 1 && live.eq_ignore_ascii_case(written)
            || !shape.is_opaque() && spelling::same_by_field(path, live, written)
            || self.is_fixed(path.keys()) && spelling::same_when_fixed(live, written)
    }

    fn is_atomic(&self, path: &Path, written: &Value) -> bool {
        let is_policy = policy::is_policy(written);
        if !is_policy && path.field() != "Statement" {
            return false;
        }
        let shape = self.shape().at(path);
        let is_shared = self.shared_policies.iter().any(|it| path.matches(it));
        is_policy && !shape.has_field("Statement") && !is_shared
            || policy_of_one(&shape, path, written).is_some()
    }

    fn is_displaced(
        &self,
        path: &Path,
        live: &Map<String, Value>,
        written: &Map<String, Value>,
    ) -> bool {
        choice::is_displaced(self, path, live, written)
    }

    /// A missing map or a missing `true` may mean that a feature is off, whatever the defaults are.
    fn same_as_absent(&self, path: &Path, written: &Value) -> bool {
        path.steps().len() == 1 && *written != true && self.shape().at(path).defaults_to(written)
    }

    /// `DefaultAction: {Allow: {}}` says something; an empty `VpcConfig` at the top does not.
    fn empty_matters(&self, path: &Path) -> bool {
        path.steps().len() > 1
            && (self.shape().at(path).is_closed() || choice::is_branch(self, path))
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
            true => lists::TAG_KEYS,
            false => lists::ITEM_KEYS,
        }
    }

    /// S3 names a lifecycle rule that has no `Id`.
    fn invents_keys(&self, path: &Path) -> bool {
        let item = self.shape().at(path).item();
        path.field().ends_with("Rules") && item.has_field("Id") && !item.requires("Id")
    }

    fn grants_access(&self, path: &Path) -> bool {
        lists::grants_access(&self.name, path.field())
    }

    fn ordered(&self, path: &Path) -> bool {
        let shape = self.shape().at(path);
        match shape.is_opaque() {
            true => !is_in_statement(path),
            false => lists::is_ordered(&shape, path),
        }
    }

    fn service_owned(&self, path: &Path, item: &Value) -> bool {
        let key = item["Key"].as_str().unwrap_or_default();
        self.tags().names(path) && key.starts_with("aws:")
    }
}

/// A property that holds a single statement, as an event bus policy's does, as a whole policy.
fn policy_of_one(shape: &Shape, path: &Path, written: &Value) -> Option<Value> {
    (path.field() == "Statement" && !shape.is_opaque() && written.get("Effect").is_some())
        .then(|| json!({"Statement": written}))
}

fn is_in_statement(path: &Path) -> bool {
    path.keys().any(|key| key == "Statement")
}
