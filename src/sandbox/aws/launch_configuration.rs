use crate::sandbox::{wire::*, world::World};
use serde_json::Value;
pub fn handle(_: &mut World, _: &str, a: &str, _: &super::Query) -> Outcome<Value> {
    Err(super::unknown_action(a))
}
