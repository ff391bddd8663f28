//! A live resource as a document that `check` finds unchanged.

use serde_json::{Value, json};

use super::dialect::{Arm, Purpose};
use super::id::Id;
use super::types::Schema;
use super::{firewall, secrets};
use crate::context::Task;
use crate::engine::Exported;
use crate::error::Result;
use crate::export::{Definition, Exception, Field};
use crate::http::json;

/// Whether it is exported as `azure.nsg`, which needs no schema.
pub fn is_firewall(id: &Id) -> bool {
    id.resource_type() == "microsoft.network/networksecuritygroups"
}

pub fn document(
    id: &Id,
    api_version: &str,
    live: &Value,
    schema: Option<&Schema>,
    task: &Task,
) -> Result<Exported> {
    let document = match is_firewall(id) {
        true => firewall::export(live)?,
        false => raw(id, api_version, live, schema, task),
    };
    let kind = id
        .provider()
        .and_then(|(_, types)| types.last().copied())
        .unwrap_or("group");
    let exported = Exported::new(format!("{kind}-{}", id.name()), document);
    // A group's id is the start of every other, and nothing refers to it.
    Ok(exported.known_by(if id.is_group() { &[] } else { &["id"] }, live))
}

fn raw(id: &Id, api_version: &str, live: &Value, schema: Option<&Schema>, task: &Task) -> Value {
    let mut document = address(id, api_version);
    let ignore = autoscaled(live);
    if !ignore.is_empty() {
        document["ignore"] = ignore.into();
    }
    document["definition"] = definition(id, live, schema).with_warnings(&task.context, id);
    document
}

/// The keys of an `azure.resource` document that name it.
pub fn address(id: &Id, api_version: &str) -> Value {
    let mut document = json!({"kind": "azure.resource"});
    let mut scope_length = 0;
    if let Some(subscription) = id.subscription() {
        document["subscription_id"] = subscription.into();
        document["group"] = id.group().unwrap_or_default().into();
        scope_length = if id.group().is_some() { 4 } else { 2 };
    } else if !id.is_always_in_tenant() {
        document["subscription_id"] = "".into();
    }
    let below = id.segments().iter().skip(scope_length);
    document["path"] = String::from_iter(below.map(|segment| format!("/{segment}"))).into();
    document["api_version"] = api_version.into();
    document
}

pub fn definition(id: &Id, live: &Value, schema: Option<&Schema>) -> Definition {
    let secret = secrets::of_resource(id, live, schema);
    let own = format!("{}/", id.key());
    let is_embedded_child = |item: &Value| {
        let id = item["id"].as_str().unwrap_or_default();
        id.to_lowercase().starts_with(&own) && item.get("name").is_some()
    };
    let exception = |field: Field| match field.path.field() {
        _ if secret.iter().any(|pattern| field.path.matches(pattern)) => Some(Exception::Secret),
        // A child's name is enough to identify it inside its parent.
        "id" | "type" if !field.in_free_form && is_embedded_child(field.parent) => {
            Some(Exception::Drop)
        }
        _ => None,
    };
    Definition::of(
        live,
        &Arm::new(id, live, schema, Purpose::Export),
        exception,
    )
}

/// The node counts that a cluster's autoscaler owns.
fn autoscaled(live: &Value) -> Vec<String> {
    let scales = |pool: &&Value| pool["enableAutoScaling"] == true;
    let properties = &live["properties"];
    let pools = json::items(&properties["agentPoolProfiles"]).filter(scales);
    let counts = pools.map(|pool| {
        let name = pool["name"].as_str().unwrap_or("*");
        format!("properties.agentPoolProfiles.{name}.count")
    });
    counts
        .chain(scales(&properties).then(|| "properties.count".to_owned()))
        .collect()
}
