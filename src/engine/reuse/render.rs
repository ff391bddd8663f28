//! What `render` needs so that its output runs without the modules and variables that it came from.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value, json};

use super::VARIABLES;
use super::rewrite::{each_template, each_value, map_expressions, replace_names};
use crate::engine::template::Template;
use crate::error::Place;
use crate::load::{Node, Part, Partial, Variables, names_in, parts};
use crate::secret::Secrets;

/// The variables that are still named by expressions which wait for results.
pub(in crate::engine) struct Leftovers<'a> {
    values: Map<String, Value>,
    secrets: &'a Secrets,
}

impl<'a> Leftovers<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self {
            values: Map::new(),
            secrets,
        }
    }

    /// Like [`Variables::fill_known`], but a variable of the files that stays is noted, under its unique name.
    pub fn fill_known(&mut self, template: &Template, variables: &Variables, node: &Node) -> Value {
        let Some(scope) = &template.scope else {
            return variables.fill_known(node);
        };
        let mut node = node.clone();
        // Nothing here can fail.
        let _ = each_value(&mut node, &mut |value, is_condition, own| {
            each_template(value, is_condition, &mut |text, is_bare, _| {
                map_expressions(text, is_bare, |expression| {
                    replace_names(expression, |name, rest| {
                        let unique = scope
                            .unique_names
                            .get(name)
                            .filter(|_| !own.contains(&name));
                        Ok(unique.map(|unique| (unique.clone(), rest)))
                    })
                })
            })
        });
        let values = scope.unique_names.iter();
        let values = values.filter_map(|(name, unique)| Some((unique, variables.get(name)?)));
        let mut renamed = variables.clone();
        for (unique, value) in values.filter(|(unique, _)| variables.get(unique).is_none()) {
            renamed.set(unique, value.clone());
        }
        let filled = renamed.fill_known(&node);
        let mut left = BTreeSet::new();
        expressions_in(&filled, false, &mut left);
        for expression in left {
            for name in BTreeSet::from_iter(names_in(expression)) {
                let is_own = scope.unique_names.values().any(|unique| *unique == name);
                let Some(value) = renamed.get(&name).filter(|_| is_own).map(Partial::shown) else {
                    continue;
                };
                // An expression that waits has not yet shown whether it makes a secret of the value.
                if expression.contains("secret") {
                    self.secrets.add_all(&value);
                }
                let literal = Node::from_json(value, &Place::whole(""));
                self.values.insert(name, renamed.fill_known(&literal));
            }
        }
        filled
    }

    pub fn document(self) -> Option<Value> {
        (!self.values.is_empty()).then(|| json!({"kind": VARIABLES, "values": self.values}))
    }
}

fn expressions_in<'a>(value: &'a Value, is_condition: bool, found: &mut BTreeSet<&'a str>) {
    let mut scan = |text: &'a str| {
        let parts = parts(text).unwrap_or_default().into_iter();
        let parts = parts.filter(|part| is_condition || matches!(part, Part::Expression(_)));
        found.extend(parts.map(|part| part.text().trim()));
    };
    match value {
        Value::String(text) => scan(text),
        Value::Array(items) => items
            .iter()
            .for_each(|it| expressions_in(it, is_condition, found)),
        Value::Object(fields) => {
            fields.keys().for_each(|key| scan(key));
            for (key, field) in fields {
                expressions_in(field, matches!(key.as_str(), "when" | "until"), found);
            }
        }
        _ => {}
    }
}

/// A skipped document is not printed, so no other may name it in a list of `depends_on`.
pub(in crate::engine) fn drop_waits_for_missing(documents: &mut [Value]) {
    let registered = documents
        .iter()
        .filter_map(|it| it.get("register").cloned());
    let registered: HashSet<Value> = registered.collect();
    for document in documents {
        if let Some(Value::Array(names)) = document.get_mut("depends_on") {
            names.retain(|name| !name.is_string() || registered.contains(name));
        }
    }
}
