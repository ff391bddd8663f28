//! A whole network security group: what a document manages of it, and the body that writes it.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::rule::Rule;
use crate::azure::id::Id;
use crate::error::{Error, Result};
use crate::http::json::{fields, items};

const READ_ONLY: &[&str] = &["id", "name", "type", "etag", "systemData"];
const READ_ONLY_PROPERTIES: &[&str] = &[
    "provisioningState",
    "resourceGuid",
    "defaultSecurityRules",
    "networkInterfaces",
    "subnets",
    "flowLogs",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    pub location: String,
    pub tags: BTreeMap<String, String>,
    /// In the order of [`sort`].
    pub rules: Vec<Rule>,
}

pub fn sort(rules: &mut [Rule]) {
    rules.sort_by_key(|rule| (rule.direction, rule.priority));
}

fn live_rules(live: &Value) -> impl Iterator<Item = &Value> {
    items(&live["properties"]["securityRules"])
}

impl Group {
    pub fn read(live: &Value) -> Result<Self> {
        let read = |item: &Value| {
            Rule::read(item).map_err(|reason| {
                let (rule, group) = (&item["name"], &live["name"]);
                Error::failed(format!(
                    "the live rule {rule} of {group} cannot be understood: {reason}"
                ))
                .hint("correct or delete that rule, or manage this group as an azure.resource")
            })
        };
        let mut rules: Vec<Rule> = live_rules(live).map(read).collect::<Result<_>>()?;
        sort(&mut rules);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let tags = fields(&live["tags"]).map(|(key, value)| (key.clone(), text(value)));
        Ok(Self {
            location: text(&live["location"]),
            tags: tags.collect(),
            rules,
        })
    }

    /// As a document would write it.
    pub fn show(&self, id: &Id) -> Map<String, Value> {
        let mut shown = Map::new();
        shown.insert("location".into(), self.location.as_str().into());
        if !self.tags.is_empty() {
            shown.insert("tags".into(), Value::from_iter(self.tags.clone()));
        }
        let rules = self.rules.iter().map(|rule| rule.show(id));
        shown.insert("rules".into(), rules.collect());
        shown
    }

    /// The body of a PUT. Whatever else `live` holds goes back, and so does each unchanged rule, as it was read.
    pub fn send(&self, live: &Value) -> Value {
        let mut unchanged: HashMap<String, (Rule, &Value)> = live_rules(live)
            .filter_map(|item| Some((Rule::read(item).ok()?, item)))
            .map(|(rule, item)| (rule.name.0.clone(), (rule, item)))
            .collect();
        let rules = self
            .rules
            .iter()
            .map(|rule| match unchanged.remove(&rule.name.0) {
                Some((was, item)) if was == *rule => {
                    let properties = without(&item["properties"], READ_ONLY_PROPERTIES);
                    serde_json::json!({"name": rule.name.0, "properties": properties})
                }
                _ => rule.send(),
            });
        let mut properties = without(&live["properties"], READ_ONLY_PROPERTIES);
        properties.insert("securityRules".into(), rules.collect());
        let mut body = without(live, READ_ONLY);
        body.insert("location".into(), self.location.as_str().into());
        body.insert("tags".into(), Value::from_iter(self.tags.clone()));
        body.insert("properties".into(), properties.into());
        body.into()
    }
}

fn without(object: &Value, names: &[&str]) -> Map<String, Value> {
    fields(object)
        .filter(|(key, _)| !names.contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// The names of the subnets and network interfaces that the group is attached to.
pub fn attachments(live: &Value) -> Vec<&str> {
    let lists = ["subnets", "networkInterfaces"].map(|list| items(&live["properties"][list]));
    let ids = lists
        .into_iter()
        .flatten()
        .filter_map(|user| user["id"].as_str());
    ids.filter_map(|id| id.rsplit('/').next()).collect()
}
