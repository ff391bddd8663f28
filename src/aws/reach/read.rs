//! Reads what decides a packet's way in some AWS regions.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use futures::future::try_join_all;
use indexmap::IndexMap;
use ipnet::IpNet;

use super::balancer::{self, Balancer};
use crate::aws::api::{Api, Query};
use crate::aws::firewall::Groups;
use crate::aws::location::Location;
use crate::aws::named::NAME_TAG;
use crate::aws::network_acl::Acls;
use crate::aws::route_table::Tables;
use crate::aws::xml::Element;
use crate::aws::{Aws, Client, tagging};
use crate::engine::Prospect;
use crate::error::{Error, Result};
use crate::firewall::Addresses;
use crate::reach::{Listed, Machine, global, host};

pub(super) struct Interface {
    pub id: String,
    pub vpc: String,
    pub subnet: String,
    pub zone: String,
    /// In lower case and without underscores, as EC2 has two spellings.
    pub sort: String,
    pub description: String,
    pub name: Option<String>,
    pub instance: Option<String>,
    pub is_attached: bool,
    /// It is its instance's first interface.
    pub is_primary: bool,
    pub denies_gateway: bool,
    /// Each with its name.
    pub groups: Vec<(String, String)>,
    /// Each with its public address.
    pub addresses: Vec<(IpAddr, Option<IpAddr>)>,
    pub prefixes: Vec<IpNet>,
}

pub(super) struct Subnet {
    pub owner: Option<String>,
    pub vpc: String,
    /// What VPC Block Public Access does with the internet gateway.
    pub block: String,
}

pub(super) struct Nat {
    pub is_available: bool,
    pub interfaces: Vec<String>,
}

pub(super) struct Peering {
    pub is_active: bool,
    pub vpcs: [String; 2],
}

/// All regions and accounts together, since several may list one VPC.
#[derive(Default)]
pub(crate) struct Inventory {
    pub(super) interfaces: IndexMap<String, Interface>,
    pub(super) instances: HashMap<String, Machine>,
    pub(super) groups: Groups,
    pub(super) acls: Acls,
    pub(super) tables: Tables,
    pub(super) subnets: HashMap<String, Subnet>,
    pub(super) nats: HashMap<String, Nat>,
    pub(super) peerings: HashMap<String, Peering>,
    pub(super) prefix_lists: HashMap<String, Listed<IpNet>>,
    /// By the description of their interfaces.
    pub(super) balancers: HashMap<String, Balancer>,
    /// The permissions that are missing.
    pub(super) forbidden: BTreeSet<&'static str>,
}

pub(super) fn is_forbidden(error: &Error) -> bool {
    let codes = [
        "UnauthorizedOperation",
        "AccessDenied",
        "AccessDeniedException",
    ];
    codes.contains(&error.code())
}

pub(super) fn lacks(permission: &str) -> String {
    format!("the permission {permission} is missing")
}

fn describe(action: &str) -> Query {
    Api::EC2.query(action).with("MaxResults", 1000)
}

fn parsed<T: std::str::FromStr>(item: &Element, path: &str) -> Result<Option<T>> {
    let unreadable = |text| Error::failed(format!("EC2 gave `{text}` as an address"));
    let text = item.text_at(path);
    text.map(|text| text.parse().map_err(|_| unreadable(text)))
        .transpose()
}

impl Interface {
    fn read(item: &Element) -> Result<Self> {
        let (mut addresses, mut prefixes) = (Vec::new(), Vec::new());
        for entry in std::iter::once(item).chain(item.items("privateIpAddressesSet")) {
            if let Some(address) = parsed::<IpAddr>(entry, "privateIpAddress")? {
                let public = parsed(entry, "association/publicIp")?;
                match addresses.iter_mut().find(|(known, _)| *known == address) {
                    Some((_, known)) => *known = public.or(*known),
                    None => addresses.push((address, public)),
                }
            }
        }
        for entry in item.items("ipv6AddressesSet") {
            let address = parsed::<IpAddr>(entry, "ipv6Address")?;
            addresses.extend(address.map(|address| (address, global(address))));
        }
        for (set, field) in [
            ("ipv4PrefixSet", "ipv4Prefix"),
            ("ipv6PrefixSet", "ipv6Prefix"),
        ] {
            for entry in item.items(set) {
                prefixes.extend(parsed::<IpNet>(entry, field)?);
            }
        }
        let group = |group: &Element| Ok((group.required("groupId")?, group.string("groupName")));
        Ok(Self {
            id: item.required("networkInterfaceId")?,
            vpc: item.string("vpcId"),
            subnet: item.string("subnetId"),
            zone: item.string("availabilityZone"),
            sort: item.string("interfaceType").to_lowercase().replace('_', ""),
            description: item.string("description"),
            name: tagging::from_ec2(item).remove(NAME_TAG),
            instance: item.text_at("attachment/instanceId").map(str::to_owned),
            is_attached: item.text_at("status") != Some("available"),
            is_primary: matches!(item.text_at("attachment/deviceIndex"), Some("0") | None),
            denies_gateway: item.is_true("denyAllIgwTraffic"),
            groups: item.items("groupSet").map(group).collect::<Result<_>>()?,
            addresses,
            prefixes,
        })
    }

