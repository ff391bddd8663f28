//! The resources that the sandbox's discovery documents describe.

use serde_json::{Value, json};

use crate::json::Json;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Compute,
    /// Created by PUT; the update wraps the resource and its mask.
    PubSub,
    Storage,
    Aip,
    AipLongRunning,
    /// The server chooses the name.
    Numbered,
    /// The create wraps the resource, and an update is a request of its own.
    Gke,
    /// It always exists, and is only enabled and disabled.
    Switched,
}

pub struct Service {
    pub api: &'static str,
    pub style: Style,
    pub schema: &'static str,
    /// The collection's path, after the version.
    pub path: &'static str,
    /// `PATH[:TYPE][MARK]` each. `[]` ends a list's name. The marks are `!` output only, `=` immutable, `>` input only.
    fields: &'static str,
}

const COMPUTE_FIELDS: &str = "name description kind! id:uint64! creationTimestamp! selfLink!";

pub const SERVICES: &[Service] = &[
    Service {
        api: "compute",
        style: Style::Compute,
        schema: "Firewall",
        path: "projects/{project}/global/firewalls",
        fields: "network direction priority:int32 disabled:boolean logConfig.enable:boolean logConfig.metadata \
            allowed[].IPProtocol allowed[].ports[] denied[].IPProtocol denied[].ports[] sourceRanges[] \
            destinationRanges[] sourceTags[] targetTags[] sourceServiceAccounts[] targetServiceAccounts[] params:any>",
    },
    Service {
        api: "compute",
        style: Style::Compute,
        schema: "Network",
        path: "projects/{project}/global/networks",
        fields: "IPv4Range autoCreateSubnetworks:boolean enableUlaInternalIpv6:boolean internalIpv6Range mtu:int32 \
            networkFirewallPolicyEnforcementOrder networkProfile routingConfig.routingMode \
            routingConfig.bgpBestPathSelectionMode gatewayIPv4! selfLinkWithId! subnetworks[]!",
    },
    Service {
        api: "compute",
        style: Style::Compute,
        schema: "Subnetwork",
        path: "projects/{project}/regions/{region}/subnetworks",
        fields: "network region ipCidrRange fingerprint:byte gatewayAddress! purpose role stackType ipv6AccessType \
            allowSubnetCidrRoutesOverlap:boolean enableFlowLogs:boolean logConfig:any privateIpGoogleAccess:boolean \
            privateIpv6GoogleAccess secondaryIpRanges[].rangeName secondaryIpRanges[].ipCidrRange",
    },
    Service {
        api: "compute",
        style: Style::Compute,
        schema: "Address",
        path: "projects/{project}/regions/{region}/addresses",
        fields: ADDRESS_FIELDS,
    },
    Service {
        api: "compute",
        style: Style::Compute,
        schema: "Address",
        path: "projects/{project}/global/addresses",
        fields: ADDRESS_FIELDS,
    },
    Service {
        api: "compute",
        style: Style::Compute,
        schema: "Route",
        path: "projects/{project}/global/routes",
        fields: "network destRange priority:uint32 tags[] nextHopGateway nextHopIp nextHopInstance nextHopIlb",
    },
    Service {
        api: "compute",
        style: Style::Compute,
        schema: "HealthCheck",
        path: "projects/{project}/global/healthChecks",
        fields: "type checkIntervalSec:int32 timeoutSec:int32 healthyThreshold:int32 unhealthyThreshold:int32 \
            httpHealthCheck:any httpsHealthCheck:any tcpHealthCheck:any logConfig.enable:boolean",
    },
    Service {
        api: "pubsub",
        style: Style::PubSub,
        schema: "Topic",
        path: "projects/{projectsId}/topics",
        fields: "name labels:map kmsKeyName messageRetentionDuration:google-duration state! tags:map> \
            messageStoragePolicy.allowedPersistenceRegions[] messageStoragePolicy.enforceInTransit:boolean schemaSettings:any",
    },
    Service {
        api: "pubsub",
        style: Style::PubSub,
        schema: "Subscription",
        path: "projects/{projectsId}/subscriptions",
        fields: "name topic labels:map ackDeadlineSeconds:int32 messageRetentionDuration:google-duration filter state! \
            retainAckedMessages:boolean enableExactlyOnceDelivery:boolean enableMessageOrdering:boolean \
            expirationPolicy.ttl:google-duration deadLetterPolicy.deadLetterTopic deadLetterPolicy.maxDeliveryAttempts:int32 \
            retryPolicy.minimumBackoff:google-duration retryPolicy.maximumBackoff:google-duration \
            pushConfig.pushEndpoint pushConfig.attributes:map pushConfig.oidcToken:any bigqueryConfig:any cloudStorageConfig:any",
    },
    Service {
        api: "secretmanager",
        style: Style::Aip,
        schema: "Secret",
        path: "projects/{projectsId}/secrets",
        fields: "name! createTime:google-datetime! etag labels:map annotations:map versionAliases:map topics[].name \
            replication:object= replication.automatic.customerManagedEncryption:any replication.userManaged.replicas[].location \
            expireTime:google-datetime ttl:google-duration> versionDestroyTtl:google-duration rotation:any",
    },
    Service {
        api: "redis",
        style: Style::AipLongRunning,
        schema: "Instance",
        path: "projects/{projectsId}/locations/{locationsId}/instances",
        fields: "name displayName labels:map tier memorySizeGb:int32 redisVersion redisConfigs:map locationId \
            alternativeLocationId authEnabled:boolean authorizedNetwork connectMode transitEncryptionMode reservedIpRange \
            readReplicasMode replicaCount:int32 persistenceConfig.persistenceMode persistenceConfig.rdbSnapshotPeriod \
            maintenancePolicy:any maintenanceVersion createTime:google-datetime! currentLocationId! host! port:int32! state! \
            nodes[].id! nodes[].zone!",
    },
    Service {
        api: "monitoring",
        style: Style::Numbered,
        schema: "AlertPolicy",
        path: "projects/{projectsId}/alertPolicies",
        fields: "name displayName combiner severity userLabels:map notificationChannels[] documentation.content \
            documentation.mimeType conditions[].name conditions[].displayName conditions[].conditionThreshold:any",
    },
    Service {
        api: "serviceusage",
        style: Style::Switched,
        schema: "Service",
        path: "projects/{projectsId}/services",
        fields: "name parent state:DISABLED|ENABLED",
    },
    Service {
        api: "container",
        style: Style::Gke,
        schema: "Cluster",
        path: "projects/{projectsId}/locations/{locationsId}/clusters",
        fields: "name description network subnetwork initialNodeCount:int32 autopilot.enabled:boolean releaseChannel.channel \
            workloadIdentityConfig.workloadPool ipAllocationPolicy.clusterSecondaryRangeName resourceLabels:map \
            labelFingerprint etag location! status! endpoint! createTime!",
    },
    Service {
        api: "storage",
        style: Style::Storage,
        schema: "Bucket",
        path: "b",
        fields: "name id kind etag selfLink projectNumber:uint64 metageneration:int64 timeCreated:date-time updated:date-time \
            location locationType storageClass rpo labels:map defaultEventBasedHold:boolean versioning.enabled:boolean \
            website.mainPageSuffix website.notFoundPage lifecycle.rule[].action:any lifecycle.rule[].condition:any \
            cors[].origin[] cors[].method[] cors[].responseHeader[] cors[].maxAgeSeconds:int32 \
            iamConfiguration.publicAccessPrevention iamConfiguration.uniformBucketLevelAccess.enabled:boolean \
            iamConfiguration.bucketPolicyOnly.enabled:boolean softDeletePolicy.retentionDurationSeconds:int64 \
            softDeletePolicy.effectiveTime:date-time retentionPolicy.retentionPeriod:int64 logging:any encryption:any autoclass:any billing:any",
    },
];

