//! For `render`: fills in what is known, and rewrites the rest in terms of native documents' results.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::expression::{ENVIRONMENT, SUBSCRIPTION, substitute};
use super::modules::Module;
use super::scope::Scope;
use crate::error::{Error, Result};
use crate::load::{Data, Key, Node, Part, Style, parts, protect};

/// Facts that are made of one another could otherwise double in length with each task.
const LONGEST_EXPRESSION: usize = 4096;

/// What a name stands for while its value is unknown.
pub(super) enum Symbol {
    /// A task's result, under the name that its native document registers.
    Result(String, &'static dyn Module),
    /// A fact, as a native expression.
    Fact(String),
    /// A result that no native document has, such as a loop's.
    Inexpressible,
}

#[derive(Default)]
pub(super) struct Symbols(pub HashMap<String, Symbol>);

impl Symbols {
    /// Like [`Scope::render`], but where that gives an unknown value, this gives a native template.
    pub fn render(&self, node: &Node, scope: Scope<'_>) -> Result<Option<Node>> {
        let rendered = scope.render(node)?;
        if !rendered.as_ref().is_some_and(Node::holds_unknown) {
            return Ok(rendered);
        }
        let data = match &node.data {
            Data::Text(text, _) => match parts(text)?.as_slice() {
                // A list or a map in `vars` keeps its shape, so that a module can still translate it.
                [Part::Expression(name)]
                    if let Some(definition) = scope.definition(name.trim()) =>
                {
                    return self.render(definition, scope);
                }
                _ => {
                    let template = self.template(text, scope);
                    Data::Text(
                        template.map_err(|error| error.at(&node.place))?,
                        Style::Quoted,
                    )
                }
            },
            Data::List(items) => {
                let items = Error::gather(items.iter().map(|item| self.render(item, scope)))?;
                Data::List(items.into_iter().flatten().collect())
            }
            Data::Map(entries) => {
                let entries = Error::gather(entries.iter().map(|(key, value)| {
                    let key = Key::new(self.template(&key.name, scope)?, &key.place);
                    Ok(self.render(value, scope)?.map(|value| (key, value)))
                }))?;
                Data::Map(entries.into_iter().flatten().collect())
            }
            other => other.clone(),
        };
        Ok(Some(Node::new(data, &node.place)))
    }

    /// A condition, or a list of them, as one native expression.
    pub fn condition(&self, node: &Node, scope: Scope<'_>) -> Result<String> {
        let expression = match &node.data {
            Data::List(all) => match all.as_slice() {
                [only] => self.condition(only, scope),
                all => {
                    let each = all
                        .iter()
                        .map(|one| Ok(format!("({})", self.condition(one, scope)?)));
                    Ok(each.collect::<Result<Vec<_>>>()?.join(" and "))
                }
            },
            Data::Text(text, _) if !text.contains("{{") => self.rewrite(text, scope),
            _ => self.expression(node, scope),
        };
        expression.map_err(|error| error.at(&node.place))
    }

