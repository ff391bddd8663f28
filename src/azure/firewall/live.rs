//! What was read of a resource group's network security groups.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::keys::Spec;
use crate::azure::state;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Live {
    /// By name in lower case.
    pub groups: HashMap<String, Stored>,
    pub home: Home,
    /// The application security groups that rules name, which neither exist nor are declared. Ids in lower case.
    pub missing: HashSet<String>,
}

/// The resource group, which is read only when something is to be made in it.
#[derive(Default)]
pub enum Home {
    #[default]
    Unread,
    Missing,
    At(String),
}

/// A group as JSON text. Parsed, it takes several times the memory, so only one is parsed at a time.
pub struct Stored {
    text: Box<RawValue>,
    /// In lower case.
    pub name: String,
    /// An operation is at work on it.
    pub is_busy: bool,
}

#[derive(Deserialize)]
struct Summary {
    name: Option<String>,
    properties: Option<Properties>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    provisioning_state: Option<String>,
}

impl Live {
    pub fn stored(&self, spec: &Spec) -> Option<&Stored> {
        self.groups.get(&spec.id.name().to_lowercase())
    }

    pub fn of(&self, spec: &Spec) -> Result<Option<Value>> {
        self.stored(spec).map(Stored::value).transpose()
    }
}

impl Stored {
    pub fn new(text: Box<RawValue>) -> Result<Self> {
        let Summary { name, properties } = serde_json::from_str(text.get()).map_err(unreadable)?;
        let provisioning = properties.and_then(|properties| properties.provisioning_state);
        Ok(Self {
            text,
            name: name.unwrap_or_default().to_lowercase(),
            is_busy: provisioning
                .as_deref()
                .is_some_and(state::is_surely_running),
        })
    }

    pub fn of(group: &Value) -> Result<Self> {
        Self::new(to_raw_value(group).map_err(unreadable)?)
    }

    pub fn mentions(&self, lower_case: &str) -> bool {
        self.text.get().to_lowercase().contains(lower_case)
    }

    pub fn value(&self) -> Result<Value> {
        serde_json::from_str(self.text.get()).map_err(unreadable)
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::failed(format!("Azure gave a group that cannot be read: {error}"))
}
