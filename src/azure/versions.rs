//! Finds the api-version of a resource type, with one request for each namespace.

use std::sync::Arc;

use serde_json::Value;

use super::client::{Azure, Found, get};
use super::id::Id;
use crate::error::{Cause, Error, Result};
use crate::http::Lookups;

/// For what ARM serves itself: groups, their contents, and providers.
pub const ARM_VERSION: &str = "2021-04-01";

pub type Versions = Lookups<String, Arc<Value>>;

impl Azure {
    /// The newest stable version, else the newest of any kind.
    pub(super) async fn api_version(&self, id: &Id) -> Result<String> {
        match id.provider() {
            Some((namespace, types))
                if !matches!(types.as_slice(), [] | ["register" | "unregister"]) =>
            {
                let provider = self
                    .versions
                    .get(namespace.to_lowercase(), self.provider(id, namespace))
                    .await?;
                newest(&provider, namespace, &types)
            }
            _ => Ok(ARM_VERSION.to_owned()),
        }
    }

    pub(super) async fn provider(&self, id: &Id, namespace: &str) -> Result<Arc<Value>> {
        let scope = id.prefix(if id.subscription().is_some() { 2 } else { 0 });
        let provider = scope
            .child("providers")
            .and_then(|id| id.child(namespace))
            .map_err(Error::input)?;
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
    let listed = provider["resourceTypes"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let versions_of = |name: String| {
        let entry = listed.iter().find(|entry| {
            entry["resourceType"]
                .as_str()
                .is_some_and(|it| it.eq_ignore_ascii_case(&name))
        })?;
        let versions = entry["apiVersions"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str);
        versions.max_by_key(|version| {
            (
                !version.contains(|c: char| c.is_ascii_alphabetic()),
                *version,
            )
        })
    };
    let found = (1..=types.len())
        .rev()
        .find_map(|depth| versions_of(types.get(..depth)?.join("/")));
    found.map(str::to_owned).ok_or_else(|| {
        let name = types.first().copied().unwrap_or_default();
        Error::input(format!("{namespace} lists no resource type `{name}`"))
            .hint("check the path, or set `api_version`")
            .suggest(
                name,
                listed
                    .iter()
                    .filter_map(|entry| entry["resourceType"].as_str()),
            )
    })
}
