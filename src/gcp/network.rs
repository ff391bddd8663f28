//! `gcp.network` and `gcp.subnetwork`: keys of their own, planned as the raw resources that they stand for.

use std::time::Duration;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::error::text;
use super::resource::{self, Live, Resource, Spec, Vocabulary, Write};
use super::{Gcp, Link};
use crate::context::Task;
use crate::engine::{BatchPlan, Document, Done, Files, Identity, Kind, Source};
use crate::error::{Error, Result};
use crate::load::{Located, Many, State};
use crate::merge::{ListOptions, Options};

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

impl NetworkKeys {
    async fn into_spec(self, source: &Source, gcp: &Gcp) -> Result<Spec> {
        let project = project(self.project.as_deref(), source, gcp).await?;
        let link = Link::compute(&project, &["global", "networks", name(&self.name)?])?;
        let mut options = Options::default();
        let mode = self.mode.or(self.ipv4_range.as_ref().map(|_| Mode::Legacy));
        let mut definition = Map::new();
        definition.extend(
            self.description
                .map(|text| ("description".into(), text.into())),
        );
        match (mode, &self.ipv4_range) {
            (Some(Mode::Legacy), range) => {
                definition.insert(AUTO.into(), Value::Null);
                if let Some(range) = range {
                    definition.insert("IPv4Range".into(), cidr(range)?.to_string().into());
                }
            }
            (Some(_), Some(range)) => {
                return Err(range
                    .error("only a legacy network has a range of its own")
                    .hint("move it to a gcp.subnetwork"));
            }
            (Some(mode), None) => _ = definition.insert(AUTO.into(), (mode == Mode::Auto).into()),
            (None, _) => {
                definition.insert(AUTO.into(), true.into());
                options.ignore.push(AUTO.into());
            }
        }
        let written = mode.is_some() || definition.len() > 1;
        Ok(spec(link, source, written, definition, options, &NETWORK))
    }
}

impl SubnetworkKeys {
    async fn into_spec(self, source: &Source, gcp: &Gcp) -> Result<Spec> {
        let node = &source.node;
        let project = project(self.project.as_deref(), source, gcp).await?;
        let region = self
            .region
            .as_deref()
            .or(gcp.settings().variable("CLOUDSDK_COMPUTE_REGION"));
        let region = region.ok_or_else(|| {
            node.error("region", "`region` is missing")
                .hint("add it, like `region: europe-west1`")
        })?;
        let region = region
            .trim()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let link = Link::compute(
            &project,
            &["regions", &region, "subnetworks", name(&self.name)?],
        )
        .map_err(|error| error.at(node.place_of(["region"])))?;

        let mut definition = Map::new();
        if let Some(network) = &self.network {
            let link = Link::reference(&project, &["global", "networks"], network)
                .map_err(|error| error.at(&network.place))?;
            definition.insert("network".into(), link.relative().join("/").into());
        }
        definition.extend(
            self.description
                .map(|text| ("description".into(), text.into())),
        );
        let mut taken = Vec::new();
        if let Some(range) = &self.ipv4_range {
            definition.insert("ipCidrRange".into(), claim(range, &mut taken)?);
        }
        let mut options = Options::default();
        if let Some(ranges) = &self.secondary_ranges {
            let item = |(index, range): (usize, &SecondaryRange)| {
                if ranges
                    .iter()
                    .take(index)
                    .any(|earlier| earlier.name.trim() == range.name.trim())
                {
                    return Err(range
                        .name
                        .error(format!("two ranges are named {}", range.name.value))
                        .hint("rename one"));
                }
                Ok(
                    json!({"rangeName": name(&range.name)?, "ipCidrRange": claim(&range.ipv4_range, &mut taken)?}),
                )
            };
            definition.insert(
                RANGES.into(),
                Error::gather(ranges.iter().enumerate().map(item))?.into(),
            );
            let purge = self.purge_secondary_ranges.then_some(true);
            options.lists.insert(
                RANGES.into(),
                ListOptions {
                    purge,
                    ordered: Some(false),
                    ..ListOptions::default()
                },
            );
        }
        definition.extend(
            self.private_ip_google_access
                .map(|on| ("privateIpGoogleAccess".into(), on.into())),
        );
        Ok(spec(
            link,
            source,
            !definition.is_empty(),
            definition,
            options,
            &SUBNETWORK,
        ))
    }
}

