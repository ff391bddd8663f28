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
        self.environment
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// The first of several variables that is set.
    pub fn any_variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variable(name))
    }

    /// A variable that overrides an endpoint. Only such a URL may be plain `http://`.
    pub fn endpoint(&self, name: &str) -> Result<Option<Url>> {
        let Some(text) = self.variable(name) else {
            return Ok(None);
        };
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(url)),
            _ => Err(Error::input(format!("{name} is not a URL"))
                .hint("write it like https://HOST or http://127.0.0.1:PORT")),
        }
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
        self.path(&["CLOUDBARE_CACHE"])
            .or_else(|| {
                Some(
                    self.path(&["XDG_CACHE_HOME", "LOCALAPPDATA"])?
                        .join("cloudbare"),
                )
            })
            .or_else(|| Some(self.home()?.join(".cache/cloudbare")))
    }
}
