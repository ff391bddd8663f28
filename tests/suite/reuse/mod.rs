//! `kind: variables` and `kind: module`.

mod commands;
mod mistakes;
mod values;

use serde_json::{Value, json};

use crate::support::{Outcome, Rig};

const GROUP: &str = "- {group: shop, path: '', definition: {location: westeurope}}\n";

/// With the module `app.yaml`: an identity that registers as `own`, and has the tag `note`.
fn rig() -> Rig {
    let rig = Rig::with_conditions(json!({"operation_ms": 0}));
    let defaults = "- {kind: variables, values: {note: none}}\n";
    let own = identity("{{ name }}", "note: '{{ note }}'", "register: own");
    rig.write("app.yaml", defaults.to_owned() + &own);
    rig
}

/// A managed identity in the group `shop`, whose `clientId` is known only after apply.
fn identity(name: &str, tags: &str, keys: &str) -> String {
    format!(
        "- {{group: shop, path: \"/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}\", \
         api_version: 2023-01-31, definition: {{location: westeurope, tags: {{{tags}}}}}, {keys}}}\n"
    )
}

fn app(keys: &str) -> String {
    format!("- {{kind: module, source: app.yaml, {keys}}}\n")
}

/// Null if there is no identity of that name.
fn live(rig: &Rig, name: &str) -> Value {
    let path = format!(
        "/resourceGroups/shop/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}?api-version=2023-01-31"
    );
    let found = rig.sandbox().azure("GET", &path, Value::Null).json();
    Some(found)
        .filter(|it| it["id"].is_string())
        .unwrap_or_default()
}

/// `NAME:ACTION` for each entry of the report.
fn actions(outcome: &Outcome) -> String {
    let entry = |it: &Value| format!("{}:{}", it["name"], it["action"]).replace('"', "");
    Vec::from_iter(outcome.resources().iter().map(entry)).join(" ")
}
