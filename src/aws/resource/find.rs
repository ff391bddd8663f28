//! Finds the resources of one type, also those that a run which died has only just asked for.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::control::{Control, Found, Progress, RUNNING};
use super::lookup::Lookup;
use super::schema::{Pointer, Schema};
use crate::context::Task;
use crate::error::{Error, Result};
use crate::http::Lookups;
use crate::merge::matches;

pub(super) const READS_AT_ONCE: usize = 16;
/// For how long after its create a resource may be missing from lists.
const LIST_LAG: Duration = Duration::from_secs(3 * 3600);
/// For how long a read may miss a resource whose create has succeeded.
const GET_LAG: Duration = Duration::from_secs(30);

/// One round's reads, shared by all documents of the type.
pub(super) struct Finder<'a> {
    control: Control<'a>,
    task: &'a Task,
    listings: Lookups<Option<String>, Arc<Vec<Found>>>,
    resources: Lookups<String, Option<Found>>,
    running: OnceCell<Result<Vec<Progress>>>,
    newcomers: OnceCell<Result<Vec<Found>>>,
}

impl<'a> Finder<'a> {
    pub fn new(control: Control<'a>, task: &'a Task) -> Self {
        Self {
            control,
            task,
            listings: Lookups::default(),
            resources: Lookups::default(),
            running: OnceCell::new(),
            newcomers: OnceCell::new(),
        }
    }

    pub async fn get(&self, identifier: &str) -> Result<Option<Found>> {
        self.resources
            .get(identifier.to_owned(), self.control.get(identifier))
            .await
    }

    /// With `thorough`, `None` also means that no create of it is under way.
    pub async fn find(
        &self,
        schema: &Schema,
        lookup: &Lookup,
        thorough: bool,
    ) -> Result<Option<Found>> {
        match lookup {
            Lookup::Later => Ok(None),
            Lookup::Identifier(identifier) => match self.get(identifier).await? {
                None if thorough && self.outwait_creates_of(identifier).await? => {
                    self.control.get(identifier).await
                }
                found => Ok(found),
            },
            Lookup::Search { wanted, parents } => {
                let mut found = self.search(schema, wanted, parents.as_ref()).await?;
                if found.is_empty() && thorough {
                    let newcomers = self
                        .newcomers
                        .get_or_init(|| self.newcomers())
                        .await
                        .clone()?;
                    let is_it = |new: &Found| {
                        [Some(wanted), parents.as_ref()]
                            .into_iter()
                            .flatten()
                            .all(|wanted| matches(&new.properties, wanted, schema))
                    };
                    found.extend(newcomers.into_iter().filter(is_it));
                }
                if found.len() > 1 {
                    let names: Vec<_> = found
                        .iter()
                        .map(|found| found.identifier.as_str())
                        .collect();
                    return Err(Error::input(format!(
                        "{} resources have {wanted}: {}",
                        names.len(),
                        names.join(", ")
                    ))
                    .hint("add to `match` until only one is left, or name one with `identifier`"));
                }
                Ok(found.pop())
            }
        }
    }

    async fn search(
        &self,
        schema: &Schema,
        wanted: &Value,
        parents: Option<&Value>,
    ) -> Result<Vec<Found>> {
        let list = async { self.control.list(parents).await.map(Arc::new) };
        let listed = self
            .listings
            .get(parents.map(Value::to_string), list)
            .await?;
        let candidates = listed
            .iter()
            .filter(|entry| !ruled_out(schema, &entry.properties, wanted));
        let mut identifiers: Vec<_> = candidates.map(|entry| entry.identifier.as_str()).collect();
        identifiers.sort_unstable();
        identifiers.dedup();
        let reads: Vec<_> = identifiers
            .into_iter()
            .map(|identifier| self.get(identifier))
            .collect();
        let read: Vec<_> = stream::iter(reads)
            .buffered(READS_AT_ONCE)
            .try_collect()
            .await?;
        Ok(read
            .into_iter()
            .flatten()
            .filter(|found| matches(&found.properties, wanted, schema))
            .collect())
    }

    /// Whether there was a create to wait for. One without an identifier yet may turn out to be this one.
    async fn outwait_creates_of(&self, identifier: &str) -> Result<bool> {
        let running = self
            .running
            .get_or_init(|| self.control.requests(&["CREATE"], &RUNNING))
            .await
            .clone()?;
        let mut waited = false;
        for request in running {
            if request
                .identifier()
                .is_none_or(|other| other == identifier || identifier.starts_with('{'))
            {
                self.control.wait(request, self.task).await?;
                waited = true;
            }
        }
        Ok(waited)
    }

    /// What recent creates have made, once the running ones have ended. A listing may not show these yet.
    async fn newcomers(&self) -> Result<Vec<Found>> {
        let statuses = [&RUNNING[..], &["SUCCESS"]].concat();
        let requests = self
            .control
            .requests(&["CREATE", "DELETE"], &statuses)
            .await?;
        let mut young = Vec::new();
        for request in requests
            .iter()
            .filter(|request| request.operation() == "CREATE")
        {
            let age = request
                .began()
                .map(|began| SystemTime::now().duration_since(began).unwrap_or_default());
            let age = if request.is_running() {
                Duration::ZERO
            } else {
                age.unwrap_or(GET_LAG)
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
                let patience = if ended.failure().is_none() {
                    GET_LAG.saturating_sub(age)
                } else {
                    Duration::ZERO
                };
                young.push(self.once_visible(identifier.to_owned(), patience));
            }
        }
        let read: Vec<_> = stream::iter(young)
            .buffered(READS_AT_ONCE)
            .try_collect()
            .await?;
        let mut found: Vec<_> = read.into_iter().flatten().collect();
        found.sort_by(|a, b| a.identifier.cmp(&b.identifier));
        found.dedup_by(|a, b| a.identifier == b.identifier);
        Ok(found)
    }

    async fn once_visible(&self, identifier: String, patience: Duration) -> Result<Option<Found>> {
        let mut waiting = self.task.waiting(None);
        let mut found = self.get(&identifier).await?;
        while found.is_none() && waiting.elapsed() < patience {
            waiting
                .pause(&format!("waiting for the new {identifier} to show"), None)
                .await?;
            found = self.control.get(&identifier).await?;
        }
        Ok(found)
    }
}

/// Whether the little that a listing gives already says no. Lists and maps may be cut short there, so only text counts.
fn ruled_out(schema: &Schema, listed: &Value, wanted: &Value) -> bool {
    wanted
        .as_object()
        .into_iter()
        .flatten()
        .any(|(key, value)| {
            let is_given = listed
                .get(key)
                .and_then(Value::as_str)
                .is_some_and(|text| !text.is_empty());
            is_given && !matches(listed, &Pointer::top(key).holding(value.clone()), schema)
        })
}
