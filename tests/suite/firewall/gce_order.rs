//! Changes that take several GCE writes: their order, temporary rules, and what a run that dies leaves behind.

use serde_json::{Value, json};

use super::evaluate::{Packet, gcp_allows};
use super::{conditions, gce, rig};
use crate::support::{Logged, Rig};

const A: &str = "name: a, source_ranges: 10.0.0.0/8, allowed: 'tcp:80'";
const B: &str = "name: b, source_ranges: 10.0.0.0/8, allowed: 'tcp:443'";

fn swapped() -> String {
    gce(&[&A.replace("80", "443"), &B.replace("443", "80")])
}

/// Such as `POST a`, for each write that went through.
fn steps(writes: &[Logged]) -> Vec<String> {
    let step = |write: &Logged| match write.json()["name"].as_str() {
        Some(name) => format!("{} {name}", write.method),
        None => format!(
            "{} {}",
            write.method,
            write.path.rsplit('/').next().unwrap()
        ),
    };
    writes
        .iter()
        .filter(|write| write.status == 200)
        .map(step)
        .collect()
}

/// Goes from one file to the other, and gives the second run's steps.
fn change(rig: &Rig, from: &str, to: &str) -> Vec<String> {
    rig.apply(from).exits(0);
    rig.sandbox().take_requests();
    rig.apply(to).exits(0);
    let steps = steps(&rig.sandbox().take_writes());
    rig.assert_settled(to);
    steps
}

fn names(rig: &Rig) -> Vec<String> {
    let rules = rig.sandbox().firewalls()["gcp"].take();
    let names = rules
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["name"].as_str().unwrap().to_owned());
    let mut names: Vec<String> = names.filter(|name| !name.starts_with("default-")).collect();
    names.sort();
    names
}

fn quota(times: u32) -> Value {
    let refusal = json!({"method": "POST", "write": true, "status": 403, "code": "quotaExceeded", "times": times});
    conditions(json!({"fail": [refusal]}))
}

#[test]
fn an_allow_lands_after_the_deny_that_outranks_it_and_goes_before_it() {
    let rig = rig();
    let file = gce(&[A, "name: guests, source_ranges: 10.9.0.0/16, denied: all"]);
    rig.apply(&file).exits(0);
    rig.delete(&file).exits(0);
    let steps = steps(&rig.sandbox().take_writes());
    assert_eq!(
        steps,
        ["POST guests", "POST a", "DELETE a", "DELETE guests"]
    );
}

#[test]
fn two_rules_that_swap_ports_get_one_temporary_copy_which_check_shows() {
    let rig = rig();
    let steps = change(&rig, &gce(&[A, B]), &swapped());
    assert_eq!(
        steps,
        [
            "POST a-cloudbare-tmp",
            "PATCH b",
            "PATCH a",
            "DELETE a-cloudbare-tmp"
        ]
    );
    rig.check(&gce(&[A, B]))
        .exits(1)
        .says("a-cloudbare-tmp")
        .says("traffic does not change");
}

#[test]
fn a_port_that_moves_to_another_rule_needs_no_copy() {
    let lower = format!("{B}, priority: 2000");
    let from = gce(&[&A.replace("80", "80,81"), &lower]);
    let to = gce(&[A, &lower.replace("443", "81,443")]);
    assert_eq!(change(&rig(), &from, &to), ["PATCH b", "PATCH a"]);
}

#[test]
fn a_change_of_action_direction_or_network_needs_replace_and_is_bridged() {
    let egress = A.replace("source_ranges", "direction: EGRESS, destination_ranges");
    for to in [
        gce(&[&A.replace("allowed", "denied")]),
        gce(&[&egress]),
        gce(&[A]).replace("lab", "default"),
    ] {
        let rig = rig();
        rig.apply(&gce(&[A])).exits(0);
        rig.apply(&to).exits(2).says("replace: true");
        let steps = change(&rig, &gce(&[A]), &to.replace('}', ", replace: true}"));
        assert_eq!(
            steps,
            [
                "POST a-cloudbare-tmp",
                "DELETE a",
                "POST a",
                "DELETE a-cloudbare-tmp"
            ]
        );
    }
}

