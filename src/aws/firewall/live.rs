//! What is read for the groups of one profile and region: a request for each VPC, and more only where needed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;

use super::describe::Interface;
use super::group::Group;
use super::permission::Peer;
use super::spec::{Spec, id_by_group_id, id_by_name};
use super::traffic::asked_groups;
use super::vpc::{Vpc, VpcName};
use super::written::Reference;
use crate::aws::location::Location;
use crate::aws::{Aws, Client};
use crate::engine::Document;
use crate::error::{Cause, Error, Result};
use crate::load::State;

/// Up to this many groups are asked for by name, which is cheaper than reading a VPC that may hold thousands.
const MAX_NAMES: usize = 50;

#[derive(Default)]
pub(crate) struct Live {
    /// Empty unless a document needed them.
    pub(super) vpcs: Arc<[Vpc]>,
    /// By id.
    pub(super) groups: BTreeMap<String, Group>,
    /// From a VPC and a name in lower case to ids.
    names: HashMap<(String, String), BTreeSet<String>>,
    pub(super) balancers: HashMap<String, Result<Vec<String>>>,
    /// The network interfaces in groups that are to be deleted.
    pub(super) interfaces: Vec<Interface>,
}

/// Where a document's group is, or would be.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    pub vpc: &'a str,
    pub group: Option<&'a Group>,
}

impl Live {
    pub(super) async fn read(aws: &Aws, documents: &[Document<Spec>]) -> Result<Self> {
        let mut live = Self::default();
        if documents.is_empty() {
            return Ok(live);
        }
        let ec2 = aws.for_batch(documents, |spec| &spec.location).await?;
        let specs = || documents.iter().map(|document| &*document.spec);

        let needs_lookup = |spec: &&Spec| match spec.vpc {
            VpcName::Id(_) => false,
            VpcName::Tag(_) => true,
            VpcName::Default => spec.group_id.is_none(),
        };
        let unresolved = specs().filter(needs_lookup).map(|spec| &spec.vpc).collect();
        live.read_vpcs(ec2, unresolved).await?;
        let ids = specs()
            .filter_map(|spec| spec.group_id.as_deref())
            .collect();
        live.add(ec2.groups_with_ids(ids).await?);

        let wanted = live.wanted(documents);
        let reads = wanted
            .iter()
            .map(|(vpc, names)| read_vpc(ec2, vpc, names.as_ref()));
        for groups in try_join_all(reads.collect::<Vec<_>>()).await? {
            live.add(groups);
        }

        // A new group's first outbound rules depend on its VPC, which may not exist either.
        let is_new = |document: &&Document<Spec>| {
            let found = live.find(&document.spec);
            document.state() != State::Absent && found.is_ok_and(|found| found.group.is_none())
        };
        let new = documents.iter().filter(is_new);
        let vpcs = new.map(|document| &document.spec.vpc).collect();
        live.read_vpcs(ec2, vpcs).await?;
        let unread = live.unread_peers(documents);
        live.add(ec2.groups_with_ids(unread).await?);
        live.read_balancers(ec2, documents).await?;
        let to_delete = documents
            .iter()
            .filter(|document| document.state() == State::Absent);
        let to_delete = to_delete.filter_map(|document| live.find(&document.spec).ok()?.group);
        let to_delete: Vec<_> = to_delete.map(|group| group.id.clone()).collect();
        live.interfaces = ec2.interfaces(&to_delete).await?;
        Ok(live)
    }

    pub(super) async fn read_vpcs(
        &mut self,
        ec2: Client<'_>,
        wanted: BTreeSet<&VpcName>,
    ) -> Result<()> {
        if !wanted.is_empty() {
            self.vpcs = ec2.vpcs(&Vec::from_iter(wanted)).await?;
        }
        Ok(())
    }

    /// A balancer that cannot be used fails only the documents that name it.
    async fn read_balancers(
        &mut self,
        ec2: Client<'_>,
        documents: &[Document<Spec>],
    ) -> Result<()> {
        let rules = documents.iter().flat_map(|document| &document.spec.rules);
        for rule in Vec::from_iter(rules) {
            if let Reference::Balancer(name) = &rule.peer
                && !self.balancers.contains_key(name)
            {
                let groups = match ec2.balancer_groups(name).await {
                    Err(error) if error.cause() == Cause::Interrupted => return Err(error),
                    groups => groups,
                };
                self.balancers.insert(name.clone(), groups);
            }
        }
        Ok(())
    }

    pub(super) fn add(&mut self, groups: Vec<Group>) {
        for group in groups {
            let key = (group.vpc.clone(), group.name.to_lowercase());
            self.names.entry(key).or_default().insert(group.id.clone());
            self.groups.insert(group.id.clone(), group);
        }
    }

