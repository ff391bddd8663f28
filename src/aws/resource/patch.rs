//! The RFC 6902 patch that turns what was read into what is to be sent.

use serde_json::{Value, json};

use super::schema::Schema;

/// The operations for the property at `keys`.
///
/// Lists are replaced whole, since AWS applies the patch to a read of its own, whose order may differ.
///
/// Write-only values are in `body` and not in `live`, so every patch adds them again. With `again`, so are all values
/// that it holds.
pub(super) fn between(
    schema: &Schema,
    keys: &[&str],
    [live, body]: [Option<&Value>; 2],
    again: Option<&Value>,
) -> Vec<Value> {
    // AWS refuses a patch that so much as names a create-only property.
    if (schema.create_only.iter()).any(|pointer| pointer.covers(keys.iter().copied())) {
        return Vec::new();
    }
    let step = |key: &&str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    let path: String = keys.iter().map(step).collect();
    match (live, body) {
        (Some(Value::Object(live)), Some(Value::Object(body))) => {
            let field = |key: &String| {
                let keys = [keys, &[key]].concat();
                let again = again.and_then(|again| again.get(key));
                between(schema, &keys, [live.get(key), body.get(key)], again)
            };
            let removed = live.keys().filter(|key| !body.contains_key(*key));
            body.keys().chain(removed).flat_map(field).collect()
        }
        _ if live == body && again.is_none() => Vec::new(),
        // `add` also replaces, and unlike `replace` it holds whether or not AWS's own read has the property.
        (_, Some(value)) => vec![json!({"op": "add", "path": path, "value": value})],
        (_, None) => vec![json!({"op": "remove", "path": path})],
    }
}
