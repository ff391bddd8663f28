//! From a PUT's body to the record that reads return: checks, defaults and respellings.

use serde_json::{Value, json};

use super::id::Id;
use super::{TENANT, catalog, network};
use crate::json::{Json, entries, is_empty_list};
use crate::stamps::{self, guid_of};
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};

const STATE: &str = "properties.provisioningState";

/// Accepted, and never returned.
const WRITE_ONLY: [&str; 6] = [
    "properties.administratorLoginPassword",
    "properties.createMode",
    "properties.osProfile.adminPassword",
    "properties.osProfile.customData",
    "properties.protectedSettings",
    "properties.servicePrincipalProfile.secret",
];

/// Refuses the read-only values that some services do not take back.
pub fn refuse_echoes(id: &Id, body: &Value, live: Option<&Value>) -> Outcome<()> {
    let state = body.text(STATE);
    require!(
        id.is_network() || state.is_empty() || live.is_none_or(|live| live.text(STATE) == state),
        "InvalidRequestContent",
        "The read-only property 'provisioningState' does not match its present value."
    );
    require!(
        !entries(body.at("identity.userAssignedIdentities"))
            .any(|(_, value)| value.has("principalId") || value.has("clientId")),
        "InvalidIdentityValues",
        "Invalid value for the identities. The 'UserAssignedIdentities' property keys should only be empty json objects, null or the resource existing property."
    );
    Ok(())
}

pub fn require_secrets(body: &Value) -> Outcome<()> {
    for secret in body.list("properties.configuration.secrets") {
        require!(
            secret.has("value") || secret.has("keyVaultUrl"),
            "ContainerAppSecretInvalid",
            "Container app secret(s) with name(s) '{}' are invalid: value or keyVaultUrl and identity should be provided.",
            secret.text("name")
        );
    }
    Ok(())
}

/// The record, as it is once its operation has succeeded. Whatever the body leaves out is gone.
pub fn record(store: &Store, id: &Id, mut body: Value, live: Option<&Value>) -> Outcome<Value> {
    body.prune(&Value::is_null);
    for field in ["id", "name", "type", "etag", "systemData", STATE]
        .iter()
        .chain(&WRITE_ONLY)
    {
        body.remove(field);
    }
    for secret in body.list_mut("properties.configuration.secrets") {
        secret.remove("value");
    }
    require!(
        !body.has("properties") || body.at("properties").is_object(),
        "InvalidRequestContent",
        "The request content is not valid: 'properties' must be an object."
    );
    require_name(id)?;
    let group = id.group().and_then(|group| store.get(&group.key()));
    let spelled = group.map_or(id.clone(), |group| id.clone().in_group(group.text("name")));
    let mut record = match live {
        Some(live) => json!({"id": live["id"], "name": live["name"], "type": live["type"]}),
        None if id.is_group() => {
            json!({"id": spelled.in_group(id.name()).to_string(), "name": id.name(), "type": id.type_name()})
        }
        None => json!({"id": spelled.to_string(), "name": id.name(), "type": id.type_name()}),
    };
    record.fill(&body);
    locate(id, &mut record, live)?;
    tags(&mut record)?;
    identity(id, &mut record)?;
    if id.is_network() {
        network::shape(id, &mut record, live)?;
    } else {
        service(store, id, &mut record, live)?;
    }
    let stateless = id.kind().starts_with("microsoft.authorization/")
        || id.kind().starts_with("microsoft.managedidentity/");
    if id.is_group() || (id.is_top_level() && !stateless) {
        set_state(&mut record, "Succeeded");
    }
    if id.is_network() {
        set_etag(&mut record, live.map_or("", |live| live.text("etag")));
        if live.is_none() {
            renew_etag(&mut record);
        }
    }
    Ok(record)
}

