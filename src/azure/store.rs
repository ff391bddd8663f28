//! A stack's record in Azure Blob Storage.

use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use url::{Host, Url};

use super::auth::{Audience, Auth, AzureCloud};
use crate::context::{Settings, parse_endpoint};
use crate::engine::{Cloud, Store, Version};
use crate::error::{Cause, Error, Result};
use crate::http::{Http, Request, Response, Service};
use crate::objects::{self, Object};

const ENDPOINT: &str = "CLOUDBARE_AZURE_STORAGE_ENDPOINT";
const ARM_ENDPOINT: &str = "CLOUDBARE_AZURE_ENDPOINT";
const API_VERSION: &str = "2023-11-03";

/// The client of the blob service, which takes another token than Resource Manager.
pub(crate) struct Blobs {
    http: Arc<Http>,
    auth: Auth,
}

impl Cloud for Blobs {
    fn new(http: Arc<Http>) -> Self {
        let auth = Auth::for_audience(http.clone(), Audience::Storage);
        Self { http, auth }
    }
}

pub(crate) struct BlobStore {
    blobs: Arc<Blobs>,
    object: Object,
    account: String,
}

impl BlobStore {
    pub fn new(blobs: Arc<Blobs>, mut object: Object) -> Result<Self> {
        object.host.make_ascii_lowercase();
        let (account, domain) = object.host.split_once('.').unwrap_or_default();
        let is_account =
            (3..=24).contains(&account.len()) && account.bytes().all(|b| b.is_ascii_alphanumeric());
        let Some(cloud) = AzureCloud::with_blobs_at(domain).filter(|_| is_account) else {
            let why = format!("{} is not the host of a storage account", object.host);
            return Err(objects::refusal(why));
        };
        let settings = &blobs.http.context.settings;
        if settings.variable(ENDPOINT).is_none() && AzureCloud::chosen(settings)?.blobs != domain {
            let message = format!("{} is in another Azure cloud than this run", object.host);
            let hint = format!("set AZURE_CLOUD_ENVIRONMENT to {}", cloud.name());
            return Err(Error::input(message).hint(hint));
        }
        Ok(Self {
            account: account.to_owned(),
            blobs,
            object,
        })
    }

    /// Every request gets its URL here, so the token goes to the account or to the endpoint and nowhere else.
    fn url(&self) -> Result<Url> {
        let settings = &self.blobs.http.context.settings;
        let account = match settings.endpoint(ENDPOINT)? {
            Some(endpoint) => objects::below(endpoint, &[&self.account]),
            None if is_stand_in(settings)? => {
                let message = format!(
                    "{ARM_ENDPOINT} leads to a stand-in for Azure, but the record is in the real one"
                );
                return Err(Error::input(message).hint(format!("set {ENDPOINT} too")));
            }
            None => parse_endpoint(&format!("https://{}", self.object.host), "`record`")?,
        };
        Ok(objects::below(account, &self.object.steps))
    }

    async fn download(&self) -> Result<(Vec<u8>, Version)> {
        let Blobs { http, .. } = &*self.blobs;
        let request = objects::read_request(&http.context, self.url()?);
        let found = http.send(&*self.blobs, &request).await?;
        let version = objects::version(found.header("etag"))?;
        Ok((found.body, version))
    }

    async fn upload(&self, bytes: &[u8], expected: Option<&Version>) -> Result<Version> {
        let mut request = objects::write_request(Method::PUT, self.url()?, bytes);
        request.set_header("x-ms-blob-type", "BlockBlob")?;
        objects::require_etag(&mut request, expected)?;
        let written = self.blobs.http.send(&*self.blobs, &request).await?;
        objects::version(written.header("etag"))
    }

    fn explain(&self, error: Error) -> Error {
        self.object.blame(match (error.status(), error.code()) {
            (_, "ContainerNotFound") => error.hint("create the container first"),
            (Some(404), _) => objects::foreign_not_found(error),
            (_, "AuthorizationFailure") => error.hint("check the storage account's network rules"),
            (_, "AuthorizationPermissionMismatch") => error.hint(
                "grant the role Storage Blob Data Contributor on the container; Owner is not enough",
            ),
            _ => error,
        })
    }
}

/// Whether Resource Manager is played by a local server. Such a run must not touch a real record.
fn is_stand_in(settings: &Settings) -> Result<bool> {
    Ok(settings.endpoint(ARM_ENDPOINT)?.is_some_and(|url| {
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
            Some(Host::Ipv6(address)) => {
                address.to_canonical().is_loopback() || address.is_unspecified()
            }
            Some(Host::Domain(name)) => {
                name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
            }
            None => false,
        };
        is_local || url.scheme() == "http"
    }))
}

