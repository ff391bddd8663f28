//! VPCs, and just enough of what sits in them for groups and routes to refer to.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::describe::Listing;
use super::machine::reservation;
use super::{
    Ec2, GATEWAY, GROUP, INSTANCE, INTERFACE, Kind, NETWORK_ACL, PEERING, PREFIX_LIST, ROUTE_TABLE,
    SUBNET, VPC, done, group, key, route_table,
};
use crate::aws::ACCOUNT;
use crate::json::Json;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};

pub const DEFAULT_VPC: &str = "vpc-0abc";

pub fn seed(store: &mut Store, region: &str) {
    let marker = format!("seeded/aws/{region}");
    if store.contains(&marker) {
        return;
    }
    store.put(&marker, true.into());
    add_vpc(
        store,
        region,
        json!({"id": DEFAULT_VPC, "cidr": "172.31.0.0/16", "default": true, "tags": {}}),
    );
    let subnet = |id, cidr| json!({"id": id, "vpc": DEFAULT_VPC, "cidr": cidr, "tags": {}});
    let gateway = json!({"id": "igw-0abc", "vpc": DEFAULT_VPC, "tags": {}});
    for record in [
        subnet("subnet-0abc", "172.31.0.0/20"),
        subnet("subnet-0def", "172.31.16.0/20"),
        gateway,
    ] {
        store.put(&key(region, record.text("id")), record);
    }
}

/// Saves a VPC; a new one gets its default group and its main route table.
pub fn add_vpc(store: &mut Store, region: &str, vpc: Value) {
    let key = key(region, vpc.text("id"));
    if !store.contains(&key) {
        group::add(
            store,
            region,
            &vpc,
            "default",
            "default VPC security group",
            json!({}),
        );
        route_table::add_main(store, region, &vpc);
    }
    store.put(&key, vpc);
}

pub fn remove_vpc(store: &mut Store, region: &str, id: &str) -> Outcome<()> {
    let kinds = [&GROUP, &ROUTE_TABLE, &NETWORK_ACL, &SUBNET, &GATEWAY].into_iter();
    let held: Vec<Value> = kinds
        .flat_map(|kind| kind.all(store, region))
        .filter(|record| record["vpc"] == id)
        .cloned()
        .collect();
    let its_own = |record: &Value| {
        record["name"] == "default" || record["default"] == true || route_table::is_main(record)
    };
    require!(
        held.iter().all(its_own),
        "DependencyViolation",
        "The vpc '{id}' has dependencies and cannot be deleted."
    );
    held.iter()
        .for_each(|record| group::remove(store, region, record));
    store.remove(&key(region, id));
    Ok(())
}

const fn listing(
    ids: &'static str,
    set: &'static str,
    filters: &'static [(&'static str, &'static str)],
) -> Listing<'static> {
    Listing {
        ids,
        set,
        filters,
        largest_page: 1000,
    }
}

const VPCS: Listing = listing(
    "VpcId",
    "vpcSet",
    &[
        ("vpc-id", "id"),
        ("is-default", "default"),
        ("isDefault", "default"),
        ("cidr", "cidr"),
    ],
);
const SUBNETS: Listing = listing(
    "SubnetId",
    "subnetSet",
    &[
        ("subnet-id", "id"),
        ("vpc-id", "vpc"),
        ("cidr-block", "cidr"),
        ("cidr", "cidr"),
    ],
);
const GATEWAYS: Listing = listing(
    "InternetGatewayId",
    "internetGatewaySet",
    &[("internet-gateway-id", "id"), ("attachment.vpc-id", "vpc")],
);
const INSTANCES: Listing = listing(
    "InstanceId",
    "reservationSet",
    &[
        ("instance-id", "id"),
        ("vpc-id", "vpc"),
        ("instance-state-name", "state"),
    ],
);
const INTERFACES: Listing = listing(
    "NetworkInterfaceId",
    "networkInterfaceSet",
    &[
        ("network-interface-id", "id"),
        ("vpc-id", "vpc"),
        ("group-id", "groups"),
    ],
);
const PREFIX_LISTS: Listing = listing(
    "PrefixListId",
    "prefixListSet",
    &[("prefix-list-id", "id"), ("prefix-list-name", "name")],
);
const PEERINGS: Listing = listing("VpcPeeringConnectionId", "vpcPeeringConnectionSet", &[]);

