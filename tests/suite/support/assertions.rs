//! The promises that many tests hold a file to: a second run is silent, and a refusal comes before any write.

use serde_json::Value;

use super::{Outcome, Rig};

impl Rig {
    /// Applies a file, and proves that nothing is left to do. Gives the outcome of the apply, with `-o json`.
    #[track_caller]
    pub fn converge(&self, yaml: &str) -> Outcome {
        let applied = self.apply_json(yaml).exits(0).never_says("reading it back");
        self.check(yaml).exits(0);
        self.assert_settled(yaml);
        applied
    }

    /// The same, and gives the report's last entry, which must have this action.
    #[track_caller]
    pub fn converge_by(&self, yaml: &str, action: &str) -> Value {
        let applied = self.converge(yaml);
        let entry = applied.resources().pop().unwrap();
        assert_eq!(entry["action"], action, "{applied}");
        entry
    }

    /// Fails the test unless `apply` reports no change and sends no write. The request log is not cleared.
    #[track_caller]
    pub fn assert_settled(&self, yaml: &str) {
        let count_writes = || self.has_sandbox().then(|| self.sandbox().writes().len());
        let before = count_writes();
        let again = self.apply_json(yaml).exits(0);
        assert_eq!(again.json()["changed"], false, "{yaml}\n{again}");
        assert_eq!(count_writes(), before, "{yaml}\n{again}");
    }

    /// Fails the test unless `check` and `apply` both exit 2, say these words and write nothing.
    #[track_caller]
    pub fn assert_refused(&self, yaml: &str, flags: &[&str], words: &str) {
        self.sandbox().take_requests();
        for command in ["check", "apply"] {
            let outcome = self.run_on(yaml, &[&[command], flags].concat());
            let writes = self.sandbox().take_writes();
            assert!(
                outcome.code == 2 && outcome.mentions(words) && writes.is_empty(),
                "`{command}` should refuse with {words:?} and write nothing:\n{yaml}\n{outcome}\n{writes:#?}"
            );
        }
    }
}
