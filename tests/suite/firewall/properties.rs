//! Random rule sets, one after another, judged packet by packet. `CLOUDBARE_TEST_SEEDS` makes the chain longer.
//!
//! Rules draw on a few overlapping networks and ranges, and packets on one point of each cell that those make.

use fastrand::Rng;
use serde_json::{Value, json};

use super::evaluate::{Machine, Packet, azure_allows, gcp_allows};
use super::flows::Flow;
use super::rig;
use crate::support::Rig;

const NETWORKS: [&str; 6] = [
    "10.0.0.0/8",
    "10.0.0.0/23",
    "10.0.0.0/24",
    "10.0.1.0/24",
    "203.0.113.0/24",
    "0.0.0.0/0",
];
const NETWORKS_V6: [&str; 2] = ["2001:db8::/32", "::/0"];
const PEERS: [&str; 9] = [
    "10.0.0.5",
    "10.0.1.5",
    "10.5.0.1",
    "192.168.0.1",
    "203.0.113.9",
    "8.8.8.8",
    "2001:db8::1",
    "2600::1",
    "fd00::1",
];
const LOCAL_NETWORK: &str = "10.200.0.0/24";
const LOCALS: [&str; 3] = ["10.200.0.4", "10.201.0.4", "fd00::4"];
const RANGES: [&str; 4] = ["22", "80-90", "85-443", "22-85"];
const PORTS: [u16; 8] = [21, 22, 79, 80, 85, 90, 443, 444];
const GROUPS: [&str; 2] = ["a", "b"];

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("CLOUDBARE_TEST_SEEDS").map_or(20, |count| count.parse().unwrap())
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// One or two of them.
fn some<'a>(rng: &mut Rng, choices: &[&'a str]) -> Vec<&'a str> {
    (0..rng.u8(1..3)).map(|_| pick(rng, choices)).collect()
}

fn packets(rng: &mut Rng, azure: bool) -> Vec<Packet> {
    let groups =
        |rng: &mut Rng| -> Vec<&str> { GROUPS.into_iter().filter(|_| rng.u8(..3) == 0).collect() };
    let packet = |_| {
        let mut peer = Machine::new(pick(rng, &PEERS), &groups(rng));
        let local = if peer.address.is_ipv6() {
            LOCALS[2]
        } else {
            pick(rng, &LOCALS[..2])
        };
        let mut local = Machine::new(local, &groups(rng));
        if azure {
            local.groups.push("VirtualNetwork".into());
            if peer.is_public() {
                peer.groups = Vec::from_iter(rng.bool().then(|| "Storage".into()));
            } else if !peer.groups.is_empty() || rng.bool() {
                peer.groups.push("VirtualNetwork".into());
            }
        }
        let icmp = if peer.address.is_ipv6() { 58 } else { 1 };
        Packet {
            inbound: rng.u8(..4) > 0,
            protocol: pick(rng, &[6, 6, 6, 6, 17, icmp, 50]),
            port: pick(rng, &PORTS),
            source_port: pick(rng, &[53, 40_000]),
            peer,
            local,
        }
    };
    (0..400).map(packet).collect()
}

/// Keeps, drops, redraws or swaps rules, so that one set resembles the last.
fn evolve(rng: &mut Rng, rules: &mut [Option<Value>], draw: fn(&mut Rng) -> Value) {
    for rule in rules.iter_mut() {
        match rng.u8(..8) {
            0 => *rule = None,
            1..4 => *rule = Some(draw(rng)),
            _ => {}
        }
    }
    rules.swap(rng.usize(..rules.len()), rng.usize(..rules.len()));
}

fn nsg_rule(rng: &mut Rng) -> Value {
    let inbound = rng.u8(..4) > 0;
    let (far, near) = if inbound {
        ("source", "destination")
    } else {
        ("destination", "source")
    };
    let protocol = pick(rng, &["Tcp", "Tcp", "Udp", "*", "*", "Icmp", "Esp"]);
    let mut rule = json!({
        "direction": if inbound { "Inbound" } else { "Outbound" },
        "access": pick(rng, &["Allow", "Deny"]),
        "protocol": protocol,
    });
    let kind = rng.u8(..8);
    match kind {
        0 => rule[format!("{far}_application_security_groups")] = some(rng, &GROUPS).into(),
        1 => rule[format!("{far}_address_prefix")] = some(rng, &NETWORKS_V6).into(),
        2..5 => {
            rule[format!("{far}_address_prefix")] =
                pick(rng, &["*", "Internet", "VirtualNetwork", "Storage"]).into()
        }
        _ => rule[format!("{far}_address_prefix")] = some(rng, &NETWORKS).into(),
    }
    match rng.u8(..8) {
        0 => rule[format!("{near}_application_security_groups")] = some(rng, &GROUPS).into(),
        1 if kind != 1 => rule[format!("{near}_address_prefix")] = LOCAL_NETWORK.into(),
        2 => rule[format!("{near}_address_prefix")] = "VirtualNetwork".into(),
        _ => {}
    }
    if !["Icmp", "Esp"].contains(&protocol) {
        if rng.u8(..3) > 0 {
            rule["destination_port_range"] = some(rng, &RANGES).into();
        }
        if rng.u8(..6) == 0 {
            rule["source_port_range"] = "1024-65535".into();
        }
    }
    rule
}

