//! `index.json`: which types and api-versions have a schema, and in which file.

use std::collections::HashMap;

use serde::Deserialize;

use super::schema::Reference;
use crate::azure::id::Id;
use crate::error::{Error, Result};

/// By the name of the type in lower case.
pub struct Index(HashMap<String, Versions>);

struct Versions {
    /// The type's name as Microsoft spells it.
    name: String,
    entries: Vec<Entry>,
}

pub struct Entry {
    /// In lower case.
    pub version: String,
    pub file: String,
    /// Where the type stands in its file.
    pub position: usize,
}

impl Index {
    pub fn parse(bytes: &[u8]) -> Result<Index> {
        #[derive(Deserialize)]
        struct Written {
            resources: HashMap<String, Reference>,
        }
        let Written { resources } = serde_json::from_slice(bytes)
            .map_err(|error| Error::failed(format!("not an index of types: {error}")))?;
        let mut types = HashMap::new();
        for (key, reference) in &resources {
            if let Some((name, version)) = key.split_once('@')
                && let Some((file, position)) = reference.target()
                && stays_inside(file)
            {
                let versions = types.entry(name.to_lowercase()).or_insert(Versions {
                    name: name.to_owned(),
                    entries: Vec::new(),
                });
                // Versions differ in case, and a suggestion must not change from run to run.
                if *name < *versions.name {
                    name.clone_into(&mut versions.name);
                }
                versions.entries.push(Entry {
                    version: version.to_lowercase(),
                    file: file.to_owned(),
                    position,
                });
            }
        }
        Ok(Index(types))
    }

    /// Empty if the type is not known.
    pub fn entries(&self, id: &Id) -> &[Entry] {
        let name = match id.is_group() {
            true => "microsoft.resources/resourcegroups".to_owned(),
            false => id.resource_type(),
        };
        self.0.get(&name).map_or(&[], |versions| &versions.entries)
    }

    /// That of `version`, else the last one before it, else the first.
    pub fn nearest(&self, id: &Id, version: Option<&str>) -> Option<&Entry> {
        let (entries, version) = (self.entries(id), version.map(str::to_lowercase));
        let is_due = |entry: &&Entry| version.as_ref().is_none_or(|it| entry.version <= *it);
        let latest = entries.iter().filter(is_due).max_by_key(|it| &it.version);
        latest.or_else(|| entries.iter().min_by_key(|it| &it.version))
    }

    /// Each type's name in lower case, and as Microsoft spells it.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).map(|(key, versions)| (key.as_str(), versions.name.as_str()))
    }
}

/// The name becomes part of a URL and of a path in the cache, and must lead out of neither.
fn stays_inside(file: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (file.split('/')).all(|it| !it.is_empty() && !it.starts_with('.') && it.chars().all(is_plain))
}
