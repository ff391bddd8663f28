//! Fields of which only one can be set. Discovery documents drop protobuf's `oneof`, so it is read from their prose.

use serde_json::{Map, Value};

use super::{Google, is_set};
use crate::gcp::discovery::Shape;
use crate::gcp::quirks;
use crate::merge::{Access, Dialect, Path, Step};

/// The fields of the choice follow these words.
const OPENINGS: &[&str] = &[
    "only one of",
    "at most one of",
    "at most, one of",
    "exactly one of",
    "mutually exclusive with",
];
/// A sentence with one of these words is no plain choice.
const HEDGES: &[&str] = &["if", "when", "unless", "not", "combination", "each", "per"];

impl Google<'_> {
    /// Whether `written` turns from the live field at `path` to another branch. Branches that a read returns side by
    /// side, as Spanner does a size in two units, all stay.
    pub(super) fn is_abandoned(
        &self,
        path: &Path,
        live: &Map<String, Value>,
        written: &Map<String, Value>,
    ) -> bool {
        let (holder, old) = (holder(path), path.field());
        let ignored = self.options.map_or(&[][..], |options| &options.ignore);
        let counts = |path: &Path, value: &Value| {
            is_set(value) || value.is_object() && self.empty_matters(path)
        };
        let is_chosen = |(new, value): (&String, &Value)| {
            let path = holder.key(new);
            counts(&path, value)
                && !live.get(new).is_some_and(|live| counts(&path, live))
                && self.are_rivals(&holder, old, new)
                && self.access(&path) == Access::ReadWrite
                && !ignored.iter().any(|pattern| path.matches(pattern))
        };
        live.get(old).is_some_and(|value| counts(path, value)) && written.iter().any(is_chosen)
    }

    /// Whether a map at `path`, even an empty one, would take the place of a live branch.
    pub(super) fn is_new_branch(&self, path: &Path) -> bool {
        let (holder, new) = (holder(path), path.field());
        let has_rival = |live: &Map<String, Value>| {
            (live.iter()).any(|(old, value)| is_set(value) && self.are_rivals(&holder, old, new))
        };
        self.shape(path).is_some_and(Shape::is_message)
            && self.live_at(path).is_empty()
            && (self.live_at(&holder).iter()).any(|it| it.as_object().is_some_and(has_rival))
    }

    fn are_rivals(&self, holder: &Path, one: &str, other: &str) -> bool {
        let excludes = |own: &str, other| {
            let shape = self.shape(&holder.key(own));
            shape.is_some_and(|shape| excludes(&shape.prose(), own, other))
        };
        let mut rows = quirks::rows(quirks::CHOICES, &self.recipe.link);
        one != other
            && (rows.any(|row| quirks::has(row, one) && quirks::has(row, other))
                || excludes(one, other)
                || excludes(other, one))
    }
}

/// The map that holds the field at `path`.
fn holder(path: &Path) -> Path {
    let steps = path.steps().split_last().map_or(&[][..], |(_, rest)| rest);
    steps.iter().fold(Path::default(), |path, step| match step {
        Step::Key(key) => path.key(key),
        Step::Item { index, name } => path.item(*index, &serde_json::json!({"name": name})),
    })
}

/// Whether the lower-case description of the field `own` says that it cannot be set beside `other`.
fn excludes(prose: &str, own: &str, other: &str) -> bool {
    prose.split(". ").any(|sentence| {
        let opened = OPENINGS.iter().find_map(|it| sentence.split_once(it));
        let named = match (opened, sentence.split_once("are mutually exclusive")) {
            (Some((_, after)), _) => after,
            (None, Some((before, _))) => before,
            (None, None) => return false,
        };
        !words(sentence).any(|word| HEDGES.contains(&word.as_str()))
            && names(named, other)
            && (names(named, own) || sentence.contains("exclusive with"))
    })
}

/// Compute's descriptions lose the space before some names, as in "orregexRewrite".
fn names(text: &str, field: &str) -> bool {
    let field = field.to_ascii_lowercase();
    words(text).any(|word| matches!(word.strip_suffix(&field), Some("" | "or" | "and")))
}

/// A dotted path stays one word, since it names a field of another map.
fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.'));
    words.map(|word| word.trim_matches('.').replace('_', ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_either_or_is_a_choice() {
        for (prose, is_choice) in [
            (
                "a size. only one of `disk_size` or `pool` can be set.",
                true,
            ),
            ("only one ofdisksize, tier orpool can be set", true),
            ("mutually exclusive with `pool`.", true),
            ("disksize and pool are mutually exclusive.", true),
            ("only one of disksize or pool.name can be set", false),
            ("only one of pool or tier can be set", false),
            (
                "if it is shared, only one of disksize or pool can be set",
                false,
            ),
            ("it is not mutually exclusive with pool", false),
            (
                "the pool's size. only one of disksize and tier can be set",
                false,
            ),
        ] {
            assert_eq!(excludes(prose, "diskSize", "pool"), is_choice, "{prose}");
        }
    }
}
