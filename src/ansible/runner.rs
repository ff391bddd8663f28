//! Runs tasks one after another: loops, conditions, results and the report.

use std::sync::Arc;

use super::attempt::Attempt;
use super::scope::{Facts, Passes};
use super::task::{ModuleKind, Task};
use crate::engine::{Engine, Options, Outcome, Responses, control};
use crate::error::{Error, Result};
use crate::load::{Node, Partial};
use crate::report::{Action, Report};

const HIDDEN: &str = "hidden by `no_log`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Sends nothing, so every result is unknown, and goes on after a mistake to find them all.
    Validate,
    Check,
    Apply,
}

pub(super) struct Runner {
    pub engine: Arc<Engine>,
    pub options: Options,
    /// An earlier task was only planned, so what it would make does not exist.
    pub has_pending: bool,
    /// Failures that belong to no resource.
    pub errors: Vec<Error>,
    pub facts: Facts,
    stage: Stage,
    outcomes: Vec<Outcome>,
}

impl Runner {
    pub fn new(engine: Arc<Engine>, facts: Facts, stage: Stage, options: Options) -> Self {
        Self {
            engine,
            options,
            has_pending: false,
            errors: Vec::new(),
            facts,
            stage,
            outcomes: Vec::new(),
        }
    }

    pub async fn run(&mut self, tasks: &[Task]) {
        for task in tasks {
            if self.engine.context.is_interrupted() {
                self.skip(task, |it| it.never_start("the run was interrupted"));
            } else if self.stage != Stage::Validate && self.has_failed() {
                self.skip(task, |it| it.never_start("an earlier task failed"));
            } else {
                let result = self.task(task).await.unwrap_or_else(|error| {
                    self.errors.push(error.at(&task.place));
                    self.leave_unknown(task);
                    Partial::Unknown
                });
                if let Some(name) = task.register() {
                    self.facts.set(name, result);
                }
            }
        }
    }

    pub fn report(&self, responses: Responses) -> Report {
        Report::of(&self.engine, self.outcomes.iter(), &self.errors, responses)
    }

    fn has_failed(&self) -> bool {
        !self.errors.is_empty() || self.outcomes.iter().any(Outcome::fails_run)
    }

    /// Only a task with a resource is reported. `explain` says why it did not run.
    fn skip(&mut self, task: &Task, explain: impl FnOnce(&mut Outcome)) {
        if let ModuleKind::Cloud(_) = task.kind {
            let mut outcome = outcome_of(task, Action::Skipped);
            explain(&mut outcome);
            self.outcomes.push(outcome);
        }
    }

    /// For a `set_fact` that may or may not run.
    fn leave_unknown(&mut self, task: &Task) {
        let facts = task.options.entries().iter();
        for (key, _) in facts.filter(|_| matches!(task.kind, ModuleKind::SetFact)) {
            self.facts.set(&key.name, Partial::Unknown);
        }
    }

    /// Gives what `register` is to hold.
    async fn task(&mut self, task: &Task) -> Result<Partial> {
        let scope = self.facts.scope(task, &[]);
        let passes = match scope.passes()? {
            Passes::Once => return self.pass(task, &[], false).await,
            Passes::Each(passes) => passes,
            Passes::Unknown(locals) => return self.pass(task, &locals, true).await,
        };
        let mut results = Vec::new();
        for locals in passes {
            if self.engine.context.is_interrupted() {
                break;
            }
            results.push(self.pass(task, &locals, false).await?.extended(locals));
        }
        Ok(control::combined(results))
    }

