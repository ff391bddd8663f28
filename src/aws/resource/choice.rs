//! Fields that exclude each other: the branches of a choice, and the copies that reads add.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::schema::Schema;
use super::shape::Shape;
use crate::merge::{Access, Dialect, Path, Step};

/// Pairs of fields of which only one may decide, by the start of their types' names.
const RIVALS: [(&str, [&str; 2]); 4] = [
    // Reads add the second, and the two must agree. See go-to-k/cdk-real-drift:
    // tests/corpus/AWS__ElasticLoadBalancingV2__Listener.TlsListener.json.
    (LISTENERS, ["TargetGroupArn", "ForwardConfig"]),
    // The schema of ListenerRule gives these as alternatives.
    (LISTENERS, ["Values", "HostHeaderConfig"]),
    (LISTENERS, ["Values", "PathPatternConfig"]),
    // botocore's model of WAFv2 allows a `Rule` only one of them.
    (WAF, ["Action", "OverrideAction"]),
];
const LISTENERS: &str = "AWS::ElasticLoadBalancingV2::Listener";
const WAF: &str = "AWS::WAFv2::";
/// Maps that take exactly one field according to botocore's model of WAFv2, and any number according to the schemas.
const WAF_CHOICES: [&str; 5] = [
    "FieldToMatch",
    "MatchPattern",
    "CustomKeys",
    "ActionToUse",
    "ResponseInspection",
];
/// How the name of a text's encoded twin ends. Reads return both, and an update that holds both fails:
/// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/2537>
const TWIN: &str = "Base64";

fn parent(path: &Path) -> Path {
    let steps = path.steps().split_last().map_or(&[][..], |(_, rest)| rest);
    steps.iter().fold(Path::default(), |path, step| match step {
        Step::Key(key) => path.key(key),
        Step::Item { index, .. } => path.item(*index, &Value::Null),
    })
}

/// Whether the map at `path` takes only one of its fields. Few schemas say so, but an action or a statement that
/// offers nothing but optional maps always is such a choice.
fn takes_one(schema: &Schema, shape: &Shape, path: &Path) -> bool {
    let field = match path.steps().last() {
        Some(Step::Item { .. }) => path.field().trim_end_matches('s'),
        _ => path.field(),
    };
    let is_option = |name| !shape.requires(name) && shape.field(name).types().contains(&"object");
    shape.holds_one_field()
        || schema.name.starts_with(WAF) && WAF_CHOICES.contains(&path.field())
        || (field.ends_with("Action") || field.ends_with("Statement"))
            && shape.field_names().count() > 1
            && shape.field_names().all(is_option)
}

/// Whether the field at `path` chooses something by being there, even if it is empty.
pub(super) fn is_branch(schema: &Schema, path: &Path) -> bool {
    let parent = parent(path);
    let shape = schema.shape().at(&parent);
    shape.field(path.field()).types().contains(&"object")
        && (takes_one(schema, &shape, &parent)
            || (shape.field_names()).any(|other| shape.excludes(other, path.field())))
}

/// Whether the live field at `path` has to make way for one that is written beside it.
pub(super) fn is_displaced(
    schema: &Schema,
    path: &Path,
    live: &Map<String, Value>,
    written: &Map<String, Value>,
) -> bool {
    // Removing it would mean a new resource. If the two do clash, AWS says so.
    if schema.is_fixed(path.keys()) {
        return false;
    }
    let (field, parent) = (path.field(), parent(path));
    let shape = schema.shape().at(&parent);
    written.iter().any(|(key, value)| {
        let place = parent.key(key);
        let is_nothing =
            value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
        // What is never compared is never seen to be new.
        if is_nothing || schema.access(&place) != Access::ReadWrite {
            return false;
        }
        let old = live.get(key).filter(|old| !old.is_null());
        let differs = !old.is_some_and(|old| old == value || schema.same(&place, old, value));
        let is_rival = |(types, pair): &(&str, [&str; 2])| {
            schema.name.starts_with(types) && pair.contains(&field) && pair.contains(&key.as_str())
        };
        let is_twin =
            field.strip_suffix(TWIN) == Some(key) || key.strip_suffix(TWIN) == Some(field);
        differs && (is_twin && shape.has_field(field) || RIVALS.iter().any(is_rival))
            || old.is_none() && (takes_one(schema, &shape, &parent) || shape.excludes(key, field))
    })
}

/// Keeps one of each pair of twins that say the same: the text, unless it has lost some of the bytes.
pub(super) fn drop_twins(shape: &Shape, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let spare = |(twin, encoded): (&String, &Value)| {
                let plain = twin.strip_suffix(TWIN).filter(|_| shape.has_field(twin))?;
                let text = fields.get(plain)?.as_str()?;
                match String::from_utf8(BASE64_STANDARD.decode(encoded.as_str()?).ok()?) {
                    Ok(decoded) => (decoded == text).then(|| twin.clone()),
                    Err(_) => Some(plain.to_owned()),
                }
            };
            let spare = Vec::from_iter(fields.iter().filter_map(spare));
            fields.retain(|key, _| !spare.contains(key));
            for (key, field) in fields {
                drop_twins(&shape.field(key), field);
            }
        }
        Value::Array(items) => {
            let shape = shape.item();
            items.iter_mut().for_each(|item| drop_twins(&shape, item));
        }
        _ => {}
    }
}
