//! Sets up what a command or a caller of the library works with: settings, variables, and the sandbox if asked for.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use crate::context::{Context, Observer, Settings};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::kinds::CATALOG;
use crate::load::Variables;

pub(crate) struct Session {
    pub engine: Arc<Engine>,
    #[cfg(feature = "sandbox")]
    _sandbox: Option<cloudbare_sandbox::Sandbox>,
}

fn process_environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

impl Session {
    /// With a sandbox folder, the clients see the sandbox's variables in place of the user's.
    pub async fn start(
        mut settings: Settings,
        folder: Option<PathBuf>,
        observer: Observer,
    ) -> Result<Self> {
        settings.environment = process_environment().collect();
        #[cfg(not(feature = "sandbox"))]
        if folder.is_some() {
            return Err(Error::input("this build has no sandbox")
                .hint("build it with the `sandbox` feature"));
        }
        #[cfg(feature = "sandbox")]
        let sandbox = match folder {
            Some(folder) => {
                let sandbox = cloudbare_sandbox::start(&folder, 0, Default::default()).await;
                let sandbox = sandbox.map_err(|error| {
                    Error::failed(format!("sandbox {}: {error}", folder.display()))
                })?;
                (settings.environment, settings.sealed) =
                    (sandbox.environment().into_iter().collect(), true);
                Some(sandbox)
            }
            None => None,
        };
        Ok(Self {
            engine: Engine::new(Context::new(settings, observer), &CATALOG),
            #[cfg(feature = "sandbox")]
            _sandbox: sandbox,
        })
    }

    /// `env` and the given values, of which later ones win.
    pub fn variables(&self, values: impl IntoIterator<Item = (String, Value)>) -> Variables {
        let secrets = &self.engine.context.secrets;
        let mut variables = Variables::new(secrets.clone());
        variables.set("env", Value::from_iter(process_environment()).into());
        values
            .into_iter()
            .for_each(|(name, value)| variables.set(&name, value.into()));
        variables
    }
}
