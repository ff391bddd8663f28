//! Every kind of document and every cloud. A new kind is one line here.

use futures::FutureExt;

use crate::engine::{Catalog, cloud, kind};
use crate::load::Node;
use crate::{aws, azure, gcp};

pub(crate) static CATALOG: Catalog = Catalog {
    kinds: &[
        // Azure
        kind::<azure::Resource>(),
        // Google Cloud
        // AWS
    ],
    expanders: &[],
    clouds: &[cloud::<azure::Azure>()],
    implied_kind: |document| {
        document
            .get("group")
            .or(document.get("path"))
            .map(|_| "azure.resource")
            .filter(|_| document.get("name").is_none())
    },
    is_address_key,
    variables: &[("subscription_id", |clients| {
        async { clients.get::<azure::Azure>().subscription(None).await }.boxed()
    })],
};

const ADDRESS_KEYS: [&str; 20] = [
    "name",
    "path",
    "api",
    "api_version",
    "group",
    "resource_group",
    "subscription_id",
    "project",
    "network",
    "policy",
    "region",
    "profile",
    "account",
    "vpc_id",
    "group_id",
    "type",
    "identifier",
    "match",
    "targets",
    "kind",
];

fn is_address_key(document: &Node, key: &str) -> bool {
    let has = |key| document.get(key).is_some();
    // A Cloud Control resource that is found by neither of these is found by a name in its definition.
    ADDRESS_KEYS.contains(&key)
        || (key == "definition" && has("type") && !has("identifier") && !has("match"))
}
