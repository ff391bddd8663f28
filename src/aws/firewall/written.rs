//! The rules of a document, multiplied out to one for each port range and peer.

use super::keys::RuleKeys;
use super::permission::{ANY, Peer, Permission, Service};
use super::text::{check_name, check_rule_description, check_text, parse_id};
use crate::error::{Error, Place, Result};
use crate::firewall::{Addresses, Direction, Network, Ports, Protocol};
use crate::load::Located;

/// AWS grants at most 1,000 for each address family.
const MOST_RULES: usize = 2000;

#[derive(Debug, Clone)]
pub(super) struct Written {
    pub direction: Direction,
    pub service: Service,
    pub peer: Reference,
    pub description: Option<String>,
    pub place: Place,
}

/// A peer as the user named it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reference {
    /// With the account that owns it, if one is written.
    Known(Peer, Option<String>),
    Own,
    /// With the description to create it with, if it may be created.
    Name(String, Option<String>),
    Balancer(String),
}

pub(super) fn parse_list(
    rules: &[Located<RuleKeys>],
    direction: Direction,
    warnings: &mut Vec<String>,
) -> Result<Vec<Written>> {
    let (mut written, mut errors) = (Vec::new(), Vec::new());
    for rule in rules {
        let mut said = Vec::new();
        let services = services(rule, &mut said).map_err(|error| error.at(&rule.place));
        let (services, peers) = match (services, peers(rule, direction, &mut said)) {
            (Ok(services), Ok(peers)) => (services, peers),
            (services, peers) => {
                errors.extend(services.err().into_iter().chain(peers.err()));
                continue;
            }
        };
        if written.len() + services.len().saturating_mul(peers.len()) > MOST_RULES {
            let message = format!("ports times peers come to more than {MOST_RULES} rules here");
            errors.push(rule.error(message).hint("use port ranges or a prefix list"));
            break;
        }
        let is_ipv6 = |peer: &Reference| peer.network().is_some_and(|net| net.addr().is_ipv6());
        let is_icmp = |service: &Service| service.protocol == Protocol::ICMP;
        if services.iter().any(is_icmp) && peers.iter().any(is_ipv6) {
            said.push(
                "`icmp` matches nothing over IPv6; write `proto: icmpv6` for those peers".into(),
            );
        }
        warnings.extend(said.iter().map(|text| format!("{}: {text}", rule.place)));
        for service in services {
            written.extend(peers.iter().map(|peer| Written {
                direction,
                service,
                peer: peer.clone(),
                description: rule.rule_desc.as_ref().map(|text| text.value.clone()),
                place: rule.place.clone(),
            }));
        }
    }
    Error::all(errors).map(|()| written)
}

impl Written {
    pub fn permission(&self, peer: Peer) -> Permission {
        Permission {
            direction: self.direction,
            service: self.service,
            peer,
        }
    }
}

impl Reference {
    fn network(&self) -> Option<ipnet::IpNet> {
        match self {
            Self::Known(Peer::Network(network), _) => Some(*network),
            _ => None,
        }
    }
}

fn services(rule: &RuleKeys, warnings: &mut Vec<String>) -> Result<Vec<Service>> {
    let protocol = match &rule.proto {
        Some(proto) => proto.parse().map_err(|why: String| proto.error(why))?,
        None => Protocol::TCP,
    };
    let pair = (rule.from_port, rule.to_port);
    let message = (rule.icmp_type, rule.icmp_code);
    let none = (None, None);
    let given = [rule.ports.is_some(), pair != none, message != none];
    if given.iter().filter(|given| **given).count() > 1 {
        return Err(Error::input(
            "a rule takes only one of `ports`, `from_port` with `to_port`, and `icmp_type`",
        ));
    }
    if message != none && !protocol.is_icmp() {
        return Err(Error::input(format!("{protocol} has no ICMP type or code"))
            .hint("add `proto: icmp` or `proto: icmpv6`"));
    }
    let ports: Option<Vec<&str>> =
        (rule.ports.as_ref()).map(|ports| ports.iter().flat_map(|word| word.split(',')).collect());
    let is_every =
        |word: &&str| word.trim() == "-1" || Ports::parse_range(word) == Ok((0, u16::MAX));
    let some_ports = ports
        .as_ref()
        .is_some_and(|ports| !ports.iter().all(is_every));
    match protocol {
        Protocol::TCP | Protocol::UDP => ranges(protocol, ports, pair),
        _ if protocol.is_icmp() && some_ports => {
            Err(Error::input(format!("{protocol} has no ports"))
                .hint("write `icmp_type`, and `icmp_code` if you need it"))
        }
        _ if protocol.is_icmp() => Ok(vec![icmp(
            protocol,
            message.0.or(pair.0),
            message.1.or(pair.1),
        )?]),
        _ => {
            // Terraform has its users write 0 and 0 for "no ports".
            if some_ports || !matches!(pair, (None | Some(ANY | 0), None | Some(ANY | 0 | 65535))) {
                warnings.push(format!(
                    "EC2 ignores the ports of protocol {protocol}, so every port is open"
                ));
            }
            Ok(vec![Service::whole(protocol)])
        }
    }
}

