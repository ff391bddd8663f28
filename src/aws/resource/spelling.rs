//! Values that AWS reads back otherwise than they were written.

use ipnet::IpNet;
use serde_json::Value;

use super::lookup::text;

/// JSON text, which services re-indent or return as an object.
pub(super) fn same_json(live: &Value, written: &Value) -> bool {
    let document = |value: &Value| match value {
        Value::String(text) if text.trim_start().starts_with('{') => {
            serde_json::from_str(text).ok()
        }
        Value::Object(_) => Some(value.clone()),
        _ => None,
    };
    // Two maps are the merge's business. Text counts only when one side is an object, or both hold one.
    (live.is_string() || written.is_string())
        && document(live).is_some_and(|live| Some(live) == document(written))
}

/// IAM unwraps a list of one, and turns an account id into the ARN of its root.
pub(super) fn same_in_policy(field: &str, live: &Value, written: &Value) -> bool {
    fn unwrapped(value: &Value) -> &Value {
        match value.as_array().map(Vec::as_slice) {
            Some([only]) => only,
            _ => value,
        }
    }
    let (live, written) = (unwrapped(live), unwrapped(written));
    let account = text(written);
    live == written
        || field == "AWS"
            && live
                .as_str()
                .is_some_and(|arn| arn.ends_with(&format!(":iam::{account}:root")))
}

/// EC2 clears host bits and writes IPv6 in its shortest form.
pub(super) fn same_network(field: &str, live: &str, written: &str) -> bool {
    field.contains("Cidr")
        && matches!((live.parse::<IpNet>(), written.parse::<IpNet>()), (Ok(live), Ok(written)) if live == written.trunc())
}

/// Whether `name` is the last part of `arn`.
pub(super) fn is_arn_of(arn: &str, name: &str) -> bool {
    let start = arn.strip_suffix(name).filter(|_| !name.is_empty());
    start.is_some_and(|start| start.starts_with("arn:") && start.ends_with(['/', ':']))
}

/// Judges a `propertyTransform` by the idioms that it holds, in place of running its JSONata.
pub(super) fn transformed(code: &str, live: &str, written: &str) -> bool {
    let uses = |words: &[&str]| words.iter().any(|word| code.contains(word));
    let protocol = |number| match number {
        "1" => "icmp",
        "6" => "tcp",
        "17" => "udp",
        "58" => "icmpv6",
        other => other,
    };
    uses(&["$lowercase", "$uppercase"]) && live.eq_ignore_ascii_case(written)
        || uses(&["arn:", "$split", "$substringAfter"])
            && (is_arn_of(live, written) || is_arn_of(written, live))
        || uses(&["'6': 'tcp'"]) && live == protocol(written)
        || uses(&[r"/\s+$/", "$trim"]) && live == written.trim_end()
        || uses(&[r"\.$/"])
            && live
                .trim_end_matches('.')
                .eq_ignore_ascii_case(written.trim_end_matches('.'))
}
