//! Answers that are not what they seem: false absences, passing refusals, forbidden polls and further pages.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::*;

const BUS: &str = "/providers/Microsoft.ServiceBus/namespaces/bus";
const MANAGEMENT_GROUP: &str = "/providers/Microsoft.Management/managementGroups/team";
const FIREWALL: &str = "kind: azure.nsg\ngroup: shop\nname: web\nlocation: westeurope\nrules: []\n";

fn in_state(state: &str) -> Answer {
    ok(json!({"properties": {"provisioningState": state}}))
}

fn saying(status: u16, code: &str, message: &str) -> Answer {
    Answer::json(status, json!({"error": {"code": code, "message": message}}))
}

fn in_tenant(path: &str, keys: &str) -> String {
    format!("kind: azure.resource\npath: {path}\napi_version: 2024-05-01\n{keys}\n")
}

#[test]
fn what_is_not_plainly_the_resource_is_read_again() {
    let yaml = document(STORE, "definition: {tags: {mine: 1}}");
    for answer in [
        Answer::empty(202),
        ok(json!({})),
        ok(json!([])),
        Answer::json(202, json!({"id": "/operations/1", "status": "Running"})),
        ok(json!({"message": "starting up"})),
    ] {
        let theirs = ok(json!({"tags": {"theirs": "1"}, "properties": {"keep": 1}}));
        let (mock, rig) = scripted([answer, theirs, ok(json!({"tags": {"mine": "1"}}))]);
        rig.apply(&yaml).exits(0);
        assert_eq!(
            sent(&mock, "PUT")[0].json(),
            json!({"tags": {"theirs": "1", "mine": "1"}, "properties": {"keep": 1}})
        );
    }
}

#[test]
fn a_read_that_never_gives_the_resource_fails_without_a_write() {
    for yaml in [&document(STORE, "definition: {tags: {mine: 1}}"), FIREWALL] {
        let (mock, rig) = scripted([ok(json!({}))]);
        rig.apply(yaml).exits(2).says("is not a resource");
        assert!(sent(&mock, "PUT").is_empty());
    }
}

#[test]
fn only_arms_own_404_means_that_there_is_nothing_to_delete() {
    let two_firewalls = format!("{FIREWALL}---\n{}", FIREWALL.replace("web", "db"));
    for yaml in [&document(STORE, "definition: {}"), FIREWALL, &two_firewalls] {
        for (answer, code) in [
            (Answer::empty(404), 2),
            (Answer::text(404, "<html>no route</html>"), 2),
            (Answer::json(404, json!({"message": "no route"})), 2),
            (Answer::json(404, json!({"code": 404, "message": "no"})), 2),
            (Answer::json(404, json!({"error": {"code": "404"}})), 2),
            (Answer::empty(404).header("x-ms-request-id", "r-1"), 0),
            (Answer::json(404, json!({"code": "NotFound"})), 0),
            (not_found(), 0),
        ] {
            scripted([answer]).1.delete(yaml).exits(code);
        }
    }
    let (_mock, rig) = scripted([in_state("Succeeded"), Answer::empty(404)]);
    rig.delete(&document(STORE, "definition: {}")).exits(2);
}

#[test]
fn a_missing_subscription_of_a_topic_is_created_and_a_missing_azure_subscription_is_an_error() {
    for child in ["subscriptions/audit", "subscriptions/audit/rules/all"] {
        let yaml = document(&format!("{BUS}/topics/orders/{child}"), "definition: {}");
        let missing = saying(404, "SubscriptionNotFound", "Subscription does not exist.");
        let (mock, rig) = scripted([missing, in_state("Succeeded")]);
        rig.apply(&yaml).exits(0);
        assert_eq!(methods(&mock), "GET PUT GET");

        let message = format!("The subscription '{SUBSCRIPTION}' could not be found.");
        let (_mock, rig) = scripted([saying(404, "SubscriptionNotFound", &message)]);
        rig.delete(&yaml).exits(2).says("--subscription");
    }
}

/// A tenant that forbids every read until a PUT, and gives `availability` when asked about a name.
fn tenant(availability: Answer) -> (Mock, Rig) {
    let mut exists = false;
    let mock = Mock::start(move |request| match request.method.as_str() {
        "POST" => availability.clone(),
        "GET" if !exists => refusal(403, "AuthorizationFailed"),
        method => {
            exists = method != "DELETE";
            in_state("Succeeded")
        }
    });
    let rig = Rig::with_endpoint(mock.url());
    (mock, rig)
}

