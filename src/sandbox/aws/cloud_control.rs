use crate::sandbox::{operations::Operation, store::Store, wire::*, world::World};
use serde_json::Value;
pub fn handle(_: &mut World, _: &str, a: &str, _: &Value) -> Outcome<Value> {
    Err(super::unknown_action(a))
}
pub fn finish(_: &mut Store, _: &Operation) {}
