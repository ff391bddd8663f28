//! What a discovery document says about one place in a resource.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Api;
use crate::merge::Step;

/// How Compute says that a field is immutable.
const SET_AT_CREATION: &[&str] = &[
    "set only at resource creation",
    "only be set at resource creation",
    "only be specified at resource creation",
];

const DEFAULT: &[&str] = &["default value is ", "default is ", "defaults to "];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Schema {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    r#type: String,
    format: String,
    description: String,
    read_only: bool,
    r#enum: Vec<String>,
    properties: Option<BTreeMap<String, Schema>>,
    additional_properties: Option<Box<Schema>>,
    items: Option<Box<Schema>>,
}

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    api: &'a Api,
    /// The field, which says how it behaves.
    field: &'a Schema,
    /// Its type, with any reference followed.
    value: &'a Schema,
}

impl<'a> Shape<'a> {
    pub(super) fn new(api: &'a Api, field: &'a Schema) -> Self {
        let referred = field.reference.as_ref().and_then(|name| api.schema(name));
        let value = referred.unwrap_or(field);
        Self { api, field, value }
    }

    /// A field of a message, or any key of a map.
    pub fn field(self, name: &str) -> Option<Self> {
        let declared = self.value.properties.as_ref().and_then(|all| all.get(name));
        let field = declared.or(self.value.additional_properties.as_deref())?;
        Some(Self::new(self.api, field))
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        let fields = self.value.properties.iter().flatten();
        fields.map(move |(name, field)| (name.as_str(), Self::new(self.api, field)))
    }

    pub fn item(self) -> Option<Self> {
        Some(Self::new(self.api, self.value.items.as_deref()?))
    }

    /// The value under a key that the user chooses.
    pub fn entry(self) -> Option<Self> {
        let values = self.value.additional_properties.as_deref()?;
        Some(Self::new(self.api, values))
    }

    pub fn description(self) -> &'a str {
        &self.field.description
    }

    pub fn step(self, step: &Step) -> Option<Self> {
        match step {
            Step::Key(key) => self.field(key),
            Step::Item { .. } => self.item(),
        }
    }

    /// The name of its schema, if it refers to one.
    pub fn reference(self) -> Option<&'a str> {
        self.field.reference.as_deref()
    }

    /// `object`, `array`, `string`, `integer`, `number`, `boolean` or `any`.
    pub fn kind(self) -> &'a str {
        &self.value.r#type
    }

    pub fn format(self) -> &'a str {
        &self.value.format
    }

    pub fn choices(self) -> &'a [String] {
        &self.value.r#enum
    }

    /// An object with fixed fields.
    pub fn is_message(self) -> bool {
        self.value.properties.is_some() && self.value.additional_properties.is_none()
    }

    /// Holds the user's own keys and values, as labels do.
    pub fn is_free_form(self) -> bool {
        let values = self.value.additional_properties.as_ref();
        self.kind() == "any" || values.is_some_and(|values| values.reference.is_none())
    }

    pub fn is_read_only(self) -> bool {
        self.field.read_only
            || self.is_marked("output only")
            || self.field.description.ends_with("@OutputOnly")
    }

    pub fn is_input_only(self) -> bool {
        self.is_marked("input only") || self.field.description.ends_with("@InputOnly")
    }

    pub fn is_immutable(self) -> bool {
        self.is_marked("immutable") || self.says(SET_AT_CREATION)
    }

    pub fn is_required(self) -> bool {
        self.is_marked("required")
    }

    /// Whether its description holds one of these lower-case phrases, wherever its lines break.
    pub fn says(self, phrases: &[&str]) -> bool {
        let description = self.prose();
        phrases.iter().any(|phrase| description.contains(phrase))
    }

    /// Its description in lower case, on one line.
    pub fn prose(self) -> String {
        (self.field.description.to_ascii_lowercase()).replace('\n', " ")
    }

    /// Whether its description gives this word as the default, and attaches no condition to that.
    pub fn defaults_to(self, value: &str) -> bool {
        let prose = self.prose().replace(['`', '"', '\''], "");
        let named = DEFAULT.iter().find_map(|words| prose.split_once(words));
        named.is_some_and(|(_, rest)| {
            let rest = rest.strip_prefix(&value.to_ascii_lowercase());
            rest.is_some_and(|rest| matches!(rest.trim_end(), "" | ".") || rest.starts_with(". "))
        })
    }

    /// Whether its description gives a number other than zero as the default.
    pub fn defaults_to_nonzero(self) -> bool {
        let prose = self.prose().replace(['`', '"', '\''], "");
        let named = DEFAULT.iter().find_map(|words| prose.split_once(words));
        named.is_some_and(|(_, rest)| {
            let mut number = rest.chars().take_while(|c| c.is_ascii_digit() || *c == '.');
            number.any(|c| matches!(c, '1'..='9'))
        })
    }

    /// Marks open a description: `Optional. Input only. Immutable. …` or `[Output Only] …`. Later on, the same
    /// words may be about something else.
    fn is_marked(self, mark: &str) -> bool {
        let sentences = self.field.description.split(['.', '[', ']']).map(str::trim);
        let mut marks =
            sentences.take_while(|sentence| sentence.len() <= "Non-empty default".len());
        marks.any(|sentence| sentence.eq_ignore_ascii_case(mark))
    }
}
