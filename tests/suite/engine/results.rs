use serde_json::json;

use super::*;
use crate::support::{Answer, Mock};

#[test]
fn check_shows_what_is_known_after_apply_and_carries_on() {
    let rig = Rig::with_sandbox();
    let yaml = GROUP.to_owned()
        + &identity("first", "", "register: first")
        + &identity(
            "second",
            "id: '{{ first.response.properties.principalId | upper }}', name: '{{ first.response.name }}'",
            "",
        )
        + &identity("id-{{ first.response.properties.clientId }}", "", "")
        + &identity(
            "maybe",
            "",
            "when: first.response.properties.clientId != ''",
        );
    rig.check(&yaml)
        .exits(1)
        .says("+  id: (known after apply)")
        .says("+  name: first")
        .says("conditional")
        .says("5 to create");
    assert!(rig.sandbox().take_writes().is_empty());
    rig.apply(&yaml).exits(0).says("5 created");
    rig.check(&yaml).exits(0).says("5 unchanged");
    rig.delete(&yaml).exits(0).says("5 deleted");
    rig.delete(&yaml).exits(0).says("No changes");
}

#[test]
fn check_sends_only_a_list_action_whose_answer_is_used() {
    let rig = rig_with_group();
    rig.apply(BUS).exits(0);
    let posts = |yaml: &str, exit| {
        rig.sandbox().take_requests();
        rig.check(yaml).exits(exit);
        let posts: Vec<_> = rig
            .sandbox()
            .take_requests()
            .into_iter()
            .filter(|request| request.method == "POST")
            .collect();
        last_segments(&posts).join(" ")
    };
    let user = identity("user", "t: '{{ keys.response.primaryKey }}'", "");
    let regenerate = bus_action(
        "regenerateKeys",
        "definition: {keyType: PrimaryKey}\nregister: keys",
    );
    assert_eq!(posts(&bus_action("listKeys", "register: keys"), 0), "");
    assert_eq!(posts(&regenerate, 0), "");
    assert_eq!(posts(&(regenerate + &user), 1), "");
    assert_eq!(
        posts(&(bus_action("listKeys", "register: keys") + &user), 1),
        "listKeys"
    );
}

#[test]
fn a_forbidden_list_action_leaves_its_fields_unchecked() {
    let rig = rig_with_group();
    let yaml = |stage| {
        BUS.to_owned()
            + &bus_action("listKeys", "register: keys")
            + &identity(
                "user",
                &format!("t: '{{{{ keys.response.primaryKey }}}}', stage: {stage}"),
                "",
            )
    };
    rig.apply(&yaml("a")).exits(0);
    rig.sandbox().set_conditions(json!({"fail": [{"matching": "listKeys", "status": 403, "code": "AuthorizationFailed", "times": 9}]}));
    rig.check(&yaml("a")).exits(0).says("unchecked: tags.t");
    rig.check(&yaml("b")).exits(1).says("+  stage: b");
    rig.apply(&yaml("a")).exits(2).says("AuthorizationFailed");
}

#[test]
fn a_key_is_listed_after_it_is_regenerated_when_written_in_that_order() {
    let rig = rig_with_group();
    let yaml = BUS.to_owned()
        + &bus_action("listKeys", "register: old")
        + &bus_action("regenerateKeys", "definition: {keyType: PrimaryKey}")
        + &bus_action("listKeys", "register: new")
        + &identity(
            "user",
            "same: '{{ (old.response.primaryKey == new.response.primaryKey) | ternary(1, 0) | int }}'",
            "",
        );
    rig.apply(&yaml).exits(0);
    assert_eq!(
        tags_of(&rig, "user")["same"].to_string().trim_matches('"'),
        "0"
    );
}

#[test]
fn state_check_gives_null_for_what_is_missing_and_counts_a_diff_only_in_check() {
    let rig = rig_with_group();
    let probe = "group: shop\npath: /providers/Microsoft.ManagedIdentity/userAssignedIdentities/app\nstate: check\nregister: old\n---\n";
    let yaml = probe.to_owned() + &identity("app", "made: once", "when: old.response is none");
    assert_eq!(
        actions(&rig.apply_json(&yaml).exits(0).json()),
        ["read", "create"]
    );
    assert_eq!(
        actions(&rig.apply_json(&yaml).exits(0).json()),
        ["read", "skipped"]
    );
    let compare = identity("app", "made: twice", "state: check");
    rig.check(&compare).exits(1).says("+  made: twice");
    assert_eq!(rig.apply_json(&compare).exits(0).json()["changed"], false);
    // The guard must not keep `delete` from deleting it.
    rig.delete(&yaml).exits(0).says("1 deleted");
}

