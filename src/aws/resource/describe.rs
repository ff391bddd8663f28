//! `describe` for a Cloud Control type.

use serde_json::{Value, json};

use super::control::Control;
use super::lookup::{Desired, name_properties};
use super::registry::{parse_type, type_names};
use super::schema::{Pointer, Schema};
use super::shape::Shape;
use crate::aws::Aws;
use crate::conform::describe::{self, Described, EXAMPLE, Member, Outline, Topic, Treatment};
use crate::error::{Place, Result};
use crate::load::Node;
use crate::merge::{Access, Dialect, Path};

pub(crate) async fn describe(aws: &Aws, written: &str, topic: &Topic) -> Result<Described> {
    let type_name = &parse_type(written)?;
    let location = aws.locate(None, None, None).await?;
    let client = aws.at(&location);
    match (Control { client, type_name }).schema().await {
        Ok(schema) => described(&schema, topic),
        Err(error) if error.code() == "TypeNotFoundException" => {
            // The credentials need not be allowed to list types.
            let names = type_names(client, type_name).await.unwrap_or_default();
            Err(error.suggest(type_name, names.iter().map(String::as_str)))
        }
        Err(error) => Err(error),
    }
}

pub(super) fn described(schema: &Schema, topic: &Topic) -> Result<Described> {
    match topic {
        Topic::Fields(field) => {
            describe::fields(schema.name.clone(), schema.shape(), schema, field)
        }
        Topic::Example => Ok(Described::Example(example(schema))),
    }
}

/// With the first way of finding the resource again that the type allows.
fn example(schema: &Schema) -> Value {
    let definition = describe::example(schema.shape(), schema);
    let document = |way: Option<(&str, Value)>| {
        let keys = [
            ("kind", json!("aws.resource")),
            ("type", json!(schema.name)),
        ];
        let definition = [("definition", definition.clone())];
        Value::from_iter(keys.into_iter().chain(way).chain(definition))
    };
    let is_findable = |document: &Value| {
        let node = Node::from_json(document.clone(), &Place::whole(EXAMPLE));
        Desired::of(schema, &node, None).is_ok_and(|desired| desired.unfindable.is_none())
    };
    let tags = schema.tags();
    let has_tags = (tags.0.first()).is_some_and(|name| schema.shape().has_field(name));
    let by_tag = has_tags.then(|| tags.holding(json!({"Name": EXAMPLE})));
    let texts = definition.as_object().into_iter().flatten();
    let texts = texts.filter(|(name, value)| {
        *value == EXAMPLE && !schema.write_only.contains(&Pointer::top(name))
    });
    let texts = Vec::from_iter(texts.map(|(name, value)| (name.clone(), value.clone())));
    let by_texts = (!texts.is_empty()).then(|| Value::from_iter(texts));
    let matches = by_tag.into_iter().chain(by_texts);
    let ways = std::iter::once(None).chain(matches.map(|wanted| Some(("match", wanted))));
    ways.map(document).find(is_findable).unwrap_or_else(|| {
        let parts = vec![EXAMPLE; schema.identifier.len()];
        document(Some(("identifier", parts.join("|").into())))
    })
}

impl Treatment for Schema {
    fn access_to(&self, path: &Path, _: &Value) -> Access {
        self.access(path)
    }

    fn needs_replacing(&self, path: &Path) -> bool {
        self.cannot_update(path)
    }

    /// What the resource is found by.
    fn is_usual(&self, path: &Path) -> bool {
        let is_name = |name: &str| path.keys().eq([name]);
        (self.identifier.iter()).any(|part| part.names(path) && !self.may_lack(part))
            || self.required_parents().any(is_name)
            || self.is_fixed(path.keys())
                && name_properties(&self.name).iter().any(|it| is_name(it))
    }
}

impl Outline for Shape<'_> {
    fn json_types(&self) -> Vec<&str> {
        self.types()
    }

    fn members(&self) -> Vec<Member<Self>> {
        let required = self.always_required();
        let member = |name: &str| Member {
            name: name.to_owned(),
            is_required: required.contains(&name),
            outline: self.field(name),
        };
        self.field_names().map(member).collect()
    }

    fn items(&self) -> Option<Self> {
        Some(self.item()).filter(|item| !item.is_opaque())
    }

    fn entries(&self) -> Option<Self> {
        Some(self.entry()).filter(|entry| !entry.is_opaque())
    }

    fn values(&self) -> Vec<&str> {
        self.choices().collect()
    }

    fn about(&self) -> &str {
        self.description()
    }
}
