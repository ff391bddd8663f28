//! Auto Scaling launch configurations, and groups as far as they keep one in use.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::query::Query;
use super::{ACCOUNT, unknown_action};
use crate::json::Json;
use crate::stamps;
use crate::wire::{Outcome, require};
use crate::world::World;

const INVALID: &str = "ValidationError";

pub fn handle(world: &mut World, region: &str, action: &str, query: &Query) -> Outcome<Value> {
    let (configurations, groups) = (
        format!("aws/{region}/launch-configuration"),
        format!("aws/{region}/auto-scaling-group"),
    );
    let name = query.text("LaunchConfigurationName");
    let (key, group) = (
        format!("{configurations}/{name}"),
        format!("{groups}/{}", query.text("AutoScalingGroupName")),
    );
    let exists = world.store.contains(&key);
    match action {
        "DescribeLaunchConfigurations" => {
            let names = query.texts("LaunchConfigurationNames.member");
            let all = world.store.under(&configurations);
            let found = all.filter(|(_, found)| {
                names.is_empty() || names.contains(&found.text("LaunchConfigurationName"))
            });
            let page = world.page(found, query.get("NextToken"), 50);
            return Ok(json!({"LaunchConfigurations": page.items, "NextToken": page.next}));
        }
        "CreateLaunchConfiguration" => {
            require!(
                !exists,
                "AlreadyExists",
                "Launch Configuration by this name already exists - A launch configuration already exists with the name {name}"
            );
            world.store.put(&key, configuration(region, query)?);
        }
        "DeleteLaunchConfiguration" => {
            require!(
                exists,
                INVALID,
                "Launch configuration name not found - Launch configuration {name} not found"
            );
            let user = world
                .store
                .under(&groups)
                .find(|(_, group)| group["LaunchConfigurationName"] == name);
            let user = user.map(|(_, group)| group.text("AutoScalingGroupName"));
            require!(
                user.is_none(),
                "ResourceInUse",
                "Cannot delete launch configuration {name} because it is attached to AutoScalingGroup {}",
                user.unwrap_or_default()
            );
            world.store.remove(&key);
        }
        "CreateAutoScalingGroup" | "UpdateAutoScalingGroup" => {
            require!(
                exists,
                INVALID,
                "Launch configuration name not found - Launch configuration {name} not found"
            );
            world.store.put(&group, tree(query));
        }
        "DeleteAutoScalingGroup" => world.store.remove(&group),
        _ => return Err(unknown_action(action)),
    }
    Ok(json!({}))
}

fn configuration(region: &str, query: &Query) -> Outcome<Value> {
    for field in ["LaunchConfigurationName", "ImageId", "InstanceType"] {
        require!(
            !query.text(field).is_empty(),
            INVALID,
            "Valid requests must contain {field}."
        );
    }
    let data = BASE64_STANDARD.decode(query.text("UserData"));
    require!(
        data.is_ok_and(|data| data.len() <= 16 << 10),
        INVALID,
        "User data must be valid BASE64 of at most 16384 bytes."
    );
    let mut record = tree(query);
    let (id, name) = (stamps::guid(), query.text("LaunchConfigurationName"));
    record.fill(&json!({
        "LaunchConfigurationARN": format!("arn:aws:autoscaling:{region}:{ACCOUNT}:launchConfiguration:{id}:launchConfigurationName/{name}"),
        "KeyName": "", "SecurityGroups": [], "ClassicLinkVPCSecurityGroups": [], "UserData": "", "KernelId": "", "RamdiskId": "",
        "BlockDeviceMappings": [], "InstanceMonitoring": {"Enabled": true}, "CreatedTime": stamps::now(), "EbsOptimized": false,
    }));
    Ok(record)
}

fn tree(query: &Query) -> Value {
    if query.fields.contains_key("member") {
        return query.list("member").into_iter().map(tree).collect();
    }
    let fields = query
        .fields
        .iter()
        .filter(|(name, _)| !["Action", "Version"].contains(&name.as_str()));
    query.value.as_deref().map_or_else(
        || {
            fields
                .map(|(name, field)| (name.as_str(), tree(field)))
                .collect()
        },
        Value::from,
    )
}
