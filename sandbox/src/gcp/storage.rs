//! Cloud Storage buckets.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{PROJECT_NUMBER, no_route};
use crate::json::{Json, is_empty_list};
use crate::stamps;
use crate::wire::{Outcome, Refusal, Reply, Request, require};
use crate::world::World;

const BUCKETS: &str = "gcp/storage/b";
/// A patch leaves these as they are.
const FIXED: [&str; 8] = [
    "kind",
    "id",
    "name",
    "selfLink",
    "projectNumber",
    "timeCreated",
    "locationType",
    "metageneration",
];

pub fn key(name: &str) -> String {
    format!("{BUCKETS}/{name}")
}

pub fn next_generation(bucket: &mut Value) {
    let generation = bucket.integer("metageneration").unwrap_or_default() + 1;
    bucket.set("metageneration", generation.to_string());
    bucket.set("etag", BASE64_STANDARD.encode([8, generation as u8]));
    bucket.set("updated", stamps::now());
}

pub fn handle(world: &mut World, request: &Request) -> Outcome {
    let (method, body) = (request.method.as_str(), request.json("parseError")?);
    let Some(name) = request.segments.get(3) else {
        require!(
            request.param("project").is_some(),
            "required",
            "Required parameter: project"
        );
        return match method {
            "GET" => Ok(list(world, request)),
            "POST" => create(world, &body),
            _ => Err(no_route()),
        };
    };
    let missing = || Refusal::new(404, "notFound", "The specified bucket does not exist.");
    let live = world.store.get(&key(name)).cloned().ok_or_else(missing)?;
    if request
        .param("ifMetagenerationMatch")
        .is_some_and(|sent| live["metageneration"] != sent)
    {
        return Err(Refusal::new(
            412,
            "conditionNotMet",
            "At least one of the pre-conditions you specified did not hold.",
        ));
    }
    match (method, request.parts().get(4..).unwrap_or_default()) {
        ("GET", []) => Ok(Reply::json(200, &live)),
        ("GET", ["o"]) => Ok(Reply::json(200, &json!({"kind": "storage#objects"}))),
        ("DELETE", []) => {
            world.store.remove_tree(&key(name));
            Ok(Reply::empty(204))
        }
        ("PATCH", []) => {
            let mut bucket = live.clone();
            bucket.merge_patch(&body);
            require!(
                bucket
                    .text("location")
                    .eq_ignore_ascii_case(live.text("location")),
                "invalid",
                "The location of a bucket cannot be changed."
            );
            FIXED
                .iter()
                .for_each(|field| bucket.set(field, live.at(field).clone()));
            save(world, bucket)
        }
        _ => Err(no_route()),
    }
}

fn list(world: &World, request: &Request) -> Reply {
    let size = request
        .param("maxResults")
        .and_then(|size| size.parse().ok())
        .unwrap_or(1000);
    let page = world.page(
        world.store.children(BUCKETS),
        request.param("pageToken").as_deref(),
        size,
    );
    let mut list = json!({"kind": "storage#buckets"});
    list.fill(&json!({"items": (!page.items.is_empty()).then_some(page.items), "nextPageToken": page.next}));
    Reply::json(200, &list)
}

fn create(world: &mut World, body: &Value) -> Outcome {
    let name = body.text("name");
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c);
    require!(
        (3..=222).contains(&name.len()) && name.chars().all(allowed),
        "invalid",
        "Invalid bucket name: '{name}'"
    );
    if world.store.contains(&key(name)) {
        return Err(Refusal::new(
            409,
            "conflict",
            "Your previous request to create the named bucket succeeded and you already own it.",
        ));
    }
    let mut bucket = json!({
        "kind": "storage#bucket", "selfLink": format!("https://www.googleapis.com/storage/v1/b/{name}"), "id": name,
        "projectNumber": PROJECT_NUMBER, "metageneration": "0", "timeCreated": stamps::now(),
        "locationType": if body.text("location").contains('-') { "region" } else { "multi-region" },
    });
    bucket.fill(body);
    save(world, bucket)
}

fn save(world: &mut World, mut bucket: Value) -> Outcome {
    bucket.prune(&|value| value.is_null() || is_empty_list(value) || *value == json!({}));
    let uniform = bucket.at("iamConfiguration.uniformBucketLevelAccess.enabled") == true;
    bucket.set("iamConfiguration.bucketPolicyOnly.enabled", uniform);
    bucket.fill(&json!({
        "location": "US", "storageClass": "STANDARD", "rpo": "DEFAULT",
        "softDeletePolicy": {"retentionDurationSeconds": "604800", "effectiveTime": bucket["timeCreated"]},
        "iamConfiguration": {"uniformBucketLevelAccess": {"enabled": false}, "publicAccessPrevention": "inherited"},
    }));
    bucket.set("location", bucket.text("location").to_uppercase());
    for path in [
        "softDeletePolicy.retentionDurationSeconds",
        "retentionPolicy.retentionPeriod",
    ] {
        if let Some(seconds) = bucket.integer(path) {
            bucket.set(path, seconds.to_string());
        }
    }
    next_generation(&mut bucket);
    let reply = Reply::json(200, &bucket);
    world.store.put(&key(bucket.text("name")), bucket);
    Ok(reply)
}
