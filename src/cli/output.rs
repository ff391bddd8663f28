//! The two streams. Results go to stdout and all else to stderr, and no control character reaches either raw.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use indicatif::MultiProgress;
use serde::Serialize;
use serde_json::Value;

use super::arguments::{Common, Format};
use crate::error::{Error, Result};
use crate::load::to_yaml;
use crate::report::{Report, harmless};

/// The JMESPath parser recurses, so a longer query could overflow the stack.
const MAX_QUERY_BYTES: usize = 1000;

pub(super) struct Output {
    format: Format,
    query: Option<String>,
    /// Draws only on a terminal. Every write clears it first.
    pub bars: MultiProgress,
    failed: AtomicBool,
}

/// In a style, with control characters and bidirectional overrides spelled out as JSON would.
pub(super) fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", harmless(text))
}

impl Output {
    pub fn new(common: &Common) -> Self {
        match common.color {
            clap::ColorChoice::Always => ColorChoice::Always.write_global(),
            clap::ColorChoice::Never => ColorChoice::Never.write_global(),
            clap::ColorChoice::Auto => {}
        }
        Self {
            format: common.output,
            query: common.query.clone(),
            bars: MultiProgress::new(),
            failed: AtomicBool::new(false),
        }
    }

    /// The result is for a program, so the text view stays off stdout.
    pub fn wants_data(&self) -> bool {
        self.format != Format::Text || self.has_query()
    }

    pub fn wants_json(&self) -> bool {
        self.format == Format::Json || self.has_query()
    }

    pub fn has_query(&self) -> bool {
        self.query.is_some()
    }

    /// Whether a result could not be written, other than to a reader that has left.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// Before any request, so that a slip in the query does not lose an action's answer.
    pub fn check_query(&self) -> Result<()> {
        self.compiled_query().map(drop)
    }

    fn compiled_query(&self) -> Result<Option<jmespath::Expression<'static>>> {
        let compile = |query: &String| match query.len() {
            ..=MAX_QUERY_BYTES => jmespath::compile(query).map_err(bad_query),
            _ => Err(Error::input(format!(
                "--query is longer than {MAX_QUERY_BYTES} bytes"
            ))),
        };
        self.query.as_ref().map(compile).transpose()
    }

    pub fn wants_markdown(&self) -> bool {
        self.format == Format::Markdown
    }

    pub fn wants_mermaid(&self) -> bool {
        self.format == Format::Mermaid
    }

    pub fn report(&self, report: &Report) -> Result<()> {
        if !self.wants_markdown() {
            return self.data(report);
        }
        self.write(&report.to_markdown());
        Ok(())
    }

    /// Prints a result as `-o` and `--query` ask. As text, it is YAML.
    pub fn data(&self, result: &impl Serialize) -> Result<()> {
        let Some(query) = self.compiled_query()? else {
            return self.encode(result, self.format == Format::Json);
        };
        let found =
            serde_json::to_value(query.search(result).map_err(bad_query)?).unwrap_or_default();
        match found {
            // A key must reach `$(…)` byte for byte.
            Value::String(text) if !io::stdout().is_terminal() => {
                self.send(&mut io::stdout(), &format!("{text}\n"))
            }
            Value::String(text) => self.write(&format!("{text}\n")),
            other => return self.encode(&other, self.format != Format::Yaml),
        }
        Ok(())
    }

    fn encode(&self, value: &impl Serialize, json: bool) -> Result<()> {
        let text = match json {
            true => {
                serde_json::to_string_pretty(value)
                    .map_err(|error| Error::failed(error.to_string()))?
                    + "\n"
            }
            false => to_yaml(value),
        };
        self.write(&text);
        Ok(())
    }

    pub fn write(&self, text: &str) {
        self.send(&mut io::stdout(), &harmless(text));
    }

    /// For text that is made of [`paint`]ed parts.
    pub fn write_painted(&self, text: &str) {
        self.send(&mut AutoStream::auto(io::stdout()), text);
    }

    pub fn status(&self, line: &str) {
        self.status_painted(&format!("{}\n", harmless(line)));
    }

    pub fn status_painted(&self, text: &str) {
        // With stderr gone there is nobody left to tell.
        let _ = self
            .bars
            .suspend(|| AutoStream::auto(io::stderr()).write_all(text.as_bytes()));
    }

    /// `label` is `error` or `warning`.
    pub fn problem(&self, label: &str, text: &str) {
        let colour = if label == "warning" {
            AnsiColor::Yellow
        } else {
            AnsiColor::Red
        };
        self.status_painted(&format!(
            "{}: {}\n",
            paint(colour.on_default().bold(), label),
            harmless(text)
        ));
    }

    /// A closed pipe is no reason to stop an apply half-way.
    fn send(&self, stream: &mut impl Write, text: &str) {
        let written = self.bars.suspend(|| {
            stream
                .write_all(text.as_bytes())
                .and_then(|()| stream.flush())
        });
        if let Err(error) = written
            && error.kind() != io::ErrorKind::BrokenPipe
            && !self.failed.swap(true, Relaxed)
        {
            self.problem("error", &format!("cannot write the result: {error}"));
        }
    }
}

fn bad_query(error: jmespath::JmespathError) -> Error {
    Error::input(format!(
        "--query: {} (at character {})",
        error.reason,
        error.offset + 1
    ))
    .hint("it takes JMESPath, such as resources[0].response.id")
}
