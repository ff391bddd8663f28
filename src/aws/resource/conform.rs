//! What a type's schema expects of a definition, and the other spellings that users may write. Cloud Control itself
//! forgives nothing.

use serde_json::Value;

use super::schema::Schema;
use super::shape::Shape;
use crate::aws::action::folded;
use crate::conform::{self, Expected};
use crate::error::{Error, Result};
use crate::load::{Data, Key, Node};

pub(super) fn conform(schema: &Schema, written: &Node) -> Result<Node> {
    conform::conform(&Property(schema, schema.shape()), written)
}

struct Property<'a>(&'a Schema, Shape<'a>);

impl Expected for Property<'_> {
    fn types(&self) -> Vec<&str> {
        self.1.types()
    }

    fn field(&self, key: &str, path: &[String]) -> Result<(String, Self)> {
        let Self(schema, shape) = self;
        let name = match shape.has_field(key) || !shape.is_closed() {
            true => Some(key),
            false => shape.field_names().find(|name| folded(name) == folded(key)),
        };
        let name = name.ok_or_else(|| {
            let subject = if path.is_empty() {
                schema.name.clone()
            } else {
                format!("`{}`", path.join("."))
            };
            let names: Vec<_> = shape.field_names().collect();
            Error::input(format!("{subject} has no property `{key}`"))
                .hint(format!("its properties are {}", names.join(", ")))
                .suggest(key, names)
        })?;
        Ok((name.to_owned(), Self(schema, shape.field(name))))
    }

    fn item(&self) -> Self {
        Self(self.0, self.1.item())
    }

    fn is_set(&self) -> bool {
        self.1.is_set()
    }

    fn respell(&self, node: &Node, path: &[String]) -> Result<Option<Node>> {
        let (shape, types) = (&self.1, self.types());
        let allows = |name| types.is_empty() || types.contains(&name);
        let is_tags = self.0.tags().0 == path;
        let literal = |value: Value| Some(Node::from_json(value, &node.place));
        let is_pair = node.get("Key").is_some() && node.get("Value").is_some();
        Ok(match &node.data {
            Data::Map(_) if allows("object") => is_tags.then(|| with_text_values(node.clone())),
            Data::List(_) if allows("array") => None,
            Data::Map(entries) if allows("array") && shape.is_pair_list() && !is_pair => {
                let pairs =
                    Error::gather(entries.iter().map(|(key, value)| pair(key, value, path)))?;
                Some(Node::new(Data::List(pairs), &node.place))
            }
            Data::List(pairs) if allows("object") && (is_tags || shape.is_text_map()) => {
                as_map(pairs, node)
            }
            // A policy written as YAML where AWS takes JSON text.
            Data::Map(_) if types == ["string"] && node.holds_unknown() => {
                Some(Node::unknown(&node.place))
            }
            Data::Map(_) if types == ["string"] => literal(node.to_json().to_string().into()),
            _ if types == ["array"] => Some(Node::new(Data::List(vec![node.clone()]), &node.place)),
            Data::Text(text, _) => {
                let document = serde_json::from_str(text)
                    .ok()
                    .filter(|json: &Value| json.is_object() && types.contains(&"object"));
                let mut choices = shape
                    .choices()
                    .filter(|choice| choice.eq_ignore_ascii_case(text));
                let only_choice = choices.next().filter(|_| choices.next().is_none());
                document.or(only_choice.map(Value::from)).and_then(literal)
            }
            _ => None,
        })
    }
}

fn with_text_values(mut tags: Node) -> Node {
    tags.retain(|_, value| {
        if let Some(text) = value.as_text() {
            *value = Node::from_json(text.into(), &value.place);
        }
        true
    });
    tags
}

/// `team: web` as `{Key: team, Value: web}`.
fn pair(key: &Key, value: &Node, path: &[String]) -> Result<Node> {
    if matches!(value.data, Data::Null) {
        let list = path.join(".");
        let hint = format!(
            "write \"\" for an empty one; to remove those not written, add `lists: {{{list}: {{purge: true}}}}`"
        );
        return Err(Error::input(format!("`{}` has no value", key.name))
            .at(&key.place)
            .hint(hint));
    }
    let mut pair = Node::from_json(serde_json::json!({"Key": key.name}), &key.place);
    pair.set("Value", value.clone());
    Ok(pair)
}

fn as_map(pairs: &[Node], list: &Node) -> Option<Node> {
    if pairs
        .iter()
        .any(|pair| pair.get("Key").unwrap_or(pair).is_unknown())
    {
        return Some(Node::unknown(&list.place));
    }
    let entry = |pair: &Node| {
        Some((
            Key::new(pair.get("Key")?.as_str()?, &pair.place),
            pair.get("Value")?.clone(),
        ))
    };
    let entries = pairs.iter().map(entry).collect::<Option<_>>()?;
    Some(with_text_values(Node::new(Data::Map(entries), &list.place)))
}
