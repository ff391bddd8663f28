//! What waits for what, and the guard on a group.

use serde_json::{Value, json};

use super::*;

/// Written backwards, so that only the order graph can make it work.
fn estate() -> String {
    let subnet = |third: u8| {
        let properties = json!({"addressPrefix": format!("10.0.{third}.0/24"), "networkSecurityGroup": {"id": id(NSG).to_uppercase()}});
        document(
            &format!("{NET}/subnets/s{third}"),
            &format!("definition: {{properties: {properties}}}"),
        )
    };
    let net = "definition: {location: westeurope, properties: {addressSpace: {addressPrefixes: [10.0.0.0/16]}}}";
    [
        subnet(1),
        subnet(2),
        subnet(3),
        document(NET, net),
        document(NSG, "definition: {location: westeurope}"),
        GROUP.into(),
    ]
    .join("---\n")
}

#[test]
fn parents_and_references_come_first_and_siblings_take_turns() {
    let rig = Rig::with_conditions(json!({"operation_ms": 60}));
    rig.check(&estate()).exits(1).never_says("will fail");
    rig.apply(&estate()).exits(0);
    let created = rig.sandbox().take_writes();
    assert!(
        created.len() == 6 && created.iter().all(|write| write.status < 300),
        "{created:#?}"
    );
    rig.check(&estate()).exits(0);

    rig.delete(&estate()).exits(0);
    let deleted = rig.sandbox().take_writes();
    assert!(
        deleted.len() == 6 && deleted.iter().all(|write| write.status < 300),
        "{deleted:#?}"
    );
    assert_eq!(deleted[5].path, id(""));
}

#[test]
fn a_group_that_holds_other_resources_needs_cascade() {
    for cascade in [
        (format!("{GROUP}cascade: true"), None),
        (GROUP.to_owned(), Some("--cascade")),
    ] {
        let rig = shop(&[(NSG, json!({})), (STORE, json!({}))]);
        rig.sandbox().set_conditions(json!({"page_size": 1}));
        let with_store = format!("{GROUP}---\n{}", document(STORE, "definition: {}"));
        let refused = rig
            .apply(&format!("{GROUP}state: absent"))
            .exits(2)
            .says(&id(NSG))
            .says(&id(STORE));
        refused.says("cascade");
        rig.delete(&with_store).exits(2).says(&id(NSG));
        assert!(rig.sandbox().take_writes().is_empty());

        let arguments: Vec<_> = ["delete", "--yes"].into_iter().chain(cascade.1).collect();
        rig.run_on(&cascade.0, &arguments).exits(0).says(&id(NSG));
        assert_eq!(rig.sandbox().azure("GET", &id(""), Value::Null).status, 404);
    }
}

#[test]
fn check_refuses_a_group_that_nothing_creates() {
    let rig = Rig::with_sandbox();
    rig.check(&document(NSG, "definition: {location: westeurope}"))
        .exits(2)
        .says("no file defines it");
}

#[test]
fn an_action_waits_for_its_resource_and_listing_keys_is_no_change() {
    let rig = shop(&[]);
    let yaml = document(STORE, "definition: {location: westeurope}")
        + "---\n"
        + &document(&format!("{STORE}/listKeys"), "state: special-post");
    rig.apply(&yaml).exits(0);
    assert_eq!(rig.apply_json(&yaml).exits(0).json()["changed"], false);
}

#[test]
fn two_spellings_of_one_id_are_one_resource() {
    let yaml = document(NSG, "definition: {}")
        + "---\n"
        + &document(&NSG.to_uppercase(), "definition: {}");
    scripted([not_found()])
        .1
        .validate(&yaml)
        .exits(2)
        .says("main.yaml:");
}

#[test]
fn a_purge_does_not_take_a_child_that_another_document_defines() {
    let rig = shop(&[(NET, network(json!([subnet("app", 1), subnet("db", 2)])))]);
    let purging = document(
        NET,
        "lists: {properties.subnets: {purge: true}}\ndefinition: {properties: {subnets: [{name: app}]}}",
    );
    let child = document(&format!("{NET}/subnets/db"), "definition: {}");
    rig.apply(&format!("{purging}---\n{child}"))
        .exits(2)
        .says("another document defines");
    assert!(rig.sandbox().take_writes().is_empty());
    rig.apply(&purging).exits(0).says("10.0.2.0/24");
}

#[test]
fn a_location_that_is_not_known_yet_is_no_move() {
    let rig = shop(&[(NSG, json!({}))]);
    let first = document(STORE, "register: store\ndefinition: {location: westeurope}");
    let second = document(
        NSG,
        "definition: {location: '{{ store.response.properties.primaryLocation }}'}",
    );
    rig.check(&format!("{first}---\n{second}"))
        .exits(1)
        .says("(known after apply)");
}
