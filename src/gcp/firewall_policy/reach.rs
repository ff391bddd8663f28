//! Firewall policies, live and planned, as firewalls of an estate.

use serde_json::Value;

use super::FirewallPolicy;
use super::policy::Policy;
use super::rule::{Rule, read_rules};
use crate::engine::{Kind, Prospect};
use crate::firewall::numbered::List;
use crate::gcp::Link;
use crate::gcp::error::text;
use crate::reach::{Entry, Firewall};

fn entries(rules: &List<Rule>, prospect: Option<&Prospect>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (priority, rule) in rules {
        let origin =
            prospect.and_then(|it| it.place_in("rules", "priority", &priority.to_string()));
        let layer = rule.model(&format!("rule {priority}")).0.into_iter();
        entries.extend(layer.map(|(fate, rule)| Entry {
            fate,
            rule,
            origin: origin.clone(),
        }));
    }
    entries
}

/// An item of the `firewallPolicys` of a network's effective firewalls.
pub(in crate::gcp) fn live(policy: &Value) -> Firewall {
    let name = ["displayName", "shortName", "name"]
        .iter()
        .find_map(|field| text(policy, field));
    let entries = read_rules(policy).map(|rules| entries(&rules, None));
    Firewall::new(
        format!("firewall policy {}", name.unwrap_or_default()),
        entries,
    )
}

/// The policies that a network uses globally or in a region, once the plan is applied.
pub(in crate::gcp) fn planned(
    network: &Link,
    region: Option<&str>,
    live: &[&Value],
    plan: &[Prospect],
) -> Vec<Firewall> {
    let scope = region.map_or_else(|| "global".to_owned(), |region| format!("regions/{region}"));
    let collection = format!(
        "/projects/{}/{scope}/firewallPolicies/",
        network.project().unwrap_or_default()
    );
    let here = plan.iter().filter(|it| it.kind == FirewallPolicy::NAME);
    let here = Vec::from_iter(here.filter_map(|it| Some((it, it.id.split_once(&collection)?.1))));
    let taking = here.iter().find_map(|(prospect, name)| {
        let policy = prospect.wanted::<Policy>()?;
        let entries = policy
            .networks
            .contains_key(network.name())
            .then(|| entries(&policy.rules, Some(prospect)))?;
        Some(Firewall::new(
            format!("firewall policy {name}"),
            Ok(entries),
        ))
    });
    let stays = |policy: &&&Value| {
        let leaves = |(it, name): &(&Prospect, &str)| {
            text(policy, "name") == Some(name) && (it.deletes() || it.wanted::<Policy>().is_some())
        };
        !here.iter().any(leaves)
    };
    match taking {
        Some(firewall) => vec![firewall],
        None => live
            .iter()
            .filter(stays)
            .map(|policy| self::live(policy))
            .collect(),
    }
}
