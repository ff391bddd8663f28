//! What a rule set does with some traffic, and by which rule.

use std::sync::Arc;

use super::region::{Placement, Region, Side};
use super::search::{Goal, search};
use super::summary::summarise;
use super::{
    Access, Addresses, Direction, Network, Peers, Ports, Rule, Ruleset, Services, Symbol,
    SymbolKind, Words,
};
use crate::engine::Verdict;

/// How the name of a symbol starts, where it can be told from a mistyped word.
const SYMBOL_PREFIXES: [(&str, SymbolKind); 7] = [
    ("sg-", SymbolKind::Group),
    ("pl-", SymbolKind::List),
    ("tag:", SymbolKind::Group),
    ("asg:", SymbolKind::Group),
    ("group:", SymbolKind::Group),
    ("firewall:", SymbolKind::Group),
    ("service:", SymbolKind::Service),
];

/// Some traffic to ask about.
#[derive(Debug, Clone)]
pub struct Question {
    pub direction: Direction,
    pub services: Services,
    /// Addresses, `any`, `internet` and names of symbols, which each rule set resolves for itself.
    pub peers: Vec<String>,
    /// The protected machines to ask about, written like `peers`. Empty means all of them.
    pub targets: Vec<String>,
}

impl Question {
    /// Fails on a bad service or a mistyped address.
    pub fn new(
        direction: Direction,
        services: &[String],
        peers: &[String],
    ) -> Result<Self, String> {
        Ok(Self {
            direction,
            services: Services::parse(services)?,
            peers: checked_peers(&Words::from_iter(peers))?,
            targets: Vec::new(),
        })
    }
}

pub fn checked_peers(words: &Words) -> Result<Vec<String>, String> {
    let words: Vec<&str> = words.split().collect();
    if words.is_empty() || words.contains(&"") {
        return Err("a peer is missing; name an address, a group, `internet` or `any`".into());
    }
    for word in words.iter().filter(|word| Network::is_meant_by(word)) {
        word.parse::<Network>()?;
    }
    Ok(words.into_iter().map(str::to_owned).collect())
}

/// The part of the traffic asked about that one rule decides.
#[derive(Debug, Clone)]
pub(super) struct Finding {
    pub rule: Arc<Rule>,
    pub regions: Vec<Region>,
    /// The finding holds only if the peers belong to these symbols, whose members are unknown.
    pub condition: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Explanation {
    direction: Direction,
    /// Those with a condition come last.
    pub(super) findings: Vec<Finding>,
}

impl Explanation {
    pub fn verdict(&self) -> Verdict {
        let access = self.findings.first().map(|found| found.rule.access);
        let other = (self.findings.iter()).find(|found| Some(found.rule.access) != access);
        match (access, other) {
            (_, Some(found)) if found.condition.is_some() => Verdict::Undecided,
            (_, Some(_)) => Verdict::Partly,
            (Some(Access::Allow), None) => Verdict::Allowed,
            (_, None) => Verdict::Denied,
        }
    }

    /// Lines such as `tcp:22 from 10.0.0.0/8 is allowed by rule ssh (priority 100)`.
    pub fn reasons(&self) -> Vec<String> {
        self.reasons_by(|rule| rule.access.participle())
    }

    /// The same, with another word for what each rule does.
    pub(super) fn reasons_by(&self, participle: impl Fn(&Rule) -> &'static str) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in &self.findings {
            let (rule, regions) = (&finding.rule, &finding.regions);
            let doubt = match &finding.condition {
                Some(symbols) => format!("; what is in {symbols} cannot be seen from here"),
                None => String::new(),
            };
            let (access, label) = (participle(rule), &rule.label);
            let flows = summarise(self.direction, regions.clone()).into_iter();
            lines.extend(flows.map(|flow| format!("{flow} is {access} by {label}{doubt}")));
        }
        lines
    }

    fn record(&mut self, rule: &Arc<Rule>, region: Region, condition: Option<String>) {
        // A cloud's rule may be several rules of the model, under one label.
        let same = |found: &&mut Finding| {
            (&found.rule.label, found.rule.access, &found.condition)
                == (&rule.label, rule.access, &condition)
        };
        match self.findings.iter_mut().find(same) {
            Some(found) => found.regions.push(region),
            None => self.findings.push(Finding {
                rule: Arc::clone(rule),
                regions: vec![region],
                condition,
            }),
        }
    }
}

