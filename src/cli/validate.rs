//! `validate`.

use super::arguments::FileArguments;
use super::{Exit, Input, Invocation};
use crate::engine::{Mode, Responses};
use crate::error::Result;

pub(super) async fn run(files: FileArguments, invocation: &Invocation) -> Result<Exit> {
    let report = match invocation.read(&files)? {
        Input::Tasks(playbook) => playbook.validate().await?,
        input => {
            let options = invocation.options(&files, Mode::Apply, true);
            let mut run = invocation.prepare(input, options).await?;
            run.review()?;
            run.report(Responses::AskedFor)
        }
    };
    invocation.view.problems(&report);
    if invocation.output.wants_data() {
        invocation.output.data(&report)?;
    } else if !report.failed {
        let count = report.resources.len();
        invocation.output.write(&format!(
            "Valid: {count} resource{}.\n",
            if count == 1 { "" } else { "s" }
        ));
    }
    Ok(if report.failed {
        Exit::Trouble
    } else {
        Exit::Same
    })
}
