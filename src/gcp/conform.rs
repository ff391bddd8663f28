//! Holds a definition to its schema. Compute accepts a mistyped field without a word, and then never shows it.

use serde_json::Value;

use super::discovery::Shape;
use crate::error::{Error, Result};
use crate::load::{Node, UNKNOWN};

/// Gives each value the type and spelling that `shape` asks for. What the `live` resource has is accepted even if
/// the schema lacks it. `beside` finds the fields at the top that only a create request has.
pub(super) fn conform<'a>(
    definition: &mut Value,
    shape: Shape<'a>,
    beside: &dyn Fn(&str) -> Option<Shape<'a>>,
    live: Option<&Value>,
    document: &Node,
) -> Result<()> {
    let mut walk = Walk {
        document,
        beside,
        path: vec!["definition".into()],
        errors: Vec::new(),
    };
    walk.value(definition, shape, live.into_iter().collect());
    Error::all(walk.errors)
}

struct Walk<'w, 'a> {
    document: &'w Node,
    beside: &'w dyn Fn(&str) -> Option<Shape<'a>>,
    path: Vec<String>,
    errors: Vec<Error>,
}

impl<'a> Walk<'_, 'a> {
    /// `live` holds the live values at this place, in any item of the lists above it.
    fn value(&mut self, value: &mut Value, shape: Shape<'a>, live: Vec<&Value>) {
        if value.is_null()
            || shape.is_read_only()
            || value.as_str().is_some_and(|text| text.contains(UNKNOWN))
        {
            return;
        }
        match (shape.kind(), &mut *value) {
            ("object", Value::Object(fields)) => {
                for (key, field) in fields {
                    self.field(key, field, shape, &live);
                }
            }
            ("array", Value::Array(items)) => {
                let live: Vec<_> = live
                    .into_iter()
                    .filter_map(Value::as_array)
                    .flatten()
                    .collect();
                for (index, item) in items.iter_mut().enumerate() {
                    self.path.push(index.to_string());
                    if let Some(shape) = shape.item() {
                        self.value(item, shape, live.clone());
                    }
                    self.path.pop();
                }
            }
            ("string", Value::String(text)) => self.choose(text, shape, &live),
            ("string", Value::Number(_) | Value::Bool(_)) => *value = value.to_string().into(),
            ("boolean", Value::Bool(_))
            | ("integer" | "number", Value::Number(_))
            | ("any" | "", _) => {}
            ("boolean", Value::String(text)) => match text.to_ascii_lowercase().parse() {
                Ok(parsed) => *value = Value::Bool(parsed),
                Err(_) => self.expected("true or false"),
            },
            ("integer" | "number", Value::String(text)) => match text.trim().parse() {
                Ok(parsed) => *value = Value::Number(parsed),
                Err(_) => self.expected("a number"),
            },
            ("object", _) => self.expected("a map"),
            ("array", _) => self.expected("a list"),
            ("boolean", _) => self.expected("true or false"),
            ("string", _) => self.expected("text"),
            _ => self.expected("a number"),
        }
    }

    fn field(&mut self, key: &str, value: &mut Value, message: Shape<'a>, live: &[&Value]) {
        let shape = message
            .field(key)
            .or_else(|| (self.beside)(key).filter(|_| self.path.len() == 1));
        let live: Vec<_> = live.iter().filter_map(|live| live.get(key)).collect();
        self.path.push(key.to_owned());
        match shape {
            Some(shape) => self.value(value, shape, live),
            None if !message.is_message() || !live.is_empty() => {}
            None => {
                let known = message
                    .fields()
                    .filter(|(_, field)| !field.is_read_only())
                    .map(|(name, _)| name);
                let error = self.error(format!("the API has no field `{}`", self.name()));
                self.errors.push(
                    error
                        .hint("check its name, and whether another version of the API has it")
                        .suggest(key, known),
                );
            }
        }
        self.path.pop();
    }

    fn choose(&mut self, text: &mut String, shape: Shape, live: &[&Value]) {
        let choices = shape.choices();
        if choices.is_empty()
            || text.is_empty()
            || choices.contains(text)
            || live.iter().any(|live| *live == text)
        {
            return;
        }
        match choices
            .iter()
            .find(|choice| choice.eq_ignore_ascii_case(text))
        {
            Some(choice) => text.clone_from(choice),
            None => {
                let error = self.error(format!("`{}` cannot be `{text}`", self.name()));
                self.errors
                    .push(error.hint(format!("write one of {}", choices.join(", "))));
            }
        }
    }

    fn expected(&mut self, kind: &str) {
        self.errors
            .push(self.error(format!("`{}` must be {kind}", self.name())));
    }

    fn name(&self) -> String {
        self.path.get(1..).unwrap_or_default().join(".")
    }

    fn error(&self, message: String) -> Error {
        Error::input(message).at(self.document.place_of(&self.path))
    }
}
