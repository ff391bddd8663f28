//! Shows variables to an expression, and notes whether it touched a secret or a value that is not yet known.

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr, Serde};
use serde_json::Value;

use super::Variables;
use crate::load::UNKNOWN;
use crate::secret::is_secret_field;

/// Marks a resource that is yet to be written: any field that it lacks is unknown rather than undefined.
pub(crate) fn partly_known(value: Value) -> Value {
    fn mark(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(mark),
            Value::Object(fields) => {
                fields.values_mut().for_each(mark);
                fields.insert(UNKNOWN.into(), UNKNOWN.into());
            }
            _ => {}
        }
    }
    let mut value = if value.is_null() {
        UNKNOWN.into()
    } else {
        value
    };
    mark(&mut value);
    value
}

/// The context of one evaluation.
pub(super) struct Watch {
    pub variables: Variables,
    pub unknown: AtomicBool,
    pub secret: AtomicBool,
    plain: Mutex<HashSet<String>>,
}

impl Watch {
    pub fn new(variables: &Variables) -> Arc<Self> {
        Arc::new(Self {
            variables: variables.clone(),
            unknown: false.into(),
            secret: false.into(),
            plain: Mutex::default(),
        })
    }

    /// The strings that were read and are no secrets.
    pub fn plain(&self) -> MutexGuard<'_, HashSet<String>> {
        self.plain.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn show(
        self: &Arc<Self>,
        root: &Arc<Value>,
        pointer: String,
        name: &str,
    ) -> Option<minijinja::Value> {
        match root.pointer(&pointer)? {
            Value::Array(_) | Value::Object(_) => Some(minijinja::Value::from_object(Watched {
                watch: self.clone(),
                root: root.clone(),
                pointer,
            })),
            Value::String(text) => {
                let secrets = &self.variables.secrets;
                if is_secret_field(name) && !pointer.contains("/tags/") {
                    secrets.add(text);
                }
                self.unknown.fetch_or(text.contains(UNKNOWN), Relaxed);
                if secrets.holds(text) {
                    self.secret.store(true, Relaxed);
                } else {
                    self.plain().insert(text.clone());
                }
                Some(text.into())
            }
            other => Some(Serde(other).into()),
        }
    }
}

impl Object for Watch {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        let name = key.as_str()?;
        self.show(self.variables.get(name)?, String::new(), name)
    }
}

/// A list or map inside a variable.
struct Watched {
    watch: Arc<Watch>,
    root: Arc<Value>,
    pointer: String,
}

impl Watched {
    fn value(&self) -> &Value {
        self.root.pointer(&self.pointer).unwrap_or(&Value::Null)
    }

    fn note_if_incomplete(&self) {
        self.watch
            .unknown
            .fetch_or(self.value().get(UNKNOWN).is_some(), Relaxed);
    }
}

impl Object for Watched {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.value().is_array() {
            ObjectRepr::Seq
        } else {
            ObjectRepr::Map
        }
    }

    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        let name = key.to_string();
        let pointer = format!(
            "{}/{}",
            self.pointer,
            name.replace('~', "~0").replace('/', "~1")
        );
        let found = self.watch.show(&self.root, pointer, &name);
        if found.is_none() {
            self.note_if_incomplete();
        }
        found
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.note_if_incomplete();
        match self.value() {
            Value::Array(items) => Enumerator::Seq(items.len()),
            Value::Object(fields) => Enumerator::Values(fields.keys().map(Into::into).collect()),
            _ => Enumerator::Empty,
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("variables")
    }
}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pointer)
    }
}
