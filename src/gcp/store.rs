//! A stack's record in Cloud Storage.

use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use url::Url;

use super::Gcp;
use super::client::ENDPOINT;
use super::error::{self, text};
use crate::context::parse_endpoint;
use crate::engine::{Store, Version};
use crate::error::{Error, Result};
use crate::http::{Request, Response, Service};
use crate::objects::{self, Object};

const ORIGIN: &str = "https://storage.googleapis.com";
/// A missing object and a missing bucket have the same status and reason, so only these words tell them apart.
const NO_OBJECT: &str = "No such object";
const NO_BUCKET: &str = "The specified bucket does not exist";
const LONGEST_MESSAGE: usize = 1000;

pub(crate) struct GcsStore {
    gcp: Arc<Gcp>,
    object: Object,
}

impl GcsStore {
    pub fn new(gcp: Arc<Gcp>, object: Object) -> Self {
        Self { gcp, object }
    }

    fn url(&self, steps: &[&str]) -> Result<Url> {
        let origin = self.gcp.settings().variable(ENDPOINT).unwrap_or(ORIGIN);
        Ok(objects::below(parse_endpoint(origin, ENDPOINT)?, steps))
    }

    async fn download(&self) -> Result<(Vec<u8>, Version)> {
        let (bucket, key) = (&self.object.host, self.object.key());
        let mut url = self.url(&["storage", "v1", "b", bucket, "o", &key])?;
        url.set_query(Some("alt=media"));
        let mut request = objects::read_request(&self.gcp.http.context, url);
        // An object that everyone may read is otherwise cached for an hour.
        request.set_header("cache-control", "no-cache")?;
        let found = self.gcp.http.send(self, &request).await?;
        let version = objects::version(found.header("x-goog-generation"))?;
        Ok((found.body, version))
    }

    async fn upload(&self, bytes: &[u8], expected: Option<&Version>) -> Result<Version> {
        let mut url = self.url(&["upload", "storage", "v1", "b", &self.object.host, "o"])?;
        url.query_pairs_mut()
            .append_pair("uploadType", "media")
            .append_pair("name", &self.object.key())
            .append_pair("ifGenerationMatch", expected.map_or("0", |it| &it.0));
        let request = objects::write_request(Method::POST, url, bytes);
        let written = self.gcp.http.send(self, &request).await?.json()?;
        objects::version(text(&written, "generation"))
    }

    fn explain(&self, error: Error) -> Error {
        self.object.blame(match (error.status(), error.code()) {
            (Some(404), _) if error.message().starts_with(NO_BUCKET) => {
                error.hint("create the bucket first")
            }
            (Some(404), _) => objects::foreign_not_found(error),
            (Some(403), "" | "forbidden") => error.hint(
                "allow storage.objects.get, create and delete on the bucket, as the role Storage Object User does",
            ),
            _ => error,
        })
    }
}

#[async_trait]
impl Store for GcsStore {
    fn address(&self) -> String {
        self.object.address()
    }

    fn holder(&self) -> Option<String> {
        Some(self.object.host.clone())
    }

    async fn read(&self) -> Result<Option<(Vec<u8>, Version)>> {
        match self.download().await {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.status() == Some(404) && error.message().starts_with(NO_OBJECT) => {
                Ok(None)
            }
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn write(&self, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>> {
        match self.upload(bytes, expected).await {
            Ok(version) => Ok(Some(version)),
            Err(error) => match (error.status(), error.code()) {
                // An organisation policy refuses with 412 too, and no later write would fare better.
                (Some(412), _) if !error.message().contains("constraints/") => Ok(None),
                _ => Err(self.explain(error)),
            },
        }
    }
}

#[async_trait]
impl Service for GcsStore {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        self.gcp.authorize(request).await
    }

    /// A download is refused in plain text, not in JSON.
    fn error(&self, request: &Request, response: &Response) -> Error {
        let mut error = error::from_response(request, response);
        let body = response.text();
        let words = body.trim();
        if error.0.body.is_none() && !words.is_empty() && !words.starts_with('<') {
            error.0.message = words.chars().take(LONGEST_MESSAGE).collect();
            error.0.code = None;
        }
        error
    }

    /// Each object takes one write a second.
    fn rate_limit_key(&self, request: &Request) -> String {
        format!("{} {}", request.method, self.object.address())
    }

    async fn forget_credentials(&self) {
        self.gcp.forget_credentials().await;
    }
}
