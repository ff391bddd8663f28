//! `azure.resource`, and the commands that take an Azure id.

mod answers;
mod export;
mod merging;
mod operations;
mod order;
mod paths;
mod recorded;
mod respelling;
mod secrets;
mod types;

use serde_json::{Value, json};

use crate::support::{Answer, Mock, Rig, SUBSCRIPTION, Seen};

const GROUP: &str = "group: shop\npath: ''\ndefinition: {location: westeurope}\n";
const NET: &str = "/providers/Microsoft.Network/virtualNetworks/net";
const NSG: &str = "/providers/Microsoft.Network/networkSecurityGroups/web";
const CLUSTER: &str = "/providers/Microsoft.ContainerService/managedClusters/aks";
const STORE: &str = "/providers/Microsoft.Storage/storageAccounts/store";

/// The full id of a path in the group `shop`.
fn id(path: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/shop{path}")
}

/// A document for a path in the group `shop`; `keys` start on line 4.
fn document(path: &str, keys: &str) -> String {
    format!(
        "group: shop\npath: {}\napi_version: 2024-05-01\n{keys}\n",
        json!(path)
    )
}

/// A sandbox with the group `shop` and these resources in it.
fn shop(resources: &[(&str, Value)]) -> Rig {
    let rig = Rig::with_sandbox();
    for (path, body) in [("", json!({}))].iter().chain(resources) {
        let mut body = body.clone();
        body["location"] = json!("westeurope");
        rig.sandbox().azure("PUT", &id(path), body).ok();
    }
    rig
}

fn live(rig: &Rig, path: &str) -> Value {
    rig.sandbox()
        .azure("GET", &id(path), Value::Null)
        .ok()
        .json()
}

fn network(subnets: Value) -> Value {
    json!({"properties": {"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}, "subnets": subnets}})
}

fn subnet(name: &str, third: u8) -> Value {
    json!({"name": name, "properties": {"addressPrefix": format!("10.0.{third}.0/24")}})
}

fn refusal(status: u16, code: &str) -> Answer {
    Answer::json(
        status,
        json!({"error": {"code": code, "message": format!("about {code}")}}),
    )
}

fn not_found() -> Answer {
    refusal(404, "ResourceNotFound")
}

fn ok(body: Value) -> Answer {
    Answer::json(200, body)
}

fn scripted(answers: impl IntoIterator<Item = Answer>) -> (Mock, Rig) {
    let mock = Mock::scripted(answers);
    let rig = Rig::with_endpoint(mock.url());
    (mock, rig)
}

/// A server with one resource, which a PUT replaces and `on_read` may respell.
fn holding(mut resource: Value, on_read: fn(&mut Value)) -> (Mock, Rig) {
    let mock = Mock::start(move |request| {
        if request.method == "PUT" {
            resource = request.json();
        }
        let mut shown = resource.clone();
        on_read(&mut shown);
        ok(shown)
    });
    let rig = Rig::with_endpoint(mock.url());
    (mock, rig)
}

fn sent(mock: &Mock, method: &str) -> Vec<Seen> {
    mock.requests()
        .into_iter()
        .filter(|request| request.method == method)
        .collect()
}

fn methods(mock: &Mock) -> String {
    mock.requests()
        .iter()
        .map(|request| request.method.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The added and removed lines of the first resource's diff, without their indentation.
fn changed_lines(report: &Value) -> Vec<String> {
    let lines = report["resources"][0]["diff"]
        .as_str()
        .unwrap()
        .lines()
        .skip(2);
    let changed = lines.filter(|line| line.starts_with(['+', '-']));
    changed
        .map(|line| format!("{}{}", &line[..1], line[1..].trim()))
        .collect()
}
