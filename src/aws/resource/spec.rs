//! An `aws.resource` document, as far as it can be checked without its type's schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::lookup::{name_properties, qualifies_name, text};
use super::registry::parse_type;
use crate::aws::Aws;
use crate::aws::action::{Call, Service, folded};
use crate::aws::api::only_reads;
use crate::aws::location::Location;
use crate::aws::typed::id_segment;
use crate::engine::{Identity, Source};
use crate::error::{Error, Result};
use crate::load::{Located, State};
use crate::matching::{self, sorted};

/// Any resource that AWS Cloud Control can manage, or with `state: special-post`, any Query or JSON action.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// The Cloud Control type, such as `AWS::Logs::LogGroup`.
    #[serde(rename = "type")]
    type_name: Option<Located<String>>,
    /// The resource's properties, or an action's input.
    definition: Option<Value>,
    /// The resource's Cloud Control identifier, where AWS chose it.
    identifier: Option<Located<String>>,
    /// Properties or tags that pick out one resource, where AWS chooses the identifier. A new one gets them.
    #[serde(rename = "match")]
    wanted: Option<Value>,
    /// For `special-post`: the service as the aws command calls it, such as `iam`.
    service: Option<Located<String>>,
    /// For `special-post`: the action, such as `ListAccessKeys`.
    action: Option<Located<String>>,
    /// The AWS region. The default is --region, AWS_REGION, or the profile's.
    region: Option<Located<String>>,
    /// The AWS profile whose credentials to use.
    profile: Option<String>,
    /// The account that the credentials must belong to.
    account: Option<Located<String>>,
}

pub(crate) struct Spec {
    pub(super) location: Location,
    pub(super) identity: Identity,
    pub(super) identifier: Option<String>,
    pub(super) target: Target,
}

pub(super) enum Target {
    /// With the name of its type.
    Resource(String),
    Action(Call),
}

impl Spec {
    pub(super) async fn parse(mut keys: Keys, source: &Source, aws: &Aws) -> Result<Self> {
        let location = aws
            .locate(keys.region.take(), keys.profile.take(), keys.account.take())
            .await?;
        if let Some(definition) = &keys.definition {
            if !definition.is_object() {
                return Err(source
                    .node
                    .error("definition", "`definition` must be a map of properties")
                    .hint("write `definition: {}` if it has none"));
            }
            (aws.http.context.secrets).learn(
                &source.merge.unknown.cleared(definition),
                &source.merge.secret,
            );
        }
        let is_action = source.common.state == State::SpecialPost;
        let foreign: &[&str] = if is_action {
            &["type", "identifier", "match"]
        } else {
            &["service", "action"]
        };
        if let Some(key) = foreign.iter().find(|key| source.node.get(key).is_some()) {
            let hint = "a resource takes `type`; an action takes `service`, `action` and `state: special-post`";
            return Err(source
                .node
                .error(key, format!("`{key}` does not go with this `state`"))
                .hint(hint));
        }
        let identifier = keys.identifier.as_deref().cloned();
        let (target, mut identity) = match is_action {
            true => parse_action(keys, source, &location)?,
            false => parse_resource(keys, source, &location)?,
        };
        identity.account = location.to_string();
        Ok(Self {
            location,
            identity,
            identifier,
            target,
        })
    }
}

fn missing(source: &Source, key: &str, example: &str) -> Error {
    Error::input(format!("`{key}` is missing"))
        .at(&source.node.place)
        .hint(format!("add it, as in `{key}: {example}`"))
}

fn parse_action(keys: Keys, source: &Source, location: &Location) -> Result<(Target, Identity)> {
    let service = keys
        .service
        .ok_or_else(|| missing(source, "service", "iam"))?;
    let action = keys
        .action
        .ok_or_else(|| missing(source, "action", "ListAccessKeys"))?;
    let service = Service::find(&service).map_err(|error| error.at(&service.place))?;
    let action = service
        .action(&action)
        .map_err(|error| error.at(&action.place))?;
    let identity = Identity {
        // So that the actions of one service keep their written order.
        id: format!("{}/actions/{}", location.key(), service.name),
        address: format!("aws:{}/{action}", service.name),
        name: action.clone(),
        // On AWS the input says what to fetch, as a URL does elsewhere, so having one makes no difference.
        only_fetches: only_reads(&action),
        ..Identity::default()
    };
    let call = Call::new(service, action, keys.definition)
        .map_err(|error| error.at(source.node.place_of(["definition"])))?;
    Ok((Target::Action(call), identity))
}

fn parse_resource(keys: Keys, source: &Source, location: &Location) -> Result<(Target, Identity)> {
    let written = keys
        .type_name
        .ok_or_else(|| missing(source, "type", "AWS::Logs::LogGroup"))?;
    let type_name = parse_type(&written).map_err(|error| error.at(&written.place))?;
    if source.common.state == State::Present && keys.definition.is_none() {
        return Err(missing(source, "definition", "{}"));
    }
    // What the user calls it, and what tells it from the others of its type.
    let (name, distinction) = match (&keys.identifier, &keys.wanted, &keys.definition) {
        (Some(identifier), Some(_), _) => {
            return Err(identifier
                .error("`identifier` and `match` both say which resource this is")
                .hint("keep one"));
        }
        (Some(identifier), ..) if identifier.trim().is_empty() => {
            return Err(identifier.error("`identifier` is empty"));
        }
        (Some(identifier), ..) => (identifier.value.clone(), identifier.value.clone()),
        (_, Some(wanted), _) => {
            matching::check(&source.node, wanted, "{Tags: {Name: web}}")?;
            (matching::name(wanted), sorted(wanted))
        }
        (.., Some(definition)) => name_in_definition(&type_name, definition),
        (None, None, None) => {
            return Err(written
                .error("nothing says which resource this is")
                .hint("add `identifier`, `match`, or a definition with its name"));
        }
    };
    let batch = format!("{}/{type_name}", location.key());
    let identity = Identity {
        id: format!("{batch}/{}", id_segment(&distinction)),
        address: format!("{type_name}/{name}"),
        name,
        batch: Some(batch),
        ..Identity::default()
    };
    Ok((Target::Resource(type_name), identity))
}

/// Only the schema knows which properties name a resource, but nearly all types follow one convention.
fn name_in_definition(type_name: &str, definition: &Value) -> (String, String) {
    let fields = definition.as_object().into_iter().flatten();
    let fields: BTreeMap<_, _> = fields
        .filter(|(_, value)| value.is_string() || value.is_number())
        .map(|(key, value)| (folded(key), text(value)))
        .collect();
    let property = name_properties(type_name)
        .into_iter()
        .find_map(|name| fields.get_key_value(&folded(&name)));
    let Some((property, name)) = property else {
        let likely = fields
            .iter()
            .find(|(key, _)| key.ends_with("name"))
            .or(fields.iter().find(|(key, _)| qualifies_name(key)));
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, sorted(definition).as_bytes());
        return (
            likely.map_or("(unnamed)", |(_, name)| name).to_owned(),
            digest.to_string(),
        );
    };
    let qualifiers = fields
        .iter()
        .filter(|(key, _)| *key != property && qualifies_name(key));
    (
        name.clone(),
        qualifiers.fold(name.clone(), |all, (_, value)| all + "|" + value),
    )
}
