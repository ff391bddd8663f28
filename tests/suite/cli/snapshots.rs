//! Whole outputs, as a user reads them. After an intended change, `INSTA_UPDATE=always` rewrites `snapshots/`.

use insta::assert_snapshot;
use regex_lite::Regex;

use crate::support::{Outcome, Rig};

/// The exit code, stdout and stderr, with fixed text for the ids and the port that differ from run to run.
fn stable(outcome: Outcome) -> String {
    let patterns = [
        (r"\b(sg|vpc)-[0-9a-f]{17}", "$1-ID"),
        (r"127\.0\.0\.1:\d+", "127.0.0.1:PORT"),
    ];
    patterns
        .iter()
        .fold(outcome.to_string(), |text, (pattern, fixed)| {
            Regex::new(pattern)
                .unwrap()
                .replace_all(&text, *fixed)
                .into_owned()
        })
}

fn log_group(name: &str, days: u32) -> String {
    format!(
        "kind: aws.resource\ntype: AWS::Logs::LogGroup\ndefinition: {{LogGroupName: {name}, RetentionInDays: {days}}}\n"
    )
}

fn security_group(rules: &str) -> String {
    format!("kind: aws.security_group\nname: web\ndescription: Web servers\nrules: [{rules}]\n")
}

#[test]
fn check_shows_a_diff_for_each_change() {
    let rig = Rig::with_sandbox();
    let before = ["same", "changed", "old"].map(|name| log_group(name, 7));
    rig.apply(&before.join("---\n")).exits(0);
    let after = [
        log_group("same", 7),
        log_group("changed", 30),
        log_group("old", 7) + "state: absent\n",
        log_group("new", 7),
    ];
    assert_snapshot!(stable(rig.check(&after.join("---\n"))));
}

#[test]
fn check_shows_unknown_and_secret_values_as_placeholders() {
    let yaml = "kind: aws.resource\ntype: AWS::SQS::Queue\nregister: queue\ndefinition: {QueueName: jobs}\n---\n\
                kind: aws.resource\ntype: AWS::SecretsManager::Secret\n\
                definition: {Name: worker, Description: '{{ queue.response.Arn }}', SecretString: correct-horse}";
    assert_snapshot!(stable(Rig::with_sandbox().check(yaml)));
}

#[test]
fn a_firewall_change_says_what_it_opens_and_closes() {
    let rig = Rig::with_sandbox();
    let before = "{ports: 22, cidr_ip: 10.0.0.0/23}, {ports: 80, cidr_ip: 0.0.0.0/0}";
    let after = "{ports: 22, cidr_ip: 10.0.0.0/24}, {ports: [80, 443], cidr_ip: 0.0.0.0/0}";
    rig.apply(&security_group(before)).exits(0);
    assert_snapshot!(stable(rig.apply(&security_group(after))));
}

#[test]
fn the_json_report_of_an_update() {
    let rig = Rig::with_sandbox();
    rig.apply(&log_group("web", 7)).exits(0);
    assert_snapshot!(stable(rig.apply_json(&log_group("web", 30))));
}

#[test]
fn mistakes_are_listed_together_with_their_places() {
    let yaml =
        security_group("{prots: 22, cidr_ip: 10.0.0.0/8}") + "---\nkind: gcp.firewal\nname: web\n";
    assert_snapshot!(stable(Rig::new().validate(&yaml)));
}
