//! Over generated documents, `apply` does what `check` showed. `CLOUDBARE_TEST_SEEDS` sets how many cases run.
//!
//! The oracle uses nothing of the engine's own plan. It compares the cloud's log with the report that a user reads.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::fake::{Fake, REFUSED, Verb, World, Write, finish, is_inside};
use super::generator::Case;
use crate::engine::Responses;
use crate::placeholder::UNKNOWN;
use crate::report::{Action, Failure, Report, Resource};

/// What the cases must reach, each in at least this percentage of them.
const SHARES: [(&str, u64); 13] = [
    ("refused", 5),
    ("converged", 40),
    ("Create", 20),
    ("Update", 20),
    ("Replace", 15),
    ("Delete", 15),
    ("Post", 5),
    ("Skipped", 15),
    ("lost child", 5),
    ("conditional", 5),
    ("may replace", 1),
    ("deleted first", 2),
    ("unknown address", 2),
];

type Reached = BTreeSet<String>;

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

#[tokio::test]
async fn apply_does_what_check_showed() {
    let seeds = std::env::var("CLOUDBARE_TEST_SEEDS").map_or(400, |count| count.parse().unwrap());
    let seeds: u64 = seeds.max(400);
    let mut counts = BTreeMap::<String, u64>::new();
    for seed in 0..seeds {
        let case = Case::new(seed);
        match judge(&case).await {
            Ok(reached) => (reached.into_iter()).for_each(|it| *counts.entry(it).or_default() += 1),
            Err(fault) => {
                let live = case.world.resources.iter();
                let live =
                    live.map(|(path, fields)| format!("{path}: {}\n", Value::from(fields.clone())));
                let live: String = live.collect();
                panic!(
                    "seed {seed}: {fault}\nlive:\n{live}documents:\n{}",
                    case.yaml
                );
            }
        }
    }
    for (what, percent) in SHARES {
        let count = counts.get(what).copied().unwrap_or_default();
        assert!(
            count * 100 >= percent * seeds,
            "too few cases reach `{what}`: {counts:?} of {seeds}"
        );
    }
}

async fn judge(Case { world, yaml }: &Case) -> Result<Reached, String> {
    let fake = Fake::new(world.clone());
    let plan = fake.plan(yaml, true).await;
    ensure!(
        fake.world().log.is_empty(),
        "check wrote {:?}",
        fake.take_log()
    );
    let applied = match fake.plan(yaml, false).await {
        Ok(run) => Some(finish(run).await),
        Err(_) => None,
    };
    let Some(plan) = plan.ok().filter(|plan| !plan.is_refused()) else {
        ensure!(
            fake.world().log.is_empty(),
            "check refused, but apply wrote {:?}",
            fake.take_log()
        );
        ensure!(
            applied.is_none_or(|report| report.failed),
            "check refused, but apply succeeded"
        );
        return Ok(["refused".into()].into());
    };
    let applied = applied.ok_or("only apply found a mistake in the documents")?;
    let (shown, after) = (plan.report(Responses::Omitted), fake.world());
    let told = |fault| {
        let (shown, applied) = (summary(&shown), summary(&applied));
        format!(
            "{fault}\nwrites: {:?}\ncheck:\n{shown}apply:\n{applied}",
            fake.take_log()
        )
    };
    let mut reached = replay(world, &after, &shown).map_err(told)?;
    if applied.failed {
        let mut errors = applied.resources.iter().filter_map(|it| it.error.as_ref());
        ensure!(
            errors.all(is_unknowable),
            "{}",
            told("apply failed for a reason that check could know".into())
        );
        return Ok(reached);
    }

    let again = fake.check(yaml).await;
    ensure!(
        !again.failed && again.resources.iter().all(|it| !it.action.writes()),
        "{}again:\n{}",
        told("the second check is not silent".into()),
        summary(&again)
    );

    let other = Fake::new(world.clone());
    let bound = finish(other.plan(yaml, true).await.unwrap()).await;
    // Where a parent is not replaced after all, its child needs another change than the create that was shown.
    let may_fail = |it: &Resource| {
        it.error.as_ref().is_none_or(|error| {
            error.code.as_deref() == Some(REFUSED) || about(&shown, &it.address).any(is_recreated)
        })
    };
    replay(world, &other.world(), &shown).map_err(told)?;
    if bound.failed && bound.resources.iter().all(may_fail) {
        return Ok(reached);
    }
    ensure!(
        !bound.failed && other.world().resources == after.resources,
        "{}bound:\n{}",
        told("a bound apply ends differently".into()),
        summary(&bound)
    );

    reached.insert("converged".into());
    reached.extend(
        applied
            .resources
            .iter()
            .map(|it| format!("{:?}", it.action)),
    );
    for resource in &shown.resources {
        let notes = resource.notes.concat();
        let noted = ["conditional", "may replace", "deleted first"].into_iter();
        reached.extend(noted.filter(|it| notes.contains(it)).map(str::to_owned));
        reached.extend(
            resource
                .address
                .contains(UNKNOWN)
                .then(|| "unknown address".into()),
        );
    }
    Ok(reached)
}

