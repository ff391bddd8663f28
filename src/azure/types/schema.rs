//! What a `types.json` says about each place in a resource. No I/O.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::conform::describe::{Member, Outline};
use crate::error::{Error, Result};
use crate::merge::Step;

const REQUIRED: u32 = 1;
const READ_ONLY: u32 = 2;
const WRITE_ONLY: u32 = 4;

const IN_TENANT: u32 = 1;
const IN_SUBSCRIPTION: u32 = 4;
const IN_GROUP: u32 = 8;

/// Where a resource of a type can lie.
pub enum Scope {
    Tenant,
    Subscription,
    Group,
}

/// `FILE#/POSITION`, where an empty file name is the same file.
#[derive(Deserialize)]
pub struct Reference {
    #[serde(rename = "$ref")]
    text: String,
}

impl Reference {
    pub fn target(&self) -> Option<(&str, usize)> {
        let (file, position) = self.text.split_once("#/")?;
        Some((file, position.parse().ok()?))
    }

    fn position(&self) -> Option<usize> {
        let (file, position) = self.target()?;
        file.is_empty().then_some(position)
    }
}

/// Any kind of type. Each kind has only some of these fields.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Type {
    #[serde(rename = "$type")]
    kind: String,
    body: Option<Reference>,
    #[serde(alias = "baseProperties")]
    properties: IndexMap<String, Property>,
    additional_properties: Option<Reference>,
    /// The field whose value chooses among the `elements`.
    discriminator: Option<String>,
    elements: Option<Elements>,
    item_type: Option<Reference>,
    /// One of an enum's values.
    value: Value,
    sensitive: bool,
    writable_scopes: u32,
}

#[derive(Deserialize)]
struct Property {
    #[serde(rename = "type")]
    target: Reference,
    #[serde(default)]
    flags: u32,
    description: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Elements {
    Union(Vec<Reference>),
    Branches(IndexMap<String, Reference>),
}

pub struct File {
    types: Vec<Type>,
    /// In lower case.
    discriminators: HashSet<String>,
}

impl File {
    pub fn parse(bytes: &[u8]) -> Result<File> {
        let types: Vec<Type> = serde_json::from_slice(bytes)
            .map_err(|error| Error::failed(format!("not a list of types: {error}")))?;
        let discriminators = types.iter().filter_map(|it| it.discriminator.as_deref());
        Ok(File {
            discriminators: discriminators.map(str::to_lowercase).collect(),
            types,
        })
    }
}

/// The schema of one resource.
pub struct Schema {
    file: Arc<File>,
    resource: usize,
    /// The discriminators in the resource's documents with their values, in lower case. Where none of them picks a
    /// branch of a choice, all its branches count.
    choices: HashSet<(String, String)>,
    /// It is of the api-version in use, and not merely of the nearest one.
    pub is_exact: bool,
}

impl Schema {
    /// `name` picks the branch for types such as a site's `config`.
    pub fn new(file: Arc<File>, resource: usize, name: &str, is_exact: bool) -> Option<Schema> {
        file.types.get(resource)?.body.as_ref()?;
        Some(Schema {
            file,
            resource,
            choices: HashSet::from([("name".to_owned(), name.to_lowercase())]),
            is_exact,
        })
    }

    /// Notes which branches a definition or a live document has chosen.
    pub fn fit(&mut self, document: &Value) {
        match document {
            Value::Array(items) => items.iter().for_each(|item| self.fit(item)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    let key = key.to_lowercase();
                    match value {
                        Value::String(tag) if self.file.discriminators.contains(&key) => {
                            self.choices.insert((key, tag.to_lowercase()));
                        }
                        _ => self.fit(value),
                    }
                }
            }
            _ => {}
        }
    }

