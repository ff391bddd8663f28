//! EC2. Each resource is a record with `id` and `tags`, at `aws/REGION/COLLECTION/ID`.

mod describe;
mod group;
mod key_pair;
mod machine;
mod network_acl;
mod permission;
mod route_table;
mod rules;
mod tags;
mod vpc;

use serde_json::{Value, json};

use super::query::Query;
use super::unknown_action;
use crate::conditions::Cloud;
use crate::json::Json;
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal};
use crate::world::World;
pub use machine::{put_instance, remove_instance};
pub use vpc::{add_vpc, remove_vpc, seed};

pub const GROUPS: &str = "security-group";

/// A kind of resource.
struct Kind {
    prefix: &'static str,
    /// Also its `ResourceType` for tags.
    collection: &'static str,
    not_found: &'static str,
}

const fn kind(prefix: &'static str, collection: &'static str, not_found: &'static str) -> Kind {
    Kind {
        prefix,
        collection,
        not_found,
    }
}

const GROUP: Kind = kind("sg", GROUPS, "InvalidGroup.NotFound");
const VPC: Kind = kind("vpc", "vpc", "InvalidVpcID.NotFound");
const SUBNET: Kind = kind("subnet", "subnet", "InvalidSubnetID.NotFound");
const GATEWAY: Kind = kind(
    "igw",
    "internet-gateway",
    "InvalidInternetGatewayID.NotFound",
);
const INSTANCE: Kind = kind("i", "instance", "InvalidInstanceID.NotFound");
const INTERFACE: Kind = kind(
    "eni",
    "network-interface",
    "InvalidNetworkInterfaceID.NotFound",
);
const PREFIX_LIST: Kind = kind("pl", "prefix-list", "InvalidPrefixListID.NotFound");
const PEERING: Kind = kind(
    "pcx",
    "vpc-peering-connection",
    "InvalidVpcPeeringConnectionID.NotFound",
);
const ROUTE_TABLE: Kind = kind("rtb", "route-table", "InvalidRouteTableID.NotFound");
const KEY_PAIR: Kind = kind("key", "key-pair", "InvalidKeyPair.NotFound");
const NETWORK_ACL: Kind = kind("acl", "network-acl", "InvalidNetworkAclID.NotFound");
const KINDS: [&Kind; 11] = [
    &GROUP,
    &VPC,
    &SUBNET,
    &GATEWAY,
    &INSTANCE,
    &INTERFACE,
    &PREFIX_LIST,
    &PEERING,
    &ROUTE_TABLE,
    &KEY_PAIR,
    &NETWORK_ACL,
];

impl Kind {
    fn of(id: &str) -> Option<&'static Self> {
        let (prefix, _) = id.split_once('-')?;
        KINDS.into_iter().find(|kind| kind.prefix == prefix)
    }

    fn new_id(&self) -> String {
        format!("{}-0{}", self.prefix, stamps::hex(16))
    }

    fn missing(&self, id: &str) -> Refusal {
        Refusal::bad(
            self.not_found,
            format!(
                "The {} '{id}' does not exist",
                self.collection.replace('-', " ")
            ),
        )
    }

    fn all<'a>(&self, store: &'a Store, region: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        store
            .under(&format!("aws/{region}/{}", self.collection))
            .map(|(_, record)| record)
    }
}

pub fn key(region: &str, id: &str) -> String {
    format!(
        "aws/{region}/{}/{id}",
        Kind::of(id).map_or("", |kind| kind.collection)
    )
}

/// One call.
struct Ec2<'a> {
    world: &'a mut World,
    region: &'a str,
    query: &'a Query,
}

impl Ec2<'_> {
    fn get(&self, kind: &Kind, id: &str) -> Outcome<&Value> {
        let found = self.world.store.get(&key(self.region, id));
        found
            .filter(|_| id.starts_with(kind.prefix))
            .ok_or_else(|| kind.missing(id))
    }

    /// A copy of the record that a write names. Under lag, a write can miss a new one.
    fn load(&mut self, kind: &Kind, id: &str) -> Outcome<Value> {
        if self.world.too_new(Cloud::Aws, &key(self.region, id)) {
            return Err(kind.missing(id));
        }
        self.get(kind, id).cloned()
    }

    fn all<'s>(&'s self, kind: &Kind) -> impl Iterator<Item = &'s Value> + use<'s> {
        kind.all(&self.world.store, self.region)
    }

    fn save(&mut self, record: Value) {
        self.world
            .store
            .put(&key(self.region, record.text("id")), record);
    }

    /// Saves a new resource with the tags of the call.
    fn create(&mut self, kind: &Kind, mut record: Value) -> Outcome<Value> {
        record.set("id", kind.new_id());
        record.set("tags", self.tags_on_create(kind)?);
        self.save(record.clone());
        Ok(record)
    }

    fn remove(&mut self, id: &str) -> Outcome<Value> {
        self.world.store.remove(&key(self.region, id));
        done()
    }
}

fn done() -> Outcome<Value> {
    Ok(json!({"return": true}))
}

pub fn handle(world: &mut World, region: &str, action: &str, query: &Query) -> Outcome<Value> {
    if query.text("DryRun") == "true" {
        return Err(Refusal::new(
            412,
            "DryRunOperation",
            "Request would have succeeded, but DryRun flag is set.",
        ));
    }
    let mut ec2 = Ec2 {
        world,
        region,
        query,
    };
    let egress = action.ends_with("Egress");
    match action {
        "CreateSecurityGroup" => ec2.create_group(),
        "DeleteSecurityGroup" => ec2.delete_group(),
        "DescribeSecurityGroups" => ec2.describe_groups(),
        "DescribeSecurityGroupRules" => ec2.describe_rules(),
        "AuthorizeSecurityGroupIngress" | "AuthorizeSecurityGroupEgress" => ec2.authorize(egress),
        "RevokeSecurityGroupIngress" | "RevokeSecurityGroupEgress" => ec2.revoke(egress),
        "UpdateSecurityGroupRuleDescriptionsIngress"
        | "UpdateSecurityGroupRuleDescriptionsEgress" => ec2.update_descriptions(egress),
        "ModifySecurityGroupRules" => ec2.modify_rules(),
        "CreateTags" => ec2.create_tags(),
        "DeleteTags" => ec2.delete_tags(),
        _ => ec2
            .vpc_action(action)
            .or_else(|| ec2.route_table_action(action))
            .or_else(|| ec2.network_acl_action(action))
            .or_else(|| ec2.key_pair_action(action))
            .unwrap_or_else(|| Err(unknown_action(action))),
    }
}
