//! How a resource's policy is read and written: from its API's discovery document, or by convention.

use http::Method;
use serde_json::{Value, json};

use super::policy::{Policy, VERSION};
use crate::error::{Error, Result};
use crate::gcp::discovery::{Api, Operation};
use crate::gcp::{Call, Gcp, Link};

pub(super) const GET: &str = "getIamPolicy";
const SET: &str = "setIamPolicy";
const DOTTED: &str = "options.requestedPolicyVersion";
/// The same parameter in Compute, Cloud Storage and Deployment Manager.
const JOINED: &str = "optionsRequestedPolicyVersion";

pub(in crate::gcp) struct Methods {
    pub read: Call,
    /// It has no body yet. The error says that the API can only read the policy.
    write: Result<Call>,
    /// The request holds the policy under `policy`.
    is_wrapped: bool,
}

impl Methods {
    pub fn new(api: Option<&Api>, resource: &Link) -> Result<Self> {
        match api {
            Some(api) => Self::derived(api, resource),
            None => Self::conventional(resource),
        }
    }

    fn derived(api: &Api, resource: &Link) -> Result<Self> {
        let find = |name| {
            find(api, resource, name).ok_or_else(|| {
                let own = resource.api();
                Error::input(format!("the {own} API has no `{name}` at this path")).hint(
                    "end the path in the resource's name, or grant the role on what it lies in",
                )
            })
        };
        let has = |operation: &Operation, field| {
            let request = operation.request().and_then(|name| api.shape(name));
            request.is_some_and(|request| request.field(field).is_some())
        };
        let (get, link) = find(GET)?;
        let mut read = call(get.method(), link);
        match [DOTTED, JOINED].into_iter().find(|name| get.takes(name)) {
            Some(name) => read.link = read.link.with(name, &VERSION.to_string()),
            None if has(get, "options") => read.body = Some(options()),
            None => read.body = get.request().map(|_| json!({})),
        }
        let set = find(SET);
        Ok(Self {
            read,
            is_wrapped: set.as_ref().is_ok_and(|(set, _)| has(set, "policy")),
            write: set.map(|(set, link)| call(set.method(), link)),
        })
    }

    fn conventional(resource: &Link) -> Result<Self> {
        let verb = |name| resource.clone().calling(Some(name));
        let asking = |method, link: Link, name| call(method, link.with(name, &VERSION.to_string()));
        let post = |link| call(Method::POST, link);
        let (read, write) = match resource.api() {
            "storage" => (
                asking(Method::GET, resource.child("iam")?, JOINED),
                call(Method::PUT, resource.child("iam")?),
            ),
            "compute" | "deploymentmanager" => (
                asking(Method::GET, resource.child(GET)?, JOINED),
                post(resource.child(SET)?),
            ),
            "iam" if resource.collection() == "serviceAccounts" => {
                (asking(Method::POST, verb(GET), DOTTED), post(verb(SET)))
            }
            "bigquery"
            | "bigtableadmin"
            | "cloudresourcemanager"
            | "cloudtasks"
            | "iam"
            | "iap"
            | "spanner" => {
                let body = Some(options());
                let read = post(verb(GET));
                (Call { body, ..read }, post(verb(SET)))
            }
            _ => (asking(Method::GET, verb(GET), DOTTED), post(verb(SET))),
        };
        Ok(Self {
            read,
            is_wrapped: write.method == Method::POST,
            write: Ok(write),
        })
    }

    /// It sends no `updateMask`, so Google changes the bindings and nothing else.
    pub fn write(&self, policy: Value) -> Result<Call> {
        let body = Some(match self.is_wrapped {
            true => json!({"policy": policy}),
            false => policy,
        });
        self.write.clone().map(|call| Call { body, ..call })
    }

    pub(super) async fn fetch(&self, gcp: &Gcp) -> Result<Policy> {
        let Call {
            method, link, body, ..
        } = &self.read;
        let mut request = gcp.request(method.clone(), link, body.as_ref())?;
        // Google refuses a POST that does not say its length.
        if body.is_none() && *method == Method::POST {
            request.set_header("content-length", "0")?;
        }
        let answer = gcp.http.send(gcp, &request.repeatable(true)).await?;
        Policy::parse(answer.json()?)
    }
}

fn find<'a>(api: &'a Api, resource: &Link, name: &str) -> Option<(&'a Operation, Link)> {
    let custom = resource.clone().calling(Some(name));
    // The one method of Identity-Aware Proxy takes a name of any depth.
    if resource.api() == "iap" {
        let any = resource.root().child("any").ok()?.calling(Some(name));
        return Some((api.method_at(&any, name)?.0, custom));
    }
    let links = [Ok(custom), resource.child(name), resource.child("iam")];
    (links.into_iter().flatten()).find_map(|link| Some((api.method_at(&link, name)?.0, link)))
}

fn options() -> Value {
    json!({"options": {"requestedPolicyVersion": VERSION}})
}

fn call(method: Method, link: Link) -> Call {
    Call {
        method,
        link,
        body: None,
        retry_key: None,
        confidential: false,
    }
}
