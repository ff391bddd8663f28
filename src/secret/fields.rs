//! Finds the secret fields of a document, by their names and by the user's paths.

use serde_json::{Map, Value};

use super::{Secrets, names};
use crate::load::Node;

pub(super) struct SecretFields {
    /// What is left of each path, with a dot after every step.
    paths: Vec<String>,
    /// Inside tags, where names are the user's and mean nothing.
    free_form: bool,
}

impl SecretFields {
    /// A step of a path is a key, an item's index or name, `*` for any of them, or `**` for any number of steps.
    pub fn new(paths: &[String]) -> Self {
        let dotted = |path: &String| {
            path.replace("[]", ".*")
                .replace('[', ".")
                .replace(']', "")
                .to_lowercase()
                + "."
        };
        Self {
            paths: paths.iter().map(dotted).collect(),
            free_form: false,
        }
    }

    fn enter<'a>(&self, names: impl Iterator<Item = &'a str> + Clone, free_form: bool) -> Self {
        let mut paths = Vec::new();
        for path in &self.paths {
            let steps = path
                .strip_prefix("**.")
                .inspect(|_| paths.push(path.clone()))
                .unwrap_or(path);
            let rests = names
                .clone()
                .chain(["*"])
                .filter_map(|name| steps.strip_prefix(&name.to_lowercase())?.strip_prefix('.'));
            paths.extend(rests.map(str::to_owned));
        }
        paths.sort();
        paths.dedup();
        Self {
            paths,
            free_form: self.free_form || free_form,
        }
    }

    /// Visits every value, saying whether it is secret. It does not enter a secret one.
    pub fn visit(&self, value: &mut Value, visitor: &mut impl FnMut(&mut Value, bool)) {
        self.visit_under("", false, value, visitor);
    }

    /// `key` is that of the value, or with `is_item` that of its list.
    fn visit_under(
        &self,
        key: &str,
        is_item: bool,
        value: &mut Value,
        visitor: &mut impl FnMut(&mut Value, bool),
    ) {
        if self.paths.iter().any(String::is_empty) {
            return visitor(value, true);
        }
        match value {
            Value::Object(fields) => self.visit_fields(key, is_item, fields, visitor),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let index = index.to_string();
                    let names = ["name", "Name", "Key", "id"]
                        .iter()
                        .filter_map(|field| item.get(field)?.as_str());
                    self.enter(names.chain([index.as_str()]), false)
                        .visit_under(key, true, item, visitor);
                }
            }
            _ => {}
        }
        visitor(value, false);
    }

    fn visit_fields(
        &self,
        parent: &str,
        is_item: bool,
        fields: &mut Map<String, Value>,
        visitor: &mut impl FnMut(&mut Value, bool),
    ) {
        let secret_value = names::holds_secret_value(parent, fields);
        let in_secrets = names::is_map_of_secrets(parent) && !is_item;
        for (key, field) in fields {
            let is_named = names::is_secret_field(key) && !names::is_reference(parent, key);
            let secret = match field {
                _ if self.free_form => false,
                Value::String(_) | Value::Number(_) => {
                    is_named
                        || (in_secrets && !names::is_descriptive(key))
                        || (secret_value && names::is_value(key))
                }
                // A document's own `secret` lists paths.
                Value::Array(items) => {
                    is_named && key != "secret" && items.iter().any(Value::is_string)
                }
                Value::Object(inner) => {
                    names::is_secret_map(key) || (in_secrets && inner.contains_key("value"))
                }
                _ => false,
            };
            if secret {
                visitor(field, true);
            } else {
                self.enter([key.as_str()].into_iter(), names::is_tags(key))
                    .visit_under(key, false, field, visitor);
            }
        }
    }
}

/// The paths that carry a secret, within a document's `definition` if it has one, and those that it lists under `secret`.
///
/// Masking by value is not enough for them: the cloud may hold an older secret there, and `delete` and `check` may
/// never learn the present one, since they do not send the action that gives it.
pub(crate) fn paths_in(document: &Node, secrets: &Secrets) -> Vec<String> {
    let listed = document
        .get("secret")
        .into_iter()
        .flat_map(Node::descendants);
    let mut paths: Vec<_> = listed.filter_map(Node::as_text).collect();
    let fields = document.get("definition").unwrap_or(document);
    collect(fields, &mut Vec::new(), secrets, &mut paths);
    paths
}

fn collect<'a>(
    node: &'a Node,
    steps: &mut Vec<&'a str>,
    secrets: &Secrets,
    paths: &mut Vec<String>,
) {
    if node.secret || node.as_str().is_some_and(|text| secrets.holds(text)) {
        return paths.push(if steps.is_empty() {
            "*".into()
        } else {
            steps.join(".")
        });
    }
    // The cloud may keep a list in another order.
    let name = |item: &'a Node| item.get("name").and_then(Node::as_str).unwrap_or("*");
    let items = node.items().iter().map(|item| (name(item), item));
    for (step, inner) in items.chain(
        node.entries()
            .iter()
            .map(|(key, value)| (&*key.name, value)),
    ) {
        steps.push(step);
        collect(inner, steps, secrets, paths);
        steps.pop();
    }
}