#[test]
fn a_forbidden_management_group_is_created_unless_its_name_is_taken() {
    let group = in_tenant(MANAGEMENT_GROUP, "definition: {}");
    let policy =
        format!("{MANAGEMENT_GROUP}/providers/Microsoft.Authorization/policyAssignments/p");
    let policy = in_tenant(&policy, "definition: {}");

    let (mock, rig) = tenant(refusal(403, "AuthorizationFailed"));
    rig.delete(&group).exits(2);
    rig.check(&policy).exits(2);
    rig.check(&format!("{group}---\n{policy}")).exits(1);
    rig.converge_by(&group, "create");
    rig.delete(&group).exits(0);
    assert_eq!(sent(&mock, "DELETE").len(), 1);

    let (_mock, rig) = tenant(ok(json!({"nameAvailable": true})));
    rig.delete(&group).exits(0);
    let (mock, rig) = tenant(ok(json!({"nameAvailable": false})));
    rig.apply(&group).exits(2).says("AuthorizationFailed");
    assert!(sent(&mock, "PUT").is_empty());
}

#[test]
fn a_resource_of_the_tenant_needs_no_group_and_its_export_checks_clean() {
    let (mock, rig) = scripted([ok(json!({"properties": {"label": "a"}}))]);
    let alias = "/providers/Microsoft.Subscription/aliases/dev";
    rig.check(&in_tenant(alias, "definition: {}")).exits(0);
    assert_eq!(mock.requests()[0].path, alias);
    for path in [alias, "/providers/Example.Directory/branches/north"] {
        let exported = rig.run(&["export", &format!("{path}?api-version=2024-05-01")]);
        rig.check(&exported.exits(0).stdout).exits(0);
        assert_eq!(mock.requests().pop().unwrap().path, path);
    }
}

#[test]
fn a_question_mark_in_a_name_does_not_lead_to_another_resource() {
    let (mock, rig) = scripted([not_found()]);
    for keys in ["definition: {}", "state: absent"] {
        let outcome = rig.apply(&document(&format!("{NET}?b=c"), keys));
        outcome.exits(2).says("main.yaml:2").says("cannot hold `?`");
    }
    assert!(mock.requests().is_empty());
    for query in ["forceDeletion=true", "b=c&api-version=2024-05-01"] {
        rig.apply(&document(&format!("{NET}?{query}"), "state: absent"))
            .exits(0);
    }
}

#[test]
fn a_refusal_that_passes_is_retried_whatever_its_form() {
    let yaml = document(STORE, "definition: {}");
    let site = json!({"Code": "Conflict", "Message": "Cannot modify this site because another operation is in progress."});
    for answer in [
        Answer::json(409, site),
        saying(
            409,
            "Conflict",
            "The cache is busy processing a request. Please try again later.",
        ),
        refusal(409, "ServerSecurityAlertPolicyInProgress"),
        refusal(400, "ReferencedResourceNotProvisioned"),
        refusal(400, "FailedIdentityOperation"),
        refusal(400, "ServicePrincipalNotFound"),
    ] {
        let (mock, rig) = scripted([not_found(), answer, in_state("Succeeded")]);
        rig.apply(&yaml).exits(0);
        assert_eq!(methods(&mock), "GET PUT PUT GET");
    }
    for message in [
        "Website with given name already exists.",
        "It already exists; try again later.",
    ] {
        let (mock, rig) = scripted([not_found(), saying(409, "Conflict", message)]);
        rig.apply(&yaml).exits(2);
        assert_eq!(methods(&mock), "GET PUT");
    }
}

#[test]
fn an_unguarded_update_is_merged_again_after_a_conflict_in_words() {
    let tagged = |tags: Value| ok(json!({"tags": tags}));
    let busy = saying(409, "Conflict", "Another operation is in progress.");
    let (mock, rig) = scripted([
        tagged(json!({})),
        busy,
        tagged(json!({"theirs": "1"})),
        tagged(json!({"mine": "1"})),
    ]);
    rig.apply(&document(STORE, "definition: {tags: {mine: 1}}"))
        .exits(0);
    assert_eq!(sent(&mock, "PUT")[1].json()["tags"]["theirs"], "1");
}

