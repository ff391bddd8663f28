//! Each cloud's verdict on one packet, read straight from the sandbox's snapshots. Shares no code with the product.

use std::net::IpAddr;

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Packet {
    pub inbound: bool,
    pub protocol: u8,
    /// The destination port; for ICMP, `type * 256 + code`.
    pub port: u16,
    pub source_port: u16,
    /// The far end.
    pub peer: Machine,
    /// The machine behind the firewall.
    pub local: Machine,
}

#[derive(Debug, Clone)]
pub struct Machine {
    pub address: IpAddr,
    /// `sg-` and `pl-` ids, names of application security groups, service tags, network tags and service accounts.
    /// A member of an application security group should also list `VirtualNetwork`.
    pub groups: Vec<String>,
}

impl Machine {
    pub fn new(address: &str, groups: &[&str]) -> Self {
        Self {
            address: address.parse().unwrap(),
            groups: groups.iter().map(ToString::to_string).collect(),
        }
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups
            .iter()
            .any(|own| own.eq_ignore_ascii_case(group))
    }

    /// False for text that is no CIDR or address.
    pub fn is_at(&self, network: &str) -> bool {
        let (first, length) = network.split_once('/').unwrap_or((network, "128"));
        let (own, first, width) = match (self.address, first.parse()) {
            (IpAddr::V4(own), Ok(IpAddr::V4(first))) => {
                (own.to_bits().into(), first.to_bits().into(), 32)
            }
            (IpAddr::V6(own), Ok(IpAddr::V6(first))) => (own.to_bits(), first.to_bits(), 128),
            _ => return false,
        };
        let host_bits = width - length.parse::<u32>().unwrap().min(width);
        u128::checked_shr(own ^ first, host_bits).unwrap_or(0) == 0
    }

    pub fn is_public(&self) -> bool {
        let special = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
                       192.168.0.0/16 224.0.0.0/3";
        (self.address.is_ipv4() || self.is_at("2000::/3"))
            && !special.split(' ').any(|network| self.is_at(network))
    }
}

impl Packet {
    /// From a peer in no group, to a private address of the same family that is in the virtual network.
    pub fn inbound(protocol: u8, port: u16, peer: &str) -> Self {
        let local = if peer.contains(':') {
            "fd00::4"
        } else {
            "10.200.0.4"
        };
        Self {
            inbound: true,
            protocol,
            port,
            source_port: 40_000,
            peer: Machine::new(peer, &[]),
            local: Machine::new(local, &["VirtualNetwork"]),
        }
    }

    fn source_and_destination(&self) -> (&Machine, &Machine) {
        if self.inbound {
            (&self.peer, &self.local)
        } else {
            (&self.local, &self.peer)
        }
    }

    pub fn has_protocol(&self, name: &str) -> bool {
        let number = match name.to_lowercase().as_str() {
            "all" | "*" | "-1" => return true,
            "icmp" => 1,
            "tcp" => 6,
            "udp" => 17,
            "gre" => 47,
            "esp" => 50,
            "ah" => 51,
            "icmpv6" => 58,
            "sctp" => 132,
            number => number.parse().unwrap(),
        };
        self.protocol == number
    }
}

