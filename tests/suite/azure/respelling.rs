//! Values that Azure returns in other words, and values that must not be sent back. All without schemas.

use serde_json::{Value, json};

use super::*;

const APP: &str = "/providers/Microsoft.App/containerApps/app";

fn check(path: &str, live: Value, definition: Value) -> i32 {
    let yaml = document(path, &format!("definition: {definition}"));
    scripted([ok(live)]).1.check(&yaml).code
}

#[test]
fn a_respelled_value_is_equal_and_another_one_is_not() {
    let policy = "/providers/Microsoft.ApiManagement/service/api/policies/policy";
    let plan = "/providers/Microsoft.ApiManagement/service/api/subscriptions/all";
    let key = |host: &str, key: &str| format!("HostName={host};SharedAccessKey={key}");
    let ip_rule = |value: &str| json!({"networkAcls": {"ipRules": [{"value": value}]}});
    let region = |name: &str| json!({"publishingProfile": {"targetRegions": [{"name": name}]}});
    for (path, live, equal, different) in [
        (
            STORE,
            ip_rule("198.51.100.9/32"),
            ip_rule("198.51.100.9"),
            ip_rule("198.51.100.9/31"),
        ),
        (
            STORE,
            region("North Europe"),
            region("northeurope"),
            region("westeurope"),
        ),
        (
            policy,
            json!({"value": "<policies>\r\n\t<inbound />\r\n</policies>"}),
            json!({"value": "<policies>\n  <inbound/>\n</policies>\n"}),
            json!({"value": "<policies>\n  <outbound/>\n</policies>\n"}),
        ),
        (
            plan,
            json!({"scope": id("/providers/Microsoft.ApiManagement/service/api/apis")}),
            json!({"scope": "/apis"}),
            json!({"scope": "/products"}),
        ),
        (
            STORE,
            json!({"connectionString": key("a", "****")}),
            json!({"connectionString": key("a", "k")}),
            json!({"connectionString": key("b", "k")}),
        ),
    ] {
        for (written, code) in [(equal, 0), (different, 1)] {
            let [live, definition] = [&live, &written].map(|it| json!({"properties": it}));
            assert_eq!(check(path, live, definition), code, "{written}");
        }
    }
}

#[test]
fn a_respelled_location_is_never_a_replacement() {
    let (mock, rig) = scripted([ok(json!({"location": "East Asia (Stage)"}))]);
    let at = |location| {
        document(
            APP,
            &format!("replace: true\ndefinition: {{location: {location}}}"),
        )
    };
    rig.apply(&at("eastasiastage"))
        .exits(0)
        .never_says("spelling");
    rig.apply(&at("east-asia-stage"))
        .exits(0)
        .says("only in spelling");
    assert_eq!(methods(&mock), "GET GET");
}

/// A resource whose `properties.flavour` cannot change.
fn stubborn() -> (Mock, Rig) {
    let mut resource = Some(json!({"properties": {"flavour": "SWEET", "count": 1}}));
    let mock = Mock::start(move |request| {
        let flavour = |it: &Value| it["properties"]["flavour"].clone();
        match (request.method.as_str(), &resource) {
            ("PUT", Some(old)) if flavour(old) != flavour(&request.json()) => {
                return refusal(409, "PropertyChangeNotAllowed");
            }
            ("PUT", _) => resource = Some(request.json()),
            ("DELETE", _) => return resource.take().map_or_else(not_found, ok),
            _ if !request.path.ends_with("/store") => return ok(json!({"resourceTypes": []})),
            _ => {}
        }
        resource.clone().map_or_else(not_found, ok)
    });
    let rig = Rig::with_endpoint(mock.url());
    (mock, rig)
}

#[test]
fn a_refused_respelling_is_a_warning_unless_the_user_insists() {
    let yaml = |properties: &str, replace: bool| {
        document(
            STORE,
            &format!("replace: {replace}\ndefinition: {{properties: {properties}}}"),
        )
    };
    for replace in [true, false] {
        let (mock, rig) = stubborn();
        rig.apply(&yaml("{flavour: sweet}", replace))
            .exits(0)
            .says("only in spelling");
        rig.apply(&yaml("{flavour: sweet, count: 2}", replace))
            .exits(0);
        assert_eq!(
            sent(&mock, "PUT").pop().unwrap().json()["properties"],
            json!({"flavour": "SWEET", "count": 2})
        );
        assert!(sent(&mock, "DELETE").is_empty());
    }
    let (mock, rig) = stubborn();
    rig.run_on(
        &yaml("{flavour: sweet}", true),
        &["apply", "--force-update"],
    )
    .exits(0);
    assert_eq!(sent(&mock, "DELETE").len(), 1);
}

