//! The `filter` of a Compute list: `field = value` or `field eq regex`, joined by `AND`, `OR` or brackets.

use regex_lite::Regex;
use serde_json::Value;

use crate::json::Json;
use crate::wire::{Outcome, Refusal};

/// Passes what meets every term of any alternative.
pub struct Filter(Vec<Vec<Term>>);

struct Term {
    field: String,
    pattern: Regex,
    negated: bool,
}

impl Filter {
    pub fn parse(text: &str) -> Outcome<Self> {
        let terms = |text: &str| {
            let text = text.replace(") (", " AND ").replace(")(", " AND ");
            let terms = text.split(" AND ").filter(|term| !term.trim().is_empty());
            terms.map(Term::parse).collect::<Option<Vec<_>>>()
        };
        let invalid = || {
            Refusal::bad(
                "invalid",
                format!(
                    "Invalid value for field 'filter': '{text}'. Invalid list filter expression."
                ),
            )
        };
        text.split(" OR ")
            .map(terms)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or_else(invalid)
    }

    pub fn passes(&self, record: &Value) -> bool {
        let holds = |term: &Term| {
            let found = record.at(&term.field);
            let text = found
                .as_str()
                .map_or_else(|| found.to_string(), str::to_owned);
            term.pattern.is_match(&text) != term.negated
        };
        self.0.iter().any(|terms| terms.iter().all(holds))
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let mut text = text.trim().trim_start_matches('(');
        if text.matches(')').count() > text.matches('(').count() {
            text = text.strip_suffix(')')?;
        }
        let (operator, (field, value)) = [" eq ", " ne ", "!=", "="]
            .into_iter()
            .find_map(|operator| Some((operator, text.split_once(operator)?)))?;
        let value = value.trim().trim_matches(['"', '\'']);
        let pattern = if operator.contains('=') {
            regex_lite::escape(value)
        } else {
            value.to_owned()
        };
        Some(Self {
            field: field.trim().to_owned(),
            pattern: Regex::new(&format!("^(?:{pattern})$")).ok()?,
            negated: [" ne ", "!="].contains(&operator),
        })
    }
}
