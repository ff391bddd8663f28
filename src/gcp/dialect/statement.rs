//! The statements of an access policy. Each is one value: a condition or a principal that only the live one has is a
//! difference, and a changed one inherits nothing.

use serde_json::Value;

use super::Google;
use crate::gcp::discovery::Shape;
use crate::gcp::quirks;
use crate::http::json;
use crate::merge::{Access, Dialect, Path};

/// Each is a branch of an organization policy's rule, so even `false` says which sort of rule it is.
const VERDICTS: [&str; 3] = ["enforce", "allowAll", "denyAll"];

impl Google<'_> {
    /// Whether the list at `path`, with items of this shape, holds statements. Most can have an IAM condition.
    pub(super) fn is_statement(&self, path: &Path, item: Option<Shape>) -> bool {
        let field = |name| item.and_then(|item| item.field(name));
        let condition = field("condition").and_then(Shape::reference);
        self.lists(quirks::STATEMENTS, path.field())
            || condition.is_some_and(|name| name.ends_with("Expr"))
                && (field("role").is_some() || field("members").is_some())
    }

    /// Whether each says all that the other does. Every list in a statement is a set.
    pub(super) fn same_statement(&self, path: &Path, live: &Value, written: &Value) -> bool {
        match (live, written) {
            _ if live == written || self.access(path) == Access::ReadOnly => true,
            (Value::Object(_), Value::Object(_)) => {
                let mut keys = json::fields(live).chain(json::fields(written));
                keys.all(|(key, _)| self.same_statement(&path.key(key), &live[key], &written[key]))
            }
            (Value::Array(live), Value::Array(written)) => {
                let item = path.item(0, &Value::Null);
                let same = |live, written| self.same_statement(&item, live, written);
                (live.iter()).all(|live| written.iter().any(|written| same(live, written)))
                    && (written.iter()).all(|written| live.iter().any(|live| same(live, written)))
            }
            (Value::Null, only) | (only, Value::Null) => self.says_nothing(path, only),
            (Value::String(_), Value::String(_)) => self.same(path, live, written),
            _ => false,
        }
    }

    fn says_nothing(&self, path: &Path, value: &Value) -> bool {
        match value {
            Value::Null => true,
            _ if VERDICTS.contains(&path.field()) => false,
            Value::Object(fields) => {
                !self.empty_matters(path)
                    && (fields.iter()).all(|(key, it)| self.says_nothing(&path.key(key), it))
            }
            Value::Array(items) => items.is_empty(),
            _ => value == "" || self.same_as_absent(path, value),
        }
    }
}
