//! Reads the tables that are made from botocore's models.

/// The words of each of a service's rows, after the service's own.
pub(super) fn rows(
    table: &'static str,
    service: &str,
) -> impl Iterator<Item = std::str::SplitWhitespace<'static>> {
    let rows = table.lines().map(str::split_whitespace);
    rows.filter_map(move |mut words| (words.next()? == service).then_some(words))
}
