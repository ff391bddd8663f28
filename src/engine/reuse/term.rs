//! A value that is made from results, spelled in names that mean the same in every scope.

use std::rc::Rc;

use serde_json::Value;

use crate::error::{Error, Place, Result};
use crate::load::{Data, Key, MAX_EXPRESSION_BYTES, Node, Style};

/// Lists and maps stay apart from expressions, so that a document waits only for the part that it uses.
#[derive(Clone)]
pub(super) enum Term {
    /// A name with its fields, or anything in parentheses.
    Expression(Rc<str>),
    List(Rc<[Term]>),
    Map(Rc<[(String, Term)]>),
}

impl Term {
    pub fn name(name: &str) -> Self {
        Self::Expression(name.into())
    }

    pub fn expression(text: &str) -> Result<Self> {
        check_length(text).map(|()| Self::Expression(format!("({})", text.trim()).into()))
    }

    /// The value under a key or an index. `None` if a list or a map lacks it.
    pub fn get(&self, step: &str) -> Option<Self> {
        match self {
            Self::List(items) => items.get(step.parse::<usize>().ok()?).cloned(),
            Self::Map(fields) => Some(fields.iter().find(|(name, _)| name == step)?.1.clone()),
            Self::Expression(text) if step.parse::<usize>().is_ok() => {
                Some(Self::name(&format!("{text}[{step}]")))
            }
            Self::Expression(text) => Some(Self::name(&format!("{text}.{step}"))),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let fields = match self {
            Self::Map(fields) => &**fields,
            _ => &[],
        };
        fields.iter().map(|(name, _)| name.as_str())
    }

    /// As a part of an expression.
    pub fn spelled(&self) -> Result<String> {
        let text = match self {
            Self::Expression(text) => text.to_string(),
            Self::List(items) => {
                let items = items.iter().map(Self::spelled);
                format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(", "))
            }
            Self::Map(fields) => {
                let field = |(name, value): &(String, Self)| {
                    Ok(format!("{}: {}", quoted(name), value.spelled()?))
                };
                let fields = fields.iter().map(field).collect::<Result<Vec<_>>>()?;
                format!("({{{}}})", fields.join(", "))
            }
        };
        check_length(&text).map(|()| text)
    }

    /// As the whole of a value.
    pub fn to_node(&self, place: &Place) -> Node {
        let data = match self {
            Self::Expression(text) => Data::Text(format!("{{{{ {text} }}}}"), Style::Quoted),
            Self::List(items) => Data::List(items.iter().map(|it| it.to_node(place)).collect()),
            Self::Map(fields) => {
                let entry = |(name, value): &(String, Self)| {
                    (
                        Key::new(crate::load::protect(name), place),
                        value.to_node(place),
                    )
                };
                Data::Map(fields.iter().map(entry).collect())
            }
        };
        Node::new(data, place)
    }
}

pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

pub(super) fn check_length(expression: &str) -> Result<()> {
    if expression.len() <= MAX_EXPRESSION_BYTES {
        return Ok(());
    }
    let message = format!(
        "with the results that it uses written out, an expression is longer than {MAX_EXPRESSION_BYTES} bytes"
    );
    Err(Error::input(message)
        .hint("name the part that you need, as in NAME.response.INNER, or loop over NAME.results"))
}

/// The first step of `.name`, `[0]` or `['name']`, and what follows it.
pub(super) fn first_step(text: &str) -> Option<(&str, &str)> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    if let Some(rest) = text.strip_prefix('.') {
        return rest.split_at_checked(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
    }
    let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
    let inside = inside.trim();
    let unquoted = |quote| inside.strip_prefix(quote)?.strip_suffix(quote);
    let key = unquoted('\'').or(unquoted('"'));
    let key = key.filter(|key| !key.contains(['\'', '"', '\\']));
    Some((key.or(inside.parse::<usize>().ok().map(|_| inside))?, rest))
}
