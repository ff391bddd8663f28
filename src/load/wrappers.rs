//! Field types for what users write in more than one way, and for values whose line matters later.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};

use crate::error::{Error, Place};

pub(super) const MANY: &str = "cloudbare::Many";
pub(super) const LOCATED: &str = "cloudbare::Located";

/// One value or a list of them. Nested lists are flattened, as variables often produce them.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Many<T>(pub Vec<T>);

/// A value and where it was written.
#[derive(Debug, Clone)]
pub(crate) struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Located<T> {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::input(message).at(&self.place)
    }
}

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Many<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Reads the sequence that a node's reader offers for either wrapper.
struct AsSequence<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for AsSequence<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value from a definition file")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(items))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_newtype_struct(MANY, AsSequence(PhantomData))
            .map(Self)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (chain, value): (Vec<(String, u32, u32)>, T) =
            deserializer.deserialize_newtype_struct(LOCATED, AsSequence(PhantomData))?;
        let inside = |outer: Option<Place>, (file, line, column): (String, u32, u32)| {
            Some(Place {
                file: file.into(),
                line,
                column,
                used_at: outer.map(Into::into),
            })
        };
        let place = chain.into_iter().rev().fold(None, inside);
        let place = place.unwrap_or_else(|| Place::whole(""));
        Ok(Self { value, place })
    }
}

impl<T: JsonSchema> JsonSchema for Many<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMore{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({"anyOf": [one, {"type": "array", "items": {"anyOf": [one, {"type": "array"}]}}]})
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}
