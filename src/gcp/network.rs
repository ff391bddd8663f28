//! `gcp.network` and `gcp.subnetwork`: keys of their own, planned as the raw resources that they stand for.

use std::collections::HashSet;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::text;
use super::resource::{ResourceKeys, ResourceKind, Spec, Vocabulary};
use super::{Gcp, Link};
use crate::engine::Source;
use crate::error::{Error, Result};
use crate::firewall::spelling::is_gce_name;
use crate::load::{Located, Many, State};
use crate::merge::Options;

pub(crate) type Network = ResourceKind<NetworkKeys>;
pub(crate) type Subnetwork = ResourceKind<SubnetworkKeys>;

const AUTO: &str = "autoCreateSubnetworks";
const RANGES: &str = "secondaryIpRanges";

const NETWORK: Vocabulary = Vocabulary {
    keys: &[(AUTO, "mode"), ("IPv4Range", "ipv4_range")],
    required: &[],
    show: show_network,
};
const SUBNETWORK: Vocabulary = Vocabulary {
    keys: &[
        ("ipCidrRange", "ipv4_range"),
        (RANGES, "secondary_ranges"),
        ("privateIpGoogleAccess", "private_ip_google_access"),
    ],
    required: &["network", "ipCidrRange"],
    show: show_subnetwork,
};

/// A VPC network.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NetworkKeys {
    /// Unique in the project.
    name: Located<String>,
    /// Default: --project, then GOOGLE_CLOUD_PROJECT, then the credentials'.
    project: Option<String>,
    /// Cannot change in place.
    description: Option<String>,
    /// Left out, a new network is `auto` and an existing one stays as it is. Only auto to custom changes in place.
    mode: Option<Mode>,
    /// The one range of a legacy network.
    ipv4_range: Option<Located<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// Google keeps a subnetwork in every region.
    Auto,
    /// Only the subnetworks that you make.
    Custom,
    /// One range and no subnetworks. Can be read and deleted, but no longer created.
    Legacy,
}

/// A subnetwork of a VPC network.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubnetworkKeys {
    /// Unique in the project and region.
    name: Located<String>,
    /// Default: --project, then GOOGLE_CLOUD_PROJECT, then the credentials'.
    project: Option<String>,
    /// Default: CLOUDSDK_COMPUTE_REGION.
    region: Option<String>,
    /// A name, or any link to one. Needed to create it.
    network: Option<Located<String>>,
    /// Cannot change in place.
    description: Option<String>,
    /// The primary range, which can grow in place. Needed to create it.
    ipv4_range: Option<Located<String>>,
    /// Ranges for alias addresses. Those that are not written stay, as GKE adds its own.
    secondary_ranges: Option<Many<SecondaryRange>>,
    /// Remove the secondary ranges that are not written.
    #[serde(default)]
    purge_secondary_ranges: bool,
    /// Let machines without a public address reach Google's APIs.
    private_ip_google_access: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SecondaryRange {
    /// Unique in the subnetwork.
    #[serde(alias = "range_name")]
    #[schemars(extend("x-aliases" = ["range_name"]))]
    name: Located<String>,
    /// Such as 10.4.0.0/14.
    #[serde(alias = "ip_cidr_range")]
    #[schemars(extend("x-aliases" = ["ip_cidr_range"]))]
    ipv4_range: Located<String>,
}

#[async_trait]
impl ResourceKeys for NetworkKeys {
    const KIND: &'static str = "gcp.network";

    async fn into_spec(self, source: &Source, gcp: &Gcp) -> Result<Spec> {
        let project = gcp
            .project_in(&source.node, self.project.as_deref())
            .await?;
        let link = Link::compute(&project, &["global", "networks", name(&self.name)?])?;
        let mut options = Options::default();
        let mode = self.mode.or(self.ipv4_range.as_ref().map(|_| Mode::Legacy));
        let mut definition = without_nulls(json!({"description": self.description}));
        match (mode, &self.ipv4_range) {
            (Some(Mode::Legacy), range) => {
                definition[AUTO] = Value::Null;
                if let Some(range) = range {
                    definition["IPv4Range"] = cidr(range)?.to_string().into();
                }
            }
            (Some(_), Some(range)) => {
                return Err(range
                    .error("only a legacy network has a range of its own")
                    .hint("move it to a gcp.subnetwork"));
            }
            (Some(mode), None) => definition[AUTO] = (mode == Mode::Auto).into(),
            (None, _) => {
                definition[AUTO] = true.into();
                options.ignore.push(AUTO.into());
            }
        }
        let written = mode.is_some() || self.description.is_some();
        Ok(spec(link, source, written, definition, options, &NETWORK))
    }
}

#[async_trait]
impl ResourceKeys for SubnetworkKeys {
    const KIND: &'static str = "gcp.subnetwork";

