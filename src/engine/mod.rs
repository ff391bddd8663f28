//! Orders documents, plans them, executes the plans and reads back.

mod cloud;
mod kind;
mod plan;

pub(crate) use cloud::{Address, Addresses, Cloud, Exported};
pub(crate) use kind::{Document, Files, Identity, Kind, Source};
pub(crate) use plan::{Change, Done, Explanation, Lane, Plan, Question, Sides, Step, Verdict};
