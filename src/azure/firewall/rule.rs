//! One security rule: as ARM spells it, as users write it, and what it does to traffic.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::{network_resource, resource_group};
use crate::azure::id::Id;
use crate::firewall::spelling::{nsg_heading, nsg_ports, nsg_protocol};
use crate::firewall::{
    self, Access, Addresses, Direction, Network, Peers, Ports, Protocol, Ruleset, Services, Symbol,
    SymbolKind, Words,
};
use crate::http::json::items;

pub const APPLICATION_GROUPS: &str = "applicationSecurityGroups";
pub const VIRTUAL_NETWORK: &str = "VirtualNetwork";
pub const LOAD_BALANCER: &str = "AzureLoadBalancer";

/// Text that keeps its letter case and compares without it, as ARM's names, ids and tags do.
#[derive(Debug, Clone)]
pub struct Caseless(pub String);

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        crate::azure::spelling::same_but_case(&self.0, &other.0)
    }
}

/// Two rules are equal when they mean the same.
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub name: Caseless,
    pub priority: u16,
    pub direction: Direction,
    pub access: Access,
    pub protocol: Protocol,
    pub description: String,
    pub source: End,
    pub destination: End,
}

#[derive(Debug, Clone, PartialEq)]
pub struct End {
    pub machines: Machines,
    pub ports: Ports,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Machines {
    Any,
    /// In order, and none inside another.
    Networks(Vec<IpNet>),
    Tag(Caseless),
    /// Ids of application security groups, in order.
    Groups(Vec<Caseless>),
}

impl Machines {
    /// ARM refuses a list whose prefixes overlap, so those inside another are dropped.
    pub fn networks(networks: impl IntoIterator<Item = IpNet>) -> Self {
        let mut networks: Vec<IpNet> = networks.into_iter().collect();
        networks.sort_by_key(|net| (net.network(), net.prefix_len()));
        networks.dedup_by(|next, kept| kept.contains(&*next));
        Self::Networks(networks)
    }

    pub fn groups(ids: impl IntoIterator<Item = String>) -> Self {
        let mut ids: Vec<Caseless> = ids.into_iter().map(Caseless).collect();
        ids.sort_by_cached_key(|id| id.0.to_lowercase());
        ids.dedup();
        Self::Groups(ids)
    }

    pub fn as_networks(&self) -> &[IpNet] {
        match self {
            Self::Networks(networks) => networks,
            _ => &[],
        }
    }

    /// What stands in the prefix field or fields.
    fn prefixes(&self) -> Vec<String> {
        match self {
            Self::Any => vec!["*".to_owned()],
            Self::Networks(networks) => networks.iter().map(ToString::to_string).collect(),
            Self::Tag(tag) => vec![tag.0.clone()],
            Self::Groups(_) => Vec::new(),
        }
    }

    /// `group` gives the symbol for the id of an application security group.
    pub fn peers_by(&self, group: impl Fn(&str) -> Symbol) -> Peers {
        let symbol = |kind, name: &str| Peers::from(Symbol::new(kind, name));
        match self {
            Self::Any => Peers::any(),
            Self::Networks(networks) => Addresses::from_iter(networks.iter().copied()).into(),
            Self::Groups(ids) => Peers::members(ids.iter().map(|id| group(&id.0))),
            Self::Tag(tag) => match tag.0.to_ascii_lowercase().as_str() {
                "internet" => Addresses::internet().into(),
                "virtualnetwork" => symbol(SymbolKind::Network, VIRTUAL_NETWORK),
                "azureloadbalancer" => symbol(SymbolKind::Probe, LOAD_BALANCER),
                // These stand for addresses on the host itself, which need not be public.
                host if host.starts_with("azureplatform") => symbol(SymbolKind::List, &tag.0),
                _ => symbol(SymbolKind::Service, &tag.0),
            },
        }
    }
}

/// An application security group by its name where it is beside the NSG, and otherwise by its id.
fn group_name<'a>(nsg: &Id, id: &'a str) -> &'a str {
    let home = format!("{}/", resource_group(nsg).key());
    match id.rsplit_once('/') {
        Some((_, name)) if id.to_lowercase().starts_with(&home) => name,
        _ => id,
    }
}

fn group_symbol(nsg: &Id, id: &str) -> Symbol {
    Symbol::new(SymbolKind::Group, &format!("asg:{}", group_name(nsg, id)))
}

/// Refuses what an NSG cannot name.
pub fn protocol(text: &str) -> Result<Protocol, String> {
    let known = |protocol: &Protocol| nsg_protocol(*protocol).is_some();
    text.parse().ok().filter(known).ok_or_else(|| {
        format!("an NSG rule's protocol is Tcp, Udp, Icmp, Esp, Ah or *, not {text:?}")
    })
}

