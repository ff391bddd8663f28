//! The group as a document wants it, given what is there.

use std::collections::{BTreeMap, HashMap, HashSet};

use ipnet::IpNet;
use serde_json::Value;

use super::group::Group;
use super::live::{Found, Live};
use super::permission::{Detail, Peer, Permission, Rules};
use super::spec::{Managed, Spec, id_by_name};
use super::written::{Reference, Written};
use crate::aws::tagging::{MOST_TAGS, WrittenTags, is_reserved};
use crate::engine::Files;
use crate::error::{Error, Result};
use crate::firewall::Direction;
use crate::merge::{Findings, Memory};

static NO_TAGS: WrittenTags = WrittenTags {
    tags: BTreeMap::new(),
    purge: false,
};

#[derive(Default)]
pub(super) struct Wanted {
    pub group: Group,
    /// For a group that does not exist yet: what EC2 will create, before any rule is written.
    pub initial: Option<Group>,
    /// Missing peers that `group_desc` asks to have created.
    pub new_peers: Vec<Group>,
    pub findings: Findings,
}

/// What a rule's peers are looked up in.
pub(super) struct Neighbours<'a> {
    pub live: &'a Live,
    pub files: &'a Files,
    /// The names of the groups that this batch creates, by VPC and name in lower case.
    pub coming: HashMap<(&'a str, String), &'a str>,
}

impl Neighbours<'_> {
    pub fn wanted(&self, spec: &Spec, found: Found, memory: Option<&Memory>) -> Result<Wanted> {
        let mut group = match found.group {
            Some(group) => group.readable()?.clone(),
            None => {
                spec.vpc.find(&self.live.vpcs)?;
                let description = spec.description.as_ref().unwrap_or(&spec.name);
                self.new_group(found.vpc, &spec.name, description)
            }
        };
        let initial = found.group.is_none().then(|| group.clone());
        let mut resolver = Resolver {
            neighbours: self,
            spec,
            own: &group,
            in_live_rules: group.peer_ids().collect(),
            new_peers: BTreeMap::new(),
        };
        let written = resolver.rules()?;
        let new_peers = resolver.new_peers.into_values().collect();

        let mut findings = Findings::default();
        if let Some(memory) = memory {
            self.drop_departed(memory, spec, &written, &mut group, &mut findings);
        }
        group.rules.retain(|rule, _| {
            spec.managed(rule.direction) != Managed::Everything || written.contains_key(rule)
        });
        for (rule, first) in written {
            let owner = match first.peer {
                Reference::Known(_, owner) => owner,
                _ => None,
            };
            let detail = group.rules.entry(rule).or_insert_with(|| Detail {
                owner,
                ..Detail::default()
            });
            detail.line = Some(first.place.line);
            if let Some(description) = &first.description {
                detail.description.clone_from(description);
            }
        }
        if let Some(tags) = spec.tags.as_ref().or(memory.map(|_| &NO_TAGS)) {
            group.tags = tags.onto(&group.tags, memory, &mut findings);
            let count = group.tags.keys().filter(|key| !is_reserved(key)).count();
            if count > MOST_TAGS {
                return Err(Error::input(format!(
                    "the group would have {count} tags, and EC2 accepts {MOST_TAGS}"
                ))
                .hint("remove the others with `purge_tags: true`"));
            }
        }
        Ok(Wanted {
            group,
            initial,
            new_peers,
            findings,
        })
    }

    /// Removes the rules that a stack wrote and the document no longer has.
    fn drop_departed(
        &self,
        memory: &Memory,
        spec: &Spec,
        written: &BTreeMap<Permission, Written>,
        group: &mut Group,
        findings: &mut Findings,
    ) {
        let entry = |rule: &Permission| (rule.to_string(), Value::Null);
        let (live, own) = (group.rules.keys().map(entry), written.keys().map(entry));
        let dropped = memory.track_unnamed("rules", live, own, findings);
        (group.rules).retain(|rule, _| dropped.is_empty() || !dropped.contains(&rule.to_string()));

        let described = |rule: &Permission, text: &str| {
            (!text.is_empty()).then(|| (rule.to_string(), text.into()))
        };
        let live = (group.rules.iter()).filter_map(|(rule, it)| described(rule, &it.description));
        let own =
            (written.iter()).filter_map(|(rule, it)| described(rule, it.description.as_ref()?));
        let dropped = memory.track_unnamed("descriptions", live, own, findings);
        for (rule, detail) in group.rules.iter_mut().filter(|_| !dropped.is_empty()) {
            if dropped.contains(&rule.to_string()) {
                detail.description.clear();
            }
        }

        // A group whose outbound rules are left out allows everything, so it does again once they have left the file.
        let is_closed = !group.rules.keys().any(Permission::is_all_outbound);
        let outbound = spec.managed(Direction::Outbound);
        let closes =
            outbound == Managed::Everything && !written.keys().any(Permission::is_all_outbound);
        let [live, written] = [is_closed, closes].map(|holds| holds.then(|| "closed".to_owned()));
        if !memory
            .track_names("egress", live, written, findings)
            .is_empty()
            && outbound != Managed::Everything
        {
            group.rules.extend(self.new_group(&group.vpc, "", "").rules);
        }
    }

    /// A group as EC2 creates it, with no id yet.
    fn new_group(&self, vpc: &str, name: &str, description: &str) -> Group {
        let has_ipv6 = (self.live.vpcs.iter()).any(|known| known.id == vpc && known.has_ipv6);
        let rule = |network| (Permission::all_outbound(network), Detail::default());
        let mut rules = Rules::from([rule(IpNet::V4(Default::default()))]);
        rules.extend(has_ipv6.then(|| rule(IpNet::V6(Default::default()))));
        Group {
            name: name.to_owned(),
            description: description.to_owned(),
            vpc: vpc.to_owned(),
            rules,
            ..Group::default()
        }
    }
}

