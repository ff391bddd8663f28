//! Networks and subnetworks, and the `default` network that a project starts with.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::compute::{LINKS, Place, find, invalid, key};
use crate::json::{Json, entries, is_empty_list, repeated};
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Reply, require};

/// An automatic network has a subnetwork in each.
const REGIONS: [(&str, &str); 3] = [
    ("us-central1", "10.128.0.0/20"),
    ("europe-west1", "10.132.0.0/20"),
    ("us-east1", "10.142.0.0/20"),
];

fn network_defaults() -> Value {
    json!({
        "routingConfig": {"routingMode": "REGIONAL", "bgpBestPathSelectionMode": "LEGACY"},
        "networkFirewallPolicyEnforcementOrder": "AFTER_CLASSIC_FIREWALL",
    })
}

fn subnetwork_defaults(range: Ipv4Net) -> Value {
    json!({
        "ipCidrRange": range.to_string(), "gatewayAddress": range.hosts().next().map(|first| first.to_string()), "purpose": "PRIVATE",
        "stackType": "IPV4_ONLY", "privateIpGoogleAccess": false, "privateIpv6GoogleAccess": "DISABLE_GOOGLE_ACCESS",
        "allowSubnetCidrRoutesOverlap": false, "fingerprint": stamps::fingerprint(),
    })
}

fn add(store: &mut Store, place: &Place, fields: &Value) -> Value {
    let mut record = place.identity();
    record.fill(fields);
    store.put(&key(&place.path()), record.clone());
    created(store, place, &record);
    record
}

pub fn seed(store: &mut Store, project: &str) {
    let marker = format!("seeded/gcp/{project}");
    if store.contains(&marker) {
        return;
    }
    store.put(&marker, true.into());
    let global = |collection, name| Place {
        project,
        scope: "global".to_owned(),
        collection,
        name: Some(name),
        verb: None,
    };
    let mut fields =
        json!({"description": "Default network for the project", "autoCreateSubnetworks": true});
    fields.fill(&network_defaults());
    let network = add(store, &global("networks", "default"), &fields);
    let ports = |protocol, ports| json!({"IPProtocol": protocol, "ports": [ports]});
    let icmp = json!({"IPProtocol": "icmp"});
    for (name, source, allowed) in [
        ("default-allow-icmp", "0.0.0.0/0", json!([icmp])),
        (
            "default-allow-internal",
            "10.128.0.0/9",
            json!([ports("tcp", "0-65535"), ports("udp", "0-65535"), icmp]),
        ),
        (
            "default-allow-rdp",
            "0.0.0.0/0",
            json!([ports("tcp", "3389")]),
        ),
        (
            "default-allow-ssh",
            "0.0.0.0/0",
            json!([ports("tcp", "22")]),
        ),
    ] {
        let rule = json!({
            "description": "", "network": network["selfLink"], "priority": 65534, "sourceRanges": [source],
            "allowed": allowed, "direction": "INGRESS", "logConfig": {"enable": false}, "disabled": false,
        });
        add(store, &global("firewalls", name), &rule);
    }
}

/// A legacy network cannot be created any more, but a test may need one that already exists.
pub fn shape(network: &mut Value, may_be_legacy: bool) -> Outcome<()> {
    require!(
        may_be_legacy || (network.has("autoCreateSubnetworks") && !network.has("IPv4Range")),
        "badRequest",
        "Creation of legacy mode networks is deprecated. Please create a subnet mode network instead by removing the IPv4Range field and adding the autoCreateSubnetworks field to your network insert request."
    );
    if network.has("mtu")
        && !network
            .integer("mtu")
            .is_some_and(|mtu| (1300..=8896).contains(&mtu))
    {
        return Err(invalid(
            "mtu",
            network.at("mtu"),
            "Must be between 1300 and 8896.",
        ));
    }
    if network["enableUlaInternalIpv6"] == true {
        network.fill(&json!({"internalIpv6Range": "fd20:eb5:88a:0:0:0:0:0/48"}));
    } else {
        network.remove("enableUlaInternalIpv6");
    }
    network.fill(&network_defaults());
    Ok(())
}

fn range(field: &str, text: &str) -> Outcome<Ipv4Net> {
    let range = text
        .parse::<Ipv4Net>()
        .ok()
        .filter(|range| range.trunc() == *range && range.prefix_len() <= 29);
    range.ok_or_else(|| {
        invalid(
            field,
            text,
            "Must be a CIDR address range of at least 8 addresses.",
        )
    })
}

fn ranges(subnetwork: &Value) -> Outcome<Vec<Ipv4Net>> {
    let holders = [subnetwork]
        .into_iter()
        .chain(subnetwork.list("secondaryIpRanges"));
    holders
        .map(|holder| range("ipCidrRange", holder.text("ipCidrRange")))
        .collect()
}

pub fn shape_subnetwork(store: &Store, subnetwork: &mut Value) -> Outcome<()> {
    let network = store
        .get(&key(subnetwork.text("network")))
        .filter(|network| network.has("autoCreateSubnetworks"));
    let network = network.ok_or_else(|| {
        invalid(
            "network",
            subnetwork.text("network"),
            "A subnet mode network is required.",
        )
    })?;
    if let Some(name) = repeated(
        subnetwork
            .list("secondaryIpRanges")
            .iter()
            .map(|range| range.text("rangeName")),
    ) {
        return Err(invalid(
            "secondaryIpRanges",
            name,
            "Range names must be unique.",
        ));
    }
    let others = network
        .texts("subnetworks")
        .into_iter()
        .filter(|link| *link != subnetwork.text("selfLink"));
    let mut taken: Vec<Ipv4Net> = others
        .filter_map(|link| ranges(store.get(&key(link))?).ok())
        .flatten()
        .collect();
    for range in ranges(subnetwork)? {
        if taken
            .iter()
            .any(|other| other.contains(&range) || range.contains(other))
        {
            return Err(invalid(
                "ipCidrRange",
                range,
                "It conflicts with an existing subnetwork range.",
            ));
        }
        taken.push(range);
    }
    if let Some(enabled) = subnetwork.at("logConfig.enable").as_bool() {
        subnetwork.set("enableFlowLogs", enabled);
    }
    subnetwork.fill(&subnetwork_defaults(range(
        "ipCidrRange",
        subnetwork.text("ipCidrRange"),
    )?));
    Ok(())
}

