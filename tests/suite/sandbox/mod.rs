//! The sandbox itself, driven over HTTP with no client of ours in between.

mod aws;
mod azure;
mod boto3;
mod conditions;
mod folder;
mod gcp;
mod odd_input;
mod recordings;

use serde_json::{Value, json};

use crate::support::{REGION, Response, Rig, SUBSCRIPTION, Sandbox, send};

const COMPUTE: &str = "/compute/v1/projects/sandbox";
/// Long enough that an operation ends only when the test replaces the conditions.
const FOREVER: u64 = 3_600_000;

/// Calls as a client makes them: logged, and under the conditions.
trait Client {
    fn try_call(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Value,
    ) -> reqwest::Result<Response>;
    fn signed(&self, service: &str, target: &str, body: &str) -> Response;

    /// `path` may be a link that the sandbox gave.
    fn call(&self, method: &str, path: &str, body: Value) -> Response {
        self.try_call(method, path, &[], body).unwrap()
    }

    fn get(&self, path: &str) -> Response {
        self.call("GET", path, Value::Null)
    }

    fn form(&self, body: &str) -> Response {
        self.signed("ec2", "", body)
    }
}

impl Client for Sandbox {
    fn try_call(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Value,
    ) -> reqwest::Result<Response> {
        let path = path
            .trim_start_matches(self.url())
            .trim_start_matches("https://www.googleapis.com");
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let headers = [headers, &[("authorization", "Bearer test")]].concat();
        send(method, &format!("{}{path}", self.url()), &headers, &body)
    }

    fn signed(&self, service: &str, target: &str, body: &str) -> Response {
        let signature =
            format!("AWS4-HMAC-SHA256 Credential=TEST/20260101/{REGION}/{service}/aws4_request");
        let headers = [
            ("authorization", signature.as_str()),
            ("x-amz-target", target),
        ];
        send(
            "POST",
            self.url(),
            &headers[..1 + usize::from(!target.is_empty())],
            body,
        )
        .unwrap()
    }
}

/// A sandbox that holds the resource group `shop`.
fn with_group(conditions: Value) -> Rig {
    let rig = Rig::with_conditions(conditions);
    rig.sandbox()
        .azure(
            "PUT",
            "/resourceGroups/shop",
            json!({"location": "westeurope"}),
        )
        .ok();
    rig
}

/// The id of a resource in `shop`, from what follows `Microsoft.`.
fn id(rest: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/shop/providers/Microsoft.{rest}")
}

fn arm(rest: &str) -> String {
    format!("{}?api-version=2024-05-01", id(rest))
}

/// The status and the error's code, in any cloud's form.
fn refusal(response: &Response) -> (u16, String) {
    if response.text.starts_with("<?xml") {
        return (response.status, response.xml("Code"));
    }
    let body = response.json();
    let places = [
        "/error/errors/0/reason",
        "/error/status",
        "/error/code",
        "/__type",
    ];
    let code = places
        .iter()
        .find_map(|place| body.pointer(place)?.as_str())
        .unwrap_or_default();
    (response.status, code.rsplit('#').next().unwrap().to_owned())
}

#[track_caller]
fn assert_refused(response: Response, status: u16, code: &str) {
    assert_eq!(
        refusal(&response),
        (status, code.to_owned()),
        "{}",
        response.text
    );
}
