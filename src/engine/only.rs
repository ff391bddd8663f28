//! `--only`.

use std::collections::{HashMap, HashSet};

use super::Options;
use super::item::{Item, Piece};
use super::relations::{Reason, Wait};
use crate::error::{Error, Result};

/// For each piece, whether `--only` names it or something named needs it.
pub(super) fn select(pieces: &[Piece], waits: &[Wait], options: &Options) -> Result<Vec<bool>> {
    fn names(piece: &Piece) -> impl Iterator<Item = &str> {
        piece.items.iter().flat_map(|item| {
            let register = item
                .source
                .common
                .register
                .as_ref()
                .map(|name| name.as_str());
            [
                Some(item.identity.name.as_str()),
                Some(&item.identity.address),
                item.origin.as_deref(),
                register,
            ]
            .into_iter()
            .flatten()
        })
    }
    let mut queue = Vec::new();
    for name in &options.only {
        let before = queue.len();
        queue.extend((0..pieces.len()).filter(|piece| {
            !name.is_empty() && names(&pieces[*piece]).any(|known| known.eq_ignore_ascii_case(name))
        }));
        if queue.len() == before {
            return Err(Error::input(format!(
                "--only {name}: no resource has that name, and no result is registered under it"
            ))
            .suggest(name, pieces.iter().flat_map(names)));
        }
    }
    let mut needs = vec![Vec::new(); pieces.len()];
    // A delete takes along its children and declared dependants, not whatever happens to mention it.
    let goes = |piece: usize| pieces[piece].items.iter().any(Item::goes);
    for wait in waits
        .iter()
        .filter(|wait| wait.reason >= Reason::WrittenOrder || !goes(wait.waiter))
    {
        needs[wait.waiter].push(wait.awaited);
    }
    // The rules of one policy are safe only together.
    let mut of_policy: HashMap<(usize, &str), Vec<usize>> = HashMap::new();
    let policy = |piece: usize| {
        Some((
            pieces[piece].entry,
            pieces[piece].items.first()?.origin.as_deref()?,
        ))
    };
    (0..pieces.len()).for_each(|piece| {
        policy(piece)
            .into_iter()
            .for_each(|key| of_policy.entry(key).or_default().push(piece))
    });
    let mut selected = vec![false; pieces.len()];
    while let Some(piece) = queue.pop() {
        if !std::mem::replace(&mut selected[piece], true) {
            queue.extend(&needs[piece]);
            queue.extend(
                policy(piece)
                    .and_then(|key| of_policy.remove(&key))
                    .unwrap_or_default(),
            );
        }
    }
    Ok(selected)
}

pub(super) fn warn_of_left_out(selected: &mut [Piece], left_out: &[Piece]) {
    let items = left_out
        .iter()
        .flat_map(|piece| &piece.items)
        .filter(|item| item.defines());
    let mut scopes: HashSet<_> = items
        .filter_map(Item::joint_scope)
        .map(|(kind, scope)| (kind, scope.to_owned()))
        .collect();
    for item in selected.iter_mut().flat_map(|piece| &mut piece.items) {
        if item
            .joint_scope()
            .is_some_and(|(kind, scope)| scopes.remove(&(kind, scope.to_owned())))
        {
            item.warnings.push("--only leaves out other rules beside it: a deny among them that is not applied yet guards nothing".into());
        }
    }
}
