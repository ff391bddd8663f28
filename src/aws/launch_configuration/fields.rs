//! A launch configuration's fields, between a document's words and the API's.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::aws::action::{folded, push_members, to_json};
use crate::aws::api::{Api, Query};
use crate::aws::typed;
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::load::{Data, Key, Node};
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
/// The API's other fields, by the field that holds them, as in botocore's model of Auto Scaling.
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

fn fields_of(holder: &str) -> Option<Vec<&'static str>> {
    let (_, fields) = OPTIONS.iter().find(|(name, _)| *name == holder)?;
    Some(fields.split_whitespace().collect())
}

/// Gives the API's spelling to every field under `holder`, and refuses those that it does not have.
pub(super) fn parse_option(holder: &str, node: &Node) -> Result<Value> {
    let names = fields_of(holder);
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
            let name = field_name(holder, names, key)?;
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

fn field_name<'a>(holder: &str, names: &[&'a str], key: &Key) -> Result<&'a str> {
    let is_it = |name: &&str| folded(name) == folded(&key.name);
    names.iter().copied().find(is_it).ok_or_else(|| {
        let error = Error::input(format!("`{holder}` has no field `{}`", key.name)).at(&key.place);
        match OWN_KEYS.iter().find(|(_, field)| is_it(field)) {
            Some((own, _)) => error.hint(format!("write `{own}` beside `options`")),
            None => error
                .hint(format!("its fields are {}", names.join(", ")))
                .suggest(&key.name, names.iter().copied()),
        }
    })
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
    let field = |name| Some((name, read_options(name, element.get(name)?)));
    match (element.children.first(), fields_of(holder)) {
        (Some(first), _) if first.name == "member" => {
            let members = element.children.iter();
            members.map(|member| read_options(holder, member)).collect()
        }
        (_, Some(names)) => typed::view(names.into_iter().filter_map(field).collect()),
        (_, None) => typed_value(holder, element.text.trim().to_owned()),
    }
}

/// A live launch configuration in a document's words.
pub(super) fn view(item: &Element) -> Value {
    let decoded = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text.trim()).ok()?).ok();
    let own = OWN_KEYS.iter().filter_map(|&(key, field)| {
        let field = item.get(field)?;
        let value = match key {
            "security_groups" => to_json(field),
            "user_data" => json!(decoded(&field.text).as_ref().unwrap_or(&field.text)),
            _ => json!(field.text),
        };
        Some((key, value))
    });
    let options = ("options", read_options("options", item));
    typed::view(own.chain([options]).collect())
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
        match &view[key] {
            value if crate::http::json::is_empty(value) => {}
            Value::String(text) if key == "user_data" => {
                query.push(field, kept_data.unwrap_or(&BASE64_STANDARD.encode(text)))
            }
            value => push_members(&mut query, field, value),
        }
    }
    push_members(&mut query, "", &view["options"]);
    query
}
