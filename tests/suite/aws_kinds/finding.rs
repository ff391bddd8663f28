//! Finding a resource whose name is respelled, whose identifier is partial, or whose neighbours cannot be read.

use serde_json::{Value, json};

use super::cloud_control::resource;
use super::exports_cleanly;
use super::handler::{Handler, event, refusal, schema, text};
use super::recorded::action;

fn found_by_name(transforms: Value) -> Value {
    let keywords = json!({
        "primaryIdentifier": ["/properties/Id"], "readOnlyProperties": ["/properties/Id"],
        "createOnlyProperties": ["/properties/Name"], "propertyTransform": transforms,
    });
    schema(json!({"Id": text(), "Description": text()}), keywords)
}

#[test]
fn a_zone_whose_name_gains_a_dot_is_made_once_and_deleted() {
    let schema = found_by_name(json!({"/properties/Name": r#"Name $OR $join([Name, "."])"#}));
    let dot =
        |zone: &mut Value| zone["Name"] = format!("{}.", zone["Name"].as_str().unwrap()).into();
    let cloud = Handler::with("Route53::HostedZone", schema, dot, |_| None);
    let file = cloud.file(json!({"Name": "shop.test"}));
    cloud.rig.converge_by(&file, "create");
    assert_eq!(cloud.stored().len(), 1);
    cloud.rig.delete(&file).exits(0);
    assert!(cloud.stored().is_empty());
}

#[test]
fn an_alike_name_is_neither_made_again_nor_taken_over() {
    let cloud = Handler::new("Test::Thing", found_by_name(json!({})))
        .holding("old", json!({"Name": "web1"}));
    let file = cloud.file(json!({"Name": "Web1", "Description": "new"}));
    cloud
        .rig
        .apply(&file)
        .exits(2)
        .says("old has it in another spelling");
    cloud.rig.delete(&file).exits(0).says("is left alone");
    assert_eq!(cloud.stored(), [json!({"Name": "web1"})]);
    cloud
        .rig
        .converge_by(&cloud.file(json!({"Name": "web-1"})), "create");
}

#[test]
fn a_simple_record_is_told_from_a_weighted_one() {
    let pointers =
        |names: &[&str]| Value::from_iter(names.iter().map(|it| format!("/properties/{it}")));
    let parents =
        json!({"oneOf": [{"required": ["HostedZoneId"]}, {"required": ["HostedZoneName"]}]});
    let keywords = json!({
        "primaryIdentifier": pointers(&["Name", "HostedZoneId", "Type", "SetIdentifier"]),
        "createOnlyProperties": pointers(&["HostedZoneId", "HostedZoneName"]),
        "writeOnlyProperties": pointers(&["HostedZoneName"]),
        "required": ["Name", "Type"],
        "handlers": {"update": {}, "list": {"handlerSchema": parents}},
    });
    let weighted = json!({"Name": "www.shop.test", "HostedZoneId": "Z1", "Type": "A", "SetIdentifier": "blue"});
    for (key, zone) in [("HostedZoneId", "Z1"), ("HostedZoneName", "shop.test.")] {
        let schema = schema(json!({"TTL": text()}), keywords.clone());
        let cloud = Handler::with(
            "Route53::RecordSet",
            schema,
            |record| record["HostedZoneId"] = "Z1".into(),
            |_| None,
        )
        .holding("weighted", weighted.clone());
        let file =
            |ttl| cloud.file(json!({"Name": "www.shop.test", key: zone, "Type": "A", "TTL": ttl}));
        cloud.rig.converge_by(&file("60"), "create");
        cloud.rig.converge_by(&file("300"), "update");
        exports_cleanly(&cloud.rig, "AWS::Route53::RecordSet/id-1");
        cloud.rig.delete(&file("300")).exits(0);
        assert_eq!(cloud.stored(), std::slice::from_ref(&weighted));
    }
}

#[test]
fn a_resource_that_cannot_be_read_stops_a_create_but_not_a_match() {
    let cloud = Handler::with(
        "KMS::Key",
        found_by_name(json!({})),
        |_| {},
        |request| {
            (request.json()["Identifier"] == "locked").then(|| refusal("AccessDeniedException"))
        },
    )
    .holding("locked", json!({"Description": "theirs"}))
    .holding("ours", json!({"Description": "backups"}));
    let file = |text| {
        resource(
            "KMS::Key",
            &format!("match: {{Description: {text}}}\ndefinition: {{}}"),
        )
    };
    cloud
        .rig
        .apply(&file("backups"))
        .exits(0)
        .says("locked cannot be read");
    cloud
        .rig
        .apply(&file("logs"))
        .exits(2)
        .says("locked cannot be read");
    cloud.rig.delete(&file("logs")).exits(2);
    assert_eq!(cloud.stored().len(), 2);
}

#[test]
fn an_alike_neighbour_does_not_stop_a_replacement_half_way() {
    let mut schema = found_by_name(json!({}));
    schema["createOnlyProperties"] = json!(["/properties/Name", "/properties/Description"]);
    // A create that has to be sent again is what makes the run search after its delete.
    let mut throttled = Some(event(
        json!({"OperationStatus": "FAILED", "ErrorCode": "Throttling"}),
    ));
    let cloud = Handler::with(
        "Test::Thing",
        schema,
        |_| {},
        move |request| throttled.take_if(|_| action(request) == "CreateResource"),
    )
    .holding("other", json!({"Name": "web"}))
    .holding("ours", json!({"Name": "Web", "Description": "old"}));
    let new = json!({"Name": "Web", "Description": "new"});
    cloud
        .rig
        .converge_by(&(cloud.file(new.clone()) + "replace: true"), "replace");
    assert_eq!(cloud.stored(), [new, json!({"Name": "web"})]);
}
