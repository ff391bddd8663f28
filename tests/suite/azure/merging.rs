//! What an update keeps, what it changes, and what counts as no change.

use serde_json::{Value, json};

use super::*;

fn pool(name: &str) -> Value {
    json!({"name": name, "count": 3, "minCount": 1, "maxCount": 9, "enableAutoScaling": true, "vmSize": "Standard_DS2_v2"})
}

fn rule(name: &str, priority: u32) -> Value {
    json!({"name": name, "properties": {
        "priority": priority, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
        "destinationPortRange": "22", "sourceAddressPrefix": "10.0.0.0/8", "destinationAddressPrefix": "*",
    }})
}

#[test]
fn a_resource_goes_through_its_whole_life() {
    let rig = shop(&[]);
    let bus = |tier: &str| {
        let keys =
            format!("definition: {{location: westeurope, sku: {{name: {tier}}}, tags: {{n: 1}}}}");
        document("/providers/Microsoft.ServiceBus/namespaces/bus", &keys)
    };
    let action =
        |yaml: &str| rig.apply_json(yaml).exits(0).json()["resources"][0]["action"].clone();
    rig.check(&bus("Basic")).exits(1);
    assert!(rig.sandbox().take_writes().is_empty());
    assert_eq!(action(&bus("Basic")), "create");
    assert_eq!(action(&bus("basic")), "none");
    assert_eq!(
        action(&format!("{}force_update: true", bus("Basic"))),
        "update"
    );
    assert_eq!(
        changed_lines(&rig.check_json(&bus("Premium")).exits(1).json()),
        ["-name: Basic", "+name: Premium"]
    );
    rig.check(&format!("{}state: check", bus("Premium")))
        .exits(1);
    assert_eq!(action(&format!("{}state: check", bus("Premium"))), "read");
    assert_eq!(action(&bus("Premium")), "update");
    assert_eq!(
        action(&format!("{}state: absent", bus("Premium"))),
        "delete"
    );
    assert_eq!(action(&format!("{}state: absent", bus("Premium"))), "none");
    assert_eq!(rig.sandbox().take_writes().len(), 4);
}

