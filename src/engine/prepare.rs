//! From documents to a run: everything that is checked before the first request.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::dependencies::{self, Dependency, with_parents};
use super::expand::{Expansion, own_keys};
use super::item::{Item, Status, Unit, items_of};
use super::outcome::{Outcome, registered};
use super::reuse::{self, Instance, Scoped};
use super::stack::Stack;
use super::template::{self, Form, Template};
use super::{Engine, Files, Mode, Options, Run, Stage, only};
use crate::error::{Error, Place, Result};
use crate::load::{Node, Partial, State, Variables};

/// The documents as written, and what it takes to expand any of them.
pub(super) struct Templates {
    pub all: Vec<Template>,
    pub mode: Mode,
    /// The documents that expand into others, which may refer to each other.
    pub policies: Vec<Node>,
    variables: Variables,
    /// The live resources that the addresses of deleted documents are made from.
    observed: HashMap<usize, Partial>,
}

/// A document that deletes a member of a stack.
pub(super) struct Prune {
    pub key: String,
    pub node: Node,
    /// The keys of the members that it was made after.
    pub after: BTreeSet<String>,
}

impl Templates {
    fn new(
        engine: &Engine,
        documents: Vec<Scoped>,
        mut variables: Variables,
        options: &Options,
    ) -> Result<Self> {
        let all = template::analyse(engine.catalog, documents, &variables, options)?;
        let actions = all
            .iter()
            .filter(|template| template.state == Some(State::SpecialPost));
        for name in actions.filter_map(|action| action.register.as_ref()) {
            variables.mark_confidential(name);
        }
        let mut templates = Self {
            all,
            mode: options.mode,
            policies: Vec::new(),
            variables,
            observed: HashMap::new(),
        };
        let produced = AtomicUsize::new(0);
        let policies = (0..templates.all.len())
            .filter(|index| matches!(templates.all[*index].form, Form::Expanded(_)));
        // Their mistakes are reported later, among all the others.
        let policies = policies.flat_map(|index| {
            let expansion = templates.expansion(engine, index, &produced);
            expansion
                .instances(&templates.variables(index))
                .unwrap_or_default()
        });
        let policies = policies.filter(|policy| policy.status != Status::Skipped);
        templates.policies = policies
            .map(|policy| own_keys(&policy.source.node))
            .collect();
        Ok(templates)
    }

    /// `variables`, with a value for the registered name of each of these templates.
    pub fn bind(
        &self,
        variables: &Variables,
        others: &BTreeSet<usize>,
        mut result: impl FnMut(usize) -> Partial,
    ) -> Variables {
        others.iter().fold(variables.clone(), |variables, &other| {
            variables.with(
                self.all[other].register.as_deref().unwrap_or_default(),
                result(other),
            )
        })
    }

    /// The variables of a template, with every result that it uses unknown or observed.
    pub fn variables(&self, index: usize) -> Variables {
        let template = &self.all[index];
        let own = template.scope.as_ref();
        let own = own.map(|scope| scope.variables.marked_like(&self.variables));
        self.bind(
            own.as_ref().unwrap_or(&self.variables),
            &template.uses,
            |other| {
                let observed = self
                    .observed
                    .get(&other)
                    .filter(|_| template.observes.contains(&other));
                observed.cloned().unwrap_or(Partial::Unknown)
            },
        )
    }

