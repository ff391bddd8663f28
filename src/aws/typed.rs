//! Names, views and exports, as AWS's typed kinds share them.

use std::time::Duration;

use serde_json::{Map, Value};

use super::location::Location;
use super::tagging::check_text;
use crate::engine::{Exported, Identity};
use crate::error::{Cause, Error, Result};
use crate::load::Located;

/// For how long EC2, Auto Scaling and S3 may answer as if a write had not happened.
pub(super) const READ_LAG: Duration = Duration::from_secs(60);

pub(super) fn parse_name(name: Located<String>) -> Result<String> {
    if name.trim().is_empty() {
        return Err(name.error("`name` is empty"));
    }
    if name.trim() != name.value {
        return Err(name
            .error("`name` starts or ends with a space, which AWS may drop")
            .hint("remove the space"));
    }
    check_text("`name`", &name, 255).map_err(|error| error.at(&name.place))?;
    Ok(name.value)
}

/// A name as one step of an identity's id, where a `/` would make it another's child.
pub(super) fn id_segment(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F")
}

/// For a resource whose name is unique in its region.
pub(super) fn identity(kind: &str, location: &Location, name: &str) -> Identity {
    Identity {
        id: format!("{}/{kind}/{}", location.key(), id_segment(name)),
        address: format!("{kind}/{name}"),
        name: name.to_owned(),
        account: location.to_string(),
        ..Identity::default()
    }
}

/// A map of the fields that say something.
pub(super) fn view<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let is_empty = |value: &Value| match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    };
    fields
        .into_iter()
        .filter(|(_, value)| !is_empty(value))
        .collect()
}

/// `view` with further fields.
pub(super) fn extended<'a>(
    mut view: Value,
    fields: impl IntoIterator<Item = (&'a str, Value)>,
) -> Value {
    if let Value::Object(map) = &mut view {
        map.extend(
            fields
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value)),
        );
    }
    view
}

/// Marks the codes which show that the plan was made from an old read.
pub(super) fn stale_on(codes: &[&str], error: Error) -> Error {
    match codes.contains(&error.code()) {
        true => error.because(Cause::Stale),
        false => error,
    }
}

pub(super) fn exported(kind: &str, location: &Location, name: &str, keys: Value) -> Exported {
    let mut document = Map::from_iter([
        ("kind".to_owned(), kind.into()),
        ("name".to_owned(), name.into()),
    ]);
    document.insert("region".into(), location.region.as_str().into());
    if let Value::Object(keys) = keys {
        document.extend(keys);
    }
    Exported {
        name: format!("{}-{name}", kind.trim_start_matches("aws.")),
        document: document.into(),
    }
}

/// A live resource, for `get` and `export`.
pub(super) struct Described {
    pub response: Value,
    /// An error says why no document can stand for it.
    pub exported: Result<Exported>,
}
