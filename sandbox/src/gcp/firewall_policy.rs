//! Network firewall policies: their rules, their default rules and their associations.

use serde_json::{Value, json};

use super::compute::{Place, find, full_link, invalid, key};
use super::firewall::{is_ipv6, protocol, shuffle};
use super::{network, no_route};
use crate::json::{Json, is_empty_list};
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, Reply, Request, require};

pub const COLLECTION: &str = "firewallPolicies";
const LAST_PRIORITY: i64 = 2_147_483_547;
const INSPECT: &str = "apply_security_profile_group";

/// Gives a new policy its fingerprint and the four rules that pass everything on.
pub fn shape(policy: &mut Value) {
    if policy.has("fingerprint") {
        return;
    }
    policy.set("fingerprint", stamps::fingerprint());
    for (priority, direction, field, range) in [
        (2_147_483_644, "EGRESS", "destIpRanges", "::/0"),
        (2_147_483_645, "INGRESS", "srcIpRanges", "::/0"),
        (2_147_483_646, "EGRESS", "destIpRanges", "0.0.0.0/0"),
        (2_147_483_647, "INGRESS", "srcIpRanges", "0.0.0.0/0"),
    ] {
        let rule = json!({
            "kind": "compute#firewallPolicyRule", "priority": priority, "action": "goto_next", "direction": direction,
            "description": "default rule", "enableLogging": false, "ruleTupleCount": 2,
            "match": {field: [range], "layer4Configs": [{"ipProtocol": "all"}]},
        });
        policy.push("rules", rule);
    }
}

/// A network's rules, with its global policy and its policy in the region.
pub fn effective(store: &Store, request: &Request, place: &Place) -> Outcome {
    let link = full_link(
        place.project,
        "network",
        &request.param("network").unwrap_or_default(),
    )?;
    let rules = network::rules_of(store, place.project, find(store, &link)?);
    let mut answer = json!({"firewalls": rules});
    for (scope, sort) in [("global", "NETWORK"), (&place.scope, "NETWORK_REGIONAL")] {
        for (_, policy) in store.under(&key(&format!(
            "projects/{}/{scope}/{COLLECTION}",
            place.project
        ))) {
            if policy
                .list("associations")
                .iter()
                .any(|it| it["attachmentTarget"] == link)
            {
                answer.push(
                    "firewallPolicys",
                    json!({"name": policy["name"], "type": sort, "rules": policy["rules"]}),
                );
            }
        }
    }
    Ok(Reply::json(200, &answer))
}

/// The network that keeps a policy from being deleted.
pub fn user_of(record: &Value) -> Option<String> {
    Some(
        record
            .list("associations")
            .first()?
            .text("attachmentTarget")
            .to_owned(),
    )
}

/// The policy after one of its own methods.
pub fn act(
    store: &mut Store,
    request: &Request,
    place: &Place,
    live: &Value,
    body: &Value,
) -> Outcome<Value> {
    let mut policy = live.clone();
    let (mut rules, mut associations) = (
        live.list("rules").to_vec(),
        live.list("associations").to_vec(),
    );
    match place.verb.unwrap_or_default() {
        "addRule" => rules.push(checked(body.clone(), &rules)?),
        "patchRule" => {
            let mut rule = take_rule(&mut rules, request)?;
            rule.merge_patch(body);
            rules.push(checked(rule, &rules)?);
        }
        "removeRule" => _ = take_rule(&mut rules, request)?,
        "addAssociation" => {
            let name = body.text("name");
            if name.is_empty() || associations.iter().any(|it| it["name"] == name) {
                return Err(invalid(
                    "name",
                    name,
                    "An association needs a name of its own.",
                ));
            }
            let network = full_link(
                place.project,
                "attachmentTarget",
                body.text("attachmentTarget"),
            )?;
            find(store, &network)?;
            release(store, request, place, &network)?;
            associations.retain(|it| it["attachmentTarget"] != network);
            associations.push(json!({"name": name, "attachmentTarget": network}));
        }
        "removeAssociation" => {
            let name = request.param("name").unwrap_or_default();
            let position = associations.iter().position(|it| it["name"] == name);
            associations.remove(
                position.ok_or_else(|| invalid("name", name, "There is no such association."))?,
            );
        }
        _ => return Err(no_route()),
    }
    rules.sort_by_key(|rule| rule.integer("priority"));
    policy.set("rules", rules);
    policy.set("associations", associations);
    policy.set("fingerprint", stamps::fingerprint());
    Ok(policy)
}

