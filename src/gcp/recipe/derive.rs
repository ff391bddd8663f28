//! A recipe from a discovery document.

use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::{Namer, Recipe, Route, Slot, naming, no_project};
use crate::error::{Error, Result};
use crate::gcp::Link;
use crate::gcp::discovery::{Api, Collection, Operation, Shape};
use crate::gcp::quirks::{self, Named};

const RETRY_KEYS: [&str; 2] = ["requestId", "clientOperationId"];
const MASKS: [&str; 4] = [
    "updateMask",
    "fieldMask",
    "mask",
    "updateTransferJobFieldMask",
];

pub(super) struct Deriver<'a> {
    pub api: &'a Api,
    pub collection: &'a Collection,
    pub link: &'a Link,
    project: Option<&'a str>,
    /// The name of the resource's schema.
    pub schema: &'a str,
    /// What follows `get` and `update` in the names of a singleton's methods.
    suffix: &'a str,
    namer: Namer,
}

pub fn recipe(api: Arc<Api>, link: &Link, project: Option<&str>, namer: Namer) -> Result<Recipe> {
    let deriver = Deriver::new(&api, link, project, namer)?;
    deriver.check_query()?;
    let (create, named) = match deriver.create() {
        Ok((route, named)) => (Ok(route), named),
        Err(error) => (Err(error), None),
    };
    let get = deriver.method(&["get"]);
    Ok(Recipe {
        link: match get {
            Some(get) => deriver.with_required(get, deriver.with_given(get, link.bare()))?,
            None => link.bare(),
        },
        names: deriver.names(named),
        create,
        update: deriver.update_method().map(|it| deriver.update(it)),
        delete: deriver.delete(),
        setters: deriver.setters(),
        is_only_listed: get.is_none(),
        is_fixture: deriver.method(&["create", "insert", "delete"]).is_none(),
        schema: Some((api.clone(), deriver.schema.to_owned())),
    })
}

/// Whether a GET of `link` gives one resource.
pub fn is_readable(api: &Api, link: &Link) -> bool {
    reader(api, link).is_some()
}

/// The `get`, or a singleton's `getX` that has an `updateX`, with that `X`.
fn reader<'a>(api: &'a Api, link: &Link) -> Option<(&'a str, &'a Operation, &'a Collection)> {
    api.at(link)
        .into_iter()
        .find_map(|(name, get, collection)| {
            let suffix = name.strip_prefix("get")?;
            let update = collection.methods.get(&format!("update{suffix}"));
            let is_singleton = get.method() == Method::GET
                && update.is_some_and(|it| api.fill(it, link) == Some(link.bare()));
            (suffix.is_empty() || is_singleton).then_some((suffix, get, collection))
        })
}

/// For a resource that has no get: its collection, and the schema of what that lists.
fn listed<'a>(api: &'a Api, link: &Link) -> Option<(&'a Collection, &'a str)> {
    let link = match quirks::is_tag_binding(link) {
        true => link.first(link.root().segments().len() + 2),
        false => link.clone(),
    };
    let (_, collection) = api.method_at(&link, "delete")?;
    let page = api.shape(collection.methods.get("list")?.response()?)?;
    let schema = page.fields().find_map(|(_, it)| it.item()?.reference())?;
    Some((collection, schema)).filter(|_| !collection.methods.contains_key("get"))
}

fn no_such_resource(api: &Api, link: &Link) -> Error {
    let path = link.relative().join("/");
    let error = Error::input(format!("the {} API has no resource at {path}", link.api()));
    let word = link.collection();
    if api.method_at(link, "list").is_some() {
        error.hint("this is a collection: add the resource's name, or `match` if Google chooses it")
    } else if api.words().any(|known| known == word) {
        error.hint("write the resource's whole path, as a GET takes it; an action needs `state: special-post`")
    } else {
        error
            .hint("check the path, and the version of the API")
            .suggest(word, api.words())
    }
}

impl<'a> Deriver<'a> {
    pub fn new(
        api: &'a Api,
        link: &'a Link,
        project: Option<&'a str>,
        namer: Namer,
    ) -> Result<Self> {
        let (suffix, (collection, schema)) = match reader(api, link) {
            Some((suffix, get, it)) => (suffix, (it, get.response().unwrap_or_default())),
            None => (
                "",
                listed(api, link).ok_or_else(|| no_such_resource(api, link))?,
            ),
        };
        Ok(Self {
            api,
            collection,
            link,
            project,
            schema,
            suffix,
            namer,
        })
    }

