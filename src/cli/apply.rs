//! `apply`, `check` and `delete`: one plan, carried out or not.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;

use super::arguments::{ApplyArguments, CheckArguments, DeleteArguments, PlanArguments};
use super::{Exit, Input, Invocation};
use crate::ansible::Playbook;
use crate::context::Polling;
use crate::engine::{Address, Journal, Mode, Options, Responses, Run, SavedPlan};
use crate::error::{Error, Place, Result};
use crate::load::{self, Node};
use crate::report::Report;

pub(super) async fn apply(arguments: ApplyArguments, invocation: &Invocation) -> Result<Exit> {
    let ApplyArguments {
        plan, saved, undo, ..
    } = &arguments;
    refuse_among_definitions(undo.as_deref(), plan)?;
    let options = Options {
        forbidden: arguments.guards.forbid.clone(),
        reviewed: (saved.as_deref().map(SavedPlan::load).transpose()?).map(Arc::new),
        undo: (undo.as_deref().map(Journal::new).transpose()?).map(Arc::new),
        prune: arguments.prune,
        unmanaged: arguments.unmanaged,
        ..options(plan, Mode::Apply, arguments.check, invocation)
    };
    let input = invocation.read(&plan.files)?;
    refuse_for_tasks(&input, [("--plan", saved), ("--undo", undo)])?;
    if arguments.check {
        return review(input, options, None, invocation).await;
    }
    let mut run = match input {
        Input::Tasks(playbook) => return play(&playbook, options, invocation).await,
        input => preview(input, options, invocation).await?,
    };
    run.lock(false).await;
    show_before_applying(&run);
    run.apply().await;
    conclude(&run, invocation)
}

pub(super) async fn check(arguments: CheckArguments, invocation: &Invocation) -> Result<Exit> {
    let CheckArguments { plan, out, .. } = &arguments;
    refuse_among_definitions(out.as_deref(), plan)?;
    let options = Options {
        forbidden: arguments.guards.forbid.clone(),
        unmanaged: arguments.unmanaged,
        ..options(plan, Mode::Apply, true, invocation)
    };
    // An older plan must not pass for that of a check which fails.
    if let Some(path) = out
        .as_deref()
        .filter(|path| path.is_file() && SavedPlan::load(path).is_ok())
    {
        let _ = std::fs::remove_file(path);
    }
    let input = invocation.read(&plan.files)?;
    refuse_for_tasks(&input, [("--out", out)])?;
    review(input, options, out.as_deref(), invocation).await
}

async fn review(
    input: Input,
    options: Options,
    out: Option<&Path>,
    invocation: &Invocation,
) -> Result<Exit> {
    let unmanaged = options.unmanaged;
    let mut run = match input {
        // To tell what no file declares, all that they declare must be seen at once.
        Input::Tasks(playbook) if !unmanaged => return play(&playbook, options, invocation).await,
        input => preview(input, options, invocation).await?,
    };
    if unmanaged {
        run.find_unmanaged().await?;
    }
    run.show();
    let report = run.report(invocation.responses());
    match out {
        Some(_) if report.failed => invocation
            .output
            .status("No plan is saved, since the check failed."),
        Some(path) => run.to_saved().await?.save(path)?,
        None => {}
    }
    present(&report, invocation)
}

fn refuse_for_tasks<const N: usize>(
    input: &Input,
    flags: [(&str, &Option<PathBuf>); N],
) -> Result<()> {
    match (input, flags.iter().find(|(_, value)| value.is_some())) {
        (Input::Tasks(_), Some((flag, _))) => {
            let message = format!(
                "{flag} needs a plan of the whole run, and Ansible tasks are planned one at a time"
            );
            Err(Error::input(message).hint("convert the tasks with `cloudbare render`"))
        }
        _ => Ok(()),
    }
}

fn refuse_among_definitions(file: Option<&Path>, plan: &PlanArguments) -> Result<()> {
    let inputs = [&plan.files.files[..], &plan.files.vars].concat();
    match file.filter(|file| load::would_read(&inputs, file)) {
        Some(file) => Err(Error::input("this lies among the files that the run reads")
            .at(&Place::whole(&file.display().to_string()))
            .hint("write it somewhere else")),
        None => Ok(()),
    }
}

/// Diffs that will not be applied would only hide the ones that are to blame.
fn show_before_applying(run: &Run) {
    match run.is_refused() {
        true => run.show_refused(),
        false => run.show(),
    }
}

