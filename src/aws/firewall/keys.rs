//! The keys of `kind: aws.security_group`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::firewall::Expectation;
use crate::load::{Located, Many};

/// An EC2 security group and its rules.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SecurityGroup")]
pub(crate) struct Keys {
    /// Unique in its VPC.
    pub(super) name: Option<Located<String>>,
    /// Finds an existing group by its id, in place of `name`.
    pub(super) group_id: Option<Located<String>>,
    /// Fixed once the group exists. The default is its name.
    pub(super) description: Option<Located<String>>,
    /// An id or a Name tag. The default is the default VPC.
    pub(super) vpc_id: Option<Located<String>>,
    /// The default is --region, AWS_REGION or the profile's.
    pub(super) region: Option<Located<String>>,
    /// A profile of the AWS configuration files.
    pub(super) profile: Option<String>,
    /// The run stops if the credentials belong to another account.
    pub(super) account: Option<Located<String>>,
    /// The inbound rules. `[]` removes them all; left out, they are not managed.
    pub(super) rules: Option<Vec<Located<RuleKeys>>>,
    /// The outbound rules. Left out, they are not managed, and a new group allows everything.
    #[serde(alias = "egress_rules")]
    #[schemars(extend("x-aliases" = ["egress_rules"]))]
    pub(super) rules_egress: Option<Vec<Located<RuleKeys>>>,
    /// Remove inbound rules that are not written. The default is true.
    pub(super) purge_rules: Option<bool>,
    /// Remove outbound rules that are not written. The default is true.
    #[serde(alias = "purge_egress_rules")]
    #[schemars(extend("x-aliases" = ["purge_egress_rules"]))]
    pub(super) purge_rules_egress: Option<bool>,
    /// Tags to set.
    pub(super) tags: Option<Located<BTreeMap<String, String>>>,
    /// Remove tags that are not written. The default is false.
    #[serde(default)]
    pub(super) purge_tags: bool,
    /// Traffic that the planned rules must allow or deny, or nothing is written.
    #[serde(default)]
    pub(super) expect: Vec<Located<Expectation>>,
    /// Accept a short gap where the rule quota leaves no hitless order.
    #[serde(default)]
    pub(super) allow_gap: bool,
}

/// Stands for one EC2 rule for each of its ports and each of its peers.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SecurityGroupRule")]
pub(super) struct RuleKeys {
    /// `tcp` (the default), `udp`, `icmp`, `icmpv6`, `all`, or a protocol's number.
    pub proto: Option<Located<String>>,
    /// Ports and ranges such as `8000-8080`, or `all`.
    pub ports: Option<Many<String>>,
    /// The first port of a range. For ICMP, the type.
    pub from_port: Option<i32>,
    /// The last port of a range. For ICMP, the code.
    pub to_port: Option<i32>,
    /// Left out or -1: every type.
    pub icmp_type: Option<i32>,
    /// Left out or -1: every code of the type.
    pub icmp_code: Option<i32>,
    /// IPv4 networks or addresses.
    #[serde(default)]
    pub cidr_ip: Many<Located<String>>,
    /// IPv6 networks or addresses.
    #[serde(default)]
    pub cidr_ipv6: Many<Located<String>>,
    /// Prefix lists, by id.
    #[serde(default)]
    pub ip_prefix: Many<Located<String>>,
    /// Groups, as `sg-…`, or `ACCOUNT/sg-…` for another account's.
    #[serde(default)]
    pub group_id: Many<Located<String>>,
    /// Groups of the same VPC, by name.
    #[serde(default)]
    pub group_name: Many<Located<String>>,
    /// Creates a missing `group_name`, with this description.
    pub group_desc: Option<Located<String>>,
    /// The members of this group itself.
    #[serde(default, rename = "self")]
    pub own: bool,
    /// The security groups of load balancers, by name or ARN.
    #[serde(default)]
    pub load_balancer: Many<Located<String>>,
    /// The rule's description. Left out, an existing one stays; `""` removes it.
    pub rule_desc: Option<Located<String>>,
}
