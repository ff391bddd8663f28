//! Gives a definition the names and JSON types that its schema asks for, since Cloud Control forgives nothing.

use serde_json::{Map, Number, Value, json};

use super::schema::Schema;
use super::shape::Shape;
use crate::aws::action::folded;
use crate::error::{Error, Result};
use crate::load::{Node, UNKNOWN};

/// Reports every mistake at once, each with its line.
pub(super) fn conform(schema: &Schema, written: &Node) -> Result<Value> {
    let mut walk = Walk {
        schema,
        keys: Vec::new(),
        errors: Vec::new(),
    };
    let value = walk.value(&schema.shape(), written);
    Error::all(walk.errors).map(|()| value)
}

struct Walk<'a> {
    schema: &'a Schema,
    /// The way to the present value.
    keys: Vec<String>,
    errors: Vec<Error>,
}

impl Walk<'_> {
    fn value(&mut self, shape: &Shape, node: &Node) -> Value {
        let types = shape.types();
        let allows = |name: &str| types.is_empty() || types.contains(&name);
        let is_tags = self.schema.tags().0 == self.keys;
        let value = node.to_json();
        match &value {
            Value::Null => value,
            Value::String(text) if text.contains(UNKNOWN) => value,
            Value::Object(_) if allows("object") => self.fields(shape, node, is_tags),
            Value::Array(_) if allows("array") => self.items(shape, node),
            Value::Object(fields)
                if allows("array") && shape.is_pair_list() && !is_pair(fields) =>
            {
                self.pairs(shape, node)
            }
            Value::Array(items) if allows("object") && (is_tags || shape.is_text_map()) => {
                match as_map(items) {
                    Some(map) => self.fields(shape, &Node::from_json(map, &node.place), is_tags),
                    None => self.wrong(&types, node),
                }
            }
            // A policy written as YAML where AWS takes JSON text.
            Value::Object(_) if types == ["string"] && !node.holds_unknown() => {
                value.to_string().into()
            }
            Value::Object(_) if types == ["string"] => UNKNOWN.into(),
            _ if types == ["array"] => json!([self.value(&shape.item(), node)]),
            Value::Object(_) | Value::Array(_) => self.wrong(&types, node),
            _ if types.is_empty() => value,
            _ => scalar(shape, &types, &value).unwrap_or_else(|| self.wrong(&types, node)),
        }
    }

    fn fields(&mut self, shape: &Shape, node: &Node, is_tags: bool) -> Value {
        let mut fields = Map::new();
        for (key, child) in node.entries() {
            let known = || {
                shape
                    .field_names()
                    .find(|name| folded(name) == folded(&key.name))
            };
            let name = match shape.has_field(&key.name) || !shape.is_closed() {
                true => Some(key.name.as_str()),
                false => known(),
            };
            let Some(name) = name else {
                let error =
                    Error::input(format!("{} has no property `{}`", self.subject(), key.name));
                let names: Vec<_> = shape.field_names().collect();
                let error = error
                    .at(&key.place)
                    .hint(format!("its properties are {}", names.join(", ")));
                self.errors.push(error.suggest(&key.name, names));
                continue;
            };
            self.keys.push(name.to_owned());
            let value = match child.as_text() {
                Some(text) if is_tags => text.into(),
                _ => self.value(&shape.field(name), child),
            };
            self.keys.pop();
            if fields.insert(name.to_owned(), value).is_some() {
                self.errors.push(
                    Error::input(format!("`{name}` is given twice"))
                        .at(&key.place)
                        .hint("remove one"),
                );
            }
        }
        fields.into()
    }

    fn items(&mut self, shape: &Shape, node: &Node) -> Value {
        let (item_shape, is_set) = (shape.item(), shape.is_set());
        let mut items = Vec::new();
        for item in node.items() {
            let value = self.value(&item_shape, item);
            if !is_set || item.holds_unknown() || !items.contains(&value) {
                items.push(value);
            }
        }
        items.into()
    }

    /// `{team: web}` for `[{Key: team, Value: web}]`.
    fn pairs(&mut self, shape: &Shape, node: &Node) -> Value {
        let value_shape = shape.item().field("Value");
        let mut pairs = Vec::new();
        for (key, child) in node.entries() {
            let value = self.value(&value_shape, child);
            if value.is_null() {
                let hint = format!(
                    "write \"\" for an empty one; to remove those not written, add `lists: {{{}: {{purge: true}}}}`",
                    self.keys.join(".")
                );
                self.errors.push(
                    Error::input(format!("`{}` has no value", key.name))
                        .at(&key.place)
                        .hint(hint),
                );
            }
            pairs.push(json!({"Key": key.name, "Value": value}));
        }
        pairs.into()
    }

    fn subject(&self) -> String {
        match self.keys.is_empty() {
            true => self.schema.name.clone(),
            false => format!("`{}`", self.keys.join(".")),
        }
    }

    fn wrong(&mut self, types: &[&str], node: &Node) -> Value {
        let words = types.iter().map(|name| match *name {
            "object" => "a map",
            "array" => "a list",
            "integer" => "a whole number",
            "number" => "a number",
            "boolean" => "true or false",
            "string" => "text",
            other => other,
        });
        let expected = words.collect::<Vec<_>>().join(" or ");
        let message = format!(
            "{} must be {expected}, not {}",
            self.subject(),
            node.describe()
        );
        self.errors.push(Error::input(message).at(&node.place));
        Value::Null
    }
}

fn is_pair(fields: &Map<String, Value>) -> bool {
    fields.contains_key("Key") && fields.contains_key("Value")
}

fn as_map(pairs: &[Value]) -> Option<Value> {
    let entry = |pair: &Value| {
        Some((
            pair.get("Key")?.as_str()?.to_owned(),
            pair.get("Value")?.clone(),
        ))
    };
    pairs.iter().map(entry).collect()
}

/// A string, number or boolean as one of `types`, where that loses nothing.
fn scalar(shape: &Shape, types: &[&str], value: &Value) -> Option<Value> {
    let allows = |name| types.contains(&name);
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let document = || {
        serde_json::from_str(&text)
            .ok()
            .filter(|json: &Value| json.is_object() && allows("object"))
    };
    let number = || {
        let number = text.trim().parse::<Number>().ok()?;
        let whole = text
            .trim()
            .split_once('.')
            .filter(|(_, decimals)| decimals.bytes().all(|b| b == b'0'));
        match whole.and_then(|(digits, _)| digits.parse::<i64>().ok()) {
            Some(whole) if allows("integer") => Some(whole.into()),
            _ => (allows("number") || allows("integer") && !number.is_f64())
                .then_some(Value::Number(number)),
        }
    };
    let boolean = || {
        text.trim()
            .to_lowercase()
            .parse()
            .ok()
            .filter(|_| allows("boolean"))
            .map(Value::Bool)
    };
    let string = || {
        let mut choices = shape
            .choices()
            .filter(|choice| choice.eq_ignore_ascii_case(&text));
        let only_choice = choices.next().filter(|_| choices.next().is_none());
        allows("string").then(|| only_choice.unwrap_or(&text).into())
    };
    match value {
        Value::String(_) => document().or_else(string).or_else(number).or_else(boolean),
        _ => number().or_else(boolean).or_else(string),
    }
}
