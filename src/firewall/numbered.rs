//! A hitless order for numbered first-match rules that can only be written one at a time.
//!
//! Every step keeps the verdicts that the state before it shares with the wanted rules. A packet's verdict thus
//! changes at most once, and the rest of an order is still hitless for a run that starts again half-way.
//!
//! It is always safe to add the lowest missing rule and, once none is missing, to remove the highest stale one. So only
//! a number that is taken or a full quota makes a search necessary. It tries the states that are nearest to the goal
//! first, and bridges with temporary copies of rules. A rule that is already as wanted is never written.
//!
//! Where rules can pass a packet on, each step is judged twice: as if later firewalls allowed it, and as if they denied it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::layer::{self, Layer};
use super::{Access, Gap, Rule, Ruleset};

/// The search gives up after it has judged this many steps beyond those that lead straight to the goal.
const MOST_TRIALS: usize = 10_000;
/// How far from its neighbour a temporary rule goes, which leaves numbers for further ones in between.
const BRIDGE_DISTANCE: u32 = 16;

/// A cloud's rule, without its number.
pub trait Numbered: Clone + PartialEq {
    /// The verdicts that a packet may get once a rule has passed it on, or none has matched it.
    const BEYOND: &[Access];

    /// What it means for traffic.
    fn meaning(&self) -> Layer;

    /// Whether the two count against the same quota.
    fn shares_quota(&self, other: &Self) -> bool;
}

/// Rules that share one range of numbers. The lowest number that matches decides.
pub type List<R> = BTreeMap<u32, R>;

pub struct Limits {
    pub numbers: RangeInclusive<u32>,
    /// How many rules fit in each quota.
    pub room: usize,
}

/// One write: the number holds `before`, and is to hold `after`.
#[derive(Debug, Clone, PartialEq)]
pub struct Step<R> {
    pub number: u32,
    pub before: Option<R>,
    pub after: Option<R>,
    /// `after` is a temporary copy, which a later step takes away.
    pub is_bridge: bool,
}

/// What stands in the way where the search came nearest to the goal.
#[derive(Debug)]
pub struct Impasse {
    /// A number that is still to be written, and what that would disturb.
    pub gap: Option<(u32, Gap)>,
    /// The quota had no room for a rule. Otherwise it is free numbers that are lacking.
    pub is_full: bool,
}

/// For rules that filter nothing yet: the fewest writes, with those that make room first.
pub fn any_order<R: Numbered>(live: &List<R>, wanted: &List<R>) -> Vec<Step<R>> {
    let stays = |number: &u32, old: &R| wanted.get(number).is_some_and(|it| it.shares_quota(old));
    let step = |number: &u32, before: Option<&R>, after: Option<&R>| Step {
        number: *number,
        before: before.cloned(),
        after: after.cloned(),
        is_bridge: false,
    };
    let gone = live.iter().filter(|(number, old)| !stays(number, old));
    let mut steps = Vec::from_iter(gone.map(|(number, old)| step(number, Some(old), None)));
    for (number, new) in wanted {
        let old = live.get(number).filter(|old| stays(number, old));
        steps.extend((old != Some(new)).then(|| step(number, old, Some(new))));
    }
    steps
}

pub fn hitless_order<R: Numbered>(
    live: &List<R>,
    wanted: &List<R>,
    limits: &Limits,
) -> Result<Vec<Step<R>>, Impasse> {
    let mut rules: Vec<&R> = Vec::new();
    let [live, wanted] = [live, wanted].map(|list| {
        let mut state = State::new();
        for (number, rule) in list {
            let known = rules.iter().position(|known| *known == rule);
            state.insert(*number, known.unwrap_or(rules.len()));
            rules.extend(known.is_none().then_some(rule));
        }
        state
    });
    let outlook = |&beyond: &Access| Outlook {
        meanings: (rules.iter().map(|rule| rule.meaning().assuming(beyond))).collect(),
        last: layer::last_rules(beyond).into(),
    };
    let search = Search {
        outlooks: R::BEYOND.iter().map(outlook).collect(),
        rules,
        live,
        wanted,
        limits,
    };
    search.run()
}

