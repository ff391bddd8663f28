//! A replacement spreads to children and dependants, and `check` shows all of it.

use serde_json::json;

use super::*;

const NAMESPACE: &str = "ServiceBus/namespaces/bus";

fn namespace(location: &str) -> String {
    let keys = format!(
        "register: bus\nreplace: true\ndefinition: {{location: {location}, sku: {{name: Standard}}}}"
    );
    azure(NAMESPACE, &keys)
}

fn child(path: &str) -> String {
    azure(
        &format!("{NAMESPACE}/{path}"),
        "definition: {properties: {status: Active}}",
    )
}

fn child_exists(rig: &Rig, path: &str) -> bool {
    azure_live(rig, &format!("{NAMESPACE}/{path}")).is_some()
}

/// The authorization rule that Azure gives every namespace comes back by itself, so it needs no `--cascade`.
#[test]
fn the_declared_children_of_a_replaced_resource_are_created_again() {
    let rig = rig_with_group();
    let paths = [
        "queues/orders",
        "topics/events",
        "topics/events/subscriptions/audit",
    ];
    let children = paths.map(child).concat();
    rig.apply(&(namespace("westeurope") + &children)).exits(0);

    let moved = namespace("northeurope") + &children;
    let expected = ["replace", "create", "create", "create"];
    assert_eq!(actions(&rig.check_json(&moved).exits(1).json()), expected);
    assert_eq!(actions(&rig.converge(&moved).json()), expected);
    assert!(paths.iter().all(|path| child_exists(&rig, path)));
}

#[test]
fn the_undeclared_children_of_a_replaced_resource_need_cascade() {
    let rig = rig_with_group();
    let declared = child("queues/orders");
    rig.apply(&(namespace("westeurope") + &declared + &child("queues/legacy")))
        .exits(0);

    let moved = namespace("northeurope") + &declared;
    rig.assert_refused(&moved, &[], "queues/legacy");
    rig.check(&moved).says("--cascade");

    let report = rig
        .run_on(&moved, &["check", "--cascade", "-o", "json"])
        .exits(1)
        .json();
    assert_eq!(actions(&report), ["replace", "create"]);
    assert!(
        entry(&report, "bus")["diff"]
            .as_str()
            .unwrap()
            .contains("queues/legacy"),
        "{report:#}"
    );
    rig.run_on(&moved, &["apply", "--cascade"]).exits(0);
    assert!(child_exists(&rig, "queues/orders") && !child_exists(&rig, "queues/legacy"));
}

#[test]
fn an_undeclared_child_of_a_declared_child_needs_cascade_too() {
    let rig = rig_with_group();
    let topic = child("topics/events");
    rig.apply(&(namespace("westeurope") + &topic + &child("topics/events/subscriptions/legacy")))
        .exits(0);
    rig.assert_refused(
        &(namespace("northeurope") + &topic),
        &[],
        "subscriptions/legacy",
    );
}

#[test]
fn a_subnet_with_a_document_of_its_own_is_created_again_with_its_virtual_network() {
    let rig = rig_with_group();
    let yaml = |location| {
        let network = format!(
            "replace: true\ndefinition: {{location: {location}, properties: {{addressSpace: {{addressPrefixes: [10.0.0.0/16]}}}}}}"
        );
        azure("Network/virtualNetworks/main", &network)
            + &azure(
                "Network/virtualNetworks/main/subnets/web",
                "definition: {properties: {addressPrefix: 10.0.1.0/24}}",
            )
    };
    rig.apply(&yaml("westeurope")).exits(0);
    let moved = yaml("northeurope");
    assert_eq!(
        actions(&rig.check_json(&moved).exits(1).json()),
        ["replace", "create"]
    );
    rig.converge(&moved);
    assert!(azure_live(&rig, "Network/virtualNetworks/main/subnets/web").is_some());
}

