//! Finds which documents must wait for which.

use std::collections::{BTreeSet, HashMap};

use super::entry::Entry;
use super::item::{Item, Piece, Status};
use crate::load::{Data, Node, UNKNOWN};

/// A name that more documents share than this says nothing about which one is meant.
const MOST_NAMESAKES: usize = 4;
/// Text under these keys describes; it does not refer.
const DESCRIPTIVE_KEYS: [&str; 10] = [
    "source_tags",
    "target_tags",
    "tags",
    "labels",
    "description",
    "rule_desc",
    "kind",
    "state",
    "register",
    "depends_on",
];

/// Why one document waits for another. In a cycle, the weakest reasons give way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// Some text of it is the other's name.
    Name,
    /// It holds the other's id, which a back reference pasted from the cloud does too.
    Mention,
    /// Both are about one resource.
    WrittenOrder,
    /// It `depends_on` the other, or both are deleted and one was made from the other.
    Declared,
    /// It is the other's child, or uses its result.
    Required,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Wait {
    pub waiter: usize,
    pub awaited: usize,
    pub reason: Reason,
}

/// The id itself, then its parents, nearest first.
pub(super) fn with_parents(id: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(id), |id| Some(id.rsplit_once('/')?.0)).filter(|id| !id.is_empty())
}

fn goes(piece: &Piece) -> bool {
    piece.items.iter().any(Item::goes)
}

fn active(piece: &Piece) -> impl Iterator<Item = &Item> {
    piece
        .items
        .iter()
        .filter(|item| item.status != Status::Skipped)
}

/// The waits that follow from ids and names.
pub(super) fn by_content(pieces: &[Piece]) -> BTreeSet<Wait> {
    let mut waits = BTreeSet::new();
    if pieces.len() < 2 {
        return waits;
    }
    let (mut ids, mut names) = (
        HashMap::<&str, Vec<usize>>::new(),
        HashMap::<String, Vec<usize>>::new(),
    );
    for (index, piece) in pieces.iter().enumerate() {
        for Item { identity, .. } in piece.items.iter().filter(|item| item.defines()) {
            ids.entry(&identity.id).or_default().push(index);
            names
                .entry(identity.name.to_lowercase())
                .or_default()
                .push(index);
        }
    }
    names.retain(|name, pieces| {
        !name.is_empty() && !name.contains(UNKNOWN) && pieces.len() <= MOST_NAMESAKES
    });
    let definers = |id: &str| {
        with_parents(id)
            .find_map(|id| ids.get(id))
            .into_iter()
            .flatten()
            .copied()
    };
    for (index, piece) in pieces.iter().enumerate() {
        let mut needs = |other: usize, reason| {
            // What is deleted goes after all that needs it.
            let (waiter, awaited) = if goes(&pieces[other]) {
                (other, index)
            } else {
                (index, other)
            };
            waits.extend((other != index).then_some(Wait {
                waiter,
                awaited,
                reason,
            }));
        };
        for item in active(piece) {
            let id = item.identity.id.as_str();
            // A read may well come first, to decide whether the parent is needed.
            let kinship = if item.defines() && !id.contains(UNKNOWN) {
                Reason::Required
            } else {
                Reason::Mention
            };
            let first_parent = if item.status == Status::Idle {
                Some(id)
            } else {
                with_parents(id).nth(1)
            };
            first_parent
                .into_iter()
                .flat_map(definers)
                .for_each(|parent| needs(parent, kinship));
            item.identity
                .needs
                .iter()
                .flat_map(|id| definers(id))
                .for_each(|other| needs(other, Reason::Mention));
            let own_name = item.identity.name.to_lowercase();
            each_reference(&item.source.node, &mut |text| {
                let text = text.to_lowercase();
                if text.contains('/') && text != id {
                    definers(&text).for_each(|other| needs(other, Reason::Mention));
                }
                if text != own_name {
                    let namesakes = names.get(&text).map_or(&[][..], Vec::as_slice);
                    let is_near = |other: &&usize| {
                        pieces[**other]
                            .items
                            .iter()
                            .any(|other| other.identity.account == item.identity.account)
                    };
                    // Where a name is used on several clouds, the nearest one is meant.
                    let any_near = namesakes.iter().any(|other| is_near(&other));
                    namesakes
                        .iter()
                        .filter(|other| !any_near || is_near(other))
                        .for_each(|other| needs(*other, Reason::Name));
                }
            });
        }
    }
    waits.extend(written_order(pieces));
    waits
}

fn each_reference<'a>(node: &'a Node, visit: &mut impl FnMut(&'a str)) {
    match &node.data {
        Data::Text(text, _) => visit(text),
        Data::List(items) => items.iter().for_each(|item| each_reference(item, visit)),
        Data::Map(entries) => {
            for (key, value) in entries {
                if key.name.contains('/') {
                    visit(&key.name);
                }
                if !DESCRIPTIVE_KEYS
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(&key.name))
                {
                    each_reference(value, visit);
                }
            }
        }
        _ => {}
    }
}

/// Chains the documents about each resource. Files come in no meaningful order, so a read or action in another
/// file than the definition comes after it.
fn written_order(pieces: &[Piece]) -> Vec<Wait> {
    let mut about: HashMap<&str, Vec<(usize, &Item)>> = HashMap::new();
    for (index, piece) in pieces.iter().enumerate() {
        for item in
            active(piece).filter(|item| item.status != Status::Idle && !item.identity.id.is_empty())
        {
            about
                .entry(&item.identity.id)
                .or_default()
                .push((index, item));
        }
    }
    let mut waits = Vec::new();
    for mut chain in about.into_values().filter(|chain| chain.len() > 1) {
        let file = |item: &Item| item.source.node.place.file.clone();
        if let Some((_, definition)) = chain.iter().find(|(_, item)| item.defines()).copied() {
            chain.sort_by_key(|(_, item)| (file(item) == file(definition)) == definition.goes());
        }
        let pairs = chain.windows(2).filter(|pair| pair[0].0 != pair[1].0);
        waits.extend(pairs.map(|pair| Wait {
            waiter: pair[1].0,
            awaited: pair[0].0,
            reason: Reason::WrittenOrder,
        }));
    }
    waits
}

/// The waits that follow from registered names.
pub(super) fn by_reference(pieces: &[Piece], entries: &[Entry]) -> Vec<Wait> {
    let mut of_entry = vec![Vec::new(); entries.len()];
    for (index, piece) in pieces.iter().enumerate() {
        of_entry[piece.entry].push(index);
    }
    let mut waits = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let entry = &entries[piece.entry];
        for &other_entry in entry.uses.union(&entry.depends_on) {
            for &other in &of_entry[other_entry] {
                let reversed = entry.absent
                    && entries[other_entry].absent
                    && !entry.reads.contains(&other_entry);
                let (waiter, awaited) = if reversed {
                    (other, index)
                } else {
                    (index, other)
                };
                let reason = if entry.reads.contains(&other_entry) {
                    Reason::Required
                } else {
                    Reason::Declared
                };
                waits.push(Wait {
                    waiter,
                    awaited,
                    reason,
                });
            }
        }
    }
    waits
}
