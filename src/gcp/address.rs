//! `get`, `post` and `export` for the URL of a Google API.

use async_trait::async_trait;
use serde_json::Value;

use super::link::DOMAIN;
use super::resource::action;
use super::{Gcp, Link, export, iam};
use crate::context::Task;
use crate::engine::{Address, Addresses, Exported};
use crate::error::{Place, Result};
use crate::load::Node;

#[async_trait]
impl Addresses for Gcp {
    fn recognises(address: &str) -> bool {
        address.to_ascii_lowercase().contains(&format!("{DOMAIN}/"))
    }

    async fn account(&self, address: &Address) -> Result<String> {
        Ok(link(address)?.with_verb()?.account(None))
    }

    async fn get(&self, address: &Address, _: &Task) -> Result<Value> {
        if let Some(resource) = iam::resource_of(&link(address)?) {
            return self.iam_policy(&resource).await;
        }
        self.pages(&link(address)?.with_verb()?).await
    }

    async fn post(&self, address: &Address, body: Option<&Value>, task: &Task) -> Result<Value> {
        let link = link(address)?.with_verb()?;
        let api = self.discover(&link).await?;
        let body = body.map(|body| Node::from_json(body.clone(), &Place::whole("--body")));
        let call = action(api.as_deref(), &link, body.as_ref())?;
        Ok(self.act(&call, task).await?.answer)
    }

    async fn export(&self, address: &Address, _: &Task) -> Result<Vec<Exported>> {
        if let Some(resource) = iam::resource_of(&link(address)?) {
            return Ok(vec![self.export_iam(resource).await?]);
        }
        export::export(self, &link(address)?).await
    }
}

fn link(address: &Address) -> Result<Link> {
    let link = Link::parse(address.text.trim_end_matches('/'))?;
    match &address.api_version {
        Some(version) => link.in_version(version),
        None => Ok(link),
    }
}
