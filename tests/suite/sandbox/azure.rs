use serde_json::{Value, json};

use super::{Client, FOREVER, arm, assert_refused, id, with_group};
use crate::support::SUBSCRIPTION;

const NSG: &str = "Network/networkSecurityGroups/web";
const NETWORK: &str = "Network/virtualNetworks/main";

fn located(properties: Value) -> Value {
    json!({"location": "westeurope", "properties": properties})
}

#[test]
fn a_bad_rule_is_refused() {
    let rig = with_group(json!({}));
    let good = json!({
        "priority": 100, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
        "destinationPortRange": "22", "sourceAddressPrefix": "10.0.0.0/8", "destinationAddressPrefix": "*",
    });
    let sources = |list| json!({"sourceAddressPrefix": "", "sourceAddressPrefixes": list});
    for (change, code) in [
        (json!({"priority": 100}), "SecurityRuleConflict"),
        (json!({"priority": 4097}), "SecurityRuleInvalidPriority"),
        (json!({"protocol": "6"}), "SecurityRuleInvalidProtocol"),
        (
            json!({"destinationPortRange": "80,443"}),
            "SecurityRuleInvalidPortRange",
        ),
        (
            json!({"destinationPortRanges": ["80"]}),
            "SecurityRuleParametersConflict",
        ),
        (
            json!({"destinationPortRange": null, "destinationPortRanges": ["*"]}),
            "SecurityRuleParameterContainsInvalidPortRanges",
        ),
        (
            json!({"sourceAddressPrefix": "50.206.209.68/27"}),
            "SecurityRuleInvalidAddressPrefix",
        ),
        (
            json!({"sourceAddressPrefix": "any"}),
            "SecurityRuleInvalidAddressPrefix",
        ),
        (
            json!({"destinationAddressPrefix": "::/0"}),
            "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies",
        ),
        (
            sources(json!(["Internet"])),
            "SecurityRuleParameterContainsUnsupportedValue",
        ),
        (
            sources(json!(["10.1.0.0/16", "9.0.0.1", "10.0.0.0/8"])),
            "OverlappingSubnetsNotPermittedInSecurityRule",
        ),
        (
            json!({"sourceAddressPrefix": null, "sourceApplicationSecurityGroups": [{"id": id("Network/applicationSecurityGroups/none")}]}),
            "InvalidResourceReference",
        ),
    ] {
        let mut bad = good.clone();
        bad["priority"] = json!(200);
        bad.as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        let rules = json!({"securityRules": [{"name": "good", "properties": good}, {"name": "bad", "properties": bad}]});
        assert_refused(
            rig.sandbox().call("PUT", &arm(NSG), located(rules)),
            400,
            code,
        );
    }
    assert_refused(rig.sandbox().get(&arm(NSG)), 404, "ResourceNotFound");
}

#[test]
fn a_put_loses_what_it_leaves_out_unless_that_is_in_use() {
    let rig = with_group(json!({"operation_ms": 0}));
    let (sandbox, subnet, card) = (
        rig.sandbox(),
        format!("{NETWORK}/subnets/web"),
        arm("Network/networkInterfaces/card"),
    );
    sandbox.call("PUT", &arm(NSG), located(json!({}))).ok();
    sandbox.call("PUT", &arm(NETWORK), located(json!({}))).ok();
    sandbox.call("PUT", &arm(&subnet), json!({"properties": {"addressPrefix": "10.0.0.0/24", "networkSecurityGroup": {"id": id(NSG)}}})).ok();
    sandbox.call("PUT", &card, located(json!({"ipConfigurations": [{"name": "a", "properties": {"subnet": {"id": id(&subnet)}}}]}))).ok();
    assert_eq!(
        sandbox.get(&arm(NSG)).json()["properties"]["subnets"],
        json!([{"id": id(&subnet)}])
    );
    assert_refused(
        sandbox.call("DELETE", &arm(NSG), Value::Null),
        400,
        "InUseNetworkSecurityGroupCannotBeDeleted",
    );
    assert_refused(
        sandbox.call("PUT", &arm(NETWORK), located(json!({}))),
        400,
        "InUseSubnetCannotBeDeleted",
    );

    sandbox.call("DELETE", &card, Value::Null).ok();
    sandbox.call("PUT", &arm(NETWORK), located(json!({}))).ok();
    assert_refused(sandbox.get(&arm(&subnet)), 404, "NotFound");
    sandbox.call("DELETE", &arm(NSG), Value::Null).ok();
}

#[test]
fn siblings_cannot_be_written_side_by_side_and_the_etag_changes_at_the_end() {
    let rig = with_group(json!({"operation_ms": FOREVER}));
    let sandbox = rig.sandbox();
    sandbox.azure("PUT", &id(NETWORK), located(json!({}))).ok();
    let put = |n: u8| {
        sandbox.call(
            "PUT",
            &arm(&format!("{NETWORK}/subnets/s{n}")),
            json!({"properties": {"addressPrefix": format!("10.{n}.0.0/16")}}),
        )
    };
    let first = put(1).ok().json();
    assert_refused(put(2), 409, "AnotherOperationInProgress");
    sandbox.set_conditions(json!({}));
    assert_ne!(sandbox.get(&arm(NETWORK)).json()["etag"], first["etag"]);
    put(2).ok();
}

