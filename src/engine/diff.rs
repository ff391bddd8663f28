//! A change as a unified diff of YAML and as a list of fields, with secrets masked.

use std::collections::HashSet;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};
use similar::TextDiff;

use super::plan::{Change, Sides};
use crate::http::json::items;
use crate::load::{to_yaml, to_yaml_line};
use crate::merge::Path;
use crate::placeholder::{CHANGED_MASK, MASK, UNKNOWN};
use crate::report::FieldChange;
use crate::secret::Secrets;

/// After this the diff is still right, but may not be the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(2);

pub(super) fn unified(change: &Change, secrets: &Secrets) -> String {
    change
        .diffs
        .iter()
        .map(|sides| of_sides(sides, &change.secret_paths, secrets))
        .collect()
}

fn masked(sides: &Sides, paths: &[String], secrets: &Secrets) -> (Value, Value) {
    let (before, mut after) = secrets.mask_sides(&sides.before, &sides.after, paths);
    // A secret that does not exist yet has nothing to hide, and may turn out to be unchanged.
    sides.unknown_paths.visit(&mut after, |value| {
        if value == MASK || value == CHANGED_MASK {
            *value = UNKNOWN.into();
        }
    });
    (before, after)
}

/// The same differences as data.
pub(super) fn fields(change: &Change, secrets: &Secrets) -> Vec<FieldChange> {
    let mut fields = Vec::new();
    for sides in change.diffs.iter().filter(|it| it.before != it.after) {
        let (before, after) = masked(sides, &change.secret_paths, secrets);
        let resource = sides.label.as_ref().map(|label| secrets.mask_text(label));
        differences(
            &Path::default(),
            [&before, &after],
            sides.rules,
            &mut |path, [before, after]| {
                fields.push(FieldChange {
                    path: path.to_string(),
                    before: before.clone(),
                    after: after.clone(),
                    resource: resource.clone(),
                });
            },
        );
    }
    fields
}

/// Goes into maps, and into lists whose items have names. With `rules`, each item of another list counts by itself.
fn differences(
    path: &Path,
    sides: [&Value; 2],
    rules: bool,
    found: &mut impl FnMut(&Path, [&Value; 2]),
) {
    let [before, after] = sides;
    let is = |kind: fn(&Value) -> bool| sides.iter().all(|side| side.is_null() || kind(side));
    let maps = sides.into_iter().filter_map(Value::as_object);
    let keys = IndexSet::<&String>::from_iter(maps.flat_map(Map::keys));
    if before == after {
    } else if is(Value::is_object) && !keys.is_empty() {
        for key in keys {
            differences(&path.key(key), sides.map(|side| &side[key]), rules, found);
        }
    } else if is(Value::is_array)
        && let [Some(old), Some(new)] = sides.map(by_name)
        && old != new
    {
        for name in IndexSet::<&&str>::from_iter(old.keys().chain(new.keys())) {
            let items = [&old, &new].map(|items| items.get(name).copied().unwrap_or(&Value::Null));
            match items.iter().any(|item| item.is_null()) {
                true => found(&path.key(name), items),
                false => differences(&path.key(name), items, false, found),
            }
        }
    } else if is(Value::is_array) && rules && sides.iter().any(|side| side[0].is_object()) {
        let [old, new] = sides.map(|side| IndexSet::<&Value>::from_iter(items(side)));
        (old.difference(&new)).for_each(|item| found(path, [item, &Value::Null]));
        (new.difference(&old)).for_each(|item| found(path, [&Value::Null, item]));
    } else {
        found(path, sides);
    }
}

/// `None` unless each item has a name of its own.
fn by_name(list: &Value) -> Option<IndexMap<&str, &Value>> {
    let named = items(list).map(|item| {
        let name = ["name", "Name", "Key"]
            .iter()
            .find_map(|key| item[key].as_str());
        Some((name?, item))
    });
    let named: IndexMap<_, _> = named.collect::<Option<_>>()?;
    (named.len() == items(list).count()).then_some(named)
}

fn of_sides(sides: &Sides, paths: &[String], secrets: &Secrets) -> String {
    if sides.before == sides.after {
        return String::new();
    }
    let (before, after) = masked(sides, paths, secrets);
    let text = |side: &Value, other: &Value| match side {
        Value::Null => String::new(),
        Value::Object(fields) if sides.rules => fields
            .iter()
            .map(|(key, value)| rule_lines(key, value, other.get(key)))
            .collect(),
        _ => to_yaml(side),
    };
    let (before, after) = (text(&before, &after), text(&after, &before));
    let label = sides
        .label
        .as_ref()
        .map(|label| format!(" {}", secrets.mask_text(label)))
        .unwrap_or_default();
    let diff = TextDiff::configure()
        .timeout(SEARCH_TIME)
        .diff_lines(&before, &after);
    diff.unified_diff()
        .header(&format!("live{label}"), &format!("desired{label}"))
        .to_string()
}

/// A list with an item on each line, leaving out those that the other side has too.
fn rule_lines(key: &str, value: &Value, other: Option<&Value>) -> String {
    let Some(items) = value.as_array().filter(|items| !items.is_empty()) else {
        return to_yaml(&json!({ key: value }));
    };
    let others: HashSet<&Value> = other
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .collect();
    let (same, own): (Vec<_>, Vec<_>) = items.iter().partition(|item| others.contains(item));
    let unchanged = (!same.is_empty()).then(|| format!("  # {} unchanged\n", same.len()));
    let lines = own
        .into_iter()
        .map(|item| format!("  - {}\n", to_yaml_line(item)));
    std::iter::once(format!("{key}:\n"))
        .chain(unchanged)
        .chain(lines)
        .collect()
}
