//! Reads YAML, and JSON as a part of it, into nodes.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_saphyr::{Location, NonFiniteFloatPolicy, Spanned, Tagged, UserMessageFormatter};

use super::{Data, Key, Node, Style, template};
use crate::error::{Error, Place, Result};

/// Of all files together, with aliases expanded. 10,000 firewalls of ten rules each take about a million.
pub(crate) const MAX_VALUES: usize = 2_000_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 64;
/// Those of Ansible and CloudFormation that are most often pasted.
const FOREIGN_TAGS: [&str; 4] = ["!vault", "!Ref", "!Sub", "!GetAtt"];

/// Counts values across files.
#[derive(Default)]
pub(super) struct Reader {
    values: Cell<usize>,
}

impl Reader {
    pub fn parse(&mut self, text: &str, name: &str) -> Result<Vec<Node>> {
        let values = MAX_VALUES.saturating_sub(self.values.get());
        // A short file gets a short allowance for aliases, so that a bomb of them is refused at once.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            allow_numeric_underscores: false,
            non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
            with_snippet: false,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: (values / 2).min(100_000 + 100 * text.len()) },
            budget: serde_saphyr::budget! {
                max_nodes: values,
                max_events: 2 * values,
                max_documents: values,
                max_aliases: values,
                max_anchors: values,
                max_merge_keys: values,
                max_depth: MAX_DEPTH,
                max_total_scalar_bytes: MAX_TEXT_BYTES,
                enforce_alias_anchor_ratio: false,
            },
        };
        let file = File {
            text,
            name: name.into(),
            values: &self.values,
        };
        let documents: Vec<Raw> = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|error| file.error(&error))?;
        Error::gather(
            documents
                .into_iter()
                .map(|document| file.node(document, Within::default())),
        )
    }
}

/// Where a value is used and where its text is, which differ for an alias.
#[derive(Clone, Copy)]
struct Position {
    line: u32,
    column: u32,
    start: u32,
    length: u32,
}

struct Raw {
    position: Position,
    tag: Option<Box<str>>,
    shape: Shape,
}

enum Shape {
    Null,
    Bool(bool),
    /// `None` for infinity, which `1234e567` is.
    Number(Option<Number>),
    Text(String),
    List(Vec<Raw>),
    Map(Vec<(Raw, Raw)>),
}

fn small(number: impl Into<Option<u64>>) -> u32 {
    number
        .into()
        .and_then(|number| u32::try_from(number).ok())
        .unwrap_or_default()
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned {
            value: Tagged(shape, tag),
            defined,
            ..
        } = Spanned::<Tagged<Shape>>::deserialize(deserializer)?;
        let span = defined.span();
        let (line, column) = (small(defined.line()), small(defined.column()));
        let position = Position {
            line,
            column,
            start: small(span.byte_offset()),
            length: small(span.byte_len()),
        };
        Ok(Self {
            position,
            tag: tag.map(Into::into),
            shape,
        })
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyShape)
    }
}

struct AnyShape;

