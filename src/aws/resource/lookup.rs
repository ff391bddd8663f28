//! How a document's resource is found again without a state file. No I/O.

use serde_json::{Map, Value};

use super::conform::conform;
use super::schema::{Pointer, Schema};
use crate::aws::action::folded;
use crate::error::{Error, Place, Result};
use crate::load::{Node, UnknownPaths};
use crate::matching::{self, fill};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Lookup {
    /// The primary identifier, or a JSON object that holds another one.
    Identifier(String),
    /// Among all resources under `parents`, the one that has these properties.
    Search {
        wanted: Value,
        parents: Option<Value>,
    },
    /// What would find it does not exist yet.
    Later,
}

impl Lookup {
    /// The properties of a definition by which its resource is found.
    pub fn properties(&self, schema: &Schema, definition: &Value) -> Value {
        let mut properties = Value::from(Map::new());
        if let Self::Search { wanted, parents } = self {
            (parents.iter().chain([wanted])).for_each(|part| fill(&mut properties, part));
        }
        let others = schema.other_identifiers.iter().flatten();
        for part in schema.identifier.iter().chain(others) {
            if let Some(value) = part.get(definition) {
                fill(&mut properties, &part.holding(value.clone()));
            }
        }
        properties
    }
}

/// A document as its schema reads it.
#[derive(Debug, Clone)]
pub(super) struct Desired {
    pub lookup: Lookup,
    /// With what `match` or `identifier` say, so that a new resource is found by them. `None` if none is written.
    pub definition: Option<Value>,
    /// The values in `definition` that are not known yet.
    pub unknown: UnknownPaths,
    /// Why a new resource would not be found on the next run.
    pub unfindable: Option<Error>,
}

impl Desired {
    pub fn of(schema: &Schema, document: &Node, identifier: Option<&str>) -> Result<Self> {
        let read = |key| {
            document
                .get(key)
                .map(|node| conform(schema, node))
                .transpose()
        };
        let (definition, wanted) = (read("definition")?, read("match")?);
        let mut unknown = definition
            .as_ref()
            .map(Node::unknown_paths)
            .unwrap_or_default();
        for (key, value) in wanted.iter().flat_map(Node::entries) {
            if value.holds_unknown() {
                unknown.nest(&key.name, UnknownPaths::whole());
            }
        }
        let mut whole = definition
            .as_ref()
            .map_or_else(|| Map::new().into(), Node::to_json);
        let at = |key| move |error: Error| error.at(document.place_of([key]));
        let (lookup, unfindable) = match (identifier, &wanted) {
            (Some(text), _) => {
                let named = by_identifier(schema, text, document.place_of(["identifier"]))
                    .map_err(at("identifier"))?;
                let unfindable = match named {
                    Some(named) => {
                        pin(schema, &named, &mut whole, &unknown).map_err(at("identifier"))?
                    }
                    None => Some(invented(schema, text)),
                };
                (Lookup::Identifier(text.to_owned()), unfindable)
            }
            (None, Some(wanted)) => {
                by_match(schema, wanted.to_json(), &mut whole, &unknown).map_err(at("match"))?
            }
            (None, None) => (by_name(schema, &whole).map_err(at("type"))?, None),
        };
        let has_unknown = |value: &Value| {
            let mut keys = value.as_object().into_iter().flat_map(Map::keys);
            keys.any(|key| !unknown.under(key).is_empty())
        };
        let is_unknown = |part: &Pointer| part.overlaps(&unknown);
        let is_later = match &lookup {
            _ if identifier.is_some() => false,
            Lookup::Search { parents, .. } if parents.as_ref().is_some_and(has_unknown) => true,
            _ if wanted.is_some() => wanted.as_ref().is_some_and(Node::holds_unknown),
            Lookup::Search { wanted, .. } => has_unknown(wanted),
            _ if schema.invents_identifier() => {
                schema.other_identifiers.iter().flatten().any(is_unknown)
            }
            _ => schema.identifier.iter().any(is_unknown),
        };
        Ok(Self {
            lookup: if is_later { Lookup::Later } else { lookup },
            definition: definition.map(|_| whole),
            unknown,
            unfindable,
        })
    }
}

pub(super) fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// The properties that may hold the name of a resource of this type, best first.
pub(super) fn name_properties(type_name: &str) -> [String; 3] {
    let noun = type_name.rsplit("::").next().unwrap_or_default();
    [
        format!("{noun}Name"),
        format!("{noun}Identifier"),
        "Name".into(),
    ]
}

