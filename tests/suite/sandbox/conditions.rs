use std::thread;

use serde_json::{Value, json};

use super::{COMPUTE, Client, arm, assert_refused, refusal, with_group};
use crate::support::{Rig, Sandbox, send};

const TOPIC: &str = "/v1/projects/sandbox/topics/orders";
const CREATE_GROUP: &str = "Action=CreateSecurityGroup&GroupName=web&GroupDescription=web";

fn topic_exists(sandbox: &Sandbox) -> bool {
    sandbox.gcp("GET", TOPIC, Value::Null).status == 200
}

#[test]
fn each_fault_strikes_before_or_after_the_write_as_its_name_says() {
    let rig = Rig::with_sandbox();
    let sandbox = rig.sandbox();
    for (fault, status, takes_effect) in [
        ("error", Some(500), false),
        ("error_after", Some(500), true),
        ("throttle", Some(429), false),
        ("html", Some(502), false),
        ("expired_token", Some(401), false),
        ("reset_before", None, false),
        ("reset_after", None, true),
        ("truncated", None, true),
        ("stall", None, false),
    ] {
        sandbox.set_conditions(json!({"fail": [{"fault": fault}], "stall_ms": 1}));
        let answer = sandbox.try_call("PUT", TOPIC, &[], json!({}));
        assert_eq!(
            (
                answer.ok().map(|answer| answer.status),
                topic_exists(sandbox)
            ),
            (status, takes_effect),
            "{fault}"
        );
        assert_eq!(sandbox.take_writes()[0].fault.as_deref(), Some(fault));
        sandbox.gcp("DELETE", TOPIC, Value::Null);
    }
}

#[test]
fn a_scripted_failure_picks_its_requests() {
    let failure = json!({"cloud": "aws", "matching": "describevpcs", "skip": 1, "times": 2, "status": 403, "code": "UnauthorizedOperation"});
    let rig = Rig::with_conditions(json!({"fail": [failure]}));
    let statuses = ["Vpcs", "Subnets", "Vpcs", "Vpcs", "Vpcs"]
        .map(|kind| rig.sandbox().form(&format!("Action=Describe{kind}")).status);
    assert_eq!(statuses, [200, 200, 403, 403, 200]);
}

#[test]
fn each_cloud_throttles_in_its_own_form() {
    let rig = with_group(json!({"fail": [{"fault": "throttle", "times": 3}]}));
    let azure = rig.sandbox().get(&arm("Network/virtualNetworks"));
    assert_eq!(
        (azure.status, azure.header("retry-after")),
        (429, Some("1"))
    );
    assert_refused(
        rig.sandbox().get(&format!("{COMPUTE}/global/firewalls")),
        403,
        "rateLimitExceeded",
    );
    assert_refused(
        rig.sandbox().form(CREATE_GROUP),
        503,
        "RequestLimitExceeded",
    );
}

#[test]
fn a_token_bucket_lets_its_burst_through_and_is_kept_per_action() {
    let rig = Rig::with_conditions(json!({"rate_limits": true}));
    let passed = (0..2000)
        .take_while(|_| refusal(&rig.sandbox().form("Action=DeleteSecurityGroup")).0 != 503)
        .count();
    assert!((50..2000).contains(&passed), "{passed}");
    rig.sandbox().form(CREATE_GROUP).ok();
}

#[test]
fn reads_miss_a_write_until_the_lag_is_over() {
    let rig = Rig::with_conditions(json!({"lag_reads": 2}));
    let sandbox = rig.sandbox();
    sandbox.call("PUT", TOPIC, json!({})).ok();
    assert!(topic_exists(sandbox));
    assert_eq!([(); 3].map(|()| sandbox.get(TOPIC).status), [404, 404, 200]);

    let tag = format!(
        "Action=CreateTags&Tag.1.Key=a&ResourceId.1={}",
        sandbox.form(CREATE_GROUP).xml("groupId")
    );
    assert_eq!([(); 3].map(|()| sandbox.form(&tag).status), [400, 400, 200]);

    sandbox.set_conditions(json!({"lag_ms": super::FOREVER}));
    sandbox.call("DELETE", TOPIC, Value::Null).ok();
    assert_eq!(
        (sandbox.get(TOPIC).status, topic_exists(sandbox)),
        (200, false)
    );
}

