//! Opens and closes, `expect`, `explain` and the warnings of `validate`.

use serde_json::json;

use super::{group, id};
use crate::support::Rig;

fn ssh(networks: &str) -> String {
    group(
        "web",
        &format!("rules: [{{ports: 22, cidr_ip: {networks}}}]"),
    )
}

#[test]
fn widening_opens_only_the_new_half_and_splitting_changes_nothing() {
    let rig = Rig::with_sandbox();
    rig.apply(&ssh("10.0.0.0/24")).exits(0);
    rig.check(&ssh("10.0.0.0/23")).exits(1).says(" (web)");
    let report = rig.apply_json(&ssh("10.0.0.0/23")).exits(0).json();
    let opened = json!([{"direction": "inbound", "service": "tcp:22", "peer": "10.0.1.0/24"}]);
    assert_eq!(
        report["resources"][0]["traffic"],
        json!({"opened": opened, "closed": []})
    );
    rig.check(&ssh("[10.0.0.0/24, 10.0.1.0/24]"))
        .exits(1)
        .says("traffic does not change");
}

#[test]
fn a_foreign_rule_that_breaks_an_expectation_stops_every_write() {
    let rig = Rig::with_sandbox();
    rig.apply(&group("web", "rules: [{ports: 20-30, cidr_ipv6: '::/0'}]"))
        .exits(0);
    rig.sandbox().take_requests();
    let yaml = |purge| {
        group("other", "rules: []")
            + &group(
                "web",
                &format!(
                    "rules: [], purge_rules: {purge}, expect: [{{deny: 'tcp:22', from: internet}}]"
                ),
            )
    };
    rig.validate(&yaml(false)).exits(0);
    rig.apply(&yaml(false))
        .exits(2)
        .says("the rule tcp:20-30 from ::/0");
    assert!(rig.sandbox().take_writes().is_empty());
    rig.apply(&yaml(true)).exits(0);
}

#[test]
fn an_expectation_finds_a_group_under_either_spelling() {
    let rig = Rig::with_sandbox();
    rig.apply(&group("db", "rules: []")).exits(0);
    let db = id(&rig, "db");
    for (peer, asked) in [
        (format!("group_id: {db}"), "group:db"),
        ("group_name: db".into(), &db),
    ] {
        let yaml = |verdict| {
            group(
                "web",
                &format!(
                    "rules: [{{ports: 80, {peer}}}], expect: [{{{verdict}: 'tcp:80', from: '{asked}'}}]"
                ),
            )
        };
        rig.validate(&yaml("allow")).exits(0);
        rig.check(&yaml("allow")).exits(1);
        rig.check(&yaml("deny")).exits(2).says("does not hold");
    }
}

#[test]
fn explain_says_what_it_cannot_know() {
    let rig = Rig::with_sandbox();
    let yaml = ssh("10.0.0.0/8");
    let explain =
        |arguments: &[&str]| rig.run_on(&yaml, &[&["explain", "tcp:22"], arguments].concat());
    explain(&["--from", "10.1.2.3"]).exits(0).says("(line 2)");
    explain(&["--from", "any"]).exits(1).says("partly");
    explain(&["--to", "8.8.8.8"])
        .exits(1)
        .says("`rules_egress` is left out");
    explain(&["--from", "10.1.2.3", "--live"])
        .exits(1)
        .says("does not exist");
    rig.apply(&yaml).exits(0);
    explain(&["--to", "8.8.8.8", "--live"]).exits(0);
}

#[test]
fn validate_warns_of_open_and_needless_rules_and_checks_expectations() {
    let rig = Rig::new();
    let outcome = rig.validate(&ssh("[10.0.0.0/8, 0.0.0.0/0]")).exits(0);
    outcome
        .says("SSH (tcp:22) to the internet")
        .says("10.0.0.0/8 (line 2) can never match");
    let yaml = group("web", "rules: [], expect: [{allow: 'tcp:443', from: any}]");
    rig.validate(&yaml).exits(2).says("does not hold");
    assert!(rig.strays().is_empty());
}
