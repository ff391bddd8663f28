//! Writes YAML.

use serde::ser::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{DoubleQuoted, FlowMap, FlowSeq, Tagged};

use super::template;
use crate::report::harmless;

pub(crate) fn to_yaml(value: &impl Serialize) -> String {
    // Never folded, so that a one-value change is a one-line diff.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2, compact_list_indent: false };
    serde_saphyr::to_string_with_options(value, options)
        .unwrap_or_else(|error| format!("# cannot be shown: {error}\n"))
}

pub(crate) fn to_yaml_line(value: &Value) -> String {
    let text = match value {
        Value::Array(_) => to_yaml(&FlowSeq(value)),
        Value::Object(_) => to_yaml(&FlowMap(value)),
        _ => to_yaml(value),
    };
    match text.trim_end() {
        line if line.contains('\n') => value.to_string(),
        line => line.to_owned(),
    }
}

/// Serialises a document so that it reads back as the same values: text that looks like a template is protected.
pub(crate) struct Protected<'a> {
    pub value: &'a Value,
    /// JSON has no `!unsafe`.
    pub tags: bool,
}

/// The same, but for some texts that are meant as expressions.
pub(crate) struct Linked<'a> {
    pub value: &'a Value,
    pub tags: bool,
    pub expressions: &'a [String],
}

impl Serialize for Protected<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { value, tags } = *self;
        Linked {
            value,
            tags,
            expressions: &[],
        }
        .serialize(serializer)
    }
}

impl Serialize for Linked<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let inner = |value| Linked { value, ..*self };
        match self.value {
            Value::String(text) if self.expressions.contains(text) => {
                Text(text.clone()).serialize(serializer)
            }
            Value::String(text) if text.contains("{{") && self.tags => {
                Tagged(Text(text.clone()), Some("!unsafe".into())).serialize(serializer)
            }
            Value::String(text) => Text(template::protect(text)).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(inner)),
            Value::Object(fields) => serializer.collect_map(
                fields
                    .iter()
                    .map(|(key, value)| (protect_key(key), inner(value))),
            ),
            other => other.serialize(serializer),
        }
    }
}

/// The terminal gets a character that steers it as an escape, which YAML reads back only in double quotes.
struct Text(String);

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match harmless(&self.0) == self.0 {
            true => serializer.serialize_str(&self.0),
            false => DoubleQuoted(&self.0).serialize(serializer),
        }
    }
}

/// The printer cannot be made to quote a key, so one that needs an escape becomes an expression.
fn protect_key(key: &str) -> String {
    match harmless(key) == key {
        true => template::protect(key),
        false => format!("{{{{ {} }}}}", harmless(&Value::from(key).to_string())),
    }
}
