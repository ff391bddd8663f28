//! `azure_rm_securitygroup`, which unlike `azure.nsg` keeps foreign rules and takes a missing source for everyone.

use serde_json::{Map, Value, json};

use super::{AZURE, Live, Module, STATE, Translation, renamed, snake_case};
use crate::ansible::options::{Options, Spec, Takes};
use crate::error::Result;
use crate::http::json;
use crate::load::{Data, Node, Style, has_templates, protect};

pub(super) struct SecurityGroup;

const DEFAULT_RULES_ARE_FIXED: &str =
    "remove it; Azure's default rules cannot change, but a rule in `rules` outranks them";
const OPTIONS: &[Spec] = &[
    (&["name"], Takes::Required),
    (&["resource_group"], Takes::Required),
    (&["location"], Takes::Any),
    (&["rules"], Takes::Each(RULE)),
    (&["purge_rules"], Takes::Flag),
    (&["tags"], Takes::Tags),
    (&["append_tags"], Takes::Flag),
    (&["default_rules"], Takes::Refused(DEFAULT_RULES_ARE_FIXED)),
    (
        &["purge_default_rules"],
        Takes::Only("false", DEFAULT_RULES_ARE_FIXED),
    ),
    STATE,
];
const RULE: &[Spec] = &[
    (&["name"], Takes::Required),
    (&["priority"], Takes::Required),
    (&["description"], Takes::Any),
    (&["protocol"], Takes::Any),
    (&["access"], Takes::Any),
    (&["direction"], Takes::Any),
    (&["source_address_prefix"], Takes::Any),
    (&["source_port_range"], Takes::Any),
    (&["source_application_security_groups"], Takes::List),
    (&["destination_address_prefix"], Takes::Any),
    (&["destination_port_range"], Takes::Any),
    (&["destination_application_security_groups"], Takes::List),
];
const GROUP: &[Spec] = &[
    (&["resource_group"], Takes::Required),
    (&["name"], Takes::Required),
];
const OWN_FIELDS: [&str; 5] = ["id", "name", "type", "location", "tags"];

impl Module for SecurityGroup {
    fn names(&self) -> &'static [&'static str] {
        &[
            "azure_rm_securitygroup",
            "azure.azcollection.azure_rm_securitygroup",
        ]
    }

    fn options(&self) -> Vec<Spec> {
        [OPTIONS, AZURE].concat()
    }

    fn needs_subscription(&self, options: &Options) -> bool {
        options.has("rules")
    }

    fn translate(&self, options: &Options, _: &Live) -> Result<Translation> {
        let mut document = options.document("azure.nsg", &["name", "state", "subscription_id"]);
        document.copy("group", options, "resource_group");
        let mut warnings = Vec::new();
        if options.text("state") == "absent" {
            return Ok((vec![document], warnings));
        }
        document.copy_all(options, &["location", "purge_rules", "rules", "tags"]);
        if options.flag("purge_rules") == Some(true) {
            document.put_default("rules", json!([]));
        } else if options.has("rules") {
            document.put_default("purge_rules", false);
        }
        if options.flag("append_tags") == Some(false) {
            document.put_default("tags", json!({}));
            document.put("purge_tags", true);
        }
        document.change_each("rules", |rule| {
            for end in ["source", "destination"] {
                spell_out_groups(rule, end, options)?;
            }
            warnings.extend(default_source(rule));
            Ok(())
        })?;
        Ok((vec![document], warnings))
    }

    fn result(&self, options: &Options, response: &Value) -> Map<String, Value> {
        let mut state = renamed(response, &OWN_FIELDS.map(|name| (name, name)));
        let list = |name: &str| json::items(&response["properties"][name]);
        if options.text("state") == "absent" {
            state = Map::from_iter([("status".to_owned(), "Deleted".into())]);
        } else {
            let rules = |name| list(name).map(rule_result).collect();
            state.insert("rules".into(), rules("securityRules"));
            state.insert("default_rules".into(), rules("defaultSecurityRules"));
            state.insert("subnets".into(), ids(list("subnets")));
            state.insert("network_interfaces".into(), ids(list("networkInterfaces")));
        }
        Map::from_iter([("state".to_owned(), state.into())])
    }

    fn native_field(&self, field: &str) -> Option<String> {
        let own = field.strip_prefix("state.")?;
        OWN_FIELDS.contains(&own).then(|| format!("response.{own}"))
    }
}

fn default_source(rule: &mut Options) -> Option<String> {
    if rule.has("source_address_prefix") || rule.is_filled("source_application_security_groups") {
        return None;
    }
    rule.put("source_address_prefix", "*");
    let is = |name, value: &str| rule.text(name).eq_ignore_ascii_case(value);
    (!is("direction", "Outbound") && !is("access", "Deny")).then(|| {
        format!(
            "rule {} names no source, so it allows everyone; write `source_address_prefix: \"*\"` if that is meant",
            rule.text("name")
        )
    })
}

/// A group may be written as `{resource_group, name}`, and beside it the address `*` stands for no address.
fn spell_out_groups(rule: &mut Options, end: &str, task: &Options) -> Result<()> {
    let key = format!("{end}_application_security_groups");
    let prefix = format!("{end}_address_prefix");
    rule.remove_if_empty(&key);
    if rule.has(&key) && rule.text(&prefix) == "*" {
        rule.0.remove(&prefix);
    }
    rule.change_each(&key, |group| {
        if matches!(group.0.data, Data::Map(_)) {
            let parts = Options::read(&group.0, GROUP, "an application security group")?;
            group.0.data = group_id(&parts, task);
        }
        Ok(())
    })
}

/// For `render`, any part may still be a template, and the subscription may be unknown.
fn group_id(group: &Options, task: &Options) -> Data {
    let parts = [
        task.get("subscription_id"),
        group.get("resource_group"),
        group.get("name"),
    ];
    if parts.iter().flatten().any(|part| part.is_unknown()) {
        return Node::unknown(&group.0.place).data;
    }
    let is_template = parts.iter().any(|part| part.is_none_or(has_templates));
    let [subscription, resource_group, name] =
        parts.map(|part| match part.and_then(Node::as_text) {
            Some(text) if is_template && !part.is_some_and(has_templates) => protect(&text),
            Some(text) => text,
            None => "{{ subscription_id }}".into(),
        });
    let id = format!(
        "/subscriptions/{subscription}/resourceGroups/{resource_group}/providers/Microsoft.Network/applicationSecurityGroups/{name}"
    );
    match is_template {
        true => Data::Text(id, Style::Quoted),
        false => Data::Text(id, Style::Literal),
    }
}

fn ids<'a>(references: impl IntoIterator<Item = &'a Value>) -> Value {
    let id = |reference: &Value| reference.get("id").cloned();
    references.into_iter().filter_map(id).collect()
}

fn rule_result(rule: &Value) -> Value {
    let mut fields = renamed(rule, &[("id", "id"), ("name", "name"), ("etag", "etag")]);
    for (name, value) in json::fields(&rule["properties"]) {
        let groups = value
            .as_array()
            .filter(|_| name.ends_with("SecurityGroups"));
        fields.insert(snake_case(name), groups.map_or_else(|| value.clone(), ids));
    }
    fields.into()
}
