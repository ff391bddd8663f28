//! The folder on disk: a lock, and a journal whose every line is one atomic change.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

const FORMAT: u64 = 1;
const JOURNAL: &str = "sandbox.jsonl";
const LOCK: &str = "sandbox.lock";
/// A journal shorter than this is never worth rewriting while the sandbox runs.
const SMALL: u64 = 8 << 20;

pub type Records = BTreeMap<String, Arc<Value>>;

pub struct Folder {
    path: PathBuf,
    journal: File,
    length: u64,
    rewritten_length: u64,
    /// The system releases it when the process ends, however that happens.
    _lock: File,
}

impl Folder {
    pub fn open(dir: &Path) -> io::Result<(Self, Records)> {
        fs::create_dir_all(dir)?;
        let lock = File::create(dir.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(
                ErrorKind::ResourceBusy,
                "another process is using it; wait for that one, or share one `cloudbare sandbox` between both",
            ),
            TryLockError::Error(error) => error,
        })?;
        let path = dir.join(JOURNAL);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            other => other?,
        };
        let (records, changes) = replay(&bytes)?;
        if !bytes.ends_with(b"\n") || changes > 2 * records.len() {
            rewrite(&path, &records)?;
        }
        let journal = OpenOptions::new().append(true).open(&path)?;
        let length = journal.metadata()?.len();
        let folder = Self {
            path,
            journal,
            length,
            rewritten_length: length,
            _lock: lock,
        };
        Ok((folder, records))
    }

    /// Records the present values of `keys` as one change.
    pub fn append<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a String>,
        records: &Records,
    ) -> io::Result<()> {
        if self.length > SMALL.max(4 * self.rewritten_length) {
            rewrite(&self.path, records)?;
            self.journal = OpenOptions::new().append(true).open(&self.path)?;
            self.length = self.journal.metadata()?.len();
            self.rewritten_length = self.length;
            return Ok(());
        }
        let line = line(keys.map(|key| (key, records.get(key).map(Arc::as_ref))))?;
        if let Err(error) = self.journal.write_all(&line) {
            // Half a line would spoil the next one.
            self.journal.set_len(self.length)?;
            return Err(error);
        }
        self.length += line.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.journal.sync_data()
    }
}

fn line<'a>(change: impl Iterator<Item = (&'a String, Option<&'a Value>)>) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&change.collect::<BTreeMap<_, _>>())?;
    line.push(b'\n');
    Ok(line)
}

/// The records, and how many changes made them.
fn replay(bytes: &[u8]) -> io::Result<(Records, usize)> {
    let damaged = |line: usize| {
        let message =
            format!("line {line} of {JOURNAL} is damaged; remove the file to start afresh");
        io::Error::new(ErrorKind::InvalidData, message)
    };
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
    if let Some(header) = lines.next() {
        let header: Value = serde_json::from_slice(header).map_err(|_| damaged(1))?;
        let format = header["format"].as_u64().ok_or_else(|| damaged(1))?;
        if format > FORMAT {
            let message = format!(
                "it has format {format}, and this cloudbare reads format {FORMAT}; upgrade cloudbare or use another folder"
            );
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
    }
    let (mut records, mut changes) = (Records::new(), 0);
    // A last line without its end was being written when the process died, and was never answered.
    for (line, number) in lines.filter(|line| line.ends_with(b"\n")).zip(2..) {
        let change: BTreeMap<String, Value> =
            serde_json::from_slice(line).map_err(|_| damaged(number))?;
        changes += change.len();
        for (key, value) in change {
            match value {
                Value::Null => records.remove(&key),
                value => records.insert(key, Arc::new(value)),
            };
        }
    }
    Ok((records, changes))
}

fn rewrite(path: &Path, records: &Records) -> io::Result<()> {
    let temporary = path.with_extension("new");
    let mut file = BufWriter::new(File::create(&temporary)?);
    writeln!(file, "{}", json!({"format": FORMAT}))?;
    for (key, value) in records {
        file.write_all(&line([(key, Some(value.as_ref()))].into_iter())?)?;
    }
    let file = file.into_inner()?;
    if !records.is_empty() {
        file.sync_data()?;
    }
    fs::rename(temporary, path)
}
