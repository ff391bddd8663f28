//! Compute Engine: the verbs that all its collections share.

use serde_json::{Value, json};

use super::{filter, firewall, firewall_policy, network, no_route, operation};
use crate::json::{Json, is_empty_list};
use crate::operations::Operation;
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request, require};
use crate::world::World;

/// Links name this host whichever one was called.
pub const LINKS: &str = "https://www.googleapis.com/compute/v1/";
const OUTPUT_ONLY: [&str; 7] = [
    "kind",
    "id",
    "creationTimestamp",
    "name",
    "selfLink",
    "region",
    "zone",
];
const LABELLED: [&str; 6] = [
    "addresses",
    "forwardingRules",
    "disks",
    "images",
    "instances",
    "snapshots",
];
/// These take labels only through `setLabels`, and drop them from an insert.
const LABELLED_LATE: [&str; 2] = ["addresses", "forwardingRules"];
const FINGERPRINTED: [&str; 4] = [
    "subnetworks",
    "backendServices",
    "urlMaps",
    "forwardingRules",
];
pub const NEVER_PATCHED: [&str; 3] = ["addresses", "routes", "instanceTemplates"];

/// What a path names.
#[derive(Clone)]
pub struct Place<'a> {
    pub project: &'a str,
    /// `global`, `regions/R`, `zones/Z` or `aggregated`.
    pub scope: String,
    pub collection: &'a str,
    pub name: Option<&'a str>,
    pub verb: Option<&'a str>,
}

impl<'a> Place<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        let parts = request.parts();
        let ["compute", "v1" | "beta", "projects", project, ref rest @ ..] = parts[..] else {
            return None;
        };
        let (scope, collection, rest) = match *rest {
            [scope @ ("global" | "aggregated"), collection, ref rest @ ..] => {
                (scope.to_owned(), collection, rest)
            }
            [
                kind @ ("regions" | "zones"),
                place,
                collection,
                ref rest @ ..,
            ] => (format!("{kind}/{place}"), collection, rest),
            _ => return None,
        };
        let plain = rest.len() <= 2 && !parts.iter().any(|part| part.contains('/'));
        plain.then(|| Self {
            project,
            scope,
            collection,
            name: rest.first().copied(),
            verb: rest.get(1).copied(),
        })
    }

    /// From `projects/` on.
    pub fn path(&self) -> String {
        let collection = format!(
            "projects/{}/{}/{}",
            self.project, self.scope, self.collection
        );
        self.name
            .map_or(collection.clone(), |name| format!("{collection}/{name}"))
    }

    /// `None` for a collection.
    pub fn key(&self) -> Option<String> {
        self.name.map(|_| key(&self.path()))
    }

    fn kind(&self) -> String {
        let singular = match (
            self.collection.strip_suffix("sses"),
            self.collection.strip_suffix("ies"),
        ) {
            (Some(stem), _) => format!("{stem}ss"),
            (_, Some(stem)) => format!("{stem}y"),
            _ => self.collection.trim_end_matches('s').to_owned(),
        };
        format!("compute#{singular}")
    }

    /// What the service itself puts in a new resource.
    pub fn identity(&self) -> Value {
        let mut record = json!({
            "kind": self.kind(), "id": fastrand::u64(1 << 60..1 << 63).to_string(),
            "creationTimestamp": stamps::now().replace('Z', "-00:00"),
            "name": self.name, "selfLink": format!("{LINKS}{}", self.path()),
        });
        if self.collection == "networks" {
            let by_id = format!(
                "{LINKS}projects/{}/global/networks/{}",
                self.project,
                record.text("id")
            );
            record.set("selfLinkWithId", by_id);
        }
        if let Some((kind, _)) = self.scope.split_once("s/") {
            record.set(
                kind,
                format!("{LINKS}projects/{}/{}", self.project, self.scope),
            );
        }
        record
    }
}

/// Where the store keeps the resource with this path or link.
pub fn key(link: &str) -> String {
    format!("gcp/compute/{}", link.trim_start_matches(LINKS))
}

/// The full form of a link, which may start at the host, at `projects/` or at the scope.
pub fn full_link(project: &str, field: &str, link: &str) -> Outcome<String> {
    match link.find("projects/").and_then(|start| link.get(start..)) {
        Some(path) => Ok(format!("{LINKS}{path}")),
        None if link.contains('/') => Ok(format!("{LINKS}projects/{project}/{link}")),
        None => Err(invalid(field, link, "The URL is malformed.")),
    }
}

pub fn invalid(field: &str, value: impl std::fmt::Display, why: &str) -> Refusal {
    Refusal::bad(
        "invalid",
        format!("Invalid value for field 'resource.{field}': '{value}'. {why}"),
    )
}

