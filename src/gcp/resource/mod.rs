//! `gcp.resource`: any Google REST resource, by its URL. Networks and subnetworks are planned here too.

mod action;
mod children;
#[cfg(test)]
mod every_api;
mod guards;
mod keys;
mod order;
mod plan;
mod rules;
mod unheeded;
mod unmanaged;
mod update;

use std::marker::PhantomData;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) use action::action;
pub(super) use keys::{locate, remove_inner_guards};

use super::error::{is_not_found, text};
use super::projects::Projects;
use super::recipe::Recipe;
use super::{Call, Gcp, Link};
use crate::context::Task;
use crate::engine::{
    BatchPlan, Child, Collection, Delta, Document, Done, Files, Identity, Intent, Kind, Sibling,
    Source,
};
use crate::error::{Error, Result};
use crate::load::State;
use crate::merge::Options;

/// For how long a new resource may still read as missing, as Pub/Sub's and IAM's do.
const CREATE_LAG: Duration = Duration::from_secs(60);
/// States that an operation, perhaps of a run that died, is about to end.
const IN_TRANSITION: &[&str] = &["CREATING", "UPDATING", "DELETING", "PENDING_CREATE"];

pub(crate) type Resource = ResourceKind<keys::Keys>;

/// The kinds that are planned here differ only in their keys.
pub(crate) struct ResourceKind<K>(PhantomData<fn() -> K>);

#[async_trait]
pub(crate) trait ResourceKeys: DeserializeOwned + JsonSchema + Send + 'static {
    const KIND: &'static str;
    /// They hold a `definition` in the API's own words, and use its discovery document.
    const RAW: bool = false;

    async fn into_spec(self, source: &Source, gcp: &Gcp) -> Result<Spec>;
}

pub(crate) struct Spec {
    pub(super) link: Link,
    /// Also for a bucket, whose URL has none.
    pub(super) project: Option<String>,
    pub(super) state: State,
    pub(super) definition: Option<Value>,
    pub(super) options: Options,
    /// Set for a kind with keys of its own, which needs no discovery document.
    pub(super) vocabulary: Option<&'static Vocabulary>,
}

/// How a kind with keys of its own speaks of the resource.
pub(super) struct Vocabulary {
    /// Each field of the API with the key that stands for it.
    pub keys: &'static [(&'static str, &'static str)],
    /// The fields without which it cannot be created.
    pub required: &'static [&'static str],
    /// The resource in those keys, for diffs.
    pub show: fn(&Value) -> Value,
}

#[expect(
    private_interfaces,
    reason = "only the engine sees it outside this cloud, and never looks inside"
)]
pub(crate) enum Live {
    Action(Call),
    Resource {
        recipe: Box<Recipe>,
        resource: Option<Value>,
        projects: Projects,
        /// Says that its network neither exists nor is declared.
        lacks: Option<Error>,
    },
    /// What `state: check` read, where there is nothing to compare it with.
    Answer(Option<Value>),
}

pub(crate) enum Write {
    Change(Call),
    Action(Call),
}

#[async_trait]
impl<K: ResourceKeys> Kind for ResourceKind<K> {
    const NAME: &'static str = K::KIND;
    const RAW: bool = K::RAW;
    const READ_LAG: Duration = Duration::from_secs(10);

    type Cloud = Gcp;
    type Keys = K;
    type Spec = Spec;
    type Live = Live;
    type Write = Write;

    async fn parse(keys: Self::Keys, source: &Source, gcp: &Gcp) -> Result<Spec> {
        keys.into_spec(source, gcp).await
    }

    fn identity(spec: &Spec) -> Identity {
        order::identity(spec)
    }

    async fn read(
        gcp: &Gcp,
        documents: &[Document<Spec>],
        files: &Files,
        task: &Task,
    ) -> Result<Live> {
        let document = Document::only(documents)?;
        let spec = &*document.spec;
        let at_path = |error: Error| error.at(document.source.node.place_of(["path"]));
        if spec.state == State::Check && spec.definition.is_none() {
            return match gcp.pages(&spec.link).await {
                Err(error) if is_not_found(&error) => Ok(Live::Answer(None)),
                answer => Ok(Live::Answer(Some(answer?))),
            };
        }
        let api = match spec.vocabulary {
            Some(_) => None,
            None => gcp.discover(&spec.link).await?,
        };
        if spec.state == State::SpecialPost {
            let body = document.source.node.get("definition");
            let call = action(api.as_deref(), &spec.link, body);
            return Ok(Live::Action(call.map_err(at_path)?));
        }
        let recipe = Recipe::new(api, &spec.link, spec.project.as_deref()).map_err(at_path)?;
        let resource = read_settled(gcp, &recipe.link, document, task).await?;
        let resource = resource.map(|it| recipe.recognise(it)).transpose()?;
        let projects = match (&resource, &spec.definition) {
            (Some(live), Some(written)) if spec.state != State::Absent => {
                gcp.projects(&recipe.link, live, written).await?
            }
            _ => Projects::default(),
        };
        let mut lacks = None;
        if resource.is_none() && spec.state == State::Present && document.history.is_empty() {
            lacks = missing_network(gcp, spec, files).await;
        }
        Ok(Live::Resource {
            recipe: Box::new(recipe),
            resource,
            projects,
            lacks,
        })
    }

