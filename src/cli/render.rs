//! `render`.

use super::arguments::FileArguments;
use super::{Exit, Invocation};
use crate::engine::Mode;
use crate::error::Result;
use crate::load::to_yaml;

pub(super) async fn run(files: FileArguments, invocation: &Invocation) -> Result<Exit> {
    let documents = invocation
        .prepare(
            invocation.read(&files)?,
            invocation.options(&files, Mode::Apply, true),
        )
        .await?
        .rendered();
    if invocation.output.wants_json() {
        invocation.output.data(&documents)?;
    } else {
        invocation
            .output
            .write(&Vec::from_iter(documents.iter().map(to_yaml)).join("---\n"));
    }
    Ok(Exit::Same)
}
