//! Spells a change to the rules of a security or firewall policy, which Compute takes one rule at a time.

use http::Method;
use serde_json::Value;

use super::update::mark_removed;
use crate::engine::{Intent, Writes};
use crate::error::{Error, Result};
use crate::gcp::{Call, Link, quirks};
use crate::http::json;
use crate::merge::Merged;

pub const RULES: &str = "rules";
/// The priority of the rule that every policy must have.
const DEFAULT_RULE: &str = "2147483647";

/// New rules come first and removals last, so that a rule which moves to another priority is never missing.
pub fn calls(link: &Link, merged: &Merged) -> Result<Writes<Call>> {
    if !merged.unknown.under(RULES).is_empty() {
        // It is planned again once they are known.
        return Ok(Vec::new());
    }
    let sent = by_priority(&merged.body)?;
    let (old, new) = (by_priority(&merged.before)?, by_priority(&merged.after)?);
    let is_security = quirks::is_compute(link, "securityPolicies");
    let call = |link: Link, body| Call {
        // A security policy's rule methods take no request id.
        retry_key: (!is_security).then_some("requestId"),
        ..Call::compute(Method::POST, link, body)
    };
    let method = |name| link.bare().child(name);
    let (mut added, mut changed, mut removed) = (Vec::new(), Vec::new(), Vec::new());
    for ((priority, rule), (_, body)) in new.iter().zip(sent) {
        let mut body = body.clone();
        match old.iter().find(|(other, _)| other == priority) {
            None => {
                let add = call(method("addRule")?, Some(body));
                added.push((Intent::part("add rule", [priority]), add));
            }
            Some((_, before)) if before != rule => {
                let mut link = method("patchRule")?.with("priority", priority);
                let cleared = cleared(before, rule);
                if !is_security {
                    mark_removed(before, rule, &mut body);
                } else if !cleared.is_empty() {
                    link = link.with("updateMask", &cleared.join(","));
                }
                changed.push((
                    Intent::part("update rule", [priority]),
                    call(link, Some(body)),
                ));
            }
            Some(_) => {}
        }
    }
    for (priority, _) in &old {
        if new.iter().any(|(other, _)| other == priority) {
            continue;
        }
        if priority == DEFAULT_RULE {
            return Err(Error::input("a policy's default rule cannot be removed")
                .hint(format!("write the rule with priority {DEFAULT_RULE} too")));
        }
        let remove = call(method("removeRule")?.with("priority", priority), None);
        removed.push((Intent::part("remove rule", [priority]), remove));
    }
    Ok([added, changed, removed].concat())
}

fn by_priority(policy: &Value) -> Result<Vec<(String, &Value)>> {
    let mut rules: Vec<(String, &Value)> = Vec::new();
    for rule in json::items(&policy[RULES]) {
        let priority = match &rule["priority"] {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if rule["priority"].is_null() || rules.iter().any(|(other, _)| *other == priority) {
            return Err(
                Error::input("each rule of a policy needs a `priority` of its own")
                    .hint("Google finds a rule by that number"),
            );
        }
        rules.push((priority, rule));
    }
    Ok(rules)
}

/// The dotted fields that `after` removes or empties. A security policy keeps them unless the mask names them.
fn cleared(before: &Value, after: &Value) -> Vec<String> {
    let field = |(key, old): (&String, &Value)| match &after[key] {
        new if new == old => Vec::new(),
        new @ Value::Object(_) => {
            let inside = cleared(old, new).into_iter();
            inside.map(|field| format!("{key}.{field}")).collect()
        }
        new if new.is_null() || new == "" || new.as_array().is_some_and(Vec::is_empty) => {
            vec![key.clone()]
        }
        _ => Vec::new(),
    };
    json::fields(before).flat_map(field).collect()
}
