//! Splits an expression into tokens, for those who rewrite it.

use std::ops::Range;

const OPERATORS: [&str; 7] = ["and", "or", "not", "in", "if", "else", "is"];

/// A string, a dotted name, a number or one other character, with the space before it.
#[derive(Clone, Copy)]
pub(crate) struct Token<'a> {
    pub space: &'a str,
    pub text: &'a str,
}

impl Token<'_> {
    fn is_name(&self) -> bool {
        self.text
            .starts_with(|c: char| c.is_alphabetic() || c == '_')
    }

    pub fn unquoted(&self) -> &str {
        self.text.trim_matches(['"', '\''])
    }
}

pub(crate) fn tokens(mut rest: &str) -> Vec<Token<'_>> {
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
pub(crate) enum Role {
    Filter,
    Test,
    Function,
    Variable,
    Other,
}

pub(crate) fn role(tokens: &[Token<'_>], index: usize) -> Role {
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

/// Each variable that an expression names, without its fields, and the byte at which it starts. Words such as
/// `true` are among them.
pub(crate) fn variables_in(expression: &str) -> Vec<(usize, &str)> {
    let tokens = tokens(expression);
    let found = starts(&tokens).filter(|(index, _)| role(&tokens, *index) == Role::Variable);
    found
        .filter_map(|(index, start)| Some((start, tokens.get(index)?.text.split('.').next()?)))
        .collect()
}

/// The bytes of each outermost call of a function, with its arguments.
pub(crate) fn calls_of(function: &str, expression: &str) -> Vec<Range<usize>> {
    if !expression.contains(function) {
        return Vec::new();
    }
    let tokens = tokens(expression);
    let (mut calls, mut open, mut depth) = (Vec::new(), None, 0_usize);
    for ((index, start), token) in starts(&tokens).zip(&tokens) {
        match (open, token.text) {
            (None, name) if name == function && role(&tokens, index) == Role::Function => {
                open = Some(start);
            }
            (Some(_), "(") => depth += 1,
            (Some(_), ")") if depth > 1 => depth -= 1,
            (Some(first), ")") => {
                calls.push(first..start + 1);
                (open, depth) = (None, 0);
            }
            _ => {}
        }
    }
    calls
}

/// The index of each token, and the byte at which its text starts.
fn starts(tokens: &[Token<'_>]) -> impl Iterator<Item = (usize, usize)> {
    let starts = tokens.iter().scan(0, |end, token| {
        let start = *end + token.space.len();
        *end = start + token.text.len();
        Some(start)
    });
    starts.enumerate()
}
