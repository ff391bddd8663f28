//! Finds the files that `-f` names, and reads them.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use walkdir::WalkDir;

use super::modules::Library;
use super::{Data, Node, yaml};
use crate::error::{Error, Place, Result};

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
pub(crate) const MAX_DOCUMENTS: usize = 100_000;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The documents of all files, in written order. A list of documents counts as its items.
pub(crate) fn read_documents(paths: &[PathBuf]) -> Result<Vec<Node>> {
    let mut seen = HashSet::new();
    let mut files: Vec<PathBuf> = Error::gather(paths.iter().map(|path| files_at(path)))?.concat();
    files.retain(|file| seen.insert(real_path(file)));
    let mut library = Library::default();
    let documents = library.read(&files, paths)?;
    // An undo file says with `[]` that there is nothing to take back.
    let has_list = documents.iter().any(|it| matches!(it.data, Data::List(_)));
    let documents = library.with_modules(flatten(documents))?;
    if let Some(excess) = documents.get(MAX_DOCUMENTS) {
        let error = Error::input(format!("a run takes at most {MAX_DOCUMENTS} documents"));
        return Err(error
            .hint("split the work into several runs")
            .at(&excess.place));
    }
    if documents.is_empty() && !has_list {
        // In CI, a wrong path must not pass for "no drift".
        let names: Vec<String> = paths.iter().map(|path| name_of(path)).collect();
        let error = Error::input(format!("there is no document in {}", names.join(", ")));
        return Err(error.hint("a folder's documents are in its .yaml, .yml and .json files"));
    }
    Ok(documents)
}

/// The documents of text that is not in a file. `name` stands for the file in errors.
pub(crate) fn parse_documents(text: &str, name: &str) -> Result<Vec<Node>> {
    Library::default().with_modules(flatten(yaml::Reader::default().parse(text, name)?))
}

/// A file that holds one value, such as variables or a body. Null when it is empty.
pub(crate) fn read_value(path: &Path) -> Result<Node> {
    parse_value(&read_text(path, MAX_FILE_BYTES)?, &name_of(path))
}

pub(crate) fn parse_value(text: &str, name: &str) -> Result<Node> {
    let mut documents = yaml::Reader::default().parse(text, name)?.into_iter();
    let first = documents
        .next()
        .unwrap_or(Node::new(Data::Null, &Place::whole(name)));
    match documents.next() {
        Some(second) => Err(Error::input("only one document is expected here").at(&second.place)),
        None => Ok(first),
    }
}

/// UTF-8, or UTF-16 with its byte order mark. `-` is standard input.
pub(crate) fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    let place = Place::whole(&name_of(path));
    let unreadable = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::InvalidData => Error::input("is not UTF-8 text")
            .hint("save it as UTF-8")
            .at(&place),
        _ => Error::input(format!("cannot be read: {error}")).at(&place),
    };
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source
        .take(most_bytes + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > most_bytes {
        let error = Error::input(format!("is larger than {} MiB", most_bytes >> 20));
        return Err(error.hint("split it into several files").at(&place));
    }
    let text =
        std::io::read_to_string(DecodeReaderBytes::new(bytes.as_slice())).map_err(unreadable)?;
    if text.contains('\0') {
        let error = Error::input("holds NUL bytes, as UTF-16 without a byte order mark does");
        return Err(error.hint("save it as UTF-8").at(&place));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(super) fn flatten(documents: impl IntoIterator<Item = Node>) -> Vec<Node> {
    let items = |document: Node| match document.data {
        Data::List(items) => items,
        Data::Null => Vec::new(),
        _ => vec![document],
    };
    documents.into_iter().flat_map(items).collect()
}

/// The same for every spelling of one file.
pub(super) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(super) fn name_of(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Hidden files and folders are left out: `.git`, `.github` and editors' lock files are no definitions.
pub(super) fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let walk = WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    }) {
        let entry = entry.map_err(|error| Error::input(error.to_string()))?;
        if entry.file_type().is_file() && has_extension(entry.path()) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn has_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (EXTENSIONS.iter()).any(|known| extension.eq_ignore_ascii_case(known))
}

/// Whether a run over these paths would read `file` as definitions, once it exists.
pub(crate) fn would_read(paths: &[PathBuf], file: &Path) -> bool {
    let resolved = || {
        let file = std::path::absolute(file).ok()?;
        Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
    };
    let Some(file) = file.canonicalize().ok().or_else(resolved) else {
        return false;
    };
    let is_visible = |step: &std::ffi::OsStr| !step.to_string_lossy().starts_with('.');
    let mut paths = paths.iter().filter_map(|path| path.canonicalize().ok());
    paths.any(|path| {
        let inside = file.strip_prefix(&path);
        path == file || (has_extension(&file) && inside.is_ok_and(|it| it.iter().all(is_visible)))
    })
}
