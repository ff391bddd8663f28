//! The keys of a `gcp.firewall` document, and every check that needs no network.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use super::rule::{DEFAULT_METADATA, DEFAULT_PRIORITY, Mark, Rule, all_of_ipv4};
use super::{NETWORKS, link};
use crate::engine::Source;
use crate::error::{Error, Result};
use crate::firewall::spelling::is_gce_name;
use crate::firewall::{
    Access, Addresses, Direction, Expectation, Network, Ports, Protocol, Services, located_words,
};
use crate::gcp::Link;
use crate::load::{Located, Many, Node, State};

const NAME_FORM: &str =
    "use up to 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last";

pub type Values = Many<Located<String>>;

/// A Google Cloud VPC firewall rule. The document is the whole rule: a key that is left out returns to its default.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "GcpFirewallKeys")]
pub struct Keys {
    /// Unique in the project.
    name: Located<String>,
    /// The default is the run's.
    pub project: Option<String>,
    /// A name or a link. The default is `default`.
    network: Option<Located<String>>,
    /// Free text.
    #[serde(default)]
    description: String,
    /// Marks the rule as this policy's. Marked rules of the network that no document defines are removed.
    policy: Option<Located<String>>,
    /// The default is INGRESS. A change needs `replace: true`.
    #[serde(default)]
    direction: DirectionKey,
    /// From 0 to 65535; the default is 1000. The lowest number that matches decides, and a deny wins a tie.
    priority: Option<u16>,
    /// Such as "tcp:80,443;udp:1-25;icmp", or a list of `{ip_protocol, ports}`.
    allowed: Option<Many<Located<Entry>>>,
    /// In place of `allowed`, in the same forms.
    denied: Option<Many<Located<Entry>>>,
    /// An ingress rule needs this, source tags or source service accounts.
    source_ranges: Option<Values>,
    /// On an egress rule, the default is 0.0.0.0/0.
    destination_ranges: Option<Values>,
    /// Network tags of the machines that send. Ingress only.
    #[serde(default)]
    source_tags: Values,
    /// Without target tags or service accounts, the rule is for every machine in the network.
    #[serde(default)]
    target_tags: Values,
    /// Service accounts of the machines that send. Ingress only, and not beside tags.
    #[serde(default)]
    source_service_accounts: Values,
    /// Service accounts of the machines that the rule is for. Not beside tags.
    #[serde(default)]
    target_service_accounts: Values,
    /// Keeps the rule without enforcing it.
    #[serde(default)]
    disabled: bool,
    /// Logs the connections that the rule decides. Left out, logging is off.
    log_config: Option<LogConfig>,
    /// Traffic of this rule's targets that the network's planned rules must allow or deny, or nothing is written.
    #[serde(default)]
    expect: Vec<Located<Expectation>>,
    /// Go on even if the rule quota leaves no hitless order.
    #[serde(default)]
    allow_gap: bool,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(inline)]
