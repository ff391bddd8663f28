//! Azure Resource Manager.

mod actions;
mod catalog;
mod embedded;
mod id;
mod lists;
mod network;
mod nsg;
mod operation;
mod references;
mod resource;
mod shape;

use serde_json::{Value, json};

use super::conditions::Cloud;
use super::faults::{Bucket, Refill};
use super::json::Json;
use super::operations::Operation;
use super::stamps;
use super::store::Store;
use super::wire::{
    Call, FOREIGN_VALUE, ForeignChange, Outcome, Provider, Refusal, Reply, Request, require,
};
use super::world::World;
use id::Id;

const TENANT: &str = "11111111-1111-1111-1111-111111111111";

pub struct Azure;

impl Provider for Azure {
    fn classify(&self, request: &Request) -> Call {
        let last = request.segments.last().map(|last| last.to_lowercase());
        let only_reads =
            last.is_some_and(|last| last.starts_with("list") || last.starts_with("get"));
        Call {
            action: String::new(),
            write: match request.method.as_str() {
                "GET" | "HEAD" => false,
                "POST" => !only_reads,
                _ => true,
            },
            poll: operation::polled(request).is_some(),
            counted_as: (request.method == "POST").then(|| request.path.clone()),
        }
    }

    fn handle(&self, world: &mut World, request: &Request) -> Outcome {
        let reply = route(world, request)?;
        Ok(reply.header("x-ms-correlation-request-id", stamps::guid()))
    }

    fn refuse(&self, request: &Request, refusal: &Refusal) -> Reply {
        let mut error = json!({"code": refusal.code, "message": refusal.message});
        if let Some(code) = refusal.detail {
            error.push("details", json!({"code": code, "message": refusal.message}));
        }
        // AKS sends its own errors without the envelope.
        let bare = refusal.code == "NotFound" && request.path.contains("/agentPools/");
        let body = if bare { error } else { json!({"error": error}) };
        let reply = Reply::json(refusal.status, &body)
            .header("x-ms-correlation-request-id", stamps::guid());
        match refusal.code.as_str() {
            "SubscriptionRequestsThrottled" => reply.header("retry-after", 1),
            _ => reply,
        }
    }

    fn finish(&self, store: &mut Store, operation: &Operation) {
        operation::finish(store, operation);
    }

    fn firewalls(&self, world: &World) -> Vec<Value> {
        let records = world.store.under("azure");
        records
            .filter(|(_, record)| record.text("type").eq_ignore_ascii_case(nsg::TYPE))
            .filter(|(key, _)| !world.operations.is_deleting(key))
            .map(|(_, record)| references::with_users(&world.store, record).into_owned())
            .collect()
    }

    fn bucket(&self, request: &Request, call: &Call) -> Option<Bucket> {
        let (header, size, rate) = match request.method.as_str() {
            "DELETE" => ("x-ms-ratelimit-remaining-subscription-deletes", 200.0, 10.0),
            _ if call.write => ("x-ms-ratelimit-remaining-subscription-writes", 200.0, 10.0),
            _ => ("x-ms-ratelimit-remaining-subscription-reads", 250.0, 25.0),
        };
        Some(Bucket {
            name: format!("{header}/{}", request.segments.get(1)?),
            size,
            refill: Refill::PerSecond(rate),
            header: Some(header),
        })
    }

    fn throttled(&self, _: &Request) -> Refusal {
        let message = "Number of requests for the subscription exceeded the limit. Please try again after '1' seconds.";
        Refusal::new(429, "SubscriptionRequestsThrottled", message)
    }

    fn expired(&self, _: &Request) -> Refusal {
        Refusal::new(
            401,
            "ExpiredAuthenticationToken",
            "The access token has expired.",
        )
    }

    fn internal_error(&self, _: &Request) -> &'static str {
        "InternalServerError"
    }

    fn interfere(&self, store: &mut Store, request: &Request, key: &str) -> Option<ForeignChange> {
        let id = Id::new(&request.segments).filter(|_| request.method != "DELETE")?;
        let resource = embedded::holder(&id).key();
        let mut record = store
            .get(&resource)
            .filter(|record| record.has("location"))?
            .clone();
        record.set(&format!("tags.{key}"), FOREIGN_VALUE);
        shape::renew_etag(&mut record);
        let guarded = record.has("etag");
        store.put(&resource, record);
        Some(ForeignChange {
            cloud: Cloud::Azure,
            resource,
            field: "tags",
            key: key.to_owned(),
            value: FOREIGN_VALUE,
            guarded,
        })
    }
}

fn route(world: &mut World, request: &Request) -> Outcome {
    admit(request)?;
    if let Some(id) = operation::polled(request) {
        return operation::poll(world, request, id);
    }
    let lower: Vec<String> = request
        .segments
        .iter()
        .map(|part| part.to_lowercase())
        .collect();
    let lower: Vec<&str> = lower.iter().map(String::as_str).collect();
    let method = request.method.as_str();
    if let Some(answer) = catalog::answer(method, &lower) {
        return answer;
    }
    let unknown = || {
        let message = format!("No route answers {method} {}.", request.path);
        Refusal::new(404, "InvalidResourceType", message)
    };
    if let Some(id) = Id::new(&request.segments) {
        return match method {
            "GET" => resource::get(world, &id),
            "HEAD" => resource::get(world, &id).map(|_| Reply::empty(204)),
            "PUT" | "PATCH" if !id.is_subscription() => resource::write(world, request, &id),
            "DELETE" if !id.is_subscription() => resource::delete(world, request, &id),
            _ => Err(unknown()),
        };
    }
    let (last, owner) = request.segments.split_last().ok_or_else(unknown)?;
    match (method, Id::new(owner)) {
        ("GET", _) => lists::list(world, request),
        ("POST", Some(owner)) => actions::run(world, request, &owner, &last.to_lowercase()),
        _ => Err(unknown()),
    }
}

fn admit(request: &Request) -> Outcome<()> {
    if !request.has_bearer_token() {
        let message = "Authentication failed. The 'Authorization' header is missing.";
        return Err(Refusal::new(401, "AuthenticationFailed", message));
    }
    let version = request.param("api-version").unwrap_or_default();
    require!(
        !version.is_empty(),
        "MissingApiVersionParameter",
        "The api-version query parameter (?api-version=) is required for all requests."
    );
    let date: Vec<&str> = version.split('-').take(3).collect();
    require!(
        date.iter().map(|part| part.len()).eq([4, 2, 2]) && date.concat().parse::<u32>().is_ok(),
        "InvalidApiVersionParameter",
        "The api-version '{version}' is invalid. It must have the format 'yyyy-MM-dd'."
    );
    require!(
        !request
            .segments
            .iter()
            .any(|part| part.contains(['/', '\\', '#', '?', '|'])),
        "InvalidResourceName",
        "The path '{}' holds a character that no name may have.",
        request.path
    );
    match request.parts().as_slice() {
        [first, id, ..]
            if first.eq_ignore_ascii_case("subscriptions")
                && uuid::Uuid::try_parse(id).is_err() =>
        {
            let message = format!("The subscription '{id}' could not be found.");
            Err(Refusal::new(404, "SubscriptionNotFound", message))
        }
        _ => Ok(()),
    }
}
