//! Sends one write and follows its long-running operation to the end.

#[cfg(test)]
mod conformance;

use std::time::Duration;

use http::Method;
use serde_json::Value;
use url::Url;

use super::client::{Azure, Found, follow, get};
use super::{error, state};
use crate::context::Task;
use crate::engine::Done;
use crate::error::{Cause, Error, Result};
use crate::http::{Request, Response};

/// A reference lingers for a moment after its owner is deleted.
const IN_USE_PAUSES: [Duration; 3] = [
    Duration::from_millis(500),
    Duration::from_secs(1),
    Duration::from_secs(2),
];
/// For how long a resource may answer 404 after a create that gave nothing else to poll.
const TIME_TO_APPEAR: Duration = Duration::from_secs(60);
/// How many polls in a row may fail, each after its own retries. That says nothing about the operation.
const OUTAGES_BORNE: u32 = 3;

/// One write, as data.
#[derive(Clone)]
pub struct Write {
    request: Request,
    /// A header that makes it conditional.
    guard: Option<(&'static str, String)>,
}

impl Write {
    /// Holds only while the resource is still as `live` shows it, where the provider honours that.
    pub fn put(url: Url, body: Value, live: Option<&Value>) -> Write {
        let guard = match live {
            Some(live) => live["etag"]
                .as_str()
                .filter(|etag| !etag.is_empty())
                .map(|etag| ("if-match", etag.to_owned())),
            None => Some(("if-none-match", "*".to_owned())),
        };
        Write {
            request: Request::new(Method::PUT, url).json(&body),
            guard,
        }
    }

    pub fn delete(url: Url) -> Write {
        Write {
            request: Request::new(Method::DELETE, url),
            guard: None,
        }
    }

    /// An action. Unless it `only_fetches`, it is never repeated once it may have run.
    pub fn post(url: Url, body: Option<&Value>, only_fetches: bool) -> Write {
        let request = Request::new(Method::POST, url).repeatable(only_fetches);
        let request = body.into_iter().fold(request, Request::json);
        Write {
            request,
            guard: None,
        }
        .confidential(true)
    }

    /// Falls back on an etag that came only as a header.
    pub(super) fn or_if_match(mut self, etag: Option<&str>) -> Write {
        self.guard = self
            .guard
            .or(etag.map(|etag| ("if-match", etag.to_owned())));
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
        Request {
            confidential: self.request.confidential,
            ..get(url)
        }
    }
}

/// What to ask until the operation ends.
enum Watch {
    /// A status document; an action's result may then be at a second URL.
    Status { url: Url, result: Option<Url> },
    /// A URL that answers 202 until it gives the result.
    Location(Url),
    /// The resource's own `provisioningState`, or its disappearance.
    Resource(Url),
}

enum Progress {
    Pending {
        state: String,
        retry_after: Option<Duration>,
    },
    Done(Value),
}

impl Watch {
    /// The status URL comes first, as only it tells why an operation failed. A `Location` on anything
    /// but 202 is just the new resource's id.
    fn choose(write: &Write, response: &Response, body: &Value) -> Result<Option<Watch>> {
        let resource = &write.request.url;
        let link = |name| {
            response
                .header(name)
                .map(|link| follow(resource, link))
                .transpose()
        };
        if let Some(url) = link("azure-asyncoperation")? {
            let result = if write.is(Method::POST) {
                link("location")?
            } else {
                None
            };
            return Ok(Some(Watch::Status { url, result }));
        }
        if response.status == 202 {
            return match link("location")? {
                Some(url) => Ok(Some(Watch::Location(url))),
                None if write.is(Method::POST) => Err(Error::failed(
                    "Azure accepted the action but gave no URL at which to learn how it ends",
                )),
                None => Ok(Some(Watch::Resource(resource.clone()))),
            };
        }
        let running = write.is(Method::PUT) && !judge(state::provisioning(body), body, response)?;
        Ok(running.then(|| Watch::Resource(resource.clone())))
    }

    fn url(&self) -> &Url {
        let (Watch::Status { url, .. } | Watch::Location(url) | Watch::Resource(url)) = self;
        url
    }

