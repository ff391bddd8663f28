//! Live resources as documents that `check` finds unchanged.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::dialect::Google;
use super::discovery::Api;
use super::error::text;
use super::recipe::{Recipe, is_readable, is_resource};
use super::resource::remove_inner_guards;
use super::{Gcp, Link, firewall, firewall_policy, quirks};
use crate::engine::Exported;
use crate::error::{Error, Result};
use crate::export::{Definition, Exception, Field};

const CONCURRENT_READS: usize = 8;
/// The fields that may hold a listed item's name, in order of preference.
const NAME_FIELDS: [&str; 4] = ["clusterName", "responsePolicyName", "ruleName", "name"];

pub(super) async fn export(gcp: &Gcp, link: &Link) -> Result<Vec<Exported>> {
    // A firewall has its own kind, which needs no document.
    let api =
        match link.api() == "compute" && [link.name(), link.collection()].contains(&"firewalls") {
            true => None,
            false => gcp.discover(link).await?,
        };
    let is_one = match &api {
        Some(api) if !firewall_policy::is_at(link) => is_readable(api, link),
        _ => is_resource(link),
    };
    if is_one {
        return Ok(vec![document(gcp, api, link, &gcp.fetch(link).await?)?]);
    }
    let mut list = link.clone();
    if link.api() == "storage" && link.name() == "b" && !link.has_parameter("project") {
        list = list.with("project", &gcp.project(None).await?);
    }
    let one = async |item: Value| {
        let link = item_link(link, &item)?;
        // Other APIs may list only a summary of each.
        let live = if link.api() == "compute" {
            item
        } else {
            gcp.fetch(&link).await?
        };
        document(gcp, api.clone(), &link, &live)
    };
    let listed = items(gcp.pages(&list).await?);
    let reads = stream::iter(Vec::from_iter(listed.into_iter().map(one)));
    reads.buffered(CONCURRENT_READS).try_collect().await
}

/// The resources in a list, whatever its field is called, and in each scope of an aggregated one.
pub(super) fn items(list: Value) -> Vec<Value> {
    match list {
        Value::Array(items) => items.into_iter().filter(Value::is_object).collect(),
        Value::Object(fields) => {
            let fields = fields
                .into_iter()
                .filter(|(name, _)| !name.starts_with("warning"));
            fields.flat_map(|(_, field)| items(field)).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn item_link(list: &Link, item: &Value) -> Result<Link> {
    let own = text(item, "selfLink").and_then(|link| link.get(link.find("/projects/")? + 1..));
    let singular = list.name().trim_end_matches('s');
    let referred = item
        .get(format!("{singular}Reference"))
        .and_then(|reference| text(reference, &format!("{singular}Id")));
    let name = referred
        .or(text(item, "projectId").filter(|_| list.name() == "projects"))
        .or(NAME_FIELDS.iter().find_map(|field| text(item, field)));
    let spans_scopes = list
        .relative()
        .iter()
        .any(|it| it == "-" || it == "aggregated");
    if spans_scopes && let Some(path) = own.or(name) {
        return list.in_api(path);
    }
    let list = list.bare();
    let name = name.ok_or_else(|| {
        Error::failed(format!("the items of {list} have no names")).hint("export them one by one")
    })?;
    if list.name() == "rrsets" {
        return list
            .child(name)?
            .child(text(item, "type").unwrap_or_default());
    }
    let prefix = format!("{}/", list.name());
    match name.rsplit_once(&format!("/{prefix}")) {
        Some((_, short)) => list.child(short),
        None => list.child(name.strip_prefix(&prefix).unwrap_or(name)),
    }
}

fn document(gcp: &Gcp, api: Option<Arc<Api>>, link: &Link, live: &Value) -> Result<Exported> {
    let name = format!("{}-{}", quirks::collection(link), link.name());
    if quirks::is_compute(link, "firewalls") {
        let document = firewall::export(live, link.project().unwrap_or_default())?;
        return Ok(Exported::new(name, document));
    }
    if let Some(document) = firewall_policy::export(link, live) {
        return Ok(Exported::new(name, document));
    }
    let recipe = Recipe::new(api, link, link.project())?;
    let live = &recipe.recognise(live.clone())?;
    let definition = definition(&recipe, live).with_warnings(&gcp.http.context, link.bare());
    let mut document =
        json!({"kind": "gcp.resource", "path": link.to_string(), "definition": definition});
    let is_on = |sign: &str| live.pointer(sign).is_some_and(|value| value != false);
    let owned = quirks::autoscaled(link)
        .iter()
        .filter(|(field, sign)| is_on(sign) && live.get(field).is_some());
    let owned: Vec<_> = owned.map(|(field, _)| *field).collect();
    if !owned.is_empty() {
        document["ignore"] = owned.into();
    }
    let is_path = text(live, "name").is_some_and(|name| name.contains('/'));
    let ids: &[&str] = if is_path { &["name"] } else { &["selfLink"] };
    Ok(Exported::new(name, document).known_by(ids, live))
}

pub(super) fn definition(recipe: &Recipe, live: &Value) -> Definition {
    let dialect = Google::new(recipe, Some(live));
    let mut unguarded = live.clone();
    remove_inner_guards(&mut unguarded, &dialect);
    // `check` would refuse a field that the schema does not have.
    let exception = |field: Field| {
        let is_unknown = recipe.shape().is_some() && dialect.shape(field.path).is_none();
        (is_unknown && !field.in_free_form).then_some(Exception::Drop)
    };
    Definition::of(&unguarded, &dialect, exception)
}
