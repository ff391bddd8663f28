//! `get` and `export`.

use serde_json::json;

use super::*;

#[test]
fn an_exported_group_checks_as_unchanged_and_can_be_made_again() {
    let mut net = network(json!([subnet("app", 1), subnet("db", 2)]));
    net["properties"]["subnets"][0]["properties"]["networkSecurityGroup"] = json!({"id": id(NSG)});
    net["tags"] = json!({"template": "{{ not one }}", "empty": "", "version": "1.10", "on": "yes"});
    let pools = json!([{"name": "auto", "count": 3, "enableAutoScaling": true}, {"name": "fixed", "count": 1}]);
    let rig = shop(&[
        (NSG, json!({})),
        (NET, net),
        (
            CLUSTER,
            json!({"identity": {"type": "SystemAssigned"}, "properties": {"agentPoolProfiles": pools}}),
        ),
        (
            STORE,
            json!({"kind": "StorageV2", "sku": {"name": "Standard_LRS"}, "properties": {"apiKey": "key-marker"}}),
        ),
        (
            "/providers/Microsoft.ServiceBus/namespaces/bus",
            json!({"sku": {"name": "Standard"}}),
        ),
    ]);
    let exported = rig
        .run(&["export", &id("")])
        .exits(0)
        .says("kind: azure.nsg")
        .says("api_version:");
    let exported = exported
        .says("agentPoolProfiles.auto.count")
        .never_says("agentPoolProfiles.fixed.count");
    let yaml = ["provisioningState", "etag", "principalId", "key-marker"]
        .iter()
        .fold(exported, |output, text| output.never_says(text))
        .stdout;
    assert_eq!(
        rig.check_json(&yaml).exits(0).json()["resources"]
            .as_array()
            .unwrap()
            .len(),
        6
    );

    let empty = Rig::with_sandbox();
    empty.apply(&yaml).exits(0);
    assert_eq!(live(&empty, NET)["tags"], live(&rig, NET)["tags"]);
}

#[test]
fn a_child_and_a_list_of_children_can_be_exported() {
    let rig = shop(&[(NET, network(json!([subnet("app", 1), subnet("db", 2)])))]);
    for (path, count) in [("/subnets/app", 1), ("/subnets/", 2)] {
        let yaml = rig
            .run(&["export", &id(&format!("{NET}{path}"))])
            .exits(0)
            .stdout;
        assert_eq!(
            rig.check_json(&yaml).exits(0).json()["resources"]
                .as_array()
                .unwrap()
                .len(),
            count
        );
    }
}

#[test]
fn get_prints_a_resource_and_fails_on_a_missing_one() {
    let rig = shop(&[(NSG, json!({}))]);
    assert_eq!(
        rig.run(&["get", &id(NSG), "--query", "location"])
            .exits(0)
            .stdout,
        "westeurope\n"
    );
    rig.run(&["get", &id(NET)])
        .exits(2)
        .says("ResourceNotFound");
}
