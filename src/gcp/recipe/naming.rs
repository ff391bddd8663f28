//! Where a create request carries the name that the user chose.

use http::Method;
use serde_json::Value;

use super::Route;
use crate::error::Error;
use crate::gcp::Link;
use crate::gcp::quirks::{self, Named};

pub fn fields(named: Named, link: &Link) -> Vec<(&'static str, Value)> {
    match named {
        Named::Short(field) => vec![(field, link.name().into())],
        Named::Full => vec![("name", link.relative().join("/").into())],
        Named::RecordSet => vec![
            ("name", link.collection().into()),
            ("type", link.name().into()),
        ],
        Named::Reference(field) => {
            let pairs = link.relative().as_chunks().0.iter();
            let ids = pairs.map(|[collection, name]| (parameter_for(collection), name.as_str()));
            vec![(field, ids.collect())]
        }
        Named::ByGoogle => Vec::new(),
    }
}

/// The one among a request's parameters or fields that takes the new resource's id.
pub fn id_among<'a>(link: &Link, names: &[&'a str]) -> Option<&'a str> {
    let thing = singular(link.collection()).to_ascii_lowercase();
    let stem = |name: &str| {
        let stem = name
            .strip_suffix("Id")
            .or_else(|| name.strip_suffix("Name"))?;
        Some(stem.to_ascii_lowercase())
            .filter(|_| !quirks::OTHER_IDS.contains(&name) && !name.contains('.'))
    };
    let mut ids = names.iter().filter_map(|&name| Some((name, stem(name)?)));
    let exact = ids.clone().find(|(_, stem)| *stem == thing);
    let found =
        exact.or_else(|| ids.find(|(_, stem)| stem.ends_with(&thing) || thing.ends_with(stem)));
    found.map(|(name, _)| name)
}

/// Among query parameters, which hold little else, an id need not resemble its collection: `gheConfigId`.
pub fn id_parameter<'a>(link: &Link, names: &[&'a str]) -> Option<&'a str> {
    let is_id = |name: &&str| {
        matches!(*name, "name" | "topicName")
            || name.ends_with("Id") && !quirks::OTHER_IDS.contains(name)
    };
    id_among(link, names).or_else(|| names.iter().copied().find(is_id))
}

/// The id to create it with. A service account's URL ends in the address that is made from its id.
pub fn id(link: &Link) -> &str {
    match link.name().split_once('@') {
        Some((id, _)) if link.api() == "iam" => id,
        _ => link.name(),
    }
}

/// Some APIs refuse a name in the body beside an id that is given elsewhere.
pub fn is_in_body(create: &Route, link: &Link) -> bool {
    let holds_id = |key: &str, value: Option<&str>| {
        key != "project" && key != "projectId" && value == Some(id(link))
    };
    let (mut query, mut envelope) = (create.link.query().iter(), create.envelope.iter());
    create.method == Method::POST
        && !query.any(|(key, value)| holds_id(key, Some(value)))
        && !envelope.any(|(key, value)| holds_id(key, value.as_str()))
}

pub fn parameter_for(collection: &str) -> String {
    format!("{}Id", singular(collection))
}

pub fn chosen_by_google(link: &Link) -> Error {
    Error::input(format!(
        "it does not exist, and a request to create one of the {} has no known place for a name: Google would pick one, and every run would make another",
        quirks::collection(link)
    ))
    .hint("write its collection as `path`, and what tells it from the others as `match`, like `match: {displayName: NAME}`")
}

pub fn chosen_by_user(link: &Link) -> Error {
    Error::input(format!(
        "nothing matches, and Google does not choose the names of {}",
        quirks::collection(link)
    ))
    .hint("to create one, add its name to `path` and leave `match` out")
}

pub fn singular(plural: &str) -> String {
    const ENDINGS: &[(&str, &str)] = &[
        ("ies", "y"),
        ("sses", "ss"),
        ("uses", "us"),
        ("iases", "ias"),
        ("aches", "ache"),
        ("ches", "ch"),
        ("shes", "sh"),
        ("xes", "x"),
        ("s", ""),
    ];
    let replaced = ENDINGS
        .iter()
        .find_map(|(ending, new)| Some(format!("{}{new}", plural.strip_suffix(ending)?)));
    replaced.unwrap_or_else(|| plural.to_owned())
}