/// `22`, `80-90` or `*`.
pub fn in_range(port: u16, range: &str) -> bool {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    range == "*" || (first.parse().unwrap()..=last.parse().unwrap()).contains(&port)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().map(text)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `group` is an item of the snapshot's `aws`.
pub fn aws_allows(group: &Value, packet: &Packet) -> bool {
    items(&group["rules"]).iter().any(|rule| {
        let (from, to) = (rule["from"].as_i64().unwrap(), rule["to"].as_i64().unwrap());
        let (protocol, peer) = (text(&rule["protocol"]), text(&rule["peer"]));
        let port = i64::from(packet.port);
        let ports_match = match packet.protocol {
            _ if protocol == "-1" => true,
            6 | 17 => (from..=to).contains(&port),
            1 | 58 => [-1, port / 256].contains(&from) && [-1, port % 256].contains(&to),
            _ => true,
        };
        rule["egress"] != packet.inbound
            && packet.has_protocol(protocol)
            && ports_match
            && (packet.peer.is_at(peer) || packet.peer.is_in(peer))
    })
}

/// `nsg` is an item of the snapshot's `azure`. Null gives the default rules alone.
pub fn azure_allows(nsg: &Value, packet: &Packet) -> bool {
    let rules = items(&nsg["properties"]["securityRules"]).iter();
    let first = rules
        .map(|rule| &rule["properties"])
        .filter(|rule| azure_matches(rule, packet))
        .min_by_key(|rule| rule["priority"].as_u64());
    if let Some(rule) = first {
        return text(&rule["access"]).eq_ignore_ascii_case("allow");
    }
    let (peer, local) = (&packet.peer, &packet.local);
    (peer.is_in("VirtualNetwork") && local.is_in("VirtualNetwork"))
        || (packet.inbound && peer.is_in("AzureLoadBalancer"))
        || (!packet.inbound && peer.is_public())
}

fn azure_matches(rule: &Value, packet: &Packet) -> bool {
    let either = |one: &str, many: &str| {
        let values = texts(&rule[many]).chain([text(&rule[one])]);
        values.filter(|value| !value.is_empty())
    };
    let port_matches = |port, one, many| {
        either(one, many).any(|range| match packet.protocol {
            6 | 17 => in_range(port, range),
            _ => text(&rule["protocol"]) != "*" || ["*", "0-65535"].contains(&range),
        })
    };
    let machine_matches = |machine: &Machine, one, many, groups: &str| {
        let by_prefix = either(one, many).any(|prefix| {
            prefix == "*"
                || machine.is_at(prefix)
                || machine.is_in(prefix)
                || (prefix.eq_ignore_ascii_case("Internet") && machine.is_public())
        });
        let mut names =
            (items(&rule[groups]).iter()).filter_map(|group| text(&group["id"]).rsplit('/').next());
        by_prefix || names.any(|name| machine.is_in(name))
    };
    let protocol = match text(&rule["protocol"]) {
        icmp if icmp.eq_ignore_ascii_case("icmp") && packet.peer.address.is_ipv6() => "icmpv6",
        protocol => protocol,
    };
    let (source, destination) = packet.source_and_destination();
    text(&rule["direction"]).eq_ignore_ascii_case("inbound") == packet.inbound
        && packet.has_protocol(protocol)
        && port_matches(packet.port, "destinationPortRange", "destinationPortRanges")
        && port_matches(packet.source_port, "sourcePortRange", "sourcePortRanges")
        && machine_matches(
            source,
            "sourceAddressPrefix",
            "sourceAddressPrefixes",
            "sourceApplicationSecurityGroups",
        )
        && machine_matches(
            destination,
            "destinationAddressPrefix",
            "destinationAddressPrefixes",
            "destinationApplicationSecurityGroups",
        )
}

/// `rules` is the snapshot's `gcp`, and `network` the name of the network that the local machine is in.
pub fn gcp_allows(rules: &Value, network: &str, packet: &Packet) -> bool {
    let matching = items(rules).iter().filter(|rule| {
        text(&rule["network"]).rsplit('/').next() == Some(network) && gcp_matches(rule, packet)
    });
    // At one priority a deny, which is `false` here, comes first.
    let verdicts = matching.map(|rule| {
        (
            rule["priority"].as_u64().unwrap(),
            items(&rule["denied"]).is_empty(),
        )
    });
    let implied = (65535, !packet.inbound);
    verdicts.fold(implied, Ord::min).1
}

fn gcp_matches(rule: &Value, packet: &Packet) -> bool {
    let matches = |machine: &Machine, ranges: &str, tags: &str, accounts: &str| {
        let mut groups = texts(&rule[tags]).chain(texts(&rule[accounts])).peekable();
        (items(&rule[ranges]).is_empty() && groups.peek().is_none())
            || texts(&rule[ranges]).any(|range| machine.is_at(range))
            || groups.any(|group| machine.is_in(group))
    };
    let mut entries = items(&rule["allowed"]).iter().chain(items(&rule["denied"]));
    let (source, destination) = packet.source_and_destination();
    rule["disabled"] != true
        && (rule["direction"] == "INGRESS") == packet.inbound
        && entries.any(|entry| {
            packet.has_protocol(text(&entry["IPProtocol"]))
                && (items(&entry["ports"]).is_empty()
                    || texts(&entry["ports"]).any(|range| in_range(packet.port, range)))
        })
        && matches(
            source,
            "sourceRanges",
            "sourceTags",
            "sourceServiceAccounts",
        )
        && matches(destination, "destinationRanges", "", "")
        && matches(&packet.local, "", "targetTags", "targetServiceAccounts")
}
