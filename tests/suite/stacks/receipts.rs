//! Values that the cloud does not return as they were written.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{GROUP, STACK, rig, stack};
use crate::support::{Answer, Mock, Rig};

/// A resource whose reads go through `answer`, and the properties that were last sent to it.
fn cloud(answer: fn(&mut Value)) -> (Mock, Arc<Mutex<Value>>) {
    let stored = Arc::new(Mutex::new(Value::Null));
    let shared = stored.clone();
    let mock = Mock::start(move |request| {
        let mut stored = shared.lock().unwrap();
        if request.method == "PUT" {
            *stored = request.json()["properties"].clone();
        }
        if stored.is_null() {
            return Answer::json(
                404,
                json!({"error": {"code": "ResourceNotFound", "message": "none"}}),
            );
        }
        let mut properties = stored.clone();
        answer(&mut properties);
        Answer::json(200, json!({"name": "one", "properties": properties}))
    });
    (mock, stored)
}

fn thing(properties: &str) -> String {
    format!(
        "{STACK}- {{group: shop, path: /providers/Example.Things/things/one, api_version: 2020-01-01, definition: {{properties: {{{properties}}}}}}}\n"
    )
}

#[test]
fn a_field_that_is_never_returned_or_is_respelled_is_no_diff_until_either_side_changes() {
    let (mock, stored) = cloud(|properties| {
        properties.as_object_mut().unwrap().shift_remove("seed");
        properties["label"] = properties["label"].as_str().unwrap().to_uppercase().into();
    });
    let rig = Rig::with_endpoint(mock.url());
    let written = thing("seed: one, label: my-label, size: 1");
    rig.apply_json(&written)
        .exits(0)
        .says("receipt")
        .never_says("did not stick");
    rig.check(&written).exits(0);
    rig.check(written.strip_prefix(STACK).unwrap()).exits(1);
    rig.check(&written.replace("seed: one", "seed: two"))
        .exits(1)
        .says("+  seed: two");
    rig.check(&written.replace("my-label", "My-Label")).exits(1);

    rig.apply(&written.replace("size: 1", "size: 2")).exits(0);
    assert_eq!(stored.lock().unwrap()["seed"], "one");
    stored.lock().unwrap()["label"] = "my_label".into();
    rig.check(&written.replace("size: 1", "size: 2"))
        .exits(1)
        .says("MY_LABEL");
}

#[test]
fn a_parameter_that_comes_back_without_its_value_gets_a_receipt_and_a_missing_entry_none() {
    let (mock, _) = cloud(|properties| {
        properties["parameters"] = json!({"login": {"type": "SecureString"}});
        properties["metadata"] = json!({"other": "x"});
    });
    let rig = Rig::with_endpoint(mock.url());
    let written = thing("parameters: {login: {value: one}}");
    rig.converge(&written);
    rig.check(&written.replace("value: one", "value: two"))
        .exits(1);
    let ignored = thing("metadata: {team: web}");
    rig.apply(&ignored).exits(0).says("did not stick");
    rig.check(&ignored).exits(1);
}

#[test]
fn a_value_that_the_cloud_overruled_stays_drift() {
    let (mock, _) = cloud(|properties| properties["size"] = 5.into());
    let rig = Rig::with_endpoint(mock.url());
    rig.apply(&thing("size: 1")).exits(0).says("did not stick");
    rig.check(&thing("size: 1")).exits(1);
}

#[test]
fn a_changed_password_is_pushed_and_an_unchanged_one_is_not() {
    let (mock, stored) = cloud(|properties| {
        _ = properties
            .as_object_mut()
            .unwrap()
            .shift_remove("adminPassword")
    });
    let rig = Rig::with_endpoint(mock.url());
    let [first, second] =
        ["MARKER-first", "MARKER-second"].map(|it| thing(&format!("size: 1, adminPassword: {it}")));
    rig.converge(&first);
    rig.check(&first).exits(0).never_says("not compared");
    rig.check(&second)
        .exits(1)
        .says("+properties.adminPassword: (secret, changed)")
        .never_says("MARKER");
    rig.converge(&second);
    assert_eq!(stored.lock().unwrap()["adminPassword"], "MARKER-second");
    let record = rig.read(super::RECORD);
    assert!(
        record.contains("argon2id:") && !record.contains("MARKER"),
        "{record}"
    );

    // A resource that joins the stack may hold another password, so none is claimed to have been compared.
    std::fs::remove_file(rig.path(super::RECORD)).unwrap();
    rig.apply(&first)
        .exits(0)
        .says("No changes")
        .says("not compared");
    rig.check(&first).exits(0).says("not compared");
    rig.check(&second).exits(1);
}

#[test]
fn a_rotated_key_reaches_the_secret_that_holds_it() {
    let rig = rig();
    let bus = "/providers/Microsoft.ServiceBus/namespaces/bus";
    let rule = format!("{bus}/authorizationRules/RootManageSharedAccessKey");
    let files = stack(&format!(
        "{GROUP}- {{group: shop, path: {bus}, definition: {{location: westeurope}}}}\n\
         - {{group: shop, path: {rule}/listKeys, state: special-post, register: keys}}\n\
         - {{group: shop, path: /providers/Example.Things/things/vault, api_version: 2020-01-01, write_only: properties.value, \
             definition: {{location: westeurope, properties: {{value: '{{{{ keys.response.primaryKey }}}}'}}}}}}\n"
    ));
    rig.converge(&files);
    let rotate = format!("/resourceGroups/shop{rule}/regenerateKeys");
    let key = rig
        .sandbox()
        .azure("POST", &rotate, json!({"keyType": "PrimaryKey"}))
        .ok()
        .json()["primaryKey"]
        .clone();
    rig.check(&files).exits(1).says("(secret, changed)");
    rig.converge(&files);
    let vault = rig.sandbox().azure(
        "GET",
        "/resourceGroups/shop/providers/Example.Things/things/vault",
        Value::Null,
    );
    assert_eq!(vault.json()["properties"]["value"], key);
}
