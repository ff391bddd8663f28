//! A group in the words of a definition, for diffs and for `export`.

use std::collections::HashSet;

use indexmap::IndexMap;
use ipnet::IpNet;
use serde_json::{Value, json};

use super::SecurityGroup;
use super::group::Group;
use super::live::Live;
use super::permission::{ANY, Detail, Peer, Service};
use super::spec::list_key;
use super::text::{check_name, check_rule_description, check_tag, check_text};
use super::written::{Reference, Written};
use crate::aws::tagging::is_reserved;
use crate::engine::Kind;
use crate::firewall::{Direction, Protocol};
use crate::merge::{Path, Unwritten};

/// Knows what to call the groups that one group's rules name.
pub(super) struct Naming<'a> {
    pub live: &'a Live,
    pub own: &'a Group,
    /// Ids that the user wrote as ids, and expects to see that way.
    written: HashSet<&'a str>,
}

pub(super) enum Spelling<'a> {
    Own,
    Name(&'a str),
    /// A network or an id.
    AsItIs,
}

impl<'a> Naming<'a> {
    pub fn new(live: &'a Live, own: &'a Group, rules: &'a [Written]) -> Self {
        let ids = rules.iter().filter_map(|rule| match &rule.peer {
            Reference::Known(peer, _) => peer.group_id(),
            _ => None,
        });
        Self {
            live,
            own,
            written: ids.collect(),
        }
    }

    pub fn spell<'p>(&'p self, peer: &'p Peer) -> Spelling<'p> {
        match peer {
            Peer::Named(name) if name.eq_ignore_ascii_case(&self.own.name) => Spelling::Own,
            Peer::Named(name) => Spelling::Name(name),
            Peer::Group(id) if *id == self.own.id => Spelling::Own,
            Peer::Group(id) if !self.written.contains(id.as_str()) => (self.live.groups.get(id))
                .filter(|group| group.vpc == self.own.vpc && !group.vpc.is_empty())
                .map_or(Spelling::AsItIs, |group| Spelling::Name(&group.name)),
            _ => Spelling::AsItIs,
        }
    }

    fn peer(&self, peer: &Peer, detail: &Detail) -> (&'static str, Value) {
        let key = match (self.spell(peer), peer, &detail.owner) {
            (Spelling::Own, ..) => return ("self", true.into()),
            (Spelling::Name(name), ..) => return ("group_name", name.into()),
            (_, Peer::Network(IpNet::V4(_)), _) => "cidr_ip",
            (_, Peer::Network(IpNet::V6(_)), _) => "cidr_ipv6",
            (_, Peer::PrefixList(_), _) => "ip_prefix",
            (_, _, Some(owner)) => return ("group_id", format!("{owner}/{peer}").into()),
            (_, _, None) => "group_id",
        };
        (key, peer.to_string().into())
    }

    /// One side of a diff, with an entry for each rule, so that a change shows that rule alone.
    pub fn side(&self, group: &Group) -> Value {
        let mut document =
            json!({"name": group.name, "vpc_id": group.vpc, "description": group.description});
        add_tags(&mut document, group, |key, _| !is_reserved(key));
        for direction in Direction::BOTH {
            let entries = group.rules_of(direction).map(|(rule, detail)| {
                let peer = self.peer(&rule.peer, detail);
                entry(rule.service, [peer], &detail.description)
            });
            document[list_key(direction)] = entries.collect();
        }
        document
    }

    /// The rules of a wanted group that no line of its document writes, but for those that EC2 adds by itself.
    pub fn unwritten(&self) -> Vec<Unwritten> {
        let (group, mut items) = (self.own, Vec::new());
        for (rule, detail) in group.rules.iter().filter(|(_, it)| it.line.is_none()) {
            let is_default_inbound = group.name == "default"
                && rule.service.protocol == Protocol::All
                && rule.peer.group_id() == Some(&group.id);
            if !rule.is_all_outbound() && !is_default_inbound {
                let peer = self.peer(&rule.peer, detail);
                let key = ["proto", "ports", "icmp_type", "icmp_code", peer.0];
                let list = Path::default().key(list_key(rule.direction));
                let shown = entry(rule.service, [peer], &detail.description);
                items.push(Unwritten::new(list, &key, shown));
            }
        }
        items
    }

    /// Leaves out the old text that EC2 would not accept today. What is left out is left alone.
    pub fn definition(&self, region: &str) -> Value {
        let group = self.own;
        let mut document = match check_name(&group.name).is_ok() && !group.vpc.is_empty() {
            true => json!({"kind": SecurityGroup::NAME, "name": group.name, "vpc_id": group.vpc}),
            false => json!({"kind": SecurityGroup::NAME, "group_id": group.id}),
        };
        document["region"] = json!(region);
        if check_text(&group.description).is_ok() {
            document["description"] = json!(group.description);
        }
        add_tags(&mut document, group, |key, value| {
            check_tag(key, value).is_ok()
        });
        for direction in Direction::BOTH {
            document[list_key(direction)] = self.gathered(direction).into();
        }
        document
    }

    /// One entry for all the peers that share a service and a description.
    fn gathered(&self, direction: Direction) -> Vec<Value> {
        let mut shared: IndexMap<_, IndexMap<_, Vec<Value>>> = IndexMap::new();
        for (rule, detail) in self.own.rules_of(direction) {
            let is_network = matches!(rule.peer, Peer::Network(_));
            let description = Some(detail.description.as_str())
                .filter(|text| check_rule_description(text, is_network).is_ok());
            let (key, value) = self.peer(&rule.peer, detail);
            let peers = shared.entry((rule.service, description.unwrap_or_default()));
            peers.or_default().entry(key).or_default().push(value);
        }
        let one_or_list = |(key, values): (_, Vec<Value>)| match <[Value; 1]>::try_from(values) {
            Ok([value]) => (key, value),
            Err(values) => (key, values.into()),
        };
        (shared.into_iter())
            .map(|((service, text), peers)| {
                entry(service, peers.into_iter().map(one_or_list), text)
            })
            .collect()
    }
}

fn add_tags(document: &mut Value, group: &Group, keep: impl Fn(&str, &str) -> bool) {
    let mut tags = group.tags.clone();
    tags.retain(|key, value| keep(key, value));
    if !tags.is_empty() {
        document["tags"] = json!(tags);
    }
}

fn entry(
    service: Service,
    peers: impl IntoIterator<Item = (&'static str, Value)>,
    description: &str,
) -> Value {
    let Service { protocol, from, to } = service;
    let mut fields = vec![("proto", json!(protocol.to_string()))];
    if !service.has_ports() {
        fields.extend((from != ANY).then(|| ("icmp_type", json!(from))));
        fields.extend((to != ANY).then(|| ("icmp_code", json!(to))));
    } else if from == to {
        fields.push(("ports", json!(from)));
    } else {
        fields.push(("ports", json!(format!("{from}-{to}"))));
    }
    fields.extend(peers);
    fields.extend((!description.is_empty()).then(|| ("rule_desc", json!(description))));
    Value::from_iter(fields)
}