fn ranges(
    protocol: Protocol,
    ports: Option<Vec<&str>>,
    pair: (Option<i32>, Option<i32>),
) -> Result<Vec<Service>> {
    let every = "for every port, write `ports: all`";
    let mut services = match (ports, pair) {
        (Some(words), _) if !words.is_empty() => Error::gather(words.into_iter().map(|word| {
            let (first, last) = Ports::parse_range(word).map_err(Error::input)?;
            Ok(Service::new(protocol, first.into(), last.into()))
        }))?,
        (_, (Some(from), Some(to))) => {
            if let Some(bad) = [from, to].iter().find(|port| !(0..=65535).contains(*port)) {
                let message = format!("{bad} is not a port; they go from 0 to 65535");
                return Err(Error::input(message).hint(every));
            }
            vec![Service::new(protocol, from.min(to), from.max(to))]
        }
        (_, (None, None)) => {
            return Err(Error::input(format!("a {protocol} rule must name its ports")).hint(every));
        }
        _ => {
            return Err(Error::input("`from_port` and `to_port` go together")
                .hint("for one port, write `ports`"));
        }
    };
    services.sort();
    services.dedup();
    Ok(services)
}

/// A type and a code are no range: 15 and -1 is valid.
fn icmp(protocol: Protocol, kind: Option<i32>, code: Option<i32>) -> Result<Service> {
    let (kind, code) = (kind.unwrap_or(ANY), code.unwrap_or(ANY));
    if let Some(bad) = [kind, code]
        .iter()
        .find(|number| !(ANY..=255).contains(*number))
    {
        return Err(Error::input(format!("{bad} is not an ICMP type or code"))
            .hint("they go from 0 to 255, and -1 stands for all"));
    }
    if kind == ANY && code != ANY {
        return Err(Error::input("an ICMP code needs a type").hint("add `icmp_type`"));
    }
    Ok(Service::new(protocol, kind, code))
}

fn peers(
    rule: &Located<RuleKeys>,
    direction: Direction,
    warnings: &mut Vec<String>,
) -> Result<Vec<Reference>> {
    let mut peers = Vec::new();
    for value in rule.cidr_ip.iter().chain(rule.cidr_ipv6.iter()) {
        let networks = value.split(',').map(|word| network(word, warnings));
        peers.extend(networks.map(|peer| peer.map_err(|error| error.at(&value.place))));
    }
    peers.extend(rule.ip_prefix.iter().map(prefix_list));
    peers.extend(rule.group_id.iter().map(group_id));
    peers.extend((rule.group_name.iter()).map(|name| group_name(name, rule.group_desc.as_ref())));
    peers.extend(rule.load_balancer.iter().map(|name| match name.trim() {
        "" => Err(name.error("`load_balancer` is empty")),
        name => Ok(Reference::Balancer(name.to_owned())),
    }));
    peers.extend(rule.own.then_some(Ok(Reference::Own)));
    let mut peers = Error::gather(peers)?;
    if peers.is_empty() {
        let end = match direction {
            Direction::Inbound => "source",
            Direction::Outbound => "destination",
        };
        return Err(rule.error(format!("this rule names no {end}")).hint(
            "add `cidr_ip`, `cidr_ipv6`, `ip_prefix`, `group_name`, `group_id`, `load_balancer` or `self`; \
             the world is `cidr_ip: 0.0.0.0/0`",
        ));
    }
    if let Some(text) = &rule.rule_desc {
        let for_networks = peers.iter().all(|peer| peer.network().is_some());
        check_rule_description(text, for_networks).map_err(|why| text.error(why))?;
    }
    peers.sort();
    peers.dedup();
    Ok(peers)
}

fn network(word: &str, warnings: &mut Vec<String>) -> Result<Reference> {
    let network: Network = word
        .parse()
        .map_err(|why: String| match Addresses::named(word) {
            Some(_) => Error::input(why).hint("the world is 0.0.0.0/0 and ::/0"),
            None => Error::input(why),
        })?;
    warnings.extend(network.warning());
    Ok(Reference::Known(Peer::Network(network.net()), None))
}

fn prefix_list(written: &Located<String>) -> Result<Reference> {
    let id = parse_id("pl-", written).ok_or_else(|| {
        written.error(format!(
            "`{}` is not the id of a prefix list, such as pl-63a5400b",
            written.value
        ))
    })?;
    Ok(Reference::Known(Peer::PrefixList(id), None))
}

/// `sg-…`, `ACCOUNT/sg-…` or `ACCOUNT/sg-…/NAME`, where the name is only a reminder.
fn group_id(written: &Located<String>) -> Result<Reference> {
    let mut parts = written.trim().splitn(3, '/');
    let (owner, id) = match (parts.next().unwrap_or_default(), parts.next()) {
        (owner, Some(id)) => (Some(owner), id),
        (id, None) => (None, id),
    };
    let is_account = |owner: &str| {
        (owner.len() == 12 && owner.bytes().all(|b| b.is_ascii_digit())) || owner == "amazon-elb"
    };
    match parse_id("sg-", id) {
        Some(id) if owner.is_none_or(is_account) => {
            Ok(Reference::Known(Peer::Group(id), owner.map(str::to_owned)))
        }
        _ => Err(written
            .error(format!(
                "`{}` is not the id of a security group",
                written.value
            ))
            .hint("write sg-… or ACCOUNT/sg-… with all 12 digits; a name goes in `group_name`")),
    }
}

fn group_name(name: &Located<String>, description: Option<&Located<String>>) -> Result<Reference> {
    if parse_id("sg-", name).is_some() {
        return group_id(name);
    }
    if name.trim().is_empty() {
        return Err(name.error("`group_name` is empty"));
    }
    let description = description.filter(|text| !text.trim().is_empty());
    if let Some(text) = description {
        check_name(name).map_err(|why| name.error(why))?;
        check_text(text).map_err(|why| text.error(why))?;
    }
    let description = description.map(|text| text.value.clone());
    Ok(Reference::Name(name.trim_end().to_owned(), description))
}
