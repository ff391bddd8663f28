//! What discovery documents do not say, or say only in prose, by API and collection.
//!
//! Each row names its source. "Discovery" is the description of that field or method in the API's discovery document.
//! "MM" is a file under `mmv1/products/` in GoogleCloudPlatform/magic-modules, and "KCC" a recording under
//! `pkg/test/resourcefixture/testdata/basic/` in GoogleCloudPlatform/k8s-config-connector.

mod methods;
mod naming;
#[cfg(test)]
mod tests;

pub(super) use methods::{SWITCHES, setters};
pub(super) use naming::{Named, OTHER_IDS, named};

use super::Link;

/// Rows of an API, its collections and their fields. Names are separated by spaces, and `*` matches any name.
pub(super) type Table = &'static [(&'static str, &'static str, &'static str)];

/// The fields of each row that is about the resource at `link`.
pub(super) fn rows(table: Table, link: &Link) -> impl Iterator<Item = &'static str> {
    let is_about = |api, collections| has(api, link.api()) && has(collections, collection(link));
    (table.iter()).filter_map(move |row| is_about(row.0, row.1).then_some(row.2))
}

/// Whether the table has this field for the resource at `link`.
pub(super) fn lists(table: Table, link: &Link, field: &str) -> bool {
    rows(table, link).any(|fields| has(fields, field))
}

pub(super) fn has(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == "*" || it == name)
}

/// A record set's URL ends in two names: `rrsets/NAME/TYPE`.
pub(super) fn collection(link: &Link) -> &str {
    match link.segments().iter().nth_back(2) {
        Some(name) if name == "rrsets" && link.api() == "dns" => name,
        _ => link.collection(),
    }
}

pub(super) fn is_compute(link: &Link, collection: &str) -> bool {
    link.api() == "compute" && link.collection() == collection
}

/// Where a method's request or answer holds a secret that no field's name gives away. Discovery is the source.
pub(super) fn secret_paths(link: &Link) -> Vec<String> {
    match (link.api(), link.verb()) {
        ("secretmanager", Some(_)) => vec!["payload.data".into()],
        ("cloudkms", Some(_)) => vec!["plaintext".into()],
        _ => Vec::new(),
    }
}

/// Top-level fields that Google sets, for when the discovery document is missing or does not mark them.
pub(super) const READ_ONLY: Table = &[
    // Discovery: output only wherever it is marked. Older APIs only describe them as set by the server.
    (
        "*",
        "*",
        "selfLink selfLinkWithId creationTimestamp createTime updateTime deleteTime uid reconciling",
    ),
    // Discovery marks these as output only. `labelFingerprint` is a guard, which `setLabels` takes from the read.
    ("bigquery", "*", "kind id creationTime lastModifiedTime"),
    ("compute", "*", "kind id labelFingerprint"),
    ("compute", "addresses", "status users"),
    (
        "compute",
        "networks",
        "gatewayIPv4 peerings subnetworks firewallPolicy",
    ),
    ("compute", "subnetworks", "gatewayAddress state"),
    ("container", "clusters", "labelFingerprint"),
    (
        "iam",
        "serviceAccounts",
        "email projectId uniqueId oauth2ClientId disabled",
    ),
    ("pubsub", "subscriptions topics", "state"),
    ("pubsub", "subscriptions", "topicMessageRetentionDuration"),
    (
        "redis",
        "instances",
        "state host port currentLocationId nodes persistenceIamIdentity",
    ),
    // Discovery says "output only" at the end of each description.
    ("dns", "*", "kind id creationTime nameServers"),
    // Discovery describes these as assigned by the service, or as constant. `project` repeats the URL.
    ("sqladmin", "*", "kind project"),
    (
        "sqladmin",
        "instances",
        "state backendType connectionName ipAddresses serverCaCert serviceAccountEmailAddress",
    ),
    (
        "storage",
        "b",
        "kind id generation metageneration projectNumber timeCreated updated locationType owner satisfiesPZI satisfiesPZS",
    ),
];

/// Nested fields that Google sets.
pub(super) const READ_ONLY_INSIDE: Table = &[
    // Discovery: each is the time at which a setting took effect.
    (
        "storage",
        "b",
        "effectiveTime lockedTime toggleTime terminalStorageClassUpdateTime",
    ),
];

