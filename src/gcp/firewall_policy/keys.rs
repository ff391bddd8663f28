//! The keys of a `gcp.firewall_policy` document, and every check that needs no network.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::policy::{PRIORITIES, network_link};
use super::rule::{Action, Rule};
use crate::engine::Source;
use crate::error::{Error, Result};
use crate::firewall::numbered::List;
use crate::firewall::spelling::is_gce_name;
use crate::firewall::{Direction, Expectation, Protocol, Services, Words};
use crate::gcp::firewall::{accounts, ranges};
use crate::gcp::{Link, network};
use crate::load::{Located, Many, State};

/// What `raw` may hold beyond the fields that have keys. Google would drop a mistyped field, and so widen the rule.
const RAW_FIELDS: &str = "securityProfileGroup targetForwardingRules targetSecureTags targetType tlsInspect \
    match.destAddressGroups match.destFqdns match.destNetworkContext match.destNetworkType match.destRegionCodes \
    match.destThreatIntelligences match.srcAddressGroups match.srcFqdns match.srcNetworkContext match.srcNetworkType \
    match.srcNetworks match.srcRegionCodes match.srcSecureTags match.srcThreatIntelligences";

type Values = Many<Located<String>>;

/// A Google Cloud network firewall policy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "GcpFirewallPolicyKeys")]
pub struct Keys {
    /// Unique among the project's global policies, or those of its region.
    name: Located<String>,
    /// The default is the run's.
    pub project: Option<String>,
    /// Makes it a regional policy. Left out, it is global.
    region: Option<Located<String>>,
    /// Free text. Left out, it is not managed.
    description: Option<String>,
    /// All the networks that use the policy, each by name or link. Left out, they are not managed.
    networks: Option<Values>,
    /// All the rules of both directions, but for Google's default ones. Left out, they are not managed.
    rules: Option<Vec<Located<RuleKeys>>>,
    /// Traffic that the policy itself must allow or deny, or nothing is written.
    #[serde(default)]
    expect: Vec<Located<Expectation>>,
}

/// One rule of a firewall policy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "GcpFirewallPolicyRule")]
struct RuleKeys {
    /// From 0 to 2147483547, and unique across both directions. The lowest that matches a packet decides.
    priority: Located<u32>,
    /// Services to allow, such as `tcp:80,443` or `all`.
    allow: Option<Located<Words>>,
    /// Services to deny.
    deny: Option<Located<Words>>,
    /// Services that skip the policy's other rules, and are left to the firewalls after it.
    goto_next: Option<Located<Words>>,
    /// The ranges that inbound traffic comes from, all of one address family.
    from: Option<Values>,
    /// The ranges that outbound traffic goes to.
    to: Option<Values>,
    /// Narrows the rule to the network's machines at these addresses.
    target_ranges: Option<Values>,
    /// Narrows the rule to the machines with these service accounts.
    target_service_accounts: Option<Values>,
    /// A label, which need not be unique.
    name: Option<String>,
    /// Free text.
    description: Option<String>,
    /// Keeps the rule without enforcing it.
    disabled: Option<bool>,
    /// Logs the connections that the rule decides. Not for `goto_next`.
    logging: Option<bool>,
    /// The whole rule in the API's words, in place of all keys but `priority`: for secure tags, domain names and the like.
    raw: Option<Located<Map<String, Value>>>,
}

pub struct Spec {
    pub project: String,
    pub link: Link,
    pub description: Option<String>,
    /// By name.
    pub networks: Option<BTreeSet<String>>,
    pub rules: Option<List<Rule>>,
    pub expect: Vec<Located<Expectation>>,
    pub warnings: Vec<String>,
}

