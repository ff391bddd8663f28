//! A `cloudbare sandbox` process: its controls, and raw calls that act as somebody else in the cloud.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

use super::mock::parameter;
use super::{Response, send};

pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
pub const PROJECT: &str = "sandbox";
pub const REGION: &str = "us-east-1";
pub const ACCOUNT: &str = "123456789012";
/// The default VPC has this id in every region.
pub const DEFAULT_VPC: &str = "vpc-0abc";

/// One line of the sandbox's request log.
#[derive(Debug, Clone, Deserialize)]
pub struct Logged {
    /// `azure`, `gcp` or `aws`.
    pub cloud: String,
    pub method: String,
    /// As sent, without the query.
    pub path: String,
    pub query: String,
    /// The AWS action; for S3, a name such as `PutBucketWebsite`. Empty on the other clouds.
    pub action: String,
    /// It may change something. `Describe…`, `listKeys` and `…/wait` do not.
    pub write: bool,
    /// It asked how an operation is going.
    pub poll: bool,
    /// 0 when no answer was sent.
    pub status: u16,
    pub body: String,
    pub if_match: Option<String>,
    /// The fault that struck it, `throttle` for a token bucket too.
    pub fault: Option<String>,
    /// With the `snapshots` condition, on writes: [`Sandbox::firewalls`] just afterwards.
    #[serde(default)]
    pub firewalls: Value,
}

impl Logged {
    /// The body as JSON; null when it is something else.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// A decoded parameter of the query or of a form body.
    pub fn param(&self, name: &str) -> Option<String> {
        parameter(&self.query, name).or_else(|| parameter(&self.body, name))
    }
}

/// Killed when dropped, if this process started it.
pub struct Sandbox {
    process: Option<Child>,
    url: String,
}

impl Sandbox {
    pub(super) fn start(command: &mut Command) -> (Self, Vec<(String, String)>) {
        let mut sandbox = Self::at("");
        let process = sandbox
            .process
            .insert(command.stdout(Stdio::piped()).spawn().unwrap());
        let lines = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .map(Result::unwrap);
        let variables: Vec<(String, String)> = lines
            .take_while(|line| !line.starts_with('#'))
            .map(|line| {
                let (name, value) = line.trim_start_matches("export ").split_once('=').unwrap();
                (name.to_owned(), value.trim_matches('\'').to_owned())
            })
            .collect();
        let endpoint = variables
            .iter()
            .find(|(name, _)| name == "AWS_ENDPOINT_URL");
        sandbox
            .url
            .clone_from(&endpoint.expect("the sandbox did not start").1);
        (sandbox, variables)
    }

