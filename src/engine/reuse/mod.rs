//! `kind: variables` and `kind: module`. Both are gone before a run starts, so the rest of the engine sees only
//! plain documents.
//!
//! A value that is known before the run becomes a variable in its documents' [`Scope`]. A value that is made from a
//! result is written into the expressions that use it, and each result gets a name that is unique in the run.

mod instance;
mod link;
mod render;
mod rewrite;
mod term;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

pub(super) use instance::Instance;
pub(super) use render::{Leftovers, drop_waits_for_missing};

use super::template::{Template, names_of};
use crate::load::{FILE_FUNCTION, MODULE, Many, Node, Variables, calls_of, module_documents};

pub(crate) const VARIABLES: &str = "variables";
pub(crate) const KINDS: [&str; 2] = [MODULE, VARIABLES];

/// Names for values, which all documents of the run or of the module can use.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the values are evaluated from their nodes")]
pub(crate) struct VariablesKeys {
    /// Evaluated in written order. `--vars` and `--var` win over them, and in a module, `with` does.
    values: Map<String, Value>,
}

/// The documents of another file or folder, with variables of their own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the values are evaluated from their nodes")]
pub(crate) struct ModuleKeys {
    /// A file or folder, relative to this file.
    #[schemars(with = "String")]
    source: serde::de::IgnoredAny,
    /// The variables that the module is given.
    #[schemars(with = "Option<Map<String, Value>>")]
    with: Option<Value>,
    /// A list. The module is used once for each of its values, which `with` and `when` see as `item`.
    #[serde(rename = "loop")]
    repeat: Option<Value>,
    /// An expression, or a list of them. The module's documents are skipped unless all hold.
    when: Option<Value>,
    /// Registered names that each of the module's documents waits for.
    #[serde(default)]
    depends_on: Many<String>,
    /// A name for its results: NAME.response.INNER is what the module registers as INNER.
    register: Option<String>,
}

/// What the documents of one use of a module see, or those outside all modules.
pub(super) struct Scope {
    pub variables: Variables,
    /// For each variable that the files define, a name that is unique in the run.
    unique_names: BTreeMap<String, String>,
    /// The registered names of the modules that it lies in.
    modules: Vec<String>,
}

pub(super) struct Scoped {
    pub node: Node,
    /// `None` if it sees just the run's variables.
    pub scope: Option<Arc<Scope>>,
}

impl From<Node> for Scoped {
    fn from(node: Node) -> Self {
        Self { node, scope: None }
    }
}

/// False if the documents can run as they are written.
pub(super) fn is_used(documents: &[Node]) -> bool {
    let reads_file = |text: &str| {
        let parts = crate::load::parts(text).unwrap_or_default();
        (parts.iter()).any(|part| !calls_of(FILE_FUNCTION, part.text()).is_empty())
    };
    documents.iter().any(|document| {
        let texts = document.descendants().filter_map(Node::as_str);
        KINDS.iter().any(|kind| document.is_kind(kind))
            || texts
                .filter(|it| it.contains(FILE_FUNCTION))
                .any(reads_file)
    })
}

/// The names that the documents or their modules use, and that no `kind: variables` among them defines.
pub(super) fn names_needed(documents: &[Node]) -> BTreeSet<String> {
    let mut names = own_names(documents);
    for inner in documents.iter().map(module_documents) {
        names.extend(names_needed(inner));
    }
    for (name, _) in definitions(documents) {
        names.remove(&name.name);
    }
    names
}

/// The names that the documents use, without those inside their modules.
fn own_names(documents: &[Node]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for document in documents {
        let is_module = document.is_kind(MODULE);
        let entries = document.entries().iter();
        for (key, value) in entries.filter(|(key, _)| !is_module || key.name != "source") {
            names.extend(names_of(&key.name, value));
        }
    }
    names
}

/// The values of every `kind: variables`, in written order.
fn definitions(documents: &[Node]) -> impl Iterator<Item = &(crate::load::Key, Node)> {
    let documents = documents.iter().filter(|it| it.is_kind(VARIABLES));
    documents
        .flat_map(|it| it.get("values"))
        .flat_map(Node::entries)
}

/// The names given to `--only`, with that of a module replaced by those of its documents.
pub(super) fn with_members(names: &[String], templates: &[Template]) -> Vec<String> {
    let members = |name: &String| {
        let is_inside = |template: &&Template| {
            let mut modules = template.scope.iter().flat_map(|scope| &scope.modules);
            modules.any(|module| module.eq_ignore_ascii_case(name))
        };
        let inside = templates.iter().filter(is_inside);
        let inside = Vec::from_iter(inside.filter_map(|template| template.register.clone()));
        match inside.is_empty() {
            true => vec![name.clone()],
            false => inside,
        }
    };
    names.iter().flat_map(members).collect()
}