    fn plan(documents: &[Document<Spec>], live: &Live, _: &Files) -> BatchPlan<Write> {
        documents
            .iter()
            .map(|document| plan::plan(document, live))
            .collect()
    }

    async fn children(gcp: &Gcp, spec: &Spec, replaced: bool) -> Result<Vec<Child>> {
        match replaced && K::RAW {
            true => children::children(gcp, spec).await,
            false => Ok(Vec::new()),
        }
    }

    async fn collection(
        _: &Gcp,
        document: &Document<Spec>,
        _: &Value,
    ) -> Result<Option<Collection>> {
        Ok(unmanaged::collection(&document.spec))
    }

    async fn siblings(gcp: &Gcp, spec: &Spec, _: &Collection) -> Result<Vec<Sibling>> {
        unmanaged::siblings(gcp, spec).await
    }

    fn inline(spec: &Spec, _: &Value) -> Vec<String> {
        unmanaged::inline(spec)
    }

    async fn foresee(gcp: &Gcp, Document { spec, source, .. }: &Document<Spec>) -> Result<Delta> {
        if K::RAW {
            keys::check_schema(spec, &source.node, gcp).await?;
        }
        Ok(Delta::default())
    }

    async fn execute(gcp: &Gcp, write: &Write, task: &Task) -> Result<Done> {
        match write {
            Write::Change(call) => gcp.write(call, task).await,
            Write::Action(call) => gcp.act(call, task).await,
        }
    }
}

/// Compute would say so only after the run's other writes have begun.
async fn missing_network(gcp: &Gcp, spec: &Spec, files: &Files) -> Option<Error> {
    let written = text(spec.definition.as_ref()?, "network")?;
    let network =
        Link::reference(spec.project.as_deref()?, &["global", "networks"], written).ok()?;
    let is_known = spec.options.unknown.under("network").is_empty();
    if spec.link.api() != "compute" || !is_known || files.defined.contains(&network.id()) {
        return None;
    }
    // A role may cover the resource and not its network, so a refusal says nothing.
    matches!(gcp.read(&network).await, Ok(None)).then(|| no_network(&network))
}

pub(super) fn no_network(network: &Link) -> Error {
    let project = network.project().unwrap_or_default();
    Error::missing(format!(
        "project {project} has no network {}",
        network.name()
    ))
    .hint("correct `network`, or define it as a gcp.network")
}

/// Reads again while a new resource is not yet visible, or an earlier run's operation is still at work on it.
async fn read_settled(
    gcp: &Gcp,
    link: &Link,
    document: &Document<Spec>,
    task: &Task,
) -> Result<Option<Value>> {
    let last = document.history.last().map(|(intent, _)| intent);
    let waits =
        last.is_none() && document.state() != State::Check && !document.source.common.force_async;
    let confidential = !document.spec.options.secret.is_empty();
    let mut waiting = task.waiting(None);
    loop {
        match (gcp.poll(link, confidential).await, last) {
            (Ok(resource), _) => match text(&resource, "state") {
                Some(state) if waits && IN_TRANSITION.contains(&state) => {
                    waiting.pause(state, None).await?
                }
                _ => return Ok(Some(resource)),
            },
            // Permissions on a resource go with it.
            (Err(error), Some(Intent::Delete)) if error.status() == Some(403) => return Ok(None),
            (Err(error), _) if !is_not_found(&error) => return Err(error),
            (_, None | Some(Intent::Delete)) => return Ok(None),
            _ if waiting.elapsed() < CREATE_LAG => waiting.pause("not visible", None).await?,
            (Err(error), _) => {
                return Err(error
                    .during("the write went through, but the resource cannot be read")
                    .hint("before running again, see whether Google gave it another name"));
            }
        }
    }
}