enum DirectionKey {
    #[default]
    Ingress,
    Egress,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct LogConfig {
    /// The default is true.
    enable: Option<bool>,
    /// The default is INCLUDE_ALL_METADATA.
    metadata: Option<Metadata>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(inline)]
enum Metadata {
    IncludeAllMetadata,
    ExcludeAllMetadata,
}

/// An item of `allowed` or `denied`.
enum Entry {
    Text(String),
    Number(u64),
    Fields(EntryFields),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct EntryFields {
    /// A name such as tcp, a number, or `all`.
    #[serde(alias = "IPProtocol", alias = "protocol")]
    #[schemars(extend("x-aliases" = ["IPProtocol", "protocol"]))]
    ip_protocol: String,
    /// Left out, every port.
    ports: Option<Many<String>>,
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm;

        impl<'de> Visitor<'de> for EitherForm {
            type Value = Entry;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a service such as \"tcp:80,443\", or {ip_protocol, ports}")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Entry, E> {
                Ok(Entry::Text(text.to_owned()))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Entry, E> {
                Ok(Entry::Number(number))
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Entry, A::Error> {
                EntryFields::deserialize(MapAccessDeserializer::new(fields)).map(Entry::Fields)
            }
        }

        deserializer.deserialize_any(EitherForm)
    }
}

impl JsonSchema for Entry {
    fn schema_name() -> Cow<'static, str> {
        "GcpFirewallService".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": ["string", "integer"]}, generator.subschema_for::<EntryFields>()]})
    }
}

impl Entry {
    fn services(&self) -> Result<Services, String> {
        let services = match self {
            Self::Text(text) => text.parse()?,
            Self::Number(number) => number.to_string().parse()?,
            Self::Fields(EntryFields { ip_protocol, ports }) => {
                let protocol: Protocol = ip_protocol.parse()?;
                match ports {
                    Some(ports) if protocol.has_ports() => {
                        let words = ports.iter().flat_map(|item| item.split(','));
                        Services::ports(protocol, &Ports::parse(words)?)
                    }
                    Some(ports) if !ports.is_empty() => {
                        return Err(format!(
                            "protocol {protocol} has no ports; leave out `ports`"
                        ));
                    }
                    _ => Services::protocol(protocol),
                }
            }
        };
        if services.names_icmp_types() {
            return Err("a GCE rule cannot tell ICMP types apart; write the protocol alone".into());
        }
        Ok(services)
    }
}

pub struct Spec {
    pub project: String,
    pub link: Link,
    pub network: Link,
    /// A document that only names its rule finds it in whichever network it is.
    pub in_any_network: bool,
    pub policy: Option<String>,
    /// `None` when the document only names the rule, to read or delete it, or waits for a value.
    pub rule: Option<Rule>,
    pub expect: Vec<Located<Expectation>>,
    pub allow_gap: bool,
    pub warnings: Vec<String>,
}

impl Keys {
    pub fn check(self, project: String, source: &Source) -> Result<Spec> {
        let name = self.name.trim();
        if !is_gce_name(name) {
            return Err(self
                .name
                .error(format!("{name:?} cannot name a rule"))
                .hint(NAME_FORM));
        }
        let only_names = match source.common.state {
            State::Absent => true,
            State::Check => self.allowed.is_none() && self.denied.is_none(),
            _ => false,
        };
        let mut spec = Spec {
            link: link(&project, name)?,
            network: self.network(&project)?,
            in_any_network: only_names && self.network.is_none(),
            project,
            policy: self.policy()?,
            rule: None,
            expect: Vec::new(),
            allow_gap: self.allow_gap,
            warnings: Vec::new(),
        };
        if source.common.state == State::Absent {
            return Ok(spec);
        }
        let rule = (!only_names)
            .then(|| self.rule(&mut spec, &source.node))
            .transpose();
        let mistakes = rule.as_ref().err().cloned().into_iter();
        let mistakes = mistakes.chain(Expectation::validate_all(&self.expect).err());
        if source.unless_unknown(Error::all(mistakes))?.is_some() {
            (spec.rule, spec.expect) = (rule?, self.expect);
        }
        Ok(spec)
    }

    fn network(&self, project: &str) -> Result<Link> {
        let Some(written) = &self.network else {
            return Link::reference(project, NETWORKS, "default");
        };
        let link = Link::reference(project, NETWORKS, written)
            .map_err(|error| error.at(&written.place))?;
        if !is_gce_name(link.name()) {
            return Err(written
                .error(format!("{:?} cannot name a network", link.name()))
                .hint(NAME_FORM));
        }
        // A project's number cannot be told from another project without asking.
        let is_number = |project: &str| project.chars().all(|c| c.is_ascii_digit());
        match link.project() {
            Some(other) if other != project && !is_number(other) && !is_number(project) => {
                let error = written.error(format!(
                    "this network is in project {other}, and the rule in {project}"
                ));
                Err(error.hint(format!(
                    "a rule lives with its network: write `project: {other}`"
                )))
            }
            _ => Link::reference(project, NETWORKS, link.name()),
        }
    }