    pub fn is_balancer(&self) -> bool {
        self.sort == "networkloadbalancer" || self.description.starts_with("ELB net/")
    }
}

fn instances(reservation: &Element) -> Result<Vec<(String, Machine)>> {
    let read = |item: &Element| {
        let id = item.required("instanceId")?;
        let name = tagging::from_ec2(item).remove(NAME_TAG).unwrap_or_default();
        let machine = Machine {
            is_stopped: item.string("instanceState/name").starts_with("stop"),
            ..Machine::new(&id, &name)
        };
        Ok((id, machine))
    };
    reservation.items("instancesSet").map(read).collect()
}

fn subnet(item: &Element) -> Result<(String, Subnet)> {
    let subnet = Subnet {
        owner: item.text_at("ownerId").map(str::to_owned),
        vpc: item.string("vpcId"),
        block: item.string("blockPublicAccessStates/internetGatewayBlockMode"),
    };
    Ok((item.required("subnetId")?, subnet))
}

fn nat(item: &Element) -> Result<(String, Nat)> {
    let addresses = item.items("natGatewayAddressSet");
    let nat = Nat {
        is_available: matches!(item.text_at("state"), Some("available" | "pending")),
        interfaces: addresses
            .map(|it| it.string("networkInterfaceId"))
            .collect(),
    };
    Ok((item.required("natGatewayId")?, nat))
}

fn peering(item: &Element) -> Result<(String, Peering)> {
    let peering = Peering {
        is_active: item.text_at("status/code") == Some("active"),
        vpcs: ["requesterVpcInfo/vpcId", "accepterVpcInfo/vpcId"].map(|path| item.string(path)),
    };
    Ok((item.required("vpcPeeringConnectionId")?, peering))
}

async fn prefix_list(client: Client<'_>, id: &str) -> Result<(String, Listed<IpNet>)> {
    let query = Api::EC2.query("GetManagedPrefixListEntries");
    let query = query.with("PrefixListId", id).with("MaxResults", 100);
    let listed = match client
        .list(&query, "entrySet", |it| parsed(it, "cidr"))
        .await
    {
        Ok(networks) => Ok(networks.into_iter().flatten().collect()),
        Err(error) if is_forbidden(&error) => Err(lacks("ec2:GetManagedPrefixListEntries")),
        // A planned rule may name a list of another region.
        Err(error) if error.code().starts_with("InvalidPrefixListI") => {
            Err(format!("{id} was not found"))
        }
        Err(error) => return Err(error),
    };
    Ok((id.to_owned(), listed))
}

impl Inventory {
    /// The plan matters only for the prefix lists that it names. A balancer takes several requests, so only those
    /// at `destinations` are read.
    pub async fn read(
        aws: &Aws,
        places: &[(Option<String>, String)],
        plan: &[Prospect],
        destinations: &Addresses,
    ) -> Result<Self> {
        let one = async |(profile, region): &(Option<String>, String)| {
            let location = Location {
                region: region.clone(),
                profile: profile
                    .clone()
                    .or_else(|| aws.http.context.settings.profile.clone()),
                account: None,
            };
            Self::of_region(aws.at(&location), plan, destinations).await
        };
        let mut whole = Self::default();
        for part in try_join_all(places.iter().map(one)).await? {
            whole.add(part);
        }
        Ok(whole)
    }

    fn add(&mut self, part: Self) {
        for (id, interface) in part.interfaces {
            // The owner of a shared VPC lists the others' interfaces too, perhaps with less in them.
            let detail = |it: &Interface| (it.groups.len(), it.instance.is_some());
            if self
                .interfaces
                .get(&id)
                .is_none_or(|known| detail(known) < detail(&interface))
            {
                self.interfaces.insert(id, interface);
            }
        }
        for (id, list) in part.prefix_lists {
            if list.is_ok() || !self.prefix_lists.contains_key(&id) {
                self.prefix_lists.insert(id, list);
            }
        }
        self.instances.extend(part.instances);
        self.groups.extend(part.groups);
        self.acls.extend(part.acls);
        self.tables.extend(part.tables);
        self.subnets.extend(part.subnets);
        self.nats.extend(part.nats);
        self.peerings.extend(part.peerings);
        self.balancers.extend(part.balancers);
        self.forbidden.extend(part.forbidden);
    }

