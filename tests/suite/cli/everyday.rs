//! What makes the commands pleasant: short names, summaries, addresses in place of files, and hints.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::examples::definitions;
use crate::support::{Answer, Mock, Rig, SUBSCRIPTION};

const GROUP: &str = "{group: shop, path: '', definition: {location: westeurope}}\n---\n";

fn example(name: &str) -> String {
    std::fs::read_to_string(definitions().join(name)).unwrap()
}

#[test]
fn the_quickstart_fits_80_columns_and_says_little_the_second_time() {
    let rig = Rig::with_sandbox();
    for name in ["1-service-bus.yaml", "2-firewalls.yaml"] {
        let path = format!("quickstart/{name}");
        rig.write(format!("definitions/{path}"), example(&path));
    }
    let apply = || rig.run(&["apply", "-f", "definitions/quickstart"]).exits(0);
    let first = apply()
        .says("create topics quickstart/quickstart-bus/orders\n  definitions/quickstart/1-service-bus.yaml:15\n")
        .never_says("started");
    let is_value = |line: &&str| line.starts_with(['+', '-', ' ']);
    let lines = first.stdout.lines().chain(first.stderr.lines());
    let mut long = lines.filter(|it| !is_value(it) && it.chars().count() > 80);
    assert_eq!(long.next(), None, "{first}");
    apply().never_says("primaryKey").says("No changes");
}

#[test]
fn a_summary_has_one_line_for_each_change_and_keeps_its_hazards() {
    let rig = Rig::with_sandbox();
    let open = "{kind: gcp.firewall, name: web, allowed: 'tcp:443', source_ranges: 0.0.0.0/0}";
    let shown = rig.run_on(&format!("{GROUP}{open}"), &["check", "--summary"]);
    assert_eq!(
        shown.exits(1).stdout,
        "create resourceGroups shop\n\
         create gcp.firewall sandbox/web  <- OPEN TO THE INTERNET\n\
         Changes found: 2 to create.\n"
    );
}

#[test]
fn two_subscriptions_are_told_apart() {
    let other = "11111111-1111-1111-1111-111111111111";
    let yaml = format!(
        "{GROUP}{}",
        GROUP.replace("{group", &format!("{{subscription_id: {other}, group"))
    );
    let shown = Rig::with_sandbox().check(&yaml).exits(1);
    shown.says(&format!("create resourceGroups {other}/shop"));
}

#[test]
fn a_long_pause_is_announced() {
    let mock = Mock::start(|_| Answer::json(429, json!({})).header("Retry-After", "120"));
    let rig = Rig::with_endpoint(mock.url());
    rig.write("main.yaml", GROUP);
    let mut run = rig.spawn(&["check", "-f", "main.yaml"]);
    let mut lines = BufReader::new(run.stderr.take().unwrap()).lines();
    let warning = lines.find(|line| line.as_ref().unwrap().starts_with("warning"));
    run.kill().unwrap();
    run.wait().unwrap();
    assert!(
        warning
            .unwrap()
            .unwrap()
            .ends_with("asks for a pause of 120 s")
    );
}

#[test]
fn delete_takes_the_address_of_one_resource_and_of_nothing_more() {
    let rig = Rig::with_sandbox();
    let yaml = format!(
        "{GROUP}{{group: shop, path: /providers/Microsoft.ManagedIdentity/userAssignedIdentities/a, definition: {{location: westeurope}}}}\n---\n\
         {{kind: gcp.resource, api: pubsub, path: topics/t, definition: {{}}}}\n---\n\
         {{kind: gcp.firewall, name: f, allowed: 'tcp:443', source_ranges: 192.0.2.0/24}}\n---\n\
         {{kind: aws.resource, type: 'AWS::Logs::LogGroup', definition: {{LogGroupName: l}}}}\n---\n\
         {{kind: aws.security_group, name: g}}"
    );
    let made = rig.apply_json(&yaml).exits(0).resources();
    let addresses = Vec::from_iter(made.iter().map(|it| it["address"].as_str().unwrap()));
    rig.sandbox().take_writes();
    let (subscription, cut_short) = (
        format!("/subscriptions/{SUBSCRIPTION}"),
        format!("{}/", addresses[1]),
    );
    for many in [
        addresses[0],
        &subscription,
        &cut_short,
        "https://pubsub.googleapis.com/v1/projects/sandbox/topics",
        "AWS::Logs::LogGroup",
        "aws.security_group",
        "aws.key_pair",
        "vpc-0abc",
        "aws",
        "gcp:sandbox",
    ] {
        rig.run(&["delete", "--yes", many]).exits(2);
    }
    let shown = rig.run(&[&["delete", "--check"], &addresses[..]].concat());
    shown.exits(1).says("6 to delete").says("closes tcp:443");
    assert!(rig.sandbox().take_writes().is_empty());
    let deleted = rig.run(&[&["delete", "--yes"], &addresses[..]].concat());
    deleted.exits(0).says("6 deleted");
    rig.check(&yaml).exits(1).says("6 to create");
}

