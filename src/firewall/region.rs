//! A box of packets: some services and source ports, between some peers and some targets.

use super::{Addresses, Direction, Peers, Ports, Rule, Services, Symbol, SymbolKind};

/// Where the members of a group are taken to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// At private addresses, which is how users think of them.
    Usual,
    /// Also at public ones, as IPv6 members are. Safety checks assume this.
    Anywhere,
}

/// The machines at one end that have one of `addresses` and are in all of `memberships`, and in nothing else.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side {
    pub memberships: Vec<Symbol>,
    pub addresses: Addresses,
    /// `addresses` before other rules cut holes in it. Reports about the members of a group show this.
    pub stated: Addresses,
}

impl Side {
    pub fn at(addresses: Addresses) -> Self {
        Self {
            memberships: Vec::new(),
            stated: addresses.clone(),
            addresses,
        }
    }

    /// One side for the addresses of `peers`, and one for each of its symbols.
    pub fn each(peers: &Peers, placement: Placement) -> Vec<Self> {
        Self::at(Addresses::any()).matches(peers, placement)
    }

    fn within(&self, addresses: &Addresses) -> Self {
        Self {
            memberships: self.memberships.clone(),
            addresses: self.addresses.intersection(addresses),
            stated: self.stated.intersection(addresses),
        }
    }

    fn is_in(&self, symbol: &Symbol) -> bool {
        self.memberships.iter().any(|held| held.implies(symbol))
    }

    fn joining(&self, symbol: &Symbol, placement: Placement) -> Option<Self> {
        if self.is_in(symbol) || self.memberships.iter().any(|held| held.excludes(symbol)) {
            return None;
        }
        let mut side = self.clone();
        side.memberships.retain(|held| !symbol.implies(held));
        side.memberships.push(symbol.clone());
        side.memberships.sort();
        if placement == Placement::Usual || symbol.kind() == SymbolKind::Probe {
            side.addresses = side.addresses.intersection(&symbol.extent());
        }
        Some(side)
    }

    /// The part of this side that already matches `peers`, and the parts that would with one more membership.
    fn matches(&self, peers: &Peers, placement: Placement) -> Vec<Self> {
        let mut ways = vec![self.within(peers.matching(&self.memberships))];
        if !peers.symbols.iter().any(|symbol| self.is_in(symbol)) {
            let joined =
                (peers.symbols.iter()).filter_map(|symbol| self.joining(symbol, placement));
            ways.extend(joined.map(|side| side.within(&peers.scope)));
        }
        ways.retain(|side| !side.addresses.is_empty());
        ways
    }

    /// Whether every machine of `other` is also in this side.
    pub fn covers(&self, other: &Self) -> bool {
        self.addresses.covers(&other.addresses)
            && self.memberships.iter().all(|symbol| other.is_in(symbol))
    }

    pub fn names(&self) -> String {
        let names: Vec<&str> = self.memberships.iter().map(Symbol::name).collect();
        names.join(" and ")
    }

    fn example(&self) -> String {
        let address = self.addresses.example();
        let address = address.map_or(String::new(), |address| address.to_string());
        match self.memberships.as_slice() {
            [] => address,
            [only] if only.kind() == SymbolKind::Probe => self.names(),
            _ => format!("{address} in {}", self.names()),
        }
    }
}

/// The order of the fields is the order in which reports list regions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    pub services: Services,
    pub peer: Side,
    pub target: Side,
    pub source_ports: Ports,
}

impl Region {
    /// Every pairing of a peer and a target.
    pub fn between(
        services: &Services,
        source_ports: &Ports,
        peers: &[Side],
        targets: &[Side],
    ) -> Vec<Self> {
        let pairs = peers.iter().flat_map(|peer| {
            targets.iter().map(move |target| Self {
                services: services.clone(),
                source_ports: source_ports.clone(),
                peer: peer.clone(),
                target: target.clone(),
            })
        });
        pairs.filter(Self::is_possible).collect()
    }

    /// What a rule matches, with as few memberships as it takes.
    pub fn of(rule: &Rule, placement: Placement) -> Vec<Self> {
        Self::between(
            &rule.services,
            &rule.source_ports,
            &Side::each(&rule.peers, placement),
            &Side::each(&rule.targets, placement),
        )
    }

    /// Both ends of a packet are of one address family.
    fn is_possible(&self) -> bool {
        let (peer, target) = (&self.peer.addresses, &self.target.addresses);
        (peer.has_ipv4() && target.has_ipv4()) || (peer.has_ipv6() && target.has_ipv6())
    }