#[test]
fn the_declared_contents_of_a_replaced_group_are_created_again() {
    let rig = Rig::with_sandbox();
    let yaml = format!("replace: true\n{GROUP}") + &identity("app", "", "");
    rig.apply(&yaml).exits(0);
    let moved = yaml.replacen("westeurope", "northeurope", 1);
    assert_eq!(
        actions(&rig.check_json(&moved).exits(1).json()),
        ["replace", "create"]
    );
    rig.converge(&moved);
    assert!(identity_exists(&rig, "app"));
}

fn subnet(keys: &str) -> String {
    let subnet = "register: subnet\nmatch: {Tags: {Name: web}}\n\
                  definition: {VpcId: '{{ vpc.response.VpcId }}', CidrBlock: 10.1.1.0/24}";
    aws("EC2::Subnet", &format!("{subnet}\n{keys}"))
}

/// The Cloud Control writes since the last take, such as `DeleteResource AWS::EC2::VPC`.
fn cloud_control_writes(rig: &Rig) -> Vec<String> {
    let describe = |write: &Logged| {
        format!(
            "{} {}",
            write.action,
            write.json()["TypeName"].as_str().unwrap()
        )
    };
    rig.sandbox().take_writes().iter().map(describe).collect()
}

#[track_caller]
fn assert_may_replace(rig: &Rig, yaml: &str, register: &str) {
    let report = rig.check_json(yaml).exits(1).json();
    let resource = entry(&report, register);
    assert_eq!(resource["action"], "replace", "{resource:#}");
    assert!(
        resource["notes"].to_string().contains("may replace"),
        "{resource:#}"
    );
    rig.check(yaml).exits(1).says("may replace");
}

#[test]
fn a_subnet_whose_vpc_is_new_may_be_replaced_and_check_says_so() {
    let rig = Rig::with_sandbox();
    let yaml = |name| vpc(name, "10.1.0.0/16", "") + &subnet("replace: true");
    rig.apply(&yaml("old")).exits(0);
    assert_may_replace(&rig, &yaml("new"), "subnet");
    let report = rig.converge(&yaml("new")).json();
    assert_eq!(actions(&report), ["create", "replace"]);
    assert_eq!(
        entry(&report, "subnet")["response"]["VpcId"],
        entry(&report, "vpc")["response"]["VpcId"]
    );
}

#[test]
fn a_subnet_whose_vpc_is_new_is_not_replaced_without_leave() {
    let rig = Rig::with_sandbox();
    let yaml = |name| vpc(name, "10.1.0.0/16", "") + &subnet("");
    rig.apply(&yaml("old")).exits(0);
    rig.apply(&yaml("new")).exits(2).says("replace: true");
    assert!(
        cloud_control_writes(&rig)
            .iter()
            .all(|write| write.starts_with("Create"))
    );
}

/// An identity whose location is known only once another has been created.
fn identity_in(location: &str) -> String {
    let keys = format!(
        "register: app\nreplace: true\n\
         definition: {{location: \"{{{{ '{location}' if new.response.properties.clientId else 'eastus' }}}}\"}}"
    );
    identity("new", "", "register: new")
        + &azure("ManagedIdentity/userAssignedIdentities/app", &keys)
}

#[test]
fn an_azure_resource_whose_location_is_unknown_may_be_replaced() {
    let rig = rig_with_group();
    rig.apply(&identity("app", "", "")).exits(0);
    let yaml = identity_in("northeurope");
    assert_may_replace(&rig, &yaml, "app");
    assert_eq!(actions(&rig.converge(&yaml).json()), ["create", "replace"]);
}

#[test]
fn a_resource_that_may_be_replaced_stays_if_the_value_turns_out_the_same() {
    let rig = rig_with_group();
    rig.apply(&identity("app", "", "")).exits(0);
    let yaml = identity_in("westeurope");
    assert_may_replace(&rig, &yaml, "app");
    rig.sandbox().take_requests();
    assert_eq!(
        actions(&rig.apply_json(&yaml).exits(0).json()),
        ["create", "none"]
    );
    assert_eq!(last_segments(&rig.sandbox().take_writes()), ["new"]);
}

