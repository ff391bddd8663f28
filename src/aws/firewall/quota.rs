//! The order of writes for a group that has no room to take all its new rules before it loses its old ones.
//!
//! The quota is adjustable and EC2 does not tell it. All that is certain is that the present rules fit, so that each
//! one removed leaves room for another. No order can allow too much, since every rule is an old or a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{discriminant, take};
use std::sync::Arc;

use ipnet::IpNet;

use super::permission::{Peer, Permission, Rules};
use super::view::Naming;
use crate::firewall::{Direction, Gap, Rule, Ruleset};

type Batch<'a> = Vec<&'a Permission>;

#[derive(Debug, PartialEq)]
pub(super) enum Move<'a> {
    /// Adds as many rules as the net gain. If these exceed the quota, the change fails before any rule is removed.
    Grow(Batch<'a>),
    /// Adds rules. If they may not fit, the text describes the gap that removing a rule first would open.
    Add(Batch<'a>, Option<String>),
    Remove(Batch<'a>),
    /// Turns one rule into another in place.
    Swap(&'a Permission, &'a Permission),
}

/// Free places for IPv4 and for IPv6 rules.
#[derive(Default, Clone, Copy)]
struct Room([usize; 2]);

impl Room {
    /// A group counts in both families. So, to be safe, does a prefix list, whose family is not known.
    fn of<'a>(rules: impl IntoIterator<Item = &'a Permission>) -> Self {
        rules.into_iter().fold(Self::default(), |room, rule| {
            room.plus(Self(match rule.peer {
                Peer::Network(IpNet::V4(_)) => [1, 0],
                Peer::Network(IpNet::V6(_)) => [0, 1],
                _ => [1, 1],
            }))
        })
    }

    fn plus(self, other: Self) -> Self {
        Self([0, 1].map(|family| self.0[family] + other.0[family]))
    }

    fn minus(self, other: Self) -> Self {
        Self([0, 1].map(|family| self.0[family].saturating_sub(other.0[family])))
    }

    fn take(&mut self, rule: &Permission) -> bool {
        let size = Self::of([rule]);
        let fits = size.minus(*self).0 == [0, 0];
        if fits {
            *self = self.minus(size);
        }
        fits
    }
}

/// Orders the writes that take one direction from `before` to `after`. With `gaps`, a rule may be removed before its
/// replacement is added.
pub(super) fn interleave<'a>(
    naming: &Naming,
    [before, after]: [&'a Rules; 2],
    direction: Direction,
    gaps: bool,
) -> Vec<Move<'a>> {
    let own = |rules: &'a Rules| rules.keys().filter(move |rule| rule.direction == direction);
    let mut order = Order {
        after,
        model: (own(before).chain(own(after)))
            .map(|rule| (rule, Arc::new(naming.rule(rule, None))))
            .collect(),
        to_add: own(after)
            .filter(|rule| !before.contains_key(rule))
            .collect(),
        to_remove: own(before)
            .filter(|rule| !after.contains_key(rule))
            .collect(),
        room: Room::default(),
        gaps,
        moves: Vec::new(),
    };
    order.grow();
    while !order.to_add.is_empty() && !order.to_remove.is_empty() {
        if !(order.remove_redundant() || order.fill_room() || order.swap()) {
            order.force();
        }
    }
    let (to_add, to_remove) = (take(&mut order.to_add), take(&mut order.to_remove));
    order.record(Vec::from_iter(to_add), |batch| Move::Add(batch, None));
    order.record(Vec::from_iter(to_remove), Move::Remove);
    order.moves
}

struct Order<'a> {
    after: &'a Rules,
    /// Every old and new rule that has not been removed.
    model: BTreeMap<&'a Permission, Arc<Rule>>,
    to_add: BTreeSet<&'a Permission>,
    to_remove: BTreeSet<&'a Permission>,
    room: Room,
    gaps: bool,
    moves: Vec<Move<'a>>,
}

impl<'a> Order<'a> {
    fn grow(&mut self) {
        // A prefix list counts as many rules, so with one of those going, the balance is not known.
        let is_list = |rule: &&Permission| matches!(rule.peer, Peer::PrefixList(_));
        if self.to_remove.iter().any(is_list) {
            return;
        }
        self.room =
            Room::of(self.to_add.iter().copied()).minus(Room::of(self.to_remove.iter().copied()));
        let batch = self.take_what_fits();
        self.room = Room::default();
        self.record(batch, Move::Grow);
    }

    fn remove_redundant(&mut self) -> bool {
        let mut batch = Vec::new();
        for old in self.to_remove.clone() {
            if self.gap(old, &[]).is_none() {
                self.remove(old);
                batch.push(old);
            }
        }
        self.room = self.room.plus(Room::of(batch.iter().copied()));
        self.record(batch, Move::Remove)
    }

    fn fill_room(&mut self) -> bool {
        let batch = self.take_what_fits();
        self.record(batch, |batch| Move::Add(batch, None))
    }

