//! Turns a [`Node`] into a typed struct, forgiving what is unambiguous and naming the line of what is not.
//!
//! A string field takes any single value as written, a number may be quoted, a boolean may be `yes` or `no`, and an
//! enum may be in any letter case. A key without a value is an error. Structs need `deny_unknown_fields`, and
//! cannot use serde's `flatten` or `untagged`, which would lose the places.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::node::{Data, Key, Node};
use super::wrappers::{LOCATED, MANY};
use crate::error::{Error, Result};

impl Node {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_beside(&[])
    }

    /// For the value of `key`, which errors then name.
    pub fn parse_at<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        Reader::inner(self, key)
            .seed(std::marker::PhantomData)
            .map_err(|Mistake(error)| error)
    }

    /// For a map that also holds `others`, keys which someone else reads: they are skipped, and suggested.
    pub fn parse_beside<T: DeserializeOwned>(&self, others: &[&'static str]) -> Result<T> {
        T::deserialize(Reader {
            node: self,
            key: "",
            others,
        })
        .map_err(|Mistake(error)| error.at(&self.place))
    }
}

/// Keeps serde's error trait off the public [`Error`].
#[derive(Debug)]
struct Mistake(Error);

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Mistake {}

impl de::Error for Mistake {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Error::input(message.to_string()))
    }

    fn missing_field(field: &'static str) -> Self {
        Self(
            Error::input(format!("`{field}` is missing"))
                .hint(format!("add `{field}:` here"))
                .certain(),
        )
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self(
            Error::input(format!("`{field}` is given twice, under two of its names"))
                .hint("remove one"),
        )
    }
}

type Read<T> = Result<T, Mistake>;

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    /// The nearest key, for messages.
    key: &'a str,
    others: &'a [&'static str],
}

impl<'a> Reader<'a> {
    fn inner(node: &'a Node, key: &'a str) -> Self {
        Self {
            node,
            key,
            others: &[],
        }
    }

    fn wrong(self, expected: &str) -> Mistake {
        let subject = if self.key.is_empty() {
            "this".into()
        } else {
            format!("`{}`", self.key)
        };
        let error = match self.node.data {
            Data::Null => {
                Error::input(format!("{subject} has no value")).hint(if expected == "a list" {
                    "write `[]` for an empty list, or remove the key to leave things as they are"
                        .into()
                } else {
                    format!("give it {expected}, or remove it")
                })
            }
            _ => Error::input(format!(
                "{subject} must be {expected}, not {}",
                self.node.describe()
            )),
        };
        Mistake(error.at(&self.node.place))
    }