    pub fn expansion<'a>(
        &'a self,
        engine: &'a Engine,
        index: usize,
        produced: &'a AtomicUsize,
    ) -> Expansion<'a> {
        Expansion {
            engine,
            templates: self,
            index,
            stage: Stage::Plan,
            unchecked: false,
            produced,
        }
    }

    /// The same documents, read for another mode.
    fn in_mode(&self, engine: &Engine, options: &Options) -> Result<Self> {
        let documents = self.all.iter().map(Template::document);
        Self::new(engine, documents.collect(), self.variables.clone(), options)
    }

    async fn units(&self, engine: &Engine, selected: &BTreeSet<usize>) -> Result<Vec<Unit>> {
        let (mut units, mut errors, produced) = (Vec::new(), Vec::new(), AtomicUsize::new(0));
        for &template in selected {
            let expansion = self.expansion(engine, template, &produced);
            match expansion.items(&self.variables(template)).await {
                Ok(items) if self.all[template].reads.is_empty() => {
                    units.extend(items.into_iter().map(|item| Unit::single(template, item)));
                }
                Ok(items) => units.push(Unit { template, items }),
                Err(error) => errors.push(error),
            }
        }
        Error::all(errors).map(|()| units)
    }

    /// Like [`Templates::units`], after reading what their addresses are made from, before any of it is deleted.
    async fn located_units(
        &mut self,
        engine: &Arc<Engine>,
        selected: &BTreeSet<usize>,
        options: &Options,
    ) -> Result<Vec<Unit>> {
        let units = self.units(engine, selected).await?;
        let needed = selected.iter().flat_map(|index| &self.all[*index].observes);
        let needed: BTreeSet<usize> = needed.copied().collect();
        if needed.is_empty() || engine.context.settings.offline {
            return Ok(units);
        }
        let outcomes = self.observe(engine, needed.clone(), options).await?;
        let mut of_template = HashMap::<usize, Vec<&Outcome>>::new();
        for outcome in &outcomes {
            of_template
                .entry(outcome.key().document)
                .or_default()
                .push(outcome);
        }
        for index in needed {
            let outcomes = of_template.remove(&index).unwrap_or_default();
            let result = registered(&outcomes, &self.all[index], true, &engine.context.secrets);
            self.observed.insert(index, result);
        }
        self.units(engine, selected).await
    }

    /// Reads the resources of these templates where they are now, whatever the run will do to them.
    pub async fn observe(
        &self,
        engine: &Arc<Engine>,
        mut selected: BTreeSet<usize>,
        options: &Options,
    ) -> Result<Vec<Outcome>> {
        if selected.is_empty() {
            return Ok(Vec::new());
        }
        let options = options.beside(Mode::Observe);
        let templates = self.in_mode(engine, &options)?;
        let mut queue = Vec::from_iter(selected.clone());
        while let Some(index) = queue.pop() {
            queue.extend(
                templates.all[index]
                    .reads
                    .iter()
                    .filter(|read| selected.insert(**read)),
            );
        }
        let units = templates.units(engine, &selected).await?;
        let run = Run::new(engine.clone(), templates, units, options)?;
        let outcomes = run.pass(Stage::Plan).await.concat();
        Error::all(outcomes.iter().filter_map(|outcome| outcome.error.clone()))?;
        Ok(outcomes)
    }

    /// A run that deletes these items, and nothing else.
    pub async fn teardown(
        &self,
        engine: &Arc<Engine>,
        items: &[&Outcome],
        options: &Options,
    ) -> Result<Run> {
        let options = Options {
            undo: options.undo.clone(),
            ..options.beside(Mode::Delete)
        };
        let mut templates = self.in_mode(engine, &options)?;
        let selected = items.iter().map(|item| item.key().document).collect();
        let mut units = templates.located_units(engine, &selected, &options).await?;
        units.retain(|unit| {
            unit.items
                .iter()
                .any(|own| items.iter().any(|item| item.key() == own.key))
        });
        Run::new(engine.clone(), templates, units, options)
    }

    /// A run of other documents, with the same variables.
    pub async fn run_of(
        &self,
        engine: &Arc<Engine>,
        documents: Vec<Node>,
        options: Options,
    ) -> Result<Run> {
        let documents = documents.into_iter().map(Scoped::from).collect();
        let templates = Self::new(engine, documents, self.variables.clone(), &options)?;
        let units = templates
            .units(engine, &(0..templates.all.len()).collect())
            .await?;
        Run::new(engine.clone(), templates, units, options)
    }

    pub fn dependencies(&self, units: &[Unit]) -> Vec<Dependency> {
        let by_content = dependencies::by_content(units).into_iter();
        by_content
            .chain(dependencies::by_reference(units, &self.all))
            .collect()
    }
}

impl Options {
    /// For a run that serves this one.
    pub(super) fn beside(&self, mode: Mode) -> Self {
        Self {
            mode,
            check: true,
            parallel: self.parallel,
            rendered: self.rendered,
            ..Self::default()
        }
    }
}

impl Engine {
    /// Validates and orders the documents. It sends no request, unless the address of something to delete is made
    /// from another resource that is deleted too.
    pub async fn prepare(
        self: &Arc<Self>,
        mut documents: Vec<Node>,
        mut variables: Variables,
        options: Options,
    ) -> Result<Run> {
        let names = reuse::names_needed(if options.rendered { &[] } else { &documents });
        for (name, look_up) in self.catalog.variables {
            if names.contains(*name) && variables.get(name).is_none() {
                variables.set(name, look_up(&self.clients).await?.into());
            }
        }
        let mut top = None;
        if !options.rendered && reuse::is_used(&documents) {
            let instance = Instance::top(self.catalog, options.mode, &documents, variables)?;
            variables = top.insert(instance).variables().clone();
        }
        let stack = Stack::extract(self, &mut documents, &variables)?;
        let assertions = match &self.catalog.assertion {
            Some(assertion) => assertion.extract(&mut documents, &variables)?,
            None => Vec::new(),
        };
        let documents = match top {
            Some(top) => top.flatten(&documents)?,
            None => documents.into_iter().map(Scoped::from).collect(),
        };
        let templates = Templates::new(self, documents, variables, &options)?;
        let mut run = self.arrange(templates, options).await?;
        run.files.wants_outlook = !assertions.is_empty();
        run.assertions = assertions;
        run.stack = stack;
        Ok(run)
    }

