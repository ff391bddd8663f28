//! Requests and replies, and what the server asks of each cloud.

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;

use super::conditions::Cloud;
use super::faults::Bucket;
use super::json::is_storable;
use super::objects::{self, Object};
use super::operations::Operation;
use super::store::Store;
use super::world::World;
use super::{aws, azure, gcp};

pub struct Request {
    pub method: String,
    /// As sent.
    pub path: String,
    pub query: String,
    /// The path's parts, decoded.
    pub segments: Vec<String>,
    pub headers: HeaderMap,
    pub body: String,
    /// The sandbox's own `http://127.0.0.1:PORT`.
    pub origin: String,
    /// The stored object that it is about, if any.
    pub object: Option<Object>,
}

impl Request {
    pub fn new(head: http::request::Parts, body: &[u8], origin: &str) -> Self {
        let path = head.uri.path();
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut request = Self {
            method: head.method.to_string(),
            path: path.to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            // ARM and Google read `groups/NAME/` as `groups/NAME`, so an empty name reaches the parent.
            segments: path
                .split('/')
                .filter(|part| !part.is_empty())
                .map(decode)
                .collect(),
            headers: head.headers,
            body: String::from_utf8_lossy(body).into_owned(),
            origin: origin.to_owned(),
            object: None,
        };
        request.object = Object::of(&request);
        request
    }

    pub fn provider(&self) -> &dyn Provider {
        match &self.object {
            Some(object) => object,
            None => self.cloud().provider(),
        }
    }

    pub fn cloud(&self) -> Cloud {
        let first = self.segments.first().map(|first| first.to_lowercase());
        let signed = self.header("authorization").unwrap_or_default();
        match first.as_deref() {
            _ if signed.starts_with("AWS4-") => Cloud::Aws,
            None => Cloud::Aws,
            Some("subscriptions" | "providers" | "tenants" | objects::BLOBS) => Cloud::Azure,
            Some(_) => Cloud::Gcp,
        }
    }

    pub fn parts(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn has_bearer_token(&self) -> bool {
        self.header("authorization")
            .is_some_and(|value| value.starts_with("Bearer "))
    }

    /// A decoded parameter of the query.
    pub fn param(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.query.as_bytes());
        let (_, value) = pairs.find(|(key, _)| key == name)?;
        Some(value.into_owned())
    }

    /// The body as a map, an empty one if there is no body. `code` is the cloud's word for anything else.
    pub fn json(&self, code: &str) -> Result<Value, Refusal> {
        let text = if self.body.is_empty() {
            "{}"
        } else {
            &self.body
        };
        match serde_json::from_str(text) {
            Ok(map @ Value::Object(_)) if is_storable(&map) => Ok(map),
            Ok(_) => Err("it is not an object, or is nested too deeply".to_owned()),
            Err(error) => Err(error.to_string()),
        }
        .map_err(|why| Refusal::bad(code, format!("The request content is not valid: {why}.")))
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: String::new(),
        }
    }

    pub fn typed(status: u16, content_type: &str, body: String) -> Self {
        Self {
            body,
            ..Self::empty(status)
        }
        .header("content-type", content_type)
    }

    pub fn json(status: u16, body: &impl Serialize) -> Self {
        let body = serde_json::to_string(body).unwrap_or_default();
        Self::typed(status, "application/json; charset=utf-8", body)
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// An error, before a cloud has put it in its own form.
#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
    /// The code of the inner error, where the cloud sends one.
    pub detail: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: code.to_owned(),
            message: message.into(),
            detail: None,
        }
    }

    pub fn bad(code: &str, message: impl Into<String>) -> Self {
        Self::new(400, code, message)
    }

    pub fn detail(self, code: &'static str) -> Self {
        Self {
            detail: Some(code),
            ..self
        }
    }
}

pub type Outcome<T = Reply> = Result<T, Refusal>;

/// Refuses with HTTP 400 unless the condition holds.
macro_rules! require {
    ($condition:expr, $code:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::wire::Refusal::bad($code, format!($($message)+)));
        }
    };
}
pub(super) use require;

/// What kind of request it is.
#[derive(Default)]
pub struct Call {
    /// The AWS action.
    pub action: String,
    pub write: bool,
    pub poll: bool,
    /// The name under which it is counted, if it is an action such as `regenerateKeys`.
    pub counted_as: Option<String>,
}

/// What the `concurrent_write` fault did.
#[derive(Serialize)]
pub struct ForeignChange {
    pub cloud: Cloud,
    /// The record's key.
    pub resource: String,
    /// The map that got a new entry: `tags` or `labels`.
    pub field: &'static str,
    pub key: String,
    pub value: &'static str,
    /// The API offers a way to notice the change before overwriting it.
    pub guarded: bool,
}

pub const FOREIGN_VALUE: &str = "somebody-else";

pub trait Provider: Sync {
    fn classify(&self, request: &Request) -> Call;
    /// Creates what the request's project or region, or else the default one, holds from the start.
    fn seed(&self, _store: &mut Store, _request: Option<&Request>) {}
    /// What it changes in the store is undone if it refuses.
    fn handle(&self, world: &mut World, request: &Request) -> Outcome;
    fn refuse(&self, request: &Request, refusal: &Refusal) -> Reply;
    /// Makes the changes that wait for the end of an operation.
    fn finish(&self, store: &mut Store, operation: &Operation);
    fn firewalls(&self, world: &World) -> Vec<Value>;

    fn bucket(&self, request: &Request, call: &Call) -> Option<Bucket>;
    fn throttled(&self, request: &Request) -> Refusal;
    fn expired(&self, request: &Request) -> Refusal;
    /// The code of an HTTP 500.
    fn internal_error(&self, request: &Request) -> &'static str;
    /// Adds a tag or label to what this write is about to change, if that exists and can hold one.
    fn interfere(&self, store: &mut Store, request: &Request, key: &str) -> Option<ForeignChange>;
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Azure, Self::Gcp, Self::Aws];

    pub fn provider(self) -> &'static dyn Provider {
        match self {
            Self::Azure => &azure::Azure,
            Self::Gcp => &gcp::Gcp,
            Self::Aws => &aws::Aws,
        }
    }
}
