use crate::sandbox::wire::*;
pub fn answer(_: &Request) -> Option<Outcome> {
    None
}
