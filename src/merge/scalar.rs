//! Spellings of one value that every cloud shares.

use serde_json::{Number, Value};

/// Null, `""`, `[]`, or a map of nothing else.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Equality that sees through quoting. A live string is text, so `"1.10"` is not `1.1`.
pub fn same(live: &Value, written: &Value) -> bool {
    match (live, written) {
        (Value::Number(a), Value::Number(b)) => same_number(a, b),
        (Value::Number(a), Value::String(b)) => b.parse().is_ok_and(|b| same_number(a, &b)),
        (Value::String(a), Value::Number(b)) => *a == b.to_string(),
        (Value::Bool(a), Value::String(b)) | (Value::String(b), Value::Bool(a)) => {
            b.eq_ignore_ascii_case(if *a { "true" } else { "false" })
        }
        _ => live == written,
    }
}

fn same_number(a: &Number, b: &Number) -> bool {
    a == b || (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()
}

/// `written` in the type that the cloud uses for this field, where that loses nothing.
pub fn typed_like(live: &Value, written: &Value) -> Value {
    let converted = match (live, written) {
        (Value::String(_), Value::Number(_) | Value::Bool(_)) => Some(written.to_string().into()),
        (Value::Number(_), Value::String(text)) => text.parse().ok().map(Value::Number),
        (Value::Bool(_), Value::String(text)) => {
            text.to_ascii_lowercase().parse().ok().map(Value::Bool)
        }
        _ => None,
    };
    converted.unwrap_or_else(|| written.clone())
}
