//! Google's three ways to report an error, and what each error means for the next step.

use http::Method;
use serde_json::Value;

use crate::error::{Cause, Error};
pub(super) use crate::http::json::text;
use crate::http::{Request, Response, json};

/// gRPC status codes by number, with the HTTP status of each.
const GRPC: &[(&str, u16)] = &[
    ("OK", 200),
    ("CANCELLED", 499),
    ("UNKNOWN", 500),
    ("INVALID_ARGUMENT", 400),
    ("DEADLINE_EXCEEDED", 504),
    ("NOT_FOUND", 404),
    ("ALREADY_EXISTS", 409),
    ("PERMISSION_DENIED", 403),
    ("RESOURCE_EXHAUSTED", 429),
    ("FAILED_PRECONDITION", 400),
    ("ABORTED", 409),
    ("OUT_OF_RANGE", 400),
    ("UNIMPLEMENTED", 501),
    ("INTERNAL", 500),
    ("UNAVAILABLE", 503),
    ("DATA_LOSS", 500),
    ("UNAUTHENTICATED", 401),
];
/// A 404 that no API gave: Google answers a path that none serves with a web page, and a gateway as it likes.
const NO_SUCH_PATH: &str = "NoSuchPath";
const DISABLED: &[&str] = &["accessNotConfigured", "SERVICE_DISABLED"];
const THROTTLED: &[&str] = &[
    "rateLimitExceeded",
    "userRateLimitExceeded",
    "RATE_LIMIT_EXCEEDED",
    "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED",
];
/// Codes of an operation that had no effect or lost a race, so that a new plan may work.
const STALE_CODES: &[&str] = &[
    "ALREADY_EXISTS",
    "RESOURCE_ALREADY_EXISTS",
    "ABORTED",
    "CONDITION_NOT_MET",
    "RESOURCE_NOT_READY",
    "RATE_LIMIT_EXCEEDED",
    "RESOURCE_OPERATION_RATE_EXCEEDED",
];

/// Turns a response that is not 2xx into an error.
pub(super) fn from_response(request: &Request, response: &Response) -> Error {
    let status = response.status;
    let body = response.json().unwrap_or_default();
    let error = &body["error"];
    // Compute gives `errors`, most other APIs `status`; `details` says more than either.
    let reasons: Vec<_> = texts(error, "errors", "reason")
        .chain(text(error, "status"))
        .chain(texts(error, "details", "reason"))
        .collect();
    let any = |known: &[&str]| reasons.iter().any(|reason| known.contains(reason));
    let message = match text(error, "message").or(error.as_str()) {
        Some(message) => message.to_owned(),
        None => format!("{request} failed without an explanation"),
    };
    let deleting = request.method == Method::DELETE;
    let cause = match status {
        401 => Cause::Expired,
        429 => Cause::Throttled,
        403 if any(THROTTLED) => Cause::Throttled,
        // A dependency of this document may be about to enable the API.
        403 if any(DISABLED) => Cause::Missing,
        400 if any(&["resourceNotReady"]) || is_passing(&message) => Cause::Busy,
        400 if any(&["FAILED_PRECONDITION"]) && message.contains("fingerprint") => Cause::Stale,
        409 if any(&["operationInProgress"]) => Cause::Busy,
        409 if any(&["ABORTED", "aborted"]) => Cause::Stale,
        // On a delete these two say "in use" or "not empty".
        409 | 412 if !deleting => Cause::Stale,
        408 | 500 | 502..=504 => Cause::Unsure,
        _ => Cause::Failed,
    };
    let is_foreign = status == 404 && error["code"] != 404;
    let hint = match status {
        _ if is_foreign => Some(
            "no Google API gave this answer; check the API, its version and the path, and any proxy",
        ),
        _ if any(DISABLED) => Some("enable the API with `gcloud services enable`, then run again"),
        403 | 409 if !deleting && request.url.path().contains("/storage/v1/b") => {
            Some("bucket names are global, so this one may belong to somebody else")
        }
        401 => {
            Some("log in again with `gcloud auth application-default login`, or renew the token")
        }
        300..=399 => Some("redirects are not followed, as they could carry the token elsewhere"),
        _ => None,
    };
    let code = is_foreign
        .then_some(NO_SUCH_PATH)
        .or(reasons.first().copied());
    let request_id = texts(error, "details", "requestId").next();
    let mut error = Error::new(cause, message).with_request_id(request_id);
    error.0.code = code.map(str::to_owned);
    error.0.hint = hint.map(str::to_owned);
    error.0.body = (!body.is_null()).then_some(body);
    error.with_status(status)
}

