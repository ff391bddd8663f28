//! Finds the api-version of a resource type, with one request for each namespace.

use std::sync::Arc;

use serde_json::Value;

use super::client::{Azure, Found, get};
use super::id::Id;
use crate::error::{Cause, Error, Result};
use crate::http::{Lookups, json};

/// The api-version of what ARM serves itself: groups, their contents, and providers.
pub const ARM_VERSION: &str = "2021-04-01";

/// A stable version that is this many years behind a preview has been abandoned.
const STALE_YEARS: u32 = 3;

pub type Versions = Lookups<String, Arc<Value>>;

impl Azure {
    /// The newest stable version, else the newest of any kind.
    pub(super) async fn api_version(&self, id: &Id) -> Result<String> {
        let versions = self.versions_of(id).await?;
        let newest = versions
            .into_iter()
            .max_by_key(|it| (is_stable(it), it.clone()));
        Ok(newest.unwrap_or_else(|| ARM_VERSION.to_owned()))
    }

    /// A warning if the version that was chosen is years behind the type's newest.
    pub(super) async fn staleness(&self, id: &Id, chosen: &str) -> Result<Option<String>> {
        let year = |version: &str| version.get(..4)?.parse::<u32>().ok();
        let newest = self.versions_of(id).await?.into_iter().max();
        let is_far_ahead = |newest: &String| {
            (year(newest).zip(year(chosen))).is_some_and(|(new, old)| new >= old + STALE_YEARS)
        };
        Ok(newest.filter(is_far_ahead).map(|newest| {
            format!(
                "api-version {chosen} is the newest stable one, but years older than {newest} and may lack fields; \
                 choose one with `api_version`"
            )
        }))
    }

    /// Empty for what ARM serves itself.
    async fn versions_of(&self, id: &Id) -> Result<Vec<String>> {
        let is_typed = |types: &[&str]| !matches!(types, [] | ["register" | "unregister"]);
        let Some((namespace, types)) = id.provider().filter(|(_, types)| is_typed(types)) else {
            return Ok(Vec::new());
        };
        let fetch = self.provider(id, namespace);
        let provider = self.versions.get(namespace.to_lowercase(), fetch).await?;
        let (versions, is_own) = listed(&provider, namespace, &types)?;
        if is_own || !id.is_resource() {
            return Ok(versions);
        }
        // A child need not have all the versions of its parent, and only the schemas say which it has.
        let index = self.types.index().await?;
        let entries = index.iter().flat_map(|index| index.entries(id));
        let known = Vec::from_iter(entries.map(|entry| entry.version.clone()));
        let mut shared = versions.clone();
        shared.retain(|version| known.contains(&version.to_lowercase()));
        let best = [shared, known].into_iter().find(|it| !it.is_empty());
        Ok(best.unwrap_or(versions))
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

pub(super) fn is_stable(version: &str) -> bool {
    !version.contains(|c: char| c.is_ascii_alphabetic())
}

/// The versions, and whether they are the type's own. Many child types are not listed, and get those of their
/// nearest listed parent.
fn listed(provider: &Value, namespace: &str, types: &[&str]) -> Result<(Vec<String>, bool)> {
    let listed = json::items(&provider["resourceTypes"])
        .filter_map(|entry| Some((entry["resourceType"].as_str()?, &entry["apiVersions"])));
    for depth in (1..=types.len()).rev() {
        let name = types[..depth].join("/");
        let Some((_, versions)) = listed
            .clone()
            .find(|(it, _)| it.eq_ignore_ascii_case(&name))
        else {
            continue;
        };
        let versions = json::items(versions).filter_map(Value::as_str);
        let versions = Vec::from_iter(versions.map(str::to_owned));
        if !versions.is_empty() {
            return Ok((versions, depth == types.len()));
        }
    }
    let name = types.first().copied().unwrap_or_default();
    let error = Error::input(format!("{namespace} lists no resource type `{name}`"))
        .hint("check the path, or set `api_version`");
    Err(error.suggest(name, listed.map(|(name, _)| name)))
}
