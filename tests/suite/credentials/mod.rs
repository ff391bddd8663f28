//! Every source of credentials, against loopback stand-ins for the clouds' token services.

mod aws;
mod azure;
mod gcp;
mod network;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Mock, Outcome, Rig, Seen};

/// Every secret and token in these tests holds it.
const MARKER: &str = "PLANTED";

/// Runs with all the detail that there is, and checks that no credential shows.
#[track_caller]
fn run(rig: &Rig, arguments: &[&str]) -> Outcome {
    rig.run(&[arguments, &["-vv", "--show-secrets"]].concat())
        .never_says(MARKER)
}

/// Puts a shell script on the rig's PATH. It appends its arguments to `~/NAME.calls`.
fn install(rig: &Rig, name: &str, script: &str) {
    let source = rig.write(
        name,
        format!("#!/bin/sh\necho \"$*\" >>\"$HOME/{name}.calls\"\n{script}\n"),
    );
    fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
    // Copied by another process: a file that this one had open cannot be run while a sibling thread forks.
    let copied = rig.program("cp").arg(source).arg(rig.bin()).status();
    assert!(copied.unwrap().success());
}

fn calls(rig: &Rig, name: &str) -> Vec<String> {
    let calls = fs::read_to_string(rig.home().join(format!("{name}.calls")));
    let calls = calls.unwrap_or_default();
    calls.lines().map(str::to_owned).collect()
}

#[track_caller]
fn last(mock: &Mock) -> Seen {
    mock.requests().pop().expect("the mock got a request")
}

#[track_caller]
fn authorization(mock: &Mock) -> String {
    let request = last(mock);
    request.header("authorization").unwrap().to_owned()
}
