//! How one resource is created, updated and deleted: from its API's discovery document, or by convention.

mod convention;
mod derive;
mod listing;
mod naming;
mod setters;

use std::sync::Arc;

use http::Method;
use serde_json::{Map, Value};

pub(super) use convention::is_resource;
pub(super) use derive::is_readable;
pub(super) use listing::Listing;

use super::discovery::{Api, Shape};
use super::{Call, Link};
use crate::error::{Error, Result};
use crate::http::{json, unexpected_answer};

#[derive(Clone)]
pub(super) struct Recipe {
    pub link: Link,
    /// The document, and the name of the resource's schema in it.
    schema: Option<(Arc<Api>, String)>,
    /// The fields that repeat the URL, each with the value that a write sends.
    pub names: Vec<(&'static str, Value)>,
    /// The error says why the resource cannot be created.
    pub create: Result<Route>,
    /// `None` when the API has no update, so that a change is a replacement.
    pub update: Option<Result<Route>>,
    pub delete: Result<Route>,
    pub setters: Vec<Setter>,
    /// It has no get, and is read from its collection's list.
    pub is_only_listed: bool,
    /// Google makes and removes it with its parent, as it does a setting or a project's service.
    pub is_fixture: bool,
}

/// One API method, with the parts of its request that do not depend on the definition.
#[derive(Clone, Default)]
pub(super) struct Route {
    pub method: Method,
    pub link: Link,
    retry_key: Option<&'static str>,
    /// The schema of the request, where that is not the resource's.
    request: Option<String>,
    /// The field of the request that holds the resource.
    wrapper: Option<String>,
    /// Fixed fields of the request, such as an id.
    envelope: Map<String, Value>,
    mask: Option<Slot>,
}

/// Where the update mask goes, and under which name.
#[derive(Clone, Copy)]
enum Slot {
    Query(&'static str),
    Body(&'static str),
}

/// A method that changes one field.
#[derive(Clone)]
pub(super) struct Setter {
    /// Dotted.
    pub field: String,
    pub route: Route,
    pub body: Body,
    /// The resource's fingerprint or etag that goes with it, and its dotted place in the request.
    pub guard: Option<(&'static str, String)>,
}

/// What a setter sends.
#[derive(Clone)]
pub(super) enum Body {
    Nothing,
    /// The field's value, and not an object that holds it.
    Value,
    /// The value at this dotted place.
    At {
        key: String,
        /// The request takes a number as text.
        is_text: bool,
        /// What stands for a field that is removed, where null is left out. `None` if it cannot be removed.
        blank: Option<Value>,
    },
    /// An empty request, since the method itself stands for this value.
    Switch {
        value: Value,
        is_on: bool,
    },
}

impl Setter {
    /// A size or a version has no value that means "none".
    pub fn can_remove(&self) -> bool {
        !matches!(self.body, Body::At { blank: None, .. })
    }

    /// Whether it changes the field at these keys, or one that holds it.
    pub fn covers(&self, keys: &[&str]) -> bool {
        keys.starts_with(&Vec::from_iter(self.field.split('.')))
    }
}

/// Who chooses the name of a new resource.
#[derive(Clone, Copy, PartialEq)]
enum Namer {
    User,
    Google,
}

impl Recipe {
    /// `project` is for the few resources whose URL has none.
    pub fn new(api: Option<Arc<Api>>, link: &Link, project: Option<&str>) -> Result<Self> {
        match api {
            Some(api) => derive::recipe(api, link, project, Namer::User),
            None => convention::recipe(link, project),
        }
    }

    pub fn shape(&self) -> Option<Shape<'_>> {
        let (api, name) = self.schema.as_ref()?;
        api.shape(name)
    }

    /// Refuses an answer that is not plainly the resource. A merge onto it would drop what the resource holds.
    pub fn recognise(&self, answer: Value) -> Result<Value> {
        let is_own = |key: &String| match self.shape().filter(|shape| shape.is_message()) {
            Some(shape) => shape.field(key).is_some(),
            None => !matches!(key.as_str(), "error" | "message"),
        };
        // A few settings have no name, and so no field at all while each has its default.
        let may_be_empty = self.shape().is_some_and(|shape| {
            let naming = ["name", "id", "kind", "metadata"];
            self.names.is_empty() && naming.iter().all(|field| shape.field(field).is_none())
        });
        let keys = || json::fields(&answer).map(|(key, _)| key);
        if keys().next().is_none() && may_be_empty || keys().any(is_own) {
            return Ok(answer);
        }
        Err(unexpected_answer(format!(
            "GET {} was not answered with the resource",
            self.link.bare()
        )))
    }

    /// Whether a method sets this field at the top, although the resource's own requests cannot.
    pub fn has_setter(&self, field: &str) -> bool {
        self.setters.iter().any(|setter| setter.field == field)
    }

    /// The values that methods such as `pause` give this field, each with whether it means "on".
    pub fn switches(&self, field: &str) -> impl Iterator<Item = (&Value, bool)> {
        let own = self.setters.iter().filter(move |it| it.field == field);
        own.filter_map(|setter| match &setter.body {
            Body::Switch { value, is_on } => Some((value, *is_on)),
            _ => None,
        })
    }

    /// Whether only its setter may write this field at the top.
    pub fn is_set_apart(&self, field: &str) -> bool {
        let shape = self.shape().and_then(|shape| shape.field(field));
        self.has_setter(field) && shape.is_some_and(Shape::is_read_only)
    }

    /// The create request, where it is more than the resource.
    fn create_request(&self) -> Option<Shape<'_>> {
        let (api, _) = self.schema.as_ref()?;
        api.shape(self.create.as_ref().ok()?.request.as_ref()?)
    }

    /// A field that only the create request has, such as the clusters of a Bigtable instance.
    pub fn create_option(&self, name: &str) -> Option<Shape<'_>> {
        let route = self.create.as_ref().ok()?;
        let taken = route.wrapper.as_deref() == Some(name)
            || route.envelope.contains_key(name)
            || name == "validateOnly"
            || self.shape()?.field(name).is_some();
        self.create_request()?.field(name).filter(|_| !taken)
    }

