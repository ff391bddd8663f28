//! A run that finds somebody else changing its firewall or route table stops, and reports only what is true.

use serde_json::json;

use super::*;
use crate::support::{DEFAULT_VPC, Outcome, REGION, send};

const TABLE: &str =
    "kind: aws.route_table\nname: public\nvpc_id: vpc-0abc\nroutes: {0.0.0.0/0: igw-0abc}\n";

fn security_group(port: u16) -> String {
    format!(
        "kind: aws.security_group\nname: web\nrules: [{{ports: {port}, cidr_ip: 10.0.0.0/8}}]\n"
    )
}

/// The ids of the route tables named `public`.
fn tables(rig: &Rig) -> Vec<String> {
    let filter = [
        ("Filter.1.Name", "tag:Name"),
        ("Filter.1.Value.1", "public"),
    ];
    rig.sandbox()
        .ec2("DescribeRouteTables", &filter)
        .ok()
        .xml_all("routeTableId")
}

fn open_ports(rig: &Rig) -> Vec<u64> {
    let group = firewalls(rig, "aws", "web").remove(0);
    let inbound = group["rules"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|rule| rule["egress"] == false);
    inbound.map(|rule| rule["from"].as_u64().unwrap()).collect()
}

/// Has somebody else authorize or revoke a port of the group `web`.
fn change_port(rig: &Rig, action: &str, port: &str) {
    let group = firewalls(rig, "aws", "web").remove(0);
    let rule = [
        ("GroupId", group["id"].as_str().unwrap()),
        ("IpPermissions.1.IpProtocol", "tcp"),
        ("IpPermissions.1.FromPort", port),
        ("IpPermissions.1.ToPort", port),
        ("IpPermissions.1.IpRanges.1.CidrIp", "10.0.0.0/8"),
    ];
    rig.sandbox().ec2(action, &rule).ok();
}

/// Applies a file, and calls `interfere` if the `hold` condition catches one of its writes.
fn apply_with_interference(rig: &Rig, yaml: &str, interfere: impl FnOnce()) -> Outcome {
    rig.write("main.yaml", yaml);
    let mut child = rig.spawn(&["apply", "-f", "main.yaml", "-o", "json"]);
    if rig.sandbox().wait_until_held(&mut child) {
        interfere();
        rig.sandbox().release();
    }
    child.wait_with_output().unwrap().into()
}

fn hold_after_write(rig: &Rig, number: u32) {
    rig.sandbox()
        .set_conditions(json!({"hold": {"write": number, "after": true}}));
}

/// Slow requests keep the two runs in step. What the tests assert holds in any other order too.
fn apply_side_by_side(rig: &Rig, files: [&str; 2]) -> [Outcome; 2] {
    rig.sandbox().set_conditions(json!({"delay_ms": 500}));
    rig.write("first.yaml", files[0]);
    rig.write("second.yaml", files[1]);
    ["first.yaml", "second.yaml"]
        .map(|file| rig.spawn(&["apply", "-f", file, "-o", "json"]))
        .map(|child| child.wait_with_output().unwrap().into())
}

/// A run either fails, or names a table that exists.
#[track_caller]
fn assert_truthful(rig: &Rig, outcome: Outcome) {
    if outcome.code != 2 {
        let id = &outcome.json()["resources"][0]["response"]["id"];
        assert!(tables(rig).iter().any(|table| id == table), "{outcome}");
        outcome.exits(0);
    }
}

#[test]
fn two_runs_that_create_one_route_table_report_no_table_that_does_not_exist() {
    let rig = Rig::with_sandbox();
    for outcome in apply_side_by_side(&rig, [TABLE, TABLE]) {
        assert_truthful(&rig, outcome);
    }
}

