//! What a discovery document expects of a definition. Compute accepts a mistyped field without a word, and then
//! never shows it.

use serde_json::Value;

use super::discovery::Shape;
use super::recipe::Recipe;
use crate::conform::Expected;
use crate::error::{Error, Result};
use crate::http::json;
use crate::load::Node;

#[derive(Default)]
pub(super) struct Field<'a> {
    /// `None` where anything goes.
    pub shape: Option<Shape<'a>>,
    /// The live values at this place, in any item of the lists above it. They pass even if the schema lacks them.
    pub live: Vec<&'a Value>,
    /// At the top, for the fields that only a create request has.
    pub recipe: Option<&'a Recipe>,
}

impl<'a> Field<'a> {
    pub fn of(shape: Option<Shape<'a>>) -> Self {
        Self {
            shape,
            ..Self::default()
        }
    }

    fn inner(shape: Option<Shape<'a>>, live: impl Iterator<Item = &'a Value>) -> Self {
        Self {
            shape: shape.filter(|shape| !shape.is_read_only()),
            live: live.collect(),
            recipe: None,
        }
    }
}

impl Expected for Field<'_> {
    fn types(&self) -> Vec<&str> {
        match self.shape.map_or("", Shape::kind) {
            "any" | "" => Vec::new(),
            "integer" => vec!["number"],
            kind => vec![kind],
        }
    }

    fn field(&self, key: &str, path: &[String]) -> Result<(String, Self)> {
        let shape = (self.shape.and_then(|message| message.field(key)))
            .or_else(|| self.recipe?.create_option(key));
        let field = Self::inner(
            shape,
            self.live.iter().copied().filter_map(|live| live.get(key)),
        );
        match self.shape.filter(|message| message.is_message()) {
            Some(message) if shape.is_none() && field.live.is_empty() => {
                let name = [path, &[key.to_owned()]].concat().join(".");
                let known = message.fields().filter(|(_, field)| !field.is_read_only());
                Err(Error::input(format!("the API has no field `{name}`"))
                    .hint("check its name, and whether another version of the API has it")
                    .suggest(key, known.map(|(name, _)| name)))
            }
            _ => Ok((key.to_owned(), field)),
        }
    }

    fn item(&self) -> Self {
        let live = self.live.iter().copied().flat_map(json::items);
        Self::inner(self.shape.and_then(Shape::item), live)
    }

    fn respell(&self, node: &Node, path: &[String]) -> Result<Option<Node>> {
        let choices = self.shape.map_or(&[][..], Shape::choices);
        let text = node.as_str().unwrap_or_default();
        let is_known = choices.iter().any(|choice| choice == text)
            || self.live.iter().any(|live| *live == text);
        if text.is_empty() || choices.is_empty() || is_known {
            return Ok(None);
        }
        match choices.iter().find(|it| it.eq_ignore_ascii_case(text)) {
            Some(choice) => Ok(Some(Node::from_json(choice.as_str().into(), &node.place))),
            None => Err(
                Error::input(format!("`{}` cannot be `{text}`", path.join(".")))
                    .hint(format!("write one of {}", choices.join(", "))),
            ),
        }
    }
}