    /// One that another process started.
    pub(super) fn at(url: &str) -> Self {
        Self {
            process: None,
            url: url.to_owned(),
        }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> &str {
        &self.url
    }

    #[track_caller]
    fn control(&self, method: &str, name: &str, body: &str) -> Value {
        send(method, &format!("{}/_sandbox/{name}", self.url), &[], body)
            .unwrap()
            .ok()
            .json()
    }

    /// Replaces all conditions, drops held requests and ends running operations.
    #[track_caller]
    pub fn set_conditions(&self, conditions: Value) {
        self.control("PUT", "conditions", &conditions.to_string());
    }

    /// The requests since the last take, oldest first. The raw calls below are not among them.
    pub fn take_requests(&self) -> Vec<Logged> {
        serde_json::from_value(self.control("DELETE", "requests", "")).unwrap()
    }

    /// The writes since the last take, which stay in the log.
    pub fn writes(&self) -> Vec<Logged> {
        let requests: Vec<Logged> =
            serde_json::from_value(self.control("GET", "requests", "")).unwrap();
        requests
            .into_iter()
            .filter(|request| request.write)
            .collect()
    }

    /// Takes the requests and keeps the writes, refused ones included.
    pub fn take_writes(&self) -> Vec<Logged> {
        self.take_requests()
            .into_iter()
            .filter(|request| request.write)
            .collect()
    }

    /// Every stored record by key, such as `azure/subscriptions/…`, `gcp/compute/projects/…` or `aws/REGION/…`.
    pub fn state(&self) -> Value {
        self.control("GET", "state", "")
    }

    /// `{"aws": [group], "azure": [NSG], "gcp": [rule or policy]}`. All but groups are as a GET gives them. A group is
    /// `{id, name, description, vpc, region, tags: {}, rules: [{id, egress, protocol, from, to, peer, description}]}`,
    /// where `peer` is a CIDR or an `sg-` or `pl-` id, and `from` and `to` are -1 for a protocol without ports.
    pub fn firewalls(&self) -> Value {
        self.control("GET", "firewalls", "")
    }

    /// `{"actions": {PATH: times it ran}, "foreign_changes": [{cloud, resource, field, key, value, guarded}]}`
    pub fn events(&self) -> Value {
        self.control("GET", "events", "")
    }

    /// Waits for the `hold` condition to catch a write. False if `client` exits first.
    pub fn wait_until_held(&self, client: &mut Child) -> bool {
        loop {
            if self.control("GET", "held", "") == json!(true) {
                return true;
            }
            if client.try_wait().unwrap().is_some() {
                return false;
            }
        }
    }

    /// Lets the held write go on.
    pub fn release(&self) {
        self.control("DELETE", "held", "");
    }

    /// A call that is not logged, meets none of the conditions, and whose operation ends at once.
    pub fn direct(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response {
        let headers = [headers, &[("x-sandbox-direct", "true")]].concat();
        send(method, &format!("{}{path}", self.url), &headers, body).unwrap()
    }

    /// A direct ARM call. `path` is a full id or starts at `/resourceGroups`; the api-version may be left out.
    pub fn azure(&self, method: &str, path: &str, body: Value) -> Response {
        let scope = if path.starts_with("/subscriptions") {
            String::new()
        } else {
            format!("/subscriptions/{SUBSCRIPTION}")
        };
        let query = if path.contains('?') {
            ""
        } else {
            "?api-version=2024-05-01"
        };
        self.with_token(method, &format!("{scope}{path}{query}"), &body)
    }

    /// A direct Google call, with a path such as `/compute/v1/projects/sandbox/global/firewalls`.
    pub fn gcp(&self, method: &str, path: &str, body: Value) -> Response {
        self.with_token(method, path, &body)
    }

    fn with_token(&self, method: &str, path: &str, body: &Value) -> Response {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.direct(method, path, &[("authorization", "Bearer direct")], &body)
    }

    /// A direct EC2 call in [`REGION`], with parameters under their wire names.
    pub fn ec2(&self, action: &str, parameters: &[(&str, &str)]) -> Response {
        self.aws_query(REGION, "ec2", action, parameters)
    }

    /// A direct call to a Query service, given by its signing name.
    pub fn aws_query(
        &self,
        region: &str,
        service: &str,
        action: &str,
        parameters: &[(&str, &str)],
    ) -> Response {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("Action", action).extend_pairs(parameters);
        self.direct(
            "POST",
            "/",
            &[("authorization", &credential(region, service))],
            &form.finish(),
        )
    }

    /// A direct call to a JSON service in [`REGION`], with a target such as `CloudApiService.GetResource`.
    pub fn aws_json(&self, service: &str, target: &str, body: Value) -> Response {
        let headers = [
            ("authorization", &*credential(REGION, service)),
            ("x-amz-target", target),
        ];
        self.direct("POST", "/", &headers, &body.to_string())
    }

    /// A direct S3 call in [`REGION`], with a path such as `/bucket?website` or `/bucket/object`.
    pub fn s3(&self, method: &str, path: &str, body: &str) -> Response {
        self.direct(
            method,
            path,
            &[("authorization", &credential(REGION, "s3"))],
            body,
        )
    }
}

/// The sandbox reads the region and service from a signature, and checks no more of it.
fn credential(region: &str, service: &str) -> String {
    format!("AWS4-HMAC-SHA256 Credential=DIRECT/20260101/{region}/{service}/aws4_request")
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            // An error only means that it has already ended.
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
