//! Variables, references and the order of documents.

mod failures;
mod order;
mod results;
mod variables;

use serde_json::Value;

use crate::support::{Logged, Rig};

const GROUP: &str = "group: shop\npath: ''\ndefinition: {location: westeurope}\n---\n";

/// A managed identity in the group `shop`. `keys` are further lines of the document.
fn identity(name: &str, tags: &str, keys: &str) -> String {
    format!(
        "group: shop\npath: \"/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}\"\n\
         api_version: 2023-01-31\ndefinition: {{location: westeurope, tags: {{{tags}}}}}\n{keys}\n---\n"
    )
}

const BUS: &str = "group: shop\npath: /providers/Microsoft.ServiceBus/namespaces/shop-bus\napi_version: 2024-01-01\n\
                   definition: {location: westeurope, sku: {name: Standard}}\n---\n";

fn bus_action(action: &str, keys: &str) -> String {
    format!(
        "group: shop\npath: /providers/Microsoft.ServiceBus/namespaces/shop-bus/authorizationRules/\
         RootManageSharedAccessKey/{action}\napi_version: 2024-01-01\nstate: special-post\n{keys}\n---\n"
    )
}

fn rig_with_group() -> Rig {
    let rig = Rig::with_sandbox();
    rig.apply(GROUP).exits(0);
    rig.sandbox().take_requests();
    rig
}

fn tags_of(rig: &Rig, name: &str) -> Value {
    let path = format!(
        "/resourceGroups/shop/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}?api-version=2023-01-31"
    );
    rig.sandbox().azure("GET", &path, Value::Null).json()["tags"].clone()
}

fn last_segments(requests: &[Logged]) -> Vec<&str> {
    requests
        .iter()
        .map(|request| request.path.rsplit('/').next().unwrap())
        .collect()
}

fn actions(report: &Value) -> Vec<&str> {
    report["resources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|resource| resource["action"].as_str().unwrap())
        .collect()
}
