//! Some rules of a project, in the order in which Compute weighs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rule::{Rule, tag_symbol};
use crate::firewall::{self, Access, Direction, Ruleset};

/// A rule and its meaning, which is worked out once.
#[derive(Clone)]
pub struct Modelled {
    pub rule: Arc<Rule>,
    pub model: Arc<firewall::Rule>,
}

impl Modelled {
    /// `written` is false for a rule that is only known from the cloud.
    pub fn new(rule: Rule, written: bool) -> Self {
        Self {
            model: Arc::new(firewall::Rule {
                written,
                ..rule.model()
            }),
            rule: Arc::new(rule),
        }
    }

    fn place(&self) -> Place {
        (self.rule.rank(), self.rule.name.clone())
    }
}

type Place = ((u16, Access), String);

/// Rules by network.
#[derive(Clone, Default)]
pub struct Networks(BTreeMap<String, BTreeMap<Place, Arc<firewall::Rule>>>);

impl Networks {
    /// Takes one rule out and puts another in.
    pub fn swap(&mut self, old: Option<&Modelled>, new: Option<&Modelled>) {
        if let Some(old) = old
            && let Some(rules) = self.0.get_mut(&old.rule.network)
        {
            rules.remove(&old.place());
        }
        if let Some(new) = new {
            let rules = self.0.entry(new.rule.network.clone()).or_default();
            rules.insert(new.place(), Arc::clone(&new.model));
        }
    }

    /// One network's rules and the two implied ones. Those have the last priority, at which the deny wins a tie.
    pub fn ruleset(&self, network: &str) -> Ruleset {
        let implied = |effect, direction, access| {
            let label = format!("the implied rule that {effect}");
            Arc::new(firewall::Rule::fallback(&label, direction, access))
        };
        let deny = implied("denies ingress", Direction::Inbound, Access::Deny);
        let allow = implied("allows egress", Direction::Outbound, Access::Allow);
        let none = BTreeMap::new();
        let rules = self.0.get(network).unwrap_or(&none);
        let last_allows: Place = ((u16::MAX, Access::Allow), String::new());
        let above = rules.range(..&last_allows).map(|(_, rule)| rule);
        let below = rules.range(&last_allows..).map(|(_, rule)| rule);
        Ruleset::new(above.chain([&deny]).chain(below).chain([&allow]).cloned())
    }

    /// The same, for questions about the machines that `rule` is aimed at.
    pub fn ruleset_for(&self, rule: &Rule) -> Ruleset {
        let targets = rule.targets();
        let own = targets.symbols().first().cloned();
        let rules = self.ruleset(&rule.network).protecting(targets);
        match own.or(rule.mark.policy.as_deref().map(tag_symbol)) {
            Some(own) => rules.with_alias("self", own),
            None => rules,
        }
    }
}

impl<'a> FromIterator<&'a Modelled> for Networks {
    fn from_iter<I: IntoIterator<Item = &'a Modelled>>(rules: I) -> Self {
        let mut networks = Self::default();
        rules
            .into_iter()
            .for_each(|rule| networks.swap(None, Some(rule)));
        networks
    }
}
