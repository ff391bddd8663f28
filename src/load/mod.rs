//! From files to typed documents: YAML, variables, and the keys that all kinds share.

mod common;
mod node;
mod typed;
mod wrappers;

pub(crate) use common::{Common, State};
pub(crate) use node::{Data, Key, Node, Style, UNKNOWN};
pub(crate) use wrappers::{Located, Many};
