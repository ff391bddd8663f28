//! Waits for the operation that a write answers with. Whether it is one is decided reply by reply, since one
//! resource may create asynchronously and update at once.

use async_trait::async_trait;
use serde_json::Value;

use super::error::{self, text};
use super::{Gcp, Link};
use crate::context::{Poller, Progress, Task, Waiting};
use crate::engine::Done;
use crate::error::{Cause, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Style {
    /// `google.longrunning`: `done` is true at the end, and may be missing until then.
    LongRunning,
    /// Compute, Cloud SQL, GKE and Cloud DNS: `status` is DONE at the end, in either case.
    Status,
}

impl Style {
    fn of(reply: &Value) -> Option<Self> {
        let kind = text(reply, "kind").unwrap_or_default();
        let marked = kind.ends_with("#operation")
            || kind == "dns#change"
            || reply.get("operationType").is_some();
        let named = text(reply, "name").is_some_and(|name| {
            name.split('/').nth_back(1) == Some("operations") || name.starts_with("operations/")
        });
        if marked && text(reply, "status").is_some() {
            Some(Self::Status)
        } else if named || reply.get("done").is_some_and(Value::is_boolean) {
            Some(Self::LongRunning)
        } else {
            None
        }
    }

    /// `None` once it has ended.
    fn pending(self, operation: &Value) -> Option<&str> {
        match self {
            Self::LongRunning => (operation["done"] != true).then_some("running"),
            Self::Status => Some(text(operation, "status").unwrap_or("running"))
                .filter(|status| !status.eq_ignore_ascii_case("DONE")),
        }
    }

    fn progress(self, mut operation: Value) -> Progress {
        if let Some(state) = self.pending(&operation) {
            return Progress::Pending(state.into(), None);
        }
        if let Some(error) = error::from_operation(&operation) {
            return Progress::Failed(error);
        }
        let response = operation.get_mut("response").map(Value::take);
        Progress::Done(response.unwrap_or(operation))
    }

    /// The URL to poll. Only the path is taken from the reply, so the token stays on the host that was called.
    fn link(self, called: &Link, operation: &Value) -> Result<Link> {
        let own =
            text(operation, "selfLink").and_then(|link| link.split_once("://")?.1.split_once('/'));
        let (name, id) = (text(operation, "name"), text(operation, "id"));
        match (own, self) {
            (Some((_, path)), _) => called.first(0).join(path),
            (None, Self::LongRunning) => called.in_api(name.unwrap_or_default()),
            (None, Self::Status) if text(operation, "kind") == Some("dns#change") => {
                called.bare().child(id.unwrap_or_default())
            }
            (None, Self::Status) => {
                let scope = match called.relative().get(2).map(String::as_str) {
                    Some("regions" | "zones" | "locations" | "managedZones") => 4,
                    Some("global") => 3,
                    _ => 2,
                };
                let scope = called.first(called.root().segments().len() + scope);
                scope
                    .child("operations")?
                    .child(name.or(id).unwrap_or_default())
            }
        }
    }
}

struct Operation<'a> {
    gcp: &'a Gcp,
    style: Style,
    link: Link,
    confidential: bool,
}

#[async_trait]
impl Poller for Operation<'_> {
    async fn poll(&mut self, _: &Waiting<'_>) -> Result<Progress> {
        match self.gcp.poll(&self.link, self.confidential).await {
            Ok(operation) => Ok(self.style.progress(operation)),
            Err(mut error) => {
                // An operation that has expired says nothing about the resource; a new read will.
                if error.0.status.take_if(|status| *status == 404).is_some() {
                    error = error.because(Cause::Unsure);
                }
                Err(error.during("asking about the operation"))
            }
        }
    }
}

/// Gives the operation's result, or `reply` itself if that is no operation.
pub(super) async fn finish(
    gcp: &Gcp,
    called: &Link,
    reply: Value,
    confidential: bool,
    task: &Task,
) -> Result<Done> {
    let done = |answer, async_url| Ok(Done { answer, async_url });
    let Some(style) = Style::of(&reply) else {
        return done(reply, None);
    };
    let first = match style.progress(reply.clone()) {
        Progress::Done(answer) => return done(answer, None),
        Progress::Failed(error) => return Err(error),
        pending => pending,
    };
    let link = style.link(called, &reply).map_err(|error| {
        Error::failed(error.message())
            .during("the write was accepted, but its operation cannot be followed")
            .hint("run again when it has ended")
    })?;
    let url = link.to_string();
    if task.polling.force_async {
        return done(reply, Some(url));
    }
    let mut operation = Operation {
        gcp,
        style,
        link,
        confidential,
    };
    done(task.follow(&url, first, &mut operation).await?, None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_style_of_operation_is_polled_on_the_host_that_was_called() {
        for (called, reply, polled) in [
            (
                "compute.googleapis.com/compute/v1/projects/p/global/networks",
                json!({"kind": "compute#operation", "status": "RUNNING", "selfLink": "https://other.test/compute/v1/projects/p/global/operations/o"}),
                "compute.googleapis.com/compute/v1/projects/p/global/operations/o",
            ),
            (
                "container.googleapis.com/v1/projects/p/locations/l/clusters",
                json!({"operationType": "CREATE_CLUSTER", "status": "RUNNING", "name": "o"}),
                "container.googleapis.com/v1/projects/p/locations/l/operations/o",
            ),
            (
                "sqladmin.googleapis.com/v1/projects/p/instances/i",
                json!({"kind": "sql#operation", "status": "PENDING", "name": "o"}),
                "sqladmin.googleapis.com/v1/projects/p/operations/o",
            ),
            (
                "dns.googleapis.com/dns/v1/projects/p/managedZones/z",
                json!({"kind": "dns#operation", "status": "pending", "id": "7"}),
                "dns.googleapis.com/dns/v1/projects/p/managedZones/z/operations/7",
            ),
            (
                "cloudfunctions.googleapis.com/v1/projects/p/locations/l/functions?x=1",
                json!({"name": "operations/o"}),
                "cloudfunctions.googleapis.com/v1/operations/o",
            ),
        ] {
            let called = Link::parse(&format!("https://{called}")).unwrap();
            let style = Style::of(&reply).unwrap();
            assert!(style.pending(&reply).is_some());
            assert_eq!(
                style.link(&called, &reply).unwrap().to_string(),
                format!("https://{polled}")
            );
        }
    }

    #[test]
    fn a_resource_with_a_status_or_an_odd_name_is_no_operation() {
        assert_eq!(
            Style::of(&json!({"kind": "compute#instance", "status": "RUNNING"})),
            None
        );
        assert_eq!(
            Style::of(&json!({"name": "projects/p/topics/operations"})),
            None
        );
    }
}
