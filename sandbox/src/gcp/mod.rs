//! Google Cloud. All its APIs share one origin, so the path tells them apart.

mod aip;
mod compute;
mod discovery;
mod filter;
mod firewall;
mod firewall_policy;
mod gke;
mod iam;
mod message;
mod network;
mod operation;
mod services;
mod storage;

use serde_json::{Value, json};

use super::PROJECT;
use super::conditions::Cloud;
use super::faults::{Bucket, Refill};
use super::json::Json;
use super::operations::Operation;
use super::stamps;
use super::store::Store;
use super::wire::{Call, FOREIGN_VALUE, ForeignChange, Outcome, Provider, Refusal, Reply, Request};
use super::world::World;

const PROJECT_NUMBER: &str = "123456789";

pub struct Gcp;

impl Provider for Gcp {
    fn classify(&self, request: &Request) -> Call {
        let parts = request.parts();
        let poll = matches!(
            parts[..],
            [.., "operations", _] | [.., "operations", _, "wait"]
        );
        let action = match parts[..] {
            _ if request.method != "POST" || poll => None,
            ["compute", ..] => compute::Place::of(request).and_then(|place| place.verb),
            [.., last] => last.split_once(':').map(|(_, verb)| verb),
            [] => None,
        };
        let only_reads = action.is_some_and(|verb| {
            ["get", "list", "test"]
                .iter()
                .any(|start| verb.starts_with(start))
        });
        Call {
            action: String::new(),
            write: !(request.method == "GET" || poll || only_reads),
            poll,
            counted_as: action.map(|_| request.path.clone()),
        }
    }

    fn seed(&self, store: &mut Store, request: Option<&Request>) {
        let place = request.and_then(compute::Place::of);
        network::seed(store, place.map_or(PROJECT, |place| place.project));
    }

    fn handle(&self, world: &mut World, request: &Request) -> Outcome {
        if let Some(document) = discovery::answer(request) {
            return document;
        }
        if !request.has_bearer_token() {
            return Err(Refusal::new(
                401,
                "UNAUTHENTICATED",
                "Request is missing required authentication credential.",
            ));
        }
        if let Some(answer) = iam::answer(&mut world.store, request) {
            return answer;
        }
        match request.parts()[..] {
            ["compute", ..] => compute::handle(world, request),
            ["storage", "v1", "b", ..] => storage::handle(world, request),
            _ => aip::handle(world, request),
        }
    }

    /// A code in capitals is a gRPC status; any other is the `reason` of the older APIs.
    fn refuse(&self, _: &Request, refusal: &Refusal) -> Reply {
        let Refusal {
            status,
            code,
            message,
            ..
        } = refusal;
        if code == NO_ROUTE {
            let page = "<!DOCTYPE html><title>Error 404 (Not Found)</title><p>The sandbox does not serve this URL.";
            return Reply::typed(404, "text/html; charset=UTF-8", page.to_owned());
        }
        let mut error = json!({"code": status, "message": message});
        match code.contains(char::is_lowercase) {
            true => error.push(
                "errors",
                json!({"message": message, "domain": "global", "reason": code}),
            ),
            false => error.set("status", code.as_str()),
        }
        Reply::json(*status, &json!({"error": error}))
    }

    fn finish(&self, store: &mut Store, operation: &Operation) {
        match operation.target.starts_with("gcp/compute/") {
            true => compute::finish(store, operation),
            false => aip::finish(store, operation),
        }
    }

    fn firewalls(&self, world: &World) -> Vec<Value> {
        let records = world.store.under("gcp/compute");
        records
            .filter(|(key, record)| {
                ["compute#firewall", "compute#firewallPolicy"].contains(&record.text("kind"))
                    && !world.operations.is_deleting(key)
            })
            .map(|(_, record)| record.clone())
            .collect()
    }

    fn bucket(&self, request: &Request, call: &Call) -> Option<Bucket> {
        let place = compute::Place::of(request)?;
        Some(Bucket {
            name: format!("compute/{}/{}/{}", place.project, call.write, call.poll),
            size: 1500.0,
            refill: Refill::EachMinute,
            header: None,
        })
    }

    fn throttled(&self, request: &Request) -> Refusal {
        match request.path.starts_with("/compute/") {
            true => Refusal::new(403, "rateLimitExceeded", "Rate Limit Exceeded"),
            false => Refusal::new(
                429,
                "RESOURCE_EXHAUSTED",
                "Quota exceeded for requests per minute.",
            ),
        }
    }

    fn expired(&self, _: &Request) -> Refusal {
        Refusal::new(
            401,
            "UNAUTHENTICATED",
            "Request had invalid authentication credentials.",
        )
    }

    fn internal_error(&self, _: &Request) -> &'static str {
        "backendError"
    }

    fn interfere(&self, store: &mut Store, request: &Request, key: &str) -> Option<ForeignChange> {
        let resource = match request.parts()[..] {
            _ if request.method == "DELETE" => None,
            ["compute", ..] => compute::Place::of(request)?.key(),
            ["storage", "v1", "b", name] => Some(storage::key(name)),
            _ => aip::key_of(request),
        }?;
        let mut record = store.get(&resource)?.clone();
        if resource.starts_with("gcp/compute/") {
            record.get("labelFingerprint")?;
            record.set("labelFingerprint", stamps::fingerprint());
        } else if record.has("metageneration") {
            storage::next_generation(&mut record);
        } else if record.has("etag") {
            record.set("etag", aip::etag());
        }
        record.set(&format!("labels.{key}"), FOREIGN_VALUE);
        let guarded = record.has("labelFingerprint") || record.has("etag");
        store.put(&resource, record);
        Some(ForeignChange {
            cloud: Cloud::Gcp,
            resource,
            field: "labels",
            key: key.to_owned(),
            value: FOREIGN_VALUE,
            guarded,
        })
    }
}

const NO_ROUTE: &str = "NO_ROUTE";

/// Google's front end answers an unknown path or verb with a web page.
fn no_route() -> Refusal {
    Refusal::new(404, NO_ROUTE, "")
}

/// The id of the operation that a Compute `wait` blocks on.
pub fn awaited_operation(request: &Request) -> Option<&str> {
    match request.segments.as_slice() {
        [.., operations, name, wait] if operations == "operations" && wait == "wait" => {
            name.strip_prefix("operation-")
        }
        _ => None,
    }
}
