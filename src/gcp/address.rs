//! `get`, `post` and `export` for the URL of a Google API.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::link::DOMAIN;
use super::resource::action;
use super::{Gcp, Link, account, export, iam, quirks};
use crate::context::Task;
use crate::engine::{Address, Addresses, Exported, not_one_resource};
use crate::error::{Error, Place, Result};
use crate::load::Node;

/// What `export gcp:PROJECT` reads. Google has no list of all that a project holds.
const EVERYDAY: [(&str, &str); 10] = [
    ("compute", "compute/v1/projects/PROJECT/global/networks"),
    (
        "compute",
        "compute/v1/projects/PROJECT/aggregated/subnetworks",
    ),
    ("compute", "compute/v1/projects/PROJECT/global/firewalls"),
    ("container", "v1/projects/PROJECT/locations/-/clusters"),
    ("iam", "v1/projects/PROJECT/serviceAccounts"),
    ("monitoring", "v3/projects/PROJECT/alertPolicies"),
    ("pubsub", "v1/projects/PROJECT/topics"),
    ("pubsub", "v1/projects/PROJECT/subscriptions"),
    ("secretmanager", "v1/projects/PROJECT/secrets"),
    ("storage", "storage/v1/b?project=PROJECT"),
];

#[async_trait]
impl Addresses for Gcp {
    fn recognises(address: &str) -> bool {
        address.to_ascii_lowercase().contains(&format!("{DOMAIN}/")) || project(address).is_some()
    }

    async fn account(&self, address: &Address) -> Result<String> {
        if let Some(project) = project(&address.text) {
            return Ok(account(&self.project(Some(project)).await?));
        }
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

    async fn document(&self, address: &Address, task: &Task) -> Result<Value> {
        let link = link(address)?;
        if address.text.ends_with('/') || iam::resource_of(&link).is_some() {
            return Err(not_one_resource(address));
        }
        // Its own kind says what the delete does to traffic.
        if ["firewalls", "firewallPolicies"]
            .iter()
            .any(|it| quirks::is_compute(&link, it))
            && self.read(&link).await?.is_some()
            && let Some(exported) = self.export(address, task).await?.pop()
        {
            return Ok(exported.document);
        }
        Ok(json!({"kind": "gcp.resource", "path": link.to_string()}))
    }

    fn collections(&self, address: &Address) -> Result<Option<Vec<String>>> {
        let Some(project) = project(&address.text).map(str::to_ascii_lowercase) else {
            return Ok(None);
        };
        if !project
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
        {
            return Err(Error::input(format!("`{project}` is not a project id")));
        }
        let url = |(api, path): &(&str, &str)| {
            format!(
                "https://{api}{DOMAIN}/{}",
                path.replace("PROJECT", &project)
            )
        };
        Ok(Some(EVERYDAY.iter().map(url).collect()))
    }

    async fn export(&self, address: &Address, _: &Task) -> Result<Vec<Exported>> {
        if let Some(resource) = iam::resource_of(&link(address)?) {
            return Ok(vec![self.export_iam(resource).await?]);
        }
        export::export(self, &link(address)?).await
    }
}

/// The project that `gcp:PROJECT` names.
fn project(address: &str) -> Option<&str> {
    let (cloud, project) = address.split_once(':')?;
    cloud.eq_ignore_ascii_case("gcp").then_some(project)
}

fn link(address: &Address) -> Result<Link> {
    let link = Link::parse(address.text.trim_end_matches('/'))?;
    match &address.api_version {
        Some(version) => link.in_version(version),
        None => Ok(link),
    }
}
