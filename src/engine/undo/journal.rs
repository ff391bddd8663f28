//! The undo file. It is whole and on disk before each write, so that a run may be killed at any moment.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use indexmap::IndexMap;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::engine::locked;
use crate::engine::plan::Key;
use crate::error::{Error, Place, Result};
use crate::http::json::each_text;
use crate::load::{Protected, to_yaml};
use crate::secret::Secrets;

const HEAD: &str = "# Takes back one `cloudbare apply`. Read it with `cloudbare check -f`, and roll back with `cloudbare apply -f`.\n";

#[derive(Debug)]
pub(crate) struct Journal {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// `None` until it is created, and after a failure.
    file: Option<File>,
    entries: IndexMap<String, Entry>,
    /// Every text in the documents.
    texts: HashSet<String>,
    /// For each id that a cloud invented for a deleted resource, the expression for its next one.
    successors: HashMap<String, String>,
}

/// What takes back the change of one resource.
#[derive(Debug, Clone, Default, PartialEq)]
pub(in crate::engine) struct Entry {
    pub id: String,
    /// The change, in words.
    pub title: String,
    /// Null if nothing can be taken back.
    pub document: Value,
    pub losses: Vec<String>,
    pub precedence: Precedence,
    /// For a create or an update, the ids of the entries whose changes it waited for. It is taken back before them.
    pub follows: Vec<String>,
    /// For a delete, the response's field that holds the id which the cloud chose, and that id.
    pub invented_id: Option<(String, String)>,
    /// The positions of the entries that its `depends_on` names.
    pub depends_on: BTreeSet<usize>,
    /// The `depends_on` of a delete names this update.
    pub is_awaited: bool,
}

/// What an entry does to an earlier one for its resource, which knows better what was there first.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(in crate::engine) enum Precedence {
    #[default]
    Yields,
    /// Its item has written nothing yet, so this is the newer read.
    Replaces(Key),
    /// Its item is half-way, and may have come across further fields to write.
    Extends(Key),
}

impl Journal {
    /// Refuses a path that is taken. The file is created once the plan has passed.
    pub fn new(path: &Path) -> Result<Self> {
        let journal = Self {
            path: path.to_owned(),
            state: Mutex::default(),
        };
        match path.symlink_metadata() {
            Ok(_) => Err(journal.error(&io::ErrorKind::AlreadyExists.into())),
            Err(_) => Ok(journal),
        }
    }

    pub(in crate::engine) fn create(&self) -> Result<()> {
        let file = self.draft(&format!("{HEAD}[]\n"));
        let file = file.and_then(|file| Ok(file.persist_noclobber(&self.path)?));
        locked(&self.state).file = Some(file.map_err(|error| self.error(&error))?);
        Ok(())
    }

    /// Gives the losses that are new, for each list of entries.
    pub(in crate::engine) fn add(
        &self,
        lists: Vec<Vec<Entry>>,
        secrets: &Secrets,
    ) -> Result<Vec<Vec<String>>> {
        let state = &mut *locked(&self.state);
        let (known, mut losses) = (state.entries.len(), vec![Vec::new(); lists.len()]);
        let mut rewrites = known == 0;
        let entries = lists.into_iter().enumerate().flat_map(|(list, entries)| {
            (entries.into_iter().enumerate()).map(move |(place, entry)| (place > 0, list, entry))
        });
        let mut entries = Vec::from_iter(entries);
        // A document's word on its own resource counts for more than another's.
        entries.sort_by_key(|(is_other, ..)| *is_other);
        for (is_other, list, entry) in entries {
            let prefix = if is_other {
                format!("{}: ", entry.title)
            } else {
                String::new()
            };
            let told = Vec::from_iter(entry.losses.iter().map(|loss| format!("{prefix}{loss}")));
            if let Some(earliest) = state.put(entry) {
                rewrites |= earliest < known;
                losses[list].extend(told);
            }
        }
        let result = match state.file.take() {
            None => Err(io::Error::other("an earlier write to it failed")),
            Some(_) if rewrites => self.rewrite(state, secrets),
            Some(file) => append(file, &state.text(known, secrets)),
        };
        state.file = Some(result.map_err(|error| self.error(&error))?);
        Ok(losses)
    }

    fn rewrite(&self, state: &State, secrets: &Secrets) -> io::Result<File> {
        let is_empty = state.entries.values().all(|entry| entry.document.is_null());
        let nothing = if is_empty { "[]\n" } else { "" };
        let text = format!("{HEAD}{nothing}{}", state.text(0, secrets));
        Ok(self.draft(&text)?.persist(&self.path)?)
    }

    /// A file beside the undo file, to take its place in one step.
    fn draft(&self, text: &str) -> io::Result<NamedTempFile> {
        let path = std::path::absolute(&self.path)?;
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data().map(|()| file)
    }

