//! The account guard, and answers that the sandbox would not give.

use super::group;
use crate::support::{ACCOUNT, Answer, Mock, Rig};

fn page(groups: &str, more: &str) -> Answer {
    let body = format!("<securityGroupInfo>{groups}</securityGroupInfo>{more}");
    Answer::text(
        200,
        format!("<DescribeSecurityGroupsResponse>{body}</DescribeSecurityGroupsResponse>"),
    )
}

fn web(network: &str) -> String {
    let rule = format!(
        "<ipProtocol>tcp</ipProtocol><fromPort>22</fromPort><toPort>22</toPort><ipRanges><item><cidrIp>{network}</cidrIp></item></ipRanges>"
    );
    format!(
        "<item><groupId>sg-1</groupId><groupName>web</groupName><vpcId>vpc-0abc</vpcId><ipPermissions><item>{rule}</item></ipPermissions></item>"
    )
}

#[test]
fn credentials_of_another_account_stop_every_write() {
    let rig = Rig::with_sandbox();
    let yaml = |account| {
        group("free", "region: eu-west-1") + &group("web", &format!("account: {account}"))
    };
    rig.apply(&yaml("012345678901"))
        .exits(2)
        .says("account 012345678901")
        .says(ACCOUNT);
    assert!(rig.sandbox().take_writes().is_empty());
    rig.apply(&yaml(ACCOUNT)).exits(0);
}

#[test]
fn an_empty_page_is_not_the_last() {
    let mock = Mock::scripted([
        page("", "<nextToken>a&amp;b</nextToken>"),
        page(&web("10.0.0.0/8"), ""),
    ]);
    let yaml = group(
        "web",
        "vpc_id: vpc-0abc, rules: [{ports: 22, cidr_ip: 10.0.0.0/8}]",
    );
    Rig::with_endpoint(mock.url()).check(&yaml).exits(0);
    assert_eq!(mock.requests()[1].param("NextToken").unwrap(), "a&b");
}

#[test]
fn another_document_never_reads_as_no_groups() {
    let mock = Mock::scripted([Answer::text(200, "<status>ok</status>")]);
    Rig::with_endpoint(mock.url())
        .apply(&group("web", "vpc_id: vpc-0abc, state: absent"))
        .exits(2)
        .says("<status>");
}

#[test]
fn an_old_rule_is_revoked_by_its_own_text_and_a_silent_miss_is_noticed() {
    let revoked = |more| {
        Answer::text(
            200,
            format!(
                "<RevokeSecurityGroupIngressResponse><return>true</return>{more}</RevokeSecurityGroupIngressResponse>"
            ),
        )
    };
    let bare =
        "<item><groupId>sg-1</groupId><groupName>web</groupName><vpcId>vpc-0abc</vpcId></item>";
    let mock = Mock::scripted([
        page(&web("192.168.0.1/31"), ""),
        revoked("<unknownIpPermissionSet><item/></unknownIpPermissionSet>"),
        page(&web("192.168.0.1/31"), ""),
        revoked(""),
        page(bare, ""),
    ]);
    Rig::with_endpoint(mock.url())
        .apply(&group("web", "vpc_id: vpc-0abc, rules: []"))
        .exits(0);
    let sent = mock
        .requests()
        .into_iter()
        .filter_map(|seen| seen.param("IpPermissions.1.IpRanges.1.CidrIp"));
    assert_eq!(Vec::from_iter(sent), ["192.168.0.1/31"; 2]);
}

/// This waits out the minute for which reads may lag.
#[test]
fn a_write_that_does_not_stick_fails_and_is_named() {
    let mock = Mock::start(|seen| match seen.param("Action").unwrap().as_str() {
        "DescribeSecurityGroups" => page(&web("10.0.0.0/8"), ""),
        action => Answer::text(200, format!("<{action}Response/>")),
    });
    let outcome =
        Rig::with_endpoint(mock.url()).apply(&group("web", "vpc_id: vpc-0abc, rules: []"));
    outcome.exits(2).says("rules did not stick");
}
