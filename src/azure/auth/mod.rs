//! Azure credentials, the default subscription, and which Azure cloud is meant.

mod cloud;
mod files;
mod principal;

use std::sync::Arc;
use std::time::Duration;

use azure_core::credentials::{AccessToken, TokenCredential};
use azure_identity::{AzureCliCredential, AzureCliCredentialOptions};
use tokio::sync::OnceCell;
use url::Url;

use crate::context::Settings;
use crate::error::{Error, Result};
use crate::http::auth::{self, Expiring, Tried};
use crate::http::{Http, TokenCache};
pub(super) use cloud::{Audience, AzureCloud};
use principal::Principal;

const CLOUD: &str = "Azure";
const METADATA_SERVER: &str = "http://169.254.169.254";
const HOW_TO_LOG_IN: &str =
    "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET";

pub(crate) struct Auth {
    http: Arc<Http>,
    audience: Audience,
    token: TokenCache<String>,
    subscription: OnceCell<Result<Option<String>>>,
}

impl Auth {
    pub fn new(http: Arc<Http>) -> Self {
        Self::for_audience(http, Audience::ResourceManager)
    }

    pub fn for_audience(http: Arc<Http>, audience: Audience) -> Self {
        Self {
            http,
            audience,
            token: TokenCache::default(),
            subscription: OnceCell::new(),
        }
    }

    /// Where Azure Resource Manager is.
    pub fn endpoint(&self) -> Result<Url> {
        if let Some(url) = self.settings().endpoint("CLOUDBARE_AZURE_ENDPOINT")? {
            return Ok(url);
        }
        let endpoint = AzureCloud::chosen(self.settings())?.endpoint;
        Url::parse(endpoint).map_err(|error| Error::failed(format!("{endpoint}: {error}")))
    }

    pub async fn subscription(&self) -> Result<Option<String>> {
        let settings = self.settings();
        let variable = settings.any_variable(&["AZURE_SUBSCRIPTION_ID", "ARM_SUBSCRIPTION_ID"]);
        let given = settings.subscription.as_deref().or(variable);
        if given.is_some() || settings.sealed || settings.offline {
            return Ok(given.map(str::to_owned));
        }
        let from_files = || async {
            let mut profile = files::ansible_profile(settings).await?;
            match profile.remove("subscription_id") {
                None => Ok(files::cli_subscription(settings).await),
                found => Ok(found),
            }
        };
        self.subscription.get_or_init(from_files).await.clone()
    }

    pub async fn token(&self) -> Result<String> {
        let context = &self.http.context;
        let fetch = async {
            let (source, token) =
                auth::with_timeout(context, CLOUD, Box::pin(self.search())).await?;
            context.secrets.add_credential(&token.0);
            auth::announce(context, CLOUD, source);
            Ok(token)
        };
        self.token.get(fetch).await
    }

    pub async fn forget(&self) {
        self.token.forget().await;
    }

    fn settings(&self) -> &Settings {
        &self.http.context.settings
    }

