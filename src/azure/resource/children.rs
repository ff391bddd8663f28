//! Finds the resources that ARM deletes along with another.

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Spec;
use super::plan::inline_items;
use crate::azure::client::get;
use crate::azure::id::Id;
use crate::azure::{Azure, order};
use crate::engine::Child;
use crate::error::{Error, Result};
use crate::http::json::items;

/// Children that Azure makes by itself, so that they come back with their parent. From general knowledge.
const BUILT_IN: [&str; 5] = [
    "default",
    "$Default",
    "current",
    "master",
    "RootManageSharedAccessKey",
];

/// The collections of a storage account, which lie in built-in children. From general knowledge.
const STORAGE: [[&str; 3]; 4] = [
    ["blobServices", "default", "containers"],
    ["fileServices", "default", "shares"],
    ["queueServices", "default", "queues"],
    ["tableServices", "default", "tables"],
];

/// Deleting a resource plainly deletes its children. Only a group or a replacement takes others by surprise.
pub(super) async fn children(azure: &Azure, spec: &Spec, replaced: bool) -> Result<Vec<Child>> {
    let id = &spec.target.id;
    let found = match (id.is_group(), replaced) {
        (true, _) => azure.contents(id).await?,
        (false, true) => of_resource(azure, spec).await?,
        (false, false) => Vec::new(),
    };
    let child = |item: &Value| {
        let id = Id::of(item).map_err(|why| {
            Error::failed(format!("Azure listed a resource with no usable id: {why}"))
        })?;
        Ok(Child {
            identity: order::identity(&id),
            view: json!({"type": item["type"]}),
        })
    };
    found.iter().map(child).collect()
}

/// Those in the resource's own lists, and those of each child type that its provider names.
async fn of_resource(azure: &Azure, spec: &Spec) -> Result<Vec<Value>> {
    let id = &spec.target.id;
    let (url, api_version) = spec.target.locate(azure).await?;
    let (Some(live), Some((namespace, types))) = (azure.read(&url).await?, id.provider()) else {
        return Ok(Vec::new());
    };
    let provider = azure.provider(id, namespace).await?;
    let own_type = types.join("/").to_lowercase();
    let collections = items(&provider["resourceTypes"]).filter_map(|entry| {
        let (parent, collection) = entry["resourceType"].as_str()?.rsplit_once('/')?;
        let collection = id.clone().child(collection).ok()?;
        (parent.to_lowercase() == own_type).then_some(collection)
    });
    let is_storage = id.resource_type() == "microsoft.storage/storageaccounts";
    let deeper = (STORAGE.iter().filter(|_| is_storage)).filter_map(|steps| {
        steps
            .iter()
            .try_fold(id.clone(), |id, step| id.child(step))
            .ok()
    });
    let lists = collections.chain(deeper).map(async |collection| {
        let version = azure.api_version(&collection).await;
        let url = azure.url(&collection, version.as_ref().unwrap_or(&api_version))?;
        match azure.find_all(&get(&url)).await {
            // Providers name actions, and types that cannot be listed, in the same way.
            Err(error) if matches!(error.status(), Some(400 | 405 | 409 | 501)) => Ok(Value::Null),
            found => Ok::<_, Error>(found?.document().unwrap_or_default()),
        }
    });
    let lists = try_join_all(lists.collect::<Vec<_>>()).await?;
    let listed = lists.iter().flat_map(|list| items(&list["value"]));
    let written = spec.definition.as_ref().unwrap_or(&Value::Null);
    let is_lost = |item: &&Value| {
        let Ok(child) = Id::of(item) else {
            return false;
        };
        let is_name = |name: &str| name.eq_ignore_ascii_case(child.name());
        let is_written = |(list, own): (&String, &Value)| {
            child.resource_type().ends_with(&list.to_lowercase())
                && own["name"].as_str().is_some_and(is_name)
        };
        let mut parents =
            std::iter::successors(child.parent(), Id::parent).take(1 + usize::from(is_storage));
        parents.any(|parent| parent.key() == id.key())
            && !is_built_in(&child)
            && !inline_items(written).any(is_written)
    };
    let inline = inline_items(&live).map(|(_, item)| item);
    Ok(listed.chain(inline).filter(is_lost).cloned().collect())
}

pub(super) fn is_built_in(child: &Id) -> bool {
    match child.resource_type().rsplit('/').next() {
        Some("defaultsecurityrules") => true,
        Some("subnets" | "containers" | "shares" | "queues" | "tables") => false,
        _ => (BUILT_IN.iter()).any(|name| name.eq_ignore_ascii_case(child.name())),
    }
}
