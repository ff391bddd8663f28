//! A document as a tree in which every value keeps its file and line.

use serde_json::{Number, Value};

use crate::error::{Error, Place};

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub place: Place,
    pub data: Data,
    /// An expression made it from a secret, or from an action's answer.
    pub secret: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Data {
    Null,
    Bool(bool),
    /// With the text as written where the number prints otherwise, as `1.10` does.
    Number(Number, Option<Box<str>>),
    Text(String, Style),
    List(Vec<Node>),
    Map(Vec<(Key, Node)>),
    /// It exists only once another document has been applied. The text is how a plan shows it.
    Unknown(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Written without quotes, so that Ansible would read `yes` as true.
    Plain,
    Quoted,
    /// Never a template: marked `!unsafe`, or the result of one.
    Literal,
}

#[derive(Debug, Clone)]
pub(crate) struct Key {
    pub name: String,
    pub place: Place,
}

impl Key {
    pub fn new(name: impl Into<String>, place: &Place) -> Self {
        Self {
            name: name.into(),
            place: place.clone(),
        }
    }
}

impl Node {
    pub fn new(data: Data, place: &Place) -> Self {
        Self {
            place: place.clone(),
            data,
            secret: false,
        }
    }

    /// A tree whose values all have one place, and whose text is literal.
    pub fn from_json(value: Value, place: &Place) -> Self {
        let data = match value {
            Value::Null => Data::Null,
            Value::Bool(value) => Data::Bool(value),
            Value::Number(number) => Data::Number(number, None),
            Value::String(text) => Data::Text(text, Style::Literal),
            Value::Array(items) => Data::List(
                items
                    .into_iter()
                    .map(|item| Self::from_json(item, place))
                    .collect(),
            ),
            Value::Object(fields) => {
                let entry = |(name, value): (String, _)| {
                    (Key::new(name, place), Self::from_json(value, place))
                };
                Data::Map(fields.into_iter().map(entry).collect())
            }
        };
        Self::new(data, place)
    }

    /// A number that was written otherwise than it prints (`1.10`, `1234e56`) stays that text: the clouds read a
    /// quoted number, but none can restore the zero of a version.
    pub fn to_json(&self) -> Value {
        match &self.data {
            Data::Null => Value::Null,
            Data::Bool(value) => Value::Bool(*value),
            Data::Number(_, Some(written)) => Value::String(written.to_string()),
            Data::Number(number, None) => Value::Number(number.clone()),
            Data::Text(text, _) | Data::Unknown(text) => Value::String(text.clone()),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.name.clone(), value.to_json()))
                .collect(),
        }
    }

    pub fn entries(&self) -> &[(Key, Self)] {
        match &self.data {
            Data::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Self] {
        match &self.data {
            Data::List(items) => items,
            _ => &[],
        }
    }

    /// The items of a list, or the values of a map.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let values = self.entries().iter().map(|(_, value)| value);
        self.items().iter().chain(values)
    }

    /// Itself and every value inside it.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            waiting
                .pop()
                .inspect(|node| waiting.extend(node.children()))
        })
    }

    /// Removes the entries of a map that `keep` does not want.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Self) -> bool) {
        if let Data::Map(entries) = &mut self.data {
            entries.retain_mut(|(key, value)| keep(&key.name, value));
        }
    }

    /// A copy of a map with only some of its entries.
    pub fn only(&self, keep: impl Fn(&str, &Self) -> bool) -> Self {
        let entries = self
            .entries()
            .iter()
            .filter(|(key, value)| keep(&key.name, value));
        Self::new(Data::Map(entries.cloned().collect()), &self.place)
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.entries()
            .iter()
            .find(|(key, _)| key.name == name)
            .map(|(_, value)| value)
    }

    /// Sets a key of a map, in its old position if it had one.
    pub fn set(&mut self, name: &str, value: Self) {
        let Data::Map(entries) = &mut self.data else {
            return;
        };
        match entries.iter_mut().find(|(key, _)| key.name == name) {
            Some((_, old)) => *old = value,
            None => entries.push((Key::new(name, &value.place), value)),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Self> {
        let Data::Map(entries) = &mut self.data else {
            return None;
        };
        let index = entries.iter().position(|(key, _)| key.name == name)?;
        Some(entries.remove(index).1)
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.data {
            Data::Text(text, _) => Some(text),
            _ => None,
        }
    }

    /// Whether it is a document of this kind, written without a template.
    pub fn is_kind(&self, kind: &str) -> bool {
        let written = self.get("kind").and_then(Self::as_str);
        written.is_some_and(|written| written.trim().eq_ignore_ascii_case(kind))
    }

    /// Any single value as it was written.
    pub fn as_text(&self) -> Option<String> {
        match &self.data {
            Data::Bool(value) => Some(value.to_string()),
            Data::Number(_, Some(written)) => Some(written.to_string()),
            Data::Number(number, None) => Some(number.to_string()),
            Data::Text(text, _) => Some(text.clone()),
            Data::Null | Data::List(_) | Data::Map(_) | Data::Unknown(_) => None,
        }
    }

    /// The place of the value at a path of keys and list indexes, or of as much of the path as exists.
    pub fn place_of<S: AsRef<str>>(&self, path: impl IntoIterator<Item = S>) -> &Place {
        let (mut node, mut place) = (self, &self.place);
        for step in path {
            let step = step.as_ref();
            let entry = node.entries().iter().find(|(key, _)| key.name == step);
            let item = || {
                node.items()
                    .get(step.parse::<usize>().ok()?)
                    .map(|item| (item, &item.place))
            };
            match entry.map(|(key, value)| (value, &key.place)).or_else(item) {
                Some(inner) => (node, place) = inner,
                None => break,
            }
        }
        place
    }

    /// A mistake in the value at a dotted path, such as `rules.2.ports`.
    pub fn error(&self, path: &str, message: impl Into<String>) -> Error {
        Error::input(message).at(self.place_of(path.split('.')))
    }

    /// Roughly its weight in memory, in values.
    pub fn size(&self) -> usize {
        match &self.data {
            Data::Text(text, _) => 1 + text.len() / 64,
            Data::List(items) => items.iter().map(Self::size).sum::<usize>() + 1,
            Data::Map(entries) => {
                entries
                    .iter()
                    .map(|(_, value)| 1 + value.size())
                    .sum::<usize>()
                    + 1
            }
            _ => 1,
        }
    }

    /// What it is, for an error message.
    pub fn describe(&self) -> String {
        match &self.data {
            Data::Null => "nothing".into(),
            Data::List(_) => "a list".into(),
            Data::Map(_) => "a map".into(),
            Data::Unknown(text) => text.clone(),
            _ => format!("`{}`", self.as_text().unwrap_or_default()),
        }
    }
}
