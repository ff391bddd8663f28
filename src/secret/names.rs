//! Which fields hold secrets, judged by their names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::{Map, Value};

pub(super) const IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// How a secret field's name ends. `key` alone is not here: tags, public keys and partition keys end that way.
const SECRET_ENDINGS: &[&str] = &[
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "secret",
    "secretstring",
    "secretbinary",
    "secretvalue",
    "securevalue",
    "connectionstring",
    "primarykey",
    "secondarykey",
    "masterkey",
    "readonlykey",
    "accountkey",
    "accesskey",
    "sharedkey",
    "secretkey",
    "apikey",
    "authkey",
    "adminkey",
    "authorizationkey",
    "workspacekey",
    "privatekey",
    "privatekeydata",
    "privatekeypem",
    "clientkey",
    "rawkey",
    "encryptedkey",
    "keymaterial",
    "authstring",
    "token",
    "kubeconfig",
    "customdata",
    "userdata",
    "sasuri",
    "sasurl",
    "pfxblob",
];
/// Tokens that grant nothing.
const PLAIN_ENDINGS: &[&str] = &[
    "pagetoken",
    "nexttoken",
    "clienttoken",
    "requesttoken",
    "skiptoken",
    "continuationtoken",
];
/// Fields of an action's answer that say what a secret is, not what it holds.
const DESCRIPTIVE: &[&str] = &[
    "name",
    "keyname",
    "id",
    "type",
    "kind",
    "status",
    "state",
    "permissions",
    "location",
    "arn",
    "username",
    "creationtime",
    "createdate",
    "createddate",
    "createtime",
    "versionid",
    "versionstages",
    "account",
    "userid",
    "accesskeyid",
    "provisioningstate",
];

fn folded(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

pub(crate) fn is_secret_field(name: &str) -> bool {
    let name = folded(name);
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    ends(SECRET_ENDINGS) && !ends(PLAIN_ENDINGS)
}

/// A map that is secret whatever its keys are.
pub(super) fn is_secret_map(name: &str) -> bool {
    matches!(
        folded(name).as_str(),
        "protectedsettings" | "secureparameters"
    )
}

/// A map from the user's own names to secrets.
pub(super) fn is_map_of_secrets(name: &str) -> bool {
    matches!(
        folded(name).as_str(),
        "secrets" | "passwords" | "connectionstrings"
    )
}

/// A `secret` that only names an entry in a secret store, as Cloud Run's `secretKeyRef.secret` does.
pub(super) fn is_reference(parent: &str, name: &str) -> bool {
    const HOLDERS: [&str; 4] = [
        "secret",
        "secretKeyRef",
        "secretVolumes",
        "secretEnvironmentVariables",
    ];
    name == "secret" && HOLDERS.contains(&parent)
}

pub(super) fn is_value(name: &str) -> bool {
    matches!(folded(name).as_str(), "value" | "defaultvalue")
}

pub(super) fn is_descriptive(name: &str) -> bool {
    DESCRIPTIVE.contains(&folded(name).as_str())
}

pub(super) fn is_tags(name: &str) -> bool {
    name.eq_ignore_ascii_case("tags") || name.eq_ignore_ascii_case("labels")
}

/// A map whose `value` is secret: by its name, its type, or the field or list that holds it.
pub(super) fn holds_secret_value(list: &str, fields: &Map<String, Value>) -> bool {
    let text = |key: &str| {
        fields
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(key))?
            .1
            .as_str()
    };
    text("value").or(text("defaultValue")).is_some()
        && (is_secret_field(list)
            || matches!(
                folded(list).as_str(),
                "secrets" | "keys" | "passwords" | "kubeconfigs"
            )
            || text("name").is_some_and(is_secret_field)
            || text("type").is_some_and(|kind| kind.eq_ignore_ascii_case("SecureString")))
}

/// Visits the strings of an action's answer that may be secret.
pub(super) fn visit_answer(value: &mut Value, visitor: &mut impl FnMut(&mut Value)) {
    match value {
        Value::String(text) if !text.is_empty() => visitor(value),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| visit_answer(item, visitor)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if field.is_object() || !is_descriptive(key) {
                    visit_answer(field, visitor);
                }
            }
        }
        _ => {}
    }
}
