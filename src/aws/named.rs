//! What is found by its Name tag in a VPC: route tables and network ACLs, and the subnets and instances that they name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::api::Api;
use super::firewall::VpcName;
use super::location::Location;
use super::tagging::{self, WrittenTags};
use super::xml::Element;
use super::{Client, typed};
use crate::engine::Prospect;
use crate::engine::{Identity, Source};
use crate::error::{Error, Result};

pub(super) const NAME_TAG: &str = "Name";

/// The documents of one kind in one VPC are a batch.
pub(super) fn identity(kind: &str, location: &Location, vpc: &VpcName, name: &str) -> Identity {
    let batch = typed::identity(kind, location, &vpc.to_string()).id;
    let vpc = match vpc {
        VpcName::Id(id) => format!("{id}/"),
        VpcName::Tag(_) | VpcName::Default => String::new(),
    };
    Identity {
        id: format!("{batch}/{}", typed::id_segment(name)),
        address: format!("{kind}/{vpc}{name}"),
        batch: Some(batch),
        ..typed::identity(kind, location, name)
    }
}

pub(super) fn with_name(
    mut tags: WrittenTags,
    name: &str,
    noun: &str,
    source: &Source,
) -> Result<WrittenTags> {
    let written = tags.tags.insert(NAME_TAG.into(), name.to_owned());
    if written.is_some_and(|written| written != name) {
        let message = format!("the Name tag differs from `name`, by which the {noun} is found");
        let error = source.node.error("tags.Name", message);
        return Err(error.hint("remove the tag"));
    }
    Ok(tags)
}

/// Fails unless a document could find the resource.
pub(super) fn require_own_name(
    id: &str,
    vpc: &str,
    name: Option<&str>,
    is_shared: bool,
) -> Result<()> {
    let name = name.unwrap_or_default();
    if name.is_empty() || name.trim() != name || is_shared {
        let message =
            format!("{id} has no Name tag of its own in {vpc}, so no document could find it");
        return Err(Error::failed(message).hint("give it one"));
    }
    Ok(())
}

/// `which` is an id, a VPC's id with `/NAME`, or a name alone. Without it, everything is meant.
pub(super) fn is_meant(which: Option<&str>, id: &str, vpc: &str, name: Option<&str>) -> bool {
    which.is_none_or(|which| {
        id == which || name == Some(which.strip_prefix(&format!("{vpc}/")).unwrap_or(which))
    })
}

impl Client<'_> {
    pub(super) async fn subnets(self, vpc: &str) -> Result<Vec<Named>> {
        let query = Api::EC2.query("DescribeSubnets").filter("vpc-id", [vpc]);
        let read = |subnet: &Element| Named::from_xml(subnet, "subnetId");
        self.list(&query, "subnetSet", read).await
    }
}

/// A subnet or an instance, with what a document may call it.
#[derive(Debug, Clone)]
pub(super) struct Named {
    pub id: String,
    pub names: Vec<String>,
}

impl Named {
    pub fn from_xml(item: &Element, id: &str) -> Result<Self> {
        let network = item.text_at("cidrBlock").map(str::to_owned);
        let name = tagging::from_ec2(item).remove(NAME_TAG);
        Ok(Self {
            id: item.required(id)?,
            names: name.into_iter().chain(network).collect(),
        })
    }
}

pub(super) fn pick(noun: &str, written: &str, candidates: &[Named]) -> Result<String> {
    let is_it = |candidate: &&Named| {
        candidate.id.eq_ignore_ascii_case(written.trim())
            || candidate.names.iter().any(|name| name == written.trim())
    };
    let ids: Vec<_> = candidates
        .iter()
        .filter(is_it)
        .map(|found| found.id.as_str())
        .collect();
    match *ids {
        [] => Err(Error::missing(format!("the VPC has no {noun} `{written}`"))),
        [only] => Ok(only.to_owned()),
        _ => Err(Error::input(format!(
            "{} {noun}s are called `{written}`: {}",
            ids.len(),
            ids.join(", ")
        ))),
    }
}

/// What a hop calls an ACL or a route table. One that is yet to be created has no id.
pub(super) fn title(noun: &str, name: Option<&str>, id: &str) -> String {
    match name {
        Some(name) if id.is_empty() => format!("{noun} {name}"),
        Some(name) => format!("{noun} {name} ({id})"),
        None => format!("{noun} {id}"),
    }
}

/// The live resources that a plan leaves alone, and then those that it describes.
pub(super) fn after<'a, T: 'static>(
    live: &'a [T],
    plan: &'a [Prospect],
    id: fn(&T) -> &String,
) -> Vec<(&'a T, Option<&'a Prospect>)> {
    let mut planned = Vec::from_iter(
        plan.iter()
            .filter_map(|it| Some((it.wanted::<T>()?, Some(it)))),
    );
    // A document that lists a subnet takes it from one that only keeps what it has.
    planned.sort_by_key(|(_, it)| {
        it.and_then(Prospect::document)
            .is_some_and(|node| node.get("subnets").is_some())
    });
    let deleted = plan
        .iter()
        .filter(|it| it.deletes())
        .flat_map(|it| &it.aliases);
    let gone = HashSet::<&String>::from_iter(planned.iter().map(|(it, _)| id(it)).chain(deleted));
    let kept = live.iter().filter(|it| !gone.contains(id(it)));
    kept.map(|it| (it, None)).chain(planned).collect()
}

/// The ACLs or the route tables of subnets, by the subnet's id, and those that each VPC has for the other subnets.
pub(super) struct Holders<'a, T> {
    pub subnets: HashMap<&'a str, Arc<T>>,
    pub vpcs: HashMap<&'a str, Arc<T>>,
}

impl<T> Holders<'_, T> {
    pub fn of(&self, vpc: &str, subnet: &str) -> Option<Arc<T>> {
        self.subnets.get(subnet).or(self.vpcs.get(vpc)).cloned()
    }
}
