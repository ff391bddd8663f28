//! The writes that take an existing group to its wanted rules and tags, in a hitless order.

use std::collections::HashSet;

use serde_json::Value;

use super::call::{Call, IfFull};
use super::execute::{FULL, NO_HITLESS_ORDER};
use super::group::Group;
use super::permission::{Detail, Permission, Rules};
use super::quota::{Move, interleave};
use super::spec::{Managed, Spec};
use super::view::Naming;
use crate::aws::tagging;
use crate::engine::{Document, Intent};
use crate::firewall::Direction;
use crate::http::json::items;

pub(super) fn update(
    document: &Document<Spec>,
    naming: &Naming,
    before: &Group,
    after: &Group,
) -> Vec<Call> {
    let met = |code| document.retried.iter().any(|error| error.code() == code);
    // A group that this run has made has no traffic to protect.
    let is_new = document.has_sent(&Intent::Create);
    let mut calls = if met(FULL) {
        within_quota(
            naming,
            [&before.rules, &after.rules],
            document.spec.allow_gap,
            is_new || met(NO_HITLESS_ORDER),
        )
    } else {
        let added = by_direction(&after.rules, |rule, _| !before.rules.contains_key(rule));
        let removed = by_direction(&before.rules, |rule, _| !after.rules.contains_key(rule));
        let added = added.map(|rules| Call::Authorize(rules, IfFull::Interleave));
        added.chain(removed.map(Call::Revoke)).collect()
    };
    let is_reworded = |rule: &Permission, new: &Detail| {
        (before.rules.get(rule)).is_some_and(|old| old.description != new.description)
    };
    calls.extend(by_direction(&after.rules, is_reworded).map(Call::Describe));
    let tags = tagging::ec2_writes(&before.id, &before.tags, &after.tags);
    calls.extend(
        tags.into_iter()
            .map(|(intent, query)| Call::Tag(intent, query)),
    );
    calls
}

/// The chosen rules of each direction that has any.
pub(super) fn by_direction(
    rules: &Rules,
    is_chosen: impl Fn(&Permission, &Detail) -> bool,
) -> impl Iterator<Item = Rules> {
    let chosen = rules
        .iter()
        .filter(|(rule, detail)| is_chosen(rule, detail));
    let (inbound, outbound): (Rules, Rules) = chosen
        .map(|(rule, detail)| (rule.clone(), detail.clone()))
        .partition(|(rule, _)| rule.direction == Direction::Inbound);
    [inbound, outbound]
        .into_iter()
        .filter(|rules| !rules.is_empty())
}

fn within_quota(naming: &Naming, sides: [&Rules; 2], allow_gap: bool, gaps: bool) -> Vec<Call> {
    let [before, after] = sides;
    let with_detail = |rules: &Rules, rule: &Permission| {
        (rule.clone(), rules.get(rule).cloned().unwrap_or_default())
    };
    let pick = |rules, batch: Vec<&Permission>| {
        batch
            .into_iter()
            .map(|rule| with_detail(rules, rule))
            .collect()
    };
    let if_full = |gap| {
        if allow_gap && !gaps {
            IfFull::AcceptGap
        } else {
            IfFull::Stop(gap)
        }
    };
    let mut moves: Vec<Move> = (Direction::BOTH.into_iter())
        .flat_map(|direction| interleave(naming, sides, direction, gaps))
        .collect();
    // Both directions must be known to fit before either loses a rule.
    moves.sort_by_key(|step| !matches!(step, Move::Grow(_)));
    let call = |step| match step {
        Move::Grow(batch) => Call::Authorize(pick(after, batch), IfFull::TooMany),
        Move::Add(batch, gap) => Call::Authorize(pick(after, batch), if_full(gap)),
        Move::Remove(batch) => Call::Revoke(pick(before, batch)),
        Move::Swap(old, new) => Call::Swap(old.clone(), with_detail(after, new), if_full(None)),
    };
    moves.into_iter().map(call).collect()
}

/// Whether the read has missed a write of this run. A plan made from such a read could cut traffic, by counting on
/// a rule that is already gone.
pub(super) fn misses_a_write(document: &Document<Spec>, group: &Group) -> bool {
    let Some((last, _)) = document.history.last() else {
        return false;
    };
    // The first outbound rule can appear after its group does, and would then escape the purge.
    if *last == Intent::Create
        && document.spec.managed(Direction::Outbound) != Managed::Nothing
        && group.rules_of(Direction::Outbound).next().is_none()
    {
        return true;
    }
    let present: HashSet<String> = group.rules.keys().map(ToString::to_string).collect();
    let any = |effect: &Value, key: &str, shown: bool| {
        let mut rules = items(&effect[key]).filter_map(Value::as_str);
        rules.any(|rule| present.contains(rule) == shown)
    };
    (document.history.iter())
        .any(|(_, effect)| any(effect, "added", false) || any(effect, "removed", true))
}
