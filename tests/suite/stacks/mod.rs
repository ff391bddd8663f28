//! `kind: stack`: what leaves the files is removed, nothing else is, and runs take turns.

mod fields;
mod locking;
mod properties;
mod pruning;
mod receipts;
mod record;

use serde_json::{Value, json};

use crate::support::{Outcome, Rig};

const STACK: &str = "- {kind: stack, name: shop, record: records}\n";
const GROUP: &str = "- {group: shop, path: '', definition: {location: westeurope}}\n";
const RECORD: &str = "records/shop.json";

fn rig() -> Rig {
    Rig::with_conditions(json!({"operation_ms": 0}))
}

fn topic(name: &str, keys: &str) -> String {
    format!(
        "- {{kind: gcp.resource, api: pubsub, path: topics/{name}, definition: {{}}, {keys}}}\n"
    )
}

/// A stack of these documents, and of one that never leaves.
fn stack(documents: &str) -> String {
    format!("{STACK}{}{documents}", topic("kept", ""))
}

impl Rig {
    fn prune(&self, yaml: &str) -> Outcome {
        self.run_on(yaml, &["apply", "--prune"])
    }

    /// Whether the documents are live as they are written, judged without a stack.
    fn has(&self, yaml: &str) -> bool {
        let outcome = self.check(yaml);
        assert!(
            outcome.code < 2 || outcome.mentions("does not exist"),
            "{outcome}"
        );
        outcome.code == 0
    }

    fn record(&self) -> Value {
        serde_json::from_str(&self.read(RECORD)).unwrap()
    }

    /// The last part of each member's address.
    fn members(&self) -> Vec<String> {
        let listed = self.run_on(STACK, &["stack", "-o", "json"]).exits(0).json();
        let name =
            |member: &Value| Some(member["address"].as_str()?.rsplit('/').next()?.to_owned());
        let mut names = Vec::from_iter(
            listed["members"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(name),
        );
        names.sort();
        names
    }
}
