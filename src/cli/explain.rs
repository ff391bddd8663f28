//! `explain`.

use anstyle::{AnsiColor, Style};

use super::arguments::ExplainArguments;
use super::output::paint;
use super::{Exit, Invocation};
use crate::engine::{Mode, Question, Verdict};
use crate::error::Result;

pub(super) async fn run(arguments: ExplainArguments, invocation: &Invocation) -> Result<Exit> {
    let ExplainArguments {
        files,
        service,
        from,
        to,
        live,
    } = arguments;
    let question = Question {
        service,
        inbound: from.is_some(),
        peer: from.or(to).unwrap_or_default(),
    };
    let run = invocation
        .prepare(
            invocation.read(&files)?,
            invocation.options(&files, Mode::Apply, true),
        )
        .await?;
    let answers = run.explain(&question, live).await?;
    if invocation.output.wants_data() {
        invocation.output.data(&answers)?;
    } else {
        for answer in &answers {
            let (colour, word) = match answer.verdict {
                Verdict::Allowed => (AnsiColor::Green, "allowed"),
                Verdict::Denied => (AnsiColor::Red, "denied"),
                Verdict::Partly => (AnsiColor::Yellow, "partly allowed"),
                Verdict::Undecided => (AnsiColor::Yellow, "undecided"),
            };
            let reasons: String = answer
                .reasons
                .iter()
                .map(|reason| format!("  {reason}\n"))
                .collect();
            let rest = paint(Style::new(), &format!(": {}\n{reasons}", answer.address));
            invocation
                .output
                .write_painted(&(paint(colour.on_default().bold(), word) + &rest));
        }
    }
    Ok(
        if answers
            .iter()
            .all(|answer| answer.verdict == Verdict::Allowed)
        {
            Exit::Same
        } else {
            Exit::Differs
        },
    )
}
