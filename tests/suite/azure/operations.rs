//! Long-running operations, refusals and retries.

use serde_json::{Value, json};

use super::*;

fn store(keys: &str) -> String {
    document(
        STORE,
        &format!("definition: {{location: westeurope}}\n{keys}"),
    )
}

fn in_state(state: &str) -> Answer {
    ok(json!({"location": "westeurope", "properties": {"provisioningState": state}}))
}

fn started() -> Answer {
    Answer::json(201, json!({})).header(
        "azure-asyncoperation",
        "{origin}/operations/1?api-version=2016-03-30",
    )
}

#[test]
fn a_location_is_polled_with_its_query_intact() {
    let query = "monitor=true&api-version=2016-03-30&s=a%2Bb%3d&t=1";
    let accepted = Answer::empty(202).header("location", format!("{{origin}}/elsewhere?{query}"));
    let (mock, rig) = scripted([
        not_found(),
        accepted,
        Answer::empty(202),
        in_state("Succeeded"),
    ]);
    rig.apply(&store("")).exits(0);
    let polls: Vec<_> = mock
        .requests()
        .into_iter()
        .filter(|request| request.path == "/elsewhere")
        .collect();
    assert_eq!(
        polls.iter().map(|poll| &poll.query).collect::<Vec<_>>(),
        [query, query]
    );
}

#[test]
fn completed_ends_an_operation() {
    let (mock, rig) = scripted([
        not_found(),
        in_state("Creating"),
        not_found(),
        in_state("Completed"),
    ]);
    rig.apply(&store("polling_timeout: 20")).exits(0);
    assert_eq!(methods(&mock), "GET PUT GET GET GET");
}

#[test]
fn a_status_that_cannot_be_read_for_a_while_is_no_failure() {
    let outage = std::iter::repeat_n(refusal(503, "ServiceUnavailable"), 7);
    let end = [ok(json!({"status": "Succeeded"})), in_state("Succeeded")];
    let (mock, rig) = scripted(
        [not_found(), started()]
            .into_iter()
            .chain(outage)
            .chain(end),
    );
    rig.apply(&store("")).exits(0);
    assert_eq!(sent(&mock, "PUT").len(), 1);
}

#[test]
fn a_timeout_is_a_failure_that_names_the_last_state() {
    let (_mock, rig) = scripted([not_found(), started(), ok(json!({"status": "Dequeued"}))]);
    let report = rig
        .apply_json(&store("polling_timeout: 0.3"))
        .exits(2)
        .says("still Dequeued")
        .json();
    assert!(
        report["resources"][0]["async_url"]
            .as_str()
            .unwrap()
            .contains("/operations/1")
    );
}

#[test]
fn a_failed_or_cancelled_operation_fails_with_the_services_error() {
    for status in ["Failed", "Canceled", "cancelled"] {
        let ended = ok(
            json!({"status": status, "error": {"code": "NoRoom", "message": "the region is full"}}),
        );
        let (_mock, rig) = scripted([
            not_found(),
            started(),
            ended.header("x-ms-correlation-request-id", "r-1"),
        ]);
        let error = &rig
            .apply_json(&store("polling_timeout: 20"))
            .exits(2)
            .json()["resources"][0]["error"];
        assert_eq!(
            (&error["code"], &error["request_id"]),
            (&json!("NoRoom"), &json!("r-1"))
        );
        assert!(
            error["message"]
                .as_str()
                .unwrap()
                .contains("the region is full")
        );
    }
}

#[test]
fn a_precondition_that_fails_late_leads_to_a_new_merge() {
    let late = ok(json!({"status": "Failed", "error": {"code": "PreconditionFailed"}}));
    let read = |etag: &str| ok(json!({"tags": {"by": etag}})).header("etag", etag);
    let done = ok(json!({"tags": {"mine": "1"}}));
    let (mock, rig) = scripted([read("one"), started(), late, read("two"), done]);
    rig.apply(&document(STORE, "definition: {tags: {mine: 1}}"))
        .exits(0);
    let second = &sent(&mock, "PUT")[1];
    assert_eq!(
        (second.header("if-match"), &second.json()["tags"]),
        (Some("two"), &json!({"by": "two", "mine": "1"}))
    );
}

#[test]
fn force_async_reports_a_url_that_a_later_document_can_follow() {
    let rig = shop(&[]);
    rig.sandbox().set_conditions(json!({"operation_ms": 300}));
    let yaml = document(
        NSG,
        "definition: {location: westeurope}\nforce_async: true\nregister: web",
    ) + "---\nkind: azure.resource\npath: '{{ web.async_url }}'\nstate: check\nregister: job\nuntil: job.response.status == 'Succeeded'";
    let report = rig.apply_json(&yaml).exits(0).json();
    assert!(report["resources"][0]["async_url"].is_string());
    assert_eq!(report["resources"][1]["response"]["status"], "Succeeded");
}

