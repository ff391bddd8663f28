//! Runs tasks one after another: loops, conditions, retries, and what counts as failed or changed.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::builtin;
use super::cloud::failure_fields;
use super::scope::{Facts, Passes, Scope};
use super::task::{Does, Task};
use crate::context::Details;
use crate::engine::{Engine, Options, Outcome, Responses};
use crate::error::{Cause, Error, Result};
use crate::load::UNKNOWN;
use crate::report::{Action, Failure, Report};

const HIDDEN: &str = "hidden by `no_log`";
/// Ansible's defaults.
const RETRIES: u32 = 3;
const DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Sends nothing, so every result is unknown, and goes on after a mistake to find them all.
    Validate,
    Check,
    Apply,
}

pub(super) struct Walk {
    pub engine: Arc<Engine>,
    pub options: Options,
    /// An earlier task was only planned, so what it would make does not exist.
    pub unborn: bool,
    /// Failures that belong to no resource.
    pub errors: Vec<Error>,
    facts: Facts,
    stage: Stage,
    outcomes: Vec<Outcome>,
}

/// What one call of a module came to.
#[derive(Default)]
pub(super) struct Attempt {
    pub fields: Map<String, Value>,
    pub changed: bool,
    pub error: Option<Error>,
    pub outcomes: Vec<Outcome>,
}

impl Attempt {
    pub fn unknown() -> Self {
        Self::answering("changed", UNKNOWN.into())
    }

    fn answering(name: &str, value: Value) -> Self {
        Self {
            fields: Map::from_iter([(name.to_owned(), value)]),
            ..Self::default()
        }
    }

    fn result(&self) -> Value {
        if self
            .fields
            .get("changed")
            .is_some_and(|changed| changed == UNKNOWN)
        {
            return UNKNOWN.into();
        }
        let mut fields = self.fields.clone();
        fields.insert("changed".into(), self.changed.into());
        fields.insert("failed".into(), self.error.is_some().into());
        fields.insert("skipped".into(), false.into());
        fields.into()
    }

    fn fail(&mut self, error: Error) {
        self.fields.extend(failure_fields(&error));
        self.error = Some(error);
    }
}

impl Walk {
    pub fn new(engine: Arc<Engine>, facts: Facts, stage: Stage, options: Options) -> Self {
        Self {
            engine,
            options,
            unborn: false,
            errors: Vec::new(),
            facts,
            stage,
            outcomes: Vec::new(),
        }
    }

    pub async fn run(&mut self, tasks: &[Task]) {
        for task in tasks {
            if self.engine.context.is_interrupted() {
                self.skip(task, "never started, because the run was interrupted");
            } else if self.stage != Stage::Validate && self.has_failed() {
                self.skip(task, "never started, because an earlier task failed");
            } else {
                let result = self.task(task).await.unwrap_or_else(|error| {
                    self.errors.push(error.at(&task.place));
                    self.leave_unknown(task);
                    UNKNOWN.into()
                });
                if let Some(name) = task.register() {
                    self.facts.set(name, result);
                }
            }
        }
    }

    pub fn report(&self, responses: Responses) -> Report {
        let context = &self.engine.context;
        let interrupted = context
            .is_interrupted()
            .then(|| Error::new(Cause::Interrupted, "interrupted"));
        let errors = self.errors.iter().chain(&interrupted);
        let resources = self.outcomes.iter();
        Report {
            changed: self.outcomes.iter().any(|outcome| outcome.changed),
            failed: self.has_failed() || interrupted.is_some(),
            resources: resources
                .map(|outcome| outcome.resource(&context.secrets, responses))
                .collect(),
            errors: errors
                .map(|error| Failure::from(&error.clone().masked(&context.secrets)))
                .collect(),
        }
    }

    fn has_failed(&self) -> bool {
        !self.errors.is_empty() || self.outcomes.iter().any(Outcome::fails_run)
    }

    fn skip(&mut self, task: &Task, why: &str) {
        if let Does::Cloud(_) = task.does {
            let mut outcome = outcome_of(task, Action::Skipped);
            outcome.notes.push(why.to_owned());
            self.outcomes.push(outcome);
        }
    }

    /// For a `set_fact` that may or may not run.
    fn leave_unknown(&mut self, task: &Task) {
        let facts = task.options.entries().iter();
        for (key, _) in facts.filter(|_| matches!(task.does, Does::SetFact)) {
            self.facts.set(&key.name, UNKNOWN.into());
        }
    }

    /// Gives what `register` is to hold.
    async fn task(&mut self, task: &Task) -> Result<Value> {
        let scope = self.facts.scope(task, &[]);
        let passes = match scope.passes()? {
            Passes::Once => return self.pass(task, &[], false).await,
            Passes::Each(passes) => passes,
            Passes::Unknown => {
                let locals = scope.locals_of(UNKNOWN.into(), UNKNOWN.into());
                return self.pass(task, &locals, true).await;
            }
        };
        let mut results = Vec::new();
        for locals in passes {
            if self.engine.context.is_interrupted() {
                break;
            }
            let mut result = self.pass(task, &locals, false).await?;
            if let Some(fields) = result.as_object_mut() {
                fields.extend(locals);
            }
            results.push(result);
        }
        if results.iter().any(|result| result == UNKNOWN) {
            return Ok(UNKNOWN.into());
        }
        let count = |flag| {
            results
                .iter()
                .filter(|result| result.get(flag) == Some(&json!(true)))
                .count()
        };
        Ok(json!({
            "changed": count("changed") > 0,
            "failed": count("failed") > 0,
            "skipped": count("skipped") == results.len(),
            "results": results,
        }))
    }

