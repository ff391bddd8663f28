//! `azure.nsg`: a network security group. All of its rules go in one guarded PUT, so a change has no state in between.

mod group;
mod keys;
mod live;
mod plan;
pub(super) mod reach;
mod rule;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::{Map, Value};

use self::group::Group;
use self::keys::{Keys, Spec};
use self::live::{Home, Live, Stored};
use super::client::get;
use super::id::Id;
use super::operation::Write;
use super::versions::ARM_VERSION;
use super::{Azure, order};
use crate::context::Task;
use crate::engine::{
    BatchPlan, Delta, Document, Done, Explanation, Files, Identity, Kind, Question, Sides, Source,
};
use crate::error::{Error, Result};
use crate::firewall::Expectation;
use crate::load::State;

const API_VERSION: &str = "2024-05-01";

pub(crate) struct Nsg;

#[async_trait]
impl Kind for Nsg {
    const NAME: &'static str = "azure.nsg";
    const FIREWALL: bool = true;
    const READ_LAG: Duration = Duration::from_secs(15);

    type Cloud = Azure;
    type Keys = Keys;
    type Spec = Spec;
    type Live = Live;
    type Write = Write;

    async fn parse(keys: Keys, source: &Source, azure: &Azure) -> Result<Spec> {
        let subscription = azure.subscription(keys.subscription_id.as_deref()).await?;
        keys.check(&subscription, source, |id| azure.url(id, API_VERSION))
    }

    fn identity(spec: &Spec) -> Identity {
        Identity {
            batch: Some(resource_group(&spec.id).key()),
            needs: spec.needs.clone(),
            ..order::identity(&spec.id)
        }
    }

    async fn read(
        azure: &Azure,
        documents: &[Document<Spec>],
        files: &Files,
        task: &Task,
    ) -> Result<Live> {
        let mut live = Live::default();
        let Some(first) = documents.first() else {
            return Ok(live);
        };
        if documents.len() > 1 {
            live.groups = list(azure, &first.spec.id).await?;
        }
        // The etag of a group that is being written is about to change.
        let unsettled = |document: &&Document<Spec>| {
            documents.len() == 1 || live.stored(&document.spec).is_some_and(|it| it.is_busy)
        };
        let reads = documents.iter().filter(unsettled).map(|document| async {
            let found = azure.find_settled(&get(&document.spec.url), task).await?;
            Ok::<_, Error>((document.spec.id.name().to_lowercase(), found.document()))
        });
        for (name, found) in try_join_all(reads.collect::<Vec<_>>()).await? {
            match found {
                Some(found) => live.groups.insert(name, Stored::of(&found)?),
                None => live.groups.remove(&name),
            };
        }
        let creates = |document: &Document<Spec>| {
            document.state() != State::Absent && live.stored(&document.spec).is_none()
        };
        if documents.iter().any(creates) {
            let url = azure.url(&resource_group(&first.spec.id), ARM_VERSION)?;
            live.home = match azure.read(&url).await {
                Ok(Some(home)) => home["location"]
                    .as_str()
                    .map_or(Home::Unread, |it| Home::At(it.into())),
                Ok(None) => Home::Missing,
                // A role may cover network resources and not their group.
                Err(error) if error.status() == Some(403) => Home::Unread,
                Err(error) => return Err(error),
            };
        }
        live.missing = missing_application_groups(azure, documents, &live, files).await?;
        Ok(live)
    }

    fn plan(documents: &[Document<Spec>], live: &Live, files: &Files) -> BatchPlan<Write> {
        documents
            .iter()
            .map(|document| plan::plan(document, live, files))
            .collect()
    }

    async fn execute(azure: &Azure, write: &Write, task: &Task) -> Result<Done> {
        azure.write(write, task).await
    }

    async fn foresee(_: &Azure, Document { spec, .. }: &Document<Spec>) -> Result<Delta> {
        review(spec)?;
        let traffic = |rules| plan::traffic(spec, &[], rules);
        Ok(Delta {
            traffic: spec.rules.as_deref().map(traffic),
            ..Delta::default()
        })
    }

    fn review(documents: &[Document<Spec>]) -> Vec<Result<Vec<String>>> {
        documents
            .iter()
            .map(|document| review(&document.spec))
            .collect()
    }

    fn explain(
        documents: &[Document<Spec>],
        live: Option<&Live>,
        question: &Question,
    ) -> Result<Vec<Explanation>> {
        let mut explanations = Vec::new();
        for document in documents {
            let (spec, address) = (&document.spec, document.spec.id.to_string());
            let (rules, is_whole) = match live.map(|live| live.of(spec)).transpose()? {
                Some(Some(found)) => (Group::read(&found)?.rules, true),
                _ if document.state() == State::Absent => continue,
                Some(None) => {
                    let error = Error::failed(format!("{address} does not exist"));
                    return Err(error.hint("apply it first, or leave out --live"));
                }
                None => (
                    spec.rules.clone().unwrap_or_default(),
                    spec.rules.is_some() && spec.purge_rules,
                ),
            };
            let mut explanation = rule::ruleset(&spec.id, &rules).answer(&address, question)?;
            if !is_whole {
                let caveat = "the group may hold rules that the file does not; --live counts them";
                explanation.reasons.push(caveat.to_owned());
            }
            explanations.push(explanation);
        }
        Ok(explanations)
    }