async fn project(written: Option<&str>, source: &Source, gcp: &Gcp) -> Result<String> {
    gcp.project(written)
        .await
        .map_err(|error| error.at(source.node.place_of(["project"])))
}

/// `written` says whether the document holds more than its name, which `state: check` would then compare.
fn spec(
    link: Link,
    source: &Source,
    written: bool,
    definition: Map<String, Value>,
    options: Options,
    vocabulary: &'static Vocabulary,
) -> Spec {
    let state = source.common.state;
    let has_definition = state != State::Check || written;
    Spec {
        project: link.project().map(str::to_owned),
        definition: has_definition.then(|| definition.into()),
        vocabulary: Some(vocabulary),
        link,
        state,
        options,
    }
}

fn name(written: &Located<String>) -> Result<&str> {
    let name = written.trim();
    let letters = name
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if letters
        && name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
    {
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
    present(
        json!({"description": text(network, "description"), "mode": mode, "ipv4_range": network.get("IPv4Range")}),
    )
}

fn show_subnetwork(subnetwork: &Value) -> Value {
    let range = |range: &Value| json!({"name": range.get("rangeName"), "ipv4_range": range.get("ipCidrRange")});
    let ranges = subnetwork
        .get(RANGES)
        .and_then(Value::as_array)
        .filter(|ranges| !ranges.is_empty());
    present(json!({
        "description": text(subnetwork, "description"),
        "network": text(subnetwork, "network").and_then(|link| link.rsplit('/').next()),
        "ipv4_range": subnetwork.get("ipCidrRange"),
        "secondary_ranges": ranges.map(|ranges| ranges.iter().map(range).collect::<Vec<_>>()),
        "private_ip_google_access": subnetwork.get("privateIpGoogleAccess"),
    }))
}

fn present(mut shown: Value) -> Value {
    if let Value::Object(fields) = &mut shown {
        fields.retain(|_, value| !value.is_null());
    }
    shown
}

/// A kind that differs from `gcp.resource` only in its keys.
macro_rules! typed_kind {
    ($kind:ident, $name:literal, $keys:ty) => {
        pub(crate) struct $kind;

        #[async_trait]
        impl Kind for $kind {
            const NAME: &'static str = $name;
            const READ_LAG: Duration = resource::READ_LAG;

            type Cloud = Gcp;
            type Keys = $keys;
            type Spec = Spec;
            type Live = Live;
            type Write = Write;

            async fn parse(keys: Self::Keys, source: &Source, gcp: &Gcp) -> Result<Spec> {
                keys.into_spec(source, gcp).await
            }

            fn identity(spec: &Spec) -> Identity {
                Resource::identity(spec)
            }

            async fn read(
                gcp: &Gcp,
                documents: &[Document<Spec>],
                files: &Files,
                task: &Task,
            ) -> Result<Live> {
                Resource::read(gcp, documents, files, task).await
            }

            fn plan(documents: &[Document<Spec>], live: &Live, files: &Files) -> BatchPlan<Write> {
                Resource::plan(documents, live, files)
            }

            async fn execute(gcp: &Gcp, write: &Write, task: &Task) -> Result<Done> {
                Resource::execute(gcp, write, task).await
            }
        }
    };
}

typed_kind!(Network, "gcp.network", NetworkKeys);
typed_kind!(Subnetwork, "gcp.subnetwork", SubnetworkKeys);
