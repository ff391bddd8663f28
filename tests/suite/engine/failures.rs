use std::process::Command;

use serde_json::json;

use super::*;
use crate::support::Outcome;

fn refuse(rig: &Rig, matching: &str) {
    let failure = json!({"matching": matching, "method": "PUT", "status": 400, "code": "Refused", "message": "not today", "times": 9});
    rig.sandbox().set_conditions(json!({"fail": [failure]}));
}

#[test]
fn a_failure_skips_its_dependants_and_lets_the_rest_finish() {
    let rig = rig_with_group();
    let yaml = identity("broken", "", "register: broken")
        + &identity("child", "", "register: child\ndepends_on: broken")
        + &identity("grandchild", "t: '{{ child.response.name }}'", "")
        + &identity("unrelated", "t: broken-not", "");
    refuse(&rig, "Identities/broken");
    rig.apply(&yaml)
        .exits(2)
        .says("Refused: not today")
        .says("Failed: 1 created, 1 failed, 2 never started.");
    let report = rig.apply_json(&yaml).exits(2).json();
    assert_eq!(actions(&report), ["create", "skipped", "skipped", "none"]);
    assert_eq!(
        (&report["failed"], &report["changed"]),
        (&json!(true), &json!(false))
    );
    let error = &report["resources"][0]["error"];
    assert_eq!(
        (&error["status"], &error["code"], &error["message"]),
        (&json!(400), &json!("Refused"), &json!("not today"))
    );
    assert!(error["request_id"].is_string());
}

#[test]
fn an_allow_does_not_land_when_the_deny_above_it_cannot_start() {
    let rig = rig_with_group();
    let rules = "kind: gcp.firewall\nname: guard\npriority: 10\ndenied: tcp:22\nsource_ranges: 10.9.0.0/16\ndepends_on: broken\n---\n\
                 kind: gcp.firewall\nname: ssh\nallowed: tcp:22\nsource_ranges: 10.0.0.0/8";
    refuse(&rig, "Identities/broken");
    rig.apply(&(identity("broken", "", "register: broken") + rules))
        .exits(2)
        .says("2 never started");
    assert!(
        rig.sandbox()
            .take_writes()
            .iter()
            .all(|write| write.cloud == "azure")
    );
}

#[test]
fn ignore_errors_lets_a_later_document_react() {
    let rig = rig_with_group();
    refuse(&rig, "Identities/broken");
    let yaml = identity("broken", "", "register: attempt\nignore_errors: yes")
        + &identity(
            "fallback",
            "why: '{{ attempt.error.code }}'",
            "when: attempt is failed",
        );
    rig.apply(&yaml)
        .exits(0)
        .says("1 created, 1 failed and ignored");
    assert_eq!(tags_of(&rig, "fallback"), json!({"why": "Refused"}));
}

#[test]
fn a_refusal_in_one_plan_stops_every_write() {
    let rig = rig_with_group();
    rig.apply(&identity("old", "", "")).exits(0);
    rig.sandbox().take_requests();
    let yaml = identity("new", "", "") + &identity("old", "", "").replace("westeurope", "eastus");
    rig.apply(&yaml)
        .exits(2)
        .says("`location` cannot change")
        .says("nothing was changed");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn a_plan_made_again_after_a_conflict_prints_its_new_diff() {
    let rig = rig_with_group();
    let nsg = "kind: azure.nsg\ngroup: shop\nname: web\npurge_tags: true\nrules: []\ntags: {stage: STAGE}";
    rig.apply(&nsg.replace("STAGE", "a")).exits(0);
    rig.sandbox()
        .set_conditions(json!({"fail": [{"fault": "concurrent_write"}]}));
    let outcome = rig
        .apply(&nsg.replace("STAGE", "b"))
        .exits(0)
        .says("planned again");
    let foreign = rig.sandbox().events()["foreign_changes"][0]["key"]
        .as_str()
        .unwrap()
        .to_owned();
    outcome.says(&format!("-  {foreign}:"));
}

#[test]
fn ctrl_c_starts_nothing_new_and_reports_what_is_still_running() {
    let rig = rig_with_group();
    rig.sandbox().set_conditions(
        json!({"fail": [{"fault": "endless_operation", "matching": "publicIPAddresses"}]}),
    );
    let slow = "group: shop\npath: /providers/Microsoft.Network/publicIPAddresses/slow\napi_version: 2024-05-01\n\
                register: slow\ndepends_on: quick\ndefinition: {location: westeurope}\n---\n";
    rig.write(
        "main.yaml",
        identity("quick", "", "register: quick") + slow + &identity("late", "", "depends_on: slow"),
    );
    let mut child = rig.spawn(&["apply", "-f", "main.yaml", "-o", "json"]);
    while !rig
        .sandbox()
        .take_requests()
        .iter()
        .any(|request| request.poll)
    {
        assert!(child.try_wait().unwrap().is_none());
    }
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let outcome = Outcome::from(child.wait_with_output().unwrap())
        .exits(2)
        .says("still running in the cloud");
    let report = outcome.json();
    assert_eq!(actions(&report), ["create", "create", "skipped"]);
    assert_eq!(report["resources"][0]["failed"], false);
    assert!(
        report["resources"][1]["async_url"]
            .as_str()
            .unwrap()
            .starts_with(rig.sandbox().url())
    );
    assert!(rig.sandbox().take_writes().is_empty());
}
