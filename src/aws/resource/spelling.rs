//! Values that AWS reads back otherwise than they were written.
//!
//! A recording is a file of go-to-k/cdk-real-drift:tests/corpus.

use ipnet::IpNet;
use serde_json::Value;

use super::policy;
use crate::merge::Path;

/// JSON text, which services re-indent or return as an object, and policies in either form.
pub(super) fn same_document(live: &Value, written: &Value) -> bool {
    let Some((live, written)) = document(live).and_then(|live| Some((live, document(written)?)))
    else {
        return false;
    };
    match policy::is_policy(&live) && policy::is_policy(&written) {
        true => policy::same(&live, &written),
        false => same_json(&live, &written),
    }
}

fn document(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            serde_json::from_str(text).ok()
        }
        Value::Object(_) => Some(value.clone()),
        _ => None,
    }
}

/// The fields that hold a pattern for events or messages, in which a key more or another type matches other ones.
pub(super) const PATTERNS: [&str; 2] = ["EventPattern", "FilterPolicy"];

/// Two patterns, each as a map or as JSON text.
pub(super) fn same_pattern(live: &Value, written: &Value) -> bool {
    (document(live).zip(document(written)))
        .is_some_and(|(live, written)| same_filter(&live, &written))
}

/// A list holds alternatives and has no order, except for the operators and operands of `numeric`.
fn same_filter(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(a), Value::Object(b)) => {
            let mut keys = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
            keys.all(|key| match key.as_str() {
                "numeric" => same_json(&one[key], &other[key]),
                _ => same_filter(&one[key], &other[key]),
            })
        }
        (Value::Array(a), Value::Array(b)) => {
            a.iter().all(|a| b.iter().any(|b| same_filter(a, b)))
                && b.iter().all(|b| a.iter().any(|a| same_filter(a, b)))
        }
        _ => same_json(one, other),
    }
}

/// Equality that takes `1.0` for `1`.
fn same_json(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && (one.iter()).all(|(key, a)| other.get(key).is_some_and(|b| same_json(a, b)))
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| same_json(a, b))
        }
        _ if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        _ => one == other,
    }
}

/// The respellings that follow from what a field holds, whatever its type.
pub(super) fn same_by_field(path: &Path, live: &str, written: &str) -> bool {
    let field = path.field();
    let ends = |endings: &[&str]| endings.iter().any(|ending| field.ends_with(ending));
    // A word from a fixed list, which many schemas do not give. See AWS__EMRServerless__Application.HuntEmrApp.json.
    let is_keyword = (field == "Type" || ends(&["Protocol"]))
        && live.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    // HTTP ignores the case of a header's name. See AWS__ApiGatewayV2__Api.ApiF70053CD_http_rich.json.
    let is_header = ends(&["Headers"]) && path.keys().any(|key| key.starts_with("Cors"));
    // A role's name is unique in its account, and a key's id everywhere. See AWS__Glue__Crawler.Crawler.json.
    let is_short = |arn: &str, name: &str| {
        is_arn_of(arn, name)
            && (ends(&["Role"]) && arn.contains(":role/")
                || arn.contains(":kms:") && ends(&["KeyId"]) && uuid::Uuid::try_parse(name).is_ok())
    };
    (is_keyword || is_header) && live.eq_ignore_ascii_case(written)
        || is_short(live, written)
        || is_short(written, live)
        || ends(&["DNSName", "DnsName"]) && same_host(live, written)
        || ends(&["Principal"]) && policy::account_of_root(live) == Some(written)
        // See AWS__CloudFront__PublicKey.PublicKeyCCC1C639.json.
        || live.starts_with("-----BEGIN ") && live.trim_end().lines().eq(written.trim_end().lines())
        || field.contains("Cidr") && same_network(live, written)
}

/// The respellings that count only in a create-only field, where the other reading is a new resource.
pub(super) fn same_when_fixed(live: &str, written: &str) -> bool {
    // EC2 puts the pair's name in place of the key's comment. See AWS__EC2__KeyPair.HuntKeyPair.json.
    let is_same_key = live.starts_with("ssh-")
        && (live.split_whitespace().take(2)).eq(written.split_whitespace().take(2));
    is_same_key || is_arn_of(live, written)
}

