//! What every test shares: a sealed place to run the binary, the sandbox, a mock server and the outside tools.
//!
//! ```text
//! let rig = Rig::with_sandbox();
//! let group = "group: shop\npath: ''\ndefinition: {location: westeurope}";
//! rig.apply(group).exits(0).says("shop");
//! rig.sandbox().take_requests();
//! assert_eq!(rig.apply_json(group).exits(0).json()["changed"], false);
//! assert!(rig.sandbox().take_writes().is_empty());
//! ```

mod assertions;
mod http;
mod mock;
mod outcome;
mod rig;
mod sandbox;
mod tools;

pub use http::{Response, send};
pub use mock::{Answer, Mock, Seen};
pub use outcome::Outcome;
pub use rig::Rig;
pub use sandbox::{ACCOUNT, DEFAULT_VPC, Logged, PROJECT, REGION, SUBSCRIPTION, Sandbox};
pub use tools::{Moto, recording, recordings, tool};
