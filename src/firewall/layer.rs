//! A firewall that can leave a packet to the ones after it, as Google's policies do.
//!
//! Nothing is known of those, so each question is put to two [`Ruleset`]s: one in which they allow all that reaches
//! them, and one in which they deny it.

use std::sync::Arc;

use super::explain::{Explanation, Finding};
use super::{Access, Change, Direction, Expectation, Rule, Ruleset};
use crate::engine::{self, Verdict};
use crate::error::Result;
use crate::load::Located;
use crate::report::Traffic;

const UNMATCHED: &str = "default (no rule matches it)";

/// What a rule does with the packets that it matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Allow,
    Deny,
    /// They skip this firewall's other rules, and go on to the next firewall.
    Pass,
}

impl From<Access> for Fate {
    fn from(access: Access) -> Self {
        match access {
            Access::Allow => Self::Allow,
            Access::Deny => Self::Deny,
        }
    }
}

impl Fate {
    fn assuming(self, beyond: Access) -> Access {
        match self {
            Self::Allow => Access::Allow,
            Self::Deny => Access::Deny,
            Self::Pass => beyond,
        }
    }
}

/// Rules, highest precedence first, each with a fate that stands in for its `access`. What none matches is passed on.
#[derive(Debug, Clone, Default)]
pub struct Layer(pub Vec<(Fate, Rule)>);

impl FromIterator<(Fate, Rule)> for Layer {
    fn from_iter<I: IntoIterator<Item = (Fate, Rule)>>(rules: I) -> Self {
        Self(rules.into_iter().collect())
    }
}

/// The rules that give this verdict to all that is left.
pub(super) fn last_rules(access: Access) -> [Arc<Rule>; 2] {
    Direction::BOTH.map(|direction| Arc::new(Rule::fallback(UNMATCHED, direction, access)))
}

impl Layer {
    /// Its rules, if what they pass on gets this verdict.
    pub(super) fn assuming(&self, beyond: Access) -> Vec<Arc<Rule>> {
        self.rules_by(|fate| fate.assuming(beyond))
    }

    fn rules_by(&self, access: impl Fn(Fate) -> Access) -> Vec<Arc<Rule>> {
        let rule = |(fate, rule): &(Fate, Rule)| {
            Arc::new(Rule {
                access: access(*fate),
                ..rule.clone()
            })
        };
        self.0.iter().map(rule).collect()
    }

    fn ruleset_by(&self, access: impl Fn(Fate) -> Access) -> Ruleset {
        let last = last_rules(access(Fate::Pass));
        Ruleset::new(self.rules_by(access).into_iter().chain(last))
    }

    fn ruleset(&self, beyond: Access) -> Ruleset {
        self.ruleset_by(|fate| fate.assuming(beyond))
    }

    fn passes(&self, rule: &Rule) -> bool {
        rule.label == UNMATCHED
            || (self.0.iter()).any(|(fate, own)| *fate == Fate::Pass && own.label == rule.label)
    }

    fn participle(&self, rule: &Rule) -> &'static str {
        match self.passes(rule) {
            true => "passed on",
            false => rule.access.participle(),
        }
    }

    /// What is allowed or denied from now on, and then what no longer is.
    pub fn traffic_to(&self, after: &Self) -> Traffic {
        // The packets that did not have the fate `old`, or with `had` those that did, and that now have the fate `new`.
        let flows = |had: bool, old: Fate, new: Fate| {
            let allow_if = |holds: bool| if holds { Access::Allow } else { Access::Deny };
            let before = self.ruleset_by(|fate| allow_if((fate == old) != had));
            Change::between(&before, &after.ruleset_by(|fate| allow_if(fate == new))).opened
        };
        let opens = |opened| {
            let change = Change {
                opened,
                closed: Vec::new(),
            };
            let mut traffic = change.traffic();
            for (line, flow) in traffic.lines.iter_mut().zip(&change.opened) {
                line.internet |= flow.may_be_from_internet();
            }
            traffic
        };
        let closes = |closed| {
            Change {
                opened: Vec::new(),
                closed,
            }
            .traffic()
        };
        let mut traffic = opens(flows(false, Fate::Allow, Fate::Allow));
        let undenied = opens(flows(true, Fate::Deny, Fate::Pass));
        traffic.add(undenied.remarking("(if another firewall allows it)"));
        traffic.add(closes(flows(false, Fate::Deny, Fate::Deny)));
        let unallowed = closes(flows(true, Fate::Allow, Fate::Pass));
        traffic.add(unallowed.remarking("(unless another firewall allows it)"));
        traffic
    }

    /// An expectation holds only if these rules decide all of its traffic themselves.
    pub fn check_all(&self, expectations: &[Located<Expectation>]) -> Result<()> {
        Expectation::check_each(expectations, |one| {
            let (_, wanted) = one.question()?;
            one.check_by(&self.ruleset(wanted.opposite()), |rule| {
                self.participle(rule)
            })
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        self.ruleset(Access::Deny).warnings()
    }

    /// The answer to the `explain` command. It is undecided if any of the traffic may be passed on.
    pub fn answer(&self, address: &str, asked: &engine::Question) -> Result<engine::Explanation> {
        let closed = self.ruleset(Access::Deny).explain_asked(asked)?;
        let open = self.ruleset(Access::Allow).explain_asked(asked)?;
        let is_unsure = |answer: &Explanation| {
            let rests_on_unseen = |found: &Finding| {
                (found.regions.iter()).any(|region| !region.peer.memberships.is_empty())
            };
            (answer.findings.iter()).any(|found| self.passes(&found.rule) || rests_on_unseen(found))
        };
        let (verdict, answers) = match (closed.verdict(), open.verdict()) {
            (Verdict::Allowed, _) => (Verdict::Allowed, vec![closed]),
            (_, Verdict::Denied) => (Verdict::Denied, vec![open]),
            _ if is_unsure(&closed) || is_unsure(&open) => (Verdict::Undecided, vec![closed, open]),
            (verdict, _) => (verdict, vec![closed]),
        };
        let mut reasons = Vec::new();
        for answer in answers {
            let mut more = answer.reasons_by(|rule| self.participle(rule));
            more.retain(|reason| !reasons.contains(reason));
            reasons.extend(more);
        }
        Ok(engine::Explanation {
            address: address.to_owned(),
            verdict,
            reasons,
        })
    }
}
