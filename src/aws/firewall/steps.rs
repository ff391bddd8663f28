//! The writes that take an existing group to its wanted rules and tags, in a hitless order.

use std::collections::HashSet;

use serde_json::Value;

use super::call::{Call, IfFull};
use super::execute::{FULL, NO_HITLESS_ORDER};
use super::group::Group;
use super::permission::{Detail, Permission, Rules};
use super::quota::{Move, interleave};
use super::spec::{Managed, Spec};
use super::text::Tags;
use super::view::Naming;
use crate::engine::Document;
use crate::firewall::Direction;

pub(super) fn update(
    document: &Document<Spec>,
    naming: &Naming,
    before: &Group,
    after: &Group,
) -> Vec<Call> {
    let met = |code| document.setbacks.iter().any(|error| error.code() == code);
    let mut calls = if met(FULL) {
        within_quota(
            naming,
            [&before.rules, &after.rules],
            document.spec.allow_gap,
            met(NO_HITLESS_ORDER),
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

    // Removing first leaves room under the limit on tags.
    let gone: Vec<String> = (before
        .tags
        .keys()
        .filter(|key| !after.tags.contains_key(*key)))
    .cloned()
    .collect();
    let mut new: Tags = after.tags.clone();
    new.retain(|key, value| before.tags.get(key) != Some(value));
    calls.extend((!gone.is_empty()).then_some(Call::Untag(gone)));
    calls.extend((!new.is_empty()).then_some(Call::Tag(new)));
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
        Move::Swap(old, new) => Call::Swap {
            old: old.clone(),
            new: with_detail(after, new),
            if_full: if_full(None),
        },
    };
    moves.into_iter().map(call).collect()
}

/// A write of this run that the read does not show yet. A plan made from such a read could cut traffic, by
/// counting on a rule that is already gone.
pub(super) fn unseen(document: &Document<Spec>, group: &Group) -> Option<Call> {
    let (last, _) = document.done.last()?;
    // The first outbound rule can appear after its group does, and would then escape the purge.
    if *last == format!("create {}", group.name)
        && document.spec.managed(Direction::Outbound) != Managed::Nothing
        && !group
            .rules
            .keys()
            .any(|rule| rule.direction == Direction::Outbound)
    {
        return Some(Call::Await(last.clone()));
    }
    let present: HashSet<String> = group.rules.keys().map(ToString::to_string).collect();
    let any = |effect: &Value, key: &str, shown: bool| {
        let rules = effect
            .get(key)
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        rules
            .filter_map(Value::as_str)
            .any(|rule| present.contains(rule) == shown)
    };
    let missed = (document.done.iter())
        .find(|(_, effect)| any(effect, "added", false) || any(effect, "removed", true));
    missed.map(|(intent, _)| Call::Await(intent.clone()))
}
