//! References to Microsoft.Network resources: a target must exist, and cannot be deleted while it is used.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::id::{Id, key};
use super::{embedded, nsg, resource};
use crate::json::{Json, entries};
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};
use crate::world::World;

/// Each reference in a record: the id of the resource or embedded child that holds it, and its target.
fn references(record: &Value) -> Vec<(&str, &str)> {
    fn walk<'a>(
        value: &'a Value,
        own: &str,
        mut user: &'a str,
        found: &mut Vec<(&'a str, &'a str)>,
    ) {
        if let Some(id) = value.get("id").and_then(Value::as_str) {
            let lower = id.to_lowercase();
            if lower.starts_with(own) {
                user = id;
            } else if lower.contains("/providers/microsoft.network/") {
                found.push((user, id));
            }
        }
        let inner = entries(value)
            .map(|(_, inner)| inner)
            .chain(value.as_array().into_iter().flatten());
        for inner in inner.filter(|inner| inner.is_object() || inner.is_array()) {
            walk(inner, own, user, found);
        }
    }
    let (id, mut found) = (record.text("id"), Vec::new());
    walk(
        record.at("properties"),
        &format!("{}/", id.to_lowercase()),
        id,
        &mut found,
    );
    found
}

fn index(target: &str) -> String {
    format!("users/{}", key(target))
}

fn entry((user, target): (&str, &str)) -> String {
    format!(
        "{}/{}",
        index(target),
        user.to_lowercase().replace('/', "|")
    )
}

pub fn remember(store: &mut Store, record: &Value) {
    for reference in references(record) {
        store.put(&entry(reference), reference.0.into());
    }
}

pub fn forget(store: &mut Store, key: &str) {
    let entries: Vec<String> = store
        .get(key)
        .into_iter()
        .flat_map(references)
        .map(entry)
        .collect();
    entries.iter().for_each(|entry| store.remove(entry));
}

fn users<'a>(store: &'a Store, target: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    store
        .under(&index(target))
        .filter_map(|(_, user)| user.as_str())
}

/// Checks the references that a write adds, and that the subnets which it drops are free.
pub fn check(world: &World, id: &Id, record: &Value, before: Option<&Value>) -> Outcome<()> {
    let old = before.map(references).unwrap_or_default();
    let new = references(record)
        .into_iter()
        .filter(|reference| !old.contains(reference));
    for (user, target) in new.filter(|_| id.is_network() && !world.direct) {
        let found =
            Id::parse(target).filter(|target| resource::lookup(&world.store, target).is_some());
        let message = || format!("Resource {target} referenced by resource {user} was not found.");
        let found = found.ok_or_else(|| Refusal::bad("InvalidResourceReference", message()))?;
        if world.busy(&embedded::holder(&found).key()).is_some() {
            let message = format!(
                "Cannot proceed with operation because resource {target} used by resource {user} is not in Succeeded state."
            );
            return Err(Refusal::new(429, "RetryableError", message)
                .detail("ReferencedResourceNotProvisioned"));
        }
    }
    let subnets = before
        .into_iter()
        .flat_map(|before| before.list("properties.subnets"));
    let ids = subnets.filter_map(|subnet| Id::parse(subnet.text("id")));
    ids.filter(|subnet| users(&world.store, &subnet.to_string()).next().is_some())
        .filter(|subnet| embedded::extract(record, subnet).is_none())
        .try_for_each(|subnet| require_unused(&world.store, &subnet))
}

pub fn require_unused(store: &Store, id: &Id) -> Outcome<()> {
    let inside = format!("{}/", id.key());
    let users: Vec<&str> = users(store, &id.to_string())
        .filter(|user| !key(user).starts_with(&inside))
        .collect();
    let code = match id.collection().to_lowercase().as_str() {
        "networksecuritygroups" => "InUseNetworkSecurityGroupCannotBeDeleted",
        "subnets" | "virtualnetworks" => "InUseSubnetCannotBeDeleted",
        "routetables" => "InUseRouteTableCannotBeDeleted",
        "applicationsecuritygroups" => "InUseApplicationSecurityGroupCannotBeDeleted",
        "publicipaddresses" => "PublicIPAddressCannotBeDeleted",
        "networkinterfaces" => "NicInUse",
        _ => return Ok(()),
    };
    // A peering does not hold on to the network at its other end.
    let users: Vec<&str> = users
        .into_iter()
        .filter(|user| !user.contains("/virtualNetworkPeerings/"))
        .collect();
    require!(
        users.is_empty(),
        code,
        "{id} cannot be deleted because it is in use by the following resources: {}.",
        users.join(", ")
    );
    Ok(())
}

/// An NSG lists the subnets and interfaces that it is attached to.
pub fn with_users<'a>(store: &Store, record: &'a Value) -> Cow<'a, Value> {
    let mut record = Cow::Borrowed(record);
    if record.text("type").eq_ignore_ascii_case(nsg::TYPE) {
        for user in users(store, record.text("id")) {
            let list = if user.contains("/subnets/") {
                "properties.subnets"
            } else {
                "properties.networkInterfaces"
            };
            record.to_mut().push(list, json!({"id": user}));
        }
    }
    record
}
