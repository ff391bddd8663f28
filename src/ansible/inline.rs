//! Options written on one line: `name=web description="the {{ site }} site"`.

use crate::error::{Error, Place, Result};
use crate::load::{Data, Node, Style};

pub(super) fn options(line: &str, place: &Place) -> Result<Node> {
    let mut options = Node::from_json(serde_json::json!({}), place);
    for word in words(line).map_err(|error| error.at(place))? {
        let Some((name, value)) = word
            .split_once('=')
            .filter(|(name, _)| options.get(name).is_none())
        else {
            let error = Error::input("options on one line are NAME=VALUE, each name once");
            return Err(error.hint("quote a value that holds spaces").at(place));
        };
        let data = Data::Text(unquoted(value), Style::Quoted);
        options.set(name, Node::new(data, place));
    }
    Ok(options)
}

/// Split at spaces outside quotes and `{{ }}`.
fn words(line: &str) -> Result<Vec<&str>> {
    let (mut quote, mut depth, mut previous) = (None, 0_usize, ' ');
    let words = line.split(|c: char| {
        match (quote, previous, c) {
            (_, '\\', _) => {}
            (Some(open), ..) if c == open => quote = None,
            (None, _, '"' | '\'') => quote = Some(c),
            (None, _, '{') => depth += 1,
            (None, _, '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = c;
        c.is_whitespace() && quote.is_none() && depth == 0
    });
    let words = words.filter(|word| !word.is_empty()).collect();
    match quote {
        Some(open) => Err(Error::input(format!("a {open} is never closed"))),
        None => Ok(words),
    }
}

fn unquoted(value: &str) -> String {
    let inside = |quote: char| {
        let inner = value.strip_prefix(quote)?.strip_suffix(quote)?;
        Some(inner.replace(&format!("\\{quote}"), &quote.to_string()))
    };
    inside('"')
        .or_else(|| inside('\''))
        .unwrap_or_else(|| value.to_owned())
}
