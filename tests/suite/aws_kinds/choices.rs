//! What an update must leave out: other branches of a choice, copies that reads add, and create-only values.

use serde_json::{Value, json};

use super::exports_cleanly;
use super::handler::{Handler, list, map, schema, text};

fn web_acl(live: Value) -> Handler {
    let (option, open) = (map(json!({"Code": text()})), json!({"type": "object"}));
    let search = map(json!({"SearchString": text(), "SearchStringBase64": text()}));
    let rule = map(json!({
        "Name": text(),
        "OverrideAction": map(json!({"Count": open, "None": open})),
        "Statement": map(json!({"ByteMatchStatement": search, "GeoMatchStatement": option})),
    }));
    let properties = json!({"Description": text(), "DefaultAction": map(json!({"Allow": option, "Block": option})), "Rules": list(rule)});
    Handler::new("WAFv2::WebACL", schema(properties, json!({}))).holding("a", live)
}

fn with_rule(key: &str, value: Value) -> Value {
    json!({"Name": "a", "Rules": [{"Name": "r", key: value}]})
}

#[test]
fn writing_one_branch_drops_the_other() {
    let default = |branch: &str| json!({"Name": "a", "DefaultAction": {branch: {}}});
    let overriding = |branch: &str| with_rule("OverrideAction", json!({branch: {}}));
    for (live, written) in [
        (default("Allow"), default("Block")),
        (overriding("Count"), overriding("None")),
    ] {
        let cloud = web_acl(live);
        cloud
            .rig
            .converge_by(&cloud.file(written.clone()), "update");
        assert_eq!(cloud.stored(), [written]);
    }
}

#[test]
fn a_one_of_is_a_choice_but_a_write_only_field_chooses_nothing() {
    let mut source = map(json!({"Url": text(), "Bucket": text(), "Token": text(), "Note": text()}));
    source["oneOf"] =
        json!([{"required": ["Url"]}, {"required": ["Bucket"]}, {"required": ["Token"]}]);
    let keywords = json!({"writeOnlyProperties": ["/properties/Source/Token"]});
    let with = |source| json!({"Name": "a", "Source": source});
    let cloud = Handler::new("Test::Feed", schema(json!({"Source": source}), keywords))
        .holding("a", with(json!({"Url": "u", "Note": "n"})));
    cloud
        .rig
        .converge(&cloud.file(with(json!({"Bucket": "b"}))));
    assert_eq!(cloud.stored(), [with(json!({"Bucket": "b", "Note": "n"}))]);
    cloud
        .rig
        .converge(&cloud.file(with(json!({"Token": "marker-4711", "Note": "m"}))));
    assert_eq!(cloud.stored()[0]["Source"]["Bucket"], "b");
}

#[test]
fn an_update_and_an_export_hold_one_of_two_twins() {
    let searching = |fields| with_rule("Statement", json!({"ByteMatchStatement": fields}));
    let live = searching(json!({"SearchString": "/admin", "SearchStringBase64": "L2FkbWlu"}));
    let cloud = web_acl(live.clone());
    assert!(!exports_cleanly(&cloud.rig, "AWS::WAFv2::WebACL/a").contains("Base64"));
    for (written, kept) in [
        (
            json!({"Name": "a", "Description": "new"}),
            json!({"SearchString": "/admin"}),
        ),
        (
            searching(json!({"SearchString": "/root"})),
            json!({"SearchString": "/root"}),
        ),
        (
            searching(json!({"SearchStringBase64": "/w=="})),
            json!({"SearchStringBase64": "/w=="}),
        ),
    ] {
        let cloud = web_acl(live.clone());
        cloud.rig.converge_by(&cloud.file(written), "update");
        assert_eq!(cloud.stored()[0]["Rules"], searching(kept)["Rules"]);
    }
}

