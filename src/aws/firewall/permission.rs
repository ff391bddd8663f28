//! A rule as EC2 counts it: one direction, one protocol and port range, one peer.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;

use crate::firewall::{Direction, Ports, Protocol, Services};

/// The wildcard for a port, an ICMP type or an ICMP code.
pub(super) const ANY: i32 = -1;

/// A group's rules. The description is in the value, since it is no part of a rule's identity.
pub(super) type Rules = BTreeMap<Permission, Detail>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Permission {
    pub direction: Direction,
    pub service: Service,
    pub peer: Peer,
}

/// For ICMP, `from` is the type and `to` the code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Service {
    pub protocol: Protocol,
    pub from: i32,
    pub to: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Peer {
    /// Without host bits.
    Network(IpNet),
    PrefixList(String),
    /// By its id alone: EC2 drops the owner from a rule whose peer is deleted.
    Group(String),
    /// A group that has no id yet, or whose id is not known offline.
    Named(String),
}

#[derive(Debug, Clone, Default)]
pub(super) struct Detail {
    /// Empty for none.
    pub description: String,
    /// The account of a peer that may belong to another.
    pub owner: Option<String>,
    /// A network as EC2 holds it. An old rule may have host bits, and is revoked only by that very text.
    pub spellings: Vec<String>,
    /// Where the files ask for the rule.
    pub line: Option<u32>,
}

impl Service {
    pub fn whole(protocol: Protocol) -> Self {
        Self::new(protocol, ANY, ANY)
    }

    /// Gives what EC2 would store: it ignores the ports of all protocols but four.
    pub fn new(protocol: Protocol, from: i32, to: i32) -> Self {
        let (from, to) = match protocol {
            Protocol::TCP | Protocol::UDP if from == ANY => (0, u16::MAX.into()),
            Protocol::TCP | Protocol::UDP => (from, to),
            _ if protocol.is_icmp() && from != ANY => (from, to),
            _ => (ANY, ANY),
        };
        Self { protocol, from, to }
    }

    pub fn has_ports(self) -> bool {
        matches!(self.protocol, Protocol::TCP | Protocol::UDP)
    }

    /// EC2 knows four protocols by name.
    pub fn wire_protocol(self) -> String {
        match self.protocol {
            Protocol::All => ANY.to_string(),
            protocol if self.has_ports() || protocol.is_icmp() => protocol.to_string(),
            Protocol::Number(number) => number.to_string(),
        }
    }

    pub fn traffic(self) -> Services {
        if self.has_ports() {
            let port = |port: i32| port.clamp(0, u16::MAX.into()) as u16;
            let ports = Ports::between(port(self.from), port(self.to));
            return Services::ports(self.protocol, &ports);
        }
        let byte = |number: i32| u8::try_from(number).ok();
        Services::icmp(self.protocol, byte(self.from), byte(self.to))
    }
}

impl Peer {
    pub fn group_id(&self) -> Option<&str> {
        match self {
            Self::Group(id) => Some(id),
            _ => None,
        }
    }
}

impl Permission {
    /// The outbound rule that EC2 gives a new group, for the family of `network`.
    pub fn all_outbound(network: IpNet) -> Self {
        Self {
            direction: Direction::Outbound,
            service: Service::whole(Protocol::All),
            peer: Peer::Network(network),
        }
    }

    pub fn is_all_outbound(&self) -> bool {
        matches!(self.peer, Peer::Network(network)
            if network.prefix_len() == 0 && *self == Self::all_outbound(network))
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.traffic().fmt(f)
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) => network.fmt(f),
            Self::PrefixList(name) | Self::Group(name) | Self::Named(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preposition = self.direction.preposition();
        write!(f, "{} {preposition} {}", self.service, self.peer)
    }
}
