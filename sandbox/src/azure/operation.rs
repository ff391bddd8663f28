//! The ways in which ARM reports work that goes on after its answer.

use serde_json::{Value, json};

use super::id::Id;
use super::{embedded, resource, shape};
use crate::conditions::Cloud;
use crate::json::Json;
use crate::operations::Operation;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request, require};
use crate::world::World;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Done,
    /// Done, with a `Location` that is only the new resource's id.
    OwnLocation,
    /// An `Azure-AsyncOperation` header.
    StatusUrl,
    /// 202 and a `Location`; the resource appears at the end.
    Location,
    /// Only the resource's `provisioningState` tells.
    ProvisioningState,
}

impl Style {
    pub fn of_write(id: &Id, creates: bool) -> Self {
        match id.kind().as_str() {
            "microsoft.storage/storageaccounts" if creates => Self::Location,
            "microsoft.managedidentity/userassignedidentities" if creates => Self::OwnLocation,
            "microsoft.storage/storageaccounts"
            | "microsoft.managedidentity/userassignedidentities" => Self::Done,
            "microsoft.servicebus/namespaces" | "microsoft.eventhub/namespaces" => {
                Self::ProvisioningState
            }
            kind if kind.starts_with("microsoft.authorization/") => Self::Done,
            kind if id.is_top_level() || embedded::list_of(kind).is_some() => Self::StatusUrl,
            _ => Self::Done,
        }
    }

    pub fn is_asynchronous(self) -> bool {
        !matches!(self, Self::Done | Self::OwnLocation)
    }

    pub fn running_state(self, id: &Id, creates: bool) -> &'static str {
        match self {
            _ if !creates || id.is_network() => "Updating",
            Self::ProvisioningState => "Created",
            _ => "Creating",
        }
    }
}

fn start(world: &mut World, id: &Id, about: Value, deletes: bool) -> Operation {
    let target = embedded::holder(id).key();
    world.start(Operation::new(Cloud::Azure, &target, about).deleting(deletes))
}

pub fn begin_write(
    world: &mut World,
    request: &Request,
    id: &Id,
    style: Style,
    reply: Reply,
) -> Reply {
    let operation = start(world, id, json!({}), false);
    match style {
        Style::StatusUrl => paced(
            world,
            reply.header(
                "azure-asyncoperation",
                url(request, id, "operations", &operation),
            ),
        ),
        _ => reply,
    }
}

pub fn begin_create(world: &mut World, request: &Request, id: &Id, record: Value) -> Reply {
    let operation = start(world, id, json!({"creates": record}), false);
    let location = url(request, id, "asyncoperations", &operation);
    paced(world, Reply::empty(202).header("location", location))
}

pub fn begin_delete(world: &mut World, request: &Request, id: &Id) -> Reply {
    let whole = embedded::list_of(&id.kind()).is_none();
    let operation = start(world, id, json!({}), whole);
    accepted(world, request, id, &operation)
}

pub fn begin_action(world: &mut World, request: &Request, id: &Id) -> Reply {
    let operation = start(world, id, json!({"action": true}), false);
    accepted(world, request, id, &operation)
}

pub fn accepted(world: &World, request: &Request, id: &Id, operation: &Operation) -> Reply {
    let reply =
        Reply::empty(202).header("location", url(request, id, "operationResults", operation));
    match id.is_group() {
        true => paced(world, reply),
        false => paced(
            world,
            reply.header(
                "azure-asyncoperation",
                url(request, id, "operations", operation),
            ),
        ),
    }
}

fn paced(world: &World, reply: Reply) -> Reply {
    match world.conditions.retry_after {
        Some(seconds) => reply.header("retry-after", seconds),
        None => reply,
    }
}

/// Like the real ones, it has its own api-version and a signature that must come back unedited.
fn url(request: &Request, id: &Id, collection: &str, operation: &Operation) -> String {
    let place = match id.is_group() {
        true => String::new(),
        false => format!("/providers/{}/locations/westeurope", id.namespace()),
    };
    format!(
        "{}/subscriptions/{}{place}/{collection}/{}?api-version=2016-03-30&s={}",
        request.origin,
        id.subscription(),
        operation.id,
        signature(&operation.id)
    )
}

fn signature(id: &str) -> String {
    format!("sig{:08x}", crc32fast::hash(id.as_bytes()))
}

/// The id of the operation that the request asks about.
pub fn polled(request: &Request) -> Option<&str> {
    let (collection, id) = match request.segments.as_slice() {
        [_, _, collection, id] => (collection, id),
        [_, _, _, _, locations, _, collection, id] if locations == "locations" => (collection, id),
        _ => return None,
    };
    let known = ["operations", "operationresults", "asyncoperations"]
        .contains(&collection.to_lowercase().as_str());
    (known && request.method == "GET").then_some(id.as_str())
}

pub fn poll(world: &World, request: &Request, id: &str) -> Outcome {
    let unknown = || Refusal::new(404, "NotFound", format!("Operation {id} not found."));
    let operation = world.operations.get(id).ok_or_else(unknown)?;
    require!(
        request.param("s") == Some(signature(id)),
        "InvalidAsyncOperationSignature",
        "The operation's URL was changed."
    );
    if request.segments.iter().any(|part| part == "operations") {
        let mut status = json!({"name": id, "status": "Succeeded"});
        if !operation.done {
            status.set("status", "InProgress");
            return Ok(paced(world, Reply::json(200, &status)));
        }
        if let Some(error) = operation.failure() {
            status.set("status", "Failed");
            status.set("error", json!(error));
        }
        return Ok(Reply::json(200, &status));
    }
    if !operation.done {
        let same = format!("{}{}?{}", request.origin, request.path, request.query);
        return Ok(paced(world, Reply::empty(202).header("location", same)));
    }
    if let Some(error) = operation.failure() {
        return Err(Refusal::bad(&error.code, &error.message));
    }
    Ok(match world.store.get(&operation.target) {
        Some(record) if operation.about.has("creates") => Reply::json(200, record),
        _ => Reply::empty(200),
    })
}

pub fn finish(store: &mut Store, operation: &Operation) {
    let (key, failed) = (&operation.target, operation.error.is_some());
    if operation.deletes && !failed {
        return resource::remove(store, key);
    }
    let created = operation.about.at("creates");
    let parent = Id::parse(created.text("id")).and_then(|id| id.parent());
    if parent.is_some_and(|parent| resource::lookup(store, &parent).is_some()) {
        resource::save(store, key, created.clone());
    }
    if !operation.about.has("action") {
        store.update(key, |record| match failed {
            true => shape::stamp(record, "Failed"),
            false if record.text("properties.provisioningState") == "Succeeded" => {}
            false => shape::stamp(record, "Succeeded"),
        });
    }
}