#[test]
fn until_reads_again_in_apply_and_once_in_check() {
    let state = |state: Value| Answer::json(200, json!({"properties": state}));
    let yaml = "group: g\npath: /providers/A.B/c/d\napi_version: 2020-01-01\nstate: check\nregister: it\n\
                until: it.response.properties.phase == 'up'\npolling_interval: 0.01\npolling_timeout: 20";
    let script = || {
        Mock::scripted([
            state(json!({})),
            state(json!({"phase": "starting"})),
            state(json!({"phase": "up"})),
        ])
    };
    let mock = script();
    Rig::with_endpoint(mock.url()).check(yaml).exits(0);
    assert_eq!(mock.requests().len(), 1);
    let mock = script();
    let report = Rig::with_endpoint(mock.url())
        .apply_json(yaml)
        .exits(0)
        .json();
    assert_eq!(
        report["resources"][0]["response"]["properties"]["phase"],
        "up"
    );
    let mock = Mock::scripted([state(json!({"phase": "down"}))]);
    Rig::with_endpoint(mock.url())
        .apply(&yaml.replace("timeout: 20", "timeout: 0.05"))
        .exits(2)
        .says("still waiting for `until`");
}

#[test]
fn until_is_refused_on_an_action_that_changes_something() {
    let yaml = bus_action(
        "regenerateKeys",
        "definition: {keyType: PrimaryKey}\nregister: keys\nuntil: keys.response",
    );
    Rig::new().validate(&yaml).exits(2).says("again and again");
}

#[test]
fn a_bad_rule_beside_an_unknown_value_still_stops_the_run() {
    let rig = rig_with_group();
    let firewall = "kind: azure.nsg\ngroup: shop\nname: web\ntags: {owner: '{{ first.response.properties.clientId }}'}\nrules:\n\
                    - {name: a, priority: 100, protocol: tcp, destination_port_range: 22, source_address_prefix: 10.0.0.0/33}";
    rig.apply(&(identity("first", "", "register: first") + firewall))
        .exits(2)
        .says("10.0.0.0/33");
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn setting_everything_absent_deletes_what_references_had_built() {
    let rig = Rig::with_sandbox();
    let state = "state: '{{ state }}'";
    let yaml = format!("{state}\n{GROUP}")
        + &identity("first", "", &format!("register: first\n{state}"))
        + &identity(
            "id-{{ first.response.properties.clientId }}",
            "t: '{{ first.response.id }}'",
            state,
        );
    rig.run_on(&yaml, &["apply", "--var", "state=present"])
        .exits(0)
        .says("3 created");
    rig.sandbox().take_requests();
    rig.run_on(&yaml, &["apply", "--var", "state=absent"])
        .exits(0)
        .says("3 deleted");
    assert_eq!(
        last_segments(&rig.sandbox().take_writes())[1..],
        ["first", "shop"]
    );
}

#[test]
fn groups_that_refer_to_each_other_are_made_in_a_vpc_of_the_same_run() {
    let rig = Rig::with_sandbox();
    let group = |name, peer| {
        format!(
            "kind: aws.security_group\nname: {name}\ndescription: d\nvpc_id: '{{{{ vpc.response.VpcId }}}}'\nrules: [{{ports: 1, group_name: {peer}}}]\n---\n"
        )
    };
    let vpc = "kind: aws.resource\ntype: AWS::EC2::VPC\nregister: vpc\nmatch: {Tags: [{Key: Name, Value: shop}]}\n\
               definition: {CidrBlock: 10.5.0.0/16, Tags: [{Key: Name, Value: shop}]}";
    let yaml = group("a", "b") + &group("b", "a") + vpc;
    rig.check(&yaml).exits(1).says("3 to create");
    rig.apply(&yaml).exits(0).says("3 created");
    rig.check(&yaml).exits(0);
    rig.delete(&yaml).exits(0).says("3 deleted");
}

#[test]
fn a_read_by_identifier_follows_the_definition_by_name() {
    let yaml = |value: &str| {
        let parameter = "kind: aws.resource, type: 'AWS::SSM::Parameter'";
        format!(
            "- {{{parameter}, definition: {{Name: cidr, Type: String, Value: {value}}}}}
- {{{parameter}, state: check, identifier: cidr, register: cidr}}
- kind: aws.security_group
  name: web
  description: web
  rules: [{{ports: 22, cidr_ip: '{{{{ cidr.response.Value }}}}'}}]"
        )
    };
    let rig = Rig::with_sandbox();
    rig.apply(&yaml("10.0.0.0/8")).exits(0);
    let changed = yaml("192.168.0.0/16");
    rig.check(&changed).says("(known after apply)");
    rig.apply(&changed).exits(0).says("192.168.0.0/16");
    rig.check(&changed).exits(0).says("No changes");
}