    pub fn create_options(&self) -> impl Iterator<Item = (&str, Shape<'_>)> {
        let fields = self.create_request().into_iter().flat_map(Shape::fields);
        fields.filter(|(name, _)| self.create_option(name).is_some())
    }

    /// Whether the create request has room for this field at the top of the resource.
    pub fn create_carries(&self, field: &str) -> bool {
        let is_wrapped = self.create.as_ref().is_ok_and(|it| it.wrapper.is_some());
        let request = self.create_request().filter(|_| !is_wrapped);
        !self.is_set_apart(field) && request.is_none_or(|it| it.field(field).is_some())
    }

    pub fn create_call(&self, body: &Value) -> Result<Call> {
        let mut route = self.create.clone()?;
        let mut resource = Map::new();
        for (key, value) in json::fields(body) {
            match self.create_option(key) {
                Some(_) => route.envelope.insert(key.clone(), value.clone()),
                None => resource.insert(key.clone(), value.clone()),
            };
        }
        let mut resource = Value::Object(resource);
        if naming::is_in_body(&route, &self.link) {
            self.add_names(&mut resource);
        }
        // Fields that the create request cannot carry are written by a later update.
        if let Value::Object(fields) = &mut resource {
            fields.retain(|key, _| self.create_carries(key));
        }
        // A setting that has never been written is made by its update, which needs a mask.
        let mask = Vec::from_iter(json::fields(body).map(|(key, _)| key.clone()));
        Ok(route.call(Some(resource), &mask))
    }

    pub fn add_names(&self, resource: &mut Value) {
        for (field, value) in &self.names {
            put(resource, &Vec::from_iter(field.split('.')), value.clone());
        }
    }
}

impl Route {
    /// Sets a query parameter.
    fn with(mut self, name: &str, value: &str) -> Self {
        self.link = self.link.with(name, value);
        self
    }

    pub fn has_mask(&self) -> bool {
        self.mask.is_some()
    }

    pub fn call(&self, resource: Option<Value>, mask: &[String]) -> Call {
        let mut link = self.link.clone();
        let mut envelope = self.envelope.clone();
        match self.mask {
            Some(Slot::Query(name)) => link = link.with(name, &mask.join(",")),
            Some(Slot::Body(name)) => _ = envelope.insert(name.into(), mask.join(",").into()),
            None => {}
        }
        let body = resource.map(|resource| {
            match (&self.wrapper, resource) {
                (Some(wrapper), resource) => _ = envelope.insert(wrapper.clone(), resource),
                (None, Value::Object(fields)) => envelope.extend(fields),
                (None, other) => return other,
            }
            Value::Object(envelope)
        });
        Call {
            method: self.method.clone(),
            link,
            body,
            retry_key: self.retry_key,
            confidential: false,
        }
    }
}

/// Sets the value at a path of keys, making the maps on the way.
pub(super) fn put(document: &mut Value, keys: &[&str], value: Value) {
    let mut place = document;
    for key in keys {
        if !place.is_object() {
            *place = Value::Object(Map::new());
        }
        place = &mut place[*key];
    }
    *place = value;
}

fn no_project() -> Error {
    Error::input("no Google Cloud project is set to create it in")
        .hint("write `project:`, pass --project, or set GOOGLE_CLOUD_PROJECT")
}
