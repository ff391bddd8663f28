//! Pub/Sub, Secret Manager, Redis and alert policies. Any other collection of a project follows the AIP conventions, unchecked.

use serde_json::{Value, json};

use super::message::{self, INVALID};
use super::services::{SERVICES, Service, Style};
use super::{PROJECT_NUMBER, gke, no_route};
use crate::PROJECT;
use crate::conditions::Cloud;
use crate::json::Json;
use crate::operations::Operation;
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request, require};
use crate::world::World;

/// What a path names.
pub(super) struct Target<'a> {
    /// From `projects` on, without the verb.
    pub parts: Vec<&'a str>,
    pub verb: Option<&'a str>,
    service: Option<&'static Service>,
}

impl<'a> Target<'a> {
    fn of(request: &'a Request) -> Option<Self> {
        let all = request.parts();
        let [version, "projects", project, ref between @ .., last] = all[..] else {
            return None;
        };
        let (last, verb) = last
            .split_once(':')
            .map_or((last, None), |(last, verb)| (last, Some(verb)));
        let project = if project == PROJECT_NUMBER {
            PROJECT
        } else {
            project
        };
        let parts = [&["projects", project], between, &[last]].concat();
        let serves = |service: &&Service| {
            let collections = service.path.split('/').step_by(2);
            service.style != Style::Compute && collections.eq(parts.iter().step_by(2).copied())
        };
        let service = SERVICES.iter().find(serves);
        let plain = version.starts_with('v') && !parts.iter().any(|part| part.contains('/'));
        plain.then_some(Self {
            parts,
            verb,
            service,
        })
    }

    pub fn name(&self) -> String {
        self.parts.join("/")
    }

    pub fn key(&self) -> String {
        let api = match self.service {
            None if self.parts.get(2) == Some(&"secrets") => "secretmanager",
            // Folders of format 1 may hold these from when they were served unchecked.
            _ if [Style::Numbered, Style::Gke, Style::Switched]
                .into_iter()
                .any(|it| self.is(it)) =>
            {
                "other"
            }
            service => service.map_or("other", |service| service.api),
        };
        format!("gcp/{api}/{}", self.name())
    }

    pub fn is_collection(&self) -> bool {
        !self.parts.len().is_multiple_of(2)
    }

    fn collection(&self) -> &'a str {
        self.parts
            .iter()
            .step_by(2)
            .next_back()
            .copied()
            .unwrap_or_default()
    }

    fn is(&self, style: Style) -> bool {
        self.service.is_some_and(|service| service.style == style)
    }

    pub fn schema(&self) -> Value {
        self.service.map(Service::describe).unwrap_or_default()
    }

    pub fn find(&self, store: &Store) -> Outcome<Value> {
        let missing = || {
            Refusal::new(
                404,
                "NOT_FOUND",
                format!("Resource '{}' was not found", self.name()),
            )
        };
        store.get(&self.key()).cloned().ok_or_else(missing)
    }
}

pub fn key_of(request: &Request) -> Option<String> {
    Some(Target::of(request)?.key())
}

pub fn etag() -> String {
    format!("\"{}\"", stamps::hex(14))
}

pub fn handle(world: &mut World, request: &Request) -> Outcome {
    let mut target = Target::of(request).ok_or_else(no_route)?;
    let body = request.json(INVALID)?;
    let answer = match (request.method.as_str(), target.verb) {
        ("GET", None) if target.is_collection() => list(world, request, &target),
        (method, _) if target.is(Style::Gke) => {
            gke::cluster(&mut world.store, method, &target, &body)?
        }
        (method, _) if target.is(Style::Switched) => {
            gke::service(&mut world.store, method, &target)?
        }
        ("GET", None) if target.collection() == "operations" => poll(world, &target)?,
        ("GET", None) => target.find(&world.store)?,
        ("GET" | "POST", Some(verb)) => act(&mut world.store, target, verb, &body)?,
        ("POST", None) if target.is_collection() && !target.is(Style::PubSub) => {
            let named = |name: &str| match target.service {
                Some(service) => {
                    name.replace("_id", "Id") == format!("{}Id", service.schema.to_lowercase())
                }
                None => name != "requestId" && name.ends_with("Id"),
            };
            let id =
                url::form_urlencoded::parse(request.query.as_bytes()).find(|(name, _)| named(name));
            let id = match target.is(Style::Numbered) {
                true => fastrand::u64(..).to_string(),
                false => id.map(|(_, id)| id.into_owned()).unwrap_or_default(),
            };
            let parts = [std::mem::take(&mut target.parts), vec![id.as_str()]].concat();
            create(world, &Target { parts, ..target }, &body)?
        }
        _ if target.is_collection() => return Err(no_route()),
        ("PUT", None) if target.is(Style::PubSub) => create(world, &target, &body)?,
        ("PATCH", None) => update(world, request, &target, &body)?,
        ("DELETE", None) => {
            let live = target.find(&world.store)?;
            require_current(&live, &request.param("etag").unwrap_or_default())?;
            write(world, &target, "delete", Value::Null)?
        }
        _ => return Err(no_route()),
    };
    Ok(Reply::json(200, &answer))
}