#[test]
fn a_google_resource_with_an_unknown_immutable_field_may_be_replaced() {
    let rig = rig_with_group();
    let address = |description: &str| {
        let keys = "kind: gcp.resource\napi: compute\npath: global/addresses/front\nregister: address\nreplace: true";
        format!(
            "{keys}\ndefinition: {}\n---\n",
            json!({"description": description})
        )
    };
    rig.apply(&address("old")).exits(0);
    let yaml =
        identity("new", "", "register: new") + &address("{{ new.response.properties.clientId }}");
    assert_may_replace(&rig, &yaml, "address");
    assert_eq!(actions(&rig.converge(&yaml).json()), ["create", "replace"]);
}

#[test]
fn a_subnet_is_deleted_before_its_vpc_is_replaced() {
    let rig = Rig::with_sandbox();
    let yaml = |range| vpc("shop", range, "replace: true") + &subnet("replace: true");
    rig.apply(&yaml("10.1.0.0/16")).exits(0);
    rig.sandbox().take_requests();

    let narrower = yaml("10.1.0.0/20");
    assert_eq!(
        actions(&rig.check_json(&narrower).exits(1).json()),
        ["replace", "replace"]
    );
    assert_eq!(
        actions(&rig.converge(&narrower).json()),
        ["replace", "replace"]
    );
    assert_eq!(
        cloud_control_writes(&rig),
        [
            "DeleteResource AWS::EC2::Subnet",
            "DeleteResource AWS::EC2::VPC",
            "CreateResource AWS::EC2::VPC",
            "CreateResource AWS::EC2::Subnet",
        ]
    );
}

#[test]
fn a_vpc_is_not_replaced_while_its_subnet_may_not_be() {
    let rig = Rig::with_sandbox();
    let yaml = |range| vpc("shop", range, "replace: true") + &subnet("");
    rig.apply(&yaml("10.1.0.0/16")).exits(0);
    rig.assert_refused(&yaml("10.1.0.0/20"), &[], "replace: true");
}

#[test]
fn a_vpc_is_not_replaced_while_its_security_group_may_not_be() {
    let rig = Rig::with_sandbox();
    let group =
        "kind: aws.security_group\nname: web\nvpc_id: '{{ vpc.response.VpcId }}'\nrules: []\n";
    let yaml = |range| vpc("shop", range, "replace: true") + group;
    rig.apply(&yaml("10.1.0.0/16")).exits(0);
    rig.assert_refused(&yaml("10.1.0.0/20"), &[], "replace: true");
}

fn network_and_subnetwork(description: &str, keys: &str) -> String {
    format!(
        "kind: gcp.network\nname: shop\nmode: custom\ndescription: {description}\nreplace: true\n---\n\
         kind: gcp.subnetwork\nname: web\nregion: europe-west1\nnetwork: shop\nipv4_range: 10.1.0.0/24\n{keys}\n"
    )
}

#[test]
fn a_subnetwork_is_deleted_before_its_network_is_replaced() {
    let rig = Rig::with_sandbox();
    rig.apply(&network_and_subnetwork("old", "replace: true"))
        .exits(0);
    rig.sandbox().take_requests();

    let yaml = network_and_subnetwork("new", "replace: true");
    assert_eq!(
        actions(&rig.check_json(&yaml).exits(1).json()),
        ["replace", "replace"]
    );
    rig.converge(&yaml);
    assert_eq!(
        last_segments(&rig.sandbox().take_writes()),
        ["web", "shop", "networks", "subnetworks"]
    );
}

#[test]
fn a_network_is_not_replaced_while_its_subnetwork_may_not_be() {
    let rig = Rig::with_sandbox();
    rig.apply(&network_and_subnetwork("old", "")).exits(0);
    rig.assert_refused(&network_and_subnetwork("new", ""), &[], "replace: true");
}