/// DNS ignores case and the final dot, and Route 53 writes `*` in octal.
fn same_host(live: &str, written: &str) -> bool {
    let plain = |name: &str| name.trim_end_matches('.').replace(r"\052", "*");
    plain(live).eq_ignore_ascii_case(&plain(written))
}

/// EC2 clears host bits and writes IPv6 in its shortest form.
fn same_network(live: &str, written: &str) -> bool {
    matches!((live.parse::<IpNet>(), written.parse::<IpNet>()), (Ok(live), Ok(written)) if live == written.trunc())
}

/// Whether `name` is the last part of `arn`.
pub(super) fn is_arn_of(arn: &str, name: &str) -> bool {
    let start = arn.strip_suffix(name).filter(|_| !name.is_empty());
    start.is_some_and(|start| start.starts_with("arn:") && start.ends_with(['/', ':']))
}

/// Judges a `propertyTransform` by the idioms that it holds, in place of running its JSONata.
pub(super) fn transformed(code: &str, live: &Value, written: &Value) -> bool {
    let uses = |words: &[&str]| words.iter().any(|word| code.contains(word));
    let (Some(live), Some(written)) = (live.as_str(), written.as_str()) else {
        let thousandfold = written.as_f64().map(|number| number * 1000.0);
        return code.ends_with("* 1000") && live.is_number() && live.as_f64() == thousandfold;
    };
    let protocol = |number| match number {
        "1" => "icmp",
        "6" => "tcp",
        "17" => "udp",
        "58" => "icmpv6",
        other => other,
    };
    let is_release = |long: &str, short: &str| {
        (long.strip_prefix(short)).is_some_and(|rest| rest.starts_with(['.', '-']))
    };
    let joins = uses(&["$join(", " & "]) && !uses(&["$split", "$substring", "$replace"]);
    let added = (live.strip_prefix(written)).or_else(|| live.strip_suffix(written));
    let quotes = |text: &str| uses(&[&format!("\"{text}\""), &format!("'{text}'")]);
    uses(&["$lowercase", "$uppercase"]) && live.eq_ignore_ascii_case(written)
        || uses(&["arn:", "$split", "$substringAfter"])
            && (is_arn_of(live, written) || is_arn_of(written, live))
        || uses(&["'6': 'tcp'"]) && live == protocol(written)
        || uses(&[r"/\s+$/", "/\n$/", "$trim"]) && live == written.trim_end()
        || uses(&[r"\.$/", r#", "."])"#]) && same_host(live, written)
        || uses(&[r#"), ".*"])"#]) && is_release(live, written)
        || uses(&[r#"".", 2), ".")"#]) && is_release(written, live) && live.contains('.')
        || joins && added.is_some_and(quotes)
        || replacements(code).any(|(old, new)| live == written.replace(old, new))
}

/// The two texts of each `$replace(Field, 'old', 'new')`.
fn replacements(code: &str) -> impl Iterator<Item = (&str, &str)> {
    code.split("$replace(").skip(1).filter_map(|call| {
        let arguments = call.split_once(')')?.0.split(", ").skip(1);
        let mut texts = arguments.map(|it| it.strip_prefix(['"', '\''])?.strip_suffix(['"', '\'']));
        texts.next()?.zip(texts.next()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transform_makes_equal_only_what_it_would_give() {
        for (code, live, written, other) in [
            (r#"$join([Host, "."])"#, "a.test.", "a.test", "b.a.test"),
            (r#"$join([$string(V), ".*"])"#, "8.1.4", "8.1", "8.14"),
            (r#"$join($split(V, ".", 2), ".")"#, "7.1", "7.1.3", "7.10"),
            ("'own:' & '' & Name", "own:size", "size", "ize"),
            ("$replace(Mode, '-', '_')", "a_b", "a-b", "ab"),
        ] {
            let is_same = |written: &str| transformed(code, &live.into(), &written.into());
            assert!(is_same(written) && !is_same(other), "{code}");
        }
    }
}
