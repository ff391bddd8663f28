//! Random policies on all three clouds, judged by evaluators that share no code with the product.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{ALL, AZURE, GCP, policy, rig};
use crate::ec2::{find, seeds};
use crate::firewall::evaluate::{Machine, Packet, aws_allows, azure_allows, gcp_allows, in_range};

const SERVICES: [&str; 8] = [
    "tcp:22",
    "tcp:22-23",
    "tcp:20-30",
    "tcp",
    "udp:22",
    "icmp",
    "esp",
    "all",
];
const PEERS: [&str; 8] = [
    "10.0.0.0/24",
    "10.0.0.0/23",
    "10.0.0.0/20",
    "0.0.0.0/0",
    "2001:db8::/32",
    "2001:db8::/34",
    "any",
    "self",
];
/// Both sides of each edge of the peers.
const ADDRESSES: [&str; 11] = [
    "9.255.255.255",
    "10.0.0.0",
    "10.0.0.255",
    "10.0.1.0",
    "10.0.1.255",
    "10.0.2.0",
    "10.0.16.0",
    "10.128.0.9",
    "2001:db8:3fff::",
    "2001:db8:4000::",
    "2001:db9::",
];
/// 1 stands for the ICMP of the peer's family.
const PROBES: [(u8, u16); 12] = [
    (6, 19),
    (6, 20),
    (6, 22),
    (6, 23),
    (6, 24),
    (6, 30),
    (6, 31),
    (17, 22),
    (17, 23),
    (1, 2048),
    (50, 0),
    (47, 0),
];

struct Rule {
    allows: bool,
    service: &'static str,
    peers: Vec<&'static str>,
}

struct Policy {
    inbound: Vec<Rule>,
    outbound: Option<Vec<Rule>>,
}

impl Policy {
    fn random(random: &mut Rng) -> Self {
        let has_outbound = random.bool();
        let mut rules = |most: usize, peers: &[&'static str]| -> Vec<Rule> {
            let count = random.usize(1..=most);
            let rule = |_| Rule {
                allows: random.u8(..5) < 3,
                service: SERVICES[random.usize(..SERVICES.len())],
                peers: (0..random.usize(1..3))
                    .map(|_| peers[random.usize(..peers.len())])
                    .collect(),
            };
            (0..count).map(rule).collect()
        };
        Self {
            inbound: rules(5, &PEERS),
            // Google cannot name a destination by tag.
            outbound: has_outbound.then(|| rules(2, &PEERS[..7])),
        }
    }

    fn file(&self, targets: &str) -> String {
        let list = |rules: &[Rule], key: &str| -> Value {
            let verb = |rule: &Rule| if rule.allows { "allow" } else { "deny" };
            rules
                .iter()
                .map(|rule| json!({verb(rule): rule.service, key: rule.peers}))
                .collect()
        };
        let outbound = self
            .outbound
            .as_ref()
            .map(|rules| format!("outbound: {}", list(rules, "to")));
        policy(
            "web",
            &format!(
                "inbound: {}, {}",
                list(&self.inbound, "from"),
                outbound.unwrap_or_default()
            ),
            targets,
        )
    }

    fn allows(&self, packet: &Packet) -> bool {
        let rules = match (packet.inbound, &self.outbound) {
            (true, _) => &self.inbound,
            (false, Some(rules)) => rules,
            (false, None) => return true,
        };
        let matches = |rule: &&Rule| {
            let (protocol, ports) = rule.service.split_once(':').unwrap_or((rule.service, "*"));
            let protocol = if protocol == "icmp" && packet.peer.address.is_ipv6() {
                "icmpv6"
            } else {
                protocol
            };
            let is_peer = |peer: &&str| {
                *peer == "any"
                    || packet.peer.is_at(peer)
                    || (*peer == "self" && packet.peer.is_in("web"))
            };
            packet.has_protocol(protocol)
                && in_range(packet.port, ports)
                && rule.peers.iter().any(is_peer)
        };
        rules.iter().find(matches).is_some_and(|rule| rule.allows)
    }
}

