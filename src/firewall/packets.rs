//! Sets of connections that differ in the address at one end, the service and the client's port.

use std::collections::BTreeMap;

use super::{Addresses, Ports, Services};

#[derive(Debug, Clone)]
pub struct Block {
    pub addresses: Addresses,
    pub services: Services,
    pub client_ports: Ports,
}

impl Block {
    fn is_empty(&self) -> bool {
        self.addresses.is_empty() || self.services.is_empty() || self.client_ports.0.is_empty()
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.services.overlaps(&other.services)
            && self.addresses.overlaps(&other.addresses)
            && self.client_ports.0.overlaps(&other.client_ports.0)
    }

    fn intersection(&self, other: &Self) -> Self {
        Self {
            addresses: self.addresses.intersection(&other.addresses),
            services: self.services.intersection(&other.services),
            client_ports: Ports(self.client_ports.0.intersection(&other.client_ports.0)),
        }
    }

    /// Peels off what lies outside the hole, one axis at a time.
    fn cut(mut self, hole: &Self, pieces: &mut Vec<Self>) {
        if !self.overlaps(hole) {
            return pieces.push(self);
        }
        if !hole.services.covers(&self.services) {
            pieces.push(Self {
                services: self.services.minus(&hole.services),
                ..self.clone()
            });
            self.services = self.services.intersection(&hole.services);
        }
        if !hole.addresses.covers(&self.addresses) {
            pieces.push(Self {
                addresses: self.addresses.minus(&hole.addresses),
                ..self.clone()
            });
            self.addresses = self.addresses.intersection(&hole.addresses);
        }
        if !hole.client_ports.0.covers(&self.client_ports.0) {
            self.client_ports = Ports(self.client_ports.0.minus(&hole.client_ports.0));
            pieces.push(self);
        }
    }
}

/// Blocks that are not empty and do not overlap.
#[derive(Debug, Clone, Default)]
pub struct Packets(Vec<Block>);

impl Packets {
    pub fn new(addresses: Addresses, services: Services) -> Self {
        Self::from_ports(addresses, services, Ports::all())
    }

    pub fn from_ports(addresses: Addresses, services: Services, client_ports: Ports) -> Self {
        let block = Block {
            addresses,
            services,
            client_ports,
        };
        Self(Vec::from_iter((!block.is_empty()).then_some(block)))
    }

    pub fn blocks(&self) -> &[Block] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let pairs = (self.0.iter()).flat_map(|one| other.0.iter().map(move |other| (one, other)));
        let shared = pairs.filter(|(one, other)| one.overlaps(other));
        Self(shared.map(|(one, other)| one.intersection(other)).collect())
    }

    pub fn remove(&mut self, other: &Self) {
        for hole in &other.0 {
            if self.0.iter().any(|block| block.overlaps(hole)) {
                for block in std::mem::take(&mut self.0) {
                    block.cut(hole, &mut self.0);
                }
            }
        }
    }

    pub fn minus(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove(other);
        rest
    }

    pub fn add(&mut self, other: &Self) {
        let new = other.minus(self);
        self.0.extend(new.0);
    }

    pub fn retain(mut self, keep: impl Fn(&Block) -> bool) -> Self {
        self.0.retain(keep);
        self
    }

    /// The same addresses and services, from these client ports.
    pub fn with_ports(&self, ports: &Ports) -> Self {
        let each =
            |it: &Block| Self::from_ports(it.addresses.clone(), it.services.clone(), ports.clone());
        self.0.iter().map(each).collect()
    }

    /// Its addresses and services in few pairs, whatever the client's port.
    pub fn summary(&self) -> Vec<(Services, Addresses)> {
        let mut by_addresses = BTreeMap::<Addresses, Services>::new();
        for block in self.with_ports(&Ports::all()).0 {
            let services = by_addresses.entry(block.addresses).or_default();
            *services = services.union(&block.services);
        }
        let mut by_services = BTreeMap::<Services, Addresses>::new();
        for (more, services) in by_addresses {
            let addresses = by_services.entry(services).or_default();
            *addresses = addresses.union(&more);
        }
        by_services.into_iter().collect()
    }
}

impl FromIterator<Self> for Packets {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        let mut union = Self::default();
        sets.into_iter().for_each(|set| union.add(&set));
        union
    }
}
