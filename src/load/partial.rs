//! Values of which some parts exist only after another document has been applied.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Data, Key, Node};
use crate::error::Place;
use crate::placeholder::UNKNOWN;

/// The value of a variable or a result. A clone shares its contents.
#[derive(Debug, Clone)]
pub(crate) enum Partial {
    Known(Arc<Value>),
    Unknown,
    List(Arc<[Partial]>),
    Map(Arc<IndexMap<String, Partial>>, More),
}

/// The fields that a map may have beyond those that it has now.
#[derive(Debug, Clone, Default)]
pub(crate) enum More {
    None,
    #[default]
    Any,
    /// Those that the resource's schema names.
    Named(Arc<[String]>),
}

/// The places in a JSON document whose values are unknown, each as keys and list indexes. The JSON holds a
/// placeholder there, which is only for display.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnknownPaths(pub Vec<Vec<String>>);

impl UnknownPaths {
    /// The value itself is unknown.
    pub fn whole() -> Self {
        Self(vec![Vec::new()])
    }

    pub fn at(path: &[&str]) -> Self {
        Self(vec![path.iter().map(|step| (*step).to_owned()).collect()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_whole(&self) -> bool {
        self.0.iter().any(Vec::is_empty)
    }

    /// The paths as seen from the value at `step`.
    pub fn under(&self, step: &str) -> Self {
        let inside = self.0.iter().filter_map(|path| match path.split_first() {
            Some((first, rest)) => (first == step).then(|| rest.to_vec()),
            None => Some(Vec::new()),
        });
        Self(inside.collect())
    }

    /// The paths as seen from the value at the end of `steps`.
    pub fn below(&self, steps: impl IntoIterator<Item = impl ToString>) -> Self {
        let descend = |paths: Self, step: String| paths.under(&step);
        match self.is_empty() {
            true => Self::default(),
            false => (steps.into_iter().map(|step| step.to_string())).fold(self.clone(), descend),
        }
    }

    /// The document with null in place of each placeholder.
    pub fn cleared<'a>(&self, document: &'a Value) -> Cow<'a, Value> {
        let mut document = Cow::Borrowed(document);
        if !self.is_empty() {
            self.visit(document.to_mut(), |value| *value = Value::Null);
        }
        document
    }

    pub fn visit(&self, document: &mut Value, mut visit: impl FnMut(&mut Value)) {
        for path in &self.0 {
            let found = path
                .iter()
                .try_fold(&mut *document, |value, step| match value {
                    Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
                    _ => value.get_mut(step),
                });
            found.map(&mut visit);
        }
    }

    /// Adds the paths of the value at `step`.
    pub fn nest(&mut self, step: impl ToString, inner: Self) {
        for mut path in inner.0 {
            path.insert(0, step.to_string());
            self.0.push(path);
        }
    }
}

impl<T: Into<Value>> From<T> for Partial {
    fn from(value: T) -> Self {
        Self::Known(Arc::new(value.into()))
    }
}

impl Partial {
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(items.into_iter().collect())
    }

