//! What discovery documents do not say, by API and collection.

use super::Link;

/// Rows of an API, its collections and their fields. Names are separated by spaces, and `*` matches any name.
pub(super) type Table = &'static [(&'static str, &'static str, &'static str)];

/// Whether the table has this field for the resource at `link`.
pub(super) fn lists(table: Table, link: &Link, field: &str) -> bool {
    let has = |names: &str, name: &str| names.split(' ').any(|it| it == "*" || it == name);
    table.iter().any(|(api, collections, fields)| {
        has(api, link.api()) && has(collections, collection(link)) && has(fields, field)
    })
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

/// Where a method's request or answer holds a secret that no field's name gives away.
pub(super) fn secret_paths(link: &Link) -> Vec<String> {
    match (link.api(), link.verb()) {
        ("secretmanager", Some(_)) => vec!["payload.data".into()],
        ("cloudkms", Some(_)) => vec!["plaintext".into()],
        _ => Vec::new(),
    }
}

/// Where a create request carries the name, when no parameter does.
#[derive(Clone, Copy)]
pub(super) enum Named {
    /// The last segment, in this dotted field.
    Short(&'static str),
    /// The whole relative path, in `name`.
    Full,
    /// BigQuery's `datasetReference: {projectId, datasetId}` and its like.
    Reference(&'static str),
    /// `name` and `type`.
    RecordSet,
    /// Google picks it.
    ByGoogle,
}

/// How the resource at `link` is named, where that is known. The schema cannot tell, because many APIs have a
/// writable `name` that they ignore.
pub(super) fn named(link: &Link) -> Option<Named> {
    use Named::{ByGoogle, Full, RecordSet, Reference, Short};
    Some(match (link.api(), collection(link)) {
        ("accesscontextmanager", "accessLevels" | "authorizedOrgsDescs" | "servicePerimeters") => {
            Full
        }
        (
            "apigee",
            "apiproducts" | "appgroups" | "apps" | "entries" | "instances" | "keyvaluemaps"
            | "natAddresses" | "references",
        ) => Short("name"),
        ("apigee", "developers") => Short("email"),
        ("appengine", "apps" | "versions") => Short("id"),
        ("bigquery", "datasets") => Reference("datasetReference"),
        ("bigquery", "routines") => Reference("routineReference"),
        ("bigquery", "tables") => Reference("tableReference"),
        ("cloudbuild", "triggers" | "workerPools") => Short("name"),
        ("cloudfunctions", "functions") => Full,
        ("cloudresourcemanager", "projects") => Short("projectId"),
        ("cloudresourcemanager", "folders" | "liens" | "tagKeys" | "tagValues") => ByGoogle,
        ("cloudscheduler", "jobs") => Full,
        ("cloudtasks", "queues" | "tasks") => Full,
        ("cloudtrace", "traceSinks") => Full,
        ("composer", _) => Full,
        // Compute numbers the policies of an organization.
        ("compute", _) if link.relative().first().is_some_and(|it| it == "locations") => ByGoogle,
        ("compute", _) => Short("name"),
        ("container", "clusters" | "nodePools") => Short("name"),
        ("datalineage", _) => Full,
        ("datapipelines", "pipelines") => Full,
        ("dataproc", "clusters") => Short("clusterName"),
        ("dataproc", "autoscalingPolicies" | "workflowTemplates") => Short("id"),
        ("dataproc", "sessionTemplates") => Full,
        ("deploymentmanager", _) => Short("name"),
        ("dns", "managedZones" | "policies") => Short("name"),
        ("dns", "responsePolicies") => Short("responsePolicyName"),
        ("dns", "rules") => Short("ruleName"),
        ("dns", "rrsets") => RecordSet,
        ("firebaserules", "releases") => Full,
        ("logging", "exclusions" | "metrics" | "sinks") => Short("name"),
        ("ml", "jobs") => Short("jobId"),
        ("ml", "models" | "versions") => Short("name"),
        ("monitoring", "alertPolicies" | "notificationChannels" | "uptimeCheckConfigs") => ByGoogle,
        ("orgpolicy", _) => Full,
        ("pubsub", "subscriptions" | "topics") => Full,
        ("retail", "models") => Full,
        ("run", _) => Short("metadata.name"),
        ("runtimeconfig", _) => Full,
        ("servicemanagement", "services") => Short("serviceName"),
        ("sourcerepo", "repos") => Full,
        ("sqladmin", "databases" | "instances" | "users") => Short("name"),
        ("storage", "b" | "folders" | "managedFolders") => Short("name"),
        ("storage", "acl" | "defaultObjectAcl") => Short("entity"),
        ("storagetransfer", "transferJobs") => Full,
        ("translation", "glossaries") => Full,
        _ => return None,
    })
}

/// Parameters of a create that end in `Id` or `Name` and are about something else.
pub(super) const OTHER_IDS: &[&str] = &[
    "requestId",
    "clientOperationId",
    "parentId",
    "projectId",
    "externalId",
    "replaceJobId",
];

/// Top-level fields that Google sets, for when the discovery document is missing or does not say so.
pub(super) const READ_ONLY: Table = &[
    (
        "*",
        "*",
        "selfLink selfLinkWithId creationTimestamp createTime updateTime deleteTime uid reconciling",
    ),
    ("bigquery", "*", "kind id creationTime lastModifiedTime"),
    ("compute", "*", "kind id labelFingerprint"),
    ("compute", "addresses", "region status users"),
    (
        "compute",
        "networks",
        "gatewayIPv4 peerings subnetworks firewallPolicy",
    ),
    ("compute", "subnetworks", "region gatewayAddress state"),
    ("dns", "*", "kind id creationTime nameServers"),
    (
        "iam",
        "serviceAccounts",
        "email projectId uniqueId oauth2ClientId disabled",
    ),
    (
        "pubsub",
        "subscriptions topics",
        "state topicMessageRetentionDuration",
    ),
    (
        "redis",
        "instances",
        "state host port currentLocationId nodes persistenceIamIdentity availableMaintenanceVersions",
    ),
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
pub(super) const READ_ONLY_INSIDE: Table = &[(
    "storage",
    "b",
    "effectiveTime lockedTime toggleTime terminalStorageClassUpdateTime",
)];

/// Fields at the top that no update can change.
pub(super) const IMMUTABLE: Table = &[
    ("bigquery", "datasets", "location"),
    (
        "compute",
        "disks",
        "sourceImage sourceSnapshot diskEncryptionKey",
    ),
    ("compute", "firewalls", "network direction"),
    (
        "compute",
        "networks",
        "description autoCreateSubnetworks IPv4Range internalIpv6Range networkProfile",
    ),
    ("compute", "subnetworks", "description network ipCidrRange"),
    ("dns", "managedZones", "dnsName visibility"),
    (
        "pubsub",
        "subscriptions",
        "topic filter enableMessageOrdering",
    ),
    (
        "redis",
        "instances",
        "tier authorizedNetwork connectMode locationId reservedIpRange transitEncryptionMode",
    ),
    ("secretmanager", "secrets", "replication"),
    ("storage", "b", "location"),
];

/// Fields that reads never return, where no document says so or none is at hand.
pub(super) const INPUT_ONLY: Table = &[
    (
        "compute",
        "*",
        "params initializeParams rawKey rsaEncryptedKey",
    ),
    ("compute", "vpnTunnels", "sharedSecret"),
    ("secretmanager", "secrets", "ttl"),
];

/// Fields that must each be updated in a request of their own.
pub(super) const ALONE: Table = &[("compute", "networks subnetworks", "*")];

/// Fields that a mask can name only as a whole.
pub(super) const MASKED_WHOLE: Table = &[
    ("logging", "*", "*"),
    ("pubsub", "*", "*"),
    ("redis", "*", "*"),
];

/// Compute fields that change through a method of their own, where its name is not `set` and the field's.
pub(super) fn setters(link: &Link) -> &'static [(&'static str, &'static str)] {
    match (link.api(), collection(link)) {
        ("compute", "disks") => &[("sizeGb", "resize")],
        ("compute", "networks") => &[("autoCreateSubnetworks", "switchToCustomMode")],
        ("compute", "subnetworks") => &[
            ("ipCidrRange", "expandIpCidrRange"),
            ("privateIpGoogleAccess", "setPrivateIpGoogleAccess"),
        ],
        _ => &[],
    }
}

/// Lists whose order means nothing.
pub(super) const SETS: Table = &[
    (
        "*",
        "*",
        "scopes oauthScopes includedPermissions allowedPersistenceRegions",
    ),
    (
        "accesscontextmanager",
        "*",
        "resources restrictedServices accessLevels members",
    ),
    ("bigquery", "datasets", "access"),
    ("compute", "firewalls", "*"),
    (
        "compute",
        "*",
        "items tags ports srcIpRanges destIpRanges hosts healthChecks instances targetPools licenses guestOsFeatures",
    ),
    ("dns", "*", "rrdatas networks"),
];

/// The fields that tell the items of a list apart.
pub(super) fn list_keys(link: &Link, list: &str) -> &'static [&'static [&'static str]] {
    match (link.api(), collection(link), list) {
        ("compute", _, "secondaryIpRanges") => &[&["rangeName"]],
        ("compute", _, "backends") => &[&["group"]],
        ("compute", _, "items") => &[&["key"]],
        ("compute", "firewallPolicies" | "securityPolicies", "rules") => &[&["priority"]],
        ("sqladmin", "instances", "authorizedNetworks") => &[&["value"]],
        ("storage", "b", "acl" | "defaultObjectAcl") => &[&["entity"]],
        _ => &[&["name"], &["id"]],
    }
}

/// The fields that an autoscaler owns, each with a JSON pointer to the setting that switches it on.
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

/// Maps a collection to its API, to resolve a path that another API's field refers to.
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
