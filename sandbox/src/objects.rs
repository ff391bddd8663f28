//! The objects of S3, Cloud Storage and Azure Blob Storage, with their conditional writes.
//!
//! Every bucket and container exists for them, so that files which name a real one work unchanged.

use quick_xml::escape::escape;
use serde_json::{Value, json};

use super::aws;
use super::conditions::Cloud;
use super::faults::{Bucket, Refill};
use super::json::Json;
use super::operations::Operation;
use super::stamps;
use super::store::Store;
use super::wire::{Call, ForeignChange, Outcome, Provider, Refusal, Reply, Request, require};
use super::world::World;

/// The first step of the blob service's paths.
pub const BLOBS: &str = "blob";

/// The object that a request is about.
pub struct Object {
    cloud: Cloud,
    /// A bucket, or `ACCOUNT/CONTAINER`.
    holder: String,
    name: String,
}

/// The key under which the objects of a bucket or container are kept.
pub fn folder(cloud: Cloud, holder: &str) -> String {
    let cloud = match cloud {
        Cloud::Azure => "azure",
        Cloud::Gcp => "gcp",
        Cloud::Aws => "aws",
    };
    format!("objects/{cloud}/{holder}")
}

impl Object {
    pub fn of(request: &Request) -> Option<Self> {
        let cloud = request.cloud();
        let (holder, name) = match (cloud, &request.parts()[..]) {
            (Cloud::Aws, [bucket, name @ ..]) if aws::is_s3(request) => {
                (bucket.to_string(), name.join("/"))
            }
            (Cloud::Azure, [BLOBS, account, container, name @ ..]) => {
                (format!("{account}/{container}"), name.join("/"))
            }
            (Cloud::Gcp, ["storage", "v1", "b", bucket, "o", name]) => {
                (bucket.to_string(), name.to_string())
            }
            (Cloud::Gcp, ["upload", "storage", "v1", "b", bucket, "o"]) => {
                (bucket.to_string(), request.param("name")?)
            }
            _ => return None,
        };
        (!name.is_empty()).then_some(Self {
            cloud,
            holder,
            name,
        })
    }

    fn key(&self) -> String {
        format!("{}/{}", folder(self.cloud, &self.holder), self.name)
    }

    fn admit(&self, request: &Request) -> Outcome<()> {
        if self.cloud != Cloud::Aws && !request.has_bearer_token() {
            return Err(self.expired(request));
        }
        if self.cloud == Cloud::Azure {
            let has = |name| request.header(name).is_some();
            require!(
                has("x-ms-version") && (request.method != "PUT" || has("x-ms-blob-type")),
                "MissingRequiredHeader",
                "An HTTP header that's mandatory for this request is not specified."
            );
        }
        Ok(())
    }

    fn missing(&self) -> Refusal {
        let Self { holder, name, .. } = self;
        match self.cloud {
            Cloud::Aws => Refusal::new(404, "NoSuchKey", "The specified key does not exist."),
            Cloud::Azure => Refusal::new(404, "BlobNotFound", "The specified blob does not exist."),
            Cloud::Gcp => Refusal::new(404, "notFound", format!("No such object: {holder}/{name}")),
        }
    }

    /// Holds a write to its condition. `live` is the object's version, if it exists.
    fn check(&self, request: &Request, live: Option<&str>) -> Outcome<()> {
        let (must_be_new, expected) = match (self.cloud, request.param("ifGenerationMatch")) {
            (Cloud::Gcp, Some(generation)) if generation == "0" => (true, None),
            (Cloud::Gcp, generation) => (false, generation),
            _ => (
                request.header("if-none-match") == Some("*"),
                request.header("if-match").map(str::to_owned),
            ),
        };
        let is_taken = must_be_new && live.is_some();
        let fits = |sent: &str| {
            live.is_some_and(|live| sent == "*" || sent.trim_matches('"') == live.trim_matches('"'))
        };
        if !is_taken && expected.as_deref().is_none_or(fits) {
            return Ok(());
        }
        let unmet = "At least one of the pre-conditions you specified did not hold.";
        Err(match self.cloud {
            Cloud::Aws if live.is_none() => self.missing(),
            Cloud::Aws => Refusal::new(412, "PreconditionFailed", unmet),
            Cloud::Azure if is_taken => Refusal::new(
                409,
                "BlobAlreadyExists",
                "The specified blob already exists.",
            ),
            Cloud::Azure => Refusal::new(412, "ConditionNotMet", unmet),
            Cloud::Gcp => Refusal::new(412, "conditionNotMet", unmet),
        })
    }

    fn next_version(&self, live: Option<&str>, body: &str) -> String {
        match self.cloud {
            // As in S3, equal bytes have an equal ETag.
            Cloud::Aws => format!("\"{}\"", stamps::guid_of(body).replace('-', "")),
            Cloud::Azure => format!("\"0x{}\"", stamps::hex(15).to_uppercase()),
            Cloud::Gcp => {
                let last: u64 = live.and_then(|it| it.parse().ok()).unwrap_or_default();
                let now = stamps::unix_ms() * 1000 + fastrand::u64(..1000);
                now.max(last.saturating_add(1)).to_string()
            }
        }
    }

    /// What Cloud Storage says about an object.
    fn metadata(&self, object: &Value) -> Reply {
        let size = object.text("body").len().to_string();
        let metadata = json!({"kind": "storage#object", "bucket": self.holder, "name": self.name, "generation": object["version"], "size": size});
        Reply::json(200, &metadata)
    }