    /// One item of a loop, or a whole task that has none. `open` if it is not known to happen at all.
    async fn pass(&mut self, task: &Task, locals: &[(String, Value)], open: bool) -> Result<Value> {
        let context = self.engine.context.clone();
        let scope = self.facts.scope(task, locals);
        let hidden = scope.flag("no_log")? == Some(true) && !context.settings.show_secrets;
        let open = match scope.condition("when")? {
            Some(false) => {
                self.skip(task, "its `when` is false");
                return Ok(json!({"changed": false, "failed": false, "skipped": true}));
            }
            holds => open || holds.is_none(),
        };
        if open && self.stage == Stage::Apply {
            return Err(Error::input(
                "this task depends on a value that only a `check_mode` task would have made",
            ));
        }
        // Ansible lets `check_mode: false` write during a check. Here a check never writes.
        let only_plans = scope.flag("check_mode")? == Some(true) && self.stage == Stage::Apply;
        let stage = if only_plans { Stage::Check } else { self.stage };
        let ignored = scope.flag("ignore_errors")? == Some(true);

        let hush = hidden.then(|| context.hush());
        let attempt = self.attempts(task, locals, stage).await;
        drop(hush);
        let mut attempt = attempt.map_err(|error| if hidden { censored(&error) } else { error })?;
        let result = attempt.result();
        if open && matches!(task.does, Does::Assert) {
            attempt.error = None;
        }
        if let Does::SetFact = task.does {
            let facts = attempt
                .fields
                .get("ansible_facts")
                .and_then(Value::as_object);
            for (name, value) in facts.into_iter().flatten() {
                if hidden {
                    context.secrets.add_all(value);
                }
                self.facts
                    .set(name, if open { UNKNOWN.into() } else { value.clone() });
            }
        }
        for outcome in &mut attempt.outcomes {
            self.unborn |= stage == Stage::Check && outcome.is_unborn();
            outcome
                .notes
                .extend(only_plans.then(|| "only planned, because of `check_mode`".into()));
            outcome.notes.extend(
                open.then(|| "conditional: whether it runs is known only after apply".into()),
            );
        }
        self.record(
            task,
            attempt,
            ignored || open && stage == Stage::Check,
            hidden,
        );
        Ok(if open { UNKNOWN.into() } else { result })
    }

    fn record(&mut self, task: &Task, mut attempt: Attempt, ignored: bool, hidden: bool) {
        let censor = |error: Error| if hidden { censored(&error) } else { error };
        if hidden && !attempt.outcomes.is_empty() {
            let action = attempt
                .outcomes
                .iter()
                .map(|outcome| outcome.action)
                .rfind(|action| *action != Action::None);
            let mut outcome = outcome_of(task, action.unwrap_or_default());
            outcome.changed = attempt.outcomes.iter().any(|outcome| outcome.changed);
            outcome.notes.push(HIDDEN.into());
            if self.stage != Stage::Validate {
                self.show(&outcome);
            }
            attempt.outcomes = vec![outcome];
        }
        let error = attempt.error.map(|error| censor(error.at(&task.place)));
        let failed = attempt
            .outcomes
            .iter()
            .position(|outcome| outcome.error.is_some());
        let culprit = failed.unwrap_or(attempt.outcomes.len().saturating_sub(1));
        match (error, attempt.outcomes.get_mut(culprit)) {
            (Some(error), Some(outcome)) => outcome.error = Some(error),
            (Some(_), None) if ignored && self.stage == Stage::Validate => {}
            (Some(error), None) if ignored => {
                self.engine.context.warn(&format!("ignored: {error}"))
            }
            (Some(error), None) => self.errors.push(error),
            (None, _) => attempt
                .outcomes
                .iter_mut()
                .for_each(|outcome| outcome.error = None),
        }
        for mut outcome in attempt.outcomes {
            outcome.ignore_errors = ignored;
            self.outcomes.push(outcome);
        }
    }

