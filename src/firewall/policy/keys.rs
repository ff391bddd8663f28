//! The keys of `kind: firewall`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::firewall::{Expectation, Words};
use crate::load::{Located, Many};

/// One firewall policy, compiled for each target to that cloud's own firewall.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// The name of the security group, of the NSG and its application security group, and of the network tag.
    pub(super) name: Located<String>,
    /// The description of a new security group.
    pub(super) description: Option<Located<String>>,
    /// The first rule that matches decides. What no rule allows is denied.
    pub(super) inbound: Option<Vec<Located<RuleKeys>>>,
    /// The same for outbound traffic. Left out, everything is allowed.
    pub(super) outbound: Option<Vec<Located<RuleKeys>>>,
    /// Where the policy applies.
    pub(super) targets: Located<Vec<Located<Target>>>,
    /// Traffic that must be allowed or denied on every target, or nothing is written.
    #[serde(default)]
    pub(super) expect: Vec<Located<Expectation>>,
    /// Accept a short gap where a rule quota leaves no hitless order.
    #[serde(default)]
    pub(super) allow_gap: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PolicyRule")]
pub(super) struct RuleKeys {
    /// Services to allow, such as `tcp:80,443`, `icmp` or `all`.
    pub allow: Option<Located<Words>>,
    /// Services to deny.
    pub deny: Option<Located<Words>>,
    /// Inbound sources: networks, `any`, `internet`, `self` or `firewall:NAME`.
    pub from: Option<Many<Located<String>>>,
    /// Outbound destinations, written like `from`.
    pub to: Option<Many<Located<String>>>,
    /// Kept with the rule in each cloud.
    pub description: Option<Located<String>>,
}

/// Exactly one of the three.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PolicyTarget")]
pub(super) struct Target {
    /// An EC2 security group.
    pub aws: Option<AwsTarget>,
    /// VPC firewall rules.
    pub gcp: Option<GcpTarget>,
    /// A network security group and an application security group.
    pub azure: Option<AzureTarget>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AwsTarget {
    /// The default is --region, AWS_REGION or the profile's.
    pub region: Option<Located<String>>,
    /// A profile of the AWS configuration files.
    pub profile: Option<Located<String>>,
    /// The run stops if the credentials belong to another account.
    pub account: Option<Located<String>>,
    /// An id or a Name tag. The default is the default VPC.
    pub vpc_id: Option<Located<String>>,
    /// The account's quota of rules in a group, per direction and address family. The default is 60.
    pub rule_quota: Option<u16>,
    /// Tags for the group.
    pub tags: Option<Located<BTreeMap<String, String>>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GcpTarget {
    /// The default is --project, GOOGLE_CLOUD_PROJECT or the credentials'.
    pub project: Option<Located<String>>,
    /// The default is the network `default`.
    pub network: Option<Located<String>>,
    /// The network tags of the policy's members. The default is its name.
    pub target_tags: Option<Located<Words>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AzureTarget {
    /// The default is --subscription, AZURE_SUBSCRIPTION_ID or the az CLI's.
    pub subscription_id: Option<Located<String>>,
    /// The resource group.
    #[serde(alias = "resource_group")]
    #[schemars(extend("x-aliases" = ["resource_group"]))]
    pub group: Located<String>,
    /// The region of both resources.
    pub location: Option<Located<String>>,
    /// Tags for both resources.
    pub tags: Option<Located<BTreeMap<String, String>>>,
}
