//! `kind: firewall`: one policy on three clouds.

mod properties;

use serde_json::{Value, json};

use crate::support::Rig;

const AWS: &str = "{aws: {}}";
const GCP: &str = "{gcp: {}}";
const AZURE: &str = "{azure: {group: shop, location: westeurope}}";
const ALL: &str =
    "{aws: {rule_quota: 1000}}, {gcp: {}}, {azure: {group: shop, location: westeurope}}";
const GCE_RULES: &str = "/compute/v1/projects/sandbox/global/firewalls";

fn policy(name: &str, keys: &str, targets: &str) -> String {
    format!("---\n{{kind: firewall, name: {name}, targets: [{targets}],\n {keys}}}\n")
}

fn rig() -> Rig {
    let rig = Rig::with_conditions(json!({"operation_ms": 0}));
    rig.sandbox()
        .azure(
            "PUT",
            "/resourceGroups/shop",
            json!({"location": "westeurope"}),
        )
        .ok();
    rig
}

fn gce_names(rig: &Rig) -> Vec<String> {
    let firewalls = rig.sandbox().firewalls();
    let names = firewalls["gcp"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["name"].as_str().unwrap().to_owned());
    names.filter(|name| !name.starts_with("default-")).collect()
}

#[test]
fn the_example_applies_to_three_clouds_is_then_silent_and_deletes_cleanly() {
    let rig = Rig::with_sandbox();
    let example = include_str!("../../../definitions/policy/web.yaml");
    rig.apply(example).exits(0);
    let clouds: std::collections::BTreeSet<_> = rig
        .sandbox()
        .take_writes()
        .into_iter()
        .map(|write| write.cloud)
        .collect();
    assert_eq!(clouds.len(), 3);
    rig.apply(example).exits(0).says("No changes");
    rig.check(&rig.run_on(example, &["render"]).exits(0).stdout)
        .exits(0);
    assert!(rig.sandbox().take_writes().is_empty());
    rig.delete(example)
        .exits(0)
        .says("15 deleted")
        .never_says("no longer in the policy");
    assert!(
        rig.sandbox()
            .take_writes()
            .iter()
            .all(|write| write.status < 300)
    );
    assert_eq!(gce_names(&rig), [""; 0]);
    let firewalls = rig.sandbox().firewalls();
    assert_eq!(
        (crate::ec2::find(&firewalls, "web"), &firewalls["azure"]),
        (None, &json!([]))
    );
}

#[test]
fn a_new_rule_touches_no_other() {
    let rig = rig();
    let rest = "{allow: 'tcp:80', from: any}, {deny: 'tcp:22', from: 10.128.0.0/9}, {allow: 'tcp:22', from: 10.0.0.0/8}";
    rig.apply(&policy("web", &format!("inbound: [{rest}]"), ALL))
        .exits(0);
    rig.sandbox().take_requests();
    let edited = policy(
        "web",
        &format!("inbound: [{{allow: 'udp:53', from: 10.0.0.0/8}}, {rest}]"),
        ALL,
    );
    let report = rig.apply_json(&edited).exits(0).json();
    assert_eq!(rig.sandbox().take_writes().len(), 3);
    for resource in report["resources"].as_array().unwrap() {
        let mut lines = resource["diff"].as_str().unwrap().lines().skip(2);
        assert!(lines.all(|line| !line.starts_with('-')), "{resource}");
    }
}

#[test]
fn on_gce_only_its_own_obsolete_rules_are_removed() {
    let rig = rig();
    let foreign = json!({"name": "web-in-allow-by-hand", "allowed": [{"IPProtocol": "udp"}], "targetTags": ["web"]});
    rig.sandbox().gcp("POST", GCE_RULES, foreign).ok();
    let allows = |name, port| {
        policy(
            name,
            &format!("inbound: [{{allow: 'tcp:{port}', from: 10.0.0.0/8}}]"),
            GCP,
        )
    };
    rig.apply(&(allows("web", 80) + &allows("web-in", 80)))
        .exits(0);
    let before = gce_names(&rig);
    rig.apply(&allows("web", 81)).exits(0);
    let after = gce_names(&rig);
    assert_eq!(
        (
            after.len(),
            before.iter().filter(|name| after.contains(name)).count()
        ),
        (7, 6)
    );
    rig.apply(&policy("web", "state: absent", GCP)).exits(0);
    assert_eq!(gce_names(&rig).len(), 4);
}