    fn progress(&mut self, write: &Write, response: &Response) -> Result<Progress> {
        let pending = |state: &str| Progress::Pending {
            state: state.to_owned(),
            retry_after: response.retry_after(),
        };
        if let (Watch::Location(url), 202) = (&mut *self, response.status) {
            if let Some(next) = response.header("location") {
                *url = follow(url, next)?;
            }
            return Ok(pending("running"));
        }
        let body = response
            .json()
            .map_err(|error| error.because(Cause::Failed))?;
        let provisioning = state::provisioning(&body);
        let (state, ended) = match self {
            Watch::Status { .. } => match body["status"].as_str() {
                Some(status) => (status, judge(Some(status), &body, response)?),
                None if response.status == 202 => ("running", false),
                None => {
                    return Err(Error::failed(
                        "the operation's status document has no status",
                    ));
                }
            },
            Watch::Location(_) => {
                let status = body["status"]
                    .as_str()
                    .filter(|_| body["error"].is_object());
                judge(provisioning.or(status), &body, response)?;
                ("", true)
            }
            Watch::Resource(_) => {
                let ended = judge(provisioning, &body, response)?;
                (
                    provisioning.unwrap_or("there"),
                    ended && response.status != 202 && !write.is(Method::DELETE),
                )
            }
        };
        Ok(if ended {
            Progress::Done(body.clone())
        } else {
            pending(state)
        })
    }
}

/// Whether `state` is a good end, as no state at all is. A bad end is an error.
fn judge(state: Option<&str>, document: &Value, response: &Response) -> Result<bool> {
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
        let Some(response) = self.start(write, task).await? else {
            return Ok(Done::default());
        };
        let body = match response.json() {
            Err(_) if write.is(Method::POST) && !is_json(&response) => response.text().into(),
            body => body?,
        };
        let Some(mut watch) = Watch::choose(write, &response, &body)? else {
            return Ok(Done {
                answer: body,
                async_url: None,
            });
        };
        let async_url = watch.url().to_string();
        hide_signature(watch.url(), task);
        if task.polling.force_async {
            return Ok(Done {
                answer: body,
                async_url: Some(async_url),
            });
        }

        let mut waiting = task.waiting(Some(&async_url));
        let state = state::provisioning(&body)
            .filter(|state| !state::has_succeeded(state))
            .unwrap_or("running");
        let mut progress = Progress::Pending {
            state: state.to_owned(),
            retry_after: response.retry_after(),
        };
        let mut outages = 0;
        let answer = loop {
            match progress {
                Progress::Done(answer) => break answer,
                Progress::Pending { state, retry_after } => {
                    waiting.pause(&state, retry_after).await?
                }
            }
            let polled = self.send(&write.poll(watch.url())).await;
            outages = if polled.is_ok() { 0 } else { outages + 1 };
            progress = match polled {
                Ok(response) => watch.progress(write, &response)?,
                Err(error)
                    if matches!(error.status(), Some(429 | 500..)) && outages <= OUTAGES_BORNE =>
                {
                    Progress::Pending {
                        state: "unreadable".into(),
                        retry_after: None,
                    }
                }
                Err(error) => match self
                    .after_refused_poll(write, &watch, &error, waiting.elapsed())
                    .await
                {
                    Some(progress) => progress,
                    // A `Location` answers for the operation itself.
                    None if matches!(watch, Watch::Location(_)) && error.0.body.is_some() => {
                        return Err(error);
                    }
                    None => return Err(waiting.left_running(unwatchable(error))),
                },
            };
        };
        let answer = match watch {
            Watch::Status {
                result: Some(url), ..
            } => self.result(write, &url).await?.unwrap_or(answer),
            _ => answer,
        };
        Ok(Done {
            answer,
            async_url: None,
        })
    }

    /// `None` when there was nothing to delete.
    async fn start(&self, write: &Write, task: &Task) -> Result<Option<Response>> {
        let mut request = write.request.clone();
        if let Some((name, value)) = &write.guard {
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

    /// What a 404 from the polled URL means, where it is no failure.
    async fn after_refused_poll(
        &self,
        write: &Write,
        watch: &Watch,
        error: &Error,
        waited: Duration,
    ) -> Option<Progress> {
        let pending = |state: &str| Progress::Pending {
            state: state.to_owned(),
            retry_after: None,
        };
        if error.status() != Some(404) {
            return None;
        }
        if !write.is(Method::DELETE) {
            let may_appear = matches!(watch, Watch::Resource(_))
                && error::is_absent(error)
                && waited < TIME_TO_APPEAR;
            return may_appear.then(|| pending("not found"));
        }
        // The poll URL can vanish with the resource, but only the resource can prove that.
        match self.find(&write.poll(&write.request.url)).await.ok()? {
            Found::Nothing(_) => Some(Progress::Done(Value::Null)),
            Found::Resource(live, _) => state::provisioning(&live)
                .filter(|state| state::is_surely_running(state))
                .map(pending),
        }
    }

    /// `None` if the URL holds nothing: only an API's specification says that the status document is the result.
    async fn result(&self, write: &Write, url: &Url) -> Result<Option<Value>> {
        match self.send(&write.poll(url)).await {
            Ok(response) => response.json().map(Some),
            Err(error) if matches!(error.status(), Some(400 | 404)) => Ok(None),
            Err(error) => {
                Err(error.during("the action succeeded, but its result could not be read"))
            }
        }
    }
}

fn is_json(response: &Response) -> bool {
    response
        .header("content-type")
        .is_none_or(|kind| kind.contains("json"))
}

fn unwatchable(error: Error) -> Error {
    let cause = if error.cause() == Cause::Interrupted {
        Cause::Interrupted
    } else {
        Cause::Failed
    };
    error
        .because(cause)
        .during("the write was accepted, but how it ended could not be read")
}

/// ARM signs poll URLs, and this one may reach the report.
fn hide_signature(url: &Url, task: &Task) {
    let pairs = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.split_once('='));
    for (_, value) in
        pairs.filter(|(name, value)| ["c", "s", "h", "sig"].contains(name) && value.len() >= 8)
    {
        task.context.secrets.add(value);
    }
}
