//! A network's VPC rules as one firewall of an estate.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::rule::Rule;
use super::{Firewall as Rules, link};
use crate::engine::{Kind, Prospect};
use crate::firewall::{self, Access, Direction};
use crate::gcp::Link;
use crate::http::json::items;
use crate::reach::{Entry, Firewall};

pub(in crate::gcp) use super::rule::tag_symbol;

/// The live rules of a network, as the plan leaves them.
pub(in crate::gcp) fn rules(network: &Link, live: &Value, plan: &[Prospect]) -> Firewall {
    let project = network.project().unwrap_or_default();
    let id = |name: &str| {
        link(project, name)
            .map(|link| link.id())
            .unwrap_or_default()
    };
    let own = || plan.iter().filter(|it| it.kind == Rules::NAME);
    let replaced = own().filter(|it| it.deletes() || it.wanted::<Rule>().is_some());
    let gone = replaced
        .map(|it| &it.id)
        .chain(own().flat_map(|it| &it.removed));
    let gone = HashSet::<&String>::from_iter(gone);
    let entries = || {
        let mut entries = BTreeMap::new();
        let mut add = |rule: &Rule, place| {
            entries.insert(
                (rule.rank(), rule.name.clone()),
                Entry::new(rule.model(), place),
            );
        };
        for live in items(live) {
            let name = live["name"].as_str().unwrap_or_default();
            if !gone.contains(&id(name)) {
                add(
                    &Rule::read(live)
                        .map_err(|why| format!("the rule {name} cannot be read: {why}"))?,
                    None,
                );
            }
        }
        for prospect in own() {
            let is_here =
                |rule: &&Rule| rule.network == network.name() && prospect.id == id(&rule.name);
            if let Some(rule) = prospect.wanted().filter(is_here) {
                add(rule, prospect.place());
            }
        }
        Ok(entries.into_values().collect())
    };
    Firewall::new(format!("the VPC rules of {}", network.name()), entries())
}

/// What decides once no rule and no policy has.
pub(in crate::gcp) fn implied(network: &Link) -> Firewall {
    let rules = [
        (
            "the implied rule that denies ingress",
            Direction::Inbound,
            Access::Deny,
        ),
        (
            "the implied rule that allows egress",
            Direction::Outbound,
            Access::Allow,
        ),
    ];
    let entry = |(label, direction, access)| {
        Entry::new(firewall::Rule::fallback(label, direction, access), None)
    };
    Firewall::new(
        format!("network {}", network.name()),
        Ok(rules.map(entry).into()),
    )
}
