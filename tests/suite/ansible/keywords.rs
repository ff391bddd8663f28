//! Variables, loops, conditions and the other keywords.

use serde_json::json;

use super::{GROUP, actions, messages};
use crate::support::{Rig, SUBSCRIPTION};

const BUS: &str = "
- geekq.azbare.resource:
    group: shop
    path: /providers/Microsoft.ServiceBus/namespaces/bus1
    definition: {location: westeurope}
";
const KEYS: &str = "
- geekq.azbare.resource:
    group: shop
    path: /providers/Microsoft.ServiceBus/namespaces/bus1/authorizationRules/RootManageSharedAccessKey/listKeys
    state: special-post
  register: keys
";

#[test]
fn variables_are_lazy_and_follow_ansibles_precedence() {
    let mut rig = Rig::new();
    rig.env("OWNER", "ops")
        .env("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION);
    rig.write("vars.yml", "zone: '{{ env }}-a'\nquiet: no");
    let play = r#"
- hosts: localhost
  gather_facts: no
  vars:
    title: "{{ site }}-{{ env }}"
    site: shop
    env: test
    unused: "{{ nobody }}"
    subscription_id: "{{ lookup('geekq.azbare.subscription_id') }}"
  tasks:
    - debug: msg="{{ title }} in {{ zone }}"
    - {debug: {msg: "{{ title }}"}, vars: {site: blog}}
    - set_fact: {site: wiki, env: ignored, enabled: yes, word: "yes", raw: !unsafe "{{ site }}"}
    - {debug: {msg: "{{ title }}"}, vars: {site: blog}}
    - debug: {msg: ["{{ enabled }}", "{{ word }}", "{{ quiet }}", "{{ raw }}", "{{ unused | default(0) }}"]}
    - debug: {msg: "{{ lookup('env', 'OWNER') }}{{ lookup('env', 'UNSET') }} {{ subscription_id }}"}"#;
    let arguments = [
        "apply", "-o", "json", "--vars", "vars.yml", "--var", "env=prod",
    ];
    assert_eq!(
        messages(&rig.run_on(play, &arguments).exits(0)),
        json!([
            "shop-prod in prod-a",
            "blog-prod",
            "wiki-prod",
            [true, "yes", false, "{{ site }}", 0],
            format!("ops {SUBSCRIPTION}")
        ])
    );
}

#[test]
fn loops_conditions_and_blocks_work_as_in_ansible() {
    let tasks = r#"
- set_fact: {sum: "{{ (sum | default(0)) + item }}"}
  with_items: [[1, 2], 4]
- debug: {msg: "{{ index }}:{{ port }}"}
  loop: [80, 22, 443]
  loop_control: {loop_var: port, index_var: index}
  when: port != 22
  register: shown
- {debug: {msg: never}, loop: "{{ nobody }}", when: nobody is defined}
- block:
    - {debug: {msg: never}, when: sum > 7}
    - debug: {msg: "{{ shown.results | selectattr('skipped') | map(attribute='port') | list + [sum] }}"}
  when: sum == 7
- {block: [{debug: {msg: never}}], when: shown is skipped}"#;
    let outcome = Rig::new().apply_json(tasks).exits(0);
    assert_eq!(messages(&outcome), json!(["0:80", "2:443", [22, 7]]));
}

#[test]
fn tasks_run_in_written_order_and_may_touch_a_resource_again() {
    let rig = Rig::with_sandbox();
    let tasks = "
- ec2_group: name=web description='the site'
- local_action: ec2_group name=web state=absent
- local_action: {module: amazon.aws.ec2_security_group, name: web, description: again}
- ec2_group: name=web
  args: {description: again, tags: {a: b}}";
    assert_eq!(
        actions(&rig.apply_json(tasks).exits(0)),
        "create delete create update"
    );
}

#[test]
fn a_failure_stops_the_tasks_after_it_unless_it_is_ignored() {
    let refusal = json!({"method": "PUT", "times": 9, "matching": "bus1", "status": 400, "code": "BadSku", "message": "no such sku"});
    let rig = Rig::with_conditions(json!({"fail": [refusal]}));
    let after = "- {ec2_group: {name: web, description: web}}";
    let outcome = rig.apply_json(&format!("{GROUP}{BUS}{after}")).exits(2);
    assert_eq!(actions(&outcome), "create create skipped");

    let tasks = format!(
        "{BUS}  ignore_errors: yes
  register: bus
- assert:
    that:
      - bus is failed
      - bus.status_code == 400
      - bus.error_response.error.code == 'BadSku'
      - (\"such sku\" in bus.response.error.message)
{BUS}  register: again
  failed_when: again.status_code != 400
  changed_when: false
{after}"
    );
    let entries = rig.apply_json(&tasks).exits(0).resources();
    let failed: Vec<_> = entries
        .iter()
        .map(|entry| entry["failed"].clone())
        .collect();
    assert_eq!(failed, [true, false, false]);

    let doubt = format!(
        "{GROUP}  register: made\n- assert: {{that: made is changed, msg: it was there}}\n{BUS}"
    );
    rig.sandbox().take_requests();
    rig.apply(&doubt)
        .exits(2)
        .says("it was there")
        .says("1 never started");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn until_tries_again_as_often_as_retries_allows() {
    let missing = json!({"method": "GET", "matching": "resourceGroups/shop", "times": 2, "status": 404, "code": "ResourceGroupNotFound"});
    let rig = Rig::with_sandbox();
    rig.apply(GROUP).exits(0);
    let wait = |retries| {
        rig.sandbox().set_conditions(json!({"fail": [missing]}));
        rig.apply_json(&format!(
            "
- geekq.azbare.resource: {{group: shop, path: '', state: check}}
  register: found
  until: found.response.name == 'shop'
  retries: {retries}
  delay: 0
- debug: {{msg: '{{{{ found.attempts }}}}'}}"
        ))
    };
    assert_eq!(messages(&wait(2).exits(0)), json!([3]));
    wait(1).exits(2).says("does not hold after 2 attempts");
}

#[test]
fn check_shows_a_whole_new_environment_and_writes_nothing() {
    let rig = Rig::with_sandbox();
    let tasks = format!(
        "{GROUP}{BUS}  check_mode: no{KEYS}
- azure_rm_securitygroup: {{resource_group: shop, name: web, tags: {{key: '{{{{ keys.response.keyName }}}}'}}}}
- {{ec2_group: {{name: web, description: web}}, register: web}}
- ec2_group: {{name: db, description: db, rules: [{{ports: 5432, group_id: '{{{{ web.group_id }}}}'}}]}}
- assert: {{that: web.group_id is match('sg-')}}
- gce_net: {{name: net, mode: auto}}
- gce_net: {{name: net, fwname: ssh, allowed: 'tcp:22', src_range: 10.0.0.0/8}}"
    );
    let outcome = rig.check_json(&tasks).exits(1).says("(known after apply)");
    assert_eq!(
        actions(&outcome),
        "create create post create create create create create"
    );
    assert!(rig.sandbox().take_writes().is_empty());
    rig.apply(&tasks).exits(0);
    rig.check(&tasks).exits(0);
}

#[test]
fn check_mode_on_a_task_only_plans() {
    let rig = Rig::with_sandbox();
    let tasks = format!(
        "{GROUP}  check_mode: yes\n  register: plan\n- debug: {{msg: '{{{{ plan.changed }}}}'}}"
    );
    assert_eq!(messages(&rig.apply_json(&tasks).exits(0)), json!([true]));
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn a_value_that_was_only_planned_is_never_written() {
    let rig = Rig::with_sandbox();
    let tasks = "
- {ec2_group: {name: web, description: web}, check_mode: true, register: web}
- geekq.azbare.resource: {group: shop, path: '', definition: {location: westeurope, tags: {web: '{{ web.group_id }}'}}}";
    rig.apply(tasks)
        .exits(2)
        .says("only planned")
        .says("nothing was changed");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn a_write_is_reported_whatever_becomes_of_its_task() {
    let rig = Rig::with_sandbox();
    let retried = format!("{GROUP}  register: group\n  until: group is not changed\n  delay: 0");
    assert_eq!(actions(&rig.apply_json(&retried).exits(0)), "create none");
    let misjudged = format!("{BUS}  register: bus\n  failed_when: bus.response.nothing");
    let outcome = rig.apply_json(&misjudged).exits(2).says("has no `nothing`");
    assert_eq!(outcome.json()["changed"], true);
}

#[test]
fn a_listed_key_stays_masked_through_facts_and_debug() {
    let rig = Rig::with_sandbox();
    rig.converge(&format!("{GROUP}{BUS}"));
    let tasks = format!(
        "{KEYS}
- set_fact: {{link: 'key={{{{ keys.response.primaryKey }}}}'}}
- debug: {{msg: '{{{{ link }}}}'}}
- debug: var=keys
- geekq.azbare.resource: {{group: shop, path: '', definition: {{tags: {{link: '{{{{ link }}}}'}}}}}}"
    );
    let query = ["check", "--query", "resources[0].response.primaryKey"];
    let key = rig.run_on(&tasks, &query).exits(1).stdout.trim().to_owned();
    assert!(key.len() > 20, "{key}");
    rig.run_on(&tasks, &["check", "-vv"])
        .exits(1)
        .never_says(&key);
    rig.run_on(&tasks, &["apply", "-vv", "-o", "json"])
        .exits(0)
        .never_says(&key);
    assert!(
        rig.sandbox()
            .state()
            .to_string()
            .contains(&format!("key={key}"))
    );
}

#[test]
fn no_log_hides_a_task_even_when_it_fails() {
    let refusal =
        json!({"method": "PUT", "status": 400, "code": "Bad", "message": "hunter22 is weak"});
    let rig = Rig::with_conditions(json!({"fail": [refusal]}));
    let task = "
- name: Hidden group
  geekq.azbare.resource: {group: shop, path: '', definition: {location: westeurope, tags: {word: hunter22}}}
  no_log: true";
    rig.run_on(task, &["check", "--show-secrets"])
        .exits(1)
        .says("hunter22");
    for (command, code) in [("check", 1), ("apply", 2), ("apply", 0)] {
        let outcome = rig
            .run_on(task, &[command, "-vv", "-o", "json"])
            .exits(code);
        outcome.says("Hidden group").never_says("hunter22");
    }
    rig.run_on(task, &["render"])
        .exits(0)
        .never_says("hunter22");
}
