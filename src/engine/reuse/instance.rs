//! The first step: evaluates variables with every result unknown, and unrolls the loops of modules.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;

use super::{ModuleKeys, Scoped, VARIABLES, VariablesKeys, definitions, link, own_names};
use crate::engine::template::{check_name, check_register, literal, names_of};
use crate::engine::{Catalog, Mode, control, stack};
use crate::error::{Error, Place, Result};
use crate::load::{
    Data, Key, MAX_DOCUMENTS, MAX_VALUES, MODULE, More, Node, OMIT, Partial, Variables,
    has_templates, module_documents,
};

/// These mean the same in every scope.
pub(super) const BUILT_IN: [&str; 2] = ["env", "omit"];

/// The variables of one use of a module, or of the files outside all modules.
pub(in crate::engine) struct Instance {
    catalog: &'static Catalog,
    /// What its registered names start with in the run. Empty outside modules.
    pub(super) prefix: String,
    /// The values that need no result.
    pub(super) known: Variables,
    /// All its names, with every result unknown.
    pub(super) guessed: Variables,
    /// The names that the files define, in written order.
    pub(super) defined: IndexMap<String, Origin>,
    /// A `when` around it is false, so a value that cannot be evaluated is unknown, as in any skipped document.
    pub(super) is_skipped: bool,
    mode: Mode,
    /// In `delete`: why a variable has no value. That is an error only if an address needs it.
    failures: HashMap<String, Error>,
    size: usize,
}

pub(super) enum Origin {
    Known,
    /// It is made from a result, in the `with` of the module's user.
    Given,
    /// It is made from a result, by this value of a `kind: variables`.
    Written(Node),
}

/// An instance with its documents.
pub(super) struct Tree<'a> {
    pub instance: Instance,
    pub members: Vec<Member<'a>>,
}

pub(super) struct Member<'a> {
    pub node: &'a Node,
    /// As written, and as the run knows it.
    pub register: (Option<String>, Option<String>),
    /// For a module, one for each pass through its loop.
    pub passes: Option<Vec<Pass<'a>>>,
}

pub(super) struct Pass<'a> {
    pub item: Option<Partial>,
    /// Its `when`; `None` if that depends on a result.
    pub holds: Option<bool>,
    pub tree: Tree<'a>,
}

/// What all instances of a run have produced so far.
#[derive(Default)]
pub(super) struct Totals {
    documents: usize,
    values: usize,
    /// The names of documents' results in the run.
    pub results: HashSet<String>,
    /// The names of the variables of every scope.
    pub variables: HashSet<String>,
}

impl Totals {
    fn add(&mut self, documents: usize, values: usize, place: &Place) -> Result<()> {
        self.documents += documents;
        self.values += values;
        if self.documents > MAX_DOCUMENTS {
            return Err(too_many(MAX_DOCUMENTS, "documents", place));
        }
        match self.values > MAX_VALUES {
            true => Err(too_many(MAX_VALUES, "values", place)),
            false => Ok(()),
        }
    }
}

pub(super) fn too_many(limit: usize, what: &str, place: &Place) -> Error {
    let message = format!("modules and variables produce more than {limit} {what}");
    let error = Error::input(message).hint("split the work into several runs");
    error.at(place)
}

impl Instance {
    /// Evaluates the variables outside all modules. Those that are `given` win.
    pub fn top(
        catalog: &'static Catalog,
        mode: Mode,
        documents: &[Node],
        given: Variables,
    ) -> Result<Self> {
        let mut top = Self::new(catalog, mode, String::new(), given, false);
        top.declare(documents)?;
        Ok(top)
    }

    pub fn variables(&self) -> &Variables {
        &self.known
    }

    /// The plain documents that these stand for.
    pub fn flatten(self, documents: &[Node]) -> Result<Vec<Scoped>> {
        let mut totals = Totals::default();
        let tree = self.unroll(documents, false, &mut totals)?;
        link::link(&tree, totals)
    }

