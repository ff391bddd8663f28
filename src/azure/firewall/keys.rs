//! The keys of an `azure.nsg` document, and every check that needs no network.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::network_resource;
use super::rule::{
    self, APPLICATION_GROUPS, Caseless, End, LOAD_BALANCER, Machines, Rule, VIRTUAL_NETWORK,
};
use crate::azure::id::Id;
use crate::engine::Source;
use crate::error::{Error, Result};
use crate::firewall::{Access, Direction, Expectation, Network, Ports, Protocol, located_words};
use crate::load::{Located, Many, State};

const PRIORITIES: std::ops::RangeInclusive<u16> = 100..=4096;
const LONGEST_DESCRIPTION: usize = 140;

type Values = Located<Many<Located<String>>>;

/// An Azure network security group.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NsgKeys")]
pub struct Keys {
    /// The name of the network security group.
    name: Located<String>,
    /// The resource group.
    #[serde(alias = "resource_group")]
    #[schemars(extend("x-aliases" = ["resource_group"]))]
    group: Located<String>,
    /// The default is the run's.
    pub subscription_id: Option<String>,
    /// The default is the resource group's.
    location: Option<String>,
    /// The whole list: `[]` removes every rule. Left out, the rules are not managed.
    rules: Option<Vec<Located<RuleKeys>>>,
    /// Remove rules that are not written. The default is true.
    purge_rules: Option<bool>,
    /// Tags to set. Left out, they are not managed.
    tags: Option<BTreeMap<String, String>>,
    /// Remove tags that are not written. The default is false.
    #[serde(default)]
    purge_tags: bool,
    /// Traffic that the planned rules must allow or deny, or nothing is written.
    #[serde(default)]
    expect: Vec<Located<Expectation>>,
    /// Accepted as on other firewalls. An NSG changes in one write, so it never has a gap.
    #[serde(default, rename = "allow_gap")]
    _allow_gap: bool,
}