fn gce_rule(rng: &mut Rng) -> Value {
    let inbound = rng.u8(..5) > 0;
    let (far, near) = if inbound {
        ("source", "destination")
    } else {
        ("destination", "source")
    };
    let mut rule = json!({
        "direction": if inbound { "INGRESS" } else { "EGRESS" },
        "priority": pick(rng, &[0, 900, 1000, 1000, 65535]),
        "disabled": rng.u8(..10) == 0,
    });
    let services = match rng.u8(..6) {
        0 => "all".to_owned(),
        1 => format!("udp:{};icmp;esp", pick(rng, &RANGES)),
        2 => "tcp".to_owned(),
        _ => format!("tcp:{}", some(rng, &RANGES).join(",")),
    };
    rule[pick(rng, &["allowed", "allowed", "denied"])] = services.into();
    let kind = rng.u8(..8);
    if inbound && (1..3).contains(&kind) {
        rule["source_tags"] = some(rng, &GROUPS).into();
    }
    if !inbound || kind != 1 {
        rule[format!("{far}_ranges")] =
            some(rng, if kind == 0 { &NETWORKS_V6 } else { &NETWORKS }).into();
    }
    if kind != 0 && rng.u8(..8) == 0 {
        rule[format!("{near}_ranges")] = LOCAL_NETWORK.into();
    }
    if rng.u8(..3) == 0 {
        rule["target_tags"] = some(rng, &GROUPS).into();
    }
    rule
}

/// What one step of a chain exercised, so that a test can tell that it judged something.
#[derive(Debug, Default)]
struct Judged {
    changed: usize,
    reported: usize,
    writes: usize,
}

/// Applies the documents and holds the run to every promise.
fn step(
    rig: &Rig,
    documents: &Value,
    packets: &[Packet],
    allows: fn(&Value, &Packet) -> bool,
    judged: &mut Judged,
) {
    let (file, before) = (documents.to_string(), rig.sandbox().firewalls());
    rig.sandbox().take_requests();
    let report = rig.apply_json(&file).exits(0).json();
    let (writes, after) = (rig.sandbox().take_writes(), rig.sandbox().firewalls());
    rig.assert_settled(&file);
    judged.writes += writes.len();

    let flows = |list: &str| -> Vec<Flow> {
        let resources = report["resources"].as_array().unwrap().iter();
        let entries = resources.filter_map(|resource| resource["traffic"][list].as_array());
        entries.flatten().map(Flow::read).collect()
    };
    let reported = [(flows("opened"), true), (flows("closed"), false)];
    let context =
        |packet: &Packet| format!("{packet:?}\nbefore {before}\nfile {file}\nreport {report}");
    for packet in packets {
        let (old, new) = (allows(&before, packet), allows(&after, packet));
        if old == new {
            for (index, write) in writes.iter().enumerate() {
                assert_eq!(
                    allows(&write.firewalls, packet),
                    old,
                    "after write {index}: {}",
                    context(packet)
                );
            }
        }
        // The report takes members of a group to have private addresses.
        if packet.peer.is_public() && GROUPS.iter().any(|group| packet.peer.is_in(group)) {
            continue;
        }
        for (flows, opens) in &reported {
            let flips = |packet: &Packet| {
                allows(&after, packet) == *opens && allows(&before, packet) != *opens
            };
            let about: Vec<&Flow> = flows.iter().filter(|flow| flow.holds(packet)).collect();
            if old != new && new == *opens {
                judged.changed += 1;
                assert!(!about.is_empty(), "not reported: {}", context(packet));
            }
            for flow in about {
                judged.reported += 1;
                assert!(
                    witnesses(flow, packet).iter().any(flips),
                    "wrongly reported: {}",
                    context(packet)
                );
            }
        }
    }
}

/// A line speaks of machines that are in its groups and no others, and of some address that a member may have.
fn witnesses(flow: &Flow, packet: &Packet) -> Vec<Packet> {
    let azure = packet.local.is_in("VirtualNetwork");
    let machines = |own: &Machine, end: &super::flows::End, pool: &[&str], is_local: bool| {
        let mut groups: Vec<&str> = end.groups.iter().copied().collect();
        if azure && (is_local || groups.iter().any(|group| GROUPS.contains(group))) {
            groups.push("VirtualNetwork");
        }
        let own = own.address.to_string();
        let addresses = if end.groups.is_empty() && !is_local {
            &[&*own]
        } else {
            pool
        };
        addresses
            .iter()
            .map(|address| Machine::new(address, &groups))
            .collect::<Vec<_>>()
    };
    let mut witnesses = Vec::new();
    for peer in machines(&packet.peer, &flow.peer, &PEERS, false) {
        for local in machines(&packet.local, &flow.target, &LOCALS, true) {
            let is_free = !flow.target.groups.is_empty()
                || peer.address.is_ipv4() != packet.peer.address.is_ipv4();
            if peer.address.is_ipv4() == local.address.is_ipv4()
                && (is_free || local.address == packet.local.address)
            {
                let peer = peer.clone();
                witnesses.push(Packet {
                    peer,
                    local,
                    ..packet.clone()
                });
            }
        }
    }
    witnesses
}

