//! GKE clusters, and the project's services, of which GKE's must be enabled first. Their operations end at once.

use serde_json::{Value, json};

use super::aip::Target;
use super::message::{self, INVALID};
use super::{PROJECT_NUMBER, no_route};
use crate::json::{Json, entries};
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};

pub fn service(store: &mut Store, method: &str, target: &Target) -> Outcome<Value> {
    let ["projects", _, "services", name] = target.parts[..] else {
        return Err(no_route());
    };
    let parent = format!("projects/{PROJECT_NUMBER}");
    let with = |state| json!({"name": format!("{parent}/services/{name}"), "parent": parent, "state": state});
    let state = match (method, target.verb) {
        ("GET", None) => return Ok(target.find(store).unwrap_or_else(|_| with("DISABLED"))),
        ("POST", Some("enable")) => "ENABLED",
        ("POST", Some("disable")) => "DISABLED",
        _ => return Err(no_route()),
    };
    store.put(&target.key(), with(state));
    Ok(
        json!({"name": "operations/noop.DONE_OPERATION", "done": true, "response": {"service": with(state)}}),
    )
}

pub fn cluster(store: &mut Store, method: &str, target: &Target, body: &Value) -> Outcome<Value> {
    let [_, project, _, location, ..] = target.parts[..] else {
        return Err(no_route());
    };
    let service = store.get(&format!(
        "gcp/other/projects/{project}/services/container.googleapis.com"
    ));
    if service.is_none_or(|it| it["state"] != "ENABLED") && !store.contains(&target.key()) {
        let message = format!(
            "Kubernetes Engine API has not been used in project {project} before or it is disabled."
        );
        return Err(Refusal::new(403, "accessNotConfigured", message));
    }
    let mut key = target.key();
    let (operation, mut record) = match (method, target.verb, target.is_collection()) {
        ("POST", None, true) => {
            let mut record = message::read(&target.schema(), &body["cluster"], "cluster")?;
            require!(record.has("name"), INVALID, "Cluster.name is required.");
            key = format!("{key}/{}", record.text("name"));
            if store.contains(&key) {
                return Err(Refusal::new(409, "ALREADY_EXISTS", "Already exists."));
            }
            record.fill(&json!({
                "network": "default", "releaseChannel": {"channel": "REGULAR"}, "labelFingerprint": stamps::hex(8),
                "location": location, "status": "RUNNING", "endpoint": "192.0.2.1", "createTime": stamps::now(),
            }));
            ("CREATE_CLUSTER", record)
        }
        (_, _, true) => return Err(no_route()),
        ("GET", None, _) => return target.find(store),
        ("PUT", None, _) => (
            "UPDATE_CLUSTER",
            updated(target.find(store)?, &body["update"])?,
        ),
        ("POST", Some("setResourceLabels"), _) => {
            let mut record = target.find(store)?;
            require!(
                body["labelFingerprint"] == record["labelFingerprint"],
                "FAILED_PRECONDITION",
                "Labels could not be set due to fingerprint mismatch."
            );
            record.set("resourceLabels", body["resourceLabels"].clone());
            record.set("labelFingerprint", stamps::hex(8));
            ("SET_LABELS", record)
        }
        ("DELETE", None, _) => ("DELETE_CLUSTER", target.find(store)?),
        _ => return Err(no_route()),
    };
    record.set("etag", stamps::hex(32));
    match method {
        "DELETE" => store.remove_tree(&key),
        _ => store.put(&key, record),
    }
    Ok(
        json!({"name": format!("operation-{}", stamps::hex(8)), "operationType": operation, "status": "DONE"}),
    )
}

fn updated(mut record: Value, update: &Value) -> Outcome<Value> {
    if update.has("etag") && update["etag"] != record["etag"] {
        return Err(Refusal::new(
            409,
            "ABORTED",
            "The etag is not the current one.",
        ));
    }
    let desired = Vec::from_iter(entries(update).filter(|(key, _)| *key != "etag"));
    let (field, value) = match desired[..] {
        [(key, value)] if key == "desiredReleaseChannel" => ("releaseChannel", value),
        [(key, value)] if key == "desiredWorkloadIdentityConfig" => {
            ("workloadIdentityConfig", value)
        }
        _ => return Err(Refusal::bad(INVALID, "Exactly one field must be updated.")),
    };
    record.set(field, value.clone());
    Ok(record)
}