fn require_name(id: &Id) -> Outcome<()> {
    let name = id.name();
    if id.is_group() {
        let allowed = |c: char| c.is_alphanumeric() || "-_().".contains(c);
        require!(
            name.chars().count() <= 90 && name.chars().all(allowed) && !name.ends_with('.'),
            "InvalidResourceGroup",
            "The provided resource group name '{name}' has invalid characters or is too long."
        );
    }
    if id.kind() == "microsoft.storage/storageaccounts" {
        require!(
            (3..=24).contains(&name.len())
                && name
                    .chars()
                    .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit()),
            "AccountNameInvalid",
            "{name} is not a valid storage account name. It must be between 3 and 24 characters in length and use numbers and lower-case letters only."
        );
    }
    Ok(())
}

fn locate(id: &Id, record: &mut Value, live: Option<&Value>) -> Outcome<()> {
    let location = catalog::spell_location(id, record.text("location"));
    if location.is_empty() {
        require!(
            !catalog::needs_location(id),
            "LocationRequired",
            "The location property is required for this definition."
        );
        return Ok(());
    }
    if let Some(old) = live
        .map(|live| live.text("location"))
        .filter(|old| !old.is_empty() && *old != location)
    {
        let code = if id.is_group() {
            "InvalidResourceGroupLocation"
        } else {
            "InvalidResourceLocation"
        };
        let message = format!(
            "The resource '{}' already exists in location '{old}'. It cannot be created in location '{location}'.",
            id.name()
        );
        return Err(Refusal::new(409, code, message));
    }
    record.set("location", location);
    Ok(())
}

/// Tag values come back as strings.
fn tags(record: &mut Value) -> Outcome<()> {
    let Some(tags) = record.get_mut("tags") else {
        return Ok(());
    };
    let invalid = || {
        Refusal::bad(
            "InvalidRequestContent",
            "The request content is not valid: 'tags' must map names to strings.",
        )
    };
    for (name, value) in tags.as_object_mut().ok_or_else(invalid)? {
        require!(
            !name.contains(['<', '>', '%', '&', '\\', '?', '/']),
            "InvalidTagNameCharacters",
            "The tag name '{name}' has reserved characters '<,>,%,&,\\,?,/'."
        );
        match value {
            Value::String(_) => {}
            Value::Bool(flag) => *value = (if *flag { "True" } else { "False" }).into(),
            Value::Number(number) => *value = number.to_string().into(),
            _ => return Err(invalid()),
        }
    }
    Ok(())
}

fn identity(id: &Id, record: &mut Value) -> Outcome<()> {
    let kind = record.text("identity.type").to_lowercase();
    if kind.contains("systemassigned") {
        record.set("identity.principalId", guid_of(&id.key()));
        record.set("identity.tenantId", TENANT);
    }
    if let Some(Value::Object(assigned)) = record.at_mut("identity.userAssignedIdentities") {
        require!(
            kind.contains("userassigned"),
            "InvalidIdentityValues",
            "User-assigned identities need the identity type 'UserAssigned'."
        );
        let describe = |name: &String| {
            let key = super::id::key(name);
            let ids =
                json!({"principalId": guid_of(&key), "clientId": guid_of(&format!("{key}#"))});
            (name.replace("/resourceGroups/", "/resourcegroups/"), ids)
        };
        *assigned = assigned.keys().map(describe).collect();
    }
    Ok(())
}

