//! No run makes a duplicate, wherever it is killed and whatever goes wrong.

use serde_json::json;

use super::cloud_control::resource;
use super::{KEY, OTHER_KEY, actions, create_named, get};
use crate::support::Rig;

fn estate(version: u8) -> String {
    let key = if version == 1 { KEY } else { OTHER_KEY };
    [
        resource("EC2::VPC", &format!("match: {{Tags: {{Name: shop}}}}\ndefinition: {{CidrBlock: 10.{version}.0.0/16}}\nreplace: true")),
        resource("Logs::LogGroup", &format!("definition: {{LogGroupName: web, RetentionInDays: {version}}}")),
        format!("kind: aws.route_table\nname: public\nroutes: {{10.{version}.0.0/16: internet_gateway}}\nsubnets: subnet-0abc\n"),
        format!("kind: aws.key_pair\nname: deploy\npublic_key: {key}\nreplace: true\n"),
        format!("kind: aws.launch_configuration\nname: lc\nimage_id: ami-{version}\ninstance_type: t3.micro\nreplace: true\n"),
        format!("kind: aws.s3_bucket\nname: site\nwebsite: {{index_document: v{version}.html}}\n"),
    ]
    .join("---\n")
}

/// How many VPCs and route tables there are, beyond the default VPC and each VPC's main table.
fn unnamed_by_aws(rig: &Rig) -> (usize, usize) {
    let count = |action, element| rig.sandbox().ec2(action, &[]).ok().xml_all(element).len();
    let vpcs = count("DescribeVpcs", "isDefault");
    (vpcs - 1, count("DescribeRouteTables", "routeSet") - vpcs)
}

/// Runs the command until its given write has taken effect, and kills it. False if it has no such write.
fn kill_after(rig: &Rig, command: &[&str], write: u64) -> bool {
    rig.sandbox()
        .set_conditions(json!({"hold": {"write": write, "after": true}}));
    let mut child = rig.spawn(&[command, &["-f", "main.yaml", "--parallel", "1"]].concat());
    let held = rig.sandbox().wait_until_held(&mut child);
    child.kill().unwrap();
    child.wait().unwrap();
    rig.sandbox().set_conditions(json!({}));
    held
}

#[test]
fn a_run_killed_at_any_write_is_finished_by_the_next() {
    // Every write takes a while, so a quick run tries every fourth.
    let stride = std::env::var("CLOUDBARE_TEST_SEEDS").map_or(4, |_| 1);
    for write in (1..).step_by(stride) {
        let rig = Rig::with_sandbox();
        let mut killed = false;
        for (file, command, left) in [
            (estate(1), &["apply"][..], 1),
            (estate(2), &["apply"], 1),
            (estate(2), &["delete", "--yes"], 0),
        ] {
            rig.write("main.yaml", &file);
            killed |= kill_after(&rig, command, write);
            rig.run_on(&file, command).exits(0);
            rig.run_on(&file, &[command[0], "--check"]).exits(0);
            assert_eq!(
                unnamed_by_aws(&rig),
                (left, left),
                "{command:?} killed at write {write}"
            );
        }
        if !killed {
            assert!(write > 9);
            break;
        }
    }
}

#[test]
fn a_create_that_is_still_running_or_not_yet_listed_is_not_repeated() {
    let vpc = resource(
        "EC2::VPC",
        "match: {Tags: {Name: shop}}\ndefinition: {CidrBlock: 10.1.0.0/16}",
    );
    let group = resource("Logs::LogGroup", "definition: {LogGroupName: web}");
    for (conditions, file) in [
        (json!({"operation_ms": 1500}), &vpc),
        (json!({"operation_ms": 0, "lag_ms": 1500}), &vpc),
        (json!({"operation_ms": 1500}), &group),
    ] {
        let rig = Rig::with_conditions(conditions);
        rig.apply(&format!("{file}force_async: true")).exits(0);
        assert_eq!(rig.apply_json(file).exits(0).json()["changed"], false);
        assert_eq!(actions(&rig.sandbox().take_writes()), ["CreateResource"]);
    }
}

#[test]
fn a_route_table_made_twice_because_a_read_lagged_is_made_one_again() {
    let rig = Rig::with_sandbox();
    let table =
        "kind: aws.route_table\nname: public\nvpc_id: vpc-0abc\nroutes: {0.0.0.0/0: igw-0abc}";
    // The other run's table appears between this run's read and its create.
    rig.write("main.yaml", table);
    rig.sandbox().set_conditions(json!({"hold": {"write": 1}}));
    let mut child = rig.spawn(&["apply", "-f", "main.yaml"]);
    assert!(rig.sandbox().wait_until_held(&mut child));
    let first = create_named(
        &rig,
        "CreateRouteTable",
        ("route-table", "public"),
        &[("VpcId", "vpc-0abc")],
    )
    .xml("routeTableId");
    rig.sandbox().release();
    assert!(child.wait().unwrap().success());
    let table = get(&rig, "aws.route_table/public");
    assert_eq!(
        (&table["id"], &table["routes"]["0.0.0.0/0"]),
        (&json!(first), &json!("igw-0abc"))
    );
}

#[test]
fn a_failed_or_endless_operation_fails_the_run_and_says_why() {
    let group = resource(
        "Logs::LogGroup",
        "definition: {LogGroupName: web}\npolling_timeout: 0.3",
    );
    let failure = json!({"write": true, "fault": "failed_operation", "code": "ServiceLimitExceeded", "message": "too many groups"});
    Rig::with_conditions(json!({"fail": [failure]}))
        .apply(&group)
        .exits(2)
        .says("ServiceLimitExceeded")
        .says("too many groups");
    let endless =
        Rig::with_conditions(json!({"fail": [{"write": true, "fault": "endless_operation"}]}));
    let report = endless
        .apply_json(&group)
        .exits(2)
        .says("still IN_PROGRESS")
        .json();
    assert!(report["resources"][0]["async_url"].is_string());
}

#[test]
fn seeded_faults_never_make_a_duplicate() {
    let seeds = std::env::var("CLOUDBARE_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    let faults = [
        "error",
        "error_after",
        "throttle",
        "reset_before",
        "reset_after",
        "truncated",
        "html",
        "stale_read",
        "failed_operation",
    ];
    for seed in 0..seeds {
        let rig = Rig::with_sandbox();
        for version in [1, 2] {
            rig.sandbox()
                .set_conditions(json!({"chaos": {"seed": seed, "rate": 0.2, "faults": faults}}));
            let outcome = rig.apply(&estate(version));
            assert!(matches!(outcome.code, 0 | 2), "seed {seed}: {outcome}");
            rig.sandbox().set_conditions(json!({}));
            if outcome.code == 2 {
                rig.apply(&estate(version)).exits(0);
            }
            let checked = rig.check(&estate(version));
            assert_eq!(
                (checked.code, unnamed_by_aws(&rig)),
                (0, (1, 1)),
                "seed {seed}: {outcome}\n{checked}"
            );
        }
    }
}
