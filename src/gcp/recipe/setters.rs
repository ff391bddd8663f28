//! Finds in a discovery document the fields that change through a method of their own.

use serde_json::{Value, json};

use super::derive::Deriver;
use super::{Body, Route, Setter};
use crate::gcp::discovery::Shape;
use crate::gcp::quirks;

/// Fields of GKE's update requests that name their subject.
const GKE_ADDRESS: [&str; 6] = [
    "projectId",
    "zone",
    "clusterId",
    "nodePoolId",
    "name",
    "etag",
];
/// A cluster's update has fields of the same names as these have, but means one node pool or the default for new ones.
const GKE_NODE_SETTINGS: [&str; 2] = ["nodeConfig", "nodePoolAutoConfig"];

impl Deriver<'_> {
    /// Where two could change a field, the first one counts.
    pub fn setters(&self) -> Vec<Setter> {
        let irregular = quirks::setters(self.link).iter();
        let irregular =
            irregular.filter_map(|[field, method, key]| self.setter(field, method, key));
        let moves = self.field("parent").is_some_and(|it| !it.is_read_only());
        let moved = self.setter("parent", "move", "destinationParent");
        let mut setters: Vec<_> = irregular.chain(moved.filter(|_| moves)).collect();
        let methods = self.collection.methods.keys();
        let named = methods.filter(|_| matches!(self.link.api(), "compute" | "container"));
        let named = named.filter_map(|method| self.named_setter(method));
        for setter in self.desired_setters().into_iter().chain(named) {
            // A row of the table about a part of a field says that only this part can change.
            let mut known = setters.iter().map(|it| Vec::from_iter(it.field.split('.')));
            if !known.any(|keys| setter.covers(&keys)) {
                setters.push(setter);
            }
        }
        setters.extend(self.switches().into_iter().flatten());
        setters
    }

    /// `setX` changes the field `x`. If there is none, it changes the one field that its request has.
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

    /// GKE's update is a request of its own, in which `desiredX` or `x` stands for a field `x` at or near the top.
    fn desired_setters(&self) -> Vec<Setter> {
        let update = self.method(&["update"]);
        let request = update.and_then(|it| self.api.shape(it.request()?));
        let Some(request) = request.filter(|_| self.link.api() == "container") else {
            return Vec::new();
        };
        let (holder, prefix, request) = match request.field("update") {
            Some(inner) => ("update.", "desired", inner),
            None => ("", "", request),
        };
        let setter = |(key, taken): (&str, Shape)| {
            let name = key.strip_prefix(prefix)?;
            let (field, own) = self.stood_for(name, taken)?;
            // A list or map is wrapped in a message, so that an empty one can be told from none.
            let key = match wrapped(taken).filter(|_| !own.is_message()) {
                Some(inner) => format!("{holder}{key}.{inner}"),
                None => format!("{holder}{key}"),
            };
            self.setter(&field, "update", &key)
        };
        let fields = request.fields();
        (fields.filter(|(key, _)| !GKE_ADDRESS.contains(key)))
            .filter_map(setter)
            .collect()
    }

    /// The dotted field of this name and type: at the top, or else one level down, or else the only one of this type.
    fn stood_for(&self, name: &str, taken: Shape) -> Option<(String, Shape<'_>)> {
        let fits = |own: Shape| {
            !own.is_read_only()
                && (own.reference() == taken.reference()
                    || !own.is_message() && wrapped(taken).is_some())
        };
        let tops = Vec::from_iter(self.shape()?.fields());
        let holders = tops
            .iter()
            .filter(|(it, _)| !GKE_NODE_SETTINGS.contains(it));
        let below = holders.flat_map(|(top, shape)| {
            (shape.fields()).map(move |(field, own)| (format!("{top}.{field}"), own))
        });
        let named = tops.iter().map(|(top, own)| (top.to_string(), *own));
        let is_namesake = |field: &str| {
            (field.rsplit('.').next()).is_some_and(|last| last.eq_ignore_ascii_case(name))
        };
        let mut typed = (named.clone())
            .filter(|(_, own)| own.reference().is_some() && own.reference() == taken.reference());
        (named.chain(below))
            .find(|(field, own)| is_namesake(field) && fits(*own))
            .or_else(|| typed.next().filter(|_| typed.next().is_none()))
    }

    /// `enable` and `disable`, or `resume` and `pause`, which change `disabled` or `state`.
    fn switches(&self) -> Option<[Setter; 2]> {
        let switch = |(method, states): (&str, &[&str]), is_on: bool| {
            let flag = self.field("disabled").filter(|_| method.ends_with("able"));
            let (field, value) = match flag {
                Some(_) => ("disabled", json!(!is_on)),
                None => {
                    let choices = self.field("state")?.choices();
                    let is_choice = |state: &&&str| choices.iter().any(|it| it == *state);
                    ("state", json!(states.iter().find(is_choice)?))
                }
            };
            let route = self.own_route(method).filter(|it| it.request.is_some())?;
            Some(Setter {
                field: field.into(),
                guard: self.guard(&route, ""),
                body: Body::Switch { value, is_on },
                route,
            })
        };
        (quirks::SWITCHES.into_iter())
            .find_map(|[on, off]| Some([switch(on, true)?, switch(off, false)?]))
    }

    /// The route of a method that acts on this very resource.
    fn own_route(&self, method: &str) -> Option<Route> {
        let route = self.route(self.method(&[method])?)?;
        let called = route.link.bare();
        [called.parent(), called]
            .contains(&self.link.bare())
            .then_some(route)
    }

    fn taken(&self, route: &Route, key: &str) -> Option<Shape<'_>> {
        key.split('.').try_fold(self.request(route)?, Shape::field)
    }

    /// The guard that the request has at its top, or in the message that holds `key`.
    fn guard(&self, route: &Route, key: &str) -> Option<(&'static str, String)> {
        let holder = key.strip_prefix("update.").map_or("", |_| "update.");
        let guards = ["labelFingerprint", "fingerprint", "etag"].into_iter();
        guards
            .map(|guard| (guard, format!("{holder}{guard}")))
            .find(|(_, place)| self.taken(route, place).is_some())
    }

    fn setter(&self, name: &str, method: &str, key: &str) -> Option<Setter> {
        let (field, route) = self.field(name).zip(self.own_route(method))?;
        let is_bare = field.reference().is_some() && field.reference() == route.request.as_deref();
        let body = match key {
            _ if is_bare => Body::Value,
            "" => Body::Nothing,
            _ => {
                let taken = self.taken(&route, key)?;
                let is_gke = self.link.api() == "container";
                Body::At {
                    key: key.to_owned(),
                    is_text: is_gke && taken.kind() == "string",
                    // Compute removes what its request leaves out, and GKE keeps it.
                    blank: if is_gke {
                        blank(name, taken)
                    } else {
                        Some(Value::Null)
                    },
                }
            }
        };
        Some(Setter {
            field: name.to_owned(),
            guard: self.guard(&route, key).filter(|_| !is_bare),
            body,
            route,
        })
    }
}

/// The name of a message's only field, if that is a list or a map.
fn wrapped(message: Shape<'_>) -> Option<&str> {
    let mut fields = message.fields();
    let (name, only) = fields.next().filter(|_| fields.next().is_none())?;
    (only.item().or(only.entry())).map(|_| name)
}

fn blank(field: &str, shape: Shape) -> Option<Value> {
    match shape.kind() {
        "object" => Some(json!({})),
        "array" if field != "locations" => Some(json!([])),
        "boolean" => Some(json!(false)),
        _ => None,
    }
}
