//! Reads the files that `kind: module` names, and puts their documents in the place of its `source`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::files::{MAX_FILE_BYTES, files_at, flatten, name_of, read_text, real_path};
use super::{Data, Located, MAX_VALUES, Node, has_templates, yaml};
use crate::error::{Error, Place, Result};

pub(crate) const MODULE: &str = "module";
const MAX_NESTING: usize = 16;

/// The documents of the module that a loaded document uses. Empty for any other kind.
pub(crate) fn module_documents(document: &Node) -> &[Node] {
    let source = document.get("source").filter(|_| document.is_kind(MODULE));
    source.map_or(&[], Node::items)
}

/// Reads the files of one run.
#[derive(Default)]
pub(super) struct Library {
    reader: yaml::Reader,
    /// By real path.
    files: HashMap<PathBuf, Rc<File>>,
    /// The files that are being read, each of which uses the next, with the name that it was reached by.
    chain: Vec<(PathBuf, String)>,
    /// Counts the values that modules have added.
    size: usize,
}

#[derive(Clone)]
struct File {
    documents: Vec<Node>,
    /// The real paths of the files that it uses as modules, directly or not.
    uses: HashSet<PathBuf>,
}

impl Library {
    /// The documents of those files that none of the others uses as a module. A file among `named`, which the user
    /// has asked for outright, must not be left out for that.
    pub fn read(&mut self, paths: &[PathBuf], named: &[PathBuf]) -> Result<Vec<Node>> {
        let files = self.unused_among(paths)?;
        let kept = HashSet::<&PathBuf>::from_iter(files.iter().map(|(path, _)| path));
        let mut named = named.iter().filter(|path| path.is_file());
        if let Some(path) = named.find(|path| !kept.contains(&real_path(path))) {
            let message = format!(
                "{} is given to -f, and is also used as a module",
                name_of(path)
            );
            return Err(
                Error::input(message).hint("leave it out of -f, or use a copy as the module")
            );
        }
        // No module needs these files, so their documents are moved rather than copied.
        for (path, _) in &files {
            self.files.remove(path);
        }
        let documents = |(_, file)| Rc::<File>::unwrap_or_clone(file).documents;
        Ok(files.into_iter().flat_map(documents).collect())
    }

    /// Each with its real path.
    fn unused_among(&mut self, paths: &[PathBuf]) -> Result<Vec<(PathBuf, Rc<File>)>> {
        let files = paths
            .iter()
            .map(|path| Ok((real_path(path), self.file(path)?)));
        let mut files = Error::gather(files)?;
        let used = files.iter().flat_map(|(_, file)| file.uses.iter().cloned());
        let used: HashSet<_> = used.collect();
        files.retain(|(path, _)| !used.contains(path));
        Ok(files)
    }

    fn file(&mut self, path: &Path) -> Result<Rc<File>> {
        let (real, name) = (real_path(path), name_of(path));
        if let Some(file) = self.files.get(&real) {
            return Ok(file.clone());
        }
        // A file that cannot be read is reported once, however many use it.
        let mut file = File {
            documents: Vec::new(),
            uses: HashSet::new(),
        };
        let text = read_text(path, MAX_FILE_BYTES);
        let read = text.and_then(|text| {
            file.documents = self.reader.parse(&text, &name)?;
            self.chain.push((real.clone(), name));
            let lists = file.documents.iter().flat_map(Node::items);
            let all = file.documents.iter().chain(lists);
            let mut users = all.filter(|document| document.is_kind(MODULE));
            let noted = users.try_for_each(|user| self.note_uses(user, &mut file.uses));
            self.chain.pop();
            noted
        });
        let file = Rc::new(file);
        self.files.insert(real, file.clone());
        read.map(|()| file)
    }

    fn note_uses(&mut self, user: &Node, uses: &mut HashSet<PathBuf>) -> Result<()> {
        for path in source_files(user)? {
            let real = real_path(&path);
            let is_circular = self.chain.iter().any(|(open, _)| *open == real);
            if is_circular || self.chain.len() > MAX_NESTING {
                let names = self.chain.iter().map(|(_, name)| name.clone());
                let names = Vec::from_iter(names.chain([name_of(&path)])).join(" -> ");
                return Err(match is_circular {
                    true => user
                        .error("source", format!("a module uses itself: {names}"))
                        .hint("move what is shared into a file or folder of its own"),
                    false => user.error("source", format!("{}: {names}", too_deep())),
                });
            }
            uses.extend(self.file(&path)?.uses.iter().cloned());
            uses.insert(real);
        }
        Ok(())
    }

    /// The documents, each module's with the documents that it stands for.
    pub fn with_modules(&mut self, mut documents: Vec<Node>) -> Result<Vec<Node>> {
        for user in documents.iter_mut().filter(|it| it.is_kind(MODULE)) {
            if user.place.chain().count() > MAX_NESTING {
                return Err(user.error("source", too_deep()));
            }
            let files = self.unused_among(&source_files(user)?)?;
            let written = Vec::from_iter(files.iter().flat_map(|(_, it)| it.documents.clone()));
            if written.iter().all(|it| matches!(it.data, Data::Null)) {
                let error = user.error("source", "there is no document in this module");
                return Err(error.hint("write `[]` in one of its files to mean none"));
            }
            let (mut inner, used_at) = (flatten(written), Arc::new(user.place.clone()));
            self.size += 1 + inner.iter().map(Node::size).sum::<usize>();
            if self.size > MAX_VALUES {
                let message = format!("modules produce more than {MAX_VALUES} values");
                let error = user.error("source", message);
                return Err(error.hint("split the work into several runs"));
            }
            inner.iter_mut().for_each(|it| mark_used(it, &used_at));
            let inner = Data::List(self.with_modules(inner)?);
            user.set("source", Node::new(inner, &user.place));
        }
        Ok(documents)
    }
}

fn too_deep() -> String {
    format!("modules nest more than {MAX_NESTING} deep")
}

fn source_files(user: &Node) -> Result<Vec<PathBuf>> {
    let Some(written) = user.get("source") else {
        let error = Error::input("`source` is missing").at(&user.place);
        return Err(error.hint("name the module's file or folder, relative to this file"));
    };
    let source: Located<String> = written.parse_at("source")?;
    if has_templates(written) {
        return Err(source
            .error("`source` cannot hold a template")
            .hint("write one document for each module, and choose with `when`"));
    }
    let folder = Path::new(&*user.place.file).parent();
    let path = folder.unwrap_or(Path::new("")).join(source.trim());
    if source.trim().is_empty() || path == Path::new("-") || !(path.is_dir() || path.is_file()) {
        return Err(source
            .error(format!("there is no file or folder `{}`", path.display()))
            .hint("`source` is relative to this file"));
    }
    files_at(&path).map_err(|error| error.at(&source.place))
}

fn mark_used(node: &mut Node, used_at: &Arc<Place>) {
    node.place.used_at = Some(used_at.clone());
    match &mut node.data {
        Data::List(items) => items.iter_mut().for_each(|item| mark_used(item, used_at)),
        Data::Map(entries) => {
            for (key, value) in entries {
                key.place.used_at = Some(used_at.clone());
                mark_used(value, used_at);
            }
        }
        _ => {}
    }
}
