//! How actions and their inputs are spelled on the wire.

use serde_json::json;

use super::{actions, get, post};
use crate::support::{Answer, Mock, Rig};

#[test]
fn names_are_sent_as_the_sdks_send_them() {
    let mock = Mock::start(|request| {
        Answer::text(
            200,
            format!("<{}Response/>", request.param("Action").unwrap()),
        )
    });
    let rig = Rig::with_endpoint(mock.url());
    for (action, input, expected) in [
        (
            "rds/describe-db-instances",
            json!({}),
            "Action=DescribeDBInstances",
        ),
        ("iam/list-mfa-devices", json!({}), "Action=ListMFADevices"),
        (
            "ec2/DescribeTransitGateways",
            json!({"TransitGatewayIds": ["t"]}),
            "TransitGatewayIds.1=t",
        ),
        ("ec2/DescribeVpcs", json!({"VpcIds": ["v"]}), "VpcId.1=v"),
        ("ec2/DescribeVpcs", json!({"VpcId": ["v"]}), "VpcId.1=v"),
        (
            "ec2/RunInstances",
            json!({"SecurityGroups": ["web"]}),
            "SecurityGroup.1=web",
        ),
        (
            "ec2/RunInstances",
            json!({"NetworkInterfaces": [{"Groups": ["g"]}]}),
            "NetworkInterface.1.SecurityGroupId.1=g",
        ),
        (
            "ec2/CreateTags",
            json!({"Resources": ["v"]}),
            "ResourceId.1=v",
        ),
        (
            "rds/AddTagsToResource",
            json!({"Tags": [{"Key": "k"}]}),
            "Tags.Tag.1.Key=k",
        ),
        (
            "rds/DescribeDBClusters",
            json!({"Filters": [{"Values": ["v"]}]}),
            "Filters.Filter.1.Values.Value.1=v",
        ),
        (
            "sns/SetSMSAttributes",
            json!({"attributes": {"a": "b"}}),
            "attributes.entry.1.key=a",
        ),
        (
            "sns/Publish",
            json!({"MessageAttributes": {"a": {"DataType": "b"}}}),
            "MessageAttributes.entry.1.Value.DataType=b",
        ),
    ] {
        post(&rig, action, input);
        let body = mock.requests().pop().unwrap().body;
        assert!(body.split('&').any(|pair| pair == expected), "{body}");
    }
}

#[test]
fn buckets_are_listed_in_pages() {
    let rig = Rig::with_conditions(json!({"page_size": 2}));
    for name in ["shop-a", "shop-b", "shop-c"] {
        rig.sandbox().s3("PUT", &format!("/{name}"), "").ok();
    }
    assert_eq!(get(&rig, "aws.s3_bucket").as_array().unwrap().len(), 3);
    let requests = rig.sandbox().take_requests();
    assert_eq!(actions(&requests)[..2], ["ListBuckets"; 2]);
    assert!(requests[0].param("max-buckets").is_some());
}
