//! One rule of a security group, with a single peer: from the wire and back.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::aws::ACCOUNT;
use crate::aws::query::Query;
use crate::json::Json;
use crate::stamps;
use crate::wire::{Outcome, Refusal, require};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rule {
    pub id: String,
    pub egress: bool,
    pub protocol: String,
    pub from: i64,
    pub to: i64,
    /// A CIDR, or the id of a group or a prefix list.
    pub peer: String,
    pub description: Option<String>,
    /// The account of a group that is not the caller's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// For a group in another VPC: that VPC, and the peering connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peering: Option<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PeerKind {
    Ipv4,
    Ipv6,
    PrefixList,
    Group,
}

impl Rule {
    pub fn all_traffic(egress: bool, peer: &str) -> Self {
        Self {
            id: format!("sgr-0{}", stamps::hex(16)),
            egress,
            protocol: "-1".to_owned(),
            from: -1,
            to: -1,
            peer: peer.to_owned(),
            description: None,
            owner: None,
            peering: None,
        }
    }

    /// `service` holds the protocol and ports, and `holder` the description.
    pub fn parse(
        egress: bool,
        service: &Query,
        kind: PeerKind,
        peer: &str,
        holder: &Query,
    ) -> Outcome<Self> {
        let (protocol, from, to) = parse_service(service)?;
        let peer = match kind {
            PeerKind::Ipv4 | PeerKind::Ipv6 => {
                let block = peer
                    .parse::<IpNet>()
                    .ok()
                    .filter(|block| block.addr().is_ipv4() == (kind == PeerKind::Ipv4));
                let malformed = || {
                    Refusal::bad(
                        "InvalidParameterValue",
                        format!("CIDR block {peer} is malformed"),
                    )
                };
                block.ok_or_else(malformed)?.trunc().to_string()
            }
            PeerKind::PrefixList => {
                require!(
                    peer.starts_with("pl-"),
                    "InvalidPrefixListId.Malformed",
                    "The prefix list ID '{peer}' is malformed"
                );
                peer.to_owned()
            }
            PeerKind::Group => {
                require!(
                    peer.starts_with("sg-"),
                    "InvalidGroupId.Malformed",
                    "Invalid id: \"{peer}\" (expecting \"sg-...\")"
                );
                peer.to_owned()
            }
        };
        let is_block = matches!(kind, PeerKind::Ipv4 | PeerKind::Ipv6);
        require!(
            is_block || !holder.text("Description").contains('&'),
            "InvalidParameterValue",
            "Invalid rule description. It cannot hold '&' for this kind of peer."
        );
        Ok(Self {
            protocol,
            from,
            to,
            description: description(holder)?,
            owner: holder
                .get("UserId")
                .filter(|owner| *owner != ACCOUNT)
                .map(str::to_owned),
            ..Self::all_traffic(egress, &peer)
        })
    }

    pub fn of(group: &Value) -> Vec<Self> {
        Vec::deserialize(&group["rules"]).unwrap_or_default()
    }

    pub fn kind(&self) -> PeerKind {
        match self.peer.split_once('-') {
            Some(("sg", _)) => PeerKind::Group,
            Some(_) => PeerKind::PrefixList,
            None if self.peer.contains(':') => PeerKind::Ipv6,
            None => PeerKind::Ipv4,
        }
    }

    /// All that makes two rules the same.
    pub fn identity(&self) -> (bool, &str, i64, i64, &str) {
        (self.egress, &self.protocol, self.from, self.to, &self.peer)
    }

    fn has_ports(&self) -> bool {
        ["tcp", "udp", "icmp", "icmpv6"].contains(&self.protocol.as_str())
    }

    fn group_reference(&self) -> Value {
        let (vpc, connection) = self.peering.clone().unzip();
        json!({
            "userId": self.owner.as_deref().unwrap_or(ACCOUNT), "groupId": self.peer, "vpcId": vpc,
            "peeringStatus": connection.as_ref().map(|_| "active"), "vpcPeeringConnectionId": connection,
        })
    }