    fn inline(spec: &Spec, _: &Value) -> Vec<String> {
        (spec.rules.iter().flatten())
            .map(|rule| rule.key(&spec.id))
            .collect()
    }

    async fn unmanaged(
        azure: &Azure,
        documents: &[Document<Spec>],
        files: &Files,
        _: &Task,
    ) -> Result<Vec<Delta>> {
        let Some(first) = documents.first() else {
            return Ok(Vec::new());
        };
        let mut groups = list(azure, &first.spec.id).await?;
        for document in documents {
            groups.remove(&document.spec.id.name().to_lowercase());
        }
        let mut changes = Vec::new();
        for stored in groups.into_values() {
            let found = stored.value()?;
            let id = id_of(&found)?;
            if !files.defined.contains(&id.key()) && !files.deleted.contains(&id.key()) {
                let shown = Group::read(&found)?.show(&id).into();
                changes.push(Delta {
                    address: Some(id.to_string()),
                    diffs: vec![Sides::of_rules(shown, Value::Null)],
                    ..Delta::of(found)
                });
            }
        }
        changes.sort_by(|one, other| one.address.cmp(&other.address));
        Ok(changes)
    }
}

fn review(spec: &Spec) -> Result<Vec<String>> {
    let mut warnings = spec.warnings.clone();
    if let Some(written) = &spec.rules {
        let rules = rule::ruleset(&spec.id, written);
        warnings.extend(rules.warnings());
        match spec.purge_rules {
            true => Expectation::check_all(&spec.expect, &rules)?,
            false => Expectation::check_written(&spec.expect, &rules)?,
        }
    }
    Ok(warnings)
}

/// Reads only the groups that no file defines and no live rule names, so a run with no changes reads none.
async fn missing_application_groups(
    azure: &Azure,
    documents: &[Document<Spec>],
    live: &Live,
    files: &Files,
) -> Result<HashSet<String>> {
    let mut doubtful = HashSet::new();
    for document in documents.iter().filter(|it| it.state() == State::Present) {
        let (rules, stored) = (document.spec.rules.iter(), live.stored(&document.spec));
        let named = rules.flatten().flat_map(rule::Rule::application_groups);
        let mut named: HashSet<_> = named.map(str::to_lowercase).collect();
        named.retain(|id| !files.defined.contains(id) && !stored.is_some_and(|it| it.mentions(id)));
        doubtful.extend(named);
    }
    let if_missing = async |id: String| {
        let url = azure.url(&Id::parse(&id).map_err(Error::input)?, API_VERSION)?;
        match azure.read(&url).await {
            Err(error) if error.status() == Some(403) => Ok(None),
            found => Ok::<_, Error>(found?.is_none().then_some(id)),
        }
    };
    let reads: Vec<_> = doubtful.into_iter().map(if_missing).collect();
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

/// A live network security group as an `azure.nsg` document.
pub(super) fn export(live: &Value) -> Result<Value> {
    let id = id_of(live)?;
    let mut document = address(&id);
    document.extend(Group::read(live)?.show(&id));
    Ok(document.into())
}

fn address(id: &Id) -> Map<String, Value> {
    let mut document = Map::new();
    document.insert("kind".into(), Nsg::NAME.into());
    document.insert("subscription_id".into(), id.subscription().into());
    document.insert("group".into(), id.group().into());
    document.insert("name".into(), id.name().into());
    document
}

fn id_of(live: &Value) -> Result<Id> {
    Id::of(live)
        .map_err(|reason| Error::failed(format!("Azure gave a group with no usable id: {reason}")))
}

fn resource_group(id: &Id) -> Id {
    id.prefix(4)
}

/// Something in the same resource group as `beside`, such as an application security group.
fn network_resource(beside: &Id, collection: &str, name: &str) -> Result<Id, String> {
    ["providers", "Microsoft.Network", collection, name]
        .into_iter()
        .try_fold(resource_group(beside), Id::child)
}

/// Every network security group beside this one, by its name in lower case.
async fn list(azure: &Azure, beside: &Id) -> Result<HashMap<String, Stored>> {
    let url = azure.url(&beside.prefix(7), API_VERSION)?;
    let named = |text| Stored::new(text).map(|stored| (stored.name.clone(), stored));
    let groups = azure.list(&get(&url), None).await?;
    groups.into_iter().map(named).collect()
}
