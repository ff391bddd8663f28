//! A rule, and a firewall as an ordered list of them.

use std::fmt;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Peers, Ports, Services, Symbol};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Deserialize, JsonSchema,
)]
#[schemars(inline)]
pub enum Direction {
    #[default]
    Inbound,
    Outbound,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Inbound, Self::Outbound];

    /// Orders the two ends of a rule as the far one and the near one.
    pub fn far_and_near<T>(self, source: T, destination: T) -> (T, T) {
        match self {
            Self::Inbound => (source, destination),
            Self::Outbound => (destination, source),
        }
    }

    /// The word before the peer.
    pub fn preposition(self) -> &'static str {
        match self {
            Self::Inbound => "from",
            Self::Outbound => "to",
        }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Inbound => "inbound",
            Self::Outbound => "outbound",
        })
    }
}

/// `Deny` sorts first, as it wins a tie.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Access {
    Deny,
    Allow,
}

impl Access {
    /// `None` unless exactly one of the two is given.
    pub fn one_of<T>(allow: Option<T>, deny: Option<T>) -> Option<(Self, T)> {
        allow
            .map(|it| (Self::Allow, it))
            .xor(deny.map(|it| (Self::Deny, it)))
    }

    pub fn opposite(self) -> Self {
        match self {
            Self::Deny => Self::Allow,
            Self::Allow => Self::Deny,
        }
    }

    pub fn participle(self) -> &'static str {
        match self {
            Self::Deny => "denied",
            Self::Allow => "allowed",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Rule {
    /// Follows "allowed by" or "denied by", as in `rule ssh (priority 100)`.
    pub label: String,
    pub direction: Direction,
    pub access: Access,
    pub services: Services,
    /// Narrow it only where every one of `services` has ports.
    pub source_ports: Ports,
    /// The far end: the source of inbound traffic, the destination of outbound traffic.
    pub peers: Peers,
    /// The near end: which of the machines behind the firewall the rule is for.
    pub targets: Peers,
    /// The user wrote it, so it may be warned about. False for default and foreign rules.
    pub written: bool,
}

impl Rule {
    /// A written rule for every source port and every machine behind the firewall.
    pub fn new(
        label: impl Into<String>,
        direction: Direction,
        access: Access,
        services: Services,
        peers: Peers,
    ) -> Self {
        Self {
            label: label.into(),
            direction,
            access,
            services,
            source_ports: Ports::all(),
            peers,
            targets: Peers::any(),
            written: true,
        }
    }

    /// A cloud's implicit last rule, which matches all traffic.
    pub fn fallback(label: &str, direction: Direction, access: Access) -> Self {
        Self {
            written: false,
            ..Self::new(label, direction, access, Services::all(), Peers::any())
        }
    }

    pub(super) fn names_symbols(&self) -> bool {
        !(self.peers.symbols.is_empty() && self.targets.symbols.is_empty())
    }

    /// False only if no packet can match both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let by_address = self.peers.symbols.is_empty() && other.peers.symbols.is_empty();
        self.direction == other.direction
            && self.services.overlaps(&other.services)
            && (!by_address || self.peers.addresses.overlaps(&other.peers.addresses))
    }

    /// The fields that affect traffic, for comparing rules.
    pub fn effect(&self) -> (Access, &Services, &Ports, &Peers, &Peers) {
        (
            self.access,
            &self.services,
            &self.source_ports,
            &self.peers,
            &self.targets,
        )
    }
}

static UNMATCHED: LazyLock<[Arc<Rule>; 2]> = LazyLock::new(|| {
    let label = "default (no rule allows it)";
    Direction::BOTH.map(|direction| Arc::new(Rule::fallback(label, direction, Access::Deny)))
});

/// A firewall: the first rule that matches a packet decides it, and a packet that none matches is denied.
#[derive(Debug, Clone)]
pub struct Ruleset {
    inbound: Vec<Arc<Rule>>,
    outbound: Vec<Arc<Rule>>,
    pub(super) members: Peers,
    pub(super) aliases: Vec<(String, Symbol)>,
}

impl Ruleset {
    /// Takes rules of both directions, highest precedence first. Rules that only allow may come in any order.
    pub fn new(rules: impl IntoIterator<Item = impl Into<Arc<Rule>>>) -> Self {
        let (inbound, outbound) = (rules.into_iter().map(Into::into))
            .chain(UNMATCHED.iter().cloned())
            .partition(|rule: &Arc<Rule>| rule.direction == Direction::Inbound);
        Self {
            inbound,
            outbound,
            members: Peers::any(),
            aliases: Vec::new(),
        }
    }

    /// Narrows the machines that `expect` and `explain` ask about, where the rules are a whole network's.
    pub fn protecting(mut self, members: Peers) -> Self {
        self.members = members;
        self
    }

    /// Gives a symbol a further name in `expect` and `explain`, such as `self` or a group's id.
    pub fn with_alias(mut self, alias: &str, symbol: Symbol) -> Self {
        self.aliases.push((alias.to_owned(), symbol));
        self
    }

    pub(super) fn rules(&self, direction: Direction) -> &[Arc<Rule>] {
        match direction {
            Direction::Inbound => &self.inbound,
            Direction::Outbound => &self.outbound,
        }
    }
}