/// What is particular to the services outside Microsoft.Network.
fn service(store: &Store, id: &Id, record: &mut Value, live: Option<&Value>) -> Outcome<()> {
    let (name, key) = (id.name(), id.key());
    let endpoint = |service| {
        (
            service,
            format!("https://{name}.{service}.core.windows.net/"),
        )
    };
    let created = live.map_or_else(
        || stamps::now().into(),
        |live| live.at("properties.createdAt").clone(),
    );
    if id.kind().starts_with("microsoft.servicebus/namespaces/") {
        let parent = id.parent().and_then(|parent| store.get(&parent.key()));
        record.set("location", parent.map(|parent| parent.text("location")));
    }
    let defaults = match id.kind().trim_start_matches("microsoft.") {
        "servicebus/namespaces" | "eventhub/namespaces" => {
            record.fill(&json!({"sku": {"name": "Standard"}}));
            record.set("sku.tier", record.at("sku.name").clone());
            json!({"tags": {}, "properties": {
                "metricId": format!("{}:{name}", id.subscription()), "createdAt": created, "status": "Active",
                "serviceBusEndpoint": format!("https://{name}.servicebus.windows.net:443/"),
            }})
        }
        "servicebus/namespaces/topics" | "servicebus/namespaces/queues" => json!({"properties": {
            "defaultMessageTimeToLive": "P10675199DT2H48M5.4775807S", "maxSizeInMegabytes": 1024,
            "requiresDuplicateDetection": false, "duplicateDetectionHistoryTimeWindow": "PT10M",
            "enableBatchedOperations": true, "sizeInBytes": 0, "status": "Active", "supportOrdering": true,
            "autoDeleteOnIdle": "P10675199DT2H48M5.4775807S", "enablePartitioning": false,
            "enableExpress": false, "createdAt": created,
        }}),
        "storage/storageaccounts" => {
            json!({"kind": "StorageV2", "tags": {}, "sku": {"tier": "Standard"}, "properties": {
                "networkAcls": {"bypass": "AzureServices", "virtualNetworkRules": [], "ipRules": [], "defaultAction": "Allow"},
                "supportsHttpsTrafficOnly": true, "accessTier": "Hot", "privateEndpointConnections": [],
                "encryption": {"keySource": "Microsoft.Storage"},
                "primaryLocation": record["location"], "statusOfPrimary": "available",
                "primaryEndpoints": Value::from_iter(["blob", "dfs", "file", "queue", "table"].map(endpoint)),
            }})
        }
        "managedidentity/userassignedidentities" => json!({"tags": {}, "properties": {
            "tenantId": TENANT, "principalId": guid_of(&key), "clientId": guid_of(&format!("{key}#")),
        }}),
        "containerservice/managedclusters" => cluster(record, name),
        "keyvault/vaults" => {
            json!({"properties": {"accessPolicies": [], "vaultUri": format!("https://{name}.vault.azure.net/")}})
        }
        "keyvault/vaults/secrets" => {
            record.remove("properties.value");
            json!({"properties": {"attributes": {"enabled": true}}})
        }
        "web/sites" => {
            close_restrictions(record, "properties.siteConfig.ipSecurityRestrictions");
            if record
                .remove("properties.siteConfig.appSettings")
                .is_array()
            {
                record.set("properties.siteConfig.appSettings", Value::Null);
            }
            json!({"kind": "app", "properties": {"state": "Running", "defaultHostName": format!("{name}.azurewebsites.net")}})
        }
        "web/sites/config" => {
            close_restrictions(record, "properties.ipSecurityRestrictions");
            json!({})
        }
        "authorization/roleassignments" => role_assignment(store, id, record, live)?,
        _ => json!({}),
    };
    record.fill(&defaults);
    Ok(())
}

fn cluster(record: &mut Value, name: &str) -> Value {
    let pool = json!({
        "osDiskSizeGB": 128, "osDiskType": "Managed", "maxPods": 110, "type": "VirtualMachineScaleSets",
        "powerState": {"code": "Running"}, "osType": "Linux", "osSKU": "Ubuntu", "enableFIPS": false,
    });
    for profile in record.list_mut("properties.agentPoolProfiles") {
        profile.prune(&|value| is_empty_list(value) || *value == json!({}));
        profile.fill(&pool);
    }
    json!({"sku": {"name": "Base", "tier": "Free"}, "properties": {
        "powerState": {"code": "Running"}, "kubernetesVersion": "1.31.2", "enableRBAC": true,
        "fqdn": format!("{name}.hcp.azmk8s.io"), "nodeResourceGroup": format!("MC_{name}"),
    }})
}

