//! Sends one write, and decides what its errors mean.

use std::time::Duration;

use super::call::{self, Call, Deletion, IfFull, Write};
use super::permission::Rules;
use super::{LAG, in_words};
use crate::aws::Client;
use crate::aws::api::{Api, Query};
use crate::aws::typed::done;
use crate::context::Task;
use crate::engine::Done;
use crate::error::{Cause, Error, Result};

pub(super) const FULL: &str = "RulesPerSecurityGroupLimitExceeded";
/// Our own code, for a quota error after which `allow_gap` applies.
pub(super) const NO_HITLESS_ORDER: &str = "NoHitlessOrder";
/// The interfaces of a deleted load balancer or function can linger this long.
const MAX_WAIT: Duration = Duration::from_secs(15 * 60);

/// Each of these means that the read was behind: a write of ours or of someone else's has overtaken it.
const STALE: [&str; 7] = [
    "InvalidGroup.Duplicate",
    "InvalidGroup.NotFound",
    "InvalidGroupId.NotFound",
    "InvalidPermission.Duplicate",
    "InvalidPermission.NotFound",
    "InvalidSecurityGroupRuleId.NotFound",
    "InvalidVpcID.NotFound",
];

pub(super) async fn execute(ec2: Client<'_>, write: &Write, task: &Task) -> Result<Done> {
    let Write { group, call, .. } = write;
    match call {
        Call::Create(new) => {
            let created = ec2.write(&call::create(new), &STALE).await?;
            let has_rules = match created.text_at("groupId").filter(|_| !new.rules.is_empty()) {
                Some(id) => send(ec2, &call::authorize(id, &new.rules)).await.is_ok(),
                None => false,
            };
            if !has_rules {
                // The group exists. The next round sends its rules again, and reports what stops them.
                return Ok(Done::default());
            }
        }
        Call::Authorize(rules, if_full) => {
            let sent = send(ec2, &call::authorize(group, rules)).await;
            sent.map_err(|error| when_full(unless_lag(error, group, rules), if_full))?;
        }
        Call::Revoke(rules) => revoke(ec2, group, rules).await?,
        Call::Describe(rules) => send(ec2, &call::describe(group, rules)).await?,
        Call::Swap(old, new, if_full) => {
            let Some(id) = ec2.rule_id(group, old).await? else {
                return Err(Error::new(
                    Cause::Stale,
                    format!("the rule {old} is no longer there"),
                ));
            };
            let sent = send(ec2, &call::modify(group, &id, &new.0, &new.1)).await;
            sent.map_err(|error| when_full(error, if_full))?;
        }
        Call::Tag(_, query) => send(ec2, query).await?,
        Call::Unlink(rules, deletion) => {
            await_unused(ec2, deletion, task).await?;
            revoke(ec2, group, rules).await?;
        }
        Call::Delete(deletion) => delete(ec2, group, deletion, task).await?,
    }
    Ok(done(call.effect()))
}

async fn send(ec2: Client<'_>, query: &Query) -> Result<()> {
    ec2.write(query, &STALE).await.map(drop)
}

/// EC2 gives one code for a group that it does not know yet, and for a peer that is out of reach for good.
fn unless_lag(error: Error, group: &str, rules: &Rules) -> Error {
    let local = rules.iter().filter(|(_, detail)| detail.owner.is_none());
    let mut ids = local
        .filter_map(|(rule, _)| rule.peer.group_id())
        .chain([group]);
    if error.code() != "InvalidGroup.NotFound" || ids.any(|id| error.message().contains(id)) {
        return error;
    }
    (error.because(Cause::Failed))
        .hint("a peer must be in this VPC, or in one that is peered with it")
}