fn list(world: &World, request: &Request, target: &Target) -> Value {
    let size = request
        .param("pageSize")
        .and_then(|size| size.parse().ok())
        .filter(|size| *size > 0);
    let page = world.page(
        world.store.children(&target.key()),
        request.param("pageToken").as_deref(),
        size.unwrap_or(100),
    );
    let mut list = json!({});
    if !page.items.is_empty() {
        list.insert(target.collection(), json!(page.items));
    }
    list.fill(&json!({"nextPageToken": page.next}));
    list
}

fn create(world: &mut World, target: &Target, body: &Value) -> Outcome<Value> {
    let (id, name) = (
        target.parts.last().copied().unwrap_or_default(),
        target.name(),
    );
    let marks = if target.is(Style::PubSub) {
        "-_.~+%"
    } else {
        "-_"
    };
    require!(
        (1..=255).contains(&id.len())
            && id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || marks.contains(c)),
        INVALID,
        "Invalid resource name given (name={name})."
    );
    if world.store.contains(&target.key()) {
        return Err(Refusal::new(
            409,
            "ALREADY_EXISTS",
            format!("Resource '{name}' already exists"),
        ));
    }
    let mut record = json!({"name": name});
    record.fill(&message::read(&target.schema(), body, "resource")?);
    match target.service.map(|service| service.schema) {
        Some("Subscription")
            if !world
                .store
                .contains(&format!("gcp/pubsub/{}", record.text("topic"))) =>
        {
            return Err(Refusal::new(
                404,
                "NOT_FOUND",
                format!("Resource not found (resource={}).", record.text("topic")),
            ));
        }
        Some("Secret") => {
            require!(
                record.has("replication"),
                INVALID,
                "Secret.replication must be specified."
            );
            record.set(
                "name",
                name.replacen(&format!("/{PROJECT}/"), &format!("/{PROJECT_NUMBER}/"), 1),
            );
            record.fill(&json!({"createTime": stamps::now(), "etag": ""}));
        }
        Some("Instance") => {
            require!(
                record.has("tier") && record.has("memorySizeGb"),
                INVALID,
                "The fields tier and memorySizeGb are required."
            );
            record.set("createTime", stamps::now());
        }
        _ => {}
    }
    write(world, target, "create", record)
}

fn update(world: &mut World, request: &Request, target: &Target, body: &Value) -> Outcome<Value> {
    let (live, schema) = (target.find(&world.store)?, target.schema());
    let mut mask = request
        .param("updateMask")
        .or_else(|| request.param("update_mask"))
        .unwrap_or_default();
    let mut sent = body;
    if target.is(Style::PubSub) {
        sent = body.at(target.collection().trim_end_matches('s'));
        require!(
            sent.is_object(),
            INVALID,
            "The request must wrap the resource."
        );
        mask.push_str(body.text("updateMask"));
    }
    require_current(&live, sent.text("etag"))?;
    let record = message::apply_mask(
        &schema,
        &live,
        &message::read(&schema, sent, "resource")?,
        &mask,
    )?;
    // The services refuse these, although their discovery documents do not mark them.
    for field in [
        "topic",
        "filter",
        "enableMessageOrdering",
        "tier",
        "authorizedNetwork",
        "connectMode",
    ] {
        require!(
            target.service.is_none() || record[field] == live[field],
            INVALID,
            "Invalid update_mask provided: the field '{field}' is not mutable."
        );
    }
    write(world, target, "update", record)
}

fn require_current(live: &Value, etag: &str) -> Outcome<()> {
    if live.has("etag") && !etag.is_empty() && live["etag"] != etag {
        return Err(Refusal::new(
            409,
            "ABORTED",
            "The etag provided in the request does not match the resource's current etag.",
        ));
    }
    Ok(())
}

fn add_defaults(target: &Target, record: &mut Value) {
    match (target.service.map(|service| service.schema), &target.parts[..]) {
        (Some("Subscription"), _) => {
            record.fill(&json!({"pushConfig": {}, "ackDeadlineSeconds": 10, "messageRetentionDuration": "604800s", "state": "ACTIVE"}));
            // An empty policy means that it never expires.
            if !record.has("expirationPolicy") {
                record.set("expirationPolicy.ttl", "2678400s");
            }
        }
        (Some("Instance"), [_, project, _, region, ..]) => record.fill(&json!({
            "locationId": format!("{region}-a"), "currentLocationId": format!("{region}-a"), "redisVersion": "REDIS_7_0",
            "reservedIpRange": "10.216.45.160/29", "host": "10.216.45.163", "port": 6379, "state": "READY",
            "authorizedNetwork": format!("projects/{project}/global/networks/default"), "connectMode": "DIRECT_PEERING",
            "transitEncryptionMode": "DISABLED", "readReplicasMode": "READ_REPLICAS_DISABLED",
            "persistenceConfig": {"persistenceMode": "DISABLED"}, "maintenanceVersion": "20230821_00_00",
            "nodes": [{"id": "node-0", "zone": format!("{region}-a")}],
        })),
        (Some("AlertPolicy"), _) => {
            for condition in record.list_mut("conditions") {
                let name = format!("{}/conditions/{}", target.name(), fastrand::u64(..));
                condition.fill(&json!({"name": name}));
            }
        }
        (Some("Secret"), _) => record.set("etag", etag()),
        _ => {}
    }
}

