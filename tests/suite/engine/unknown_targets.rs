//! A policy with one target that is not known still acts on its other clouds.

use serde_json::json;

use super::*;

fn vpc_and_policy() -> String {
    vpc("shop", "10.1.0.0/16", "")
        + "kind: firewall\nname: web\ninbound: [{allow: 'tcp:443', from: any}]\ntargets:\n\
           - aws: {vpc_id: '{{ vpc.response.VpcId }}'}\n\
           - gcp: {network: default}\n\
           - azure: {group: shop, location: westeurope}\n"
}

#[test]
fn check_shows_every_target_of_a_policy_whose_vpc_is_new() {
    let report = rig_with_group()
        .check_json(&vpc_and_policy())
        .exits(1)
        .json();
    for kind in ["aws.security_group", "gcp.firewall", "azure.nsg"] {
        let opens_https = |resource: &Value| {
            resource["kind"] == kind
                && resource["action"] == "create"
                && resource["traffic"]["opened"]
                    .to_string()
                    .contains("tcp:443")
        };
        assert!(
            report["resources"]
                .as_array()
                .unwrap()
                .iter()
                .any(opens_https),
            "{kind}: {report:#}"
        );
    }
}

#[test]
fn delete_removes_a_policy_from_its_other_clouds_when_its_vpc_is_gone() {
    let rig = rig_with_group();
    let yaml = vpc_and_policy();
    rig.apply(&yaml).exits(0);
    let group = firewalls(&rig, "aws", "web").remove(0);
    rig.sandbox()
        .ec2(
            "DeleteSecurityGroup",
            &[("GroupId", group["id"].as_str().unwrap())],
        )
        .ok();
    let vpc = json!({"TypeName": "AWS::EC2::VPC", "Identifier": group["vpc"]});
    rig.sandbox()
        .aws_json("cloudcontrolapi", "CloudApiService.DeleteResource", vpc)
        .ok();
    assert!(!firewalls(&rig, "gcp", "web").is_empty());

    rig.delete(&yaml).exits(0);
    for cloud in ["gcp", "azure"] {
        assert_eq!(firewalls(&rig, cloud, "web"), [Value::Null; 0], "{cloud}");
    }
}

#[test]
fn render_keeps_the_expression_of_a_target() {
    let rig = rig_with_group();
    let rendered = rig
        .run_on(&vpc_and_policy(), &["render"])
        .exits(0)
        .never_says("known after apply")
        .says("{{ vpc.response.VpcId }}")
        .says("kind: gcp.firewall");
    rig.apply(&rendered.stdout).exits(0);
    rig.check(&vpc_and_policy()).exits(0);
}

#[test]
fn explain_live_resolves_the_result_in_a_target() {
    let rig = rig_with_group();
    let yaml = vpc_and_policy();
    rig.apply(&yaml).exits(0);
    let group = firewalls(&rig, "aws", "web").remove(0);
    let id = group["id"].as_str().unwrap();
    let explain = || {
        rig.run_on(
            &yaml,
            &["explain", "tcp:443", "--from", "203.0.113.1", "--live"],
        )
    };
    explain()
        .exits(0)
        .never_says("known after apply")
        .says("allowed: vpc-");

    let rule = [
        ("GroupId", id),
        ("IpPermissions.1.IpProtocol", "tcp"),
        ("IpPermissions.1.FromPort", "443"),
        ("IpPermissions.1.ToPort", "443"),
        ("IpPermissions.1.IpRanges.1.CidrIp", "0.0.0.0/0"),
    ];
    rig.sandbox().ec2("RevokeSecurityGroupIngress", &rule).ok();
    explain().exits(1).says("denied");
}