    async fn arrange(self: &Arc<Self>, mut templates: Templates, options: Options) -> Result<Run> {
        let all = (0..templates.all.len()).collect();
        let mut units = templates.located_units(self, &all, &options).await?;
        refuse_contradictions(items_of(&units))?;
        let mut left_out = Vec::new();
        if !options.only.is_empty() {
            let options = Options {
                only: reuse::with_members(&options.only, &templates.all),
                ..options.clone()
            };
            let mut selected =
                only::select(&units, &templates.dependencies(&units), &options)?.into_iter();
            left_out.extend(units.extract_if(.., |_| !selected.next().unwrap_or(false)));
            only::warn_of_left_out(&mut units, &left_out);
        }
        let mut run = Run::new(self.clone(), templates, units, options)?;
        run.files
            .add(items_of(&left_out).filter(|item| !item.is_deleted()));
        run.files
            .add_sharers(items_of(&left_out).filter(|item| item.is_deleted()));
        run.left_out = left_out;
        Ok(run)
    }
}

impl Run {
    /// Starts again from the files' own documents, and these.
    pub(super) async fn rebuild(&mut self, prunes: Vec<Prune>) -> Result<()> {
        let own = self.templates.all.iter().filter(|it| it.member.is_none());
        let mut documents = Vec::from_iter(own.map(Template::document));
        let first = documents.len();
        documents.extend(prunes.iter().map(|prune| prune.node.clone().into()));
        let variables = self.templates.variables.clone();
        let mut templates = Templates::new(&self.engine, documents, variables, &self.options)?;
        let indexes =
            HashMap::<_, _>::from_iter(prunes.iter().map(|prune| &prune.key).zip(first..));
        for (template, prune) in templates.all.iter_mut().skip(first).zip(&prunes) {
            template.member = Some(prune.key.clone());
            template.depends_on = prune
                .after
                .iter()
                .filter_map(|key| indexes.get(key).copied())
                .collect();
            // Members that were recorded in different runs may each have come after the other.
            let is_mutual = |other: &usize| prunes[other - first].after.contains(&prune.key);
            template.depends_on.retain(|other| !is_mutual(other));
        }
        let mut fresh = self.engine.arrange(templates, self.options.clone()).await?;
        fresh.files.wants_outlook = self.files.wants_outlook;
        fresh.assertions = std::mem::take(&mut self.assertions);
        let stack = self.stack.take();
        *self = fresh;
        self.stack = stack;
        Ok(())
    }
}

impl Files {
    pub(super) fn add<'a>(&mut self, items: impl Iterator<Item = &'a Item> + Clone) {
        self.add_sharers(items.clone());
        for item in items.filter(|item| item.defines()) {
            let id = item.identity.id.clone();
            if item.is_deleted() && item.claims() {
                self.surely_deleted.insert(id.clone());
            }
            match item.is_deleted() {
                true => self.deleted.insert(id),
                false => self.defined.insert(id),
            };
        }
    }
}

pub(super) fn defined_twice(item: &Item, first: &Place) -> Error {
    Error::input(format!("{} is defined twice", item.identity.address))
        .hint(format!(
            "the other definition is at {first}{}; merge the two",
            first.users()
        ))
        .at(&item.source.node.place)
}

pub(super) fn lies_in_deleted(item: &Item, parent: &Item) -> Error {
    let (address, outer) = (&item.identity.address, &parent.identity.address);
    let place = &parent.source.node.place;
    Error::input(format!(
        "{address} lies inside {outer}, which is to be deleted"
    ))
    .hint(format!("set it `absent` too, or change {place}"))
    .at(&item.source.node.place)
}

fn refuse_contradictions<'a>(items: impl Iterator<Item = &'a Item> + Clone) -> Result<()> {
    let items = items.filter(|item| item.claims());
    let mut by_id: HashMap<&str, &Item> = HashMap::new();
    let mut errors = Vec::new();
    for item in items.clone() {
        let first = by_id
            .insert(&item.identity.id, item)
            .filter(|_| !item.is_shared());
        errors.extend(first.map(|first| defined_twice(item, &first.source.node.place)));
    }
    for item in items.filter(|item| !item.is_deleted()) {
        let mut parents = with_parents(&item.identity.id)
            .skip(1)
            .filter_map(|id| by_id.get(id));
        let deleted = parents.find(|parent| parent.is_deleted());
        errors.extend(deleted.map(|parent| lies_in_deleted(item, parent)));
    }
    Error::all(errors)
}
