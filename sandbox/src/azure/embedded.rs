//! Children that live in a list of their parent, and also have an address of their own.

use serde_json::{Value, json};

use super::id::Id;
use crate::json::Json;

const AGENT_POOLS: &str = "properties.agentPoolProfiles";

/// The list that holds children of this type, which is in lower case.
pub fn list_of(kind: &str) -> Option<&'static str> {
    Some(match kind.strip_prefix("microsoft.")? {
        "network/networksecuritygroups/securityrules" => "properties.securityRules",
        "network/networksecuritygroups/defaultsecurityrules" => "properties.defaultSecurityRules",
        "network/virtualnetworks/subnets" => "properties.subnets",
        "network/virtualnetworks/virtualnetworkpeerings" => "properties.virtualNetworkPeerings",
        "network/routetables/routes" => "properties.routes",
        "network/loadbalancers/backendaddresspools" => "properties.backendAddressPools",
        "network/loadbalancers/inboundnatrules" => "properties.inboundNatRules",
        "network/networkinterfaces/ipconfigurations" => "properties.ipConfigurations",
        "containerservice/managedclusters/agentpools" => AGENT_POOLS,
        _ => return None,
    })
}

/// The resource whose record holds this one: its parent, or itself.
pub fn holder(id: &Id) -> Id {
    list_of(&id.kind())
        .and_then(|_| id.parent())
        .unwrap_or_else(|| id.clone())
}

/// The resource with this id, given the record of its [`holder`].
pub fn extract(record: &Value, id: &Id) -> Option<Value> {
    let Some(list) = list_of(&id.kind()) else {
        return Some(record.clone());
    };
    let item = record.list(list).iter().find(|item| is_named(item, id))?;
    Some(as_resource(record, list, item))
}

/// Agent pools are flat in their cluster, but have `properties` at their own address.
pub fn as_resource(parent: &Value, list: &str, item: &Value) -> Value {
    if list != AGENT_POOLS {
        return item.clone();
    }
    let (name, mut properties) = (item.text("name"), item.clone());
    properties.remove("name");
    json!({
        "id": format!("{}/agentPools/{name}", parent.text("id")),
        "name": name,
        "type": "Microsoft.ContainerService/managedClusters/agentPools",
        "properties": properties,
    })
}

/// The parent with this child replaced, added or, given `None`, removed.
pub fn splice(parent: &Value, list: &str, id: &Id, child: Option<Value>) -> Value {
    let mut items = parent.list(list).to_vec();
    let place = items.iter().position(|item| is_named(item, id));
    let old = place.map(|place| items.remove(place));
    if let Some(mut child) = child {
        if list == AGENT_POOLS {
            child = child.remove("properties");
        }
        child.set(
            "name",
            old.as_ref().map_or(id.name(), |old| old.text("name")),
        );
        items.insert(place.unwrap_or(items.len()), child);
    }
    let mut parent = parent.clone();
    parent.set(list, items);
    parent
}

fn is_named(item: &Value, id: &Id) -> bool {
    item.text("name").eq_ignore_ascii_case(id.name())
}
