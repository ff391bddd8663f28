//! Collections, a page at a time.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::id::{Id, key};
use super::{catalog, embedded, references, resource};
use crate::SUBSCRIPTION;
use crate::json::Json;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request};
use crate::world::World;

const PAGE: usize = 1000;

#[derive(Serialize)]
struct List<'a> {
    value: Vec<Cow<'a, Value>>,
    #[serde(rename = "nextLink", skip_serializing_if = "Option::is_none")]
    next_link: Option<String>,
}

pub fn list(world: &World, request: &Request) -> Outcome {
    // The id that a member of the collection would have.
    let member = Id::new(&[request.parts(), vec!["*"]].concat());
    let member = member
        .ok_or_else(|| Refusal::new(404, "InvalidResourceType", "There is no such collection."))?;
    resource::require_parent(&world.store, &member)?;
    let filter = request.param("$filter").unwrap_or_default();
    let mut items = members(&world.store, &member);
    items.retain(|item| passes(&filter, item));
    let mut items: Vec<_> = items
        .into_iter()
        .map(|item| (key(item.text("id")), item))
        .collect();
    items.sort_by(|a, b| a.0.cmp(&b.0));
    let size = request
        .param("$top")
        .and_then(|top| top.parse().ok())
        .unwrap_or(PAGE);
    let page = world.page(
        items.into_iter(),
        request.param("$skiptoken").as_deref(),
        size,
    );
    let next_link = page.next.map(|token| {
        let kept = url::form_urlencoded::parse(request.query.as_bytes())
            .filter(|(name, _)| name != "$skiptoken");
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(kept).append_pair("$skiptoken", &token);
        format!("{}{}?{}", request.origin, request.path, query.finish())
    });
    Ok(Reply::json(
        200,
        &List {
            value: page.items,
            next_link,
        },
    ))
}

fn members<'a>(store: &'a Store, member: &Id) -> Vec<Cow<'a, Value>> {
    let Some(owner) = member.parent() else {
        let own = Id::new(&["subscriptions", SUBSCRIPTION])
            .filter(|_| member.collection() == "subscriptions");
        return own
            .and_then(|own| resource::lookup(store, &own))
            .map(Cow::Owned)
            .into_iter()
            .collect();
    };
    let kind = member.kind();
    if let Some(list) = embedded::list_of(&kind) {
        let parent = store.get(&owner.key()).unwrap_or(&Value::Null);
        return parent
            .list(list)
            .iter()
            .map(|item| Cow::Owned(embedded::as_resource(parent, list, item)))
            .collect();
    }
    let everything = store.under(&owner.key()).map(|(_, record)| record);
    if member.collection().eq_ignore_ascii_case("resources") {
        let top_level = |record: &&Value| {
            Id::parse(record.text("id")).is_some_and(|id| {
                id.is_top_level() && !id.kind().starts_with("microsoft.authorization/")
            })
        };
        return everything
            .filter(top_level)
            .map(summary)
            .map(Cow::Owned)
            .collect();
    }
    let records: Vec<&Value> = match owner.is_subscription() && !member.is_group() {
        true => everything
            .filter(|record| record.text("type").eq_ignore_ascii_case(&kind))
            .collect(),
        false => store
            .children(member.key().trim_end_matches("/*"))
            .map(|(_, record)| record)
            .collect(),
    };
    let mut items: Vec<_> = records
        .into_iter()
        .map(|record| references::with_users(store, record))
        .collect();
    if kind == "microsoft.authorization/roledefinitions" {
        items.extend(
            catalog::built_in_roles(member.subscription())
                .into_iter()
                .map(Cow::Owned),
        );
    }
    items
}

/// The list of a group's resources leaves out their properties.
fn summary(record: &Value) -> Value {
    let mut summary = json!({});
    for field in [
        "id",
        "name",
        "type",
        "location",
        "kind",
        "sku",
        "identity",
        "managedBy",
        "tags",
    ] {
        if record.has(field) {
            summary.set(field, record.at(field).clone());
        }
    }
    summary
}

/// Understands `FIELD eq 'VALUE'` and `assignedTo('ID')`, joined by `and`. Other terms pass everything.
fn passes(filter: &str, item: &Value) -> bool {
    filter.split(" and ").all(|term| {
        let (field, value) = match (
            term.split_once(" eq "),
            term.trim().strip_prefix("assignedTo("),
        ) {
            (Some((field, value)), _) => (field.trim(), value),
            (_, Some(value)) => ("principalId", value),
            _ => return true,
        };
        let found = match field {
            "resourceType" => item.text("type"),
            "name" | "location" => item.text(field),
            _ => item.at("properties").text(field),
        };
        found.eq_ignore_ascii_case(value.trim_matches(['\'', ')', ' ']))
    })
}
