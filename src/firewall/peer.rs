//! The machines at one end of a rule: addresses, and groups whose addresses only the cloud knows.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use super::Addresses;
use super::address::constant;

static PRIVATE: LazyLock<Addresses> =
    LazyLock::new(|| Addresses::any().minus(&Addresses::internet()));

/// The probe is given an address that only a rule for every address covers, as on Azure.
static PROBE: LazyLock<Addresses> = LazyLock::new(|| constant(&["0.0.0.0/32"]));

/// What is known about a symbol without seeing inside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SymbolKind {
    /// Machines of the user's own: a security group, a network tag, an application security group.
    Group,
    /// A Google service account. A machine has at most one.
    Account,
    /// Azure's `VirtualNetwork`, which holds every group.
    Network,
    /// Azure's `AzureLoadBalancer`, which is in nothing else.
    Probe,
    /// Some public addresses: an Azure service tag.
    Service,
    /// Any addresses at all: a prefix list.
    List,
}

/// A named set of machines. Names that differ only in letter case are one symbol.
#[derive(Debug, Clone)]
pub struct Symbol {
    kind: SymbolKind,
    name: Arc<str>,
    folded: Arc<str>,
}

impl Symbol {
    /// `name` is its identity and what users see, such as `sg-0abc`, `tag:web` or `asg:web`.
    pub fn new(kind: SymbolKind, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
            folded: name.to_lowercase().into(),
        }
    }

    pub fn kind(&self) -> SymbolKind {
        self.kind
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The addresses that a member can be expected to have.
    pub(super) fn extent(&self) -> Addresses {
        match self.kind {
            SymbolKind::Group | SymbolKind::Account | SymbolKind::Network => PRIVATE.clone(),
            SymbolKind::Probe => PROBE.clone(),
            SymbolKind::Service => Addresses::internet(),
            SymbolKind::List => Addresses::any(),
        }
    }

    /// Whether every member is also a member of `other`.
    pub(super) fn implies(&self, other: &Self) -> bool {
        self == other || (self.kind, other.kind) == (SymbolKind::Group, SymbolKind::Network)
    }

    /// Whether no machine is a member of both.
    pub(super) fn excludes(&self, other: &Self) -> bool {
        use SymbolKind::{Account, Probe};
        self != other
            && matches!(
                (self.kind, other.kind),
                (Account, Account) | (Probe, _) | (_, Probe)
            )
    }
}

impl PartialEq for Symbol {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for Symbol {}

impl PartialOrd for Symbol {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Symbol {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.folded.hash(state);
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Machines that have one of the addresses or are in one of the symbols.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Peers {
    pub(super) addresses: Addresses,
    pub(super) symbols: Vec<Symbol>,
    /// The addresses at which members of the symbols match. It covers `addresses`.
    pub(super) scope: Addresses,
}

impl Peers {
    pub fn new(addresses: Addresses, symbols: impl IntoIterator<Item = Symbol>) -> Self {
        let mut symbols: Vec<Symbol> = symbols.into_iter().collect();
        symbols.sort();
        symbols.dedup();
        Self {
            addresses,
            symbols,
            scope: Addresses::any(),
        }
    }

    pub fn any() -> Self {
        Addresses::any().into()
    }

    pub fn members(symbols: impl IntoIterator<Item = Symbol>) -> Self {
        Self::new(Addresses::default(), symbols)
    }

    /// Those of the machines that have one of these addresses.
    pub fn within(&self, addresses: &Addresses) -> Self {
        Self {
            addresses: self.addresses.intersection(addresses),
            symbols: self.symbols.clone(),
            scope: self.scope.intersection(addresses),
        }
    }

    /// The same symbols, and the addresses that are not among these.
    pub fn without(&self, addresses: &Addresses) -> Self {
        Self {
            addresses: self.addresses.minus(addresses),
            ..self.clone()
        }
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    pub fn scope(&self) -> &Addresses {
        &self.scope
    }

    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The addresses at which a machine with these memberships, and no others, matches.
    pub(super) fn matching(&self, memberships: &[Symbol]) -> &Addresses {
        let named = |held: &Symbol| self.symbols.iter().any(|symbol| held.implies(symbol));
        if memberships.iter().any(named) {
            &self.scope
        } else {
            &self.addresses
        }
    }
}

impl From<Addresses> for Peers {
    fn from(addresses: Addresses) -> Self {
        Self::new(addresses, [])
    }
}

impl From<Symbol> for Peers {
    fn from(symbol: Symbol) -> Self {
        Self::members([symbol])
    }
}
