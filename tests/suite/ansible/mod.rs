//! Ansible task files.

mod collection;
mod conversion;
mod differential;
mod keywords;
mod modules;
mod refusals;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Outcome, Rig};

/// Makes the resource group `shop`.
const GROUP: &str = "
- geekq.azbare.resource: {group: shop, path: '', definition: {location: westeurope}}
";

/// The real `ansible-playbook` that lies beside this Python.
fn ansible_playbook(rig: &Rig, python: &str) -> Command {
    let mut command = rig.program(Path::new(python).with_file_name("ansible-playbook"));
    command
        .env("LC_ALL", "C.UTF-8")
        .env("ANSIBLE_PIPELINING", "true")
        .env("ANSIBLE_PYTHON_INTERPRETER", python);
    command
}

/// The action of each entry of the report, with spaces between.
fn actions(outcome: &Outcome) -> String {
    let resources = outcome.resources();
    let actions = resources
        .iter()
        .map(|entry| entry["action"].as_str().unwrap());
    actions.collect::<Vec<_>>().join(" ")
}

/// What each `debug` said.
fn messages(outcome: &Outcome) -> Value {
    let debugs = outcome
        .resources()
        .into_iter()
        .filter(|entry| entry["kind"] == "debug");
    debugs
        .map(|entry| entry["response"]["msg"].clone())
        .collect()
}

/// The sandbox's firewall of that name; null if there is none.
fn firewall(rig: &Rig, cloud: &str, name: &str) -> Value {
    let all = rig.sandbox().firewalls();
    let found = all[cloud]
        .as_array()
        .unwrap()
        .iter()
        .find(|firewall| firewall["name"] == name);
    found.cloned().unwrap_or_default()
}
