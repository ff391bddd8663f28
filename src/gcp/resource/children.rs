//! Finds the resources whose paths lie below another's, and which Google therefore deletes with it.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Spec;
use super::search::{self, Wanted};
use crate::engine::{Child, Identity};
use crate::error::{Error, Place, Result};
use crate::gcp::discovery::Api;
use crate::gcp::error::{is_not_found, text};
use crate::gcp::{Gcp, Link};
use crate::http::json;
use crate::load::Node;

/// These record what happened to a resource, and nobody declares them.
const HISTORY: [&str; 3] = ["operations", "revisions", "changes"];

pub(super) async fn children(gcp: &Gcp, spec: &Spec) -> Result<Vec<Child>> {
    let Some(api) = gcp.discover(&spec.link).await? else {
        return Ok(Vec::new());
    };
    let parents = match &spec.wanted {
        Some(wanted) => matched(gcp, &api, spec, wanted).await?,
        None => vec![spec.link.bare()],
    };
    let lists = (parents.iter().flat_map(|parent| api.lists_below(parent)))
        .filter(|list| !HISTORY.contains(&list.name()))
        .map(async |list| match gcp.pages(&list).await {
            Err(error) if is_not_found(&error) || error.status() == Some(400) => Ok(Vec::new()),
            page => Ok::<_, Error>(items(&list, &page?)),
        });
    let lists = try_join_all(lists.collect::<Vec<_>>()).await?;
    Ok(lists.into_iter().flatten().collect())
}

async fn matched(gcp: &Gcp, api: &Arc<Api>, spec: &Spec, wanted: &Value) -> Result<Vec<Link>> {
    let document = Node::from_json(json!({"match": wanted}), &Place::whole("match"));
    let wanted = Wanted::new(Some(api.clone()), spec, &document)?;
    if wanted.listing.unnamed.is_only_listed
        || api
            .lists_below(&wanted.listing.unnamed.link.bare())
            .is_empty()
    {
        return Ok(Vec::new());
    }
    let listed = search::members(gcp.pages(&wanted.list).await?, &wanted.list)?;
    let mut found = Vec::new();
    for (link, _) in wanted.candidates(&listed, None)? {
        let live = gcp.read(&link).await?;
        let is_it = live.is_some_and(|live| wanted.searching(|search| search.is_it(&live)));
        found.extend(is_it.then_some(link));
    }
    Ok(found)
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
