//! Splits text at its expressions. Jinja's own parser would also act on `{%` and `{#`, which shell scripts hold.

use crate::error::{Error, Result};

#[derive(Debug, PartialEq)]
pub(crate) enum Part<'a> {
    Text(&'a str),
    Expression(&'a str),
}

impl<'a> Part<'a> {
    pub fn text(&self) -> &'a str {
        let (Self::Text(text) | Self::Expression(text)) = self;
        text
    }
}

pub(crate) fn parts(mut text: &str) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once("{{") {
        let (expression, after) = split_at_end(rest).ok_or_else(|| {
            Error::input("`{{` is never closed")
                .hint("close it with }}, or put !unsafe before text that is no template")
        })?;
        parts.extend((!before.is_empty()).then_some(Part::Text(before)));
        parts.push(Part::Expression(expression));
        text = after;
    }
    parts.extend((!text.is_empty()).then_some(Part::Text(text)));
    Ok(parts)
}

/// The `}}` that is in no string and closes no map.
fn split_at_end(text: &str) -> Option<(&str, &str)> {
    let (mut quote, mut escaped, mut depth) = (None, false, 0_usize);
    for (index, character) in text.char_indices() {
        match (quote, character) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if character == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, '{') => depth += 1,
            (None, '}') if depth > 0 => depth -= 1,
            (None, '}') => {
                let (expression, rest) = text.split_at_checked(index)?;
                return Some((expression, rest.strip_prefix("}}")?));
            }
            _ => {}
        }
    }
    None
}
