//! Ansible task files. Each task is translated into native documents, which the engine runs before the next is read.

mod attempt;
mod builtin;
mod cloud;
mod expression;
mod inline;
mod modules;
mod native;
mod options;
mod runner;
mod scope;
mod symbols;
mod task;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::{Engine, Mode, Options, Responses};
use crate::error::{Error, Result};
use crate::load::{Node, Partial, Variables, names_used};
use crate::report::Report;
use expression::{ENVIRONMENT, SUBSCRIPTION};
use runner::{Runner, Stage};
use scope::Facts;
use task::{Keywords, Task};

pub(crate) fn holds_tasks(documents: &[Node]) -> bool {
    documents.iter().any(task::is_task)
}

/// For what only Ansible itself can run: adds the way to do that to the hint.
fn needs_ansible(error: Error) -> Error {
    const WAY: &str = "run the playbook with Ansible and the module `cloudbare.cloud.resource`; see docs/ansible.md";
    match error.0.hint.clone() {
        Some(hint) => error.hint(format!("{hint}. Or {WAY}")),
        None => error.hint(WAY),
    }
}

/// The tasks of all files, in written order.
pub(crate) struct Playbook {
    engine: Arc<Engine>,
    tasks: Vec<Task>,
    /// What the first task starts with.
    facts: Facts,
}

impl Playbook {
    /// Refuses whatever is not supported. `given` is from `--vars` and `--var`; later ones win.
    pub fn read(
        engine: &Arc<Engine>,
        documents: &[Node],
        mut variables: Variables,
        mut given: Vec<(String, Node)>,
    ) -> Result<Self> {
        let is_native = |node: &&Node| ["kind", "path"].iter().any(|key| node.get(key).is_some());
        if let Some(native) = documents.iter().find(is_native) {
            let error = Error::input("native documents and Ansible tasks cannot share a run");
            return Err(error
                .hint("run them one after the other, or convert the tasks with `cloudbare render`")
                .at(&native.place));
        }
        let environment = variables.get("env").cloned();
        variables.set(ENVIRONMENT, environment.unwrap_or_else(|| ().into()));
        Error::gather(
            given
                .iter_mut()
                .map(|(_, value)| expression::adopt(value, false, &variables)),
        )?;
        Ok(Self {
            engine: engine.clone(),
            tasks: task::read_list(documents, &Keywords::default(), &variables)?,
            facts: Facts::new(variables, given.into_iter().collect()),
        })
    }

    /// Goes through the tasks with every result unknown, and sends no request.
    pub async fn validate(&self) -> Result<Report> {
        let mut runner = self.run_as(Stage::Validate, Options::default()).await?;
        Error::all(std::mem::take(&mut runner.errors))?;
        Ok(runner.report(Responses::AskedFor))
    }

    /// `apply`, or with `options.check`, `check`.
    pub async fn run(&self, options: Options, responses: Responses) -> Result<Report> {
        if !options.only.is_empty() {
            let error = Error::input("--only does not apply to Ansible tasks");
            return Err(error.hint("guard tasks with `when`, and pass --var"));
        }
        self.validate().await?;
        if options.check {
            return Ok(self.run_as(Stage::Check, options).await?.report(responses));
        }
        // Each task is held to `--forbid` before its own write, but what can be foreseen stops the first task too.
        if !options.forbidden.is_empty() {
            let _hush = self.engine.context.hush();
            let report = (self.run_as(Stage::Check, options.clone()).await?).report(responses);
            if report.resources.iter().any(|resource| resource.refused) {
                return Ok(report);
            }
        }
        Ok(Report {
            applied: true,
            ..self.run_as(Stage::Apply, options).await?.report(responses)
        })
    }

    /// Native documents with the tasks' meaning. For a delete, only their addresses are of use.
    pub fn native(&self, mode: Mode) -> Result<Vec<Node>> {
        native::convert(&self.tasks, self.facts.clone(), mode, &self.engine.context)
    }

    async fn run_as(&self, stage: Stage, options: Options) -> Result<Runner> {
        let mut facts = self.facts.clone();
        let mut names = BTreeSet::new();
        for value in facts.given.values() {
            names_used(value, false, &mut names);
        }
        for task in &self.tasks {
            let written = [&task.options, &task.keywords.0].into_iter();
            for node in written.chain(task.vars.iter().map(Arc::as_ref)) {
                names_used(node, true, &mut names);
            }
        }
        if names.contains(SUBSCRIPTION) {
            facts.provide(SUBSCRIPTION, subscription(&self.engine).await?);
        }
        // Most tasks that use this name define it themselves, and then need no Azure login.
        if names.contains("subscription_id")
            && let Ok(subscription) = subscription(&self.engine).await
        {
            facts.provide("subscription_id", subscription);
        }
        let mut runner = Runner::new(self.engine.clone(), facts, stage, options);
        runner.run(&self.tasks).await;
        Ok(runner)
    }
}

async fn subscription(engine: &Engine) -> Result<Partial> {
    let mut variables = engine.catalog.variables.iter();
    match variables.find(|(name, _)| *name == "subscription_id") {
        Some((_, look_up)) => Ok(look_up(&engine.clients).await?.into()),
        None => Ok(Partial::Unknown),
    }
}
