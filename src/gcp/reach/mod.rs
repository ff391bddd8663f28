//! Google Cloud's part of an estate: every address of an instance or a forwarding rule, with its firewalls and routes.

mod network;
mod read;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde_json::Value;

pub(crate) use read::Inventory;
use read::{FORWARDING_RULES, INSTANCES, NETWORKS, ROUTES, name, path, region_of, text};

use super::firewall::reach::tag_symbol;
use super::{Firewall, FirewallPolicy, Iam, Network, Subnetwork, projects};
use crate::engine::{Kind, Prospect};
use crate::firewall::{Addresses, Ports, Protocol, Services, Symbol, SymbolKind, constant};
use crate::http::json::items;
use crate::reach::{
    Balancer, Endpoint, Estate, Listener, Machine, Match, Role, Subnet, Target, global,
};
use crate::report::Action;

/// The APIs none of whose resources holds an address in a network or steers a packet.
const BYSTANDERS: [&str; 10] = [
    "artifactregistry",
    "bigquery",
    "cloudkms",
    "dns",
    "iam",
    "logging",
    "monitoring",
    "pubsub",
    "secretmanager",
    "storage",
];
/// The metadata server, health checks and proxies, IAP's tunnels, and Private Google Access. They need no route
/// and no external address.
const PLATFORM: [&str; 6] = [
    "169.254.0.0/16",
    "35.191.0.0/16",
    "130.211.0.0/22",
    "35.235.240.0/20",
    "199.36.153.4/30",
    "199.36.153.8/30",
];

/// Whether [`Inventory::add_to`] takes in all that this change does to the ways of packets.
pub(crate) fn is_modelled(change: &Prospect) -> bool {
    // Compute's links name a project by its id, so a change that names it by its number would be missed.
    let is_numbered = change.id.split('/').nth(2).is_some_and(projects::is_number);
    match change.kind {
        Firewall::NAME | FirewallPolicy::NAME => change.is_sure && !is_numbered,
        Iam::NAME => true,
        Network::NAME | Subnetwork::NAME => change.is_sure && change.action == Action::Create,
        _ => BYSTANDERS.contains(&change.id.split('.').next().unwrap_or_default()),
    }
}

/// An address, which for IPv6 may be written with its length.
fn address(value: &Value) -> Option<IpAddr> {
    text(value).split('/').next()?.parse().ok()
}

impl Inventory {
    pub fn add_to(&self, estate: &mut Estate, plan: &[Prospect]) {
        let lists = [INSTANCES, FORWARDING_RULES];
        (estate.doubts).extend(
            lists
                .iter()
                .filter_map(|it| self.forbidden.get(it).cloned()),
        );
        for id in self.all(NETWORKS).map(|network| path(&network["selfLink"])) {
            let network = crate::reach::Network {
                ranges: Addresses::from_iter(network::ranges(self, id)),
                platform: constant(&PLATFORM),
                unseen: Vec::new(),
                sees_peer_groups: Match::No,
            };
            estate.networks.insert(id.to_owned(), network);
        }
        let positions = self.add_instances(estate, plan);
        for rule in self.all(FORWARDING_RULES) {
            let endpoint = self.front(rule, estate, &positions);
            estate.endpoints.extend(endpoint);
        }
    }

    /// Gives the positions of each instance's endpoints.
    fn add_instances(&self, estate: &mut Estate, plan: &[Prospect]) -> HashMap<&str, Vec<usize>> {
        let routed = self.all(ROUTES).flat_map(|route| items(&route["tags"]));
        let routed = HashSet::<&str>::from_iter(routed.map(text));
        let (mut guards, mut tables, mut subnets) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        let mut positions = HashMap::<_, Vec<_>>::new();
        for instance in self.all(INSTANCES) {
            let (id, region) = (path(&instance["selfLink"]), region_of(instance));
            let machine = Arc::new(Machine {
                is_stopped: ["TERMINATED", "STOPPED", "SUSPENDED"]
                    .contains(&text(&instance["status"])),
                ..Machine::new(id, text(&instance["name"]))
            });
            let mut tags = Vec::from_iter(items(&instance["tags"]["items"]).map(text));
            let account = |it: &Value| Symbol::new(SymbolKind::Account, text(&it["email"]));
            let accounts = items(&instance["serviceAccounts"]).map(account);
            let groups: Arc<[_]> = tags
                .iter()
                .map(|tag| tag_symbol(tag))
                .chain(accounts)
                .collect();
            tags.retain(|tag| routed.contains(tag));
            for (number, interface) in items(&instance["networkInterfaces"]).enumerate() {
                let (network, subnet) =
                    (path(&interface["network"]), path(&interface["subnetwork"]));
                let guards: &Arc<[_]> = (guards.entry((network, region)))
                    .or_insert_with(|| Arc::from([network::guard(self, network, region, plan)]));
                let table = (tables.entry((network, tags.clone())))
                    .or_insert_with(|| Arc::new(network::table(self, network, &tags)));
                let (subnet, nat) = subnets.entry((network, subnet, region)).or_insert_with(|| {
                    let subnet = Subnet {
                        id: subnet.to_owned(),
                        network: network.to_owned(),
                        region: region.to_owned(),
                        acl: None,
                    };
                    (Arc::new(subnet), network::nat(self, interface, region))
                });
                let external =
                    items(&interface["accessConfigs"]).find_map(|it| address(&it["natIP"]));
                let ipv6 = items(&interface["ipv6AccessConfigs"]).map(|it| &it["externalIpv6"]);
                let ipv6 = ipv6.chain([&interface["ipv6Address"]]).filter_map(address);
                let ipv4 = address(&interface["networkIP"]).map(|private| (private, external));
                for (private, public) in ipv4.into_iter().chain(ipv6.map(|it| (it, global(it)))) {
                    positions
                        .entry(id)
                        .or_default()
                        .push(estate.endpoints.len());
                    estate.endpoints.push(Endpoint {
                        public,
                        table: Some(table.clone()),
                        guards: guards.clone(),
                        groups: groups.clone(),
                        needs_route_back: false,
                        counts_as_member: if number == 0 {
                            Match::Yes
                        } else {
                            Match::Maybe
                        },
                        exit: nat
                            .clone()
                            .filter(|_| public.is_none() && private.is_ipv4()),
                        ..Endpoint::new(machine.clone(), Role::Machine, subnet.clone(), private)
                    });
                }
                let aliases = items(&interface["aliasIpRanges"]);
                for alias in aliases.filter_map(|it| text(&it["ipCidrRange"]).parse::<IpNet>().ok())
                {
                    let why = format!(
                        "it is in an alias range of {}, which is not modelled",
                        machine.name
                    );
                    if let Some(network) = estate.networks.get_mut(network) {
                        network.unseen.push((alias.into(), why));
                    }
                }
            }
        }
        positions
    }