pub fn find<'a>(store: &'a Store, link: &str) -> Outcome<&'a Value> {
    let message = || {
        format!(
            "The resource '{}' was not found",
            link.trim_start_matches(LINKS)
        )
    };
    store
        .get(&key(link))
        .ok_or_else(|| Refusal::new(404, "notFound", message()))
}

pub fn require_ready(world: &World, link: &str) -> Outcome<()> {
    require!(
        world.busy(&key(link)).is_none(),
        "resourceNotReady",
        "The resource '{}' is not ready",
        link.trim_start_matches(LINKS)
    );
    Ok(())
}

pub fn require_name(field: &str, name: &str) -> Outcome<()> {
    let valid = name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    match valid {
        true => Ok(()),
        false => Err(invalid(
            field,
            name,
            "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'",
        )),
    }
}

pub fn handle(world: &mut World, request: &Request) -> Outcome {
    let place = Place::of(request).ok_or_else(no_route)?;
    let method = request.method.as_str();
    match (method, place.name, place.verb) {
        (_, Some(name), _) if place.collection == "operations" => {
            return operation::poll(world, &place, name);
        }
        ("GET", None, _) => return list(world, request, &place),
        ("GET", Some(_), Some("getEffectiveFirewalls")) => {
            return network::effective_firewalls(&world.store, &place);
        }
        ("GET", Some("getEffectiveFirewalls"), None) => {
            return firewall_policy::effective(&world.store, request, &place);
        }
        ("GET", Some(name), None) => {
            require_name("name", name)?;
            return Ok(Reply::json(200, find(&world.store, &place.path())?));
        }
        _ => {}
    }
    if let Some(reply) = operation::repeated(world, request) {
        return Ok(reply);
    }
    let body = request.json("parseError")?;
    if (method, place.name) == ("POST", None) {
        return insert(world, request, &place, &body);
    }
    require_name("name", place.name.ok_or_else(no_route)?)?;
    let live = find(&world.store, &place.path())?.clone();
    require_ready(world, &place.path())?;
    let patchable = !NEVER_PATCHED.contains(&place.collection);
    let (verb, changed) = match (method, place.verb) {
        ("DELETE", None) => {
            let user = network::user_of(&world.store, &place, &live);
            let user = user.or_else(|| firewall_policy::user_of(&live));
            return Ok(operation::start(
                world, request, &place, &live, "delete", user,
            ));
        }
        ("PATCH", None) if patchable => ("patch", update(&place, &live, &body, live.clone())?),
        ("PUT", None) if patchable && !place.collection.ends_with("networks") => {
            ("update", update(&place, &live, &body, json!({}))?)
        }
        ("POST", Some(verb)) if place.collection == firewall_policy::COLLECTION => (
            verb,
            firewall_policy::act(&mut world.store, request, &place, &live, &body)?,
        ),
        ("POST", Some(verb)) => (verb, act(&place, &live, verb, &body)?),
        _ => return Err(no_route()),
    };
    let record = shape(world, &place, changed, Some(&live))?;
    world.store.put(&key(&place.path()), record);
    Ok(operation::start(world, request, &place, &live, verb, None))
}

fn insert(world: &mut World, request: &Request, collection: &Place, body: &Value) -> Outcome {
    let name = body.text("name");
    require_name("name", name)?;
    let place = Place {
        name: Some(name),
        ..collection.clone()
    };
    if world.store.contains(&key(&place.path())) {
        return Err(Refusal::new(
            409,
            "alreadyExists",
            format!("The resource '{}' already exists", place.path()),
        ));
    }
    let mut record = place.identity();
    record.fill(body);
    if LABELLED_LATE.contains(&place.collection) {
        record.remove("labels");
    }
    for (field, collections) in [
        ("labelFingerprint", &LABELLED[..]),
        ("fingerprint", &FINGERPRINTED[..]),
    ] {
        if collections.contains(&place.collection) {
            record.set(field, stamps::fingerprint());
        }
    }
    let record = shape(world, &place, record, None)?;
    world.store.put(&key(&place.path()), record.clone());
    network::created(&mut world.store, &place, &record);
    Ok(operation::start(
        world, request, &place, &record, "insert", None,
    ))
}

/// Lays the body over `base`: the live resource for a PATCH, nothing for a PUT.
fn update(place: &Place, live: &Value, body: &Value, mut base: Value) -> Outcome<Value> {
    if body.has("name") && body.at("name") != live.at("name") {
        return Err(invalid(
            "name",
            body.text("name"),
            "The name cannot be changed.",
        ));
    }
    require_current(live, body, "fingerprint")?;
    base.merge_patch(body);
    for field in OUTPUT_ONLY
        .into_iter()
        .chain(["labels", "labelFingerprint"])
    {
        base.set(field, live.at(field).clone());
    }
    if live.has("fingerprint") {
        base.set("fingerprint", stamps::fingerprint());
    }
    network::check_patch(place, live, &base)?;
    Ok(base)
}

