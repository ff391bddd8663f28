//! Orders the writes of firewalls that are attached to things: the ACLs of subnets, and the policies of networks.
//!
//! A subnet or network moves after the rules of its new firewall have changed, and before those of its old one do. So
//! it goes from its old rules to its new ones in one step, and never meets any others.

use std::collections::HashSet;
use std::fmt::Display;

use serde_json::Value;

use crate::engine::{BatchPlan, Delta, Document, Intent, Lane, Sides, Step, Writes};
use crate::error::{Error, Result};

/// What a document has to do.
pub enum Work<W> {
    Create(W),
    Rule(W),
    /// A write that has no effect on traffic.
    Label(W),
    /// Something goes from one firewall to another, each given by its id. `None` is no firewall at all.
    Move {
        from: Option<String>,
        to: Option<String>,
        write: W,
    },
    /// Something of this firewall's is moved by the document that lists it.
    Yield,
    Delete(W),
}

/// One document's plan.
pub struct Planned<W> {
    /// The id of its firewall, if that exists.
    pub id: Option<String>,
    pub delta: Delta,
    pub works: Writes<Work<W>>,
}

/// How messages name the things involved.
pub struct Nouns {
    pub firewall: &'static str,
    pub firewalls: &'static str,
    /// The key that lists what a firewall is attached to, which is a plural.
    pub key: &'static str,
}

/// The intent of a move, and of the [`Work::Yield`] that waits for it.
pub fn move_intent(attached: &str) -> Intent {
    Intent::part("move", [attached])
}

struct Job<W> {
    document: usize,
    firewall: Option<String>,
    intent: Intent,
    work: Work<W>,
}

impl<W> Job<W> {
    fn is_for(&self, id: &Option<String>) -> bool {
        id.is_some() && *id == self.firewall
    }

    fn waits_for(&self, other: &Self) -> bool {
        match (&self.work, &other.work) {
            (Work::Move { to, .. }, Work::Rule(_)) => other.is_for(to),
            (Work::Rule(_) | Work::Delete(_), Work::Move { from, .. }) => self.is_for(from),
            _ => false,
        }
    }

    fn stage(self) -> Option<Vec<Step<W>>> {
        match self.work {
            Work::Yield => None,
            Work::Create(write)
            | Work::Rule(write)
            | Work::Label(write)
            | Work::Delete(write)
            | Work::Move { write, .. } => Some(vec![Step {
                document: self.document,
                intent: self.intent,
                write,
            }]),
        }
    }
}

fn lane<W>(jobs: Vec<Job<W>>) -> Lane<W> {
    jobs.into_iter().filter_map(Job::stage).collect()
}

pub fn plan<'a, S, W>(
    batch: &'a [Document<S>],
    nouns: &Nouns,
    plan_one: impl Fn(&'a Document<S>) -> Result<Planned<W>>,
) -> BatchPlan<W> {
    let (mut deltas, mut jobs) = (Vec::new(), Vec::new());
    for (index, document) in batch.iter().enumerate() {
        deltas.push(plan_one(document).map(|Planned { id, delta, works }| {
            jobs.extend(works.into_iter().map(|(intent, work)| Job {
                document: index,
                firewall: id.clone(),
                intent,
                work,
            }));
            delta
        }));
    }
    // The documents that things move between share a lane, and each of the others has its own.
    let mut joined = HashSet::new();
    for job in &jobs {
        if let Work::Move { from, to, .. } = &job.work {
            let is_end = |other: &&Job<W>| other.is_for(from) || other.is_for(to);
            joined.extend(jobs.iter().filter(is_end).map(|other| other.document));
        }
        if matches!(job.work, Work::Move { .. } | Work::Yield) {
            joined.insert(job.document);
        }
    }
    let (shared, mut rest): (Vec<_>, Vec<_>) = jobs
        .into_iter()
        .partition(|job| joined.contains(&job.document));
    let mut lanes = Vec::new();
    for index in 0..batch.len() {
        lanes.push(lane(
            rest.extract_if(.., |job| job.document == index).collect(),
        ));
    }
    match in_order(shared, nouns) {
        Ok(jobs) => lanes.push(lane(jobs)),
        Err(error) => {
            for index in joined {
                deltas[index] = Err(error
                    .clone()
                    .at(batch[index].source.node.place_of([nouns.key])));
            }
        }
    }
    lanes.retain(|lane| !lane.is_empty());
    BatchPlan { deltas, lanes }
}

fn in_order<W>(mut jobs: Vec<Job<W>>, nouns: &Nouns) -> Result<Vec<Job<W>>> {
    let Nouns {
        firewall,
        firewalls,
        key,
    } = nouns;
    for job in jobs.iter().filter(|job| matches!(job.work, Work::Yield)) {
        let moves_it =
            |other: &Job<W>| matches!(other.work, Work::Move { .. }) && other.intent == job.intent;
        if !jobs.iter().any(moves_it) {
            let intent = &job.intent;
            return Err(Error::failed(format!(
                "it waits for another {firewall} to {intent}, and that one cannot be planned"
            )));
        }
    }
    let mut ordered = Vec::new();
    // The rules of one firewall all wait for the same jobs, so they keep their order.
    while let Some(next) = (jobs.iter()).position(|job| !jobs.iter().any(|it| job.waits_for(it))) {
        ordered.push(jobs.remove(next));
    }
    if !jobs.is_empty() {
        let message = format!(
            "no hitless order was found: these {firewalls} trade {key} while the rules of each change, so one of those would meet rules that are neither its old nor its new ones"
        );
        return Err(Error::input(message).hint(format!(
            "move the {key} of one of them to a new {firewall}, or change rules and {key} in separate runs",
        )));
    }
    // A new firewall may have no id to write to yet, so all else waits a round.
    let creates = |job: &Job<W>| matches!(job.work, Work::Create(_));
    if ordered.iter().any(creates) {
        ordered.retain(creates);
    }
    Ok(ordered)
}

/// The name of a temporary rule's write. An error in that write must hold it too, since the rule may exist all the same.
pub fn bridge_intent(number: u32, rule: impl Display) -> Intent {
    Intent::part("add the temporary rule", [format!("{number} ({rule})")])
}

/// Whether this run has made the rule as a temporary one, so that it is no change of somebody else's.
pub fn is_own_bridge<S>(document: &Document<S>, number: u32, rule: impl Display) -> bool {
    let intent = bridge_intent(number, rule);
    let was_tried = |error: &Error| error.message().contains(&intent.to_string());
    document.has_sent(&intent) || document.retried.iter().any(was_tried)
}

/// The diff of the temporary rules, given as a document would list them.
pub fn bridges(view: Value) -> Sides {
    Sides {
        temporary: true,
        ..Sides::of_rules(Value::Null, view).labelled("temporary rules, removed again in this run")
    }
}
