//! Builds the native documents, so that a mistake found in one leads back to the policy's line.

use serde::Serialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::error::Place;
use crate::load::{Data, Located, Node};

/// A map under construction.
pub(super) struct Fields(Node);

impl Fields {
    pub fn new(place: &Place, fields: Value) -> Self {
        Self(Node::from_json(fields, place))
    }

    pub fn with(self, key: &str, value: impl Serialize) -> Self {
        let node = Node::from_json(json!(value), &self.0.place);
        self.node(key, node)
    }

    pub fn with_all(self, fields: Map<String, Value>) -> Self {
        fields
            .iter()
            .fold(self, |all, (key, value)| all.with(key, value))
    }

    /// A value of the user's, if they gave it.
    pub fn written<T: Serialize>(self, key: &str, value: Option<&Located<T>>) -> Self {
        match value {
            Some(value) => self.node(key, Node::from_json(json!(value.value), &value.place)),
            None => self,
        }
    }

    /// One value alone, several as a list, and no key for none.
    pub fn some<T: Serialize>(self, key: &str, values: &[T]) -> Self {
        match values {
            [] => self,
            [value] => self.with(key, value),
            values => self.with(key, values),
        }
    }

    pub fn list(self, key: &str, items: Vec<Node>) -> Self {
        let list = Node::new(Data::List(items), &self.0.place);
        self.node(key, list)
    }

    pub fn node(mut self, key: &str, value: Node) -> Self {
        self.0.set(key, value);
        self
    }

    pub fn finish(self) -> Node {
        self.0
    }
}

/// Typed keys hold an unknown value as text, so this puts back the policy's own values that hold one.
pub(super) fn restore_unknown(node: &mut Node, policy: &Node) {
    let is_source =
        |source: &&Node| source.place == node.place && source.to_json() == node.to_json();
    match policy.descendants().find(is_source) {
        Some(source) if source.holds_unknown() => *node = source.clone(),
        _ => node.retain(|_, value| {
            restore_unknown(value, policy);
            true
        }),
    }
}

/// Names in the clouds are made from this, so it must never change.
pub(super) fn digest(content: &Value) -> u64 {
    let hash = Sha256::digest(content.to_string());
    (hash.iter().take(6)).fold(0, |number, byte| number << 8 | u64::from(*byte))
}
