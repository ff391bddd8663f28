//! Regions of traffic as a few lines that a reviewer can read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::region::{Region, Side};
use super::{Addresses, Direction, Ports, Services, Symbol};

/// Regrouping for shorter output takes quadratic time, so it is skipped above this many regions.
const MAX_REGIONS_TO_REGROUP: usize = 300;

/// One line: some services between some peers and the machines behind a firewall.
#[derive(Debug, Clone)]
pub struct Flow {
    pub direction: Direction,
    services: Services,
    source_ports: Ports,
    peers: Vec<End>,
    targets: Vec<End>,
}

/// Machines as they are shown: those at the addresses that are in all of the symbols.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct End {
    symbols: Vec<Symbol>,
    addresses: Addresses,
}

impl End {
    /// Adds the symbols to the text of the addresses. Beside a symbol, `any` is left out.
    fn qualify(&self, addresses: String) -> String {
        let names: Vec<&str> = self.symbols.iter().map(Symbol::name).collect();
        match names.as_slice() {
            [] => addresses,
            _ if self.addresses.is_any() => names.join(" and "),
            _ => format!("{addresses} in {}", names.join(" and ")),
        }
    }

    fn is_internet(&self) -> bool {
        self.symbols.is_empty() && self.addresses.is_public_at_large()
    }
}

fn phrase(ends: &[End]) -> String {
    let mut phrases: Vec<String> = (ends.iter())
        .map(|end| end.qualify(end.addresses.to_string()))
        .collect();
    // What follows an "except" would read as part of it.
    let separator = if phrases.iter().any(|phrase| phrase.contains(" except ")) {
        "; "
    } else {
        ", "
    };
    phrases.dedup();
    phrases.join(separator)
}

impl Flow {
    /// Inbound from the public at large, rather than from a few public addresses.
    pub fn is_from_internet(&self) -> bool {
        self.direction == Direction::Inbound && self.peers.iter().any(End::is_internet)
    }

    /// One word for each protocol, such as `tcp:80,443`.
    pub fn services(&self) -> Vec<String> {
        self.services.phrases()
    }

    /// One word for each network or symbol, and whether it is part of the internet at large.
    pub fn peers(&self) -> Vec<(String, bool)> {
        let mut words = Vec::new();
        for end in &self.peers {
            let at_large = end.is_internet();
            let is_public = |word: &str| {
                let addresses = Addresses::parse(word, &mut Vec::new());
                addresses.is_ok_and(|set| set.overlaps(&Addresses::internet()))
            };
            for word in end.addresses.words() {
                let internet = at_large && is_public(&word);
                words.push((end.qualify(word), internet));
            }
        }
        words.dedup();
        words
    }

    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        let ends = self.peers.iter().chain(&self.targets);
        ends.flat_map(|end| &end.symbols)
    }

    /// The source ports and the target in words, with one item for each target.
    pub fn details(&self) -> Vec<Option<String>> {
        self.targets
            .chunks(1)
            .map(|target| self.detail(target))
            .collect()
    }

    /// The source ports and the targets, unless it is about all of them.
    fn detail(&self, targets: &[End]) -> Option<String> {
        let mut parts = Vec::new();
        if !self.source_ports.is_all() {
            parts.push(format!("with source port {}", self.source_ports));
        }
        let whole = |end: &End| end.symbols.is_empty() && end.addresses.is_any();
        if !targets.iter().any(whole) {
            parts.push(format!("on {}", phrase(targets)));
        }
        (!parts.is_empty()).then(|| parts.join(" "))
    }
}

/// `tcp:22 from 10.0.1.0/24`, then any source ports and targets.
impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preposition = self.direction.preposition();
        write!(f, "{} {preposition} {}", self.services, phrase(&self.peers))?;
        self.detail(&self.targets)
            .map_or(Ok(()), |detail| write!(f, " {detail}"))
    }
}

pub fn summarise(direction: Direction, regions: Vec<Region>) -> Vec<Flow> {
    let mut regions = merge(regions.into_iter().map(as_shown).collect());
    if regions.len() > MAX_REGIONS_TO_REGROUP {
        return flows(direction, regions);
    }
    regions = drop_covered(regions);
    let regrouped = drop_covered(by_service(&regions));
    let length = |flows: &Vec<Flow>| {
        let characters: usize = flows.iter().map(|flow| flow.to_string().len()).sum();
        (flows.len(), characters)
    };
    let wordings = [flows(direction, regrouped), flows(direction, regions)];
    wordings.into_iter().min_by_key(length).unwrap_or_default()
}

