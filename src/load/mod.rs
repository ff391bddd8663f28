//! From files to typed documents: YAML, variables, and the keys that all kinds share.

mod common;
mod files;
mod node;
mod partial;
mod print;
mod template;
mod typed;
mod wrappers;
mod yaml;

pub(crate) use common::{Common, State};
pub(crate) use files::{
    parse_documents, parse_value, read_documents, read_text, read_value, would_read,
};
pub(crate) use node::{Data, Key, Node, Style};
pub(crate) use partial::{More, Partial, UnknownPaths};
pub(crate) use print::{Linked, Protected, to_yaml, to_yaml_line};
pub(crate) use template::{Part, Variables, has_templates, names_used, parts, protect};
pub(crate) use wrappers::{Located, Many};
pub(crate) use yaml::MAX_VALUES;