    pub fn root(&self) -> Shape<'_> {
        let body = (self.file.types.get(self.resource)).and_then(|it| it.body.as_ref());
        self.shape(Vec::from_iter(body), Vec::new())
    }

    /// The narrowest one that the type allows.
    pub fn scope(&self) -> Scope {
        let scopes = (self.file.types.get(self.resource)).map_or(0, |it| it.writable_scopes);
        match scopes {
            _ if scopes & IN_GROUP != 0 => Scope::Group,
            _ if scopes & IN_SUBSCRIPTION != 0 => Scope::Subscription,
            _ if scopes & IN_TENANT != 0 => Scope::Tenant,
            _ => Scope::Group,
        }
    }

    /// `None` where the schema says nothing.
    pub fn at(&self, steps: &[Step]) -> Option<Shape<'_>> {
        steps
            .iter()
            .try_fold(self.root(), |shape, step| match step {
                Step::Key(key) => shape.field(key),
                Step::Item { .. } => shape.item(),
            })
    }

    /// Whether a sensitive value may stand anywhere in the resource.
    pub fn has_secrets(&self) -> bool {
        let (mut pending, mut seen) = (vec![self.resource], HashSet::new());
        while let Some(position) = pending.pop() {
            let Some(it) = self.file.types.get(position) else {
                continue;
            };
            if it.sensitive {
                return true;
            }
            let fields = it.properties.values().map(|property| &property.target);
            let others = [&it.body, &it.additional_properties, &it.item_type];
            let inner = fields.chain(others.into_iter().flatten());
            let inner = inner.chain(it.branches(|_| true));
            pending.extend((inner.filter_map(Reference::position)).filter(|it| seen.insert(*it)));
        }
        false
    }

    /// Spreads unions and choices into their members.
    fn shape<'a>(&'a self, mut pending: Vec<&'a Reference>, flags: Vec<u32>) -> Shape<'a> {
        let (mut types, mut seen) = (Vec::new(), Vec::new());
        while let Some(reference) = pending.pop() {
            if let Some(position) = reference.position().filter(|it| !seen.contains(it))
                && let Some(it) = self.file.types.get(position)
            {
                let field = it.discriminator.as_deref().unwrap_or_default();
                let is_chosen = |tag: &str| {
                    (self.choices).contains(&(field.to_lowercase(), tag.to_lowercase()))
                };
                pending.extend(match it.branches(is_chosen) {
                    chosen if chosen.is_empty() => it.branches(|_| true),
                    chosen => chosen,
                });
                seen.push(position);
                types.push(it);
            }
        }
        Shape {
            schema: self,
            types,
            flags,
            description: "",
        }
    }
}

impl Type {
    /// All members of a union, or the wanted branches of a choice.
    fn branches(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<&Reference> {
        match &self.elements {
            None => Vec::new(),
            Some(Elements::Union(members)) => members.iter().collect(),
            Some(Elements::Branches(branches)) => (branches.iter())
                .filter_map(|(tag, branch)| is_wanted(tag).then_some(branch))
                .collect(),
        }
    }

    fn property(&self, key: &str) -> Option<&Property> {
        let mut properties = self.properties.iter();
        properties.find_map(|(name, property)| name.eq_ignore_ascii_case(key).then_some(property))
    }
}

/// One place in a resource.
pub struct Shape<'a> {
    schema: &'a Schema,
    /// Every type that the value may have.
    types: Vec<&'a Type>,
    /// The field's flags in each branch that has it.
    flags: Vec<u32>,
    /// Set only for the members of an outline.
    description: &'a str,
}