impl End {
    /// `side` is `source` or `destination`.
    fn read(properties: &Value, side: &str) -> Result<Self, String> {
        let list = |field: &str| items(&properties[format!("{side}{field}")]);
        let folded = |one: &str, many: &str| -> Vec<&str> {
            let values = list(many).chain([&properties[format!("{side}{one}")]]);
            let texts = values.filter_map(Value::as_str);
            texts.filter(|text| !text.is_empty()).collect()
        };
        let groups = list("ApplicationSecurityGroups").filter_map(|group| group["id"].as_str());
        let groups: Vec<String> = groups.map(str::to_owned).collect();
        let prefixes = folded("AddressPrefix", "AddressPrefixes");
        let networks = prefixes.iter().map(|text| text.parse().map(Network::net));
        let machines = match (prefixes.as_slice(), networks.collect::<Result<Vec<_>, _>>()) {
            ([], _) if !groups.is_empty() => Machines::groups(groups),
            ([], _) => return Err(format!("it has no {side}")),
            (["*"], _) => Machines::Any,
            (_, Ok(networks)) => Machines::networks(networks),
            ([tag], Err(_)) => Machines::Tag(Caseless((*tag).to_owned())),
            (_, Err(reason)) => return Err(reason),
        };
        let ports = Ports::parse(folded("PortRange", "PortRanges"))?;
        Ok(Self { machines, ports })
    }

    /// One value goes in the singular field, since `*` and tags are refused in the plural.
    fn send(&self, side: &str, properties: &mut Map<String, Value>) {
        for (one, many, words) in [
            ("PortRange", "PortRanges", nsg_ports(&self.ports)),
            ("AddressPrefix", "AddressPrefixes", self.machines.prefixes()),
        ] {
            match words.as_slice() {
                [] => None,
                [word] => properties.insert(format!("{side}{one}"), word.as_str().into()),
                _ => properties.insert(format!("{side}{many}"), words.into()),
            };
        }
        if let Machines::Groups(ids) = &self.machines {
            let references = ids.iter().map(|id| json!({"id": id.0})).collect();
            properties.insert(format!("{side}ApplicationSecurityGroups"), references);
        }
    }

    fn show(&self, side: &str, always: bool, nsg: &Id, shown: &mut Map<String, Value>) {
        let mut set = |key: &str, words: Words| shown.insert(format!("{side}_{key}"), json!(words));
        match &self.machines {
            Machines::Any if !always => None,
            Machines::Groups(ids) => set(
                "application_security_groups",
                ids.iter().map(|id| group_name(nsg, &id.0)).collect(),
            ),
            machines => set("address_prefix", Words(machines.prefixes())),
        };
        if !self.ports.is_all() {
            set("port_range", Words(self.ports.words()));
        }
    }
}

impl Rule {
    /// The ids of the application security groups that it names.
    pub fn application_groups(&self) -> impl Iterator<Item = &str> {
        let ids = [&self.source, &self.destination].map(|end| match &end.machines {
            Machines::Groups(ids) => ids.as_slice(),
            _ => &[],
        });
        ids.into_iter().flatten().map(|id| id.0.as_str())
    }

    /// An item of a live `securityRules`.
    pub fn read(item: &Value) -> Result<Self, String> {
        let properties = &item["properties"];
        let text = |field: &str| properties[field].as_str().unwrap_or_default();
        let unknown = |field: &str| format!("its {field} is {}", properties[field]);
        let priority = properties["priority"].as_u64();
        Ok(Self {
            name: Caseless(item["name"].as_str().unwrap_or_default().to_owned()),
            priority: (priority.and_then(|priority| priority.try_into().ok()))
                .ok_or_else(|| unknown("priority"))?,
            direction: match text("direction").to_ascii_lowercase().as_str() {
                "inbound" => Direction::Inbound,
                "outbound" => Direction::Outbound,
                _ => return Err(unknown("direction")),
            },
            access: match text("access").to_ascii_lowercase().as_str() {
                "allow" => Access::Allow,
                "deny" => Access::Deny,
                _ => return Err(unknown("access")),
            },
            protocol: protocol(text("protocol"))?,
            description: text("description").to_owned(),
            source: End::read(properties, "source")?,
            destination: End::read(properties, "destination")?,
        })
    }

    fn heading(&self) -> Map<String, Value> {
        nsg_heading(
            self.priority.into(),
            self.direction,
            self.access,
            self.protocol,
        )
    }

    /// The whole rule as an item of `securityRules`.
    pub fn send(&self) -> Value {
        let mut properties = self.heading();
        self.source.send("source", &mut properties);
        self.destination.send("destination", &mut properties);
        if !self.description.is_empty() {
            properties.insert("description".into(), self.description.as_str().into());
        }
        json!({"name": self.name.0, "properties": properties})
    }

    /// As a document would write it. The far end is named even where it is everyone.
    pub fn show(&self, nsg: &Id) -> Value {
        let mut shown = Map::from_iter([("name".to_owned(), self.name.0.as_str().into())]);
        shown.extend(self.heading());
        let inbound = self.direction == Direction::Inbound;
        self.source.show("source", inbound, nsg, &mut shown);
        self.destination
            .show("destination", !inbound, nsg, &mut shown);
        if !self.description.is_empty() {
            shown.insert("description".into(), self.description.as_str().into());
        }
        shown.into()
    }

