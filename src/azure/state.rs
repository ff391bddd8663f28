//! The words with which ARM says how an operation or a resource is doing.

use serde_json::Value;

/// Beyond `Succeeded`, states in which some resource types come to rest.
const AT_REST: &[&str] = &[
    "succeeded",
    "completed",
    "ready",
    "provisioned",
    "registered",
];

const RUNNING: &[&str] = &[
    "accepted",
    "created",
    "creating",
    "deleting",
    "inprogress",
    "migrating",
    "provisioning",
    "resolvingdns",
    "scaling",
    "starting",
    "stopping",
    "updating",
    "upgrading",
];

pub fn provisioning(resource: &Value) -> Option<&str> {
    resource["properties"]["provisioningState"]
        .as_str()
        .filter(|state| !state.is_empty())
}

pub fn has_succeeded(state: &str) -> bool {
    is_among(state, AT_REST)
}

pub fn has_failed(state: &str) -> bool {
    is_among(state, &["failed", "canceled", "cancelled"])
}

/// After our own write any unknown state counts as running. Before it, one must not hold up every run.
pub fn is_surely_running(state: &str) -> bool {
    is_among(state, RUNNING)
}

fn is_among(state: &str, states: &[&str]) -> bool {
    states.iter().any(|known| state.eq_ignore_ascii_case(known))
}