/// Fields at the top that no update can change.
pub(super) const IMMUTABLE: Table = &[
    // https://cloud.google.com/bigquery/docs/locations
    ("bigquery", "datasets", "location"),
    // Discovery: they say how the disk was created, and `updateKmsKey` only rotates a key's version.
    (
        "compute",
        "disks",
        "sourceImage sourceSnapshot diskEncryptionKey",
    ),
    // https://docs.cloud.google.com/firewall/docs/using-firewalls
    ("compute", "firewalls", "network direction"),
    // Discovery: `networks.patch` changes none of them.
    (
        "compute",
        "networks",
        "description autoCreateSubnetworks IPv4Range internalIpv6Range networkProfile",
    ),
    // Discovery: "can be set only at resource creation time".
    ("compute", "subnetworks", "description network ipCidrRange"),
    // Discovery: no request but the create has them.
    (
        "container",
        "clusters",
        "description network subnetwork clusterIpv4Cidr enableKubernetesAlpha",
    ),
    // Discovery: the update of a tag's key or value takes only its description and what it allows.
    (
        "cloudresourcemanager",
        "tagKeys tagValues",
        "shortName parent",
    ),
    ("cloudresourcemanager", "tagKeys", "purpose purposeData"),
    // MM dns/ManagedZone.yaml
    ("dns", "managedZones", "dnsName visibility"),
    // MM pubsub/Subscription.yaml
    (
        "pubsub",
        "subscriptions",
        "topic filter enableMessageOrdering",
    ),
    // Discovery: none is among the fields that the `updateMask` of `instances.patch` may name.
    (
        "redis",
        "instances",
        "tier authorizedNetwork connectMode locationId reservedIpRange transitEncryptionMode",
    ),
    // Discovery marks it as immutable.
    ("secretmanager", "secrets", "replication"),
    // Discovery: only the long-running `buckets.relocate` moves a bucket.
    ("storage", "b", "location"),
];

/// Fields that reads need not return, where no document says so or none is at hand.
pub(super) const INPUT_ONLY: Table = &[
    // Discovery marks the first two as input only, and says that a read has the keys' `sha256`.
    (
        "compute",
        "*",
        "params initializeParams rawKey rsaEncryptedKey",
    ),
    // MM compute/VpnTunnel.yaml
    ("compute", "vpnTunnels", "sharedSecret"),
    // Discovery marks it as input only.
    ("secretmanager", "secrets", "ttl"),
];

/// Input-only fields that a resource stores and returns whole, since they are the input of what is made from it.
pub(super) const STORED: Table = &[
    // KCC osconfig/v1beta1/osconfigguestpolicy/_vcr_cassettes/tf.yaml
    ("compute", "instanceTemplates", "initializeParams"),
];

/// Fields whose `false` or `0` says something else than their absence, and which reads return when they are set.
pub(super) const EXPLICIT: Table = &[
    // Discovery: 0 drains a backend, and has a cache revalidate every time.
    ("compute", "backendServices", "capacityScaler"),
    (
        "compute",
        "backendBuckets backendServices",
        "defaultTtl maxTtl clientTtl",
    ),
    // Discovery: each is a condition of a lifecycle rule, which holds only if it is there.
    (
        "storage",
        "b",
        "isLive age numNewerVersions daysSinceCustomTime daysSinceNoncurrentTime",
    ),
];

/// Compute's fields are all optional ones, so a read returns a zero that was set. Most other APIs leave it out.
pub(super) fn returns_zeros(link: &Link) -> bool {
    link.api() == "compute"
}

/// Maps that switch something off when they are written empty, each followed by the field that must then go.
pub(super) const EMPTIED: Table = &[
    // Discovery: without `ttl` the subscription never expires.
    ("pubsub", "subscriptions", "expirationPolicy ttl"),
    // MM pubsub/Subscription.yaml: with an empty one, the subscriber pulls.
    ("pubsub", "subscriptions", "pushConfig pushEndpoint"),
];