    async fn into_spec(self, source: &Source, gcp: &Gcp) -> Result<Spec> {
        let node = &source.node;
        let project = gcp
            .project_in(&source.node, self.project.as_deref())
            .await?;
        let region = self
            .region
            .as_deref()
            .or(gcp.settings().variable("CLOUDSDK_COMPUTE_REGION"));
        let region = region.ok_or_else(|| {
            node.error("region", "`region` is missing")
                .hint("add it, like `region: europe-west1`")
        })?;
        let region = region.trim().rsplit('/').next().unwrap_or_default();
        let region = region.to_ascii_lowercase();
        let path = ["regions", &region, "subnetworks", name(&self.name)?];
        let link =
            Link::compute(&project, &path).map_err(|error| error.at(node.place_of(["region"])))?;

        let network = self.network.as_ref().map(|network| {
            Link::reference(&project, &["global", "networks"], network)
                .map_err(|error| error.at(&network.place))
        });
        let network = network.transpose()?.map(|link| link.relative().join("/"));
        let (mut taken, mut names) = (Vec::new(), HashSet::new());
        let primary = self.ipv4_range.map(|range| claim(&range, &mut taken));
        let primary = primary.transpose()?;
        let mut options = Options::default();
        let mut secondary = None;
        if let Some(ranges) = &self.secondary_ranges {
            let item = |range: &SecondaryRange| {
                if !names.insert(range.name.trim().to_owned()) {
                    let message = format!("two ranges are named {}", range.name.value);
                    return Err(range.name.error(message).hint("rename one"));
                }
                let (name, range) = (name(&range.name)?, claim(&range.ipv4_range, &mut taken)?);
                Ok(json!({"rangeName": name, "ipCidrRange": range}))
            };
            secondary = Some(Error::gather(ranges.iter().map(item))?);
            let list = options.lists.entry(RANGES.into()).or_default();
            list.purge = self.purge_secondary_ranges.then_some(true);
            list.ordered = Some(false);
        }
        let definition = without_nulls(json!({
            "network": network,
            "description": self.description,
            "ipCidrRange": primary,
            RANGES: secondary,
            "privateIpGoogleAccess": self.private_ip_google_access,
        }));
        let written = definition != json!({});
        Ok(spec(
            link,
            source,
            written,
            definition,
            options,
            &SUBNETWORK,
        ))
    }
}

/// `written` says whether the document holds more than its name, which `state: check` would then compare.
fn spec(
    link: Link,
    source: &Source,
    written: bool,
    definition: Value,
    options: Options,
    vocabulary: &'static Vocabulary,
) -> Spec {
    let state = source.common.state;
    let has_definition = state != State::Check || written;
    Spec {
        project: link.project().map(str::to_owned),
        definition: has_definition.then_some(definition),
        vocabulary: Some(vocabulary),
        link,
        wanted: None,
        state,
        options,
    }
}

pub(super) fn name(written: &Located<String>) -> Result<&str> {
    let name = written.trim();
    if is_gce_name(name) {
        return Ok(name);
    }
    Err(written
        .error(format!("Google does not accept the name `{name}`"))
        .hint("use up to 63 lower-case letters, digits and hyphens; start with a letter and end with no hyphen"))
}

fn cidr(written: &Located<String>) -> Result<Ipv4Net> {
    match written.trim().parse::<Ipv4Net>() {
        Ok(range) if range == range.trunc() => Ok(range),
        Ok(range) => Err(written
            .error(format!("{range} has host bits set"))
            .hint(format!("write {}", range.trunc()))),
        Err(_) => Err(written
            .error(format!("`{}` is not an IPv4 range", written.value))
            .hint("write it like 10.0.0.0/24")),
    }
}

/// A range that overlaps none of those already `taken`.
fn claim(written: &Located<String>, taken: &mut Vec<Ipv4Net>) -> Result<Value> {
    let range = cidr(written)?;
    if let Some(other) = taken
        .iter()
        .find(|other| other.contains(&range) || range.contains(*other))
    {
        return Err(written
            .error(format!("{range} overlaps {other}"))
            .hint("give each range addresses of its own"));
    }
    taken.push(range);
    Ok(range.to_string().into())
}

fn show_network(network: &Value) -> Value {
    let mode = match network.get(AUTO).and_then(Value::as_bool) {
        Some(true) => "auto",
        Some(false) => "custom",
        None => "legacy",
    };
    without_nulls(
        json!({"description": text(network, "description"), "mode": mode, "ipv4_range": network.get("IPv4Range")}),
    )
}

fn show_subnetwork(subnetwork: &Value) -> Value {
    let range = |range: &Value| json!({"name": range.get("rangeName"), "ipv4_range": range.get("ipCidrRange")});
    let ranges = subnetwork
        .get(RANGES)
        .and_then(Value::as_array)
        .filter(|ranges| !ranges.is_empty());
    without_nulls(json!({
        "description": text(subnetwork, "description"),
        "network": text(subnetwork, "network").and_then(|link| link.rsplit('/').next()),
        "ipv4_range": subnetwork.get("ipCidrRange"),
        "secondary_ranges": ranges.map(|ranges| ranges.iter().map(range).collect::<Vec<_>>()),
        "private_ip_google_access": subnetwork.get("privateIpGoogleAccess"),
    }))
}

fn without_nulls(mut shown: Value) -> Value {
    if let Value::Object(fields) = &mut shown {
        fields.retain(|_, value| !value.is_null());
    }
    shown
}
