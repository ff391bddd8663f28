//! A JSON body read as a protocol buffer is: unknown fields refused, default values dropped, numbers respelled.

use serde_json::{Value, json};

use crate::json::{Json, entries};
use crate::wire::{Outcome, Refusal, require};

pub const INVALID: &str = "INVALID_ARGUMENT";

/// What the service keeps of a value. A null schema takes anything.
pub fn read(schema: &Value, value: &Value, path: &str) -> Outcome<Value> {
    let kind = schema.text("type");
    let invalid = || {
        Refusal::bad(
            INVALID,
            format!("Invalid value at '{path}' ({kind}), {value}"),
        )
    };
    let number = || {
        value
            .as_i64()
            .or_else(|| value.as_str()?.parse().ok())
            .ok_or_else(invalid)
    };
    Ok(match (kind, schema.text("format"), value) {
        ("" | "any", ..) | (.., Value::Null) | ("boolean", _, Value::Bool(_)) => value.clone(),
        ("integer", ..) => number()?.into(),
        (_, "int64" | "uint64", _) => number()?.to_string().into(),
        (_, "google-duration", Value::String(text)) => duration(text).ok_or_else(invalid)?.into(),
        ("string", _, Value::String(_)) => value.clone(),
        ("array", _, Value::Array(items)) => items
            .iter()
            .map(|item| read(&schema["items"], item, path))
            .collect::<Outcome<_>>()?,
        ("object", _, Value::Object(_)) => object(schema, value, path)?,
        _ => return Err(invalid()),
    })
}

fn object(schema: &Value, value: &Value, path: &str) -> Outcome<Value> {
    let mut kept = json!({});
    for (name, value) in entries(value) {
        if let Some(item) = schema.get("additionalProperties") {
            kept.insert(name, read(item, value, path)?);
            continue;
        }
        let field = &schema["properties"][name];
        require!(
            !field.is_null(),
            INVALID,
            "Invalid JSON payload received. Unknown name \"{name}\" at '{path}': Cannot find field."
        );
        let value = read(field, value, &format!("{path}.{name}"))?;
        let unset = [json!(null), json!(false), json!(0), json!(""), json!([])].contains(&value)
            || (field.has("additionalProperties") && value == json!({}));
        if !(unset || field.has("readOnly") || field["description"] == "Input only.") {
            kept.insert(name, value);
        }
    }
    Ok(kept)
}

/// Fractions come back in groups of three digits.
fn duration(text: &str) -> Option<String> {
    let seconds = text.strip_suffix('s')?;
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let (whole, fraction) = (whole.parse::<u64>().ok()?, fraction.trim_end_matches('0'));
    match fraction.len().next_multiple_of(3) {
        0 => Some(format!("{whole}s")),
        width => fraction
            .parse::<u32>()
            .ok()
            .map(|_| format!("{whole}.{fraction:0<width$}s")),
    }
}

/// The live resource with each masked field replaced whole, or cleared where the body lacks it.
pub fn apply_mask(schema: &Value, live: &Value, sent: &Value, mask: &str) -> Outcome<Value> {
    require!(
        !mask.is_empty(),
        INVALID,
        "The update_mask in the request must be set, and must contain a non-empty paths list."
    );
    let mut updated = live.clone();
    for path in mask.split(',') {
        let path = path.trim().replace('`', "");
        let (first, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
        let first = camel_case(first);
        let field = &schema["properties"][&first];
        require!(
            schema.is_null() || !field.is_null(),
            INVALID,
            "Invalid update_mask provided: '{path}' is not a known field."
        );
        require!(
            field["description"] != "Immutable." && !field.has("readOnly") && first != "name",
            INVALID,
            "Invalid update_mask provided: the field '{path}' is not mutable."
        );
        require!(
            rest.is_empty() || field["type"] != "array",
            INVALID,
            "Invalid update_mask provided: '{path}' leads into a list."
        );
        let path = format!("{first}{rest}");
        match sent.at(&path) {
            Value::Null => drop(updated.remove(&path)),
            value => updated.set(&path, value.clone()),
        }
    }
    Ok(updated)
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words
        .filter_map(|word| word.split_at_checked(1))
        .fold(first, |name, (initial, rest)| {
            name + &initial.to_uppercase() + rest
        })
}