impl Ec2<'_> {
    pub fn vpc_action(&mut self, action: &str) -> Option<Outcome<Value>> {
        Some(match action {
            "CreateVpc" => self.create_vpc(),
            "DescribeVpcs" => self.describe(&VPC, &VPCS, vpc_view),
            "DeleteVpc" => self
                .named(&VPC, "VpcId")
                .and_then(|id| remove_vpc(&mut self.world.store, self.region, &id))
                .and(done()),
            "CreateSubnet" => self.create_subnet(),
            "DescribeSubnets" => self.describe(&SUBNET, &SUBNETS, subnet_view),
            "DeleteSubnet" => self.delete(&SUBNET, "SubnetId"),
            "CreateInternetGateway" => self
                .create(&GATEWAY, json!({}))
                .map(|gateway| json!({"internetGateway": gateway_view(&gateway)})),
            "AttachInternetGateway" => self.attach_gateway(true),
            "DetachInternetGateway" => self.attach_gateway(false),
            "DescribeInternetGateways" => self.describe(&GATEWAY, &GATEWAYS, gateway_view),
            "DeleteInternetGateway" => self.delete(&GATEWAY, "InternetGatewayId"),
            "CreateNetworkInterface" => self
                .create_interface(None)
                .map(|interface| json!({"networkInterface": self.interface_view(&interface)})),
            "DescribeNetworkInterfaces" => self.describe(&INTERFACE, &INTERFACES, |it| self.interface_view(it)),
            "DeleteNetworkInterface" => self.delete(&INTERFACE, "NetworkInterfaceId"),
            "RunInstances" => self.run_instance(),
            "DescribeInstances" => self.describe(&INSTANCE, &INSTANCES, reservation),
            "TerminateInstances" => self.terminate_instance(),
            "CreateManagedPrefixList" => self.create_prefix_list(),
            "DescribeManagedPrefixLists" | "DescribePrefixLists" => {
                self.describe(&PREFIX_LIST, &PREFIX_LISTS, prefix_list_view)
            }
            "GetManagedPrefixListEntries" => self.prefix_list_entries(),
            "DescribeNatGateways" => Ok(json!({"natGatewaySet": []})),
            "DescribeVpcPeeringConnections" => self.describe(&PEERING, &PEERINGS, |peering| {
                json!({
                    "vpcPeeringConnectionId": peering["id"], "status": {"code": "active"},
                    "requesterVpcInfo": {"vpcId": peering["vpcs"][0]}, "accepterVpcInfo": {"vpcId": peering["vpcs"][1]},
                })
            }),
            "CreateVpcPeeringConnection" => self.create_peering(),
            "AcceptVpcPeeringConnection" => self
                .named(&PEERING, "VpcPeeringConnectionId")
                .map(|id| peering_view(&id)),
            _ => return None,
        })
    }

    /// The id in a parameter, once it is known to exist.
    pub fn named(&self, kind: &Kind, parameter: &str) -> Outcome<String> {
        Ok(self
            .get(kind, self.query.required(parameter)?)?
            .text("id")
            .to_owned())
    }

    fn delete(&mut self, kind: &Kind, parameter: &str) -> Outcome<Value> {
        let id = self.named(kind, parameter)?;
        self.remove(&id)
    }

    fn block(&self) -> Outcome<String> {
        let text = self.query.required("CidrBlock")?;
        let block = text
            .parse::<Ipv4Net>()
            .map(|block| block.trunc().to_string());
        block.map_err(|_| {
            Refusal::bad(
                "InvalidParameterValue",
                format!("Value ({text}) for parameter cidrBlock is invalid."),
            )
        })
    }

    fn create_vpc(&mut self) -> Outcome<Value> {
        let mut vpc = json!({"id": VPC.new_id(), "cidr": self.block()?, "default": false, "tags": self.tags_on_create(&VPC)?});
        if self.query.text("AmazonProvidedIpv6CidrBlock") == "true" {
            vpc.set("ipv6", format!("2001:db8:{:x}::/56", fastrand::u16(1..)));
        }
        add_vpc(&mut self.world.store, self.region, vpc.clone());
        Ok(json!({"vpc": vpc_view(&vpc)}))
    }

    fn create_subnet(&mut self) -> Outcome<Value> {
        let subnet = json!({"vpc": self.named(&VPC, "VpcId")?, "cidr": self.block()?});
        Ok(json!({"subnet": subnet_view(&self.create(&SUBNET, subnet)?)}))
    }

    fn attach_gateway(&mut self, attach: bool) -> Outcome<Value> {
        let mut gateway = self
            .get(&GATEWAY, self.query.required("InternetGatewayId")?)?
            .clone();
        let vpc = self.named(&VPC, "VpcId")?;
        let taken = gateway.has("vpc") || self.all(&GATEWAY).any(|other| other["vpc"] == vpc);
        require!(
            !(attach && taken),
            "Resource.AlreadyAssociated",
            "The gateway or the network {vpc} is already attached"
        );
        gateway.set("vpc", attach.then_some(vpc));
        self.save(gateway);
        done()
    }

    fn create_prefix_list(&mut self) -> Outcome<Value> {
        let size = self.query.number("MaxEntries")?.unwrap_or(1).clamp(1, 1000);
        let entries = Vec::from_iter(
            self.query
                .list("Entry")
                .iter()
                .map(|it| json!({"cidr": it.text("Cidr")})),
        );
        let list = json!({"entries": entries, "name": self.query.required("PrefixListName")?, "size": size, "family": self.query.get("AddressFamily").unwrap_or("IPv4")});
        Ok(json!({"prefixList": prefix_list_view(&self.create(&PREFIX_LIST, list)?)}))
    }

    fn prefix_list_entries(&self) -> Outcome<Value> {
        let list = self.get(&PREFIX_LIST, self.query.required("PrefixListId")?)?;
        Ok(json!({"entrySet": list.list("entries")}))
    }

    fn create_peering(&mut self) -> Outcome<Value> {
        let peering = json!({"vpcs": [self.named(&VPC, "VpcId")?, self.named(&VPC, "PeerVpcId")?]});
        Ok(peering_view(self.create(&PEERING, peering)?.text("id")))
    }
}