    pub fn names_ports(&self) -> bool {
        !(self.source.ports.is_all() && self.destination.ports.is_all())
    }

    /// Its id as a resource, in lower case.
    pub fn key(&self, nsg: &Id) -> String {
        format!("{}/securityrules/{}", nsg.key(), self.name.0.to_lowercase())
    }

    pub fn label(&self) -> String {
        format!("rule {} (priority {})", self.name.0, self.priority)
    }

    /// One rule of the model, or two for `Icmp`, which means ICMPv6 where the peer is IPv6.
    pub fn model_by(&self, peers_of: impl Fn(&Machines) -> Peers) -> Vec<firewall::Rule> {
        let (far, near) = self.direction.far_and_near(&self.source, &self.destination);
        let protocols = match self.protocol {
            Protocol::All if self.names_ports() => vec![Protocol::TCP, Protocol::UDP],
            protocol => vec![protocol],
        };
        let with_ports = |protocol: &Protocol| Services::ports(*protocol, &self.destination.ports);
        let services = protocols.iter().map(with_ports).collect();
        let peers = peers_of(&far.machines);
        let mut rule =
            firewall::Rule::new(self.label(), self.direction, self.access, services, peers);
        if protocols.iter().all(|protocol| protocol.has_ports()) {
            rule.source_ports = self.source.ports.clone();
        }
        // The machines behind an NSG are all in the virtual network.
        if near.machines != Machines::Tag(Caseless(VIRTUAL_NETWORK.into())) {
            rule.targets = peers_of(&near.machines);
        }
        if self.protocol != Protocol::ICMP {
            return vec![rule];
        }
        let ipv6 = firewall::Rule {
            services: Services::protocol(Protocol::ICMPV6),
            peers: rule.peers.without(&Addresses::any().ipv4()),
            ..rule.clone()
        };
        rule.peers = rule.peers.without(&Addresses::any().ipv6());
        vec![rule, ipv6]
    }
}

/// The rules that end every group.
pub fn defaults(internet: Peers) -> [firewall::Rule; 6] {
    use Access::{Allow, Deny};
    use Direction::{Inbound, Outbound};
    let network = || Peers::from(Symbol::new(SymbolKind::Network, VIRTUAL_NETWORK));
    let probe = Peers::from(Symbol::new(SymbolKind::Probe, LOAD_BALANCER));
    let defaults = [
        ("AllowVnetInBound", Inbound, Allow, network()),
        ("AllowAzureLoadBalancerInBound", Inbound, Allow, probe),
        ("DenyAllInBound", Inbound, Deny, Peers::any()),
        ("AllowVnetOutBound", Outbound, Allow, network()),
        ("AllowInternetOutBound", Outbound, Allow, internet),
        ("DenyAllOutBound", Outbound, Deny, Peers::any()),
    ];
    defaults.map(|(name, direction, access, peers)| firewall::Rule {
        peers,
        ..firewall::Rule::fallback(&format!("the default rule {name}"), direction, access)
    })
}

/// These rules, in any order, above Azure's default ones.
pub fn ruleset(nsg: &Id, rules: &[Rule]) -> Ruleset {
    let mut rules: Vec<&Rule> = rules.iter().collect();
    rules.sort_by_key(|rule| rule.priority);
    let peers = |machines: &Machines| machines.peers_by(|id| group_symbol(nsg, id));
    let defaults = defaults(Addresses::internet().into());
    let own = network_resource(nsg, APPLICATION_GROUPS, nsg.name());
    let own = group_symbol(nsg, &own.map(|id| id.to_string()).unwrap_or_default());
    let written = rules.iter().flat_map(|rule| rule.model_by(peers));
    Ruleset::new(written.chain(defaults)).with_alias("self", own)
}

/// Warnings where the rules pass a published limit. Those get raised, so Azure has the last word.
pub fn over_limits(rules: &[Rule]) -> Vec<String> {
    let groups = rules.iter().flat_map(Rule::application_groups);
    let groups: BTreeSet<String> = groups.map(str::to_lowercase).collect();
    let count = |end: &End| end.machines.as_networks().len();
    let sources = rules.iter().map(|rule| count(&rule.source)).sum();
    let destinations = rules.iter().map(|rule| count(&rule.destination)).sum();
    let counts = [
        (rules.len(), 1000, "rules"),
        (sources, 4000, "source prefixes"),
        (destinations, 4000, "destination prefixes"),
        (groups.len(), 100, "application security groups"),
    ];
    let over = counts.into_iter().filter(|(count, limit, _)| count > limit);
    over.map(|(count, limit, what)| {
        format!("{count} {what} are more than Azure's usual limit of {limit}")
    })
    .collect()
}
