//! A group in the words of a definition, for diffs and for `export`.

use std::collections::HashSet;

use indexmap::IndexMap;
use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::group::Group;
use super::live::Live;
use super::permission::{ANY, Detail, Peer, Service};
use super::spec::list_key;
use super::text::{check_name, check_rule_description, check_tag, check_text};
use super::written::{Reference, Written};
use crate::aws::tagging::{Tags, is_reserved};
use crate::firewall::Direction;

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
            Reference::Known { peer, .. } => peer.group_id(),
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
        let mut document = Map::new();
        document.insert("name".into(), json!(group.name));
        document.insert("vpc_id".into(), json!(group.vpc));
        document.insert("description".into(), json!(group.description));
        let tags = tags(group, |key, _| !is_reserved(key));
        document.extend((!tags.is_empty()).then(|| ("tags".into(), json!(tags))));
        for direction in Direction::BOTH {
            let rules = (group.rules.iter()).filter(|(rule, _)| rule.direction == direction);
            let entries = rules.map(|(rule, detail)| {
                entry(
                    rule.service,
                    [self.peer(&rule.peer, detail)],
                    &detail.description,
                )
            });
            document.insert(list_key(direction).into(), entries.collect());
        }
        document.into()
    }

    /// Leaves out the old text that EC2 would not accept today. What is left out is left alone.
    pub fn definition(&self, region: &str) -> Value {
        let group = self.own;
        let mut document = Map::new();
        document.insert("kind".into(), json!("aws.security_group"));
        if check_name(&group.name).is_ok() && !group.vpc.is_empty() {
            document.insert("name".into(), json!(group.name));
            document.insert("vpc_id".into(), json!(group.vpc));
        } else {
            document.insert("group_id".into(), json!(group.id));
        }
        document.insert("region".into(), json!(region));
        if check_text(&group.description).is_ok() {
            document.insert("description".into(), json!(group.description));
        }
        let tags = tags(group, |key, value| check_tag(key, value).is_ok());
        document.extend((!tags.is_empty()).then(|| ("tags".into(), json!(tags))));
        for direction in Direction::BOTH {
            document.insert(list_key(direction).into(), self.gathered(direction).into());
        }
        document.into()
    }

    /// One entry for all the peers that share a service and a description.
    fn gathered(&self, direction: Direction) -> Vec<Value> {
        let mut shared: IndexMap<_, IndexMap<_, Vec<Value>>> = IndexMap::new();
        for (rule, detail) in
            (self.own.rules.iter()).filter(|(rule, _)| rule.direction == direction)
        {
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

fn tags(group: &Group, keep: impl Fn(&str, &str) -> bool) -> Tags {
    let mut tags = group.tags.clone();
    tags.retain(|key, value| keep(key, value));
    tags
}

fn entry(
    service: Service,
    peers: impl IntoIterator<Item = (&'static str, Value)>,
    description: &str,
) -> Value {
    let Service { protocol, from, to } = service;
    let mut fields = vec![("proto", json!(protocol.to_string()))];
    if !service.has_ports() {
        let message = [("icmp_type", from), ("icmp_code", to)].into_iter();
        fields.extend(
            message
                .filter(|(_, number)| *number != ANY)
                .map(|(key, number)| (key, json!(number))),
        );
    } else if from == to {
        fields.push(("ports", json!(from)));
    } else {
        fields.push(("ports", json!(format!("{from}-{to}"))));
    }
    fields.extend(peers);
    fields.extend((!description.is_empty()).then(|| ("rule_desc", json!(description))));
    Value::from_iter(fields)
}