const ADDRESS_FIELDS: &str = "address addressType ipVersion networkTier prefixLength:int32 purpose network subnetwork \
    labels:map labelFingerprint:byte region! status! users[]!";

impl Service {
    pub fn collection(&self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn version(&self) -> &'static str {
        if self.api == "monitoring" { "v3" } else { "v1" }
    }

    /// The resource's schema, as a discovery document has it.
    pub fn describe(&self) -> Value {
        let shared = if self.style == Style::Compute {
            COMPUTE_FIELDS
        } else {
            ""
        };
        schema(self.schema, &format!("{shared} {}", self.fields))
    }
}

pub fn schema(id: &str, fields: &str) -> Value {
    let mut schema = json!({"id": id, "type": "object", "properties": {}});
    for field in fields.split_whitespace() {
        let plain = field.trim_end_matches(['!', '=', '>']);
        let (path, kind) = plain.split_once(':').unwrap_or((plain, "string"));
        let mut node = path.rsplit('.').fold(leaf(kind), |inner, step| match step.strip_suffix("[]") {
            Some(name) => json!({"type": "object", "properties": {name: {"type": "array", "items": inner}}}),
            None => json!({"type": "object", "properties": {step: inner}}),
        });
        let mark = match field.chars().last() {
            Some('!') => json!({"description": "Output only.", "readOnly": true}),
            Some('=') => json!({"description": "Immutable."}),
            Some('>') => json!({"description": "Input only."}),
            _ => json!({}),
        };
        node.fill(
            &json!({"properties": {path.split(['.', '[']).next().unwrap_or_default(): mark}}),
        );
        schema.fill(&node);
    }
    schema
}

fn leaf(kind: &str) -> Value {
    match kind {
        "string" | "boolean" | "object" => json!({"type": kind}),
        "int32" | "uint32" => json!({"type": "integer", "format": kind}),
        "map" => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        "any" => json!({"type": "object", "additionalProperties": {"type": "any"}}),
        _ if kind.contains('|') => {
            json!({"type": "string", "enum": Vec::from_iter(kind.split('|'))})
        }
        _ if kind.starts_with(char::is_uppercase) => json!({"$ref": kind}),
        format => json!({"type": "string", "format": format}),
    }
}
