//! A launch configuration's fields, between a document's words and the API's.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::aws::action::{folded, push_members, to_json};
use crate::aws::api::{Api, Query};
use crate::aws::typed;
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::load::{Data, Node};
use crate::merge::{self, Dialect, Path};

/// The API's fields that are keys of the document.
const OWN_KEYS: [(&str, &str); 6] = [
    ("name", "LaunchConfigurationName"),
    ("image_id", "ImageId"),
    ("instance_type", "InstanceType"),
    ("key_name", "KeyName"),
    ("security_groups", "SecurityGroups"),
    ("user_data", "UserData"),
];
/// The API's other fields, by the field that holds them.
const OPTIONS: [(&str, &str); 5] = [
    (
        "options",
        "AssociatePublicIpAddress BlockDeviceMappings ClassicLinkVPCId ClassicLinkVPCSecurityGroups EbsOptimized \
         IamInstanceProfile InstanceId InstanceMonitoring KernelId MetadataOptions PlacementTenancy RamdiskId SpotPrice",
    ),
    ("BlockDeviceMappings", "DeviceName Ebs NoDevice VirtualName"),
    (
        "Ebs",
        "DeleteOnTermination Encrypted Iops SnapshotId Throughput VolumeSize VolumeType",
    ),
    ("InstanceMonitoring", "Enabled"),
    (
        "MetadataOptions",
        "HttpEndpoint HttpPutResponseHopLimit HttpTokens",
    ),
];

/// Gives the API's spelling to every field under `holder`, and refuses those that it does not have.
pub(super) fn parse_option(holder: &str, node: &Node) -> Result<Value> {
    let names = OPTIONS
        .iter()
        .find(|(name, _)| *name == holder)
        .map(|(_, fields)| fields.split_whitespace());
    let is_list = matches!(
        holder,
        "BlockDeviceMappings" | "ClassicLinkVPCSecurityGroups"
    );
    let wrong = |expected| {
        Err(Error::input(format!(
            "`{holder}` must be {expected}, not {}",
            node.describe()
        ))
        .at(&node.place))
    };
    let one = |node: &Node| match (&names, &node.data) {
        (Some(names), Data::Map(entries)) => Error::gather(entries.iter().map(|(key, value)| {
            let is_it = |name: &&str| folded(name) == folded(&key.name);
            let Some(name) = names.clone().find(is_it) else {
                let error =
                    Error::input(format!("`{holder}` has no field `{}`", key.name)).at(&key.place);
                return Err(match OWN_KEYS.iter().find(|(_, field)| is_it(field)) {
                    Some((own, _)) => error.hint(format!("write `{own}` beside `options`")),
                    None => error
                        .hint(format!(
                            "its fields are {}",
                            names.clone().collect::<Vec<_>>().join(", ")
                        ))
                        .suggest(&key.name, names.clone()),
                });
            };
            Ok((name, parse_option(name, value)?))
        }))
        .map(Value::from_iter),
        (Some(_), _) => wrong("a map"),
        (None, _) => node.as_text().map_or_else(
            || wrong("a single value"),
            |text| Ok(typed_value(holder, text)),
        ),
    };
    match &node.data {
        Data::List(items) if is_list => Error::gather(items.iter().map(one)).map(Value::from),
        _ if is_list => Ok(json!([one(node)?])),
        _ => one(node),
    }
}

/// XML has only text, so both sides get their types from the field's name.
fn typed_value(field: &str, text: String) -> Value {
    let typed = match field {
        "VolumeSize" | "Iops" | "Throughput" | "HttpPutResponseHopLimit" => {
            text.trim().parse::<u64>().ok().map(Value::from)
        }
        "AssociatePublicIpAddress"
        | "EbsOptimized"
        | "NoDevice"
        | "DeleteOnTermination"
        | "Encrypted"
        | "Enabled" => match text.trim().to_lowercase().as_str() {
            "true" | "yes" => Some(true.into()),
            "false" | "no" => Some(false.into()),
            _ => None,
        },
        _ => None,
    };
    typed.unwrap_or(text.into())
}

/// The known options under `holder`, without those that read back empty because they are not set.
fn read_options(holder: &str, element: &Element) -> Value {
    let names = OPTIONS
        .iter()
        .find(|(name, _)| *name == holder)
        .map(|(_, fields)| fields.split_whitespace());
    if element
        .children
        .first()
        .is_some_and(|child| child.name == "member")
    {
        return element
            .children
            .iter()
            .map(|member| read_options(holder, member))
            .collect();
    }
    match names {
        Some(names) => typed::view(
            names.filter_map(|name| Some((name, read_options(name, element.get(name)?)))),
        ),
        None => typed_value(holder, element.text.trim().to_owned()),
    }
}

/// A live launch configuration in a document's words.
pub(super) fn view(item: &Element) -> Value {
    let own = OWN_KEYS
        .iter()
        .filter_map(|(key, field)| Some((*key, item.get(field)?)))
        .map(|(key, field)| match key {
            "security_groups" => (key, to_json(field)),
            "user_data" => {
                let decoded = BASE64_STANDARD
                    .decode(field.text.trim())
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok());
                (key, decoded.unwrap_or_else(|| field.text.clone()).into())
            }
            _ => (key, field.text.as_str().into()),
        });
    typed::view(own.chain([("options", read_options("options", item))]))
}

pub(super) struct Spelling;

impl Dialect for Spelling {
    fn access(&self, path: &Path) -> merge::Access {
        match path.field() {
            "InstanceId" => merge::Access::WriteOnly,
            _ => merge::Access::ReadWrite,
        }
    }

    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        let price = |value: &Value| value.as_str()?.parse::<f64>().ok();
        path.field() == "SpotPrice" && price(live).is_some() && price(live) == price(written)
    }

    fn same_as_absent(&self, path: &Path, written: &Value) -> bool {
        matches!(path.field(), "NoDevice" | "EbsOptimized") && *written == false
    }

    fn list_keys(&self, _: &Path) -> &[&[&str]] {
        &[]
    }

    fn ordered(&self, _: &Path) -> bool {
        false
    }
}

/// `kept_data` is the encoded user data of the one that it replaces, which may be compressed.
pub(super) fn creation(view: &Value, kept_data: Option<&str>) -> Query {
    let mut query = Api::AUTO_SCALING.query("CreateLaunchConfiguration");
    for (key, field) in OWN_KEYS {
        match view
            .get(key)
            .filter(|value| **value != "" && **value != json!([]))
        {
            Some(Value::String(text)) if key == "user_data" => query.push(
                field,
                kept_data.map_or_else(|| BASE64_STANDARD.encode(text), str::to_owned),
            ),
            Some(value) => push_members(&mut query, field, value),
            None => {}
        }
    }
    push_members(&mut query, "", view.get("options").unwrap_or(&Value::Null));
    query
}
