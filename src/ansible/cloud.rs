//! One pass through a cloud module: read what it needs, translate, run the documents, and shape the result.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::attempt::Attempt;
use super::modules::{Live, Module};
use super::options::Options;
use super::runner::{Runner, Stage, never_known};
use super::scope::Scope;
use crate::context::Event;
use crate::engine::{self, Outcome, Responses, Run};
use crate::error::{Error, Result};
use crate::load::{More, Node, Partial, Variables};

impl Runner {
    pub(super) async fn call(
        &self,
        module: &dyn Module,
        scope: Scope<'_>,
        stage: Stage,
    ) -> Result<Attempt> {
        let task = scope.task;
        let written = scope.render(&task.options)?;
        let written = written.unwrap_or_else(|| Options::empty(&task.place).0);
        if stage == Stage::Apply && written.holds_unknown() {
            return Err(never_known());
        }
        if written.is_unknown() {
            return Ok(Attempt::of(Partial::Unknown));
        }
        let mut options = task.read_options(module, &written)?;
        if module.needs_subscription(&options) && !options.has("subscription_id") {
            let subscription = super::subscription(&self.engine).await?;
            options
                .0
                .set("subscription_id", subscription.to_node(&task.place));
        }
        let live = self.read(module.reads(&options), stage).await?;
        let is_unknown = |name| options.get(name).is_some_and(Node::is_unknown);
        let (mut documents, warnings) = match module.translate(&options, &live) {
            Err(_) if is_unknown("state") || is_unknown("mode") => {
                return Ok(Attempt::of(Partial::Unknown));
            }
            translation => translation?,
        };
        let ignored = scope.flag("ignore_errors")? == Some(true);
        if let Some(last) = documents.last_mut().filter(|_| ignored) {
            last.put("ignore_errors", true);
        }

        let mut run = self
            .prepare(documents, stage, task.register().is_some())
            .await?;
        let outcomes = |run: &Run| {
            let mut outcomes: Vec<Outcome> = run.outcomes().cloned().collect();
            if let Some(last) = outcomes.last_mut() {
                last.warnings.extend_from_slice(&warnings);
                last.register = task.register().map(str::to_owned);
            }
            outcomes
        };
        if stage == Stage::Validate {
            run.review()?;
            Error::all(run.outcomes().filter_map(|outcome| outcome.error.clone()))?;
            return Ok(Attempt {
                outcomes: outcomes(&run),
                ..Attempt::of(Partial::Unknown)
            });
        }
        run.plan().await;
        outcomes(&run).iter().for_each(|outcome| self.show(outcome));
        if stage == Stage::Apply {
            run.apply().await;
        }
        Ok(self.conclude(module, &options, outcomes(&run), stage))
    }

    pub(super) fn show(&self, outcome: &Outcome) {
        let context = &self.engine.context;
        let resource = outcome.resource(&context.secrets, Responses::AskedFor);
        context.tell(Event::Planned(&resource));
    }

    async fn prepare(
        &self,
        documents: Vec<Options>,
        stage: Stage,
        results_used: bool,
    ) -> Result<Run> {
        let options = engine::Options {
            check: stage != Stage::Apply,
            rendered: true,
            results_used,
            after_pending: self.has_pending && stage != Stage::Apply,
            ..self.options.clone()
        };
        let documents = documents.into_iter().map(|document| document.0).collect();
        let variables = Variables::new(Arc::clone(&self.engine.context.secrets));
        self.engine.prepare(documents, variables, options).await
    }

    async fn read(&self, mut documents: Vec<Options>, stage: Stage) -> Result<Live> {
        let mut live: Live = documents.iter().map(|it| (it.text("kind"), None)).collect();
        documents.retain(|document| !document.0.holds_unknown());
        if stage == Stage::Validate || documents.is_empty() {
            return Ok(live);
        }
        for document in &mut documents {
            document.put("state", "check");
        }
        let mut run = self.prepare(documents, stage, false).await?;
        run.plan().await;
        for outcome in run.outcomes() {
            Error::all(outcome.error.clone())?;
            // An earlier task of this check may be about to make it.
            if !(outcome.response.is_null() && self.has_pending && stage == Stage::Check) {
                let response = Value::clone(&outcome.response);
                live.insert(outcome.kind.to_owned(), Some(response));
            }
        }
        Ok(live)
    }

    fn conclude(
        &self,
        module: &dyn Module,
        options: &Options,
        outcomes: Vec<Outcome>,
        stage: Stage,
    ) -> Attempt {
        let (secrets, planned) = (&self.engine.context.secrets, stage == Stage::Check);
        let mut responses: Vec<_> = outcomes
            .iter()
            .map(|outcome| outcome.partial_response(planned, secrets))
            .collect();
        let fields =
            match (responses.pop(), outcomes.last()) {
                (Some(Partial::Unknown), _) => pending(Map::new().into()),
                (Some(Partial::Map(..) | Partial::List(_)), Some(last)) => {
                    pending(module.result(options, &last.known_response()).into())
                }
                (_, last) => {
                    let mut fields =
                        module.result(options, last.map_or(&Value::Null, |last| &last.response));
                    fields.extend(last.and_then(|last| {
                        Some(("async_url".into(), last.async_url.clone()?.into()))
                    }));
                    Partial::map(fields.into_iter().map(|(name, value)| (name, value.into())))
                }
            };
        Attempt {
            changed: outcomes.iter().any(Outcome::changes_anything),
            error: outcomes.iter().find_map(|outcome| outcome.error.clone()),
            outcomes,
            ..Attempt::of(fields)
        }
    }
}

/// A module's result for a resource that is yet to be written: whatever it lacks is unknown.
fn pending(result: Value) -> Partial {
    match result {
        Value::Null => Partial::Unknown,
        Value::Array(items) => Partial::list(items.into_iter().map(pending)),
        Value::Object(fields) => {
            let fields = fields
                .into_iter()
                .map(|(name, value)| (name, pending(value)));
            Partial::Map(Arc::new(fields.collect()), More::Any)
        }
        known => known.into(),
    }
}

/// What a failed task's result says about why. azbare has the cloud's answer under either of two names.
pub(super) fn failure_fields(error: &Error) -> Map<String, Value> {
    let mut fields = Map::from_iter([("msg".to_owned(), error.message().into())]);
    if let Some(status) = error.status() {
        fields.insert("status_code".into(), status.into());
    }
    if error.status().is_some() || !error.code().is_empty() {
        let plain = json!({"error": {"code": error.code(), "message": error.message()}});
        let body = error.0.body.clone().filter(|it| it.get("error").is_some());
        let body = body.unwrap_or(plain);
        fields.insert("response".into(), body.clone());
        fields.insert("error_response".into(), body);
    }
    fields
}