/// Saves the record, or removes it if it is null: now, or at the end of an operation.
fn write(world: &mut World, target: &Target, verb: &str, mut record: Value) -> Outcome<Value> {
    let key = target.key();
    if !record.is_null() {
        add_defaults(target, &mut record);
    }
    if !target.is(Style::AipLongRunning) {
        settle(&mut world.store, &key, &record);
        return Ok(if record.is_null() { json!({}) } else { record });
    }
    if world.busy(&key).is_some() {
        return Err(Refusal::new(
            409,
            "ABORTED",
            "Unable to queue the operation: another one is running on this resource.",
        ));
    }
    let before = world.store.get(&key).cloned();
    let mut meanwhile = before.clone().unwrap_or_else(|| record.clone());
    meanwhile.set(
        "state",
        format!("{}ING", verb.trim_end_matches('e').to_uppercase()),
    );
    world.store.put(&key, meanwhile);
    let about = json!({
        "parent": target.parts.get(..4).unwrap_or_default().join("/"), "before": before, "after": record,
        "metadata": {"@type": "type.googleapis.com/google.cloud.common.OperationMetadata", "createTime": stamps::now(), "target": target.name(), "verb": verb},
    });
    Ok(describe(&world.start(Operation::new(
        Cloud::Gcp,
        &key,
        about,
    ))))
}

fn settle(store: &mut Store, key: &str, record: &Value) {
    match record {
        Value::Null => store.remove_tree(key),
        record => store.put(key, record.clone()),
    }
}

pub fn finish(store: &mut Store, operation: &Operation) {
    let outcome = if operation.error.is_some() {
        "before"
    } else {
        "after"
    };
    settle(store, &operation.target, operation.about.at(outcome));
}

fn poll(world: &World, target: &Target) -> Outcome<Value> {
    let found = target
        .parts
        .last()
        .and_then(|name| world.operations.get(name.strip_prefix("operation-")?));
    found.map(describe).ok_or_else(|| {
        Refusal::new(
            404,
            "NOT_FOUND",
            format!("Operation '{}' was not found", target.name()),
        )
    })
}

/// `done` is left out while it runs.
fn describe(operation: &Operation) -> Value {
    let about = &operation.about;
    let mut body = json!({"name": format!("{}/operations/operation-{}", about.text("parent"), operation.id), "metadata": about["metadata"]});
    if let Some(error) = operation.failure() {
        body.fill(&json!({"done": true, "error": {"code": error.code.parse().unwrap_or(13), "message": error.message}}));
    } else if operation.done {
        let kind = if about.has("after") {
            "cloud.redis.v1.Instance"
        } else {
            "protobuf.Empty"
        };
        body.fill(&json!({"done": true, "response": {"@type": format!("type.googleapis.com/google.{kind}")}}));
        body.fill(&json!({"response": about["after"]}));
    }
    body
}

fn act(store: &mut Store, mut target: Target, verb: &str, body: &Value) -> Outcome<Value> {
    if let [.., "secrets", _, "versions", version] = target.parts[..] {
        target.parts.truncate(4);
        let secret = target.find(store)?;
        let versions = store
            .get(&format!("{}/versions", target.key()))
            .map_or(&[][..], |all| all.list("payloads"));
        let number = if version == "latest" {
            versions.len()
        } else {
            version.parse().unwrap_or_default()
        };
        let payload = number
            .checked_sub(1)
            .and_then(|index| versions.get(index))
            .filter(|_| verb == "access");
        let payload = payload.ok_or_else(|| {
            Refusal::new(
                404,
                "NOT_FOUND",
                format!("Secret Version [{version}] not found."),
            )
        })?;
        return Ok(
            json!({"name": format!("{}/versions/{number}", secret.text("name")), "payload": payload}),
        );
    }
    let record = target.find(store)?;
    Ok(match (target.collection(), verb) {
        ("secrets", "addVersion") => {
            require!(
                body.has("payload.data"),
                INVALID,
                "Field [payload] is required."
            );
            let key = format!("{}/versions", target.key());
            let mut versions = store.get(&key).cloned().unwrap_or_default();
            versions.push("payloads", body["payload"].clone());
            let name = format!(
                "{}/versions/{}",
                record.text("name"),
                versions.list("payloads").len()
            );
            store.put(&key, versions);
            json!({"name": name, "createTime": stamps::now(), "state": "ENABLED"})
        }
        ("topics", "publish") => {
            let ids: Vec<String> = body
                .list("messages")
                .iter()
                .map(|_| fastrand::u64(..).to_string())
                .collect();
            json!({"messageIds": ids})
        }
        _ if target.service.is_none() => json!({}),
        _ => return Err(no_route()),
    })
}
