//! `--forbid` and `protect`.

use super::{GROUP, network, rig, security_group};

const PUBLIC: &str = "{ports: 22, cidr_ip: 0.0.0.0/0}";
const TOPIC: &str = "- {kind: gcp.resource, api: pubsub, path: topics/orders, definition: {}}\n";

fn address(location: &str, keys: &str) -> String {
    format!(
        "- {{group: shop, path: /providers/Microsoft.Network/publicIPAddresses/web, replace: true, {keys} definition: {{location: {location}}}}}\n"
    )
}

fn subnet(keys: &str) -> String {
    format!(
        "- {{group: shop, path: /providers/Microsoft.Network/virtualNetworks/main/subnets/a, {keys}}}\n"
    )
}

#[test]
fn each_forbidden_change_stops_every_write_and_no_other_does() {
    let rig = rig();
    rig.apply(&format!(
        "{GROUP}{}{}",
        address("westeurope", ""),
        network(&[("a", 1), ("b", 2)], "")
    ))
    .exits(0);
    let purge = "lists: {properties.subnets: {purge: true}},";
    let moved =
        network(&[("a", 1)], "replace: true, cascade: true,").replace("westeurope", "northeurope");
    let cases = [
        (address("westeurope", "state: absent, ignore_errors: true,"), "delete", "it would be deleted"),
        (network(&[("a", 1)], purge), "delete", "subnets/b would be deleted"),
        (moved, "delete", "subnets/b would be deleted"),
        (address("northeurope", ""), "replace", "it would be replaced"),
        (address("westeurope, tags: {a: b}", ""), "replace", "it may be replaced"),
        (security_group(PUBLIC, ""), "internet", "it opens tcp:22 from 0.0.0.0/0"),
        ("- {kind: firewall, name: web, inbound: [{allow: 'tcp:22', from: internet}], targets: [{gcp: {}}]}\n".into(), "INTERNET", "it opens"),
        ("- {kind: azure.nsg, group: shop, name: web, rules: [{name: a, priority: 100, protocol: tcp, source_address_prefix: '*', destination_port_range: 22}]}\n".into(), "internet", "it opens"),
    ];
    for (yaml, word, finding) in &cases {
        rig.assert_refused(&format!("{TOPIC}{yaml}"), &["--forbid", word], finding);
        rig.run_on(yaml, &["check", "--forbid", word])
            .says("--- live");
    }
    rig.run_on(&cases[0].0, &["check", "--forbid", "replace,internet"])
        .exits(1);
    rig.run_on(
        &cases[3].0,
        &["check", "--forbid", "delete", "--forbid", "internet"],
    )
    .exits(1);
    let private = security_group("{ports: 22, cidr_ip: 10.0.0.0/8}", "");
    rig.run_on(&private, &["apply", "--forbid", "delete,replace,internet"])
        .exits(0);
    rig.run_on(TOPIC, &["check", "--forbid", "deletes"])
        .exits(2)
        .says("possible values");
}

#[test]
fn an_opening_that_is_known_only_after_apply_is_stopped_before_its_own_write() {
    let rig = rig();
    let yaml = "- {kind: aws.resource, type: 'AWS::EC2::VPC', match: {Tags: {Name: shop}}, register: vpc, definition: {CidrBlock: 10.5.0.0/16}}\n"
        .to_owned()
        + &security_group("{ports: 22, cidr_ip: \"{{ '0.0.0.0/0' if vpc.response.VpcId else '10.0.0.0/8' }}\"}", "ignore_errors: true");
    rig.run_on(&yaml, &["apply", "--forbid", "internet"])
        .exits(2)
        .says("it opens");
    assert!(crate::ec2::find(&rig.sandbox().firewalls(), "web").is_none());
}

#[test]
fn a_forbidden_task_stops_the_tasks_before_it_too() {
    let rig = rig();
    let tasks = "- amazon.aws.ec2_security_group: {name: first, description: first}\n\
                 - amazon.aws.ec2_security_group: {name: web, description: web, rules: [{proto: tcp, ports: 22, cidr_ip: 0.0.0.0/0}]}\n  ignore_errors: true\n";
    rig.assert_refused(tasks, &["--forbid", "internet"], "it opens");
    rig.run_on(tasks, &["apply", "--forbid", "delete"])
        .exits(0)
        .says("Done: 2 created");
}

#[test]
fn a_protected_resource_is_neither_deleted_nor_replaced_but_is_updated() {
    let rig = rig();
    let protected = "protect: true,";
    rig.apply(&(GROUP.to_owned() + &address("westeurope", protected)))
        .exits(0);
    rig.assert_refused(
        &(TOPIC.to_owned() + &address("northeurope", protected)),
        &[],
        "would be replaced, but it has `protect: true`",
    );
    rig.assert_refused(
        &address("westeurope", "state: absent, protect: 'yes',"),
        &[],
        "would be deleted, but",
    );
    rig.assert_stops(
        &address("westeurope", protected),
        &["delete", "--yes"],
        "would be deleted, but",
    );
    let by_variable = address("westeurope", "protect: '{{ production }}',");
    rig.assert_stops(&by_variable, &["delete", "--yes"], "production");
    rig.assert_stops(
        &by_variable,
        &["delete", "--yes", "--var", "production=true"],
        "would be deleted, but",
    );
    rig.apply(&address("westeurope, tags: {a: b}", protected))
        .exits(0)
        .says("1 updated");
    rig.run_on(
        &by_variable,
        &["delete", "--yes", "--var", "production=false"],
    )
    .exits(0);
}

