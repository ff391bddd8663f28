//! Reads groups by address or by VPC, for `get`, `export` and `check --unmanaged`.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::group::Group;
use super::live::Live;
use super::spec::Spec;
use super::text::parse_id;
use super::view::Naming;
use super::vpc::VpcName;
use super::written::Reference;
use crate::aws::{Aws, Client, SecurityGroup};
use crate::engine::{Delta, Document, Exported, Files, Kind, Sides};
use crate::error::{Error, Result};
use crate::firewall::{Direction, Protocol};

/// A group, a VPC for all its groups, or the kind for those of the region.
pub(crate) fn recognises(address: &str) -> bool {
    parse_id("sg-", address)
        .or(parse_id("vpc-", address))
        .is_some()
        || address == SecurityGroup::NAME
}

pub(crate) async fn get(ec2: Client<'_>, address: &str) -> Result<Value> {
    let groups = read(ec2, address).await?;
    Ok(match (groups.as_slice(), parse_id("sg-", address)) {
        ([group], Some(_)) => group.response(),
        _ => groups.iter().map(Group::response).collect(),
    })
}

pub(crate) async fn export(ec2: Client<'_>, address: &str) -> Result<Vec<Exported>> {
    let groups = read(ec2, address).await?;
    let mut live = Live::default();
    live.add(groups.clone());
    // A peer's name reads better than its id, and still holds when the groups are made anew.
    let peers = groups.iter().flat_map(Group::peer_ids);
    let unread = peers.filter(|id| !live.groups.contains_key(*id)).collect();
    live.add(ec2.groups_with_ids(unread).await?);
    let exported = groups.iter().map(|group| {
        let document = Naming::new(&live, group, &[]).definition(&ec2.location.region);
        Exported::new(group.name.clone(), document).known_by(&["group_id"], &group.response())
    });
    Ok(exported.collect())
}

/// Every VPC has a default group, so finding none means that the address leads nowhere.
async fn read(ec2: Client<'_>, address: &str) -> Result<Vec<Group>> {
    let id = address.trim().to_ascii_lowercase();
    let mut groups = match parse_id("sg-", address) {
        Some(_) => ec2.groups_with_ids(BTreeSet::from([id.as_str()])).await?,
        None if id == SecurityGroup::NAME => ec2.all_groups().await?,
        None => ec2.groups_of(&id).await?,
    };
    let is_all = id == SecurityGroup::NAME;
    groups.retain(|group| is_all || group.id == id || group.vpc == id);
    if groups.is_empty() && !is_all {
        return Err(
            Error::failed(format!("{id} does not exist in {}", ec2.location))
                .hint("check --region and --profile"),
        );
    }
    Error::gather(groups.iter().map(Group::readable))?;
    groups.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(groups)
}

pub(super) async fn unmanaged(
    aws: &Aws,
    documents: &[Document<Spec>],
    files: &Files,
) -> Result<Vec<Delta>> {
    let Some(location) = documents.first().map(|document| &document.spec.location) else {
        return Ok(Vec::new());
    };
    let ec2 = aws.at(location);
    let mut live = Live::read(aws, documents).await?;
    let vpcs: BTreeSet<String> = (documents.iter())
        .filter_map(|document| Some(live.find(&document.spec).ok()?.vpc.to_owned()))
        .collect();
    for vpc in &vpcs {
        live.add(ec2.groups_of(vpc).await?);
    }
    // Another document may name one of these VPCs by its Name tag.
    let names: Vec<VpcName> = vpcs.iter().cloned().map(VpcName::Id).collect();
    live.read_vpcs(ec2, names.iter().collect()).await?;

    let declared: HashSet<&str> = (documents.iter())
        .flat_map(|document| declared_by(&document.spec, &live))
        .map(|group| group.id.as_str())
        .collect();
    let is_unmanaged = |group: &&Group| {
        vpcs.contains(&group.vpc)
            && !declared.contains(group.id.as_str())
            && !live.is_among(&files.defined, location, group)
            && !live.is_among(&files.deleted, location, group)
            && !is_untouched_default(group)
    };
    let delta = |group: &Group| Delta {
        address: Some(group.id.clone()),
        diffs: vec![Sides::of_rules(
            Naming::new(&live, group, &[]).side(group),
            Value::Null,
        )],
        ..Delta::of(group.response())
    };
    let unmanaged = live.groups.values().filter(is_unmanaged);
    Ok(unmanaged.map(delta).collect())
}

/// The document's own group, and the peer groups that its `group_desc` would create.
fn declared_by<'a>(spec: &'a Spec, live: &'a Live) -> Vec<&'a Group> {
    let Ok(found) = live.find(spec) else {
        return Vec::new();
    };
    let peers = spec.rules.iter().filter_map(|rule| match &rule.peer {
        Reference::Name(name, Some(_)) => live.named(found.vpc, name).ok()?,
        _ => None,
    });
    peers.chain(found.group).collect()
}

/// A VPC's default group cannot be deleted, so it counts as unmanaged only once somebody has added a rule.
fn is_untouched_default(group: &Group) -> bool {
    group.name == "default"
        && group.rules.keys().all(|rule| match rule.direction {
            Direction::Inbound => {
                rule.service.protocol == Protocol::All && rule.peer.group_id() == Some(&group.id)
            }
            Direction::Outbound => rule.is_all_outbound(),
        })
}