impl Ruleset {
    /// Fails when the question names a peer that means nothing here.
    pub fn explain(&self, question: &Question) -> Result<Explanation, String> {
        let rules = self.rules(question.direction);
        let peers = self.resolve(&question.peers)?;
        let targets = match question.targets.as_slice() {
            [] => self.members.clone(),
            words => self.resolve(words)?,
        };
        let mut explanation = Explanation {
            direction: question.direction,
            findings: Vec::new(),
        };
        for asked in regions(&question.services, &peers, &targets) {
            for (rule, part) in decide(rules, asked.clone()) {
                explanation.record(rule, part.clone(), None);
                let otherwise = [Goal::verdict(rules, rule.access.opposite())];
                let others = search(vec![part], otherwise, Placement::Usual);
                for joined in others.filter(|joined| is_asked_about(&asked, joined)) {
                    let unseen = joined.peer.memberships != asked.peer.memberships
                        && !peers.addresses.is_any();
                    let condition = unseen.then(|| joined.peer.names());
                    for (rule, part) in decide(rules, joined) {
                        explanation.record(rule, part, condition.clone());
                    }
                }
            }
        }
        explanation
            .findings
            .sort_by_key(|found| found.condition.is_some());
        Ok(explanation)
    }

    fn resolve(&self, words: &[String]) -> Result<Peers, String> {
        let (mut addresses, mut symbols) = (Vec::new(), Vec::new());
        for word in words {
            match Addresses::parse(word, &mut Vec::new()) {
                Ok(set) => addresses.push(set),
                Err(_) => symbols.push(self.symbol(word)?),
            }
        }
        Ok(Peers::new(addresses.into_iter().collect(), symbols))
    }

    /// Resolves a word to a symbol. An unknown bare word is an error, because every `deny` expectation would hold for a
    /// mistyped name.
    fn symbol(&self, word: &str) -> Result<Symbol, String> {
        let folded = word.to_lowercase();
        let prefixed = SYMBOL_PREFIXES
            .iter()
            .find(|(prefix, _)| folded.starts_with(prefix));
        let bare = ["firewall:", "group:", "service:"]
            .iter()
            .find_map(|prefix| folded.strip_prefix(prefix))
            .unwrap_or(&folded);
        let spellings = [word, bare, &format!("tag:{bare}"), &format!("asg:{bare}")];
        let aliases = self.aliases.iter().map(|(alias, it)| (alias.as_str(), it));
        let named = (Direction::BOTH.iter())
            .flat_map(|direction| self.rules(*direction))
            .flat_map(|rule| rule.peers.symbols.iter().chain(&rule.targets.symbols))
            .map(|symbol| (symbol.name(), symbol));
        let is_spelled = |name: &str| spellings.iter().any(|it| name.eq_ignore_ascii_case(it));
        let known = aliases.chain(named).find(|(name, _)| is_spelled(name));
        let kind = match (known, prefixed) {
            (Some((_, symbol)), _) => return Ok(symbol.clone()),
            (None, Some((_, kind))) => *kind,
            (None, None) if word.contains('@') => SymbolKind::Account,
            (None, None) if folded == "self" => SymbolKind::Group,
            (None, None) if folded == "virtualnetwork" => SymbolKind::Network,
            (None, None) if folded == "azureloadbalancer" => SymbolKind::Probe,
            (None, None) => {
                return Err(format!(
                    "{word:?} is not an address, `any`, `internet`, or a group or tag that the rules \
                     name; for one that they do not name, write group:NAME, tag:NAME, asg:NAME or \
                     service:NAME"
                ));
            }
        };
        Ok(Symbol::new(kind, word))
    }
}

/// For an IPv6 address, `icmp` asks about ICMPv6.
fn regions(services: &Services, peers: &Peers, targets: &Peers) -> Vec<Region> {
    let targets = Side::each(targets, Placement::Usual);
    let for_ipv6 = services.for_ipv6();
    let mut regions = Vec::new();
    for peer in Side::each(peers, Placement::Usual) {
        let parts = if for_ipv6 == *services || !peer.memberships.is_empty() {
            vec![(services, peer)]
        } else {
            vec![
                (services, Side::at(peer.addresses.ipv4())),
                (&for_ipv6, Side::at(peer.addresses.ipv6())),
            ]
        };
        for (services, peer) in parts {
            regions.extend(Region::between(services, &Ports::all(), &[peer], &targets));
        }
    }
    regions
}

/// Whether machines with further memberships are among those asked about. A named target is taken to be
/// in nothing else, and Azure's health probe counts only when it is named.
fn is_asked_about(asked: &Region, joined: &Region) -> bool {
    let is_probe = |symbol: &Symbol| symbol.kind() == SymbolKind::Probe;
    let named_target = !asked.target.memberships.is_empty();
    let other_target = named_target && joined.target.memberships != asked.target.memberships;
    let unnamed_probe = joined.peer.memberships.iter().any(is_probe)
        && !asked.peer.memberships.iter().any(is_probe);
    !other_target && !unnamed_probe
}

/// Splits a region by the rule that decides each part.
fn decide(rules: &[Arc<Rule>], region: Region) -> Vec<(&Arc<Rule>, Region)> {
    let mut open = vec![region];
    let mut decided = Vec::new();
    for rule in rules {
        let parts = open.iter().filter_map(|piece| piece.matched_by(rule));
        decided.extend(parts.map(|part| (rule, part)));
        Region::remove_matches(&mut open, rule);
    }
    decided
}
