//! Network security groups: what a rule may hold, and the default rules.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::network::require_name;
use crate::json::{Json, is_empty_list};
use crate::wire::{Outcome, Refusal, require};

pub const TYPE: &str = "Microsoft.Network/networkSecurityGroups";
const RULES: &str = "properties.securityRules";
const SIDES: [&str; 2] = ["source", "destination"];
const MOST_RULES: usize = 1000;
const MOST_PREFIXES: usize = 4000;

pub fn shape(record: &mut Value, live: Option<&Value>) -> Outcome<()> {
    for read_only in ["subnets", "networkInterfaces", "flowLogs"] {
        record.remove(&format!("properties.{read_only}"));
    }
    record.fill(&json!({"properties": {"securityRules": []}}));
    require!(
        record.at(RULES).is_array(),
        "InvalidRequestFormat",
        "securityRules must be a list."
    );
    let live_names: BTreeMap<String, &str> = (live.iter().flat_map(|live| live.list(RULES)))
        .map(|rule| (rule.text("name").to_lowercase(), rule.text("name")))
        .collect();
    let mut priorities = BTreeMap::new();
    for rule in record.list_mut(RULES) {
        let name = rule.text("name");
        // A change of letter case alone is not applied.
        let name = live_names
            .get(&name.to_lowercase())
            .map_or(name, |live| live)
            .to_owned();
        require_name(&name)?;
        let properties = shape_rule(&name, rule.remove("properties"))?;
        let place = (
            properties.text("direction").to_owned(),
            properties.integer("priority"),
        );
        if let Some(other) = priorities.insert(place, name.clone()) {
            let message = format!(
                "Security rule {other} conflicts with rule {name}. Rules cannot have the same Priority and Direction."
            );
            return Err(Refusal::bad("SecurityRuleConflict", message));
        }
        *rule = json!({"name": name, "properties": properties});
    }
    let rules = record.list(RULES);
    require!(
        rules.len() <= MOST_RULES,
        "SecurityRulesPerNetworkSecurityGroupLimitReached",
        "A network security group can have at most {MOST_RULES} rules."
    );
    for side in SIDES {
        let path = format!("properties.{side}AddressPrefixes");
        require!(
            rules
                .iter()
                .map(|rule| rule.list(&path).len().max(1))
                .sum::<usize>()
                <= MOST_PREFIXES,
            "SecurityRuleAddressesOrPortsPerSecurityGroupLimitReached",
            "A network security group can have at most {MOST_PREFIXES} {side} addresses or ranges."
        );
    }
    record.set("properties.defaultSecurityRules", default_rules());
    Ok(())
}

fn shape_rule(name: &str, mut rule: Value) -> Outcome<Value> {
    for (field, code, choices) in [
        ("access", "SecurityRuleInvalidAccessType", ["Allow", "Deny"]),
        (
            "direction",
            "SecurityRuleInvalidDirection",
            ["Inbound", "Outbound"],
        ),
    ] {
        let written = rule.text(field);
        let invalid = || {
            Refusal::bad(
                code,
                format!("Security rule {name} has invalid {field} '{written}'."),
            )
        };
        let choice = choices
            .into_iter()
            .find(|choice| choice.eq_ignore_ascii_case(written))
            .ok_or_else(invalid)?;
        rule.set(field, choice);
    }
    let priority = rule.integer("priority").unwrap_or_default();
    require!(
        (100..=4096).contains(&priority),
        "SecurityRuleInvalidPriority",
        "Security rule {name} has invalid Priority. Value provided: {priority} Allowed range 100-4096."
    );
    rule.set("priority", priority);
    let protocol = rule.text("protocol").to_lowercase();
    require!(
        ["tcp", "udp", "icmp", "esp", "ah", "*"].contains(&protocol.as_str()),
        "SecurityRuleInvalidProtocol",
        "Security rule {name} has invalid Protocol '{protocol}'."
    );
    require!(
        rule.text("description").chars().count() <= 140,
        "SecurityRuleDescriptionTooLong",
        "The description of security rule {name} is longer than 140 characters."
    );
    let mut families = Vec::new();
    for side in SIDES {
        ports(name, side, &mut rule)?;
        families.extend(
            addresses(name, side, &mut rule)?
                .iter()
                .map(|prefix| prefix.addr().is_ipv4()),
        );
    }
    require!(
        families
            .iter()
            .all(|family| Some(family) == families.first()),
        "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies",
        "Security rule {name} contains IP addresses or prefixes that belong to different address families."
    );
    Ok(rule)
}

fn ports(name: &str, side: &str, rule: &mut Value) -> Outcome<()> {
    let (one, many) = (format!("{side}PortRange"), format!("{side}PortRanges"));
    let as_text = |port: &mut Value| {
        if port.is_number() {
            *port = port.to_string().into();
        }
    };
    rule.fill(&json!({&many: []}));
    rule.at_mut(&one).into_iter().for_each(as_text);
    rule.list_mut(&many).iter_mut().for_each(as_text);
    let (single, several) = (rule.text(&one), rule.list(&many));
    require_one_of(name, &one, [!single.is_empty(), !several.is_empty()])?;
    require!(
        ["", "*"].contains(&single) || port_range(single).is_some(),
        "SecurityRuleInvalidPortRange",
        "Security rule {name} has invalid Port range. Value provided: {single}. Value should be an integer OR integer range with '-' delimiter. Valid range 0-65535."
    );
    let ranges: Option<Vec<_>> = several
        .iter()
        .map(|range| port_range(range.as_str()?))
        .collect();
    require!(
        ranges.is_some(),
        "SecurityRuleParameterContainsInvalidPortRanges",
        "Security rule parameter {many} for rule {name} contains invalid port ranges."
    );
    Ok(())
}

