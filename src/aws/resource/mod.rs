//! `aws.resource`: any Cloud Control type, merged by what its schema says.

mod choice;
mod conform;
mod control;
mod describe;
mod dialect;
mod export;
mod find;
mod lists;
mod lookup;
mod patch;
mod plan;
mod policy;
mod registry;
mod schema;
mod shape;
mod spec;
mod spelling;
mod unmanaged;
mod unreadable;
mod write;

#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use serde_json::Value;

use control::Control;
pub(crate) use describe::describe;
pub(super) use export::{export, get, naming};
use find::{Finder, READS_AT_ONCE};
use lookup::{Desired, Lookup};
use plan::Reading;
pub(super) use registry::Schemas;
use spec::{Keys, Spec, Target};
use write::Operation;

use super::action::Call;
use super::location::Location;
use super::{Aws, typed};
use crate::context::Task;
use crate::engine::{
    BatchPlan, Collection, Delta, Document, Done, Files, Identity, Intent, Kind, Sibling, Source,
};
use crate::error::{Error, Place, Result};
use crate::http::json;
use crate::load::State;
use crate::matching;

pub(crate) struct Resource;

pub(crate) enum Write {
    Action(Location, Call),
    /// With the name of its type.
    Resource(Location, String, Operation),
}

#[async_trait]
impl Kind for Resource {
    const NAME: &'static str = "aws.resource";
    const RAW: bool = true;
    /// Short, since a handler reports success only once its own read sees the change.
    const READ_LAG: Duration = Duration::from_secs(15);

    type Cloud = Aws;
    type Keys = Keys;
    type Spec = Spec;
    /// One for each document. An action stands alone, and has none.
    type Live = Vec<Result<Reading>>;
    type Write = Write;

    async fn parse(keys: Keys, source: &Source, aws: &Aws) -> Result<Spec> {
        Spec::parse(keys, source, aws).await
    }

    fn identity(spec: &Spec) -> Identity {
        spec.identity.clone()
    }

    async fn read(
        aws: &Aws,
        documents: &[Document<Spec>],
        _: &Files,
        task: &Task,
    ) -> Result<Self::Live> {
        let client = aws.for_batch(documents, |spec| &spec.location).await?;
        let Target::Resource(type_name) = &Document::only(documents)?.spec.target else {
            return Ok(Vec::new());
        };
        let finder = Finder::new(Control { client, type_name }, task);
        let reads = Vec::from_iter(documents.iter().map(|one| read_one(&finder, one)));
        let readings = stream::iter(reads).buffered(READS_AT_ONCE * 2);
        Ok(readings.collect().await)
    }

    fn plan(documents: &[Document<Spec>], live: &Self::Live, _: &Files) -> BatchPlan<Write> {
        let mut claimed = Vec::new();
        let plan = |(index, document): (usize, &Document<Spec>)| {
            let location = &document.spec.location;
            match &document.spec.target {
                Target::Action(call) => {
                    let input = Some(&call.input).filter(|input| !json::is_empty(input));
                    let write = Write::Action(location.clone(), call.clone());
                    Ok(Delta::default().post(&call.action, input, &document.source, write))
                }
                Target::Resource(type_name) => {
                    let unread = || Error::failed("the resource was not read");
                    let reading = live.get(index).ok_or_else(unread)?;
                    let reading = reading.as_ref().map_err(Error::clone)?;
                    claim(&mut claimed, document, reading)?;
                    let (mut delta, operations) = plan::plan(document, reading)?;
                    let keys = [&mut delta.undo.document, &mut delta.address_keys];
                    for keys in keys.into_iter().filter(|keys| !keys.is_null()) {
                        *keys = location.document(Self::NAME, keys.take());
                    }
                    let write = |it| Write::Resource(location.clone(), type_name.clone(), it);
                    Ok((delta, typed::map_writes(operations, write)))
                }
            }
        };
        let mut planned = Vec::from_iter(documents.iter().enumerate().map(plan));
        matching::refuse_overlaps(documents, &mut planned, |_, other, resource| {
            let reading = live.get(other).and_then(|it| it.as_ref().ok());
            reading.is_some_and(
                |Reading {
                     desired, schema, ..
                 }| match &desired.lookup {
                    Lookup::Search { wanted, parents } => (parents.iter().chain([wanted]))
                        .all(|part| crate::merge::matches(resource, part, &**schema)),
                    Lookup::Identifier(_) | Lookup::Later => false,
                },
            )
        });
        planned.into_iter().collect()
    }

    async fn collection(
        aws: &Aws,
        document: &Document<Spec>,
        response: &Value,
    ) -> Result<Option<Collection>> {
        unmanaged::collection(aws, document, response).await
    }

    async fn siblings(aws: &Aws, spec: &Spec, collection: &Collection) -> Result<Vec<Sibling>> {
        unmanaged::siblings(aws, spec, collection).await
    }

    async fn execute(aws: &Aws, write: &Write, task: &Task) -> Result<Done> {
        match write {
            Write::Action(location, call) => Ok(typed::done(call.send(aws.at(location)).await?)),
            Write::Resource(location, type_name, operation) => {
                let client = aws.at(location);
                operation.run(Control { client, type_name }, task).await
            }
        }
    }
}

async fn read_one(finder: &Finder<'_>, document: &Document<Spec>) -> Result<Reading> {
    let (spec, node) = (&document.spec, &document.source.node);
    let at_type = |error: Error| error.at(node.place_of(["type"]));
    let mut schema = finder.control.schema().await.map_err(at_type)?;
    let mut desired = Desired::of(&schema, node, spec.identifier.as_deref());
    if desired.is_err() && schema.cached {
        schema = finder.control.current_schema().await.map_err(at_type)?;
        desired = Desired::of(&schema, node, spec.identifier.as_deref());
    }
    let desired = desired?;
    // The last write names the resource, which a listing may not show yet. After a replace's delete there is none.
    let written = document
        .history
        .last()
        .filter(|(intent, _)| *intent != Intent::Delete || document.state() == State::Absent);
    let mut finding: matching::Finding = match written.and_then(|(_, answer)| answer.as_str()) {
        Some(identifier) => finder.get(identifier).await?.into(),
        None => finder.find(&schema, &desired.lookup, document).await?,
    };
    if finding.found.is_none() && document.state() == State::Present && written.is_none() {
        let vpc = (desired.definition.as_ref()).and_then(|it| json::text(it, "VpcId"));
        if let Some(vpc) = vpc.filter(|it| it.starts_with("vpc-"))
            && finder.lacks_vpc(vpc).await
        {
            (finding.warnings).push(format!("the VPC {vpc} does not exist in this region"));
        }
    }
    Ok(Reading {
        schema,
        desired,
        found: finding.found,
        warnings: finding.warnings,
    })
}

fn claim(
    claimed: &mut Vec<(Lookup, Place)>,
    document: &Document<Spec>,
    reading: &Reading,
) -> Result<()> {
    let lookup = match &reading.found {
        Some(found) => Lookup::Identifier(found.identifier.clone()),
        None => reading.desired.lookup.clone(),
    };
    match lookup {
        Lookup::Later => Ok(()),
        lookup => matching::claim(claimed, lookup, document),
    }
}
