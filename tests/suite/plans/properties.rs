//! Saved plans and undo files over generated files. `CLOUDBARE_TEST_SEEDS` raises the number of cases.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;

use super::estate::{Files, copy, facts, rig, seeds};
use crate::firewall::evaluate::{Machine, Packet, aws_allows, azure_allows, gcp_allows};
use crate::reliability::for_each_case;
use crate::support::Rig;

/// The facts that a run removes and adds.
fn effects(rig: &Rig, run: impl FnOnce()) -> BTreeSet<String> {
    let before = facts(rig);
    run();
    let after = facts(rig);
    let removed = before.difference(&after).map(|fact| format!("- {fact}"));
    (removed.chain(after.difference(&before).map(|fact| format!("+ {fact}")))).collect()
}

/// The oracle is a twin sandbox, where the same plan is applied at once.
#[test]
fn a_saved_plan_is_refused_unwritten_or_writes_only_what_it_showed() {
    let outcomes = for_each_case(seeds(48), |seed| {
        let rng = &mut Rng::with_seed(seed as u64);
        let live = Files::random(rng, 30);
        let planned = live.varied(rng, 50);
        let (disturbed, mut files, mut story) = (rig(&live), planned.clone(), String::new());
        let shown = disturbed.run_on(&planned.yaml(), &["check", "--out", "plan.json"]);
        assert!(shown.code < 2, "seed {seed}: {shown}");
        let twin = copy(&disturbed, &[]);
        if seed % 2 == 0 {
            files = planned.edited(rng);
        } else {
            story = planned.one(rng).yaml();
            disturbed.apply(&story).exits(0);
        }
        disturbed.sandbox().take_requests();
        let mut applied = None;
        let done = effects(&disturbed, || {
            applied = Some(disturbed.apply_plan(&files.yaml()))
        });
        let (applied, writes) = (applied.unwrap(), disturbed.sandbox().take_writes());
        let told = format!(
            "seed {seed}\n{shown}\nby hand:\n{story}\nfiles:\n{}\n{applied}",
            files.yaml()
        );
        if applied.code != 0 {
            assert!(
                applied.code == 2 && applied.mentions("plan") && writes.is_empty(),
                "{told}"
            );
            return "refused";
        }
        if writes.is_empty() {
            return "idle";
        }
        let foreseen = effects(&twin, || _ = twin.apply(&planned.yaml()).exits(0));
        let unseen = &done - &foreseen;
        assert!(unseen.is_empty(), "{unseen:#?}\n{told}");
        disturbed.check(&files.yaml()).exits(0);
        "applied"
    });
    for wanted in ["refused", "applied"] {
        let count = outcomes
            .iter()
            .filter(|outcome| **outcome == wanted)
            .count();
        assert!(
            count * 6 >= outcomes.len(),
            "too few are {wanted}: {outcomes:?}"
        );
    }
}

/// What each firewall says to packets that tell the versions apart. `None` where it does not exist.
fn verdicts(firewalls: &Value) -> Vec<Option<bool>> {
    let named = |cloud: &str, name: &str| {
        let mut all = firewalls[cloud].as_array().unwrap().iter();
        all.find(|firewall| firewall["name"] == name)
    };
    let mut verdicts = Vec::new();
    for peer in [
        "10.0.0.9",
        "10.0.9.9",
        "10.9.9.9",
        "192.0.2.9",
        "198.51.100.9",
    ] {
        for (port, name) in [22, 25, 80, 443]
            .into_iter()
            .flat_map(|it| [(it, "web"), (it, "api")])
        {
            let mut packet = Packet::inbound(6, port, peer);
            packet.local = Machine::new("10.0.1.4", &[name, "VirtualNetwork"]);
            verdicts.push(Some(
                named("aws", name).is_some_and(|it| aws_allows(it, &packet)),
            ));
            verdicts.push(named("azure", name).map(|nsg| azure_allows(nsg, &packet)));
            verdicts.push(Some(gcp_allows(&firewalls["gcp"], "default", &packet)));
        }
    }
    verdicts
}

/// Runs `forward`, rolls it back, and holds every state on the way to the verdicts that both ends share.
fn assert_rolls_back(rig: &Rig, told: &str, forward: impl FnOnce()) {
    let (before, start) = (facts(rig), verdicts(&rig.sandbox().firewalls()));
    forward();
    let (mut writes, turn) = (
        rig.sandbox().take_writes(),
        verdicts(&rig.sandbox().firewalls()),
    );
    let rollback = rig.run(&["apply", "-f", "undo.yaml"]);
    let told = format!("{told}\n{}\n{rollback}", rig.read("undo.yaml"));
    assert_eq!(rollback.code, 0, "{told}");
    let after = facts(rig);
    let left = Vec::from_iter(before.symmetric_difference(&after));
    assert!(left.is_empty(), "{left:#?}\n{told}");
    writes.extend(rig.sandbox().take_writes());
    for write in writes.iter().filter(|write| !write.firewalls.is_null()) {
        let now = verdicts(&write.firewalls);
        let hitless = (0..now.len()).all(|it| start[it] != turn[it] || now[it] == start[it]);
        assert!(
            hitless,
            "after {} {} {}\n{told}",
            write.method, write.path, write.action
        );
    }
}

const FORWARD: [&str; 5] = ["apply", "-f", "next.yaml", "--undo", "undo.yaml"];

#[test]
fn an_undo_file_leaves_every_field_as_it_was_and_is_hitless() {
    let changed = for_each_case(seeds(32), |seed| {
        let rng = &mut Rng::with_seed(seed as u64);
        let live = Files::random(rng, 50);
        let (rig, next) = (rig(&live), live.varied(rng, 100).yaml());
        rig.write("next.yaml", &next);
        let told = format!("seed {seed}\nlive:\n{}\nnext:\n{next}", live.yaml());
        assert_rolls_back(&rig, &told, || _ = rig.run(&FORWARD).exits(0));
        rig.read("undo.yaml").contains("Takes back:")
    });
    assert!(changed.iter().filter(|it| **it).count() * 10 >= changed.len() * 9);
}

#[test]
fn a_run_that_is_killed_at_any_write_is_taken_back_by_its_undo_file_or_finished_by_its_plan() {
    // Every kind is updated or replaced, and something is created and deleted.
    let next = Files::all(1).yaml()
        + "- {kind: gcp.resource, api: pubsub, path: topics/new, definition: {}}\n\
           - {kind: aws.security_group, name: other, state: absent}\n";
    let start = rig(&Files::all(0));
    start.write("next.yaml", &next);
    start.save_plan(&next);
    let undisturbed = copy(&start, &[]);
    undisturbed.apply(&next).exits(0);
    let (writes, end) = (undisturbed.sandbox().take_writes(), facts(&undisturbed));
    for_each_case(writes.len(), |write| {
        let rig = copy(&start, &["next.yaml", "plan.json"]);
        let told = format!("killed after write {}", write + 1);
        assert_rolls_back(&rig, &told, || {
            rig.kill_at(
                write + 1,
                true,
                &[&FORWARD[..], &["--plan", "plan.json"]].concat(),
            );
            let resumed = copy(&rig, &["plan.json"]);
            let outcome = resumed.apply_plan(&next);
            assert_eq!(outcome.code, 0, "{told}: {outcome}");
            assert_eq!(facts(&resumed), end, "{told}");
        });
    });
}
