//! What the az CLI and Ansible keep in `~/.azure`.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::context::Settings;
use crate::error::{Error, Result};
use crate::http::json;

/// The subscription that `az login` or `az account set` chose. Reading it saves starting `az`, which takes a second.
pub(super) async fn cli_subscription(settings: &Settings) -> Option<String> {
    let folder = settings.variable("AZURE_CONFIG_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(settings.home()?.join(".azure")))?;
    let text = tokio::fs::read_to_string(folder.join("azureProfile.json")).await;
    let profile: Value = serde_json::from_str(text.ok()?.trim_start_matches('\u{feff}')).ok()?;
    let chosen = json::items(&profile["subscriptions"]).find(|entry| entry["isDefault"] == true)?;
    chosen["id"].as_str().map(str::to_owned)
}

/// The section of `~/.azure/credentials` that `AZURE_PROFILE` names, or `[default]`; empty when there is none.
pub(super) async fn ansible_profile(settings: &Settings) -> Result<HashMap<String, String>> {
    let text = match settings.home() {
        Some(home) => tokio::fs::read_to_string(home.join(".azure/credentials")).await,
        None => Ok(String::new()),
    };
    let named = settings.variable("AZURE_PROFILE");
    let entries = section(&text.unwrap_or_default(), named.unwrap_or("default"));
    match named {
        Some(name) if entries.is_empty() => Err(Error::input(format!(
            "AZURE_PROFILE names `{name}`, which ~/.azure/credentials does not have"
        ))
        .hint("add that section, or unset AZURE_PROFILE")),
        _ => Ok(entries),
    }
}

fn section(ini: &str, name: &str) -> HashMap<String, String> {
    let heading = format!("[{name}]");
    ini.trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .skip_while(|line| *line != heading)
        .skip(1)
        .take_while(|line| !line.starts_with('['))
        .filter(|line| !line.starts_with(['#', ';']))
        .filter_map(|line| line.split_once(['=', ':']))
        .map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned()))
        .collect()
}
