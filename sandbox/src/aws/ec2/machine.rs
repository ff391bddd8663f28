//! Instances and network interfaces, with their addresses.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{Ec2, GROUP, INSTANCE, INTERFACE, SUBNET, key, tags};
use crate::aws::ACCOUNT;
use crate::json::Json;
use crate::store::Store;
use crate::wire::Outcome;

/// Public addresses are counted from the start of 198.18.0.0/15, which is reserved for tests.
const FIRST_PUBLIC: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const PUBLIC_COUNT: &str = "counters/aws/public-addresses";

fn next_public(store: &mut Store) -> String {
    let count = store
        .get(PUBLIC_COUNT)
        .and_then(Value::as_u64)
        .unwrap_or_default();
    store.put(PUBLIC_COUNT, (count + 1).into());
    Ipv4Addr::from_bits(FIRST_PUBLIC.to_bits().wrapping_add(count as u32)).to_string()
}

/// EC2 keeps the first four addresses of a subnet for itself.
fn free_address(store: &Store, region: &str, subnet: &Value) -> Option<String> {
    let neighbours = INTERFACE
        .all(store, region)
        .filter(|it| it["subnet"] == subnet["id"]);
    let taken = HashSet::<&str>::from_iter(neighbours.map(|it| it.text("address")));
    let hosts = subnet.text("cidr").parse::<Ipv4Net>().ok()?.hosts().skip(3);
    hosts
        .map(|it| it.to_string())
        .find(|it| !taken.contains(it.as_str()))
}

/// Completes and saves an interface that has a `subnet`, and perhaps `groups`, an `address` and `wants_public`.
fn add_interface(store: &mut Store, region: &str, mut interface: Value) -> Value {
    let subnet = store
        .get(&key(region, interface.text("subnet")))
        .cloned()
        .unwrap_or_default();
    if !interface.has("address") {
        interface.set("address", free_address(store, region, &subnet));
    }
    let is_automatic = interface.has("instance") && subnet["model"]["MapPublicIpOnLaunch"] == true;
    if interface.remove("wants_public") == true || is_automatic {
        interface.set("public", next_public(store));
    }
    interface.fill(&json!({"id": INTERFACE.new_id(), "vpc": subnet["vpc"], "tags": {}}));
    store.put(&key(region, interface.text("id")), interface.clone());
    interface
}

/// Saves an instance that Cloud Control writes, with its interface.
pub fn put_instance(store: &mut Store, region: &str, mut instance: Value) {
    let model = instance["model"].clone();
    let mut interface = match store.get(&key(region, instance.text("interface"))) {
        Some(known) => known.clone(),
        None => {
            let subnet = model["SubnetId"].as_str().unwrap_or("subnet-0abc");
            let wanted = json!({"subnet": subnet, "instance": instance["id"], "address": model["PrivateIpAddress"]});
            add_interface(store, region, wanted)
        }
    };
    let is_default =
        |group: &&Value| group["vpc"] == interface["vpc"] && group["name"] == "default";
    let groups = match model.list("SecurityGroupIds") {
        [] => Vec::from_iter(
            GROUP
                .all(store, region)
                .find(is_default)
                .map(|it| it["id"].clone()),
        ),
        written => written.to_vec(),
    };
    interface.set("groups", groups);
    instance.merge_patch(&json!({
        "interface": interface["id"], "vpc": interface["vpc"], "state": "running",
        "model": {"PrivateIp": interface["address"], "PublicIp": interface["public"], "VpcId": interface["vpc"]},
    }));
    for record in [interface, instance] {
        store.put(&key(region, record.text("id")), record);
    }
}

pub fn remove_instance(store: &mut Store, region: &str, id: &str) {
    let instance = store.get(&key(region, id)).cloned().unwrap_or_default();
    for id in [instance.text("interface"), id] {
        store.remove(&key(region, id));
    }
}

impl Ec2<'_> {
    pub fn create_interface(&mut self, instance: Option<&str>) -> Outcome<Value> {
        let wish = self
            .query
            .list("NetworkInterface")
            .first()
            .copied()
            .unwrap_or(self.query);
        let subnet = self.get(&SUBNET, wish.get("SubnetId").unwrap_or("subnet-0abc"))?;
        let groups = wish.texts("SecurityGroupId");
        groups
            .iter()
            .try_for_each(|id| self.get(&GROUP, id).map(drop))?;
        let interface = json!({
            "subnet": subnet["id"], "groups": groups, "instance": instance, "description": wish.text("Description"),
            "address": wish.get("PrivateIpAddress"), "wants_public": wish.text("AssociatePublicIpAddress") == "true",
        });
        Ok(add_interface(&mut self.world.store, self.region, interface))
    }

    pub fn run_instance(&mut self) -> Outcome<Value> {
        let mut instance = self.create(&INSTANCE, json!({"state": "running"}))?;
        let interface = self.create_interface(Some(instance.text("id")))?;
        instance.merge_patch(&json!({"interface": interface["id"], "vpc": interface["vpc"]}));
        self.save(instance.clone());
        Ok(reservation(&instance))
    }

    /// It stays in the list, as real ones do for a while.
    pub fn terminate_instance(&mut self) -> Outcome<Value> {
        let mut instance = self
            .get(&INSTANCE, self.query.required("InstanceId.1")?)?
            .clone();
        instance.set("state", "terminated");
        self.save(instance.clone());
        self.remove(instance.text("interface"))
    }

    pub fn interface_view(&self, interface: &Value) -> Value {
        let group = |id: &str| json!({"groupId": id, "groupName": self.get(&GROUP, id).ok().map(|it| &it["name"])});
        let groups = Value::from_iter(interface.texts("groups").into_iter().map(group));
        json!({
            "networkInterfaceId": interface["id"], "vpcId": interface["vpc"], "subnetId": interface["subnet"],
            "description": interface["description"], "interfaceType": "interface", "groupSet": groups,
            "attachment": interface["instance"].as_str().map(|id| json!({"instanceId": id})),
            "privateIpAddress": interface["address"],
            "association": interface["public"].as_str().map(|address| json!({"publicIp": address})),
        })
    }
}

pub fn reservation(instance: &Value) -> Value {
    json!({"reservationId": instance.text("id").replace("i-", "r-"), "ownerId": ACCOUNT, "instancesSet": [{
        "instanceId": instance["id"], "vpcId": instance["vpc"], "instanceState": {"name": instance["state"]},
        "networkInterfaceSet": [{"networkInterfaceId": instance["interface"]}], "tagSet": tags::tag_set(instance),
    }]})
}
