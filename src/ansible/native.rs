//! A whole task file as native documents, for `render`, `explain` and `delete`.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::builtin;
use super::expression::SUBSCRIPTION;
use super::modules::{Live, Module};
use super::options::{Options, Takes, is_pending};
use super::runner::skipped;
use super::scope::{Facts, Passes, Scope};
use super::symbols::{Symbol, Symbols};
use super::task::{ModuleKind, Task};
use crate::context::Context;
use crate::engine::Mode;
use crate::error::{Error, Place, Result};
use crate::load::{Data, Node, Partial, Style};

/// The keys that tell one resource from another.
const ADDRESS: [&str; 10] = [
    "kind",
    "name",
    "group_id",
    "path",
    "group",
    "vpc_id",
    "region",
    "profile",
    "project",
    "subscription_id",
];

/// The options that say what a resource holds. A delete evaluates none of them.
const CONTENTS: [&str; 16] = [
    "definition",
    "description",
    "tags",
    "resource_tags",
    "rules",
    "rules_egress",
    "egress_rules",
    "allowed",
    "denied",
    "src_range",
    "src_tags",
    "source_ranges",
    "source_tags",
    "destination_ranges",
    "target_tags",
    "subnet_desc",
];

struct Conversion<'a> {
    context: &'a Context,
    mode: Mode,
    facts: Facts,
    symbols: Symbols,
    documents: Vec<Node>,
    /// The first document that defines each address, and where.
    defined: HashMap<String, (Value, Place)>,
    registered: HashSet<String>,
    /// The latest action or wait. What follows it in the file must follow it in the run.
    barrier: Option<String>,
}

pub(super) fn convert(
    tasks: &[Task],
    mut facts: Facts,
    mode: Mode,
    context: &Context,
) -> Result<Vec<Node>> {
    facts.provide(SUBSCRIPTION, Partial::Unknown);
    facts.provide("subscription_id", Partial::Unknown);
    let mut conversion = Conversion {
        context,
        mode,
        facts,
        symbols: Symbols::default(),
        documents: Vec::new(),
        defined: HashMap::new(),
        registered: ["env", "item", "omit", "subscription_id"]
            .map(String::from)
            .into(),
        barrier: None,
    };
    for task in tasks {
        conversion
            .task(task)
            .map_err(|error| error.at(&task.place))?;
    }
    Ok(conversion.documents)
}