impl Keys {
    pub fn check(self, project: String, source: &Source) -> Result<Spec> {
        let mut spec = Spec {
            link: self.link(&project)?,
            project,
            description: None,
            networks: None,
            rules: None,
            expect: Vec::new(),
            warnings: Vec::new(),
        };
        let networks = self.networks.map(|written| {
            let names = written.iter().map(|it| network_name(&spec.project, it));
            Error::gather(names).map(BTreeSet::from_iter)
        });
        if source.common.state == State::Absent {
            // They only place the policy before its networks in the order of deletes.
            spec.networks = networks.and_then(Result::ok);
            return Ok(spec);
        }
        let rules = (self.rules).map(|written| parse_rules(&written, &mut spec.warnings));
        let (networks, rules) = (networks.transpose(), rules.transpose());
        let mistakes = [
            networks.as_ref().err().cloned(),
            rules.as_ref().err().cloned(),
            Expectation::validate_all(&self.expect).err(),
        ];
        source.unless_unknown(Error::all(mistakes.into_iter().flatten()))?;
        // A document that waits for a value is not planned, but shows the traffic of the rules that it has.
        (spec.networks, spec.rules) = (networks.unwrap_or_default(), rules.unwrap_or_default());
        (spec.description, spec.expect) = (self.description, self.expect);
        Ok(spec)
    }

    fn link(&self, project: &str) -> Result<Link> {
        let name = network::name(&self.name)?;
        let Some(written) = &self.region else {
            return Link::compute(project, &["global", "firewallPolicies", name]);
        };
        match written.trim().to_ascii_lowercase().as_str() {
            "global" => Link::compute(project, &["global", "firewallPolicies", name]),
            region if is_gce_name(region) => {
                Link::compute(project, &["regions", region, "firewallPolicies", name])
            }
            region => Err(written
                .error(format!("{region:?} is not a region"))
                .hint("write it like europe-west1, or leave the key out for a global policy")),
        }
    }
}

fn network_name(project: &str, written: &Located<String>) -> Result<String> {
    let link = network_link(project, written).map_err(|error| error.at(&written.place))?;
    // A project's number cannot be told from another project without asking.
    let is_number = |project: &str| project.chars().all(|c| c.is_ascii_digit());
    match link.project() {
        Some(other) if other != project && !is_number(other) && !is_number(project) => Err(written
            .error(format!(
                "this network is in project {other}, and the policy in {project}"
            ))),
        _ if is_gce_name(link.name()) => Ok(link.name().to_owned()),
        _ => Err(written.error(format!("{:?} cannot name a network", link.name()))),
    }
}

fn parse_rules(written: &[Located<RuleKeys>], warnings: &mut Vec<String>) -> Result<List<Rule>> {
    let mut list = List::new();
    let mut add = |keys: &Located<RuleKeys>| {
        let priority = &keys.priority;
        if !PRIORITIES.contains(&priority.value) {
            let message = format!("a rule's priority goes from 0 to {}", PRIORITIES.end());
            return Err(priority
                .error(message)
                .hint("Google keeps the higher ones for its default rules"));
        }
        let rule = match &keys.raw {
            Some(raw) => raw_rule(keys, raw)?,
            None => plain_rule(keys, warnings)?,
        };
        check_rule(&rule, warnings).map_err(|reason| keys.error(reason))?;
        match list.insert(priority.value, rule) {
            Some(_) => Err(priority
                .error(format!("two rules have the priority {}", priority.value))
                .hint("inbound and outbound rules share one range of priorities")),
            None => Ok(()),
        }
    };
    Error::all(written.iter().filter_map(|keys| add(keys).err()))?;
    Ok(list)
}