struct Resolver<'a> {
    neighbours: &'a Neighbours<'a>,
    spec: &'a Spec,
    own: &'a Group,
    /// Ids in the group's present rules. They stay valid when that group is out of sight, or deleted.
    in_live_rules: HashSet<&'a str>,
    /// By name in lower case.
    new_peers: BTreeMap<String, Group>,
}

impl Resolver<'_> {
    /// Each rule with the entry that describes it. Of repeats, the first with a description counts.
    fn rules(&mut self) -> Result<BTreeMap<Permission, Written>> {
        let mut rules = BTreeMap::new();
        let (mut errors, mut failed) = (Vec::new(), HashSet::new());
        for written in &self.spec.rules {
            let peers = match self.peers(&written.peer) {
                Ok(peers) => peers,
                Err(error) => {
                    let is_new = failed.insert(error.message().to_owned());
                    errors.extend(is_new.then(|| error.at(&written.place)));
                    continue;
                }
            };
            for peer in peers {
                let entry = rules.entry(written.permission(peer));
                let first = entry.or_insert_with(|| written.clone());
                if first.description.is_none() {
                    first.description.clone_from(&written.description);
                }
            }
        }
        Error::all(errors).map(|()| rules)
    }

    fn peers(&mut self, reference: &Reference) -> Result<Vec<Peer>> {
        let live = self.neighbours.live;
        Ok(vec![match reference {
            Reference::Known(Peer::Group(id), None)
                if !live.groups.contains_key(id) && !self.in_live_rules.contains(id.as_str()) =>
            {
                return Err(Error::missing(format!(
                    "this account has no group {id} in this region"
                ))
                .hint(format!("for another account's, write ACCOUNT/{id}")));
            }
            Reference::Known(peer, _) => peer.clone(),
            Reference::Own => self.own(),
            Reference::Name(name, _) if name.eq_ignore_ascii_case(&self.own.name) => self.own(),
            Reference::Name(name, _) => self.named(name)?,
            Reference::Balancer(name) => {
                let unread = || {
                    Err(Error::missing(format!(
                        "the load balancer `{name}` was not read"
                    )))
                };
                let ids = live.balancers.get(name).cloned().unwrap_or_else(unread)?;
                return Ok(ids.into_iter().map(Peer::Group).collect());
            }
        }])
    }

    fn own(&self) -> Peer {
        match self.own.id.as_str() {
            "" => Peer::Named(self.own.name.clone()),
            id => Peer::Group(id.to_owned()),
        }
    }

    fn named(&mut self, name: &str) -> Result<Peer> {
        let Neighbours {
            live,
            files,
            coming,
        } = self.neighbours;
        let (vpc, folded) = (self.own.vpc.as_str(), name.to_lowercase());
        if let Some(group) = live.named(vpc, name)? {
            return Ok(Peer::Group(group.id.clone()));
        }
        if let Some(name) = coming.get(&(vpc, folded.clone())) {
            return Ok(Peer::Named((*name).to_owned()));
        }
        let description = self.spec.rules.iter().find_map(|rule| match &rule.peer {
            Reference::Name(other, description) if other.eq_ignore_ascii_case(name) => {
                description.as_ref()
            }
            _ => None,
        });
        if let Some(description) = description {
            let new_group = || self.neighbours.new_group(vpc, name, description);
            let peer = self.new_peers.entry(folded).or_insert_with(new_group);
            return Ok(Peer::Named(peer.name.clone()));
        }
        let error = Error::missing(format!("{vpc} has no group named `{name}`"));
        if files
            .defined
            .contains(&id_by_name(&self.spec.location, &self.spec.vpc, name))
        {
            return Err(error.hint("the document that defines it has not been applied"));
        }
        let near = live.groups.values().filter(|group| group.vpc == vpc);
        let names = near
            .map(|group| group.name.as_str())
            .chain(coming.values().copied());
        Err(error
            .hint("define it in the files, or add `group_desc` to have it created; a group of another VPC goes by `group_id`")
            .suggest(name, names))
    }
}
