//! Names what a definition writes to no effect, beyond the read-only scalars that the merge warns of.

use serde_json::Value;

use crate::engine::Delta;
use crate::gcp::dialect::{Google, Usual};
use crate::merge::{self, Access, Dialect, Path};

pub fn report(dialect: &Google, definition: &Value, delta: &mut Delta) {
    let mut spent = Vec::new();
    for (path, written) in read_only(dialect, &Path::default(), definition) {
        let is_filled = written.as_array().is_some_and(|it| !it.is_empty())
            || written.as_object().is_some_and(|it| !it.is_empty());
        let is_live = |live: &&Value| merge::matches(live, written, &Usual);
        if dialect.is_spent(&path) {
            spent.push(path);
        } else if is_filled
            && !dialect.is_bookkeeping(&path)
            && !dialect.live_at(&path).iter().any(is_live)
        {
            let warning = format!("{path} is read-only, so the value written for it has no effect");
            delta.warnings.push(warning);
        }
    }
    if !spent.is_empty() {
        let fields = Path::join(&spent);
        (delta.notes).push(format!("sent on create only, not compared: {fields}"));
    }
}

/// The outermost written values that the merge neither compares nor sends.
fn read_only<'v>(dialect: &Google, path: &Path, written: &'v Value) -> Vec<(Path, &'v Value)> {
    match written {
        _ if dialect.access(path) == Access::ReadOnly => vec![(path.clone(), written)],
        Value::Object(fields) if !dialect.free_form(path) => (fields.iter())
            .flat_map(|(key, value)| read_only(dialect, &path.key(key), value))
            .collect(),
        Value::Array(items) => (items.iter().enumerate())
            .flat_map(|(index, item)| read_only(dialect, &path.item(index, item), item))
            .collect(),
        _ => Vec::new(),
    }
}