#[async_trait]
impl Store for BlobStore {
    fn address(&self) -> String {
        self.object.address()
    }

    fn holder(&self) -> Option<String> {
        Some(self.account.clone())
    }

    async fn read(&self) -> Result<Option<(Vec<u8>, Version)>> {
        match self.download().await {
            Ok(found) => Ok(Some(found)),
            Err(error) if (error.status(), error.code()) == (Some(404), "BlobNotFound") => Ok(None),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn write(&self, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>> {
        match self.upload(bytes, expected).await {
            Ok(version) => Ok(Some(version)),
            Err(error) => match (error.status(), error.code()) {
                // Somebody's lease refuses with 412 too, and no later write would fare better.
                (Some(412), code) if !code.starts_with("Lease") => Ok(None),
                (Some(409), "BlobAlreadyExists") => Ok(None),
                (Some(404), "BlobNotFound") if expected.is_some() => Ok(None),
                _ => Err(self.explain(error)),
            },
        }
    }
}

#[async_trait]
impl Service for Blobs {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        // Without a version, the service refuses a bearer token.
        request.set_header("x-ms-version", API_VERSION)?;
        let token = self.auth.token().await?;
        request.set_header("authorization", &format!("Bearer {token}"))
    }

    fn error(&self, request: &Request, response: &Response) -> Error {
        let body = response.text();
        // The later lines of a message only give the request's id and time.
        let first_line = |tag| body.split_once(tag)?.1.split(['<', '\r', '\n']).next();
        let code = response.header("x-ms-error-code").or(first_line("<Code>"));
        let cause = match (response.status, code) {
            (401, _) => Cause::Expired,
            (429, _) | (503, Some("ServerBusy")) => Cause::Throttled,
            (408 | 500 | 502..=504, _) => Cause::Unsure,
            _ => Cause::Failed,
        };
        let message = first_line("<Message>");
        let message = message.map_or_else(|| format!("{request} failed"), str::to_owned);
        let mut error = Error::new(cause, message);
        error.0.code = code.map(str::to_owned);
        error.with_request_id(response.header("x-ms-request-id"))
    }

    fn rate_limit_key(&self, request: &Request) -> String {
        format!("blobs {}", request.url.authority())
    }

    async fn forget_credentials(&self) {
        self.auth.forget().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::Context;
    use crate::engine::Site;

    /// Where the record's requests would go. Nothing is sent.
    fn url(record: &str, variables: &[(&str, &str)]) -> Result<String> {
        let variables = variables.iter().map(|&(k, v)| (k.into(), v.into()));
        let settings = Settings {
            environment: variables.collect(),
            offline: true,
            ..Settings::default()
        };
        let blobs = Blobs::new(Http::new(Context::new(settings, Arc::new(|_| {}))));
        let site = Site {
            record: record.into(),
            file: "shop.json".into(),
            region: None,
            profile: None,
        };
        let store = BlobStore::new(Arc::new(blobs), Object::at(&site)?)?;
        Ok(store.url()?.into())
    }

    #[test]
    fn the_token_goes_to_the_chosen_cloud_or_to_the_endpoint() {
        let public = "https://Shop.blob.core.windows.net/c/a%20b";
        let china = "https://shop.blob.core.chinacloudapi.cn/c";
        let in_china = [("ARM_ENVIRONMENT", "china")];
        assert_eq!(
            url(public, &[(ARM_ENDPOINT, "https://arm.test")]).unwrap(),
            "https://shop.blob.core.windows.net/c/a%20b/shop.json"
        );
        assert_eq!(url(china, &in_china).unwrap(), format!("{china}/shop.json"));
        assert_eq!(
            url(china, &[(ENDPOINT, "http://127.0.0.1:1/x/")]).unwrap(),
            "http://127.0.0.1:1/x/shop/c/shop.json"
        );
        for refused in [url(china, &[]), url(public, &in_china)] {
            assert!(refused.unwrap_err().message().contains("another Azure"));
        }
    }

    #[test]
    fn a_stand_in_for_azure_never_leads_to_a_real_record() {
        for arm in [
            "http://arm.test",
            "https://127.0.0.2:1",
            "https://[::1]",
            "https://localhost:1",
        ] {
            let error = url(
                "https://shop.blob.core.windows.net/c",
                &[(ARM_ENDPOINT, arm)],
            );
            assert!(error.unwrap_err().to_string().contains(ENDPOINT), "{arm}");
        }
    }
}
