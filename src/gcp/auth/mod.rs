//! Google credentials and the default project.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::http::{Http, Request};

pub(crate) struct Auth {
    http: Arc<Http>,
}

impl Auth {
    pub fn new(http: Arc<Http>) -> Self {
        Self { http }
    }

    pub async fn project(&self) -> Result<Option<String>> {
        let settings = &self.http.context.settings;
        let project = settings
            .project
            .as_deref()
            .or(settings.variable("GOOGLE_CLOUD_PROJECT"));
        Ok(project.map(str::to_owned))
    }

    pub async fn authorize(&self, request: &mut Request) -> Result<()> {
        let context = &self.http.context;
        let token = context.settings.variable("CLOUDSDK_AUTH_ACCESS_TOKEN");
        let token = token.ok_or_else(|| Error::failed("CLOUDSDK_AUTH_ACCESS_TOKEN is not set"))?;
        context.secrets.add_credential(token);
        request.set_header("authorization", &format!("Bearer {token}"))
    }

    pub async fn forget(&self) {}
}
