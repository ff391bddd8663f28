//! Sends a create, update or delete, waits for it, and classifies its failure.

use serde_json::{Value, json};

use super::control::{Control, Progress, RUNNING, is_not_found};
use crate::aws::typed::done;
use crate::context::Task;
use crate::engine::Done;
use crate::error::{Cause, Error, Result};

/// Those of botocore's `HandlerErrorCode`s that may not happen again.
const TRANSIENT: [&str; 5] = [
    "Throttling",
    "ServiceInternalError",
    "ServiceTimeout",
    "NetworkFailure",
    "ResourceConflict",
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Operation {
    /// `unique` says that AWS itself refuses a second one.
    Create {
        state: Value,
        unique: bool,
    },
    Update {
        identifier: String,
        patch: Vec<Value>,
        /// If AWS refuses to change the resource in place, there is another plan to make.
        has_fallback: bool,
    },
    Delete {
        identifier: String,
    },
}

pub(super) fn is_not_updatable(error: &Error) -> bool {
    matches!(error.code(), "NotUpdatable" | "NotUpdatableException")
}

/// IAM takes some seconds to show a new role to other services. Each says so in its own words, under a general code.
fn awaits_iam(error: &Error) -> bool {
    let message = error.message().to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    says(&["role"])
        && says(&[
            "be assumed",
            "to assume",
            "not assume",
            "perform: sts:assumerole",
        ])
        || says(&[
            "invalid principal",
            "execution role does not have permissions",
        ])
}

impl Operation {
    fn identifier(&self) -> Option<&str> {
        match self {
            Self::Create { .. } => None,
            Self::Update { identifier, .. } | Self::Delete { identifier } => Some(identifier),
        }
    }

    async fn start(&self, control: Control<'_>) -> Result<Progress> {
        let (action, input) = match self {
            Self::Create { state, .. } => {
                ("CreateResource", json!({"DesiredState": state.to_string()}))
            }
            Self::Update {
                identifier, patch, ..
            } => (
                "UpdateResource",
                json!({"Identifier": identifier, "PatchDocument": json!(patch).to_string()}),
            ),
            Self::Delete { identifier } => ("DeleteResource", json!({"Identifier": identifier})),
        };
        control.start(action, input).await
    }

    /// The answer is the resource's identifier.
    pub(super) async fn run(&self, control: Control<'_>, task: &Task) -> Result<Done> {
        let started = match self.start(control).await {
            Ok(started) => started,
            Err(error) if error.code() == "ConcurrentOperationException" => {
                self.wait_for_others(control, task).await?;
                return Err(error.because(Cause::Stale));
            }
            Err(error) => return self.classify(error, None),
        };
        if task.polling.force_async && started.is_running() {
            return Ok(Done {
                answer: started.identifier().into(),
                async_url: Some(started.token().to_owned()),
            });
        }
        let ended = control.wait(started.clone(), task).await?;
        let identifier = ended
            .identifier()
            .or(started.identifier())
            .or(self.identifier());
        match ended.failure() {
            Some(error) => self.classify(error, identifier),
            None => Ok(done(identifier)),
        }
    }

    /// A run that died may have left a request running on the resource.
    async fn wait_for_others(&self, control: Control<'_>, task: &Task) -> Result<()> {
        for request in control
            .requests(&["CREATE", "UPDATE", "DELETE"], &RUNNING)
            .await?
        {
            if self.identifier().is_none() || request.identifier() == self.identifier() {
                control.wait(request, task).await?;
            }
        }
        Ok(())
    }

    fn classify(&self, error: Error, identifier: Option<&str>) -> Result<Done> {
        let transient = TRANSIENT.contains(&error.code()) || awaits_iam(&error);
        let exists = matches!(error.code(), "AlreadyExists" | "AlreadyExistsException");
        Err(match self {
            Self::Delete { .. } if is_not_found(&error) => return Ok(Done::default()),
            Self::Update { .. } if is_not_found(&error) => error.because(Cause::Stale),
            Self::Update { has_fallback: true, .. } if is_not_updatable(&error) => error.because(Cause::Stale),
            Self::Update { .. } if is_not_updatable(&error) => error.hint("add `replace: true` to delete the resource and create it again"),
            Self::Create { .. } if exists => error.because(Cause::Stale).hint("the name is taken, perhaps in another account or region"),
            // A handler that failed half-way may have made something that `match` does not find yet.
            Self::Create { unique: false, .. } => match identifier {
                Some(identifier) => error.hint(format!("AWS may have left {identifier} behind: if it exists, delete it or name it with `identifier`")),
                None if error.code() == "Throttling" || awaits_iam(&error) => error.because(Cause::Stale),
                None => error,
            },
            _ if transient => error.because(Cause::Stale),
            _ => error,
        })
    }
}
