//! A service principal, which proves itself to Entra ID with a secret or a federated token.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{AccessToken, Secret, TokenCredential};
use azure_core::error::ErrorKind;
use azure_core::http::{
    AsyncRawResponse, ClientMethodOptions, ClientOptions, ExponentialRetryOptions, HttpClient,
    Request, RetryOptions, Transport,
};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions,
};
use serde_json::Value;

use super::cloud::AzureCloud;
use super::{CLOUD, inner_reason};
use crate::context::Settings;
use crate::error::{Error, Result};
use crate::http::{Http, auth};

/// In the order in which they are tried: the Azure SDKs' names, Ansible's and Terraform's.
const SECRET_VARIABLES: [(&str, SecretKind); 6] = [
    ("AZURE_CLIENT_SECRET", SecretKind::Secret),
    ("AZURE_SECRET", SecretKind::Secret),
    ("ARM_CLIENT_SECRET", SecretKind::Secret),
    ("AZURE_FEDERATED_TOKEN_FILE", SecretKind::TokenFile),
    ("ARM_OIDC_TOKEN", SecretKind::Token),
    ("ARM_OIDC_TOKEN_FILE_PATH", SecretKind::TokenFile),
];
/// Variables of unsupported logins. They are an error, because skipping them could log in as another identity.
const UNSUPPORTED: [&str; 4] = [
    "AZURE_CLIENT_CERTIFICATE_PATH",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_CLIENT_CERTIFICATE",
    "AZURE_AD_USER",
];

#[derive(Clone, Copy, PartialEq)]
enum SecretKind {
    Secret,
    Token,
    TokenFile,
}

pub(super) struct Principal {
    /// Where it was found.
    pub source: &'static str,
    tenant: String,
    client: String,
    kind: SecretKind,
    value: String,
}

impl Principal {
    pub fn from_variables(settings: &Settings) -> Result<Option<Self>> {
        let found = SECRET_VARIABLES
            .iter()
            .find_map(|&(name, kind)| Some((name, kind, settings.variable(name)?)));
        let Some((source, kind, value)) = found else {
            let is_set = |name: &&str| settings.variable(name).is_some();
            return match UNSUPPORTED.into_iter().find(is_set) {
                Some(name) => Err(Error::failed(format!(
                    "{name} is set, but that way to log in to Azure is not supported"
                ))
                .hint(format!("log in with `az login` and unset {name}"))),
                None => Ok(None),
            };
        };
        // Where two tools' variables are set, the ids go with the secret of the same tool.
        let matching_id = |azure: &[&'static str], terraform: &'static str| {
            let names = match source.starts_with("ARM_") {
                true => [&[terraform], azure].concat(),
                false => [azure, &[terraform]].concat(),
            };
            let value = settings.any_variable(&names).map(str::to_owned);
            value.ok_or_else(|| {
                Error::failed(format!("{source} is set, but not the id that goes with it"))
                    .hint(format!("set {}", names.join(" or ")))
            })
        };
        Ok(Some(Self {
            source,
            tenant: matching_id(&["AZURE_TENANT_ID", "AZURE_TENANT"], "ARM_TENANT_ID")?,
            client: matching_id(&["AZURE_CLIENT_ID"], "ARM_CLIENT_ID")?,
            kind,
            value: value.to_owned(),
        }))
    }

    pub fn from_profile(profile: &HashMap<String, String>) -> Result<Option<Self>> {
        if profile.keys().all(|key| key == "subscription_id") {
            return Ok(None);
        }
        let entry = |key| {
            profile.get(key).cloned().ok_or_else(|| {
                Error::failed(format!(
                    "the profile in ~/.azure/credentials has no `{key}`"
                ))
                .hint("it needs `client_id`, `secret` and `tenant`")
            })
        };
        Ok(Some(Self {
            source: "~/.azure/credentials",
            tenant: entry("tenant")?,
            client: entry("client_id")?,
            kind: SecretKind::Secret,
            value: entry("secret")?,
        }))
    }

    pub async fn log_in(self, http: &Http, cloud: &AzureCloud, scope: &str) -> Result<AccessToken> {
        let source = self.source;
        let refusal = |error: azure_core::Error| {
            auth::login_failed(CLOUD, source, &inner_reason(&error)).hint(
                "check the tenant, the client id, and that the secret or token has not expired",
            )
        };
        let value = match self.kind {
            // Read each time, since the platform replaces it before it expires.
            SecretKind::TokenFile => auth::read_token_file(source, &self.value).await?,
            SecretKind::Secret | SecretKind::Token => self.value,
        };
        http.context.secrets.add_credential(&value);
        let client_options = client_options(http, cloud)?;
        // The credential is rebuilt for each token, or its cache would return the one that was just refused.
        let credential: Arc<dyn TokenCredential> = if self.kind == SecretKind::Secret {
            let options = Some(ClientSecretCredentialOptions { client_options });
            ClientSecretCredential::new(&self.tenant, self.client, Secret::new(value), options)
                .map_err(refusal)?
        } else {
            let options = Some(ClientAssertionCredentialOptions { client_options });
            let assertion = Assertion(Secret::new(value));
            ClientAssertionCredential::new(self.tenant, self.client, assertion, options)
                .map_err(refusal)?
        };
        let token = credential.get_token(&[scope], None).await;
        token.map_err(refusal)
    }
}

fn client_options(http: &Http, cloud: &AzureCloud) -> Result<ClientOptions> {
    let authority = http.context.settings.endpoint("AZURE_AUTHORITY_HOST")?;
    let authority = authority.as_ref().map_or(cloud.authority, url::Url::as_str);
    let mut configuration = CustomConfiguration::default();
    configuration.authority_host = authority.replacen("http://", "https://", 1);
    let entra = Entra {
        client: http.client()?.clone(),
        plain: authority.starts_with("http://"),
    };
    Ok(ClientOptions {
        transport: Some(Transport::new(Arc::new(entra))),
        cloud: Some(Arc::new(configuration.into())),
        retry: RetryOptions::exponential(ExponentialRetryOptions {
            max_retries: 3,
            ..ExponentialRetryOptions::default()
        }),
        ..ClientOptions::default()
    })
}

#[derive(Debug)]
struct Assertion(Secret);

#[async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.secret().to_owned())
    }
}

/// Carries azure_identity's requests over the run's own client.
#[derive(Debug)]
struct Entra {
    client: reqwest::Client,
    /// The user set an `http://` authority, which azure_identity would refuse.
    plain: bool,
}

#[async_trait]
impl HttpClient for Entra {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let mut request = request.clone();
        if self.plain {
            let url = request.url().as_str().replacen("https://", "http://", 1);
            *request.url_mut() = url.parse()?;
        }
        let response = self.client.execute_request(&request).await?;
        let status = response.status();
        if !matches!(u16::from(status), 400..=403) {
            return Ok(response);
        }
        // azure_identity cannot read a description that holds an escape, as Entra's line breaks are.
        let body = response.into_body().collect().await?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let why = body.get("error_description").and_then(Value::as_str);
        let why = why.map_or_else(|| format!("HTTP {status}"), str::to_owned);
        Err(azure_core::Error::with_message(ErrorKind::Credential, why))
    }
}
