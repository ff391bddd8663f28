//! `export`.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};

use super::arguments::ExportArguments;
use super::{Exit, Invocation, references};
use crate::context::Polling;
use crate::engine::{Address, Exported};
use crate::error::{Error, Place, Result};
use crate::load::{Linked, to_yaml};

/// Leaves room for a number and the extension within the usual 255 bytes.
const MAX_FILE_NAME: usize = 150;

pub(super) async fn run(arguments: ExportArguments, invocation: &Invocation) -> Result<Exit> {
    let (engine, output) = (&invocation.session.engine, &invocation.output);
    let address = |text: &str| Address {
        text: text.trim().to_owned(),
        api_version: arguments.api_version.clone(),
    };
    // Each with whether the user has named it. Of the others, one that cannot be read is only left out.
    let mut addresses = Vec::new();
    for named in arguments.addresses.iter().map(|text| address(text)) {
        match engine.cloud_of(&named).await?.collections(&named)? {
            Some(all) => {
                let list = String::from_iter(all.iter().map(|it| format!("\n  {it}")));
                output.status(&format!("Exporting these, and no other types:{list}"));
                addresses.extend(all.iter().map(|text| (address(text), false)));
            }
            None => addresses.push((named, true)),
        }
    }
    let exports = stream::iter(&addresses).map(async |(address, is_named)| {
        let cloud = engine.cloud_of(address).await?;
        let task = engine.task(Polling::default());
        match cloud.export(address, &task).await {
            Err(error) if !is_named && matches!(error.status(), Some(400 | 403 | 404)) => {
                let warning = format!("left out {}: {}", address.text, error.message());
                engine.context.warn(&warning);
                Ok(Vec::new())
            }
            exported => exported,
        }
    });
    let by_address: Vec<Vec<Exported>> = exports
        .buffered(invocation.common.parallel.into())
        .try_collect()
        .await?;
    // Programs rely on resources that they name one by one to give documents that stand alone.
    let is_linked = by_address.iter().any(|some| some.len() > 1);
    let mut exported = by_address.concat();
    // Overlapping addresses would define a resource twice.
    let mut seen = HashSet::new();
    exported.retain(|export| seen.insert(export.document.to_string()));
    if exported.is_empty() {
        engine
            .context
            .warn("there is nothing to export at that address");
    }
    let expressions = match is_linked {
        true => references::link(&mut exported),
        false => vec![Vec::new(); exported.len()],
    };
    let linked = |tags| {
        let documents = exported.iter().zip(&expressions);
        Vec::from_iter(documents.map(move |(export, expressions)| Linked {
            value: &export.document,
            tags,
            expressions,
        }))
    };
    let texts = || Vec::from_iter(linked(true).iter().map(to_yaml));
    match &arguments.out {
        Some(folder) => write_files(&exported, texts(), folder, invocation)?,
        None if output.wants_json() => output.data(&linked(false))?,
        None => output.write(&texts().join("---\n")),
    }
    Ok(Exit::Same)
}

fn write_files(
    exported: &[Exported],
    texts: Vec<String>,
    folder: &Path,
    invocation: &Invocation,
) -> Result<()> {
    let at = |path: &Path| Place::whole(&path.display().to_string());
    let mut taken = HashSet::new();
    let files = Error::gather(exported.iter().zip(texts).map(|(export, text)| {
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
        let path = folder.join(format!("{name}.yaml"));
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