    /// The instances behind a forwarding rule that passes packets through.
    fn backends(&self, rule: &Value) -> Result<Vec<String>, String> {
        let target = path(rule.get("backendService").unwrap_or(&rule["target"]));
        let paths = |list| Vec::from_iter(items(list).map(|it| path(it).to_owned()));
        match target.rsplit('/').nth(1) {
            Some("targetPools") => Ok(paths(&self.find(target)?["instances"])),
            Some("targetInstances") => Ok(vec![path(&self.find(target)?["instance"]).to_owned()]),
            Some("backendServices") => {
                let members = |backend: &Value| {
                    let group = path(&backend["group"]);
                    let unlisted = || Err(format!("the backend {group} is not followed"));
                    self.members.get(group).cloned().unwrap_or_else(unlisted)
                };
                let all: Result<Vec<_>, _> = items(&self.find(target)?["backends"])
                    .map(members)
                    .collect();
                Ok(all?.concat())
            }
            _ => Err(format!("it leads to {target}, which is not modelled")),
        }
    }

    fn front(
        &self,
        rule: &Value,
        estate: &Estate,
        positions: &HashMap<&str, Vec<usize>>,
    ) -> Option<Endpoint> {
        let (front, network) = (address(&rule["IPAddress"])?, path(&rule["network"]));
        let is_public =
            text(&rule["loadBalancingScheme"]).starts_with("EXTERNAL") || network.is_empty();
        let target = |instance: &String| {
            let serves = |position: &&usize| {
                estate.endpoints.get(**position).is_some_and(|it| {
                    it.address.is_ipv6() == front.is_ipv6()
                        && (is_public || it.subnet.network == network)
                })
            };
            let found = positions
                .get(instance.as_str())
                .and_then(|all| all.iter().find(serves));
            Ok(Target {
                endpoint: *found.ok_or_else(|| format!("its target {instance} was not read"))?,
                port: None,
                keeps_client: true,
                keeps_destination: Match::Yes,
                is_sure: true,
            })
        };
        let words = Vec::from_iter(items(&rule["ports"]).chain(rule.get("portRange")).map(text));
        let ports = Ports::parse(words).unwrap_or_else(|_| Ports::all());
        let protocol = text(&rule["IPProtocol"]).parse().unwrap_or(Protocol::All);
        let targets = match self.backends(rule) {
            _ if items(&rule["sourceIpRanges"]).len() > 0 => {
                vec![Err("steering by source is not modelled".to_owned())]
            }
            Ok(instances) => instances.iter().map(target).collect(),
            Err(why) => vec![Err(why)],
        };
        let region = name(&rule["region"]).to_owned();
        let is_regional = !is_public && !region.is_empty() && rule["allowGlobalAccess"] != true;
        let balancer = Balancer {
            listeners: vec![Listener {
                services: Services::ports(protocol, &ports),
                targets,
            }],
            region: is_regional.then(|| region.clone()),
        };
        let machine = Arc::new(Machine::new(path(&rule["selfLink"]), text(&rule["name"])));
        let role = Role::Balancer(Arc::new(balancer));
        let subnet = Subnet {
            id: path(&rule["subnetwork"]).to_owned(),
            network: network.to_owned(),
            region,
            acl: None,
        };
        Some(match is_public {
            true => Endpoint::public(machine, role, front),
            false => Endpoint::new(machine, role, Arc::new(subnet), front),
        })
    }
}