/// A group is named whole even where other rules decide some addresses that its members might have.
fn as_shown(mut region: Region) -> Region {
    for side in [&mut region.peer, &mut region.target] {
        let whole = |symbol: &Symbol| side.stated.covers(&symbol.extent());
        if side.memberships.iter().any(whole) {
            side.addresses = Addresses::any();
        } else if !side.memberships.is_empty() {
            side.addresses = side.stated.clone();
        }
    }
    let (peer, target) = (&mut region.peer, &mut region.target);
    peer.addresses = peer.addresses.intersection(&target.addresses.families());
    let families = peer.addresses.families();
    if target.addresses.covers(&families) {
        target.addresses = Addresses::any();
    } else {
        target.addresses = target.addresses.intersection(&families);
    }
    // Cleared so that it does not keep equal regions apart.
    peer.stated = Addresses::default();
    target.stated = Addresses::default();
    region
}

fn end(side: &Side) -> End {
    End {
        symbols: side.memberships.clone(),
        addresses: side.addresses.clone(),
    }
}

/// Joins the regions that are equal once `take` has emptied one axis of each.
fn merge_along<T>(
    regions: Vec<Region>,
    take: fn(&mut Region) -> T,
    put: fn(&mut Region, Vec<T>),
) -> Vec<Region> {
    let mut groups = BTreeMap::new();
    for mut region in regions {
        let value = take(&mut region);
        let key = (
            region.services.clone(),
            end(&region.peer),
            end(&region.target),
            region.source_ports.clone(),
        );
        let group = groups.entry(key).or_insert_with(|| (region, Vec::new()));
        group.1.push(value);
    }
    let joined = groups.into_values().map(|(mut region, values)| {
        put(&mut region, values);
        region
    });
    joined.collect()
}

fn merge(mut regions: Vec<Region>) -> Vec<Region> {
    use std::mem::{replace, take};
    loop {
        let count = regions.len();
        regions = merge_along(
            regions,
            |region| take(&mut region.peer.addresses),
            |region, sets| region.peer.addresses = sets.into_iter().collect(),
        );
        regions = merge_along(
            regions,
            |region| take(&mut region.services),
            |region, sets| region.services = sets.into_iter().collect(),
        );
        regions = merge_along(
            regions,
            |region| take(&mut region.target.addresses),
            |region, sets| region.target.addresses = sets.into_iter().collect(),
        );
        regions = merge_along(
            regions,
            |region| replace(&mut region.source_ports, Ports::all()),
            |region, sets| {
                region.source_ports = Ports(sets.iter().flat_map(|set| set.0.iter()).collect());
            },
        );
        if regions.len() == count {
            return regions;
        }
    }
}

fn drop_covered(regions: Vec<Region>) -> Vec<Region> {
    let mut kept: Vec<Region> = Vec::new();
    for region in regions {
        if !kept.iter().any(|other| other.covers(&region)) {
            kept.retain(|other| !region.covers(other));
            kept.push(region);
        }
    }
    kept
}

/// The same traffic cut so that each service comes once, with all of its peers.
fn by_service(regions: &[Region]) -> Vec<Region> {
    let mut groups: BTreeMap<_, Vec<Region>> = BTreeMap::new();
    for region in regions {
        let key = (
            &region.peer.memberships,
            end(&region.target),
            &region.source_ports,
        );
        let parts = groups.entry(key).or_default();
        let mut fresh = region.clone();
        for mut part in std::mem::take(parts) {
            if part.services.overlaps(&fresh.services) {
                let mut shared = part.clone();
                shared.services = part.services.intersection(&fresh.services);
                shared.peer.addresses = part.peer.addresses.union(&fresh.peer.addresses);
                part.services = part.services.minus(&shared.services);
                fresh.services = fresh.services.minus(&shared.services);
                parts.push(shared);
            }
            parts.push(part);
        }
        parts.push(fresh);
        parts.retain(|part| !part.services.is_empty());
    }
    merge(groups.into_values().flatten().collect())
}

/// Puts peers that get the same traffic on one line, and then targets.
fn flows(direction: Direction, regions: Vec<Region>) -> Vec<Flow> {
    let mut peers: BTreeMap<_, BTreeSet<End>> = BTreeMap::new();
    for region in regions {
        let key = (region.services, region.source_ports, end(&region.target));
        peers.entry(key).or_default().insert(end(&region.peer));
    }
    let mut targets: BTreeMap<_, Vec<End>> = BTreeMap::new();
    for ((services, source_ports, target), peers) in peers {
        let key = (services, source_ports, peers);
        targets.entry(key).or_default().push(target);
    }
    let flow = |((services, source_ports, peers), targets)| Flow {
        direction,
        services,
        source_ports,
        peers: Vec::from_iter::<BTreeSet<End>>(peers),
        targets,
    };
    targets.into_iter().map(flow).collect()
}