/// Each number with the position of its rule in [`Search::rules`].
type State = BTreeMap<u32, usize>;
/// A number and what it is to hold.
type Move = (u32, Option<usize>);
/// How many wanted rules are missing, and how many others are there.
type Distance = (usize, usize);

struct Search<'a, R> {
    rules: Vec<&'a R>,
    outlooks: Vec<Outlook>,
    live: State,
    wanted: State,
    limits: &'a Limits,
}

/// What the rules mean, given one of the verdicts in [`Numbered::BEYOND`].
struct Outlook {
    /// In the order of [`Search::rules`].
    meanings: Vec<Vec<Arc<Rule>>>,
    /// They decide what no rule matches.
    last: Vec<Arc<Rule>>,
}

/// A state that safe steps lead to.
struct Reached {
    state: State,
    /// The position of the state before it, and the move from there.
    from: Option<(usize, Move)>,
}

fn moved(state: &State, (number, rule): Move) -> State {
    let mut next = state.clone();
    match rule {
        Some(rule) => next.insert(number, rule),
        None => next.remove(&number),
    };
    next
}

/// The entries of `state` that `other` does not have.
fn beyond(state: &State, other: &State) -> Vec<(u32, usize)> {
    let entries = state.iter().map(|(number, rule)| (*number, *rule));
    Vec::from_iter(entries.filter(|(number, rule)| other.get(number) != Some(rule)))
}