    fn unless_forbidden<T: Default>(
        &mut self,
        permission: &'static str,
        read: Result<T>,
    ) -> Result<T> {
        match read {
            Err(error) if is_forbidden(&error) => {
                self.forbidden.insert(permission);
                Ok(T::default())
            }
            read => read,
        }
    }

    async fn of_region(
        client: Client<'_>,
        plan: &[Prospect],
        destinations: &Addresses,
    ) -> Result<Self> {
        let queries = [
            describe("DescribeNetworkInterfaces").with("IncludeManagedResources", true),
            describe("DescribeInstances"),
            describe("DescribeSubnets"),
            describe("DescribeNatGateways"),
            describe("DescribeVpcPeeringConnections"),
        ];
        let (interfaces, reservations, subnets, nats, peerings, groups, acls, tables) = tokio::join!(
            client.list(&queries[0], "networkInterfaceSet", Interface::read),
            client.list(&queries[1], "reservationSet", instances),
            client.list(&queries[2], "subnetSet", subnet),
            client.list(&queries[3], "natGatewaySet", nat),
            client.list(&queries[4], "vpcPeeringConnectionSet", peering),
            Groups::read(client),
            Acls::read(client),
            Tables::read(client),
        );
        let mut it = Self::default();
        let interfaces = it.unless_forbidden(INTERFACES, interfaces)?.into_iter();
        it.interfaces = interfaces.map(|one| (one.id.clone(), one)).collect();
        let reservations = it.unless_forbidden(INSTANCES, reservations)?;
        it.instances = reservations.into_iter().flatten().collect();
        it.subnets = HashMap::from_iter(it.unless_forbidden(SUBNETS, subnets)?);
        it.nats = HashMap::from_iter(it.unless_forbidden(NATS, nats)?);
        it.peerings = HashMap::from_iter(it.unless_forbidden(PEERINGS, peerings)?);
        it.groups = it.unless_forbidden(GROUPS, groups)?;
        it.acls = it.unless_forbidden(ACLS, acls)?;
        it.tables = it.unless_forbidden(TABLES, tables)?;

        let lists = it
            .groups
            .prefix_lists(plan)
            .chain(it.tables.prefix_lists(plan));
        let lists = BTreeSet::from_iter(lists).into_iter();
        let lists = try_join_all(Vec::from_iter(lists.map(|id| prefix_list(client, id)))).await?;
        it.prefix_lists = HashMap::from_iter(lists);
        let is_asked = |interface: &&Interface| {
            let own = interface
                .addresses
                .iter()
                .flat_map(|(private, public)| [Some(*private), *public]);
            interface.is_balancer()
                && own
                    .flatten()
                    .any(|address| destinations.covers(&host(address)))
        };
        let asked = BTreeSet::from_iter(
            it.interfaces
                .values()
                .filter(is_asked)
                .map(|it| it.description.as_str()),
        );
        if !asked.is_empty() {
            let balancers = balancer::read(client, &asked).await;
            it.balancers = it.unless_forbidden(BALANCERS, balancers)?;
        }
        Ok(it)
    }

    /// Why something that this permission would list is not known.
    pub(super) fn absence(&self, permission: &str) -> String {
        match self.forbidden.contains(permission) {
            true => lacks(permission),
            false => "it was not listed, and may belong to an account that was not read".to_owned(),
        }
    }
}

pub(super) const INTERFACES: &str = "ec2:DescribeNetworkInterfaces";
pub(super) const INSTANCES: &str = "ec2:DescribeInstances";
pub(super) const SUBNETS: &str = "ec2:DescribeSubnets";
pub(super) const NATS: &str = "ec2:DescribeNatGateways";
pub(super) const PEERINGS: &str = "ec2:DescribeVpcPeeringConnections";
pub(super) const GROUPS: &str = "ec2:DescribeSecurityGroups";
pub(super) const ACLS: &str = "ec2:DescribeNetworkAcls";
pub(super) const TABLES: &str = "ec2:DescribeRouteTables";
pub(super) const BALANCERS: &str = "elasticloadbalancing:DescribeLoadBalancers";
