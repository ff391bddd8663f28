//! Every kind of document and every cloud. A new kind is one line here.

use futures::FutureExt;
use schemars::JsonSchema;

use crate::engine::{Catalog, Clients, Expander, Kind, Site, Store, cloud, kind};
use crate::error::Result;
use crate::firewall::policy;
use crate::load::Node;
use crate::objects::{self, Object};
use crate::{aws, azure, gcp};

pub(crate) static CATALOG: Catalog = Catalog {
    kinds: &[
        kind::<azure::Resource>(),
        kind::<azure::Nsg>(),
        kind::<gcp::Resource>(),
        kind::<gcp::Firewall>(),
        kind::<gcp::Network>(),
        kind::<gcp::Subnetwork>(),
        kind::<aws::SecurityGroup>(),
        kind::<aws::Resource>(),
        kind::<aws::KeyPair>(),
        kind::<aws::RouteTable>(),
        kind::<aws::LaunchConfiguration>(),
        kind::<aws::S3Bucket>(),
    ],
    expanders: &[Expander {
        name: "firewall",
        schema: policy::Keys::json_schema,
        warnings: policy::warnings,
        expand: policy::expand,
    }],
    clouds: &[
        cloud::<azure::Azure>(),
        cloud::<aws::Aws>(),
        cloud::<gcp::Gcp>(),
    ],
    implied_kind,
    is_address_key,
    known_part: crate::firewall::known_part,
    variables: &[("subscription_id", |clients| {
        async { clients.get::<azure::Azure>().subscription(None).await }.boxed()
    })],
    store,
};

fn store(clients: &Clients, site: &Site) -> Result<Box<dyn Store>> {
    let object = Object::at(site)?;
    Ok(match object.scheme.as_str() {
        "s3" => Box::new(aws::S3Store::new(clients.get(), object, site)?),
        "gs" => Box::new(gcp::GcsStore::new(clients.get(), object)),
        "https" => Box::new(azure::BlobStore::new(
            clients.get::<azure::Blobs>(),
            object,
        )?),
        scheme => return Err(objects::refusal(format!("no store is at {scheme}://"))),
    })
}

pub(crate) const IMPLIED_KIND: &str = azure::Resource::NAME;

fn implied_kind(document: &Node) -> Option<&'static str> {
    let has = |key| document.get(key).is_some();
    let azure_id = document
        .get("path")
        .and_then(Node::as_str)
        .is_some_and(|path| path.starts_with("/subscriptions/"));
    (azure_id || (has("group") && !has("name"))).then_some(IMPLIED_KIND)
}

const ADDRESS_KEYS: [&str; 20] = [
    "kind",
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
];

fn is_address_key(document: &Node, key: &str) -> bool {
    let has = |key| document.get(key).is_some();
    // Without an identifier, a Cloud Control resource is found by a name or a parent in its definition.
    ADDRESS_KEYS.contains(&key) || (key == "definition" && has("type") && !has("identifier"))
}