    fn read(&self, request: &Request, object: &Value) -> Reply {
        let header = match self.cloud {
            Cloud::Gcp if !is_download(request) => return self.metadata(object),
            Cloud::Gcp => "x-goog-generation",
            Cloud::Aws | Cloud::Azure => "etag",
        };
        let body = object.text("body").to_owned();
        Reply::typed(200, "application/octet-stream", body).header(header, object.text("version"))
    }

    fn write(&self, store: &mut Store, request: &Request, live: Option<&str>) -> Outcome {
        self.check(request, live)?;
        let version = self.next_version(live, &request.body);
        let object = json!({"name": self.name, "version": version, "body": request.body});
        let reply = match self.cloud {
            Cloud::Aws => Reply::empty(200).header("etag", version),
            Cloud::Azure => Reply::empty(201).header("etag", version),
            Cloud::Gcp => self.metadata(&object),
        };
        store.put(&self.key(), object);
        Ok(reply)
    }

    fn delete(&self, store: &mut Store, request: &Request, live: Option<&str>) -> Outcome {
        match self.cloud {
            Cloud::Aws => {
                store.remove(&format!("{}/{}", aws::old_objects(&self.holder), self.name))
            }
            _ if live.is_none() => return Err(self.missing()),
            _ => {}
        }
        self.check(request, live)?;
        store.remove(&self.key());
        let is_azure = self.cloud == Cloud::Azure;
        Ok(Reply::empty(if is_azure { 202 } else { 204 }))
    }
}

fn is_download(request: &Request) -> bool {
    request.param("alt").as_deref() == Some("media")
}

impl Provider for Object {
    /// All three stores get S3's names for their actions, so that one scripted fault fits each.
    fn classify(&self, request: &Request) -> Call {
        let (action, write) = match request.method.as_str() {
            "GET" => ("GetObject", false),
            "HEAD" => ("HeadObject", false),
            "DELETE" => ("DeleteObject", true),
            _ => ("PutObject", true),
        };
        Call {
            action: action.to_owned(),
            write,
            ..Call::default()
        }
    }

    fn handle(&self, world: &mut World, request: &Request) -> Outcome {
        self.admit(request)?;
        let store = &mut world.store;
        if self.cloud == Cloud::Aws
            && let Some(redirect) = aws::redirect(store, request, &self.holder)
        {
            return Ok(redirect);
        }
        let object = store.get(&self.key()).cloned();
        let live = object.as_ref().map(|object| object.text("version"));
        let is_upload = request.path.starts_with("/upload/");
        match (request.method.as_str(), self.cloud) {
            ("GET" | "HEAD", _) => Ok(self.read(request, &object.ok_or_else(|| self.missing())?)),
            ("PUT", Cloud::Aws | Cloud::Azure) => self.write(store, request, live),
            ("POST", Cloud::Gcp) if is_upload => self.write(store, request, live),
            ("DELETE", _) => self.delete(store, request, live),
            (method, _) => {
                let message = format!("The sandbox does not serve {method} on an object.");
                Err(Refusal::new(501, "NotImplemented", message))
            }
        }
    }

    fn refuse(&self, request: &Request, refusal: &Refusal) -> Reply {
        let (status, code, message) = (refusal.status, &refusal.code, &refusal.message);
        match self.cloud {
            Cloud::Azure => {
                let id = stamps::guid();
                let body = format!(
                    "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?><Error><Code>{}</Code><Message>{}\nRequestId:{id}</Message></Error>",
                    escape(code),
                    escape(message)
                );
                Reply::typed(status, "application/xml", body)
                    .header("x-ms-error-code", code)
                    .header("x-ms-request-id", id)
            }
            Cloud::Gcp if is_download(request) => {
                Reply::typed(status, "text/html; charset=UTF-8", message.clone())
            }
            cloud => cloud.provider().refuse(request, refusal),
        }
    }

    fn finish(&self, _: &mut Store, _: &Operation) {}

    fn firewalls(&self, _: &World) -> Vec<Value> {
        Vec::new()
    }

    fn bucket(&self, _: &Request, call: &Call) -> Option<Bucket> {
        (self.cloud == Cloud::Gcp && call.write).then(|| Bucket {
            name: self.key(),
            size: 1.0,
            refill: Refill::PerSecond(1.0),
            header: None,
        })
    }

    fn throttled(&self, request: &Request) -> Refusal {
        match self.cloud {
            Cloud::Azure => Refusal::new(503, "ServerBusy", "The server is busy."),
            Cloud::Gcp => {
                let message = "The object exceeded the rate limit for object mutation operations.";
                Refusal::new(429, "rateLimitExceeded", message)
            }
            cloud => cloud.provider().throttled(request),
        }
    }

    fn expired(&self, request: &Request) -> Refusal {
        match self.cloud {
            Cloud::Azure => {
                let message = "Server failed to authenticate the request.";
                Refusal::new(401, "InvalidAuthenticationInfo", message)
            }
            cloud => cloud.provider().expired(request),
        }
    }

    fn internal_error(&self, request: &Request) -> &'static str {
        match self.cloud {
            Cloud::Azure => "InternalError",
            cloud => cloud.provider().internal_error(request),
        }
    }

    fn interfere(&self, _: &mut Store, _: &Request, _: &str) -> Option<ForeignChange> {
        None
    }
}
