//! The RFC 6902 patch that turns what was read into what is to be sent.

use serde_json::{Value, json};

use super::schema::Schema;

/// Lists are replaced whole, since AWS applies the patch to a read of its own, whose order may differ.
///
/// Write-only values are in `body` and not in `live`, so every patch adds them again. With `again`, so are all values
/// that it holds.
pub(super) fn between(
    schema: &Schema,
    live: &Value,
    body: &Value,
    again: Option<&Value>,
) -> Vec<Value> {
    let mut patch = Patch {
        schema,
        keys: Vec::new(),
        operations: Vec::new(),
    };
    patch.compare(Some(live), Some(body), again);
    patch.operations
}

struct Patch<'a> {
    schema: &'a Schema,
    keys: Vec<&'a str>,
    operations: Vec<Value>,
}

impl<'a> Patch<'a> {
    fn compare(&mut self, live: Option<&'a Value>, body: Option<&'a Value>, again: Option<&Value>) {
        // AWS refuses a patch that so much as names one.
        if self
            .schema
            .create_only
            .iter()
            .any(|pointer| pointer.covers(self.keys.iter().copied()))
        {
            return;
        }
        match (live, body) {
            (Some(Value::Object(live)), Some(Value::Object(body))) => {
                let removed = live.keys().filter(|key| !body.contains_key(*key));
                for key in body.keys().chain(removed) {
                    self.keys.push(key);
                    self.compare(
                        live.get(key),
                        body.get(key),
                        again.and_then(|again| again.get(key)),
                    );
                    self.keys.pop();
                }
            }
            _ if live == body && again.is_none() => {}
            // `add` also replaces, and unlike `replace` it holds whether or not AWS's own read has the property.
            (_, Some(value)) => self
                .operations
                .push(json!({"op": "add", "path": self.path(), "value": value})),
            (_, None) => self
                .operations
                .push(json!({"op": "remove", "path": self.path()})),
        }
    }

    fn path(&self) -> String {
        let escaped = self
            .keys
            .iter()
            .map(|key| key.replace('~', "~0").replace('/', "~1"));
        escaped.fold(String::new(), |path, key| path + "/" + &key)
    }
}
