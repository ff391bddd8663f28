//! The library's face: load, plan, apply.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::context::Settings;
use crate::engine::{self, Forbid, Journal, Responses, Run, SavedPlan};
use crate::load::{self, Node};
use crate::session::Session;
use crate::{Error, Report};

/// Documents that have been read, with their variables yet to be filled in.
#[derive(Debug, Clone)]
pub struct Definitions(Vec<Node>);

/// What the command line's flags set. Credentials and endpoints come from the process's environment.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    settings: Settings,
    variables: Vec<(String, Value)>,
    sandbox: Option<PathBuf>,
    forbidden: Vec<Forbid>,
    saved_plan: Option<PathBuf>,
    undo: Option<PathBuf>,
    prune: bool,
}

/// What applying would do. Making one changes nothing.
#[must_use]
pub struct Plan {
    session: Session,
    run: Run,
}

impl Definitions {
    /// Reads files and folders, as `-f` does.
    pub fn load(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let paths: Vec<PathBuf> = paths
            .into_iter()
            .map(|path| path.as_ref().to_owned())
            .collect();
        Self::native(load::read_documents(&paths)?)
    }

    /// Reads YAML or JSON text.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::native(load::parse_documents(text, "text")?)
    }

    /// Tasks have no plan as a whole: each is planned only once the one before it has run.
    fn native(documents: Vec<Node>) -> Result<Self, Error> {
        if crate::ansible::holds_tasks(&documents) {
            let error = Error::input("the library does not run Ansible task files");
            return Err(error.hint("convert the tasks with `cloudbare render`"));
        }
        Ok(Self(documents))
    }

    /// Validates the documents, reads the cloud and plans, as `check` does. Needs a Tokio runtime.
    ///
    /// A mistake in the documents is an `Err`. What fails for one resource is in the plan's report.
    pub async fn plan(&self, options: &Options) -> Result<Plan, Error> {
        let session = Session::start(
            options.settings.clone(),
            options.sandbox.clone(),
            Arc::new(|_| {}),
        )
        .await?;
        let variables = session.variables(options.variables.clone());
        let reviewed = engine::Options {
            check: true,
            forbidden: options.forbidden.clone(),
            prune: options.prune,
            reviewed: (options
                .saved_plan
                .as_deref()
                .map(SavedPlan::load)
                .transpose()?)
            .map(Arc::new),
            undo: (options.undo.as_deref().map(Journal::new).transpose()?).map(Arc::new),
            ..engine::Options::default()
        };
        match session
            .engine
            .prepare(self.0.clone(), variables, reviewed)
            .await
        {
            Ok(mut run) => {
                run.plan().await;
                Ok(Plan { session, run })
            }
            Err(error) => Err(error.masked(&session.engine.context.secrets)),
        }
    }
}

impl Options {
    /// Sets a variable, as `--var` does.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// The Azure subscription of documents that name none.
    pub fn subscription(mut self, id: impl Into<String>) -> Self {
        self.settings.subscription = Some(id.into());
        self
    }

    /// The Google Cloud project of documents that name none.
    pub fn project(mut self, id: impl Into<String>) -> Self {
        self.settings.project = Some(id.into());
        self
    }

    /// The AWS region of documents that name none.
    pub fn region(mut self, name: impl Into<String>) -> Self {
        self.settings.region = Some(name.into());
        self
    }

    /// The AWS profile of documents that name none.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.settings.profile = Some(name.into());
        self
    }

    /// Leaves secrets unmasked in reports.
    pub fn show_secrets(mut self) -> Self {
        self.settings.show_secrets = true;
        self
    }

    /// Refuses a plan that holds such a change, as `--forbid` does. Repeats.
    pub fn forbid(mut self, change: Forbid) -> Self {
        self.forbidden.push(change);
        self
    }

    /// Refuses whatever the plan that [`Plan::save`] wrote to `file` does not cover, as `apply --plan` does.
    pub fn saved_plan(mut self, file: impl Into<PathBuf>) -> Self {
        self.saved_plan = Some(file.into());
        self
    }

    /// Has [`Plan::apply`] write the definitions that take it back to the new `file`, as `apply --undo` does.
    pub fn undo(mut self, file: impl Into<PathBuf>) -> Self {
        self.undo = Some(file.into());
        self
    }

    /// Has [`Plan::apply`] delete the stack's own resources whose documents have left, as `apply --prune` does.
    pub fn prune(mut self) -> Self {
        self.prune = true;
        self
    }

    /// Works against the built-in stand-in for the clouds, with its resources kept in `folder`.
    pub fn sandbox(mut self, folder: impl Into<PathBuf>) -> Self {
        self.sandbox = Some(folder.into());
        self
    }
}

impl Plan {
    /// What would change.
    pub fn report(&self) -> Report {
        self.run.report(Responses::Masked)
    }

    /// Writes the plan to `file` without its secrets, as `check --out` does. One whose report has failed is an `Err`.
    pub async fn save(&self, file: impl AsRef<Path>) -> Result<(), Error> {
        let saved = self.run.to_saved().await;
        let secrets = &self.session.engine.context.secrets;
        saved
            .map_err(|error| error.masked(secrets))?
            .save(file.as_ref())
    }

    /// Makes the cloud match, and reads it back. If the plan holds a mistake or a refusal, nothing is written.
    ///
    /// Each resource is read again first. One that by then needs a change which the plan did not show fails unwritten.
    pub async fn apply(mut self) -> Report {
        self.run.apply().await;
        self.report()
    }
}
