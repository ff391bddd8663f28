//! A live policy, and all the policies of a project's global scope or of one region.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::FirewallPolicy;
use super::keys::Spec;
use super::rule::{self, Rule};
use crate::engine::{Document, Kind};
use crate::error::{Error, Result};
use crate::firewall::layer::Layer;
use crate::firewall::numbered::List;
use crate::gcp::error::text;
use crate::gcp::{Gcp, Link};
use crate::http::json::items;
use crate::load::State;

/// The priorities above these belong to Google's default rules.
pub const PRIORITIES: RangeInclusive<u32> = 0..=2_147_483_547;

pub fn network_link(project: &str, network: &str) -> Result<Link> {
    Link::reference(project, &["global", "networks"], network)
}

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub name: String,
    pub description: String,
    /// The name of each network, with the name of its association.
    pub networks: BTreeMap<String, String>,
    pub rules: List<Rule>,
    /// Google's own last rules, which are never written.
    pub defaults: List<Rule>,
    /// What no key can say and a delete would lose: packet mirroring rules, and an unusual type.
    pub extras: Map<String, Value>,
    /// The fields by which Google tells this policy from an earlier one of its name.
    pub marks: Map<String, Value>,
    pub fingerprint: Value,
}

fn networks_of(live: &Value) -> BTreeMap<String, String> {
    let entry = |association: &Value| {
        let network = text(association, "attachmentTarget")?.rsplit('/').next()?;
        let name = text(association, "name").unwrap_or_default();
        Some((network.to_owned(), name.to_owned()))
    };
    items(&live["associations"]).filter_map(entry).collect()
}

impl Policy {
    pub fn read(live: &Value) -> Result<Self> {
        let name = text(live, "name").unwrap_or_default();
        let mut rules = rule::read_rules(live).map_err(|reason| {
            Error::failed(format!(
                "the live policy {name} cannot be understood: {reason}"
            ))
            .hint("correct or remove the rule, or manage the policy as a gcp.resource")
        })?;
        let field = |name: &str| Some((name.to_owned(), live.get(name)?.clone()));
        let mirroring = items(&live["packetMirroringRules"]).filter(|rule| {
            rule["priority"].as_u64().unwrap_or_default() <= u64::from(*PRIORITIES.end())
        });
        let mirroring = Some(Vec::from_iter(mirroring.cloned())).filter(|it| !it.is_empty());
        let mirroring = mirroring.map(|rules| ("packetMirroringRules".to_owned(), rules.into()));
        let unusual_type = field("policyType").filter(|(_, value)| value != "VPC_POLICY");
        let marks = ["id", "creationTimestamp", "selfLink"].map(field);
        Ok(Self {
            name: name.to_owned(),
            description: text(live, "description").unwrap_or_default().to_owned(),
            networks: networks_of(live),
            defaults: rules.split_off(&(PRIORITIES.end() + 1)),
            rules,
            extras: unusual_type.into_iter().chain(mirroring).collect(),
            marks: marks.into_iter().flatten().collect(),
            fingerprint: live["fingerprint"].clone(),
        })
    }

    pub fn layer(&self) -> Layer {
        let mut defaults = rule::layer(&self.defaults);
        (defaults.0.iter_mut()).for_each(|(_, rule)| rule.written = false);
        rule::layer(&self.rules)
            .0
            .into_iter()
            .chain(defaults.0)
            .collect()
    }

    /// The keys that say what it holds, empty ones included.
    pub fn keys(&self) -> Map<String, Value> {
        let rules = self
            .rules
            .iter()
            .map(|(priority, rule)| rule.view(*priority));
        Map::from_iter([
            ("description".into(), self.description.as_str().into()),
            ("networks".into(), self.networks.keys().cloned().collect()),
            ("rules".into(), rules.collect()),
        ])
    }

    /// What a diff shows.
    pub fn view(&self) -> Value {
        let mut view = Map::from_iter([("name".into(), self.name.as_str().into())]);
        let is_set = |value: &Value| value != "" && !value.as_array().is_some_and(Vec::is_empty);
        view.extend(self.keys().into_iter().filter(|(_, value)| is_set(value)));
        view.extend(self.extras.clone());
        view.into()
    }

    pub fn response(&self) -> Value {
        let mut response = Map::from_iter([("name".into(), self.name.as_str().into())]);
        response.extend(self.marks.clone().into_iter().chain(self.keys()));
        response.into()
    }
}

/// A document with the keys that name the policy at this link, and these further ones.
pub fn document(link: &Link, keys: Map<String, Value>) -> Value {
    let mut document = Map::new();
    document.insert("kind".into(), FirewallPolicy::NAME.into());
    document.insert("project".into(), link.project().into());
    if let [_, _, _, region, _, _] = link.relative() {
        document.insert("region".into(), region.as_str().into());
    }
    document.insert("name".into(), link.name().into());
    document.extend(keys);
    document.into()
}

/// The policies of one scope. A network can use one of them.
#[derive(Default)]
pub struct Scope {
    /// By name. Each is read only when it is needed, so that a strange one is in nobody else's way.
    pub policies: BTreeMap<String, Value>,
    pub missing_networks: BTreeSet<String>,
}

impl Scope {
    pub async fn list(gcp: &Gcp, beside: &Spec) -> Result<Self> {
        let (collection, mut scope) = (beside.link.parent(), Self::default());
        for listed in gcp.list(&collection).await? {
            let name = text(&listed, "name").unwrap_or_default().to_owned();
            // Every policy has default rules, so an item without rules is only a summary.
            let whole = match listed.get("rules") {
                Some(_) => Some(listed),
                None => gcp.read(&collection.child(&name)?).await?,
            };
            scope.policies.extend(whole.map(|policy| (name, policy)));
        }
        Ok(scope)
    }

    pub async fn read(gcp: &Gcp, documents: &[Document<Spec>]) -> Result<Self> {
        let first = &Document::only(documents)?.spec;
        let mut scope = Self::list(gcp, first).await?;
        let present = documents.iter().filter(|it| it.state() == State::Present);
        let listed = present.flat_map(|document| document.spec.networks.iter().flatten());
        for network in BTreeSet::from_iter(listed) {
            if scope.holders(network).next().is_some() {
                continue;
            }
            match gcp.read(&network_link(&first.project, network)?).await {
                Ok(None) => _ = scope.missing_networks.insert(network.clone()),
                // A role may cover policies and not their networks.
                Err(error) if error.status() != Some(403) => return Err(error),
                _ => {}
            }
        }
        Ok(scope)
    }

    pub fn find(&self, name: &str) -> Result<Option<Policy>> {
        self.policies.get(name).map(Policy::read).transpose()
    }

    /// The policies that users manage. Services such as GKE have their own beside them.
    pub fn of_users(&self) -> impl Iterator<Item = (&String, &Value)> {
        (self.policies.iter()).filter(|(_, live)| live["policySource"] != "SYSTEM")
    }

    /// The names of the policies that this network uses.
    pub fn holders<'a>(&'a self, network: &'a str) -> impl Iterator<Item = &'a String> {
        let holding =
            (self.of_users()).filter(move |(_, live)| networks_of(live).contains_key(network));
        holding.map(|(name, _)| name)
    }
}
