//! A delete takes nothing that the files keep, and waits for what releases it.

use serde_json::json;

use super::*;

/// The group is absent, and so is its one resource if the condition holds.
fn absent_group_and_child(when: &str) -> String {
    format!("state: absent\n{GROUP}")
        + &identity(
            "keep",
            "",
            &format!("register: child\nstate: absent\nwhen: {when}"),
        )
}

fn rig_with_child() -> Rig {
    let rig = rig_with_group();
    rig.apply(&identity("keep", "", "")).exits(0);
    rig
}

/// Reads a topic that does not exist.
const PROBE: &str =
    "kind: gcp.resource\napi: pubsub\npath: topics/flag\nstate: check\nregister: probe\n---\n";

#[test]
fn a_child_whose_when_over_a_result_is_false_keeps_its_group_from_being_deleted() {
    let rig = rig_with_child();
    let yaml = PROBE.to_owned() + &absent_group_and_child("probe.response is not none");
    rig.assert_refused(&yaml, &[], "userAssignedIdentities/keep");
    assert!(identity_exists(&rig, "keep"));

    let report = rig
        .run_on(&yaml, &["check", "--cascade", "-o", "json"])
        .exits(1)
        .json();
    let diff = report["resources"][1]["diff"].as_str().unwrap();
    assert!(diff.contains("userAssignedIdentities/keep"), "{report:#}");
    rig.run_on(&yaml, &["apply", "--cascade"]).exits(0);
    assert!(!identity_exists(&rig, "keep"));
}

#[test]
fn a_child_whose_when_turns_out_false_during_the_run_keeps_its_group_from_being_deleted() {
    let rig = rig_with_child();
    let logs = aws(
        "Logs::LogGroup",
        "register: logs\ndefinition: {LogGroupName: web}",
    );
    rig.apply(&(logs + &absent_group_and_child("logs.response.Arn == 'another'")))
        .exits(2)
        .says("userAssignedIdentities/keep");
    assert!(identity_exists(&rig, "keep"));
}

#[test]
fn a_child_whose_when_over_a_result_is_true_goes_with_its_group() {
    let rig = rig_with_child();
    let yaml = PROBE.to_owned() + &absent_group_and_child("probe.response is none");
    let report = rig.apply_json(&yaml).exits(0).json();
    assert_eq!(actions(&report), ["read", "delete", "delete"]);
    assert!(!identity_exists(&rig, "keep"));
}

/// Points a subnet's `field` at another resource of `collection`, and deletes the one that it used. Operations
/// outlast the retries of a delete that is refused as in use.
#[track_caller]
fn assert_delete_waits_for_the_subnet(collection: &str, field: &str, old_is_absent: &str) {
    const SUBNET: &str = "Network/virtualNetworks/main/subnets/web";
    let path = |name| format!("Network/{collection}/{name}");
    let target = |name| azure(&path(name), "definition: {location: westeurope}");
    let subnet = |name| {
        let id = azure_id(&path(name));
        azure(
            SUBNET,
            &format!(
                "definition: {{properties: {{addressPrefix: 10.0.1.0/24, {field}: {{id: '{id}'}}}}}}"
            ),
        )
    };
    let network = azure(
        "Network/virtualNetworks/main",
        "definition: {location: westeurope, properties: {addressSpace: {addressPrefixes: [10.0.0.0/16]}}}",
    );
    let rig = rig_with_group();
    rig.apply(&(network + &target("old") + &subnet("old")))
        .exits(0);
    rig.sandbox().take_requests();

    rig.sandbox().set_conditions(json!({"operation_ms": 6000}));
    let yaml = old_is_absent.to_owned() + &target("new") + &subnet("new");
    rig.apply(&yaml).exits(0);
    assert_eq!(
        last_segments(&rig.sandbox().take_writes()),
        ["new", "web", "old"]
    );
    assert_eq!(azure_live(&rig, &path("old")), None);
    assert_eq!(
        azure_live(&rig, SUBNET).unwrap()["properties"][field]["id"],
        azure_id(&path("new"))
    );
}