impl<'de> Visitor<'de> for AnyShape {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a map")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Shape, E> {
        Ok(Shape::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Shape, E> {
        Ok(Shape::Number(Some(value.into())))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Shape, E> {
        Ok(Shape::Number(Some(value.into())))
    }

    fn visit_i128<E: de::Error>(self, _: i128) -> Result<Shape, E> {
        Ok(Shape::Number(None))
    }

    fn visit_u128<E: de::Error>(self, _: u128) -> Result<Shape, E> {
        Ok(Shape::Number(None))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Shape, E> {
        Ok(Shape::Number(Number::from_f64(value)))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Shape, E> {
        Ok(Shape::Text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        let mut entries: Vec<_> =
            std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>()?;
        entries.shrink_to_fit();
        Ok(Shape::Map(entries))
    }
}

struct File<'a> {
    text: &'a str,
    name: Arc<str>,
    values: &'a Cell<usize>,
}

/// What a value lies in.
#[derive(Clone, Copy, Default)]
struct Within {
    /// A value that is marked `!unsafe`.
    literal: bool,
    /// A `definition`, where null removes a field, and so must never come from a slip in the indentation.
    definition: bool,
}

impl File<'_> {
    fn node(&self, raw: Raw, mut within: Within) -> Result<Node> {
        self.values.set(self.values.get() + 1);
        let Position { line, column, .. } = raw.position;
        let place = Place {
            file: self.name.clone(),
            line,
            column,
        };
        let written = self.written(raw.position);
        within.literal = match raw.tag.as_deref() {
            Some("!unsafe") => true,
            Some(tag) if !tag.starts_with("tag:yaml.org,2002:") => {
                // Any other may be the start of a password.
                let message = match FOREIGN_TAGS.contains(&tag) {
                    true => format!("the tag {tag} is not supported"),
                    false => "this starts with !, so it is a tag, which is not supported".into(),
                };
                return Err(Error::input(message)
                    .hint("only !unsafe is; put text that starts with ! in quotes")
                    .at(&place));
            }
            _ => within.literal,
        };
        let data = match raw.shape {
            Shape::Null => Data::Null,
            Shape::Bool(value) => Data::Bool(value),
            Shape::Number(None) => Data::Text(written.to_owned(), Style::Literal),
            Shape::Number(Some(number)) => {
                let differs = !written.is_empty() && number.to_string() != written;
                Data::Number(number, differs.then(|| written.into()))
            }
            Shape::Text(text) if within.literal => Data::Text(text, Style::Literal),
            Shape::Text(text) if text == written && raw.tag.is_none() => {
                Data::Text(text, Style::Plain)
            }
            Shape::Text(text) => Data::Text(text, Style::Quoted),
            Shape::List(items) => Data::List(
                items
                    .into_iter()
                    .map(|item| self.node(item, within))
                    .collect::<Result<_>>()?,
            ),
            Shape::Map(entries) => Data::Map(self.entries(entries, within)?),
        };
        Ok(Node::new(data, &place))
    }

    fn entries(&self, entries: Vec<(Raw, Raw)>, within: Within) -> Result<Vec<(Key, Node)>> {
        // The parser finds a repeated key only where both have one type, and `1` and `'1'` have not.
        let may_clash = entries
            .iter()
            .any(|(key, _)| !matches!(key.shape, Shape::Text(_)));
        let (mut nodes, mut names) = (Vec::with_capacity(entries.len()), HashSet::new());
        for (key, value) in entries {
            let key = self.key(key, within)?;
            if may_clash && !names.insert(key.name.clone()) {
                let message = format!("the key `{}` is written twice, once in quotes", key.name);
                return Err(Error::input(message).hint("keep one").at(&key.place));
            }
            if within.definition && self.is_blank(&value) {
                let hint = "indent what belongs to it further, or write `null` to remove the field";
                let error = Error::input(format!("`{}` has no value", key.name));
                return Err(error.hint(hint).at(&key.place));
            }
            let definition = within.definition || key.name == "definition";
            nodes.push((
                key,
                self.node(
                    value,
                    Within {
                        definition,
                        ..within
                    },
                )?,
            ));
        }
        Ok(nodes)
    }

    fn is_blank(&self, raw: &Raw) -> bool {
        let written = self.written(raw.position);
        matches!(raw.shape, Shape::Null) && written != "~" && !written.eq_ignore_ascii_case("null")
    }

    fn written(&self, Position { start, length, .. }: Position) -> &str {
        let rest = self.text.get(start as usize..);
        (rest.and_then(|rest| rest.get(..length as usize))).unwrap_or_default()
    }

    fn key(&self, raw: Raw, within: Within) -> Result<Key> {
        let Node { place, data, .. } = self.node(raw, within)?;
        let name = match data {
            Data::Text(text, Style::Literal) => template::protect(&text),
            Data::Text(text, _) => text,
            Data::Null => "null".into(),
            Data::List(_) | Data::Map(_) => {
                return Err(Error::input("a key must be text").hint(QUOTE_IT).at(&place));
            }
            data => Node::new(data, &place).as_text().unwrap_or_default(),
        };
        Ok(Key { name, place })
    }

    fn error(&self, error: &serde_saphyr::Error) -> Error {
        let location = error.location().unwrap_or(Location::UNKNOWN);
        let place = Place {
            file: self.name.clone(),
            line: small(location.line()),
            column: small(location.column()),
        };
        let rendered = error
            .without_snippet()
            .render_with_formatter(&UserMessageFormatter);
        let message = rendered.split(" at line ").next().unwrap_or_default();
        let line = self
            .text
            .lines()
            .nth(place.line.saturating_sub(1) as usize)
            .unwrap_or_default();
        let error = if error.budget_breach().is_some() || message.contains("limit") {
            Error::input(format!("too large or too deeply nested: {message}")).hint(format!(
                "a run reads {MAX_VALUES} values, aliases included, nested {MAX_DEPTH} deep"
            ))
        } else if [": {{", "- {{"].iter().any(|start| line.contains(start)) {
            Error::input(message).hint(QUOTE_IT)
        } else if line.starts_with("```") {
            Error::input(message).hint("remove the Markdown fence")
        } else if self.text.contains('\u{a0}') {
            Error::input(message).hint("the file holds a no-break space, as text copied from a web page does: use plain spaces")
        } else if self
            .text
            .lines()
            .any(|line| line.trim_start().starts_with("//"))
        {
            Error::input(message).hint("a comment starts with #, not //")
        } else if line.contains('\t') {
            Error::input(message).hint("YAML is indented with spaces, not tabs")
        } else if self.is_anchored_before(line, place.column as usize) {
            Error::input(
                "this alias has its anchor in another document, and an anchor ends at `---`",
            )
            .hint("share the value through a `kind: variables` document")
        } else if message.contains("alias") || line.trim_end().ends_with('*') {
            // The alias that the parser would name may be a password.
            let message = if message.contains("alias") {
                "this starts with *, so it is an alias, but no anchor has its name"
            } else {
                message
            };
            Error::input(message).hint("text that starts with * needs quotes: \"*\"")
        } else {
            Error::input(message)
        };
        error.at(&place)
    }

    /// Whether an alias starts at this column whose anchor the file has, where the parser has not found it.
    fn is_anchored_before(&self, line: &str, column: usize) -> bool {
        let rest = String::from_iter(line.chars().skip(column.saturating_sub(1)));
        let alias = rest
            .strip_prefix('*')
            .and_then(|it| it.split([' ', ',', ']', '}']).next());
        let earlier = self
            .text
            .rsplit_once("\n---")
            .map_or("", |(earlier, _)| earlier);
        alias.is_some_and(|name| !name.is_empty() && earlier.contains(&format!("&{name}")))
    }
}

const QUOTE_IT: &str = "a value that starts with {{ needs quotes: \"{{ name }}\"";