    /// As DescribeSecurityGroupRules shows it.
    pub fn row(&self, group: &str) -> Value {
        let mut row = json!({
            "securityGroupRuleId": self.id, "groupId": group, "groupOwnerId": ACCOUNT, "isEgress": self.egress,
            "ipProtocol": self.protocol, "fromPort": self.from, "toPort": self.to, "description": self.description, "tagSet": [],
        });
        match self.kind() {
            PeerKind::Ipv4 => row.set("cidrIpv4", self.peer.as_str()),
            PeerKind::Ipv6 => row.set("cidrIpv6", self.peer.as_str()),
            PeerKind::PrefixList => row.set("prefixListId", self.peer.as_str()),
            PeerKind::Group => row.set("referencedGroupInfo", self.group_reference()),
        }
        row
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            peer,
            protocol,
            from,
            to,
            ..
        } = self;
        write!(
            f,
            "peer: {peer}, {}, from port: {from}, to port: {to}, ALLOW",
            protocol.to_uppercase()
        )
    }
}

/// Regroups the rules that share a protocol and ports, in an order that is not the one they were sent in.
pub fn permissions<'a>(rules: impl Iterator<Item = &'a Rule>) -> Value {
    let mut rules: Vec<&Rule> = rules.collect();
    rules.sort_by_key(|rule| &rule.id);
    let mut permissions = BTreeMap::new();
    for rule in rules {
        let permission = permissions.entry((&rule.protocol, rule.from, rule.to)).or_insert_with(|| {
            let (from, to) = rule.has_ports().then_some((rule.from, rule.to)).unzip();
            json!({"ipProtocol": rule.protocol, "fromPort": from, "toPort": to, "groups": [], "ipRanges": [], "ipv6Ranges": [], "prefixListIds": []})
        });
        let (list, mut peer) = match rule.kind() {
            PeerKind::Ipv4 => ("ipRanges", json!({"cidrIp": rule.peer})),
            PeerKind::Ipv6 => ("ipv6Ranges", json!({"cidrIpv6": rule.peer})),
            PeerKind::PrefixList => ("prefixListIds", json!({"prefixListId": rule.peer})),
            PeerKind::Group => ("groups", rule.group_reference()),
        };
        if let Some(description) = &rule.description {
            peer.set("description", description.as_str());
        }
        permission.push(list, peer);
    }
    permissions.into_values().rev().collect()
}

fn parse_service(service: &Query) -> Outcome<(String, i64, i64)> {
    let written = service.text("IpProtocol").to_lowercase();
    let (from, to) = (service.number("FromPort")?, service.number("ToPort")?);
    let protocol = match written.as_str() {
        "6" | "tcp" => "tcp",
        "17" | "udp" => "udp",
        "1" | "icmp" => "icmp",
        "58" | "icmpv6" => "icmpv6",
        number => {
            require!(
                number == "-1" || number.parse::<u8>().is_ok(),
                "InvalidParameterValue",
                "Invalid value '{number}' for IP protocol. Unknown protocol."
            );
            return Ok((written, -1, -1));
        }
    };
    let optional = (protocol == "icmpv6").then_some(-1);
    let (Some(from), Some(to)) = (from.or(optional), to.or(optional)) else {
        let message = format!(
            "Invalid value for portRange. Must specify both from and to ports with {}.",
            protocol.to_uppercase()
        );
        return Err(Refusal::bad("InvalidParameterValue", message));
    };
    let valid = match protocol {
        "tcp" | "udp" => 0 <= from && from <= to && to <= 65535,
        _ => (-1..=255).contains(&from) && (-1..=255).contains(&to) && (from != -1 || to == -1),
    };
    require!(
        valid,
        "InvalidParameterValue",
        "Invalid {} port range ({from}:{to})",
        protocol.to_uppercase()
    );
    Ok((protocol.to_owned(), from, to))
}

pub fn description(holder: &Query) -> Outcome<Option<String>> {
    let text = holder.text("Description");
    require_plain("rule description", text)?;
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

pub fn require_plain(what: &str, text: &str) -> Outcome<()> {
    const MARKS: &str = ". _-:/()#,@[]+=&;{}!$*";
    require!(
        text.len() < 256
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || MARKS.contains(c)),
        "InvalidParameterValue",
        "Invalid {what}. Valid values are strings less than 256 characters from the following set: a-zA-Z0-9{MARKS}"
    );
    Ok(())
}
