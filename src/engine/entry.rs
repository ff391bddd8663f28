//! A document as written, and what can be said of it before its variables are filled in.

use std::collections::{BTreeSet, HashMap};

use super::catalog::AnyKind;
use super::{Catalog, Expander, Mode, Options};
use crate::error::{Error, Result};
use crate::load::{Common, Data, Located, Many, Node, State, Variables, has_templates, names_used};

#[derive(Clone, Copy)]
pub(super) enum Form {
    Native(&'static dyn AnyKind),
    Expanded(&'static Expander),
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native(kind) => kind.name(),
            Self::Expanded(expander) => expander.name,
        }
    }

    pub fn of(catalog: &'static Catalog, node: &Node, variables: &Variables) -> Result<Self> {
        let native = catalog.kinds.iter().map(|kind| Self::Native(*kind));
        let forms = || {
            native
                .clone()
                .chain(catalog.expanders.iter().map(Self::Expanded))
        };
        let names = || forms().map(Self::name);
        let listed = || format!("the kinds are {}", names().collect::<Vec<_>>().join(", "));
        let written = literal::<String>(node, "kind", variables)?
            .or_else(|| (catalog.implied_kind)(node).map(Into::into));
        let Some(written) = written else {
            let slip = node
                .entries()
                .iter()
                .find(|(key, _)| crate::error::nearest(&key.name, ["kind"]).is_some());
            return Err(match slip {
                Some((key, _)) => Error::input(format!("unknown key `{}`", key.name))
                    .hint("did you mean `kind`?")
                    .at(&key.place),
                None => Error::input("`kind` is missing")
                    .hint(listed())
                    .at(&node.place),
            });
        };
        forms()
            .find(|form| form.name().eq_ignore_ascii_case(written.trim()))
            .ok_or_else(|| {
                node.error("kind", format!("unknown kind `{written}`"))
                    .hint(listed())
                    .suggest(&written, names())
            })
    }
}

pub(super) struct Entry {
    pub node: Node,
    pub form: Form,
    pub templated: bool,
    pub register: Option<String>,
    /// It is to be deleted, so only what its address needs has to be evaluated.
    pub absent: bool,
    /// Every name that its expressions use.
    pub names: BTreeSet<String>,
    /// The entries whose results it needs, and which thus run before it.
    pub reads: BTreeSet<usize>,
    /// Entries that are deleted after it, but whose live resources its address is made from.
    pub peeks: BTreeSet<usize>,
    /// The entries that its address refers to.
    pub address_uses: BTreeSet<usize>,
    /// Every entry that its expressions refer to.
    pub uses: BTreeSet<usize>,
    pub depends_on: BTreeSet<usize>,
    /// In `delete`, the results that its `when` uses.
    pub guards: BTreeSet<String>,
    /// The fields of its definition that an action's answer goes into.
    pub secret_paths: Vec<String>,
}

/// A key whose value must be known before anything runs.
fn literal<T: serde::de::DeserializeOwned>(
    node: &Node,
    key: &str,
    variables: &Variables,
) -> Result<Option<T>> {
    let Some(value) = node.get(key) else {
        return Ok(None);
    };
    variables
        .render(value)?
        .map(|value| value.parse_at(key))
        .transpose()
}

fn names_of(key: &str, value: &Node) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    names_used(value, matches!(key, "when" | "until"), &mut names);
    names
}

/// Every name that the documents' expressions use.
pub(super) fn all_names(documents: &[Node]) -> BTreeSet<String> {
    documents
        .iter()
        .flat_map(Node::entries)
        .flat_map(|(key, value)| names_of(&key.name, value))
        .collect()
}

pub(super) fn analyse(
    catalog: &'static Catalog,
    documents: Vec<Node>,
    variables: &Variables,
    options: &Options,
) -> Result<Vec<Entry>> {
    let mut entries = Error::gather(
        documents
            .into_iter()
            .map(|node| Entry::new(catalog, node, variables, options)),
    )?;
    let registered = registered_names(&entries, variables)?;
    let absent: Vec<bool> = entries.iter().map(|entry| entry.absent).collect();
    let links = entries
        .iter_mut()
        .map(|entry| entry.link(catalog, &registered, &absent, variables, options.mode));
    Error::gather(links)?;
    let acts = |entry: &&Entry| {
        matches!(
            literal(&entry.node, "state", variables),
            Ok(Some(State::SpecialPost))
        )
    };
    let secret_paths = entries.iter().map(|entry| {
        let actions = entry.uses.iter().map(|other| &entries[*other]).filter(acts);
        let actions: BTreeSet<&str> = actions
            .filter_map(|action| action.register.as_deref())
            .collect();
        if actions.is_empty() {
            Vec::new()
        } else {
            super::taint::fed_by(&entry.node, &actions)
        }
    });
    for (index, paths) in secret_paths.collect::<Vec<_>>().into_iter().enumerate() {
        entries[index].secret_paths = paths;
    }
    Ok(entries)
}

