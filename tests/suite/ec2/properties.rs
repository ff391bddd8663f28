//! From one random rule set to another, judged packet by packet after every write.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{find, group, seeds};
use crate::firewall::evaluate::{Machine, Packet, aws_allows};
use crate::firewall::flows::Flow;
use crate::support::Rig;

const GROUPS: usize = 6;
const NETWORKS: [&str; 7] = [
    "10.0.0.0/23",
    "10.0.0.0/24",
    "10.0.1.0/24",
    "10.0.0.0/8",
    "0.0.0.0/0",
    "::/0",
    "2001:db8::/32",
];
const ADDRESSES: [&str; 6] = [
    "10.0.0.1",
    "10.0.1.1",
    "10.0.2.1",
    "8.8.8.8",
    "2001:db8::1",
    "2600::1",
];
const SERVICES: [(&str, i32, i32); 8] = [
    ("tcp", 22, 22),
    ("tcp", 23, 23),
    ("tcp", 22, 23),
    ("tcp", 20, 30),
    ("udp", 22, 22),
    ("icmp", 8, -1),
    ("icmp", -1, -1),
    ("-1", -1, -1),
];

/// In the form of the sandbox's snapshots, so that the evaluator can judge rules that were never applied.
fn random_rules(random: &mut Rng) -> Vec<Value> {
    let count = random.usize(4..9);
    let rule = |_| {
        let (protocol, from, to) = SERVICES[random.usize(..SERVICES.len())];
        let peer = NETWORKS
            .get(random.usize(..=NETWORKS.len()))
            .unwrap_or(&"self");
        json!({"egress": random.u8(..4) == 0, "protocol": protocol, "from": from, "to": to, "peer": peer})
    };
    (0..count).map(rule).collect()
}

fn file(groups: &[Vec<Value>]) -> String {
    let document = |(number, rules): (usize, &Vec<Value>)| {
        let list = |egress: bool| -> Value {
            let written = |rule: &Value| {
                let mut written = json!({"proto": rule["protocol"], "from_port": rule["from"], "to_port": rule["to"]});
                match rule["peer"] == "self" {
                    true => written["self"] = json!(true),
                    false => written["cidr_ip"] = rule["peer"].clone(),
                }
                written
            };
            rules
                .iter()
                .filter(|rule| rule["egress"] == egress)
                .map(written)
                .collect()
        };
        group(
            &format!("g{number}"),
            &format!("rules: {}, rules_egress: {}", list(false), list(true)),
        )
    };
    groups.iter().enumerate().map(document).collect()
}

fn packets(own_id: &str) -> Vec<Packet> {
    let mut packets = Vec::new();
    for (protocol, port) in [
        (6, 21),
        (6, 22),
        (6, 23),
        (6, 31),
        (17, 22),
        (1, 0),
        (1, 8 * 256),
    ] {
        for address in ADDRESSES {
            for (inbound, groups) in [true, false]
                .into_iter()
                .flat_map(|way| [(way, vec![]), (way, vec!["self", own_id])])
            {
                let peer = Machine::new(address, &groups);
                packets.push(Packet {
                    inbound,
                    peer,
                    ..Packet::inbound(protocol, port, address)
                });
            }
        }
    }
    packets
}

fn is_reported(flows: &Value, packet: &Packet) -> bool {
    // A report names ICMP messages by their type.
    let port = if packet.protocol == 1 {
        packet.port / 256
    } else {
        packet.port
    };
    let packet = Packet {
        port,
        ..packet.clone()
    };
    (flows.as_array().into_iter().flatten()).any(|flow| Flow::read(flow).holds(&packet))
}

/// The places that the rules take in the fuller family of the fuller direction.
fn size(rules: &[Value]) -> usize {
    let count = |egress: bool, foreign: char| {
        let own = rules.iter().filter(|rule| {
            rule["egress"] == egress && !rule["peer"].as_str().unwrap().contains(foreign)
        });
        std::collections::HashSet::<&Value>::from_iter(own).len()
    };
    [
        count(false, ':'),
        count(false, '.'),
        count(true, ':'),
        count(true, '.'),
    ]
    .into_iter()
    .max()
    .unwrap()
}

/// Gives how many groups were refused for want of a hitless order.
fn run(seed: u64, quota: usize, lag_reads: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let mut draw = || -> Vec<Vec<Value>> {
        let fitting = std::iter::repeat_with(|| random_rules(&mut random))
            .filter(|rules| size(rules) <= quota);
        fitting.take(GROUPS).collect()
    };
    let (old, new) = (draw(), draw());
    let rig = Rig::with_sandbox();
    rig.apply(&file(&old)).exits(0);
    rig.sandbox().take_requests();
    rig.sandbox()
        .set_conditions(json!({"snapshots": true, "rule_quota": quota, "lag_reads": lag_reads}));
    let outcome = rig.apply_json(&file(&new));
    let (report, writes, end) = (
        outcome.json(),
        rig.sandbox().take_writes(),
        rig.sandbox().firewalls(),
    );
    let mut refused = 0;
    for number in 0..GROUPS {
        let name = format!("g{number}");
        let (result, last) = (&report["resources"][number], find(&end, &name).unwrap());
        let failed = result["failed"] == true;
        assert!(
            !failed || result["error"]["hint"].to_string().contains("allow_gap"),
            "seed {seed}: {result}"
        );
        refused += usize::from(failed);
        let own = writes
            .iter()
            .filter(|write| write.param("GroupId").as_deref() == last["id"].as_str());
        let states: Vec<Value> = own
            .filter_map(|write| find(&write.firewalls, &name))
            .collect();
        let (before, after) = (json!({"rules": old[number]}), json!({"rules": new[number]}));
        for packet in packets(last["id"].as_str().unwrap()) {
            let wanted = aws_allows(&after, &packet);
            assert!(
                failed || aws_allows(&last, &packet) == wanted,
                "seed {seed}, {name}: {packet:?}"
            );
            let changes = aws_allows(&before, &packet) != wanted;
            // Traffic that is reported for a network may have been open to its members already.
            if !failed && packet.peer.groups.is_empty() {
                let reported =
                    ["opened", "closed"].map(|list| is_reported(&result["traffic"][list], &packet));
                assert_eq!(
                    reported,
                    [changes && wanted, changes && !wanted],
                    "seed {seed}: {packet:?}, {result}"
                );
            }
            if !changes {
                assert!(
                    states
                        .iter()
                        .all(|state| aws_allows(state, &packet) == wanted),
                    "seed {seed}, {name}: {packet:?}"
                );
            }
        }
    }
    rig.sandbox().set_conditions(json!({"rule_quota": quota}));
    if refused > 0 {
        rig.apply(&file(&new).replace("rules: ", "allow_gap: true, rules: "))
            .exits(0);
        rig.sandbox().take_requests();
    }
    rig.apply(&file(&new)).exits(0);
    assert!(rig.sandbox().take_writes().is_empty(), "seed {seed}");
    refused
}

#[test]
fn every_change_is_hitless_and_converges() {
    for seed in seeds(4) {
        assert_eq!(run(seed, 60, seed % 2), 0, "seed {seed}");
    }
}

#[test]
fn a_change_to_a_full_group_is_hitless_or_stops() {
    let refused: usize = seeds(8).map(|seed| run(seed, 3, seed % 2 * 3)).sum();
    assert!(
        refused * 3 < seeds(8).count() * GROUPS,
        "{refused} were refused"
    );
}