#[test]
fn random_nsgs_converge_in_one_write_and_report_their_traffic_exactly() {
    let rig = rig();
    for group in GROUPS {
        let path = format!(
            "/resourceGroups/shop/providers/Microsoft.Network/applicationSecurityGroups/{group}"
        );
        rig.sandbox()
            .azure("PUT", &path, json!({"location": "westeurope"}))
            .ok();
    }
    let (mut rules, mut judged) = (vec![None; 6], Judged::default());
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        evolve(&mut rng, &mut rules, nsg_rule);
        let numbered = rules.iter().enumerate().filter_map(|(index, rule)| {
            let mut rule: Value = rule.clone()?;
            rule["name"] = format!("r{}", (index + seed as usize / 3) % 6).into();
            rule["priority"] = (100 + index).into();
            Some(rule)
        });
        let document = json!({"kind": "azure.nsg", "group": "shop", "name": "web", "rules": Value::from_iter(numbered)});
        let allows = |all: &Value, packet: &Packet| azure_allows(&all["azure"][0], packet);
        let writes = judged.writes;
        step(
            &rig,
            &document,
            &packets(&mut rng, true),
            allows,
            &mut judged,
        );
        assert!(judged.writes <= writes + 1);
    }
    assert!(judged.changed > 0 && judged.reported > 0, "{judged:?}");
}

#[test]
fn random_gce_rules_converge_hitlessly_and_report_their_traffic_exactly() {
    let rig = rig();
    let (mut rules, mut judged) = (vec![None; 6], Judged::default());
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        evolve(&mut rng, &mut rules, gce_rule);
        // Half of the rules belong to a policy, and are removed by being left out.
        let documents = rules.iter().enumerate().filter_map(|(index, rule)| {
            let mut document = match rule {
                Some(rule) => rule.clone(),
                None if index > 3 => return None,
                None => json!({"state": "absent"}),
            };
            for (key, value) in [
                ("kind", "gcp.firewall"),
                ("network", "lab"),
                ("replace", "yes"),
                ("name", &format!("r{index}")),
            ] {
                document[key] = value.into();
            }
            if index >= 3 {
                document["policy"] = "p".into();
            }
            Some(document)
        });
        let allows = |all: &Value, packet: &Packet| gcp_allows(&all["gcp"], "lab", packet);
        step(
            &rig,
            &documents.collect(),
            &packets(&mut rng, false),
            allows,
            &mut judged,
        );
        // The default network has four rules.
        let count = rig.sandbox().firewalls()["gcp"].as_array().unwrap().len();
        assert_eq!(count, 4 + rules.iter().flatten().count());
    }
    assert!(judged.changed > 0 && judged.reported > 0, "{judged:?}");
}

#[test]
fn rules_with_random_values_get_a_verdict_and_never_a_crash() {
    let junk = json!([
        null, true, -1, 0, 1.5, 65536, 1e30, "", " ", "*", ",", "é\u{1b}", "tcp:", "-", "1-", "::", "/", "10.0.0.0/", "a/b",
        "0.0.0.0/0", "[cloudbare policy ]", [], [[]], [null], ["*", "*"], {}, {"ports": {}}, [{"ip_protocol": 300}]
    ]);
    let rig = Rig::new();
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let document = |index: usize| {
            let azure = index.is_multiple_of(2);
            let mut rule = if azure {
                nsg_rule(&mut rng)
            } else {
                gce_rule(&mut rng)
            };
            rule["name"] = format!("r{index}").into();
            rule["priority"] = 100.into();
            rule["description"] = "text".into();
            let mut expect = json!({"deny": "udp:9", "from": "8.8.8.8", "target": "any"});
            let spoilt = if rng.u8(..4) == 0 {
                &mut expect
            } else {
                &mut rule
            };
            let fields = spoilt
                .as_object_mut()
                .unwrap()
                .values_mut()
                .collect::<Vec<_>>();
            *rng.choice(fields).unwrap() = rng.choice(junk.as_array().unwrap()).unwrap().clone();
            if azure {
                rule = json!({"group": "shop", "name": format!("g{index}"), "rules": [rule]});
            }
            rule["kind"] = if azure { "azure.nsg" } else { "gcp.firewall" }.into();
            rule["expect"] = json!([expect]);
            rule
        };
        rig.validate(&Value::from_iter((0..60).map(document)).to_string())
            .exits(2)
            .says("main.yaml:")
            .never_says("panicked");
    }
}