#[test]
fn a_new_target_group_drops_the_copy_of_the_old_one_and_nothing_else_does() {
    let copy = map(json!({"TargetGroups": list(map(json!({"TargetGroupArn": text()})))}));
    let action = map(json!({"Order": text(), "TargetGroupArn": text(), "ForwardConfig": copy}));
    let with = |action| json!({"Name": "a", "DefaultActions": [action]});
    let live = json!({"Order": "1", "TargetGroupArn": "blue", "ForwardConfig": {"TargetGroups": [{"TargetGroupArn": "blue"}]}});
    let cloud = Handler::new(
        "ElasticLoadBalancingV2::Listener",
        schema(json!({"DefaultActions": list(action)}), json!({})),
    )
    .holding("a", with(live));
    cloud
        .rig
        .converge(&cloud.file(with(json!({"Order": "2", "TargetGroupArn": "blue"}))));
    assert!(cloud.last_patch().to_string().contains("ForwardConfig"));
    let moved = with(json!({"Order": "2", "TargetGroupArn": "green"}));
    cloud.rig.converge(&cloud.file(moved.clone()));
    assert_eq!(cloud.stored(), [moved]);
}

#[test]
fn a_create_only_value_inside_a_write_only_one_stays_out_of_the_patch() {
    let kafka = |required| {
        let mut kafka = map(json!({"TopicName": text(), "BatchSize": text()}));
        kafka["required"] = required;
        kafka
    };
    for (required, sent) in [
        (
            json!([]),
            json!({"Filter": "f", "Kafka": {"BatchSize": "5"}}),
        ),
        (json!(["TopicName"]), json!({"Filter": "f"})),
    ] {
        let properties = json!({"Description": text(), "Source": map(json!({"Filter": text(), "Kafka": kafka(required)}))});
        let keywords = json!({"writeOnlyProperties": ["/properties/Source"], "createOnlyProperties": ["/properties/Source/Kafka/TopicName"]});
        let cloud = Handler::new("Pipes::Pipe", schema(properties, keywords))
            .holding("a", json!({"Name": "a"}));
        let source = json!({"Filter": "f", "Kafka": {"TopicName": "t", "BatchSize": "5"}});
        let file = cloud.file(json!({"Name": "a", "Description": "new", "Source": source}));
        cloud
            .rig
            .apply(&file)
            .exits(0)
            .says("only in a create: Source.Kafka");
        assert_eq!(cloud.last_patch()[1]["value"], sent);
    }
}

#[test]
fn rules_whose_ids_aws_invents_converge_and_can_be_edited() {
    let rule = map(json!({"Id": text(), "Prefix": text(), "Days": text()}));
    let invent = |bucket: &mut Value| {
        for rule in bucket["Rules"].as_array_mut().unwrap() {
            rule.as_object_mut()
                .unwrap()
                .entry("Id")
                .or_insert(fastrand::u64(..).to_string().into());
        }
    };
    let cloud = Handler::with(
        "S3::Bucket",
        schema(json!({"Rules": list(rule)}), json!({})),
        invent,
        |_| None,
    );
    let file = |days| {
        cloud.file(json!({"Name": "a", "Rules": [{"Prefix": "tmp/", "Days": "1"}, {"Prefix": "log/", "Days": days}]}))
    };
    cloud.rig.converge_by(&file("30"), "create");
    let mut expected = cloud.stored();
    cloud.rig.converge_by(&file("90"), "update");
    expected[0]["Rules"][1]["Days"] = "90".into();
    assert_eq!(cloud.stored(), expected);
}

#[test]
fn what_is_written_to_no_effect_gets_a_warning() {
    let properties = json!({"State": text(), "Network": map(json!({"Subnet": text()}))});
    let cloud = Handler::new(
        "Test::Job",
        schema(
            properties,
            json!({"readOnlyProperties": ["/properties/State"]}),
        ),
    )
    .holding(
        "a",
        json!({"Name": "a", "State": "RUNNING", "Network": {"Subnet": "s"}}),
    );
    let file = cloud.file(json!({"Name": "a", "State": "STOPPED", "Network": {}}));
    cloud
        .rig
        .check(&file)
        .exits(0)
        .says("State is read-only")
        .says("keeps the live Subnet");
}
