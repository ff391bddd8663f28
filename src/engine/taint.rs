//! Finds the fields of a definition that carry a secret.
//!
//! Masking by value is not enough for them: the cloud may hold an older secret there, and `delete` and `check` may
//! never learn the present one, since they do not send the action that gives it.

use std::collections::BTreeSet;

use crate::load::{Data, Node, names_used};
use crate::secret::Secrets;

/// The paths of the written fields whose expressions use one of these registered actions.
pub(super) fn fed_by(written: &Node, actions: &BTreeSet<&str>) -> Vec<String> {
    paths_where(written, &|value| {
        let mut names = BTreeSet::new();
        names_used(value, false, &mut names);
        names.iter().any(|name| actions.contains(name.as_str()))
    })
}

/// The paths of the rendered fields that hold a known secret, and those that the document lists under `secret`.
pub(super) fn holding(rendered: &Node, secrets: &Secrets) -> Vec<String> {
    let mut paths = paths_where(rendered, &|value| {
        value.as_str().is_some_and(|text| secrets.holds(text))
    });
    if let Some(listed) = rendered.get("secret") {
        paths.extend(
            listed
                .items()
                .iter()
                .chain([listed])
                .filter_map(Node::as_text),
        );
    }
    paths
}

fn paths_where(document: &Node, test: &dyn Fn(&Node) -> bool) -> Vec<String> {
    let mut paths = Vec::new();
    if let Some(definition) = document.get("definition") {
        collect(definition, &mut Vec::new(), test, &mut paths);
    }
    paths
}

fn collect<'a>(
    node: &'a Node,
    steps: &mut Vec<&'a str>,
    test: &dyn Fn(&Node) -> bool,
    paths: &mut Vec<String>,
) {
    let mut enter = |name: Option<&'a str>, inner: &'a Node| {
        // The cloud may keep a list in another order, and a template may stand for any name.
        steps.push(name.filter(|name| !name.contains("{{")).unwrap_or("*"));
        collect(inner, steps, test, paths);
        steps.pop();
    };
    match &node.data {
        Data::List(items) => items
            .iter()
            .for_each(|item| enter(item.get("name").and_then(Node::as_str), item)),
        Data::Map(entries) => entries
            .iter()
            .for_each(|(key, value)| enter(Some(&key.name), value)),
        _ if !test(node) => {}
        _ if steps.is_empty() => paths.push("*".into()),
        _ => paths.push(steps.join(".")),
    }
}