    fn new(
        catalog: &'static Catalog,
        mode: Mode,
        prefix: String,
        known: Variables,
        is_skipped: bool,
    ) -> Self {
        Self {
            catalog,
            prefix,
            guessed: known.clone(),
            known,
            defined: IndexMap::new(),
            is_skipped,
            mode,
            failures: HashMap::new(),
            size: 0,
        }
    }

    /// Evaluates every `kind: variables` among the documents.
    fn declare(&mut self, documents: &[Node]) -> Result<()> {
        let own = documents.iter().filter(|it| it.is_kind(VARIABLES));
        Error::gather(own.map(|it| it.parse_beside::<VariablesKeys>(&["kind"])))?;
        let given: HashSet<_> = self.guessed.names().map(str::to_owned).collect();
        let registers = documents.iter().filter_map(|it| it.get("register"));
        for name in registers
            .filter(|it| !has_templates(it))
            .flat_map(Node::as_str)
        {
            self.guessed.set(name, Partial::Unknown);
        }
        let mut seen = HashMap::new();
        for (key, node) in definitions(documents) {
            check_variable(key)?;
            if let Some(first) = seen.insert(&key.name, &key.place) {
                let error = Error::input(format!("`{}` is defined twice", key.name));
                return Err(error
                    .hint(format!("the other is at {first}"))
                    .at(&key.place));
            }
            if given.contains(&key.name) {
                self.defined
                    .entry(key.name.clone())
                    .or_insert(Origin::Known);
            } else {
                let value = self.evaluate(&self.guessed, node);
                self.define(key, value, || Origin::Written(node.clone()))?;
            }
        }
        Ok(())
    }

    /// `variables` are its own, with or without an `item`.
    fn evaluate(&self, variables: &Variables, node: &Node) -> Result<Partial> {
        self.require("", node)?;
        variables.value_of(node)
    }

    /// Fails if the value of this key uses a variable that could not be evaluated.
    fn require(&self, key: &str, value: &Node) -> Result<()> {
        if self.failures.is_empty() {
            return Ok(());
        }
        let names = names_of(key, value);
        let failure = names.iter().find_map(|name| self.failures.get(name));
        failure.cloned().map_or(Ok(()), Err)
    }

    /// `late` is its origin if it needs a result.
    fn define(
        &mut self,
        key: &Key,
        value: Result<Partial>,
        late: impl Fn() -> Origin,
    ) -> Result<()> {
        let (is_late, value) = match value {
            Ok(Partial::Known(value)) if *value == OMIT => return Ok(()),
            Ok(value) => (value.known().is_none(), value),
            Err(_) if self.is_skipped => (false, Partial::Unknown),
            Err(error) if self.mode == Mode::Delete => {
                self.failures.insert(key.name.clone(), error);
                (false, Partial::Unknown)
            }
            Err(error) => return Err(error),
        };
        self.size += value.to_node(&key.place).size();
        if self.size > MAX_VALUES {
            return Err(too_many(MAX_VALUES, "values", &key.place));
        }
        if !is_late {
            self.known.set(&key.name, value.clone());
        }
        self.guessed.set(&key.name, value);
        let origin = if is_late { late() } else { Origin::Known };
        self.defined.insert(key.name.clone(), origin);
        Ok(())
    }

