use crate::sandbox::{wire::*, world::World};
pub fn handle(_: &mut World, _: &Request, _: &str, a: &str) -> Outcome {
    Err(super::unknown_action(a))
}
pub fn action(r: &Request) -> String {
    r.method.clone()
}