fn packets(group_id: &str) -> Vec<Packet> {
    let member = ["web", "VirtualNetwork", group_id];
    let mut packets = Vec::new();
    for address in ADDRESSES {
        for (protocol, port) in PROBES {
            let protocol = if protocol == 1 && address.contains(':') {
                58
            } else {
                protocol
            };
            for (inbound, groups) in [
                (true, &member[..]),
                (true, &member[1..2]),
                (true, &[]),
                (false, &[]),
            ] {
                let mut packet = Packet::inbound(protocol, port, address);
                (packet.inbound, packet.peer) = (inbound, Machine::new(address, groups));
                packet.local.groups.push("web".to_owned());
                packets.push(packet);
            }
        }
    }
    packets
}

fn judge(cloud: &str, firewalls: &Value) -> Box<dyn Fn(&Packet) -> bool> {
    let (group, nsg, rules) = (
        find(firewalls, "web"),
        firewalls["azure"][0].clone(),
        firewalls["gcp"].clone(),
    );
    match cloud {
        "aws" => Box::new(move |packet| aws_allows(group.as_ref().unwrap(), packet)),
        "azure" => Box::new(move |packet| azure_allows(&nsg, packet)),
        _ => Box::new(move |packet| gcp_allows(&rules, "default", packet)),
    }
}

#[test]
fn every_cloud_gives_the_policys_verdict_and_every_change_is_hitless() {
    let mut on_ec2 = 0;
    for seed in seeds(6) {
        let (rig, mut random) = (rig(), Rng::with_seed(seed));
        rig.sandbox()
            .set_conditions(json!({"operation_ms": 0, "snapshots": true, "rule_quota": 2000}));
        let (old, new) = (Policy::random(&mut random), Policy::random(&mut random));
        // EC2 has no deny, and refuses some policies. That must be the only reason.
        let offline = [&old, &new].map(|policy| rig.validate(&policy.file(ALL)));
        let with_ec2 = offline.iter().all(|outcome| outcome.code == 0);
        assert!(
            offline
                .iter()
                .all(|outcome| outcome.code == 0 || outcome.mentions("expressed on EC2")),
            "{offline:?}"
        );
        on_ec2 += u64::from(with_ec2);
        let (targets, clouds) = match with_ec2 {
            true => (ALL.to_owned(), &["aws", "azure", "gcp"][..]),
            false => (format!("{AZURE}, {GCP}"), &["azure", "gcp"][..]),
        };
        let story = format!("seed {seed}\n{}{}", old.file(&targets), new.file(&targets));
        let mut writes = Vec::new();
        let mut all = Vec::new();
        for policy in [&old, &new] {
            rig.apply(&policy.file(&targets)).exits(0);
            writes = rig.sandbox().take_writes();
            let firewalls = rig.sandbox().firewalls();
            all = packets(
                find(&firewalls, "web").unwrap_or_default()["id"]
                    .as_str()
                    .unwrap_or("none"),
            );
            for cloud in clouds {
                let allows = judge(cloud, &firewalls);
                let wrong = all
                    .iter()
                    .find(|packet| allows(packet) != policy.allows(packet));
                assert!(wrong.is_none(), "{cloud}: {wrong:?}, {story}");
            }
        }
        all.retain(|packet| old.allows(packet) == new.allows(packet));
        for write in &writes {
            let allows = judge(&write.cloud, &write.firewalls);
            let hit = all
                .iter()
                .find(|packet| allows(packet) != new.allows(packet));
            assert!(
                hit.is_none(),
                "after {} {} {}: {hit:?}, {story}",
                write.method,
                write.path,
                write.action
            );
        }
        rig.check(&new.file(&targets)).exits(0);
    }
    assert!(on_ec2 * 4 >= seeds(6).end, "only {on_ec2} reached EC2");
}