fn when_full(error: Error, meaning: &IfFull) -> Error {
    if error.code() != FULL {
        return error;
    }
    match meaning {
        IfFull::Interleave => error.because(Cause::Stale),
        IfFull::AcceptGap => error.with_code(NO_HITLESS_ORDER).because(Cause::Stale),
        IfFull::TooMany => error
            .during("the new rules are more than the quota allows, and no old rule was removed")
            .hint("merge rules into ranges, use a second group, or ask AWS to raise the quota"),
        IfFull::Stop(None) => error
            .during("the rest of the new rules do not fit; no traffic that they allow was cut")
            .hint("use fewer rules, or ask AWS to raise the quota; a prefix list counts as its maximum size"),
        IfFull::Stop(Some(gap)) => error
            .during(format!("stopped, as the group is full and no hitless order was found: {gap}"))
            .hint("free a rule, ask AWS to raise the quota, or accept the gap with `allow_gap: true`"),
    }
}

/// In a default VPC, a revoke that matches nothing still succeeds.
async fn revoke(ec2: Client<'_>, group: &str, rules: &Rules) -> Result<()> {
    let query = call::revoke(group, rules);
    let answer = ec2.write(&query, &STALE).await?;
    if answer.items("unknownIpPermissionSet").next().is_none() {
        return Ok(());
    }
    let message = format!(
        "{} did not find every rule that it was to remove",
        query.action
    );
    Err(Error::new(Cause::Stale, message))
}

/// The interfaces that use any of the groups, and for how long it is worth waiting for them to go.
async fn users(ec2: Client<'_>, deletion: &Deletion) -> Result<(Vec<String>, Duration)> {
    let interfaces = ec2.interfaces(&deletion.groups).await?;
    let will_go = deletion.wait_for_users || interfaces.iter().all(|it| it.is_leaving);
    let labels = interfaces.into_iter().map(|interface| interface.label);
    let limit = if will_go { MAX_WAIT } else { Duration::ZERO };
    Ok((labels.collect(), limit))
}

/// A group that turns out to be undeletable must still have its rules.
async fn await_unused(ec2: Client<'_>, deletion: &Deletion, task: &Task) -> Result<()> {
    let mut waiting = task.waiting(None);
    loop {
        let (users, limit) = users(ec2, deletion).await?;
        if users.is_empty() {
            return Ok(());
        }
        if waiting.elapsed() >= limit {
            return Err(held(&users));
        }
        waiting
            .pause(&format!("in use by {}", in_words(&users)), None)
            .await?;
    }
}

async fn delete(ec2: Client<'_>, group: &str, deletion: &Deletion, task: &Task) -> Result<()> {
    let query = (Api::EC2.query("DeleteSecurityGroup").with("GroupId", group)).repeatable();
    let mut waiting = task.waiting(None);
    loop {
        let refusal = match send(ec2, &query).await {
            Err(error) if matches!(error.code(), "DependencyViolation" | "InvalidGroup.InUse") => {
                error
            }
            Err(error) if error.code() == "InvalidGroup.NotFound" => return Ok(()),
            result => return result,
        };
        let (mut holders, mut limit) = users(ec2, deletion).await?;
        for other in ec2.groups_of(&deletion.vpc).await? {
            if other.id != group && other.peer_ids().any(|id| id == group) {
                holders.push(format!("the rules of {other}"));
                limit = Duration::ZERO;
            }
        }
        // With no holder in sight, either it has only just gone or it cannot be seen from this account.
        if holders.is_empty() && waiting.elapsed() >= LAG {
            return Err(refusal.hint(
                "look for a VPC association or another account's interface, or remove the group's `self` rules first",
            ));
        }
        if !holders.is_empty() && waiting.elapsed() >= limit {
            return Err(held(&holders).with_code(refusal.code()));
        }
        waiting.pause("in use", None).await?;
    }
}

pub(super) fn held(holders: &[String]) -> Error {
    Error::failed(format!(
        "the group cannot be deleted: it is in use by {}",
        in_words(holders)
    ))
    .hint("remove what uses it, then run again")
}