fn port_range(text: &str) -> Option<(u16, u16)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
}

/// The prefixes on one side of a rule; none for a tag or a group.
fn addresses(name: &str, side: &str, rule: &mut Value) -> Outcome<Vec<IpNet>> {
    let (one, many) = (
        format!("{side}AddressPrefix"),
        format!("{side}AddressPrefixes"),
    );
    let groups = format!("{side}ApplicationSecurityGroups");
    rule.fill(&json!({&many: []}));
    if is_empty_list(rule.at(&groups)) {
        rule.remove(&groups);
    }
    let (single, several) = (rule.text(&one), rule.list(&many));
    require_one_of(
        name,
        &one,
        [!single.is_empty(), !several.is_empty(), rule.has(&groups)],
    )?;
    let prefix = |text: &str| {
        let parsed = text
            .parse::<IpNet>()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        parsed
            .ok()
            .filter(|prefix| prefix.trunc() == *prefix)
            .ok_or_else(|| {
                Refusal::bad(
                    "SecurityRuleInvalidAddressPrefix",
                    format!(
                        "Security rule {name} has invalid Address prefix. Value provided: {text}."
                    ),
                )
            })
    };
    if !single.is_empty() {
        return if is_tag(single) {
            Ok(Vec::new())
        } else {
            Ok(vec![prefix(single)?])
        };
    }
    let mut prefixes = Vec::new();
    for text in several.iter().map(|item| item.as_str().unwrap_or_default()) {
        require!(
            !is_tag(text),
            "SecurityRuleParameterContainsUnsupportedValue",
            "Security rule parameter {many} for rule {name} cannot specify existing VIRTUALNETWORK, INTERNET, AZURELOADBALANCER, '*' or system tags. Unsupported value used: {text}."
        );
        prefixes.push(prefix(text)?);
    }
    prefixes.sort();
    require!(
        !prefixes
            .iter()
            .zip(prefixes.iter().skip(1))
            .any(|(first, next)| first.contains(next)),
        "OverlappingSubnetsNotPermittedInSecurityRule",
        "Security rule parameter {many} for rule {name} contains overlapping subnets."
    );
    Ok(prefixes)
}

fn is_tag(text: &str) -> bool {
    let word = text.starts_with(char::is_alphabetic)
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "._-".contains(c));
    text == "*" || (word && !text.eq_ignore_ascii_case("any"))
}

fn require_one_of<const N: usize>(name: &str, field: &str, given: [bool; N]) -> Outcome<()> {
    let count = given.into_iter().filter(|given| *given).count();
    require!(
        count > 0,
        "SecurityRuleParametersMissing",
        "Required security rule parameters are missing for security rule {name}: {field} or its alternatives."
    );
    require!(
        count == 1,
        "SecurityRuleParametersConflict",
        "Security rule {name} must specify only one of {field} and its alternatives."
    );
    Ok(())
}

fn default_rules() -> Vec<Value> {
    let rule = |(name, priority, source, destination, description): (
        &str,
        u32,
        &str,
        &str,
        &str,
    )| {
        json!({"name": name, "properties": {
            "description": description, "protocol": "*", "sourcePortRange": "*", "destinationPortRange": "*",
            "sourceAddressPrefix": source, "destinationAddressPrefix": destination,
            "access": if name.starts_with("Allow") { "Allow" } else { "Deny" },
            "priority": priority,
            "direction": if name.ends_with("InBound") { "Inbound" } else { "Outbound" },
            "sourcePortRanges": [], "destinationPortRanges": [], "sourceAddressPrefixes": [], "destinationAddressPrefixes": [],
        }})
    };
    let vnet = "VirtualNetwork";
    [
        (
            "AllowVnetInBound",
            65000,
            vnet,
            vnet,
            "Allow inbound traffic from all VMs in VNET",
        ),
        (
            "AllowAzureLoadBalancerInBound",
            65001,
            "AzureLoadBalancer",
            "*",
            "Allow inbound traffic from azure load balancer",
        ),
        (
            "DenyAllInBound",
            65500,
            "*",
            "*",
            "Deny all inbound traffic",
        ),
        (
            "AllowVnetOutBound",
            65000,
            vnet,
            vnet,
            "Allow outbound traffic from all VMs to all VMs in VNET",
        ),
        (
            "AllowInternetOutBound",
            65001,
            "*",
            "Internet",
            "Allow outbound traffic from all VMs to Internet",
        ),
        (
            "DenyAllOutBound",
            65500,
            "*",
            "*",
            "Deny all outbound traffic",
        ),
    ]
    .map(rule)
    .into()
}