    /// For each VPC, the group names to read, or `None` for all. All are needed when a group is deleted, since any may
    /// refer to it, and when an expectation names a group.
    fn wanted<'a>(
        &self,
        documents: &'a [Document<Spec>],
    ) -> BTreeMap<String, Option<BTreeSet<&'a str>>> {
        let mut wanted = BTreeMap::new();
        for document in documents {
            let spec = &*document.spec;
            let vpc = match &spec.group_id {
                Some(id) => self.groups.get(id).map(|group| group.vpc.as_str()),
                None => self.vpc_id(&spec.vpc).ok(),
            };
            let Some(vpc) = vpc.filter(|vpc| !vpc.is_empty()) else {
                continue;
            };
            let names = wanted
                .entry(vpc.to_owned())
                .or_insert(Some(BTreeSet::new()));
            if document.state() == State::Absent || asked_groups(&spec.expect).next().is_some() {
                *names = None;
            }
            if let Some(names) = names {
                names.extend(spec.group_id.is_none().then_some(spec.name.as_str()));
                names.extend(spec.peer_names());
            }
        }
        wanted
    }

    /// The ids of peer groups that have not been read and that no live rule refers to.
    fn unread_peers<'a>(&self, documents: &'a [Document<Spec>]) -> BTreeSet<&'a str> {
        let mut unread = BTreeSet::new();
        for Document { spec, .. } in documents {
            let own = self.find(spec).ok().and_then(|found| found.group);
            let in_live_rules: HashSet<&str> = own.into_iter().flat_map(Group::peer_ids).collect();
            let ids = spec.rules.iter().filter_map(|rule| match &rule.peer {
                Reference::Known(Peer::Group(id), None) => Some(id.as_str()),
                _ => None,
            });
            unread.extend(
                ids.filter(|id| !self.groups.contains_key(*id) && !in_live_rules.contains(id)),
            );
        }
        unread
    }

    fn vpc_id<'a>(&'a self, vpc: &'a VpcName) -> Result<&'a str> {
        match vpc {
            VpcName::Id(id) => Ok(id),
            _ => Ok(&vpc.find(&self.vpcs)?.id),
        }
    }

    /// EC2 keeps names unique ignoring case, so a group that is spelled otherwise is the one meant.
    pub(super) fn named(&self, vpc: &str, name: &str) -> Result<Option<&Group>> {
        let ids = self.names.get(&(vpc.to_owned(), name.to_lowercase()));
        let mut groups: Vec<&Group> = (ids.into_iter().flatten())
            .filter_map(|id| self.groups.get(id))
            .collect();
        if groups.iter().any(|group| group.name == name) {
            groups.retain(|group| group.name == name);
        }
        if groups.len() > 1 {
            let ids: Vec<&str> = groups.iter().map(|group| group.id.as_str()).collect();
            return Err(
                Error::input(format!("`{name}` could be any of {}", ids.join(", ")))
                    .hint("name one with `group_id`"),
            );
        }
        Ok(groups.pop())
    }

    /// An error whose cause is `Missing` means that neither the group nor a place for it exists.
    pub(super) fn find<'a>(&'a self, spec: &'a Spec) -> Result<Found<'a>> {
        let Some(id) = &spec.group_id else {
            let vpc = self.vpc_id(&spec.vpc)?;
            return match self.named(vpc, &spec.name)? {
                Some(group) if group.name != spec.name => Err(Error::input(format!(
                    "{vpc} has the group {group}, and EC2 does not tell names apart by letter case"
                ))
                .hint(format!(
                    "write `name: {}`, or choose another name",
                    group.name
                ))),
                group => Ok(Found { vpc, group }),
            };
        };
        let Some(group) = self.groups.get(id) else {
            return Err(
                Error::missing(format!("the group {id} does not exist in this region"))
                    .hint("EC2 chooses the id of a new group: give `name` alone to create one"),
            );
        };
        let elsewhere =
            spec.vpc != VpcName::Default && self.vpc_id(&spec.vpc).ok() != Some(&group.vpc);
        if elsewhere || !(spec.name.is_empty() || spec.name == group.name) {
            return Err(Error::input(format!(
                "{id} is `{}` in {}, and neither a group's name nor its VPC can change",
                group.name, group.vpc
            ))
            .hint("correct `group_id`, `name` or `vpc_id`"));
        }
        Ok(Found {
            vpc: &group.vpc,
            group: Some(group),
        })
    }

    /// Whether any way of naming the group is among these identities.
    pub(super) fn is_among(
        &self,
        ids: &HashSet<String>,
        location: &Location,
        group: &Group,
    ) -> bool {
        let vpc = self.vpcs.iter().filter(|vpc| vpc.id == group.vpc);
        let mut vpcs = vpc
            .flat_map(Vpc::aliases)
            .chain([VpcName::Id(group.vpc.clone())]);
        ids.contains(&id_by_group_id(location, &group.id))
            || vpcs.any(|vpc| ids.contains(&id_by_name(location, &vpc, &group.name)))
    }
}

/// A filter respects letter case while names do not, so only the whole VPC can show that a name is free.
async fn read_vpc(
    ec2: Client<'_>,
    vpc: &str,
    names: Option<&BTreeSet<&str>>,
) -> Result<Vec<Group>> {
    // A filter value may have 255 characters, and escaping can double a name.
    let fit = |names: &&BTreeSet<&str>| {
        names.len() <= MAX_NAMES && names.iter().all(|name| name.len() <= 127)
    };
    if let Some(names) = names.filter(fit) {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let groups = ec2.groups_named(vpc, names).await?;
        if (names.iter()).all(|name| groups.iter().any(|group| group.name == *name)) {
            return Ok(groups);
        }
    }
    ec2.groups_of(vpc).await
}
