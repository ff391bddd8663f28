//! Reads Ansible's dialect of Jinja: what it shares with ours passes, and the rest is refused by name.

use super::needs_ansible;
use crate::error::{Error, Result};
use crate::load::{Data, Node, Part, Role, Style, Token, Variables, parts, role, tokens};

/// What the two lookups become. A task file is free to use `env` and `subscription_id` for its own variables.
pub(super) const ENVIRONMENT: &str = "_env";
pub(super) const SUBSCRIPTION: &str = "_subscription_id";

/// The expression with each variable, given with the fields that follow it, replaced as `replace` says.
pub(super) fn substitute(
    expression: &str,
    mut replace: impl FnMut(&str) -> Result<String>,
) -> Result<String> {
    let tokens = tokens(expression);
    let pieces = tokens.iter().enumerate().map(|(index, token)| {
        let text = match role(&tokens, index) {
            Role::Variable => replace(token.text)?,
            _ => token.text.to_owned(),
        };
        Ok(token.space.to_owned() + &text)
    });
    pieces
        .collect::<Result<String>>()
        .map(|text| text.trim().to_owned())
}

/// Makes every template in `node` one of ours. In a `condition`, text without braces is an expression too.
pub(super) fn adopt(node: &mut Node, condition: bool, variables: &Variables) -> Result<()> {
    let place = node.place.clone();
    let adopted = match &mut node.data {
        Data::Text(_, Style::Literal) => Ok(()),
        Data::Text(text, style) => match plain_boolean(text).filter(|_| *style == Style::Plain) {
            Some(value) => {
                node.data = Data::Bool(value);
                Ok(())
            }
            None => adopt_text(text, condition, variables),
        },
        Data::List(items) => {
            Error::gather(items.iter_mut().map(|it| adopt(it, condition, variables))).map(drop)
        }
        Data::Map(entries) => Error::all(entries.iter_mut().filter_map(|(key, value)| {
            let named = adopt_text(&mut key.name, false, variables);
            let named = named.map_err(|error| error.at(&key.place));
            named.and(adopt(value, false, variables)).err()
        })),
        _ => Ok(()),
    };
    adopted.map_err(|error| error.at(&place))
}

/// Ansible reads YAML 1.1.
fn plain_boolean(text: &str) -> Option<bool> {
    match text {
        "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "True" | "TRUE" => Some(true),
        "no" | "No" | "NO" | "off" | "Off" | "OFF" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn adopt_text(text: &mut String, condition: bool, variables: &Variables) -> Result<()> {
    let adopted = parts(text)?.into_iter().map(|part| match part {
        Part::Expression(inner) => Ok(format!("{{{{ {} }}}}", adopt_expression(inner, variables)?)),
        Part::Text(bare) if condition && !text.contains("{{") => adopt_expression(bare, variables),
        Part::Text(plain) => match ["{%", "{#"].into_iter().find(|mark| plain.contains(mark)) {
            Some(mark) => Err(Error::input(format!("`{mark}` is not supported")).hint(
                "write it as one expression, or put !unsafe before text that is no template",
            )),
            None => Ok(plain.to_owned()),
        },
    });
    *text = adopted.collect::<Result<String>>().map_err(needs_ansible)?;
    Ok(())
}

fn adopt_expression(expression: &str, variables: &Variables) -> Result<String> {
    let tokens = tokens(expression);
    let holds = |test: String| {
        variables
            .evaluate(&test)
            .is_ok_and(|value| value.known() == Some(true.into()))
    };
    let (mut adopted, mut index) = (String::new(), 0);
    while let Some(token) = tokens.get(index) {
        let name = token.text.trim_start_matches("ansible.builtin.");
        let refused = |what| Error::input(format!("the {what} `{}` is not supported", token.text));
        adopted += token.space;
        match role(&tokens, index) {
            Role::Function if matches!(name, "lookup" | "query" | "q") => {
                let (replacement, length) = lookup(tokens.get(index..).unwrap_or_default())?;
                adopted += &replacement;
                index += length;
                continue;
            }
            Role::Function if !matches!(name, "range" | "dict") => {
                return Err(
                    refused("function or method").hint("use a filter, such as `| split(',')`")
                );
            }
            Role::Filter if !holds(format!("'{name}' is filter")) => return Err(refused("filter")),
            Role::Test if !holds(format!("'{name}' is test")) => return Err(refused("test")),
            _ => adopted += name,
        }
        index += 1;
    }
    Ok(adopted.trim().to_owned())
}

/// Gives what takes the place of the call that `tokens` start with, and how many of them it spans.
fn lookup(tokens: &[Token<'_>]) -> Result<(String, usize)> {
    let words: Vec<&str> = tokens.iter().take(6).map(Token::unquoted).collect();
    match (words.as_slice(), tokens.get(4)) {
        (["lookup", "(", "geekq.azbare.subscription_id", ")", ..], _) => {
            Ok((SUBSCRIPTION.into(), 4))
        }
        (["lookup", "(", "env" | "ansible.builtin.env", ",", _, ")"], Some(name)) => {
            Ok((format!("({ENVIRONMENT}[{}] | default(''))", name.text), 6))
        }
        _ => {
            let name = words.get(2).unwrap_or(&"");
            Err(Error::input(format!("this use of the lookup `{name}` is not supported")).hint(
                "lookup('env', NAME) and lookup('geekq.azbare.subscription_id') are; pass other values with --var",
            ))
        }
    }
}