#[test]
fn policies_that_name_each_other_are_applied_and_deleted_in_one_run() {
    let rig = rig();
    rig.sandbox()
        .azure(
            "PUT",
            "/resourceGroups/data",
            json!({"location": "westeurope"}),
        )
        .ok();
    let admits = |other| {
        format!(
            "inbound: [{{allow: 'tcp:1', from: 'firewall:{other}'}}], expect: [{{allow: 'tcp:1', from: 'firewall:{other}'}}]"
        )
    };
    let db = "{aws: {}}, {gcp: {target_tags: [sql]}}, {azure: {group: data, location: West Europe, subscription_id: '{{ subscription_id }}'}}";
    let yaml = policy("web", &admits("db"), ALL) + &policy("db", &admits("web"), db);
    rig.apply(&yaml).exits(0);
    rig.check(&yaml).exits(0);
    let firewalls = rig.sandbox().firewalls();
    let is_link =
        |rule: &Value| rule["sourceTags"] == json!(["sql"]) && rule["targetTags"] == json!(["web"]);
    assert!(firewalls["gcp"].as_array().unwrap().iter().any(is_link));
    rig.delete(&yaml).exits(0);
    assert_eq!(rig.sandbox().firewalls()["azure"], json!([]));
}

#[test]
fn what_a_target_cannot_express_is_refused_with_the_rule_and_the_reason() {
    let rig = Rig::new();
    for (target, rules, reason) in [
        (
            AWS,
            "inbound: [{deny: tcp, from: self}, {allow: 'tcp:22', from: 10.0.0.0/8}]",
            "inbound rule 2 cannot be expressed on EC2",
        ),
        (
            AWS,
            "inbound: [{deny: tcp, from: 10.0.0.0/8}, {allow: 'tcp:22', from: self}]",
            "move it above inbound rule 1",
        ),
        (
            AWS,
            "inbound: [{deny: 'tcp:22', from: any}, {allow: all, from: any}]",
            "quota of 60",
        ),
        (
            AWS,
            "inbound: [{allow: 'sctp:9', from: any}]",
            "every port of sctp",
        ),
        (
            AWS,
            "inbound: [{allow: tcp, from: any, description: it's}]",
            "does not accept",
        ),
        (GCP, "inbound: [{allow: 'icmp:8', from: any}]", "ICMP types"),
        (GCP, "outbound: [{allow: tcp, to: self}]", "outbound rule 1"),
        (AZURE, "inbound: [{allow: gre, from: any}]", "but not gre"),
        (
            AZURE,
            "inbound: [{allow: 'icmp:8', from: any}]",
            "ICMP types",
        ),
        (
            AZURE,
            "inbound: [{allow: tcp, from: 'firewall:wbe'}]",
            "no policy `wbe`",
        ),
        (AZURE, "inbound: [{allow: tcp}]", "from: any"),
        (
            AZURE,
            "inbound: [{allow: tcp, from: 10.0.0.0/33}]",
            "not a network",
        ),
        (
            ALL,
            "inbound: [{allow: tcp, from: any}], expect: [{deny: 'tcp:22', from: internet}]",
            "does not hold",
        ),
    ] {
        rig.validate(&policy("web", rules, target))
            .exits(2)
            .says("main.yaml:3:")
            .says(reason);
    }
}

#[test]
fn host_bits_and_shadowed_rules_are_warned_about() {
    let yaml = policy(
        "web",
        "inbound: [{allow: udp, from: 10.0.0.1/8}, {deny: 'udp:53', from: 10.1.0.0/16}]",
        AWS,
    );
    Rig::new()
        .validate(&yaml)
        .exits(0)
        .says("host bits")
        .says("inbound rule 2 can never match");
}

#[test]
fn a_target_may_wait_for_a_value() {
    let rig = rig();
    let group = "{group: later, path: '', definition: {location: westeurope}, register: made}\n";
    let target = "{azure: {group: later, location: '{{ made.response.location }}'}}";
    let yaml = group.to_owned() + &policy("web", "inbound: []", target);
    rig.check(&yaml).exits(1);
    rig.apply(&yaml).exits(0);
    rig.check(&yaml).exits(0);
}