fn require_current(live: &Value, body: &Value, field: &str) -> Outcome<()> {
    if live.has(field) && live.at(field) != body.at(field) {
        return Err(Refusal::new(
            412,
            "conditionNotMet",
            format!("Invalid {field}: it is missing, or the resource has changed."),
        ));
    }
    Ok(())
}

fn act(place: &Place, live: &Value, verb: &str, body: &Value) -> Outcome<Value> {
    let mut record = live.clone();
    match (place.collection, verb) {
        (_, "setLabels") if live.has("labelFingerprint") => {
            require_current(live, body, "labelFingerprint")?;
            record.set("labels", body.at("labels").clone());
            record.set("labelFingerprint", stamps::fingerprint());
        }
        ("networks", "switchToCustomMode") => network::switch_to_custom(&mut record)?,
        ("subnetworks", "expandIpCidrRange") => {
            network::expand(&mut record, body.text("ipCidrRange"))?
        }
        ("subnetworks", "setPrivateIpGoogleAccess") => record.set(
            "privateIpGoogleAccess",
            body["privateIpGoogleAccess"] == true,
        ),
        ("networks" | "subnetworks" | "firewalls" | "addresses", _) | (_, "setLabels") => {
            return Err(no_route());
        }
        _ if verb.starts_with("set") => record.merge_patch(body),
        _ => {}
    }
    if live.has("fingerprint") {
        record.set("fingerprint", stamps::fingerprint());
    }
    Ok(record)
}

fn shape(world: &World, place: &Place, mut record: Value, live: Option<&Value>) -> Outcome<Value> {
    record.prune(&|value| value.is_null() || is_empty_list(value));
    if record["labels"] == json!({}) {
        record.remove("labels");
    }
    if place.collection == "firewalls" {
        record.fill(&json!({"network": "global/networks/default"}));
    }
    for field in ["network", "subnetwork"] {
        if let Some(link) = record[field].as_str() {
            let link = full_link(place.project, field, link)?;
            find(&world.store, &link)?;
            require_ready(world, &link)?;
            record.set(field, link);
        }
    }
    if let Some(link) = record["networkProfile"].as_str() {
        record.set(
            "networkProfile",
            full_link(place.project, "networkProfile", link)?,
        );
    }
    match place.collection {
        "forwardingRules" => {
            if let Some(port) = record.integer("portRange") {
                record.set("portRange", format!("{port}-{port}"));
            }
        }
        "firewalls" => firewall::shape(&mut record, live)?,
        firewall_policy::COLLECTION => firewall_policy::shape(&mut record),
        "networks" => network::shape(&mut record, live.is_some() || world.direct)?,
        "subnetworks" => network::shape_subnetwork(&world.store, &mut record)?,
        "addresses" => record.fill(&json!({
            "description": "", "address": format!("203.0.113.{}", fastrand::u8(1..255)),
            "status": "RESERVED", "networkTier": "PREMIUM", "addressType": "EXTERNAL",
        })),
        _ => {}
    }
    Ok(record)
}

fn list(world: &World, request: &Request, place: &Place) -> Outcome {
    let filter = filter::Filter::parse(&request.param("filter").unwrap_or_default())?;
    let size = request.param("maxResults").map_or(Some(500), |size| {
        size.parse().ok().filter(|size| *size <= 500)
    });
    let size = size.ok_or_else(|| {
        Refusal::bad(
            "invalid",
            "Invalid value for field 'maxResults'. Must be at most 500.",
        )
    })?;
    let (kind, aggregated) = (place.kind(), place.scope == "aggregated");
    let parent = key(&if aggregated {
        format!("projects/{}", place.project)
    } else {
        place.path()
    });
    let records = world
        .store
        .under(&parent)
        .filter(|(_, record)| record.text("kind") == kind && filter.passes(record));
    let page = world.page(records, request.param("pageToken").as_deref(), size);
    let mut list = json!({"kind": format!("{kind}List"), "id": place.path(), "selfLink": format!("{LINKS}{}", place.path())});
    for record in page.items {
        let parts: Vec<&str> = record
            .text("selfLink")
            .trim_start_matches(LINKS)
            .split('/')
            .collect();
        let path = match parts[..] {
            [_, _, ref scope @ .., collection, _] if aggregated => {
                format!("items.{}.{collection}", scope.join("/"))
            }
            _ => "items".to_owned(),
        };
        list.push(&path, record.clone());
    }
    if let Some(token) = page.next {
        list.set("nextPageToken", token);
    }
    Ok(Reply::json(200, &list))
}

pub fn finish(store: &mut Store, operation: &Operation) {
    if operation.deletes && operation.error.is_none() {
        network::deleted(store, &operation.target);
        store.remove(&operation.target);
    }
}
