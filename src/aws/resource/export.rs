//! `get` and `export` for `AWS::Service::Type` and `AWS::Service::Type/IDENTIFIER`.

use serde_json::{Value, json};

use super::choice::drop_twins;
use super::conform::conform;
use super::control::{Control, Found};
use super::find::READS_AT_ONCE;
use super::registry::parse_type;
use super::schema::Schema;
use crate::aws::SecurityGroup;
use crate::aws::address::not_found;
use crate::aws::client::read_all;
use crate::aws::{Client, firewall};
use crate::engine::Exported;
use crate::engine::Kind;
use crate::error::{Error, Place, Result};
use crate::export::{Definition, Exception, Field};
use crate::load::Node;

/// The property of each type that an autoscaler owns, as the type's schema and Application Auto Scaling's scalable
/// dimensions in botocore describe them.
const AUTOSCALED: [(&str, &str); 4] = [
    ("AWS::AutoScaling::AutoScalingGroup", "DesiredCapacity"),
    ("AWS::ECS::Service", "DesiredCount"),
    ("AWS::EKS::Nodegroup", "ScalingConfig.DesiredSize"),
    (
        "AWS::EC2::SpotFleet",
        "SpotFleetRequestConfigData.TargetCapacity",
    ),
];

enum Selection<'a> {
    One(&'a str),
    /// With the parents that the listing needs, written as `TYPE?Name=value&…`.
    All(Option<Value>),
}

fn parse(address: &str) -> Result<(String, Selection<'_>)> {
    let (type_name, rest) = address.split_at(address.find(['/', '?']).unwrap_or(address.len()));
    let selection = match (rest.strip_prefix('/'), rest.strip_prefix('?')) {
        (Some(""), _) => {
            return Err(Error::input(format!("`{address}` has no identifier"))
                .hint("leave out the `/` to list them all"));
        }
        (Some(identifier), _) => Selection::One(identifier),
        (_, query) => Selection::All(
            query.map(|query| url::form_urlencoded::parse(query.as_bytes()).collect()),
        ),
    };
    Ok((parse_type(type_name)?, selection))
}

async fn read_one(control: Control<'_>, identifier: &str) -> Result<Found> {
    let (type_name, location) = (control.type_name, control.client.location);
    let found = control.get(identifier).await?;
    found.ok_or_else(|| not_found(type_name, identifier, location))
}

async fn list(control: Control<'_>, parents: &Option<Value>) -> Result<Vec<Found>> {
    let listed = control.list(parents.as_ref()).await;
    listed.map_err(|error| match error.code() {
        "InvalidRequestException" => error.hint(format!(
            "if it is listed by its parent, write '{}?PROPERTY=VALUE'",
            control.type_name
        )),
        _ => error,
    })
}

pub(in crate::aws) async fn get(client: Client<'_>, address: &str) -> Result<Value> {
    let (type_name, selection) = &parse(address)?;
    let control = Control { client, type_name };
    let entry =
        |found: Found| json!({"Identifier": found.identifier, "Properties": found.properties});
    Ok(match selection {
        Selection::One(identifier) => read_one(control, identifier).await?.properties,
        Selection::All(parents) => {
            let listed = list(control, parents).await?;
            listed.into_iter().map(entry).collect()
        }
    })
}

pub(in crate::aws) async fn export(client: Client<'_>, address: &str) -> Result<Vec<Exported>> {
    let (type_name, selection) = &parse(address)?;
    let control = Control { client, type_name };
    if type_name == "AWS::EC2::SecurityGroup" {
        return match selection {
            Selection::One(id) => firewall::export(client, id).await,
            Selection::All(_) => firewall::export(client, SecurityGroup::NAME).await,
        };
    }
    let mut found = match selection {
        Selection::One(identifier) => vec![read_one(control, identifier).await?],
        Selection::All(parents) => {
            let listed = list(control, parents).await?;
            let reads = listed.iter().map(|one| control.get(&one.identifier));
            read_all(reads.collect(), READS_AT_ONCE).await?
        }
    };
    found.sort_by(|a, b| a.identifier.cmp(&b.identifier));
    let schema = control.current_schema().await?;
    let noun = type_name.rsplit("::").next().unwrap_or_default();
    let noun = noun.to_lowercase();
    let invented = schema
        .identifier
        .iter()
        .filter(|it| schema.read_only.contains(it));
    let ids = Vec::from_iter(invented.map(|it| it.dotted()).chain(["Arn".to_owned()]));
    let ids = Vec::from_iter(ids.iter().map(String::as_str));
    let exported = found.iter().map(|found| {
        let name = format!("{noun}-{}", found.identifier.trim_start_matches('/'));
        Exported::new(name, document(client, &schema, found)).known_by(&ids, &found.properties)
    });
    Ok(exported.collect())
}

/// `None` for a whole type.
pub(in crate::aws) fn naming(address: &str) -> Result<Option<Value>> {
    Ok(match parse(address)? {
        (type_name, Selection::One(identifier)) => {
            Some(json!({"kind": "aws.resource", "type": type_name, "identifier": identifier}))
        }
        (_, Selection::All(_)) => None,
    })
}

fn document(client: Client, schema: &Schema, found: &Found) -> Value {
    let (context, location) = (&client.aws.http.context, client.location);
    let address = format!("{}/{}", schema.name, found.identifier);
    let definition = definition(schema, found).with_warnings(context, address);
    let mut document =
        json!({"kind": "aws.resource", "type": schema.name, "region": location.region});
    let mut parts = schema.identifier.iter();
    if parts.any(|part| part.get(&definition).is_none() && !schema.may_lack(part)) {
        document["identifier"] = json!(found.identifier);
    }
    if let Some((_, path)) = AUTOSCALED.iter().find(|(name, _)| *name == schema.name) {
        document["ignore"] = json!([path]);
    }
    document["definition"] = definition;
    document
}

pub(super) fn definition(schema: &Schema, found: &Found) -> Definition {
    let mut definition = Definition::of(&found.properties, schema, exception);
    drop_twins(&schema.shape(), &mut definition.fields);
    if let Value::Object(fields) = &mut definition.fields {
        fields.retain(|key, value| {
            let alone = Node::from_json(json!({key: value}), &Place::whole(""));
            let fits = conform(schema, &alone).is_ok();
            let omission = || format!("left out {key}, which the type's schema refuses");
            definition.omissions.extend((!fits).then(omission));
            fits
        });
    }
    definition
}

/// AWS's own tags cannot be written, and an empty value such as a tag's means something.
fn exception(field: Field) -> Option<Exception> {
    match field.path.field() {
        key if field.in_free_form && key.starts_with("aws:") => Some(Exception::Drop),
        key if key.ends_with("Value") && field.parent[key] == "" => Some(Exception::Keep),
        _ => None,
    }
}
