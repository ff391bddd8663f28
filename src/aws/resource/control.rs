//! The calls of the Cloud Control API.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::{Value, json};
use uuid::Uuid;

use super::registry::no_such_type;
use super::unreadable::advice;
use crate::aws::api::{Api, only_reads};
use crate::aws::client::JSON_1_0;
use crate::aws::{Client, typed};
use crate::context::{self, Poller, Task, Waiting};
use crate::error::{Error, Result};
use crate::http::{all_pages, json, unexpected_answer};
pub(super) use crate::matching::Found;

pub(super) const RUNNING: [&str; 3] = ["PENDING", "IN_PROGRESS", "CANCEL_IN_PROGRESS"];
/// `RetryAfter` is a time by AWS's clock, which a wrong clock here could put days ahead.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// One resource type in one region.
#[derive(Clone, Copy)]
pub(super) struct Control<'a> {
    pub client: Client<'a>,
    pub type_name: &'a str,
}

/// A `ProgressEvent`.
#[derive(Debug, Clone)]
pub(super) struct Progress(Value);

impl Progress {
    fn text(&self, field: &str) -> Option<&str> {
        json::text(&self.0, field)
    }

    fn time(&self, field: &str) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH
            .checked_add(Duration::try_from_secs_f64(self.0.get(field)?.as_f64()?).ok()?)
    }

    pub fn operation(&self) -> &str {
        self.text("Operation").unwrap_or_default()
    }

    pub fn status(&self) -> &str {
        self.text("OperationStatus").unwrap_or_default()
    }

    pub fn is_running(&self) -> bool {
        RUNNING.contains(&self.status())
    }

    pub fn token(&self) -> &str {
        self.text("RequestToken").unwrap_or_default()
    }

    /// The identifier may be missing until the request has ended.
    pub fn identifier(&self) -> Option<&str> {
        self.text("Identifier")
    }

    pub fn began(&self) -> Option<SystemTime> {
        self.time("EventTime")
    }

    /// A failure arrives as HTTP 200.
    pub fn failure(&self) -> Option<Error> {
        if self.status() == "SUCCESS" {
            return None;
        }
        let operation = self.operation().to_lowercase();
        let ended = format!("the {operation} ended as {}", self.status());
        let code = self.text("ErrorCode").unwrap_or(self.status());
        let error = Error::failed(self.text("StatusMessage").unwrap_or(&ended)).with_code(code);
        Some(error.with_request_id(self.text("RequestToken")))
    }
}

