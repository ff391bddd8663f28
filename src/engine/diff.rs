//! A change as a unified diff of YAML, with secrets masked.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};
use similar::TextDiff;

use super::plan::{Change, Sides};
use crate::load::{to_yaml, to_yaml_line};
use crate::placeholder::{CHANGED_MASK, MASK, UNKNOWN};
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

fn of_sides(sides: &Sides, paths: &[String], secrets: &Secrets) -> String {
    if sides.before == sides.after {
        return String::new();
    }
    let (before, mut after) = secrets.mask_sides(&sides.before, &sides.after, paths);
    // A secret that does not exist yet has nothing to hide, and may turn out to be unchanged.
    sides.unknown_paths.visit(&mut after, |value| {
        if value == MASK || value == CHANGED_MASK {
            *value = UNKNOWN.into();
        }
    });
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