/// App Service ends a list of restrictions with a rule of its own.
fn close_restrictions(record: &mut Value, path: &str) {
    let rules = record.list(path);
    if !rules.is_empty()
        && !rules
            .iter()
            .any(|rule| rule.integer("priority") == Some(i32::MAX.into()))
    {
        let rule = json!({"ipAddress": "Any", "action": "Deny", "priority": i32::MAX, "name": "Deny all", "description": "Deny all access"});
        record.push(path, rule);
    }
}

fn role_assignment(store: &Store, id: &Id, record: &Value, live: Option<&Value>) -> Outcome<Value> {
    let grant = |record: &Value| {
        let role = record
            .text("properties.roleDefinitionId")
            .rsplit('/')
            .next()
            .unwrap_or_default();
        (
            record.text("properties.principalId").to_lowercase(),
            role.to_lowercase(),
        )
    };
    let (name, wanted) = (id.name(), grant(record));
    require!(
        uuid::Uuid::try_parse(name).is_ok(),
        "InvalidRoleAssignmentId",
        "The role assignment ID '{name}' is not valid. It must be a GUID."
    );
    require!(
        !wanted.0.is_empty() && !wanted.1.is_empty(),
        "InvalidRequestContent",
        "A role assignment needs a principalId and a roleDefinitionId."
    );
    require!(
        live.is_none_or(|live| grant(live) == wanted),
        "RoleAssignmentUpdateNotPermitted",
        "Tenant ID, application ID, principal ID, and scope are not allowed to be updated."
    );
    let key = id.key();
    let collection = key
        .rsplit_once('/')
        .map_or("", |(collection, _)| collection);
    if store
        .children(collection)
        .any(|(other, record)| other != key && grant(record) == wanted)
    {
        return Err(Refusal::new(
            409,
            "RoleAssignmentExists",
            "The role assignment already exists.",
        ));
    }
    let scope = id.parent().map(|scope| scope.to_string());
    Ok(json!({"properties": {"scope": scope, "principalType": "ServicePrincipal"}}))
}

/// The children that a new resource comes with, each after its path below that resource.
pub fn born_with(record: &Value) -> Option<(&'static str, Value)> {
    let (path, properties) = match record.text("type").to_lowercase().as_str() {
        "microsoft.servicebus/namespaces"
        | "microsoft.eventhub/namespaces"
        | "microsoft.relay/namespaces" => (
            "authorizationRules/RootManageSharedAccessKey",
            json!({"rights": ["Listen", "Manage", "Send"]}),
        ),
        "microsoft.storage/storageaccounts" => (
            "blobServices/default",
            json!({"deleteRetentionPolicy": {"enabled": false}}),
        ),
        "microsoft.web/sites" => ("config/appsettings", json!({})),
        _ => return None,
    };
    let id = Id::parse(&format!("{}/{path}", record.text("id")))?;
    Some((
        path,
        json!({"id": id.to_string(), "name": id.name(), "type": id.type_name(), "properties": properties}),
    ))
}

/// Gives a record and its embedded children a new state, and with it a new etag.
pub fn stamp(record: &mut Value, state: &str) {
    set_state(record, state);
    renew_etag(record);
}

pub fn renew_etag(record: &mut Value) {
    if record.has("etag") {
        set_etag(record, &format!("W/\"{}\"", stamps::guid()));
    }
}

fn set_state(record: &mut Value, state: &str) {
    record.set(STATE, state);
    network::children(record).for_each(|child| child.set(STATE, state));
    for pool in record.list_mut("properties.agentPoolProfiles") {
        pool.set("provisioningState", state);
    }
}

fn set_etag(record: &mut Value, etag: &str) {
    record.set("etag", etag);
    network::children(record).for_each(|child| child.set("etag", etag));
}
