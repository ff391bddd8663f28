//! Finds the operands that an expression allows to be undefined: those of `default` and of `is defined`.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const STRING: &str = r#"'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*""#;

/// A string, or else an operand with its fields and the guard that follows it.
static GUARDED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let fields = format!(r#"(?:\.\w+|\[(?:{STRING}|[^\[\]:'"])+\])*"#);
    let guard = r"\|\s*(?:default|d)\b|(?P<test>\bis\s+(?:not\s+)?(?:un)?defined\b)";
    let operand = format!(r"(?P<base>\b[A-Za-z_]\w*|[)\]])(?P<fields>{fields})");
    Regex::new(&format!(r"{STRING}|{operand}(?P<guard>[\s)]*(?:{guard}))")).ok()
});
/// In `a | default(b)`, `b` is needed only if `a` is undefined.
static FALLBACK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(&format!(
        r"{STRING}|\|\s*(?:default|d)\(\s*(?P<base>[A-Za-z_]\w*)"
    ))
    .ok()
});
static FIELD: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!(r"\.(\w+)|\[((?:{STRING}|[^\]])+)\]")).ok());
static FILTER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!(r"{STRING}|\|\s*(?P<base>[A-Za-z_][\w.]*)")).ok());

fn found<'a>(pattern: &'static Option<Regex>, text: &'a str, group: &str) -> Vec<&'a str> {
    let all = pattern
        .iter()
        .flat_map(|pattern| pattern.captures_iter(text));
    all.filter_map(|found| Some(found.name(group)?.as_str()))
        .collect()
}

/// The names that may be undefined.
pub(crate) fn optional_names(expression: &str) -> HashSet<&str> {
    [&GUARDED, &FALLBACK]
        .into_iter()
        .flat_map(|pattern| found(pattern, expression, "base"))
        .collect()
}

/// Whether `is defined` may keep a part of the expression from being evaluated.
pub(super) fn tests_for_definition(expression: &str) -> bool {
    !found(&GUARDED, expression, "test").is_empty()
}

pub(super) fn filters_used(expression: &str) -> Vec<&str> {
    found(&FILTER, expression, "base")
}

/// Lets `a.b.c | default(1)` pass where `a.b` is missing, as Ansible does, while the rest stays strict.
pub(super) fn with_optional_fields(expression: &str) -> Option<String> {
    let (guarded, field) = (GUARDED.as_ref()?, FIELD.as_ref()?);
    let lookup = |step: &Captures| match (step.get(1), step.get(2)) {
        (Some(name), _) if name.as_str().parse::<usize>().is_err() => {
            format!("|_field('{}')", name.as_str())
        }
        (index, key) => format!("|_field({})", index.or(key).map_or("", |key| key.as_str())),
    };
    let rewritten = guarded.replace_all(expression, |found: &Captures| match found.name("base") {
        Some(base) => {
            let fields = field.replace_all(&found["fields"], lookup);
            format!("{}{fields}{}", base.as_str(), &found["guard"])
        }
        None => found[0].to_owned(),
    });
    (rewritten != expression).then(|| rewritten.into_owned())
}