#[test]
fn changing_one_tag_keeps_subnets_their_links_and_the_other_tags() {
    let mut guarded = subnet("app", 1);
    guarded["properties"]["networkSecurityGroup"] = json!({"id": id(NSG)});
    let mut net = network(json!([guarded, subnet("db", 2)]));
    net["tags"] = json!({"team": "red", "cost": "7"});
    let rig = shop(&[(NSG, json!({})), (NET, net)]);
    let etag = live(&rig, NET)["etag"].clone();
    let yaml = document(NET, "definition: {tags: {team: blue}}");

    assert_eq!(
        changed_lines(&rig.apply_json(&yaml).exits(0).json()),
        ["-team: red", "+team: blue"]
    );
    let [put] = &rig.sandbox().take_writes()[..] else {
        panic!("expected one write")
    };
    assert_eq!(put.if_match.as_deref(), etag.as_str());
    assert_eq!(put.json()["tags"], json!({"team": "blue", "cost": "7"}));
    assert!(
        !put.body.contains("provisioningState") && !put.body.contains("etag"),
        "{}",
        put.body
    );
    assert_eq!(
        live(&rig, &format!("{NET}/subnets/app"))["properties"]["networkSecurityGroup"]["id"],
        id(NSG)
    );
    assert_eq!(
        live(&rig, NET)["properties"]["subnets"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    rig.apply(&yaml).exits(0);
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn one_value_of_one_agent_pool_changes() {
    for (pools, item) in [
        (json!([pool("a"), pool("b"), pool("c")]), "name: b, "),
        (json!([pool("b")]), ""),
    ] {
        let rig = shop(&[(
            CLUSTER,
            json!({"properties": {"dnsPrefix": "aks", "agentPoolProfiles": pools}}),
        )]);
        let yaml = document(
            CLUSTER,
            &format!("definition: {{properties: {{agentPoolProfiles: [{{{item}minCount: 2}}]}}}}"),
        );
        assert_eq!(
            changed_lines(&rig.apply_json(&yaml).exits(0).json()),
            ["-minCount: 1", "+minCount: 2"]
        );
        let after = live(&rig, CLUSTER)["properties"]["agentPoolProfiles"]
            .as_array()
            .unwrap()
            .clone();
        assert_eq!(after.len(), pools.as_array().unwrap().len());
        assert!(
            after
                .iter()
                .all(|pool| pool["minCount"] == if pool["name"] == "b" { 2 } else { 1 })
        );
    }
}

#[test]
fn a_nameless_item_among_several_is_refused_at_its_line() {
    let rig = shop(&[(
        CLUSTER,
        json!({"properties": {"agentPoolProfiles": [pool("a"), pool("b")]}}),
    )]);
    let yaml = document(
        CLUSTER,
        "definition:\n  properties:\n    agentPoolProfiles:\n      - minCount: 2",
    );
    rig.apply(&yaml)
        .exits(2)
        .says("main.yaml:7")
        .says("has no `name`");
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn pasted_az_output_is_unchanged() {
    let rig = shop(&[(NET, network(json!([subnet("app", 1)])))]);
    let mut shown = live(&rig, NET);
    for unset in [
        "extendedLocation",
        "identity",
        "kind",
        "managedBy",
        "plan",
        "sku",
        "tags",
    ] {
        shown[unset] = Value::Null;
    }
    shown["resourceGroup"] = json!("shop");
    shown["properties"]["subnets"][0]["resourceGroup"] = json!("shop");
    // The etags of the paste are stale from here on.
    rig.sandbox().azure("PUT", &id(NET), live(&rig, NET)).ok();
    let pasted = serde_saphyr::to_string(&json!({"definition": shown})).unwrap();
    rig.check(&document(NET, &pasted)).exits(0);
}

#[test]
fn fields_that_the_server_adds_are_no_drift_but_declared_ones_are() {
    let item = json!({"name": "Default", "id": "/x/default", "etag": "1", "properties": {"method": "Dynamic", "ip": "10.0.0.4"}});
    let (mock, rig) = holding(
        json!({"version": 7, "properties": {"status": "Up", "ipConfigurations": [item]}}),
        |_| {},
    );
    let yaml = |method: &str| {
        document(
            "/providers/Microsoft.Network/virtualNetworkGateways/vpn",
            &format!(
                "definition: {{properties: {{ipConfigurations: [{{name: default, properties: {{method: {method}}}}}]}}}}"
            ),
        )
    };
    rig.apply(&yaml("dynamic")).exits(0);
    assert!(sent(&mock, "PUT").is_empty());
    assert_eq!(
        changed_lines(&rig.check_json(&yaml("Static")).exits(1).json()),
        ["-method: Dynamic", "+method: Static"]
    );
}

#[test]
fn the_last_ip_restriction_belongs_to_the_service() {
    let (mock, rig) = holding(
        json!({"properties": {"ipSecurityRestrictions": []}}),
        |config| {
            let rules = config["properties"]["ipSecurityRestrictions"]
                .as_array_mut()
                .unwrap();
            let action = if rules.is_empty() { "Allow" } else { "Deny" };
            rules.push(json!({"ipAddress": "Any", "action": action, "priority": 2147483647, "name": format!("{action} all")}));
        },
    );
    let office = json!([{"name": "office", "ipAddress": "192.0.2.0/24", "action": "Allow", "priority": 100}]);
    let keys = format!(
        "lists: {{properties.ipSecurityRestrictions: {{purge: true}}}}\ndefinition: {{properties: {{ipSecurityRestrictions: {office}}}}}"
    );
    let yaml = document("/providers/Microsoft.Web/sites/app/config/web", &keys);
    rig.apply(&yaml).exits(0);
    assert_eq!(
        sent(&mock, "PUT")[0].json()["properties"]["ipSecurityRestrictions"],
        office
    );
    rig.check(&yaml).exits(0);
}

#[test]
fn a_file_says_whether_nameless_items_are_added_or_replaced() {
    let rig = shop(&[(
        STORE,
        json!({"properties": {"networkAcls": {"resourceAccessRules": [{"resourceId": "x"}]}}}),
    )]);
    let yaml = document(
        STORE,
        "definition: {properties: {networkAcls: {resourceAccessRules: [{resourceId: z}]}}}",
    );
    assert_eq!(
        changed_lines(&rig.check_json(&yaml).exits(1).json()),
        ["-- resourceId: x", "+- resourceId: z"]
    );
    let keyed =
        format!("{yaml}lists: {{properties.networkAcls.resourceAccessRules: {{key: resourceId}}}}");
    assert_eq!(
        changed_lines(&rig.apply_json(&keyed).exits(0).json()),
        ["+- resourceId: z"]
    );
    assert_eq!(
        live(&rig, STORE)["properties"]["networkAcls"]["resourceAccessRules"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    rig.check(&format!(
        "{yaml}lists: {{properties.acls: {{purge: true}}}}"
    ))
    .says("`lists` names properties.acls");
}

#[test]
fn a_plural_field_replaces_the_live_singular_one() {
    let rig = shop(&[(
        NSG,
        json!({"properties": {"securityRules": [rule("ssh", 100), rule("other", 110)]}}),
    )]);
    let yaml = document(
        NSG,
        "definition: {properties: {securityRules: [{name: ssh, properties: {destinationPortRanges: [22, 2222]}}]}}",
    );
    rig.apply(&yaml).exits(0);
    assert_eq!(
        live(&rig, &format!("{NSG}/securityRules/ssh"))["properties"]["destinationPortRanges"],
        json!(["22", "2222"])
    );
    rig.check(&yaml).exits(0);
}

#[test]
fn a_concurrent_change_is_merged_and_not_overwritten() {
    let rig = shop(&[(NSG, json!({}))]);
    rig.sandbox()
        .set_conditions(json!({"fail": [{"method": "PUT", "fault": "concurrent_write"}]}));
    rig.apply(&document(
        NSG,
        &format!(
            "definition: {{properties: {{securityRules: [{}]}}}}",
            rule("ssh", 100)
        ),
    ))
    .exits(0);
    let statuses: Vec<_> = rig
        .sandbox()
        .take_writes()
        .iter()
        .map(|write| write.status)
        .collect();
    assert_eq!(statuses, [412, 200]);
    assert_eq!(live(&rig, NSG)["tags"].as_object().unwrap().len(), 1);
}

#[test]
fn identities_are_sent_back_without_what_azure_put_in_them() {
    let identity = id("/providers/Microsoft.ManagedIdentity/userAssignedIdentities/a");
    let known = json!({"type": "UserAssigned", "tenantId": "t", "userAssignedIdentities": {identity.to_lowercase(): {"clientId": "c"}}});
    let (mock, rig) = holding(json!({"identity": known}), |_| {});
    let yaml = |id: &str| {
        document(
            STORE,
            &format!("definition: {{identity: {{userAssignedIdentities: {{{id}: {{}}}}}}}}"),
        )
    };
    rig.check(&yaml(&identity)).exits(0);
    rig.apply(&yaml(&format!("{identity}2"))).exits(0);
    let both = json!({identity.to_lowercase(): {}, format!("{identity}2"): {}});
    assert_eq!(
        sent(&mock, "PUT")[0].json()["identity"],
        json!({"type": "UserAssigned", "userAssignedIdentities": both})
    );
}

#[test]
fn a_new_location_needs_replace() {
    let rig = shop(&[(NSG, json!({}))]);
    let yaml = document(NSG, "definition: {location: North Europe}");
    rig.apply(&yaml)
        .exits(2)
        .says("main.yaml:4")
        .says("`location` cannot change")
        .says("replace: true");
    assert!(rig.sandbox().take_writes().is_empty());
    assert_eq!(
        rig.apply_json(&format!("{yaml}replace: true"))
            .exits(0)
            .json()["resources"][0]["action"],
        "replace"
    );
    assert_eq!(live(&rig, NSG)["location"], "northeurope");
}

#[test]
fn a_field_that_azure_will_not_change_needs_replace() {
    let rig = shop(&[(STORE, json!({"kind": "Storage"}))]);
    let yaml = document(
        STORE,
        "definition: {location: westeurope, kind: BlobStorage}",
    );
    let refuse =
        json!({"fail": [{"method": "PUT", "status": 409, "code": "PropertyChangeNotAllowed"}]});
    rig.sandbox().set_conditions(refuse.clone());
    rig.apply(&yaml).exits(2).says("replace: true");
    rig.sandbox().set_conditions(refuse);
    rig.apply(&format!("{yaml}replace: true")).exits(0);
    let methods: Vec<_> = rig
        .sandbox()
        .take_writes()
        .into_iter()
        .map(|write| write.method)
        .collect();
    assert_eq!(methods, ["PUT", "PUT", "DELETE", "PUT"]);
}

#[test]
fn a_field_that_does_not_stick_is_named_after_one_write() {
    let (mock, rig) = holding(json!({}), |resource| resource["properties"] = json!({}));
    rig.apply(&document(STORE, "definition: {properties: {colour: red}}"))
        .exits(0)
        .says("properties.colour")
        .says("write_only");
    assert_eq!(sent(&mock, "PUT").len(), 1);
}
