//! POST actions, above all those on keys.

use serde_json::{Value, json};

use super::id::Id;
use super::{operation, resource};
use crate::json::Json;
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request};
use crate::world::World;

/// `action` is in lower case.
pub fn run(world: &mut World, request: &Request, id: &Id, action: &str) -> Outcome {
    let record = resource::find(&world.store, id)?;
    let body = request.json("InvalidRequestContent")?;
    let answer = match action {
        "listkeys" => keys(&world.store, id),
        "regeneratekey" | "regeneratekeys" => {
            regenerate(&mut world.store, id, &body)?;
            keys(&world.store, id)
        }
        "list" => record,
        "listclusterusercredential" | "listclusteradmincredential" => {
            json!({"kubeconfigs": [{"name": "clusterUser", "value": key(&world.store, id, "primary")}]})
        }
        _ if action.starts_with("list") || action.starts_with("get") => json!({"value": []}),
        _ => {
            resource::require_idle(world, id)?;
            return Ok(operation::begin_action(world, request, id));
        }
    };
    Ok(Reply::json(200, &answer))
}

/// A key follows from the resource's id until it is regenerated, so that listing it writes nothing.
fn key(store: &Store, id: &Id, which: &str) -> String {
    let place = format!("keys/{}/{which}", id.key());
    let salt = store
        .get(&place)
        .and_then(Value::as_str)
        .unwrap_or_default();
    stamps::digest(format!("{place}{salt}"))
}

fn regenerate(store: &mut Store, id: &Id, body: &Value) -> Outcome<()> {
    let named = ["keyType", "keyName", "keyKind"]
        .map(|field| body.text(field))
        .concat();
    let which = match named.to_lowercase().as_str() {
        "primarykey" | "primary" | "key1" => "primary",
        "secondarykey" | "secondary" | "key2" => "secondary",
        _ => {
            return Err(Refusal::bad(
                "BadRequest",
                format!("'{named}' is not the name of a key."),
            ));
        }
    };
    store.put(&format!("keys/{}/{which}", id.key()), stamps::guid().into());
    Ok(())
}

fn keys(store: &Store, id: &Id) -> Value {
    let (primary, secondary) = (key(store, id, "primary"), key(store, id, "secondary"));
    if id.kind() == "microsoft.storage/storageaccounts" {
        let entry = |name, value| json!({"keyName": name, "value": value, "permissions": "FULL"});
        return json!({"keys": [entry("key1", primary), entry("key2", secondary)]});
    }
    if !id.collection().eq_ignore_ascii_case("authorizationRules") {
        return json!({"primaryKey": primary, "secondaryKey": secondary});
    }
    let namespace = std::iter::successors(Some(id.clone()), Id::parent).find(Id::is_top_level);
    let connection = |key| {
        format!(
            "Endpoint=sb://{}.servicebus.windows.net/;SharedAccessKeyName={};SharedAccessKey={key}",
            namespace.as_ref().map_or("", Id::name),
            id.name()
        )
    };
    json!({
        "primaryConnectionString": connection(&primary), "secondaryConnectionString": connection(&secondary),
        "primaryKey": primary, "secondaryKey": secondary, "keyName": id.name(),
    })
}