    fn seed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        seed.deserialize(self)
            .map_err(|Mistake(error)| Mistake(error.at(&self.node.place)))
    }

    fn text(self) -> Read<String> {
        match &self.node.data {
            // The rest of the document can then be checked. A mistake that this causes is known by its place.
            Data::Unknown(placeholder) => Ok(placeholder.clone()),
            _ => self
                .node
                .as_text()
                .ok_or_else(|| self.wrong("a single value")),
        }
    }

    fn whole<T: TryFrom<i128>>(self, range: impl fmt::Display) -> Read<T> {
        let text = self.node.as_text().unwrap_or_default();
        let number = text
            .trim()
            .trim_end_matches(".0")
            .parse::<i128>()
            .map_err(|_| self.wrong("a whole number"))?;
        T::try_from(number).map_err(|_| self.wrong(&format!("a whole number from {range}")))
    }

    fn unknown_keys(self, fields: &[&'static str]) -> Result<()> {
        let valid = || fields.iter().chain(self.others).copied();
        let unknown = self
            .node
            .entries()
            .iter()
            .map(|(key, _)| key)
            .filter(|key| !valid().any(|name| name == key.name));
        Error::all(unknown.map(|key| {
            let error = Error::input(format!("unknown key `{}`", key.name))
                .at(&key.place)
                .certain();
            // In `{ports: 80,443}` YAML reads 443 as a key.
            if key.name.starts_with(|c: char| c.is_ascii_digit()) {
                return error
                    .hint("inside { }, a comma ends the value: put the value in quotes or in [ ]");
            }
            error
                .hint(format!("the keys here are {}", fields.join(", ")))
                .suggest(&key.name, valid())
        }))
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            visitor.$visit(self.whole(format_args!("{} to {}", <$type>::MIN, <$type>::MAX))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match &self.node.data {
            Data::List(_) => self.deserialize_seq(visitor),
            Data::Map(_) => self.deserialize_map(visitor),
            _ => self
                .node
                .to_json()
                .deserialize_any(visitor)
                .map_err(de::Error::custom),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self
            .node
            .as_text()
            .unwrap_or_default()
            .trim()
            .to_lowercase()
            .as_str()
        {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(self.wrong("true or false")),
        }
    }

    whole_numbers!(
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64
    );

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let number = self
            .node
            .as_text()
            .and_then(|text| text.trim().parse::<f64>().ok());
        visitor.visit_f64(
            number
                .filter(|number| number.is_finite())
                .ok_or_else(|| self.wrong("a number"))?,
        )
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_string(self.text()?)
    }

    /// Never `None`: an empty `rules:` or `ports:` must not pass for one that was left out.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Read<V::Value> {
        match name {
            MANY if matches!(self.node.data, Data::Null) => Err(self.wrong("a value or a list")),
            MANY => {
                let mut flat = Vec::new();
                flatten(self.node, &mut flat);
                visitor.visit_seq(Items {
                    items: flat.into_iter(),
                    key: self.key,
                })
            }
            LOCATED => {
                let place = &self.node.place;
                let parts = place.chain();
                let parts = parts.map(|it| serde_json::json!([&*it.file, it.line, it.column]));
                let place = Node::from_json(parts.collect(), place);
                visitor.visit_seq(Items {
                    items: [&place, self.node].into_iter(),
                    key: self.key,
                })
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match &self.node.data {
            Data::List(items) => visitor.visit_seq(Items {
                items: items.iter(),
                key: self.key,
            }),
            _ => Err(self.wrong("a list")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match &self.node.data {
            Data::Map(entries) => visitor.visit_map(Entries {
                entries: entries.iter(),
                value: None,
            }),
            _ => Err(self.wrong("a map of keys and values")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let Data::Map(entries) = &self.node.data else {
            return Err(self.wrong("a map of keys and values"));
        };
        self.unknown_keys(fields).map_err(Mistake)?;
        let entries = entries
            .iter()
            .filter(|(key, _)| fields.contains(&key.name.as_str()));
        visitor.visit_map(Entries {
            entries,
            value: None,
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let fold = |text: &str| text.trim().to_lowercase().replace('_', "-");
        let written = self.node.as_text().unwrap_or_default();
        match variants
            .iter()
            .find(|variant| fold(variant) == fold(&written))
        {
            Some(variant) => visitor.visit_enum((*variant).into_deserializer()),
            None => {
                let Mistake(error) = self.wrong(&format!("one of {}", variants.join(", ")));
                Err(Mistake(error.suggest(&written, variants.iter().copied())))
            }
        }
    }

    serde::forward_to_deserialize_any! {
        f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

fn flatten<'a>(node: &'a Node, flat: &mut Vec<&'a Node>) {
    match &node.data {
        Data::List(items) => items.iter().for_each(|item| flatten(item, flat)),
        _ => flat.push(node),
    }
}

struct Items<'a, I> {
    items: I,
    key: &'a str,
}

impl<'de, 'a, I: Iterator<Item = &'a Node>> de::SeqAccess<'de> for Items<'a, I> {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.items
            .next()
            .map(|item| Reader::inner(item, self.key).seed(seed))
            .transpose()
    }
}

struct Entries<'a, I> {
    entries: I,
    value: Option<Reader<'a>>,
}

impl<'de, 'a, I: Iterator<Item = &'a (Key, Node)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Mistake;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some((key, value)) = self.entries.next() else {
            return Ok(None);
        };
        self.value = Some(Reader::inner(value, &key.name));
        let name = seed.deserialize(StrDeserializer::new(&key.name));
        name.map(Some)
            .map_err(|Mistake(error)| Mistake(error.at(&key.place)))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.value
            .take()
            .ok_or_else(|| de::Error::custom("a value without a key"))?
            .seed(seed)
    }
}