#[test]
fn an_agent_pool_is_flat_in_its_cluster_and_secrets_are_not_returned() {
    let rig = with_group(json!({"operation_ms": 0}));
    let (sandbox, cluster) = (rig.sandbox(), "ContainerService/managedClusters/main");
    let properties = json!({"agentPoolProfiles": [{"name": "system", "count": 1}], "servicePrincipalProfile": {"clientId": "a", "secret": "b"}});
    sandbox.call("PUT", &arm(cluster), located(properties)).ok();
    sandbox
        .call(
            "PUT",
            &arm(&format!("{cluster}/agentPools/work")),
            json!({"properties": {"count": 3}}),
        )
        .ok();
    let read = &sandbox.get(&arm(cluster)).json()["properties"];
    assert_eq!(
        (
            &read["agentPoolProfiles"][1]["name"],
            &read["agentPoolProfiles"][1]["count"]
        ),
        (&json!("work"), &json!(3))
    );
    assert_eq!(read["servicePrincipalProfile"], json!({"clientId": "a"}));
    assert_eq!(
        sandbox
            .get(&arm(&format!("{cluster}/agentPools/system")))
            .json()["properties"]["count"],
        1
    );
}

#[test]
fn regenerating_changes_one_key_and_is_counted() {
    let rig = with_group(json!({}));
    rig.sandbox()
        .azure("PUT", &id("ServiceBus/namespaces/bus"), located(json!({})))
        .ok();
    let rule = "ServiceBus/namespaces/bus/authorizationRules/RootManageSharedAccessKey";
    let post = |action: &str, body| {
        rig.sandbox()
            .call("POST", &arm(&format!("{rule}/{action}")), body)
            .ok()
            .json()
    };
    let before = post("listKeys", Value::Null);
    post("regenerateKeys", json!({"keyType": "PrimaryKey"}));
    let after = post("listKeys", Value::Null);
    assert_ne!(after["primaryKey"], before["primaryKey"]);
    assert_eq!(after["secondaryKey"], before["secondaryKey"]);
    assert_eq!(
        rig.sandbox().events()["actions"][id(&format!("{rule}/regenerateKeys"))],
        1
    );
    assert_eq!(rig.sandbox().take_writes().len(), 1);
}

#[test]
fn a_role_is_assigned_once_whatever_the_name() {
    let rig = with_group(json!({}));
    let body = json!({"properties": {"principalId": "p", "roleDefinitionId": "/roles/r"}});
    let put = |name: String| {
        rig.sandbox().call(
            "PUT",
            &arm(&format!("Authorization/roleAssignments/{name}")),
            body.clone(),
        )
    };
    assert_refused(put("reader".to_owned()), 400, "InvalidRoleAssignmentId");
    put(SUBSCRIPTION.to_owned()).ok();
    assert_refused(
        put(SUBSCRIPTION.replace('0', "1")),
        409,
        "RoleAssignmentExists",
    );
    let list = |who| {
        rig.sandbox()
            .get(&format!(
                "{}&$filter=principalId eq '{who}'",
                arm("Authorization/roleAssignments")
            ))
            .json()
    };
    assert_eq!(
        [list("p"), list("q")].map(|list| list["value"].as_array().unwrap().len()),
        [1, 0]
    );
}

#[test]
fn next_links_lead_through_every_page() {
    let rig = with_group(json!({"page_size": 2}));
    for name in ["a", "a-1", "B", "c", "d"] {
        rig.sandbox()
            .azure(
                "PUT",
                &id(&format!("Network/routeTables/{name}")),
                located(json!({})),
            )
            .ok();
    }
    let (mut link, mut pages) = (json!(arm("Network/routeTables")), Vec::new());
    while let Some(next) = link.as_str().filter(|_| pages.len() < 5) {
        let page = rig.sandbox().get(next).json();
        pages.push(
            page["value"]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item["name"].clone())
                .collect::<Value>(),
        );
        link = page["nextLink"].clone();
    }
    assert_eq!(json!(pages), json!([["a", "a-1"], ["B", "c"], ["d"]]));
}

#[test]
fn a_404_names_what_is_missing() {
    let rig = with_group(json!({}));
    let subnet = arm(&format!("{NETWORK}/subnets/web"));
    assert_refused(rig.sandbox().get(&subnet), 404, "ParentResourceNotFound");
    assert_refused(
        rig.sandbox().get(&subnet.replace("shop", "other")),
        404,
        "ResourceGroupNotFound",
    );
    assert_refused(
        rig.sandbox().get(&subnet.replace(SUBSCRIPTION, "mine")),
        404,
        "SubscriptionNotFound",
    );
    assert_eq!(
        rig.sandbox()
            .call("DELETE", &arm(NETWORK), Value::Null)
            .status,
        204
    );
}

#[test]
fn children_are_listed_under_their_parent_and_their_type_under_its_namespace() {
    let rig = with_group(json!({}));
    let cloud = rig.sandbox();
    let bus = id("ServiceBus/namespaces/bus");
    cloud.azure("PUT", &bus, located(json!({}))).ok();
    cloud
        .azure("PUT", &format!("{bus}/queues/orders"), json!({}))
        .ok();
    let queues = cloud.azure("GET", &format!("{bus}/queues"), Value::Null);
    assert_eq!(queues.ok().json()["value"][0]["name"], "orders");
    let provider = cloud
        .azure("GET", "/providers/Microsoft.ServiceBus", Value::Null)
        .ok()
        .json();
    let mut types = provider["resourceTypes"].as_array().unwrap().iter();
    assert!(types.any(|entry| entry["resourceType"] == "namespaces/queues"));
}

#[test]
fn a_child_that_holds_settings_goes_only_with_its_parent() {
    let rig = with_group(json!({}));
    let cloud = rig.sandbox();
    let (site, settings) = (id("Web/sites/app"), id("Web/sites/app/config/appsettings"));
    cloud.azure("PUT", &site, located(json!({}))).ok();
    assert_refused(
        cloud.azure("DELETE", &settings, Value::Null),
        405,
        "MethodNotAllowed",
    );
    cloud.azure("DELETE", &site, Value::Null).ok();
    assert_eq!(cloud.azure("GET", &settings, Value::Null).status, 404);
}
