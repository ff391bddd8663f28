//! Google's credential files: a key, a user's login, a federation or an impersonation.

use std::path::PathBuf;

use google_cloud_auth::credentials::{
    Credentials, external_account, external_account_authorized_user, impersonated, service_account,
    user_account,
};
use serde_json::Value;

use crate::context::{Context, Settings};
use crate::error::{Error, Result};
use crate::http::auth::reason;
use crate::secret::Secrets;

/// Each holds a path or the JSON itself: Terraform's name, Google's own two, and Ansible's two.
const VARIABLES: [&str; 5] = [
    "GOOGLE_CREDENTIALS",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
    "GCP_SERVICE_ACCOUNT_FILE",
    "GCP_SERVICE_ACCOUNT_CONTENTS",
];
const DEFAULT_FILE: &str = "application_default_credentials.json";

#[derive(Clone)]
pub(super) struct CredentialFile {
    /// Where it was found.
    pub source: &'static str,
    json: Value,
}

impl CredentialFile {
    pub async fn find(context: &Context) -> Result<Option<Self>> {
        let settings = &context.settings;
        let named = VARIABLES
            .iter()
            .find_map(|name| Some((*name, settings.variable(name)?)));
        let (source, read) = match (named, gcloud_folder(settings)) {
            (Some((name, json)), _) if json.starts_with('{') => (name, Ok(json.to_owned())),
            (Some((name, path)), _) => (name, tokio::fs::read_to_string(path).await),
            (None, Some(folder)) if folder.join(DEFAULT_FILE).exists() => {
                let read = tokio::fs::read_to_string(folder.join(DEFAULT_FILE)).await;
                (DEFAULT_FILE, read)
            }
            (None, _) => return Ok(None),
        };
        // The variable's value stays out of messages: it may be a key in some other encoding.
        let unreadable = |why: String| {
            Error::failed(format!("cannot read the credentials in {source}: {why}"))
                .hint("it must be, or name, a JSON credential file from Google Cloud")
        };
        let text = read.map_err(|error| unreadable(error.to_string()))?;
        let json = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| unreadable(error.to_string()))?;
        remember_secrets(&json, &context.secrets);
        Ok(Some(Self { source, json }))
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.json.get(field)?.as_str()
    }

    /// Builds credentials that fetch a token on first use and renew it themselves.
    pub fn credentials(&self) -> Result<Credentials> {
        let json = self.json.clone();
        let source = self.source;
        let built = match self.text("type").unwrap_or_default() {
            "service_account" => service_account::Builder::new(json).build(),
            "authorized_user" => user_account::Builder::new(json).build(),
            "external_account" => external_account::Builder::new(json).build(),
            "impersonated_service_account" => impersonated::Builder::new(json).build(),
            "external_account_authorized_user" => {
                external_account_authorized_user::Builder::new(json).build()
            }
            other => {
                return Err(Error::failed(format!(
                    "the credentials in {source} have the type `{other}`, which is not supported"
                ))
                .hint("use a key or federation file, or `gcloud auth application-default login`"));
            }
        };
        built.map_err(|error| {
            Error::failed(format!(
                "cannot use the credentials in {source}: {}",
                reason(&error)
            ))
        })
    }
}

fn remember_secrets(json: &Value, secrets: &Secrets) {
    for field in ["private_key", "refresh_token", "client_secret"] {
        if let Some(secret) = json.get(field).and_then(Value::as_str) {
            secrets.add_credential(secret);
        }
    }
    if let Some(source) = json.get("source_credentials") {
        remember_secrets(source, secrets);
    }
}

fn gcloud_folder(settings: &Settings) -> Option<PathBuf> {
    let variable = |name| settings.variable(name).map(PathBuf::from);
    variable("CLOUDSDK_CONFIG")
        .or_else(|| Some(variable("APPDATA")?.join("gcloud")))
        .or_else(|| Some(settings.home()?.join(".config/gcloud")))
}