    fn error(&self, error: &io::Error) -> Error {
        let error = match error.kind() {
            io::ErrorKind::AlreadyExists => Error::input("the undo file exists already")
                .hint("choose another name: it may be the only way back from an earlier run"),
            kind => Error::input(format!("the undo file cannot be written: {kind}")),
        };
        error.at(&Place::whole(&self.path.display().to_string()))
    }
}

fn append(mut file: File, text: &str) -> io::Result<File> {
    if text.is_empty() {
        return Ok(file);
    }
    let length = file.metadata()?.len();
    match file
        .write_all(text.as_bytes())
        .and_then(|()| file.sync_data())
    {
        Ok(()) => Ok(file),
        // Half of a firewall's rules would read as a whole document that removes the rest.
        Err(error) => file.set_len(length).and(Err(error)),
    }
}

impl State {
    /// Gives the position of the earliest entry whose text changes, if any does.
    fn put(&mut self, mut entry: Entry) -> Option<usize> {
        let position = self
            .entries
            .get_index_of(&entry.id)
            .unwrap_or(self.entries.len());
        let mut earliest = position;
        if let Some(old) = self.entries.get(&entry.id) {
            match (old.precedence, entry.precedence) {
                (Precedence::Replaces(one), Precedence::Replaces(other)) if one == other => {}
                (Precedence::Replaces(one), Precedence::Extends(other)) if one == other => {
                    let more = std::mem::replace(&mut entry, old.clone()).document;
                    if let Some(definition) = entry.document.get_mut("definition")
                        && old.document["state"] != "absent"
                        && old.document["replace"].is_null()
                    {
                        extend(definition, &more["definition"]);
                    }
                }
                _ => return None,
            }
            if (&entry.document, &entry.losses) == (&old.document, &old.losses) {
                return None;
            }
        }
        let is_absent = entry.is_absent();
        for id in entry.follows.iter().filter(|_| is_absent) {
            match self.entries.get_full_mut(id) {
                // Among deletes, `depends_on` says what a resource was made after.
                Some((other, _, earlier)) if earlier.is_absent() => {
                    _ = entry.depends_on.insert(other)
                }
                Some((other, _, earlier)) if !earlier.document.is_null() => {
                    earlier.depends_on.insert(position);
                    earliest = earliest.min(other);
                }
                _ => {}
            }
        }
        // An update may have come to use a resource whose id no document of this file can mention.
        for id in entry
            .follows
            .iter()
            .filter(|_| !is_absent && !entry.document.is_null())
        {
            if let Some((other, _, earlier)) = self.entries.get_full_mut(id)
                && earlier.is_absent()
                && earlier.document.get("match").is_some()
            {
                earlier.depends_on.insert(position);
                (earliest, entry.is_awaited) = (earliest.min(other), true);
            }
        }
        if let (Some((field, id)), false) = (&entry.invented_id, entry.document.is_null()) {
            let expression = format!("{{{{ {}.response[{}] }}}}", name(position), json!(field));
            self.successors.insert(id.clone(), expression);
            if self.texts.contains(id) {
                earliest = 0;
            }
        }
        each_text(&mut entry.document, &mut |text| {
            _ = self.texts.insert(text.clone())
        });
        self.entries.insert(entry.id.clone(), entry);
        Some(earliest)
    }

    /// The entries from this position on.
    fn text(&self, from: usize, secrets: &Secrets) -> String {
        let comment = |text: String| {
            let breaks_yaml =
                |c: char| c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c);
            format!("# {}\n", secrets.mask_text(&text).replace(breaks_yaml, " "))
        };
        let mut text = String::new();
        for (position, entry) in self.entries.values().enumerate().skip(from) {
            text += "---\n";
            text += &comment(format!("Takes back: {}", entry.title));
            for loss in &entry.losses {
                text += &comment(format!("Cannot be taken back: {loss}"));
            }
            if !entry.document.is_null() {
                text += &to_yaml(&self.document(position, entry));
            }
        }
        text
    }

    fn document(&self, position: usize, entry: &Entry) -> Value {
        let mut document = json!(Protected {
            value: &entry.document,
            tags: false,
        });
        if !entry.is_absent() {
            each_text(&mut document, &mut |text| {
                if let Some(expression) = self.successors.get(text) {
                    text.clone_from(expression);
                }
            });
        }
        if entry.is_absent() || entry.invented_id.is_some() || entry.is_awaited {
            document["register"] = name(position).into();
        }
        if !entry.depends_on.is_empty() {
            document["depends_on"] = entry.depends_on.iter().copied().map(name).collect();
        }
        document
    }
}

impl Entry {
    fn is_absent(&self) -> bool {
        self.document["state"] == "absent"
    }
}

fn name(position: usize) -> String {
    format!("undo_{}", position + 1)
}

/// Adds the fields that `target` lacks.
fn extend(target: &mut Value, more: &Value) {
    if let (Value::Object(target), Value::Object(more)) = (target, more) {
        for (key, value) in more {
            extend(target.entry(key).or_insert_with(|| value.clone()), value);
        }
    }
}
