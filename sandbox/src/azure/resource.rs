//! GET, PUT, PATCH and DELETE of one resource.

use serde_json::{Value, json};

use super::id::Id;
use super::operation::{self, Style};
use super::{TENANT, catalog, embedded, references, shape};
use crate::json::Json;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request, require};
use crate::world::World;

pub fn get(world: &World, id: &Id) -> Outcome {
    let mut resource = find(&world.store, id)?;
    if id.kind() == "microsoft.web/sites/config" && id.name().eq_ignore_ascii_case("appsettings") {
        // Only the `list` action reveals them.
        resource.set("properties", json!({}));
    }
    let reply = Reply::json(200, &references::with_users(&world.store, &resource));
    Ok(match resource.text("etag") {
        "" => reply,
        etag => reply.header("etag", etag),
    })
}

/// The resource, or the 404 that names what is missing.
pub fn find(store: &Store, id: &Id) -> Outcome<Value> {
    if let Some(found) = lookup(store, id) {
        return Ok(found);
    }
    require_parent(store, id)?;
    Err(match id.group() {
        _ if id.is_group() => {
            let message = format!("Resource group '{}' could not be found.", id.name());
            Refusal::new(404, "ResourceGroupNotFound", message)
        }
        Some(group) if id.is_top_level() => {
            let message = format!(
                "The Resource '{}/{}' under resource group '{}' was not found.",
                id.type_name(),
                id.name(),
                group.name()
            );
            Refusal::new(404, "ResourceNotFound", message)
        }
        _ => Refusal::new(404, "NotFound", format!("Resource {id} not found.")),
    })
}

pub fn lookup(store: &Store, id: &Id) -> Option<Value> {
    if id.is_subscription() {
        return Some(json!({
            "id": id.to_string(), "subscriptionId": id.name(), "tenantId": TENANT,
            "displayName": "Sandbox", "state": "Enabled",
        }));
    }
    if id.kind() == "microsoft.authorization/roledefinitions" {
        let mut roles = catalog::built_in_roles(id.subscription()).into_iter();
        if let Some(role) = roles.find(|role| role.text("name") == id.name()) {
            return Some(role);
        }
    }
    embedded::extract(store.get(&embedded::holder(id).key())?, id)
}

pub fn require_parent(store: &Store, id: &Id) -> Outcome<()> {
    let Some(parent) = id.parent() else {
        return Ok(());
    };
    match find(store, &parent) {
        Err(refusal) if refusal.code != "ResourceGroupNotFound" => {
            let message = format!(
                "Can not perform requested operation on nested resource. Parent resource '{}' not found.",
                parent.name()
            );
            Err(Refusal::new(404, "ParentResourceNotFound", message))
        }
        other => other.map(drop),
    }
}

pub fn write(world: &mut World, request: &Request, id: &Id) -> Outcome {
    require_parent(&world.store, id)?;
    let holder = embedded::holder(id);
    let live = lookup(&world.store, id);
    require_idle(world, &holder)?;
    require_preconditions(request, id, live.as_ref())?;
    let mut body = request.json("InvalidRequestContent")?;
    shape::refuse_echoes(id, &body, live.as_ref())?;
    if request.method == "PATCH" {
        let mut patched = find(&world.store, id)?;
        if body.has("tags") {
            patched.remove("tags");
        }
        patched.merge_patch(&body);
        body = patched;
    } else {
        shape::require_secrets(&body)?;
    }
    let before = world.store.get(&holder.key()).cloned();
    if let (Some(list), Some(parent)) = (embedded::list_of(&id.kind()), &before) {
        body = embedded::splice(parent, list, id, Some(body));
    }
    let mut record = shape::record(&world.store, &holder, body, before.as_ref())?;
    references::check(world, &holder, &record, before.as_ref())?;

    let style = match request.method.as_str() {
        "PATCH" if id.is_network() => Style::Done,
        _ => Style::of_write(id, live.is_none()),
    };
    // Microsoft.Network has nothing to provision when at most the tags change.
    let settled = id.is_network()
        && before
            .as_ref()
            .is_some_and(|before| before["properties"] == record["properties"]);
    if style.is_asynchronous() && !settled {
        shape::stamp(&mut record, style.running_state(id, live.is_none()));
    } else if before.as_ref() != Some(&record) {
        shape::renew_etag(&mut record);
    }
    let answer = embedded::extract(&record, id).unwrap_or_default();
    let status = match live {
        None if !id.kind().starts_with("microsoft.servicebus/") => 201,
        _ => 200,
    };
    if style == Style::Location {
        return Ok(operation::begin_create(world, request, id, record));
    }
    save(&mut world.store, &holder.key(), record);
    let reply = Reply::json(status, &answer);
    Ok(match style {
        Style::OwnLocation => reply.header("location", id),
        _ if style.is_asynchronous() => operation::begin_write(world, request, id, style, reply),
        _ => reply,
    })
}