#[test]
fn an_export_of_a_region_a_project_or_a_group_refers_to_its_own_resources() {
    let mut rig = Rig::with_sandbox();
    rig.env("PAYMENT_KEY", "the-providers-key");
    let files = [
        "application/aws.yaml",
        "application/gcp.yaml",
        "azure/network.yaml",
    ];
    rig.apply(&files.map(example).join("---\n")).exits(0);
    let group = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/network");
    for (address, references) in [
        (
            "aws",
            &[
                "VpcId: \"{{ vpc_",
                "vpc_id: \"{{ vpc_",
                "kind: aws.security_group",
            ][..],
        ),
        (
            "gcp:sandbox",
            &[
                "network: \"{{ networks_shop.response.selfLink }}\"",
                "topics/orders",
            ],
        ),
        (&group, &["id: \"{{ routeTables_egress.response.id }}\""]),
    ] {
        let mut exported = rig.run(&["export", address]).exits(0);
        for text in references {
            exported = exported.says(text);
        }
        rig.check(&exported.stdout).exits(0);
    }
    let [network, table] = ["virtualNetworks/main", "routeTables/egress"]
        .map(|it| format!("{group}/providers/Microsoft.Network/{it}"));
    rig.run(&["export", &network, &table])
        .exits(0)
        .never_says("{{");
}

#[test]
fn force_update_with_only_spares_what_the_resource_needs() {
    let rig = Rig::with_sandbox();
    let yaml = format!(
        "{GROUP}{{group: shop, path: /providers/Microsoft.ManagedIdentity/userAssignedIdentities/a, definition: {{location: westeurope}}}}"
    );
    rig.apply(&yaml).exits(0);
    let forced = rig.run_on(&yaml, &["apply", "--force-update", "--only", "a"]);
    forced.exits(0).says("1 updated, 1 unchanged");
}

#[test]
fn an_alias_from_another_document_gets_a_hint() {
    let checked = Rig::new().validate("group: &name a\npath: ''\n---\ngroup: *name\n");
    checked
        .exits(2)
        .says("main.yaml:4")
        .says("an anchor ends at `---`");
}

#[test]
fn check_warns_of_a_network_that_neither_exists_nor_is_declared() {
    let rig = Rig::with_sandbox();
    let nsg = format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/shop/providers/Microsoft.Network/networkSecurityGroups/web"
    );
    let network = format!(
        "{GROUP}{{group: shop, path: /providers/Microsoft.Network/virtualNetworks/v, \
         definition: {{location: westeurope, properties: {{subnets: [{{name: a, properties: {{networkSecurityGroup: {{id: {nsg}}}}}}}]}}}}}}"
    );
    let warning = "web does not exist, and no file defines it";
    rig.check(&network).exits(1).says(warning);
    let declared = format!("{network}\n---\n{{kind: azure.nsg, group: shop, name: web}}");
    rig.check(&declared).exits(1).never_says(warning);

    let subnet = "{kind: aws.resource, type: 'AWS::EC2::Subnet', match: {Tags: {Name: a}}, \
                  definition: {VpcId: vpc-0abc, CidrBlock: 10.0.0.0/24}}";
    rig.check(subnet).exits(1).never_says("does not exist");
    let wrong = rig.check(&subnet.replace("0abc", "0abd"));
    wrong.exits(1).says("the VPC vpc-0abd does not exist");
}
