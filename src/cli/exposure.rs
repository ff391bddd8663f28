//! `exposure`, as text, Markdown or a Mermaid diagram.

use indexmap::IndexMap;

use super::arguments::EstateArguments;
use super::output::paint;
use super::reach::{colour, line, survey};
use super::{Exit, Invocation};
use crate::error::Result;
use crate::firewall::Addresses;
use crate::reach::{Change, Exposed, Exposure, Verdict};
use crate::report::{cell, harmless};

pub(super) async fn run(arguments: EstateArguments, invocation: &Invocation) -> Result<Exit> {
    let (survey, plan) = survey(arguments, &Addresses::any(), invocation).await?;
    let before = plan.as_ref().map(|_| survey.estate(&[]));
    let mut exposure = Exposure::of(&survey.estate(&plan.unwrap_or_default()), before.as_ref());
    let (output, secrets) = (&invocation.output, &invocation.context().secrets);
    let rules = exposure
        .exposed
        .iter_mut()
        .flat_map(|it| [&mut it.rule, &mut it.peer, &mut it.service, &mut it.machine]);
    for text in rules.chain(&mut exposure.unknown) {
        *text = secrets.mask_text(text).to_string();
    }
    if output.wants_markdown() {
        output.write(&markdown(&exposure));
    } else if output.wants_mermaid() {
        output.write(&mermaid(&exposure));
    } else if output.wants_data() {
        output.data(&exposure)?;
    } else {
        output.write_painted(&text(&exposure));
    }
    Ok(Exit::Same)
}

fn summary(exposure: &Exposure) -> String {
    let count = |is_counted: &dyn Fn(&Exposed) -> bool| {
        exposure.exposed.iter().filter(|it| is_counted(it)).count()
    };
    let mut machines = IndexMap::<&str, bool>::new();
    for entry in exposure
        .exposed
        .iter()
        .filter(|it| it.change != Some(Change::Removed))
    {
        *machines.entry(&entry.id).or_default() |= entry.verdict != Verdict::Unknown;
    }
    let sure = machines.values().filter(|is_sure| **is_sure).count();
    let noun = |count: usize| format!("{count} machine{}", if count == 1 { "" } else { "s" });
    let mut text = match (sure, machines.len() - sure) {
        (0, 0) if exposure.unknown.is_empty() => "The internet can reach no machine.".to_owned(),
        (0, 0) => "What the internet can reach is unknown.".to_owned(),
        (0, unsure) => format!("The internet may reach {}.", noun(unsure)),
        (sure, 0) => format!("The internet can reach {}.", noun(sure)),
        (sure, unsure) => format!(
            "The internet can reach {}, and may reach {unsure} more.",
            noun(sure)
        ),
    };
    let [added, removed] =
        [Change::Added, Change::Removed].map(|change| count(&|it| it.change == Some(change)));
    if added + removed > 0 {
        text += &format!(" The change adds {added} and removes {removed} of the lines.");
    }
    text
}

fn sign(entry: &Exposed) -> &'static str {
    match entry.change {
        Some(Change::Added) => "+",
        Some(Change::Removed) => "-",
        None => " ",
    }
}

fn address(entry: &Exposed) -> String {
    let through = entry
        .through
        .iter()
        .map(|balancer| format!(" through {balancer}"));
    format!("{}{}", entry.address, String::from_iter(through))
}

fn rule(entry: &Exposed) -> String {
    let place = entry.declared_at.iter().map(|place| format!(" ({place})"));
    format!("{}{}", entry.rule, String::from_iter(place))
}

fn text(exposure: &Exposure) -> String {
    let (mut text, mut last) = (String::new(), None);
    for entry in &exposure.exposed {
        let door = (&entry.id, entry.address, &entry.through);
        if last.replace(door) != Some(door) {
            text += &line(&format!("{} at {}", entry.machine, address(entry)));
        }
        text += &paint(
            colour(entry.verdict),
            &format!("{} {:<8}", sign(entry), entry.verdict),
        );
        text += &line(&format!(
            " {} from {}: {}",
            entry.service,
            entry.peer,
            rule(entry)
        ));
    }
    text.extend(
        exposure
            .unknown
            .iter()
            .map(|why| line(&format!("unknown: {why}"))),
    );
    text + &line(&summary(exposure))
}

fn markdown(exposure: &Exposure) -> String {
    let mut text = format!("### {}\n\n", summary(exposure));
    text.extend(
        exposure
            .unknown
            .iter()
            .map(|why| format!("**Unknown:** {}\n\n", cell(why))),
    );
    if exposure.exposed.is_empty() {
        return text;
    }
    text += "| Change | Machine | Address | Service | From | Verdict | Rule |\n|---|---|---|---|---|---|---|\n";
    for entry in &exposure.exposed {
        let change = match entry.change {
            Some(Change::Added) => "**added**",
            Some(Change::Removed) => "removed",
            None => "",
        };
        let cells =
            [&entry.machine, &address(entry), &entry.service, &entry.peer].map(|it| cell(it));
        text += &format!(
            "| {change} | {} | {} | {} |\n",
            cells.join(" | "),
            entry.verdict,
            cell(&rule(entry))
        );
    }
    text
}

/// Mermaid reads markup and directives even in quotes, so all but plain characters go as entities.
fn label(text: &str) -> String {
    let spell = |c: char| match c.is_alphanumeric() || " .,/-+()".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    harmless(text).chars().map(spell).collect()
}

fn mermaid(exposure: &Exposure) -> String {
    let mut text = "flowchart LR\n  internet((internet))\n".to_owned();
    let mut nodes = IndexMap::new();
    for entry in &exposure.exposed {
        let (number, known) = nodes.insert_full((&entry.id, entry.address), ());
        if known.is_none() {
            text += &format!(
                "  m{number}[\"{}<br>{}\"]\n",
                label(&entry.machine),
                label(&address(entry))
            );
        }
        let mut words = format!("{} {}", sign(entry), entry.service);
        if entry.peer != "internet" {
            words += &format!(" from {}", entry.peer);
        }
        if entry.verdict != Verdict::Allowed {
            words += &format!(" ({})", entry.verdict);
        }
        let arrow = match (entry.change, entry.verdict) {
            (Some(Change::Added), _) => "==>",
            (None, Verdict::Allowed | Verdict::Partly) => "-->",
            _ => "-.->",
        };
        text += &format!(
            "  internet {arrow}|\"{}\"| m{number}\n",
            label(words.trim())
        );
    }
    for (number, why) in exposure.unknown.iter().enumerate() {
        text += &format!("  u{number}>\"{}\"]\n", label(&format!("unknown: {why}")));
    }
    text
}
