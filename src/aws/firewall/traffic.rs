//! What a group's rules mean for traffic: `expect`, `explain`, and the warnings of `validate`.

use super::group::Group;
use super::live::Live;
use super::permission::{Detail, Peer, Permission, Rules};
use super::spec::{Managed, Spec, list_key};
use super::text::parse_id;
use super::view::{Naming, Spelling};
use super::written::Reference;
use crate::engine::{Delta, Explanation, Question, Verdict};
use crate::error::{Cause, Result};
use crate::firewall::{
    Access, Addresses, Change, Direction, Expectation, Network, Peers, Rule, Ruleset, Symbol,
    SymbolKind,
};
use crate::load::Located;
use crate::report::Traffic;

/// The words among these peers that stand for another group.
fn groups_among<'a>(words: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    words.filter(|word| {
        let is_address = Addresses::named(word).is_some() || Network::is_meant_by(word);
        !is_address && !word.eq_ignore_ascii_case("self") && parse_id("pl-", word).is_none()
    })
}

pub(super) fn asked_groups(expect: &[Located<Expectation>]) -> impl Iterator<Item = &str> {
    let peers = expect
        .iter()
        .flat_map(|expectation| [&expectation.from, &expectation.to]);
    groups_among(peers.flatten().flat_map(|words| words.split()))
}

impl Naming<'_> {
    fn symbol(&self, peer: &Peer) -> Symbol {
        match (self.spell(peer), peer) {
            (Spelling::Own, _) => Symbol::new(SymbolKind::Group, "self"),
            (Spelling::Name(name), _) => Symbol::new(SymbolKind::Group, &format!("group:{name}")),
            (_, Peer::PrefixList(id)) => Symbol::new(SymbolKind::List, id),
            _ => Symbol::new(SymbolKind::Group, &peer.to_string()),
        }
    }

    pub fn rule(&self, permission: &Permission, line: Option<u32>) -> Rule {
        let (peers, peer): (Peers, _) = match &permission.peer {
            Peer::Network(network) => (Addresses::from(*network).into(), network.to_string()),
            peer => (self.symbol(peer).into(), self.symbol(peer).to_string()),
        };
        let (direction, service) = (permission.direction, permission.service);
        let origin = line.map_or(String::new(), |line| format!(" (line {line})"));
        let preposition = direction.preposition();
        let label = format!("the rule {service} {preposition} {peer}{origin}");
        Rule {
            written: line.is_some(),
            ..Rule::new(label, direction, Access::Allow, service.traffic(), peers)
        }
    }

    /// What a change from one state of the group to another opens and closes.
    pub fn traffic(&self, groups: [Option<&Group>; 2]) -> Traffic {
        let none = Rules::new();
        let [before, after] = groups.map(|group| self.ruleset(group.map_or(&none, |it| &it.rules)));
        Change::between(&before, &after).traffic()
    }

    fn ruleset(&self, rules: &Rules) -> Ruleset {
        let rules = rules.iter();
        Ruleset::new(rules.map(|(rule, detail)| self.rule(rule, detail.line)))
    }

    /// The group that a word of a question stands for, and whether that is certain.
    fn asked_peer(&self, word: &str) -> (Peer, bool) {
        if let Some(id) = parse_id("sg-", word) {
            let is_known = self.live.groups.contains_key(&id);
            return (Peer::Group(id), is_known);
        }
        let is_prefix =
            |prefix: &str| ["group", "firewall"].contains(&prefix.to_lowercase().as_str());
        let name = (word.split_once(':').filter(|(prefix, _)| is_prefix(prefix)))
            .map_or(word, |(_, name)| name);
        match self.live.named(&self.own.vpc, name) {
            Ok(Some(group)) => (Peer::Group(group.id.clone()), true),
            _ => (
                Peer::Named(name.to_owned()),
                name.eq_ignore_ascii_case(&self.own.name),
            ),
        }
    }

    /// A rule set in which each of the words finds its group, whether by name or by id.
    fn ruleset_for<'w>(&self, rules: &Rules, words: impl Iterator<Item = &'w str>) -> Ruleset {
        words.fold(self.ruleset(rules), |ruleset, word| {
            let (peer, is_known) = self.asked_peer(word);
            let symbol = self.symbol(&peer);
            let in_rules = || rules.keys().any(|rule| self.symbol(&rule.peer) == symbol);
            // A bare word that names nothing stays an error.
            if is_known || word.contains(':') || in_rules() {
                return ruleset.with_alias(word, symbol);
            }
            ruleset
        })
    }

    pub fn check(&self, expect: &[Located<Expectation>], rules: &Rules) -> Result<()> {
        if expect.is_empty() {
            return Ok(());
        }
        Expectation::check_all(expect, &self.ruleset_for(rules, asked_groups(expect)))
    }

    /// Finds a group in the rules that may be the one asked about, given by id instead of by name or the reverse.
    fn possible_alias<'r>(
        &self,
        word: &str,
        rules: &'r Rules,
        direction: Direction,
    ) -> Option<&'r Peer> {
        let (asked, is_known) = self.asked_peer(word);
        let rules = rules.keys().filter(|rule| rule.direction == direction);
        let mut peers = rules.map(|rule| &rule.peer);
        if is_known || peers.clone().any(|peer| *peer == asked) {
            return None;
        }
        peers.find(|peer| match (&asked, peer) {
            (Peer::Named(_), Peer::Group(id)) => !self.live.groups.contains_key(id),
            (Peer::Named(_), Peer::Named(name)) => name.starts_with(BALANCER),
            (Peer::Group(_), Peer::Named(_)) => true,
            _ => false,
        })
    }
}

