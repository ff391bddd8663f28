//! Over generated histories, a stack ends where a fresh apply of its last files does. `CLOUDBARE_TEST_SEEDS` raises
//! the number of cases.

use fastrand::Rng;
use serde_json::json;

use super::{STACK, topic};
use crate::plans::estate::{self, Files, facts, seeds};
use crate::reliability::for_each_case;
use crate::support::Rig;

/// What others write: resources of their own, and a tag on a member. Each is with the text by which the files name
/// that member.
const OTHERS: [(&str, &str); 5] = [
    (
        "",
        "{kind: gcp.resource, api: pubsub, path: topics/theirs, definition: {}}",
    ),
    (
        "",
        "{kind: gcp.firewall, name: theirs, allowed: 'tcp:8080', source_ranges: 10.0.0.0/8}",
    ),
    (
        "topics/orders\"",
        "{kind: gcp.resource, api: pubsub, path: topics/orders, definition: {labels: {theirs: x}}}",
    ),
    (
        "\"LogGroupName\":\"web\"",
        "{kind: aws.resource, type: 'AWS::Logs::LogGroup', definition: {LogGroupName: web, Tags: {theirs: x}}}",
    ),
    (
        "virtualNetworks/main\"",
        "{group: shop, path: /providers/Microsoft.Network/virtualNetworks/main, definition: {tags: {theirs: x}}}",
    ),
];
const RENAMES: [(&str, &str); 4] = [
    ("topics/orders", "topics/invoices"),
    ("\"LogGroupName\":\"web\"", "\"LogGroupName\":\"site\""),
    ("\"name\":\"second\"", "\"name\":\"third\""),
    ("\"name\":\"api\"", "\"name\":\"rpc\""),
];

/// It was there before the stack, so it must outlive its document.
const BORROWED: &str = "- {kind: aws.security_group, name: other}\n";

fn files(documents: &str) -> String {
    format!("{STACK}{}{documents}", topic("kept", ""))
}

/// Kills the run at a random write, if it gets that far.
fn kill(rig: &Rig, rng: &mut Rng, yaml: &str) -> bool {
    rig.write("main.yaml", yaml);
    rig.sandbox().set_conditions(
        json!({"operation_ms": 0, "hold": {"write": rng.usize(1..6), "after": rng.bool()}}),
    );
    let mut command = rig.command(&["apply", "--prune", "-f", "main.yaml"]);
    let quiet = std::process::Stdio::null;
    let mut child = command
        .env("CLOUDBARE_LOCK_SECONDS", "1")
        .stdout(quiet())
        .stderr(quiet())
        .spawn()
        .unwrap();
    let is_held = rig.sandbox().wait_until_held(&mut child);
    child.kill().unwrap();
    child.wait().unwrap();
    rig.sandbox().set_conditions(json!({"operation_ms": 0}));
    is_held
}

#[test]
fn after_a_prune_the_cloud_is_a_fresh_apply_and_what_others_wrote() {
    let base = estate::rig(&Files::default());
    let kills = for_each_case(seeds(20), |seed| {
        let (rng, rig) = (&mut Rng::with_seed(seed as u64), estate::copy(&base, &[]));
        let (mut versions, mut theirs, mut told) =
            (Vec::<String>::new(), Vec::new(), format!("seed {seed}\n"));
        let (mut estate, mut kills) = (Files::random(rng, 40), 0);
        for step in 0..4 {
            estate = estate.varied(rng, 60).edited(rng);
            let mut documents = estate.present().yaml() + if rng.bool() { BORROWED } else { "" };
            match (rng.u8(..4), rng.choice(&versions)) {
                (0, Some(earlier)) => documents.clone_from(earlier),
                (1, _) => {
                    documents = RENAMES
                        .iter()
                        .fold(documents, |text, (old, new)| text.replace(old, new))
                }
                _ => {}
            }
            let leaves = |(member, _): &(&str, &str)| !documents.contains(member);
            told += &format!("--- step {step}\n{documents}");
            // After a kill, nobody knows whether a member that had left is gone, and others' tags with it.
            if step < 3 && rng.u8(..3) == 0 && !theirs.iter().any(leaves) {
                kills += usize::from(kill(&rig, rng, &files(&documents)));
                told += "killed\n";
                continue;
            }
            let applied = rig.prune(&files(&documents));
            told += &applied.to_string();
            assert_eq!(applied.code, 0, "{told}");
            theirs.retain(|other| !leaves(other));
            let other = OTHERS[rng.usize(..OTHERS.len())];
            if !leaves(&other) {
                rig.apply(other.1).exits(0);
                theirs.push(other);
            }
            versions.push(documents);
        }
        let (last, fresh) = (versions.last().unwrap(), estate::copy(&base, &[]));
        fresh.apply(&(topic("kept", "") + last)).exits(0);
        theirs
            .iter()
            .for_each(|(_, write)| _ = fresh.apply(write).exits(0));
        let (got, wanted) = (facts(&rig), facts(&fresh));
        assert!(
            got == wanted,
            "left over: {:#?}\nmissing: {:#?}\n{told}",
            &got - &wanted,
            &wanted - &got
        );
        rig.check(&files(last)).exits(0);
        kills
    });
    assert!(kills.iter().sum::<usize>() * 3 >= kills.len(), "{kills:?}");
}