/// Whether a property may say where a name is unique, as a service's cluster does.
pub(super) fn qualifies_name(property: &str) -> bool {
    let name = folded(property);
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    matches!(
        name.as_str(),
        "cluster" | "scope" | "type" | "apptype" | "authenticationtype" | "collectionendpoint"
    ) || ends(&["id", "arn", "name", "identifier"])
        && !["kms", "role", "username"]
            .iter()
            .any(|word| name.contains(word))
}

/// The properties that an identifier stands for; `None` if AWS chooses it.
fn by_identifier(schema: &Schema, identifier: &str, place: &Place) -> Result<Option<Value>> {
    let parts: Vec<_> = identifier.splitn(schema.identifier.len(), '|').collect();
    let named = match serde_json::from_str(identifier) {
        Ok(named @ Value::Object(_)) => named,
        _ if (schema.identifier.iter().skip(parts.len())).any(|part| !schema.may_lack(part)) => {
            let names: Vec<_> = schema.identifier.iter().map(Pointer::dotted).collect();
            return Err(Error::input(format!(
                "`{identifier}` is not a whole identifier of {}",
                schema.name
            ))
            .hint(format!("write it as {}", names.join("|"))));
        }
        _ if schema.invents_identifier() => return Ok(None),
        _ => {
            let mut named = Value::from(Map::new());
            for (pointer, part) in schema.identifier.iter().zip(parts) {
                if !(part.is_empty() && schema.may_lack(pointer)) {
                    fill(&mut named, &pointer.holding(part.into()));
                }
            }
            named
        }
    };
    Ok(Some(
        conform(schema, &Node::from_json(named, place))?.to_json(),
    ))
}

fn invented(schema: &Schema, identifier: &str) -> Error {
    Error::input(format!(
        "AWS chooses the identifier of a new {}, so it would not be `{identifier}`",
        schema.name
    ))
    .hint(
        "check the identifier and the region; to create one, use `match` in place of `identifier`",
    )
}

fn by_match(
    schema: &Schema,
    wanted: Value,
    definition: &mut Value,
    unknown: &UnknownPaths,
) -> Result<(Lookup, Option<Error>)> {
    check_readable(schema, &wanted)?;
    let unfindable = pin(schema, &wanted, definition, unknown)?;
    let is_only_identifier = wanted.as_object().map(Map::len) == Some(schema.identifier.len());
    let lookup = match identifier_in(&schema.identifier, &wanted).filter(|_| is_only_identifier) {
        Some(identifier) => Lookup::Identifier(identifier),
        None => search(schema, wanted, definition)?,
    };
    Ok((lookup, unfindable))
}

fn check_readable(schema: &Schema, wanted: &Value) -> Result<()> {
    match Pointer::first_in(&schema.write_only, wanted) {
        Some(hidden) => Err(Error::input(format!(
            "AWS never returns {}, so nothing can be found by it",
            hidden.dotted()
        ))
        .hint("use `match` with a tag or another property")),
        None => Ok(()),
    }
}

/// Adds to the definition what the resource is found by. Gives the reason if that cannot be written.
fn pin(
    schema: &Schema,
    found_by: &Value,
    definition: &mut Value,
    unknown: &UnknownPaths,
) -> Result<Option<Error>> {
    matching::pin(found_by, definition, unknown, schema)?;
    let by_aws = Pointer::first_in(&schema.read_only, found_by);
    let own_tag = schema
        .tags()
        .get(found_by)
        .is_some_and(|tags| tags.to_string().contains("\"aws:"));
    let by_aws = by_aws
        .map(Pointer::dotted)
        .or(own_tag.then(|| "`aws:` tags".into()));
    Ok(by_aws.map(|property| {
        Error::input(format!(
            "AWS sets {property}, so a new {} would not be found by it",
            schema.name
        ))
        .hint("to create one, match on a tag or on a property that you choose")
    }))
}

