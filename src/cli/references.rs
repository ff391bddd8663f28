//! Turns the ids between exported resources into references, so that the files can build them anew. No I/O.

use std::collections::{HashMap, HashSet};

use petgraph::algo::has_path_connecting;
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::Value;

use crate::engine::Exported;
use crate::http::json::each_text;

/// Keys that say which resource a document is about, which must not wait for another's result.
const NAMING: [&str; 5] = ["path", "identifier", "name", "group_id", "type"];

/// Rewrites the documents, and gives for each the expressions that it now holds.
pub(super) fn link(exported: &mut [Exported]) -> Vec<Vec<String>> {
    let mut owners = HashMap::new();
    let mut waits = DiGraph::<(), ()>::new();
    for export in exported.iter() {
        let node = waits.add_node(());
        let ids = export.ids.iter();
        owners.extend(ids.map(|(field, id)| (id.clone(), (node, field.clone()))));
    }
    // The nearest exported resource that a text names or lies in, with the rest of the text.
    let owner_of = |text: &str| {
        let mut outward = std::iter::successors(Some(text), |it| Some(it.rsplit_once('/')?.0));
        outward.find_map(|id| Some((owners.get(id)?, text[id.len()..].to_owned())))
    };
    for (id, (child, _)) in &owners {
        if let Some(((parent, _), _)) = id.rsplit_once('/').and_then(|(it, _)| owner_of(it)) {
            waits.update_edge(*child, *parent, ());
        }
    }
    let (names, mut used) = (register_names(exported), HashSet::new());
    let mut expressions = vec![Vec::new(); exported.len()];
    for (index, export) in exported.iter_mut().enumerate() {
        let own = NodeIndex::new(index);
        let mut refer = |text: &mut String| {
            let Some(((other, field), rest)) = owner_of(text) else {
                return;
            };
            // Two resources that name each other cannot both wait, so one keeps the id.
            if rest.contains('{') || has_path_connecting(&waits, *other, own, None) {
                return;
            }
            waits.update_edge(own, *other, ());
            used.insert(other.index());
            *text = format!("{{{{ {}.response.{field} }}}}{rest}", names[other.index()]);
            expressions[index].push(text.clone());
        };
        let fields = export.document.as_object_mut().into_iter().flatten();
        for (_, value) in fields.filter(|(key, _)| !NAMING.contains(&key.as_str())) {
            each_text(value, &mut refer);
        }
    }
    for index in used {
        exported[index].document["register"] = Value::from(names[index].clone());
    }
    expressions
}

/// A name for each that an expression can use, and that no other has.
fn register_names(exported: &[Exported]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |export: &Exported| {
        let words = export
            .name
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        // A security group is exported under its bare name, which may be a keyword or start with a digit.
        let is_safe = words.contains('_') && words.starts_with(|c: char| c.is_ascii_alphabetic());
        let stem = if is_safe {
            words
        } else {
            format!("group_{words}")
        };
        let mut names = [stem.clone()]
            .into_iter()
            .chain((2..).map(|it| format!("{stem}_{it}")));
        names
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default()
    };
    exported.iter().map(name).collect()
}
