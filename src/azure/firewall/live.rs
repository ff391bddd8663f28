//! What was read of a resource group's network security groups.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::keys::Spec;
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
    text: Box<str>,
    summary: Summary,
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

impl Home {
    pub fn at(location: &str) -> Self {
        Self::At(location.to_owned())
    }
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
    pub fn new(text: Box<str>) -> Result<Self> {
        let summary = serde_json::from_str(&text).map_err(unreadable)?;
        Ok(Self { text, summary })
    }

    /// In lower case.
    pub fn name(&self) -> String {
        self.summary
            .name
            .as_deref()
            .unwrap_or_default()
            .to_lowercase()
    }

    pub fn provisioning(&self) -> Option<&str> {
        self.summary
            .properties
            .as_ref()?
            .provisioning_state
            .as_deref()
    }

    pub fn mentions(&self, lower_case: &str) -> bool {
        self.text.to_lowercase().contains(lower_case)
    }

    pub fn value(&self) -> Result<Value> {
        serde_json::from_str(&self.text).map_err(unreadable)
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::failed(format!("Azure gave a group that cannot be read: {error}"))
}
