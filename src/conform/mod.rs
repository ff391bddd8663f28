//! Holds a definition to its schema, and gives each value the name and JSON type that the schema asks for.

pub(crate) mod describe;

use serde_json::{Number, Value};

use crate::error::{Error, Result};
use crate::load::{Data, Key, Node};

/// What a cloud's schema says about one place in a definition.
pub(crate) trait Expected: Sized {
    /// The JSON types that the value may have; empty when anything goes.
    fn types(&self) -> Vec<&str>;

    /// The field's name as the schema spells it. `path` leads to the map that holds it.
    fn field(&self, key: &str, path: &[String]) -> Result<(String, Self)>;

    fn item(&self) -> Self;

    /// Whether a repeated item counts once.
    fn is_set(&self) -> bool {
        false
    }

    /// The value in the form that the API takes, where users may write another.
    fn respell(&self, node: &Node, path: &[String]) -> Result<Option<Node>>;
}

/// Reports every mistake at once, each with its line. Unknown values stay as they are.
pub(crate) fn conform(expected: &impl Expected, written: &Node) -> Result<Node> {
    value(expected, written, &mut Vec::new())
}

fn value(expected: &impl Expected, written: &Node, path: &mut Vec<String>) -> Result<Node> {
    if matches!(written.data, Data::Null | Data::Unknown(_)) {
        return Ok(written.clone());
    }
    let respelled = expected
        .respell(written, path)
        .map_err(|error| error.at(&written.place))?;
    let node = respelled.as_ref().unwrap_or(written);
    let types = expected.types();
    let allows = |name| types.is_empty() || types.contains(&name);
    let data = match &node.data {
        Data::Map(entries) if allows("object") => Some(fields(expected, entries, path)?),
        Data::List(list) if allows("array") => Some(items(expected, list, path)?),
        Data::Map(_) | Data::List(_) => None,
        _ if types.is_empty() || node.is_unknown() => return Ok(node.clone()),
        _ => scalar(&types, &node.to_json()).map(|value| Node::from_json(value, &node.place).data),
    };
    data.map(|data| Node::new(data, &node.place))
        .ok_or_else(|| wrong_type(&types, node, path))
}

fn fields(
    expected: &impl Expected,
    entries: &[(Key, Node)],
    path: &mut Vec<String>,
) -> Result<Data> {
    let mut names = std::collections::HashSet::new();
    let field = |(key, node): &(Key, Node)| {
        let at_key = |error: Error| error.certain().at(&key.place);
        let (name, inner) = expected.field(&key.name, path).map_err(at_key)?;
        if !names.insert(name.clone()) {
            return Err(at_key(
                Error::input(format!("`{name}` is given twice")).hint("remove one"),
            ));
        }
        path.push(name.clone());
        let conformed = value(&inner, node, path);
        path.pop();
        Ok((Key::new(name, &key.place), conformed?))
    };
    Error::gather(entries.iter().map(field)).map(Data::Map)
}

fn items(expected: &impl Expected, list: &[Node], path: &mut Vec<String>) -> Result<Data> {
    let inner = expected.item();
    let mut items = Error::gather(list.iter().map(|item| value(&inner, item, path)))?;
    let mut seen = std::collections::HashSet::new();
    if expected.is_set() {
        items.retain(|item| item.holds_unknown() || seen.insert(item.to_json()));
    }
    Ok(Data::List(items))
}

/// A string, number or boolean as one of `types`, where that loses nothing.
fn scalar(types: &[&str], value: &Value) -> Option<Value> {
    let allows = |name| types.contains(&name);
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let number = || {
        let number = text.trim().parse::<Number>().ok()?;
        let whole = (text.trim().split_once('.'))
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
    let string = || allows("string").then(|| text.as_str().into());
    match value {
        Value::String(_) => string().or_else(number).or_else(boolean),
        _ => number().or_else(boolean).or_else(string),
    }
}

fn wrong_type(types: &[&str], node: &Node, path: &[String]) -> Error {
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
    let subject = if path.is_empty() {
        "definition".into()
    } else {
        path.join(".")
    };
    Error::input(format!(
        "`{subject}` must be {expected}, not {}",
        node.describe()
    ))
    .at(&node.place)
}
