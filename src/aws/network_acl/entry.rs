//! An ACL's entries: as documents write them, as EC2 does, and what they mean.

use std::fmt;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::aws::api::Query;
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::firewall::layer::{Fate, Layer};
use crate::firewall::numbered::{List, Numbered};
use crate::firewall::{
    Access, Addresses, Direction, Network, Ports, Protocol, Rule, Ruleset, Services, Words,
};
use crate::load::Located;

/// The numbers above these belong to the final denies.
pub(super) const NUMBERS: RangeInclusive<u32> = 1..=32766;

/// One entry of a network ACL.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NetworkAclRule")]
pub(super) struct RuleKeys {
    /// From 1 to 32766. The lowest number that matches a packet decides.
    number: Located<u32>,
    /// One service to allow, such as `tcp:443`, `udp:1024-65535`, `icmp:3/4` or `all`.
    allow: Option<Located<Words>>,
    /// One service to deny.
    deny: Option<Located<Words>>,
    /// The one network that inbound traffic comes from.
    from: Option<Located<Words>>,
    /// The one network that outbound traffic goes to.
    to: Option<Located<Words>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Entry {
    direction: Direction,
    access: Access,
    service: Service,
    network: IpNet,
}

/// What one entry can match. Each set of packets has only one spelling.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Service {
    Whole(Protocol),
    Ports(Protocol, u16, u16),
    /// An ICMP type, perhaps with a code.
    Message(Protocol, u8, Option<u8>),
}

impl Service {
    fn of(services: &Services, network: IpNet) -> Result<Self, &'static str> {
        let parts = services.by_protocol();
        let [(protocol, ports)] = parts.as_slice() else {
            return Err("an ACL rule has one protocol");
        };
        let [(first, last)] = *Vec::from_iter(ports.ranges()) else {
            return Err("an ACL rule has one range of ports, or one ICMP type");
        };
        let [message_type, code] = first.to_be_bytes();
        match *protocol {
            protocol if ports.is_all() => Ok(Self::Whole(protocol)),
            Protocol::TCP | Protocol::UDP => Ok(Self::Ports(*protocol, first, last)),
            protocol if !has_messages(protocol, network) => {
                Err("EC2 would ignore the ports or types, and match the whole protocol")
            }
            protocol if first == last => Ok(Self::Message(protocol, message_type, Some(code))),
            protocol if code == 0 && last - first == 255 => {
                Ok(Self::Message(protocol, message_type, None))
            }
            _ => Err("an ACL rule has one ICMP type, with one code or all"),
        }
    }

    fn traffic(self) -> Services {
        match self {
            Self::Whole(protocol) => Services::protocol(protocol),
            Self::Ports(protocol, first, last) => {
                Services::ports(protocol, &Ports::between(first, last))
            }
            Self::Message(protocol, kind, code) => Services::icmp(protocol, Some(kind), code),
        }
    }
}

fn is_ipv6(network: IpNet) -> bool {
    matches!(network, IpNet::V6(_))
}

/// Whether EC2 heeds an ICMP type and code.
fn has_messages(protocol: Protocol, network: IpNet) -> bool {
    protocol == Protocol::ICMP || (protocol == Protocol::ICMPV6 && is_ipv6(network))
}

impl Entry {
    fn parse(
        keys: &Located<RuleKeys>,
        direction: Direction,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (access, written) = Access::one_of(keys.allow.as_ref(), keys.deny.as_ref())
            .ok_or_else(|| keys.error("a rule takes exactly one of `allow` and `deny`"))?;
        let key = direction.preposition();
        let (Some(peer), None) = direction.far_and_near(&keys.from, &keys.to) else {
            return Err(keys.error(format!("an {direction} rule names its peer with `{key}`")));
        };
        let network: Network = match *Vec::from_iter(peer.split()) {
            [word] if Addresses::named(word).is_none() => {
                word.parse().map_err(|why: String| peer.error(why))?
            }
            _ => {
                let hint = "give each network a rule; all addresses are 0.0.0.0/0 and ::/0";
                return Err(peer.error("an ACL rule has one network").hint(hint));
            }
        };
        warnings.extend(network.warning());
        let network = network.net();
        let mut services = Services::parse(written).map_err(|why| written.error(why))?;
        if is_ipv6(network) && written.to_string().to_lowercase().contains("icmp") {
            services = services.for_ipv6();
        }
        let hint = "give each service that EC2 can match a rule and a number of its own";
        let service = Service::of(&services, network);
        Ok(Self {
            direction,
            access,
            service: service.map_err(|why| written.error(why).hint(hint))?,
            network,
        })
    }

    fn from_xml(item: &Element, direction: Direction) -> Option<Self> {
        let block = item.text_at("cidrBlock").or(item.text_at("ipv6CidrBlock"));
        let network = block?.parse::<IpNet>().ok()?.trunc();
        let protocol: Protocol = item.text_at("protocol")?.parse().ok()?;
        let port = |path, default| item.text_at(path).map_or(Ok(default), str::parse::<u16>);
        // -1 stands for all.
        let byte = |path| item.text_at(path)?.parse::<u8>().ok();
        let services = match protocol {
            Protocol::TCP | Protocol::UDP => {
                let (first, last) = (port("portRange/from", 0), port("portRange/to", u16::MAX));
                Services::ports(protocol, &Ports::between(first.ok()?, last.ok()?))
            }
            _ if has_messages(protocol, network) => {
                let (kind, code) = (byte("icmpTypeCode/type"), byte("icmpTypeCode/code"));
                Services::icmp(protocol, kind, code)
            }
            _ => Services::protocol(protocol),
        };
        let access = match item.text_at("ruleAction")?.to_ascii_lowercase().as_str() {
            "allow" => Access::Allow,
            "deny" => Access::Deny,
            _ => return None,
        };
        Some(Self {
            direction,
            access,
            service: Service::of(&services, network).ok()?,
            network,
        })
    }

