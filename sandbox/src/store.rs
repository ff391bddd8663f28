//! Every record by key, changed one transaction at a time.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::folder::{Folder, Records};

/// What some keys held at an earlier time.
pub type Earlier = BTreeMap<String, Option<Arc<Value>>>;

pub struct Store {
    records: Records,
    /// Undoes the open transaction.
    undo: Earlier,
    folder: Option<Folder>,
}

impl Store {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let (folder, records) = Folder::open(dir)?;
        Ok(Self {
            records,
            undo: Earlier::new(),
            folder: Some(folder),
        })
    }

    pub fn close(&mut self) {
        if let Some(folder) = self.folder.take() {
            // Every change is already with the system; this only guards against a power cut.
            let _ = folder.sync();
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.records.get(key).map(Arc::as_ref)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.records.contains_key(key)
    }

    /// The records whose key starts with `parent/`, at any depth, in key order.
    pub fn under(&self, parent: &str) -> impl Iterator<Item = (&str, &Value)> + use<'_> {
        // `0` is the character after `/`.
        let range = (
            Bound::Included(format!("{parent}/")),
            Bound::Excluded(format!("{parent}0")),
        );
        self.records
            .range(range)
            .map(|(key, value)| (key.as_str(), value.as_ref()))
    }

    /// The records one level below `parent`.
    pub fn children(&self, parent: &str) -> impl Iterator<Item = (&str, &Value)> + use<'_> {
        let length = parent.len();
        self.under(parent)
            .filter(move |(key, _)| key.rfind('/') == Some(length))
    }

    pub fn put(&mut self, key: &str, value: Value) {
        let before = self.records.insert(key.to_owned(), Arc::new(value));
        self.undo.entry(key.to_owned()).or_insert(before);
    }

    /// Changes a record if it exists.
    pub fn update(&mut self, key: &str, change: impl FnOnce(&mut Value)) {
        if let Some(mut value) = self.get(key).cloned() {
            change(&mut value);
            self.put(key, value);
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Some(before) = self.records.remove(key) {
            self.undo.entry(key.to_owned()).or_insert(Some(before));
        }
    }

    /// The key itself, and every key below it.
    pub fn tree(&self, key: &str) -> Vec<String> {
        let below = self.under(key).map(|(key, _)| key);
        below.chain([key]).map(str::to_owned).collect()
    }

    pub fn remove_tree(&mut self, key: &str) {
        self.tree(key).iter().for_each(|key| self.remove(key));
    }

    /// Saves the open transaction and returns what it replaced. If it cannot be saved it is undone.
    pub fn commit(&mut self) -> io::Result<Earlier> {
        let saved = match &mut self.folder {
            _ if self.undo.is_empty() => Ok(()),
            Some(folder) => folder.append(self.undo.keys(), &self.records),
            None => Err(io::Error::other("the sandbox has stopped")),
        };
        if saved.is_err() {
            self.roll_back();
        }
        saved.map(|()| std::mem::take(&mut self.undo))
    }

    pub fn roll_back(&mut self) {
        let undo = std::mem::take(&mut self.undo);
        self.swap(undo);
    }

    /// Puts earlier values in place, outside any transaction, and returns those that they displace.
    pub fn swap(&mut self, earlier: Earlier) -> Earlier {
        let swap = |(key, value): (String, _)| {
            let displaced = match value {
                Some(value) => self.records.insert(key.clone(), value),
                None => self.records.remove(&key),
            };
            (key, displaced)
        };
        earlier.into_iter().map(swap).collect()
    }
}
