//! The `add`, `replace`, `remove` and `test` steps of an RFC 6902 patch.

use serde_json::Value;

use crate::json::Json;

/// `None` if the step does not fit the document.
pub fn apply(document: &mut Value, step: &Value) -> Option<()> {
    let (path, value) = (step.text("path"), step.get("value").cloned());
    let (parent, last) = path.rsplit_once('/')?;
    let key = last.replace("~1", "/").replace("~0", "~");
    match (step.text("op"), document.pointer(parent)?.is_array()) {
        ("test", _) => (document.pointer(path) == value.as_ref()).then_some(())?,
        ("replace", _) => *document.pointer_mut(path)? = value?,
        ("add", false) => drop(
            document
                .pointer_mut(parent)?
                .as_object_mut()?
                .insert(key, value?),
        ),
        ("remove", false) => drop(
            document
                .pointer_mut(parent)?
                .as_object_mut()?
                .shift_remove(&key)?,
        ),
        (operation, true) => {
            let items = document.pointer_mut(parent)?.as_array_mut()?;
            let index = if key == "-" {
                items.len()
            } else {
                key.parse().ok()?
            };
            match operation {
                "add" if index <= items.len() => items.insert(index, value?),
                "remove" if index < items.len() => drop(items.remove(index)),
                _ => return None,
            }
        }
        _ => return None,
    }
    Some(())
}
