//! A stack's record in S3.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use http::Method;
use url::Url;

use super::Aws;
use super::api::Api;
use super::location::{Location, parse_region};
use super::s3_bucket::calls;
use crate::engine::{Site, Store, Version};
use crate::error::{Error, Result};
use crate::http::{Request, Response};
use crate::objects::{self, Object};

/// Where a bucket is looked for when no region is set. S3 then names the right one.
const FIRST_REGION: &str = "us-east-1";

pub(crate) struct S3Store {
    aws: Arc<Aws>,
    object: Object,
    region: Option<String>,
    profile: Option<String>,
    /// The bucket's own region, once S3 has named another than the one that was tried.
    home: OnceLock<String>,
}

impl S3Store {
    pub fn new(aws: Arc<Aws>, object: Object, site: &Site) -> Result<Self> {
        let default_profile = aws.http.context.settings.profile.clone();
        Ok(Self {
            region: site.region.as_deref().map(parse_region).transpose()?,
            profile: site.profile.clone().or(default_profile),
            home: OnceLock::new(),
            aws,
            object,
        })
    }

    async fn location(&self) -> Result<Location> {
        let region = match self.home.get().or(self.region.as_ref()) {
            Some(region) => Some(region.clone()),
            None => self.aws.auth.region(self.profile.as_deref()).await?,
        };
        Ok(Location {
            region: parse_region(region.as_deref().unwrap_or(FIRST_REGION))?,
            profile: self.profile.clone(),
            account: None,
        })
    }

    async fn send(
        &self,
        action: &str,
        request: impl Fn(Url) -> Result<Request>,
    ) -> Result<Response> {
        loop {
            let followed = self.home.get().is_some();
            let location = self.location().await?;
            let client = self.aws.at(&location);
            let bucket = calls::url(&client.endpoint(Api::S3).await?, &self.object.host)?;
            let mut request = request(objects::below(bucket, &self.object.steps))?;
            request.label = Some(action.to_owned());
            let error = match client.send(Api::S3, &request).await {
                Err(error) if !followed && is_elsewhere(&error) => error,
                answer => return answer,
            };
            let region = match error.0.body.as_ref().and_then(|it| it["Region"].as_str()) {
                Some(region) => Some(parse_region(region)?),
                // S3 promises the header only in the answer to a HeadBucket.
                None => (calls::locate(client, &self.object.host).await?).map(|it| it.region),
            };
            match region {
                Some(region) if region != location.region => self.home.get_or_init(|| region),
                _ => return Err(error),
            };
        }
    }

    fn explain(&self, error: Error) -> Error {
        self.object.blame(match (error.status(), error.code()) {
            (_, "NoSuchBucket") => error.hint("create the bucket first"),
            (_, "AccessDenied") => error.hint(
                "allow s3:GetObject and s3:PutObject on the record, and s3:ListBucket on its bucket, without which a missing record reads as forbidden",
            ),
            (Some(404), _) => objects::foreign_not_found(error),
            _ => error,
        })
    }
}

fn is_elsewhere(error: &Error) -> bool {
    matches!(error.status(), Some(301 | 307))
        || matches!(
            error.code(),
            "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException"
        )
}

#[async_trait]
impl Store for S3Store {
    fn address(&self) -> String {
        self.object.address()
    }

    fn holder(&self) -> Option<String> {
        Some(self.object.host.clone())
    }

    async fn read(&self) -> Result<Option<(Vec<u8>, Version)>> {
        let request = |url| Ok(objects::read_request(&self.aws.http.context, url));
        match self.send("GetObject", request).await {
            Ok(found) => objects::version(found.header("etag")).map(|it| Some((found.body, it))),
            Err(error) if (error.status(), error.code()) == (Some(404), "NoSuchKey") => Ok(None),
            Err(error) => Err(error),
        }
        .map_err(|error| self.explain(error))
    }

    async fn write(&self, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>> {
        let request = |url| {
            let mut request = objects::write_request(Method::PUT, url, bytes);
            objects::require_etag(&mut request, expected)?;
            // A bucket with Object Lock refuses a write without one.
            calls::add_checksum(&mut request)?;
            Ok(request)
        };
        match self.send("PutObject", request).await {
            Ok(written) => objects::version(written.header("etag")).map(Some),
            Err(error) => match (error.status(), error.code()) {
                (Some(412), _) | (Some(409), "ConditionalRequestConflict") => Ok(None),
                (Some(404), "NoSuchKey") if expected.is_some() => Ok(None),
                _ => Err(error),
            },
        }
        .map_err(|error| self.explain(error))
    }
}