    /// Any value as one native expression.
    pub fn expression(&self, node: &Node, scope: Scope<'_>) -> Result<String> {
        let joined =
            |pieces: Result<Vec<String>>, between| pieces.map(|pieces| pieces.join(between));
        match &node.data {
            Data::Text(text, style) if *style != Style::Literal && text.contains("{{") => {
                let pieces = parts(text)?.into_iter().map(|part| match part {
                    Part::Text(text) => Ok(literal(&text.into())),
                    Part::Expression(inner) => Ok(format!("({})", self.rewrite(inner, scope)?)),
                });
                joined(pieces.collect(), " ~ ")
            }
            Data::List(items) => {
                let items = items.iter().map(|item| self.expression(item, scope));
                Ok(format!("[{}]", joined(items.collect(), ", ")?))
            }
            Data::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    let name = Node::new(Data::Text(key.name.clone(), Style::Quoted), &key.place);
                    Ok(format!(
                        "{}: {}",
                        self.expression(&name, scope)?,
                        self.expression(value, scope)?
                    ))
                });
                Ok(format!("{{{}}}", joined(entries.collect(), ", ")?))
            }
            _ => Ok(literal(&node.to_json())),
        }
    }

    /// The text with what is known filled in, and native expressions for the rest.
    fn template(&self, text: &str, scope: Scope<'_>) -> Result<String> {
        let piece = |part| match part {
            Part::Text(text) => Ok(text.to_owned()),
            Part::Expression(expression) => match scope.evaluate(expression)?.known() {
                None => Ok(format!("{{{{ {} }}}}", self.rewrite(expression, scope)?)),
                Some(Value::String(text)) => Ok(protect(&text)),
                Some(value) => Ok(value.to_string()),
            },
        };
        parts(text)?.into_iter().map(piece).collect()
    }

    /// The expression without any name that only the task file knows.
    fn rewrite(&self, expression: &str, scope: Scope<'_>) -> Result<String> {
        let rewritten = substitute(expression, |path| {
            let name = path.split('.').next().unwrap_or(path);
            let fields = path.strip_prefix(name).unwrap_or_default();
            let symbol = self.0.get(name).filter(|_| !scope.is_local(name));
            let value = match (name, symbol, scope.definition(name)) {
                (SUBSCRIPTION, ..) => "subscription_id".to_owned(),
                (ENVIRONMENT, ..) => "env".to_owned(),
                (_, Some(Symbol::Result(native, module)), _) => {
                    return result_field(native, *module, path, fields);
                }
                (_, Some(Symbol::Inexpressible), _) => return Err(inexpressible(path)),
                (_, Some(Symbol::Fact(expression)), _) => enclosed(expression),
                _ if !scope.defines(name) => name.to_owned(),
                (.., definition) => match (scope.evaluate(name)?.known(), definition) {
                    (Some(value), _) => literal(&value),
                    (_, Some(definition)) => enclosed(&self.expression(definition, scope)?),
                    // The item of a list that is not yet known.
                    _ if name == scope.task.loop_name("loop_var").unwrap_or("item") => {
                        "item".to_owned()
                    }
                    _ => return Err(inexpressible(path)),
                },
            };
            Ok(value + fields)
        })?;
        match rewritten.len() {
            0..=LONGEST_EXPRESSION => Ok(rewritten),
            _ => Err(Error::input(format!(
                "with its variables spelt out, this is longer than {LONGEST_EXPRESSION} bytes"
            ))),
        }
    }
}

/// `fields` is the end of `path`, such as `.state.id`.
fn result_field(native: &str, module: &dyn Module, path: &str, fields: &str) -> Result<String> {
    if matches!(fields, "" | ".changed" | ".failed" | ".skipped") {
        return Ok(format!("{native}{fields}"));
    }
    let steps: Vec<&str> = fields.split('.').skip(1).collect();
    let found = (1..=steps.len()).find_map(|length| {
        let (field, rest) = steps.split_at_checked(length)?;
        let field = module.native_field(&field.join("."))?;
        Some([&[native, &field], rest].concat().join("."))
    });
    found.ok_or_else(|| inexpressible(path))
}

fn inexpressible(path: &str) -> Error {
    Error::input(format!("`{path}` has no counterpart in a native document"))
        .hint("convert this task yourself, or go on applying the task file")
}

/// In brackets, unless it is a plain name or has them already.
fn enclosed(expression: &str) -> String {
    let inner = expression.trim_start_matches('(').trim_end_matches(')');
    match inner
        .chars()
        .all(|c| c.is_alphanumeric() || matches!(c, '_' | '.'))
    {
        true => inner.to_owned(),
        false => format!("({expression})"),
    }
}

/// JSON is Jinja, but for its `null`.
fn literal(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(literal)).join(", "))
        }
        Value::Object(fields) => {
            let field =
                |(name, value): (&String, _)| format!("{}: {}", json!(name), literal(value));
            let fields = Vec::from_iter(fields.iter().map(field));
            format!("{{{}}}", fields.join(", "))
        }
        other => other.to_string(),
    }
}
