//! The merge rules for ARM: which fields are read-only, secret, free-form or unordered.

use serde_json::Value;

use super::id::Id;
use super::spelling;
use crate::merge::{Access, Dialect, Path, Step};

/// The placeholder for a secret that a read names without giving its value.
pub const MASK: &str = "**********";

/// Rows of a type (with its children; `""` is every type) and paths in it.
type ByType = &'static [(&'static str, &'static [&'static str])];

/// Fields that a PUT ignores or, worse, refuses when they are sent back.
#[rustfmt::skip]
const READ_ONLY: ByType = &[
    ("", &[
        "id", "name", "type", "systemData", "createdTime", "changedTime",
        "identity.principalId", "identity.tenantId", "identity.userAssignedIdentities.*.*",
        "properties.createdAt", "properties.updatedAt", "properties.accessedAt", "properties.creationTime",
        "properties.creationDate", "properties.createdDate", "properties.modifiedDate", "properties.timeCreated",
        "properties.createdOn", "properties.updatedOn", "properties.lastModifiedTimeUtc",
    ]),
    ("microsoft.network/networksecuritygroups", &[
        "properties.defaultSecurityRules", "properties.networkInterfaces", "properties.subnets", "properties.flowLogs",
    ]),
    ("microsoft.network/routetables", &["properties.subnets"]),
    ("microsoft.network/natgateways", &["properties.subnets"]),
    ("microsoft.network/publicipaddresses", &["properties.ipConfiguration"]),
    ("microsoft.network/virtualnetworks", &["**.properties.ipConfigurations", "**.properties.privateEndpoints"]),
    ("microsoft.containerservice/managedclusters", &[
        "properties.fqdn", "properties.azurePortalFQDN", "properties.maxAgentPools", "**.nodeImageVersion",
        "**.currentOrchestratorVersion", "properties.currentKubernetesVersion",
    ]),
    ("microsoft.servicebus/namespaces", &[
        "properties.metricId", "properties.serviceBusEndpoint", "properties.countDetails", "properties.messageCount",
        "properties.sizeInBytes", "properties.subscriptionCount",
    ]),
    ("microsoft.storage/storageaccounts", &[
        "properties.keyCreationTime", "properties.primaryEndpoints", "properties.secondaryEndpoints",
        "properties.primaryLocation", "properties.statusOfPrimary", "**.lastEnabledTime",
    ]),
    ("microsoft.operationalinsights/clusters", &["properties.associatedWorkspaces"]),
];

/// Maps whose keys and values are the user's own.
#[rustfmt::skip]
const FREE_FORM: ByType = &[
    ("", &["**.tags", "**.nodeLabels", "properties.metadata"]),
    ("microsoft.authorization", &["properties.policyRule", "properties.parameters"]),
    ("microsoft.resources", &["properties.template", "properties.parameters"]),
    ("microsoft.logic", &["properties.definition", "properties.parameters"]),
    ("microsoft.compute", &["**.properties.settings"]),
];

/// Values that reads leave out, beyond those that [`SECRET_ENDINGS`] finds.
#[rustfmt::skip]
const SECRET: ByType = &[
    ("microsoft.app", &["properties.configuration.secrets.*.value"]),
    ("microsoft.keyvault/vaults/secrets", &["properties.value"]),
    ("microsoft.network/applicationgateways", &["properties.sslCertificates.*.properties.data"]),
];

const SECRET_ENDINGS: &[&str] = &[
    "password",
    "secret",
    "connectionstring",
    "accountkey",
    "accesskey",
    "sharedkey",
    "primarykey",
    "secondarykey",
    "privatekey",
    "apikey",
    "token",
    "customdata",
    "protectedsettings",
    "securevalue",
];

/// Lists without a key in which order means nothing, by the ending of their name.
const SETS: &[&str] = &[
    "prefixes",
    "ranges",
    "zones",
    "protocols",
    "rights",
    "actions",
    "scopes",
    "taints",
    "locations",
    "addresses",
    "keys",
    "secrets",
    "certificates",
    "storage",
    "origins",
    "methods",
    "headers",
    "paths",
    "records",
    "groupids",
    "restrictions",
    "iprules",
];

/// The priority of the rule with which App Service ends every list of IP restrictions.
const LAST_RESTRICTION: u64 = 2_147_483_647;

/// Paths to mask whose names do not give them away.
pub fn secret_paths(id: &Id) -> Vec<String> {
    let resource_type = id.resource_type();
    let paths = patterns(SECRET, &resource_type).chain(super::app_service::secret_paths(id));
    paths.map(|path| (*path).to_owned()).collect()
}

