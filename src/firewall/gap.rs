//! Whether a state between the old rules and the new keeps the verdicts that those two share.

use std::fmt;

use super::region::{Placement, Region};
use super::search::{Goal, search};
use super::{Access, Rule, Ruleset};

/// A packet that the old and the new rules agree on, and that a state between them treats otherwise.
#[derive(Debug, Clone)]
pub struct Gap {
    packet: String,
    /// What it gets meanwhile.
    access: Access,
}

impl Gap {
    /// `None` when `during` is a hitless state on the way from `before` to `after`, as far as the packets go that
    /// `rules` match. After a step from a hitless state, the rules that it added and removed are enough.
    pub fn find_within<'a>(
        before: &Ruleset,
        during: &Ruleset,
        after: &Ruleset,
        rules: impl IntoIterator<Item = &'a Rule>,
    ) -> Option<Self> {
        for rule in rules {
            let direction = rule.direction;
            for access in [Access::Deny, Access::Allow] {
                let goals = [
                    Goal::verdict(before.rules(direction), access.opposite()),
                    Goal::verdict(after.rules(direction), access.opposite()),
                    Goal::verdict(during.rules(direction), access),
                ];
                let regions = Region::of(rule, Placement::Anywhere);
                if let Some(part) = search(regions, goals, Placement::Anywhere).next() {
                    let packet = part.example(direction);
                    return Some(Self { packet, access });
                }
            }
        }
        None
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is {} before and after the change, but would be {} in between",
            self.packet,
            self.access.opposite().participle(),
            self.access.participle()
        )
    }
}
