//! Working around values that are known only after apply.

use crate::error::{Error, Place, Result};
use crate::load::{Data, Node, UNKNOWN};

/// Keeps the mistakes that unknown values cannot be blamed for, so that a bad rule beside one still stops the run.
pub(super) fn real_mistakes(error: Error, node: &Node) -> Result<()> {
    if !node.holds_unknown() {
        return Err(error);
    }
    Error::all(error.split().into_iter().filter(|error| {
        !error.message().to_lowercase().contains(UNKNOWN)
            && error.0.place.as_ref().is_some_and(|place| {
                !unknown_at(node, place) || error.message().starts_with("unknown key")
            })
    }))
}

fn unknown_at(node: &Node, place: &Place) -> bool {
    (node.place == *place && node.holds_unknown())
        || node.items().iter().any(|item| unknown_at(item, place))
        || node.entries().iter().any(|(key, value)| {
            (key.place == *place && value.holds_unknown()) || unknown_at(value, place)
        })
}

/// Whether a key other than `definition`, which a plan can show as it is, holds an unknown value.
pub(super) fn blocks_planning(node: &Node) -> bool {
    node.entries()
        .iter()
        .any(|(key, value)| match key.name.as_str() {
            "definition" => value.as_str().is_some_and(|text| text.contains(UNKNOWN)),
            _ => value.holds_unknown(),
        })
}

/// Removes the fields of `definition` that hold unknown values, and gives their paths.
pub(super) fn prune_definition(node: &mut Node) -> Vec<String> {
    let mut paths = Vec::new();
    if let Some(mut definition) = node.remove("definition") {
        if prune(&mut definition, "", &mut paths) {
            node.set("definition", definition);
        } else {
            paths.push("definition".into());
        }
    }
    paths
}

/// False if the node itself must go. A list loses no items, as that would read as a wish to remove them.
fn prune(node: &mut Node, path: &str, paths: &mut Vec<String>) -> bool {
    match &mut node.data {
        Data::Text(text, _) => !text.contains(UNKNOWN),
        Data::List(items) => items
            .iter_mut()
            .enumerate()
            .all(|(index, item)| prune(item, &format!("{path}{index}."), paths)),
        Data::Map(entries) => {
            entries.retain_mut(|(key, value)| {
                let path = format!("{path}{}", key.name);
                let kept = !key.name.contains(UNKNOWN) && prune(value, &format!("{path}."), paths);
                paths.extend((!kept).then_some(path));
                kept
            });
            true
        }
        _ => true,
    }
}
