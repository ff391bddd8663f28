//! Whether a connection gets through a whole estate. Nothing here does I/O or knows a cloud.
//!
//! Each cloud's reader adds its machines to an [`Estate`]. `path` lays out the ways that a connection can take, as
//! chains of filters and routes. `passage` sends a set of packets down each way and keeps two bounds, what surely
//! arrives and what may, so that whatever cannot be seen makes a verdict `unknown` and never wrong.

mod estate;
mod exposure;
mod filter;
mod pair;
mod passage;
mod path;
mod peer;
mod question;
mod way;

pub(crate) use estate::{
    Balancer, Endpoint, Estate, Exit, Listed, Listener, Machine, Network, Next, Obstacle, Role,
    Route, Subnet, Table, Target, global, host,
};
pub(crate) use exposure::{Change, Exposed, Exposure};
pub(crate) use filter::{Entry, Extent, Firewall, Guard, Match, Meanings};
pub(crate) use passage::{Hop, Verdict};
pub(crate) use question::{Answer, Question};