pub fn check_patch(place: &Place, live: &Value, patched: &Value) -> Outcome<()> {
    let fixed: &[&str] = match place.collection {
        "networks" => &[
            "description",
            "autoCreateSubnetworks",
            "IPv4Range",
            "networkProfile",
            "subnetworks",
        ],
        "subnetworks" => &[
            "description",
            "network",
            "ipCidrRange",
            "privateIpGoogleAccess",
        ],
        _ => return Ok(()),
    };
    let same = |field: &str| match (live.at(field), patched.at(field)) {
        (Value::String(live), Value::String(sent)) if field == "network" => live.ends_with(sent),
        (Value::Null, sent) => sent.is_null() || is_empty_list(sent) || sent == "",
        (live, sent) => live == sent,
    };
    if let Some(field) = fixed.iter().find(|field| !same(field)) {
        return Err(invalid(
            field,
            patched.at(field),
            "This field cannot be changed by a patch.",
        ));
    }
    if place.collection == "networks" {
        return Ok(());
    }
    let changed: Vec<&str> = entries(patched)
        .map(|(field, _)| field.as_str())
        .filter(|field| *field != "fingerprint" && !same(field))
        .collect();
    require!(
        changed.len() <= 1,
        "invalid",
        "Only one field of a subnetwork can be modified at a time, not {}.",
        changed.join(" and ")
    );
    let (old, new) = (
        live.list("secondaryIpRanges"),
        patched.list("secondaryIpRanges"),
    );
    require!(
        old.iter().all(|range| new.contains(range)) || new.iter().all(|range| old.contains(range)),
        "invalid",
        "Invalid value for field 'resource.secondaryIpRanges': ''. Cannot add and remove secondary IP ranges in the same request, or modify an existing one."
    );
    Ok(())
}

pub fn effective_firewalls(store: &Store, place: &Place) -> Outcome {
    let rules = rules_of(store, place.project, find(store, &place.path())?);
    Ok(Reply::json(200, &json!({"firewalls": rules})))
}

pub fn rules_of<'a>(store: &'a Store, project: &str, network: &Value) -> Vec<&'a Value> {
    let rules = store.under(&key(&format!("projects/{project}/global/firewalls")));
    rules
        .map(|(_, rule)| rule)
        .filter(|rule| rule["network"] == network["selfLink"])
        .collect()
}

pub fn switch_to_custom(network: &mut Value) -> Outcome<()> {
    require!(
        network["autoCreateSubnetworks"] == true,
        "badRequest",
        "The network is not in auto subnet mode."
    );
    network.set("autoCreateSubnetworks", false);
    Ok(())
}

pub fn expand(subnetwork: &mut Value, wanted: &str) -> Outcome<()> {
    let (old, new) = (
        range("ipCidrRange", subnetwork.text("ipCidrRange"))?,
        range("ipCidrRange", wanted)?,
    );
    if old == new || !new.contains(&old) {
        return Err(invalid(
            "ipCidrRange",
            new,
            "The new range must be a strict superset of the original one.",
        ));
    }
    subnetwork.set("ipCidrRange", wanted);
    Ok(())
}

pub fn created(store: &mut Store, place: &Place, record: &Value) {
    if place.collection == "subnetworks" {
        store.update(&key(record.text("network")), |network| {
            network.push("subnetworks", record.text("selfLink"))
        });
    }
    if place.collection == "networks" && record["autoCreateSubnetworks"] == true {
        for (region, range) in REGIONS {
            let mut fields = subnetwork_defaults(range.parse().unwrap_or_default());
            fields.set("network", record.text("selfLink"));
            add(
                store,
                &Place {
                    scope: format!("regions/{region}"),
                    collection: "subnetworks",
                    ..place.clone()
                },
                &fields,
            );
        }
    }
}

/// The path of a resource that keeps this one from being deleted.
pub fn user_of(store: &Store, place: &Place, record: &Value) -> Option<String> {
    let field = place
        .collection
        .strip_suffix('s')
        .filter(|field| field.ends_with("network"))?;
    let automatic = |user: &Value| {
        record["autoCreateSubnetworks"] == true
            && user["kind"] == "compute#subnetwork"
            && user["name"] == record["name"]
    };
    let mut records = store.under(&key(&format!("projects/{}", place.project)));
    let (_, user) =
        records.find(|(_, user)| user[field] == record["selfLink"] && !automatic(user))?;
    Some(user.text("selfLink").trim_start_matches(LINKS).to_owned())
}

/// Called just before a record is removed.
pub fn deleted(store: &mut Store, record_key: &str) {
    let record = store.get(record_key).cloned().unwrap_or_default();
    record
        .texts("subnetworks")
        .into_iter()
        .for_each(|link| store.remove(&key(link)));
    if record["kind"] == "compute#subnetwork" {
        store.update(&key(record.text("network")), |network| {
            let kept: Vec<&Value> = network
                .list("subnetworks")
                .iter()
                .filter(|link| **link != record["selfLink"])
                .collect();
            network.set("subnetworks", json!(kept));
            network.prune(&is_empty_list);
        });
    }
}