impl Control<'_> {
    /// A read, or a call with a `ClientToken`, is repeated when its fate is unknown.
    async fn call(&self, action: &str, input: &Value) -> Result<Value> {
        let repeatable = only_reads(action) || input.get("ClientToken").is_some();
        let answer = (self.client).json(Api::CLOUD_CONTROL, JSON_1_0, action, input, repeatable);
        answer.await.map_err(|error| match advice(self.type_name) {
            Some(advice) if error.code() == "UnsupportedActionException" => error.hint(advice),
            _ => no_such_type(error),
        })
    }

    async fn pages(&self, action: &str, input: &Value, list: &str) -> Result<Vec<Value>> {
        let fetch = |token: Option<String>| async move {
            let mut input = input.clone();
            if let Some(token) = token {
                input["NextToken"] = token.into();
            }
            let page = self.call(action, &input).await?;
            // Any other answer must fail. Read as an empty list, it would lead to a duplicate resource.
            let is_page = page[list].is_array()
                || page.is_object()
                    && (page["TypeName"] == self.type_name || input.get("TypeName").is_none());
            if !is_page {
                return Err(incomplete(action));
            }
            let entries = page[list].as_array().cloned().unwrap_or_default();
            Ok((entries, page["NextToken"].as_str().map(str::to_owned)))
        };
        all_pages(format!("the pages of {action} do not end"), fetch).await
    }

    pub async fn get(&self, identifier: &str) -> Result<Option<Found>> {
        let input = json!({"TypeName": self.type_name, "Identifier": identifier});
        match self.call("GetResource", &input).await {
            Ok(answer) => match found(&answer["ResourceDescription"], "GetResource")? {
                // A resource has at least its identifier. Merged onto nothing, a list would lose its live items.
                found if found.properties == json!({}) => Err(incomplete("GetResource")),
                found => Ok(Some(found)),
            },
            Err(error) if is_not_found(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Every resource under `parents`, with only some of its properties.
    pub async fn list(&self, parents: Option<&Value>) -> Result<Vec<Found>> {
        let mut input = json!({"TypeName": self.type_name});
        if let Some(parents) = parents {
            input["ResourceModel"] = parents.to_string().into();
        }
        let action = "ListResources";
        match self.pages(action, &input, "ResourceDescriptions").await {
            Ok(entries) => entries.iter().map(|entry| found(entry, action)).collect(),
            Err(error) if parents.is_some() && is_not_found(&error) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// The last week's requests about this type, by anyone in the account.
    pub async fn requests(&self, operations: &[&str], statuses: &[&str]) -> Result<Vec<Progress>> {
        let filter = json!({"Operations": operations, "OperationStatuses": statuses});
        let input = json!({"ResourceRequestStatusFilter": filter, "MaxResults": 100});
        let list = "ResourceRequestStatusSummaries";
        let mut all = self.pages("ListResourceRequests", &input, list).await?;
        all.retain(|request| request["TypeName"] == self.type_name);
        Ok(all.into_iter().map(Progress).collect())
    }

    /// Starts a create, update or delete. Its retries share a client token, so it happens once.
    pub async fn start(&self, action: &str, fields: Value) -> Result<Progress> {
        // A token made from the definition would replay an old answer after create, delete, create.
        let token = Uuid::new_v4().to_string();
        let common = json!({"TypeName": self.type_name, "ClientToken": token});
        let input = typed::extended(common, fields);
        progress(self.call(action, &input).await?, action)
    }

    /// Waits for a request to end. A failed one is no error here: see [`Progress::failure`].
    pub async fn wait(&self, request: Progress, task: &Task) -> Result<Progress> {
        let token = request.token().to_owned();
        let ended = task
            .follow(&token, self.state_of(request), &mut (*self, token.as_str()))
            .await?;
        Ok(Progress(ended))
    }

    fn state_of(&self, request: Progress) -> context::Progress {
        if !request.is_running() {
            return context::Progress::Done(request.0);
        }
        let operation = request.operation().to_lowercase();
        let state = format!("{} ({operation} of {})", request.status(), self.type_name);
        let pause = request
            .time("RetryAfter")
            .and_then(|time| time.duration_since(SystemTime::now()).ok());
        context::Progress::Pending(state, pause.map(|pause| pause.min(MAX_RETRY_AFTER)))
    }
}

/// Polls the request that has this token.
#[async_trait]
impl Poller for (Control<'_>, &str) {
    async fn poll(&mut self, _: &Waiting<'_>) -> Result<context::Progress> {
        let ((control, token), action) = (*self, "GetResourceRequestStatus");
        let answer = control
            .call(action, &json!({"RequestToken": token}))
            .await?;
        Ok(control.state_of(progress(answer, action)?))
    }
}

pub(super) fn is_not_found(error: &Error) -> bool {
    // A gateway's own 404 may use the shorter codes too, but it has no request id of AWS's.
    let is_from_aws = error.status() != Some(404) || error.0.request_id.is_some();
    match error.code() {
        "ResourceNotFoundException" => true,
        "ResourceNotFound" | "NotFound" => is_from_aws,
        _ => false,
    }
}

fn incomplete(action: &str) -> Error {
    unexpected_answer(format!("the answer to {action} is incomplete"))
}

fn found(description: &Value, action: &str) -> Result<Found> {
    let text = |field| description.get(field).and_then(Value::as_str);
    let properties = serde_json::from_str(text("Properties").unwrap_or("{}")).ok();
    match (text("Identifier"), properties) {
        (Some(identifier), Some(properties @ Value::Object(_))) => Ok(Found {
            identifier: identifier.to_owned(),
            properties,
        }),
        _ => Err(incomplete(action)),
    }
}

fn progress(answer: Value, action: &str) -> Result<Progress> {
    let event = Progress(answer.get("ProgressEvent").cloned().unwrap_or_default());
    if event.status().is_empty() || event.is_running() && event.token().is_empty() {
        return Err(incomplete(action));
    }
    Ok(event)
}
