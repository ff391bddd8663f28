//! A report as a comment on a pull request. All text from a file or a cloud goes into code, where it stays text.

use std::fmt::Write;

use super::{Action, Report, Resource, Traffic, harmless};

/// GitHub takes 65,536 characters. These are bytes, of which there are never fewer.
const MOST_BYTES: usize = 64_000;
const TABLE_BYTES: usize = 30_000;
const PROBLEM_BYTES: usize = 8_000;
/// One long diff must leave room for others.
const DIFF_BYTES: usize = 10_000;
const CELL_CHARACTERS: usize = 300;
const MOST_OPENINGS: usize = 5;

impl Report {
    /// The report for a pull request, in under 65,000 characters: a table of the changes with the riskiest first,
    /// then each diff, folded.
    pub fn to_markdown(&self) -> String {
        let mut listed = Vec::from_iter(self.resources.iter().filter(|it| is_listed(it)));
        listed.sort_by_key(|resource| rank(resource));
        let mut text = format!("### {}\n\n", self.verdict());
        if !listed.is_empty() {
            text += "| Action | Resource | Kind | Mind |\n|---|---|---|---|\n";
            text += &fitting(listed.iter().map(|it| row(it)), TABLE_BYTES, "rows");
        }
        for (heading, lines) in [
            ("Errors", self.error_lines()),
            ("Warnings", self.warning_lines()),
        ] {
            if !lines.is_empty() {
                let items = lines.iter().map(|line| format!("- {}\n", code(line, 1000)));
                let items = fitting(items, PROBLEM_BYTES, &heading.to_lowercase());
                let _ = write!(text, "**{heading}**\n\n{items}");
            }
        }
        let room = MOST_BYTES.saturating_sub(text.len());
        let folded = listed.iter().filter_map(|resource| folded(resource));
        text + &fitting(folded, room, "diffs")
    }

    fn error_lines(&self) -> Vec<String> {
        let own = (self.resources.iter()).filter_map(|it| {
            Some(format!(
                "{}: {}",
                it.title(),
                it.error.as_ref()?.described()
            ))
        });
        let general = self.errors.iter().map(|failure| failure.described());
        general.chain(own).collect()
    }

    fn warning_lines(&self) -> Vec<String> {
        let lines = self.resources.iter().flat_map(|resource| {
            let warnings = resource.warnings.iter().chain(resource.uncompared());
            warnings.map(|warning| format!("{}: {warning}", resource.title()))
        });
        lines.collect()
    }
}

fn is_listed(resource: &Resource) -> bool {
    resource.changed || resource.failed || resource.action == Action::Post
}

fn openings(resource: &Resource) -> impl Iterator<Item = &str> {
    resource.traffic.iter().flat_map(Traffic::internet)
}

fn rank(resource: &Resource) -> u8 {
    match resource.action {
        Action::Delete => 0,
        _ if resource.deletes_others => 0,
        Action::Replace => 1,
        _ if openings(resource).next().is_some() => 2,
        _ if resource.may_replace => 3,
        _ if resource.failed => 4,
        Action::Update => 5,
        _ => 6,
    }
}

/// As many of the parts as fit, from the first on, and a line that counts the others.
fn fitting(parts: impl Iterator<Item = String>, room: usize, noun: &str) -> String {
    let (mut text, mut cut) = (String::new(), 0);
    for part in parts {
        match cut == 0 && text.len() + part.len() <= room {
            true => text += &part,
            false => cut += 1,
        }
    }
    if cut > 0 {
        let _ = writeln!(
            text,
            "\n**Cut to fit: {cut} more {noun}.** The text output has them all."
        );
    }
    text + "\n"
}

fn row(resource: &Resource) -> String {
    let mut mind = Vec::new();
    for (applies, words) in [
        (resource.failed, "**failed**"),
        (resource.deletes_others, "**deletes others with it**"),
        (resource.may_replace, "**may replace**"),
        (resource.conditional, "conditional"),
    ] {
        mind.extend(applies.then(|| words.to_owned()));
    }
    let opened = Vec::from_iter(openings(resource));
    let shown = opened.iter().take(MOST_OPENINGS);
    mind.extend(shown.map(|line| format!("**opens to the internet:** {}", cell(line))));
    mind.extend(
        (opened.len() > MOST_OPENINGS)
            .then(|| format!("and {} more", opened.len() - MOST_OPENINGS)),
    );
    let verb = resource.action.words().0;
    let action = match resource.action {
        Action::Delete | Action::Replace => format!("**{verb}**"),
        _ => verb.to_owned(),
    };
    let (title, kind) = (cell(&resource.title()), cell(&resource.kind));
    format!("| {action} | {title} | {kind} | {} |\n", mind.join("<br>"))
}

fn folded(resource: &Resource) -> Option<String> {
    let traffic = resource.traffic.iter().flat_map(|traffic| &traffic.lines);
    let traffic = traffic.map(|line| {
        format!(
            "{} {}\n",
            if line.opens { "opens" } else { "closes" },
            line.text
        )
    });
    let caveats = resource.traffic.iter().flat_map(|traffic| &traffic.caveats);
    let notes = caveats
        .chain(&resource.notes)
        .map(|note| format!("note: {note}\n"));
    let whole = harmless(&(resource.diff.clone() + &String::from_iter(traffic.chain(notes))));
    let (mut body, mut cut) = (String::new(), 0);
    for line in whole.lines() {
        match cut == 0 && body.len() + line.len() < DIFF_BYTES {
            true => body.extend([line, "\n"]),
            false => cut += 1,
        }
    }
    let cut = (cut > 0).then(|| format!("**Cut to fit: {cut} more lines.**\n\n"));
    let title =
        quick_xml::escape::escape(one_line(&resource.title(), CELL_CHARACTERS)).into_owned();
    let (verb, fence) = (resource.action.words().0, fence(&body, 3));
    (!whole.is_empty()).then(|| {
        let summary = format!("<summary>{verb} <code>{title}</code></summary>");
        let cut = cut.unwrap_or_default();
        format!("<details>{summary}\n\n{fence}diff\n{body}{fence}\n\n{cut}</details>\n\n")
    })
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// The end of an address says more than its start, so a long text loses its middle.
fn one_line(text: &str, most: usize) -> String {
    let text = Vec::from_iter(harmless(text).replace(['\n', '\t'], " ").chars());
    match text.len() > most {
        true => (text[..most / 2].iter().chain(&['…']))
            .chain(&text[text.len() - most / 2..])
            .collect(),
        false => text.iter().collect(),
    }
}

fn code(text: &str, most: usize) -> String {
    let text = one_line(text, most);
    let fence = fence(&text, 1);
    let space = if text.contains('`') || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{space}{text}{space}{fence}")
}

/// A pipe ends a cell even inside code. Renderers disagree on a backslash before the escaped pipe, so the two are parted.
pub(crate) fn cell(text: &str) -> String {
    code(text, CELL_CHARACTERS)
        .replace("\\|", "\\\u{200b}|")
        .replace('|', "\\|")
}