impl<R: Numbered> Search<'_, R> {
    fn run(&self) -> Result<Vec<Step<R>>, Impasse> {
        let (missing, stale) = self.distance(&self.live);
        let mut trials = MOST_TRIALS + (missing + stale).pow(2);
        let mut seen = HashSet::from([self.live.clone()]);
        let mut reached = vec![Reached {
            state: self.live.clone(),
            from: None,
        }];
        let (mut waiting, mut is_full) = (BinaryHeap::new(), false);
        loop {
            let last = reached.len() - 1;
            let state = &reached[last].state;
            if *state == self.wanted {
                return Ok(self.steps(&reached, last));
            }
            let distance = self.distance(state);
            for (rank, one) in self.moves(state).into_iter().enumerate() {
                if self.fits(state, one) {
                    let after = self.distance_after(state, distance, one);
                    waiting.push((Reverse(after), last, Reverse(rank), one));
                } else {
                    is_full = true;
                }
            }
            let next = loop {
                let Some((_, from, _, one)) = waiting.pop().filter(|_| trials > 0) else {
                    let gap = self.nearest_gap(&reached);
                    return Err(Impasse { gap, is_full });
                };
                let state = moved(&reached[from].state, one);
                if !seen.contains(&state) {
                    trials -= 1;
                    if self.gap(&reached[from].state, one).is_none() {
                        let from = Some((from, one));
                        break Reached { state, from };
                    }
                }
            };
            seen.insert(next.state.clone());
            reached.push(next);
        }
    }

    fn distance(&self, state: &State) -> Distance {
        let missing = beyond(&self.wanted, state).len();
        (missing, state.len() + missing - self.wanted.len())
    }

    fn distance_after(&self, state: &State, (missing, stale): Distance, one: Move) -> Distance {
        let wanted = self.wanted.get(&one.0).copied();
        let share = |held: Option<usize>| {
            [wanted, held].map(|it| usize::from(it.is_some() && held != wanted))
        };
        let (old, new) = (share(state.get(&one.0).copied()), share(one.1));
        (missing + new[0] - old[0], stale + new[1] - old[1])
    }

    /// The moves that write a number as it is wanted, in the order that is likeliest to be safe.
    fn direct_moves(&self, state: &State) -> Vec<Move> {
        let missing = beyond(&self.wanted, state).into_iter();
        let gone = (state.keys().rev()).filter(|number| !self.wanted.contains_key(number));
        (missing.map(|(number, rule)| (number, Some(rule))))
            .chain(gone.map(|number| (*number, None)))
            .collect()
    }

    fn moves(&self, state: &State) -> Vec<Move> {
        let mut moves = self.direct_moves(state);
        let (stale, missing) = (beyond(state, &self.wanted), beyond(&self.wanted, state));
        if missing.is_empty() {
            return moves;
        }
        // Emptying a number that is wanted for another rule makes room until that one can come.
        let taken = stale.iter().filter(|it| self.wanted.contains_key(&it.0));
        moves.extend(taken.map(|(number, _)| (*number, None)));
        for &(number, rule) in stale.iter().chain(&missing) {
            let beside = self.free_beside(state, number).into_iter().flatten();
            moves.extend(beside.map(|free| (free, Some(rule))));
        }
        // Where numbers lie close together, stale rules make way by moving up one after another.
        let pairs = stale.iter().zip(stale.iter().skip(1));
        let close = pairs.filter(|(lower, upper)| lower.0 + 1 == upper.0);
        moves.extend(close.map(|(lower, upper)| (upper.0, Some(lower.1))));
        moves
    }

    /// A number in the nearest gap above this one, and one in the nearest gap below.
    fn free_beside(&self, state: &State, number: u32) -> [Option<u32>; 2] {
        let lists = [state, &self.live, &self.wanted];
        let is_taken = |number: &u32| lists.iter().any(|list| list.contains_key(number));
        let pick = |numbers: &mut dyn Iterator<Item = u32>| {
            let gap = numbers.skip_while(is_taken).take_while(|it| !is_taken(it));
            let gap = Vec::from_iter(gap.take(2 * BRIDGE_DISTANCE as usize));
            gap.get(gap.len().saturating_sub(1) / 2).copied()
        };
        let (first, last) = (*self.limits.numbers.start(), *self.limits.numbers.end());
        [
            pick(&mut (number..=last)),
            pick(&mut (first..=number).rev()),
        ]
    }

    fn fits(&self, state: &State, (number, rule): Move) -> bool {
        rule.is_none_or(|rule| {
            let others = state.iter().filter(|(other, _)| **other != number);
            let rivals = others.filter(|(_, it)| self.rules[**it].shares_quota(self.rules[rule]));
            rivals.count() < self.limits.room
        })
    }

    fn gap(&self, state: &State, one: Move) -> Option<Gap> {
        (self.outlooks.iter()).find_map(|outlook| self.gap_in(outlook, state, one))
    }

    fn gap_in(
        &self,
        Outlook { meanings, last }: &Outlook,
        state: &State,
        one: Move,
    ) -> Option<Gap> {
        let touched = state.get(&one.0).copied().into_iter().chain(one.1);
        let touched = Vec::from_iter(touched.flat_map(|rule| &meanings[rule]));
        let ruleset = |state: &State| {
            let rules = state.values().flat_map(|rule| &meanings[*rule]);
            let matters = |rule: &&Arc<Rule>| touched.iter().any(|it| it.may_overlap(rule));
            Ruleset::new(rules.filter(matters).chain(last).cloned())
        };
        let [before, during, after] = [state, &moved(state, one), &self.wanted].map(ruleset);
        Gap::find_within(&before, &during, &after, touched.iter().map(|it| &***it))
    }

    fn steps(&self, reached: &[Reached], mut at: usize) -> Vec<Step<R>> {
        let rule = |position: usize| self.rules[position].clone();
        let mut steps = Vec::new();
        while let Some((from, (number, after))) = reached[at].from {
            steps.push(Step {
                number,
                before: reached[from].state.get(&number).copied().map(rule),
                after: after.map(rule),
                is_bridge: after.is_some() && after.as_ref() != self.wanted.get(&number),
            });
            at = from;
        }
        steps.reverse();
        steps
    }

    fn nearest_gap(&self, reached: &[Reached]) -> Option<(u32, Gap)> {
        let states = reached.iter().map(|it| &it.state);
        let state = states.min_by_key(|state| self.distance(state))?;
        let mut direct = self.direct_moves(state).into_iter();
        direct.find_map(|one| Some((one.0, self.gap(state, one)?)))
    }
}