    /// With `is_named`, a module around it is registered, so each document needs a name.
    fn unroll<'a>(
        mut self,
        documents: &'a [Node],
        is_named: bool,
        totals: &mut Totals,
    ) -> Result<Tree<'a>> {
        let names = self.known.names().map(str::to_owned);
        totals.variables.extend(names);
        let (mut members, mut registered) = (Vec::new(), HashMap::new());
        for node in documents.iter().filter(|it| !it.is_kind(VARIABLES)) {
            if node.is_kind(stack::KIND) {
                let error = node.error("kind", "a module cannot hold a stack");
                return Err(error.hint("put the stack beside the document that uses the module"));
            }
            for (key, value) in node.entries() {
                let key = key.name.as_str();
                let locates = key != "definition" && (self.catalog.is_address_key)(node, key);
                if locates || matches!(key, "loop" | "when" | "state" | "protect") {
                    self.require(key, value)?;
                }
            }
            let name = literal::<String>(node, "register", &self.known)?;
            if let Some(name) = &name {
                let is_variable = self.known.get(name).is_some() || self.defined.contains_key(name);
                check_register(
                    node,
                    name,
                    is_variable,
                    registered.insert(name.clone(), node),
                )?;
                self.guessed.set(name, Partial::Unknown);
            }
            let position = is_named.then(|| (members.len() + 1).to_string());
            let unique = (name.clone().or(position)).map(|name| self.prefix.clone() + &name);
            members.push(Member {
                node,
                register: (name, unique),
                passes: None,
            });
        }
        let mut labels: HashSet<String> = registered.into_keys().collect();
        for member in &mut members {
            let Member { node, register, .. } = member;
            if !node.is_kind(MODULE) {
                totals.add(1, node.size(), &node.place)?;
                totals.results.extend(register.1.clone());
                continue;
            }
            let label = register.1.clone();
            let label = label.unwrap_or_else(|| self.prefix.clone() + &label_of(node, &mut labels));
            let passes = self.passes(node, &label, register.1.is_some(), totals)?;
            if let (Some(name), Some(_)) = (&register.0, node.get("loop")) {
                // A later module may loop over these results, since their number is known.
                let results = Partial::list(passes.iter().map(|_| Partial::Unknown));
                let fields = IndexMap::from([("results".to_owned(), results)]);
                (self.guessed).set(name, Partial::Map(fields.into(), More::Any));
            }
            member.passes = Some(passes);
        }
        Ok(Tree {
            instance: self,
            members,
        })
    }

    fn passes<'a>(
        &self,
        user: &'a Node,
        label: &str,
        is_named: bool,
        totals: &mut Totals,
    ) -> Result<Vec<Pass<'a>>> {
        user.parse_beside::<ModuleKeys>(&["kind"])?;
        let documents = module_documents(user);
        self.refuse_unused(user, documents)?;
        let mut passes = Vec::new();
        for (index, item) in self.items(user)?.into_iter().enumerate() {
            let (variables, prefix) = match &item {
                Some(item) => (
                    self.guessed.with("item", item.clone()),
                    format!("{label}__{index}__"),
                ),
                None => (self.guessed.clone(), format!("{label}__")),
            };
            let holds = self.holds(user, &variables)?;
            let built_in = self.known.only_built_in();
            let mut inner = Self::new(
                self.catalog,
                self.mode,
                prefix,
                built_in,
                holds == Some(false),
            );
            inner.receive(user, self, &variables)?;
            inner.inherit(self, documents);
            inner.declare(documents)?;
            totals.add(1, inner.size, &user.place)?;
            let tree = inner.unroll(documents, is_named, totals)?;
            passes.push(Pass { item, holds, tree });
        }
        Ok(passes)
    }

    fn holds(&self, user: &Node, variables: &Variables) -> Result<Option<bool>> {
        match user.get("when") {
            _ if self.is_skipped => Ok(Some(false)),
            Some(when) => variables.holds(when),
            None => Ok(Some(true)),
        }
    }

    /// The `item` of each pass. A module without a loop has one pass, and no item.
    fn items(&self, user: &Node) -> Result<Vec<Option<Partial>>> {
        let Some(written) = user.get("loop") else {
            return Ok(vec![None]);
        };
        let list = match self.guessed.value_of(written) {
            Err(_) if self.is_skipped => Partial::Unknown,
            list => list?,
        };
        if let Some(items) = control::loop_items("loop", &list, written)? {
            return Ok(items.into_iter().map(Some).collect());
        }
        // One skipped pass stands for any number, so that a stack keeps what the module may have made.
        if self.holds(user, &self.guessed.with("item", Partial::Unknown))? == Some(false) {
            return Ok(vec![Some(Partial::Unknown)]);
        }
        let error = written.error(
            "",
            "the length of a module's `loop` cannot depend on a result",
        );
        Err(error.hint("pass the list in `with`, and put `loop` on the module's documents"))
    }

    /// Evaluates `with`, in the variables of the module's user.
    fn receive(&mut self, user: &Node, outer: &Self, variables: &Variables) -> Result<()> {
        let Some(with) = user.get("with") else {
            return Ok(());
        };
        let mut given = Vec::new();
        if matches!(with.data, Data::Map(_)) {
            for (key, node) in with.entries() {
                given.push((key.clone(), outer.evaluate(variables, node)));
            }
        } else {
            let whole = match outer.evaluate(variables, with) {
                Err(_) if self.is_skipped => Partial::Unknown,
                whole => whole?,
            };
            let map = whole.to_node(&with.place);
            if !matches!(map.data, Data::Map(_)) && !self.is_skipped {
                let message = format!("`with` must be a map, not {}", map.describe());
                return Err(with
                    .error("", message)
                    .hint("write each name, with its value"));
            }
            if !matches!(map.data, Data::Map(_)) {
                // The module's defaults would name other resources than those that it made, and a stack prune these.
                let unknown = |name| (Key::new(name, &with.place), Ok(Partial::Unknown));
                given.extend(inputs(module_documents(user)).into_iter().map(unknown));
            }
            let entries = map.entries().iter();
            given.extend(entries.map(|(key, _)| {
                (
                    key.clone(),
                    Ok(whole.get(&key.name).unwrap_or(Partial::Unknown)),
                )
            }));
        }
        given.into_iter().try_for_each(|(key, value)| {
            check_variable(&key)?;
            self.define(&key, value, || Origin::Given)
        })
    }

    /// Takes over what the run looks up by itself, such as `subscription_id`, unless the module has its own.
    fn inherit(&mut self, outer: &Self, documents: &[Node]) {
        for (name, _) in self.catalog.variables {
            let is_own = self.defined.contains_key(*name)
                || definitions(documents).any(|(key, _)| key.name == *name);
            if let Some(value) = outer.known.get(name).filter(|_| !is_own) {
                self.known.set(name, value.clone());
                self.guessed.set(name, value.clone());
                self.defined.insert((*name).to_owned(), Origin::Known);
            }
        }
    }

    /// A misspelt name in `with` would otherwise leave the module's default in force.
    fn refuse_unused(&self, user: &Node, documents: &[Node]) -> Result<()> {
        let Some(with) = user.get("with") else {
            return Ok(());
        };
        let mut names = inputs(documents);
        names.extend((self.catalog.variables.iter()).map(|(name, _)| (*name).to_owned()));
        Error::gather(with.entries().iter().map(|(key, _)| {
            check_variable(key)?;
            match names.contains(&key.name) {
                true => Ok(()),
                false => Err(
                    Error::input(format!("the module does not use `{}`", key.name))
                        .hint("remove it from `with`")
                        .suggest(&key.name, names.iter().map(String::as_str))
                        .at(&key.place),
                ),
            }
        }))
        .map(drop)
    }
}

