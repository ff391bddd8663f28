//! Finds the resources of one type, also those that a run which died has only just asked for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::control::{Control, Found, Progress, RUNNING};
use super::lookup::Lookup;
use super::schema::Schema;
use super::spelling::is_arn_of;
use crate::aws::client::read_all;
use crate::context::Task;
use crate::engine::Document;
use crate::error::{Error, Result};
use crate::http::Lookups;
use crate::load::State;
use crate::matching::{Finding, Search};
use crate::merge::matches;

pub(super) const READS_AT_ONCE: usize = 16;
/// For how long after its create a resource may be missing from lists.
const LIST_LAG: Duration = Duration::from_secs(3 * 3600);
/// For how long a read may miss a resource whose create has succeeded.
const GET_LAG: Duration = Duration::from_secs(30);

/// One round's reads, shared by all documents of the type.
pub(super) struct Finder<'a> {
    pub control: Control<'a>,
    task: &'a Task,
    listings: Lookups<Option<String>, Arc<Vec<Found>>>,
    resources: Lookups<String, Option<Found>>,
    vpcs: Lookups<String, Option<Found>>,
    running: Lookups<(), Vec<Progress>>,
    just_created: Lookups<(), Vec<Found>>,
}

impl<'a> Finder<'a> {
    pub fn new(control: Control<'a>, task: &'a Task) -> Self {
        Self {
            control,
            task,
            listings: Lookups::default(),
            resources: Lookups::default(),
            vpcs: Lookups::default(),
            running: Lookups::default(),
            just_created: Lookups::default(),
        }
    }

    pub async fn get(&self, identifier: &str) -> Result<Option<Found>> {
        self.resources
            .get(identifier.to_owned(), self.control.get(identifier))
            .await
    }

    /// A role may cover a resource and not its VPC, so a refusal says nothing.
    pub async fn lacks_vpc(&self, id: &str) -> bool {
        let control = Control {
            type_name: "AWS::EC2::VPC",
            ..self.control
        };
        matches!(
            self.vpcs.get(id.to_owned(), control.get(id)).await,
            Ok(None)
        )
    }

    /// Unless the document only reads, finding nothing also means that no create of it is under way.
    pub async fn find<S>(
        &self,
        schema: &Schema,
        lookup: &Lookup,
        document: &Document<S>,
    ) -> Result<Finding> {
        let state = document.state();
        match lookup {
            Lookup::Later => Ok(Finding::default()),
            Lookup::Identifier(identifier) => match self.get(identifier).await? {
                None if state != State::Check && self.wait_for_creates_of(identifier).await? => {
                    Ok(self.control.get(identifier).await?.into())
                }
                found => Ok(found.into()),
            },
            Lookup::Search { wanted, parents } => {
                self.search(schema, wanted, parents.as_ref(), document)
                    .await
            }
        }
    }

    async fn search<S>(
        &self,
        schema: &Schema,
        wanted: &Value,
        parents: Option<&Value>,
        document: &Document<S>,
    ) -> Result<Finding> {
        let search = Search {
            wanted,
            dialect: schema,
            is_alias: is_arn_of,
            naming_key: "identifier",
        };
        let (mut seen, denied) = self.candidates(&search, parents).await?;
        let is_it = |one: &Found| search.is_it(&one.properties);
        if !seen.iter().any(is_it) && document.state() != State::Check {
            let mut new = self.just_created.get((), self.just_created()).await?;
            new.retain(|new| {
                parents.is_none_or(|parents| matches(&new.properties, parents, schema))
                    && !seen.iter().any(|old| old.identifier == new.identifier)
            });
            seen.extend(new);
        }
        search.judge(document, seen, denied)
    }

    /// The listed resources that may be the wanted one, and those of them that the credentials may not read.
    async fn candidates(
        &self,
        search: &Search<'_>,
        parents: Option<&Value>,
    ) -> Result<(Vec<Found>, Vec<(String, Error)>)> {
        let list = async { self.control.list(parents).await.map(Arc::new) };
        let listed = self
            .listings
            .get(parents.map(Value::to_string), list)
            .await?;
        let candidates = listed
            .iter()
            .filter(|entry| !search.rules_out(&entry.properties));
        let identifiers: BTreeSet<_> = candidates.map(|entry| &entry.identifier).collect();
        let reads = identifiers
            .into_iter()
            .map(|it| self.unless_denied(it))
            .collect();
        let (mut readable, mut denied) = (Vec::new(), Vec::new());
        for read in read_all(reads, READS_AT_ONCE).await? {
            match read {
                Ok(found) => readable.push(found),
                Err(refusal) => denied.push(refusal),
            }
        }
        Ok((readable, denied))
    }

    async fn unless_denied(
        &self,
        identifier: &str,
    ) -> Result<Option<Result<Found, (String, Error)>>> {
        match self.get(identifier).await {
            Err(error) if error.code().starts_with("AccessDenied") => {
                Ok(Some(Err((identifier.to_owned(), error))))
            }
            read => Ok(read?.map(Ok)),
        }
    }

    /// Whether there was a create to wait for. One without an identifier yet may turn out to be this one.
    async fn wait_for_creates_of(&self, identifier: &str) -> Result<bool> {
        let list = self.control.requests(&["CREATE"], &RUNNING);
        let mut running = self.running.get((), list).await?;
        let may_be_it = |other: &str| other == identifier || identifier.starts_with('{');
        running.retain(|request| request.identifier().is_none_or(may_be_it));
        for request in &running {
            self.control.wait(request.clone(), self.task).await?;
        }
        Ok(!running.is_empty())
    }

    /// What recent creates have made, once the running ones have ended. A listing may not show these yet.
    async fn just_created(&self) -> Result<Vec<Found>> {
        let statuses = [&RUNNING[..], &["SUCCESS"]].concat();
        let requests = self
            .control
            .requests(&["CREATE", "DELETE"], &statuses)
            .await?;
        let mut reads = Vec::new();
        for request in requests
            .iter()
            .filter(|request| request.operation() == "CREATE")
        {
            let age = match request.began() {
                _ if request.is_running() => Duration::ZERO,
                Some(began) => began.elapsed().unwrap_or_default(),
                None => GET_LAG,
            };
            let ended = self.control.wait(request.clone(), self.task).await?;
            let deletes_it = |other: &Progress| {
                other.operation() == "DELETE"
                    && other.identifier() == ended.identifier()
                    && other.began() >= request.began()
            };
            if let Some(identifier) = ended
                .identifier()
                .filter(|_| age < LIST_LAG && !requests.iter().any(deletes_it))
            {
                let max_wait = match ended.failure() {
                    None => GET_LAG.saturating_sub(age),
                    Some(_) => Duration::ZERO,
                };
                reads.push(self.once_visible(identifier.to_owned(), max_wait));
            }
        }
        let mut found = read_all(reads, READS_AT_ONCE).await?;
        found.sort_by(|a, b| a.identifier.cmp(&b.identifier));
        found.dedup_by(|a, b| a.identifier == b.identifier);
        Ok(found)
    }

    async fn once_visible(&self, identifier: String, max_wait: Duration) -> Result<Option<Found>> {
        let mut waiting = self.task.waiting(None);
        let mut found = self.get(&identifier).await?;
        while found.is_none() && waiting.elapsed() < max_wait {
            waiting
                .pause(&format!("waiting for the new {identifier} to show"), None)
                .await?;
            found = self.control.get(&identifier).await?;
        }
        Ok(found)
    }
}
