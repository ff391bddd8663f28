//! Makes a random live state, and documents that change it.
//!
//! The documents may hold mistakes, but they never ask for two different outcomes on two runs: no `when` turns true
//! because the first run is over, and no value comes from a document that may be skipped.

use fastrand::Rng;
use serde_json::{Value, json};

use super::fake::{Fields, World, is_inside, parent};
use crate::load::to_yaml_line;

/// The paths of each document, of which several make a loop. References lead only to earlier ones.
const DOCUMENTS: [&[&str]; 9] = [
    &["/a"],
    &["/a/b"],
    &["/a/b/c"],
    &["/d"],
    &["/d/e", "/d/f"],
    &["/g"],
    &["/g/h"],
    &["/i", "/j"],
    &["/k"],
];

pub struct Case {
    pub world: World,
    pub yaml: String,
}

struct Generator {
    rng: Rng,
    world: World,
    documents: Vec<Value>,
    /// The path of each resource that will surely exist, and the expression for its registered result.
    results: Vec<(&'static str, String)>,
    /// The paths that a document may delete.
    absent: Vec<&'static str>,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut generator = Generator {
            rng: Rng::with_seed(seed),
            world: World::default(),
            documents: Vec::new(),
            results: Vec::new(),
            absent: Vec::new(),
        };
        for path in DOCUMENTS.concat() {
            generator.add_live(path);
        }
        for (index, paths) in DOCUMENTS.iter().enumerate() {
            generator.add_document(&format!("r{index}"), paths);
        }
        generator.add_users_of_results();
        generator.finish()
    }
}

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn result(&mut self) -> Option<(&'static str, String)> {
        self.rng.choice(&self.results).cloned()
    }

    fn add_live(&mut self, path: &str) {
        let has_parent = parent(path).is_none_or(|parent| self.world.resolve(parent).is_some());
        if !has_parent || self.chance(25) {
            return;
        }
        let mut fields = json!({"size": self.rng.u8(1..3), "zone": "east"});
        for key in ["uses", "host"] {
            if self.chance(12)
                && let Some((other, live)) = self.rng.choice(&self.world.resources)
            {
                fields[key] = if self.rng.bool() {
                    json!(other)
                } else {
                    live["id"].clone()
                };
            }
        }
        self.world.add(path, fields);
    }

    fn add_document(&mut self, name: &str, paths: &[&'static str]) {
        let path = paths[0];
        let in_absent = self.absent.iter().any(|outer| is_inside(path, outer));
        let lacks_parent = parent(path).is_some_and(|parent| {
            self.world.resolve(parent).is_none() && self.results.iter().all(|(it, _)| *it != parent)
        });
        if self.chance(if lacks_parent { 90 } else { 15 }) {
            return;
        }
        let mut document = json!({"path": path, "register": name});
        if paths.len() > 1 {
            (document["path"], document["loop"]) = (json!("{{ item }}"), json!(paths));
        }
        if self.chance(25) {
            document["when"] = self.condition(paths).into();
        }
        if self.chance(10)
            && let Some(other) = self.rng.choice(&self.documents)
        {
            document["depends_on"] = other["register"].clone();
        }
        if self.chance(70) {
            document["cascade"] = true.into();
        }
        if in_absent || self.chance(15) {
            document["state"] = "absent".into();
            self.absent.extend(paths);
        } else {
            document["definition"] = self.definition(path);
            if self.chance(90) {
                document["replace"] = true.into();
            }
            if document.get("when").is_none() {
                let result = |(index, path): (usize, &&'static str)| match paths.len() {
                    1 => (*path, name.to_owned()),
                    _ => (*path, format!("{name}.results[{index}]")),
                };
                self.results.extend(paths.iter().enumerate().map(result));
            }
        }
        self.documents.push(document);
    }

    fn condition(&mut self, paths: &[&str]) -> String {
        match (self.result(), self.rng.u8(..6)) {
            (Some((_, result)), 0) => format!("{result}.changed"),
            (Some((_, result)), 1) => format!("{result}.response.size == 1"),
            (Some((_, result)), 2) => format!("'v1' in {result}.response.id"),
            (Some((_, result)), 3) => format!("'v1' not in {result}.response.id"),
            _ if paths.len() > 1 => format!("item == '{}'", paths[self.rng.usize(..paths.len())]),
            _ => format!("1 == {}", self.rng.u8(1..3)),
        }
    }

    fn definition(&mut self, path: &str) -> Value {
        let live = self.world.resources.get(path).cloned().unwrap_or_default();
        let zone = if self.chance(15) { "west" } else { "east" };
        let mut definition = json!({"size": self.rng.u8(1..3), "zone": zone});
        for (key, field) in [("size", "size"), ("zone", "zone"), ("note", "id")] {
            if self.chance(12)
                && let Some((_, result)) = self.result()
            {
                definition[key] = format!("{{{{ {result}.response.{field} }}}}").into();
            }
        }
        for key in ["uses", "host"] {
            if let Some(reference) = self.reference(&live, key) {
                definition[key] = reference;
            }
        }
        definition
    }

    /// Mostly keeps a live reference, and otherwise moves, drops or adds one. `None` leaves the key out.
    fn reference(&mut self, live: &Fields, key: &str) -> Option<Value> {
        let written = live.get(key).and_then(Value::as_str);
        let target = written.and_then(|written| self.world.resolve(written));
        let kept = self.results.iter().find(|(path, _)| Some(*path) == target);
        let (path, result, by_path) = match kept.cloned() {
            Some((path, result)) if self.chance(75) => (path, result, written == Some(path)),
            _ if written.is_some() && self.chance(40) => return Some(Value::Null),
            _ if self.chance(if written.is_some() { 80 } else { 8 }) => {
                let (path, result) = self.result()?;
                (path, result, self.rng.bool())
            }
            _ => return None,
        };
        Some(match by_path {
            true => path.into(),
            false => format!("{{{{ {result}.response.id }}}}").into(),
        })
    }

    /// Adds a read, an action, and a loop whose addresses come from results.
    fn add_users_of_results(&mut self) {
        if self.chance(30)
            && let Some((path, result)) = self.result()
        {
            let after = result.split('.').next();
            let definition = json!({"size": "{{ read.response.size }}"});
            self.documents.extend([
                json!({"path": path, "state": "check", "register": "read", "depends_on": after}),
                json!({"path": "/copy", "definition": definition}),
            ]);
        }
        if self.chance(30)
            && let Some((path, result)) = self.result()
        {
            let body = json!({"note": format!("{{{{ {result}.response.id }}}}")});
            let mut action = json!({"path": path, "state": "special-post", "definition": body});
            if self.rng.bool() {
                action["when"] = self.condition(&[path]).into();
            }
            self.documents.push(action);
        }
        if self.chance(20)
            && let Some((_, result)) = self.result()
        {
            self.documents.push(json!({
                "path": "/for-{{ item }}",
                "loop": ["all", format!("{{{{ {result}.response.id }}}}")],
                "definition": {"size": 1},
            }));
        }
    }

    fn finish(mut self) -> Case {
        self.documents.push(json!({"path": "/a", "state": "check"}));
        self.rng.shuffle(&mut self.documents);
        self.world.latency = Some(self.rng.fork());
        let line = |document| format!("- {}\n", to_yaml_line(document));
        Case {
            yaml: self.documents.iter().map(line).collect(),
            world: self.world,
        }
    }
}
