//! Finds the resources of one type, also those that a run which died has only just asked for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::control::{Control, Found, Progress, RUNNING};
use super::lookup::Lookup;
use super::schema::Schema;
use super::spelling::is_arn_of;
use crate::aws::client::read_all;
use crate::context::Task;
use crate::engine::{Document, Intent};
use crate::error::{Error, Result};
use crate::http::{Lookups, json};
use crate::load::State;
use crate::merge::{Dialect, Path, matches};

pub(super) const READS_AT_ONCE: usize = 16;
/// For how long after its create a resource may be missing from lists.
const LIST_LAG: Duration = Duration::from_secs(3 * 3600);
/// For how long a read may miss a resource whose create has succeeded.
const GET_LAG: Duration = Duration::from_secs(30);

/// What a lookup found, and what it had to pass over.
#[derive(Default)]
pub(super) struct Finding {
    pub found: Option<Found>,
    pub warnings: Vec<String>,
}

impl From<Option<Found>> for Finding {
    fn from(found: Option<Found>) -> Self {
        Self {
            found,
            ..Self::default()
        }
    }
}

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
        let state = document.state();
        let (mut seen, mut denied) = self.candidates(schema, wanted, parents).await?;
        let is_it = |one: &Found| matches(&one.properties, wanted, schema);
        if !seen.iter().any(is_it) && state != State::Check {
            let mut new = self.just_created.get((), self.just_created()).await?;
            new.retain(|new| {
                parents.is_none_or(|parents| matches(&new.properties, parents, schema))
                    && !seen.iter().any(|old| old.identifier == new.identifier)
            });
            seen.extend(new);
        }
        let (found, mut alike): (Vec<_>, Vec<_>) = seen.into_iter().partition(is_it);
        alike.retain(|one| matches(&one.properties, wanted, &Respelling(schema)));
        // The run has found the resource itself, so no doubt about others may leave it deleted and not made again.
        if document.recreated || document.has_sent(&Intent::Delete) {
            alike.clear();
            denied.clear();
        }
        judge(wanted, state, found, &alike, denied)
    }

    /// The listed resources that may be the wanted one, and those of them that the credentials may not read.
    async fn candidates(
        &self,
        schema: &Schema,
        wanted: &Value,
        parents: Option<&Value>,
    ) -> Result<(Vec<Found>, Vec<(String, Error)>)> {
        let list = async { self.control.list(parents).await.map(Arc::new) };
        let listed = self
            .listings
            .get(parents.map(Value::to_string), list)
            .await?;
        let candidates = listed
            .iter()
            .filter(|entry| !ruled_out(schema, &entry.properties, wanted));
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

/// Only a resource that matches is ever written or deleted. One that merely might be it stops a create.
fn judge(
    wanted: &Value,
    state: State,
    mut found: Vec<Found>,
    alike: &[Found],
    denied: Vec<(String, Error)>,
) -> Result<Finding> {
    let names =
        |all: &[Found]| Vec::from_iter(all.iter().map(|it| it.identifier.as_str())).join(", ");
    if found.len() > 1 {
        let message = format!("{} resources have {wanted}: {}", found.len(), names(&found));
        return Err(Error::input(message)
            .hint("add to `match` until only one is left, or name one with `identifier`"));
    }
    let mut finding = Finding::from(found.pop());
    let count = denied.len();
    if let Some((first, error)) = denied.into_iter().next() {
        let unread = match count {
            1 => first,
            _ => format!("{first} and {} more", count - 1),
        };
        let doubt = format!("{unread} cannot be read, and may have {wanted}");
        if finding.found.is_none() {
            return Err(error.during(doubt));
        }
        finding.warnings.push(doubt + " too");
    }
    if finding.found.is_none() && !alike.is_empty() {
        let doubt = format!(
            "nothing has {wanted}, but {} has it in another spelling",
            names(alike)
        );
        if state == State::Present {
            return Err(Error::input(doubt).hint(
                "if that is the one, spell it as `cloudbare get` does; to create another, give `match` a tag of its own",
            ));
        }
        finding.warnings.push(doubt + ", and is left alone");
    }
    Ok(finding)
}

/// Also takes a text for what AWS may have made of it. AWS never makes `Web` of `web`, or `web-1` of `web1`.
struct Respelling<'a>(&'a Schema);

impl Dialect for Respelling<'_> {
    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        let is_respelled = |(live, written): (&str, &str)| {
            let [bare, name] = [live, written].map(|text| text.trim().trim_end_matches('.'));
            bare == name
                || bare == name.to_lowercase()
                || bare == name.to_uppercase()
                || is_arn_of(live, written)
                || is_arn_of(written, live)
        };
        let is_tag = matches!(path.field(), "Key" | "Value" | "TagKey" | "TagValue");
        self.0.same(path, live, written)
            || !is_tag
                && live
                    .as_str()
                    .zip(written.as_str())
                    .is_some_and(is_respelled)
    }

    fn free_form(&self, path: &Path) -> bool {
        self.0.free_form(path)
    }

    fn list_keys(&self, path: &Path) -> &[&[&str]] {
        self.0.list_keys(path)
    }

    fn ordered(&self, path: &Path) -> bool {
        self.0.ordered(path)
    }
}

/// Whether the little that a listing gives already says no. Lists and maps may be cut short there, so only text counts.
fn ruled_out(schema: &Schema, listed: &Value, wanted: &Value) -> bool {
    let mut fields = wanted.as_object().into_iter().flatten();
    fields.any(|(key, value)| {
        json::text(listed, key).is_some()
            && !matches(listed, &json!({key: value}), &Respelling(schema))
    })
}
