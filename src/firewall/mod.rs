//! What firewall rules mean, on any cloud. Nothing here does I/O, and nothing enumerates addresses or ports.
//!
//! A cloud's module turns its rules into a [`Ruleset`], in the order in which that cloud weighs them. Everything
//! else is asked of rule sets:
//!
//! | Question | Answer |
//! |---|---|
//! | What does a change open and close? | [`Change::between`] |
//! | Is a state on the way hitless? | [`Gap::find_within`] |
//! | In what order are numbered rules written? | [`numbered::hitless_order`] |
//! | What if rules can pass a packet on to another firewall? | [`layer::Layer`] |
//! | Is this traffic allowed, and by which rule? | [`Ruleset::explain`] |
//! | Does an `expect` hold? | [`Expectation::check`] |
//! | Does a rule look like a mistake? | [`Ruleset::warnings`] |

mod address;
mod change;
mod expect;
mod explain;
mod gap;
mod known;
pub(crate) mod layer;
mod lint;
pub(crate) mod numbered;
mod packets;
mod peer;
pub(crate) mod policy;
mod ranges;
mod region;
mod report;
mod rule;
pub(crate) mod schedule;
mod search;
mod service;
pub(crate) mod spelling;
mod summary;
#[cfg(test)]
mod tests;
mod words;

pub use address::{Addresses, Network, constant};
pub use change::Change;
pub use expect::Expectation;
pub use explain::{Question, checked_peers};
pub use gap::Gap;
pub use known::known_part;
pub use packets::Packets;
pub use peer::{Peers, Symbol, SymbolKind};
pub use ranges::Ranges;
pub use rule::{Access, Direction, Rule, Ruleset};
pub use service::{Ports, Protocol, Services};
pub use summary::Flow;
pub use words::{Words, located_words};
