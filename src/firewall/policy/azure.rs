//! A policy as a network security group, and an application security group for its members.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;

use super::document::{Fields, digest};
use super::keys::AzureTarget;
use super::rule::{Rule, runs};
use super::{Policy, may_agree, no_target_beside};
use crate::error::{Error, Place, Result};
use crate::firewall::spelling::{nsg_heading, nsg_ports, nsg_protocol};
use crate::firewall::{Access, Direction, Protocol, Services};
use crate::load::{Located, Node};

const CLOUD: &str = "Azure";
const MEMBERS: &str = "/providers/Microsoft.Network/applicationSecurityGroups";
const API_VERSION: &str = "2024-05-01";
const MOST_RULES: usize = 1000;
const PROBE_PRIORITY: usize = 100;
const FINAL_PRIORITY: usize = 4096;
/// The policy's own rules lie in bands from here on, one band for each run of allows or denies.
const FIRST_BAND: usize = 200;
const BAND_WIDTH: usize = 300;

pub(super) fn compile(policy: &Policy, target: &AzureTarget, place: &Place) -> Result<Vec<Node>> {
    let name = &policy.keys.name;
    if !is_name(name) {
        return Err(name
            .error(format!("`{}` cannot name an NSG", name.value))
            .hint("use at most 80 letters, digits and `_.-`, starting with a letter or digit"));
    }
    let document = |kind| {
        (policy.document(kind, place))
            .written("subscription_id", target.subscription_id.as_ref())
            .written("group", Some(&target.group))
    };
    let own_members = document("azure.resource")
        .with("path", format!("{MEMBERS}/{}", name.value))
        .with("api_version", API_VERSION);
    let group = document("azure.nsg").written("name", Some(name));
    if policy.absent {
        return Ok(vec![own_members.finish(), group.finish()]);
    }
    if target.location.is_none() {
        return Err(Error::input("an Azure target needs a `location`")
            .at(place)
            .hint("give the region of the machines, such as `location: westeurope`"));
    }
    let placed = |fields: Fields| {
        fields
            .written("location", target.location.as_ref())
            .written("tags", target.tags.as_ref())
    };
    let definition = placed(Fields::new(place, json!({}))).finish();
    let group = placed(group).list("rules", rules(policy, target, place)?);
    let spell = |name: &Located<String>| {
        members(policy, target, name).map(|group| vec![format!("asg:{group}")])
    };
    Ok(vec![
        own_members.node("definition", definition).finish(),
        policy.guard(group, spell)?.finish(),
    ])
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.ends_with(['.', '-'])
        && name.len() <= 80
        && (name.chars()).all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// One NSG rule: one protocol, and one kind of peer.
struct Entry<'a> {
    rule: &'a Rule,
    run: usize,
    name: String,
    digest: u64,
    protocol: Protocol,
    ports: Vec<String>,
    peers: Peers,
}

