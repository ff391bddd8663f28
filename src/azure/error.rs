//! ARM's error documents, and which of them are worth another try.

use http::Method;
use serde_json::Value;

use crate::error::{Cause, Error};
use crate::http::{Request, Response, json};

/// Codes that come with 404 although they say nothing about the resource.
const NOT_ABSENCE: &[&str] = &[
    "SubscriptionNotFound",
    "InvalidSubscriptionId",
    "InvalidResourceType",
    "InvalidResourceNamespace",
    "NoRegisteredProviderFound",
    "MissingSubscription",
    "MissingSubscriptionRegistration",
];

const IN_USE: &[&str] = &["NicInUse", "PublicIPAddressCannotBeDeleted"];
const MAX_DETAILS: usize = 10;

pub const IMMUTABLE: &str = "PropertyChangeNotAllowed";

/// Turns a response that is not 2xx into an error.
pub fn from_response(request: &Request, response: &Response) -> Error {
    let body = response.json().ok();
    let document = body.as_ref().unwrap_or(&Value::Null);
    let has = |code: &str| has_code(document, code);
    let conditional =
        request.headers.contains_key("if-match") || request.headers.contains_key("if-none-match");
    let cause = match response.status {
        401 if has("ExpiredAuthenticationToken") || has("InvalidAuthenticationToken") => {
            Cause::Expired
        }
        412 => Cause::Stale,
        // Without an etag condition, repeating the PUT would undo the other operation's write, so it is planned again.
        409 | 429 if is_locked(document) && request.method == Method::PUT && !conditional => {
            Cause::Stale
        }
        409 | 429 if is_locked(document) || has("RetryableError") => Cause::Busy,
        429 => Cause::Throttled,
        400 if has("PrincipalNotFound") => Cause::Busy,
        408 | 500 | 502 | 503 | 504 => Cause::Unsure,
        _ => Cause::Failed,
    };
    let fallback = match (response.status, &body) {
        (300..400, _) => format!("{request} was redirected, and redirects are not followed"),
        (_, None) => format!("{request} failed, and the answer is not from Azure's API"),
        _ => format!("{request} failed"),
    };
    let mut error = describe(document, fallback, response).because(cause);
    error.0.body = body;
    error
}

/// The error of an operation that ended in `state`. `document` is its status document or the resource.
pub fn failed_operation(state: &str, document: &Value, response: &Response) -> Error {
    let holder = [document, &document["properties"]]
        .into_iter()
        .find(|holder| holder["error"].is_object())
        .unwrap_or(&Value::Null);
    let mut error = describe(holder, format!("the operation ended {state}"), response);
    if error.code().is_empty() {
        error = error.with_code(state);
    }
    let superseded = [
        "PreconditionFailed",
        "CanceledAndSupersededDueToAnotherOperation",
        "RetryableError",
    ];
    if is_locked(holder) || superseded.iter().any(|code| has_code(holder, code)) {
        error = error.because(Cause::Stale);
    }
    error
}

/// Whether the resource, its parent or its group does not exist. A 404 page from a proxy proves nothing.
pub fn is_absent(error: &Error) -> bool {
    error.status() == Some(404) && error.0.body.is_some() && !NOT_ABSENCE.contains(&error.code())
}

/// A delete that was refused because something still refers to the resource.
pub fn is_in_use(error: &Error) -> bool {
    error.code().starts_with("InUse") || IN_USE.contains(&error.code())
}

fn is_locked(document: &Value) -> bool {
    has_code(document, "AnotherOperationInProgress")
        || has_code(document, "RetryableErrorDueToAnotherOperation")
}

/// Providers differ in letter case, and in whether they wrap the error.
fn field<'a>(document: &'a Value, name: &str) -> &'a Value {
    let found = json::fields(document)
        .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null());
    found.map_or(&Value::Null, |(_, value)| value)
}

fn text(document: &Value, name: &str) -> Option<String> {
    match field(document, name) {
        Value::Null => None,
        Value::String(text) => (!text.is_empty()).then(|| text.clone()),
        other => Some(other.to_string()),
    }
}

/// The error and all its details, outermost first.
fn layers(document: &Value) -> Vec<&Value> {
    let inner = field(document, "error");
    let error = if inner.is_object() { inner } else { document };
    let details = json::items(field(error, "details")).flat_map(layers);
    std::iter::once(error).chain(details).collect()
}

fn has_code(document: &Value, code: &str) -> bool {
    layers(document)
        .iter()
        .any(|layer| text(layer, "code").is_some_and(|found| found.eq_ignore_ascii_case(code)))
}

fn describe(document: &Value, fallback: String, response: &Response) -> Error {
    let mut layers = layers(document).into_iter();
    let top = layers.next().unwrap_or(document);
    let mut message = text(top, "message").unwrap_or(fallback);
    if let Some(target) = text(top, "target").filter(|target| !message.contains(target)) {
        message += &format!(" (target: {target})");
    }
    for detail in layers.take(MAX_DETAILS) {
        let parts = ["code", "message"].map(|name| text(detail, name));
        let parts = Vec::from_iter(parts.into_iter().flatten());
        if parts.last().is_some_and(|last| !message.contains(last)) {
            message += &format!(" [{}]", parts.join(": "));
        }
    }
    let request_id = response
        .header("x-ms-correlation-request-id")
        .or(response.header("x-ms-request-id"));
    let mut error = Error::failed(message).with_request_id(request_id);
    if let Some(code) = text(top, "code") {
        error.0.hint = hint(&code).map(str::to_owned);
        error = error.with_code(code);
    }
    error
}

fn hint(code: &str) -> Option<&'static str> {
    Some(match code {
        "MissingSubscriptionRegistration" => {
            "enable the namespace: cloudbare post /subscriptions/SUBSCRIPTION/providers/NAMESPACE/register"
        }
        "NoRegisteredProviderFound" | "InvalidApiVersionParameter" => {
            "set `api_version`, and the location, to one that the message lists"
        }
        "AuthorizationFailed" => "give the signed-in identity a role that allows this action",
        "LinkedAuthorizationFailed" => {
            "an update sends back the resource's references, so it needs rights on those too"
        }
        "ScopeLocked" => "remove the management lock first",
        "ResourceGroupNotFound" => {
            "define the group too: a document with this `group` and `path: \"\"`"
        }
        "SubscriptionNotFound" => {
            "check `subscription_id`, --subscription and AZURE_SUBSCRIPTION_ID"
        }
        IMMUTABLE => "keep the live value, or allow delete and re-create with `replace: true`",
        _ => return None,
    })
}
