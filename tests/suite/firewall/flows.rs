//! Reads the entries of a report's `traffic` the way a script would, to tell which packets each is about.

use std::collections::BTreeSet;

use serde_json::Value;

use super::evaluate::{Machine, Packet, in_range};

pub struct Flow<'a> {
    inbound: bool,
    service: &'a str,
    source_ports: &'a str,
    pub peer: End<'a>,
    pub target: End<'a>,
}

/// `ADDRESSES`, `GROUPS` or `ADDRESSES in GROUPS`.
pub struct End<'a> {
    addresses: &'a str,
    pub groups: BTreeSet<&'a str>,
}

impl<'a> End<'a> {
    fn read(text: &'a str) -> Self {
        let is_addresses = text.contains('/') || text.contains("internet") || text == "any";
        let (addresses, groups) = match text.split_once(" in ") {
            Some(both) => both,
            None if is_addresses => (text, ""),
            None => ("any", text),
        };
        let names = groups.split(" and ").filter(|name| !name.is_empty());
        let groups = names.map(|name| name.rsplit(':').next().unwrap()).collect();
        Self { addresses, groups }
    }

    fn holds(&self, machine: &Machine) -> bool {
        let among = |list: &str| {
            list.split(", ").any(|word| match word {
                "any" => true,
                "internet" => machine.is_public(),
                "the IPv4 internet" => machine.is_public() && machine.address.is_ipv4(),
                network => machine.is_at(network),
            })
        };
        let (wide, holes) = self
            .addresses
            .split_once(" except ")
            .unwrap_or((self.addresses, ""));
        among(wide) && !among(holes) && self.groups.iter().all(|group| machine.is_in(group))
    }
}

impl<'a> Flow<'a> {
    pub fn read(entry: &'a Value) -> Self {
        let detail = entry["detail"].as_str().unwrap_or_default();
        let (ports, target) = detail.split_once("on ").unwrap_or((detail, "any"));
        Self {
            inbound: entry["direction"] == "inbound",
            service: entry["service"].as_str().unwrap(),
            source_ports: ports
                .strip_prefix("with source port ")
                .map_or("*", str::trim),
            peer: End::read(entry["peer"].as_str().unwrap()),
            target: End::read(target),
        }
    }

    pub fn holds(&self, packet: &Packet) -> bool {
        let any_range = |port, ranges: &str| ranges.split(',').any(|range| in_range(port, range));
        let is_service = |word: &str| {
            let (protocol, ports) = word.split_once(':').unwrap_or((word, "*"));
            packet.has_protocol(protocol) && any_range(packet.port, ports)
        };
        let service_matches = match self.service.strip_prefix("all except ") {
            Some(words) => !words.split(' ').any(is_service),
            None => is_service(self.service),
        };
        self.inbound == packet.inbound
            && service_matches
            && any_range(packet.source_port, self.source_ports)
            && self.peer.holds(&packet.peer)
            && self.target.holds(&packet.local)
    }
}
