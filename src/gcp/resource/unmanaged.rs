//! What lies beside and inside a declared resource, for `check --unmanaged`.

use serde_json::{Value, json};

use super::{Spec, guards};
use crate::engine::{Collection, Sibling};
use crate::error::{Error, Result};
use crate::gcp::error::text;
use crate::gcp::export::{item_link, items};
use crate::gcp::{Gcp, Link, quirks};
use crate::http::json;

/// `None` for a project, a folder or the like, whose siblings are the whole organisation.
fn list_of(spec: &Spec) -> Option<Link> {
    let link = &spec.link;
    match (link.api(), link.relative()) {
        (_, [] | [_]) if spec.wanted.is_some() => None,
        _ if spec.wanted.is_some() => Some(link.clone()),
        ("storage", [_, _]) => Some(link.parent().with("project", spec.project.as_deref()?)),
        (_, [] | [_] | [_, _]) => None,
        // A record set is named by two segments.
        _ if link.parent().collection() == "rrsets" => Some(link.parent().parent()),
        _ => Some(link.parent()),
    }
}

pub(super) fn collection(spec: &Spec) -> Option<Collection> {
    list_of(spec).map(|list| Collection {
        id: format!("{}{:?}", list.id(), list.query()),
        ..Collection::default()
    })
}

pub(super) async fn siblings(gcp: &Gcp, spec: &Spec) -> Result<Vec<Sibling>> {
    let Some(list) = list_of(spec) else {
        return Ok(Vec::new());
    };
    // Above a singleton lies its parent, whose fields must not be read as a list.
    if spec.vocabulary.is_none()
        && let Some(api) = gcp.discover(&spec.link).await?
        && api.method_at(&list, "list").is_none()
    {
        return Err(Error::failed(format!(
            "the API has no list at {}",
            list.bare()
        )));
    }
    let mut siblings = Vec::new();
    for item in items(gcp.pages(&list).await?) {
        let link = item_link(&list, &item)?;
        if !is_made_by_google(&link, &item) && !guards::is_soft_deleted(&item) {
            siblings.push(Sibling {
                id: Some(link.id()),
                address: link.to_string(),
                aliases: Vec::new(),
                view: json!({"name": text(&item, "name").unwrap_or(link.name())}),
            });
        }
    }
    Ok(siblings)
}

/// From general knowledge.
fn is_made_by_google(link: &Link, live: &Value) -> bool {
    let name = link.name();
    match (link.api(), quirks::collection(link)) {
        ("compute", "networks") => name == "default",
        // A network in auto mode gives its own name to a range of 10.128.0.0/9 in each region.
        ("compute", "subnetworks") => {
            let range = text(live, "ipCidrRange").and_then(|it| it.parse::<ipnet::Ipv4Net>().ok());
            text(live, "network").and_then(|it| it.rsplit('/').next()) == Some(name)
                && range.is_some_and(|it| matches!(it.addr().octets(), [10, 128..=255, ..]))
        }
        ("compute", "routes") => {
            name.starts_with("default-route-") || name.starts_with("peering-route-")
        }
        ("dns", "rrsets") => {
            name == "SOA"
                || name == "NS" && live["rrdatas"].to_string().contains(".googledomains.com.")
        }
        ("iam", "serviceAccounts") => {
            name.ends_with("-compute@developer.gserviceaccount.com")
                || name.ends_with("@appspot.gserviceaccount.com")
        }
        ("logging", _) => matches!(name, "_Default" | "_Required"),
        ("serviceusage", "services") => live["state"] == "DISABLED",
        _ => false,
    }
}

/// The id of the child that an item of a resource's list stands for, as a cluster's node pool does.
pub(super) fn child_id(link: &Link, list: &str, name: &str) -> String {
    format!("{}/{list}/{name}", link.id())
}

pub(super) fn inline(spec: &Spec) -> Vec<String> {
    let lists = spec.definition.iter().flat_map(json::fields);
    let ids = lists.flat_map(|(list, items)| {
        json::items(items).filter_map(|item| Some(child_id(&spec.link, list, text(item, "name")?)))
    });
    ids.collect()
}
