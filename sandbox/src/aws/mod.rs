//! AWS. The signature names the service and the region; the rest of it is not checked.

mod cloud_control;
mod ec2;
mod launch_configuration;
mod model;
mod patch;
mod query;
mod s3;
mod small_services;
mod types;
mod xml;

use serde_json::{Value, json};

use super::REGION;
use super::conditions::Cloud;
use super::faults::{Bucket, Refill};
use super::json::Json;
use super::operations::Operation;
use super::stamps;
use super::store::Store;
use super::wire::{Call, FOREIGN_VALUE, ForeignChange, Outcome, Provider, Refusal, Reply, Request};
use super::world::World;
use query::Query;
pub use s3::{old_objects, redirect};

const ACCOUNT: &str = "123456789012";

pub struct Aws;

/// The credential scope of a signature.
#[derive(Clone, Copy)]
struct Scope<'a> {
    region: &'a str,
    service: &'a str,
}

enum Protocol {
    Ec2,
    Query,
    Json,
    S3,
}

impl<'a> Scope<'a> {
    /// Empty for an unsigned request.
    fn of(request: &'a Request) -> Self {
        let mut parts = request
            .header("authorization")
            .unwrap_or_default()
            .split('/')
            .skip(2);
        Self {
            region: parts.next().unwrap_or_default(),
            service: parts.next().unwrap_or_default(),
        }
    }
}

fn protocol(request: &Request) -> Protocol {
    match Scope::of(request).service {
        "ec2" | "" => Protocol::Ec2,
        "s3" => Protocol::S3,
        _ if request.header("x-amz-target").is_some() => Protocol::Json,
        _ => Protocol::Query,
    }
}

pub fn is_s3(request: &Request) -> bool {
    matches!(protocol(request), Protocol::S3)
}

fn action(request: &Request) -> String {
    match protocol(request) {
        Protocol::S3 => s3::action(request),
        Protocol::Json => request
            .header("x-amz-target")
            .and_then(|target| target.rsplit('.').next())
            .unwrap_or_default()
            .to_owned(),
        Protocol::Ec2 | Protocol::Query => query::action(request),
    }
}

fn unknown_action(action: &str) -> Refusal {
    Refusal::bad(
        "InvalidAction",
        format!("The action {action} is not one that the sandbox serves."),
    )
}

impl Provider for Aws {
    fn classify(&self, request: &Request) -> Call {
        let action = action(request);
        let resource_service = [
            "ec2",
            "s3",
            "cloudcontrolapi",
            "cloudformation",
            "autoscaling",
        ]
        .contains(&Scope::of(request).service);
        Call {
            write: !["Describe", "Get", "List", "Head"]
                .iter()
                .any(|start| action.starts_with(start)),
            poll: action == "GetResourceRequestStatus",
            counted_as: (!resource_service).then(|| action.clone()),
            action,
        }
    }

    fn seed(&self, store: &mut Store, request: Option<&Request>) {
        let region = request.map(|request| Scope::of(request).region);
        ec2::seed(
            store,
            region.filter(|region| !region.is_empty()).unwrap_or(REGION),
        );
    }

    fn handle(&self, world: &mut World, request: &Request) -> Outcome {
        let Scope { region, service } = Scope::of(request);
        if region.is_empty() {
            return Err(Refusal::new(
                401,
                "AuthFailure",
                "AWS was not able to validate the provided access credentials",
            ));
        }
        let action = action(request);
        let reply = match protocol(request) {
            Protocol::S3 => s3::handle(world, request, region, &action)?,
            Protocol::Ec2 => xml::ec2_reply(
                &action,
                ec2::handle(world, region, &action, &Query::of(request))?,
            ),
            Protocol::Query => {
                let query = Query::of(request);
                let result = match service {
                    "autoscaling" => launch_configuration::handle(world, region, &action, &query)?,
                    "cloudformation" if action == "DescribeType" => {
                        types::describe(query.text("TypeName"))?
                    }
                    _ => small_services::query(world, Scope::of(request), &action, &query)?,
                };
                xml::query_reply(service, &action, result)
            }
            Protocol::Json => {
                let input = request.json("SerializationException")?;
                let output = match service {
                    "cloudcontrolapi" => cloud_control::handle(world, region, &action, &input)?,
                    _ => small_services::json(world, Scope::of(request), &action, &input)?,
                };
                Reply::typed(200, "application/x-amz-json-1.0", output.to_string())
            }
        };
        Ok(reply.header("x-amzn-requestid", stamps::guid()))
    }