#[test]
fn where_the_operation_may_not_be_read_the_resource_is_followed() {
    for (end, code) in [("Succeeded", 0), ("Failed", 2)] {
        let (mock, rig) = scripted([
            not_found(),
            in_state("Creating").header("azure-asyncoperation", "{origin}/operations/1"),
            refusal(403, "AuthorizationFailed"),
            in_state("Creating"),
            in_state(end),
        ]);
        let outcome = rig.apply(&document(STORE, "definition: {}"));
        outcome.exits(code).never_says("AuthorizationFailed");
        assert!(mock.requests().len() >= 5);
    }
}

#[test]
fn every_page_is_read_of_a_list_and_of_an_actions_answer() {
    for (command, link, method) in [
        ("get", "@odata.nextLink", "GET"),
        ("post", "nextLink", "GET"),
        ("post", "@odata.nextLink", "POST"),
    ] {
        let mock = Mock::start(move |request| match request.param("page").as_deref() {
            None => ok(json!({"value": [1], link: "{origin}/more?page=2"})),
            _ if request.method != method => refusal(405, "MethodNotAllowed"),
            Some("2") => ok(json!({"value": [2], link: "{origin}/more?page=3"})),
            _ => ok(json!({"value": [3]})),
        });
        let address = id(&format!("{STORE}/listUsages?api-version=2024-05-01"));
        let outcome = Rig::with_endpoint(mock.url()).run(&[command, &address, "-o", "json"]);
        assert_eq!(outcome.exits(0).json(), json!({"value": [1, 2, 3]}));
    }
}

#[test]
fn an_address_is_deleted_once_its_gateway_has_let_go_of_it() {
    let gateway = "/providers/Microsoft.Network/natGateways/out";
    let address = "/providers/Microsoft.Network/publicIPAddresses/old";
    let purge = "lists: {properties.publicIpAddresses: {purge: true}}\ndefinition: {properties: {publicIpAddresses: []}}";
    let mut documents = [document(gateway, purge), document(address, "state: absent")];
    for _ in 0..2 {
        let (mut put_at, mut exists) = (None::<Instant>, true);
        let mock = Mock::start(move |request| {
            let is_free = put_at.is_some_and(|at| at.elapsed() > Duration::from_millis(300));
            match (request.method.as_str(), request.path.ends_with("/old")) {
                ("DELETE", _) if !is_free => refusal(400, "PublicIPAddressCannotBeDeleted"),
                ("DELETE", _) => {
                    exists = false;
                    Answer::empty(200)
                }
                (_, true) if exists => in_state("Succeeded"),
                (_, true) => not_found(),
                ("PUT", _) => {
                    put_at = Some(Instant::now());
                    in_state("Updating")
                }
                _ if is_free => in_state("Succeeded"),
                _ if put_at.is_some() => in_state("Updating"),
                _ => ok(json!({"properties": {"publicIpAddresses": [{"id": id(address)}]}})),
            }
        });
        Rig::with_endpoint(mock.url())
            .apply(&documents.join("---\n"))
            .exits(0);
        assert_eq!(sent(&mock, "DELETE").len(), 1);
        documents.reverse();
    }
}

#[test]
fn a_child_without_a_delete_goes_with_its_parent() {
    let mut exists = true;
    let mock = Mock::start(move |request| match request.method.as_str() {
        "DELETE" if request.path.ends_with("/default") => Answer::empty(405),
        "DELETE" => {
            exists = false;
            Answer::empty(200)
        }
        _ if exists => in_state("Succeeded"),
        _ => not_found(),
    });
    let rig = Rig::with_endpoint(mock.url());
    let rules = document(&format!("{BUS}/networkRuleSets/default"), "definition: {}");
    rig.delete(&rules).exits(2);
    rig.delete(&format!("{rules}---\n{}", document(BUS, "definition: {}")))
        .exits(0);
    assert_eq!(sent(&mock, "DELETE").pop().unwrap().path, id(BUS));
}

#[test]
fn a_stable_version_that_is_years_behind_is_warned_of() {
    for (stable, is_stale) in [("2016-09-01", true), ("2020-09-01", false)] {
        let versions = json!([{"resourceType": "diagnosticSettings", "apiVersions": ["2021-05-01-preview", stable]}]);
        let (_mock, rig) = scripted([
            ok(json!({"resourceTypes": versions})),
            in_state("Succeeded"),
        ]);
        let path = format!("{STORE}/providers/Microsoft.Insights/diagnosticSettings/logs");
        let outcome = rig.check(&format!("group: shop\npath: {path}\ndefinition: {{}}"));
        assert_eq!(
            outcome.exits(0).mentions("older than 2021-05-01-preview"),
            is_stale
        );
    }
}