#[test]
fn a_concurrent_writer_makes_an_etag_stale_and_is_reported() {
    let rig = with_group(json!({"fail": [{"fault": "concurrent_write"}], "operation_ms": 0}));
    let (sandbox, nsg, body) = (
        rig.sandbox(),
        arm("Network/networkSecurityGroups/web"),
        json!({"location": "westeurope"}),
    );
    // There is nothing to change yet, so the fault waits for the next write.
    sandbox.call("PUT", &nsg, body.clone()).ok();
    let read = sandbox.get(&nsg);
    let stale = sandbox.try_call(
        "PUT",
        &nsg,
        &[("if-match", read.header("etag").unwrap())],
        body,
    );
    assert_refused(stale.unwrap(), 412, "PreconditionFailed");
    let change = &sandbox.events()["foreign_changes"][0];
    assert_eq!(change["guarded"], true);
    assert_eq!(
        sandbox.get(&nsg).json()["tags"],
        json!({change["key"].as_str().unwrap(): change["value"]})
    );
}

#[test]
fn an_operation_can_fail_or_never_end() {
    let rig = with_group(json!({"operation_ms": 0, "fail": [
        {"fault": "failed_operation", "cloud": "gcp", "code": "QUOTA_EXCEEDED"},
        {"fault": "endless_operation", "cloud": "azure"},
    ]}));
    let (sandbox, routes) = (rig.sandbox(), format!("{COMPUTE}/global/routes"));
    let operation = sandbox.call("POST", &routes, json!({"name": "out"})).json();
    let ended = sandbox.get(operation["selfLink"].as_str().unwrap()).json();
    assert_eq!(
        (&ended["status"], &ended["error"]["errors"][0]["code"]),
        (&json!("DONE"), &json!("QUOTA_EXCEEDED"))
    );
    assert_eq!(sandbox.get(&format!("{routes}/out")).status, 404);

    let accepted = sandbox.call(
        "PUT",
        &arm("Network/routeTables/out"),
        json!({"location": "westeurope"}),
    );
    let status = || {
        sandbox
            .get(accepted.header("azure-asyncoperation").unwrap())
            .json()["status"]
            .clone()
    };
    assert_eq!(status(), "InProgress");
    sandbox.set_conditions(json!({}));
    assert_eq!(status(), "Succeeded");
}

#[test]
fn a_held_write_waits_to_be_released_or_dropped() {
    let rig = Rig::with_sandbox();
    let sandbox = rig.sandbox();
    for (after, released) in [(false, false), (false, true), (true, false)] {
        sandbox.set_conditions(json!({"hold": {"write": 1, "after": after}}));
        thread::scope(|scope| {
            let write = scope.spawn(|| sandbox.try_call("PUT", TOPIC, &[], json!({})));
            while send("GET", &format!("{}/_sandbox/held", sandbox.url()), &[], "")
                .unwrap()
                .text
                != "true"
            {}
            assert_eq!(topic_exists(sandbox), after);
            if released {
                sandbox.release()
            } else {
                sandbox.set_conditions(json!({}))
            }
            assert_eq!(write.join().unwrap().is_ok(), released);
        });
        assert_eq!(topic_exists(sandbox), after || released);
        sandbox.gcp("DELETE", TOPIC, Value::Null);
    }
}

#[test]
fn chaos_follows_its_seed() {
    let rig = Rig::with_sandbox();
    let faults = |seed: u64| -> Vec<Option<String>> {
        rig.sandbox()
            .set_conditions(json!({"chaos": {"seed": seed, "rate": 0.5}, "stall_ms": 0}));
        (0..30).for_each(|_| drop(rig.sandbox().try_call("GET", TOPIC, &[], Value::Null)));
        rig.sandbox()
            .take_requests()
            .into_iter()
            .map(|request| request.fault)
            .collect()
    };
    let first = faults(1);
    assert!(first.iter().any(Option::is_some) && first.iter().any(Option::is_none));
    assert_eq!(faults(1), first);
    assert_ne!(faults(2), first);
}

#[test]
fn a_snapshot_shows_the_firewalls_just_after_each_write() {
    let rig = Rig::with_conditions(json!({"snapshots": true, "operation_ms": super::FOREVER}));
    for name in ["ssh", "rdp"] {
        rig.sandbox()
            .call(
                "DELETE",
                &format!("{COMPUTE}/global/firewalls/default-allow-{name}"),
                Value::Null,
            )
            .ok();
    }
    let counts: Vec<usize> = rig
        .sandbox()
        .take_writes()
        .iter()
        .map(|write| write.firewalls["gcp"].as_array().unwrap().len())
        .collect();
    assert_eq!(counts, [3, 2]);
}