    fn policy(&self) -> Result<Option<String>> {
        match &self.policy {
            Some(name) if name.trim().is_empty() || name.contains(['[', ']']) => {
                Err(name.error("a policy's name cannot be empty or hold square brackets"))
            }
            name => Ok(name.as_ref().map(|name| name.trim().to_owned())),
        }
    }

    fn rule(&self, spec: &mut Spec, node: &Node) -> Result<Rule> {
        let Some((access, entries)) = Access::one_of(self.allowed.as_ref(), self.denied.as_ref())
        else {
            let message = "a rule takes exactly one of `allowed` and `denied`";
            return Err(node.error("denied", message));
        };
        let key = access.participle();
        if entries.is_empty() {
            let error = node.error(key, format!("`{key}` is empty"));
            return Err(error.hint("name a service, or remove the rule with `state: absent`"));
        }
        refuse_split_ports(entries)?;
        let services =
            (entries.iter()).map(|entry| entry.services().map_err(|reason| entry.error(reason)));
        let (description, mut mark) = Mark::split(&self.description);
        mark.policy = spec.policy.clone().or(mark.policy);
        let log = self
            .log_config
            .as_ref()
            .filter(|log| log.enable != Some(false));
        let mut rule = Rule {
            name: spec.link.name().to_owned(),
            network: spec.network.name().to_owned(),
            description: description.to_owned(),
            mark,
            direction: match self.direction {
                DirectionKey::Ingress => Direction::Inbound,
                DirectionKey::Egress => Direction::Outbound,
            },
            access,
            priority: self.priority.unwrap_or(DEFAULT_PRIORITY),
            services: Error::gather(services)?.into_iter().collect(),
            source_ranges: ranges(self.source_ranges.as_ref(), &mut spec.warnings)?,
            destination_ranges: ranges(self.destination_ranges.as_ref(), &mut spec.warnings)?,
            source_tags: tags(&self.source_tags)?,
            target_tags: tags(&self.target_tags)?,
            source_accounts: accounts(&self.source_service_accounts)?,
            target_accounts: accounts(&self.target_service_accounts)?,
            disabled: self.disabled,
            logging: log.map(|log| match log.metadata {
                Some(Metadata::ExcludeAllMetadata) => "EXCLUDE_ALL_METADATA".to_owned(),
                Some(Metadata::IncludeAllMetadata) | None => DEFAULT_METADATA.to_owned(),
            }),
        };
        if rule.direction == Direction::Outbound && self.destination_ranges.is_none() {
            rule.destination_ranges.insert(all_of_ipv4());
        }
        check_ends(&rule, node, &mut spec.warnings)?;
        let is_written = |key: &&str| node.get(key).is_some_and(|it| !it.holds_unknown());
        let mut targets = ["target_tags", "target_service_accounts"].into_iter();
        if let Some(key) = targets.find(is_written).filter(|_| !rule.names_targets()) {
            spec.warnings.push(format!(
                "`{key}` is empty, so the rule applies to every machine in the network; if that is meant, leave the key out"
            ));
        }
        Ok(rule)
    }
}

/// YAML reads `[tcp:80,47]` as two items, and the second would open a whole protocol.
fn refuse_split_ports(entries: &[Located<Entry>]) -> Result<()> {
    for (first, second) in entries.iter().zip(entries.iter().skip(1)) {
        if let (Entry::Text(text), Entry::Number(number)) = (&first.value, &second.value)
            && first.place.line == second.place.line
            && second.services().is_ok()
            && let Some((protocol, _)) = text.rsplit(';').next().and_then(|it| it.split_once(':'))
            && protocol
                .trim()
                .parse()
                .is_ok_and(|it: Protocol| it.has_ports())
        {
            let message =
                format!("{number} is an item of its own here, and so not a port of {text}");
            return Err(second.error(message).hint(format!(
                "quote a service that has commas, as in \"{text},{number}\"; an IP protocol by number is ip:NUMBER"
            )));
        }
    }
    Ok(())
}

/// What Compute would refuse, or would quietly read as everyone.
fn check_ends(rule: &Rule, node: &Node, warnings: &mut Vec<String>) -> Result<()> {
    let refuse = |key, message: &str, hint| Err(node.error(key, message).hint(hint));
    let first_filled = |lists: [(&'static str, &BTreeSet<String>); 2]| {
        let filled = lists.into_iter().find(|(_, list)| !list.is_empty());
        filled.map(|(key, _)| key)
    };
    let source_accounts = ("source_service_accounts", &rule.source_accounts);
    let target_accounts = ("target_service_accounts", &rule.target_accounts);
    let inbound = rule.direction == Direction::Inbound;
    if !rule.names_peer() && inbound {
        return refuse(
            "source_ranges",
            "the rule has no source, which Google would read as the whole internet",
            "add `source_ranges`, `source_tags` or `source_service_accounts`; everyone is 0.0.0.0/0",
        );
    }
    if !rule.names_peer() {
        let message = "`destination_ranges` is empty, which Google would read as everywhere";
        let hint = "name a network; everywhere is 0.0.0.0/0";
        return refuse("destination_ranges", message, hint);
    }
    if !inbound
        && let Some(key) = first_filled([("source_tags", &rule.source_tags), source_accounts])
    {
        let message = format!("an egress rule cannot have `{key}`");
        return refuse(key, &message, "the machines that send are its targets");
    }
    let has_tags = !rule.source_tags.is_empty() || !rule.target_tags.is_empty();
    if has_tags && let Some(key) = first_filled([source_accounts, target_accounts]) {
        let hint = "name its sources and its targets in the same way";
        return refuse(
            key,
            "one rule cannot have both tags and service accounts",
            hint,
        );
    }
    let family = |ipv4| {
        (rule.source_ranges.iter().chain(&rule.destination_ranges))
            .find(|net| net.addr().is_ipv4() == ipv4)
    };
    match (family(true), family(false)) {
        (Some(v4), Some(v6)) => {
            let key = if rule.source_ranges.contains(v6) {
                "source_ranges"
            } else {
                "destination_ranges"
            };
            let message = format!("the rule mixes address families: {v4} is IPv4 and {v6} IPv6");
            return refuse(key, &message, "write one rule for each family");
        }
        (None, Some(_)) if rule.services.for_ipv6() != rule.services => {
            warnings.push("`icmp` matches nothing from IPv6 addresses; ICMPv6 is `icmpv6`".into());
        }
        _ => {}
    }
    Ok(())
}

/// Each word of each item, checked, as a set.
fn each_word<T: Ord>(
    items: &[Located<String>],
    mut read: impl FnMut(&Located<String>, &str) -> Result<T>,
) -> Result<BTreeSet<T>> {
    let values = Error::gather(located_words(items).map(|(item, word)| read(item, word)))?;
    Ok(BTreeSet::from_iter(values))
}

pub fn ranges(items: Option<&Values>, warnings: &mut Vec<String>) -> Result<BTreeSet<IpNet>> {
    each_word(items.map_or(&[], |items| items), |item, word| {
        if Addresses::named(word).is_some() {
            let error = item.error(format!(
                "{word:?} holds both address families, and a GCE rule has one"
            ));
            return Err(
                error.hint("write 0.0.0.0/0, and a second rule with ::/0 if the network has IPv6")
            );
        }
        let network: Network = word.parse().map_err(|reason| item.error(reason))?;
        warnings.extend(network.warning());
        Ok(network.net())
    })
}

fn tags(items: &Values) -> Result<BTreeSet<String>> {
    each_word(items, |item, word| match word.to_lowercase() {
        tag if is_gce_name(&tag) => Ok(tag),
        _ => Err(item
            .error(format!("{word:?} cannot be a network tag"))
            .hint(NAME_FORM)),
    })
}

pub fn accounts(items: &Values) -> Result<BTreeSet<String>> {
    each_word(items, |item, word| {
        if word.contains('@') && !word.contains([' ', '/']) {
            return Ok(word.to_lowercase());
        }
        let error = item.error(format!("{word:?} is not a service account"));
        Err(error.hint("write its address, such as web@PROJECT.iam.gserviceaccount.com"))
    })
}
