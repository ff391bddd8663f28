//! The text view of a run: diffs as they are planned, then problems and a summary.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anstyle::{AnsiColor, Style};
use indexmap::IndexMap;

use super::output::{Output, paint};
use super::progress::Progress;
use crate::context::Event;
use crate::error::{Error, Result};
use crate::load::to_yaml;
use crate::merge::WRITE_ONLY;
use crate::report::{Action, Failure, Report, Resource, Traffic};

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const RED: Style = AnsiColor::Red.on_default();

pub(super) struct View {
    output: Arc<Output>,
    verbose: bool,
    progress: Mutex<Progress>,
    warned: Mutex<HashSet<String>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl View {
    pub fn new(output: Arc<Output>, verbose: bool) -> Self {
        Self {
            progress: Mutex::new(Progress::new(output.clone())),
            output,
            verbose,
            warned: Mutex::default(),
        }
    }

    pub fn observe(&self, event: Event<'_>) {
        match event {
            Event::Using(account) => self.output.status(&format!("Using {account}")),
            Event::Log(line) => self.output.status(line),
            Event::Warning(line) => self.warn(line.to_owned()),
            Event::Planned(resource) => {
                if !self.output.wants_data() {
                    self.output.write_painted(&planned(resource, self.verbose));
                }
                self.warn_of(resource);
            }
            Event::Queued(count) => locked(&self.progress).queue(count),
            Event::Started(number, what) => locked(&self.progress).start(number, what),
            Event::Stopped(number) => locked(&self.progress).stop(number),
            Event::Finished(resource) => {
                let word = if resource.failed {
                    "failed"
                } else {
                    words(resource.action).1
                };
                locked(&self.progress).finish(&format!("{word} {}", resource.title()));
            }
        }
    }

    pub fn close(&self) {
        locked(&self.progress).close();
    }

    fn warn(&self, line: String) {
        if locked(&self.warned).insert(line.clone()) {
            self.output.problem("warning", &line);
        }
    }

    fn warn_of(&self, resource: &Resource) {
        resource
            .warnings
            .iter()
            .for_each(|warning| self.warn(format!("{}: {warning}", resource.title())));
    }

    /// Warnings and errors, with one error for all the resources that share it.
    pub fn problems(&self, report: &Report) {
        self.close();
        let mut shared: IndexMap<_, Vec<(&Resource, &Failure)>> = IndexMap::new();
        for resource in &report.resources {
            self.warn_of(resource);
            if let Some(failure) = &resource.error {
                shared
                    .entry((&failure.message, &failure.code, resource.ignored))
                    .or_default()
                    .push((resource, failure));
            }
            if let Some(url) = &resource.async_url {
                self.output.status(&format!(
                    "still running in the cloud: {}\n  {url}",
                    resource.title()
                ));
            }
        }
        for failed in shared.values() {
            let Some(((resource, failure), others)) = failed.split_first() else {
                continue;
            };
            let others = others
                .iter()
                .map(|(other, _)| format!("\n  also: {}", other.title()));
            let more = (failed.len() > 6).then(|| format!("\n  and {} more", failed.len() - 6));
            let text = format!(
                "{}\n  {}{}",
                resource.title(),
                described(failure),
                String::from_iter(others.take(5).chain(more))
            );
            self.output.problem(
                if resource.ignored {
                    "ignored error"
                } else {
                    "error"
                },
                &text,
            );
        }
        report
            .errors
            .iter()
            .for_each(|failure| self.output.problem("error", &described(failure)));
    }

    /// Ends a run: the report if a program asked, else the answers and a summary.
    pub fn conclude(&self, report: &Report, applied: bool) -> Result<()> {
        self.problems(report);
        if self.output.wants_data() {
            return self.output.data(report);
        }
        let mut text = String::new();
        for resource in &report.resources {
            // Whoever registers a result wants it used, not printed.
            let asked_for = resource.register.is_none()
                && (resource.action == Action::Read
                    || (applied && resource.action == Action::Post));
            if asked_for && !resource.response.is_null() {
                let _ = write!(
                    text,
                    "{}\n{}{}\n",
                    heading("answer of", resource, BOLD),
                    paint(PLAIN, &to_yaml(&resource.response)),
                    notes(resource)
                );
            } else if resource.never_started {
                let _ = writeln!(
                    text,
                    "{}",
                    paint(
                        DIM,
                        &format!(
                            "skipped {}: {}",
                            resource.title(),
                            resource.notes.join("; ")
                        )
                    )
                );
            }
        }
        self.output.write_painted(&format!(
            "{text}{}\n",
            paint(BOLD, &summary(report, applied))
        ));
        Ok(())
    }
}

/// An error that ended a command before it had a report of its own.
pub(super) fn failure(output: &Output, error: Error, as_report: bool) {
    const MOST_SHOWN: usize = 50;
    let mut seen = HashSet::new();
    let errors: Vec<Failure> = error
        .split()
        .iter()
        .filter(|error| seen.insert(error.to_string()))
        .map(Failure::from)
        .collect();
    errors
        .iter()
        .take(MOST_SHOWN)
        .for_each(|failure| output.problem("error", &described(failure)));
    if errors.len() > MOST_SHOWN {
        output.status(&format!("and {} more errors", errors.len() - MOST_SHOWN));
    }
    if as_report && output.wants_data() {
        // A bad query is among the errors above.
        let _ = output.data(&Report {
            failed: true,
            errors,
            ..Report::default()
        });
    }
}

fn described(failure: &Failure) -> String {
    let mut text: String = [&failure.location, &failure.code]
        .into_iter()
        .flatten()
        .map(|part| format!("{part}: "))
        .collect();
    text.push_str(&failure.message);
    let status = failure.status.map(|status| format!("HTTP {status}"));
    let trace: Vec<String> = status
        .into_iter()
        .chain(failure.request_id.iter().map(|id| format!("request {id}")))
        .collect();
    if !trace.is_empty() {
        let _ = write!(text, " ({})", trace.join(", "));
    }
    text.extend(failure.hint.iter().map(|hint| format!("\n  hint: {hint}")));
    text
}

/// What is to be done, and what was.
fn words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Create => ("create", "created"),
        Action::Update => ("update", "updated"),
        Action::Replace => ("replace", "replaced"),
        Action::Delete => ("delete", "deleted"),
        Action::Post => ("post", "posted"),
        Action::Read => ("read", "read"),
        Action::None => ("unchanged", "unchanged"),
        Action::Skipped => ("skipped", "skipped"),
    }
}

