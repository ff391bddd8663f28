//! What the words of `--from` and `--to` stand for in an estate.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;

use super::{Endpoint, Estate, Role, host};
use crate::error::{Error, Result};
use crate::firewall::{Addresses, Network, Packets};

#[derive(Clone)]
pub(super) enum Peer {
    /// The positions of its endpoints. Any of its addresses will do.
    Machine(Vec<usize>),
    Private(usize),
    Public(usize),
    /// Public addresses that are not the estate's.
    Internet,
    /// Those of these addresses that no endpoint holds.
    Range(Addresses),
}

/// An estate with what its questions look up.
pub(super) struct Index<'a> {
    pub estate: &'a Estate,
    /// Every address of an endpoint.
    held: Addresses,
    /// Those, and the ranges of the networks.
    own: Addresses,
    /// For a balancer's target, the public endpoints that forward to it.
    pub fronts: HashMap<usize, BTreeSet<usize>>,
}

impl<'a> Index<'a> {
    pub fn new(estate: &'a Estate) -> Self {
        let addresses = (estate.endpoints.iter()).flat_map(|it| [Some(it.address), it.public]);
        let held = Addresses::from_iter(addresses.flatten().map(ipnet::IpNet::from));
        let ranges = estate.networks.values().map(|it| it.ranges.clone());
        let mut fronts = HashMap::<usize, BTreeSet<usize>>::new();
        for (front, endpoint) in estate.endpoints.iter().enumerate() {
            if let (Role::Balancer(balancer), Some(_)) = (&endpoint.role, endpoint.public) {
                for target in balancer
                    .listeners
                    .iter()
                    .flat_map(|it| &it.targets)
                    .flatten()
                {
                    fronts.entry(target.endpoint).or_default().insert(front);
                }
            }
        }
        Self {
            estate,
            own: ranges.chain([held.clone()]).collect(),
            held,
            fronts,
        }
    }

    pub fn platform(&self, endpoint: &Endpoint) -> Addresses {
        let network = self.estate.networks.get(endpoint.network());
        network.map(|it| it.platform.clone()).unwrap_or_default()
    }

    /// Without the blocks that lie wholly at addresses which the peer does not stand for. Thousands of single
    /// addresses would make every set on the way large, so they are taken out only at the end.
    pub fn narrow(&self, packets: Packets, peer: &Peer, platform: &Addresses) -> Packets {
        match peer {
            Peer::Internet => packets.retain(|it| !self.own.covers(&it.addresses.minus(platform))),
            Peer::Range(_) => packets.retain(|it| !self.held.covers(&it.addresses)),
            _ => packets,
        }
    }

    fn machines(&self, is_meant: impl Fn(&Endpoint) -> bool) -> Vec<Peer> {
        let mut machines = IndexMap::<&str, Vec<usize>>::new();
        for (index, endpoint) in self.estate.endpoints.iter().enumerate() {
            if is_meant(endpoint) {
                (machines.entry(&endpoint.machine.id).or_default()).push(index);
            }
        }
        machines.into_values().map(Peer::Machine).collect()
    }

    fn within(&self, word: &str, addresses: Addresses) -> Result<Vec<Peer>> {
        let (mut peers, mut networks) = (Vec::new(), BTreeSet::new());
        for (index, endpoint) in self.estate.endpoints.iter().enumerate() {
            if endpoint.is_double {
                continue;
            }
            if addresses.covers(&host(endpoint.address)) {
                peers.push(Peer::Private(index));
                networks.insert(endpoint.network());
            }
            let public = endpoint.public.filter(|_| !endpoint.is_global());
            if public.is_some_and(|public| addresses.covers(&host(public))) {
                peers.push(Peer::Public(index));
            }
        }
        let is_one =
            matches!(*addresses.networks(), [net] if net.prefix_len() == net.max_prefix_len());
        if is_one && networks.len() > 1 {
            let networks = Vec::from_iter(networks).join(" and ");
            return Err(Error::input(format!("{word} is held in {networks}"))
                .hint("name the machine, or read only one of the networks"));
        }
        peers.extend((!self.held.covers(&addresses)).then_some(Peer::Range(addresses)));
        Ok(peers)
    }

    /// A word that names nothing is an error, because every `deny` would hold for a mistyped name.
    pub fn resolve(&self, word: &str, is_source: bool) -> Result<Vec<Peer>> {
        let folded = word.to_lowercase();
        match folded.as_str() {
            "internet" => return Ok(vec![Peer::Internet]),
            "any" | "*" => return self.within(word, Addresses::any()),
            "all" => {
                return Ok(self.machines(|endpoint| match endpoint.role {
                    Role::Closed(_) => false,
                    Role::Balancer(_) => !is_source,
                    _ => !is_source || endpoint.table.is_some(),
                }));
            }
            _ => {}
        }
        if let Ok(network) = word.parse::<Network>() {
            return self.within(word, network.net().into());
        }
        let is = |name: &str| name.eq_ignore_ascii_case(word);
        let mut peers = self.machines(|it| is(&it.machine.id) || is(&it.machine.name));
        if peers.is_empty() {
            let prefixes = ["firewall:", "group:"];
            let bare = prefixes.iter().find_map(|it| folded.strip_prefix(it));
            let bare = bare.unwrap_or(&folded);
            let spellings = ["", "group:", "tag:", "asg:"].map(|prefix| format!("{prefix}{bare}"));
            let is_spelled = |name: &str| spellings.iter().any(|it| it.eq_ignore_ascii_case(name));
            peers = self.machines(|it| it.groups.iter().any(|group| is_spelled(group.name())));
        }
        if peers.is_empty() {
            let names = self
                .estate
                .endpoints
                .iter()
                .map(|it| it.machine.name.as_str());
            let message =
                format!("no machine that was read is named `{word}`, or is in such a group");
            return Err(Error::missing(message).suggest(word, names));
        }
        Ok(peers)
    }
}
