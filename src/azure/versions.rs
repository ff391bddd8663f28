//! Finds the api-version of a resource type, with one request for each namespace.

use std::sync::Arc;

use serde_json::Value;

use super::client::{Azure, Found, get};
use super::id::Id;
use crate::error::{Cause, Error, Result};
use crate::http::{Lookups, json};

/// The api-version of what ARM serves itself: groups, their contents, and providers.
pub const ARM_VERSION: &str = "2021-04-01";

pub type Versions = Lookups<String, Arc<Value>>;

impl Azure {
    /// The newest stable version, else the newest of any kind.
    pub(super) async fn api_version(&self, id: &Id) -> Result<String> {
        match id.provider() {
            Some((namespace, types))
                if !matches!(types.as_slice(), [] | ["register" | "unregister"]) =>
            {
                let fetch = self.provider(id, namespace);
                let provider = self.versions.get(namespace.to_lowercase(), fetch).await?;
                newest(&provider, namespace, &types)
            }
            _ => Ok(ARM_VERSION.to_owned()),
        }
    }

    pub(super) async fn provider(&self, id: &Id, namespace: &str) -> Result<Arc<Value>> {
        let scope = id.prefix(if id.subscription().is_some() { 2 } else { 0 });
        let provider = scope.descendant(&["providers", namespace])?;
        match self.find(&get(&self.url(&provider, ARM_VERSION)?)).await {
            Ok(Found::Resource(provider, _)) => Ok(Arc::new(provider)),
            Err(error) if error.code() == "InvalidResourceNamespace" => Err(error
                .because(Cause::Input)
                .hint("check the name after /providers/")),
            Ok(Found::Nothing(error)) | Err(error) => {
                Err(error.during(format!("finding the api-versions of {namespace}")))
            }
        }
    }
}

/// Many child types are not listed, and share the versions of their nearest listed parent.
fn newest(provider: &Value, namespace: &str, types: &[&str]) -> Result<String> {
    let listed = json::items(&provider["resourceTypes"])
        .filter_map(|entry| Some((entry["resourceType"].as_str()?, &entry["apiVersions"])));
    let is_stable = |version: &str| !version.contains(|c: char| c.is_ascii_alphabetic());
    for depth in (1..=types.len()).rev() {
        let name = types[..depth].join("/");
        let Some((_, versions)) = listed
            .clone()
            .find(|(it, _)| it.eq_ignore_ascii_case(&name))
        else {
            continue;
        };
        let versions = json::items(versions).filter_map(Value::as_str);
        if let Some(version) = versions.max_by_key(|version| (is_stable(version), *version)) {
            return Ok(version.to_owned());
        }
    }
    let name = types.first().copied().unwrap_or_default();
    let error = Error::input(format!("{namespace} lists no resource type `{name}`"))
        .hint("check the path, or set `api_version`");
    Err(error.suggest(name, listed.map(|(name, _)| name)))
}
