//! Cloud Control. The other services are driven by boto3.

use serde_json::{Value, json};

use super::{Client, FOREVER, assert_refused};
use crate::support::{Response, Rig};

const SECRET: &str = "AWS::SecretsManager::Secret";

fn control(rig: &Rig, action: &str, input: Value) -> Response {
    rig.sandbox().signed(
        "cloudcontrolapi",
        &format!("CloudApiService.{action}"),
        &input.to_string(),
    )
}

fn outcome(rig: &Rig, accepted: Response) -> Value {
    let token = &accepted.ok().json()["ProgressEvent"]["RequestToken"];
    control(
        rig,
        "GetResourceRequestStatus",
        json!({"RequestToken": token}),
    )
    .json()["ProgressEvent"]
        .clone()
}

#[test]
fn a_create_shows_only_as_a_request_until_it_ends() {
    let rig = Rig::with_conditions(json!({"operation_ms": FOREVER}));
    let create = |state: &str| {
        control(
            &rig,
            "CreateResource",
            json!({"TypeName": "AWS::SQS::Queue", "DesiredState": state, "ClientToken": "t"}),
        )
    };
    let count = |action, input: Value, list: &str| {
        control(&rig, action, input).json()[list]
            .as_array()
            .unwrap()
            .len()
    };
    let counts = || {
        let running =
            json!({"ResourceRequestStatusFilter": {"OperationStatuses": ["IN_PROGRESS"]}});
        let requests = count(
            "ListResourceRequests",
            running,
            "ResourceRequestStatusSummaries",
        );
        (
            requests,
            count(
                "ListResources",
                json!({"TypeName": "AWS::SQS::Queue"}),
                "ResourceDescriptions",
            ),
        )
    };
    assert_eq!(create("{}").ok().text, create("{}").text);
    assert_refused(
        create(r#"{"QueueName": "other"}"#),
        400,
        "ClientTokenConflictException",
    );
    assert_eq!(counts(), (1, 0));
    rig.sandbox().set_conditions(json!({}));
    assert_eq!(counts(), (0, 1));
}

#[test]
fn a_write_only_value_is_lost_unless_the_patch_adds_it_again() {
    let rig = Rig::with_conditions(json!({"operation_ms": 0}));
    let create = |state: Value| {
        control(
            &rig,
            "CreateResource",
            json!({"TypeName": SECRET, "DesiredState": state.to_string()}),
        )
    };
    assert_refused(create(json!({"Nmae": "db"})), 400, "ValidationException");
    assert_refused(create(json!({"Name": 1})), 400, "ValidationException");
    let id = &outcome(&rig, create(json!({"Name": "db", "SecretString": "first"})))["Identifier"];
    assert_eq!(
        outcome(&rig, create(json!({"Name": "db"})))["ErrorCode"],
        "AlreadyExists"
    );
    let named = json!({"TypeName": SECRET, "Identifier": id});
    assert!(
        !control(&rig, "GetResource", named.clone())
            .ok()
            .text
            .contains("first")
    );

    let update = |op, path| {
        let patch = json!([{"op": op, "path": path, "value": "second"}]).to_string();
        control(
            &rig,
            "UpdateResource",
            json!({"TypeName": SECRET, "Identifier": id, "PatchDocument": patch}),
        )
    };
    let value = || {
        rig.sandbox()
            .aws_json(
                "secretsmanager",
                "secretsmanager.GetSecretValue",
                json!({"SecretId": id}),
            )
            .json()["SecretString"]
            .clone()
    };
    assert_refused(update("replace", "/Name"), 400, "NotUpdatableException");
    assert_refused(
        update("replace", "/SecretString"),
        400,
        "ValidationException",
    );
    update("add", "/SecretString").ok();
    assert_eq!(value(), "second");
    update("add", "/Description").ok();
    assert_eq!(value(), Value::Null);

    let delete = || outcome(&rig, control(&rig, "DeleteResource", named.clone()));
    assert_eq!(
        (&delete()["OperationStatus"], &delete()["ErrorCode"]),
        (&json!("SUCCESS"), &json!("NotFound"))
    );
}

#[test]
fn a_vpc_cannot_be_deleted_while_it_has_a_subnet() {
    const VPC: &str = "AWS::EC2::VPC";
    const SUBNET: &str = "AWS::EC2::Subnet";
    let rig = Rig::with_conditions(json!({"operation_ms": 0}));
    let create = |type_name: &str, state: Value| {
        let input = json!({"TypeName": type_name, "DesiredState": state.to_string()});
        outcome(&rig, control(&rig, "CreateResource", input))["Identifier"].take()
    };
    let delete = |type_name: &str, id: &Value| {
        let input = json!({"TypeName": type_name, "Identifier": id});
        outcome(&rig, control(&rig, "DeleteResource", input))["OperationStatus"].take()
    };
    let vpc = create(VPC, json!({"CidrBlock": "10.1.0.0/16"}));
    let subnet = create(SUBNET, json!({"VpcId": vpc, "CidrBlock": "10.1.1.0/24"}));
    assert_eq!(delete(VPC, &vpc), "FAILED");
    assert_eq!(delete(SUBNET, &subnet), "SUCCESS");
    assert_eq!(delete(VPC, &vpc), "SUCCESS");
}
