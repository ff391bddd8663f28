//! What can be done with a document of which some values are known only after apply.

use crate::error::{Error, Result};
use crate::load::{Data, Node};

/// Keeps the mistakes that unknown values cannot be blamed for, so that a bad rule beside one still stops the run.
pub(super) fn forgive(error: Error, node: &Node) -> Result<()> {
    Error::all(error.at(&node.place).split().into_iter().filter(|error| {
        let blamed = error.0.place.as_ref().and_then(|place| node.find(place));
        error.0.certain || !blamed.is_some_and(Node::holds_unknown)
    }))
}

/// Whether a raw kind can plan it: the merge carries unknown values, and a resource that is to be found by one
/// does not exist yet.
pub(super) fn fits_merge(node: &Node, present: bool) -> bool {
    node.entries()
        .iter()
        .all(|(key, value)| match key.name.as_str() {
            "definition" => !value.is_unknown(),
            "match" if present => !value.is_unknown(),
            _ => !value.holds_unknown(),
        })
}

/// The parts of `whole` that `known` no longer has, with the rules that they belong to.
pub(super) fn set_aside(whole: &Node, known: &Node) -> Option<Node> {
    let size = |node: Option<&Node>| node.map_or(0, |node| node.unknown_paths().0.len());
    let mut parts = whole.only(|key, value| size(Some(value)) > size(known.get(key)));
    parts.retain(|_, value| {
        match &mut value.data {
            Data::List(items) => items.retain(Node::holds_unknown),
            _ => value.retain(|_, inner| inner.holds_unknown()),
        }
        true
    });
    (!parts.entries().is_empty()).then_some(parts)
}

/// Removes the fields of `definition` that hold unknown values, and gives their paths.
pub(super) fn prune_definition(node: &mut Node) -> Vec<String> {
    let mut paths = Vec::new();
    node.retain(|key, value| key != "definition" || prune(value, "", &mut paths));
    paths
}

/// False if the node itself must go. A list loses no items, as that would read as a wish to remove them.
fn prune(node: &mut Node, path: &str, paths: &mut Vec<String>) -> bool {
    if let Data::List(items) = &mut node.data {
        let mut items = items.iter_mut().enumerate();
        return items.all(|(index, item)| prune(item, &format!("{path}{index}."), paths));
    }
    node.retain(|key, value| {
        let kept = prune(value, &format!("{path}{key}."), paths);
        paths.extend((!kept).then(|| format!("{path}{key}")));
        kept
    });
    !node.is_unknown()
}
