//! Each module's own defaults and results.

use serde_json::{Value, json};

use super::{GROUP, actions, firewall, messages};
use crate::support::{Rig, SUBSCRIPTION};

/// Such as `in tcp 22 10.0.0.0/8`, sorted.
fn rules(rig: &Rig, group: &str) -> Vec<String> {
    let line = |rule: &Value| {
        let direction = if rule["egress"] == true { "out" } else { "in" };
        format!(
            "{direction} {} {} {}",
            rule["protocol"], rule["from"], rule["peer"]
        )
        .replace('"', "")
    };
    let group = firewall(rig, "aws", group);
    let mut rules: Vec<_> = group["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect();
    rules.sort();
    rules
}

#[test]
fn ec2_group_without_rules_revokes_all_ingress_and_keeps_egress() {
    let rig = Rig::with_sandbox();
    let task = |options| format!("- ec2_group: {{name: web, description: web, {options}}}");
    rig.converge(&task("rules: [{ports: '22,80', cidr_ip: 10.0.0.0/8, cidr_ipv6: []}],
        egress_rules: [{proto: all, from_port: 0, to_port: 65535, cidr_ip: 10.1.0.0/16}], tags: {a: 1, b: yes}"));
    let all = [
        "in tcp 22 10.0.0.0/8",
        "in tcp 80 10.0.0.0/8",
        "out -1 -1 10.1.0.0/16",
    ];
    assert_eq!(rules(&rig, "web"), all);
    rig.apply(&task("rules: [{ports: 22, cidr_ip: []}]"))
        .exits(2);
    rig.converge(&task("purge_rules: no"));
    assert_eq!(rules(&rig, "web"), all);
    assert_eq!(
        firewall(&rig, "aws", "web")["tags"],
        json!({"a": "1", "b": "True"})
    );
    rig.converge(&task("rules: ~, tags: {c: d}"));
    assert_eq!(rules(&rig, "web"), ["out -1 -1 10.1.0.0/16"]);
    assert_eq!(firewall(&rig, "aws", "web")["tags"], json!({"c": "d"}));
}

#[test]
fn a_registered_group_id_reaches_the_next_task() {
    let rig = Rig::with_sandbox();
    rig.converge(
        "
- {ec2_group: {name: web, description: web}, register: web}
- ec2_group: {name: db, description: db, rules: [{ports: 5432, group_id: '{{ web.group_id }}'}]}",
    );
    let id = firewall(&rig, "aws", "web")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(rules(&rig, "db")[0], format!("in tcp 5432 {id}"));
}

#[test]
fn azure_rm_securitygroup_keeps_other_rules_and_warns_of_its_default_source() {
    let rig = Rig::with_sandbox();
    let task = |options| {
        format!("{GROUP}- azure_rm_securitygroup: {{resource_group: shop, name: web, {options}}}
  register: nsg
- debug: {{msg: \"{{{{ nsg.state.rules | map(attribute='source_address_prefix') | sort + nsg.state.tags | list }}}}\"}}")
    };
    let first = rig.converge(&task(
        "rules: [{name: ssh, priority: 100, destination_port_range: 22}], tags: {a: b}",
    ));
    assert_eq!(
        messages(&first.says("ssh names no source")),
        json!([["*", "a"]])
    );
    let second = rig.converge(&task(
        "rules: [{name: web, priority: 110, source_address_prefix: 10.0.0.0/8}], tags: {c: d}",
    ));
    assert_eq!(
        messages(&second.never_says("names no source")),
        json!([["*", "10.0.0.0/8", "a", "c"]])
    );
    let purged = rig.converge(&task("purge_rules: yes, append_tags: no, tags: {e: f}"));
    assert_eq!(messages(&purged), json!([["e"]]));
}

#[test]
fn an_application_security_group_may_be_written_as_a_map() {
    let rig = Rig::with_sandbox();
    let path = "/providers/Microsoft.Network/applicationSecurityGroups/apps";
    let tasks = format!("{GROUP}
- geekq.azbare.resource: {{group: shop, path: {path}, definition: {{location: westeurope}}}}
- azure_rm_securitygroup:
    resource_group: shop
    name: web
    rules: [{{name: a, priority: 100, source_application_security_groups: [{{resource_group: shop, name: apps}}]}}]");
    rig.converge(&tasks);
    let id = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/shop{path}");
    assert!(firewall(&rig, "azure", "web").to_string().contains(&id));
    rig.run_on(&tasks, &["render"]).exits(0).says(&id);
}

#[test]
fn azbare_reads_yes_as_true_and_gives_the_url_of_an_operation_left_running() {
    let rig = Rig::with_sandbox();
    let tasks = format!("{GROUP}
- geekq.azbare.resource:
    group: shop
    path: /providers/Microsoft.Network/virtualNetworks/net
    force_async: yes
    definition: {{location: westeurope, properties: {{enableDdosProtection: no, addressSpace: {{addressPrefixes: [10.0.0.0/16]}}}}}}
  register: net
- geekq.azbare.resource: {{group: '', path: '{{{{ net.async_url }}}}', state: check}}
  register: operation
  until: operation.response.status == 'Succeeded'
  retries: 100
  delay: 0.1");
    assert_eq!(
        actions(&rig.apply_json(&tasks).exits(0)),
        "create create read"
    );
    let write = rig.sandbox().take_writes().pop().unwrap().json();
    assert_eq!(write["properties"]["enableDdosProtection"], false);
}

#[test]
fn gcp_compute_firewall_leaves_alone_what_it_does_not_name() {
    let rig = Rig::with_sandbox();
    let task = |options| {
        format!("- google.cloud.gcp_compute_firewall: {{name: ssh, auth_kind: application, {options}}}
  register: rule
- debug: {{msg: '{{{{ rule.sourceRanges + rule.targetTags | default([]) + rule.allowed[0].ports }}}}'}}")
    };
    rig.converge(&task("allowed: [{ip_protocol: tcp, ports: ['22']}], source_ranges: [10.0.0.0/8], target_tags: 'bastion',
        network: {selfLink: global/networks/default}, log_config: {enable: yes}"));
    let moved = rig.converge(&task("allowed: [{ip_protocol: tcp, ports: [2222]}]"));
    assert_eq!(
        messages(&moved.never_says("names no source")),
        json!([["10.0.0.0/8", "bastion", "2222"]])
    );
    rig.converge(&task("disabled: yes"));
    assert_eq!(firewall(&rig, "gcp", "ssh")["disabled"], true);

    rig.apply("- gcp_compute_firewall: {name: ssh, state: absent}")
        .exits(0);
    let open = rig.converge(&task("allowed: [{ip_protocol: tcp, ports: [80]}]"));
    assert_eq!(
        messages(&open.says("names no source")),
        json!([["0.0.0.0/0", "80"]])
    );
}

#[test]
fn gce_net_makes_three_things_and_deletes_one_at_a_time() {
    let rig = Rig::with_sandbox();
    let subnet = "subnet_name: front, subnet_region: us-east1";
    let all = format!(
        "name: shop, mode: custom, {subnet}, ipv4_range: 10.1.0.0/24, fwname: web, allowed: 'tcp:80,443;icmp', src_tags: [lb]"
    );
    let made = rig.converge(&format!("- gce_net: {{{all}, state: active}}"));
    assert_eq!(actions(&made), "create create create");
    assert_eq!(firewall(&rig, "gcp", "web")["sourceRanges"], Value::Null);
    for (options, kind) in [
        (all.clone(), "gcp.firewall"),
        (format!("name: shop, {subnet}"), "gcp.subnetwork"),
        ("name: shop".to_owned(), "gcp.network"),
    ] {
        let deleted = rig.converge(&format!("- gce_net: {{{options}, state: deleted}}"));
        assert_eq!(actions(&deleted), "delete");
        assert_eq!(deleted.json()["resources"][0]["kind"], kind);
    }
}

#[test]
fn gce_net_never_compares_its_default_mode_and_updates_a_rule_that_differs() {
    let rig = Rig::with_sandbox();
    rig.converge("{kind: gcp.firewall, name: mail, allowed: 'tcp:22', source_ranges: 10.0.0.0/8, target_tags: old, priority: 50}",
    );
    let task = "- gce_net: name=default ipv4_range=10.9.0.0/16 fwname=mail allowed=tcp:25 src_range=10.0.0.0/8,172.16.0.0/12";
    assert_eq!(actions(&rig.converge(task)), "update");
    let rule = firewall(&rig, "gcp", "mail");
    assert_eq!(rule["allowed"][0]["ports"], json!(["25"]));
    assert_eq!(
        (&rule["priority"], &rule["targetTags"]),
        (&json!(50), &Value::Null)
    );
    rig.apply("- gce_net: name=default").exits(0);
    rig.apply("- gce_net: name=nowhere")
        .exits(2)
        .says("there is no network `nowhere`");
}

#[test]
fn a_rule_description_without_a_value_is_removed() {
    let rig = Rig::with_sandbox();
    let task = |text: &str| {
        format!(
            "- ec2_group:\n    name: a\n    description: a\n    rules:\n    - ports: 22\n      cidr_ip: 10.0.0.0/8\n      rule_desc: {text}"
        )
    };
    rig.converge(&task("office"));
    assert!(rig.sandbox().state().to_string().contains("office"));
    assert_eq!(actions(&rig.converge(&task(""))), "update");
    assert!(!rig.sandbox().state().to_string().contains("office"));
}

#[test]
fn an_auto_network_is_made_without_the_range_that_its_task_gives() {
    let rig = Rig::with_sandbox();
    let made = rig.converge("- gce_net: {name: net, mode: auto, ipv4_range: 10.240.0.0/16}");
    let network = &made.says("`ipv4_range` has no effect").resources()[0]["response"];
    assert_eq!(network["autoCreateSubnetworks"], true);
    assert!(network["IPv4Range"].is_null());
}