    /// EC2 changes a rule in place only to a peer of the same kind and account.
    fn swap(&mut self) -> bool {
        let count = self.moves.len();
        for old in self.to_remove.clone() {
            let is_alike = |new: &Permission| match (&old.peer, &new.peer) {
                (Peer::Network(old), Peer::Network(new)) => discriminant(old) == discriminant(new),
                (Peer::Group(_), Peer::Group(_)) => {
                    self.after.get(new).is_some_and(|new| new.owner.is_none())
                }
                (Peer::PrefixList(_), Peer::PrefixList(_)) => !self.gaps,
                _ => false,
            };
            let mut candidates = self.overlapping(old).map(|(rule, _)| rule);
            let new = candidates.find(|new| {
                self.to_add.contains(new) && is_alike(new) && self.gap(old, &[new]).is_none()
            });
            drop(candidates);
            if let Some(new) = new {
                self.remove(old);
                self.to_add.remove(new);
                self.moves.push(Move::Swap(old, new));
            }
        }
        self.moves.len() > count
    }

    /// Takes the old rule with the fewest replacements. Adds one of them in the hope that it fits, or with `gaps`
    /// removes the old rule.
    fn force(&mut self) {
        let Some((old, needed)) = self.replacements().into_iter().next() else {
            return;
        };
        match needed.first().filter(|_| !self.gaps) {
            Some(new) => {
                let gap = self.gap(old, &[]).map(|gap| gap.to_string());
                self.to_add.remove(new);
                self.moves.push(Move::Add(vec![new], gap));
            }
            None => {
                self.remove(old);
                self.room = self.room.plus(Room::of([old]));
                self.moves.push(Move::Remove(vec![old]));
            }
        }
    }

    fn record(&mut self, batch: Batch<'a>, into: impl FnOnce(Batch<'a>) -> Move<'a>) -> bool {
        let any = !batch.is_empty();
        self.moves.extend(any.then(|| into(batch)));
        any
    }

    fn remove(&mut self, old: &'a Permission) {
        self.to_remove.remove(old);
        self.model.remove(old);
    }

    /// Picks the new rules that fit the free room, starting with those that let an old rule be removed.
    fn take_what_fits(&mut self) -> Batch<'a> {
        if self.room.0 == [0, 0] {
            return Vec::new();
        }
        let useful = self.replacements().into_iter().flat_map(|(_, new)| new);
        let mut batch: Batch = useful.chain(self.to_add.clone()).collect();
        batch.retain(|new| {
            self.to_add.contains(new) && self.room.take(new) && self.to_add.remove(new)
        });
        batch
    }

    /// For each old rule, the new ones that must be there before it can go; the fewest first.
    fn replacements(&self) -> Vec<(&'a Permission, Batch<'a>)> {
        let needed_by = |old: &'a Permission| {
            let nearby = self.overlapping(old).map(|(rule, _)| rule);
            let mut needed: Batch = nearby.filter(|rule| self.to_add.contains(rule)).collect();
            for candidate in needed.clone() {
                let mut others = needed.clone();
                others.retain(|rule| *rule != candidate);
                if self.gap(old, &others).is_none() {
                    needed = others;
                }
            }
            // The last one may have to take the old rule's place, which only a peer of its own kind can.
            needed.sort_by_key(|new| discriminant(&new.peer) == discriminant(&old.peer));
            (old, needed)
        };
        let mut all: Vec<_> = self.to_remove.iter().copied().map(needed_by).collect();
        all.sort_by_key(|(_, needed)| needed.len());
        all
    }

    /// The other rules that may match a packet which `old` matches.
    fn overlapping(
        &self,
        old: &'a Permission,
    ) -> impl Iterator<Item = (&'a Permission, &Arc<Rule>)> {
        let services = old.service.traffic();
        let meets = move |rule: &Permission| match (&old.peer, &rule.peer) {
            (Peer::Network(one), Peer::Network(other)) => {
                one.contains(other) || other.contains(one)
            }
            _ => true,
        };
        (self.model.iter())
            .filter(move |(rule, model)| {
                **rule != old && meets(rule) && model.services.overlaps(&services)
            })
            .map(|(rule, model)| (*rule, model))
    }

    /// Finds traffic that the new rules allow but that would be dropped if `old` were removed and only `added` were
    /// added.
    fn gap(&self, old: &'a Permission, added: &[&Permission]) -> Option<Gap> {
        let rule = self.model.get(old)?;
        let nearby: Vec<_> = self.overlapping(old).collect();
        let ruleset = |keep: &dyn Fn(&Permission) -> bool| {
            let kept = nearby.iter().filter(|(rule, _)| keep(rule));
            Ruleset::new(kept.map(|(_, model)| Arc::clone(model)))
        };
        let during = ruleset(&|rule| !self.to_add.contains(rule) || added.contains(&rule));
        let after = ruleset(&|rule| !self.to_remove.contains(rule));
        let before = Ruleset::new([Arc::clone(rule)]);
        Gap::find_within(&before, &during, &after, [&**rule])
    }
}
