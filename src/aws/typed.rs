//! Names, views and exports, as AWS's typed kinds share them.

use std::time::Duration;

use serde_json::{Value, json};

use super::location::Location;
use super::tagging::check_text;
use crate::engine::{Collection, Done, Exported, Identity, Sibling, Writes};
use crate::error::Result;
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

/// All the resources of a kind or type in a region, or with `is_global`, in the account.
pub(super) fn collection(name: &str, location: &Location, is_global: bool) -> Collection {
    let region = if is_global { "" } else { &location.region };
    Collection {
        id: format!("aws:{:?}:{region}/{name}", location.profile),
        is_global,
        parents: None,
    }
}

pub(super) fn sibling(kind: &str, name: &str) -> Sibling {
    Sibling {
        address: format!("{kind}/{name}"),
        view: json!({"name": name}),
        ..Sibling::default()
    }
}

/// A map without the fields whose values `is_dropped` picks.
pub(super) fn without(mut map: Value, is_dropped: fn(&Value) -> bool) -> Value {
    if let Value::Object(fields) = &mut map {
        fields.retain(|_, field| !is_dropped(field));
    }
    map
}

/// A map without its empty fields.
pub(super) fn view(map: Value) -> Value {
    without(map, crate::http::json::is_empty)
}

/// A map with the fields of another, which win.
pub(super) fn extended(mut map: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut map, more) {
        fields.extend(more);
    }
    map
}

pub(super) fn map_writes<A, B>(writes: Writes<A>, wrap: impl Fn(A) -> B) -> Writes<B> {
    let wrapped = |(intent, write)| (intent, wrap(write));
    writes.into_iter().map(wrapped).collect()
}

/// A write that has ended.
pub(super) fn done(answer: impl Into<Value>) -> Done {
    Done {
        answer: answer.into(),
        async_url: None,
    }
}

/// `keys` hold the resource's `name`.
pub(super) fn exported(kind: &str, location: &Location, keys: Value) -> Exported {
    let name = keys["name"].as_str().unwrap_or_default();
    let head = json!({"kind": kind, "name": name, "region": location.region});
    let name = format!("{}-{name}", kind.trim_start_matches("aws."));
    Exported::new(name, extended(head, keys))
}

/// A live resource, for `get` and `export`.
pub(super) struct Described {
    pub response: Value,
    /// An error says why no document can stand for it.
    pub exported: Result<Exported>,
}