/// Offline, a load balancer's groups are modelled as one group whose name has this prefix.
const BALANCER: &str = "of load balancer ";

/// Builds the group from the document alone, without live data.
fn as_written(spec: &Spec) -> Group {
    let rules = spec.rules.iter().rev().map(|rule| {
        let peer = match &rule.peer {
            Reference::Known(peer, _) => peer.clone(),
            Reference::Own => Peer::Named(spec.name.clone()),
            Reference::Name(name, _) => Peer::Named(name.clone()),
            Reference::Balancer(name) => Peer::Named(format!("{BALANCER}{name}")),
        };
        let detail = Detail {
            line: Some(rule.place.line),
            ..Detail::default()
        };
        (rule.permission(peer), detail)
    });
    Group {
        id: spec.group_id.clone().unwrap_or_default(),
        name: spec.name.clone(),
        rules: rules.collect(),
        ..Group::default()
    }
}

/// Checks `expect` offline and returns the warnings. Live rules can only allow more, so a failed `deny` is always
/// certain, while a failed `allow` is certain only if the document owns every rule.
pub(super) fn review(spec: &Spec) -> Result<Vec<String>> {
    let (live, group) = (Live::default(), as_written(spec));
    let naming = Naming::new(&live, &group, &spec.rules);
    let is_decidable = |expectation: &&Located<Expectation>| {
        let Ok((question, access)) = expectation.question() else {
            return false;
        };
        let direction = question.direction;
        let mut groups = groups_among(question.peers.iter().map(String::as_str));
        groups.all(|word| {
            naming
                .possible_alias(word, &group.rules, direction)
                .is_none()
        }) && (access == Access::Deny || spec.managed(direction) == Managed::Everything)
    };
    let decidable: Vec<_> = spec.expect.iter().filter(is_decidable).cloned().collect();
    naming.check(&decidable, &group.rules)?;

    // Among allows, order decides nothing. The widest go first, so that the rule they make needless is found.
    let mut rules: Vec<_> = group.rules.iter().collect();
    rules.sort_by_key(|(rule, _)| {
        let length = match rule.peer {
            Peer::Network(network) => network.prefix_len(),
            _ => u8::MAX,
        };
        let service = rule.service;
        (length, service.protocol, service.from - service.to)
    });
    let rules = rules
        .into_iter()
        .map(|(rule, detail)| naming.rule(rule, detail.line));
    Ok([spec.warnings.clone(), Ruleset::new(rules).warnings()].concat())
}

/// What the written rules open in a group whose VPC does not exist yet.
pub(super) fn foresee(spec: &Spec) -> Result<Delta> {
    review(spec)?;
    let (live, group) = (Live::default(), as_written(spec));
    let naming = Naming::new(&live, &group, &spec.rules);
    Ok(Delta {
        traffic: Some(naming.traffic([None, Some(&group)])),
        ..Delta::default()
    })
}

pub(super) fn explain(
    spec: &Spec,
    live: Option<&Live>,
    question: &Question,
) -> Result<Explanation> {
    let address = spec.identity().address;
    let direction = if question.inbound {
        Direction::Inbound
    } else {
        Direction::Outbound
    };
    let (nothing, written) = (Live::default(), as_written(spec));
    let group = match live.map(|live| live.find(spec).map(|found| found.group)) {
        None => &written,
        Some(Ok(Some(group))) => group.readable()?,
        Some(Err(error)) if error.cause() != Cause::Missing => return Err(error),
        Some(_) => {
            return Ok(Explanation {
                address,
                verdict: Verdict::Undecided,
                reasons: vec!["the group does not exist".to_owned()],
            });
        }
    };
    let naming = Naming::new(live.unwrap_or(&nothing), group, &spec.rules);
    let words = || groups_among(question.peer.split(',').map(str::trim));
    let mut answer = naming
        .ruleset_for(&group.rules, words())
        .answer(&address, question)?;
    let key = list_key(direction);
    let alias = words()
        .find_map(|word| Some((word, naming.possible_alias(word, &group.rules, direction)?)));
    let doubt = match (live, spec.managed(direction), alias) {
        _ if answer.verdict == Verdict::Allowed => return Ok(answer),
        (None, Managed::Nothing, _) => {
            answer.reasons.clear();
            format!("`{key}` is left out, so the group's present rules decide; ask with --live")
        }
        (None, Managed::OwnRules, _) => {
            format!("`purge_{key}` is off, so other rules may allow more; ask with --live")
        }
        (.., Some((word, peer))) => {
            format!("whether {word} is the group {peer} cannot be seen from here")
        }
        _ => return Ok(answer),
    };
    answer.verdict = Verdict::Undecided;
    answer.reasons.push(doubt);
    Ok(answer)
}