#[test]
fn a_run_that_gives_way_to_a_route_table_that_then_vanishes_does_not_report_a_create() {
    let rig = Rig::with_conditions(json!({"lag_reads": 1, "hold": {"write": 3}}));
    // The other run's create is the first write. It is no direct call, so that this run's first read misses it.
    let signature = format!("AWS4-HMAC-SHA256 Credential=OTHER/20260101/{REGION}/ec2/aws4_request");
    let create = format!(
        "Action=CreateRouteTable&VpcId={DEFAULT_VPC}&TagSpecification.1.ResourceType=route-table\
         &TagSpecification.1.Tag.1.Key=Name&TagSpecification.1.Tag.1.Value=public"
    );
    let created = send(
        "POST",
        rig.sandbox().url(),
        &[("authorization", &signature)],
        &create,
    );
    let other = created.unwrap().ok().xml("routeTableId");
    let outcome = apply_with_interference(&rig, TABLE, || {
        rig.sandbox()
            .ec2("DeleteRouteTable", &[("RouteTableId", &other)])
            .ok();
    });
    assert_truthful(&rig, outcome);
}

#[test]
fn a_route_that_somebody_adds_during_the_run_stops_it_and_stays() {
    let rig = Rig::with_sandbox();
    rig.apply(&TABLE.replace("{0.0.0.0/0: igw-0abc}", "{}"))
        .exits(0);
    let id = tables(&rig).remove(0);
    hold_after_write(&rig, 1);
    let outcome = apply_with_interference(&rig, TABLE, || {
        let route = [
            ("RouteTableId", &*id),
            ("DestinationCidrBlock", "192.0.2.0/24"),
            ("GatewayId", "igw-0abc"),
        ];
        rig.sandbox().ec2("CreateRoute", &route).ok();
    });
    assert_eq!(outcome.exits(2).json()["resources"][0]["failed"], true);
    assert!(rig.sandbox().state().to_string().contains("192.0.2.0/24"));
}

#[test]
fn two_runs_that_want_different_ports_leave_one_of_them_open() {
    let rig = Rig::with_sandbox();
    rig.apply(&security_group(80)).exits(0);
    rig.sandbox().take_requests();
    let [first, second] = apply_side_by_side(&rig, [&security_group(443), &security_group(8443)]);
    let ports = open_ports(&rig);
    assert!(
        ports.contains(&443) || ports.contains(&8443),
        "{ports:?}\n{first}\n{second}"
    );
    let writes = rig.sandbox().take_writes();
    assert!(
        writes.len() <= 4,
        "each run authorizes once and revokes once at most: {writes:#?}"
    );
}

#[test]
fn a_rule_that_somebody_adds_during_the_run_stops_it_and_stays() {
    let rig = Rig::with_sandbox();
    rig.apply(&security_group(80)).exits(0);
    hold_after_write(&rig, 1);
    let outcome = apply_with_interference(&rig, &security_group(443), || {
        change_port(&rig, "AuthorizeSecurityGroupIngress", "8443");
    });
    assert_eq!(outcome.exits(2).json()["resources"][0]["failed"], true);
    let ports = open_ports(&rig);
    assert!(ports.contains(&443) && ports.contains(&8443), "{ports:?}");
}

#[test]
fn a_run_whose_rule_somebody_replaces_does_not_revoke_theirs() {
    let rig = Rig::with_sandbox();
    rig.apply(&security_group(80)).exits(0);
    hold_after_write(&rig, 2);
    apply_with_interference(&rig, &security_group(443), || {
        change_port(&rig, "AuthorizeSecurityGroupIngress", "8443");
        change_port(&rig, "RevokeSecurityGroupIngress", "443");
    })
    .exits(2);
    assert_eq!(open_ports(&rig), [8443]);
}

#[test]
fn a_gce_rule_that_somebody_changes_during_the_run_stops_it_and_stays() {
    let rig = Rig::with_sandbox();
    let rule = |port| {
        format!("kind: gcp.firewall\nname: web\nallowed: tcp:{port}\nsource_ranges: 10.0.0.0/8\n")
    };
    rig.apply(&rule(80)).exits(0);
    rig.sandbox()
        .set_conditions(json!({"operation_ms": 0, "hold": {"write": 1, "after": true}}));
    let theirs = json!([{"IPProtocol": "tcp", "ports": ["8443"]}]);
    apply_with_interference(&rig, &rule(443), || {
        let path = "/compute/v1/projects/sandbox/global/firewalls/web";
        rig.sandbox()
            .gcp("PATCH", path, json!({"allowed": theirs}))
            .ok();
    })
    .exits(2);
    assert_eq!(firewalls(&rig, "gcp", "web")[0]["allowed"], theirs);
}
