//! A security group: read from EC2's XML, and shown with the field names of Ansible's module.

use std::fmt;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::permission::{ANY, Detail, Peer, Permission, Rules, Service};
use crate::aws::tagging::{self, Tags};
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::firewall::{Direction, Network, Protocol};

#[derive(Debug, Clone, Default)]
pub(super) struct Group {
    pub id: String,
    pub name: String,
    pub description: String,
    /// Empty for a group from before VPCs.
    pub vpc: String,
    pub owner: String,
    pub arn: Option<String>,
    pub tags: Tags,
    pub rules: Rules,
    /// Why `rules` may be incomplete. It fails work on this group, but not on the others of its VPC.
    pub unreadable: Option<Error>,
}

impl Group {
    pub fn read(item: &Element) -> Result<Self> {
        let mut group = Self {
            id: item.required("groupId")?,
            name: item.string("groupName"),
            description: item.string("groupDescription"),
            vpc: item.string("vpcId"),
            owner: item.string("ownerId"),
            arn: item.text_at("securityGroupArn").map(str::to_owned),
            tags: tagging::from_ec2(item),
            ..Self::default()
        };
        let lists = ["ipPermissions", "ipPermissionsEgress"];
        for (direction, list) in Direction::BOTH.into_iter().zip(lists) {
            for permission in item.items(list) {
                if let Err(why) = group.add(direction, permission) {
                    let message = format!("a rule of {group} cannot be read: {why}");
                    group.unreadable =
                        Some(Error::failed(message).hint("remove that rule in the console"));
                }
            }
        }
        Ok(group)
    }

    /// EC2 gathers all the peers that share a protocol and ports into one entry.
    fn add(&mut self, direction: Direction, entry: &Element) -> Result<(), String> {
        let service = read_service(entry)?;
        for (list, field) in [
            ("ipRanges", "cidrIp"),
            ("ipv6Ranges", "cidrIpv6"),
            ("prefixListIds", "prefixListId"),
            ("groups", "groupId"),
        ] {
            for item in entry.items(list) {
                let text = item.text_at(field).ok_or(format!("it has no {field}"))?;
                let peer = match field {
                    "groupId" => Peer::Group(text.to_owned()),
                    "prefixListId" => Peer::PrefixList(text.to_owned()),
                    _ => Peer::Network(text.parse::<Network>()?.net()),
                };
                let is_network = matches!(peer, Peer::Network(_));
                let permission = Permission {
                    direction,
                    service,
                    peer,
                };
                let detail = self.rules.entry(permission).or_default();
                detail.description = item.string("description");
                detail.owner = (item.text_at("userId"))
                    .filter(|owner| *owner != self.owner)
                    .map(str::to_owned);
                detail.spellings.extend(is_network.then(|| text.to_owned()));
            }
        }
        Ok(())
    }

    pub fn readable(&self) -> Result<&Self> {
        self.unreadable.clone().map_or(Ok(self), Err)
    }

    pub fn rules_of(&self, direction: Direction) -> impl Iterator<Item = (&Permission, &Detail)> {
        (self.rules.iter()).filter(move |(rule, _)| rule.direction == direction)
    }

    /// The ids of the groups that its rules name, with repeats.
    pub fn peer_ids(&self) -> impl Iterator<Item = &str> {
        self.rules.keys().filter_map(|rule| rule.peer.group_id())
    }

    pub fn response(&self) -> Value {
        json!({
            "group_id": self.id,
            "group_name": self.name,
            "description": self.description,
            "vpc_id": self.vpc,
            "owner_id": self.owner,
            "security_group_arn": self.arn,
            "tags": self.tags,
            "ip_permissions": self.permissions(Direction::Inbound),
            "ip_permissions_egress": self.permissions(Direction::Outbound),
        })
    }

    fn permissions(&self, direction: Direction) -> Vec<Value> {
        let rules: Vec<_> = self.rules_of(direction).collect();
        let shared = rules.chunk_by(|one, next| one.0.service == next.0.service);
        shared.filter_map(|rules| self.permission(rules)).collect()
    }

    fn permission(&self, rules: &[(&Permission, &Detail)]) -> Option<Value> {
        let service = rules.first()?.0.service;
        let mut entry = json!({"ip_protocol": service.wire_protocol()});
        if service.has_ports() || service.protocol.is_icmp() {
            entry["from_port"] = service.from.into();
            entry["to_port"] = service.to.into();
        }
        let peers: Vec<_> = rules
            .iter()
            .map(|(rule, detail)| self.peer(&rule.peer, detail))
            .collect();
        for list in [
            "ip_ranges",
            "ipv6_ranges",
            "prefix_list_ids",
            "user_id_group_pairs",
        ] {
            let own = peers.iter().filter(|(name, _)| *name == list);
            let mut own: Vec<Value> = own.map(|(_, peer)| peer.clone()).collect();
            own.shrink_to_fit();
            entry[list] = own.into();
        }
        Some(entry)
    }

    fn peer(&self, peer: &Peer, detail: &Detail) -> (&'static str, Value) {
        let (list, field) = match peer {
            Peer::Network(IpNet::V4(_)) => ("ip_ranges", "cidr_ip"),
            Peer::Network(IpNet::V6(_)) => ("ipv6_ranges", "cidr_ipv6"),
            Peer::PrefixList(_) => ("prefix_list_ids", "prefix_list_id"),
            Peer::Group(_) => ("user_id_group_pairs", "group_id"),
            Peer::Named(_) => ("user_id_group_pairs", "group_name"),
        };
        let mut fields = json!({field: peer.to_string()});
        if matches!(peer, Peer::Group(_)) {
            fields["user_id"] = json!(detail.owner.as_ref().unwrap_or(&self.owner));
        }
        if !detail.description.is_empty() {
            fields["description"] = json!(detail.description);
        }
        (list, fields)
    }
}

/// Reads both a permission and a row of DescribeSecurityGroupRules.
pub(super) fn read_service(entry: &Element) -> Result<Service, String> {
    let protocol: Protocol = entry
        .text_at("ipProtocol")
        .ok_or("it has no protocol")?
        .parse()?;
    let port = |name| match entry.text_at(name) {
        Some(text) => (text.trim().parse().ok())
            .filter(|port| (ANY..=65535).contains(port))
            .ok_or(format!("{text:?} is not a port")),
        None => Ok(ANY),
    };
    Ok(Service::new(protocol, port("fromPort")?, port("toPort")?))
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({})", self.name, self.id)
    }
}
