//! `export`.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::arguments::ExportArguments;
use super::{Exit, Invocation};
use crate::context::Polling;
use crate::engine::{Address, Exported};
use crate::error::{Error, Place, Result};
use crate::load::{Protected, to_yaml};

/// Leaves room for a number and the extension within the usual 255 bytes.
const MAX_FILE_NAME: usize = 150;

pub(super) async fn run(arguments: ExportArguments, invocation: &Invocation) -> Result<Exit> {
    let (engine, output) = (&invocation.session.engine, &invocation.output);
    let exports = stream::iter(&arguments.addresses).map(async |text| {
        let address = Address {
            text: text.trim().to_owned(),
            api_version: arguments.api_version.clone(),
        };
        let cloud = engine.cloud_of(&address).await?;
        let task = engine.task(Polling::default());
        cloud.export(&address, &task).await
    });
    let mut exported: Vec<Exported> = exports
        .buffered(invocation.common.parallel.into())
        .try_concat()
        .await?;
    // Overlapping addresses would define a resource twice.
    let mut seen = HashSet::new();
    exported.retain(|export| seen.insert(export.document.to_string()));
    if exported.is_empty() {
        engine
            .context
            .warn("there is nothing to export at that address");
    }
    match &arguments.out {
        Some(folder) => write_files(&exported, folder, invocation)?,
        None if output.wants_json() => {
            output.data(&Vec::from_iter(exported.iter().map(|export| Protected {
                value: &export.document,
                tags: false,
            })))?;
        }
        None => output.write(
            &Vec::from_iter(exported.iter().map(|export| yaml(&export.document))).join("---\n"),
        ),
    }
    Ok(Exit::Same)
}

fn yaml(value: &Value) -> String {
    to_yaml(&Protected { value, tags: true })
}

fn write_files(exported: &[Exported], folder: &Path, invocation: &Invocation) -> Result<()> {
    let at = |path: &Path| Place::whole(&path.display().to_string());
    let mut taken = HashSet::new();
    let files = Error::gather(exported.iter().map(|export| {
        let is_unsafe = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
        let mut safe = export.name.replace(is_unsafe, "_");
        safe.truncate(MAX_FILE_NAME);
        let stem = match safe.trim_start_matches('.') {
            "" => "resource",
            stem => stem,
        };
        // Some file systems ignore case.
        let mut names =
            std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
        let name = names
            .find(|name| taken.insert(name.to_lowercase()))
            .unwrap_or_default();
        let (path, text) = (folder.join(format!("{name}.yaml")), yaml(&export.document));
        match fs::read(&path) {
            Ok(old) if old != text.as_bytes() => Err(Error::input("exists with other content")
                .hint("remove it, or export into another folder")
                .at(&at(&path))),
            _ => Ok((path, text)),
        }
    }))?;
    fs::create_dir_all(folder).map_err(|error| Error::failed(error.to_string()).at(&at(folder)))?;
    for (path, text) in files {
        fs::write(&path, text).map_err(|error| Error::failed(error.to_string()).at(&at(&path)))?;
        invocation.output.write(&format!("{}\n", path.display()));
    }
    Ok(())
}