/// The end of the key, and its values.
type Peers = (&'static str, Vec<String>);

fn rules(policy: &Policy, target: &AzureTarget, place: &Place) -> Result<Vec<Node>> {
    let fixed = |name: &str, priority, direction, access, source: &str| {
        Fields::new(place, json!({"name": name}))
            .with_all(nsg_heading(priority, direction, access, Protocol::All))
            .with("source_address_prefix", source)
            .with("destination_address_prefix", "*")
            .with("destination_port_range", "*")
            .finish()
    };
    let mut rules = vec![fixed(
        "allow-load-balancer-probe",
        PROBE_PRIORITY,
        Direction::Inbound,
        Access::Allow,
        "AzureLoadBalancer",
    )];
    // The probe's rule and the last of each direction count too.
    let mut room = MOST_RULES - 3;
    for (direction, written) in policy.directions() {
        let compiled = runs(written).map(|(run, rule)| entries(policy, target, rule, run));
        let mut entries: Vec<Entry> = Error::gather(compiled)?.into_iter().flatten().collect();
        // A repeat can never match.
        let mut names = HashSet::new();
        entries.retain(|entry| names.insert(entry.name.clone()));
        if let Some(entry) = entries.get(room) {
            let reason = format!("it takes the NSG past its limit of {MOST_RULES} rules");
            return Err(entry.rule.refuse(CLOUD, reason));
        }
        room -= entries.len();
        let placed = prioritise(&entries).into_iter();
        rules.extend(placed.map(|(priority, entry)| entry.node(priority)));
        // The defaults would let the whole virtual network in.
        let name = format!("deny-other-{direction}");
        rules.push(fixed(&name, FINAL_PRIORITY, direction, Access::Deny, "*"));
    }
    // The defaults would keep some private addresses from being reached.
    if policy.outbound.is_none() {
        let (name, direction) = ("allow-all-outbound", Direction::Outbound);
        rules.push(fixed(name, FINAL_PRIORITY, direction, Access::Allow, "*"));
    }
    Ok(rules)
}

/// Azure wants a priority of its own for each rule. Counting them off would renumber all that follow a new rule,
/// so each takes the place in its band that its content points to, or the next free one.
fn prioritise<'a>(entries: &'a [Entry<'a>]) -> BTreeMap<usize, &'a Entry<'a>> {
    let fits = |run: &[Entry]| {
        let end = |entry: &Entry| FIRST_BAND + (entry.run + 1) * BAND_WIDTH;
        run.len() <= BAND_WIDTH && run.iter().all(|entry| end(entry) <= FINAL_PRIORITY)
    };
    if !entries.chunk_by(|one, next| one.run == next.run).all(fits) {
        return (FIRST_BAND..).zip(entries).collect();
    }
    let mut placed = BTreeMap::new();
    for entry in entries {
        let band = FIRST_BAND + entry.run * BAND_WIDTH;
        let wanted = (entry.digest % BAND_WIDTH as u64) as usize;
        let mut places = (0..BAND_WIDTH).map(|step| band + (wanted + step) % BAND_WIDTH);
        if let Some(priority) = places.find(|priority| !placed.contains_key(priority)) {
            placed.insert(priority, entry);
        }
    }
    placed
}

fn entries<'a>(
    policy: &Policy,
    target: &AzureTarget,
    rule: &'a Rule,
    run: usize,
) -> Result<Vec<Entry<'a>>> {
    // Azure's Icmp is ICMPv6 for an IPv6 peer, so where both families agree, `*` can stand for both.
    let both_agree = rule.for_ipv4().for_ipv6() == rule.for_ipv6();
    let mut parts: Vec<(Services, Peers)> = Vec::new();
    if rule.addresses.is_any() && both_agree {
        parts.push((rule.for_ipv4(), ("address_prefix", vec!["*".to_owned()])));
    } else {
        for (services, addresses) in rule.by_family() {
            parts.push((services, ("address_prefix", addresses.cidrs())));
        }
    }
    if !rule.members.is_empty() {
        if !both_agree {
            return Err(rule
                .refuse(CLOUD, "it cannot tell a member's ICMPv6 from its ICMP")
                .hint("write `icmp`"));
        }
        let group = |name| members(policy, target, name);
        let mut groups = Error::gather(rule.members.iter().map(group))?;
        groups.sort();
        parts.push((rule.for_ipv4(), ("application_security_groups", groups)));
    }
    let mut entries = Vec::new();
    for (services, peers) in parts {
        for (protocol, ports) in services.by_protocol() {
            if protocol.is_icmp() && !ports.is_all() {
                return Err(rule
                    .refuse(CLOUD, "an NSG cannot tell ICMP types apart")
                    .hint("write `icmp` alone"));
            }
            let protocol = if protocol.is_icmp() {
                Protocol::ICMP
            } else {
                protocol
            };
            let word = nsg_protocol(protocol).ok_or_else(|| {
                let reason = format!("an NSG knows tcp, udp, icmp, esp and ah, but not {protocol}");
                rule.refuse(CLOUD, reason)
            })?;
            let ports = nsg_ports(&ports);
            let digest = digest(&json!([word, ports, peers]));
            let verb = match rule.access {
                Access::Allow => "allow",
                Access::Deny => "deny",
            };
            let service = word.replace('*', "all").to_lowercase();
            entries.push(Entry {
                name: format!("{verb}-{}-{service}-{digest:012x}", rule.direction),
                peers: peers.clone(),
                rule,
                run,
                digest,
                protocol,
                ports,
            });
        }
    }
    Ok(entries)
}

/// The application security group of a policy: its name, or its id if it is in another resource group.
fn members(policy: &Policy, target: &AzureTarget, name: &Located<String>) -> Result<String> {
    if name.value == policy.name() {
        return Ok(name.value.clone());
    }
    let targets = policy.targets_of(name)?;
    let near = (targets.iter().filter_map(|other| other.azure.as_ref())).filter(|other| {
        may_agree(&other.subscription_id, &target.subscription_id)
            && may_agree(&other.location, &target.location)
    });
    let elsewhere = |other: &&AzureTarget| !other.group.eq_ignore_ascii_case(&target.group);
    match near.min_by_key(elsewhere) {
        None => Err(no_target_beside(
            name,
            "this Azure subscription and location",
        )),
        Some(other) if !elsewhere(&other) => Ok(name.value.clone()),
        Some(other) => {
            let subscription = other.subscription_id.as_ref();
            let Some(subscription) = subscription.or(target.subscription_id.as_ref()) else {
                return Err(name
                    .error(format!("the policy `{}` is in another resource group, so its members go by a full id", name.value))
                    .hint("add `subscription_id: \"{{ subscription_id }}\"` to this Azure target"));
            };
            let (subscription, group) = (subscription.trim(), other.group.trim());
            Ok(format!(
                "/subscriptions/{subscription}/resourceGroups/{group}{MEMBERS}/{}",
                name.value
            ))
        }
    }
}

impl Entry<'_> {
    fn node(&self, priority: usize) -> Node {
        let rule = self.rule;
        let (far, near) = rule.direction.far_and_near("source", "destination");
        let heading = nsg_heading(priority, rule.direction, rule.access, self.protocol);
        Fields::new(&rule.place, json!({"name": self.name}))
            .with_all(heading)
            .some(&format!("{far}_{}", self.peers.0), &self.peers.1)
            .with(&format!("{near}_address_prefix"), "*")
            .some("destination_port_range", &self.ports)
            .written("description", rule.description.as_ref())
            .finish()
    }
}
