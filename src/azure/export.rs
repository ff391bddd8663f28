//! A live resource as a document that `check` finds unchanged.

use serde_json::{Map, Value};

use super::dialect::{self, Arm};
use super::firewall;
use super::id::Id;
use crate::context::Task;
use crate::engine::Exported;
use crate::error::Result;
use crate::merge::{self, Dialect, Path};
use crate::secret::remove_secrets;

pub fn document(id: &Id, api_version: &str, live: &Value, task: &Task) -> Result<Exported> {
    let document = match id.resource_type().as_str() {
        "microsoft.network/networksecuritygroups" => firewall::export(live)?,
        _ => raw(id, api_version, live, task),
    };
    let kind = id
        .provider()
        .and_then(|(_, types)| types.last().copied())
        .unwrap_or("group");
    Ok(Exported {
        name: format!("{kind}-{}", id.name()),
        document,
    })
}

fn raw(id: &Id, api_version: &str, live: &Value, task: &Task) -> Value {
    let arm = Arm::of(id);
    let mut definition = merge::writable(live, &arm);
    let mut tidy = Tidy {
        arm,
        own: format!("{}/", id.key()),
        secret: dialect::secret_paths(id),
        left_out: Vec::new(),
    };
    tidy.left_out = remove_secrets(&mut definition);
    tidy.keep(&Path::default(), &mut definition);
    if !tidy.left_out.is_empty() {
        task.context.warn(&format!(
            "{id}: secrets are left out: {}",
            tidy.left_out.join(", ")
        ));
    }

    let mut document = Map::new();
    let mut set = |key: &str, value: Value| document.insert(key.to_owned(), value);
    set("kind", "azure.resource".into());
    match id.subscription() {
        Some(subscription) => {
            let below = id
                .segments()
                .iter()
                .skip(if id.group().is_some() { 4 } else { 2 });
            set("subscription_id", subscription.into());
            set("group", id.group().unwrap_or_default().into());
            set(
                "path",
                below
                    .map(|segment| format!("/{segment}"))
                    .collect::<String>()
                    .into(),
            )
        }
        None => set("path", id.to_string().into()),
    };
    set("api_version", api_version.into());
    let ignore = autoscaled(live);
    if !ignore.is_empty() {
        set("ignore", ignore.into());
    }
    set("definition", definition);
    document.into()
}

/// The node counts that a cluster's autoscaler owns.
fn autoscaled(live: &Value) -> Vec<String> {
    let scales = |pool: &&Value| pool["enableAutoScaling"] == true;
    let properties = &live["properties"];
    let pools = properties["agentPoolProfiles"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(scales);
    let counts = pools.map(|pool| {
        format!(
            "properties.agentPoolProfiles.{}.count",
            pool["name"].as_str().unwrap_or("*")
        )
    });
    counts
        .chain(scales(&properties).then(|| "properties.count".to_owned()))
        .collect()
}

struct Tidy {
    arm: Arm,
    /// How the ids of the resource's own children start.
    own: String,
    secret: Vec<String>,
    left_out: Vec<String>,
}

impl Tidy {
    /// Drops what says nothing from inside `value`, and tells whether anything is left.
    fn keep(&mut self, path: &Path, value: &mut Value) -> bool {
        if self.secret.iter().any(|pattern| path.matches(pattern)) {
            self.left_out.push(path.to_string());
            return false;
        }
        let free_form = self.arm.free_form(path);
        match value {
            Value::Object(map) => {
                let is_child = map
                    .get("id")
                    .and_then(Value::as_str)
                    .is_some_and(|id| id.to_lowercase().starts_with(&self.own));
                let is_embedded = is_child && map.contains_key("name") && !free_form;
                map.retain(|key, value| match key.as_str() {
                    "id" | "type" if is_embedded => false,
                    _ if free_form
                        && !self
                            .secret
                            .iter()
                            .any(|pattern| path.key(key).matches(pattern)) =>
                    {
                        true
                    }
                    _ => self.keep(&path.key(key), value),
                });
                !map.is_empty() || self.arm.empty_matters(path)
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.keep(&path.item(index, item), item);
                }
                !items.is_empty()
            }
            _ => !value.is_null() && *value != "",
        }
    }
}