pub fn delete(world: &mut World, request: &Request, id: &Id) -> Outcome {
    require_parent(&world.store, id)?;
    if !catalog::has_delete(id) {
        let message = "The requested resource does not support http method 'DELETE'.";
        return Err(Refusal::new(405, "MethodNotAllowed", message));
    }
    let holder = embedded::holder(id);
    let (Some(live), Some(before)) = (lookup(&world.store, id), world.store.get(&holder.key()))
    else {
        return match id.is_group() {
            true => get(world, id),
            false => Ok(Reply::empty(204)),
        };
    };
    let mut record = before.clone();
    if let Some(running) = world.busy(&id.key()).filter(|running| running.deletes) {
        return Ok(operation::accepted(world, request, id, running));
    }
    require_idle(world, &holder)?;
    require_preconditions(request, id, Some(&live))?;
    require_unlocked(&world.store, id)?;
    references::require_unused(&world.store, id)?;
    if let Some(list) = embedded::list_of(&id.kind()) {
        if !world.doomed() {
            record = embedded::splice(&record, list, id, None);
        }
        shape::stamp(&mut record, "Updating");
    } else if Style::of_write(id, true).is_asynchronous() || id.is_group() {
        shape::stamp(&mut record, "Deleting");
    } else {
        remove(&mut world.store, &id.key());
        return Ok(Reply::empty(200));
    }
    save(&mut world.store, &holder.key(), record);
    Ok(operation::begin_delete(world, request, id))
}

pub fn save(store: &mut Store, key: &str, record: Value) {
    if let Some((suffix, child)) = shape::born_with(&record).filter(|_| !store.contains(key)) {
        store.put(&format!("{key}/{}", suffix.to_lowercase()), child);
    }
    references::forget(store, key);
    references::remember(store, &record);
    store.put(key, record);
}

/// Removes a resource and all that it holds.
pub fn remove(store: &mut Store, key: &str) {
    for key in store.tree(key) {
        references::forget(store, &key);
        store.remove(&key);
    }
    store.remove_tree(&format!("keys/{key}"));
}

pub fn require_idle(world: &World, id: &Id) -> Outcome<()> {
    if let Some(group) = id.group()
        && world
            .busy(&group.key())
            .is_some_and(|running| running.deletes)
    {
        let message = format!(
            "The resource group '{}' is in deprovisioning state and cannot perform this operation.",
            group.name()
        );
        return Err(Refusal::new(409, "ResourceGroupBeingDeleted", message));
    }
    let parent = id.parent().filter(|parent| !parent.is_group());
    let mut keys = [Some(id.key()), parent.map(|parent| parent.key())]
        .into_iter()
        .flatten();
    match keys.find_map(|key| world.busy(&key)) {
        Some(running) => {
            let message = format!(
                "Another operation on this or dependent resource is in progress. Its id is {}.",
                running.id
            );
            Err(Refusal::new(409, "AnotherOperationInProgress", message))
        }
        None => Ok(()),
    }
}

/// Only the types that have etags look at these headers.
fn require_preconditions(request: &Request, id: &Id, live: Option<&Value>) -> Outcome<()> {
    let etag = live.map(|live| live.text("etag"));
    let stale = request
        .header("if-match")
        .is_some_and(|sent| etag.is_none_or(|etag| sent != "*" && sent != etag));
    let exists = request.header("if-none-match") == Some("*") && live.is_some();
    if id.is_network() && (stale || exists) {
        let refusal = Refusal::new(412, "PreconditionFailed", "Precondition failed.");
        return Err(refusal.detail("PreconditionFailedEtagMismatch"));
    }
    Ok(())
}

fn require_unlocked(store: &Store, id: &Id) -> Outcome<()> {
    require!(
        id.kind() != "microsoft.network/networksecuritygroups/defaultsecurityrules",
        "DefaultSecurityRuleCannotBeDeleted",
        "A default security rule cannot be deleted."
    );
    let scopes = std::iter::successors(Some(id.clone()), Id::parent);
    let mut locks = scopes.flat_map(|scope| {
        store.children(&format!(
            "{}/providers/microsoft.authorization/locks",
            scope.key()
        ))
    });
    match locks
        .next()
        .filter(|_| id.kind() != "microsoft.authorization/locks")
    {
        Some((_, lock)) => {
            let message = format!(
                "The scope '{id}' cannot be deleted because of the lock '{}'.",
                lock.text("id")
            );
            Err(Refusal::new(409, "ScopeLocked", message))
        }
        None => Ok(()),
    }
}