fn by_name(schema: &Schema, definition: &Value) -> Result<Lookup> {
    let chosen = |parts: &[Pointer]| {
        !parts.is_empty() && !parts.iter().any(|part| schema.read_only.contains(part))
    };
    if chosen(&schema.identifier) {
        if let Some(wanted) = partial_identifier(schema, definition) {
            return search(schema, wanted, definition);
        }
        return identifier_in(&schema.identifier, definition).map(Lookup::Identifier).ok_or_else(|| {
            let missing = schema.identifier.iter().filter(|part| !schema.may_lack(part) && identifier_in(std::slice::from_ref(part), definition).is_none());
            let missing = missing.map(Pointer::dotted).collect::<Vec<_>>().join(" and ");
            Error::input(format!("without {missing}, this {} could not be found again, and each run would create another", schema.name))
                .hint(format!("write {missing} in the definition, or add `match`"))
        });
    }
    let is_written =
        |parts: &&Vec<Pointer>| chosen(parts) && identifier_in(parts, definition).is_some();
    let other = schema.other_identifiers.iter().find(is_written);
    let is_fixed =
        |part: &Pointer| schema.create_only.contains(part) && !schema.write_only.contains(part);
    let names = name_properties(&schema.name).map(|name| vec![Pointer::top(&name)]);
    let name = names
        .iter()
        .find(|name| name.iter().all(is_fixed) && is_written(name));
    let Some(parts) = other.or(name) else {
        let own_name = names.iter().flatten().find(|name| is_fixed(name));
        let or_name = own_name
            .map(|name| format!("write {} in the definition, or ", name.dotted()))
            .unwrap_or_default();
        return Err(Error::input(format!("AWS chooses the identifier of an {}, so this one could not be found again", schema.name))
            .hint(format!("{or_name}add `match: {{Tags: {{Name: NAME}}}}` or other properties that pick it out, or its `identifier`")));
    };
    let fixed = schema.create_only.iter().chain(&schema.seldom_updatable);
    let qualifiers = fixed.filter(|part| {
        other.is_none() && !schema.write_only.contains(part) && qualifies_name(&part.dotted())
    });
    let in_identifier = schema
        .identifier
        .iter()
        .filter(|part| other.is_none() && !schema.read_only.contains(part));
    if let Some(missing) = in_identifier
        .clone()
        .find(|part| part.get(definition).is_none())
        .map(Pointer::dotted)
    {
        return Err(Error::input(format!(
            "without {missing}, the name could be that of another {}",
            schema.name
        ))
        .hint(format!("write {missing} in the definition")));
    }
    let mut wanted = Value::from(Map::new());
    for part in parts.iter().chain(in_identifier).chain(qualifiers) {
        if let Some(value) = part.get(definition) {
            fill(&mut wanted, &part.holding(value.clone()));
        }
    }
    check_readable(schema, &wanted)?;
    // Handlers need not honour an additional identifier, so a search is the surer way.
    match search(schema, wanted.clone(), definition) {
        Err(_) if other.is_some() => Ok(Lookup::Identifier(wanted.to_string())),
        result => result,
    }
}

/// What to search for when the definition rightly lacks a part of the identifier: one that is optional, or a parent
/// that is named in another way. How AWS spells such an identifier is not in the schema.
fn partial_identifier(schema: &Schema, definition: &Value) -> Option<Value> {
    if identifier_in(&schema.identifier, definition).is_some() {
        return None;
    }
    let parents = Vec::from_iter(schema.parents().into_iter().map(Pointer::top));
    let has_other_parent = schema.required_parents().next().is_none()
        && (parents.iter())
            .any(|it| schema.write_only.contains(it) && it.get(definition).is_some());
    let mut wanted = Value::from(Map::new());
    for part in &schema.identifier {
        match part.get(definition).filter(|value| *value != "") {
            Some(value) => fill(&mut wanted, &part.holding(value.clone())),
            // Null matches only a resource that lacks the part too.
            None if schema.may_lack(part) => fill(&mut wanted, &part.holding(Value::Null)),
            None if has_other_parent && parents.contains(part) => {}
            None => return None,
        }
    }
    Some(wanted)
}

fn identifier_in(parts: &[Pointer], document: &Value) -> Option<String> {
    let value = |part: &Pointer| part.get(document).map(text).filter(|text| !text.is_empty());
    let values = parts.iter().map(value).collect::<Option<Vec<_>>>()?;
    // A part with the separator in it needs the JSON form.
    if values.len() > 1 && values.iter().any(|value| value.contains('|')) {
        return Some(Value::from_iter(parts.iter().map(Pointer::dotted).zip(values)).to_string());
    }
    Some(values.join("|"))
}

fn search(schema: &Schema, wanted: Value, definition: &Value) -> Result<Lookup> {
    if !schema.listable() {
        return Err(Error::input(format!(
            "AWS cannot list {}, so one can only be found by its identifier",
            schema.name
        ))
        .hint("add `identifier` for one that exists"));
    }
    let value = |name: &str| Pointer::top(name).get(definition).or(wanted.get(name));
    if let Some(missing) = schema.required_parents().find(|name| value(name).is_none()) {
        return Err(
            Error::input(format!("AWS lists {} only by {missing}", schema.name))
                .hint(format!("write {missing} in the definition or in `match`")),
        );
    }
    let parents: Map<_, _> = schema
        .parents()
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), value(name)?.clone())))
        .collect();
    let parents = (!parents.is_empty()).then(|| parents.into());
    Ok(Lookup::Search { wanted, parents })
}
