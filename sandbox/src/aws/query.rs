//! The dotted parameters of the Query protocols, as a tree.

use std::collections::BTreeMap;

use url::form_urlencoded::parse;

use crate::wire::{Outcome, Refusal, Request};

/// No real parameter has this many parts.
const DEEPEST: usize = 16;

#[derive(Default)]
pub struct Query {
    pub value: Option<String>,
    pub fields: BTreeMap<String, Query>,
}

static EMPTY: Query = Query {
    value: None,
    fields: BTreeMap::new(),
};

pub fn action(request: &Request) -> String {
    let mut pairs = parse(request.body.as_bytes()).chain(parse(request.query.as_bytes()));
    pairs
        .find(|(name, _)| name == "Action")
        .map(|(_, action)| action.into_owned())
        .unwrap_or_default()
}

impl Query {
    pub fn of(request: &Request) -> Self {
        let mut root = Self::default();
        for (name, value) in parse(request.body.as_bytes()).chain(parse(request.query.as_bytes())) {
            let parts = name.splitn(DEEPEST, '.');
            let leaf = parts.fold(&mut root, |node, part| {
                node.fields.entry(part.to_owned()).or_default()
            });
            leaf.value = Some(value.into_owned());
        }
        root
    }

    pub fn at(&self, path: &str) -> &Self {
        path.split('.')
            .fold(self, |node, part| node.fields.get(part).unwrap_or(&EMPTY))
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.at(path).value.as_deref()
    }

    /// Empty when it is missing.
    pub fn text(&self, path: &str) -> &str {
        self.get(path).unwrap_or_default()
    }

    pub fn required(&self, path: &str) -> Outcome<&str> {
        let missing = || {
            Refusal::bad(
                "MissingParameter",
                format!("The request must contain the parameter {path}"),
            )
        };
        self.get(path)
            .filter(|value| !value.is_empty())
            .ok_or_else(missing)
    }

    pub fn number(&self, path: &str) -> Outcome<Option<i64>> {
        let invalid = |text| {
            Refusal::bad(
                "InvalidParameterValue",
                format!("Invalid value '{text}' for {path}"),
            )
        };
        self.get(path)
            .map(|text| text.parse().map_err(|_| invalid(text)))
            .transpose()
    }

    /// `path.1`, `path.2` and so on.
    pub fn list(&self, path: &str) -> Vec<&Self> {
        let items = self
            .at(path)
            .fields
            .iter()
            .filter_map(|(index, item)| Some((index.parse::<u32>().ok()?, item)));
        items.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub fn texts(&self, path: &str) -> Vec<&str> {
        self.list(path)
            .into_iter()
            .filter_map(|item| item.value.as_deref())
            .collect()
    }
}
