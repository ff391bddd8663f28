//! `reach`, and what it shares with `exposure`.

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};

use super::arguments::{EstateArguments, FileArguments, ReachArguments};
use super::output::paint;
use super::{Exit, Invocation};
use crate::engine::{Mode, Prospect};
use crate::error::{Error, Result};
use crate::firewall::{Addresses, Words};
use crate::reach::{Answer, Question, Verdict};
use crate::survey::{self, Scope, Survey};

pub(super) async fn run(arguments: ReachArguments, invocation: &Invocation) -> Result<Exit> {
    let [from, to] = [arguments.from, arguments.to].map(|peer| Words(vec![peer]));
    let question = Question::new(&[arguments.service], &from, &to)?;
    let (survey, plan) = survey(arguments.estate, &question.destinations(), invocation).await?;
    let answer = question.ask(&survey.estate(&plan.unwrap_or_default()))?;
    let secrets = &invocation.context().secrets;
    match invocation.output.wants_data() {
        true => invocation
            .output
            .data(&secrets.mask_written(&data(&answer)))?,
        false => invocation
            .output
            .write_painted(&secrets.mask_text(&text(&question, &answer))),
    }
    Ok(match answer.verdict {
        Verdict::Allowed => Exit::Same,
        _ => Exit::Differs,
    })
}

/// Reads the clouds, and with `-f` plans the files.
pub(super) async fn survey(
    arguments: EstateArguments,
    destinations: &Addresses,
    invocation: &Invocation,
) -> Result<(Survey, Option<Vec<Prospect>>)> {
    let EstateArguments {
        scopes,
        files,
        var,
        vars,
        only,
    } = arguments;
    let mut scopes = BTreeSet::from_iter(Error::gather(
        scopes.iter().map(|text| text.parse::<Scope>()),
    )?);
    let mut plan = None;
    if !files.is_empty() {
        let files = FileArguments {
            files,
            var,
            vars,
            only,
        };
        let options = invocation.options(&files, Mode::Apply, false);
        let mut run = invocation
            .prepare(invocation.read(&files)?, options)
            .await?;
        let asserted = run.take_assertions();
        run.keep_outlook();
        run.plan().await;
        run.plan_errors()?;
        for leaver in run.leavers() {
            let warning = format!("{leaver} has left the stack's files, but is counted as staying");
            invocation.context().warn(&warning);
        }
        let prospects = plan.insert(run.prospects());
        if scopes.is_empty() {
            scopes = survey::scopes_of(prospects);
            scopes.extend(survey::expect::scopes(&asserted));
        }
    }
    if scopes.is_empty() {
        let common = &invocation.common;
        for (cloud, given) in [
            ("aws", &common.region),
            ("azure", &common.subscription),
            ("gcp", &common.project),
        ] {
            scopes.extend(
                given
                    .as_ref()
                    .map(|it| format!("{cloud}:{it}").parse::<Scope>())
                    .transpose()?,
            );
        }
    }
    if scopes.is_empty() {
        return Err(Error::input("nothing says what to read")
            .hint("pass --in aws:REGION, --in azure:SUBSCRIPTION or --in gcp:PROJECT"));
    }
    let engine = &invocation.session.engine;
    let survey = Survey::read(
        engine,
        scopes,
        plan.as_deref().unwrap_or_default(),
        destinations,
    )
    .await?;
    Ok((survey, plan))
}

fn data(answer: &Answer) -> Value {
    let mut hops = Vec::new();
    for path in &answer.paths {
        hops.extend(path.hops.iter().map(|hop| {
            json!({
                "from": path.from, "to": path.to, "at": hop.at, "reply": hop.is_reply, "verdict": hop.verdict,
                "rule": hop.rule, "part": hop.part,
                "declared_at": hop.origin.as_ref().map(|it| format!("{}:{}", it.file, it.line)),
            })
        }));
    }
    let paths = answer.paths.iter();
    let paths =
        paths.map(|path| json!({"from": path.from, "to": path.to, "verdict": path.verdict}));
    json!({"verdict": answer.verdict, "hops": hops, "paths": Value::from_iter(paths), "omitted": answer.omitted})
}

pub(super) fn colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Allowed => AnsiColor::Green.on_default(),
        Verdict::Denied => AnsiColor::Red.on_default(),
        Verdict::Partly | Verdict::Unknown => AnsiColor::Yellow.on_default(),
    }
}

/// One line, whatever a name from a cloud holds.
pub(super) fn line(text: &str) -> String {
    paint(Style::new(), &text.replace('\n', " ")) + "\n"
}

fn text(question: &Question, answer: &Answer) -> String {
    let verdict = |verdict: Verdict| paint(colour(verdict).bold(), &verdict.to_string());
    let mut text = verdict(answer.verdict);
    match answer.paths.as_slice() {
        [path] => {
            let services = question.services.phrases().join(" ");
            text += &line(&format!(": {services} from {} to {}", path.from, path.to));
        }
        _ => text += &line(&format!(": {question}")),
    }
    for path in &answer.paths {
        if answer.paths.len() > 1 {
            text += &format!(
                "\n{}{}",
                verdict(path.verdict),
                line(&format!(": from {} to {}", path.from, path.to))
            );
        }
        for hop in &path.hops {
            text += &paint(colour(hop.verdict), &format!("  {:<8}", hop.verdict));
            text += &line(&format!(" {hop}"));
        }
    }
    if answer.omitted > 0 {
        text += &format!("\n{} more pairs are not shown.\n", answer.omitted);
    }
    text
}
