//! Calls a task's module, again if need be, and decides what counts as failed or changed.

use std::sync::Arc;
use std::time::Duration;

use super::builtin;
use super::cloud::failure_fields;
use super::runner::{Runner, Stage, outcome_of};
use super::scope::Scope;
use super::task::{ModuleKind, Task};
use crate::context::Details;
use crate::engine::{Outcome, control};
use crate::error::{Cause, Error, Result};
use crate::load::Partial;
use crate::report::Action;

/// Ansible's defaults.
const RETRIES: u32 = 3;
const DELAY: Duration = Duration::from_secs(5);

/// What one call of a module came to.
pub(super) struct Attempt {
    /// What the module adds to the result.
    pub fields: Partial,
    /// What `set_fact` sets.
    pub facts: Vec<(String, Partial)>,
    pub changed: bool,
    pub error: Option<Error>,
    pub outcomes: Vec<Outcome>,
}

impl Attempt {
    pub fn of(fields: Partial) -> Self {
        Self {
            fields,
            facts: Vec::new(),
            changed: false,
            error: None,
            outcomes: Vec::new(),
        }
    }

    fn answering(name: &str, value: Partial) -> Self {
        Self::of(Partial::map([(name, value)]))
    }

    pub fn result(&self) -> Partial {
        let flags = [
            ("changed", self.changed),
            ("failed", self.error.is_some()),
            ("skipped", false),
        ];
        self.fields
            .extended(flags.map(|(name, value)| (name.to_owned(), value.into())))
    }

    fn fail(&mut self, error: Error) {
        let fields = failure_fields(&error).into_iter();
        self.fields = self
            .fields
            .extended(fields.map(|(name, it)| (name, it.into())));
        self.error = Some(error);
    }
}

impl Runner {
    /// Calls the module until `until` holds. With `retries` alone, until it succeeds.
    pub(super) async fn attempts(
        &self,
        task: &Task,
        locals: &[(String, Partial)],
        stage: Stage,
    ) -> Result<Attempt> {
        let scope = self.facts.scope(task, locals);
        let has = |keyword| task.keywords.has(keyword);
        let retries = match scope.keyword("retries")? {
            Some(retries) => retries.parse()?,
            None if has("until") => RETRIES,
            None => 0,
        };
        let delay = scope.keyword("delay")?.map(|delay| {
            Duration::try_from_secs_f64(delay.parse()?)
                .ok()
                .filter(|delay| delay.as_secs() <= 86_400)
                .ok_or_else(|| delay.error("", "`delay` is a number of seconds, up to a day"))
        });
        let delay = delay.transpose()?.unwrap_or(DELAY);

        let (mut count, mut written) = (0_u32, Vec::new());
        let mut last = loop {
            count = count.saturating_add(1);
            let mut attempt = match self.attempt(scope, stage).await {
                Ok(attempt) => attempt,
                Err(error) if stage == Stage::Validate && error.cause() != Cause::Failed => {
                    return Err(error);
                }
                Err(error) => {
                    let mut attempt = Attempt::of(Partial::map::<String>([]));
                    let is_cloud =
                        matches!(task.kind, ModuleKind::Cloud(_)) && stage != Stage::Validate;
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
                attempt.fields = attempt.fields.extended([("attempts".into(), count.into())]);
            }
            let settled = self
                .judge(task, locals, &mut attempt)
                .unwrap_or_else(|error| {
                    attempt.fail(error);
                    true
                });
            if settled || stage != Stage::Apply {
                break attempt;
            }
            if count > retries {
                if attempt.error.is_none() {
                    let error =
                        Error::failed(format!("`until` does not hold after {count} attempts"));
                    attempt.fail(error.hint("raise `retries` or `delay`"));
                }
                break attempt;
            }
            if self.engine.context.sleep(delay).await.is_err() {
                break attempt;
            }
            written.extend(attempt.outcomes.into_iter().filter(|it| it.changed));
        };
        // The result is that of the last attempt, but the report must show every write.
        written.iter_mut().for_each(|outcome| outcome.error = None);
        last.outcomes.splice(..0, written);
        Ok(last)
    }

    /// Applies `changed_when` and `failed_when`, and says whether no further attempt is needed.
    fn judge(
        &self,
        task: &Task,
        locals: &[(String, Partial)],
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
            let mut holds = self.facts.scope(task, &locals).condition(keyword);
            if keyword == "until" {
                holds = control::until(holds);
            }
            match holds {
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
        match scope.task.kind {
            ModuleKind::Cloud(module) => self.call(module, scope, stage).await,
            ModuleKind::Assert => Ok(Attempt::answering("msg", builtin::assert(scope)?.into())),
            ModuleKind::SetFact => {
                let facts = builtin::facts(scope)?;
                let attempt = Attempt::answering("ansible_facts", Partial::map(facts.clone()));
                Ok(Attempt { facts, ..attempt })
            }
            ModuleKind::Debug => self.debug(scope, stage),
        }
    }

    /// What it prints is a result, so it goes into the report like a read.
    fn debug(&self, scope: Scope<'_>, stage: Stage) -> Result<Attempt> {
        let (name, value) = builtin::message(scope)?;
        let mut attempt = Attempt::answering(&name, value);
        let verbosity = builtin::option(scope, "verbosity")?;
        let level = match verbosity.map(|level| level.to_string()).as_deref() {
            None | Some("0" | "\"0\"") => Details::Nothing,
            Some("1" | "\"1\"") => Details::Info,
            Some(_) => Details::Debug,
        };
        if stage != Stage::Validate && level <= self.engine.context.settings.details {
            let mut outcome = outcome_of(scope.task, Action::Read);
            outcome.response = Arc::new(attempt.fields.shown());
            attempt.outcomes.push(outcome);
        }
        Ok(attempt)
    }
}
