use crate::sandbox::wire::*;
pub fn describe(a: &str) -> Outcome<serde_json::Value> {
    Err(super::unknown_action(a))
}
