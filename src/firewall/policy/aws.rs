//! A policy as an EC2 security group.

use std::collections::{BTreeMap, HashSet};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::allows::{Allow, allows};
use super::document::Fields;
use super::keys::AwsTarget;
use super::rule::Rule;
use super::{Policy, may_agree, no_target_beside};
use crate::error::{Error, Place, Result};
use crate::firewall::{Ports, Protocol, Services};
use crate::load::{Located, Node};

const DEFAULT_QUOTA: u16 = 60;

pub(super) fn compile(policy: &Policy, target: &AwsTarget, place: &Place) -> Result<Vec<Node>> {
    let group = policy
        .document("aws.security_group", place)
        .written("name", Some(&policy.keys.name))
        .written("region", target.region.as_ref())
        .written("profile", target.profile.as_ref())
        .written("account", target.account.as_ref())
        .written("vpc_id", target.vpc_id.as_ref());
    if policy.absent {
        return Ok(vec![group.finish()]);
    }
    let outbound = match &policy.outbound {
        Some(rules) => direction(policy, target, rules)?,
        None => {
            let everything = json!({"proto": "all", "cidr_ip": "0.0.0.0/0", "cidr_ipv6": "::/0"});
            vec![Node::from_json(everything, place)]
        }
    };
    let group = group
        .written("description", policy.keys.description.as_ref())
        .written("tags", target.tags.as_ref())
        .list("rules", direction(policy, target, &policy.inbound)?)
        .list("rules_egress", outbound);
    let spell = |name: &Located<String>| {
        check_neighbour(policy, target, name).map(|()| vec![format!("group:{}", name.value)])
    };
    Ok(vec![policy.guard(group, spell)?.finish()])
}

#[derive(Default)]
struct Peers<'a> {
    networks: Vec<IpNet>,
    members: Vec<&'a Located<String>>,
}

/// The peers of one rule that are left with the same services go into the same entries.
fn by_services<'a>(allow: &Allow<'a>) -> BTreeMap<Services, Peers<'a>> {
    let mut peers: BTreeMap<Services, Peers> = BTreeMap::new();
    for (services, addresses) in &allow.by_address {
        let entry = peers.entry(services.clone()).or_default();
        entry.networks.extend(addresses.networks());
    }
    for (name, services) in allow.rule.members.iter().zip(&allow.by_member) {
        let entry = peers.entry(services.clone()).or_default();
        entry.members.push(name);
    }
    peers
}

fn direction(policy: &Policy, target: &AwsTarget, rules: &[Rule]) -> Result<Vec<Node>> {
    let members = rules.iter().flat_map(|rule| &rule.members);
    Error::all(members.filter_map(|name| check_neighbour(policy, target, name).err()))?;
    let mut tally = Tally {
        quota: target.rule_quota.unwrap_or(DEFAULT_QUOTA).into(),
        ..Tally::default()
    };
    let mut entries = Vec::new();
    for allow in allows(rules)? {
        let rule = allow.rule;
        for (services, peers) in by_services(&allow) {
            for (protocol, ports) in services.by_protocol() {
                for fields in spell(rule, protocol, &ports)? {
                    tally.count(rule, &fields, &peers)?;
                    entries.push(entry(policy, rule, fields, &peers));
                }
            }
        }
    }
    Ok(entries)
}

fn check_neighbour(policy: &Policy, target: &AwsTarget, name: &Located<String>) -> Result<()> {
    // A VPC may be spelled by id here and by its Name tag there, so the group itself is left for the plan to find.
    let is_near = |other: AwsTarget| may_agree(&other.region, &target.region);
    if name.value == policy.name()
        || (policy.targets_of(name)?.into_iter()).any(|other| other.aws.is_some_and(is_near))
    {
        return Ok(());
    }
    Err(no_target_beside(name, "this AWS region"))
}

/// The `proto` and ports of as many EC2 rules as one protocol needs.
fn spell(rule: &Rule, protocol: Protocol, ports: &Ports) -> Result<Vec<Value>> {
    let proto = protocol.to_string();
    if matches!(protocol, Protocol::TCP | Protocol::UDP) {
        let words = ports.words().into_iter();
        return Ok(words
            .map(|ports| json!({"proto": proto, "ports": ports}))
            .collect());
    }
    if ports.is_all() {
        return Ok(vec![json!({"proto": proto})]);
    }
    if !protocol.is_icmp() {
        let reason = format!("a security group opens every port of {protocol}, or none");
        return Err(rule.refuse("EC2", reason));
    }
    let mut messages = Vec::new();
    for (first, last) in ports.ranges() {
        for kind in first >> 8..=last >> 8 {
            let codes = first.max(kind << 8) & 255..=last.min(kind << 8 | 255) & 255;
            if codes == (0..=255) {
                messages.push(json!({"proto": proto, "icmp_type": kind}));
            } else {
                let message = |code| json!({"proto": proto, "icmp_type": kind, "icmp_code": code});
                messages.extend(codes.map(message));
            }
        }
    }
    Ok(messages)
}

fn entry(policy: &Policy, rule: &Rule, service: Value, peers: &Peers) -> Node {
    let networks = |ipv4: bool| -> Vec<String> {
        let family = (peers.networks.iter()).filter(|net| net.addr().is_ipv4() == ipv4);
        family.map(ToString::to_string).collect()
    };
    let (own, others): (Vec<&str>, Vec<&str>) = (peers.members.iter())
        .map(|name| name.as_str())
        .partition(|name| *name == policy.name());
    Fields::new(&rule.place, service)
        .some("cidr_ip", &networks(true))
        .some("cidr_ipv6", &networks(false))
        .some("self", &vec![true; own.len()])
        .some("group_name", &others)
        .written("rule_desc", rule.description.as_ref())
        .finish()
}

/// Counts rules as EC2 does: for each address family, and a group in both.
#[derive(Default)]
struct Tally {
    quota: usize,
    ipv4: HashSet<String>,
    ipv6: HashSet<String>,
}

impl Tally {
    fn count(&mut self, rule: &Rule, service: &Value, peers: &Peers) -> Result<()> {
        for network in &peers.networks {
            let family = match network {
                IpNet::V4(_) => &mut self.ipv4,
                IpNet::V6(_) => &mut self.ipv6,
            };
            family.insert(format!("{service} {network}"));
        }
        for name in &peers.members {
            let key = format!("{service} group {}", name.value);
            self.ipv4.insert(key.clone());
            self.ipv6.insert(key);
        }
        if self.ipv4.len().max(self.ipv6.len()) <= self.quota {
            return Ok(());
        }
        let reason = format!(
            "it takes the security group past its quota of {} rules. A group has no deny, so it needs a \
             rule for each protocol, port range and network that the denies above leave",
            self.quota
        );
        Err(rule.refuse("EC2", reason).hint(
            "name protocols in place of `all`, use fewer networks, or give the target a `rule_quota` if AWS has raised yours",
        ))
    }
}
