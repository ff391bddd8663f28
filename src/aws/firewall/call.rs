//! The writes, as data, and how EC2 spells them.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::group::Group;
use super::permission::{Detail, Peer, Permission, Rules, Service};
use crate::aws::api::{Api, Query};
use crate::aws::location::Location;
use crate::aws::tagging;
use crate::engine::Intent;
use crate::firewall::{Direction, Protocol};

pub(crate) struct Write {
    pub(super) location: Location,
    /// The id of the group; empty for a create.
    pub(super) group: String,
    pub(super) call: Call,
}

/// The rules of one call are all of one direction.
pub(super) enum Call {
    /// Its rules are inbound ones. They are sent right after, since EC2 throttles each action apart: waiting for all
    /// creates would double the time.
    Create(Box<Group>),
    Authorize(Rules, IfFull),
    Revoke(Rules),
    Describe(Rules),
    /// Turns the first rule into the second in place.
    Swap(Permission, (Permission, Detail), IfFull),
    Tag(Intent, Query),
    /// Revokes the rules by which groups that are to be deleted hold on to each other, once none of them is in use.
    Unlink(Rules, Deletion),
    Delete(Deletion),
}

/// The delete of one group, or of a cycle of groups whose rules name each other.
#[derive(Clone)]
pub(super) struct Deletion {
    pub vpc: String,
    pub groups: Vec<String>,
    /// The run also deletes something that may be using them.
    pub wait_for_users: bool,
}

/// What it means when a write runs into the rule quota.
#[derive(Debug, Clone)]
pub(super) enum IfFull {
    /// Plan again, without counting on room.
    Interleave,
    /// The new rules are too many.
    TooMany,
    /// There is no hitless order. It holds the gap, if that is known.
    Stop(Option<String>),
    /// The same, but `allow_gap` is set: plan again with a gap.
    AcceptGap,
}

impl Call {
    /// `own` is the name of the document's group, since a document may also create the groups that its rules name.
    pub fn intent(&self, own: &str) -> Intent {
        match self {
            Self::Create(group) if group.name == own => Intent::Create,
            Self::Create(group) => Intent::part("create", [&group.name]),
            Self::Authorize(rules, _) => Intent::part("authorize", rules.keys()),
            Self::Revoke(rules) | Self::Unlink(rules, _) => Intent::part("revoke", rules.keys()),
            Self::Describe(rules) => Intent::part("describe", rules.keys()),
            Self::Swap(old, new, _) => Intent::part("change", [format!("{old} to {}", new.0)]),
            Self::Tag(intent, _) => intent.clone(),
            Self::Delete(_) => Intent::Delete,
        }
    }

    /// The rules that a read must show, and no longer show, once it has caught up with this write.
    pub fn effect(&self) -> Value {
        let names = |rules: &Rules| Vec::from_iter(rules.keys().map(ToString::to_string));
        match self {
            Self::Create(group) => json!({"added": names(&group.rules)}),
            Self::Authorize(rules, _) => json!({"added": names(rules)}),
            Self::Revoke(rules) | Self::Unlink(rules, _) => json!({"removed": names(rules)}),
            Self::Swap(old, new, _) => {
                json!({"added": [new.0.to_string()], "removed": [old.to_string()]})
            }
            _ => Value::Null,
        }
    }
}

pub(super) fn create(group: &Group) -> Query {
    let query = (Api::EC2.query("CreateSecurityGroup"))
        .with("GroupName", &group.name)
        .with("GroupDescription", &group.description)
        .with("VpcId", &group.vpc);
    tagging::at_creation(query, "security-group", &group.tags)
}

pub(super) fn authorize(group: &str, rules: &Rules) -> Query {
    permissions("AuthorizeSecurityGroup", group, rules, true)
}

pub(super) fn revoke(group: &str, rules: &Rules) -> Query {
    permissions("RevokeSecurityGroup", group, rules, false)
}

pub(super) fn describe(group: &str, rules: &Rules) -> Query {
    permissions("UpdateSecurityGroupRuleDescriptions", group, rules, true).repeatable()
}

fn permissions(action: &str, group: &str, rules: &Rules, described: bool) -> Query {
    let direction = match rules.keys().next().map(|rule| rule.direction) {
        Some(Direction::Outbound) => "Egress",
        _ => "Ingress",
    };
    let mut query = Api::EC2
        .query(&format!("{action}{direction}"))
        .with("GroupId", group);
    let rules = Vec::from_iter(rules);
    for (number, shared) in (1..).zip(rules.chunk_by(|one, next| one.0.service == next.0.service)) {
        let entry = format!("IpPermissions.{number}");
        let mut counts = std::collections::HashMap::new();
        push_service(&mut query, &entry, shared[0].0.service);
        for (rule, detail) in shared {
            let (list, field, _) = peer_parameters(&rule.peer);
            let canonical = detail.spellings.is_empty().then(|| rule.peer.to_string());
            for text in detail.spellings.iter().chain(&canonical) {
                let count = counts.entry(list).or_insert(0);
                *count += 1;
                let peer = format!("{entry}.{list}.{count}");
                query.push(format!("{peer}.{field}"), text);
                if let Some(owner) = &detail.owner {
                    query.push(format!("{peer}.UserId"), owner);
                }
                if described && !detail.description.is_empty() {
                    query.push(format!("{peer}.Description"), &detail.description);
                }
            }
        }
    }
    query
}

/// EC2 wants the whole rule, whatever part of it changes.
pub(super) fn modify(group: &str, rule_id: &str, rule: &Permission, detail: &Detail) -> Query {
    let entry = "SecurityGroupRule.1.SecurityGroupRule";
    let mut query = (Api::EC2.query("ModifySecurityGroupRules"))
        .with("GroupId", group)
        .with("SecurityGroupRule.1.SecurityGroupRuleId", rule_id);
    push_service(&mut query, entry, rule.service);
    let (.., field) = peer_parameters(&rule.peer);
    query.push(format!("{entry}.{field}"), &rule.peer);
    if !detail.description.is_empty() {
        query.push(format!("{entry}.Description"), &detail.description);
    }
    query.repeatable()
}

/// A peer's list and field in `IpPermissions`, and its field in `SecurityGroupRule`.
fn peer_parameters(peer: &Peer) -> (&'static str, &'static str, &'static str) {
    match peer {
        Peer::Network(IpNet::V4(_)) => ("IpRanges", "CidrIp", "CidrIpv4"),
        Peer::Network(IpNet::V6(_)) => ("Ipv6Ranges", "CidrIpv6", "CidrIpv6"),
        Peer::PrefixList(_) => ("PrefixListIds", "PrefixListId", "PrefixListId"),
        Peer::Group(_) | Peer::Named(_) => ("Groups", "GroupId", "ReferencedGroupId"),
    }
}

fn push_service(query: &mut Query, entry: &str, service: Service) {
    query.push(format!("{entry}.IpProtocol"), service.wire_protocol());
    if service.protocol != Protocol::All {
        query.push(format!("{entry}.FromPort"), service.from);
        query.push(format!("{entry}.ToPort"), service.to);
    }
}
