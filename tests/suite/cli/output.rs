//! What reaches the terminal, and what happens when nobody reads it.

use serde_json::json;

use crate::support::{Answer, Mock, Outcome, Rig};

const THING: &str = "group: g\npath: /providers/A.B/c/d\napi_version: 2020-01-01\ndefinition: {tags: {note: plain}}";

#[test]
fn control_characters_from_a_cloud_never_reach_the_terminal() {
    let nasty = "\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}";
    let resource = Answer::json(
        200,
        json!({"location": "x", "tags": {"note": nasty, nasty: "key"}}),
    );
    let error = Answer::json(400, json!({"error": {"code": nasty, "message": nasty}}));
    for answer in [resource, error] {
        let mock = Mock::scripted([answer]);
        let rig = Rig::with_endpoint(mock.url());
        rig.write("main.yaml", THING);
        let address = [
            "/subscriptions/s/resourceGroups/g/providers/A.B/c/d",
            "--api-version",
            "1",
        ];
        for command in [
            &["check", "-f", "main.yaml"][..],
            &[&["get"][..], &address].concat(),
            &[&["export"][..], &address].concat(),
        ] {
            for format in ["text", "json", "yaml"] {
                let outcome = rig
                    .run(&[command, &["-vv", "-o", format]].concat())
                    .says("title");
                for raw in ["\u{1b}", "\u{7}", "\u{9b}", "\r", "\u{202e}"] {
                    outcome.clone().never_says(raw);
                }
            }
        }
    }
}

#[test]
fn colour_is_for_terminals_unless_asked_for() {
    let mock = Mock::scripted([Answer::json(200, json!({"tags": {"note": "other"}}))]);
    let mut rig = Rig::with_endpoint(mock.url());
    rig.check(THING).exits(1).never_says("\u{1b}");
    rig.run_on(THING, &["check", "--color", "always"])
        .says("\u{1b}[32m+  note: plain");
    rig.env("CLICOLOR_FORCE", "1")
        .check(THING)
        .says("\u{1b}[32m");
    rig.env("NO_COLOR", "1").check(THING).never_says("\u{1b}");
}

#[test]
fn a_closed_pipe_does_not_stop_an_apply() {
    let rig = Rig::with_sandbox();
    let yaml =
        "group: 'shop{{ item }}'\npath: ''\nloop: [1, 2, 3]\ndefinition: {location: westeurope}";
    rig.write("main.yaml", yaml);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = rig.command(&["apply", "-f", "main.yaml", "-v"]);
    Outcome::from(
        command
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .output()
            .unwrap(),
    )
    .exits(0);
    rig.check(yaml).exits(0);
}

#[test]
fn a_bad_query_is_found_before_any_request() {
    let rig = Rig::with_sandbox();
    for query in [
        "resources[",
        "a[99999999999]",
        &"(".repeat(999),
        &"!".repeat(5000),
    ] {
        rig.run_on(THING, &["apply", "--query", query])
            .exits(2)
            .says("--query");
    }
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn details_prints_one_documents_requests() {
    let mock = Mock::scripted([Answer::json(200, json!({"tags": {"note": "plain"}}))]);
    let rig = Rig::with_endpoint(mock.url());
    let yaml = format!(
        "{THING}\ndetails: info\n---\n{}",
        THING.replace("c/d", "c/quiet")
    );
    rig.check(&yaml)
        .exits(0)
        .says("/c/d: 200")
        .never_says("quiet")
        .never_says("plain");
    rig.check(&yaml.replace("info", "debug"))
        .says("\"note\":\"plain\"");
}
