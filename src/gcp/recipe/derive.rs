//! A recipe from a discovery document.

use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::{Recipe, Route, Setter, Slot, naming, no_project};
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

struct Deriver<'a> {
    api: &'a Api,
    collection: &'a Collection,
    link: &'a Link,
    project: Option<&'a str>,
    /// The name of the resource's schema.
    schema: &'a str,
}

pub fn recipe(api: Arc<Api>, link: &Link, project: Option<&str>) -> Result<Recipe> {
    let found = api.method_at(link, "get");
    let (get, collection) = found.ok_or_else(|| no_such_resource(&api, link))?;
    let schema = get.response().unwrap_or_default();
    let deriver = Deriver {
        api: &api,
        collection,
        link,
        project,
        schema,
    };
    deriver.check_query()?;
    let (create, named) = match deriver.create() {
        Ok((route, named)) => (Ok(route), named),
        Err(error) => (Err(error), None),
    };
    let read = deriver.with_given(get, link.bare());
    Ok(Recipe {
        link: deriver.with_required(get, read)?,
        names: deriver.names(named),
        create,
        update: deriver.update_method().map(|it| deriver.update(it)),
        delete: deriver.delete(),
        setters: deriver.setters(),
        schema: Some((api.clone(), schema.to_owned())),
    })
}

fn no_such_resource(api: &Api, link: &Link) -> Error {
    let path = link.relative().join("/");
    let error = Error::input(format!("the {} API has no resource at {path}", link.api()));
    let word = link.collection();
    if api.method_at(link, "list").is_some() {
        error.hint("this is a collection: add the resource's name")
    } else if api.words().any(|known| known == word) {
        error.hint("write the resource's whole path, as a GET takes it; an action needs `state: special-post`")
    } else {
        error
            .hint("check the path, and the version of the API")
            .suggest(word, api.words())
    }
}

