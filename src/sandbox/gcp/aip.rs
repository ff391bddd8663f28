use crate::sandbox::{operations::Operation, store::Store, wire::*, world::World};
use serde_json::Value;
pub fn handle(_: &mut World, _: &Request) -> Outcome {
    Err(super::no_route())
}
pub fn finish(_: &mut Store, _: &Operation) {}
pub fn key_of(_: &Request) -> Option<String> {
    None
}
pub fn etag() -> Value {
    Value::Null
}
