//! What a document or an address points at.

use url::Url;

use super::client::Azure;
use super::id::{Id, Written};
use crate::error::{Cause, Error, Result};

pub struct Target {
    pub id: Id,
    query: Vec<String>,
    /// The api-version that the user chose, by key, flag or query.
    pub api_version: Option<String>,
    version_in_query: bool,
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
        if let (Some(one), Some(other)) = (api_version, written.api_version())
            && one != other
        {
            let message = format!("the api-version is given twice, as {one} and {other}");
            return Err(Error::input(message).hint("keep one"));
        }
        Ok(Target {
            api_version: api_version.or(written.api_version()).map(str::to_owned),
            version_in_query: written.api_version().is_some(),
            id: written.id,
            query: written.query,
        })
    }

    pub fn of(id: Id, api_version: Option<String>) -> Target {
        Target {
            id,
            query: Vec::new(),
            api_version,
            version_in_query: false,
        }
    }

    /// Whether part of a path may have slipped into the query, through a `?` in a name.
    pub fn has_path_in_query(&self) -> bool {
        self.query.iter().any(|pair| pair.contains('/'))
    }

    /// The URL and its api-version, which is looked up unless the user chose one.
    pub async fn locate(&self, azure: &Azure) -> Result<(Url, String)> {
        let version = match &self.api_version {
            Some(version) => version.clone(),
            None => azure.api_version(&self.id).await?,
        };
        let mut url = azure.url(&self.id, &version)?;
        let added = url.query().filter(|_| !self.version_in_query);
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
