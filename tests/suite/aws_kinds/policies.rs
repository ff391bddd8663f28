//! An IAM policy document is one value, compared by what it means.

use serde_json::{Value, json};

use super::handler::{Handler, list, map, schema, text};

fn holding(type_name: &'static str, live: Value) -> Handler {
    let document = json!({"type": ["object", "string"]});
    let inline = list(map(
        json!({"PolicyName": text(), "PolicyDocument": document}),
    ));
    let properties = json!({"Policy": document, "Text": text(), "Policies": inline, "Statement": {"type": "object"}});
    Handler::new(type_name, schema(properties, json!({}))).holding("a", live)
}

fn with(statements: Value) -> Value {
    json!({"Name": "a", "Policy": {"Version": "2012-10-17", "Statement": statements}})
}

fn trust(principal: Value) -> Value {
    json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal})
}

fn deny() -> Value {
    json!({"Effect": "Deny", "Action": "s3:DeleteObject", "Resource": "*", "Principal": "*"})
}

#[test]
fn nothing_of_the_live_policy_is_overlooked_or_inherited() {
    let condition = json!({"Bool": {"aws:SecureTransport": "false"}});
    let (mut weakened, mut allow) = (deny(), deny());
    weakened["Condition"] = condition.clone();
    (allow["Effect"], allow["Sid"], allow["Condition"]) = ("Allow".into(), "Old".into(), condition);
    for (live, written) in [
        (
            trust(json!({"Service": "ecs.amazonaws.com", "AWS": "*"})),
            trust(json!({"Service": "ecs.amazonaws.com"})),
        ),
        (weakened, deny()),
        (allow, deny()),
    ] {
        let (cloud, written) = (
            holding("S3::BucketPolicy", with(json!([live]))),
            with(json!([written])),
        );
        cloud.rig.check(&cloud.file(written.clone())).exits(1);
        cloud
            .rig
            .converge_by(&cloud.file(written.clone()), "update");
        assert_eq!(cloud.stored(), [written]);
    }
}

#[test]
fn a_property_that_holds_one_statement_is_one_value_too() {
    let with = |principal| json!({"Name": "a", "Statement": trust(principal)});
    let cloud = holding(
        "Events::EventBusPolicy",
        with(json!({"Service": "x", "AWS": "*"})),
    );
    cloud
        .rig
        .converge_by(&cloud.file(with(json!({"Service": "x"}))), "update");
    assert_eq!(cloud.stored(), [with(json!({"Service": "x"}))]);
}

#[test]
fn another_spelling_of_a_policy_is_no_change() {
    let cloud = holding("IAM::Role", with(json!([trust(json!({"Service": "x"}))])));
    cloud
        .rig
        .assert_settled(&cloud.file(with(trust(json!({"Service": ["x"]})))));

    let as_text = |account| json!({"Name": "a", "Text": json!({"Statement": [trust(json!({"AWS": account}))]}).to_string()});
    let cloud = holding(
        "Logs::ResourcePolicy",
        as_text("arn:aws:iam::210987654321:root"),
    );
    cloud
        .rig
        .assert_settled(&cloud.file(as_text("210987654321")));
    cloud
        .rig
        .check(&cloud.file(as_text("210987654322")))
        .exits(1);
}

#[test]
fn access_that_stays_is_said() {
    let inline = |name| json!({"PolicyName": name, "PolicyDocument": {"Statement": [deny()]}});
    let cloud = holding(
        "IAM::Role",
        json!({"Name": "a", "Policies": [inline("ours"), inline("theirs")]}),
    );
    let file = cloud.file(json!({"Name": "a", "Policies": [inline("ours")]}));
    cloud
        .rig
        .check(&file)
        .exits(0)
        .says("Policies keeps 1 live item");
}

#[test]
fn a_key_for_its_statements_still_shares_a_policy_with_others() {
    let named = |name: &str| {
        let mut statement = deny();
        statement["Sid"] = name.into();
        statement
    };
    let cloud = holding("S3::BucketPolicy", with(json!([named("Theirs")])));
    let file = cloud.file(with(json!([named("Ours")]))) + "lists: {Policy.Statement: {key: Sid}}";
    cloud.rig.converge(&file).says("the access stays");
    assert_eq!(
        cloud.stored(),
        [with(json!([named("Theirs"), named("Ours")]))]
    );
}
