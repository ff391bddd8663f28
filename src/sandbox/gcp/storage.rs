use crate::sandbox::{wire::*, world::World};
use serde_json::Value;
pub fn handle(_: &mut World, _: &Request) -> Outcome {
    Err(super::no_route())
}
pub fn key(n: &str) -> String {
    n.into()
}
pub fn next_generation(_: &mut Value) {}
