//! Azure credentials.

use std::sync::Arc;

use url::Url;

use crate::error::{Error, Result};
use crate::http::Http;

pub struct Credentials {
    http: Arc<Http>,
}

impl Credentials {
    pub fn new(http: Arc<Http>) -> Self {
        Self { http }
    }

    pub async fn token(&self) -> Result<String> {
        let token = self.http.context.settings.variable("CLOUDBARE_AZURE_TOKEN");
        token
            .map(str::to_owned)
            .ok_or_else(|| Error::input("CLOUDBARE_AZURE_TOKEN is not set"))
    }

    pub async fn forget(&self) {}

    pub async fn default_subscription(&self) -> Result<String> {
        let settings = &self.http.context.settings;
        let named = settings
            .subscription
            .as_deref()
            .or(settings.variable("AZURE_SUBSCRIPTION_ID"));
        let named = named.or(settings.offline.then_some("SUBSCRIPTION"));
        named
            .map(str::to_owned)
            .ok_or_else(|| Error::input("AZURE_SUBSCRIPTION_ID is not set"))
    }

    pub fn endpoint(&self) -> Result<Url> {
        let endpoint = self
            .http
            .context
            .settings
            .endpoint("CLOUDBARE_AZURE_ENDPOINT")?;
        endpoint.ok_or_else(|| Error::input("CLOUDBARE_AZURE_ENDPOINT is not set"))
    }
}
