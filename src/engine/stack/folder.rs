//! A folder as the store of a record.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use tempfile::NamedTempFile;

use crate::engine::{Store, Version};
use crate::error::{Error, Result};

pub(super) struct Folder(pub PathBuf);

impl Folder {
    fn load(&self) -> io::Result<Option<(Vec<u8>, Version)>> {
        match fs::read(&self.0) {
            Ok(bytes) => Ok(Some((bytes.clone(), version(&bytes)))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn replace(&self, bytes: &[u8], expected: Option<&Version>) -> io::Result<Option<Version>> {
        let path = std::path::absolute(&self.0)?;
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // The record itself cannot be locked, since each write puts a new file in its place.
        let turn = File::create(path.with_extension("lock"))?;
        turn.lock()?;
        if self.load()?.map(|(_, version)| version).as_ref() != expected {
            return Ok(None);
        }
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft
            .as_file()
            .set_permissions(turn.metadata()?.permissions())?;
        draft.as_file().sync_data()?;
        draft.persist(&path)?;
        Ok(Some(version(bytes)))
    }
}

fn version(bytes: &[u8]) -> Version {
    Version(format!("{} {}", bytes.len(), crc32fast::hash(bytes)))
}

#[async_trait]
impl Store for Folder {
    fn address(&self) -> String {
        self.0.display().to_string()
    }

    fn holder(&self) -> Option<String> {
        None
    }

    async fn read(&self) -> Result<Option<(Vec<u8>, Version)>> {
        self.load()
            .map_err(|error| Error::failed(error.to_string()))
    }

    async fn write(&self, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>> {
        (self.replace(bytes, expected)).map_err(|error| Error::failed(error.to_string()))
    }
}
