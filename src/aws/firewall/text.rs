//! What EC2 accepts as a name, a description, an id or a tag.

use crate::aws::tagging::is_reserved;

const PUNCTUATION: &str = " ._-:/()#,@[]+=&;{}!$*";
const LONGEST: usize = 255;

/// A description, of a group or of a rule.
pub(super) fn check_text(text: &str) -> Result<(), String> {
    let is_odd = |c: &char| !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(*c);
    match text.chars().find(is_odd) {
        Some(odd) => Err(format!(
            "EC2 does not accept {odd:?} in {text:?}; use letters a to z, digits, spaces and {}",
            PUNCTUATION.trim()
        )),
        None if text.len() > LONGEST => Err(format!(
            "this has {} characters, and EC2 accepts {LONGEST}",
            text.len()
        )),
        None => Ok(()),
    }
}

pub(super) fn check_rule_description(text: &str, for_network: bool) -> Result<(), String> {
    if !for_network && text.contains('&') {
        return Err(
            "EC2 accepts '&' in a rule's description only where the peer is a network".into(),
        );
    }
    check_text(text)
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.to_ascii_lowercase().starts_with("sg-") {
        return Err("a group's name cannot start with `sg-`; an id goes in `group_id`".into());
    }
    check_text(name)
}

/// The id in lower case, if the text is one that starts with `prefix`.
pub(super) fn parse_id(prefix: &str, text: &str) -> Option<String> {
    let id = text.trim().to_ascii_lowercase();
    let digits = id.strip_prefix(prefix)?;
    let is_id = (1..=32).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_hexdigit());
    is_id.then_some(id)
}

pub(super) fn check_tag(key: &str, value: &str) -> Result<(), String> {
    // XML cannot carry these back, so the tag would differ on every run.
    let is_lost = |c: char| c.is_control() && !matches!(c, '\t' | '\n');
    let fault = if key.trim().is_empty() {
        "has no key"
    } else if is_reserved(key) {
        "starts with `aws:`, which is reserved for AWS"
    } else if key.chars().count() > 128 {
        "has a key of more than 128 characters"
    } else if value.chars().count() > 256 {
        "has a value of more than 256 characters"
    } else if key.contains(is_lost) || value.contains(is_lost) {
        "holds a control character"
    } else {
        return Ok(());
    };
    Err(format!("the tag {key:?} {fault}"))
}
