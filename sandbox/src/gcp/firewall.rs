//! VPC firewall rules.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::compute::{invalid, require_name};
use crate::json::{Json, is_empty_list};
use crate::wire::Outcome;

const SCALARS: [&str; 11] = [
    "kind",
    "id",
    "creationTimestamp",
    "name",
    "selfLink",
    "description",
    "network",
    "priority",
    "direction",
    "logConfig",
    "disabled",
];
/// Each list, with the most items that it takes.
const LISTS: [(&str, usize); 8] = [
    ("allowed", 256),
    ("denied", 256),
    ("sourceRanges", 5000),
    ("destinationRanges", 5000),
    ("sourceTags", 30),
    ("targetTags", 70),
    ("sourceServiceAccounts", 10),
    ("targetServiceAccounts", 10),
];

pub fn shape(rule: &mut Value, live: Option<&Value>) -> Outcome<()> {
    // A key that the service does not know is dropped without a word.
    if let Some(fields) = rule.as_object_mut() {
        fields.retain(|field, _| {
            SCALARS.contains(&field.as_str()) || LISTS.iter().any(|(list, _)| list == field)
        });
    }
    rule.fill(&json!({"description": "", "priority": 1000, "direction": "INGRESS", "logConfig": {"enable": false}, "disabled": false}));
    let refuse = |rule: &Value, field: &str, why: &str| {
        Err(invalid(
            field,
            rule.at(field).to_string().trim_matches('"'),
            why,
        ))
    };
    let Some(priority @ 0..=65535) = rule.integer("priority") else {
        return refuse(rule, "priority", "Must be between 0 and 65535.");
    };
    rule.set("priority", priority);
    let any = |fields: [&str; 2]| fields.iter().any(|field| rule.has(field));
    let ingress = rule["direction"] == "INGRESS";
    let named_sources = any(["sourceTags", "sourceServiceAccounts"]);
    let changed = |field| live.is_some_and(|live| live.at(field) != rule.at(field));
    for (broken, field, why) in [
        (
            !ingress && rule["direction"] != "EGRESS",
            "direction",
            "Must be INGRESS or EGRESS.",
        ),
        (
            rule.has("allowed") == rule.has("denied"),
            "allowed",
            "Exactly one of 'allowed' and 'denied' must be specified.",
        ),
        (
            !ingress && named_sources,
            "direction",
            "Source tags and service accounts cannot be set on an egress rule.",
        ),
        (
            any(["sourceTags", "targetTags"])
                && any(["sourceServiceAccounts", "targetServiceAccounts"]),
            "targetTags",
            "Tags and service accounts cannot be used in the same rule.",
        ),
        (
            changed("network"),
            "network",
            "The network of a firewall rule cannot be changed.",
        ),
        (
            changed("direction"),
            "direction",
            "The direction of a firewall rule cannot be changed.",
        ),
        (
            live.is_some_and(|live| live.has("allowed") != rule.has("allowed")),
            "allowed",
            "A firewall rule cannot change between allow and deny.",
        ),
        (
            rule.has("logConfig.metadata") && rule.at("logConfig.enable") != true,
            "logConfig.metadata",
            "Metadata can be set only while logging is enabled.",
        ),
    ] {
        if broken {
            return refuse(rule, field, why);
        }
    }
    if rule.at("logConfig.enable") == true {
        rule.fill(&json!({"logConfig": {"metadata": "INCLUDE_ALL_METADATA"}}));
    }
    for field in ["sourceTags", "targetTags"] {
        rule.texts(field)
            .into_iter()
            .try_for_each(|tag| require_name(field, tag))?;
    }
    let ranges = ["sourceRanges", "destinationRanges"];
    let world = [if is_ipv6(rule, ranges)? {
        "::/0"
    } else {
        "0.0.0.0/0"
    }];
    match ingress {
        true if named_sources => {}
        true => rule.fill(&json!({"sourceRanges": world})),
        false => rule.fill(&json!({"destinationRanges": world})),
    }
    for field in ["allowed", "denied"] {
        rule.list_mut(field)
            .iter_mut()
            .try_for_each(|item| protocol(field, "IPProtocol", item))?;
    }
    for (field, most) in LISTS {
        if rule.has(field) && !(1..=most).contains(&rule.list(field).len()) {
            return Err(invalid(
                field,
                "",
                &format!("Must be a list of at most {most} items."),
            ));
        }
        shuffle(rule.list_mut(field));
    }
    Ok(())
}

/// The order of a list carries no meaning, so a client must not count on it.
pub fn shuffle(items: &mut [Value]) {
    items.sort_by_cached_key(|item| crc32fast::hash(item.to_string().as_bytes()));
}

pub fn is_ipv6(rule: &Value, fields: [&str; 2]) -> Outcome<bool> {
    let mut family = None;
    for field in fields {
        for range in rule.list(field) {
            let text = range.as_str().unwrap_or_default();
            let address = text
                .parse::<IpNet>()
                .map(|range| range.addr())
                .or_else(|_| text.parse::<IpAddr>());
            let address =
                address.map_err(|_| invalid(field, text, "Must be a CIDR address range."))?;
            if *family.get_or_insert(address.is_ipv6()) != address.is_ipv6() {
                return Err(invalid(
                    field,
                    text,
                    "Mixture of IPv4 and IPv6 in the same rule is not allowed.",
                ));
            }
        }
    }
    Ok(family == Some(true))
}

/// `key` is the item's field that holds the protocol.
pub fn protocol(field: &str, key: &str, item: &mut Value) -> Outcome<()> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_lowercase)
    };
    let name = text(&item[key]);
    if !["tcp", "udp", "icmp", "esp", "ah", "ipip", "sctp", "all"].contains(&name.as_str())
        && name.parse::<u8>().is_err()
    {
        return Err(invalid(
            &format!("{field}.{key}"),
            name,
            "Must be a protocol name or a number from 0 to 255.",
        ));
    }
    let mut ports: Vec<Value> = Vec::new();
    for range in item.list("ports").iter().map(text) {
        let (first, last) = range.split_once('-').unwrap_or((&range, &range));
        if !matches!((first.parse::<u16>(), last.parse::<u16>()), (Ok(first), Ok(last)) if first <= last)
        {
            return Err(invalid(
                &format!("{field}.ports"),
                range,
                "Must be a port or a range within 0-65535.",
            ));
        }
        if !["tcp", "udp", "sctp", "6", "17", "132"].contains(&name.as_str()) {
            return Err(invalid(
                &format!("{field}.ports"),
                range,
                "Ports may only be specified on rules whose protocol is one of [TCP, UDP, SCTP].",
            ));
        }
        ports.push(range.into());
    }
    shuffle(&mut ports);
    *item = json!({key: name, "ports": ports});
    item.prune(&is_empty_list);
    Ok(())
}
