//! `aws.resource` against the sandbox.

use serde_json::{Value, json};

use super::{ODD, actions, create_named, exports_cleanly, get, post, quoted, refuses};
use crate::support::{Logged, Rig};

pub(super) fn resource(type_name: &str, keys: &str) -> String {
    format!("kind: aws.resource\ntype: AWS::{type_name}\n{keys}\n")
}

fn log_group(properties: &str) -> String {
    resource(
        "Logs::LogGroup",
        &format!("definition: {{LogGroupName: /shop/web, {properties}}}"),
    )
}

fn vpc(properties: &str) -> String {
    resource(
        "EC2::VPC",
        &format!("match: {{Tags: {{Name: shop}}}}\ndefinition: {{{properties}}}"),
    )
}

fn patch(request: &Logged) -> Value {
    serde_json::from_str(request.json()["PatchDocument"].as_str().unwrap()).unwrap()
}

fn count(rig: &Rig, type_name: &str) -> usize {
    get(rig, type_name).as_array().unwrap().len()
}

#[test]
fn a_log_group_is_created_left_alone_updated_and_deleted() {
    let rig = Rig::with_sandbox();
    let week = log_group("RetentionInDays: 7, Tags: [{Key: team, Value: shop}]");
    rig.check(&week).exits(1).says("RetentionInDays: 7");
    assert!(rig.sandbox().take_writes().is_empty());
    let created = rig.converge_by(&week, "create");
    assert_eq!(created["address"], "AWS::Logs::LogGroup//shop/web");
    assert!(created["response"]["Arn"].is_string());

    rig.sandbox().take_requests();
    rig.apply(&week).exits(0);
    assert_eq!(
        actions(&rig.sandbox().take_requests()),
        ["GetResource"],
        "the schema comes from the disk"
    );

    let updated = rig.converge_by(
        &log_group("RetentionInDays: 30, Tags: {tier: web}"),
        "update",
    );
    let tags = updated["response"]["Tags"].as_array().unwrap();
    assert!(tags.contains(&json!({"Key": "team", "Value": "shop"})) && tags.len() == 2);
    rig.sandbox().take_requests();
    rig.converge_by(&log_group("RetentionInDays: null"), "update");
    assert_eq!(
        patch(&rig.sandbox().take_writes()[0]),
        json!([{"op": "remove", "path": "/RetentionInDays"}])
    );

    rig.delete(&week).exits(0);
    rig.run(&["get", "AWS::Logs::LogGroup//shop/web"])
        .exits(2)
        .says("there is no");
    rig.sandbox().take_requests();
    rig.delete(&week).exits(0);
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn a_vpc_is_found_by_its_tag_through_create_update_replace_and_delete() {
    let rig = Rig::with_conditions(json!({"page_size": 1}));
    let id = |resource: &Value| resource["response"]["VpcId"].clone();
    let first = rig.converge_by(&vpc("CidrBlock: 10.1.0.0/16"), "create");
    let updated = rig.converge_by(
        &vpc("CidrBlock: 10.1.0.0/16, EnableDnsHostnames: true"),
        "update",
    );
    assert_eq!(id(&first), id(&updated));

    let moved = vpc("CidrBlock: 10.2.0.0/16");
    rig.sandbox().take_requests();
    rig.apply(&moved)
        .exits(2)
        .says("main.yaml:4")
        .says("CidrBlock")
        .says("replace: true");
    assert!(rig.sandbox().take_writes().is_empty());
    let replaced = rig.converge_by(&(moved.clone() + "replace: true"), "replace");
    assert_ne!(id(&first), id(&replaced));
    assert_eq!(count(&rig, "AWS::EC2::VPC"), 2, "it and the default VPC");

    rig.delete(&moved).exits(0);
    assert_eq!(count(&rig, "AWS::EC2::VPC"), 1);
}

#[test]
fn documents_that_use_each_others_ids_are_previewed_created_and_deleted_in_order() {
    let rig = Rig::with_sandbox();
    let file = include_str!("../../../definitions/aws/vpc.yaml");
    rig.check(file).exits(1).says("(known after apply)");
    rig.converge_by(file, "create");
    rig.delete(file).exits(0);
    assert_eq!(count(&rig, "AWS::EC2::VPC"), 1);
    rig.delete(file).exits(0);
}

#[test]
fn a_queue_is_found_by_its_own_name_although_aws_chooses_its_identifier() {
    let rig = Rig::with_sandbox();
    let queue = |name, delay| {
        resource(
            "SQS::Queue",
            &format!("definition: {{QueueName: {name}, DelaySeconds: {delay}}}"),
        )
    };
    rig.converge_by(
        &[queue("orders", 1), queue("mail", 1)].join("---\n"),
        "create",
    );
    let updated = rig.converge_by(&queue("orders", 2), "update");
    assert!(updated["address"].as_str().unwrap().ends_with("/orders"));
    assert_eq!(count(&rig, "AWS::SQS::Queue"), 2);
}

#[test]
fn what_could_not_be_found_again_or_is_misspelt_is_refused_before_any_write() {
    let rig = Rig::with_sandbox();
    for (file, words) in [
        (
            resource("EC2::VPC", "definition: {CidrBlock: 10.1.0.0/16}"),
            "could not be found again",
        ),
        (
            resource("Logs::LogGroup", "definition: {RetentionInDays: 7}"),
            "without LogGroupName",
        ),
        (
            resource("EC2::VPC", "identifier: vpc-0123\ndefinition: {}"),
            "AWS chooses the identifier",
        ),
        (
            resource("EC2::VPC", "match: {VpcId: vpc-0123}\ndefinition: {}"),
            "AWS sets VpcId",
        ),
        (
            resource("EC2::VPC", "match: {Ipv4NetmaskLength: 16}\ndefinition: {}"),
            "never returns",
        ),
        (vpc("Tags: {Name: other}"), "another value"),
        (log_group("") + "identifier: /shop/other", "another value"),
        (
            resource("SSM::Parameter", "definition: {Name: p, Type: String}"),
            "needs Value",
        ),
        (
            log_group("RetentionInDay: 7"),
            "did you mean `RetentionInDays`?",
        ),
        (log_group("RetentionInDays: soon"), "must be a whole number"),
        (
            log_group("Tags: [{Key: a, Valeu: b}]"),
            "did you mean `Value`?",
        ),
        (
            resource("Logs::Nothing", "definition: {Name: a}"),
            "TypeNotFoundException",
        ),
        (
            log_group("")
                + "---\n"
                + &resource(
                    "Logs::LogGroup",
                    "match: {LogGroupName: /shop/web}\ndefinition: {}",
                ),
            "same resource",
        ),
    ] {
        let file = resource("SNS::Topic", "definition: {TopicName: fine}") + "---\n" + &file;
        rig.apply(&file).exits(2).says("main.yaml:").says(words);
        assert!(rig.sandbox().take_writes().is_empty(), "{file}");
    }
}

#[test]
fn mistakes_that_need_no_schema_are_found_offline() {
    refuses(
        "kind: aws.resource",
        &[
            ("definition: {}", "`type` is missing"),
            ("type: LogGroup\ndefinition: {}", "not a Cloud Control type"),
            ("type: AWS::A::B", "`definition` is missing"),
            ("type: AWS::A::B\nstate: absent", "which resource"),
            ("type: AWS::A::B\nstate: absent\nidentifier: ''", "is empty"),
            (
                "type: AWS::A::B\nstate: absent\nmatch: {Tags: {Name: ''}}",
                "none of them empty",
            ),
            (
                "type: AWS::A::B\nstate: absent\nmatch: {}",
                "none of them empty",
            ),
            (
                "type: AWS::A::B\nstate: absent\nmatch: {A: b}\nidentifier: c",
                "keep one",
            ),
            ("service: iam\naction: ListUsers", "special-post"),
            (
                "state: special-post\nservice: secretmanager\naction: X",
                "did you mean `secretsmanager`?",
            ),
        ],
    );
}

#[test]
fn several_matches_stop_the_run_and_are_named() {
    let rig = Rig::with_sandbox();
    let ids = [(); 2].map(|()| {
        create_named(
            &rig,
            "CreateVpc",
            ("vpc", "shop"),
            &[("CidrBlock", "10.1.0.0/16")],
        )
        .xml("vpcId")
    });
    rig.apply(&vpc("")).exits(2).says(&ids[0]).says(&ids[1]);
    rig.delete(&vpc("")).exits(2);
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn quoted_numbers_other_letter_cases_and_tag_maps_mean_the_same() {
    let rig = Rig::with_sandbox();
    let loose = "definition: {queue_name: 2024, delayseconds: '5', SqsManagedSseEnabled: 'False', tags: {v: 1.10, n: 7}}";
    rig.converge_by(&resource("SQS::Queue", loose), "create");
    let sent: Value = serde_json::from_str(
        rig.sandbox().take_writes()[0].json()["DesiredState"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    let tags = json!([{"Key": "v", "Value": "1.10"}, {"Key": "n", "Value": "7"}]);
    assert_eq!(
        sent,
        json!({"QueueName": "2024", "DelaySeconds": 5, "SqsManagedSseEnabled": false, "Tags": tags})
    );
    rig.check(&resource("SQS::Queue", &format!("definition: {sent}")))
        .exits(0);
}

#[test]
fn a_write_only_value_is_no_drift_and_goes_with_every_update() {
    let rig = Rig::with_sandbox();
    let secret = |text, value| {
        resource(
            "SecretsManager::Secret",
            &format!("definition: {{Name: db, Description: {text}, SecretString: {value}}}"),
        )
    };
    let stored = || {
        post(
            &rig,
            "secretsmanager/GetSecretValue",
            json!({"SecretId": "db"}),
        )["SecretString"]
            .clone()
    };
    rig.run_on(&secret("one", "marker-4711"), &["apply", "-vv"])
        .exits(0)
        .never_says("marker-4711");
    rig.check(&secret("one", "marker-4711")).exits(0);
    rig.sandbox().take_requests();

    rig.run_on(&secret("two", "marker-4711"), &["apply", "-vv"])
        .exits(0)
        .says("SecretString")
        .never_says("marker-4711");
    let add = |path, value| json!({"op": "add", "path": path, "value": value});
    assert_eq!(
        patch(&rig.sandbox().take_writes()[0]),
        json!([
            add("/Description", "two"),
            add("/SecretString", "marker-4711")
        ])
    );
    assert_eq!(stored(), "marker-4711");

    rig.run_on(&secret("two", "marker-4712"), &["apply", "--force-update"])
        .exits(0);
    assert_eq!(stored(), "marker-4712");
}

#[test]
fn a_write_only_value_that_is_also_create_only_stays_out_of_the_patch() {
    let rig = Rig::with_sandbox();
    rig.converge_by(
        &vpc("CidrBlock: 10.1.0.0/16, Ipv4NetmaskLength: 16"),
        "create",
    );
    rig.converge_by(
        &vpc("CidrBlock: 10.1.0.0/16, Ipv4NetmaskLength: 16, EnableDnsHostnames: true"),
        "update",
    );
}

#[test]
fn state_check_reads_without_writing() {
    let rig = Rig::with_sandbox();
    let read = resource("Logs::LogGroup", "state: check\nidentifier: /shop/web");
    assert_eq!(rig.converge_by(&read, "read")["response"], Value::Null);
    rig.converge_by(&log_group("RetentionInDays: 7"), "create");
    assert_eq!(
        rig.converge_by(&read, "read")["response"]["RetentionInDays"],
        7
    );
    rig.sandbox().take_requests();
    let compare = read + "definition: {RetentionInDays: 14}";
    rig.check(&compare).exits(1).says("RetentionInDays: 14");
    rig.apply(&compare).exits(0);
    assert!(rig.sandbox().take_writes().is_empty());
}

#[test]
fn everything_that_cloud_control_holds_exports_as_it_is() {
    let rig = Rig::with_sandbox();
    let files = [
        (
            "Logs::LogGroup",
            "definition: {LogGroupName: /a/b, RetentionInDays: 7, Tags: {empty: '', text: !unsafe '{{ x }}'}}",
        ),
        (
            "EC2::VPC",
            "match: {Tags: {Name: shop}}\ndefinition: {CidrBlock: 10.1.0.0/16}",
        ),
        (
            "EC2::Subnet",
            "identifier: subnet-0abc\ndefinition: {Tags: {a: b}}",
        ),
        (
            "SSM::Parameter",
            "definition: {Name: /p, Type: String, Value: '007', Tags: {a: '1'}}",
        ),
        (
            "SQS::Queue",
            "definition: {QueueName: q, RedrivePolicy: {maxReceiveCount: 3}}",
        ),
        ("SNS::Topic", "definition: {TopicName: t}"),
        (
            "SecretsManager::Secret",
            "definition: {Name: s, SecretString: marker-4711}",
        ),
        (
            "S3::Bucket",
            "definition: {BucketName: shop-files, VersioningConfiguration: {Status: Enabled}}",
        ),
    ];
    rig.apply(
        &files
            .map(|(type_name, keys)| resource(type_name, keys))
            .join("---\n"),
    )
    .exits(0);
    for (type_name, _) in files {
        let yaml = exports_cleanly(&rig, &format!("AWS::{type_name}"));
        assert!(
            yaml.contains(type_name) && !yaml.contains("Arn:") && !yaml.contains("marker"),
            "{yaml}"
        );
    }
    assert!(exports_cleanly(&rig, "AWS::EC2::VPC/vpc-0abc").contains("identifier: vpc-0abc"));
}

#[test]
fn odd_text_in_a_name_a_match_and_a_map_key_stays_text() {
    let rig = Rig::with_sandbox();
    let odd = quoted(ODD);
    let parameter = |value| {
        resource(
            "SSM::Parameter",
            &format!(
                "definition: {{Name: {odd}, Type: String, Value: v, Tags: {{{odd}: {value}}}}}"
            ),
        )
    };
    rig.converge_by(&parameter("a"), "create");
    rig.converge_by(&parameter("b"), "update");
    assert_eq!(
        get(&rig, &format!("AWS::SSM::Parameter/{ODD}"))["Tags"],
        json!({ODD: "b"})
    );

    let named = |name: &str| {
        resource(
            "EC2::VPC",
            &format!("match: {{Tags: {{Name: {name}}}}}\ndefinition: {{CidrBlock: 10.1.0.0/16}}"),
        )
    };
    rig.converge_by(&named(&odd), "create");
    rig.delete(&named("'*'")).exits(0);
    rig.check(&named(&odd)).exits(0);
}

#[test]
fn a_stored_schema_that_lacks_a_property_is_fetched_again() {
    let rig = Rig::with_sandbox();
    rig.check(&log_group("")).exits(1);
    let stored = std::fs::read_dir(rig.home().join(".cache/cloudbare/aws"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let older = std::fs::read_to_string(&stored)
        .unwrap()
        .replace("RetentionInDays", "Unrelated");
    std::fs::write(&stored, older).unwrap();
    rig.sandbox().take_requests();
    let files = ["a", "b"].map(|name| {
        resource(
            "Logs::LogGroup",
            &format!("definition: {{LogGroupName: {name}, RetentionInDays: 7}}"),
        )
    });
    rig.check(&files.join("---\n")).exits(1);
    let requests = rig.sandbox().take_requests();
    assert_eq!(
        actions(&requests)
            .iter()
            .filter(|action| **action == "DescribeType")
            .count(),
        1
    );
}
