//! Where a create request carries the name. Each row's source is its API's discovery document: the descriptions of
//! the create method and of the name's field. `resource::every_api` holds the resulting requests to those documents.

use super::collection;
use crate::gcp::Link;

/// Where a create request carries the name, when no parameter does.
#[derive(Clone, Copy)]
pub enum Named {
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
pub fn named(link: &Link) -> Option<Named> {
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
        ("cloudresourcemanager", "folders" | "liens" | "tagBindings" | "tagKeys" | "tagValues") => {
            ByGoogle
        }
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
pub const OTHER_IDS: &[&str] = &[
    "requestId",
    "clientOperationId",
    "parentId",
    "projectId",
    "externalId",
    "replaceJobId",
];
