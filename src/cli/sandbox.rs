//! `sandbox`.

use super::Exit;
use super::arguments::SandboxArguments;
use super::output::Output;
use crate::error::{Error, Result};

pub(super) async fn run(arguments: SandboxArguments, output: &Output) -> Result<Exit> {
    let conditions = serde_json::from_str(arguments.conditions.as_deref().unwrap_or("{}"));
    let conditions = conditions.map_err(|error| Error::input(format!("--conditions: {error}")))?;
    let sandbox = cloudbare_sandbox::start(&arguments.dir, arguments.port, conditions).await;
    let sandbox = sandbox
        .map_err(|error| Error::failed(format!("sandbox {}: {error}", arguments.dir.display())))?;
    let exports: String = sandbox
        .environment()
        .iter()
        .map(|(name, value)| format!("export {name}={value}\n"))
        .collect();
    output.write(&format!(
        "{exports}# This is the sandbox, not a real cloud. Ctrl-C stops it.\n"
    ));
    tokio::signal::ctrl_c()
        .await
        .map(|()| Exit::Same)
        .map_err(|error| Error::failed(format!("cannot wait for Ctrl-C: {error}")))
}