/// Fields of one map of which only one can be set, where their descriptions do not name each other.
pub(super) const CHOICES: Table = &[
    // Each is a `oneof` in Google's client library: google-cloud-api-keys, -scheduler, -run and -secret-manager.
    (
        "apikeys",
        "keys",
        "browserKeyRestrictions serverKeyRestrictions androidKeyRestrictions iosKeyRestrictions",
    ),
    (
        "cloudscheduler",
        "jobs",
        "pubsubTarget appEngineHttpTarget httpTarget",
    ),
    ("cloudscheduler", "jobs", "oauthToken oidcToken"),
    ("run", "*", "value valueSource valueFrom"),
    ("run", "*", "secret cloudSqlInstance emptyDir nfs gcs"),
    ("run", "*", "httpGet tcpSocket grpc"),
    ("secretmanager", "secrets", "automatic userManaged"),
    // Discovery, on `partialUpdateCluster`.
    ("bigtableadmin", "clusters", "serveNodes clusterConfig"),
    // Discovery, on `type`.
    (
        "compute",
        "healthChecks",
        "tcpHealthCheck sslHealthCheck httpHealthCheck httpsHealthCheck http2HealthCheck grpcHealthCheck grpcTlsHealthCheck",
    ),
    // Discovery: a rule matches by its own expression, or by a preconfigured one with its `config`.
    ("compute", "securityPolicies", "expr config"),
    ("compute", "securityPolicies", "expr versionedExpr"),
    // Discovery, on `routingPolicy`.
    ("dns", "rrsets", "rrdatas routingPolicy"),
    // Discovery, on `Subscription`.
    (
        "pubsub",
        "subscriptions",
        "pushConfig bigqueryConfig cloudStorageConfig bigtableConfig",
    ),
];

/// Lists of the statements of an access policy, where no document is at hand or its items have no `condition`.
pub(super) const STATEMENTS: Table = &[
    // Discovery: in each, a field that an item gains changes whom it lets in.
    (
        "accesscontextmanager",
        "*",
        "conditions ingressPolicies egressPolicies",
    ),
    ("bigquery", "datasets", "access"),
    ("iam", "denypolicies", "rules"),
    ("orgpolicy", "policies", "rules"),
];

/// Lists that grant access and are not called `allowed…` or `authorized…`.
pub(super) const GRANTS: Table = &[
    // Discovery describes each as a list of who or what may connect.
    ("*", "*", "bindings members"),
    ("bigquery", "datasets", "access"),
    ("compute", "firewallPolicies securityPolicies", "rules"),
    ("compute", "serviceAttachments", "consumerAcceptLists"),
    ("container", "clusters", "cidrBlocks"),
    ("storage", "b", "acl defaultObjectAcl"),
];

/// Fields that must each be updated in a request of their own.
pub(super) const ALONE: Table = &[
    // MM compute/Network.yaml and compute/Subnetwork.yaml
    ("compute", "networks subnetworks", "*"),
];

/// Fields that a mask names only as a whole.
pub(super) const MASKED_WHOLE: Table = &[
    // Discovery: the description of `updateMask` names only fields at the top.
    ("apikeys", "*", "*"),
    ("logging", "*", "*"),
    ("redis", "*", "*"),
    // KCC orgpolicy/v1beta1/orgpolicypolicy/orgpolicypolicydryrun/_http.log
    ("orgpolicy", "*", "*"),
    // KCC pubsub/v1beta1/pubsubsubscription/basicpubsubsubscription/_vcr_cassettes/tf.yaml
    ("pubsub", "*", "*"),
];

/// An organization policy's mask starts each field with `policy.`, as the recording in [`MASKED_WHOLE`] shows.
/// Discovery says that its update overwrites every field, so the body must hold them all.
pub(super) fn is_org_policy(link: &Link) -> bool {
    link.api() == "orgpolicy" && link.collection() == "policies"
}

/// Whether a read of it is forbidden while it is missing, as KCC's recordings of projects and tag keys show.
pub(super) fn hides_absence(link: &Link) -> bool {
    link.api() == "cloudresourcemanager" && link.relative().len() == 2
}

/// Discovery: the name of a tag binding holds the names of its resource and its value, slashes and all.
pub(super) fn is_tag_binding(link: &Link) -> bool {
    link.api() == "cloudresourcemanager"
        && matches!(link.relative(), [first, _, ..] if first == "tagBindings")
}

