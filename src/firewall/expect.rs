//! `expect`: what a document says must hold for its traffic, whatever the rules come to be.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::explain::checked_peers;
use super::{Access, Direction, Question, Rule, Ruleset, Words};

/// Traffic that the planned rules must wholly allow or wholly deny, or nothing is written.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// Services that must be allowed, such as `tcp:443`.
    pub allow: Option<Words>,
    /// Services that must be denied.
    pub deny: Option<Words>,
    /// The sources of inbound traffic: networks, groups, `internet` or `any`.
    pub from: Option<Words>,
    /// The destinations of outbound traffic.
    pub to: Option<Words>,
    /// Which of the machines behind the firewall this is about. The default is all of them.
    pub target: Option<Words>,
}

impl Expectation {
    /// What it asks and the answer that it wants, or what is wrong with the way it is written.
    pub fn question(&self) -> Result<(Question, Access), String> {
        let (access, services) = Access::one_of(self.allow.as_ref(), self.deny.as_ref())
            .ok_or("an expectation takes exactly one of `allow` and `deny`")?;
        let (direction, peers) = match (&self.from, &self.to) {
            (Some(peers), None) => (Direction::Inbound, peers),
            (None, Some(peers)) => (Direction::Outbound, peers),
            _ => {
                let message = "an expectation takes exactly one of `from` (inbound) and `to` \
                               (outbound); `target` names machines behind the firewall";
                return Err(message.into());
            }
        };
        let mut question = Question::new(direction, services, peers)?;
        if let Some(targets) = &self.target {
            question.targets = checked_peers(targets)?;
        }
        Ok((question, access))
    }

    /// Fails, naming the rule and a packet, unless the expectation is sure to hold.
    pub fn check(&self, rules: &Ruleset) -> Result<(), String> {
        self.check_by(rules, |rule| rule.access.participle())
    }

    /// The same, with another word for what each rule does.
    pub(super) fn check_by(
        &self,
        rules: &Ruleset,
        participle: impl Fn(&Rule) -> &'static str,
    ) -> Result<(), String> {
        let (question, wanted) = self.question()?;
        let findings = rules.explain(&question)?.findings;
        if findings.is_empty() {
            return Err(format!(
                "expectation `{self}` is about no packet: its peer and its target are of different \
                 address families"
            ));
        }
        let Some(found) = findings.iter().find(|found| found.rule.access != wanted) else {
            return Ok(());
        };
        let example = found.regions.first();
        let packet = example.map(|region| region.example(question.direction));
        let packet = packet.unwrap_or_default();
        let (access, rule) = (participle(&found.rule), &found.rule.label);
        if let Some(symbols) = &found.condition {
            return Err(format!(
                "expectation `{self}` cannot be decided: {packet} would be {access} by {rule}, and \
                 what is in {symbols} cannot be seen from here"
            ));
        }
        let only_ipv6 = example.is_some_and(|region| !region.peer.addresses.has_ipv4());
        let hint = if wanted == Access::Allow && only_ipv6 {
            " (`any` and `internet` include IPv6; 0.0.0.0/0 is all of IPv4)"
        } else {
            ""
        };
        Err(format!(
            "expectation `{self}` does not hold: {packet} is {access} by {rule}{hint}"
        ))
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = [
            ("allow", &self.allow),
            ("deny", &self.deny),
            ("from", &self.from),
            ("to", &self.to),
            ("on", &self.target),
        ];
        let parts: Vec<String> = (keys.iter())
            .filter_map(|(key, words)| Some(format!("{key} {}", words.as_ref()?)))
            .collect();
        f.write_str(&parts.join(" "))
    }
}
