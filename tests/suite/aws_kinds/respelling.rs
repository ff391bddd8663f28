//! Values that read back otherwise than they were written.

use serde_json::{Value, json};

use super::handler::{Handler, list, map, refusal, schema, text};
use super::recorded::action;

fn fixed(field: &str, shape: Value, live: Value) -> Handler {
    let keywords = json!({"createOnlyProperties": [format!("/properties/{field}")]});
    Handler::new("Test::Thing", schema(json!({field: shape}), keywords))
        .holding("a", json!({"Name": "a", field: live}))
}

#[test]
fn an_equal_value_is_no_change_and_another_still_is() {
    let column = |name| json!({"AttributeName": name});
    let columns = list(map(json!({"AttributeName": text()})));
    for (field, shape, live, equal, other) in [
        (
            "Type",
            text(),
            json!("MANAGED"),
            json!("managed"),
            json!("unmanaged"),
        ),
        (
            "Mode",
            json!({"enum": ["fast", "slow"]}),
            json!("FAST"),
            json!("Fast"),
            json!("slow"),
        ),
        (
            "Principal",
            text(),
            json!("arn:aws:iam::210987654321:root"),
            json!("210987654321"),
            json!("210987654322"),
        ),
        (
            "DNSName",
            text(),
            json!("lb.example.test."),
            json!("lb.example.test"),
            json!("example.test"),
        ),
        (
            "Role",
            text(),
            json!("loader"),
            json!("arn:aws:iam::1:role/loader"),
            json!("arn:aws:iam::1:role/unloader"),
        ),
        (
            "KafkaBootstrapServers",
            list(text()),
            json!(["b:1", "a:1"]),
            json!(["a:1", "b:1"]),
            json!(["a:1"]),
        ),
        (
            "AttributeDefinitions",
            columns,
            json!([column("a"), column("z")]),
            json!([column("z"), column("a")]),
            json!([column("z")]),
        ),
        (
            "Rules",
            text(),
            json!("[ {\"a\" : 1.0} ]"),
            json!("[{\"a\":1}]"),
            json!("[{\"a\":2}]"),
        ),
        (
            "PublicKeyMaterial",
            text(),
            json!("ssh-rsa AAAA pair\n"),
            json!("ssh-rsa AAAA me"),
            json!("ssh-rsa AAAB me"),
        ),
        (
            "Size",
            json!({"type": "integer", "default": 8}),
            Value::Null,
            json!(8),
            json!(9),
        ),
    ] {
        let cloud = fixed(field, shape, live);
        let file = |value| cloud.file(json!({"Name": "a", field: value})) + "replace: true";
        cloud
            .rig
            .check(&file(equal))
            .exits(0)
            .never_says("spelling");
        cloud.rig.check(&file(other)).exits(1);
    }
}

#[test]
fn an_alike_value_that_cannot_change_is_replaced_only_on_demand() {
    for (field, shape, live, written) in [
        ("Family", text(), json!("postgres16"), json!("Postgres16")),
        ("Hosts", list(text()), json!(["b", "a"]), json!(["a", "b"])),
        ("PlatformVersion", text(), json!("2.1.0"), json!("LATEST")),
    ] {
        let cloud = fixed(field, shape, live);
        let file = cloud.file(json!({"Name": "a", field: written}));
        cloud.rig.check(&file).exits(0).says("stays as it is");
        let file = file + "replace: true";
        cloud.rig.assert_settled(&file);
        assert!(cloud.sent("DeleteResource").is_empty());
        cloud
            .rig
            .run_on(&file, &["apply", "--force-update"])
            .exits(0);
        assert_eq!(cloud.sent("DeleteResource").len(), 1);
    }
}

#[test]
fn a_refused_update_of_an_alike_value_is_no_reason_to_replace() {
    for (size, keys) in [("1", "replace: true"), ("2", "replace: true"), ("2", "")] {
        let schema = schema(json!({"Engine": text(), "Size": text()}), json!({}));
        let cloud = Handler::with(
            "Test::Thing",
            schema,
            |_| {},
            |request| {
                (action(request) == "UpdateResource" && request.body.contains("Engine"))
                    .then(|| refusal("NotUpdatableException"))
            },
        )
        .holding("a", json!({"Name": "a", "Engine": "redis", "Size": "1"}));
        let file = cloud.file(json!({"Name": "a", "Engine": "Redis", "Size": size})) + keys;
        cloud.rig.apply(&file).exits(0).says("stays as it is");
        assert!(cloud.sent("DeleteResource").is_empty());
        assert_eq!(
            cloud.stored(),
            [json!({"Name": "a", "Engine": "redis", "Size": size})]
        );
    }
}

#[test]
fn a_default_does_not_stand_for_a_feature_that_the_read_lacks() {
    let logging = map(json!({"Level": {"default": "INFO"}}));
    let properties = json!({"Logging": logging, "Enabled": {"default": true}});
    let cloud = Handler::new("Test::Thing", schema(properties, json!({})))
        .holding("a", json!({"Name": "a"}));
    for (field, value) in [
        ("Logging", json!({"Level": "INFO"})),
        ("Enabled", json!(true)),
    ] {
        cloud
            .rig
            .check(&cloud.file(json!({"Name": "a", field: value})))
            .exits(1);
    }
}
