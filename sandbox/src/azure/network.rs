//! What is particular to Microsoft.Network.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::id::Id;
use super::nsg;
use crate::json::{Json, repeated};
use crate::stamps;
use crate::wire::{Outcome, Refusal, require};

pub fn shape(id: &Id, record: &mut Value, live: Option<&Value>) -> Outcome<()> {
    let guid = live.map_or_else(
        || stamps::guid().into(),
        |live| live.at("properties.resourceGuid").clone(),
    );
    record.set("properties.resourceGuid", guid);
    let kind = id.kind();
    if kind.eq_ignore_ascii_case(nsg::TYPE) {
        require_name(id.name())?;
        nsg::shape(record, live)?;
    }
    match kind.trim_start_matches("microsoft.network/") {
        "virtualnetworks" => virtual_network(record, live)?,
        "applicationsecuritygroups" => {
            require_name(id.name())?;
            record.remove("properties.resourceGuid");
        }
        "routetables" => record.fill(&json!({"properties": {"routes": [], "disableBgpRoutePropagation": false}})),
        "publicipaddresses" => record.fill(&json!({"properties": {"publicIPAddressVersion": "IPv4", "idleTimeoutInMinutes": 4, "ipTags": []}})),
        _ => {}
    }
    name_children(record)
}

pub fn require_name(name: &str) -> Outcome<()> {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    require!(
        name.len() <= 80
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.ends_with(word)
            && name.chars().all(|c| word(c) || c == '.' || c == '-'),
        "InvalidResourceName",
        "Resource name {name} is invalid. The name can be up to 80 characters long. It must begin with a letter or digit, end with one or '_', and may contain these, '.' and '-'."
    );
    Ok(())
}

fn is_child(item: &Value) -> bool {
    item.has("name") && item.at("properties").is_object()
}

fn lists(record: &mut Value) -> impl Iterator<Item = (&String, &mut Vec<Value>)> {
    let properties = record.get_mut("properties").and_then(Value::as_object_mut);
    let entries = properties.into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name, value.as_array_mut()?)))
}

/// The embedded children, which share their parent's etag and state.
pub fn children(record: &mut Value) -> impl Iterator<Item = &mut Value> {
    let is_network = record
        .text("type")
        .to_lowercase()
        .starts_with("microsoft.network/");
    let items = lists(record).flat_map(|(_, items)| items);
    items.filter(move |item| is_network && is_child(item))
}

/// Gives each child its id and type, and puts the children in an order of the service's own.
fn name_children(record: &mut Value) -> Outcome<()> {
    let (id, kind) = (record.text("id").to_owned(), record.text("type").to_owned());
    for (list, items) in lists(record).filter(|(_, items)| items.iter().all(is_child)) {
        if let Some(name) = repeated(items.iter().map(|item| item.text("name").to_lowercase())) {
            let message =
                format!("The request has two child resources with the same name ({name}).");
            return Err(
                Refusal::bad("InvalidRequestFormat", message).detail("DuplicateResourceName")
            );
        }
        if list != "defaultSecurityRules" {
            items.sort_by_cached_key(|item| crc32fast::hash(item.text("name").as_bytes()));
        }
        for item in items {
            item.set("id", format!("{id}/{list}/{}", item.text("name")));
            item.set("type", format!("{kind}/{list}"));
        }
    }
    Ok(())
}

fn virtual_network(record: &mut Value, live: Option<&Value>) -> Outcome<()> {
    let peerings = live.map(|live| live.at("properties.virtualNetworkPeerings"));
    record.fill(&json!({"properties": {
        "subnets": [], "virtualNetworkPeerings": peerings.unwrap_or(&json!([])), "enableDdosProtection": false,
    }}));
    if record.has("properties.dhcpOptions") {
        record.fill(&json!({"properties": {"dhcpOptions": {"dnsServers": []}}}));
    }
    let space = prefixes(record.texts("properties.addressSpace.addressPrefixes"))?;
    let mut taken: Vec<IpNet> = Vec::new();
    for subnet in record.list_mut("properties.subnets") {
        let name = subnet.text("name");
        require_name(name)?;
        let mut written = subnet.texts("properties.addressPrefixes");
        written.extend(subnet.at("properties.addressPrefix").as_str());
        require!(
            !written.is_empty(),
            "NoAddressPrefixOrPoolProvided",
            "Subnet {name} must have an address prefix."
        );
        for prefix in prefixes(written)? {
            require!(
                space.is_empty() || space.iter().any(|range| range.contains(&prefix)),
                "NetcfgSubnetRangeOutsideVnet",
                "Subnet '{name}' is not valid because its IP address range is outside the IP address range of the virtual network."
            );
            require!(
                !taken
                    .iter()
                    .any(|other| other.contains(&prefix) || prefix.contains(other)),
                "NetcfgSubnetRangesOverlap",
                "Subnet '{name}' is not valid because its IP address range overlaps with that of an existing subnet."
            );
            taken.push(prefix);
        }
        subnet.fill(&json!({"properties": {
            "delegations": [], "privateEndpointNetworkPolicies": "Disabled", "privateLinkServiceNetworkPolicies": "Enabled",
        }}));
    }
    Ok(())
}

fn prefixes(written: Vec<&str>) -> Outcome<Vec<IpNet>> {
    let parse = |text: &str| {
        let prefix = text
            .parse::<IpNet>()
            .ok()
            .filter(|prefix| prefix.trunc() == *prefix);
        prefix.ok_or_else(|| {
            Refusal::bad(
                "InvalidCIDRNotation",
                format!("The address prefix {text} has an invalid CIDR notation."),
            )
        })
    };
    written.into_iter().map(parse).collect()
}
