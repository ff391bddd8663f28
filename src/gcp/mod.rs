//! Google Cloud: credentials, the client, operations, and the kinds of document.

mod address;
mod auth;
mod client;
mod conform;
mod describe;
mod dialect;
mod discovery;
mod error;
mod export;
mod firewall;
mod firewall_policy;
mod iam;
mod link;
mod network;
mod operation;
mod projects;
mod quirks;
pub(crate) mod reach;
mod recipe;
mod resource;
mod spelling;
mod store;

pub(crate) use client::{Call, Gcp};
pub(crate) use describe::describe;
pub(crate) use firewall::Firewall;
pub(crate) use firewall_policy::FirewallPolicy;
pub(crate) use iam::Iam;
pub(crate) use link::{Link, account};
pub(crate) use network::{Network, Subnetwork};
pub(crate) use projects::may_be_one;
pub(crate) use resource::Resource;
pub(crate) use store::GcsStore;
