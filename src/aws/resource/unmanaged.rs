//! What lies beside and inside a declared resource, for `check --unmanaged`.

use serde_json::{Map, Value, json};

use super::control::{Control, Found};
use super::lookup::{Desired, Lookup};
use super::schema::Schema;
use super::spec::{Spec, Target};
use crate::aws::api::Api;
use crate::aws::xml::Element;
use crate::aws::{Aws, Client, typed};
use crate::engine::{Collection, Document, Sibling};
use crate::error::{Error, Result};
use crate::merge::Unwritten;

/// The starts of the types whose lists are the same in every region. From general knowledge.
const GLOBAL: [&str; 4] = [
    "AWS::IAM::",
    "AWS::Route53::",
    "AWS::CloudFront::",
    "AWS::Organizations::",
];

fn control<'a>(aws: &'a Aws, spec: &'a Spec) -> Option<Control<'a>> {
    let Target::Resource(type_name) = &spec.target else {
        return None;
    };
    let client = aws.at(&spec.location);
    Some(Control { client, type_name })
}

pub(super) async fn collection(
    aws: &Aws,
    document: &Document<Spec>,
    response: &Value,
) -> Result<Option<Collection>> {
    let spec = &*document.spec;
    let Some(control) = control(aws, spec) else {
        return Ok(None);
    };
    let read =
        |schema: &Schema| Desired::of(schema, &document.source.node, spec.identifier.as_deref());
    let mut schema = control.schema().await?;
    if read(&schema).is_err() {
        schema = control.current_schema().await?;
    }
    let desired = read(&schema)?;
    let parents = parents(&schema, &desired, response);
    // Its parent is yet to be made, or nothing says which it was.
    if parents.is_none()
        && !schema.parents().is_empty()
        && (response.is_null() || !desired.unknown.is_empty())
    {
        return Ok(None);
    }
    let name = control.type_name;
    let is_global = name == "AWS::S3::Bucket" || GLOBAL.iter().any(|start| name.starts_with(start));
    let name = format!("{name}?{}", json!(parents));
    Ok(Some(Collection {
        parents,
        ..typed::collection(&name, &spec.location, is_global)
    }))
}

/// The resource model that the listing takes: as the document writes it, or else as the resource has it.
fn parents(schema: &Schema, desired: &Desired, response: &Value) -> Option<Value> {
    if let Lookup::Search { parents, .. } = &desired.lookup {
        return parents.clone();
    }
    let value = |name: &str| {
        let written = desired.definition.as_ref().and_then(|it| it.get(name));
        let value = written.or(response.get(name))?;
        (desired.unknown.under(name).is_empty()).then(|| (name.to_owned(), value.clone()))
    };
    let mut model: Map<_, _> = schema
        .required_parents()
        .map(value)
        .collect::<Option<_>>()?;
    // Of the parents that are alternatives, a listing takes only one.
    let choices = schema.parents().into_iter().skip(model.len());
    model.extend(choices.filter_map(value).take(1));
    (!model.is_empty()).then(|| model.into())
}

pub(super) async fn siblings(
    aws: &Aws,
    spec: &Spec,
    collection: &Collection,
) -> Result<Vec<Sibling>> {
    let Some(control) = control(aws, spec) else {
        return Ok(Vec::new());
    };
    let name = control.type_name;
    if !control.schema().await?.listable() {
        return Err(Error::failed(format!("AWS cannot list {name}")));
    }
    let mut listed = control.list(collection.parents.as_ref()).await?;
    let defaults = defaults(control.client, name)
        .await
        .unwrap_or_else(|error| {
            let warning = format!(
                "EC2's own {name} cannot be told from others, and may count as unmanaged: {error}"
            );
            aws.http.context.warn(&warning);
            Vec::new()
        });
    listed.retain(|found| !defaults.contains(&found.identifier) && !is_made_by_aws(name, found));
    let sibling = |Found { identifier, .. }| Sibling {
        id: None,
        address: format!("{name}/{identifier}"),
        view: json!({"identifier": identifier}),
        // Only EC2's ids say which resource they mean without their type.
        aliases: Vec::from_iter(name.starts_with("AWS::EC2::").then_some(identifier)),
    };
    Ok(listed.into_iter().map(sibling).collect())
}

/// The ids of what comes with a region or a VPC. Cloud Control does not say which those are.
async fn defaults(client: Client<'_>, type_name: &str) -> Result<Vec<String>> {
    let (action, set, id, is_default): (_, _, _, fn(&Element) -> bool) = match type_name {
        "AWS::EC2::VPC" => ("DescribeVpcs", "vpcSet", "vpcId", |it| {
            it.is_true("isDefault")
        }),
        "AWS::EC2::Subnet" => ("DescribeSubnets", "subnetSet", "subnetId", |it| {
            it.is_true("defaultForAz")
        }),
        "AWS::EC2::NetworkAcl" => (
            "DescribeNetworkAcls",
            "networkAclSet",
            "networkAclId",
            |it| it.is_true("default"),
        ),
        "AWS::EC2::RouteTable" => (
            "DescribeRouteTables",
            "routeTableSet",
            "routeTableId",
            |it| it.items("associationSet").any(|link| link.is_true("main")),
        ),
        "AWS::EC2::SecurityGroup" => (
            "DescribeSecurityGroups",
            "securityGroupInfo",
            "groupId",
            |it| it.text_at("groupName") == Some("default"),
        ),
        _ => return Ok(Vec::new()),
    };
    let read = |item: &Element| {
        Ok(item
            .text_at(id)
            .filter(|_| is_default(item))
            .map(str::to_owned))
    };
    let ids = client.list(&Api::EC2.query(action), set, read).await?;
    Ok(ids.into_iter().flatten().collect())
}

/// From general knowledge.
fn is_made_by_aws(type_name: &str, found: &Found) -> bool {
    let id = found.identifier.as_str();
    match type_name {
        "AWS::IAM::ManagedPolicy" => id.contains(":iam::aws:policy/"),
        "AWS::IAM::Role" => {
            id.starts_with("AWSServiceRoleFor") || id.starts_with("AWSReservedSSO_")
        }
        "AWS::KMS::Alias" => id.starts_with("alias/aws/"),
        "AWS::Events::EventBus" => id == "default",
        "AWS::Athena::WorkGroup" => id == "primary",
        "AWS::EC2::Route" => found.properties["GatewayId"] == "local",
        _ => type_name.ends_with("ParameterGroup") && id.starts_with("default."),
    }
}

/// The address that an inline policy has as a resource of its own.
pub(super) fn address_of(item: &Unwritten, type_name: &str, holder: &Found) -> Option<String> {
    let (list, name) = item.names()?;
    (list == "Policies" && type_name.starts_with("AWS::IAM::"))
        .then(|| format!("{type_name}Policy/{name}|{}", holder.identifier))
}
