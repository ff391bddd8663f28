//! Adjusts ARM documents on their way into and out of the merge.

use serde_json::{Map, Value};

use super::dialect::MASK;
use super::quirks::VALUELESS;

/// Fields of which ARM accepts only one at a time. For rules, see
/// AzureCR/azure-cli:src/azure-cli/azure/cli/command_modules/network/tests/latest/recordings/test_network_extended_nsg.yaml
const ALTERNATIVES: &[&[&str]] = &[
    &["sourcePortRange", "sourcePortRanges"],
    &["destinationPortRange", "destinationPortRanges"],
    &[
        "sourceAddressPrefix",
        "sourceAddressPrefixes",
        "sourceApplicationSecurityGroups",
    ],
    &[
        "destinationAddressPrefix",
        "destinationAddressPrefixes",
        "destinationApplicationSecurityGroups",
    ],
    &["addressPrefix", "addressPrefixes"],
];

/// A definition as ARM wants it.
pub fn written(resource_type: &str, definition: &Value) -> Value {
    let mut definition = definition.clone();
    if let Some(Value::Object(tags)) = definition.get_mut("tags") {
        tags.values_mut().for_each(quote);
    }
    let network = resource_type.starts_with("microsoft.network/");
    each_map(&mut definition, "", &mut |field, map| {
        // The az CLI adds this beside every id that it prints.
        let id = map.get("id").and_then(Value::as_str);
        if field != "tags" && id.is_some_and(|id| id.starts_with('/')) {
            map.shift_remove("resourceGroup");
        }
        if network && field == "properties" {
            for (key, value) in map.iter_mut() {
                if key.ends_with("PortRange") || key.ends_with("PortRanges") {
                    quote(value);
                }
            }
            clear_alternatives(map);
        }
    });
    definition
}

/// A live document with a mask wherever a secret was left out, so that the merge will not erase it.
pub fn live(resource_type: &str, mut live: Value) -> Value {
    for row in VALUELESS {
        if !resource_type.starts_with(row.namespace) {
            continue;
        }
        each_map(&mut live, "", &mut |field, item| {
            let is_set = |key| item.get(key).is_some_and(|it| !it.is_null() && it != "");
            // A plain value may be empty, but an empty link to a vault is no link.
            let is_plain =
                row.alternative == "value" && item.get("value").is_some_and(Value::is_string);
            let is_complete = is_plain || is_set(row.withheld) || is_set(row.alternative);
            if field == row.list && is_set("name") && !is_complete {
                item.insert(row.withheld.to_owned(), MASK.into());
            }
        });
    }
    live
}

/// Some types refuse an empty map of identities beside `SystemAssigned`.
pub fn drop_empty_identities(document: &mut Value) {
    if let Some(Value::Object(identity)) = document.get_mut("identity") {
        identity.retain(|key, value| {
            key != "userAssignedIdentities" || !value.as_object().is_some_and(Map::is_empty)
        });
    }
}

/// Visits every map with the name of the field that holds it, or holds its list.
fn each_map(value: &mut Value, field: &str, visit: &mut impl FnMut(&str, &mut Map<String, Value>)) {
    match value {
        Value::Object(map) => {
            visit(field, map);
            map.iter_mut()
                .for_each(|(key, value)| each_map(value, key, visit));
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| each_map(item, field, visit)),
        _ => {}
    }
}

fn quote(value: &mut Value) {
    match value {
        Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(quote),
        _ => {}
    }
}

/// Writing one alternative removes the live others, which the merge would keep.
fn clear_alternatives(properties: &mut Map<String, Value>) {
    let is_set = |value: &Value| {
        value.as_str().is_some_and(|text| !text.is_empty()) || value.get(0).is_some()
    };
    for fields in ALTERNATIVES {
        if fields
            .iter()
            .any(|field| properties.get(*field).is_some_and(is_set))
        {
            for field in *fields {
                properties.entry(*field).or_insert(Value::Null);
            }
        }
    }
}
