//! `get` and `export` for `AWS::Service::Type` and `AWS::Service::Type/IDENTIFIER`.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value, json};

use super::conform::conform;
use super::control::{Control, Found};
use super::find::READS_AT_ONCE;
use super::registry::{self, parse_type};
use super::schema::Schema;
use crate::aws::location::Location;
use crate::aws::{Aws, firewall};
use crate::engine::Exported;
use crate::error::{Error, Place, Result};
use crate::load::Node;
use crate::merge::{self, Dialect, Path};
use crate::secret::remove_secrets;

/// What an autoscaler sets.
const SCALED: [(&str, &str); 4] = [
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

async fn read(control: Control<'_>, selection: &Selection<'_>) -> Result<Vec<Found>> {
    match selection {
        Selection::One(identifier) => match control.get(identifier).await? {
            Some(found) => Ok(vec![found]),
            None => Err(Error::failed(format!(
                "there is no {} `{identifier}` in {}",
                control.type_name, control.location
            ))
            .hint(format!("`cloudbare get {}` lists them", control.type_name))),
        },
        Selection::All(parents) => {
            control
                .list(parents.as_ref())
                .await
                .map_err(|error| match error.code() {
                    "InvalidRequestException" => error.hint(format!(
                        "if it is listed by its parent, write '{}?PROPERTY=VALUE'",
                        control.type_name
                    )),
                    _ => error,
                })
        }
    }
}

pub(in crate::aws) async fn get(aws: &Aws, location: &Location, address: &str) -> Result<Value> {
    let (type_name, selection) = parse(address)?;
    let found = read(
        Control {
            aws,
            location,
            type_name: &type_name,
        },
        &selection,
    )
    .await?;
    let mut found = found.into_iter();
    Ok(match selection {
        Selection::One(_) => found
            .next()
            .map(|found| found.properties)
            .unwrap_or_default(),
        Selection::All(_) => found
            .map(|found| json!({"Identifier": found.identifier, "Properties": found.properties}))
            .collect(),
    })
}

pub(in crate::aws) async fn export(
    aws: &Aws,
    location: &Location,
    address: &str,
) -> Result<Vec<Exported>> {
    let (type_name, selection) = parse(address)?;
    let control = Control {
        aws,
        location,
        type_name: &type_name,
    };
    if type_name == "AWS::EC2::SecurityGroup" {
        return match selection {
            Selection::One(id) => firewall::export(aws, location, id).await,
            Selection::All(_) => Err(Error::input("security groups are exported by their VPC")
                .hint("run `cloudbare export vpc-…`")),
        };
    }
    let mut found = read(control, &selection).await?;
    if matches!(selection, Selection::All(_)) {
        let reads: Vec<_> = found
            .iter()
            .map(|listed| control.get(&listed.identifier))
            .collect();
        let whole: Vec<_> = stream::iter(reads)
            .buffered(READS_AT_ONCE)
            .try_collect()
            .await?;
        found = whole.into_iter().flatten().collect();
        found.sort_by(|a, b| a.identifier.cmp(&b.identifier));
    }
    let schema = registry::current_schema(aws, location, &type_name).await?;
    let exported = found.iter().map(|found| {
        let (document, left_out) = document(&schema, location, found);
        if !left_out.is_empty() {
            aws.http.context.warn(&format!(
                "{type_name}/{}: left out {}",
                found.identifier,
                left_out.join(", ")
            ));
        }
        let noun = type_name
            .rsplit("::")
            .next()
            .unwrap_or_default()
            .to_lowercase();
        Exported {
            name: format!("{noun}-{}", found.identifier.trim_start_matches('/')),
            document,
        }
    });
    Ok(exported.collect())
}

/// The document, and the paths that it lacks: secrets, and values that the type's own schema would refuse.
fn document(schema: &Schema, location: &Location, found: &Found) -> (Value, Vec<String>) {
    let mut definition = merge::writable(&found.properties, schema);
    let mut left_out = remove_secrets(&mut definition);
    tidy(schema, &Path::default(), &mut definition);
    if let Value::Object(fields) = &mut definition {
        fields.retain(|key, value| {
            let fits = conform(
                schema,
                &Node::from_json(json!({key: value}), &Place::whole("")),
            )
            .is_ok();
            left_out.extend((!fits).then(|| key.clone()));
            fits
        });
    }
    let mut document = Map::from_iter([
        ("kind".into(), "aws.resource".into()),
        ("type".into(), json!(schema.name)),
        ("region".into(), json!(location.region)),
    ]);
    if schema
        .identifier
        .iter()
        .any(|part| part.get(&definition).is_none())
    {
        document.insert("identifier".into(), json!(found.identifier));
    }
    if let Some((_, path)) = SCALED.iter().find(|(name, _)| *name == schema.name) {
        document.insert("ignore".into(), json!([path]));
    }
    document.insert("definition".into(), definition);
    (document.into(), left_out)
}

/// Drops AWS's own tags, and empty values but for those that say something, such as a tag's.
fn tidy(schema: &Schema, path: &Path, value: &mut Value) {
    match value {
        Value::Object(fields) if schema.free_form(path) => {
            fields.retain(|key, _| !key.starts_with("aws:"))
        }
        Value::Object(fields) => fields.retain(|key, field| {
            let path = path.key(key);
            tidy(schema, &path, field);
            match field {
                Value::Null => false,
                Value::String(text) => !text.is_empty() || key.ends_with("Value"),
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty() || schema.empty_matters(&path),
                _ => true,
            }
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                tidy(schema, &path.item(index, item), item);
            }
        }
        _ => {}
    }
}