fn heading(verb: &str, resource: &Resource, style: Style) -> String {
    paint(
        style,
        &format!("{verb} {} {}", resource.kind, resource.title()),
    )
}

fn notes(resource: &Resource) -> String {
    resource
        .notes
        .iter()
        .map(|note| paint(DIM, &format!("note: {note}")) + "\n")
        .collect()
}

/// One resource's part of a plan; nothing for one that needs no attention.
pub(super) fn planned(resource: &Resource, verbose: bool) -> String {
    let quiet = resource.diff.is_empty()
        && matches!(
            resource.action,
            Action::None | Action::Read | Action::Skipped
        );
    // Whoever has just changed a password must not take "no changes" for the whole truth.
    let uncompared = resource
        .notes
        .iter()
        .any(|note| note.starts_with(WRITE_ONLY));
    if resource.failed || (quiet && !verbose && !resource.conditional && !uncompared) {
        return String::new();
    }
    let style = if matches!(resource.action, Action::Delete | Action::Replace) {
        RED.bold()
    } else {
        BOLD
    };
    let mut text = heading(words(resource.action).0, resource, style) + "\n";
    for line in resource.diff.lines() {
        let style = match line.as_bytes() {
            [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] | [b'@', ..] => DIM,
            [b'+', ..] => GREEN,
            [b'-', ..] => RED,
            _ => PLAIN,
        };
        text += &(paint(style, line) + "\n");
    }
    text.extend(resource.traffic.iter().map(traffic));
    text + &notes(resource) + if quiet { "" } else { "\n" }
}

fn traffic(traffic: &Traffic) -> String {
    let lines = traffic
        .lines
        .iter()
        .map(|line| match (line.opens, line.internet) {
            (true, true) => paint(
                AnsiColor::Yellow.on_default().bold(),
                &format!("opens {}  <- OPEN TO THE INTERNET", line.text),
            ),
            (true, false) => paint(BOLD, &format!("opens {}", line.text)),
            (false, _) => paint(BOLD, &format!("closes {}", line.text)),
        });
    let unchanged = traffic
        .lines
        .is_empty()
        .then(|| "traffic does not change".to_owned());
    let caveats = traffic
        .caveats
        .iter()
        .map(|caveat| paint(DIM, &format!("note: {caveat}")));
    lines
        .chain(unchanged)
        .chain(caveats)
        .map(|line| line + "\n")
        .collect()
}

fn summary(report: &Report, applied: bool) -> String {
    use Action::*;
    let count = |test: &dyn Fn(&Resource) -> bool| {
        report
            .resources
            .iter()
            .filter(|resource| test(resource))
            .count()
    };
    let never_started = |resource: &Resource| resource.never_started;
    let drifted = |resource: &Resource| resource.action == Read && resource.changed;
    let mut parts: Vec<(usize, String)> =
        [Create, Update, Replace, Delete, Post, Read, None, Skipped]
            .map(|action| {
                let (to_do, done) = words(action);
                let label = if !applied && (action.writes() || action == Post) {
                    format!("to {to_do}")
                } else {
                    done.to_owned()
                };
                (
                    count(&|resource| {
                        resource.action == action
                            && !resource.failed
                            && !never_started(resource)
                            && !drifted(resource)
                    }),
                    label,
                )
            })
            .into();
    parts.push((count(&drifted), "differing".into()));
    parts.push((
        count(&|resource| resource.failed && !resource.ignored && resource.async_url.is_none()),
        "failed".into(),
    ));
    parts.push((
        count(&|resource| resource.failed && !resource.ignored && resource.async_url.is_some()),
        "still running".into(),
    ));
    parts.push((
        count(&|resource| resource.ignored),
        "failed and ignored".into(),
    ));
    parts.push((count(&never_started), "never started".into()));
    let parts: Vec<String> = parts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, label)| format!("{count} {label}"))
        .collect();
    let verdict = match (report.failed, report.changed, applied) {
        (true, true, true) => "Failed",
        (true, _, _) => "Failed, and nothing was changed",
        (false, true, true) => "Done",
        (false, true, false) => "Changes found",
        (false, false, _) => "No changes",
    };
    if parts.is_empty() {
        format!("{verdict}.")
    } else {
        format!("{verdict}: {}.", parts.join(", "))
    }
}