fn registered_names(entries: &[Entry], variables: &Variables) -> Result<HashMap<String, usize>> {
    let mut registered: HashMap<String, usize> = HashMap::new();
    Error::gather(entries.iter().enumerate().map(|(index, entry)| {
        let Some(name) = &entry.register else {
            return Ok(());
        };
        let error = |message: String| entry.node.error("register", message);
        if !name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            || !name.chars().all(|c| c.is_alphanumeric() || c == '_')
        {
            return Err(error(format!("`{name}` cannot be used in an expression"))
                .hint("use letters, digits and _"));
        }
        if name == "item" || variables.get(name).is_some() {
            return Err(error(format!("`{name}` is a variable already"))
                .hint("register the result under another name"));
        }
        match registered.insert(name.clone(), index) {
            Some(first) => Err(error(format!("`{name}` is registered twice")).hint(format!(
                "the other is at {}",
                entries[first].node.place_of(["register"])
            ))),
            None => Ok(()),
        }
    }))?;
    Ok(registered)
}

impl Entry {
    fn new(
        catalog: &'static Catalog,
        node: Node,
        variables: &Variables,
        options: &Options,
    ) -> Result<Self> {
        if !matches!(node.data, Data::Map(_)) {
            let error = Error::input(format!(
                "a document is a map of keys and values, not {}",
                node.describe()
            ));
            return Err(error
                .hint("start with `kind:`, and put a space after each colon")
                .at(&node.place));
        }
        let state = literal(&node, "state", variables).ok().flatten();
        Ok(Self {
            form: Form::of(catalog, &node, variables)?,
            templated: !options.rendered && has_templates(&node),
            register: literal(&node, "register", variables)?,
            absent: options.mode == Mode::Delete || state == Some(State::Absent),
            node,
            names: BTreeSet::new(),
            reads: BTreeSet::new(),
            peeks: BTreeSet::new(),
            address_uses: BTreeSet::new(),
            uses: BTreeSet::new(),
            depends_on: BTreeSet::new(),
            guards: BTreeSet::new(),
            secret_paths: Vec::new(),
        })
    }

    fn link(
        &mut self,
        catalog: &Catalog,
        registered: &HashMap<String, usize>,
        absent: &[bool],
        variables: &Variables,
        mode: Mode,
    ) -> Result<()> {
        let observes = matches!(
            literal(&self.node, "state", variables),
            Ok(Some(State::Check | State::SpecialPost))
        );
        for (key, value) in self.node.entries() {
            let key = key.name.as_str();
            if !self.templated && !matches!(key, "when" | "until") {
                continue;
            }
            let mut names = names_of(key, value);
            if key == "until" {
                names.retain(|name| Some(name) != self.register.as_ref());
            }
            let in_address = key == "loop" || (catalog.is_address_key)(&self.node, key);
            for other in names
                .iter()
                .filter_map(|name| registered.get(name).copied())
            {
                self.uses.insert(other);
                if in_address {
                    self.address_uses.insert(other);
                }
                if mode == Mode::Delete && key == "when" {
                    self.guards.extend(
                        names
                            .iter()
                            .filter(|name| registered.contains_key(*name))
                            .cloned(),
                    );
                } else if self.absent && in_address && absent[other] {
                    self.peeks.extend((!observes).then_some(other));
                } else if !self.absent
                    || in_address
                    || (mode == Mode::Apply && Common::KEYS.contains(&key))
                {
                    self.reads.insert(other);
                }
            }
            self.names.append(&mut names);
        }
        if mode == Mode::Delete {
            self.node.remove("until");
        }
        let depends_on = literal::<Many<Located<String>>>(&self.node, "depends_on", variables)?
            .unwrap_or_default();
        let depends_on = Error::gather(depends_on.iter().map(|name| {
            registered.get(&name.value).copied().ok_or_else(|| {
                name.error(format!("no document registers `{}`", name.value))
                    .hint("`depends_on` takes the names given with `register`")
                    .suggest(name, registered.keys().map(String::as_str))
            })
        }))?;
        self.depends_on = depends_on.into_iter().collect();
        Ok(())
    }
}
