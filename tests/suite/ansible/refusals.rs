//! What is not supported is named before the first request.

use super::GROUP;
use crate::support::{Answer, Mock, Rig};

#[test]
fn whatever_cannot_be_honoured_is_named_with_its_line_and_nothing_is_sent() {
    let cloud = Mock::scripted([Answer::empty(500)]);
    let rig = Rig::with_endpoint(cloud.url());
    for (task, message) in [
        (
            "{name: a, copy: {src: a}}",
            "the module `copy` is not supported",
        ),
        ("{shell: echo a}", "the module `shell`"),
        ("{local_action: command ls -l}", "the module `command`"),
        ("{debug: {msg: a}, notify: restart}", "the keyword `notify`"),
        (
            "{debug: {msg: a}, with_dict: {}}",
            "the keyword `with_dict`",
        ),
        ("{debug: {msg: a}, regster: a}", "did you mean `register`"),
        ("{block: [], rescue: []}", "the keyword `rescue`"),
        ("{hosts: localhost, roles: [web]}", "the keyword `roles`"),
        (
            "{hosts: webservers, tasks: []}",
            "only supported for localhost",
        ),
        ("{debug: {msg: a}, become: yes}", "`become: true`"),
        ("{debug: {msg: a}, tags: [never]}", "`tags: never`"),
        (
            "{debug: {msg: '{{ a | ipaddr }}'}, when: false}",
            "the filter `ipaddr`",
        ),
        (
            "{debug: {msg: a}, when: a is version('1')}",
            "the test `version`",
        ),
        (
            "{debug: {msg: \"{{ lookup('file', 'a') }}\"}}",
            "the lookup `file`",
        ),
        ("{debug: {msg: '{{ a.split() }}'}}", "method `a.split`"),
        (
            "{debug: {msg: '{% if a %}b{% endif %}'}}",
            "`{%` is not supported",
        ),
        ("{debug: {msg: '{{ nobody }}'}}", "`nobody` is not defined"),
        (
            "{debug: {msg: '{{ a }}'}, vars: {a: '{{ b }}', b: '{{ a }}'}}",
            "a -> b -> a",
        ),
        (
            "{assert: {that: 1 > 2, fail_msg: sums are off}}",
            "sums are off",
        ),
        ("{ec2_group: name=a description=\"b}", "never closed"),
        ("{ec2_group: {name: a}}", "needs `description`"),
        (
            "{ec2_group: {name: a, description: b, state: gone}}",
            "present, absent",
        ),
        (
            "{ec2_group: {name: a, aws_secret_key: hunter22}}",
            "set AWS_SECRET_ACCESS_KEY",
        ),
        (
            "{ec2_group: {name: a, validate_certs: no}}",
            "SSL_CERT_FILE",
        ),
        (
            "{ec2_group: {name: a, rules: [{cidr: a}]}, when: false}",
            "did you mean `cidr_ip`",
        ),
        (
            "{ec2_group: {name: a, description: b, rules: [{ports: 1, cidr_ip: 10.0.0.0/33}]}}",
            "10.0.0.0/33",
        ),
        (
            "{gce_net: {name: a, credentials_file: a.json}}",
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
        (
            "{gce_net: {name: a, subnet_name: b}}",
            "needs `mode: custom`",
        ),
        ("{gce_net: {name: a, allowed: icmp}}", "needs `fwname`"),
        (
            "{azure_rm_securitygroup: {name: a, resource_group: b, default_rules: []}}",
            "cannot change",
        ),
        (
            "{geekq.azbare.resource: {group: a, path: '', secret: hunter22}}",
            "set AZURE_SECRET",
        ),
        ("{kind: gcp.firewall, name: a}", "cannot share a run"),
    ] {
        let outcome = rig.apply(&format!("{GROUP}- {task}")).exits(2);
        outcome
            .says(message)
            .says("main.yaml:3:")
            .never_says("hunter22");
    }
    rig.run_on(GROUP, &["apply", "--only", "shop"])
        .exits(2)
        .says("--only");
    assert!(cloud.requests().is_empty());
}

#[test]
fn all_refusals_come_together() {
    let tasks = "
- {name: first, copy: {src: a}}
- {name: second, yum: name=a}";
    Rig::new()
        .validate(tasks)
        .exits(2)
        .says("`copy`")
        .says("`yum`");
}

#[test]
fn a_native_document_without_its_kind_is_not_taken_for_a_task() {
    let outcome = Rig::new().validate("{name: web, rules: [], tags: {}}");
    outcome.exits(2).says("`kind` is missing");
}

#[test]
fn what_only_ansible_can_run_points_to_the_collection() {
    let rig = Rig::new();
    for task in [
        "{name: a, include_tasks: more.yaml}",
        "{hosts: localhost, roles: [web]}",
        "{hosts: webservers, tasks: []}",
        "{debug: {msg: \"{{ lookup('file', 'a') }}\"}}",
    ] {
        let refused = rig.validate(&format!("- debug: {{msg: a}}\n- {task}"));
        refused.exits(2).says("`cloudbare.cloud.resource`");
    }
}
