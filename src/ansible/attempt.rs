//! Calls a task's module, again if need be, and decides what counts as failed or changed.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::builtin;
use super::cloud::failure_fields;
use super::scope::Scope;
use super::task::{Does, Task};
use super::walk::{Stage, Walk, outcome_of};
use crate::context::Details;
use crate::engine::Outcome;
use crate::error::{Cause, Error, Result};
use crate::load::UNKNOWN;
use crate::report::Action;

/// Ansible's defaults.
const RETRIES: u32 = 3;
const DELAY: Duration = Duration::from_secs(5);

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

    pub fn result(&self) -> Value {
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
    /// Calls the module until `until` holds. With `retries` alone, until it succeeds.
    pub(super) async fn attempts(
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

        let (mut count, mut written) = (0_u32, Vec::new());
        let mut last = loop {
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
            written.extend(
                attempt
                    .outcomes
                    .into_iter()
                    .filter(|outcome| outcome.changed),
            );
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