/// Discovery: these have `addRule`, `patchRule` and `removeRule`, and a security policy's PATCH refuses `rules`.
pub(super) fn has_rule_methods(link: &Link) -> bool {
    is_compute(link, "securityPolicies") || is_compute(link, "firewallPolicies")
}

/// Lists whose order means nothing.
pub(super) const SETS: Table = &[
    // Discovery: each lists what is permitted, matched or attached, and gives no item precedence.
    (
        "*",
        "*",
        "scopes oauthScopes includedPermissions allowedPersistenceRegions",
    ),
    (
        "accesscontextmanager",
        "*",
        "resources restrictedServices accessLevels",
    ),
    (
        "compute",
        "*",
        "items tags ports srcIpRanges destIpRanges hosts healthChecks instances targetPools licenses guestOsFeatures",
    ),
    ("container", "*", "locations tags"),
    ("dns", "*", "rrdatas"),
    // MM compute/Firewall.yaml
    ("compute", "firewalls", "*"),
    // MM compute/VpnTunnel.yaml
    (
        "compute",
        "vpnTunnels",
        "localTrafficSelector remoteTrafficSelector",
    ),
    // MM dns/ManagedZone.yaml
    ("dns", "*", "networks targetNameServers"),
];

/// The fields that tell the items of a list apart. Discovery describes each as naming its item, or as unique in it.
pub(super) fn list_keys(link: &Link, list: &str) -> &'static [&'static [&'static str]] {
    match (link.api(), collection(link), list) {
        // A step's `name` is its image, and steps run in their order.
        ("cloudbuild", _, "steps") => &[],
        ("compute", _, "secondaryIpRanges") => &[&["rangeName"]],
        ("compute", _, "backends") => &[&["group"]],
        ("compute", _, "items") => &[&["key"]],
        ("compute", "firewallPolicies" | "securityPolicies", "rules") => &[&["priority"]],
        // Discovery: a condition's `name` is Google's, and one that is sent without it is made anew.
        ("monitoring", "alertPolicies", "conditions") => &[&["name"], &["displayName"]],
        ("sqladmin", "instances", "authorizedNetworks") => &[&["value"]],
        ("storage", "b", "acl" | "defaultObjectAcl") => &[&["entity"]],
        _ => &[&["name"], &["id"]],
    }
}

/// Values that Google takes as one, in any letter case, each row starting with the field's name.
pub(super) const SYNONYMS: Table = &[
    // Discovery, on `TableFieldSchema`.
    ("bigquery", "tables", "type INTEGER INT64"),
    ("bigquery", "tables", "type FLOAT FLOAT64"),
    ("bigquery", "tables", "type BOOLEAN BOOL"),
    ("bigquery", "tables", "type RECORD STRUCT"),
    // Discovery, on `Dataset.access`.
    (
        "bigquery",
        "datasets",
        "role OWNER roles/bigquery.dataOwner",
    ),
    (
        "bigquery",
        "datasets",
        "role WRITER roles/bigquery.dataEditor",
    ),
    (
        "bigquery",
        "datasets",
        "role READER roles/bigquery.dataViewer",
    ),
];

/// The fields that an autoscaler owns, each with a JSON pointer to the setting that switches it on.
/// Discovery is the source: see that setting's description.
pub(super) fn autoscaled(link: &Link) -> &'static [(&'static str, &'static str)] {
    match (link.api(), collection(link)) {
        ("compute", "instanceGroupManagers") => &[("targetSize", "/status/autoscaler")],
        ("container", "nodePools") => &[("initialNodeCount", "/autoscaling/enabled")],
        ("spanner", "instances") => &[
            ("nodeCount", "/autoscalingConfig"),
            ("processingUnits", "/autoscalingConfig"),
        ],
        _ => &[],
    }
}

/// Maps a collection to its API, to resolve a path that another API's field refers to. The URLs in
/// each API's discovery document are the source.
pub(super) const HOMES: &[(&str, &str)] = &[
    ("global", "compute"),
    ("regions", "compute"),
    ("zones", "compute"),
    ("topics", "pubsub"),
    ("keyRings", "cloudkms"),
    ("secrets", "secretmanager"),
    ("serviceAccounts", "iam"),
    ("datasets", "bigquery"),
    ("repositories", "artifactregistry"),
    ("connectors", "vpcaccess"),
];
