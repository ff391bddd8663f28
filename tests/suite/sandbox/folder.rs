use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Client, FOREVER, arm, with_group};
use crate::support::{Outcome, Rig};

fn journal(rig: &Rig) -> PathBuf {
    rig.sandbox_folder().join("sandbox.jsonl")
}

fn start_another(rig: &Rig) -> Outcome {
    let folder = rig.sandbox_folder();
    let mut child = rig.spawn(&[
        "sandbox",
        "--port",
        "0",
        "--conditions",
        "{}",
        folder.to_str().unwrap(),
    ]);
    // One that does start would run for ever.
    if child.stdout.as_mut().unwrap().read(&mut [0]).unwrap() > 0 {
        child.kill().unwrap();
    }
    child.wait_with_output().unwrap().into()
}

#[test]
fn what_was_answered_survives_a_kill_and_running_operations_end() {
    let mut rig = with_group(json!({"operation_ms": FOREVER}));
    let account = arm("Storage/storageAccounts/shop1");
    assert_eq!(
        rig.sandbox()
            .call("PUT", &account, json!({"location": "westeurope"}))
            .status,
        202
    );
    assert_eq!(rig.sandbox().get(&account).status, 404);
    rig.start_sandbox(json!({}));
    assert_eq!(
        rig.sandbox().get(&account).json()["properties"]["provisioningState"],
        "Succeeded"
    );
}

#[test]
fn a_change_that_was_cut_short_is_dropped_whole() {
    let mut rig = with_group(json!({}));
    let before = rig.sandbox().state();
    let create = [("GroupName", "web"), ("GroupDescription", "web")];
    rig.sandbox().ec2("CreateSecurityGroup", &create).ok();
    rig.stop_sandbox();
    let bytes = fs::read(journal(&rig)).unwrap();
    fs::write(journal(&rig), &bytes[..bytes.len() - 5]).unwrap();

    rig.start_sandbox(json!({}));
    assert_eq!(rig.sandbox().state(), before);
    rig.sandbox().ec2("CreateSecurityGroup", &create).ok();
    let after = rig.sandbox().state();
    rig.start_sandbox(json!({}));
    assert_eq!(rig.sandbox().state(), after);
}

#[test]
fn a_second_process_is_refused() {
    start_another(&Rig::with_sandbox())
        .exits(2)
        .says("another process is using it");
}

#[test]
fn a_newer_or_damaged_folder_is_refused_and_left_alone() {
    let rig = Rig::new();
    for (contents, message) in [
        ("{\"format\":2}\n", "upgrade cloudbare"),
        ("{\"format\":1}\n{}\noops\n", "line 3"),
    ] {
        rig.write(journal(&rig), contents);
        start_another(&rig).exits(2).says(message);
        assert_eq!(fs::read_to_string(journal(&rig)).unwrap(), contents);
    }
}

#[test]
fn a_write_adds_only_its_own_change_and_a_restart_drops_the_history() {
    let mut rig = with_group(json!({}));
    let mut before = fs::read(journal(&rig)).unwrap();
    for round in 0..60 {
        rig.sandbox()
            .azure(
                "PUT",
                "/resourceGroups/shop",
                json!({"location": "westeurope", "tags": {"round": round}}),
            )
            .ok();
        rig.sandbox()
            .azure("GET", "/resourceGroups/shop", Value::Null)
            .ok();
        let after = fs::read(journal(&rig)).unwrap();
        assert!(after.starts_with(&before) && after.len() < before.len() + 500);
        before = after;
    }
    let state = rig.sandbox().state();
    rig.start_sandbox(json!({}));
    assert_eq!(rig.sandbox().state(), state);
    assert_eq!(
        fs::read_to_string(journal(&rig))
            .unwrap()
            .matches("round")
            .count(),
        1
    );
}

#[test]
fn a_long_journal_is_rewritten_while_the_sandbox_runs() {
    let mut rig = with_group(json!({}));
    let topic = |round: u32| json!({"properties": {"round": round, "filler": "x".repeat(1 << 20)}});
    let path = "/providers/Microsoft.Example/things/one";
    for round in 0..11 {
        rig.sandbox().azure("PUT", path, topic(round)).ok();
    }
    assert!(fs::metadata(journal(&rig)).unwrap().len() < 5 << 20);
    rig.start_sandbox(json!({}));
    assert_eq!(
        rig.sandbox().azure("GET", path, Value::Null).json()["properties"]["round"],
        10
    );
}