    fn refuse(&self, request: &Request, refusal: &Refusal) -> Reply {
        let Refusal {
            status,
            code,
            message,
            ..
        } = refusal;
        let id = stamps::guid();
        let reply = match protocol(request) {
            Protocol::Ec2 => xml::reply(
                *status,
                "Response",
                "",
                &json!({"Errors": {"Error": {"Code": code, "Message": message}}, "RequestID": id}),
                "",
            ),
            Protocol::Query => {
                let side = if *status < 500 { "Sender" } else { "Receiver" };
                xml::reply(
                    *status,
                    "ErrorResponse",
                    "",
                    &json!({"Error": {"Type": side, "Code": code, "Message": message}, "RequestId": id}),
                    "",
                )
            }
            Protocol::S3 => xml::reply(
                *status,
                "Error",
                "",
                &json!({"Code": code, "Message": message, "RequestId": id, "HostId": "sandbox"}),
                "",
            ),
            Protocol::Json => {
                let body = json!({"__type": format!("com.amazonaws.{}#{code}", Scope::of(request).service), "Message": message});
                Reply::typed(*status, "application/x-amz-json-1.0", body.to_string())
            }
        };
        match protocol(request) {
            Protocol::S3 => reply.header("x-amz-request-id", id),
            _ => reply.header("x-amzn-requestid", id),
        }
    }

    fn finish(&self, store: &mut Store, operation: &Operation) {
        cloud_control::finish(store, operation);
    }

    fn firewalls(&self, world: &World) -> Vec<Value> {
        let records = world.store.under("aws");
        let groups = records.filter(|(key, _)| key.split('/').nth(2) == Some(ec2::GROUPS));
        groups.map(|(_, group)| group.clone()).collect()
    }

    fn bucket(&self, request: &Request, call: &Call) -> Option<Bucket> {
        let Scope {
            region,
            service: "ec2",
        } = Scope::of(request)
        else {
            return None;
        };
        let narrowed = ["Filter.", "GroupId.", "MaxResults="]
            .iter()
            .any(|name| request.body.contains(name));
        let (class, size, rate) = match call.action.as_str() {
            "CreateTags" | "DeleteTags" => ("", 100.0, 10.0),
            "DescribeSecurityGroups" if !narrowed => ("unfiltered", 50.0, 10.0),
            _ if call.write => ("", 50.0, 5.0),
            _ => ("", 100.0, 20.0),
        };
        Some(Bucket {
            name: format!("ec2/{region}/{}/{class}", call.action),
            size,
            refill: Refill::PerSecond(rate),
            header: None,
        })
    }

    fn throttled(&self, request: &Request) -> Refusal {
        match protocol(request) {
            Protocol::Ec2 => Refusal::new(503, "RequestLimitExceeded", "Request limit exceeded."),
            Protocol::Query => Refusal::bad("Throttling", "Rate exceeded"),
            Protocol::Json => Refusal::bad("ThrottlingException", "Rate exceeded"),
            Protocol::S3 => Refusal::new(503, "SlowDown", "Please reduce your request rate."),
        }
    }

    fn expired(&self, request: &Request) -> Refusal {
        let (status, code) = match protocol(request) {
            Protocol::Ec2 => (400, "RequestExpired"),
            Protocol::Query => (403, "ExpiredToken"),
            Protocol::Json => (400, "ExpiredTokenException"),
            Protocol::S3 => (400, "ExpiredToken"),
        };
        Refusal::new(
            status,
            code,
            "The security token included in the request is expired",
        )
    }

    fn internal_error(&self, request: &Request) -> &'static str {
        match protocol(request) {
            Protocol::Ec2 | Protocol::S3 => "InternalError",
            Protocol::Query | Protocol::Json => "InternalFailure",
        }
    }

    fn interfere(&self, store: &mut Store, request: &Request, key: &str) -> Option<ForeignChange> {
        let query = Query::of(request);
        let id = ["GroupId", "RouteTableId", "ResourceId.1"]
            .iter()
            .find_map(|name| query.get(name))?;
        let resource = ec2::key(Scope::of(request).region, id);
        store
            .get(&resource)
            .filter(|_| !action(request).starts_with("Delete"))?;
        store.update(&resource, |record| {
            record.set(&format!("tags.{key}"), FOREIGN_VALUE)
        });
        Some(ForeignChange {
            cloud: Cloud::Aws,
            resource,
            field: "tags",
            key: key.to_owned(),
            value: FOREIGN_VALUE,
            guarded: false,
        })
    }
}
