//! The parts of a discovery document that are used. Compute's has 5 MB, so a schema is parsed only when asked for.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::shape::{Schema, Shape};
use crate::gcp::Link;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Api {
    #[serde(default)]
    service_path: String,
    resources: BTreeMap<String, Collection>,
    #[serde(default)]
    schemas: HashMap<String, Unparsed>,
}

#[derive(Deserialize)]
#[serde(from = "Box<RawValue>")]
struct Unparsed(Box<RawValue>, OnceLock<Option<Schema>>);

/// What the document calls a resource: the methods of one collection.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Collection {
    pub methods: BTreeMap<String, Operation>,
    resources: BTreeMap<String, Collection>,
}

/// What the document calls a method.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Operation {
    http_method: String,
    path: String,
    flat_path: Option<String>,
    parameters: BTreeMap<String, Parameter>,
    request: Option<Reference>,
    response: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameter {
    location: String,
    required: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    #[serde(rename = "$ref")]
    name: String,
}

impl From<Box<RawValue>> for Unparsed {
    fn from(text: Box<RawValue>) -> Self {
        Self(text, OnceLock::new())
    }
}

impl Api {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(bytes)
    }

    pub(super) fn schema(&self, name: &str) -> Option<&Schema> {
        let Unparsed(text, parsed) = self.schemas.get(name)?;
        parsed
            .get_or_init(|| serde_json::from_str(text.get()).ok())
            .as_ref()
    }

    pub fn shape(&self, name: &str) -> Option<Shape<'_>> {
        Some(Shape::new(self, self.schema(name)?))
    }

    /// Every method with its name and collection.
    fn operations(&self) -> impl Iterator<Item = (&str, &Operation, &Collection)> {
        let mut pending: Vec<_> = self.resources.values().collect();
        let collections = std::iter::from_fn(move || {
            let collection = pending.pop()?;
            pending.extend(collection.resources.values());
            Some(collection)
        });
        collections.flat_map(|collection| {
            let methods = collection.methods.iter();
            methods.map(move |(name, operation)| (name.as_str(), operation, collection))
        })
    }

    /// The methods whose URL template matches `link`, those with the fewest variables first.
    pub fn at(&self, link: &Link) -> Vec<(&str, &Operation, &Collection)> {
        let mut found: Vec<_> = self.operations().collect();
        found.retain(|(_, operation, _)| self.serves(operation, link));
        found.sort_by_key(|(_, operation, _)| operation.template().0.matches('{').count());
        found
    }

    /// The collections directly below a resource whose items can be listed and deleted.
    pub fn lists_below(&self, link: &Link) -> Vec<Link> {
        let lists = (self.operations()).filter(|(name, _, collection)| {
            *name == "list" && collection.methods.contains_key("delete")
        });
        let lists = lists.filter_map(|(_, operation, _)| self.fill(operation, link));
        lists.filter(|list| list.parent() == *link).collect()
    }

    /// The method with this name at `link`, and its collection.
    pub fn method_at(&self, link: &Link, name: &str) -> Option<(&Operation, &Collection)> {
        let (_, operation, collection) = self.at(link).into_iter().find(|it| it.0 == name)?;
        Some((operation, collection))
    }

    /// Every fixed word of the API's URLs, to suggest one.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let words = self.operations().flat_map(|(_, operation, _)| {
            let (path, verb) = operation.template();
            path.split('/').chain(verb)
        });
        words.filter(|word| !is_variable(word))
    }

    fn serves(&self, operation: &Operation, link: &Link) -> bool {
        let mut segments = link.segments().iter();
        let fits = |word: &str| {
            segments
                .next()
                .is_some_and(|segment| is_variable(word) || segment == word)
        };
        operation.template().1 == link.verb()
            && self.segments(operation).all(fits)
            && segments.next().is_none()
    }

    /// The method's URL for the resource at `link`, unless it needs a name that `link` does not have in that place.
    pub fn fill(&self, operation: &Operation, link: &Link) -> Option<Link> {
        let mut filled = link.first(0);
        let mut same_prefix = true;
        for (index, word) in self.segments(operation).enumerate() {
            let own = link.segments().get(index).map(String::as_str);
            let own = own.filter(|_| same_prefix);
            let segment = if is_variable(word) { own? } else { word };
            same_prefix = own == Some(segment);
            filled = filled.child(segment).ok()?;
        }
        Some(filled.calling(operation.template().1))
    }

    fn segments<'a>(&'a self, operation: &'a Operation) -> impl Iterator<Item = &'a str> {
        let (path, _) = operation.template();
        let words = self.service_path.split('/').chain(path.split('/'));
        words.filter(|word| !word.is_empty())
    }
}

impl Operation {
    pub fn method(&self) -> Method {
        self.http_method.parse().unwrap_or(Method::POST)
    }

    pub fn request(&self) -> Option<&str> {
        Some(&self.request.as_ref()?.name)
    }

    pub fn response(&self) -> Option<&str> {
        Some(&self.response.as_ref()?.name)
    }

    /// The query parameters, each with whether it is required.
    pub fn query(&self) -> impl Iterator<Item = (&str, bool)> {
        let all = self.parameters.iter();
        all.filter(|(_, it)| it.location == "query")
            .map(|(name, it)| (name.as_str(), it.required))
    }

    pub fn takes(&self, parameter: &str) -> bool {
        self.query().any(|(name, _)| name == parameter)
    }

    /// The name of the variable at the end of its URL.
    pub fn last_variable(&self) -> Option<&str> {
        let (_, name) = self.template().0.strip_suffix('}')?.rsplit_once('{')?;
        Some(name.trim_start_matches('+'))
    }

    /// Whether its URL ends in a fixed word, as an action's does, and not in a resource's name.
    pub fn ends_in_word(&self) -> bool {
        let (path, verb) = self.template();
        verb.is_some() || !path.ends_with('}')
    }

    /// The path, and the `:verb` that follows it.
    fn template(&self) -> (&str, Option<&str>) {
        let template = self.flat_path.as_ref().unwrap_or(&self.path);
        match template.rsplit_once(':') {
            Some((path, verb)) if !verb.contains(['/', '}']) => (path, Some(verb)),
            _ => (template, None),
        }
    }
}

fn is_variable(word: &str) -> bool {
    word.contains('{')
}
