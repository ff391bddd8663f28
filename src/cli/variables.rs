//! `--var` and `--vars`.

use serde_json::Value;

use super::arguments::FileArguments;
use crate::error::{Error, Place, Result};
use crate::load::{self, Data, Node};

/// In the order in which later ones win.
pub(super) fn read(arguments: &FileArguments) -> Result<Vec<(String, Node)>> {
    let mut variables = Vec::new();
    for path in &arguments.vars {
        let node = load::read_value(path)?;
        if !matches!(node.data, Data::Map(_) | Data::Null) {
            return Err(Error::input("variables are a map of names and values").at(&node.place));
        }
        variables.extend(
            node.entries()
                .iter()
                .map(|(key, value)| (key.name.clone(), value.clone())),
        );
    }
    for assignment in &arguments.var {
        // The text stays out of the message, since it may be a secret.
        let (name, text) = assignment
            .split_once('=')
            .ok_or_else(|| Error::input("--var takes NAME=VALUE"))?;
        variables.push((
            name.trim().to_owned(),
            Node::from_json(typed(text), &Place::whole("--var")),
        ));
    }
    Ok(variables)
}

/// For each value of a `--vars` file that looks like a template. It stays out of the text, as it may be a secret.
pub(super) fn warnings(variables: &[(String, Node)]) -> impl Iterator<Item = String> {
    let is_template = |node: &Node| node.as_str().is_some() && load::has_templates(node);
    let all = variables.iter();
    let templated = all.filter(move |(_, value)| value.descendants().any(is_template));
    templated.map(|(name, value)| {
        format!(
            "{}: `{name}` holds `{{{{`, which a --vars file does not evaluate\n  \
             hint: to compute it, move it to a `kind: variables` document; if it is meant as text, put !unsafe before it",
            value.place
        )
    })
}

/// A boolean, a whole number, or a JSON list or map keeps its type. All else is text, `1.10` and `007` included.
fn typed(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value @ (Value::Array(_) | Value::Object(_) | Value::Bool(_))) => value,
        Ok(Value::Number(number)) if number.is_i64() && number.to_string() == text => number.into(),
        _ => text.into(),
    }
}