/// The names that `with` can give to a module of these documents.
fn inputs(documents: &[Node]) -> BTreeSet<String> {
    let mut names = own_names(documents);
    names.extend(definitions(documents).map(|(key, _)| key.name.clone()));
    let registered = documents
        .iter()
        .filter_map(|it| it.get("register")?.as_str());
    for name in registered.chain(BUILT_IN) {
        names.remove(name);
    }
    names
}

fn check_variable(key: &Key) -> Result<()> {
    let name = key.name.as_str();
    if BUILT_IN.contains(&name) {
        let error = Error::input(format!("`{name}` is built in")).hint("choose another name");
        return Err(error.at(&key.place));
    }
    check_name(name).map_err(|error| error.at(&key.place))
}

/// A name for a module that is not registered: that of its first file, with a number if it is `taken`.
fn label_of(user: &Node, taken: &mut HashSet<String>) -> String {
    let first = module_documents(user).first();
    let stem = first.and_then(|it| Path::new(&*it.place.file).file_stem()?.to_str());
    let stem = stem
        .unwrap_or_default()
        .replace(|c: char| !c.is_alphanumeric(), "_");
    let mut label = match check_name(&stem) {
        Ok(()) => stem,
        Err(_) => format!("{MODULE}_{stem}"),
    };
    while !taken.insert(label.clone()) {
        label = format!("{label}_{}", taken.len());
    }
    label
}