#[test]
fn a_running_operation_is_waited_for_and_a_failed_one_is_repeated() {
    let (mock, rig) = scripted([in_state("Updating"), in_state("Succeeded")]);
    rig.apply(&store("")).exits(0);
    assert_eq!(methods(&mock), "GET GET");
    let (mock, rig) = scripted([in_state("Failed"), in_state("Succeeded")]);
    rig.apply(&store(""))
        .exits(0)
        .says("provisioningState: Failed");
    assert_eq!(methods(&mock), "GET PUT GET");
}

#[test]
fn a_header_on_a_plain_read_starts_no_polling() {
    let (mock, rig) =
        scripted([in_state("Succeeded").header("azure-asyncoperation", "{origin}/operations/1")]);
    rig.apply(&store("")).exits(0);
    assert_eq!(methods(&mock), "GET");
}

#[test]
fn a_vanished_poll_url_does_not_prove_a_delete() {
    let accepted = Answer::empty(202).header("location", "{origin}/operations/1");
    let (_mock, rig) = scripted([
        in_state("Succeeded"),
        accepted,
        not_found(),
        in_state("Succeeded"),
    ]);
    rig.delete(&store("")).exits(2);
}

#[test]
fn a_refused_first_read_never_means_absent() {
    for answer in [
        refusal(403, "AuthorizationFailed"),
        refusal(500, "InternalServerError"),
        refusal(404, "SubscriptionNotFound"),
        refusal(404, "InvalidResourceType"),
        Answer::text(404, "<html>no such page</html>"),
        Answer::empty(200),
    ] {
        let (mock, rig) = scripted([answer]);
        rig.apply(&store("")).exits(2);
        assert!(sent(&mock, "PUT").is_empty());
    }
}

#[test]
fn a_permanent_refusal_is_sent_once_in_any_of_its_shapes() {
    let detailed = json!({"error": {"code": "Bad", "message": "outer", "details": [{"code": "Inner", "message": "why"}]}});
    for (answer, says) in [
        (refusal(409, "ScopeLocked"), "management lock"),
        (refusal(409, "MissingSubscriptionRegistration"), "/register"),
        (Answer::json(400, detailed), "Inner: why"),
        (
            Answer::json(400, json!({"code": "Bare", "message": "why"})),
            "Bare: why",
        ),
        (
            Answer::json(400, json!({"Code": 400001, "Message": "why"})),
            "400001: why",
        ),
        (
            Answer::json(400, json!({"Message": "only this"})),
            "only this",
        ),
        (Answer::empty(400), "HTTP 400"),
    ] {
        let (mock, rig) = scripted([not_found(), answer]);
        rig.apply(&store("")).exits(2).says(says);
        assert_eq!(methods(&mock), "GET PUT");
    }
}

#[test]
fn a_passing_refusal_is_retried() {
    for answer in [
        refusal(429, "TooManyRequests").header("retry-after-ms", "10"),
        refusal(400, "PrincipalNotFound"),
        refusal(401, "ExpiredAuthenticationToken"),
        refusal(503, "ServiceUnavailable"),
    ] {
        let (mock, rig) = scripted([not_found(), answer, in_state("Succeeded")]);
        rig.apply(&store("")).exits(0);
        assert_eq!(methods(&mock), "GET PUT PUT GET");
    }
}

#[test]
fn an_unguarded_update_is_merged_again_after_another_operation() {
    let tagged = |tags: Value| ok(json!({"tags": tags}));
    let busy = refusal(409, "AnotherOperationInProgress");
    let (mock, rig) = scripted([
        tagged(json!({})),
        busy,
        tagged(json!({"theirs": "1"})),
        tagged(json!({"mine": "1"})),
    ]);
    rig.apply(&document(STORE, "definition: {tags: {mine: 1}}"))
        .exits(0);
    assert_eq!(
        sent(&mock, "PUT")[1].json()["tags"],
        json!({"theirs": "1", "mine": "1"})
    );
}

#[test]
fn an_action_that_may_have_run_is_not_sent_again() {
    let (mock, rig) = scripted([refusal(504, "GatewayTimeout")]);
    let yaml = document(
        &format!("{STORE}/regenerateKey"),
        "state: special-post\ndefinition: {keyName: key1}",
    );
    rig.check(&yaml).exits(0).says("regenerateKey");
    assert_eq!(methods(&mock), "");
    rig.apply(&yaml).exits(2).says("GatewayTimeout");
    assert_eq!(methods(&mock), "POST");
}

#[test]
fn details_shows_the_requests_of_one_document() {
    let (_mock, rig) = scripted([in_state("Succeeded")]);
    rig.apply(&store("")).exits(0).never_says("GET http");
    rig.apply(&store("details: info")).exits(0).says("GET http");
}
