//! Variables by Ansible's precedence: the command line, then facts and results, then `vars`, which are lazy.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::options::as_flag;
use super::task::Task;
use crate::engine::control;
use crate::error::{Error, Result};
use crate::load::{Node, Partial, Variables, names_used};

/// How far `vars` may refer to one another.
const MAX_DEPTH: usize = 64;

/// What lasts from one task to the next.
#[derive(Clone)]
pub(super) struct Facts {
    variables: Variables,
    /// From `--var` and `--vars`, which nothing overrides.
    pub given: Arc<HashMap<String, Node>>,
    set: HashSet<String>,
}

impl Facts {
    pub fn new(variables: Variables, given: HashMap<String, Node>) -> Self {
        Self {
            variables,
            given: Arc::new(given),
            set: HashSet::new(),
        }
    }

    pub fn set(&mut self, name: &str, value: Partial) {
        if !self.given.contains_key(name) {
            self.variables.set(name, value);
            self.set.insert(name.to_owned());
        }
    }

    /// A variable of cloudbare's own, which any other of that name outranks.
    pub fn provide(&mut self, name: &str, value: Partial) {
        self.variables.set(name, value);
    }

    pub fn scope<'a>(&'a self, task: &'a Task, locals: &'a [(String, Partial)]) -> Scope<'a> {
        Scope {
            facts: self,
            task,
            locals,
        }
    }
}

/// What one pass through a task sees.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    facts: &'a Facts,
    pub task: &'a Task,
    /// The loop's item, and the result that `until` looks at.
    locals: &'a [(String, Partial)],
}

/// The loop variables of each pass through a task.
pub(super) enum Passes {
    Once,
    Each(Vec<Vec<(String, Partial)>>),
    /// The list is not yet known, and one pass with an unknown item stands for all.
    Unknown(Vec<(String, Partial)>),
}

struct Binding {
    variables: Variables,
    done: HashSet<String>,
    under_way: Vec<String>,
    /// A variable that cannot be evaluated matters only if what uses it fails.
    trouble: Option<Error>,
}

impl<'a> Scope<'a> {
    pub fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|(local, _)| local == name)
    }

    /// Whether the task file or the command line gives the name a meaning of its own.
    pub fn defines(&self, name: &str) -> bool {
        self.is_local(name) || self.facts.set.contains(name) || self.definition(name).is_some()
    }

    /// The lazy variable that a name stands for, unless something outranks it.
    pub fn definition(&self, name: &str) -> Option<&'a Node> {
        let written = || self.task.vars.iter().rev().find_map(|vars| vars.get(name));
        let found = self.facts.given.get(name).or_else(written);
        found.filter(|_| !self.facts.set.contains(name) && !self.is_local(name))
    }

    /// `None` if it is `omit`.
    pub fn render(&self, node: &Node) -> Result<Option<Node>> {
        self.with_variables(node, false, |variables| variables.render(node))
    }

    pub fn value_of(&self, node: &Node) -> Result<Partial> {
        self.with_variables(node, false, |variables| variables.value_of(node))
    }

    /// `None` if not yet known.
    pub fn holds(&self, condition: &Node) -> Result<Option<bool>> {
        self.with_variables(condition, true, |variables| variables.holds(condition))
    }

    /// An expression without braces.
    pub fn evaluate(&self, expression: &str) -> Result<Partial> {
        let node = Node::from_json(expression.into(), &self.task.place);
        self.with_variables(&node, true, |variables| variables.evaluate(expression))
    }

    /// One of the task's keywords; `None` if it is left out or not yet known.
    pub fn keyword(&self, name: &str) -> Result<Option<Node>> {
        let Some(written) = self.task.keywords.get(name) else {
            return Ok(None);
        };
        Ok(self.render(written)?.filter(|value| !value.holds_unknown()))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.keyword(name)?.as_ref().map(as_flag).transpose()
    }

    pub fn condition(&self, name: &str) -> Result<Option<bool>> {
        let written = self.task.keywords.get(name);
        written.map_or(Ok(None), |condition| self.holds(condition))
    }

    pub fn passes(&self) -> Result<Passes> {
        let Some((keyword, written)) = self.task.looped() else {
            return Ok(Passes::Once);
        };
        let mut list = match self.value_of(written) {
            // The condition may be what guards the list.
            Err(_) if matches!(self.condition("when"), Ok(Some(false))) => {
                return Ok(Passes::Each(Vec::new()));
            }
            list => list?,
        };
        if keyword == "with_items" && !list.is_unknown() {
            let spread = |value: Partial| value.items().unwrap_or_else(|| vec![value]);
            list = Partial::list(spread(list).into_iter().flat_map(spread));
        }
        let Some(items) = control::loop_items(keyword, &list, written)? else {
            return Ok(Passes::Unknown(
                self.locals_of(Partial::Unknown, Partial::Unknown),
            ));
        };
        let passes = items.into_iter().enumerate();
        Ok(Passes::Each(
            passes
                .map(|(index, item)| self.locals_of(item, index.into()))
                .collect(),
        ))
    }

    fn locals_of(&self, item: Partial, index: Partial) -> Vec<(String, Partial)> {
        let item = (
            self.task.loop_name("loop_var").unwrap_or("item").to_owned(),
            item,
        );
        let index = self
            .task
            .loop_name("index_var")
            .map(|name| (name.to_owned(), index));
        std::iter::once(item).chain(index).collect()
    }

    fn with_variables<T>(
        &self,
        node: &Node,
        condition: bool,
        evaluate: impl FnOnce(&Variables) -> Result<T>,
    ) -> Result<T> {
        let locals = self.locals.iter();
        let mut binding = Binding {
            variables: locals.fold(self.facts.variables.clone(), |variables, (name, value)| {
                variables.with(name, value.clone())
            }),
            done: HashSet::new(),
            under_way: Vec::new(),
            trouble: None,
        };
        self.bind(node, condition, &mut binding)?;
        evaluate(&binding.variables).map_err(|error| binding.trouble.unwrap_or(error))
    }

    /// Evaluates the `vars` that `node` uses, after those that they use.
    fn bind(&self, node: &Node, condition: bool, binding: &mut Binding) -> Result<()> {
        let mut names = BTreeSet::new();
        names_used(node, condition, &mut names);
        for name in names {
            let Some(definition) = self
                .definition(&name)
                .filter(|_| !binding.done.contains(&name))
            else {
                continue;
            };
            if binding.under_way.contains(&name) || binding.under_way.len() > MAX_DEPTH {
                let chain = binding.under_way.join(" -> ");
                return Err(definition.error(
                    "",
                    format!("`vars` refer to one another without end: {chain} -> {name}"),
                ));
            }
            binding.under_way.push(name.clone());
            self.bind(definition, false, binding)?;
            binding.under_way.pop();
            match binding.variables.value_of(definition) {
                Ok(value) => binding.variables = binding.variables.with(&name, value),
                Err(error) => binding.trouble = binding.trouble.take().or(Some(error)),
            }
            binding.done.insert(name);
        }
        Ok(())
    }
}