#[test]
fn an_nsg_is_deleted_only_after_its_subnet_has_moved_to_another() {
    let absent = "kind: azure.nsg\ngroup: shop\nname: old\nstate: absent\n---\n";
    assert_delete_waits_for_the_subnet("networkSecurityGroups", "networkSecurityGroup", absent);
}

#[test]
fn a_raw_resource_is_deleted_only_after_its_subnet_has_moved_to_another() {
    let absent = azure("Network/routeTables/old", "state: absent");
    assert_delete_waits_for_the_subnet("routeTables", "routeTable", &absent);
}

/// Applies `after`, which deletes something that `before` used, and proves that `delete` was sent once and no write was refused.
#[track_caller]
fn assert_delete_is_not_sent_too_early(before: &str, after: &str, delete: &str) {
    let rig = Rig::with_sandbox();
    rig.apply(before).exits(0);
    rig.sandbox().take_requests();
    rig.sandbox().set_conditions(json!({"operation_ms": 300}));
    rig.converge(after);
    let writes = rig.sandbox().take_writes();
    let deletes = writes.iter().filter(|write| {
        format!("{} {}{}", write.method, write.path, write.action).contains(delete)
    });
    assert_eq!(deletes.count(), 1, "{writes:#?}");
    assert!(writes.iter().all(|write| write.status < 300), "{writes:#?}");
}

#[test]
fn a_network_is_deleted_only_after_its_subnetwork_has_moved_to_another() {
    let network_and_subnetwork = |name| {
        format!(
            "{{kind: gcp.network, name: {name}, mode: custom}}\n---\n\
             {{kind: gcp.subnetwork, name: web, region: europe-west1, network: {name}, ipv4_range: 10.1.0.0/24, replace: true}}"
        )
    };
    assert_delete_is_not_sent_too_early(
        &network_and_subnetwork("old"),
        &format!(
            "{{kind: gcp.network, name: old, state: absent}}\n---\n{}",
            network_and_subnetwork("new")
        ),
        "DELETE /compute/v1/projects/sandbox/global/networks/old",
    );
}

#[test]
fn a_security_group_is_deleted_only_after_the_rule_that_names_it_has_moved_to_another() {
    let source_and_user = |name| {
        format!(
            "{{kind: aws.security_group, name: {name}, register: source}}\n---\n\
             {{kind: aws.security_group, name: web, rules: [{{ports: 443, group_id: '{{{{ source.response.group_id }}}}'}}]}}"
        )
    };
    assert_delete_is_not_sent_too_early(
        &source_and_user("old"),
        &format!(
            "{{kind: aws.security_group, name: old, state: absent}}\n---\n{}",
            source_and_user("new")
        ),
        "DeleteSecurityGroup",
    );
}

const STORE: &str = "Storage/storageAccounts/store";

/// A storage account and its blob settings, which answer a DELETE with 405.
fn account_and_settings(keys: &str) -> [String; 2] {
    let account = "definition: {location: westeurope, kind: StorageV2, sku: {name: Standard_LRS}}";
    let settings = "definition: {properties: {isVersioningEnabled: true}}";
    [
        azure(STORE, &format!("{account}\n{keys}")),
        azure(
            &format!("{STORE}/blobServices/default"),
            &format!("{settings}\n{keys}"),
        ),
    ]
}

#[test]
fn a_child_that_has_no_delete_goes_with_its_parent() {
    let rig = rig_with_group();
    let (present, absent) = (
        account_and_settings("").concat(),
        account_and_settings("state: absent").concat(),
    );
    rig.apply(&present).exits(0);
    rig.delete(&present).exits(0);
    assert_eq!(azure_live(&rig, STORE), None);

    rig.apply(&present).exits(0);
    assert_eq!(actions(&rig.converge(&absent).json()), ["delete", "delete"]);
    assert_eq!(azure_live(&rig, STORE), None);
}

#[test]
fn a_child_that_has_no_delete_is_not_reported_as_deleted_while_its_parent_stays() {
    let rig = rig_with_group();
    let [account, settings] = account_and_settings("");
    rig.apply(&(account + &settings)).exits(0);
    rig.delete(&settings).exits(2).never_says("1 deleted");
    assert!(azure_live(&rig, STORE).is_some());
}
