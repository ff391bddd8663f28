//! Random files over every kind, and what the sandbox holds as a set of facts. Neither uses the product's code.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use fastrand::Rng;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::Rig;

#[derive(Deserialize)]
struct Resource {
    keys: Map<String, Value>,
    versions: Vec<Map<String, Value>>,
}

static RESOURCES: LazyLock<Vec<Resource>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("estate.yaml")).unwrap());

/// For each resource that the files have, its version; one past the last stands for `absent`.
#[derive(Debug, Clone, Default)]
pub struct Files(Vec<(usize, usize)>);

impl Files {
    /// Each resource is in them with this chance.
    pub fn random(rng: &mut Rng, percent: u8) -> Self {
        let mut chosen = Vec::from_iter((0..RESOURCES.len()).filter(|_| rng.u8(..100) < percent));
        chosen.extend(chosen.is_empty().then(|| rng.usize(..RESOURCES.len())));
        Self(chosen.into_iter().map(|resource| (resource, 0)).collect()).varied(rng, 100)
    }

    /// Every resource in its Nth version, or in its last.
    pub fn all(version: usize) -> Self {
        let last = RESOURCES
            .iter()
            .map(|it| version.min(it.versions.len() - 1));
        Self(last.enumerate().collect())
    }

    /// Each resource gets a random version with this chance.
    pub fn varied(&self, rng: &mut Rng, percent: u8) -> Self {
        let vary = |&(resource, version): &(usize, usize)| match rng.u8(..100) < percent {
            true => (resource, rng.usize(..=RESOURCES[resource].versions.len())),
            false => (resource, version),
        };
        Self(self.0.iter().map(vary).collect())
    }

    /// One resource, in a random version.
    pub fn one(&self, rng: &mut Rng) -> Self {
        Self(vec![self.0[rng.usize(..self.0.len())]]).varied(rng, 100)
    }

    /// These with one document changed, added or removed, and in another order.
    pub fn edited(&self, rng: &mut Rng) -> Self {
        let edit = match rng.bool() {
            true => self.one(rng),
            false => Self::random(rng, 0),
        };
        let mut all = self.0.clone();
        all.retain(|(resource, _)| *resource != edit.0[0].0);
        if all.is_empty() || rng.u8(..4) > 0 {
            all.extend(edit.0);
        }
        rng.shuffle(&mut all);
        Self(all)
    }

    /// Without the documents that are `absent`.
    pub fn present(&self) -> Self {
        let is_present =
            |(resource, version): &&(usize, usize)| *version < RESOURCES[*resource].versions.len();
        Self(self.0.iter().filter(is_present).copied().collect())
    }

    pub fn yaml(&self) -> String {
        let line = |&(resource, version): &(usize, usize)| {
            let Resource { keys, versions } = &RESOURCES[resource];
            let mut document = keys.clone();
            document.extend(versions.get(version).unwrap_or(&versions[0]).clone());
            if version == versions.len() {
                document.insert("state".into(), "absent".into());
            }
            format!("- {}\n", Value::from(document))
        };
        self.0.iter().map(line).collect()
    }
}

pub fn seeds(least: usize) -> usize {
    let asked = std::env::var("CLOUDBARE_TEST_SEEDS").map_or(0, |count| count.parse().unwrap());
    least.max(asked)
}

/// A sandbox with these files applied, beside what they need.
pub fn rig(files: &Files) -> Rig {
    let rig = super::rig();
    let base = format!(
        "{}- {{kind: gcp.network, name: lab, mode: custom}}\n- {{kind: aws.security_group, name: other}}\n",
        super::GROUP
    );
    rig.apply(&(base + &files.yaml())).exits(0);
    rig.sandbox()
        .set_conditions(json!({"snapshots": true, "operation_ms": 0}));
    rig.sandbox().take_requests();
    rig
}

/// Each value in the sandbox with the path to it, but for those that a cloud makes up anew each time.
pub fn facts(rig: &Rig) -> BTreeSet<String> {
    const MADE_UP: [&str; 12] = [
        "id",
        "etag",
        "resourceGuid",
        "fingerprint",
        "creationTimestamp",
        "created",
        "CreatedTime",
        "LaunchConfigurationARN",
        "routeTableAssociationId",
        "routeTableId",
        "token",
        "selfLinkWithId",
    ];
    static INVENTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(sg|rtb|key)-[0-9a-f]{8,}").unwrap());
    fn collect(path: &str, value: &Value, found: &mut BTreeSet<String>) {
        match value {
            Value::Object(fields) => {
                for (key, field) in fields
                    .iter()
                    .filter(|(key, _)| !MADE_UP.contains(&key.as_str()))
                {
                    collect(&format!("{path}.{key}"), field, found);
                }
            }
            Value::Array(items) => {
                for item in items {
                    if let Some(name) = item["name"].as_str() {
                        collect(&format!("{path}.{name}"), item, found);
                    } else {
                        let mut parts = BTreeSet::new();
                        collect("", item, &mut parts);
                        found.insert(format!("{path}: {parts:?}"));
                    }
                }
            }
            Value::Null => {}
            _ if value == "" => {}
            _ => {
                _ = found.insert(
                    INVENTED
                        .replace_all(&format!("{path}={value}").replace('"', ""), "$1")
                        .into(),
                )
            }
        }
    }
    let (state, mut found) = (rig.sandbox().state(), BTreeSet::new());
    for (key, record) in state.as_object().unwrap() {
        if ["azure/", "gcp/", "aws/"]
            .iter()
            .any(|cloud| key.starts_with(cloud))
        {
            let name = record["name"].as_str().or(record["tags"]["Name"].as_str());
            let path = format!(
                "{} {}",
                INVENTED.replace_all(key, "$1"),
                name.unwrap_or_default()
            );
            collect(&path, record, &mut found);
        }
    }
    found
}

/// Another sandbox that holds what this one holds now, and a copy of these files.
pub fn copy(rig: &Rig, files: &[&str]) -> Rig {
    let mut copy = Rig::new();
    fs::create_dir(copy.sandbox_folder()).unwrap();
    let [from, to] = [rig, &copy].map(|it| it.sandbox_folder().join("sandbox.jsonl"));
    fs::copy(from, to).unwrap();
    copy.start_sandbox(json!({"snapshots": true, "operation_ms": 0}));
    for file in files {
        copy.write(file, rig.read(file));
    }
    copy
}
