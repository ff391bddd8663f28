//! AWS: credentials, the client, operations, and the kinds of document.

mod api;
mod auth;
mod client;
mod error;
mod firewall;
mod location;
mod signing;
mod xml;

pub(crate) use client::Aws;
pub(crate) use firewall::SecurityGroup;