    /// One item of a loop, or a whole task that has none. `open` if it is not known to happen at all.
    async fn pass(
        &mut self,
        task: &Task,
        locals: &[(String, Partial)],
        open: bool,
    ) -> Result<Partial> {
        let context = self.engine.context.clone();
        let scope = self.facts.scope(task, locals);
        let hidden = scope.flag("no_log")? == Some(true) && !context.settings.show_secrets;
        let open = match scope.condition("when")? {
            Some(false) => {
                self.skip(task, |it| it.notes.push("its `when` is false".into()));
                return Ok(skipped());
            }
            holds => open || holds.is_none(),
        };
        if open && self.stage == Stage::Apply {
            return Err(never_known());
        }
        // Ansible lets `check_mode: false` write during a check. Here a check never writes.
        let only_plans = scope.flag("check_mode")? == Some(true) && self.stage == Stage::Apply;
        let stage = if only_plans { Stage::Check } else { self.stage };
        let ignored = scope.flag("ignore_errors")? == Some(true);

        let hush = hidden.then(|| context.hush());
        let attempt = self.attempts(task, locals, stage).await;
        drop(hush);
        let mut attempt = attempt.map_err(|error| censored(error, hidden))?;
        let result = attempt.result();
        if open && matches!(task.kind, ModuleKind::Assert) {
            attempt.error = None;
        }
        for (name, value) in std::mem::take(&mut attempt.facts) {
            if hidden {
                context.secrets.add_all(&value.known().unwrap_or_default());
            }
            self.facts
                .set(&name, if open { Partial::Unknown } else { value });
        }
        for outcome in &mut attempt.outcomes {
            self.has_pending |= stage == Stage::Check && outcome.is_pending();
            if only_plans && (outcome.action.writes() || outcome.action == Action::Post) {
                outcome.action = Action::Skipped;
                outcome
                    .notes
                    .push("only planned, because of `check_mode`".into());
            }
            outcome.notes.extend(
                open.then(|| "conditional: whether it runs is known only after apply".into()),
            );
        }
        let ignored = ignored || open && stage == Stage::Check;
        self.record(task, attempt, ignored, hidden);
        Ok(if open { Partial::Unknown } else { result })
    }

    fn record(&mut self, task: &Task, mut attempt: Attempt, ignored: bool, hidden: bool) {
        if hidden && !attempt.outcomes.is_empty() {
            let mut actions = attempt.outcomes.iter().map(|outcome| outcome.action);
            let action = actions.rfind(|action| *action != Action::None);
            let mut outcome = outcome_of(task, action.unwrap_or_default());
            outcome.changed = attempt.outcomes.iter().any(|outcome| outcome.changed);
            outcome.refused = attempt.outcomes.iter().any(|outcome| outcome.refused);
            outcome.notes.push(HIDDEN.into());
            if self.stage != Stage::Validate {
                self.show(&outcome);
            }
            attempt.outcomes = vec![outcome];
        }
        let error = attempt
            .error
            .map(|error| censored(error.at(&task.place), hidden));
        let mut outcomes = attempt.outcomes;
        let failed = outcomes.iter().position(|outcome| outcome.error.is_some());
        let culprit = failed.unwrap_or(outcomes.len().saturating_sub(1));
        match (error, outcomes.get_mut(culprit)) {
            (Some(error), Some(outcome)) => outcome.error = Some(error),
            (Some(_), None) if ignored && self.stage == Stage::Validate => {}
            (Some(error), None) if ignored => {
                self.engine.context.warn(&format!("ignored: {error}"))
            }
            (Some(error), None) => self.errors.push(error),
            (None, _) => outcomes.iter_mut().for_each(|outcome| outcome.error = None),
        }
        for mut outcome in outcomes {
            outcome.ignore_errors = ignored && !outcome.refused;
            self.outcomes.push(outcome);
        }
    }
}

/// The result of a task whose `when` is false.
pub(super) fn skipped() -> Partial {
    let flags = [("changed", false), ("failed", false), ("skipped", true)];
    Partial::map(flags.map(|(name, value)| (name, value.into())))
}

/// For a task that has no resource to show.
pub(super) fn outcome_of(task: &Task, action: Action) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.kind = match task.kind {
        ModuleKind::Cloud(module) => module.names().first().copied().unwrap_or_default(),
        ModuleKind::SetFact => "set_fact",
        ModuleKind::Debug => "debug",
        ModuleKind::Assert => "assert",
    };
    let name = task.keywords.get("name").and_then(Node::as_text);
    outcome.address = name.unwrap_or_else(|| task.place.to_string());
    outcome.register = task.register().map(str::to_owned);
    outcome.action = action;
    outcome
}

/// Keeps where it happened and the cloud's codes, and nothing that could quote a value.
fn censored(mut error: Error, hidden: bool) -> Error {
    if !hidden {
        return error;
    }
    error.0.message = format!("the task failed; why is {HIDDEN}");
    error.0.others.clear();
    error.hint("--show-secrets shows it")
}

pub(super) fn never_known() -> Error {
    Error::input("this task needs a value that a `check_mode` task only planned")
        .hint("give both tasks the same `check_mode`")
}
