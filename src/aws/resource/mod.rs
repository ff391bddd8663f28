//! `aws.resource`: any Cloud Control type, merged by what its schema says.

mod conform;
mod control;
mod dialect;
mod export;
mod find;
mod lookup;
mod patch;
mod plan;
mod registry;
mod schema;
mod shape;
mod spec;
mod spelling;
mod write;

#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};

use control::Control;
pub(super) use export::{export, get};
use find::{Finder, READS_AT_ONCE};
use lookup::{Desired, Lookup};
use plan::Reading;
pub(super) use registry::Schemas;
use spec::{Keys, Managed, Spec};
use write::Operation;

use super::Aws;
use super::action::Call;
use super::location::Location;
use crate::context::Task;
use crate::engine::{BatchPlan, Delta, Document, Done, Files, Identity, Intent, Kind, Source};
use crate::error::{Error, Place, Result};
use crate::load::State;

pub(crate) struct Resource;

pub(crate) enum Write {
    Action(Call),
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
    /// One for each document; `None` for an action.
    type Live = Vec<Option<Result<Reading>>>;
    type Write = Write;

    async fn parse(keys: Keys, source: &Source, aws: &Aws) -> Result<Spec> {
        Spec::parse(keys, source, aws).await
    }

    fn identity(spec: &Spec) -> Identity {
        spec.identity()
    }

    async fn read(
        aws: &Aws,
        documents: &[Document<Spec>],
        _: &Files,
        task: &Task,
    ) -> Result<Self::Live> {
        let mut finder = None;
        let mut specs = Vec::new();
        for document in documents {
            match &*document.spec {
                Spec::Action(call) => aws.check_account(&call.location).await?,
                Spec::Resource(spec) => {
                    aws.check_account(&spec.location).await?;
                    let control = Control {
                        aws,
                        location: &spec.location,
                        type_name: &spec.type_name,
                    };
                    finder.get_or_insert_with(|| Finder::new(control, task));
                    specs.push((spec, document));
                }
            }
        }
        let Some(finder) = &finder else {
            return Ok(documents.iter().map(|_| None).collect());
        };
        let reads: Vec<_> = specs
            .into_iter()
            .map(|(spec, document)| read_one(aws, finder, spec, document))
            .collect();
        Ok(stream::iter(reads)
            .buffered(READS_AT_ONCE * 2)
            .map(Some)
            .collect()
            .await)
    }

    fn plan(documents: &[Document<Spec>], live: &Self::Live, _: &Files) -> BatchPlan<Write> {
        let mut claimed = Vec::new();
        let plan = |(document, reading): (&Document<Spec>, &Option<Result<Reading>>)| match (
            &*document.spec,
            reading,
        ) {
            (Spec::Action(call), _) => {
                let input = Some(&call.input)
                    .filter(|input| input.as_object().is_some_and(|input| !input.is_empty()));
                Ok(Delta::default().post(
                    &call.action,
                    input,
                    &document.source,
                    Write::Action(call.clone()),
                ))
            }
            (Spec::Resource(spec), Some(Ok(reading))) => {
                claim(&mut claimed, document, reading)?;
                let (delta, operations) = plan::plan(document, reading)?;
                let write = |(intent, operation)| {
                    (
                        intent,
                        Write::Resource(spec.location.clone(), spec.type_name.clone(), operation),
                    )
                };
                Ok((delta, operations.into_iter().map(write).collect()))
            }
            (Spec::Resource(_), Some(Err(error))) => Err(error.clone()),
            (Spec::Resource(_), None) => Err(Error::failed("the resource was not read")),
        };
        documents.iter().zip(live).map(plan).collect()
    }

    async fn execute(aws: &Aws, write: &Write, task: &Task) -> Result<Done> {
        match write {
            Write::Action(call) => Ok(Done {
                answer: call.send(aws).await?,
                async_url: None,
            }),
            Write::Resource(location, type_name, operation) => {
                operation
                    .run(
                        Control {
                            aws,
                            location,
                            type_name,
                        },
                        task,
                    )
                    .await
            }
        }
    }
}

async fn read_one(
    aws: &Aws,
    finder: &Finder<'_>,
    spec: &Managed,
    document: &Document<Spec>,
) -> Result<Reading> {
    let node = &document.source.node;
    let at_type = |error: Error| error.at(node.place_of(["type"]));
    let mut schema = registry::schema(aws, &spec.location, &spec.type_name)
        .await
        .map_err(at_type)?;
    let mut desired = Desired::of(&schema, node, spec.identifier.as_deref());
    if desired.is_err() && schema.cached {
        schema = registry::current_schema(aws, &spec.location, &spec.type_name)
            .await
            .map_err(at_type)?;
        desired = Desired::of(&schema, node, spec.identifier.as_deref());
    }
    let desired = desired?;
    // The last write names the resource, which a listing may not show yet. After a replace's delete there is none.
    let written = document
        .history
        .last()
        .filter(|(intent, _)| *intent != Intent::Delete || document.state() == State::Absent);
    let found = match written.and_then(|(_, answer)| answer.as_str()) {
        Some(identifier) => finder.get(identifier).await?,
        None => {
            finder
                .find(&schema, &desired.lookup, document.state() != State::Check)
                .await?
        }
    };
    Ok(Reading {
        schema,
        desired,
        found,
    })
}

/// Two documents may name one resource in ways that only the schema or the cloud shows to be the same.
fn claim(
    claimed: &mut Vec<(Lookup, Place)>,
    document: &Document<Spec>,
    reading: &Reading,
) -> Result<()> {
    let lookup = match &reading.found {
        Some(found) => Lookup::Identifier(found.identifier.clone()),
        None => reading.desired.lookup.clone(),
    };
    if document.state() == State::Check || lookup == Lookup::Later {
        return Ok(());
    }
    if let Some((_, other)) = claimed.iter().find(|(other, _)| *other == lookup) {
        let message = format!("this is the same resource as the one at {other}");
        return Err(Error::input(message)
            .at(&document.source.node.place)
            .hint("merge the two documents into one"));
    }
    claimed.push((lookup, document.source.node.place.clone()));
    Ok(())
}
