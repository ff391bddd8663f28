//! Failures that pass, and answers that only look like AWS's.

use serde_json::json;

use super::handler::{Handler, event, refusal, schema, text};
use super::recorded::action;
use crate::support::{Answer, Mock, Rig};

#[test]
fn a_create_is_sent_anew_until_its_new_role_can_be_assumed() {
    let mut failures = 0..2;
    let cloud = Handler::with(
        "Lambda::Function",
        schema(json!({}), json!({})),
        |_| {},
        move |request| {
            let message = "The role defined for the function cannot be assumed by Lambda.";
            (action(request) == "CreateResource" && failures.next().is_some())
            .then(|| event(json!({"OperationStatus": "FAILED", "ErrorCode": "InvalidRequest", "StatusMessage": message})))
        },
    );
    cloud
        .rig
        .converge_by(&cloud.file(json!({"Name": "a"})), "create");
    let mut tokens = Vec::from_iter(
        cloud
            .sent("CreateResource")
            .iter()
            .map(|it| it.json()["ClientToken"].clone()),
    );
    tokens.dedup();
    assert_eq!(tokens.len(), 3);
}

#[test]
fn an_outage_of_the_status_call_is_borne() {
    // More than the retries of one request.
    let mut outage = 0..12;
    let cloud = Handler::with(
        "Test::Thing",
        schema(json!({}), json!({})),
        |_| {},
        move |request| match action(request).as_str() {
            "GetResourceRequestStatus" if outage.next().is_some() => {
                Some(Answer::empty(503).header("retry-after-ms", "1"))
            }
            "GetResourceRequestStatus" => Some(event(json!({"OperationStatus": "SUCCESS"}))),
            "DeleteResource" => Some(event(
                json!({"OperationStatus": "IN_PROGRESS", "RequestToken": "t"}),
            )),
            "GetResource" if outage.is_empty() => Some(refusal("ResourceNotFoundException")),
            _ => None,
        },
    )
    .holding("a", json!({"Name": "a"}));
    cloud.rig.delete(&cloud.file(json!({"Name": "a"}))).exits(0);
    assert_eq!(cloud.sent("DeleteResource").len(), 1);
    assert_eq!(cloud.sent("GetResourceRequestStatus").len(), 13);
}

#[test]
fn a_read_that_is_not_plainly_the_resource_is_never_built_on() {
    let described = |fields| Answer::json(200, json!({"ResourceDescription": fields}));
    for (read, answer) in [
        ("GetResource", Answer::empty(202)),
        ("GetResource", Answer::json(200, json!({}))),
        ("GetResource", described(json!({"Identifier": "a"}))),
        (
            "GetResource",
            described(json!({"Identifier": "a", "Properties": "{}"})),
        ),
        (
            "GetResource",
            Answer::json(404, json!({"code": "NotFound"})),
        ),
        ("ListResources", Answer::json(200, json!({}))),
    ] {
        let cloud = Handler::with(
            "Test::Thing",
            schema(json!({"Size": text()}), json!({})),
            |_| {},
            move |request| (action(request) == read).then(|| answer.clone()),
        )
        .holding("a", json!({"Name": "a", "Size": "1"}));
        let file = cloud.file(json!({"Name": "a"})) + "match: {Size: '1'}";
        cloud.rig.apply(&file).exits(2);
        cloud.rig.delete(&file).exits(2);
        assert!(cloud.sent("CreateResource").is_empty() && cloud.sent("UpdateResource").is_empty());
    }
}

#[test]
fn only_s3s_own_404_means_that_a_bucket_is_gone() {
    for (answer, code) in [
        (Answer::empty(404), 2),
        (Answer::text(404, "<html>No route</html>"), 2),
        (
            Answer::json(404, json!({"message": "Not Found"})).header("x-amzn-requestid", "1"),
            2,
        ),
        (Answer::empty(404).header("x-amz-request-id", "1"), 0),
        (
            Answer::text(404, "<Error><Code>NoSuchBucket</Code></Error>"),
            0,
        ),
    ] {
        let mock = Mock::scripted([answer]);
        Rig::with_endpoint(mock.url())
            .delete("kind: aws.s3_bucket\nname: shop-files")
            .exits(code);
    }
}
