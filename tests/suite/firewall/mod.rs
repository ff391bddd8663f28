//! The traffic model, `azure.nsg` and `gcp.firewall`, as users meet them.

pub mod evaluate;
pub mod flows;
mod gce;
mod gce_order;
mod nsg;
mod properties;
mod recorded;
mod traffic;

use serde_json::{Value, json};

use crate::support::Rig;

const NSGS: &str = "/resourceGroups/shop/providers/Microsoft.Network/networkSecurityGroups";
const FIREWALLS: &str = "/compute/v1/projects/sandbox/global/firewalls";

/// A sandbox with the resource group `shop` and the empty network `lab`, which logs the firewalls after each write.
fn rig() -> Rig {
    let rig = Rig::with_conditions(conditions(json!({})));
    let group = json!({"location": "westeurope"});
    rig.sandbox()
        .azure("PUT", "/resourceGroups/shop", group)
        .ok();
    add_network(&rig, "lab");
    rig
}

fn conditions(mut more: Value) -> Value {
    more["snapshots"] = true.into();
    more["operation_ms"] = 0.into();
    more
}

fn add_network(rig: &Rig, name: &str) {
    let network = json!({"name": name, "autoCreateSubnetworks": false});
    let networks = "/compute/v1/projects/sandbox/global/networks";
    rig.sandbox().gcp("POST", networks, network).ok();
}

/// The NSG `web`, with each rule given as the inside of a flow map.
fn nsg(rules: &[&str]) -> String {
    let rules: Vec<String> = rules.iter().map(|rule| format!("{{{rule}}}")).collect();
    format!(
        "kind: azure.nsg\ngroup: shop\nname: web\nrules: [\n  {}]\n",
        rules.join(",\n  ")
    )
}

/// Rules of the network `lab`, each given as the inside of a flow map.
fn gce(rules: &[&str]) -> String {
    let document = |rule| format!("- {{kind: gcp.firewall, network: lab, {rule}}}\n");
    rules.iter().map(document).collect()
}

/// The lines of a diff that add or remove something.
fn changed_lines(resource: &Value) -> Vec<&str> {
    let lines = resource["diff"].as_str().unwrap().lines();
    lines
        .filter(|line| {
            line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---")
        })
        .collect()
}
