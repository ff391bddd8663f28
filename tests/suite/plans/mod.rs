//! Reviewing a plan, applying exactly that, and taking it back.

pub mod estate;
mod guards;
mod markdown;
mod properties;
mod saved;
mod undo;

use serde_json::json;

use crate::support::{Outcome, Rig};

const GROUP: &str = "- {group: shop, path: '', definition: {location: westeurope}}\n";
const NETWORK: &str = "/resourceGroups/shop/providers/Microsoft.Network/virtualNetworks/main";

fn rig() -> Rig {
    Rig::with_conditions(json!({"operation_ms": 0}))
}

fn security_group(rules: &str, keys: &str) -> String {
    format!("- {{kind: aws.security_group, name: web, rules: [{rules}], {keys}}}\n")
}

/// The network `main` with these subnets, each a name and its range's third number.
fn network(subnets: &[(&str, u8)], keys: &str) -> String {
    let subnet = |(name, number): &(&str, u8)| {
        format!("{{name: {name}, properties: {{addressPrefix: 10.0.{number}.0/24}}}}")
    };
    let subnets = Vec::from_iter(subnets.iter().map(subnet)).join(", ");
    format!(
        "- {{group: shop, path: /providers/Microsoft.Network/virtualNetworks/main, {keys} definition: {{location: westeurope, \
         properties: {{addressSpace: {{addressPrefixes: [10.0.0.0/16]}}, subnets: [{subnets}]}}}}}}\n"
    )
}

impl Rig {
    /// Saves `plan.json`, which must hold a change.
    #[track_caller]
    pub fn save_plan(&self, yaml: &str) {
        self.run_on(yaml, &["check", "--out", "plan.json"]).exits(1);
    }

    fn apply_plan(&self, yaml: &str) -> Outcome {
        self.run_on(yaml, &["apply", "--plan", "plan.json"])
    }

    /// Fails the test unless the run exits 2, says these words and writes nothing.
    #[track_caller]
    pub fn assert_stops(&self, yaml: &str, arguments: &[&str], words: &str) -> Outcome {
        self.sandbox().take_requests();
        let outcome = self.run_on(yaml, arguments).exits(2).says(words);
        let writes = self.sandbox().take_writes();
        assert!(writes.is_empty(), "{outcome}\n{writes:#?}");
        outcome
    }

    #[track_caller]
    pub fn assert_plan_refuses(&self, yaml: &str, words: &str) -> Outcome {
        self.assert_stops(yaml, &["apply", "--plan", "plan.json"], words)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Has the sandbox hold the Nth write, kills the run there, and lets the sandbox go on.
    pub fn kill_at(&self, write: usize, after: bool, arguments: &[&str]) {
        let conditions = json!({"snapshots": true, "operation_ms": 0});
        let mut holding = conditions.clone();
        holding["hold"] = json!({"write": write, "after": after});
        self.sandbox().set_conditions(holding);
        let mut child = self.spawn(&[arguments, &["--parallel", "1"]].concat());
        assert!(
            self.sandbox().wait_until_held(&mut child),
            "write {write} was never reached"
        );
        child.kill().unwrap();
        child.wait().unwrap();
        self.sandbox().set_conditions(conditions);
    }
}
