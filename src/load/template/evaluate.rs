//! Evaluates one Jinja expression.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use regex_lite::Regex;
use serde_json::Value;

use super::watched::Watch;
use super::{Variables, filters};
use crate::error::{Error, Result};
use crate::load::UNKNOWN;

const MAX_EXPRESSION_BYTES: usize = 4096;
/// What one expression may give: a byte of text counts 1, and any value 32.
const MAX_RESULT_SIZE: usize = 8 << 20;
const MAX_RESULT_DEPTH: usize = 64;

static STRICT: LazyLock<Environment> =
    LazyLock::new(|| filters::environment(UndefinedBehavior::Strict));
/// For `a.b.c | default(1)` where `a.b` is missing, which Ansible allows and strict Jinja does not.
static CHAINABLE: LazyLock<Environment> =
    LazyLock::new(|| filters::environment(UndefinedBehavior::Chainable));

pub(super) fn names(expression: &str) -> HashSet<String> {
    // minijinja overlooks the `a` of `a[:8]`, but not that of `a[0]`.
    static SLICE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\[[^\[\]{}'\x22]*:[^\[\]{}'\x22]*\]").ok());
    let indexed = SLICE
        .as_ref()
        .filter(|_| expression.contains(':'))
        .map(|slice| slice.replace_all(expression, "[0]"));
    let spellings = [Some(expression), indexed.as_deref()]
        .into_iter()
        .flatten()
        .filter(|text| text.len() <= MAX_EXPRESSION_BYTES);
    spellings
        .flat_map(|text| STRICT.compile_expression(text))
        .flat_map(|compiled| compiled.undeclared_variables(false))
        .collect()
}

impl Variables {
    /// An expression without its braces. What it makes of a secret is a secret too.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        let expression = expression.trim();
        if expression.len() > MAX_EXPRESSION_BYTES {
            return Err(Error::input(format!(
                "an expression is longer than {MAX_EXPRESSION_BYTES} bytes"
            )));
        }
        let words: Vec<&str> = expression
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .collect();
        let guarded = words
            .iter()
            .any(|word| matches!(*word, "default" | "d" | "defined" | "undefined"));
        let compiled = STRICT
            .compile_expression(expression)
            .map_err(|error| mistake(expression, &error))?;
        if !guarded {
            let mut names: Vec<String> = compiled.undeclared_variables(false).into_iter().collect();
            names.sort();
            names
                .iter()
                .try_for_each(|name| self.require(name, expression))?;
        }
        let watch = Watch::new(self);
        let context = || minijinja::Value::from_dyn_object(watch.clone());
        let mut result = compiled.eval(context());
        if guarded
            && result
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::UndefinedError)
        {
            result = CHAINABLE
                .compile_expression(expression)
                .and_then(|compiled| compiled.eval(context()));
        }
        let result = result.and_then(|value| to_json(&value, &mut { MAX_RESULT_SIZE }, 0));
        if watch.unknown.load(Relaxed) {
            return Ok(UNKNOWN.into());
        }
        let value = result.map_err(|error| match error.kind() {
            ErrorKind::UndefinedError => self
                .undefined(&compiled)
                .unwrap_or_else(|| mistake(expression, &error))
                .for_missing_field(),
            _ => mistake(expression, &error),
        })?;
        let marked = expression
            .split('|')
            .skip(1)
            .any(|filter| filter.trim_start().starts_with("secret"));
        match &value {
            Value::Number(number) if marked => self.secrets.add(&number.to_string()),
            _ if marked => self.secrets.add_all(&value),
            _ if watch.secret.load(Relaxed) => self.secrets.add_derived(&value, &watch.plain()),
            _ => {}
        }
        Ok(value)
    }

    fn require(&self, name: &str, expression: &str) -> Result<()> {
        if self.get(name).is_some() || STRICT.globals().any(|(global, _)| global == name) {
            return Ok(());
        }
        let error = Error::input(format!("`{name}` is not defined"));
        Err(match self.names().find(|known| known.contains('-') && expression.contains(known)) {
            Some(known) => error.hint(format!("`{known}` reads as a subtraction: write its name with _")),
            None => error
                .hint(format!("pass it with --var {name}=VALUE or --vars FILE, or put !unsafe before text that is no template"))
                .suggest(name, self.names()),
        })
    }

    /// Names the first dotted name that leads nowhere.
    fn undefined(&self, compiled: &minijinja::Expression<'_, '_>) -> Option<Error> {
        let mut paths: Vec<String> = compiled.undeclared_variables(true).into_iter().collect();
        paths.sort();
        paths.iter().find_map(|path| {
            let mut steps = path.split('.');
            let mut known = steps.next()?.to_owned();
            let mut value = &**self.get(&known)?;
            for step in steps {
                let Some(inner) = value.get(step) else {
                    let keys = value
                        .as_object()
                        .into_iter()
                        .flat_map(|fields| fields.keys().map(String::as_str));
                    return Some(match value {
                        _ if known == "env" => {
                            Error::input(format!("the environment variable {step} is not set"))
                        }
                        Value::Null => {
                            Error::input(format!("`{known}` is null, so it has no `{step}`"))
                                .hint("guard the document with `when`, or add `| default(VALUE)`")
                        }
                        _ => Error::input(format!("`{known}` has no `{step}`")).suggest(step, keys),
                    });
                };
                (value, known) = (inner, format!("{known}.{step}"));
            }
            None
        })
    }
}

fn mistake(expression: &str, error: &minijinja::Error) -> Error {
    let reason = error.detail().map_or_else(
        || error.kind().to_string(),
        |detail| format!("{}: {detail}", error.kind()),
    );
    let mistake = Error::input(format!("in `{expression}`: {reason}"));
    match error.kind() {
        ErrorKind::OutOfFuel => {
            mistake.hint("the work or its result is too large for one expression")
        }
        ErrorKind::SyntaxError if expression.contains(" = ") => mistake.hint("compare with =="),
        ErrorKind::SyntaxError => mistake.hint("put !unsafe before text that is no template"),
        _ => mistake,
    }
}

/// By hand, as serde would turn an undefined value into null and run through an endless list.
fn to_json(
    value: &minijinja::Value,
    room: &mut usize,
    depth: usize,
) -> Result<Value, minijinja::Error> {
    let too_large =
        || minijinja::Error::new(ErrorKind::InvalidOperation, "the result is too large");
    let size = 32 + value.as_str().map_or(0, str::len);
    *room = room
        .checked_sub(size)
        .filter(|_| depth < MAX_RESULT_DEPTH)
        .ok_or_else(too_large)?;
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => value
            .try_iter()?
            .checked()
            .map(|item| to_json(&item?, room, depth + 1))
            .collect(),
        ValueKind::Map => value
            .try_iter()?
            .map(|key| {
                Ok((
                    key.to_string(),
                    to_json(&value.get_item(&key)?, room, depth + 1)?,
                ))
            })
            .collect(),
        _ => serde_json::to_value(value)
            .map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string())),
    }
}
