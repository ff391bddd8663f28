//! Rules as people write them, and the mistakes that they make.

use serde_json::json;

use super::{group, rules, seeds, stored};
use crate::support::Rig;

#[test]
fn every_spelling_of_a_rule_reaches_ec2_as_one_rule() {
    let rig = Rig::with_sandbox();
    let yaml = "
kind: aws.security_group
name: web
rules:
  - proto: TCP
    ports: 80,443
    cidr_ip: [[10.0.0.1], ['10.0.0.1/32']]
  - {proto: 6, from_port: '90', to_port: 85, cidr_ipv6: '2001:DB8:0::/32'}
  - {proto: udp, ports: [all, 9-7], cidr_ip: 10.0.0.0/8}
  - {proto: icmp, from_port: 15, to_port: -1, cidr_ip: 10.0.0.0/8}
  - {proto: icmpv6, cidr_ipv6: '::/0'}
  - {proto: 1, icmp_type: 3, icmp_code: 4, cidr_ip: 10.0.0.0/8}
  - {proto: gre, ports: 22, cidr_ip: 10.0.0.0/8}
egress_rules:
  - {proto: -1, from_port: 0, to_port: 0, cidr_ip: 10.0.0.0/8}
";
    let report = rig.converge(yaml).json();
    let wanted = [
        "in 47 -1 -1 10.0.0.0/8",
        "in icmp 15 -1 10.0.0.0/8",
        "in icmp 3 4 10.0.0.0/8",
        "in icmpv6 -1 -1 ::/0",
        "in tcp 443 443 10.0.0.1/32",
        "in tcp 80 80 10.0.0.1/32",
        "in tcp 85 90 2001:db8::/32",
        "in udp 0 65535 10.0.0.0/8",
        "in udp 7 9 10.0.0.0/8",
        "out -1 -1 -1 10.0.0.0/8",
    ];
    assert_eq!(rules(&rig, "web"), wanted);
    assert_eq!(
        report["resources"][0]["warnings"]
            .to_string()
            .matches("every port is open")
            .count(),
        1
    );
}

#[test]
fn each_mistake_is_named_with_its_line_before_any_request() {
    let mistakes = [
        ("rules: [{ports: 22}]", "names no source"),
        ("rules: [{ports: 22, cidr_ip: []}]", "names no source"),
        ("rules: [{cidr_ip: 10.0.0.0/8}]", "must name its ports"),
        ("rules: [{ports: 65536, self: true}]", "not a port"),
        (
            "rules: [{from_port: -1, to_port: -1, self: true}]",
            "ports: all",
        ),
        ("rules: [{from_port: 22, self: true}]", "go together"),
        (
            "rules: [{ports: 22, from_port: 22, self: true}]",
            "only one of",
        ),
        (
            "rules: [{proto: tpc, ports: 22, self: true}]",
            "not a protocol",
        ),
        ("rules: [{proto: icmp, ports: 8, self: true}]", "icmp_type"),
        (
            "rules: [{proto: icmp, icmp_code: 1, self: true}]",
            "needs a type",
        ),
        ("rules: [{icmp_type: 8, self: true}]", "proto: icmp"),
        ("rules: [{ports: 22, cidr_ip: any}]", "0.0.0.0/0"),
        ("rules: [{ports: 22, group_id: web}]", "group_name"),
        ("rules: [{ports: 22, ip_prefix: s3}]", "prefix list"),
        (
            "rules: [{ports: 22, self: true, rule_desc: it's}]",
            "does not accept",
        ),
        ("rules: [{ports: 22, self: true, rule_desc: a&b}]", "'&'"),
        ("rules: ~", "has no value"),
        ("description: café", "does not accept"),
        ("tags: {'aws:x': y}", "reserved"),
        ("tags: {x: \"\\e[31m\"}", "control character"),
        ("region: 'example.test/'", "not an AWS region"),
        ("account: 12345", "12 digits"),
        ("force_async: true", "force_async"),
    ];
    let rig = Rig::with_sandbox();
    let documents = mistakes
        .iter()
        .enumerate()
        .map(|(number, (keys, _))| group(&format!("g{number}"), keys));
    let outcome = rig
        .apply(&(documents.collect::<String>() + &group("good", "rules: []")))
        .exits(2);
    let output = format!("{}{}", outcome.stdout, outcome.stderr);
    for (number, (keys, message)) in mistakes.iter().enumerate() {
        let place = format!("main.yaml:{}:", 2 * number + 2);
        let mut about = output
            .split(&place)
            .skip(1)
            .filter_map(|rest| rest.split("main.yaml:").next());
        assert!(about.any(|text| text.contains(message)), "{keys}: {output}");
    }
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn ports_times_peers_are_limited_before_they_are_multiplied() {
    let ports: Vec<u32> = (1..3000).collect();
    let networks: Vec<String> = (0..3000)
        .map(|number| format!("10.0.{}.{}", number / 256, number % 256))
        .collect();
    let yaml = group(
        "web",
        &format!("rules: [{}]", json!({"ports": ports, "cidr_ip": networks})),
    );
    Rig::new()
        .validate(&yaml)
        .exits(2)
        .says("more than 2000 rules");
}

#[test]
fn odd_text_arrives_as_written_and_a_star_matches_only_itself() {
    let rig = Rig::with_sandbox();
    let tags = json!({"a&b=c": "<x y=\"1\">&amp;</x>", "../%2F?#": " ü 日本 + ", "empty": ""});
    let odd = "../a b&Action=x;#[1]+$*";
    let yaml = group("web1", "rules_egress: []")
        + &group("'web*'", "rules: []")
        + &group(
            &format!("'{odd}'"),
            &format!(
                "description: '{odd}', tags: {tags}, rules: [{{ports: 1, cidr_ip: 10.0.0.1, rule_desc: '{odd}'}}]"
            ),
        );
    rig.converge(&yaml);
    let live = stored(&rig, odd);
    assert_eq!((&live["description"], &live["tags"]), (&json!(odd), &tags));
    assert!(
        live["rules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|rule| rule["description"] == odd)
    );
    rig.delete(&group("'web*'", "rules: []"))
        .exits(0)
        .says("1 deleted");
    assert!(rules(&rig, "web1").is_empty());
    rig.delete(&group("''", "rules: []"))
        .exits(2)
        .says("`name` is empty");
}

#[test]
fn no_rule_however_odd_crashes_the_parser() {
    let keys = "proto ports from_port to_port icmp_type icmp_code cidr_ip cidr_ipv6 ip_prefix group_id group_name self";
    let keys: Vec<&str> = keys.split(' ').collect();
    let pieces = "tcp|icmp|58|-1|0|22|255|65535|2147483648|-|,|/|:|::|*| |é|10.0.0.1|sg-|pl-|a|true|123456789012";
    let pieces: Vec<&str> = pieces.split('|').collect();
    let rig = Rig::new();
    for seed in seeds(2) {
        let mut random = fastrand::Rng::with_seed(seed);
        let documents = (0..300).map(|number| {
            let mut rule = json!({"ports": 22, "self": true});
            for _ in 0..random.usize(1..4) {
                let text: String = (0..random.usize(1..4))
                    .map(|_| pieces[random.usize(..pieces.len())])
                    .collect();
                rule[keys[random.usize(..keys.len())]] = text.into();
            }
            if random.bool() {
                rule.as_object_mut().unwrap().remove("ports");
            }
            group(&format!("g{number}"), &format!("rules: [{rule}]"))
        });
        rig.validate(&documents.collect::<String>())
            .exits(2)
            .never_says("panicked");
    }
}
