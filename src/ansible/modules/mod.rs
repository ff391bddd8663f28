//! The cloud modules, each a pure translation from its options to native documents and back to its result.

mod azbare;
mod azure_security_group;
mod ec2_security_group;
mod gce_net;
mod gcp_firewall;

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::options::{Options, Spec, Takes};
use crate::error::Result;

pub(super) static MODULES: [&dyn Module; 5] = [
    &azbare::Resource,
    &azure_security_group::SecurityGroup,
    &ec2_security_group::SecurityGroup,
    &gce_net::Net,
    &gcp_firewall::Firewall,
];

pub(super) trait Module: Sync {
    /// The short name first, then every other that Ansible knows it by.
    fn names(&self) -> &'static [&'static str];

    fn options(&self) -> Vec<Spec>;

    /// Documents to read first, where the module leaves alone what a native document would reset.
    fn reads(&self, _options: &Options) -> Vec<Options> {
        Vec::new()
    }

    /// Whether [`Module::translate`] wants the default subscription among the options.
    fn needs_subscription(&self, _options: &Options) -> bool {
        false
    }

    fn translate(&self, options: &Options, live: &Live) -> Result<Translation>;

    /// The fields of a registered result, from the last document's response.
    fn result(&self, options: &Options, response: &Value) -> Map<String, Value>;

    /// For `render`: where a field of the result is in the last document's. By default the result is its response.
    fn native_field(&self, field: &str) -> Option<String> {
        (!field.contains('.')).then(|| format!("response.{field}"))
    }
}

/// The responses to [`Module::reads`] by kind: null for what is missing, and unknown for what is yet to be read.
/// `None` is a resource that cannot be read yet. Empty for `render`, which reads nothing.
pub(super) type Live = HashMap<String, Option<Value>>;

/// The native documents that do what a task does, and warnings about it.
type Translation = (Vec<Options>, Vec<String>);

const STATE: Spec = (&["state"], Takes::OneOf(&["present", "absent"]));
const TRUST_THE_CA: &str = "remove it; SSL_CERT_FILE names the certificates to trust";

/// What every Azure module takes.
const AZURE: &[Spec] = &[
    (&["subscription_id"], Takes::Any),
    (&["client_id"], Takes::Credential("AZURE_CLIENT_ID")),
    (&["secret"], Takes::Credential("AZURE_SECRET")),
    (&["tenant"], Takes::Credential("AZURE_TENANT")),
    (&["profile"], Takes::Credential("AZURE_PROFILE")),
    (
        &[
            "ad_user",
            "password",
            "x509_certificate_path",
            "thumbprint",
            "adfs_authority_url",
        ],
        Takes::Refused("remove it, and log in with `az login`"),
    ),
    (
        &["auth_source"],
        Takes::Only("auto", "remove it; variables come first, then the az CLI"),
    ),
    (
        &["cloud_environment"],
        Takes::Refused("remove it, and set AZURE_CLOUD_ENVIRONMENT"),
    ),
    (
        &["cert_validation_mode"],
        Takes::Only("validate", TRUST_THE_CA),
    ),
    (&["api_profile"], Takes::Only("latest", "remove it")),
    (&["disable_instance_discovery"], Takes::Flag),
    (
        &["log_mode", "log_path"],
        Takes::Refused("remove it; -v prints each request"),
    ),
];

/// Some of a map's fields under other names: `(theirs, the cloud's)`.
fn renamed(fields: &Value, names: &[(&str, &str)]) -> Map<String, Value> {
    let field = |(name, own): &(&str, &str)| Some(((*name).to_owned(), fields.get(own)?.clone()));
    names.iter().filter_map(field).collect()
}

fn snake_case(name: &str) -> String {
    let letter = |c: char| {
        c.is_uppercase()
            .then_some('_')
            .into_iter()
            .chain(c.to_lowercase())
    };
    name.chars().flat_map(letter).collect()
}