pub(super) async fn delete(arguments: DeleteArguments, invocation: &Invocation) -> Result<Exit> {
    let asks = !arguments.yes && !arguments.check;
    if asks && !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Err(Error::input("there is no terminal to ask on")
            .hint("pass --yes to delete, or --check to see what would go"));
    }
    let mut options = options(&arguments.plan, Mode::Delete, arguments.check, invocation);
    options.rendered = !arguments.addresses.is_empty();
    let input = match options.rendered {
        true => addressed(&arguments, invocation).await?,
        false => invocation.read(&arguments.plan.files)?,
    };
    let mut run = preview(input, options, invocation).await?;
    if arguments.check {
        run.show();
        return conclude(&run, invocation);
    }
    show_before_applying(&run);
    if asks && run.has_work() && !run.is_refused() && !confirmed(&run, invocation).await {
        return Err(Error::input(
            "nothing was deleted, as the answer was not `yes`",
        ));
    }
    run.apply().await;
    conclude(&run, invocation)
}

/// A document for each address, so that its delete has the same diff, order and guards as any other.
async fn addressed(arguments: &DeleteArguments, invocation: &Invocation) -> Result<Input> {
    let (engine, mut documents) = (&invocation.session.engine, Vec::new());
    for text in IndexSet::<&str>::from_iter(arguments.addresses.iter().map(|it| it.trim())) {
        let address = Address {
            text: text.to_owned(),
            api_version: arguments.api_version.clone(),
        };
        let (cloud, task) = (
            engine.cloud_of(&address).await?,
            engine.task(Polling::default()),
        );
        let document = cloud.document(&address, &task).await?;
        documents.push(Node::from_json(document, &Place::whole("the command line")));
    }
    Ok(Input::Documents(
        documents,
        invocation.session.variables([]),
    ))
}

fn options(arguments: &PlanArguments, mode: Mode, check: bool, invocation: &Invocation) -> Options {
    invocation.view.set_brief(arguments.summary);
    Options {
        force_update: arguments.force_update,
        cascade: arguments.cascade,
        lock_timeout: Duration::from_secs(arguments.lock_timeout.into()),
        ..invocation.options(&arguments.files, mode, check)
    }
}

async fn play(playbook: &Playbook, options: Options, invocation: &Invocation) -> Result<Exit> {
    invocation.watch_for_interrupts();
    let report = playbook.run(options, invocation.responses()).await?;
    present(&report, invocation)
}

async fn preview(input: Input, options: Options, invocation: &Invocation) -> Result<Run> {
    let mut run = invocation.prepare(input, options).await?;
    invocation.watch_for_interrupts();
    run.plan().await;
    Ok(run)
}

async fn confirmed(run: &Run, invocation: &Invocation) -> bool {
    let output = &invocation.output;
    let resources = run.report(Responses::AskedFor).resources;
    if output.wants_data() || !io::stdout().is_terminal() {
        resources
            .iter()
            .for_each(|resource| output.status_painted(&invocation.view.planned(resource)));
    }
    let count = resources.iter().filter(|resource| resource.changed).count();
    output.status_painted(&format!(
        "Delete {count} resource{}? Type yes: ",
        if count == 1 { "" } else { "s" }
    ));
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next());
    let answer = invocation.context().unless_interrupted(answer).await;
    matches!(answer, Ok(Ok(Some(Ok(line)))) if ["yes", "y"].contains(&line.trim().to_lowercase().as_str()))
}

fn conclude(run: &Run, invocation: &Invocation) -> Result<Exit> {
    present(&run.report(invocation.responses()), invocation)
}

fn present(report: &Report, invocation: &Invocation) -> Result<Exit> {
    invocation.view.conclude(report)?;
    Ok(match (report.failed, report.changed && !report.applied) {
        (true, _) => Exit::Trouble,
        (false, true) => Exit::Differs,
        (false, false) => Exit::Same,
    })
}

impl Invocation {
    pub(super) fn responses(&self) -> Responses {
        match (self.output.has_query(), self.output.wants_data()) {
            (true, _) => Responses::Revealed,
            (false, true) if self.output.wants_markdown() => Responses::Omitted,
            (false, true) => Responses::Masked,
            (false, false) => Responses::AskedFor,
        }
    }
}
