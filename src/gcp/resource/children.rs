//! Finds the resources whose paths lie below another's, and which Google therefore deletes with it.

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Spec;
use crate::engine::{Child, Identity};
use crate::error::{Error, Result};
use crate::gcp::error::{is_not_found, text};
use crate::gcp::{Gcp, Link};
use crate::http::json;

/// These record what happened to a resource, and nobody declares them.
const HISTORY: [&str; 3] = ["operations", "revisions", "changes"];

pub(super) async fn children(gcp: &Gcp, spec: &Spec) -> Result<Vec<Child>> {
    let Some(api) = gcp.discover(&spec.link).await? else {
        return Ok(Vec::new());
    };
    let lists = api.lists_below(&spec.link.bare()).into_iter();
    let lists = lists
        .filter(|list| !HISTORY.contains(&list.name()))
        .map(async |list| match gcp.pages(&list).await {
            Err(error) if is_not_found(&error) || error.status() == Some(400) => Ok(Vec::new()),
            page => Ok::<_, Error>(items(&list, &page?)),
        });
    let lists = try_join_all(lists.collect::<Vec<_>>()).await?;
    Ok(lists.into_iter().flatten().collect())
}

fn items(list: &Link, page: &Value) -> Vec<Child> {
    let child = |item: &Value| {
        let name = text(item, "name").or(text(item, "id"))?;
        let link = list.child(name.rsplit(['/', ':']).next()?).ok()?;
        let identity = Identity {
            id: link.id(),
            address: link.to_string(),
            ..Identity::default()
        };
        let view = json!({"name": name});
        Some(Child { identity, view })
    };
    let items = json::fields(page).flat_map(|(_, list)| json::items(list));
    items.filter_map(child).collect()
}