impl Conversion<'_> {
    fn task(&mut self, task: &Task) -> Result<()> {
        let scope = self.facts.scope(task, &[]);
        let (passes, open) = match scope.passes()? {
            Passes::Once => return self.pass(task, &[], false),
            Passes::Each(passes) => (passes, false),
            Passes::Unknown(locals) => (vec![locals], true),
        };
        for locals in passes {
            self.pass(task, &locals, open)?;
        }
        self.bind(task.register(), Err(Symbol::Inexpressible));
        Ok(())
    }

    /// Gives a name its value, or where that is not known, the symbol that stands for it.
    fn bind(&mut self, name: Option<&str>, value: Result<Partial, Symbol>) {
        let Some(name) = name.filter(|name| !self.facts.given.contains_key(*name)) else {
            return;
        };
        self.symbols.0.remove(name);
        let value = value.unwrap_or_else(|symbol| {
            self.symbols.0.insert(name.to_owned(), symbol);
            Partial::Unknown
        });
        self.facts.set(name, value);
    }

    /// `open` for the one pass that stands for a loop whose list is not yet known.
    fn pass(&mut self, task: &Task, locals: &[(String, Partial)], open: bool) -> Result<()> {
        let scope = self.facts.scope(task, locals);
        let holds = scope.condition("when")?;
        if holds == Some(false) {
            self.bind(task.register(), Ok(skipped()));
            return Ok(());
        }
        let certain = holds.is_some() && !open;
        match task.kind {
            ModuleKind::Cloud(module) => return self.cloud(module, task, locals, open),
            // A fact that cannot be made matters to a delete only if an address needs it.
            ModuleKind::SetFact if self.mode == Mode::Delete && builtin::facts(scope).is_err() => {
                for (key, _) in task.options.entries() {
                    self.bind(Some(&key.name), Err(Symbol::Inexpressible));
                }
            }
            ModuleKind::SetFact => {
                let facts = builtin::facts(scope)?.into_iter().map(|(name, value)| {
                    if certain && value.known().is_some() {
                        return (name, Ok(value));
                    }
                    let written = task.options.get(&name).filter(|_| certain);
                    let expression =
                        written.and_then(|written| self.symbols.expression(written, scope).ok());
                    (
                        name,
                        Err(expression.map_or(Symbol::Inexpressible, Symbol::Fact)),
                    )
                });
                for (name, value) in facts.collect::<Vec<_>>() {
                    self.bind(Some(&name), value);
                }
            }
            ModuleKind::Assert => {
                if certain && scope.flag("ignore_errors")? != Some(true) {
                    builtin::assert(scope)?;
                }
                self.warn(task, "`assert` has no native form, and is left out");
            }
            ModuleKind::Debug => {}
        }
        self.bind(task.register(), Err(Symbol::Inexpressible));
        Ok(())
    }

    fn warn(&self, task: &Task, line: &str) {
        if self.mode == Mode::Apply {
            self.context.warn(&format!("{}: {line}", task.place));
        }
    }

    fn cloud(
        &mut self,
        module: &'static dyn Module,
        task: &Task,
        locals: &[(String, Partial)],
        open: bool,
    ) -> Result<()> {
        let name = self.free_name(task.register().unwrap_or("step"));
        let scope = self.facts.scope(task, locals);
        let options = self.options(module, scope)?;
        let (mut documents, warnings) = module.translate(&options, &Live::default())?;
        warnings.iter().for_each(|warning| self.warn(task, warning));
        if documents.iter().any(|document| {
            document.text("kind") == "gcp.firewall" && document.text("state") != "absent"
        }) {
            self.warn(task, "a `gcp.firewall` is the whole rule, so it resets fields that this task leaves alone");
        }
        let planned_only = scope.flag("check_mode")? == Some(true);
        for document in &mut documents {
            self.carry_keywords(scope, document, open)?;
            if planned_only {
                document.put("state", "check");
            }
        }

        let acts = options.text("state") == "special-post" && !planned_only;
        let is_barrier = (acts || task.keywords.has("until")) && self.mode == Mode::Apply;
        if (is_barrier || task.register().is_some())
            && let Some(last) = documents.last_mut()
        {
            last.put("register", name.as_str());
            self.registered.insert(name.clone());
        }
        self.bind(task.register(), Err(Symbol::Result(name.clone(), module)));
        if is_barrier
            && let Some((until, last)) = task.keywords.get("until").zip(documents.last_mut())
        {
            let scope = self.facts.scope(task, locals);
            let condition = self.symbols.condition(until, scope)?;
            last.0.set("until", template(condition, &until.place));
            let number = |name, default| {
                scope
                    .keyword(name)?
                    .map_or(Ok(default), |value| value.parse::<f64>())
            };
            let delay = number("delay", 5.0)?.max(1.0);
            last.put_default("polling_interval", delay);
            last.put_default("polling_timeout", delay * (number("retries", 3.0)? + 1.0));
        }
        for document in documents {
            self.add(document)?;
        }
        if is_barrier {
            self.barrier = Some(name);
        }
        Ok(())
    }

    fn options(&self, module: &dyn Module, scope: Scope<'_>) -> Result<Options> {
        let task = scope.task;
        let mut written = task.options.clone();
        let contents = CONTENTS.iter().filter(|_| self.mode == Mode::Delete);
        for name in contents.filter(|name| task.options.get(name).is_some()) {
            written.set(name, Node::unknown(&task.place));
        }
        let written = self.symbols.render(&written, scope)?;
        let written = written.unwrap_or_else(|| Options::empty(&task.place).0);
        if scope.flag("no_log")? == Some(true) {
            let hidden = written.get("definition").or(written.get("tags"));
            self.context
                .secrets
                .add_all(&hidden.map(Node::to_json).unwrap_or_default());
            self.warn(
                task,
                "`no_log` has no native form; list the fields to mask under `secret`",
            );
        }
        let options = task.read_options(module, &written)?;
        // The translation depends on these, so it cannot be left until they are known.
        for (names, takes) in module.options() {
            let value = names.first().and_then(|name| options.get(name));
            let is_open = |value: &&Node| is_pending(value) || value.items().iter().any(is_pending);
            let decides = match takes {
                Takes::OneOf(_) => true,
                Takes::Each(_) | Takes::Flag => self.mode == Mode::Apply,
                _ => false,
            };
            if let Some(value) = value.filter(is_open).filter(|_| decides) {
                let error =
                    Error::input("this depends on a result, so its native form cannot be told");
                return Err(error
                    .hint("convert this task yourself, or go on applying the task file")
                    .at(&value.place));
            }
        }
        Ok(options)
    }

    fn carry_keywords(&self, scope: Scope<'_>, document: &mut Options, open: bool) -> Result<()> {
        let keywords = &scope.task.keywords;
        if open && let Some((_, list)) = scope.task.looped() {
            let rendered = self.symbols.render(list, scope)?;
            document.0.set("loop", rendered.unwrap_or(list.clone()));
        }
        if self.mode == Mode::Delete {
            // A condition on results says when to make a resource, not whether it is this file's.
            return Ok(());
        }
        if let (Some(when), Ok(None)) = (keywords.get("when"), scope.condition("when")) {
            let condition = self.symbols.condition(when, scope)?;
            document.0.set("when", template(condition, &when.place));
        }
        if scope.flag("ignore_errors")? == Some(true) {
            document.put("ignore_errors", true);
        }
        if let Some(barrier) = &self.barrier {
            document.put("depends_on", barrier.as_str());
        }
        for name in ["failed_when", "changed_when"] {
            if keywords.has(name) {
                let message = format!("`{name}` has no native form");
                return Err(keywords
                    .0
                    .error(name, message)
                    .hint("remove it to convert the task"));
            }
        }
        Ok(())
    }

    /// A native name is registered only once, and is no variable.
    fn free_name(&self, wanted: &str) -> String {
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let mut names = std::iter::once(wanted.to_owned()).chain(numbered);
        names
            .find(|name| !self.registered.contains(name))
            .unwrap_or_default()
    }

    /// Tasks may define a resource many times, and documents only once.
    fn add(&mut self, mut document: Options) -> Result<()> {
        let defines = !matches!(document.text("state").as_str(), "check" | "special-post");
        if defines && !document.has("when") {
            let address = ADDRESS
                .map(|key| document.text(key).to_lowercase())
                .join("\n");
            let content = document
                .0
                .only(|key, _| !matches!(key, "register" | "depends_on"));
            let (content, place) = (content.to_json(), document.0.place.clone());
            match self.defined.get(&address) {
                None => _ = self.defined.insert(address, (content, place)),
                Some((first, place)) if *first != content && self.mode == Mode::Apply => {
                    let error = Error::input(format!(
                        "this task defines the same resource as the one at {place}, differently"
                    ));
                    return Err(error.hint(
                        "a native document is the resource's final state: merge the two tasks",
                    ));
                }
                Some(_) if document.has("register") => document.put("state", "check"),
                Some(_) => return Ok(()),
            }
        }
        self.documents.push(document.0);
        Ok(())
    }
}

fn template(text: String, place: &Place) -> Node {
    Node::new(Data::Text(text, Style::Quoted), place)
}