/// Whether a refusal only waits for other work, such as a peering or a route on the same network.
fn is_passing(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    message.contains("operation in progress")
        || message.contains("in progress") && message.contains("try again")
}

/// The API's own 404, which alone says that a resource does not exist.
pub(super) fn is_not_found(error: &Error) -> bool {
    error.status() == Some(404) && error.code() != NO_SUCH_PATH
}

/// The error of an operation that has ended, if it has one.
pub(super) fn from_operation(operation: &Value) -> Option<Error> {
    let error = &operation["error"];
    let number = error["code"].as_u64();
    if error.as_object()?.is_empty() || number == Some(0) {
        return None;
    }
    let grpc = number.and_then(|number| GRPC.get(usize::try_from(number).ok()?));
    let code = texts(error, "errors", "code")
        .next()
        .or(grpc.map(|(name, _)| *name))
        .unwrap_or("OperationFailed");
    let mut messages = Vec::from_iter(text(error, "message"));
    messages.extend(texts(error, "errors", "message"));
    if messages.is_empty() {
        messages.push("the operation failed");
    }
    let cause = if STALE_CODES.contains(&code) || messages.iter().any(|it| is_passing(it)) {
        Cause::Stale
    } else {
        Cause::Failed
    };
    let mut error = Error::new(cause, messages.join("; "))
        .with_code(code)
        .with_request_id(text(operation, "name"))
        .with_body(operation.clone());
    let status = operation.get("httpErrorStatusCode").and_then(Value::as_u64);
    error.0.status = status
        .and_then(|status| status.try_into().ok())
        .or(grpc.map(|(_, status)| *status));
    Some(error)
}

/// The text of `field` in each item of the array `list`.
fn texts<'a>(value: &'a Value, list: &str, field: &'a str) -> impl Iterator<Item = &'a str> {
    json::items(&value[list]).filter_map(move |item| text(item, field))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_answer_leads_to_the_right_next_step() {
        for (method, status, reason, cause) in [
            (Method::GET, 403, "rateLimitExceeded", Cause::Throttled),
            (Method::POST, 403, "quotaExceeded", Cause::Failed),
            (Method::GET, 403, "forbidden", Cause::Failed),
            (Method::POST, 400, "resourceNotReady", Cause::Busy),
            (Method::POST, 409, "alreadyExists", Cause::Stale),
            (Method::PATCH, 412, "conditionNotMet", Cause::Stale),
            (Method::DELETE, 412, "conditionNotMet", Cause::Failed),
            (Method::DELETE, 409, "conflict", Cause::Failed),
            (Method::DELETE, 409, "operationInProgress", Cause::Busy),
            (Method::POST, 503, "backendError", Cause::Unsure),
            (Method::GET, 401, "authError", Cause::Expired),
        ] {
            let request = Request::new(method, "https://compute.googleapis.com/x".parse().unwrap());
            let body = json!({"error": {"message": "why", "errors": [{"reason": reason}]}});
            let response = Response {
                status,
                headers: http::HeaderMap::new(),
                body: body.to_string().into_bytes(),
            };
            let error = from_response(&request, &response);
            assert_eq!((error.cause(), error.code()), (cause, reason), "{request}");
        }
    }
}
