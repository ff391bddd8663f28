//! Google Cloud: credentials, the client, operations, and the kinds of document.

mod auth;
mod client;
mod error;
mod firewall;
mod link;
mod operation;

pub(crate) use client::{Call, Gcp};
pub(crate) use firewall::Firewall;
pub(crate) use link::{Link, account};
