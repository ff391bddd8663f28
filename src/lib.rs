mod aws;
mod azure;
mod cli;
mod context;
mod engine;
mod error;
mod firewall;
mod gcp;
mod http;
mod kinds;
mod load;
mod merge;
mod report;
#[cfg(feature = "sandbox")]
mod sandbox;
mod secret;

#[doc(hidden)]
pub use cli::main;
pub use error::Error;
pub use report::{Action, Failure, Flow, Report, Resource, Traffic};