fn vpc_view(vpc: &Value) -> Value {
    let ipv6 = vpc.get("ipv6").map(
        |block| json!([{"ipv6CidrBlock": block, "ipv6CidrBlockState": {"state": "associated"}}]),
    );
    json!({
        "vpcId": vpc["id"], "ownerId": ACCOUNT, "state": "available", "cidrBlock": vpc["cidr"],
        "ipv6CidrBlockAssociationSet": ipv6, "instanceTenancy": "default", "isDefault": vpc["default"],
    })
}

fn subnet_view(subnet: &Value) -> Value {
    json!({"subnetId": subnet["id"], "vpcId": subnet["vpc"], "cidrBlock": subnet["cidr"], "state": "available", "ownerId": ACCOUNT})
}

fn gateway_view(gateway: &Value) -> Value {
    let attached = gateway["vpc"]
        .as_str()
        .map(|vpc| json!({"vpcId": vpc, "state": "available"}));
    json!({"internetGatewayId": gateway["id"], "ownerId": ACCOUNT, "attachmentSet": Vec::from_iter(attached)})
}

fn prefix_list_view(list: &Value) -> Value {
    json!({"prefixListId": list["id"], "prefixListName": list["name"], "maxEntries": list["size"], "addressFamily": list["family"], "ownerId": ACCOUNT})
}

fn peering_view(id: &str) -> Value {
    json!({"vpcPeeringConnection": {"vpcPeeringConnectionId": id, "status": {"code": "active"}}})
}