fn plain_rule(keys: &Located<RuleKeys>, warnings: &mut Vec<String>) -> Result<Rule> {
    let (action, written) = match (&keys.allow, &keys.deny, &keys.goto_next) {
        (Some(services), None, None) => (Action::Allow, services),
        (None, Some(services), None) => (Action::Deny, services),
        (None, None, Some(services)) => (Action::GotoNext, services),
        _ => return Err(keys.error("a rule takes exactly one of `allow`, `deny` and `goto_next`")),
    };
    let (direction, peers) = match (&keys.from, &keys.to) {
        (Some(peers), None) => (Direction::Inbound, peers),
        (None, Some(peers)) => (Direction::Outbound, peers),
        _ => {
            let error =
                keys.error("a rule takes exactly one of `from` (inbound) and `to` (outbound)");
            return Err(error.hint("`target_ranges` names addresses of the network's own machines"));
        }
    };
    for (key, list) in [
        (direction.preposition(), Some(peers)),
        ("target_ranges", keys.target_ranges.as_ref()),
        (
            "target_service_accounts",
            keys.target_service_accounts.as_ref(),
        ),
    ] {
        if list.is_some_and(|list| list.is_empty()) {
            let error = keys.error(format!(
                "`{key}` is empty, which Google could read as every machine"
            ));
            return Err(error.hint("name at least one, or remove the rule"));
        }
    }
    let target_accounts = keys.target_service_accounts.as_ref().map(accounts);
    Ok(Rule {
        direction,
        action,
        services: Services::parse(written).map_err(|reason| written.error(reason))?,
        peers: ranges(Some(peers), warnings)?,
        target_ranges: ranges(keys.target_ranges.as_ref(), warnings)?,
        target_accounts: target_accounts.transpose()?.unwrap_or_default(),
        name: keys.name.clone().unwrap_or_default(),
        description: keys.description.clone().unwrap_or_default(),
        disabled: keys.disabled.unwrap_or_default(),
        logging: keys.logging.unwrap_or_default(),
        unmodelled: BTreeMap::new(),
    })
}

fn raw_rule(keys: &RuleKeys, raw: &Located<Map<String, Value>>) -> Result<Rule> {
    let lists = [
        &keys.from,
        &keys.to,
        &keys.target_ranges,
        &keys.target_service_accounts,
    ];
    if [&keys.allow, &keys.deny, &keys.goto_next]
        .iter()
        .any(|it| it.is_some())
        || lists.iter().any(|it| it.is_some())
        || keys.name.as_ref().or(keys.description.as_ref()).is_some()
        || keys.disabled.or(keys.logging).is_some()
        || raw.contains_key("priority")
    {
        return Err(
            raw.error("`raw` is the whole rule: only `priority` goes beside it, and not in it")
        );
    }
    let rule = Rule::read(&raw.value.clone().into()).map_err(|reason| raw.error(reason))?;
    let is_known = |path: &&String| RAW_FIELDS.split_whitespace().any(|known| known == *path);
    match rule.unmodelled.keys().find(|path| !is_known(path)) {
        Some(path) => Err(raw.error(format!("a policy's rule has no field `{path}`"))),
        None => Ok(rule),
    }
}

/// What Compute would refuse, or would read as more than is written.
fn check_rule(rule: &Rule, warnings: &mut Vec<String>) -> Result<(), &'static str> {
    let has_family = |ipv4: bool| {
        (rule.peers.iter().chain(&rule.target_ranges)).any(|net| net.addr().is_ipv4() == ipv4)
    };
    let protocols = rule.services.by_protocol();
    let mut narrowed = protocols.iter().filter(|(_, ports)| !ports.is_all());
    if protocols.is_empty() {
        return Err("the rule names no service");
    }
    if rule.peers.is_empty()
        && !rule
            .unmodelled
            .keys()
            .any(|path| path.starts_with("match."))
    {
        return Err("the rule names no peer; everyone is 0.0.0.0/0");
    }
    if narrowed.any(|(protocol, _)| ![Protocol::TCP, Protocol::UDP].contains(protocol)) {
        return Err(
            "a policy's rule has ports only for TCP and UDP, and no ICMP types; write the protocol alone",
        );
    }
    if has_family(true) && has_family(false) {
        return Err("the rule mixes IPv4 and IPv6; write one rule for each family");
    }
    if rule.logging && rule.action == Action::GotoNext {
        return Err("a `goto_next` rule cannot log");
    }
    if has_family(false) && rule.services.for_ipv6() != rule.services {
        warnings.push("`icmp` matches nothing from IPv6 addresses; ICMPv6 is `icmpv6`".into());
    }
    Ok(())
}