/// Only the cloud knows all who use a resource, and only `apply` learns an unknown value.
fn is_unknowable(error: &Failure) -> bool {
    let consequences = ["cannot change in place", "deleted to make way"];
    error.code.as_deref() == Some(REFUSED)
        || consequences.iter().any(|it| error.message.contains(it))
}

/// Goes through the log from the first state, and finds each write and each lost resource in the report.
fn replay(before: &World, after: &World, shown: &Report) -> Result<Reached, String> {
    let (mut world, mut reached) = (before.clone(), Reached::new());
    let mut sent = Vec::new();
    for write in &after.log {
        let Write { verb, path, .. } = write;
        ensure!(
            !sent.contains(&(verb, path)),
            "a write was sent twice: {write:?}"
        );
        sent.push((verb, path));
        let old = world.resources.clone();
        world.write(write).unwrap();
        ensure!(
            about(shown, path).any(|it| shows_write(it, write)),
            "check did not show a write: {write:?}"
        );
        let lost = old
            .keys()
            .filter(|it| *it != path && !world.resources.contains_key(*it));
        for lost in lost {
            ensure!(shows_loss(shown, lost), "check did not show a loss: {lost}");
            reached.insert("lost child".into());
        }
    }
    ensure!(
        world.resources == after.resources,
        "the log misses a change"
    );
    Ok(reached)
}

/// The entries for a path, and those whose address may turn out to be it.
fn about<'a>(report: &'a Report, path: &'a str) -> impl Iterator<Item = &'a Resource> {
    report
        .resources
        .iter()
        .filter(move |it| match it.address.split_once(UNKNOWN) {
            Some((start, _)) => path.starts_with(start),
            None => it.address == path,
        })
}

fn is_recreated(shown: &Resource) -> bool {
    shown.notes.concat().contains("created again")
}

fn shows_write(shown: &Resource, write: &Write) -> bool {
    let may_replace = shown
        .notes
        .iter()
        .any(|note| note.starts_with("may replace"));
    // The replacement of its parent may not happen after all, and then less is done to it.
    let is_recreated = is_recreated(shown);
    let fits = match write.verb {
        Verb::Update | Verb::Delete if is_recreated => true,
        Verb::Create => matches!(shown.action, Action::Create | Action::Replace),
        Verb::Update => shown.action == Action::Update || may_replace,
        Verb::Delete => matches!(shown.action, Action::Delete | Action::Replace),
        Verb::Post => shown.action == Action::Post,
    };
    // The diff of a document that is shown as written has its fields indented.
    let has_line = |signs: &[char], start: &str| {
        let mut lines = shown
            .diff
            .lines()
            .filter_map(|line| line.strip_prefix(signs));
        lines.any(|line| line.trim_start().starts_with(start))
    };
    let signs: &[char] = if write.verb == Verb::Create {
        &['+', ' ']
    } else {
        &['+']
    };
    fits && write.body.iter().all(|(key, value)| match value {
        Value::Null => is_recreated || has_line(&['-'], &format!("{key}:")),
        _ => {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            has_line(signs, &format!("{key}: {text}"))
                || has_line(signs, &format!("{key}: {UNKNOWN}"))
        }
    })
}

/// A child that goes with its parent is listed under that, or is shown to be deleted or made again.
fn shows_loss(shown: &Report, path: &str) -> bool {
    let header = format!("--- live {path}");
    let outer = || {
        shown
            .resources
            .iter()
            .filter(|it| is_inside(path, &it.address))
    };
    outer().any(|it| it.diff.lines().any(|line| line == header))
        || about(shown, path).any(|it| match it.action {
            _ if it.conditional => false,
            Action::Create => is_recreated(it),
            action => matches!(action, Action::Delete | Action::Replace),
        })
}

fn summary(report: &Report) -> String {
    let entry = |it: &Resource| {
        let error = it.error.as_ref().map_or("", |error| &error.message);
        let diff = it
            .diff
            .lines()
            .filter(|line| !line.starts_with("@@") && !line.starts_with("+++"));
        let diff = diff.collect::<Vec<_>>().join(" | ");
        format!(
            "  {:?} {} {error} {:?} {diff}\n",
            it.action, it.address, it.notes
        )
    };
    report.resources.iter().map(entry).collect()
}