/// The whole rule: a field that is left out returns to its default.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NsgRule")]
struct RuleKeys {
    /// Unique in the group, whatever the letter case.
    name: Located<String>,
    /// From 100 to 4096, unique in its direction. The lowest number that matches decides.
    priority: Located<i64>,
    /// The default is Inbound.
    #[serde(default)]
    direction: Direction,
    /// The default is Allow.
    #[serde(default)]
    access: AccessKey,
    /// Tcp, Udp, Icmp, Esp, Ah or `*`, the default.
    protocol: Option<Located<String>>,
    /// At most 140 characters.
    description: Option<Located<String>>,
    /// Addresses and networks, one service tag, or `*`. An inbound allow needs this or its groups.
    #[serde(alias = "source_address_prefixes")]
    #[schemars(extend("x-aliases" = ["source_address_prefixes"]))]
    source_address_prefix: Option<Values>,
    /// Ports and ranges. The default is `*`.
    #[serde(alias = "source_port_ranges")]
    #[schemars(extend("x-aliases" = ["source_port_ranges"]))]
    source_port_range: Option<Values>,
    /// Names in the same resource group, or ids.
    source_application_security_groups: Option<Values>,
    /// Addresses and networks, one service tag, or `*`, the default.
    #[serde(alias = "destination_address_prefixes")]
    #[schemars(extend("x-aliases" = ["destination_address_prefixes"]))]
    destination_address_prefix: Option<Values>,
    /// Ports and ranges. The default is `*`.
    #[serde(alias = "destination_port_ranges")]
    #[schemars(extend("x-aliases" = ["destination_port_ranges"]))]
    destination_port_range: Option<Values>,
    /// Names in the same resource group, or ids.
    destination_application_security_groups: Option<Values>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
enum AccessKey {
    #[default]
    Allow,
    Deny,
}

pub struct Spec {
    pub id: Id,
    pub url: Url,
    pub location: Option<String>,
    /// In written order. `None` leaves the live ones alone.
    pub rules: Option<Vec<Rule>>,
    pub purge_rules: bool,
    pub tags: Option<BTreeMap<String, String>>,
    pub purge_tags: bool,
    pub expect: Vec<Located<Expectation>>,
    /// The application security groups that the rules name, and the one named like the NSG.
    pub needs: Vec<String>,
    pub warnings: Vec<String>,
}

impl Keys {
    pub fn check(
        self,
        subscription: &str,
        source: &Source,
        url: impl Fn(&Id) -> Result<Url>,
    ) -> Result<Spec> {
        if self.group.is_empty() {
            return Err(self
                .group
                .error("`group` is empty; an NSG lives in a resource group"));
        }
        let home =
            Id::scope(subscription, &self.group).map_err(|reason| self.group.error(reason))?;
        let id = network_resource(&home, "networkSecurityGroups", checked_name(&self.name)?)
            .map_err(|reason| self.name.error(reason))?;
        let written = self.rules.as_deref().unwrap_or_default();
        let groups = written.iter().flat_map(|rule| {
            let source = rule.source_application_security_groups.iter();
            source.chain(&rule.destination_application_security_groups)
        });
        // A policy that is being deleted gives no rules, but its group must still outlast the NSG.
        let own_group = network_resource(&id, APPLICATION_GROUPS, id.name()).ok();
        let needs = (groups.flat_map(|groups| groups.iter()))
            .filter_map(|group| Some(application_group(&id, group).ok()?.key()))
            .chain(own_group.map(|own| own.key()))
            .collect();
        let mut spec = Spec {
            url: url(&id)?,
            id,
            location: self.location.map(|location| location.trim().to_owned()),
            rules: None,
            purge_rules: self.purge_rules.unwrap_or(true),
            tags: self.tags,
            purge_tags: self.purge_tags,
            expect: Vec::new(),
            needs,
            warnings: Vec::new(),
        };
        if source.common.state == State::Absent {
            return Ok(spec);
        }
        let rules = (written.iter()).map(|rule| check_rule(rule, &spec.id, &mut spec.warnings));
        let rules = Error::gather(rules);
        let empty_location = (spec.location.as_deref() == Some("")).then(|| {
            source.node.error(
                "location",
                "`location` is empty; leave it out to use the group's",
            )
        });
        let mistakes = (rules.as_ref().err().cloned().into_iter())
            .chain(clashes(written))
            .chain(empty_location)
            .chain(Expectation::validate_all(&self.expect).err());
        if source.unless_unknown(Error::all(mistakes))?.is_none() {
            return Ok(spec);
        }
        let rules = rules?;
        spec.warnings.extend(rule::over_limits(&rules));
        spec.rules = self.rules.is_some().then_some(rules);
        spec.expect = self.expect;
        Ok(spec)
    }
}

/// Groups and rules are named alike.
fn checked_name(written: &Located<String>) -> Result<&str> {
    let name = written.trim();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    if name.chars().count() <= 80
        && name.starts_with(char::is_alphanumeric)
        && name.ends_with(is_word)
        && name.chars().all(|c| is_word(c) || c == '.' || c == '-')
    {
        return Ok(name);
    }
    let error = written.error(format!("Azure does not take {name:?} as a name"));
    Err(error.hint(
        "use up to 80 letters, digits and `_.-`, with a letter or digit first and no `.` or `-` last",
    ))
}

/// Names and priorities that an earlier rule has.
fn clashes(rules: &[Located<RuleKeys>]) -> Vec<Error> {
    let (mut names, mut priorities) = (HashMap::new(), HashMap::new());
    let mut errors = Vec::new();
    for rule in rules {
        let (name, priority) = (&rule.name, &rule.priority);
        if let Some(line) = names.insert(name.trim().to_lowercase(), name.place.line) {
            let error = name.error(format!(
                "the rule on line {line} is also named {:?}",
                name.value
            ));
            errors.push(error.hint("rename one; letter case makes no difference"));
        }
        let (name, number) = (&name.value, priority.value);
        if let Some(other) = priorities.insert((rule.direction, number), name) {
            let message = format!("rules {other} and {name} both have priority {number}");
            let hint = "give each rule of a direction its own priority";
            errors.push(priority.error(message).hint(hint));
        }
    }
    errors
}

fn check_rule(keys: &Located<RuleKeys>, nsg: &Id, warnings: &mut Vec<String>) -> Result<Rule> {
    let name = checked_name(&keys.name)?;
    let (first, last, written) = (PRIORITIES.start(), PRIORITIES.end(), keys.priority.value);
    let Some(priority) = u16::try_from(written)
        .ok()
        .filter(|it| PRIORITIES.contains(it))
    else {
        let message = format!("a priority goes from {first} to {last}, so {written} is not one");
        return Err(keys.priority.error(message));
    };
    let description = keys.description.as_ref();
    if let Some(long) = description.filter(|text| text.chars().count() > LONGEST_DESCRIPTION) {
        return Err(long.error(format!(
            "a description has at most {LONGEST_DESCRIPTION} characters"
        )));
    }
    let protocol = match &keys.protocol {
        Some(text) => rule::protocol(text).map_err(|reason| text.error(reason))?,
        None => Protocol::All,
    };
    let direction = keys.direction;
    let access = match keys.access {
        AccessKey::Allow => Access::Allow,
        AccessKey::Deny => Access::Deny,
    };
    let source = machines(
        keys.source_address_prefix.as_ref(),
        keys.source_application_security_groups.as_ref(),
        nsg,
        warnings,
    )?;
    if source.is_none() && (direction, access) == (Direction::Inbound, Access::Allow) {
        let error = keys.error(format!(
            "rule {name} allows inbound traffic and names no source"
        ));
        return Err(error.hint("add `source_address_prefix`; everyone is \"*\""));
    }
    let destination = machines(
        keys.destination_address_prefix.as_ref(),
        keys.destination_application_security_groups.as_ref(),
        nsg,
        warnings,
    )?;
    let [source, destination] = [source, destination].map(|end| end.unwrap_or(Machines::Any));
    let networks = source.as_networks().iter().chain(destination.as_networks());
    let (v4, v6): (Vec<&ipnet::IpNet>, Vec<_>) = networks.partition(|net| net.addr().is_ipv4());
    if let (Some(v4), Some(v6)) = (v4.first(), v6.first()) {
        let error = keys.error(format!(
            "rule {name} mixes address families: {v4} is IPv4 and {v6} IPv6"
        ));
        return Err(error.hint("write one rule for each family"));
    }
    let rule = Rule {
        name: Caseless(name.to_owned()),
        priority,
        direction,
        access,
        protocol,
        description: description
            .map(|text| text.value.clone())
            .unwrap_or_default(),
        source: End {
            machines: source,
            ports: ports(keys.source_port_range.as_ref())?,
        },
        destination: End {
            machines: destination,
            ports: ports(keys.destination_port_range.as_ref())?,
        },
    };
    if rule.names_ports() && protocol != Protocol::All && !protocol.has_ports() {
        warnings.push(format!(
            "rule {name} names ports, but {protocol} has none: it matches all of {protocol}"
        ));
    }
    Ok(rule)
}

fn ports(written: Option<&Values>) -> Result<Ports> {
    let Some(written) = written else {
        return Ok(Ports::all());
    };
    let words = written.iter().flat_map(|item| item.split(','));
    Ports::parse(words).map_err(|reason| written.error(reason))
}

/// `None` when both keys are left out. An empty one, as a variable may give, never means everyone.
fn machines(
    prefixes: Option<&Values>,
    groups: Option<&Values>,
    nsg: &Id,
    warnings: &mut Vec<String>,
) -> Result<Option<Machines>> {
    let is_filled = |values: &&Values| values.iter().any(|item| !item.trim().is_empty());
    match (prefixes.filter(is_filled), groups.filter(is_filled)) {
        (Some(prefixes), None) => addresses(prefixes, warnings).map(Some),
        (None, Some(groups)) => {
            let ids = groups
                .iter()
                .map(|group| Ok(application_group(nsg, group)?.to_string()));
            Ok(Some(Machines::groups(Error::gather(ids)?)))
        }
        (Some(_), Some(groups)) => {
            let error = groups.error(
                "one end of a rule takes addresses or application security groups, not both",
            );
            Err(error.hint("write two rules"))
        }
        (None, None) => match prefixes.or(groups) {
            Some(empty) => Err(empty
                .error("this is empty, so the rule names no machine")
                .hint("name one; everyone is \"*\"")),
            None => Ok(None),
        },
    }
}

fn addresses(written: &Values, warnings: &mut Vec<String>) -> Result<Machines> {
    let (mut networks, mut tags, mut everyone) = (Vec::new(), Vec::new(), false);
    for (item, word) in located_words(written) {
        if word == "*" || word.eq_ignore_ascii_case("any") {
            everyone = true;
        } else if is_service_tag(word) {
            check_spelling(item, word)?;
            tags.push((item, Caseless(word.to_owned())));
        } else {
            let network: Network = word.parse().map_err(|reason| item.error(reason))?;
            warnings.extend(network.warning());
            networks.push(network.net());
        }
    }
    tags.dedup_by(|next, kept| next.1 == kept.1);
    let is_alone = tags.len() == 1 && networks.is_empty() && !everyone;
    match tags.pop() {
        Some((_, tag)) if is_alone => Ok(Machines::Tag(tag)),
        Some((item, tag)) => {
            let error = item.error(format!("the service tag {} cannot be in a list", tag.0));
            Err(error.hint("give each service tag a rule of its own"))
        }
        None if everyone => Ok(Machines::Any),
        None => Ok(Machines::networks(networks)),
    }
}

/// Such as `Internet` or `Storage.EastUS`. Azure adds tags all the time, so only the form is checked.
fn is_service_tag(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// A slip in one of the usual tags would pass for a tag that is not known here, and a deny would match nothing.
fn check_spelling(item: &Located<String>, tag: &str) -> Result<()> {
    for usual in ["Internet", VIRTUAL_NETWORK, LOAD_BALANCER] {
        if let 1 | 2 = strsim::levenshtein(&usual.to_lowercase(), &tag.to_lowercase()) {
            let error = item.error(format!("{tag} is not a service tag"));
            return Err(error.hint(format!("did you mean `{usual}`?")));
        }
    }
    Ok(())
}

fn application_group(nsg: &Id, written: &Located<String>) -> Result<Id> {
    let id = match written.trim() {
        id if id.contains('/') => Id::parse(id),
        name => network_resource(nsg, APPLICATION_GROUPS, name),
    };
    let id = id.map_err(|reason| written.error(reason))?;
    if !id.is_resource()
        || id.group().is_none()
        || id.resource_type() != "microsoft.network/applicationsecuritygroups"
    {
        return Err(written.error(format!(
            "{id} is not the id of an application security group"
        )));
    }
    Ok(id)
}
