//! What discovery documents do not say, by API and collection. A collection of `*` stands for all.

use super::Link;

pub(super) type Table<T> = &'static [(&'static str, &'static str, T)];

/// The rows for the resource at `link`. A row may name several collections, with spaces between them.
pub(super) fn rows<T>(table: Table<T>, link: &Link) -> impl Iterator<Item = &'static T> {
    let collection = collection(link);
    let applies = move |api: &str, collections: &str| {
        (api == "*" || api == link.api())
            && collections
                .split(' ')
                .any(|name| name == "*" || name == collection)
    };
    table
        .iter()
        .filter(move |(api, collections, _)| applies(api, collections))
        .map(|(_, _, row)| row)
}

/// Whether a table of field names, with spaces between them, has this one for the resource at `link`.
pub(super) fn lists(table: Table<&'static str>, link: &Link, field: &str) -> bool {
    rows(table, link).any(|fields| {
        fields
            .split_ascii_whitespace()
            .any(|name| name == "*" || name == field)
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

/// A writable `name` proves nothing, as many APIs ignore it and pick one. The first row counts.
pub(super) const NAMED: Table<Named> = &[
    (
        "accesscontextmanager",
        "accessLevels authorizedOrgsDescs servicePerimeters",
        Named::Full,
    ),
    (
        "apigee",
        "apiproducts appgroups apps entries instances keyvaluemaps natAddresses references",
        Named::Short("name"),
    ),
    ("apigee", "developers", Named::Short("email")),
    ("appengine", "apps versions", Named::Short("id")),
    ("bigquery", "datasets", Named::Reference("datasetReference")),
    ("bigquery", "routines", Named::Reference("routineReference")),
    ("bigquery", "tables", Named::Reference("tableReference")),
    ("cloudbuild", "triggers workerPools", Named::Short("name")),
    ("cloudfunctions", "functions", Named::Full),
    (
        "cloudresourcemanager",
        "projects",
        Named::Short("projectId"),
    ),
    (
        "cloudresourcemanager",
        "folders liens tagKeys tagValues",
        Named::ByGoogle,
    ),
    ("cloudscheduler", "jobs", Named::Full),
    ("cloudtasks", "queues tasks", Named::Full),
    ("cloudtrace", "traceSinks", Named::Full),
    ("composer", "*", Named::Full),
    ("compute", "*", Named::Short("name")),
    ("container", "clusters nodePools", Named::Short("name")),
    ("datalineage", "*", Named::Full),
    ("datapipelines", "pipelines", Named::Full),
    ("dataproc", "clusters", Named::Short("clusterName")),
    (
        "dataproc",
        "autoscalingPolicies workflowTemplates",
        Named::Short("id"),
    ),
    ("dataproc", "sessionTemplates", Named::Full),
    ("deploymentmanager", "*", Named::Short("name")),
    ("dns", "managedZones policies", Named::Short("name")),
    (
        "dns",
        "responsePolicies",
        Named::Short("responsePolicyName"),
    ),
    ("dns", "rules", Named::Short("ruleName")),
    ("dns", "rrsets", Named::RecordSet),
    ("firebaserules", "releases", Named::Full),
    ("logging", "exclusions metrics sinks", Named::Short("name")),
    ("ml", "jobs", Named::Short("jobId")),
    ("ml", "models versions", Named::Short("name")),
    (
        "monitoring",
        "alertPolicies notificationChannels uptimeCheckConfigs",
        Named::ByGoogle,
    ),
    ("orgpolicy", "*", Named::Full),
    ("pubsub", "subscriptions topics", Named::Full),
    ("retail", "models", Named::Full),
    ("run", "*", Named::Short("metadata.name")),
    ("runtimeconfig", "*", Named::Full),
    ("servicemanagement", "services", Named::Short("serviceName")),
    ("sourcerepo", "repos", Named::Full),
    (
        "sqladmin",
        "databases instances users",
        Named::Short("name"),
    ),
    ("storage", "b folders managedFolders", Named::Short("name")),
    ("storage", "acl defaultObjectAcl", Named::Short("entity")),
    ("storagetransfer", "transferJobs", Named::Full),
    ("translation", "glossaries", Named::Full),
];

/// Parameters of a create that end in `Id` or `Name` and are about something else.
pub(super) const OTHER_IDS: &[&str] = &[
    "requestId",
    "clientOperationId",
    "parentId",
    "projectId",
    "externalId",
    "replaceJobId",
];

/// Fields at the top that Google sets, where no document says so or none is at hand.
pub(super) const READ_ONLY: Table<&str> = &[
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

/// The same for fields further down.
pub(super) const READ_ONLY_INSIDE: Table<&str> = &[(
    "storage",
    "b",
    "effectiveTime lockedTime toggleTime terminalStorageClassUpdateTime",
)];

/// Fields at the top that no update can change.
pub(super) const IMMUTABLE: Table<&str> = &[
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
pub(super) const INPUT_ONLY: Table<&str> = &[
    (
        "compute",
        "*",
        "params initializeParams rawKey rsaEncryptedKey",
    ),
    ("compute", "vpnTunnels", "sharedSecret"),
    ("secretmanager", "secrets", "ttl"),
];

/// Fields that are updated one to a request.
pub(super) const ALONE: Table<&str> = &[("compute", "networks subnetworks", "*")];

/// Fields that a mask can name only as a whole.
pub(super) const MASKED_WHOLE: Table<&str> = &[
    ("logging", "*", "*"),
    ("pubsub", "*", "*"),
    ("redis", "*", "*"),
];

/// Compute fields that change through a method of their own, where its name is not `set` and the field's.
pub(super) const SETTERS: Table<(&str, &str)> = &[
    ("compute", "disks", ("sizeGb", "resize")),
    (
        "compute",
        "networks",
        ("autoCreateSubnetworks", "switchToCustomMode"),
    ),
    (
        "compute",
        "subnetworks",
        ("ipCidrRange", "expandIpCidrRange"),
    ),
    (
        "compute",
        "subnetworks",
        ("privateIpGoogleAccess", "setPrivateIpGoogleAccess"),
    ),
];

/// Lists whose order means nothing.
pub(super) const SETS: Table<&str> = &[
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

/// Fields, other than `name` and `id`, that tell the items of a list apart.
pub(super) const LIST_KEYS: Table<(&str, &[&[&str]])> = &[
    ("compute", "*", ("secondaryIpRanges", &[&["rangeName"]])),
    ("compute", "*", ("backends", &[&["group"]])),
    ("compute", "*", ("items", &[&["key"]])),
    (
        "compute",
        "firewallPolicies securityPolicies",
        ("rules", &[&["priority"]]),
    ),
    (
        "sqladmin",
        "instances",
        ("authorizedNetworks", &[&["value"]]),
    ),
    ("storage", "b", ("acl", &[&["entity"]])),
    ("storage", "b", ("defaultObjectAcl", &[&["entity"]])),
];

/// A field that an autoscaler owns, and a JSON pointer to what shows that one is at work.
pub(super) const AUTOSCALED: Table<(&str, &str)> = &[
    (
        "compute",
        "instanceGroupManagers",
        ("targetSize", "/status/autoscaler"),
    ),
    (
        "container",
        "nodePools",
        ("initialNodeCount", "/autoscaling/enabled"),
    ),
    ("spanner", "instances", ("nodeCount", "/autoscalingConfig")),
    (
        "spanner",
        "instances",
        ("processingUnits", "/autoscalingConfig"),
    ),
];

/// The API that a path belongs to when another API's field mentions it, by a collection in it.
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
