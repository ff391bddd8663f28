//! Fields, tags and list items that leave a file.

use serde_json::{Value, json};

use super::{GROUP, rig, stack};
use crate::plans::estate::facts;

const TABLE: &str = "/resourceGroups/shop/providers/Microsoft.Network/routeTables/web";

fn table(tags: &str, routes: &[&str], keys: &str) -> String {
    let route = |name: &&str| {
        let number = name.len();
        format!(
            "{{name: {name}, properties: {{addressPrefix: 10.{number}.0.0/16, nextHopType: None}}}}"
        )
    };
    let routes = Vec::from_iter(routes.iter().map(route)).join(", ");
    let properties = if routes.is_empty() {
        String::new()
    } else {
        format!("properties: {{routes: [{routes}]}}")
    };
    format!(
        "- {{group: shop, path: /providers/Microsoft.Network/routeTables/web, {keys} \
         definition: {{location: westeurope, tags: {{{tags}}}, {properties}}}}}\n"
    )
}

fn live_table(rig: &crate::support::Rig) -> (Value, Vec<String>) {
    let live = rig.sandbox().azure("GET", TABLE, Value::Null).json();
    let routes = live["properties"]["routes"]
        .as_array()
        .into_iter()
        .flatten();
    let mut names = Vec::from_iter(routes.map(|route| route["name"].as_str().unwrap().to_owned()));
    names.sort();
    (live["tags"].clone(), names)
}

#[test]
fn a_revert_reverts_on_every_kind() {
    let documents = [
        (
            "group: shop, path: /providers/Microsoft.Network/routeTables/web",
            "definition: {location: westeurope}",
            "definition: {location: westeurope, tags: {a: b}, properties: {routes: [{name: hole, properties: {addressPrefix: 0.0.0.0/0, nextHopType: None}}]}}",
        ),
        (
            "kind: azure.nsg, group: shop, name: web, purge_rules: false",
            "",
            "tags: {A: b}, rules: [{name: ssh, priority: 100, protocol: tcp, source_address_prefix: 10.0.0.0/8, destination_port_range: 22}]",
        ),
        (
            "kind: gcp.resource, api: pubsub, path: topics/orders",
            "definition: {}",
            "definition: {labels: {a: b}, messageRetentionDuration: 7200s}",
        ),
        (
            "kind: gcp.subnetwork, name: web, region: europe-west1, network: lab, ipv4_range: 10.1.0.0/24",
            "",
            "private_ip_google_access: true, secondary_ranges: [{name: pods, ipv4_range: 10.4.0.0/16}]",
        ),
        (
            "kind: aws.resource, type: 'AWS::Logs::LogGroup'",
            "definition: {LogGroupName: web}",
            "definition: {LogGroupName: web, RetentionInDays: 7, Tags: {a: b}}",
        ),
        (
            "kind: aws.security_group, name: web",
            "",
            "tags: {a: b}, rules: [{ports: 22, cidr_ip: 10.0.0.0/8}], rules_egress: [{ports: 443, cidr_ip: 10.0.0.0/8}]",
        ),
        (
            "kind: aws.s3_bucket, name: shop-site",
            "",
            "tags: {a: b}, website: {index_document: index.html}",
        ),
        (
            "kind: aws.route_table, name: web, vpc_id: vpc-0abc",
            "",
            "tags: {a: b}, routes: {0.0.0.0/0: igw-0abc}, subnets: [subnet-0abc]",
        ),
        (
            "kind: aws.key_pair, name: web, public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFznN2IPuUZC366R+xmd1NM3mBW0ukkKa8MnePGWG9m3",
            "",
            "tags: {a: b}",
        ),
        (
            "kind: aws.launch_configuration, name: web, image_id: ami-0123456789abcdef0, instance_type: t3.micro, replace: true",
            "",
            "key_name: web",
        ),
    ];
    let base = format!("{GROUP}- {{kind: gcp.network, name: lab, mode: custom}}\n");
    let good =
        String::from_iter(documents.map(|(keys, good, _)| format!("- {{{keys}, {good}}}\n")));
    let bad = String::from_iter(documents.map(|(keys, _, bad)| format!("- {{{keys}, {bad}}}\n")));
    let [good, bad] = [good, bad].map(|documents| stack(&format!("{base}{documents}")));
    let rig = rig();
    rig.converge(&good);
    let before = facts(&rig);
    rig.converge(&bad);
    rig.check(&good).exits(1).says("9 to update, 1 to replace");
    rig.converge(&good);
    assert_eq!(facts(&rig), before);
}

#[test]
fn what_others_wrote_survives_also_where_they_overwrote_the_stack() {
    let rig = rig();
    rig.apply(&(GROUP.to_owned() + &table("first: theirs", &["early"], "")))
        .exits(0);
    rig.converge(&stack(&table(
        "first: theirs, ours: x, taken: x",
        &["early", "ours"],
        "",
    )));
    rig.apply(&table("taken: theirs, later: theirs", &["theirs"], ""))
        .exits(0);
    rig.converge(&stack(&table("", &[], "")));
    let tags = json!({"first": "theirs", "taken": "theirs", "later": "theirs"});
    assert_eq!(
        live_table(&rig),
        (tags, vec!["early".into(), "theirs".into()])
    );
}

#[test]
fn an_item_that_was_removed_is_forgotten_so_that_a_namesake_of_others_stays() {
    let rig = rig();
    rig.converge(&stack(&(GROUP.to_owned() + &table("", &["ours"], ""))));
    rig.sandbox()
        .azure("DELETE", &format!("{TABLE}/routes/ours"), Value::Null)
        .ok();
    let emptied = stack(&(GROUP.to_owned() + &table("", &[], "")));
    rig.apply(&emptied).exits(0);
    rig.apply(&table("", &["ours"], "")).exits(0);
    rig.check(&emptied).exits(0);
}

