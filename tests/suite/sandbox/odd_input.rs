//! Users' own definitions reach the sandbox, so a value of the wrong type must get an answer, never a panic.

use serde_json::{Value, json};

use super::{COMPUTE, id, with_group};

/// A JSON pointer to every value inside.
fn pointers(value: &Value, own: &str) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), value))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        _ => Vec::new(),
    };
    let below = inner
        .into_iter()
        .flat_map(|(key, value)| pointers(value, &format!("{own}/{key}")));
    below.chain([own.to_owned()]).collect()
}

#[test]
fn a_value_of_the_wrong_type_is_taken_or_refused() {
    let rig = with_group(json!({}));
    let azure = |rest: &str, properties| {
        let body = json!({"location": "westeurope", "tags": {"a": "b"}, "identity": {"type": "SystemAssigned"}, "properties": properties});
        ("PUT", format!("{}?api-version=2024-05-01", id(rest)), body)
    };
    let rule = json!({
        "priority": 100, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
        "destinationPortRanges": ["22"], "sourceAddressPrefixes": ["10.0.0.0/8"], "destinationAddressPrefix": "*",
    });
    let requests = [
        azure(
            "Network/networkSecurityGroups/a",
            json!({"securityRules": [{"name": "a", "properties": rule}]}),
        ),
        azure(
            "Network/virtualNetworks/a",
            json!({"subnets": [{"name": "a", "properties": {"addressPrefix": "10.0.0.0/24"}}]}),
        ),
        azure(
            "ContainerService/managedClusters/a",
            json!({"agentPoolProfiles": [{"name": "a"}]}),
        ),
        (
            "PATCH",
            format!("{COMPUTE}/global/firewalls/default-allow-ssh"),
            json!({
                "allowed": [{"IPProtocol": "tcp", "ports": ["22"]}], "sourceRanges": ["10.0.0.0/8"], "priority": 1, "logConfig": {"enable": true},
            }),
        ),
        (
            "PATCH",
            "/v1/projects/sandbox/topics/orders".to_owned(),
            json!({
                "topic": {"labels": {"a": "b"}, "messageRetentionDuration": "600s"}, "updateMask": "labels.a,messageRetentionDuration",
            }),
        ),
    ];
    rig.sandbox()
        .gcp("PUT", "/v1/projects/sandbox/topics/orders", json!({}))
        .ok();
    for (method, path, good) in requests {
        rig.sandbox().gcp(method, &path, good.clone()).ok();
        for pointer in pointers(&good, "") {
            for odd in [
                json!(null),
                json!(u64::MAX),
                json!("é-"),
                json!([[]]),
                json!({"name": 1}),
            ] {
                let mut body = good.clone();
                *body.pointer_mut(&pointer).unwrap() = odd;
                let answer = rig.sandbox().gcp(method, &path, body.clone());
                assert!(answer.status < 500, "{path} {body}: {}", answer.text);
            }
        }
    }
}
