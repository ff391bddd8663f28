//! Recognises different spellings that ARM treats as the same value.

/// Endings of field names that hold an enum. ARM publishes no schema at run time, so names must do.
const ENUM_FIELDS: &[&str] = &[
    "access",
    "action",
    "actions",
    "allocation",
    "bypass",
    "caching",
    "category",
    "categorygroup",
    "direction",
    "distribution",
    "effect",
    "family",
    "flag",
    "frequency",
    "kind",
    "level",
    "method",
    "mode",
    "operator",
    "option",
    "plugin",
    "policies",
    "policy",
    "priority",
    "protocol",
    "protocols",
    "redundancy",
    "rights",
    "severity",
    "size",
    "sku",
    "source",
    "state",
    "status",
    "tier",
    "type",
    "types",
    "version",
];

/// Enum values that occur under too many field names to list.
const ENUM_WORDS: &[&str] = &[
    "allow", "deny", "disabled", "enabled", "false", "none", "true",
];

/// Fields whose text is the user's own, whatever it looks like.
const TEXT_FIELDS: &[&str] = &["description", "displayname", "notes", "value"];

pub fn same(field: &str, live: &str, written: &str) -> bool {
    let field = field.to_ascii_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| field.ends_with(ending));
    if is_id(live) {
        return same_but_case(live, written);
    }
    if ends(TEXT_FIELDS) {
        return false;
    }
    if ends(&["location", "locations", "locationname", "region", "regions"]) && !live.contains('/')
    {
        return same_location(live, written);
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-,. ".contains(c);
    let is_enum = ends(ENUM_FIELDS) && live.chars().all(is_plain)
        || ENUM_WORDS.contains(&live.to_ascii_lowercase().as_str());
    if is_enum || ends(&["addressprefix", "addressprefixes"]) {
        return flags(live) == flags(written);
    }
    let equal_by = |read: fn(&str) -> Option<String>| {
        read(live).is_some_and(|live| Some(live) == read(written))
    };
    equal_by(instant) || equal_by(duration)
}

pub fn same_but_case(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || !a.is_ascii() && a.to_lowercase() == b.to_lowercase()
}

pub fn same_location(a: &str, b: &str) -> bool {
    a.replace(' ', "").eq_ignore_ascii_case(&b.replace(' ', ""))
}

fn is_id(text: &str) -> bool {
    let starts = |prefix: &str| {
        text.get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    starts("/subscriptions/")
        || starts("/providers/")
        || text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

/// Sorts a flags enum such as `Logging, AzureServices`, whose order does not matter.
fn flags(text: &str) -> Vec<String> {
    let mut flags = Vec::from_iter(text.split(',').map(|flag| flag.trim().to_ascii_lowercase()));
    flags.sort();
    flags
}

/// A UTC time without the zeros that end its fraction.
fn instant(text: &str) -> Option<String> {
    let time = text
        .strip_suffix('Z')
        .or_else(|| text.strip_suffix("+00:00"))?;
    let (whole, fraction) = time.split_once('.').unwrap_or((time, ""));
    let is_time = whole.contains(':')
        && time
            .chars()
            .all(|c| c.is_ascii_digit() || "-:T.".contains(c));
    is_time.then(|| format!("{whole}.{}", fraction.trim_end_matches('0')))
}

/// The seconds of an ISO 8601 duration. Months and years have no fixed length.
fn duration(text: &str) -> Option<String> {
    let rest = text.strip_prefix('P').filter(|rest| !rest.is_empty())?;
    let (date, time) = rest.split_once('T').unwrap_or((rest, ""));
    let mut seconds = 0.0;
    let date_units: &[(char, f64)] = &[('W', 604_800.0), ('D', 86_400.0)];
    for (mut part, units) in [
        (date, date_units),
        (time, &[('H', 3600.0), ('M', 60.0), ('S', 1.0)]),
    ] {
        for (unit, length) in units {
            if let Some((count, rest)) = part.split_once(*unit) {
                seconds += count.parse::<f64>().ok()? * length;
                part = rest;
            }
        }
        if !part.is_empty() {
            return None;
        }
    }
    Some(seconds.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_spellings_that_arm_joins_are_equal() {
        for (field, live, written, equal) in [
            ("location", "West US", "westus", true),
            ("locationName", "Global", "global", true),
            ("location", "westus", "westus2", false),
            (
                "id",
                "/subscriptions/s/providers/Microsoft.Cache/Redis/a",
                "/subscriptions/s/providers/microsoft.cache/redis/A",
                true,
            ),
            (
                "tenantId",
                "0cce68d8-40e1-4779-8355-d93c6f72efa7",
                "0CCE68D8-40E1-4779-8355-D93C6F72EFA7",
                true,
            ),
            ("access", "Allow", "allow", true),
            ("httpsOnly", "True", "true", true),
            (
                "type",
                "SystemAssigned, UserAssigned",
                "userAssigned,SystemAssigned",
                true,
            ),
            ("sourceAddressPrefix", "INTERNET", "Internet", true),
            ("startTime", "10:00:00Z", "10:00:00.000Z", true),
            (
                "expiry",
                "2030-01-01T00:00:00+00:00",
                "2030-01-01T00:00:00Z",
                true,
            ),
            ("lockDuration", "PT1H", "PT60M", true),
            ("retention", "P1M", "PT1M", false),
            ("description", "Allow", "allow", false),
            ("adminUsername", "Admin", "admin", false),
            (
                "packageSource",
                "https://a.test/X",
                "https://a.test/x",
                false,
            ),
        ] {
            assert_eq!(
                super::same(field, live, written),
                equal,
                "{field}: {live} and {written}"
            );
        }
    }
}
