//! What a document or an address points at.

use url::Url;

use super::client::Azure;
use super::id::{Id, Written};
use crate::error::{Cause, Error, Result};

/// How the names of the parameters start that ARM's writes and their reads take.
const PARAMETERS: &[&str] = &[
    "$",
    "%24",
    "delete",
    "expand",
    "force",
    "ignore",
    "keep",
    "permanent",
    "purge",
    "retain",
    "skip",
    "validate",
];

pub struct Target {
    pub id: Id,
    query: Vec<String>,
    /// The api-version that the user chose, by key, flag or query.
    pub api_version: Option<String>,
}

impl Target {
    /// `written` must be a full id by now.
    pub fn new(azure: &Azure, written: Written, api_version: Option<&str>) -> Result<Target> {
        if let Some(origin) = &written.origin {
            azure
                .check_origin(origin)
                .map_err(|error| error.because(Cause::Input))?;
        }
        let api_version = api_version
            .map(str::trim)
            .filter(|version| !version.is_empty());
        let in_query = version_in(&written.query);
        if let (Some(one), Some(other)) = (api_version, in_query)
            && one != other
        {
            let message = format!("the api-version is given twice, as {one} and {other}");
            return Err(Error::input(message).hint("keep one"));
        }
        Ok(Target {
            api_version: api_version.or(in_query).map(str::to_owned),
            id: written.id,
            query: written.query,
        })
    }

    pub fn of(id: Id, api_version: Option<String>) -> Target {
        Target {
            id,
            query: Vec::new(),
            api_version,
        }
    }

    /// Whether part of a path may have slipped into the query, through a `?` in a name.
    pub fn has_path_in_query(&self) -> bool {
        self.query.iter().any(|pair| pair.contains('/'))
    }

    /// The part of the query that may be the rest of a name with a `?`. An api-version shows that a query is meant.
    pub fn doubtful_parameter(&self) -> Option<&str> {
        let is_known = |pair: &str| {
            let pair = pair.to_ascii_lowercase();
            PARAMETERS.iter().any(|start| pair.starts_with(start))
        };
        let first = self
            .query
            .first()
            .filter(|_| version_in(&self.query).is_none());
        first.map(String::as_str).filter(|pair| !is_known(pair))
    }

    /// The URL and its api-version, which is looked up unless the user chose one.
    pub async fn locate(&self, azure: &Azure) -> Result<(Url, String)> {
        let version = match &self.api_version {
            Some(version) => version.clone(),
            None => azure.api_version(&self.id).await?,
        };
        let mut url = azure.url(&self.id, &version)?;
        let added = url.query().filter(|_| version_in(&self.query).is_none());
        let query: Vec<_> = self.query.iter().map(String::as_str).chain(added).collect();
        url.set_query(Some(&query.join("&")));
        Ok((url, version))
    }

    /// Whether a POST to it only reads, as `listKeys` does.
    pub fn only_fetches(&self, body: Option<&serde_json::Value>) -> bool {
        let name = self.id.name().to_ascii_lowercase();
        let no_body =
            body.is_none_or(|body| body.as_object().is_some_and(serde_json::Map::is_empty));
        no_body && (name.starts_with("list") || name.starts_with("get"))
    }
}

fn version_in(query: &[String]) -> Option<&str> {
    let mut pairs = query.iter().filter_map(|pair| pair.split_once('='));
    let (_, version) = pairs.find(|(name, _)| name.eq_ignore_ascii_case("api-version"))?;
    Some(version)
}
