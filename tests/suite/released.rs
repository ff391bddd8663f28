//! What an earlier release accepted and wrote keeps working. The files are in `tests/released`.

#[rustfmt::skip]
#[path = "../released/program.rs"]
mod program;

use std::fs;
use std::path::{Path, PathBuf};

use cloudbare::{Definitions, Options};

use crate::support::{Outcome, Rig};

const DEFINITIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/definitions");
const JOURNAL: &[u8] = include_bytes!("../released/sandbox/sandbox.jsonl");

/// Copies the released sandbox folder to `clouds` in the working folder.
fn copy_sandbox(rig: &Rig) -> PathBuf {
    rig.write("clouds/sandbox.jsonl", JOURNAL);
    rig.path("clouds")
}

fn run(rig: &Rig, arguments: &[&str]) -> Outcome {
    rig.run(&[arguments, &["-f", DEFINITIONS, "--sandbox", "clouds"]].concat())
}

#[test]
fn the_definitions_are_valid_and_apply_to_an_empty_cloud() {
    let rig = Rig::new();
    rig.run(&["validate", "-f", DEFINITIONS]).exits(0);
    run(&rig, &["check"]).exits(1);
    run(&rig, &["apply"]).exits(0);
    run(&rig, &["check"]).exits(0);
}

#[test]
fn what_the_release_created_needs_no_change() {
    let mut rig = Rig::new();
    fs::create_dir(rig.sandbox_folder()).unwrap();
    fs::write(rig.sandbox_folder().join("sandbox.jsonl"), JOURNAL).unwrap();
    rig.start_sandbox(serde_json::json!({}));
    rig.run(&["check", "-f", DEFINITIONS]).exits(0);
    rig.run(&["apply", "-f", DEFINITIONS])
        .exits(0)
        .says("No changes");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn what_the_release_created_can_be_updated() {
    let rig = Rig::new();
    copy_sandbox(&rig);
    run(&rig, &["check", "--var", "release=two"]).exits(1);
    run(&rig, &["apply", "--var", "release=two"])
        .exits(0)
        // A policy's GCE rule is named after its content, so the changed one is new.
        .says("Done: 1 created, 12 updated, 1 replaced");
    run(&rig, &["check", "--var", "release=two"]).exits(0);
}

#[test]
fn what_the_release_created_can_be_deleted() {
    let rig = Rig::new();
    copy_sandbox(&rig);
    run(&rig, &["delete", "--yes"]).exits(0);
    run(&rig, &["delete", "--check"]).exits(0);
    let left = run(&rig, &["check", "-o", "json"]).exits(1).resources();
    let unchanged = left.iter().filter(|entry| entry["action"] == "none");
    let names: Vec<_> = unchanged.map(|entry| &entry["name"]).collect();
    assert_eq!(names, ["retired"], "only the absent document still matches");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_program_written_for_the_release_compiles_and_runs() {
    let Some(rig) = Rig::in_sealed_process() else {
        return;
    };
    let sandbox = copy_sandbox(&rig);
    program::run(Path::new(DEFINITIONS), &sandbox)
        .await
        .unwrap();

    let definitions = Definitions::load([DEFINITIONS]).unwrap();
    let task = program::spawn(definitions, Options::default().sandbox(sandbox));
    let report = task.await.unwrap().unwrap();
    assert!(!report.failed && !report.changed, "{report:#?}");
}
