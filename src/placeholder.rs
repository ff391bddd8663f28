//! What a view prints for a value that it cannot show. A file or a cloud may hold the same text as an ordinary value.

/// In a plan, for text that exists only once another document has been applied.
pub(crate) const UNKNOWN: &str = "(known after apply)";
pub(crate) const MASK: &str = "(secret)";
pub(crate) const CHANGED_MASK: &str = "(secret, changed)";
