//! The cache on disk, which keeps API descriptions between runs. A run never fails because of it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Context, Details};

/// A field that a cloud adds is unknown to the cached description for at most this long.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct CacheFile<'a> {
    context: &'a Context,
    /// `None` when the run has no cache.
    path: Option<PathBuf>,
}

impl Context {
    /// `name` is a path below the cache folder.
    pub fn cache_file(&self, name: &str) -> CacheFile<'_> {
        CacheFile {
            context: self,
            path: self.settings.cache_folder().map(|folder| folder.join(name)),
        }
    }
}

impl CacheFile<'_> {
    /// The contents, if they were written within the last day.
    pub fn read_fresh(&self) -> Option<Vec<u8>> {
        let written = self.path.as_ref()?.metadata().ok()?.modified().ok()?;
        (written.elapsed().ok()? < MAX_AGE).then(|| self.read())?
    }

    /// The contents, whatever their age.
    pub fn read(&self) -> Option<Vec<u8>> {
        fs::read(self.path.as_ref()?).ok()
    }

    pub fn write(&self, contents: &[u8]) {
        if let Some(path) = &self.path
            && let Err(error) = write_atomically(path, contents)
        {
            let line = || format!("cannot cache {}: {error}", path.display());
            self.context.log(Details::Info, line);
        }
    }
}

/// Other runs may be reading the file, and must never see half of it.
fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(contents)?;
    temporary.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::SystemTime;

    use super::*;
    use crate::context::Settings;

    #[test]
    fn a_file_is_fresh_for_a_day_and_readable_after() {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = Settings::default();
        let root = folder.path().display().to_string();
        settings.environment.insert("CLOUDBARE_CACHE".into(), root);
        let context = Context::new(settings, Arc::new(|_| {}));
        let file = context.cache_file("cloud/api");
        file.write(b"text");
        assert_eq!(file.read_fresh().unwrap(), b"text");

        let stored = fs::File::options()
            .write(true)
            .open(folder.path().join("cloud/api"));
        stored
            .unwrap()
            .set_modified(SystemTime::now() - MAX_AGE)
            .unwrap();
        assert_eq!(file.read_fresh(), None);
        assert_eq!(file.read().unwrap(), b"text");
    }
}
