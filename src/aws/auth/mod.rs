//! AWS credentials, region and endpoints, from variables.

use std::sync::Arc;

use aws_credential_types::Credentials;
use url::Url;

use crate::error::{Error, Result};
use crate::http::Http;

pub(crate) struct Auth(Arc<Http>);

impl Auth {
    pub fn new(http: Arc<Http>) -> Self {
        Self(http)
    }

    pub async fn region(&self, _profile: Option<&str>) -> Result<Option<String>> {
        let settings = &self.0.context.settings;
        let variable = settings.any_variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
        Ok(settings.region.as_deref().or(variable).map(str::to_owned))
    }

    pub async fn configured_endpoint(
        &self,
        _profile: Option<&str>,
        service: &str,
    ) -> Result<Option<Url>> {
        let settings = &self.0.context.settings;
        let own = settings.endpoint(&format!("AWS_ENDPOINT_URL_{service}"))?;
        Ok(own.or(settings.endpoint("AWS_ENDPOINT_URL")?))
    }

    pub async fn credentials(&self, _profile: Option<&str>, _region: &str) -> Result<Credentials> {
        let variable = |name| self.0.context.settings.variable(name);
        let keys = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
        let (id, secret) = keys.ok_or_else(|| Error::failed("no AWS credentials"))?;
        let token = variable("AWS_SESSION_TOKEN").map(str::to_owned);
        Ok(Credentials::new(id, secret, token, None, "environment"))
    }

    pub async fn forget(&self) {}
}
