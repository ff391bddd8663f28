//! The texts that stand in for a value which cannot be shown.

/// In a plan, for text that exists only once another document has been applied.
pub(crate) const UNKNOWN: &str = "(known after apply)";
pub(crate) const MASK: &str = "(secret)";
pub(crate) const CHANGED_MASK: &str = "(secret, changed)";