#[test]
fn nothing_that_a_protected_resource_lies_in_is_deleted() {
    let rig = rig();
    rig.apply(&(GROUP.to_owned() + &network(&[("a", 1), ("b", 2)], "")))
        .exits(0);
    let kept = subnet("protect: true, definition: {properties: {addressPrefix: 10.0.1.0/24}}");
    let only_read = subnet("protect: true, state: check");
    let moved =
        network(&[("b", 2)], "replace: true, cascade: true,").replace("westeurope", "northeurope");
    let purged = network(&[("b", 2)], "lists: {properties.subnets: {purge: true}},");
    let emptied = GROUP.replace("path: ''", "path: '', state: absent, cascade: true");
    for yaml in [moved + &kept, purged + &only_read, emptied + &only_read] {
        rig.assert_refused(&yaml, &[], "is protected");
    }
    let files = format!("{GROUP}{only_read}");
    rig.assert_stops(
        &files,
        &["delete", "--yes", "--cascade"],
        "subnets/a is protected",
    );
}

#[test]
fn the_vpc_of_a_protected_group_and_the_rules_of_a_protected_policy_stay() {
    let rig = rig();
    let vpc = |range| {
        format!(
            "- {{kind: aws.resource, type: 'AWS::EC2::VPC', match: {{Tags: {{Name: shop}}}}, register: vpc, replace: true, definition: {{CidrBlock: {range}}}}}\n"
        ) + &security_group(
            "",
            "vpc_id: '{{ vpc.response.VpcId }}', protect: true, replace: true",
        )
    };
    let policy = "- {kind: firewall, name: api, protect: true, inbound: [{allow: 'tcp:22', from: 10.0.0.0/8}], targets: [{gcp: {}}]}\n";
    rig.apply(&(vpc("10.5.0.0/16") + policy)).exits(0);
    rig.assert_refused(&vpc("10.6.0.0/16"), &[], "`protect: true`");
    rig.assert_stops(policy, &["delete", "--yes"], "`protect: true`");
}

#[test]
fn a_resource_is_protected_under_another_name_by_a_document_that_only_leaves_out() {
    let rig = rig();
    let vpc = "- {kind: aws.resource, type: 'AWS::EC2::VPC', match: {Tags: {Name: shop}}, protect: true, definition: {CidrBlock: 10.5.0.0/16}}\n";
    let id = &rig.converge_by(vpc, "create")["response"]["VpcId"];
    let files = format!(
        "{vpc}- {{kind: aws.resource, type: 'AWS::EC2::VPC', identifier: {id}, state: absent, register: old}}\n"
    );
    rig.assert_refused(&files, &["--only", "old"], "is protected");
}

#[test]
fn nothing_is_deleted_that_may_turn_out_to_be_protected() {
    let rig = rig();
    rig.apply(TOPIC).exits(0);
    let files = "- {kind: aws.resource, type: 'AWS::EC2::VPC', match: {Tags: {Name: shop}}, register: vpc, definition: {CidrBlock: 10.5.0.0/16}}\n\
                 - {kind: gcp.resource, api: pubsub, path: \"topics/{{ 'orders' if vpc.response.VpcId else 'x' }}\", state: check, protect: true}\n";
    rig.assert_refused(
        &(files.to_owned() + &TOPIC.replace("definition: {}", "state: absent")),
        &[],
        "may turn out to be",
    );
}

#[test]
fn a_protected_rule_is_not_purged_from_its_group() {
    let rig = rig();
    let nsg = |rules| format!("- {{kind: azure.nsg, group: shop, name: web, rules: [{rules}]}}\n");
    let deny = "{name: Deny, priority: 100, access: deny, protocol: tcp, source_address_prefix: '*', destination_port_range: 22}";
    rig.apply(&(GROUP.to_owned() + &nsg(deny))).exits(0);
    let rule = "- {group: shop, path: /providers/Microsoft.Network/networkSecurityGroups/web/securityRules/deny, state: check, protect: true}\n";
    rig.assert_refused(
        &(nsg("") + rule),
        &[],
        "securityRules/deny, which is protected",
    );
}

#[test]
fn children_that_omit_keeps_from_being_sent_show_as_removed() {
    let rig = rig();
    rig.apply(&(GROUP.to_owned() + &network(&[("a", 1)], "")))
        .exits(0);
    let omitting = |tags| {
        format!(
            "- {{group: shop, path: /providers/Microsoft.Network/virtualNetworks/main, omit: properties.subnets, definition: {{tags: {{{tags}}}}}}}\n"
        )
    };
    rig.check(&omitting("")).exits(0);
    rig.check(&omitting("a: b")).exits(1).says("-    - name: a");
    rig.assert_refused(
        &omitting("a: b"),
        &["--forbid", "delete"],
        "subnets/a would be deleted",
    );
}