#[test]
fn adopt_takes_what_the_file_says_and_ignore_lets_it_go() {
    let rig = rig();
    rig.apply(&(GROUP.to_owned() + &table("a: x, b: x, unsaid: x", &["old"], "")))
        .exits(0);
    rig.converge(&stack(&table("a: x, b: x", &["old"], "adopt: true,")));
    rig.converge(&stack(&table("", &[], "ignore: tags.b,")));
    rig.converge(&stack(&table("", &[], "")));
    assert_eq!(
        live_table(&rig),
        (json!({"b": "x", "unsaid": "x"}), Vec::new())
    );
}

#[test]
fn an_item_that_moves_to_a_document_of_its_own_stays_and_so_does_one_that_moves_back() {
    let rig = rig();
    let inline = stack(&(GROUP.to_owned() + &table("", &["ours"], "")));
    let own = "- {group: shop, path: /providers/Microsoft.Network/routeTables/web/routes/ours, adopt: true, \
               definition: {properties: {addressPrefix: 10.4.0.0/16, nextHopType: None}}}\n";
    rig.converge(&inline);
    rig.sandbox().take_requests();
    rig.prune(&stack(&(GROUP.to_owned() + &table("", &[], "") + own)))
        .exits(0);
    rig.prune(&inline)
        .exits(0)
        .says("its parent's document has it now");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn a_reference_to_a_declared_resource_is_removed_like_any_field() {
    let rig = rig();
    let subnet = |keys: &str| {
        stack(&format!(
            "{GROUP}{}\
             - {{group: shop, path: /providers/Microsoft.Network/virtualNetworks/main, definition: {{location: westeurope, \
                properties: {{addressSpace: {{addressPrefixes: [10.0.0.0/16]}}}}}}}}\n\
             - {{group: shop, path: /providers/Microsoft.Network/virtualNetworks/main/subnets/web, \
                definition: {{properties: {{addressPrefix: 10.0.1.0/24, {keys}}}}}}}\n",
            table("", &[], "")
        ))
    };
    let id = format!("/subscriptions/00000000-0000-0000-0000-000000000000{TABLE}");
    rig.converge(&subnet(&format!("routeTable: {{id: {id}}}")));
    rig.check(&subnet("")).exits(1).says("-  routeTable:");
    rig.converge(&subnet(""));
}

#[test]
fn a_field_that_cannot_change_in_place_is_never_a_reason_to_replace() {
    let rig = rig();
    let network = |keys| {
        stack(&format!(
            "- {{kind: gcp.network, name: lab, mode: custom, replace: true, {keys}}}\n"
        ))
    };
    rig.converge(&network("description: lab"));
    rig.sandbox().take_requests();
    rig.apply(&network(""))
        .exits(0)
        .says("has left the file, but cannot change in place");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn a_document_that_finds_its_resource_in_another_way_keeps_its_memory() {
    let rig = rig();
    let vpc = |finder: &str, tags| {
        stack(&format!(
            "- {{kind: aws.resource, type: 'AWS::EC2::VPC', {finder}, definition: {{CidrBlock: 10.5.0.0/16, Tags: {{Name: shop, {tags}}}}}}}\n"
        ))
    };
    let id =
        rig.converge_by(&vpc("match: {Tags: {Name: shop}}", "a: b"), "create")["response"]["VpcId"]
            .clone();
    let respelled = vpc(&format!("identifier: {id}"), "");
    rig.prune(&respelled)
        .exits(0)
        .says("1 updated")
        .never_says("delete");
    assert_eq!(rig.members(), ["kept", id.as_str().unwrap()]);
    rig.prune(&stack("")).exits(0).says("1 deleted");
}

#[test]
fn an_item_that_is_released_from_its_parent_stays() {
    let rig = rig();
    rig.converge(&stack(&(GROUP.to_owned() + &table("", &["ours"], ""))));
    rig.sandbox().take_requests();
    let released = "- {group: shop, path: /providers/Microsoft.Network/routeTables/web/routes/ours, state: released}\n";
    rig.converge(&stack(&(GROUP.to_owned() + &table("", &[], "") + released)));
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn a_secret_beside_a_route_or_a_rule_does_not_keep_it_from_being_reverted() {
    let rig = rig();
    let secret = "tags: {token: \"{{ 'hunter2hunter2' | secret }}\"}";
    let files = |routes: &str, rules: &str| {
        stack(&format!(
            "- {{kind: aws.route_table, name: private, {routes}}}\n- {{kind: aws.security_group, name: web, {rules}}}\n"
        ))
    };
    rig.converge(&files("", ""));
    rig.converge(&files(
        &format!("routes: {{0.0.0.0/0: internet_gateway}}, {secret}"),
        &format!("rules: [{{ports: 22, cidr_ip: 0.0.0.0/0}}], {secret}"),
    ));
    rig.run_on(&files("", ""), &["apply", "--undo", "undo.yaml"])
        .exits(0)
        .says("-  0.0.0.0/0: igw-")
        .says("closes tcp:22")
        .never_says("hunter2");
    assert!(!rig.read("undo.yaml").contains("hunter2"));
}

#[test]
fn a_rules_description_is_reverted() {
    let rig = rig();
    let group = |keys| {
        stack(&format!(
            "- {{kind: aws.security_group, name: web, rules: [{{ports: 22, cidr_ip: 10.0.0.0/8, {keys}}}]}}\n"
        ))
    };
    rig.converge(&group(""));
    rig.converge(&group("rule_desc: bad"));
    rig.check(&group("")).exits(1).says("rule_desc: bad");
    rig.converge(&group(""));
}
