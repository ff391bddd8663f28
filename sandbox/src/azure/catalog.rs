//! What ARM knows before any resource exists: namespaces, types, regions and built-in roles.

use serde_json::{Value, json};

use super::id::Id;
use crate::wire::{Outcome, Refusal, Reply};

/// Namespace, newest stable api-version, and types. As in the real list, many child types are missing, and
/// some entries, such as `virtualNetworks/listDnsResolvers`, are actions.
const PROVIDERS: &[(&str, &str, &str)] = &[
    ("Microsoft.ApiManagement", "2024-05-01", "service"),
    (
        "Microsoft.App",
        "2025-01-01",
        "containerApps managedEnvironments jobs",
    ),
    (
        "Microsoft.AppConfiguration",
        "2024-05-01",
        "configurationStores",
    ),
    (
        "Microsoft.Authorization",
        "2022-04-01",
        "roleAssignments roleDefinitions locks policyAssignments policyDefinitions",
    ),
    ("Microsoft.Cache", "2024-11-01", "Redis"),
    ("Microsoft.Cdn", "2024-09-01", "profiles profiles/endpoints"),
    ("Microsoft.CognitiveServices", "2024-10-01", "accounts"),
    (
        "Microsoft.Compute",
        "2024-11-01",
        "virtualMachines virtualMachines/extensions virtualMachineScaleSets disks snapshots images availabilitySets sshPublicKeys",
    ),
    (
        "Microsoft.ContainerInstance",
        "2023-05-01",
        "containerGroups",
    ),
    ("Microsoft.ContainerRegistry", "2023-07-01", "registries"),
    (
        "Microsoft.ContainerService",
        "2025-01-01",
        "managedClusters",
    ),
    ("Microsoft.DBforMySQL", "2023-12-30", "flexibleServers"),
    ("Microsoft.DBforPostgreSQL", "2024-08-01", "flexibleServers"),
    ("Microsoft.DocumentDB", "2024-11-15", "databaseAccounts"),
    (
        "Microsoft.EventGrid",
        "2025-02-15",
        "topics systemTopics domains eventSubscriptions",
    ),
    (
        "Microsoft.EventHub",
        "2024-01-01",
        "namespaces namespaces/authorizationrules namespaces/eventhubs",
    ),
    (
        "microsoft.insights",
        "2020-02-02",
        "components actiongroups metricalerts autoscalesettings diagnosticSettings",
    ),
    (
        "Microsoft.KeyVault",
        "2024-11-01",
        "vaults vaults/secrets vaults/keys",
    ),
    ("Microsoft.Logic", "2019-05-01", "workflows"),
    (
        "Microsoft.ManagedIdentity",
        "2023-01-31",
        "userAssignedIdentities",
    ),
    (
        "Microsoft.Network",
        "2024-05-01",
        "virtualNetworks virtualNetworks/listDnsResolvers networkSecurityGroups applicationSecurityGroups routeTables networkInterfaces publicIPAddresses publicIPPrefixes loadBalancers applicationGateways natGateways virtualNetworkGateways privateEndpoints privateDnsZones privateDnsZones/virtualNetworkLinks dnszones dnszones/A azureFirewalls firewallPolicies bastionHosts networkWatchers ipGroups trafficmanagerprofiles",
    ),
    (
        "Microsoft.OperationalInsights",
        "2023-09-01",
        "workspaces clusters",
    ),
    ("Microsoft.Relay", "2024-01-01", "namespaces"),
    (
        "Microsoft.Resources",
        "2021-04-01",
        "resourceGroups deployments tags",
    ),
    ("Microsoft.Search", "2023-11-01", "searchServices"),
    (
        "Microsoft.ServiceBus",
        "2024-01-01",
        "namespaces namespaces/authorizationrules namespaces/queues namespaces/topics namespaces/topics/authorizationrules namespaces/topics/subscriptions namespaces/topics/subscriptions/rules",
    ),
    ("Microsoft.SignalRService", "2024-03-01", "SignalR"),
    ("Microsoft.Sql", "2023-08-01", "servers servers/databases"),
    (
        "Microsoft.Storage",
        "2024-01-01",
        "storageAccounts storageAccounts/blobServices",
    ),
    ("Microsoft.StreamAnalytics", "2020-03-01", "streamingjobs"),
    (
        "Microsoft.Web",
        "2024-04-01",
        "sites serverFarms staticSites",
    ),
];

