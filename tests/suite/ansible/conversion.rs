//! `render`, and the commands that work on what it gives.

use serde_json::{Value, json};

use super::{GROUP, actions, firewall};
use crate::support::Rig;

const SHOP: &str = r#"
- hosts: localhost
  vars: {env: prod, site: "shop-{{ env }}", peers: [{ports: 5432, group_id: "{{ web_id }}"}]}
  tasks:
    - geekq.azbare.resource: {group: shop, path: '', definition: {location: westeurope}}
    - azure_rm_securitygroup: {resource_group: shop, name: web, rules: [{name: all, priority: 100}]}
      register: made
    - geekq.azbare.resource:
        group: shop
        path: /providers/Microsoft.Network/routeTables/routes
        definition:
          location: westeurope
          tags: {nsg: "{{ made.state.name ~ '-' ~ site }}", sub: "{{ lookup('geekq.azbare.subscription_id') }}", raw: !unsafe "{{ a }}"}
      when: made.state.location != env
    - {ec2_group: {name: "{{ site }}", description: web}, register: made}
    - set_fact: {web_id: "{{ made.group_id }}"}
    - ec2_group: {name: db, description: db, rules: "{{ peers }}"}
    - {ec2_group: {name: never, description: never}, when: env == 'test'}
    - gce_net: {name: net, mode: auto, fwname: "{{ item }}", allowed: icmp, src_range: 10.0.0.0/8}
      loop: [one, two]
    - gce_net: {name: default, fwname: three, allowed: icmp, src_range: 10.0.0.0/8}
    - debug: var=made
"#;

#[test]
fn rendered_documents_and_their_tasks_find_nothing_to_change_in_each_others_work() {
    let rig = Rig::with_sandbox();
    let native = rig
        .run_on(SHOP, &["render"])
        .exits(0)
        .never_says("never")
        .stdout;
    assert!(rig.sandbox().take_requests().is_empty());
    assert_eq!(actions(&rig.converge(&native)), ["create"; 9].join(" "));
    rig.check(SHOP).exits(0);

    let rig = Rig::with_sandbox();
    rig.converge(SHOP);
    rig.check(&native).exits(0);
}

#[test]
fn delete_removes_what_the_tasks_make_and_not_what_they_only_use() {
    let rig = Rig::with_sandbox();
    let before = rig.sandbox().firewalls()["gcp"].clone();
    let tasks = format!(
        "{SHOP}    - ec2_group: {{name: db, description: db, purge_rules: no, tags: {{a: b}}}}"
    );
    rig.apply(&tasks).exits(0);
    let deleted = rig
        .run_on(&tasks, &["delete", "--yes", "-o", "json"])
        .exits(0);
    assert_eq!(actions(&deleted), ["delete"; 9].join(" "));
    assert_eq!(rig.sandbox().firewalls()["gcp"], before);
    assert_eq!(firewall(&rig, "aws", "db"), Value::Null);
    rig.apply("- gce_net: name=default").exits(0);
}

#[test]
fn delete_needs_only_the_variables_that_addresses_are_made_of() {
    let rig = Rig::with_sandbox();
    let tasks = "
- set_fact: {label: '{{ owner }}'}
- geekq.azbare.resource: {group: '{{ site }}', path: '', definition: {location: westeurope, tags: {owner: '{{ label }}'}}}";
    rig.run_on(
        tasks,
        &["apply", "--var", "site=shop", "--var", "owner=ops"],
    )
    .exits(0);
    rig.delete(tasks).exits(2).says("`site` is not defined");
    rig.run_on(tasks, &["delete", "--yes", "--var", "site=shop"])
        .exits(0)
        .says("1 deleted");
}

#[test]
fn a_wait_keeps_its_place_before_later_tasks() {
    let tasks = format!(
        "
- geekq.azbare.resource: {{group: other, path: '', state: check}}
  register: other
  until: other.response.name == wanted
  vars: {{wanted: other}}
  retries: 5
  delay: 10{GROUP}"
    );
    let documents = Rig::new()
        .run_on(&tasks, &["render", "-o", "json"])
        .exits(0)
        .json();
    assert_eq!(documents[0]["until"], "other.response.name == \"other\"");
    assert_eq!(documents[0]["polling_timeout"], json!(60.0));
    assert_eq!(documents[1]["depends_on"], "other");
}

#[test]
fn render_refuses_what_would_change_its_meaning() {
    let group = "- {ec2_group: {name: web, description: web}, register: web";
    for (rest, message) in [
        ("}\n- ec2_group: name=web state=absent", "the same resource"),
        (", failed_when: false}", "`failed_when` has no native form"),
        (
            ", loop: [1]}\n- ec2_group: {name: db, description: '{{ web.results[0].group_id }}'}",
            "`web.results`",
        ),
        (
            "}\n- ec2_group: {name: db, state: '{{ web.tags.state }}'}",
            "depends on a result",
        ),
    ] {
        Rig::new()
            .run_on(&format!("{group}{rest}"), &["render"])
            .exits(2)
            .says(message);
    }
}

#[test]
fn validate_and_explain_need_no_network() {
    let rig = Rig::new();
    rig.validate(SHOP).exits(0).says("names no source");
    let task =
        "- ec2_group: {name: web, description: web, rules: [{ports: 22, cidr_ip: 10.0.0.0/8}]}";
    rig.run_on(task, &["explain", "tcp:22", "--from", "10.1.1.1"])
        .exits(0);
    rig.run_on(task, &["explain", "tcp:22", "--from", "8.8.8.8"])
        .exits(1);
    assert!(rig.strays().is_empty());
}