/// The paths in all rows of the table that apply to a resource type.
fn patterns(table: ByType, resource_type: &str) -> impl Iterator<Item = &'static &'static str> {
    let rows = table.iter().filter(|(prefix, _)| {
        let rest = resource_type.strip_prefix(prefix);
        prefix.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    });
    rows.flat_map(|(_, paths)| *paths)
}

pub struct Arm {
    resource_type: String,
    /// The whole of `properties` is the user's own, as in app settings.
    settings: bool,
}

impl Arm {
    pub fn of(id: &Id) -> Arm {
        Arm {
            resource_type: id.resource_type(),
            settings: super::app_service::is_settings(id),
        }
    }

    fn lists(&self, table: ByType, path: &Path) -> bool {
        patterns(table, &self.resource_type).any(|pattern| path.matches(pattern))
    }

    fn is_secret(&self, path: &Path) -> bool {
        let field = path.field().to_ascii_lowercase();
        let is_switch = ["allow", "disable", "enable", "require"]
            .iter()
            .any(|verb| field.starts_with(verb));
        !is_switch && SECRET_ENDINGS.iter().any(|ending| field.ends_with(ending))
            || self.lists(SECRET, path)
    }
}

impl Dialect for Arm {
    fn access(&self, path: &Path) -> Access {
        match path.field() {
            "etag" | "provisioningState" | "resourceGuid" => Access::ReadOnly,
            "createMode" => Access::WriteOnly,
            _ if self.lists(READ_ONLY, path) => Access::ReadOnly,
            _ if self.is_secret(path) => Access::Secret,
            _ => Access::ReadWrite,
        }
    }

    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        let (Some(live), Some(written)) = (live.as_str(), written.as_str()) else {
            return false;
        };
        let folds = match path.steps() {
            [.., Step::Key(list), Step::Item { .. }, Step::Key(key)] if key == "name" => {
                !["env", "environmentVariables", "appSettings"].contains(&list.as_str())
            }
            [.., Step::Key(parent), Step::Key(_)] => parent == "sku",
            [.., Step::Key(parent), Step::Key(_), Step::Item { .. }] => parent == "permissions",
            _ => false,
        };
        folds && spelling::same_but_case(live, written)
            || spelling::same(path.field(), live, written) && !self.is_secret(path)
    }

    /// Many child types accept a location and never return it.
    fn same_as_absent(&self, path: &Path, _: &Value) -> bool {
        path.matches("location")
    }

    fn empty_matters(&self, path: &Path) -> bool {
        path.matches("**.userAssignedIdentities.*")
    }

    fn free_form(&self, path: &Path) -> bool {
        self.lists(FREE_FORM, path) || self.settings && path.matches("properties")
    }

    fn folds_keys(&self, path: &Path) -> bool {
        !path.is_in_free_form() && (path.matches("tags") || !self.free_form(path))
    }

    fn list_keys(&self, path: &Path) -> &[&[&str]] {
        match path.field() {
            "accessPolicies" => &[&["tenantId", "objectId", "applicationId"]],
            "dataDisks" => &[&["lun"], &["name"]],

            "serviceEndpoints" => &[&["service"]],
            "logs" | "metrics" => &[&["category", "categoryGroup"], &["name"]],
            "features" => &[&["flag"], &["name"]],
            // Cosmos DB invents the id of each region.
            "locations" => &[&["locationName"], &["name"]],
            _ => &[&["name"], &["id"]],
        }
    }

    fn ordered(&self, path: &Path) -> bool {
        let field = path.field().to_ascii_lowercase();
        !SETS.iter().any(|ending| field.ends_with(ending))
    }

    fn service_owned(&self, path: &Path, item: &Value) -> bool {
        match path.field() {
            "ipSecurityRestrictions" | "scmIpSecurityRestrictions" => {
                item["priority"] == LAST_RESTRICTION
            }
            "excludedPaths" => item["path"] == "/\"_etag\"/?",
            "nodeTaints" => item == "kubernetes.azure.com/scalesetpriority=spot:NoSchedule",
            _ => false,
        }
    }

    /// Only node taints are sent back. App Service's last rule allows all while the list is empty, so it must not be
    /// copied into a list that has rules.
    fn echoes_service_items(&self, path: &Path) -> bool {
        path.field() == "nodeTaints"
    }

    fn is_mask(&self, path: &Path, value: &Value) -> bool {
        value.as_str().is_some_and(|text| {
            let stars = text.len() >= 3 && text.bytes().all(|byte| byte == b'*');
            stars && (text.len() >= 6 || self.is_secret(path))
                || text.eq_ignore_ascii_case("<redacted>")
        })
    }
}
