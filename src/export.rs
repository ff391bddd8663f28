//! Turns a live resource of any cloud into the `definition` of an exported document.

use std::fmt::Display;

use serde_json::Value;

use crate::context::Context;
use crate::merge::{self, Dialect, Path};
use crate::secret::Secrets;

/// One field of a map, as a cloud's rule sees it.
pub(crate) struct Field<'a> {
    pub path: &'a Path,
    pub parent: &'a Value,
    /// The parent holds the user's own keys and values, as tags do.
    pub in_free_form: bool,
}

/// A cloud's exception for one field.
pub(crate) enum Exception {
    /// Exported as it is, even when empty.
    Keep,
    Drop,
    /// Dropped, and named in the warning.
    Secret,
}

/// An exported `definition`, and what it lacks.
pub(crate) struct Definition {
    pub fields: Value,
    /// Each says what was left out, and why.
    pub omissions: Vec<String>,
}

impl Definition {
    /// The writable fields of `live`, without secrets and without empty values that mean nothing.
    pub fn of(
        live: &Value,
        dialect: &dyn Dialect,
        exception: impl Fn(Field) -> Option<Exception>,
    ) -> Self {
        let mut fields = merge::writable(live, dialect);
        let mut tidy = Tidy {
            dialect,
            exception: &exception,
            secrets: Secrets::new(false).remove_from(&mut fields, &[]),
        };
        let fields = tidy.value(&Path::default(), &fields);
        let secrets = (!tidy.secrets.is_empty())
            .then(|| format!("left out as secret: {}", tidy.secrets.join(", ")));
        Self {
            fields,
            omissions: Vec::from_iter(secrets),
        }
    }

    /// The fields, after a warning about `address` for each omission.
    pub fn with_warnings(self, context: &Context, address: impl Display) -> Value {
        for omission in &self.omissions {
            context.warn(&format!("{address}: {omission}"));
        }
        self.fields
    }
}

struct Tidy<'a> {
    dialect: &'a dyn Dialect,
    exception: &'a dyn Fn(Field) -> Option<Exception>,
    secrets: Vec<String>,
}

impl Tidy<'_> {
    fn value(&mut self, path: &Path, value: &Value) -> Value {
        match value {
            Value::Object(fields) => {
                let in_free_form = self.dialect.free_form(path);
                let kept = fields.iter().filter_map(|(key, field)| {
                    let place = Field {
                        path: &path.key(key),
                        parent: value,
                        in_free_form,
                    };
                    Some((key, self.field(place, field)?))
                });
                kept.collect()
            }
            // An empty item stays, since dropping it would move the others.
            Value::Array(items) => (items.iter().enumerate())
                .map(|(index, item)| self.value(&path.item(index, item), item))
                .collect(),
            _ => value.clone(),
        }
    }

    fn field(&mut self, field: Field, value: &Value) -> Option<Value> {
        let Field {
            path, in_free_form, ..
        } = field;
        match (self.exception)(field) {
            Some(Exception::Keep) => Some(value.clone()),
            Some(Exception::Drop) => None,
            Some(Exception::Secret) => {
                self.secrets.push(path.to_string());
                None
            }
            None if in_free_form => Some(value.clone()),
            None => Some(self.value(path, value)).filter(|value| match value {
                Value::Object(fields) => !fields.is_empty() || self.dialect.empty_matters(path),
                Value::Array(items) => !items.is_empty(),
                _ => !value.is_null() && value != "",
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Tagged;

    impl Dialect for Tagged {
        fn free_form(&self, path: &Path) -> bool {
            path.matches("tags")
        }

        fn empty_matters(&self, path: &Path) -> bool {
            path.matches("marker")
        }
    }

    #[test]
    fn secrets_go_and_empty_values_stay_only_where_they_mean_something() {
        let live = json!({
            "tags": {"blank": "", "key": "k"}, "marker": {}, "kept": "", "own": 1, "off": false,
            "nested": {"list": [], "text": ""}, "items": [{"text": ""}], "password": "p",
        });
        let exception = |field: Field| match field.path.field() {
            "kept" => Some(Exception::Keep),
            "own" => Some(Exception::Drop),
            "key" => Some(Exception::Secret),
            _ => None,
        };
        assert_eq!(
            Definition::of(&live, &Tagged, exception).fields,
            json!({"tags": {"blank": ""}, "marker": {}, "kept": "", "off": false, "items": [{}]})
        );
    }
}