    /// Calls the module until `until` holds. With `retries` alone, until it succeeds.
    async fn attempts(
        &self,
        task: &Task,
        locals: &[(String, Value)],
        stage: Stage,
    ) -> Result<Attempt> {
        let scope = self.facts.scope(task, locals);
        let has = |keyword| task.keywords.has(keyword);
        let retries = scope
            .keyword("retries")?
            .map(|retries| retries.parse())
            .transpose()?;
        let retries = retries.unwrap_or(if has("until") { RETRIES } else { 0 });
        let delay = scope.keyword("delay")?.map(|delay| {
            Duration::try_from_secs_f64(delay.parse()?)
                .ok()
                .filter(|delay| delay.as_secs() <= 86_400)
                .ok_or_else(|| delay.error("", "`delay` is a number of seconds, up to a day"))
        });
        let delay = delay.transpose()?.unwrap_or(DELAY);

        let mut count = 0_u32;
        loop {
            count = count.saturating_add(1);
            let mut attempt = match self.attempt(scope, stage).await {
                Ok(attempt) => attempt,
                Err(error) if stage == Stage::Validate && error.cause() != Cause::Failed => {
                    return Err(error);
                }
                Err(error) => {
                    let mut attempt = Attempt::default();
                    let is_cloud = matches!(task.does, Does::Cloud(_)) && stage != Stage::Validate;
                    attempt
                        .outcomes
                        .extend(is_cloud.then(|| outcome_of(task, Action::None)));
                    attempt.error = Some(error);
                    attempt
                }
            };
            if let Some(error) = attempt.error.take() {
                attempt.fail(error);
            }
            if has("until") || has("retries") {
                attempt.fields.insert("attempts".into(), count.into());
            }
            let settled = self.judge(task, locals, &mut attempt)?;
            if settled || stage != Stage::Apply {
                return Ok(attempt);
            }
            if count > retries {
                if attempt.error.is_none() {
                    let error =
                        Error::failed(format!("`until` does not hold after {count} attempts"));
                    attempt.fail(error.hint("raise `retries` or `delay`"));
                }
                return Ok(attempt);
            }
            if self.engine.context.sleep(delay).await.is_err() {
                return Ok(attempt);
            }
        }
    }

    /// Applies `changed_when` and `failed_when`, and says whether no further attempt is needed.
    fn judge(
        &self,
        task: &Task,
        locals: &[(String, Value)],
        attempt: &mut Attempt,
    ) -> Result<bool> {
        let holds = |keyword, attempt: &Attempt| {
            if !task.keywords.has(keyword) {
                return Ok(None);
            }
            let own = task
                .register()
                .map(|name| (name.to_owned(), attempt.result()));
            let locals: Vec<_> = locals.iter().cloned().chain(own).collect();
            match self.facts.scope(task, &locals).condition(keyword) {
                // The field that it waits for may be what does not exist yet.
                Err(error) if keyword == "until" && error.is_missing_field() => Ok(Some(false)),
                // The task's own failure is the better explanation.
                Err(_) if attempt.error.is_some() => Ok(None),
                holds => holds,
            }
        };
        if let Some(changed) = holds("changed_when", attempt)? {
            attempt.changed = changed;
            attempt
                .outcomes
                .iter_mut()
                .for_each(|outcome| outcome.changed = changed);
        }
        match holds("failed_when", attempt)? {
            Some(true) if attempt.error.is_none() => {
                attempt.fail(Error::failed("`failed_when` holds"))
            }
            Some(false) => attempt.error = None,
            _ => {}
        }
        Ok(holds("until", attempt)?.unwrap_or(attempt.error.is_none()))
    }

    async fn attempt(&self, scope: Scope<'_>, stage: Stage) -> Result<Attempt> {
        match scope.task.does {
            Does::Cloud(module) => self.call(module, scope, stage).await,
            Does::Assert => Ok(Attempt::answering("msg", builtin::assert(scope)?)),
            Does::SetFact => {
                let facts = builtin::facts(scope)?.into_iter().collect();
                Ok(Attempt::answering("ansible_facts", Value::Object(facts)))
            }
            Does::Debug => self.debug(scope, stage),
        }
    }

    /// What it prints is a result, so it goes into the report like a read.
    fn debug(&self, scope: Scope<'_>, stage: Stage) -> Result<Attempt> {
        let (name, value) = builtin::message(scope)?;
        let mut attempt = Attempt::answering(&name, value);
        let level = match builtin::option(scope, "verbosity")?
            .map(|level| level.to_string())
            .as_deref()
        {
            None | Some("0" | "\"0\"") => Details::Nothing,
            Some("1" | "\"1\"") => Details::Info,
            Some(_) => Details::Debug,
        };
        if stage != Stage::Validate && level <= self.engine.context.settings.details {
            let mut outcome = outcome_of(scope.task, Action::Read);
            outcome.response = Arc::new(attempt.fields.clone().into());
            attempt.outcomes.push(outcome);
        }
        Ok(attempt)
    }
}

/// For a task that has no resource to show.
fn outcome_of(task: &Task, action: Action) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.kind = match task.does {
        Does::Cloud(module) => module.names().first().copied().unwrap_or_default(),
        Does::SetFact => "set_fact",
        Does::Debug => "debug",
        Does::Assert => "assert",
    };
    outcome.address = task.title();
    outcome.register = task.register().map(str::to_owned);
    outcome.action = action;
    outcome
}

/// Keeps where it happened and the cloud's codes, and nothing that could quote a value.
fn censored(error: &Error) -> Error {
    let mut censored = error.clone();
    censored.0.message = format!("the task failed; why is {HIDDEN}");
    censored.0.others.clear();
    censored.hint("--show-secrets shows it")
}
