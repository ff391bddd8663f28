//! Orders the writes of all the ACLs of a VPC.
//!
//! A subnet moves after the entries of its new ACL have changed, and before those of its old one do. So it goes from
//! its old rules to its new ones in one step, and never meets any others.

use std::collections::HashSet;

use super::live::Vpc;
use super::plan::{Planner, Work};
use super::{Spec, Write};
use crate::engine::{BatchPlan, Delta, Document, Intent, Lane, Step, decide};
use crate::error::{Error, Result};

struct Job<'a> {
    document: usize,
    /// The id of the document's ACL, if that exists.
    acl: &'a str,
    intent: Intent,
    work: Work,
}

impl Job<'_> {
    fn waits_for(&self, other: &Self) -> bool {
        match (&self.work, &other.work) {
            (Work::Move { to, .. }, Work::Entry(_)) => to == other.acl,
            (Work::Entry(_) | Work::Delete(_), Work::Move { from, .. }) => from == self.acl,
            _ => false,
        }
    }

    fn stage(self) -> Option<Vec<Step<Write>>> {
        match self.work {
            Work::Yield => None,
            Work::Create(write)
            | Work::Entry(write)
            | Work::Tags(write)
            | Work::Delete(write)
            | Work::Move { write, .. } => Some(vec![Step {
                document: self.document,
                intent: self.intent,
                write,
            }]),
        }
    }
}

fn lane(jobs: Vec<Job>) -> Lane<Write> {
    jobs.into_iter().filter_map(Job::stage).collect()
}

pub(super) fn plan(batch: &[Document<Spec>], vpc: &Vpc) -> BatchPlan<Write> {
    let (mut deltas, mut jobs): (Vec<Result<Delta>>, Vec<Job>) = Default::default();
    for (index, document) in batch.iter().enumerate() {
        deltas.push(vpc.find(document).and_then(|live| {
            let (delta, works) = decide(
                document,
                live,
                &Planner {
                    document,
                    vpc,
                    batch,
                },
            )?;
            jobs.extend(works.into_iter().map(|(intent, work)| Job {
                document: index,
                acl: live.map_or("", |acl| &acl.id),
                intent,
                work,
            }));
            Ok(delta)
        }));
    }
    // The documents that subnets move between share a lane, and each of the others has its own.
    let mut joined = HashSet::new();
    for job in &jobs {
        if let Work::Move { from, to, .. } = &job.work {
            let is_end =
                |other: &&Job| !other.acl.is_empty() && (from == other.acl || to == other.acl);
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
    match in_order(shared) {
        Ok(jobs) => lanes.push(lane(jobs)),
        Err(error) => {
            for index in joined {
                deltas[index] = Err(error
                    .clone()
                    .at(batch[index].source.node.place_of(["subnets"])));
            }
        }
    }
    lanes.retain(|lane| !lane.is_empty());
    BatchPlan { deltas, lanes }
}

fn in_order(mut jobs: Vec<Job>) -> Result<Vec<Job>> {
    for job in jobs.iter().filter(|job| matches!(job.work, Work::Yield)) {
        let moves_it =
            |other: &Job| matches!(other.work, Work::Move { .. }) && other.intent == job.intent;
        if !jobs.iter().any(moves_it) {
            let intent = &job.intent;
            return Err(Error::failed(format!(
                "it waits for another ACL to {intent}, and that one cannot be planned"
            )));
        }
    }
    let mut ordered = Vec::new();
    // The entries of one ACL all wait for the same jobs, so they keep their order.
    while let Some(next) = (jobs.iter()).position(|job| !jobs.iter().any(|it| job.waits_for(it))) {
        ordered.push(jobs.remove(next));
    }
    if !jobs.is_empty() {
        let message = "no hitless order was found: these ACLs trade subnets while the rules of each change, so a subnet would meet rules that are neither its old nor its new ones";
        return Err(Error::input(message).hint(
            "move the subnets of one of them to an ACL of a new name, or change rules and subnets in separate runs",
        ));
    }
    // A new ACL has no id to write to yet, so all else waits a round.
    let creates = |job: &Job| matches!(job.work, Work::Create(_));
    if ordered.iter().any(creates) {
        ordered.retain(creates);
    }
    Ok(ordered)
}
