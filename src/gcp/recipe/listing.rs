//! How the members of a collection are listed, addressed and made, where no document names them.

use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::derive::{self, Deriver};
use super::{Namer, Recipe, Route, convention, naming};
use crate::error::{Error, Result};
use crate::gcp::discovery::Api;
use crate::gcp::{Link, quirks};
use crate::http::json;

/// Stands in a URL for the name that Google has yet to choose.
const UNNAMED: &str = "_";
const PARENT: &str = "parent";

pub struct Listing {
    /// For a member that does not exist yet.
    pub unnamed: Recipe,
    list: Link,
    /// Its URL names no parent, so a parameter must.
    needs_parent: bool,
    /// The field that holds the end of a member's URL, where the API says so.
    id_field: Option<String>,
}

impl Listing {
    pub fn new(api: Option<Arc<Api>>, collection: &Link, project: Option<&str>) -> Result<Self> {
        let link = collection.child(UNNAMED)?;
        let Some(api) = api else {
            let mut unnamed = convention::recipe(&link, project)?;
            unnamed.names.clear();
            unnamed.create = Ok(Route {
                method: Method::POST,
                link: collection.clone(),
                ..Route::default()
            });
            return Ok(Self {
                unnamed,
                list: collection.clone(),
                needs_parent: collection.relative().len() == 1,
                id_field: None,
            });
        };
        if derive::is_readable(&api, collection) && !derive::is_readable(&api, &link) {
            return Err(
                Error::input("`path` and `match` both say which resource this is")
                    .hint("end `path` at the collection, or leave `match` out"),
            );
        }
        let deriver = Deriver::new(&api, &link, project, Namer::Google)?;
        let lister = deriver.method(&["list"]);
        let found = lister.and_then(|list| Some((list, api.fill(list, collection)?)));
        let (operation, list) = found.ok_or_else(|| {
            Error::input(format!(
                "the API cannot list {}, so one can only be found by its name",
                collection.name()
            ))
            .hint("create it once with `cloudbare post`, and put the name that Google gave it in `path`")
        })?;
        let list = deriver.with_required(operation, deriver.with_given(operation, list))?;
        let variable = deriver.method(&["get", "delete"]);
        Ok(Self {
            needs_parent: operation.takes(PARENT) && collection.relative().len() == 1,
            id_field: variable.and_then(|it| it.last_variable().map(str::to_owned)),
            list,
            unnamed: derive::recipe(api.clone(), &link, project, Namer::Google)?,
        })
    }

    /// The list in which a resource with these fields lies, and the fields that the list does not answer for.
    pub fn list_for(&self, wanted: &Value) -> Result<(Link, Value)> {
        let mut rest = wanted.clone();
        if !self.needs_parent || self.list.has_parameter(PARENT) {
            return Ok((self.list.clone(), rest));
        }
        // A parent reads back with a project's number, so only the list can tell that it is the written one.
        let parent = rest.as_object_mut().and_then(|it| it.shift_remove(PARENT));
        match parent.as_ref().and_then(Value::as_str) {
            Some(parent) => Ok((self.list.clone().with(PARENT, parent), rest)),
            None => Err(Error::input(format!(
                "Google lists {} only by their `parent`",
                self.list.name()
            ))
            .hint("write it in `match`, like `parent: organizations/123`")),
        }
    }

    /// The URL of a listed or newly made member. `name` may be its path, its id or only a label.
    pub fn member(&self, item: &Value) -> Result<Link> {
        let unnamed = &self.unnamed.link;
        let collection = unnamed.collection();
        let text = |field: &str| match item.get(field)? {
            Value::Number(number) => Some(number.to_string()),
            other => other.as_str().map(str::to_owned),
        };
        let name = json::text(item, "name");
        if let Some(name) = name.filter(|_| quirks::is_tag_binding(unnamed)) {
            let link = unnamed.root().join(name)?.bare();
            return (Some(link).filter(quirks::is_tag_binding))
                .ok_or_else(|| Error::failed(format!("{name} is not the name of a tag binding")));
        }
        let in_path = name.and_then(|name| {
            let (rest, id) = name.rsplit_once('/')?;
            (rest.rsplit('/').next()? == collection).then(|| id.to_owned())
        });
        let id = in_path
            .or_else(|| text(self.id_field.as_ref()?))
            .or_else(|| text(&naming::parameter_for(collection)))
            .or_else(|| text("id"))
            .or_else(|| Some(name?.rsplit('/').next()?.to_owned()));
        let id = id.ok_or_else(|| {
            Error::failed(format!("a listed one of the {collection} has no name"))
                .hint("name the resource in `path`, and leave `match` out")
        })?;
        unnamed.parent().child(&id)
    }
}
