//! Sends one write and follows its long-running operation to the end.

#[cfg(test)]
mod conformance;

use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use serde_json::Value;
use url::Url;

use super::client::{Azure, Found, follow, get};
use super::{error, state};
use crate::context::{Poller, Progress, Task, Waiting};
use crate::engine::Done;
use crate::error::{Cause, Error, Result};
use crate::http::{Request, Response, json};

/// The pauses before a delete that failed as "in use" is retried. A reference outlives its deleted owner briefly.
const IN_USE_PAUSES: [Duration; 3] = [
    Duration::from_millis(500),
    Duration::from_secs(1),
    Duration::from_secs(2),
];
/// For how long a resource may answer 404 after a create that gave nothing else to poll.
const TIME_TO_APPEAR: Duration = Duration::from_secs(60);

/// One write, as data.
#[derive(Clone)]
pub struct Write {
    request: Request,
    /// The `If-Match` or `If-None-Match` header that makes the write conditional.
    precondition: Option<(&'static str, String)>,
}

impl Write {
    /// Conditional on the resource still being as `live` shows it, where the provider honours etags.
    pub fn put(url: Url, body: Value, live: Option<&Value>) -> Write {
        let precondition = match live {
            Some(live) => json::text(live, "etag").map(|etag| ("if-match", etag.to_owned())),
            None => Some(("if-none-match", "*".to_owned())),
        };
        Write {
            request: Request::new(Method::PUT, url).json(&body),
            precondition,
        }
    }

    pub fn delete(url: Url) -> Write {
        Write {
            request: Request::new(Method::DELETE, url),
            precondition: None,
        }
    }

    /// An action. Unless it `only_fetches`, it is never repeated once it may have run.
    pub fn post(url: Url, body: Option<&Value>, only_fetches: bool) -> Write {
        let request = Request::new(Method::POST, url)
            .repeatable(only_fetches)
            .confidential(true);
        Write {
            request: body.into_iter().fold(request, Request::json),
            precondition: None,
        }
    }

    /// Falls back on an etag that came only as a header.
    pub(super) fn or_if_match(mut self, etag: Option<&str>) -> Write {
        let header = etag.map(|etag| ("if-match", etag.to_owned()));
        self.precondition = self.precondition.or(header);
        self
    }

    /// Keeps its body and answers out of the log.
    pub(super) fn confidential(mut self, confidential: bool) -> Write {
        self.request.confidential = confidential;
        self
    }

    fn is(&self, method: Method) -> bool {
        self.request.method == method
    }

    fn poll(&self, url: &Url) -> Request {
        get(url).confidential(self.request.confidential)
    }
}

/// How the polled URL shows that an operation has ended.
#[derive(PartialEq)]
enum Strategy {
    /// It gives a status document.
    Status,
    /// It answers 202 until it gives the result.
    Location,
    /// It is the resource, which has a `provisioningState` or disappears.
    Resource,
}

impl Strategy {
    /// The strategy and the URL to poll, or `None` if the write has ended. The status URL comes first, as only it
    /// tells why an operation failed. A `Location` on anything but 202 is just the new resource's id.
    fn choose(write: &Write, response: &Response, body: &Value) -> Result<Option<(Self, Url)>> {
        let resource = &write.request.url;
        if let Some(url) = link(resource, response, "azure-asyncoperation")? {
            return Ok(Some((Self::Status, url)));
        }
        if response.status == 202 {
            return match link(resource, response, "location")? {
                Some(url) => Ok(Some((Self::Location, url))),
                None if write.is(Method::POST) => Err(Error::failed(
                    "Azure accepted the action but gave no URL at which to learn how it ends",
                )),
                None => Ok(Some((Self::Resource, resource.clone()))),
            };
        }
        let running =
            write.is(Method::PUT) && !has_ended(state::provisioning(body), body, response)?;
        Ok(running.then(|| (Self::Resource, resource.clone())))
    }
}

struct Operation<'a> {
    azure: &'a Azure,
    write: &'a Write,
    strategy: Strategy,
    url: Url,
}

#[async_trait]
impl Poller for Operation<'_> {
    async fn poll(&mut self, waiting: &Waiting<'_>) -> Result<Progress> {
        let error = match self.azure.send(&self.write.poll(&self.url)).await {
            Ok(response) => return Ok(self.progress(&response).unwrap_or_else(Progress::Failed)),
            Err(error) => error,
        };
        if error.status() == Some(404)
            && let Some(progress) = self.after_not_found(&error, waiting).await
        {
            return Ok(progress);
        }
        if self.may_not_poll(&error) {
            (self.strategy, self.url) = (Strategy::Resource, self.write.request.url.clone());
            return Ok(Progress::Pending("running".into(), None));
        }
        // A `Location` answers for the operation itself, so its error is the operation's.
        if self.strategy == Strategy::Location
            && error.0.body.is_some()
            && !waiting.tolerates(&error)
        {
            return Ok(Progress::Failed(error));
        }
        Err(error
            .because(Cause::Failed)
            .during("the write was accepted, but how it ended could not be read"))
    }
}

