//! Reads Ansible's dialect of Jinja: what it shares with ours passes, and the rest is refused by name.

use crate::error::{Error, Result};
use crate::load::{Data, Node, Part, Style, Variables, parts};

/// What the two lookups become. A task file is free to use `env` and `subscription_id` for its own variables.
pub(super) const ENVIRONMENT: &str = "_env";
pub(super) const SUBSCRIPTION: &str = "_subscription_id";
const OPERATORS: [&str; 7] = ["and", "or", "not", "in", "if", "else", "is"];

/// A string, a dotted name, a number or one other character, with the space before it.
#[derive(Clone, Copy)]
struct Token<'a> {
    space: &'a str,
    text: &'a str,
}

impl Token<'_> {
    fn is_name(&self) -> bool {
        self.text
            .starts_with(|c: char| c.is_alphabetic() || c == '_')
    }

    fn unquoted(&self) -> &str {
        self.text.trim_matches(['"', '\''])
    }
}

fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    loop {
        let start = rest.trim_start();
        let space = rest.strip_suffix(start).unwrap_or_default();
        let Some(first) = start.chars().next() else {
            return tokens;
        };
        let mut escaped = false;
        let end = start
            .char_indices()
            .skip(1)
            .find_map(|(index, c)| match first {
                '"' | '\'' if std::mem::take(&mut escaped) => None,
                '"' | '\'' => {
                    escaped = c == '\\';
                    (c == first).then_some(index + 1)
                }
                _ => (!(in_word(first) && (in_word(c) || c == '.'))).then_some(index),
            });
        let (text, after) = start.split_at(end.unwrap_or(start.len()));
        tokens.push(Token { space, text });
        rest = after;
    }
}

/// What a name stands for, by what comes around it.
#[derive(PartialEq)]
enum Role {
    Filter,
    Test,
    Function,
    Variable,
    Other,
}

fn role(tokens: &[Token<'_>], index: usize) -> Role {
    let at = |offset| {
        let token = index
            .checked_add_signed(offset)
            .and_then(|index| tokens.get(index));
        token.map_or("", |token| token.text)
    };
    match (at(-2), at(-1), at(1), at(2)) {
        _ if !tokens.get(index).is_some_and(Token::is_name) || OPERATORS.contains(&at(0)) => {
            Role::Other
        }
        (_, "|", ..) => Role::Filter,
        (_, "is", ..) | ("is", "not", ..) => Role::Test,
        (.., "(", _) => Role::Function,
        (_, ".", ..) => Role::Other,
        (_, "(" | ",", "=", after) if after != "=" => Role::Other,
        _ => Role::Variable,
    }
}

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
    *text = adopted.collect::<Result<String>>()?;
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
