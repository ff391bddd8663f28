//! `gcp_compute_firewall`, which unlike `gcp.firewall` leaves alone the fields that a task does not give.

use serde_json::{Map, Value, json};

use super::{Live, Module, STATE, Translation, snake_case};
use crate::ansible::options::{Options, Spec, Takes};
use crate::error::Result;
use crate::http::json;
use crate::load::{Data, Node};

pub(super) struct Firewall;

pub(super) const KIND: &str = "gcp.firewall";
pub(super) const KEY_FILE: Takes = Takes::Credential("GOOGLE_APPLICATION_CREDENTIALS");
const OPTIONS: &[Spec] = &[
    (&["name"], Takes::Required),
    (&["project"], Takes::Any),
    (&["network"], Takes::Any),
    STATE,
    (
        &["auth_kind"],
        Takes::Only(
            "application",
            "remove it; the credentials that are set up are used",
        ),
    ),
    (
        &[
            "service_account_file",
            "service_account_contents",
            "service_account_email",
        ],
        KEY_FILE,
    ),
    (
        &["access_token"],
        Takes::Credential("CLOUDSDK_AUTH_ACCESS_TOKEN"),
    ),
    (
        &["scopes"],
        Takes::Refused("remove it; the scope is always cloud-platform"),
    ),
    (&["env_type"], Takes::Refused("remove it")),
];
const SERVICE: &[Spec] = &[
    (&["ip_protocol"], Takes::Required),
    (&["ports"], Takes::List),
];
/// The options that set the field of a live rule with the same name in camel case.
const FIELDS: &[Spec] = &[
    (&["description"], Takes::Any),
    (&["direction"], Takes::Any),
    (&["priority"], Takes::Any),
    (&["allowed"], Takes::Each(SERVICE)),
    (&["denied"], Takes::Each(SERVICE)),
    (&["source_ranges"], Takes::List),
    (&["destination_ranges"], Takes::List),
    (&["source_tags"], Takes::List),
    (&["target_tags"], Takes::List),
    (&["source_service_accounts"], Takes::List),
    (&["target_service_accounts"], Takes::List),
    (&["disabled"], Takes::Flag),
    (&["log_config"], Takes::Any),
];

impl Module for Firewall {
    fn names(&self) -> &'static [&'static str] {
        &["gcp_compute_firewall", "google.cloud.gcp_compute_firewall"]
    }

    fn options(&self) -> Vec<Spec> {
        [OPTIONS, FIELDS].concat()
    }

    fn reads(&self, options: &Options) -> Vec<Options> {
        let present = options.text("state") != "absent";
        Vec::from_iter(present.then(|| options.document(KIND, &["name", "project"])))
    }

    fn translate(&self, options: &Options, live: &Live) -> Result<Translation> {
        let mut document = options.document(KIND, &["name", "project", "state"]);
        if options.text("state") == "absent" {
            return Ok((vec![document], Vec::new()));
        }
        match options.get("network") {
            Some(network) if matches!(network.data, Data::Map(_)) => {
                let network = Options(network.clone());
                network.require("selfLink", "`network`")?;
                document.copy("network", &network, "selfLink");
            }
            _ => document.copy("network", options, "network"),
        }
        for key in field_keys().filter(|key| options.is_filled(key)) {
            document.copy(key, options, key);
        }
        for key in ["allowed", "denied"] {
            document.change_each(key, |service| {
                service.remove_if_empty("ports");
                Ok(())
            })?;
        }
        // The one field whose default the module always sends.
        document.put_default("priority", 1000);
        keep_live_fields(&mut document, live, &[]);
        let warnings = Vec::from_iter(default_source(&mut document, "source_ranges"));
        Ok((vec![document], warnings))
    }

    fn result(&self, options: &Options, response: &Value) -> Map<String, Value> {
        let rule = response
            .as_object()
            .filter(|_| options.text("state") != "absent");
        rule.cloned().unwrap_or_default()
    }
}

fn field_keys() -> impl Iterator<Item = &'static str> {
    FIELDS.iter().map(|(names, _)| names[0])
}

/// Gives the document the live rule's value for each key that it lacks, but for those that the task `clears`.
pub(super) fn keep_live_fields(document: &mut Options, live: &Live, clears: &[&str]) {
    let has_services = document.has("allowed") || document.has("denied");
    if !has_services && live.get(KIND).is_some_and(Option::is_none) {
        let unknown = Node::unknown(&document.0.place);
        document.0.set("allowed", unknown);
    }
    let rule = live.get(KIND).and_then(Option::as_ref);
    for key in field_keys() {
        let replaced = clears.contains(&key) || has_services && matches!(key, "allowed" | "denied");
        let value = rule.and_then(|rule| json::fields(rule).find(|it| snake_case(it.0) == key));
        if let Some((_, value)) = value.filter(|it| !replaced && *it.1 != json!([])) {
            document.put_default(key, value.clone());
        }
    }
}

/// Google takes an ingress rule without a source for one from everywhere. `option` is where the task would name one.
pub(super) fn default_source(document: &mut Options, option: &str) -> Option<String> {
    let sources = ["source_ranges", "source_tags", "source_service_accounts"];
    if sources.iter().any(|key| document.has(key))
        || document.text("direction").eq_ignore_ascii_case("egress")
    {
        return None;
    }
    document.put("source_ranges", json!(["0.0.0.0/0"]));
    document.has("allowed").then(|| {
        format!("the rule names no source, so it allows everyone; write `{option}: [0.0.0.0/0]` if that is meant")
    })
}