impl Operation<'_> {
    /// A role on one resource or group does not cover its operations, which lie at the subscription. The resource
    /// then shows how the write ends. From a `Location`, a refusal of anything but a read is the operation's own.
    fn may_not_poll(&self, error: &Error) -> bool {
        error::is_forbidden(error)
            && !self.write.is(Method::POST)
            && match self.strategy {
                Strategy::Status => true,
                Strategy::Location => error.message().contains("/read'"),
                Strategy::Resource => false,
            }
    }

    fn progress(&mut self, response: &Response) -> Result<Progress> {
        let pending = |state: &str| Ok(Progress::Pending(state.into(), response.retry_after()));
        if self.strategy == Strategy::Location && response.status == 202 {
            if let Some(next) = link(&self.url, response, "location")? {
                self.url = next;
            }
            return pending("running");
        }
        let body = response
            .json()
            .map_err(|error| error.because(Cause::Failed))?;
        let (provisioning, status) = (state::provisioning(&body), body["status"].as_str());
        match self.strategy {
            Strategy::Status => match status {
                Some(_) if has_ended(status, &body, response)? => {}
                Some(status) => return pending(status),
                None if response.status == 202 => return pending("running"),
                None => {
                    return Err(Error::failed(
                        "the operation's status document has no status",
                    ));
                }
            },
            Strategy::Location => {
                let status = status.filter(|_| body["error"].is_object());
                has_ended(provisioning.or(status), &body, response)?;
            }
            Strategy::Resource => {
                let ended = has_ended(provisioning, &body, response)?;
                if !ended || response.status == 202 || self.write.is(Method::DELETE) {
                    return pending(provisioning.unwrap_or("there"));
                }
            }
        }
        Ok(Progress::Done(body))
    }

    /// What a 404 from the polled URL means, where it is no failure.
    async fn after_not_found(&self, error: &Error, waiting: &Waiting<'_>) -> Option<Progress> {
        let pending = |state: &str| Progress::Pending(state.into(), None);
        if !self.write.is(Method::DELETE) {
            let may_appear = self.strategy == Strategy::Resource
                && error::is_absent(error)
                && waiting.elapsed() < TIME_TO_APPEAR;
            return may_appear.then(|| pending("not found"));
        }
        // The poll URL can vanish with the resource, but only the resource can prove that.
        let resource = self.write.poll(&self.write.request.url);
        match self.azure.find(&resource).await.ok()? {
            Found::Nothing(_) => Some(Progress::Done(Value::Null)),
            Found::Resource(live, _) => state::provisioning(&live)
                .filter(|state| state::is_surely_running(state))
                .map(pending),
        }
    }
}

fn link(base: &Url, response: &Response, header: &str) -> Result<Option<Url>> {
    response
        .header(header)
        .map(|link| follow(base, link))
        .transpose()
}

/// Whether `state` is terminal. A missing state counts as success, and a failed one is an error.
fn has_ended(state: Option<&str>, document: &Value, response: &Response) -> Result<bool> {
    match state {
        Some(state) if state::has_failed(state) => {
            Err(error::failed_operation(state, document, response))
        }
        state => Ok(state.is_none_or(state::has_succeeded)),
    }
}

impl Azure {
    /// An action's answer is its result. After other writes, read the resource.
    pub async fn write(&self, write: &Write, task: &Task) -> Result<Done> {
        let mut done = self.send_and_follow(write, task).await?;
        if write.is(Method::POST) {
            let paged = self.add_pages(&write.request, &mut done.answer).await;
            paged.map_err(|error| {
                (error.because(Cause::Failed))
                    .during("the action succeeded, but not all of its result could be read")
            })?;
        }
        Ok(done)
    }

    async fn send_and_follow(&self, write: &Write, task: &Task) -> Result<Done> {
        let done = |answer, async_url| Ok(Done { answer, async_url });
        let Some(response) = self.start(write, task).await? else {
            return Ok(Done::default());
        };
        let content_type = response.header("content-type");
        let is_json = content_type.is_none_or(|kind| kind.contains("json"));
        let body = match response.json() {
            Err(_) if write.is(Method::POST) && !is_json => response.text().into(),
            body => body?,
        };
        let Some((strategy, url)) = Strategy::choose(write, &response, &body)? else {
            return done(body, None);
        };
        let async_url = url.to_string();
        hide_signature(&url, task);
        if task.polling.force_async {
            return done(body, Some(async_url));
        }

        // An action with a status document may keep its result at a second URL.
        let has_result = strategy == Strategy::Status && write.is(Method::POST);
        let state = state::provisioning(&body).filter(|state| !state::has_succeeded(state));
        let first = Progress::Pending(state.unwrap_or("running").into(), response.retry_after());
        let mut operation = Operation {
            azure: self,
            write,
            strategy,
            url,
        };
        let mut answer = task.follow(&async_url, first, &mut operation).await?;
        if has_result && let Some(url) = link(&write.request.url, &response, "location")? {
            match self.send(&write.poll(&url)).await {
                Ok(response) => answer = response.json()?,
                // Only an API's specification says that the status document is the result.
                Err(error) if matches!(error.status(), Some(400 | 404)) => {}
                Err(error) => {
                    return Err(
                        error.during("the action succeeded, but its result could not be read")
                    );
                }
            }
        }
        done(answer, None)
    }

    /// `None` when there was nothing to delete.
    async fn start(&self, write: &Write, task: &Task) -> Result<Option<Response>> {
        let mut request = write.request.clone();
        if let Some((name, value)) = &write.precondition {
            request.set_header(name, value)?;
        }
        let mut pauses = IN_USE_PAUSES.into_iter();
        loop {
            match self.send(&request).await {
                Err(error) if write.is(Method::DELETE) && error::is_absent(&error) => {
                    return Ok(None);
                }
                Err(error) if write.is(Method::DELETE) && error::is_in_use(&error) => {
                    match pauses.next() {
                        Some(pause) => task.context.sleep(pause).await?,
                        None => return Err(error.hint("detach or delete what uses it first")),
                    }
                }
                sent => return sent.map(Some),
            }
        }
    }
}

/// ARM signs poll URLs, and this one may reach the report.
fn hide_signature(url: &Url, task: &Task) {
    for pair in url.query().unwrap_or_default().split('&') {
        if let Some(("c" | "s" | "h" | "sig", value)) = pair.split_once('=')
            && value.len() >= 8
        {
            task.context.secrets.add(value);
        }
    }
}
