//! `gce_net`, which makes a network, a subnet and a firewall rule in one task, and deletes only one of them.

use serde_json::{Map, Value};

use super::gcp_firewall::{self, KEY_FILE, default_source, keep_live_fields};
use super::{Live, Module, Translation, renamed};
use crate::ansible::options::{Options, Spec, Takes};
use crate::error::{Error, Result};

pub(super) struct Net;

const NETWORK: &str = "gcp.network";
const OPTIONS: &[Spec] = &[
    (&["name"], Takes::Any),
    (&["project_id"], Takes::Any),
    (&["mode"], Takes::OneOf(&["legacy", "auto", "custom"])),
    (&["ipv4_range"], Takes::Any),
    (&["subnet_name"], Takes::Any),
    (&["subnet_region"], Takes::Any),
    (&["subnet_desc"], Takes::Any),
    (&["fwname"], Takes::Any),
    (&["allowed"], Takes::Any),
    (&["src_range"], Takes::List),
    (&["src_tags"], Takes::List),
    (&["target_tags"], Takes::List),
    (
        &["state"],
        Takes::OneOf(&["present", "active", "absent", "deleted"]),
    ),
    (
        &["credentials_file", "pem_file", "service_account_email"],
        KEY_FILE,
    ),
];
/// Each option, and its key in a `gcp.firewall`.
const LISTS: [(&str, &str); 3] = [
    ("src_range", "source_ranges"),
    ("src_tags", "source_tags"),
    ("target_tags", "target_tags"),
];

impl Module for Net {
    fn names(&self) -> &'static [&'static str] {
        &[
            "gce_net",
            "community.general.gce_net",
            "community.google.gce_net",
        ]
    }

    fn options(&self) -> Vec<Spec> {
        OPTIONS.to_vec()
    }

    fn reads(&self, options: &Options) -> Vec<Options> {
        let mut documents = Vec::new();
        if !deletes(options) && !options.has("mode") && options.has("name") {
            documents.push(named(options, NETWORK, "name"));
        }
        if !deletes(options) && options.has("fwname") {
            documents.push(named(options, gcp_firewall::KIND, "fwname"));
        }
        documents
    }

    fn translate(&self, options: &Options, live: &Live) -> Result<Translation> {
        let deletes_subnet = deletes(options) && options.has("subnet_name");
        if !options.has("fwname") && !deletes_subnet {
            options.require("name", "gce_net without `fwname`")?;
        }
        if deletes(options) {
            return Ok((vec![deletion(options)?], Vec::new()));
        }
        let mut documents = Vec::from_iter(network(options, live)?);
        documents.extend(subnet(options)?);
        let mut warnings = Vec::new();
        if options.text("mode") == "auto" && options.has("ipv4_range") {
            warnings.push(
                "`ipv4_range` has no effect, since Google chooses the ranges of an `auto` network"
                    .to_owned(),
            );
        }
        if !options.has("fwname") {
            let stray = ["allowed", "src_range", "src_tags", "target_tags"];
            let stray = stray.into_iter().find(|name| options.is_filled(name));
            refuse_stray(options, stray, "`fwname`")?;
            return Ok((documents, warnings));
        }
        options.require("allowed", "`fwname`")?;
        let mut rule = named(options, gcp_firewall::KIND, "fwname");
        rule.copy("network", options, "name");
        rule.copy("allowed", options, "allowed");
        for (option, key) in LISTS.iter().filter(|(option, _)| options.is_filled(option)) {
            rule.copy(key, options, option);
        }
        keep_live_fields(&mut rule, live, &LISTS.map(|(_, key)| key));
        warnings.extend(default_source(&mut rule, "src_range"));
        documents.push(rule);
        Ok((documents, warnings))
    }

    /// The module answers with its own options.
    fn result(&self, options: &Options, response: &Value) -> Map<String, Value> {
        let mut fields = renamed(response, &[("ipv4_range", "IPv4Range")]);
        fields.insert("state".into(), "present".into());
        for (option, _) in LISTS.iter().filter(|_| options.has("fwname")) {
            fields.insert((*option).into(), Value::Array(Vec::new()));
        }
        for (key, value) in options.0.entries() {
            let is_list = LISTS.iter().any(|(option, _)| *option == key.name);
            let value = match value.to_json() {
                single if is_list && !single.is_array() => vec![single].into(),
                value => value,
            };
            fields.insert(key.name.clone(), value);
        }
        fields
    }

    fn native_field(&self, _: &str) -> Option<String> {
        None
    }
}

fn deletes(options: &Options) -> bool {
    matches!(options.text("state").as_str(), "absent" | "deleted")
}

/// Fails if an option is given that means nothing without another.
fn refuse_stray(options: &Options, stray: Option<&str>, needs: &str) -> Result<()> {
    stray.map_or(Ok(()), |name| {
        Err(options.0.error(name, format!("`{name}` needs {needs}")))
    })
}

fn named(options: &Options, kind: &str, by: &str) -> Options {
    let mut document = options.document(kind, &[]);
    document.copy("name", options, by);
    document.copy("project", options, "project_id");
    document
}

fn named_subnet(options: &Options) -> Result<Options> {
    options.require("subnet_region", "`subnet_name`")?;
    let mut document = named(options, "gcp.subnetwork", "subnet_name");
    document.copy("region", options, "subnet_region");
    Ok(document)
}

fn deletion(options: &Options) -> Result<Options> {
    let mut document = if options.has("fwname") {
        named(options, gcp_firewall::KIND, "fwname")
    } else if options.has("subnet_name") {
        named_subnet(options)?
    } else {
        named(options, NETWORK, "name")
    };
    document.put("state", "absent");
    Ok(document)
}

/// Without `mode`, any network of that name will do; the default, legacy, is only for making one.
fn network(options: &Options, live: &Live) -> Result<Option<Options>> {
    let mut document = named(options, NETWORK, "name");
    let (mode, has_range) = (options.text("mode"), options.has("ipv4_range"));
    let exists = live.get(NETWORK).map(|it| *it != Some(Value::Null));
    if !options.has("name") {
        let stray = ["mode", "ipv4_range"]
            .into_iter()
            .find(|it| options.has(it));
        return refuse_stray(options, stray, "`name`").map(|()| None);
    }
    if mode.is_empty() && exists == Some(false) && !has_range {
        let error = Error::missing(format!("there is no network `{}`", options.text("name")));
        return Err(error
            .at(&options.0.place)
            .hint("to make it, add `mode: auto` or `mode: custom`"));
    }
    if mode.is_empty() && (exists == Some(true) || !has_range) {
        document.put("state", "check");
        return Ok((!options.has("fwname")).then_some(document));
    }
    document.copy("mode", options, "mode");
    document.put_default("mode", "legacy");
    if document.text("mode") == "legacy" {
        document.copy("ipv4_range", options, "ipv4_range");
    }
    Ok(Some(document))
}

fn subnet(options: &Options) -> Result<Option<Options>> {
    let own = ["subnet_name", "subnet_region", "subnet_desc"];
    let given = own.into_iter().find(|name| options.has(name));
    if options.text("mode") != "custom" {
        return refuse_stray(options, given, "`mode: custom`").map(|()| None);
    }
    if given.is_none() && !options.has("ipv4_range") {
        return Ok(None);
    }
    for name in ["subnet_name", "ipv4_range"] {
        options.require(name, "a subnet")?;
    }
    let mut document = named_subnet(options)?;
    document.copy("network", options, "name");
    document.copy("ipv4_range", options, "ipv4_range");
    document.copy("description", options, "subnet_desc");
    Ok(Some(document))
}
