//! Finds the secrets in an ARM document: by name, by their look, by a flag beside them, and by the schema.

use serde_json::{Map, Value};

use super::id::Id;
use super::types::{Schema, Shape};
use super::{app_service, quirks};
use crate::merge::Path;
use crate::secret::is_secret_field;

/// How the names end of values that reads often leave out.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "password", "passphrase", "secret", "connectionstring", "token", "customdata", "protectedsettings", "securevalue",
    "pfxblob", "certificatevalue", "keycode",
    "accesskey", "accountkey", "activationkey", "adminkey", "apikey", "applicationkey", "authenticationkey",
    "authkey", "authorizationkey", "bitlockerkey", "ingestionkey", "licensekey", "managementkey", "masterkey",
    "primarykey", "privatekey", "productkey", "registrationkey", "saskey", "secondarykey", "secretkey", "sharedkey",
    "storagekey", "subscriptionkey", "validationkey", "workspacekey",
];

/// Fields that, when true, say that the `value` beside them is secret.
const FLAGS: &[&str] = &["secret", "isSecret", "isEncrypted", "secured"];

/// The length of a 128-bit key in hexadecimal.
const SHORTEST_KEY: usize = 32;

pub fn has_secret_name(field: &str) -> bool {
    let field = field.to_ascii_lowercase();
    let is_switch = ["allow", "disable", "enable", "require"]
        .iter()
        .any(|verb| field.starts_with(verb));
    !is_switch && ENDINGS.iter().any(|ending| field.ends_with(ending))
}

/// Paths to mask in any resource of this type.
pub fn of_type(id: &Id) -> Vec<String> {
    let resource_type = id.resource_type();
    let settings = app_service::secret_paths(id).iter().copied();
    let paths = quirks::SECRET.patterns(&resource_type).chain(settings);
    paths.map(str::to_owned).collect()
}

/// Paths to mask in this document, beyond the fields whose names give them away on every cloud.
pub fn found_in(document: &Value, schema: Option<&Schema>) -> Vec<String> {
    let mut found = Vec::new();
    search(document, "", schema.map(Schema::root), "", &mut found);
    found.sort();
    found.dedup();
    found
}

/// Both kinds of path, for a live resource.
pub fn of_resource(id: &Id, live: &Value, schema: Option<&Schema>) -> Vec<String> {
    [of_type(id), found_in(live, schema)].concat()
}

fn search(value: &Value, field: &str, shape: Option<Shape>, path: &str, found: &mut Vec<String>) {
    let below = |name: &str| {
        // A pattern would read brackets as an index.
        let is_plain = !name.is_empty() && !name.contains(['[', ']']);
        let name = if is_plain { name } else { "*" };
        format!("{path}{}{name}", if path.is_empty() { "" } else { "." })
    };
    match value {
        Value::Null => {}
        _ if !path.is_empty() && shape.as_ref().is_some_and(Shape::is_sensitive) => {
            found.push(path.to_owned());
        }
        Value::Array(items) => {
            for item in items {
                let path = below(item["name"].as_str().unwrap_or_default());
                search(item, "", shape.as_ref().and_then(Shape::item), &path, found);
            }
        }
        Value::Object(fields) if !field.eq_ignore_ascii_case("tags") => {
            for (key, inner) in fields {
                if is_secret_entry(field, fields, key, inner) {
                    found.push(below(key));
                } else {
                    let shape = shape.as_ref().and_then(|shape| shape.field(key));
                    search(inner, key, shape, &below(key), found);
                }
            }
        }
        _ => {}
    }
}

/// `parent` is the name of the map, whose entries are `fields`.
fn is_secret_entry(parent: &str, fields: &Map<String, Value>, key: &str, value: &Value) -> bool {
    let parent = parent.to_ascii_lowercase();
    let is_flagged = || (FLAGS.iter()).any(|flag| fields.get(*flag).is_some_and(|it| it == true));
    let text = match value {
        Value::String(text) => text.as_str(),
        Value::Number(_) => "",
        _ => return false,
    };
    parent == "secrets"
        || parent.ends_with("protectedsettings") && parent != "protectedsettings"
        || key == "value" && (parent.contains("secret") || is_flagged())
        || has_secret_name(key) && !is_secret_field(key) && !key.ends_with("Token")
        || is_key_material(key, text) && !is_secret_field(key)
}

/// Most fields that end in `Key` hold a name, so the value must look random too.
fn is_key_material(field: &str, text: &str) -> bool {
    let field = field.to_ascii_lowercase();
    let has = |test: fn(&u8) -> bool| text.as_bytes().iter().any(test);
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let is_mixed = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let is_random = text.chars().all(|c| c.is_ascii_hexdigit())
        || text.chars().all(is_base64) && is_mixed && has(u8::is_ascii_digit);
    field.trim_end_matches(['1', '2']).ends_with("key")
        && !field.contains("public")
        && text.len() >= SHORTEST_KEY
        && is_random
}

/// The sensitive fields that belong in the maps of `body` and are not there. Reads never return them, so nobody can
/// tell whether the resource has one.
pub fn left_out(resource_type: &str, body: &Value, schema: &Schema) -> Vec<Path> {
    let mut paths = Vec::new();
    gaps(body, &schema.root(), &Path::default(), &mut paths);
    // In these lists a read shows which items have a secret, and the merge refuses to lose one.
    paths.retain(|path| {
        !quirks::VALUELESS.iter().any(|row| {
            resource_type.starts_with(row.namespace)
                && path.matches(&format!("**.{}.*.{}", row.list, row.withheld))
        })
    });
    paths
}

fn gaps(value: &Value, shape: &Shape, path: &Path, paths: &mut Vec<Path>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                if let Some(shape) = shape.item() {
                    gaps(item, &shape, &path.item(index, item), paths);
                }
            }
        }
        Value::Object(fields) => {
            for name in shape.field_names() {
                let is_secret = |field: Shape| field.is_sensitive() && !field.is_read_only();
                if !fields.keys().any(|key| key.eq_ignore_ascii_case(name))
                    && shape.field(name).is_some_and(is_secret)
                    && !paths.contains(&path.key(name))
                {
                    paths.push(path.key(name));
                }
            }
            for (key, inner) in fields {
                if let Some(shape) = shape.field(key) {
                    gaps(inner, &shape, &path.key(key), paths);
                }
            }
        }
        _ => {}
    }
}
