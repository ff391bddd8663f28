//! A document's `match` as its API reads it, and the lists in which a resource is looked for. No I/O.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::Spec;
use crate::conform::conform;
use crate::error::{Error, Result};
use crate::gcp::conform::Field;
use crate::gcp::dialect::Google;
use crate::gcp::discovery::Api;
use crate::gcp::projects::is_number;
use crate::gcp::recipe::Listing;
use crate::gcp::{Link, quirks};
use crate::http::{json, unexpected_answer};
use crate::load::{Node, UnknownPaths};
use crate::matching::{self, Search};
use crate::merge::{Access, Dialect, Path};

pub(super) struct Wanted {
    pub listing: Listing,
    pub list: Link,
    /// Otherwise it names something that does not exist yet, and so cannot exist itself.
    pub is_known: bool,
    /// All that `match` says.
    fields: Value,
    /// Those of them that the list's own parameters do not answer for.
    compared: Value,
}

impl Wanted {
    pub fn new(api: Option<Arc<Api>>, spec: &Spec, document: &Node) -> Result<Self> {
        let at = |key| move |error: Error| error.at(document.place_of([key]));
        let listing = Listing::new(api, &spec.link, spec.project.as_deref()).map_err(at("path"))?;
        let written = document.get("match");
        let fields = match written.zip(listing.unnamed.shape()) {
            Some((written, shape)) => conform(&Field::of(Some(shape)), written)?.to_json(),
            None => spec.wanted.clone().unwrap_or_default(),
        };
        let (list, compared) = listing.list_for(&fields).map_err(at("match"))?;
        let dialect = Google::new(&listing.unnamed, None);
        if let Some(hidden) = first_with(Access::WriteOnly, &dialect, &Path::default(), &fields) {
            let message = format!("Google never returns {hidden}, so nothing can be found by it");
            return Err(document
                .error("match", message)
                .hint("match on another field"));
        }
        if json::is_empty(&compared) {
            let error = document.error("match", "`parent` alone would match all that lies in it");
            return Err(error.hint("add a field that tells this resource from the others"));
        }
        Ok(Self {
            is_known: !written.is_some_and(Node::holds_unknown),
            listing,
            list,
            fields,
            compared,
        })
    }

    /// Makes a definition say what the resource is found by. The parent of one that exists is left as Google spells it.
    pub fn pin(&self, definition: &mut Value, unknown: &UnknownPaths, exists: bool) -> Result<()> {
        let dialect = Google::new(&self.listing.unnamed, None);
        let mut whole = definition.clone();
        matching::pin(&self.fields, &mut whole, unknown, &dialect)?;
        match exists {
            true => matching::pin(&self.compared, definition, unknown, &dialect)?,
            false => *definition = whole,
        }
        Ok(())
    }

    /// Refuses to create a resource that the next run would not find.
    pub fn check_findable(&self) -> Result<()> {
        let recipe = &self.listing.unnamed;
        let dialect = Google::new(recipe, None);
        let unsent = json::fields(&self.fields).find(|(key, _)| !recipe.create_carries(key));
        let unsent = unsent.map(|(key, _)| Path::default().key(key));
        match first_with(Access::ReadOnly, &dialect, &Path::default(), &self.fields).or(unsent) {
            Some(field) => Err(Error::input(format!(
                "nothing matches, and Google sets {field}, so a new one would not be found by it"
            ))
            .hint("to create one, match on a field that you choose")),
            None => Ok(()),
        }
    }

    pub fn searching<T>(&self, work: impl FnOnce(&Search) -> T) -> T {
        work(&Search {
            wanted: &self.compared,
            dialect: &Google::new(&self.listing.unnamed, None),
            // Many APIs return a link with a project's number where its id was written.
            is_alias: |live, written| {
                let [live, written] = [live, written].map(|it| format!("api/{it}"));
                crate::gcp::may_be_one(&live, &written)
            },
            naming_key: "path",
        })
    }

    /// The members that may be the wanted one, each once. `created` is the answer to this run's create.
    pub fn candidates<'v>(
        &self,
        listed: &'v [Value],
        created: Option<&'v Value>,
    ) -> Result<Vec<(Link, &'v Value)>> {
        self.searching(|search| {
            let listed = listed.iter().filter(|item| !search.rules_out(item));
            let mut members = IndexMap::new();
            for item in listed.chain(created.filter(|it| search.is_it(it))) {
                let link = self.listing.member(item)?;
                members.entry(link.id()).or_insert((link, item));
            }
            Ok(members.into_values().collect())
        })
    }
}

/// The first written place that has this access.
fn first_with(access: Access, dialect: &Google, path: &Path, value: &Value) -> Option<Path> {
    if dialect.access(path) == access {
        return Some(path.clone());
    }
    json::fields(value).find_map(|(key, field)| first_with(access, dialect, &path.key(key), field))
}

/// Removes the names that Google gave a resource and its parts, which a new one cannot have.
pub(super) fn forget_names(definition: &mut Value, own: &str) {
    match definition {
        Value::Object(fields) => {
            let is_given = |name: &str| format!("{name}/").starts_with(&format!("{own}/"));
            fields.retain(|key, value| key != "name" || !value.as_str().is_some_and(is_given));
            fields
                .values_mut()
                .for_each(|field| forget_names(field, own));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| forget_names(item, own)),
        _ => {}
    }
}

/// The members in a list's answer. An answer that is plainly something else must not pass for an empty list.
pub(super) fn members(page: Value, list: &Link) -> Result<Vec<Value>> {
    if ["error", "message"]
        .iter()
        .any(|key| page.get(key).is_some())
    {
        let message = format!("GET {} was not answered with a list", list.bare());
        return Err(unexpected_answer(message));
    }
    if let Some(place) = json::items(&page["unreachable"]).next() {
        let message = format!(
            "the list {} is not whole: {place} cannot be reached",
            list.bare()
        );
        return Err(Error::failed(message).hint("try again later"));
    }
    Ok(crate::gcp::export::items(page))
}

/// The query that finds a project by its id, among those that the credentials may read.
pub(super) fn for_project(link: &Link) -> Option<Link> {
    let id = (link.project()).filter(|id| quirks::hides_absence(link) && !is_number(id))?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.:".contains(c);
    let query = Some(format!("id:{id}")).filter(|_| id.chars().all(is_plain))?;
    Some(match link.root().name() {
        "v3" => link.parent().calling(Some("search")).with("query", &query),
        _ => link.parent().with("filter", &query),
    })
}

pub(super) fn collection_of(link: &Link) -> Link {
    let collection = match quirks::is_tag_binding(link) {
        true => link.first(link.root().segments().len() + 1),
        false => link.parent(),
    };
    with_query(collection, link)
}

pub(super) fn with_query(link: Link, other: &Link) -> Link {
    (other.query().iter()).fold(link, |link, (name, value)| link.with(name, value))
}