impl<'a> Shape<'a> {
    pub fn field(&self, key: &str) -> Option<Shape<'a>> {
        let properties = self.types.iter().filter_map(|it| it.property(key));
        let (mut targets, flags): (Vec<_>, _) = properties.map(|it| (&it.target, it.flags)).unzip();
        if targets.is_empty() {
            targets.extend(self.types.iter().flat_map(|it| &it.additional_properties));
        }
        (!targets.is_empty()).then(|| self.schema.shape(targets, flags))
    }

    pub fn item(&self) -> Option<Shape<'a>> {
        let targets = Vec::from_iter(self.types.iter().flat_map(|it| &it.item_type));
        (!targets.is_empty()).then(|| self.schema.shape(targets, Vec::new()))
    }

    pub fn field_names(&self) -> impl Iterator<Item = &'a str> {
        (self.types.iter()).flat_map(|it| it.properties.keys().map(String::as_str))
    }

    /// Whether this is a map whose fields the schema lists.
    pub fn is_closed(&self) -> bool {
        self.field_names().next().is_some() && self.types.iter().all(|it| it.kind != "AnyType")
    }

    /// A field that is also called required or write-only is sent, whatever else it is called.
    pub fn is_read_only(&self) -> bool {
        let says_so = |flags: &u32| flags & (REQUIRED | READ_ONLY | WRITE_ONLY) == READ_ONLY;
        !self.flags.is_empty() && self.flags.iter().all(says_so)
    }

    /// Whether it is read-only in answers, although a branch of a create takes a field of the same name.
    pub fn is_read_only_once_made(&self) -> bool {
        self.flags.iter().any(|flags| flags & READ_ONLY != 0)
            && (self.flags.iter()).all(|flags| flags & (READ_ONLY | WRITE_ONLY) != 0)
    }

    /// Whether this is a map with fields, of which none can be written.
    pub fn has_only_read_only_fields(&self) -> bool {
        let is_read_only = |name| self.field(name).is_some_and(|field| field.is_read_only());
        self.is_closed() && self.field_names().all(is_read_only)
    }

    pub fn is_write_only(&self) -> bool {
        self.flags.iter().any(|flags| flags & WRITE_ONLY != 0)
    }

    pub fn is_sensitive(&self) -> bool {
        self.types.iter().any(|it| it.sensitive)
    }

    /// Whether this is an enum with that value, in any case.
    pub fn lists(&self, word: &str) -> bool {
        let mut words = self.types.iter().filter_map(|it| it.value.as_str());
        words.any(|known| known.eq_ignore_ascii_case(word))
    }

    /// The field whose value chooses this map's branch.
    pub fn discriminator(&self) -> Option<&'a str> {
        self.types.iter().find_map(|it| it.discriminator.as_deref())
    }

    /// Whether only other branches than `tag` have this field.
    pub fn is_foreign_to(&self, tag: &str, key: &str) -> bool {
        let Some(choice) = self.types.iter().find(|it| it.discriminator.is_some()) else {
            return false;
        };
        let has_key = |branches: Vec<&'a Reference>| {
            (self.schema.shape(branches, Vec::new()).field(key)).is_some()
        };
        let own = choice.branches(|other| other.eq_ignore_ascii_case(tag));
        !own.is_empty()
            && choice.property(key).is_none()
            && !has_key(own)
            && has_key(choice.branches(|_| true))
    }
}

impl Outline for Shape<'_> {
    fn json_types(&self) -> Vec<&str> {
        let name = |it: &&Type| match it.kind.as_str() {
            "ObjectType" | "DiscriminatedObjectType" => Some("object"),
            "ArrayType" => Some("array"),
            "StringType" | "StringLiteralType" => Some("string"),
            "IntegerType" => Some("integer"),
            "BooleanType" => Some("boolean"),
            _ => None,
        };
        self.types.iter().filter_map(name).collect()
    }

    /// A field is required if the base of a choice says so, or all of its branches.
    fn members(&self) -> Vec<Member<Self>> {
        let member = |name: &str| {
            let requires =
                |it: &&Type| it.property(name).is_some_and(|it| it.flags & REQUIRED != 0);
            let mut bases = self.types.iter().filter(|it| it.discriminator.is_some());
            let mut branches = self
                .types
                .iter()
                .filter(|it| it.kind == "ObjectType")
                .peekable();
            let mut properties = self.types.iter().filter_map(|it| it.property(name));
            let description = properties.find_map(|it| it.description.as_deref());
            Some(Member {
                name: name.to_owned(),
                is_required: bases.any(requires)
                    || branches.peek().is_some() && branches.all(requires),
                outline: Shape {
                    description: description.unwrap_or_default(),
                    ..self.field(name)?
                },
            })
        };
        let mut seen = HashSet::new();
        let names = self.field_names().filter(|name| seen.insert(*name));
        names.filter_map(member).collect()
    }

    fn items(&self) -> Option<Self> {
        self.item()
    }

    fn entries(&self) -> Option<Self> {
        let targets = Vec::from_iter(self.types.iter().flat_map(|it| &it.additional_properties));
        (!targets.is_empty()).then(|| self.schema.shape(targets, Vec::new()))
    }

    /// The members of a union are spread last to first.
    fn values(&self) -> Vec<&str> {
        (self.types.iter().rev())
            .filter_map(|it| it.value.as_str())
            .collect()
    }

    fn about(&self) -> &str {
        self.description
    }
}
