//! Which project number belongs to which project id. Many APIs take a link with the id, and return it with the number.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::error::text;
use super::link::DOMAIN;
use super::spelling::references;
use super::{Gcp, Link};
use crate::error::{Cause, Error, Result};

const REMEDY: &str =
    "write the project as Google returns it, or allow resourcemanager.projects.get";

/// What is known of the projects that one resource mentions.
#[derive(Default)]
pub(super) struct Projects {
    /// By id.
    numbers: BTreeMap<String, String>,
    /// Each id whose number could not be read, with the reason.
    unread: Vec<(String, String)>,
}

pub(super) fn is_number(project: &str) -> bool {
    !project.is_empty() && project.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether two ids differ only in that one has a project's id where the other has a number.
pub(crate) fn may_be_one(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|id| Vec::from_iter(id.splitn(4, '/')));
    matches!((&one[..], &other[..]), ([api, "projects", one, rest @ ..], [same, "projects", other, more @ ..])
        if api == same && rest == more && id_and_number(one, other).is_some())
}

impl Projects {
    /// What needs no request: the resource's URL and its own `name` may each give one name of its project.
    pub fn of(link: &Link, live: &Value) -> Self {
        let named =
            text(live, "name").and_then(|it| it.strip_prefix("projects/")?.split('/').next());
        let own = link.project().zip(named);
        let pair = own.and_then(|(one, other)| id_and_number(one, other));
        Self {
            numbers: BTreeMap::from_iter(pair.map(|(id, number)| (id.into(), number.into()))),
            unread: Vec::new(),
        }
    }

    /// Whether an id and a number, in either order, are one project. `None` if that is not known.
    pub fn same(&self, one: &str, other: &str) -> Option<bool> {
        let (id, number) = id_and_number(one, other)?;
        match self.numbers.get(id) {
            Some(known) => Some(known == number),
            None => (self.numbers.values().any(|known| known == number)).then_some(false),
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        (self.unread.iter()).map(|(id, reason)| format!("{}; {REMEDY}", unread(id, reason)))
    }

    /// A number in a resource is most likely its own project's. For any other id, a guess could hide a change.
    pub fn doubt(&self, link: &Link) -> Option<Error> {
        let is_own = |id: &str| {
            link.project()
                .is_some_and(|own| own == id || is_number(own))
        };
        let (id, reason) = self.unread.iter().find(|(id, _)| !is_own(id))?;
        Some(Error::input(unread(id, reason)).hint(REMEDY))
    }

    /// The ids whose numbers decide whether a written link is a live one.
    fn open_questions(&self, link: &Link, live: &Value, written: &Value) -> BTreeSet<String> {
        let [live, written] = [live, written].map(|side| references(link, side));
        let mut ids = BTreeSet::new();
        for written in written.iter().filter(|it| !live.contains(it)) {
            for live in &live {
                if let ([_, one, rest @ ..], [_, other, more @ ..]) = (&written[..], &live[..])
                    && (rest == more || !rest.is_empty() && more.starts_with(rest))
                    && let Some((id, number)) = id_and_number(one, other)
                    && self.same(id, number).is_none()
                {
                    ids.insert(id.to_owned());
                }
            }
        }
        ids
    }
}

fn unread(id: &str, reason: &str) -> String {
    format!("project {id} is compared with a number, and its own cannot be read ({reason})")
}

fn id_and_number<'p>(one: &'p str, other: &'p str) -> Option<(&'p str, &'p str)> {
    let is_id = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_lowercase())
            && (text.chars()).all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
    };
    let mut orders = [(one, other), (other, one)].into_iter();
    orders.find(|(id, number)| is_id(id) && is_number(number))
}

impl Gcp {
    /// Asks Resource Manager only where a link differs in nothing but an id against a number.
    pub(super) async fn projects(
        &self,
        link: &Link,
        live: &Value,
        written: &Value,
    ) -> Result<Projects> {
        let mut projects = Projects::of(link, live);
        for id in projects.open_questions(link, live, written) {
            match self.numbers.get(id.clone(), self.number(&id)).await {
                Ok(number) => _ = projects.numbers.insert(id, number),
                Err(error) if error.cause() == Cause::Interrupted => return Err(error),
                Err(error) => projects.unread.push((id, error.message().to_owned())),
            }
        }
        Ok(projects)
    }

    async fn number(&self, id: &str) -> Result<String> {
        let projects = Link::parse(&format!("https://cloudresourcemanager{DOMAIN}/v3/projects"))?;
        let project = self.fetch(&projects.child(id)?).await?;
        let number = text(&project, "name").and_then(|name| name.strip_prefix("projects/"));
        let number = number.filter(|it| is_number(it) && project["projectId"] == id);
        (number.map(str::to_owned)).ok_or_else(|| Error::failed("the answer is not that project"))
    }
}