    /// Adds its parameters to a call that creates or replaces an entry.
    pub fn onto(&self, query: Query) -> Query {
        let (Service::Whole(protocol)
        | Service::Ports(protocol, ..)
        | Service::Message(protocol, ..)) = self.service;
        let number = match protocol {
            Protocol::All => -1,
            Protocol::Number(number) => i16::from(number),
        };
        let block = match self.network {
            IpNet::V4(_) => "CidrBlock",
            IpNet::V6(_) => "Ipv6CidrBlock",
        };
        let query = (query.with("Protocol", number))
            .with("RuleAction", self.verb())
            .with(block, self.network);
        let (names, values): (_, [i32; 2]) = {
            let (ports, message) = (
                ["PortRange.From", "PortRange.To"],
                ["Icmp.Type", "Icmp.Code"],
            );
            match self.service {
                Service::Ports(_, first, last) => (ports, [first.into(), last.into()]),
                Service::Whole(Protocol::TCP | Protocol::UDP) => (ports, [0, u16::MAX.into()]),
                Service::Message(_, kind, code) => {
                    (message, [kind.into(), code.map_or(-1, i32::from)])
                }
                Service::Whole(protocol) if protocol.is_icmp() => (message, [-1, -1]),
                Service::Whole(_) => return query,
            }
        };
        query.with(names[0], values[0]).with(names[1], values[1])
    }

    fn verb(&self) -> &'static str {
        match self.access {
            Access::Allow => "allow",
            Access::Deny => "deny",
        }
    }

    fn service_word(&self) -> String {
        let word = self.service.traffic().to_string();
        match word.strip_prefix("icmp") {
            // Beside an IPv6 network `icmp` would read back as ICMPv6, so the protocol goes by its number.
            Some(rest) if is_ipv6(self.network) && !rest.starts_with("v6") => format!("1{rest}"),
            _ => word,
        }
    }

    pub fn view(&self, number: u32) -> Value {
        let (key, network) = (self.direction.preposition(), self.network.to_string());
        json!({"number": number, self.verb(): self.service_word(), key: network})
    }

    pub fn rule(&self, label: String) -> Rule {
        let (services, peers) = (self.service.traffic(), Addresses::from(self.network));
        Rule::new(label, self.direction, self.access, services, peers.into())
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, key) = (self.verb(), self.direction.preposition());
        write!(f, "{verb} {} {key} {}", self.service_word(), self.network)
    }
}

impl Numbered for Entry {
    const BEYOND: &[Access] = &[Access::Deny];

    fn meaning(&self) -> Layer {
        Layer::from_iter([(Fate::from(self.access), self.rule(String::new()))])
    }

    fn shares_quota(&self, other: &Self) -> bool {
        is_ipv6(self.network) == is_ipv6(other.network)
    }
}

pub(super) fn parse_list(
    written: &[Located<RuleKeys>],
    direction: Direction,
    warnings: &mut Vec<String>,
) -> Result<List<Entry>> {
    let mut list = List::new();
    let mut add = |keys: &Located<RuleKeys>| {
        let number = &keys.number;
        if !NUMBERS.contains(&number.value) {
            return Err(number.error("a rule's number goes from 1 to 32766"));
        }
        match list.insert(number.value, Entry::parse(keys, direction, warnings)?) {
            Some(_) => Err(number.error(format!(
                "two {direction} rules have the number {}",
                number.value
            ))),
            None => Ok(()),
        }
    };
    Error::all(written.iter().filter_map(|keys| add(keys).err()))?;
    Ok(list)
}

/// How many entries the address family with the most has.
pub(super) fn fullest(list: &List<Entry>) -> usize {
    let ipv6 = list.values().filter(|it| is_ipv6(it.network)).count();
    ipv6.max(list.len() - ipv6)
}

/// An ACL's entries, without the final denies.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Entries {
    inbound: List<Entry>,
    outbound: List<Entry>,
}

impl Entries {
    pub fn from_xml(acl: &Element) -> Result<Self> {
        let mut entries = Self::default();
        for item in acl.items("entrySet") {
            let unreadable = || {
                let (id, number) = (acl.string("networkAclId"), item.string("ruleNumber"));
                Error::failed(format!("rule {number} of {id} cannot be read"))
            };
            let number = (item.string("ruleNumber").parse()).map_err(|_| unreadable())?;
            let direction = match item.is_true("egress") {
                true => Direction::Outbound,
                false => Direction::Inbound,
            };
            if NUMBERS.contains(&number) {
                let entry = Entry::from_xml(item, direction).ok_or_else(unreadable)?;
                entries.of_mut(direction).insert(number, entry);
            }
        }
        Ok(entries)
    }

    pub fn of(&self, direction: Direction) -> &List<Entry> {
        match direction {
            Direction::Inbound => &self.inbound,
            Direction::Outbound => &self.outbound,
        }
    }

    pub fn of_mut(&mut self, direction: Direction) -> &mut List<Entry> {
        match direction {
            Direction::Inbound => &mut self.inbound,
            Direction::Outbound => &mut self.outbound,
        }
    }

    pub fn view(&self, direction: Direction) -> Value {
        let entries = self.of(direction).iter();
        entries.map(|(number, entry)| entry.view(*number)).collect()
    }

    pub fn ruleset(&self) -> Ruleset {
        let rule = |(number, entry): (&u32, &Entry)| {
            entry.rule(format!("{} rule {number}", entry.direction))
        };
        Ruleset::new(self.inbound.iter().chain(&self.outbound).map(rule))
    }
}
