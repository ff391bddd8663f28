//! Requests grow with pages, not with groups or rules.

use super::group;
use crate::support::Rig;

fn groups(count: usize) -> String {
    let keys = "vpc_id: vpc-0abc, rules: [{ports: [22, 80], cidr_ip: 10.0.0.0/8}], tags: {a: b}";
    (0..count)
        .map(|number| group(&format!("g{number}"), keys))
        .collect()
}

/// Reads and writes.
fn count(rig: &Rig, yaml: &str) -> (usize, usize) {
    rig.sandbox().take_requests();
    rig.apply(yaml).exits(0);
    let requests = rig.sandbox().take_requests();
    let writes = requests.iter().filter(|request| request.write).count();
    (requests.len() - writes, writes)
}

#[test]
fn two_hundred_groups_are_read_as_one() {
    let (rig, all) = (Rig::with_sandbox(), groups(200));
    assert_eq!(count(&rig, &all), (3, 400));
    assert_eq!(count(&rig, &all), (1, 0));
    assert_eq!(count(&rig, &groups(1)), (1, 0));
    assert_eq!(
        count(&rig, &all.replacen("[22, 80]", "[22, 81]", 1)),
        (2, 2)
    );
    // The default VPC costs one look-up a run.
    assert_eq!(count(&rig, &all.replace("vpc_id: vpc-0abc, ", "")), (3, 2));
}

#[test]
fn a_thousand_groups_take_two_pages() {
    let rig = Rig::with_sandbox();
    let names = || (0..1000).map(|number| format!("g{number}"));
    for name in names() {
        rig.sandbox()
            .ec2(
                "CreateSecurityGroup",
                &[("GroupName", &name), ("GroupDescription", "d")],
            )
            .ok();
    }
    let all: String = names()
        .map(|name| group(&name, "vpc_id: vpc-0abc, rules: []"))
        .collect();
    assert_eq!(count(&rig, &all), (2, 0));
}
