//! The promises under faults, kills, secrets and outsized input.

mod faults;
mod kills;
mod limits;
mod secrets;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::{Outcome, Rig};

/// Three clouds, in two versions. From the first to the second, something is updated in each way that there is.
const MIXED: &str = include_str!("mixed.yaml");

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Create,
    Update,
    Delete,
}

impl Phase {
    const ALL: [Self; 3] = [Self::Create, Self::Update, Self::Delete];

    fn arguments(self, check: bool) -> Vec<&'static str> {
        let mut arguments = match self {
            Self::Create => vec!["apply", "--var", "new=false"],
            Self::Update => vec!["apply", "--var", "new=true"],
            Self::Delete => vec!["delete", "--yes", "--var", "new=false"],
        };
        arguments.extend(["-f", "mixed.yaml", "-o", "json"]);
        arguments.extend(check.then_some("--check"));
        arguments
    }

    /// A sandbox as it is before this phase.
    fn set_up(self) -> Rig {
        let mut rig = Rig::with_conditions(serde_json::json!({"operation_ms": 0}));
        rig.env("CLOUDBARE_REQUEST_TIMEOUT", 20)
            .write("mixed.yaml", MIXED);
        if self != Self::Create {
            Self::Create.run(&rig).exits(0);
        }
        rig.sandbox().take_requests();
        rig
    }

    fn run(self, rig: &Rig) -> Outcome {
        rig.run(&self.arguments(false))
    }

    fn check(self, rig: &Rig) -> Outcome {
        rig.run(&self.arguments(true))
    }

    /// What an undisturbed run leaves in the sandbox.
    fn inventory(self) -> Vec<String> {
        let rig = self.set_up();
        self.run(&rig).exits(0);
        inventory(&rig)
    }
}

/// The sandbox's records, without the ids that it invents.
fn inventory(rig: &Rig) -> Vec<String> {
    let invented = regex_lite::Regex::new(r"\b(sg|vpc|rtb|key)-[0-9a-f]{8,}").unwrap();
    let state = rig.sandbox().state();
    let mut keys: Vec<String> = state
        .as_object()
        .unwrap()
        .keys()
        .map(|key| invented.replace_all(key, "$1").into_owned())
        .collect();
    keys.sort();
    keys
}

/// The cases mostly wait, so they share more threads than there are cores.
pub fn for_each_case<T: Send>(count: usize, case: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let work = || {
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|index| *index < count)
                .map(&case)
                .collect::<Vec<_>>()
        };
        let threads: Vec<_> = (0..10).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}
