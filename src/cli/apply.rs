//! `apply`, `check` and `delete`: one plan, carried out or not.

use std::io::{self, IsTerminal};

use super::arguments::{ApplyArguments, CheckArguments, DeleteArguments, PlanArguments};
use super::{Exit, Input, Invocation, view};
use crate::ansible::Playbook;
use crate::engine::{Mode, Options, Responses, Run};
use crate::error::{Error, Result};
use crate::report::Report;

pub(super) async fn apply(arguments: ApplyArguments, invocation: &Invocation) -> Result<Exit> {
    let ApplyArguments {
        plan,
        check: only_check,
        unmanaged,
    } = arguments;
    if only_check {
        return check(CheckArguments { plan, unmanaged }, invocation).await;
    }
    let options = options(&plan, Mode::Apply, false, invocation);
    let mut run = match invocation.read(&plan.files)? {
        Input::Tasks(playbook) => return play(&playbook, options, invocation).await,
        input => preview(input, options, invocation).await?,
    };
    if !run.is_refused() {
        run.show();
    }
    run.apply().await;
    conclude(&run, true, invocation)
}

pub(super) async fn check(arguments: CheckArguments, invocation: &Invocation) -> Result<Exit> {
    let options = options(&arguments.plan, Mode::Apply, true, invocation);
    let mut run = match invocation.read(&arguments.plan.files)? {
        // To tell what no file declares, all that they declare must be seen at once.
        Input::Tasks(playbook) if !arguments.unmanaged => {
            return play(&playbook, options, invocation).await;
        }
        input => preview(input, options, invocation).await?,
    };
    if arguments.unmanaged {
        run.find_unmanaged().await?;
    }
    run.show();
    conclude(&run, false, invocation)
}

pub(super) async fn delete(arguments: DeleteArguments, invocation: &Invocation) -> Result<Exit> {
    let asks = !arguments.yes && !arguments.check;
    if asks && !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Err(Error::input("there is no terminal to ask on")
            .hint("pass --yes to delete, or --check to see what would go"));
    }
    let options = options(&arguments.plan, Mode::Delete, arguments.check, invocation);
    let mut run = preview(invocation.read(&arguments.plan.files)?, options, invocation).await?;
    if arguments.check || !run.is_refused() {
        run.show();
    }
    if arguments.check {
        return conclude(&run, false, invocation);
    }
    if asks && run.has_work() && !run.is_refused() && !confirmed(&run, invocation).await {
        return Err(Error::input(
            "nothing was deleted, as the answer was not `yes`",
        ));
    }
    run.apply().await;
    conclude(&run, true, invocation)
}

fn options(arguments: &PlanArguments, mode: Mode, check: bool, invocation: &Invocation) -> Options {
    Options {
        force_update: arguments.force_update,
        cascade: arguments.cascade,
        ..invocation.options(&arguments.files, mode, check)
    }
}

async fn play(playbook: &Playbook, options: Options, invocation: &Invocation) -> Result<Exit> {
    invocation.watch_for_interrupts();
    let applied = !options.check;
    let report = playbook.run(options, invocation.responses()).await?;
    present(&report, applied, invocation)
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
            .for_each(|resource| output.status_painted(&view::planned(resource, false)));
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

fn conclude(run: &Run, applied: bool, invocation: &Invocation) -> Result<Exit> {
    present(&run.report(invocation.responses()), applied, invocation)
}

fn present(report: &Report, applied: bool, invocation: &Invocation) -> Result<Exit> {
    invocation.view.conclude(report, applied)?;
    Ok(match (report.failed, report.changed && !applied) {
        (true, _) => Exit::Trouble,
        (false, true) => Exit::Differs,
        (false, false) => Exit::Same,
    })
}

impl Invocation {
    pub(super) fn responses(&self) -> Responses {
        match (self.output.has_query(), self.output.wants_data()) {
            (true, _) => Responses::Revealed,
            (false, true) => Responses::Masked,
            (false, false) => Responses::AskedFor,
        }
    }
}