/// Takes a network from the policy that it has in this scope, if the request allows that.
fn release(store: &mut Store, request: &Request, place: &Place, network: &str) -> Outcome<()> {
    let scope = key(&Place {
        name: None,
        ..place.clone()
    }
    .path());
    let is_its = |association: &Value| association["attachmentTarget"] == network;
    let holder =
        (store.under(&scope)).find(|(_, policy)| policy.list("associations").iter().any(is_its));
    let Some(holder) = holder.map(|(key, _)| key.to_owned()) else {
        return Ok(());
    };
    require!(
        request.param("replaceExistingAssociation").as_deref() == Some("true"),
        "invalid",
        "The network '{network}' is already associated with a firewall policy."
    );
    store.update(&holder, |policy| {
        let mut kept = policy.list("associations").to_vec();
        kept.retain(|it| !is_its(it));
        policy.set("associations", kept);
        policy.set("fingerprint", stamps::fingerprint());
        policy.prune(&is_empty_list);
    });
    Ok(())
}

fn take_rule(rules: &mut Vec<Value>, request: &Request) -> Outcome<Value> {
    let text = request.param("priority").unwrap_or_default();
    let priority = text.parse().ok().filter(|it| *it <= LAST_PRIORITY);
    let position = rules
        .iter()
        .position(|rule| rule.integer("priority") == priority);
    let message = format!(
        "Invalid value for field 'priority': '{text}'. The firewall policy does not contain a rule at priority {text}."
    );
    Ok(rules.remove(position.ok_or_else(|| Refusal::bad("invalid", message))?))
}

fn checked(mut rule: Value, others: &[Value]) -> Outcome<Value> {
    rule.prune(&|value| value.is_null() || is_empty_list(value));
    rule.fill(&json!({
        "kind": "compute#firewallPolicyRule", "description": "", "direction": "INGRESS", "ruleTupleCount": 2,
        "targetType": "INSTANCES",
    }));
    let (priority, action) = (rule.integer("priority"), rule.text("action"));
    let far = if rule["direction"] == "INGRESS" {
        "src"
    } else {
        "dest"
    };
    let mut matched = rule["match"].as_object().into_iter().flatten();
    for (broken, field, why) in [
        (
            !priority.is_some_and(|it| (0..=LAST_PRIORITY).contains(&it)),
            "priority",
            "It is missing or reserved.",
        ),
        (
            others.iter().any(|it| it.integer("priority") == priority),
            "priority",
            "Cannot have rules with the same priorities.",
        ),
        (
            !["allow", "deny", "goto_next", INSPECT].contains(&action),
            "action",
            "The action is not known.",
        ),
        (
            action == "goto_next" && rule["enableLogging"] == true,
            "enableLogging",
            "A goto_next rule cannot log.",
        ),
        (
            (action == INSPECT) == rule.text("securityProfileGroup").is_empty(),
            "securityProfileGroup",
            "It goes with its action, and with no other.",
        ),
        (
            !rule.has("match.layer4Configs"),
            "match.layer4Configs",
            "At least one is required.",
        ),
        (
            !matched.any(|(field, _)| field.starts_with(far)),
            "match",
            "The rule must name its peers.",
        ),
    ] {
        if broken {
            return Err(invalid(field, rule.at(field), why));
        }
    }
    let ranges = ["match.srcIpRanges", "match.destIpRanges"];
    is_ipv6(&rule, ranges)?;
    for item in rule.list_mut("match.layer4Configs") {
        protocol("match.layer4Configs", "ipProtocol", item)?;
    }
    for field in ranges.into_iter().chain(["match.layer4Configs"]) {
        shuffle(rule.list_mut(field));
    }
    for field in ["match.srcSecureTags", "targetSecureTags"] {
        (rule.list_mut(field).iter_mut()).for_each(|tag| tag.set("state", "EFFECTIVE"));
    }
    Ok(rule)
}