    pub fn method(&self, names: &[&str]) -> Option<&'a Operation> {
        let method = |name| (self.collection.methods).get(&format!("{name}{}", self.suffix));
        names.iter().find_map(method)
    }

    /// Where there is a `partialUpdate…`, as in Bigtable, `update` writes only some of the fields.
    fn update_method(&self) -> Option<&'a Operation> {
        let mut methods = self.collection.methods.iter();
        let partial = methods.find(|(name, _)| name.starts_with("partialUpdate"));
        let partial = partial.filter(|_| self.suffix.is_empty());
        (self.method(&["patch"]))
            .or(partial.map(|(_, operation)| operation))
            .or(self.method(&["update"]))
    }

    pub fn shape(&self) -> Option<Shape<'a>> {
        self.api.shape(self.schema)
    }

    /// A parameter in `path` goes to each method that takes it.
    fn check_query(&self) -> Result<()> {
        let methods = "get create insert patch update delete list".split(' ');
        let methods = methods.filter_map(|name| self.method(&[name]));
        let known = Vec::from_iter(methods.flat_map(Operation::query).map(|(name, _)| name));
        for (name, _) in self.link.query() {
            if !known.contains(&name.as_str()) {
                let message = format!("no method of this resource takes the parameter `{name}`");
                let error = Error::input(message).hint("in a name, write ? as %3F");
                return Err(error.suggest(name, known));
            }
        }
        Ok(())
    }

    /// Adds those of the user's query parameters that the method takes.
    pub fn with_given(&self, operation: &Operation, link: Link) -> Link {
        let given = self.link.query().iter();
        given
            .filter(|(name, _)| operation.takes(name))
            .fold(link, |link, (name, value)| link.with(name, value))
    }

    pub fn route(&self, operation: &Operation) -> Option<Route> {
        let request = operation.request().filter(|name| *name != self.schema);
        let shape = request.and_then(|name| self.api.shape(name));
        let mut fields = shape.into_iter().flat_map(Shape::fields);
        let wrapper = fields.find(|(_, field)| field.reference() == Some(self.schema));
        Some(Route {
            method: operation.method(),
            link: self.with_given(operation, self.api.fill(operation, self.link)?),
            retry_key: RETRY_KEYS.into_iter().find(|key| operation.takes(key)),
            request: request.map(str::to_owned),
            wrapper: wrapper.map(|(name, _)| name.to_owned()),
            ..Route::default()
        })
    }

    pub fn request(&self, route: &Route) -> Option<Shape<'a>> {
        self.api.shape(route.request.as_ref()?)
    }

    pub fn with_required(&self, operation: &Operation, mut link: Link) -> Result<Link> {
        for (name, _) in operation.query().filter(|(_, required)| *required) {
            if link.has_parameter(name) || MASKS.contains(&name) {
                continue;
            }
            if !matches!(name, "project" | "projectId") {
                return Err(
                    Error::input(format!("the API needs the parameter `{name}`"))
                        .hint(format!("add ?{name}=VALUE to `path`")),
                );
            }
            link = link.with(name, self.project.ok_or_else(no_project)?);
        }
        Ok(link)
    }

    fn create(&self) -> Result<(Route, Option<Named>)> {
        let unsupported = || self.unsupported("create");
        if let Some(update) = self.update_method()
            && !self.suffix.is_empty()
            && self.method(&["delete"]).is_some()
        {
            return Ok((self.update(update)?, None));
        }
        let operation = self.method(&["create", "insert"]).ok_or_else(|| {
            Error::input("it does not exist, and the API has no method that creates one")
                .hint("check `path`")
        })?;
        let mut route = self.route(operation).ok_or_else(unsupported)?;
        let request = self.request(&route);
        let request_fields = request.into_iter().flat_map(Shape::fields);
        let request_fields: Vec<_> = request_fields.map(|(name, _)| name).collect();
        let is_own_field = |name: &&str| self.shape().and_then(|it| it.field(name)).is_some();
        if operation.request().is_none()
            || request.is_some()
                && route.wrapper.is_none()
                && !request_fields.iter().any(is_own_field)
        {
            return Err(unsupported());
        }

        let named = match (
            self.name_in(&mut route, operation, &request_fields),
            self.namer,
        ) {
            (Ok(named), Namer::User) => named,
            (Err(error), Namer::User) => return Err(error),
            (Ok(_), Namer::Google) => return Err(naming::chosen_by_user(self.link)),
            (Err(_), Namer::Google) if route.link.segments().starts_with(self.link.segments()) => {
                return Err(unsupported());
            }
            (Err(_), Namer::Google) => None,
        };
        route.link = self.with_required(operation, route.link)?;
        Ok((route, named))
    }

    /// Puts the name into a create request, or says where in the resource it goes.
    fn name_in(
        &self,
        route: &mut Route,
        create: &Operation,
        request_fields: &[&str],
    ) -> Result<Option<Named>> {
        let parameters: Vec<_> = create.query().map(|(name, _)| name).collect();
        let (known, id) = (quirks::named(self.link), naming::id(self.link));
        if route.link.bare() == self.link.bare() && route.method == Method::PUT {
            // The URL names it.
        } else if matches!(known, Some(Named::ByGoogle))
            || route.link.bare() != self.link.parent() && !matches!(known, Some(Named::RecordSet))
        {
            return Err(naming::chosen_by_google(self.link));
        } else if let Some(name) =
            naming::id_parameter(self.link, &parameters).filter(|_| !self.has_short_names())
        {
            route.link = route.link.clone().with(name, id);
        } else if let Some(name) = naming::id_among(self.link, request_fields) {
            route.envelope.insert(name.to_owned(), id.into());
        } else {
            let named = known.filter(|named| self.has_fields_for(*named));
            return (named.map(Some)).ok_or_else(|| naming::chosen_by_google(self.link));
        }
        Ok(None)
    }

    /// In these APIs no parameter of a create is the id.
    fn has_short_names(&self) -> bool {
        matches!(self.link.api(), "compute" | "storage" | "sqladmin")
    }

    fn has_fields_for(&self, named: Named) -> bool {
        naming::fields(named, self.link)
            .iter()
            .all(|(field, _)| self.field(field).is_some())
    }

    pub fn field(&self, dotted: &str) -> Option<Shape<'a>> {
        dotted.split('.').try_fold(self.shape()?, Shape::field)
    }

    /// The fields that repeat the URL. If the id is sent outside the body, `name` reads back as the whole path. If
    /// Google picks the id, `name` may be only a label.
    fn names(&self, named: Option<Named>) -> Vec<(&'static str, Value)> {
        if self.namer == Namer::Google {
            return Vec::new();
        }
        let is_path = |name: Shape| {
            name.is_read_only() || name.says(&["resource name", "identifier.", "projects/"])
        };
        let by_id = || self.create().is_ok() || self.field("name").is_some_and(is_path);
        let usual = if self.link.api() == "apigee" {
            Named::Short("name")
        } else {
            Named::Full
        };
        let named =
            named.or_else(|| Some(usual).filter(|usual| self.has_fields_for(*usual) && by_id()));
        named
            .map(|named| naming::fields(named, self.link))
            .unwrap_or_default()
    }

    fn update(&self, operation: &Operation) -> Result<Route> {
        let unsupported = || self.unsupported("update");
        let mut route = self.route(operation).ok_or_else(unsupported)?;
        if operation.request().is_none() || route.request.is_some() != route.wrapper.is_some() {
            return Err(match self.link.api() {
                "container" => Error::input("GKE has no request that changes this in place").hint(
                    "keep the live value, or add a node pool that has the new one, as a document for CLUSTER/nodePools/NAME; `replace` does not apply",
                ),
                _ => unsupported(),
            });
        }
        let in_query = |name: &&str| operation.takes(name);
        if route.link.bare() != self.link.bare() {
            // Autoscalers, Cloud SQL users and a few others are updated on their collection.
            let name = ["autoscaler", "name", "id"].into_iter().find(in_query);
            let name = name.filter(|_| route.link.bare() == self.link.parent());
            route = route.with(name.ok_or_else(unsupported)?, self.link.name());
        }
        let request = self.request(&route);
        let in_body = |name: &&str| request.is_some_and(|request| request.field(name).is_some());
        route.mask = match MASKS.into_iter().find(in_query) {
            Some(name) => Some(Slot::Query(name)),
            None => MASKS.into_iter().find(in_body).map(Slot::Body),
        };
        if let Some(project) = self.project.filter(|_| in_body(&"projectId")) {
            route.envelope.insert("projectId".into(), project.into());
        }
        route.link = self.with_required(operation, route.link)?;
        Ok(route)
    }

    fn delete(&self) -> Result<Route> {
        let operation = self.method(&["delete"]).ok_or_else(|| {
            let collection = quirks::collection(self.link);
            Error::input(format!("the API has no method that deletes {collection}"))
                .hint("take the document out of the files")
        })?;
        let unsupported = || self.unsupported("delete");
        let mut route = self.route(operation).ok_or_else(unsupported)?;
        if quirks::is_tag_binding(self.link) {
            route.link = self.link.bare();
        } else if route.link.bare() == self.link.parent() && operation.takes("name") {
            route.link = route.link.with("name", self.link.name());
        } else if route.link.bare() != self.link.bare() && route.link.parent() != self.link.bare() {
            return Err(unsupported());
        }
        route.link = self.with_required(operation, route.link)?;
        Ok(route)
    }

    fn unsupported(&self, verb: &str) -> Error {
        Error::input(format!(
            "the API's way to {verb} {} is not a request that can be made from a definition",
            quirks::collection(self.link)
        ))
        .hint("send the API's own request, with `state: special-post` or another tool")
    }
}
