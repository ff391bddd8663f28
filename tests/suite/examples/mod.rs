//! Every example in `definitions/` and in the docs is run.

mod docs;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Rig, SUBSCRIPTION};

pub fn definitions() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("definitions")
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
}

/// Looser than [`Rig::converge`], since an example may hold an action, which every run sends.
#[track_caller]
fn applies_twice(name: &str, text: &str) {
    let rig = Rig::with_sandbox();
    let first = rig.apply(text);
    assert!(
        first.code == 0 && !first.mentions("reading it back"),
        "{name}: {first}"
    );
    let second = rig.apply_json(text);
    let changed = second
        .resources()
        .iter()
        .any(|resource| resource["changed"] == true && resource["action"] != "post");
    assert!(second.code == 0 && !changed, "{name}: {second}");
}

#[test]
fn every_example_applies_and_is_silent_the_second_time() {
    let folders = files_in(&definitions()).into_iter().filter(|folder| {
        !["application", "environment", "quickstart"]
            .iter()
            .any(|it| folder.ends_with(it))
    });
    let files: Vec<_> = folders.flat_map(|folder| files_in(&folder)).collect();
    assert!(files.len() > 10);
    for file in files {
        applies_twice(
            &file.display().to_string(),
            &std::fs::read_to_string(&file).unwrap(),
        );
    }
}

#[test]
fn one_set_of_files_builds_and_removes_two_environments() {
    let rig = Rig::with_sandbox();
    let folder = definitions().join("environment");
    let mut files = files_in(&folder.join("resources"));
    let records = || {
        rig.sandbox()
            .state()
            .as_object()
            .unwrap()
            .keys()
            .filter(|key| key.contains("shop-"))
            .count()
    };
    let mut printed = String::new();
    let mut run = |command: &[&str], stage: &str, exit| {
        files.rotate_left(2);
        let variables = folder.join(format!("variables/{stage}.yaml"));
        let mut arguments = [command, &["-vv", "--vars", variables.to_str().unwrap()]].concat();
        arguments.extend(files.iter().flat_map(|file| ["-f", file.to_str().unwrap()]));
        let outcome = rig.run(&arguments).exits(exit);
        printed += &outcome.to_string();
        outcome
    };
    run(&["check"], "staging", 1)
        .says("10 to create")
        .says("BUS: (known after apply)");
    assert!(rig.sandbox().take_writes().is_empty());
    run(&["apply"], "staging", 0);
    run(&["apply", "-o", "json"], "production", 0);
    run(&["check"], "staging", 0);
    run(&["check"], "production", 0).says("11 unchanged");

    let group = "/resourceGroups/shop-staging/providers";
    let post = |path: &str| {
        rig.sandbox()
            .azure("POST", &format!("{group}/{path}"), Value::Null)
            .ok()
            .json()
    };
    let keys = post(
        "Microsoft.ServiceBus/namespaces/shop-staging-bus/authorizationRules/RootManageSharedAccessKey/listKeys",
    );
    assert_eq!(
        post("Microsoft.Web/sites/shop-staging-app/config/appsettings/list")["properties"]["BUS"],
        keys["primaryKey"]
    );
    let subnet = rig.sandbox().azure(
        "GET",
        &format!("{group}/Microsoft.Network/virtualNetworks/main/subnets/web"),
        Value::Null,
    );
    assert!(subnet.json()["properties"]["networkSecurityGroup"]["id"].is_string());

    assert!(records() > 0);
    run(&["delete", "--yes"], "staging", 0);
    run(&["delete", "--yes"], "production", 0);
    assert_eq!(records(), 0);
    assert!(!printed.contains(keys["primaryKey"].as_str().unwrap()));
}

#[test]
fn a_key_is_rotated_only_while_it_is_the_leaked_one() {
    let mut rig = Rig::with_sandbox();
    let file = definitions().join("azure/rotate-key.yaml");
    let apply = |rig: &Rig| {
        rig.run(&[
            "apply",
            "-f",
            file.to_str().unwrap(),
            "--query",
            "resources[2].response.primaryKey",
        ])
        .exits(0)
        .stdout
    };
    let leaked = apply(&rig);
    assert_eq!(apply(&rig), leaked);
    rig.env("LEAKED_KEY", leaked.trim());
    apply(&rig);
    let fresh = apply(&rig);
    assert_ne!(fresh, leaked);
    assert_eq!(apply(&rig), fresh);
}

#[test]
fn a_role_is_assigned_only_when_it_is_missing() {
    let rig = Rig::with_sandbox();
    let text = std::fs::read_to_string(definitions().join("azure/role-assignment.yaml")).unwrap();
    let made = rig.apply_json(&text).exits(0).json()["resources"][3].take();
    let other_name = "/resourceGroups/access/providers/Microsoft.Authorization/roleAssignments/11111111-1111-1111-1111-111111111111";
    rig.sandbox()
        .azure("DELETE", made["address"].as_str().unwrap(), Value::Null)
        .ok();
    rig.sandbox()
        .azure(
            "PUT",
            other_name,
            serde_json::json!({"properties": made["response"]["properties"]}),
        )
        .ok();
    assert_eq!(
        rig.apply_json(&text).exits(0).json()["resources"][3]["action"],
        "skipped"
    );
    rig.sandbox()
        .azure(
            "DELETE",
            &format!("/subscriptions/{SUBSCRIPTION}{other_name}"),
            Value::Null,
        )
        .ok();
    assert_eq!(
        rig.apply_json(&text).exits(0).json()["resources"][3]["action"],
        "create"
    );
}
