//! Builds a recipe without a discovery document, from the conventions of Compute and of Google's API guidelines.

use http::Method;
use serde_json::Value;

use super::{Body, Recipe, Route, Setter, Slot, naming, no_project};
use crate::error::{Error, Result};
use crate::gcp::Link;
use crate::gcp::quirks::{self, Named};

const COMPUTE_WITHOUT_UPDATE: &[&str] = &[
    "addresses",
    "routes",
    "instanceGroups",
    "instanceTemplates",
    "sslCertificates",
    "targetPools",
];

/// Whether the path ends in a name, as `projects/P/topics/T` does, and not in a collection.
pub fn is_resource(link: &Link) -> bool {
    let path = link.relative();
    let scope = path.get(2).map(String::as_str);
    let unpaired = quirks::collection(link) == "rrsets" && link.collection() != "rrsets"
        || link.api() == "compute" && matches!(scope, Some("global" | "aggregated"));
    path.len() >= 2 && path.len() % 2 == usize::from(unpaired)
}

pub fn recipe(link: &Link, project: Option<&str>) -> Result<Recipe> {
    if !is_resource(link) {
        return Err(
            Error::input(format!("{} does not end in a resource's name", link.bare()))
                .hint("write COLLECTION/NAME at its end"),
        );
    }
    if let Some((name, _)) = link.query().first() {
        return Err(Error::input(format!(
            "without a discovery document it is not known which methods take `{name}`"
        ))
        .hint("remove the query; in a name, write ? as %3F"));
    }
    let (api, collection) = (link.api(), link.collection());
    let route = |method, link: Link| Route {
        retry_key: (api == "compute").then_some("requestId"),
        method,
        link,
        ..Route::default()
    };
    // These have an id parameter in all but their oldest version.
    let known = quirks::named(link)
        .filter(|_| api != "run" && (api, link.root().name()) != ("cloudfunctions", "v2"));
    let mut create = route(Method::POST, link.parent());
    let mut update = route(Method::PATCH, link.clone());
    update.mask = Some(Slot::Query("updateMask"));
    let wrap = |update: &mut Route, wrapper: &str| {
        update.wrapper = Some(wrapper.into());
        update.mask = Some(Slot::Body("updateMask"));
    };
    match (api, collection, known) {
        ("pubsub", "topics" | "subscriptions", _) => {
            create = route(Method::PUT, link.clone());
            wrap(&mut update, collection.trim_end_matches('s'));
        }
        ("iam", "serviceAccounts", _) => {
            create
                .envelope
                .insert("accountId".into(), naming::id(link).into());
            create.wrapper = Some("serviceAccount".into());
            wrap(&mut update, "serviceAccount");
        }
        ("compute", "instances", _) => update = route(Method::PUT, link.clone()),
        ("compute" | "storage" | "dns" | "sqladmin" | "bigquery", _, _) => update.mask = None,
        (_, _, None) => create = create.with(&naming::parameter_for(collection), link.name()),
        _ => {}
    }
    let create = match (collection, known, project) {
        (_, Some(Named::ByGoogle), _) => Err(naming::chosen_by_google(link)),
        (_, Some(Named::RecordSet), _) => Ok(Route {
            link: create.link.parent(),
            ..create
        }),
        ("b", _, Some(project)) => Ok(create.with("project", project)),
        ("b", _, None) => Err(no_project()),
        _ => Ok(create),
    };

    let irregular = (quirks::setters(link).iter().copied()).filter(|_| api == "compute");
    let setters = irregular
        .chain((api == "compute").then_some(["labels", "setLabels", "labels"]))
        .map(|[field, method, key]| {
            let mut route = route(Method::POST, link.child(method)?);
            let guard = (field == "labels").then_some("labelFingerprint");
            // Not every setLabels takes a request id; its fingerprint makes a repeat harmless.
            route.retry_key.take_if(|_| guard.is_some());
            Ok(Setter {
                field: field.into(),
                route,
                body: match key {
                    "" => Body::Nothing,
                    key => Body::At {
                        key: key.into(),
                        is_text: false,
                        blank: Some(Value::Null),
                    },
                },
                guard: guard.map(|guard| (guard, guard.to_owned())),
            })
        });
    let named = known.filter(|named| !matches!(named, Named::ByGoogle));
    Ok(Recipe {
        link: link.clone(),
        schema: None,
        names: naming::fields(named.unwrap_or(Named::Full), link),
        create,
        update: (api != "compute" || !COMPUTE_WITHOUT_UPDATE.contains(&collection))
            .then_some(Ok(update)),
        delete: Ok(route(Method::DELETE, link.clone())),
        setters: setters.collect::<Result<_>>()?,
        is_only_listed: false,
        is_fixture: false,
    })
}