/// The child types that hold their parent's settings. They have no DELETE, and go only with the parent.
const SETTINGS: &[&str] = &[
    "microsoft.storage/storageaccounts/blobservices",
    "microsoft.storage/storageaccounts/fileservices",
    "microsoft.storage/storageaccounts/queueservices",
    "microsoft.storage/storageaccounts/tableservices",
    "microsoft.web/sites/config",
];

const REGIONS: &[&str] = &[
    "Australia East",
    "Central US",
    "East US",
    "East US 2",
    "France Central",
    "Germany West Central",
    "Japan East",
    "North Europe",
    "South Central US",
    "Southeast Asia",
    "Sweden Central",
    "UK South",
    "West Europe",
    "West US",
    "West US 2",
    "West US 3",
];

const ROLES: &[(&str, &str)] = &[
    ("Owner", "8e3af657-a8ff-443c-a75c-2fe8c4bcb635"),
    ("Contributor", "b24988ac-6180-42a0-ab88-20f7382dd24c"),
    ("Reader", "acdd72a7-3385-48ef-bd42-f606fba81ae7"),
];

/// Answers a request about namespaces. The path is in lower case.
pub fn answer(method: &str, path: &[&str]) -> Option<Outcome> {
    let path = match path {
        ["subscriptions", _, rest @ ..] => rest,
        rest => rest,
    };
    match (method, path) {
        ("GET", ["providers"]) => {
            let all: Vec<Value> = PROVIDERS.iter().map(describe).collect();
            Some(Ok(Reply::json(200, &json!({"value": all}))))
        }
        ("GET", ["providers", namespace]) | ("POST", ["providers", namespace, "register"]) => {
            let found = provider(namespace).map(|found| Reply::json(200, &describe(found)));
            let message = format!("The resource namespace '{namespace}' is invalid.");
            Some(found.ok_or_else(|| Refusal::new(404, "InvalidResourceNamespace", message)))
        }
        _ => None,
    }
}

fn provider(namespace: &str) -> Option<&'static (&'static str, &'static str, &'static str)> {
    PROVIDERS
        .iter()
        .find(|(name, ..)| name.eq_ignore_ascii_case(namespace))
}

fn describe((namespace, stable, types): &(&str, &str, &str)) -> Value {
    let versions = json!([
        "2025-06-01-preview",
        format!("{stable}-preview"),
        stable,
        "2017-04-01"
    ]);
    let describe = |name| json!({"resourceType": name, "locations": REGIONS, "apiVersions": versions, "defaultApiVersion": "2017-04-01"});
    let types: Vec<Value> = types.split(' ').map(describe).collect();
    json!({"namespace": namespace, "registrationState": "Registered", "resourceTypes": types})
}

pub fn needs_location(id: &Id) -> bool {
    let regional = provider(id.namespace()).is_some_and(|(namespace, ..)| {
        ![
            "Microsoft.Authorization",
            "Microsoft.Resources",
            "Microsoft.EventGrid",
        ]
        .contains(namespace)
    });
    id.is_group() || (id.is_top_level() && regional)
}

pub fn has_delete(id: &Id) -> bool {
    !SETTINGS.contains(&id.kind().as_str())
}

pub fn short_location(location: &str) -> String {
    location.replace(' ', "").to_lowercase()
}

/// Some services answer `West Europe`, the rest `westeurope`.
pub fn spell_location(id: &Id, location: &str) -> String {
    let short = short_location(location);
    let long = [
        "microsoft.servicebus",
        "microsoft.eventhub",
        "microsoft.web",
        "microsoft.cache",
    ]
    .contains(&id.namespace().to_lowercase().as_str());
    let found = REGIONS
        .iter()
        .find(|name| long && short_location(name) == short);
    found.map_or(short, |name| (*name).to_owned())
}

pub fn built_in_roles(subscription: &str) -> Vec<Value> {
    let role = |(name, guid): &(&str, &str)| {
        json!({
            "id": format!("/subscriptions/{subscription}/providers/Microsoft.Authorization/roleDefinitions/{guid}"),
            "name": guid,
            "type": "Microsoft.Authorization/roleDefinitions",
            "properties": {"roleName": name, "type": "BuiltInRole", "assignableScopes": ["/"]},
        })
    };
    ROLES.iter().map(role).collect()
}