    fn bounds_of<'a>(&self, rule: &'a Rule) -> Bounds<'a> {
        Bounds {
            services: &rule.services,
            source_ports: &rule.source_ports,
            peers: rule.peers.matching(&self.peer.memberships),
            targets: rule.targets.matching(&self.target.memberships),
        }
    }

    fn overlaps(&self, bounds: &Bounds<'_>) -> bool {
        self.services.overlaps(bounds.services)
            && self.peer.addresses.overlaps(bounds.peers)
            && self.target.addresses.overlaps(bounds.targets)
            && self.source_ports.0.overlaps(&bounds.source_ports.0)
    }

    pub fn is_inside(&self, rule: &Rule) -> bool {
        let bounds = self.bounds_of(rule);
        bounds.services.covers(&self.services)
            && bounds.peers.covers(&self.peer.addresses)
            && bounds.targets.covers(&self.target.addresses)
            && bounds.source_ports.0.covers(&self.source_ports.0)
    }

    /// The part that the rule matches.
    pub fn matched_by(&self, rule: &Rule) -> Option<Self> {
        let bounds = self.bounds_of(rule);
        if !self.overlaps(&bounds) {
            return None;
        }
        let part = Self {
            services: self.services.intersection(bounds.services),
            source_ports: Ports(self.source_ports.0.intersection(&bounds.source_ports.0)),
            peer: self.peer.within(bounds.peers),
            target: self.target.within(bounds.targets),
        };
        Some(part).filter(Self::is_possible)
    }

    /// The parts that the rule would match if their machines had further memberships.
    pub fn matched_by_joining(&self, rule: &Rule, placement: Placement) -> Vec<Self> {
        let peers_meet =
            !rule.peers.symbols.is_empty() || self.peer.addresses.overlaps(&rule.peers.addresses);
        if !peers_meet
            || !self.services.overlaps(&rule.services)
            || !self.source_ports.0.overlaps(&rule.source_ports.0)
        {
            return Vec::new();
        }
        let mut parts = Self::between(
            &self.services.intersection(&rule.services),
            &Ports(self.source_ports.0.intersection(&rule.source_ports.0)),
            &self.peer.matches(&rule.peers, placement),
            &self.target.matches(&rule.targets, placement),
        );
        parts.retain(|part| {
            part.peer.memberships != self.peer.memberships
                || part.target.memberships != self.target.memberships
        });
        parts
    }

    /// Whether every packet of `other` is also in this region.
    pub fn covers(&self, other: &Self) -> bool {
        self.services.covers(&other.services)
            && self.peer.covers(&other.peer)
            && self.target.covers(&other.target)
            && self.source_ports.0.covers(&other.source_ports.0)
    }

    /// Takes what the rule matches out of regions that all have the same memberships.
    pub fn remove_matches(regions: &mut Vec<Self>, rule: &Rule) {
        if let Some(first) = regions.first() {
            let bounds = first.bounds_of(rule);
            Self::remove(regions, &bounds);
        }
    }

    /// Takes the packets of `other` out of the regions, whatever their memberships.
    pub fn remove_region(regions: &mut Vec<Self>, other: &Self) {
        let bounds = Bounds {
            services: &other.services,
            source_ports: &other.source_ports,
            peers: &other.peer.addresses,
            targets: &other.target.addresses,
        };
        Self::remove(regions, &bounds);
    }

    fn remove(regions: &mut Vec<Self>, bounds: &Bounds<'_>) {
        if !regions.iter().any(|region| region.overlaps(bounds)) {
            return;
        }
        for region in std::mem::take(regions) {
            if region.overlaps(bounds) {
                region.cut(bounds, regions);
            } else {
                regions.push(region);
            }
        }
    }

    /// Peels off what lies outside the bounds, one axis at a time. Peers go first because prefixes
    /// nest or keep apart, which leaves fewer pieces than port ranges do. Services go before source
    /// ports so that a protocol without ports is never split by port.
    fn cut(mut self, bounds: &Bounds<'_>, pieces: &mut Vec<Self>) {
        let mut keep = |piece: Self| pieces.extend(Some(piece).filter(Self::is_possible));
        if !bounds.peers.covers(&self.peer.addresses) {
            let mut piece = self.clone();
            piece.peer.addresses = self.peer.addresses.minus(bounds.peers);
            self.peer.addresses = self.peer.addresses.intersection(bounds.peers);
            keep(piece);
        }
        if !bounds.services.covers(&self.services) {
            let mut piece = self.clone();
            piece.services = self.services.minus(bounds.services);
            self.services = self.services.intersection(bounds.services);
            keep(piece);
        }
        if !bounds.targets.covers(&self.target.addresses) {
            let mut piece = self.clone();
            piece.target.addresses = self.target.addresses.minus(bounds.targets);
            self.target.addresses = self.target.addresses.intersection(bounds.targets);
            keep(piece);
        }
        if !bounds.source_ports.0.covers(&self.source_ports.0) {
            self.source_ports = Ports(self.source_ports.0.minus(&bounds.source_ports.0));
            keep(self);
        }
    }

    /// One packet of the region, in words.
    pub fn example(&self, direction: Direction) -> String {
        let mut peer = self.peer.clone();
        peer.addresses = (peer.addresses).intersection(&self.target.addresses.families());
        let family = peer.addresses.example().map(ipnet::IpNet::from);
        let family = Addresses::from_iter(family).families();
        let (service, preposition) = (self.services.example(), direction.preposition());
        let mut text = format!("{service} {preposition} {}", peer.example());
        if !self.source_ports.is_all() {
            let port = self.source_ports.ranges().next().map(|range| range.1);
            text += &format!(" with source port {}", port.unwrap_or_default());
        }
        if !self.target.memberships.is_empty() {
            text += &format!(" on {}", self.target.names());
        } else if !self.target.addresses.covers(&family) {
            text += &format!(" on {}", self.target.within(&family).example());
        }
        text
    }
}

/// The extent of a rule or a region along each axis.
struct Bounds<'a> {
    services: &'a Services,
    source_ports: &'a Ports,
    peers: &'a Addresses,
    targets: &'a Addresses,
}
