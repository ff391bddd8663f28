//! What ties a saved change to its document. None of it depends on the cloud, or on the names and order of the files.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use crate::engine::Run;
use crate::engine::item::{Status, Unit};
use crate::engine::template::all_names;
use crate::load::{Node, Partial};
use crate::secret::Secrets;

/// What one unit is made from.
pub(super) struct Written {
    pub value: Value,
    /// The variables in expressions that cannot be evaluated yet. Nothing has shown whether they are secret.
    has_variables: bool,
}

impl Written {
    pub fn may_be_secret(&self, secrets: &Secrets) -> bool {
        let mut parts = self.value["parts"].as_array().into_iter().flatten();
        self.has_variables || parts.any(|part| secrets.is_in(part))
    }
}

impl Run {
    /// One for each unit, and then for each that `--only` leaves out.
    pub(super) fn written(&self) -> Vec<Written> {
        let mut seen = HashMap::new();
        let written = |unit: &Unit| {
            let items = unit
                .items
                .iter()
                .filter(|item| item.status != Status::Skipped);
            let nodes =
                items.flat_map(|item| std::iter::once(&item.source.node).chain(&item.set_aside));
            let (mut parts, mut variables) = (Vec::from_iter(nodes.map(Node::to_json)), Map::new());
            let template = &self.templates.all[unit.template];
            if !template.reads.is_empty() {
                let known = self.templates.variables(unit.template);
                let filled = known.fill_known(&template.node);
                let text = filled.to_string();
                let words =
                    BTreeSet::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_'));
                for name in all_names(std::slice::from_ref(&template.node)) {
                    let value = known.get(&name).filter(|_| words.contains(&*name));
                    let mut value = value.and_then(Partial::known);
                    // Most of the environment differs between the job that plans and the one that applies.
                    if let (Some(Value::Object(all)), "env") = (&mut value, &*name) {
                        all.retain(|name, _| words.contains(&**name));
                    }
                    variables.extend(value.map(|value| (name, value)));
                }
                parts.push(filled);
            }
            let has_variables = !variables.is_empty();
            let mut value = json!({"parts": parts, "variables": variables});
            // An action that is written twice is sent twice.
            let count: &mut usize = seen.entry(value.clone()).or_default();
            *count += 1;
            value["occurrence"] = (*count).into();
            Written {
                value,
                has_variables,
            }
        };
        self.units
            .iter()
            .chain(&self.left_out)
            .map(written)
            .collect()
    }
}
