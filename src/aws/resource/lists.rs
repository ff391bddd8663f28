//! What a schema leaves unsaid about its lists: their keys, whether order counts, and whether they grant access.

use serde_json::Value;

use super::schema::Schema;
use super::shape::Shape;
use crate::merge::{Options, Path};

pub(super) const TAG_KEYS: &[&[&str]] = &[&["Key"], &["TagKey"]];
/// No schema keyword names a list's key. These are the fields that do so across the registry's schemas.
pub(super) const ITEM_KEYS: &[&[&str]] = &[
    &["Key"],
    &["TagKey"],
    &["Name"],
    &["Id"],
    &["PolicyName"],
    &["IndexName"],
    &["DeviceName"],
    &["ParameterName"],
];

/// How the names of sets end. Most schemas leave out `insertionOrder`, whose default is that order counts. Each row
/// has a file of go-to-k/cdk-real-drift:tests/corpus in which AWS reorders one, or a type whose schema calls it a set.
const SETS: [&str; 15] = [
    "Subnets",              // AWS__ECS__TaskSet.TaskSet.json
    "SubnetIds",            // AWS::ApiGatewayV2::VpcLink
    "SecurityGroups",       // AWS::AppRunner::VpcConnector
    "SecurityGroupIds",     // AWS::ApiGatewayV2::VpcLink
    "Scopes",               // AWS__Cognito__UserPoolResourceServer.ResourceServer.json
    "AuthFlows",            // AWS__Cognito__UserPoolClient.Client4A7F64DF.json
    "CallbackURLs",         // AWS__Cognito__UserPoolClient.Client.callbackurls.json
    "LogoutURLs",           // AWS__Cognito__UserPoolClient.Client.callbackurls.json
    "AttributeDefinitions", // AWS__DynamoDB__Table.Table.json
    "NonKeyAttributes",     // AWS__DynamoDB__Table.Table.json
    "BootstrapServers",     // AWS__Lambda__EventSourceMapping.Esm.json
    "CapacityProviders",    // AWS__ECS__ClusterCapacityProviderAssociations.CcpaReorder.json
    "FiltersConfig",        // AWS__Bedrock__Guardrail.Guardrail.json
    "AccountIds",           // AWS::AccessAnalyzer::Analyzer
    "Principals",           // AWS::RAM::ResourceShare
];
/// Sorted although its schema says that order counts. See AWS__IoT__ThingType.ThingType.json.
const SORTED: &str = "SearchableAttributes";

/// Lists whose order decides what the resource does, although their schemas call them sets. From general knowledge: a
/// resolver runs its functions in turn, and a table's files are read by position.
pub(super) fn is_sequence(type_name: &str, field: &str) -> bool {
    match type_name {
        "AWS::AppSync::Resolver" => field == "Functions",
        "AWS::Glue::Table" | "AWS::Glue::Partition" => {
            matches!(
                field,
                "Columns" | "PartitionKeys" | "SortColumns" | "BucketColumns"
            )
        }
        _ => false,
    }
}

pub(super) fn is_ordered(shape: &Shape, path: &Path) -> bool {
    let (field, item) = (path.field(), shape.item());
    if let Some(ordered) = shape.stated_order() {
        return ordered && field != SORTED;
    }
    let holds_networks = item.requires("Cidr"); // AWS__EC2__PrefixList.PLD5425AEA.json
    let has_own_order = item.requires("Priority");
    !(holds_networks || has_own_order || SETS.iter().any(|ending| field.ends_with(ending)))
}

pub(super) fn grants_access(type_name: &str, field: &str) -> bool {
    const ENDINGS: [&str; 15] = [
        "Statement",
        "PolicyArns",
        "PolicyReferences",
        "Principals",
        "Permissions",
        "Grants",
        "Members",
        "Users",
        "Ingress",
        "Egress",
        "Allowlist",
        "Addresses",
        "Cidrs",
        "Origins",
        "CorsRules",
    ];
    ENDINGS.iter().any(|ending| field.ends_with(ending))
        || type_name.starts_with("AWS::IAM::") && matches!(field, "Policies" | "Groups" | "Roles")
        || field == "Rules" && (type_name.contains("WAF") || type_name.contains("Firewall"))
}

/// The merge ignores the order of named items, but a pipeline's stages have one. Lists of names and values are left
/// out: they come back shuffled whatever their schema says.
pub(super) fn keep_orders(schema: &Schema, path: &Path, written: &Value, options: &mut Options) {
    match written {
        Value::Object(fields) => {
            for (key, field) in fields {
                keep_orders(schema, &path.key(key), field, options);
            }
        }
        Value::Array(items) => {
            let shape = schema.shape().at(path);
            let item = shape.item();
            let named = item.has_field("Name") || item.has_field("Id");
            if named && is_ordered(&shape, path) && !item.has_field("Value") {
                let own = options.lists.keys().find(|pattern| path.matches(pattern));
                let pattern = own.cloned().unwrap_or_else(|| path.to_string());
                let list = options.lists.entry(pattern).or_default();
                if list.purge != Some(false) {
                    list.ordered.get_or_insert(true);
                }
            }
            for (index, item) in items.iter().enumerate() {
                keep_orders(schema, &path.item(index, item), item, options);
            }
        }
        _ => {}
    }
}
