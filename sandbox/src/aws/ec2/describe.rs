//! What the Describe calls share: ids, filters and pages.

use serde_json::{Value, json};

use super::{Ec2, Kind, tags};
use crate::json::{Json, entries};
use crate::wire::{Outcome, require};

/// How one Describe call finds and shows its records.
pub struct Listing<'a> {
    /// The parameter that lists ids.
    pub ids: &'a str,
    /// The element that holds the results.
    pub set: &'a str,
    /// Each filter, with the path of its values in a record. Lists on the way are searched.
    pub filters: &'a [(&'a str, &'a str)],
    pub largest_page: i64,
}

impl Ec2<'_> {
    pub fn describe(
        &self,
        kind: &Kind,
        listing: &Listing,
        view: impl Fn(&Value) -> Value,
    ) -> Outcome<Value> {
        let mut ids = self.query.texts(listing.ids);
        ids.sort_unstable();
        ids.dedup();
        let records = match ids.is_empty() {
            true => self.all(kind).collect(),
            false => ids
                .into_iter()
                .map(|id| self.get(kind, id))
                .collect::<Outcome<_>>()?,
        };
        self.list(records, listing, |record| {
            let mut shown = view(record);
            shown.set("tagSet", tags::tag_set(record));
            shown
        })
    }

    /// Filters and pages records that come in the order of their ids.
    pub fn list(
        &self,
        records: Vec<&Value>,
        listing: &Listing,
        view: impl Fn(&Value) -> Value,
    ) -> Outcome<Value> {
        let size = self.query.number("MaxResults")?;
        require!(
            size.is_none_or(|size| (5..=listing.largest_page).contains(&size)),
            "InvalidParameterValue",
            "Value for parameter maxResults is invalid. Expecting a value from 5 to {}.",
            listing.largest_page
        );
        let by_id = !self.query.list(listing.ids).is_empty();
        require!(
            !by_id || size.is_none(),
            "InvalidParameterCombination",
            "The parameter {} cannot be used with the parameter maxResults",
            listing.ids
        );
        let filters = self.filters(listing)?;
        let passes = |record: &&Value| {
            filters.iter().all(|(name, patterns)| {
                let found = values(record, name, listing);
                found
                    .iter()
                    .any(|value| patterns.iter().any(|pattern| matches(pattern, value)))
            })
        };
        let found = records.into_iter().filter(passes);
        let (items, next) = if by_id || listing.largest_page == 0 {
            (found.collect(), None)
        } else {
            let size = size.map_or(usize::MAX, |size| size as usize);
            let page = self.world.page(
                found.map(|record| (record.text("id"), record)),
                self.query.get("NextToken"),
                size,
            );
            (page.items, page.next)
        };
        let mut result = json!({"nextToken": next});
        result.set(listing.set, items.into_iter().map(view).collect::<Value>());
        Ok(result)
    }

    fn filters(&self, listing: &Listing) -> Outcome<Vec<(&str, Vec<&str>)>> {
        let filters: Vec<_> = self
            .query
            .list("Filter")
            .into_iter()
            .map(|filter| (filter.text("Name"), filter.texts("Value")))
            .collect();
        for (name, _) in &filters {
            let known = name.starts_with("tag:")
                || *name == "tag-key"
                || listing.filters.iter().any(|(known, _)| known == name);
            require!(
                known,
                "InvalidParameterValue",
                "The filter '{name}' is invalid"
            );
        }
        let mut patterns = filters.iter().flat_map(|(_, patterns)| patterns);
        require!(
            patterns.clone().count() <= 200,
            "FilterLimitExceeded",
            "The maximum number of filter values specified on a single call is 200"
        );
        require!(
            patterns.all(|pattern| pattern.chars().count() <= 255),
            "FilterLimitExceeded",
            "The maximum length for a filter value is 255 characters"
        );
        Ok(filters)
    }
}

fn values(record: &Value, filter: &str, listing: &Listing) -> Vec<String> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    if let Some(key) = filter.strip_prefix("tag:") {
        return record["tags"].get(key).map(text).into_iter().collect();
    }
    let Some((_, path)) = listing.filters.iter().find(|(name, _)| *name == filter) else {
        return entries(&record["tags"])
            .map(|(key, _)| key.clone())
            .collect();
    };
    let found = path.split('.').fold(vec![record], |found, key| {
        let inner = found.into_iter().filter_map(|value| value.get(key));
        inner
            .flat_map(|value| {
                value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice)
            })
            .collect()
    });
    found.into_iter().map(text).collect()
}

/// `*` is any text and `?` any one character; a backslash makes the next character plain.
fn matches(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?', '\\']) {
        return pattern == text;
    }
    let text: Vec<char> = text.chars().collect();
    // How much of the text the pattern so far can have used, in ascending order.
    let mut ends = vec![0];
    let mut pattern = pattern.chars();
    while let (Some(symbol), Some(&first)) = (pattern.next(), ends.first()) {
        let wanted = match symbol {
            '*' => {
                ends = (first..=text.len()).collect();
                continue;
            }
            '?' => None,
            '\\' => pattern.next().or(Some('\\')),
            plain => Some(plain),
        };
        ends.retain(|end| {
            text.get(*end)
                .is_some_and(|found| wanted.is_none_or(|wanted| wanted == *found))
        });
        ends.iter_mut().for_each(|end| *end += 1);
    }
    ends.contains(&text.len())
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn wildcards_match_unless_escaped() {
        assert!(matches("web*", "web-1") && matches("w?b*1", "web-1") && matches("*", ""));
        assert!(matches(r"web\*", "web*") && !matches(r"web\*", "web-1"));
        assert!(!matches("web?", "web") && !matches("*a", "ab") && !matches("Web*", "web"));
    }
}
