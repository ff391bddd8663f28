//! `azure.resource`: any ARM resource, by its path.

mod keys;
mod plan;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use url::Url;

use super::client::{Azure, Found, get};
use super::operation::Write;
use super::target::Target;
use super::{app_service, error, order};
use crate::context::Task;
use crate::engine::{Document, Done, Files, Identity, Kind, Plan, Source};
use crate::error::{Cause, Error, Result};
use crate::http::Request;
use crate::load::State;
use crate::merge::Options;

pub struct Resource;

pub struct Spec {
    target: Target,
    state: State,
    definition: Option<Value>,
    options: Options,
    /// Paths to mask: the user's, and those known for the type.
    secret: Vec<String>,
    cascade: bool,
}

pub struct Live {
    url: Url,
    api_version: String,
    /// `None` for an action, which reads nothing.
    found: Option<Found>,
    /// What a group holds, if it may be deleted.
    contents: Vec<Value>,
}

pub struct Step {
    write: Write,
    /// If Azure says that a field cannot change, plan again: the document allows a replacement.
    replaceable: bool,
}

#[async_trait]
impl Kind for Resource {
    const NAME: &'static str = "azure.resource";
    const ACTIONS: bool = true;
    const READ_LAG: Duration = Duration::from_secs(10);

    type Cloud = Azure;
    type Keys = keys::Keys;
    type Spec = Spec;
    type Live = Live;
    type Write = Step;

    async fn parse(keys: Self::Keys, source: &Source, azure: &Azure) -> Result<Spec> {
        keys.into_spec(source, azure).await
    }

    fn identity(spec: &Spec) -> Identity {
        let id = &spec.target.id;
        if spec.state != State::SpecialPost {
            return order::identity(id);
        }
        let only_fetches = spec.target.only_fetches(spec.definition.as_ref());
        // Outside any resource, an action is about nothing but itself.
        let subject = id
            .parent()
            .filter(|parent| parent.segments().len() + 1 == id.segments().len());
        let subject = order::identity(subject.as_ref().unwrap_or(id));
        Identity {
            address: id.to_string(),
            only_fetches,
            lock: subject.lock.clone().filter(|_| !only_fetches),
            ..subject
        }
    }

    async fn read(
        azure: &Azure,
        documents: &[Document<Spec>],
        _: &Files,
        task: &Task,
    ) -> Result<Live> {
        let document = only(documents)?;
        let Spec {
            target,
            state,
            definition,
            secret,
            ..
        } = &*document.spec;
        let id = &target.id;
        let (url, api_version) = target
            .locate(azure)
            .await
            .map_err(|error| error.at(document.source.node.place_of(["path"])))?;
        let request = match app_service::is_read_by_action(id) {
            true => app_service::list_request(azure, id, &api_version)?,
            false => Request {
                confidential: !secret.is_empty(),
                ..get(&url)
            },
        };
        let mut found = match state {
            State::SpecialPost => None,
            State::Check => Some(azure.find_all(&request).await?),
            // After our own write, its finished operation counts for more than `provisioningState`.
            State::Present if document.done.is_empty() => {
                Some(azure.find_settled(&request, task).await?)
            }
            State::Present | State::Absent => Some(azure.find(&request).await?),
        };
        let mut contents = Vec::new();
        if let Some(Found::Resource(live, _)) = &mut found {
            if let Some(definition) = definition {
                app_service::complete(azure, id, &api_version, definition, live).await?;
            }
            task.context.secrets.suspect(live, secret);
            if id.is_group() && (*state == State::Absent || document.source.common.replace) {
                contents = azure.contents(id).await?;
            }
        }
        Ok(Live {
            url,
            api_version,
            found,
            contents,
        })
    }

    fn plan(documents: &[Document<Spec>], live: &Live, files: &Files) -> Plan<Step> {
        Plan::single(only(documents).and_then(|document| plan::plan(document, live, files)))
    }

    async fn execute(azure: &Azure, step: &Step, task: &Task) -> Result<Done> {
        azure
            .write(&step.write, task)
            .await
            .map_err(|error| match error.code() {
                error::IMMUTABLE if step.replaceable => error.because(Cause::Stale),
                _ => error,
            })
    }
}

/// A raw resource is a scope of one.
fn only(documents: &[Document<Spec>]) -> Result<&Document<Spec>> {
    documents
        .first()
        .ok_or_else(|| Error::failed("there is no document to plan"))
}
