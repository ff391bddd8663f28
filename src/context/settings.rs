//! The flags and variables that steer the cloud clients.

use std::collections::HashMap;
use std::path::PathBuf;

use url::Url;

use super::Details;
use crate::error::{Error, Result};

#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// Clients read variables from here, never from the process: `--sandbox` puts its own in their place.
    pub environment: HashMap<String, String>,
    /// Use `environment` alone: no credential or profile file, no other program, no proxy, no cache on disk.
    pub sealed: bool,
    /// Send nothing and read no credentials. A default scope that is not at hand gets a placeholder.
    pub offline: bool,
    pub subscription: Option<String>,
    pub project: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    pub show_secrets: bool,
    pub details: Details,
}

impl Settings {
    /// An empty variable counts as unset, as CI systems set unused ones that way.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let value = self.environment.get(name)?.trim();
        (!value.is_empty()).then_some(value)
    }

    /// The first of several variables that is set.
    pub fn any_variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variable(name))
    }

    /// A variable that overrides an endpoint. Only such a URL may be plain `http://`.
    pub fn endpoint(&self, name: &str) -> Result<Option<Url>> {
        let url = self.variable(name).map(|text| parse_endpoint(text, name));
        url.transpose()
    }

    /// The endpoint in the variable `name`, or else `default`, without a final slash.
    pub fn endpoint_or(&self, name: &str, default: &str) -> Result<String> {
        let url = self.endpoint(name)?;
        let url = url.as_ref().map_or(default, Url::as_str);
        Ok(url.trim_end_matches('/').to_owned())
    }

    /// The user's home folder; `None` when sealed.
    pub fn home(&self) -> Option<PathBuf> {
        self.path(&["HOME", "USERPROFILE"])
    }

    /// The first of several variables that is set, as a path; `None` when sealed.
    pub fn path(&self, names: &[&str]) -> Option<PathBuf> {
        self.any_variable(names)
            .filter(|_| !self.sealed)
            .map(PathBuf::from)
    }

    /// Where API descriptions are kept between runs; `None` when they are not kept.
    pub(super) fn cache_folder(&self) -> Option<PathBuf> {
        let shared = self.path(&["XDG_CACHE_HOME", "LOCALAPPDATA"]);
        let shared = shared.or_else(|| Some(self.home()?.join(".cache")));
        self.path(&["CLOUDBARE_CACHE"])
            .or_else(|| Some(shared?.join("cloudbare")))
    }
}

/// `setting` says where the text was found, for the error.
pub(crate) fn parse_endpoint(text: &str, setting: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Error::input(format!("{setting} is not a URL"))
            .hint("write it like https://HOST or http://127.0.0.1:PORT")),
    }
}