    pub fn map<K: Into<String>>(fields: impl IntoIterator<Item = (K, Self)>) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name.into(), value));
        Self::Map(Arc::new(fields.collect()), More::None)
    }

    /// A resource that is yet to be written, so that any of its maps may gain fields. `more` is for the outermost.
    pub fn pending(value: &Value, unknown: &UnknownPaths, more: More) -> Self {
        let inner = |step: &str, value: &Value| match value {
            Value::Null => Value::Null.into(),
            _ => Self::pending(value, &unknown.under(step), More::Any),
        };
        match value {
            _ if value.is_null() || unknown.is_whole() => Self::Unknown,
            Value::Array(items) => {
                let item = |(index, item): (usize, _)| inner(&index.to_string(), item);
                Self::list(items.iter().enumerate().map(item))
            }
            Value::Object(fields) => {
                let field = |(name, value): (&String, _)| (name.clone(), inner(name, value));
                Self::Map(Arc::new(fields.iter().map(field).collect()), more)
            }
            _ => value.clone().into(),
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }

    pub fn get(&self, name: &str) -> Option<Self> {
        match self {
            Self::Known(value) => value.get(name).cloned().map(Self::from),
            Self::Map(fields, _) => fields.get(name).cloned(),
            Self::Unknown | Self::List(_) => None,
        }
    }

    /// `None` unless it is a list.
    pub fn items(&self) -> Option<Vec<Self>> {
        match self {
            Self::Known(value) => Some(value.as_array()?.iter().cloned().map(Self::from).collect()),
            Self::List(items) => Some(items.to_vec()),
            Self::Unknown | Self::Map(..) => None,
        }
    }

    /// A map with further fields.
    pub fn extended(&self, extra: impl IntoIterator<Item = (String, Self)>) -> Self {
        let Self::Map(fields, more) = self else {
            return self.clone();
        };
        let mut fields = IndexMap::clone(fields);
        fields.extend(extra);
        Self::Map(Arc::new(fields), more.clone())
    }

    /// The whole value, if all of it is known.
    pub fn known(&self) -> Option<Value> {
        match self {
            Self::Known(value) => Some(Value::clone(value)),
            Self::List(items) => items.iter().map(Self::known).collect(),
            Self::Map(fields, More::None) => (fields.iter())
                .map(|(name, value)| Some((name.clone(), value.known()?)))
                .collect(),
            Self::Unknown | Self::Map(..) => None,
        }
    }

    /// With placeholders for what is unknown.
    pub fn shown(&self) -> Value {
        self.to_node(&Place::whole("")).to_json()
    }

    /// A map that may gain fields is unknown as a whole.
    pub fn to_node(&self, place: &Place) -> Node {
        let data = match self {
            Self::Known(value) => return Node::from_json(Value::clone(value), place),
            Self::List(items) => Data::List(items.iter().map(|item| item.to_node(place)).collect()),
            Self::Map(fields, More::None) => {
                let entry = |(name, value): (&String, &Self)| {
                    (Key::new(name.clone(), place), value.to_node(place))
                };
                Data::Map(fields.iter().map(entry).collect())
            }
            Self::Unknown | Self::Map(..) => Data::Unknown(UNKNOWN.into()),
        };
        Node::new(data, place)
    }
}

impl Node {
    pub fn to_partial(&self) -> Partial {
        match &self.data {
            _ if !self.holds_unknown() => self.to_json().into(),
            Data::List(items) => Partial::list(items.iter().map(Self::to_partial)),
            Data::Map(entries) => {
                Partial::map((entries.iter()).map(|(key, value)| (&key.name, value.to_partial())))
            }
            _ => Partial::Unknown,
        }
    }

    pub fn unknown(place: &Place) -> Self {
        Partial::Unknown.to_node(place)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.data, Data::Unknown(_))
    }

    pub fn holds_unknown(&self) -> bool {
        self.is_unknown() || self.children().any(Self::holds_unknown)
    }

    /// With null for what is unknown.
    pub fn known_json(&self) -> Value {
        self.unknown_paths().cleared(&self.to_json()).into_owned()
    }

    pub fn unknown_paths(&self) -> UnknownPaths {
        if self.is_unknown() {
            return UnknownPaths::whole();
        }
        let mut paths = UnknownPaths::default();
        for (index, item) in self.items().iter().enumerate() {
            paths.nest(index, item.unknown_paths());
        }
        for (key, value) in self.entries() {
            paths.nest(&key.name, value.unknown_paths());
        }
        paths
    }

    /// The value at `place`, or the value of the key that stands there.
    pub fn find(&self, place: &Place) -> Option<&Self> {
        let by_key = || self.entries().iter().find(|(key, _)| key.place == *place);
        let outermost = (self.place == *place).then_some(self);
        outermost
            .or_else(|| Some(&by_key()?.1))
            .or_else(|| self.children().find_map(|child| child.find(place)))
    }
}
