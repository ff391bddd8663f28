//! Texts that are not equal, but that a cloud may well have made of each other.

/// Marks that clouds add, drop or swap. Others, such as `*` and `!`, change what a text means.
const PUNCTUATION: &str = "-_.,;:/()'\"";

/// Whether two texts differ only in case, space or punctuation, or one is the other written short.
pub fn alike(one: &str, other: &str) -> bool {
    let is_noise = |c: char| c.is_whitespace() || PUNCTUATION.contains(c);
    let is_negative = |text: &str| text.starts_with('-');
    let is_respelled = same_but(is_noise, one, other)
        && numbers(one).eq(numbers(other))
        && is_negative(one) == is_negative(other);
    is_respelled
        || alike_names(one, other)
        || is_short_version(one, other)
        || is_short_version(other, one)
}

/// Whether two names may mean one thing. This is narrower than [`alike`], since `web-1` and `web1` are often two.
pub fn alike_names(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|name| name.strip_suffix('.').unwrap_or(name));
    same_but(|c| c.is_whitespace() || "()".contains(c), one, other)
        || is_short_name(one, other)
        || is_short_name(other, one)
}

fn same_but(is_noise: fn(char) -> bool, one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|text| text.to_lowercase().replace(is_noise, ""));
    !one.is_empty() && one == other
}

/// Without this, `1.10` would be `11.0`.
fn numbers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter(|digits| !digits.is_empty())
}

/// Whether `short` is the end of a link, an id or an ARN.
fn is_short_name(short: &str, long: &str) -> bool {
    let (short, long) = (short.to_lowercase(), long.to_lowercase());
    let is_link = ["/", "arn:", "https://", "projects/", "organizations/"]
        .iter()
        .any(|start| long.starts_with(start));
    let start = long.strip_suffix(short.trim_start_matches('/'));
    is_link
        && short.contains(char::is_alphanumeric)
        && start.is_some_and(|start| start.len() > 1 && start.ends_with(['/', ':']))
}

/// Whether `short` is a version such as `8.0`, of which `long` is a release such as `8.0.35`.
fn is_short_version(short: &str, long: &str) -> bool {
    let parts = short.trim_start_matches('v').split('.');
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    parts.clone().count() < 4
        && parts.into_iter().all(is_number)
        && (long.strip_prefix(short)).is_some_and(|rest| rest.starts_with(['.', '-']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn respellings_are_alike_and_other_values_are_not() {
        for (one, other) in [
            ("managed", "MANAGED"),
            ("northcentralusstage", "North Central US (Stage)"),
            ("a.example", "a.example."),
            ("Standard_LRS", "standard-lrs"),
            ("n", "projects/p/global/networks/n"),
            ("web", "arn:aws:iam::123456789012:role/web"),
            ("8.0", "8.0.35"),
        ] {
            assert!(alike(one, other) && alike(other, one), "{one} {other}");
        }
        for (one, other) in [
            ("1.10", "11.0"),
            ("1.2", "1.20"),
            ("-1", "1"),
            ("*.a.example", "a.example"),
            ("10.0.0.0/8", "10.0.0.0/16"),
            ("8", "10.0.0.0/8"),
            ("n", "projects/p/global/networks/main"),
            ("", "-"),
        ] {
            assert!(!alike(one, other) && !alike(other, one), "{one} {other}");
        }
        assert!(!alike_names("web-1", "web1"));
    }
}
