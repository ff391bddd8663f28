//! AWS's four error envelopes, and what each code means for a retry.

use serde_json::{Value, json};

use super::xml::Element;
use crate::error::{Cause, Error};
use crate::http::{Request, Response};

pub(super) const BUCKET_REGION: &str = "x-amz-bucket-region";

#[derive(Default)]
struct Envelope {
    code: Option<String>,
    message: Option<String>,
    request_id: Option<String>,
}

pub(super) fn from_response(request: &Request, response: &Response) -> Error {
    let envelope = from_xml(&response.body)
        .or_else(|| from_json(&response.body))
        .unwrap_or_default();
    let code = envelope.code.as_deref().map(bare_code).unwrap_or_default();
    let message = match (envelope.message, &request.label) {
        (Some(message), Some(action)) => format!("{action}: {message}"),
        (Some(message), None) => message,
        (None, _) => format!("{request} failed"),
    };
    let request_id = (envelope.request_id.as_deref())
        .or_else(|| response.header("x-amzn-requestid"))
        .or_else(|| response.header("x-amz-request-id"));
    let mut error = Error::new(cause(code, response.status), message).with_request_id(request_id);
    error.0.code = (!code.is_empty()).then(|| code.to_owned());
    error.0.hint = hint(code).map(str::to_owned);
    // The answer to a HEAD has no body, so only headers tell a bucket's region, and that it was S3 that answered.
    let (region, id) = (
        response.header(BUCKET_REGION),
        response.header("x-amz-request-id"),
    );
    error.0.body = region
        .or(id)
        .map(|_| json!({"Region": region, "RequestId": id}));
    error
}

/// Marks the codes which show that the plan was made from an old read.
pub(super) fn stale_on(codes: &[&str], error: Error) -> Error {
    match codes.contains(&error.code()) {
        true => error.because(Cause::Stale),
        false => error,
    }
}

fn from_xml(body: &[u8]) -> Option<Envelope> {
    let root = Element::parse(body).ok()?;
    // EC2, the other Query services, S3.
    let error = (root.get("Errors/Error"))
        .or_else(|| root.get("Error"))
        .unwrap_or(&root);
    let request_id = root.text_at("RequestID").or(root.text_at("RequestId"));
    Some(Envelope {
        code: Some(error.text_at("Code")?.to_owned()),
        message: error.text_at("Message").map(str::to_owned),
        request_id: request_id.map(str::to_owned),
    })
}

fn from_json(body: &[u8]) -> Option<Envelope> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let text = |names: [&str; 2]| {
        let value = names.iter().find_map(|name| body.get(name)?.as_str());
        value.map(str::to_owned)
    };
    Some(Envelope {
        code: text(["__type", "code"]),
        message: text(["Message", "message"]),
        request_id: None,
    })
}

/// Without a JSON service's namespace, or the `Client.` that EC2 sometimes puts first.
fn bare_code(code: &str) -> &str {
    let code = code.rsplit('#').next().unwrap_or(code).trim();
    code.strip_prefix("Client.").unwrap_or(code)
}

/// The code comes first: EC2 throttles with 503, and Auto Scaling with 400. The codes are those of botocore's retries.
fn cause(code: &str, status: u16) -> Cause {
    match code {
        "RequestLimitExceeded"
        | "Throttling"
        | "ThrottlingException"
        | "RequestThrottled"
        | "RequestThrottledException"
        | "TooManyRequestsException"
        | "SlowDown" => Cause::Throttled,
        _ if status == 429 => Cause::Throttled,
        "RequestTimeout" | "PriorRequestNotComplete" | "ConcurrentOperationException" => {
            Cause::Busy
        }
        "ExpiredToken" | "ExpiredTokenException" | "RequestExpired" => Cause::Expired,
        _ if matches!(status, 408 | 500 | 502..=504) => Cause::Unsure,
        _ => Cause::Failed,
    }
}

fn hint(code: &str) -> Option<&'static str> {
    Some(match code {
        "AuthFailure"
        | "InvalidClientTokenId"
        | "InvalidAccessKeyId"
        | "UnrecognizedClientException"
        | "SignatureDoesNotMatch"
        | "InvalidSignatureException" => {
            "check the access key and its secret, this machine's clock, and that the account has the region enabled"
        }
        "ExpiredToken" | "ExpiredTokenException" | "RequestExpired" | "RequestTimeTooSkewed" => {
            "renew the credentials, and check this machine's clock"
        }
        "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => {
            "allow this action in the IAM policy of the user or role"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, body: &str) -> Error {
        let request = Request::new(http::Method::POST, "https://aws.test".parse().unwrap());
        let response = Response {
            status,
            headers: http::HeaderMap::new(),
            body: body.into(),
        };
        from_response(&request, &response)
    }

    #[test]
    fn all_four_envelopes_are_read() {
        for body in [
            "<Response><Errors><Error><Code>C</Code><Message>m</Message></Error></Errors></Response>",
            "<ErrorResponse><Error><Type>Sender</Type><Code>C</Code><Message>m</Message></Error></ErrorResponse>",
            "<Error><Code>C</Code><Message>m</Message></Error>",
            r#"{"__type":"com.amazon.x#C","message":"m"}"#,
        ] {
            assert_eq!(error(400, body).to_string(), "C: m");
        }
    }

    #[test]
    fn the_code_decides_before_the_status() {
        let throttled = "<Error><Code>RequestLimitExceeded</Code></Error>";
        assert_eq!(error(503, throttled).cause(), Cause::Throttled);
        assert_eq!(error(503, "<html>").cause(), Cause::Unsure);
        assert_eq!(error(404, "").cause(), Cause::Failed);
    }
}
