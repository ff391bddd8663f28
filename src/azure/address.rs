//! `get`, `post` and `export` for Azure ids.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::client::{Azure, Found, get};
use super::id::{Id, Written};
use super::operation::Write;
use super::target::Target;
use super::types::Schema;
use super::versions::ARM_VERSION;
use super::{app_service, export, order, secrets};
use crate::context::Task;
use crate::engine::{Address, Addresses, Exported, not_one_resource};
use crate::error::{Error, Result};
use crate::http::json;

const CONCURRENT_READS: usize = 16;

/// What an address led to.
struct Fetched {
    found: Found,
    api_version: String,
    schema: Option<Schema>,
}

impl Fetched {
    /// `None` if there is no such resource.
    fn export(&self, id: &Id, task: &Task) -> Result<Option<Exported>> {
        let Found::Resource(live, _) = &self.found else {
            return Ok(None);
        };
        export::document(id, &self.api_version, live, self.schema.as_ref(), task).map(Some)
    }
}

#[async_trait]
impl Addresses for Azure {
    fn recognises(address: &str) -> bool {
        let address = address.to_ascii_lowercase();
        let path = match address.split_once("://") {
            Some((_, rest)) if !address.starts_with('/') => {
                rest.split_once('/').map_or("", |(_, path)| path)
            }
            _ => address.trim_start_matches('/'),
        };
        matches!(
            path.split(['/', '?']).next(),
            Some("subscriptions" | "providers" | "tenants")
        )
    }

    async fn account(&self, address: &Address) -> Result<String> {
        Ok(order::account(&self.target(address)?.id))
    }

    async fn get(&self, address: &Address, _: &Task) -> Result<Value> {
        self.fetch(&self.target(address)?, false)
            .await?
            .found
            .required()
    }

    async fn post(&self, address: &Address, body: Option<&Value>, task: &Task) -> Result<Value> {
        let target = self.target(address)?;
        let (url, _) = target.locate(self).await?;
        let write = Write::post(url, body, target.only_fetches(body));
        Ok(self.write(&write, task).await?.answer)
    }

    async fn document(&self, address: &Address, _: &Task) -> Result<Value> {
        let target = self.target(address)?;
        // An empty variable leaves a final slash, and a parent must not be deleted for that.
        let is_cut_short = address.text.split('?').any(|part| part.ends_with('/'));
        if is_cut_short || !target.id.is_resource() || target.id.segments().len() < 4 {
            return Err(not_one_resource(address));
        }
        let (_, api_version) = target.locate(self).await?;
        Ok(export::address(&target.id, &api_version))
    }

    async fn export(&self, address: &Address, task: &Task) -> Result<Vec<Exported>> {
        let target = self.target(address)?;
        let fetched = self.fetch(&target, target.id.is_resource()).await?;
        let itself = match target.id.is_resource() {
            true => Vec::from_iter(fetched.export(&target.id, task)?),
            false => Vec::new(),
        };
        let live = fetched.found.required()?;
        let (mut exported, members) = match live["value"].as_array() {
            _ if target.id.is_group() => (itself, self.contents(&target.id).await?),
            _ if target.id.is_resource() => return Ok(itself),
            Some(items) => (Vec::new(), items.clone()),
            None => {
                return Err(Error::input(format!("{} is neither a resource nor a list", target.id))
                    .hint("export a resource group, a resource, or a list such as /subscriptions/ID/resourceGroups"));
            }
        };
        // Each item is read again, because a list holds only summaries. The user's api-version applies only to a list
        // of one type.
        let pinned = target
            .api_version
            .filter(|_| !target.id.is_group() && target.id.provider().is_some());
        let mut ids = Error::gather(members.iter().map(|item| {
            Id::of(item).map_err(|why| Error::failed(format!("Azure listed an unusable id: {why}")))
        }))?;
        ids.sort_by_key(Id::key);
        let reads =
            stream::iter(ids).map(|id| self.export_member(Target::of(id, pinned.clone()), task));
        let members: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
        exported.extend(members.into_iter().flatten());
        Ok(exported)
    }
}

impl Azure {
    /// Lists a summary of each resource in a group.
    pub(super) async fn contents(&self, group: &Id) -> Result<Vec<Value>> {
        let resources = group.descendant(&["resources"])?;
        self.list(&get(&self.url(&resources, ARM_VERSION)?), None)
            .await
    }

    fn target(&self, address: &Address) -> Result<Target> {
        // Only `delete` must refuse a final slash.
        let text = if address.text.contains('?') {
            &address.text
        } else {
            address.text.trim_end_matches('/')
        };
        let written = Written::parse(text).map_err(Error::input)?;
        Target::new(self, written, address.api_version.as_deref())
    }

    /// With `is_resource`, an answer that is not plainly one is an error.
    async fn fetch(&self, target: &Target, is_resource: bool) -> Result<Fetched> {
        let id = &target.id;
        let (url, api_version) = target.locate(self).await?;
        let mut schema = match export::is_firewall(id) || id.provider().is_none() && !is_resource {
            true => None,
            false => self.types.schema(id, Some(&api_version)).await?,
        };
        let has_secrets =
            !secrets::of_type(id).is_empty() || schema.as_ref().is_some_and(Schema::has_secrets);
        let plain = get(&url).confidential(has_secrets);
        let request = app_service::read_request(self, id, &api_version, plain)?;
        let found = match is_resource {
            true => self.find(&request).await?,
            false => self.find_all(&request).await?,
        };
        if let Found::Resource(live, _) = &found {
            for resource in json::items(&live["value"]).chain([live]) {
                if let Some(schema) = &mut schema {
                    schema.fit(resource);
                }
                let paths = secrets::of_resource(id, resource, schema.as_ref());
                self.http.context.secrets.learn(resource, &paths);
            }
        }
        Ok(Fetched {
            found,
            api_version,
            schema,
        })
    }

    /// `None` if it has been deleted since it was listed.
    async fn export_member(&self, target: Target, task: &Task) -> Result<Option<Exported>> {
        let fetched = self.fetch(&target, true).await;
        (fetched.map_err(|error| error.during(&target.id))?).export(&target.id, task)
    }
}
