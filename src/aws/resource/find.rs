//! Finds the resources of one type, also those that a run which died has only just asked for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::control::{Control, Found, Progress, RUNNING};
use super::lookup::Lookup;
use super::schema::Schema;
use crate::aws::client::read_all;
use crate::context::Task;
use crate::error::{Error, Result};
use crate::http::{Lookups, json};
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
            running: Lookups::default(),
            just_created: Lookups::default(),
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
                None if thorough && self.wait_for_creates_of(identifier).await? => {
                    self.control.get(identifier).await
                }
                found => Ok(found),
            },
            Lookup::Search { wanted, parents } => {
                let mut found = self.search(schema, wanted, parents.as_ref()).await?;
                if found.is_empty() && thorough {
                    let just_created = self.just_created.get((), self.just_created()).await?;
                    let is_it = |new: &Found| {
                        let mut all = std::iter::once(wanted).chain(parents);
                        all.all(|wanted| matches(&new.properties, wanted, schema))
                    };
                    found.extend(just_created.into_iter().filter(is_it));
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
        let identifiers: BTreeSet<_> = candidates.map(|entry| &entry.identifier).collect();
        let reads = identifiers.into_iter().map(|it| self.get(it)).collect();
        let mut found = read_all(reads, READS_AT_ONCE).await?;
        found.retain(|found| matches(&found.properties, wanted, schema));
        Ok(found)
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

/// Whether the little that a listing gives already says no. Lists and maps may be cut short there, so only text counts.
fn ruled_out(schema: &Schema, listed: &Value, wanted: &Value) -> bool {
    let mut fields = wanted.as_object().into_iter().flatten();
    fields.any(|(key, value)| {
        json::text(listed, key).is_some() && !matches(listed, &json!({key: value}), schema)
    })
}
