//! The services of which the sandbox serves a call or two: STS, IAM, load balancers and Secrets Manager.

use serde_json::{Value, json};

use super::query::Query;
use super::{ACCOUNT, Scope, unknown_action};
use crate::json::Json;
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};
use crate::world::World;

const USER: &str = "sandbox";

pub fn query(world: &mut World, scope: Scope, action: &str, query: &Query) -> Outcome<Value> {
    let user = query.get("UserName").unwrap_or(USER);
    let keys = format!("aws/global/access-key/{user}");
    Ok(match (scope.service, action) {
        ("sts", "GetCallerIdentity") => {
            json!({"Account": ACCOUNT, "UserId": "SANDBOXUSERID", "Arn": format!("arn:aws:iam::{ACCOUNT}:user/{USER}")})
        }
        ("iam", "ListAccessKeys") => {
            let first = access_key(user, "SANDBOXKEYID", "2026-01-01T00:00:00Z");
            let keys: Value = [&first]
                .into_iter()
                .chain(world.store.children(&keys).map(|(_, key)| key))
                .cloned()
                .collect();
            json!({"AccessKeyMetadata": keys, "IsTruncated": false})
        }
        ("iam", "CreateAccessKey") => {
            let mut key = access_key(
                user,
                &format!("SANDBOX{}", stamps::hex(13).to_uppercase()),
                &stamps::now(),
            );
            world
                .store
                .put(&format!("{keys}/{}", key.text("AccessKeyId")), key.clone());
            key.set("SecretAccessKey", stamps::hex(40));
            json!({"AccessKey": key})
        }
        ("elasticloadbalancing", "CreateLoadBalancer") => {
            create_balancer(&mut world.store, scope.region, query)?
        }
        ("elasticloadbalancing", "DescribeLoadBalancers") => {
            describe_balancers(&world.store, scope.region, query)?
        }
        _ => return Err(unknown_action(action)),
    })
}

fn access_key(user: &str, id: &str, created: &str) -> Value {
    json!({"UserName": user, "AccessKeyId": id, "Status": "Active", "CreateDate": created})
}

/// The classic API and version 2 share a signing name. Without a `Version`, the parameters tell.
fn is_classic(query: &Query) -> bool {
    match query.get("Version") {
        Some(version) => version == "2012-06-01",
        None => query
            .get("LoadBalancerName")
            .or(query.get("LoadBalancerNames.member.1"))
            .is_some(),
    }
}

fn balancers(region: &str, query: &Query) -> String {
    format!(
        "aws/{region}/{}",
        if is_classic(query) {
            "classic-load-balancer"
        } else {
            "load-balancer"
        }
    )
}

fn create_balancer(store: &mut Store, region: &str, query: &Query) -> Outcome<Value> {
    let name = query.required(if is_classic(query) {
        "LoadBalancerName"
    } else {
        "Name"
    })?;
    let groups = query.texts("SecurityGroups.member");
    let vpc = groups
        .first()
        .and_then(|id| store.get(&super::ec2::key(region, id)))
        .map(|group| group.text("vpc"));
    let mut balancer = json!({"LoadBalancerName": name, "DNSName": format!("{name}.{region}.elb.amazonaws.com"), "SecurityGroups": groups});
    if is_classic(query) {
        balancer.set("VPCId", vpc);
    } else {
        balancer.set("VpcId", vpc);
        balancer.set(
            "LoadBalancerArn",
            format!(
                "arn:aws:elasticloadbalancing:{region}:{ACCOUNT}:loadbalancer/app/{name}/{}",
                stamps::hex(16)
            ),
        );
    }
    store.put(
        &format!("{}/{name}", balancers(region, query)),
        balancer.clone(),
    );
    Ok(if is_classic(query) {
        json!({"DNSName": balancer["DNSName"]})
    } else {
        json!({"LoadBalancers": [balancer]})
    })
}

fn describe_balancers(store: &Store, region: &str, query: &Query) -> Outcome<Value> {
    let (names, list) = match is_classic(query) {
        true => (
            query.texts("LoadBalancerNames.member"),
            "LoadBalancerDescriptions",
        ),
        false => (query.texts("Names.member"), "LoadBalancers"),
    };
    let all = store
        .under(&balancers(region, query))
        .map(|(_, balancer)| balancer);
    let found: Vec<&Value> = all
        .filter(|balancer| names.is_empty() || names.contains(&balancer.text("LoadBalancerName")))
        .collect();
    require!(
        found.len() >= names.len(),
        "LoadBalancerNotFound",
        "Load balancers '[{}]' not found",
        names.join(", ")
    );
    Ok(json!({list: found}))
}

pub fn json(world: &mut World, scope: Scope, action: &str, input: &Value) -> Outcome<Value> {
    if scope.service != "secretsmanager" {
        return Err(unknown_action(action));
    }
    let arn_start = format!("arn:aws:secretsmanager:{}:{ACCOUNT}:secret:", scope.region);
    let name = input
        .text(if action == "CreateSecret" {
            "Name"
        } else {
            "SecretId"
        })
        .trim_start_matches(&arn_start);
    let key = format!("aws/{}/secret/{name}", scope.region);
    let found = world.store.get(&key).cloned();
    let missing = || {
        Refusal::bad(
            "ResourceNotFoundException",
            "Secrets Manager can't find the specified secret.",
        )
    };
    match action {
        "GetSecretValue" => {
            let mut secret = found.ok_or_else(missing)?;
            // These are Cloud Control's part of the record.
            secret.merge_patch(&json!({"model": null, "tags": null}));
            return Ok(secret);
        }
        "CreateSecret" => {
            require!(
                found.is_none(),
                "ResourceExistsException",
                "The operation failed because the secret {name} already exists."
            );
        }
        "PutSecretValue" => drop(found.ok_or_else(missing)?),
        _ => return Err(unknown_action(action)),
    }
    let answer =
        json!({"ARN": format!("{arn_start}{name}"), "Name": name, "VersionId": stamps::guid()});
    let mut secret = answer.clone();
    secret.fill(&json!({
        "SecretString": input["SecretString"], "SecretBinary": input["SecretBinary"],
        "VersionStages": ["AWSCURRENT"], "CreatedDate": stamps::unix_ms() as f64 / 1000.0,
    }));
    world.store.put(&key, secret);
    Ok(answer)
}
