//! Writes that Google would accept with a result nobody wants, or refuse with no good reason given.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::gcp::Link;
use crate::gcp::error::text;
use crate::gcp::quirks::is_compute;
use crate::gcp::recipe::Recipe;
use crate::merge::Merged;

const SOURCES: [&str; 3] = ["sourceRanges", "sourceTags", "sourceServiceAccounts"];

/// Projects, roles and identity pools can still be read for weeks after their delete.
pub fn is_soft_deleted(live: &Value) -> bool {
    let states = ["state", "lifecycleState"].map(|field| text(live, field));
    live.get("deleted") == Some(&Value::Bool(true))
        || states
            .iter()
            .any(|state| matches!(state, Some("DELETED" | "DELETE_REQUESTED")))
}

pub fn soft_deleted() -> Error {
    Error::input("it has been deleted, and Google keeps its name taken for a while")
        .hint("restore it with `cloudbare post ADDRESS:undelete`, or choose another name")
}

pub fn staying(recipe: &Recipe) -> String {
    let off = recipe.switches("state").find(|(_, is_on)| !is_on);
    let how = off.and_then(|(state, _)| state.as_str());
    let how =
        how.map(|state| format!("; to switch it off, write `definition: {{state: {state}}}`"));
    format!(
        "it cannot be deleted, so it stays as it is{}",
        how.unwrap_or_default()
    )
}

pub fn check_write(link: &Link, Merged { after, unknown, .. }: &Merged) -> Result<()> {
    let is_egress = || {
        text(after, "direction").is_some_and(|direction| direction.eq_ignore_ascii_case("EGRESS"))
            || !unknown.under("direction").is_empty()
    };
    let is_set = |value: &Value| value.as_str().is_some_and(|text| !text.trim().is_empty());
    let has_source = |field: &&str| match after.get(field) {
        Some(Value::Array(sources)) => sources.iter().any(is_set),
        other => other.is_some_and(is_set),
    };
    if is_compute(link, "firewalls") && !is_egress() && !SOURCES.iter().any(has_source) {
        return Err(Error::input("an ingress rule with no source would match the whole internet")
            .hint("name its `sourceRanges`, `sourceTags` or `sourceServiceAccounts`; for everyone, write 0.0.0.0/0"));
    }
    Ok(())
}

pub fn check_create(link: &Link, merged: &Merged, typed: bool) -> Result<()> {
    if is_compute(link, "networks") && merged.after.get("autoCreateSubnetworks").is_none() {
        let hint = match typed {
            true => "write `mode: custom` with a gcp.subnetwork for the range, or `mode: auto`",
            false => {
                "write `autoCreateSubnetworks: false`, or true for a subnetwork in each region"
            }
        };
        return Err(Error::input(
            "this would be a legacy network, and Google no longer creates those",
        )
        .hint(hint));
    }
    check_write(link, merged)
}
