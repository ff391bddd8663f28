//! What a cloud knows about its own documents.

use serde_json::Value;

use super::Path;

/// Which way a field travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    /// Never compared or sent.
    ReadOnly,
    /// Always sent, never compared.
    WriteOnly,
    /// Compared if the read returns it, else write-only.
    Secret,
}

/// A cloud's spellings and list rules. Every question has a cautious default.
///
/// Only [`folds_keys`](Dialect::folds_keys) is asked about the inside of a free-form map.
pub trait Dialect {
    fn access(&self, _path: &Path) -> Access {
        Access::ReadWrite
    }

    /// Whether two values that are not both maps or both lists mean the same. Also pairs list keys.
    /// Equal values, and `10` against `"10"`, are settled before this is asked.
    fn same(&self, _path: &Path, _live: &Value, _written: &Value) -> bool {
        false
    }

    /// Whether a read leaves out this written scalar, as protobuf does with `false` and `0`.
    /// `""`, `[]` and `{}` are settled before this is asked.
    fn same_as_absent(&self, _path: &Path, _written: &Value) -> bool {
        false
    }

    /// Whether an empty value here says something by being present, like `automatic: {}`.
    fn empty_matters(&self, _path: &Path) -> bool {
        false
    }

    /// Whether this is a map whose keys and values are the user's own, such as tags. Inside one,
    /// text is exact, empty values count, and lists are whole.
    fn free_form(&self, _path: &Path) -> bool {
        false
    }

    /// Whether the keys of the map at `path` ignore letter case.
    fn folds_keys(&self, _path: &Path) -> bool {
        false
    }

    /// The ways in which items of this list may be identified, best first, each one or more (dotted)
    /// fields. Those that every live item has are used; with none, the list is merged whole.
    fn list_keys(&self, _path: &Path) -> &[&[&str]] {
        &[&["name"], &["id"], &["Key"]]
    }

    /// Whether order matters in this list, if it has no key.
    fn ordered(&self, _path: &Path) -> bool {
        true
    }

    /// Whether the service adds this item to the list at `path` by itself. Unless the definition
    /// writes it, it is neither shown nor sent.
    fn service_owned(&self, _path: &Path, _item: &Value) -> bool {
        false
    }

    /// Whether, by exception, the service expects its own items of this list to be sent back.
    fn echoes_service_items(&self, _path: &Path) -> bool {
        false
    }

    /// Whether this stands in for a value that cannot be read. A write that would lose one is refused.
    fn is_mask(&self, _path: &Path, _value: &Value) -> bool {
        false
    }
}