#[test]
fn a_used_revision_suffix_is_not_sent_with_a_new_template() {
    let template =
        json!({"revisionSuffix": "blue", "containers": [{"name": "web", "image": "web:1"}]});
    let (mock, rig) = holding(json!({"properties": {"template": template}}), |_| {});
    rig.converge(&document(APP, "definition: {tags: {a: b}}"));
    let image = "definition: {properties: {template: {containers: [{name: web, image: 'web:2'}]}}}";
    let report = rig.converge(&document(APP, image)).json();
    assert!(changed_lines(&report).contains(&"-revisionSuffix: blue".to_owned()));
    let suffix = |put: &Seen| put.json()["properties"]["template"]["revisionSuffix"].clone();
    assert_eq!(
        Vec::from_iter(sent(&mock, "PUT").iter().map(suffix)),
        [json!("blue"), Value::Null]
    );
}

#[test]
fn an_empty_link_to_a_vault_does_not_stand_for_a_secrets_value() {
    for (link, code) in [("", 2), ("https://vault.example/secrets/db", 1)] {
        let secrets = json!([{"name": "db", "keyVaultUrl": link, "identity": ""}]);
        let live = json!({"properties": {"configuration": {"secrets": secrets}}});
        let job = "/providers/Microsoft.App/jobs/nightly";
        assert_eq!(check(job, live, json!({"tags": {"a": "b"}})), code);
    }
}

#[test]
fn a_switch_is_not_a_secret() {
    for written in [
        json!({"useAuthToken": true}),
        json!({"rotatePassword": "true"}),
    ] {
        let live = json!({"properties": {"size": 1}});
        assert_eq!(check(STORE, live, json!({"properties": written})), 1);
    }
}

#[test]
fn keys_are_masked_under_any_name() {
    let random = "marker0Zm9vYmFyYmF6cXV4MTIzNDU2Nzg5MA==";
    let cluster = "/providers/Microsoft.HDInsight/clusters/big";
    let certificate = "/providers/Microsoft.App/managedEnvironments/env/certificates/tls";
    for (path, properties) in [
        (
            STORE,
            json!({"managementKey": "marker-1", "authenticationKey": "marker-2"}),
        ),
        (STORE, json!({"driveList": [{"bitLockerKey": "marker-3"}]})),
        (
            STORE,
            json!({"authInfo": {"secretInfo": {"value": "marker-4"}}}),
        ),
        (STORE, json!({"secret": true, "value": "marker-5"})),
        (STORE, json!({"neverHeardOfKey": random})),
        (
            cluster,
            json!({"storageProfile": {"storageaccounts": [{"name": "a", "key": "marker-6"}]}}),
        ),
        (certificate, json!({"value": "marker-7"})),
    ] {
        let resource = json!({"tags": {"partitionKey": "plain"}, "properties": properties});
        let (_mock, rig) = scripted([not_found(), ok(resource.clone())]);
        let yaml = document(path, &format!("definition: {resource}"));
        rig.run_on(&yaml, &["apply", "-vv"])
            .exits(0)
            .says("plain")
            .never_says("marker");
        rig.run_on(&yaml, &["render"])
            .exits(0)
            .says("plain")
            .never_says("marker");
        let address = id(&format!("{path}?api-version=2024-05-01"));
        for command in ["get", "export"] {
            rig.run(&[command, &address, "-vv"])
                .exits(0)
                .says("plain")
                .never_says("marker");
        }
    }
}

#[test]
fn a_policy_rule_is_one_value() {
    let rule = |condition: Value| json!({"properties": {"policyRule": {"if": condition, "then": {"effect": "deny"}}}});
    let (mock, rig) = holding(
        rule(json!({"field": "location", "equals": "westus"})),
        |_| {},
    );
    let written = rule(json!({"field": "location", "notIn": ["westeurope"]}));
    let path = "/providers/Microsoft.Authorization/policyDefinitions/places";
    rig.converge(&document(path, &format!("definition: {written}")));
    assert_eq!(sent(&mock, "PUT")[0].json(), written);
}

#[test]
fn access_that_the_file_lacks_is_warned_of() {
    let policies = json!([{"objectId": "mine"}, {"objectId": "theirs"}]);
    let (_mock, rig) = scripted([ok(json!({"properties": {"accessPolicies": policies}}))]);
    let yaml = document(
        STORE,
        "definition: {properties: {accessPolicies: [{objectId: mine}]}}",
    );
    rig.check(&yaml).exits(0).says("the access stays");
}
