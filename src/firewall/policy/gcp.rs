//! A policy as VPC firewall rules.
//!
//! A rule's name is a digest of all that decides a packet, its priority included. So a change only adds and removes
//! rules, and for that a hitless order always exists: add from the top down, then remove from the bottom up.

use std::collections::{BTreeSet, HashSet};

use serde_json::json;

use super::document::{Fields, digest};
use super::keys::GcpTarget;
use super::rule::{Rule, runs};
use super::{Policy, may_agree, no_target_beside};
use crate::error::{Error, Place, Result};
use crate::firewall::spelling::{gce_direction, is_gce_name};
use crate::firewall::{Access, Addresses, Direction, Services};
use crate::load::{Located, Node};

const CLOUD: &str = "Google Cloud";
const FIRST_PRIORITY: usize = 1000;
/// The default network's own allows are at 65534.
const FINAL_PRIORITY: usize = 65533;
/// Leaves room for the rest of a name within 63 characters.
const NAME_PREFIX: usize = 40;

type Tags = BTreeSet<String>;

pub(super) fn compile(policy: &Policy, target: &GcpTarget, place: &Place) -> Result<Vec<Node>> {
    let name = &policy.keys.name;
    if !is_gce_name(name) {
        return Err(name
            .error(format!("`{}` cannot name rules on {CLOUD}", name.value))
            .hint("use at most 63 lower-case letters, digits and `-`, starting with a letter"));
    }
    let compiler = Compiler {
        policy,
        target,
        tags: tags(name, target)?,
    };
    let mut entries = Vec::new();
    for (direction, rules) in policy.directions() {
        let compiled = runs(rules).map(|(run, rule)| compiler.entries(rule, run));
        entries.extend(Error::gather(compiled)?.into_iter().flatten());
        for family in [Addresses::any().ipv4(), Addresses::any().ipv6()] {
            entries.push(Entry {
                rule: None,
                direction,
                access: Access::Deny,
                priority: FINAL_PRIORITY,
                services: Services::all(),
                peers: ranges(direction, &family),
            });
        }
    }
    let (mut names, mut guarded) = (HashSet::new(), false);
    let mut documents = Vec::new();
    for entry in entries {
        let name = compiler.name(&entry);
        if !names.insert(name.clone()) {
            continue;
        }
        let mut document = compiler.document(&entry, &name, place);
        // The first final deny is the one rule that every version of a policy has.
        if entry.rule.is_none() && !std::mem::replace(&mut guarded, true) {
            document = policy.guard(document, |name| {
                let tags = compiler.tags_of(name)?;
                Ok(tags.iter().map(|tag| format!("tag:{tag}")).collect())
            })?;
        }
        documents.push(document.finish());
    }
    Ok(documents)
}

fn tags(policy: &str, target: &GcpTarget) -> Result<Tags> {
    let Some(written) = &target.target_tags else {
        return Ok(Tags::from([policy.to_owned()]));
    };
    let tags: Tags = written.value.split().map(str::to_owned).collect();
    if tags.is_empty() {
        return Err(written
            .error("with no tag, the policy would hold for every machine in the network")
            .hint("name a tag, or remove `target_tags`"));
    }
    Ok(tags)
}

/// The last segment of a network's name or link.
fn network(target: &GcpTarget) -> &str {
    let written = target.network.as_ref().map(|network| network.trim());
    (written.and_then(|network| network.rsplit('/').next())).unwrap_or("default")
}

/// One GCE rule: one address family, or tags.
struct Entry<'a> {
    /// `None` for a final deny.
    rule: Option<&'a Rule>,
    direction: Direction,
    access: Access,
    priority: usize,
    services: Services,
    /// The key and its values.
    peers: (&'static str, Vec<String>),
}

fn ranges(direction: Direction, addresses: &Addresses) -> (&'static str, Vec<String>) {
    let (key, _) = direction.far_and_near("source_ranges", "destination_ranges");
    (key, addresses.cidrs())
}

struct Compiler<'a> {
    policy: &'a Policy<'a>,
    target: &'a GcpTarget,
    tags: Tags,
}

impl Compiler<'_> {
    fn entries<'r>(&self, rule: &'r Rule, run: usize) -> Result<Vec<Entry<'r>>> {
        let priority = FIRST_PRIORITY + run;
        if priority >= FINAL_PRIORITY {
            return Err(rule.refuse(CLOUD, "no priority is left for it"));
        }
        if rule.for_members().names_icmp_types() {
            return Err(rule
                .refuse(CLOUD, "its rules cannot tell ICMP types apart")
                .hint("write `icmp` alone"));
        }
        let entry = |services, peers| Entry {
            rule: Some(rule),
            direction: rule.direction,
            access: rule.access,
            priority,
            services,
            peers,
        };
        let mut entries: Vec<Entry> = (rule.by_family().into_iter())
            .map(|(services, addresses)| entry(services, ranges(rule.direction, &addresses)))
            .collect();
        if rule.members.is_empty() {
            return Ok(entries);
        }
        if rule.direction == Direction::Outbound {
            return Err(rule
                .refuse(CLOUD, "an egress rule cannot name its destination by tag")
                .hint("name those machines by their addresses"));
        }
        let tags = Error::gather(rule.members.iter().map(|name| self.tags_of(name)))?;
        let tags = Vec::from_iter(Tags::from_iter(tags.into_iter().flatten()));
        entries.push(entry(rule.for_members(), ("source_tags", tags)));
        Ok(entries)
    }

    /// A source tag matches only within one network.
    fn tags_of(&self, name: &Located<String>) -> Result<Tags> {
        if name.value == self.policy.name() {
            return Ok(self.tags.clone());
        }
        let targets = self.policy.targets_of(name)?;
        let beside = (targets.iter().filter_map(|other| other.gcp.as_ref())).find(|other| {
            network(other) == network(self.target)
                && may_agree(&other.project, &self.target.project)
        });
        let place = || format!("the Google network `{}`", network(self.target));
        tags(
            name,
            beside.ok_or_else(|| no_target_beside(name, &place()))?,
        )
    }

    /// Names are unique in a project, so the network is part of the digest.
    fn name(&self, entry: &Entry) -> String {
        let policy = self.policy.name();
        let prefix = policy.get(..NAME_PREFIX).unwrap_or(policy);
        let words = match (entry.direction, entry.access) {
            (Direction::Inbound, Access::Allow) => "in-allow",
            (Direction::Inbound, Access::Deny) => "in-deny",
            (Direction::Outbound, Access::Allow) => "out-allow",
            (Direction::Outbound, Access::Deny) => "out-deny",
        };
        let content = json!([
            policy,
            network(self.target),
            self.tags,
            entry.priority,
            entry.services.words(),
            entry.peers
        ]);
        format!("{prefix}-{words}-{:012x}", digest(&content))
    }

    fn document(&self, entry: &Entry, name: &str, place: &Place) -> Fields {
        let place = entry.rule.map_or(place, |rule| &rule.place);
        let description = entry.rule.and_then(|rule| rule.description.as_ref());
        (self.policy.document("gcp.firewall", place))
            .with("name", name)
            .with("policy", self.policy.name())
            .written("project", self.target.project.as_ref())
            .with("network", "default")
            .written("network", self.target.network.as_ref())
            .written("description", description)
            .with("direction", gce_direction(entry.direction))
            .with("priority", entry.priority)
            .with(entry.access.participle(), entry.services.words().join(";"))
            .with(entry.peers.0, &entry.peers.1)
            .with("target_tags", &self.tags)
    }
}