impl<'a> Deriver<'a> {
    fn method(&self, names: &[&str]) -> Option<&'a Operation> {
        names
            .iter()
            .find_map(|name| self.collection.methods.get(*name))
    }

    /// Where there is a `partialUpdate…`, as in Bigtable, `update` writes only some of the fields.
    fn update_method(&self) -> Option<&'a Operation> {
        let mut methods = self.collection.methods.iter();
        let partial = methods.find(|(name, _)| name.starts_with("partialUpdate"));
        (self.method(&["patch"]))
            .or(partial.map(|(_, operation)| operation))
            .or(self.method(&["update"]))
    }

    fn shape(&self) -> Option<Shape<'a>> {
        self.api.shape(self.schema)
    }

    /// A parameter in `path` goes to each method that takes it.
    fn check_query(&self) -> Result<()> {
        let methods = ["get", "create", "insert", "patch", "update", "delete"];
        let methods = methods.iter().filter_map(|name| self.method(&[name]));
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
    fn with_given(&self, operation: &Operation, link: Link) -> Link {
        let given = self.link.query().iter();
        given
            .filter(|(name, _)| operation.takes(name))
            .fold(link, |link, (name, value)| link.with(name, value))
    }

    fn route(&self, operation: &Operation) -> Option<Route> {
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

    fn request(&self, route: &Route) -> Option<Shape<'a>> {
        self.api.shape(route.request.as_ref()?)
    }

    fn with_required(&self, operation: &Operation, mut link: Link) -> Result<Link> {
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

        let parameters: Vec<_> = operation.query().map(|(name, _)| name).collect();
        let known = quirks::named(self.link);
        let mut named = None;
        if route.link.bare() == self.link.bare() && route.method == Method::PUT {
            // The URL names it.
        } else if matches!(known, Some(Named::ByGoogle))
            || route.link.bare() != self.link.parent() && !matches!(known, Some(Named::RecordSet))
        {
            return Err(naming::chosen_by_google(self.link));
        } else if let Some(name) =
            naming::id_parameter(self.link, &parameters).filter(|_| !self.has_short_names())
        {
            route.link = route.link.with(name, naming::id(self.link));
        } else if let Some(name) = naming::id_among(self.link, &request_fields) {
            route
                .envelope
                .insert(name.to_owned(), naming::id(self.link).into());
        } else {
            named = known.filter(|named| self.has_fields_for(*named));
            if named.is_none() {
                return Err(naming::chosen_by_google(self.link));
            }
        }
        route.link = self.with_required(operation, route.link)?;
        Ok((route, named))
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

    fn field(&self, dotted: &str) -> Option<Shape<'a>> {
        dotted.split('.').try_fold(self.shape()?, Shape::field)
    }

    /// The fields that repeat the URL. If the id is sent outside the body, `name` reads back as the whole path. If
    /// Google picks the id, `name` may be only a label.
    fn names(&self, named: Option<Named>) -> Vec<(&'static str, Value)> {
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
            return Err(unsupported());
        }
        let in_query = |name: &&str| operation.takes(name);
        if route.link.bare() != self.link.bare() {
            // Autoscalers and Cloud SQL users are updated on their collection.
            let name = ["autoscaler", "name"].into_iter().find(in_query);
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
        if route.link.bare() == self.link.parent() && operation.takes("name") {
            route.link = route.link.with("name", self.link.name());
        } else if route.link.bare() != self.link.bare() && route.link.parent() != self.link.bare() {
            return Err(unsupported());
        }
        route.link = self.with_required(operation, route.link)?;
        Ok(route)
    }

    fn setters(&self) -> Vec<Setter> {
        let irregular = quirks::setters(self.link).iter();
        let irregular =
            irregular.filter_map(|[field, method, key]| self.setter(field, method, key));
        let moves = self.field("parent").is_some_and(|it| !it.is_read_only());
        let moved = self.setter("parent", "move", "destinationParent");
        let mut setters: Vec<_> = irregular.chain(moved.filter(|_| moves)).collect();
        let methods = self.collection.methods.keys();
        let named = methods.filter(|_| self.link.api() == "compute");
        for setter in named.filter_map(|method| self.named_setter(method)) {
            if setters.iter().all(|known| known.field != setter.field) {
                setters.push(setter);
            }
        }
        setters
    }

    /// Compute's `setX` changes the field `x`. If there is none, it changes the one field that its request has.
    fn named_setter(&self, method: &str) -> Option<Setter> {
        let subject = method.strip_prefix("set")?;
        let mut fields = self.shape()?.fields().map(|(name, _)| name);
        let own = fields.find(|name| name.eq_ignore_ascii_case(subject));
        let request = self.api.shape(self.method(&[method])?.request()?)?;
        let keys: Vec<_> = request.fields().map(|(name, _)| name).collect();
        let only = keys.first().copied().filter(|_| keys.len() == 1);
        let field = own.or(only)?;
        self.setter(field, method, only.unwrap_or(field))
    }

    fn setter(&self, name: &str, method: &str, key: &str) -> Option<Setter> {
        let (field, operation) = self.field(name).zip(self.method(&[method]))?;
        let route = self.route(operation)?;
        let subject = match route.link.verb() {
            Some(_) => route.link.bare(),
            None => route.link.parent(),
        };
        let request = self.request(&route);
        let has = |name: &str| request.is_some_and(|request| request.field(name).is_some());
        let bare = field.reference().is_some() && field.reference() == operation.request();
        let takes_it = bare || has(key) || key.is_empty();
        (takes_it && subject == self.link.bare()).then(|| Setter {
            field: name.to_owned(),
            key: key.to_owned(),
            guard: ["labelFingerprint", "fingerprint"]
                .into_iter()
                .find(|guard| !bare && has(guard)),
            bare,
            route,
        })
    }

    fn unsupported(&self, verb: &str) -> Error {
        Error::input(format!(
            "the API's way to {verb} {} is not a request that can be made from a definition",
            quirks::collection(self.link)
        ))
        .hint("send the API's own request, with `state: special-post` or another tool")
    }
}