#[test]
fn a_run_that_dies_after_any_write_is_finished_hitlessly_by_the_next() {
    let rig = rig();
    for write in 1..=4 {
        rig.apply(&gce(&[A, B])).exits(0);
        rig.sandbox().take_requests();
        rig.sandbox()
            .set_conditions(conditions(json!({"hold": {"write": write, "after": true}})));
        rig.write("main.yaml", swapped());
        let mut run = rig.spawn(&["apply", "-f", "main.yaml"]);
        assert!(rig.sandbox().wait_until_held(&mut run));
        run.kill().unwrap();
        run.wait().unwrap();
        rig.sandbox().set_conditions(conditions(json!({})));
        rig.apply(&swapped()).exits(0);
        let writes = rig.sandbox().take_writes();
        assert_eq!(writes.len(), 4);
        for (write, port) in writes.iter().flat_map(|write| [(write, 80), (write, 443)]) {
            assert!(gcp_allows(
                &write.firewalls["gcp"],
                "lab",
                &Packet::inbound(6, port, "10.1.1.1")
            ));
        }
        assert_eq!(names(&rig), ["a", "b"]);
    }
}

#[test]
fn a_foreign_rule_with_a_temporary_rules_name_is_left_alone() {
    let rig = rig();
    rig.apply(&gce(&[
        "name: a-cloudbare-tmp, source_tags: x, allowed: icmp",
    ]))
    .exits(0);
    assert_eq!(
        change(&rig, &gce(&[A, B]), &swapped())[0],
        "POST a-cloudbare-tmp2"
    );
    assert_eq!(names(&rig), ["a", "a-cloudbare-tmp", "b"]);
}

#[test]
fn a_policy_removes_its_own_old_rules_after_adding_the_new_and_no_others() {
    let rig = rig();
    let of = |policy: &str, rule: &str| format!("{rule}, policy: {policy}");
    let others = [B, &of("web2", "name: other, source_tags: x, allowed: icmp")];
    rig.apply(&gce(&others)).exits(0);
    let (kept, renamed) = (
        of("web", "name: kept, source_tags: x, allowed: udp"),
        A.replace("name: a", "name: c"),
    );
    let to = gce(&[&kept, &of("web", &renamed)]);
    assert_eq!(
        change(&rig, &gce(&[&kept, &of("web", A)]), &to),
        ["POST c", "DELETE a"]
    );
    rig.run_on(&to, &["apply", "--only", "kept"]).exits(0);
    assert_eq!(names(&rig), ["b", "c", "kept", "other"]);
    rig.check(&gce(&[&kept]))
        .exits(1)
        .says("closes tcp:80 from 10.0.0.0/8");
    rig.delete(&gce(&[&kept])).exits(0);
    assert_eq!(names(&rig), ["b", "other"]);
}

#[test]
fn a_full_quota_stops_a_change_in_a_hitless_state_unless_the_gap_is_accepted() {
    let rig = rig();
    rig.apply(&gce(&[A, B])).exits(0);
    rig.sandbox().take_requests();
    rig.sandbox().set_conditions(quota(100));
    rig.apply(&swapped())
        .exits(2)
        .says("no hitless order")
        .says("allow_gap");
    assert!(steps(&rig.sandbox().take_writes()).is_empty());
    let accepted = swapped().replace('}', ", allow_gap: true}");
    rig.apply(&accepted).exits(0).says("allow_gap");
    rig.assert_settled(&accepted);
}

#[test]
fn a_full_quota_lets_a_rule_that_can_go_hitlessly_go_first() {
    let denial = "name: a, source_ranges: 10.0.0.0/8, denied: all, priority: 2000";
    let wider = "name: b, source_ranges: 0.0.0.0/0, denied: all";
    // In the second case the delete runs beside the refused insert, and so has already made room.
    for (old, new) in [(denial, wider), (A, B)] {
        let rig = rig();
        rig.apply(&gce(&[old])).exits(0);
        rig.sandbox().take_requests();
        rig.sandbox().set_conditions(quota(1));
        rig.apply(&gce(&[new, "name: a, state: absent"])).exits(0);
        assert_eq!(steps(&rig.sandbox().take_writes()), ["DELETE a", "POST b"]);
    }
}

#[test]
fn a_failed_write_holds_back_the_writes_that_count_on_it() {
    let rig = rig();
    rig.apply(&gce(&[A])).exits(0);
    let refusal =
        json!({"method": "POST", "write": true, "status": 400, "code": "invalid", "times": 100});
    rig.sandbox()
        .set_conditions(conditions(json!({"fail": [refusal]})));
    rig.apply(&gce(&[
        &A.replace("name: a", "name: c"),
        "name: a, state: absent",
    ]))
    .exits(2);
    assert_eq!(names(&rig), ["a"]);
}