    /// Tries each source in turn. One that is configured but fails ends the search, because the next could be another
    /// identity.
    async fn search(&self) -> Result<(&'static str, Expiring<String>)> {
        let settings = self.settings();
        let mut tried = Tried::default();
        let variable = self.audience.variable();
        if let Some(token) = settings.variable(variable) {
            return Ok((variable, (token.to_owned(), None)));
        }
        let main = Audience::ResourceManager.variable();
        if settings.variable(main).is_some() {
            let message = format!("{main} is set, but Azure Storage takes another token");
            return Err(Error::failed(message).hint(format!(
                "set {variable} to the token from `az account get-access-token --resource https://storage.azure.com`"
            )));
        }
        tried.add(variable, "not set");
        if settings.sealed {
            return Err(tried.into_error(CLOUD, HOW_TO_LOG_IN));
        }

        let cloud = AzureCloud::chosen(settings)?;
        if auth::switched_on(settings, "ARM_USE_MSI")
            || settings.variable("ANSIBLE_AZURE_AUTH_SOURCE") == Some("msi")
        {
            let token = self.managed_identity(cloud, auth::FETCH_TIMEOUT).await;
            let token = token.map_err(|error| error.during("cannot use the managed identity"))?;
            return Ok(("a managed identity", token));
        }

        let principal = match Principal::from_variables(settings)? {
            None => Principal::from_profile(&files::ansible_profile(settings).await?)?,
            found => found,
        };
        if let Some(principal) = principal {
            let source = principal.source;
            let scope = self.audience.scope(cloud);
            let token = principal.log_in(&self.http, cloud, &scope).await?;
            return Ok((source, expiring(token)));
        }
        tried.add(
            "a service principal",
            "none in AZURE_CLIENT_SECRET, AZURE_FEDERATED_TOKEN_FILE or ~/.azure/credentials",
        );

        match self.cli(cloud).await {
            Ok(token) => return Ok(("the az CLI", token)),
            Err(error) if files::cli_subscription(settings).await.is_some() => {
                let error = error.during("the az CLI gave no token");
                return Err(error.hint("run `az login` again"));
            }
            Err(error) => tried.add("the az CLI", error),
        }

        // This comes last, because outside Azure the probe takes a second.
        match self.managed_identity(cloud, 2 * auth::PROBE_TIMEOUT).await {
            Ok(token) => return Ok(("a managed identity", token)),
            Err(error) => tried.add("a managed identity", error),
        }
        Err(tried.into_error(CLOUD, HOW_TO_LOG_IN))
    }

    async fn cli(&self, cloud: &AzureCloud) -> Result<Expiring<String>> {
        let failed = |error| Error::failed(inner_reason(&error));
        // The subscription picks the tenant, where the user is logged in to several.
        let options = AzureCliCredentialOptions {
            subscription: self.subscription().await?,
            ..AzureCliCredentialOptions::default()
        };
        let cli = AzureCliCredential::new(Some(options)).map_err(failed)?;
        let token = cli.get_token(&[&self.audience.scope(cloud)], None).await;
        token.map(expiring).map_err(failed)
    }

    /// Asks for a managed identity's token directly. azure_identity's version has a fixed endpoint and retries for over
    /// a minute.
    async fn managed_identity(
        &self,
        cloud: &AzureCloud,
        mut timeout: Duration,
    ) -> Result<Expiring<String>> {
        let settings = self.settings();
        let mut headers = vec![("Metadata", "true")];
        let hosted = settings.endpoint("IDENTITY_ENDPOINT")?;
        let (endpoint, api_version) = match hosted.zip(settings.variable("IDENTITY_HEADER")) {
            // App Service, Functions and Container Apps.
            Some((endpoint, secret)) => {
                self.http.context.secrets.add_credential(secret);
                headers.push(("X-IDENTITY-HEADER", secret));
                timeout = auth::FETCH_TIMEOUT;
                (endpoint.into(), "2019-08-01")
            }
            None => {
                auth::check_enabled(settings, "CLOUDBARE_AZURE_METADATA_DISABLED")?;
                let server =
                    settings.endpoint_or("AZURE_POD_IDENTITY_AUTHORITY_HOST", METADATA_SERVER)?;
                let endpoint = format!("{server}/metadata/identity/oauth2/token");
                (endpoint, "2018-02-01")
            }
        };
        let resource = self.audience.resource(cloud);
        let mut query = vec![("api-version", api_version), ("resource", resource)];
        let user_assigned = settings.any_variable(&["AZURE_CLIENT_ID", "ARM_CLIENT_ID"]);
        query.extend(user_assigned.map(|id| ("client_id", id)));
        let url = Url::parse_with_params(&endpoint, query)
            .map_err(|error| Error::failed(error.to_string()))?;
        auth::metadata_token(&auth::ask_metadata(url.as_str(), &headers, timeout).await?)
    }
}

/// Skips azure_identity's outer error, which only says that the login failed.
fn inner_reason(error: &azure_core::Error) -> String {
    auth::reason(std::error::Error::source(error).unwrap_or(error))
}

fn expiring(token: AccessToken) -> Expiring<String> {
    let expiry = token.expires_on.into();
    (token.token.secret().to_owned(), Some(expiry))
}
