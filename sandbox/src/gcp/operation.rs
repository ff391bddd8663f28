//! Compute operations.

use serde_json::{Value, json};

use super::compute::{LINKS, Place, key};
use crate::conditions::Cloud;
use crate::json::Json;
use crate::operations::Operation;
use crate::stamps;
use crate::wire::{Outcome, Refusal, Reply, Request};
use crate::world::World;

/// `user` is a resource that makes a delete fail, which only the operation tells.
pub fn start(
    world: &mut World,
    request: &Request,
    place: &Place,
    target: &Value,
    verb: &str,
    user: Option<String>,
) -> Reply {
    if world.doomed() {
        world.store.roll_back();
    }
    let about = json!({
        "token": request.param("requestId"),
        "scope": format!("{LINKS}projects/{}/{}", place.project, place.scope),
        "fields": {
            "kind": "compute#operation", "id": fastrand::u64(1 << 60..1 << 63).to_string(), "operationType": verb,
            "targetLink": target["selfLink"], "targetId": target["id"], "user": "user@example.com",
            "insertTime": stamps::now(), "startTime": stamps::now(), "region": target["region"], "zone": target["zone"],
        },
    });
    let mut operation =
        Operation::new(Cloud::Gcp, &key(&place.path()), about).deleting(verb == "delete");
    if let Some(user) = user {
        let kind = target.text("kind").trim_start_matches("compute#");
        let message = format!(
            "The {kind} resource '{}' is already being used by '{user}'",
            place.path()
        );
        operation = operation.failing("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", message);
    }
    describe(&world.start(operation))
}

/// The first answer to a request whose `requestId` has been seen.
pub fn repeated(world: &World, request: &Request) -> Option<Reply> {
    world
        .operations
        .with_token(&request.param("requestId")?)
        .map(describe)
}

pub fn poll(world: &World, place: &Place, name: &str) -> Outcome {
    let scope = format!("{LINKS}projects/{}/{}", place.project, place.scope);
    let found = world.operations.get(name.trim_start_matches("operation-"));
    let message = || format!("The resource '{}' was not found", place.path());
    let found = found.filter(|operation| operation.about.text("scope") == scope);
    found
        .map(describe)
        .ok_or_else(|| Refusal::new(404, "notFound", message()))
}

fn describe(operation: &Operation) -> Reply {
    let (mut body, about) = (operation.about.at("fields").clone(), &operation.about);
    let done = operation.done || operation.direct;
    body.set("name", format!("operation-{}", operation.id));
    body.set(
        "selfLink",
        format!(
            "{}/operations/operation-{}",
            about.text("scope"),
            operation.id
        ),
    );
    body.set("clientOperationId", about.at("token").clone());
    body.set("status", if done { "DONE" } else { "RUNNING" });
    body.set("progress", if done { 100 } else { 0 });
    body.set("endTime", done.then(stamps::now));
    if let Some(error) = operation.error.as_ref().filter(|_| done) {
        body.push("error.errors", json!(error));
        body.set("httpErrorStatusCode", 400);
        body.set("httpErrorMessage", "BAD REQUEST");
    }
    body.prune(&Value::is_null);
    Reply::json(200, &body)
}
