//! What the type schemas say about one document.

use serde_json::Value;

use super::Spec;
use crate::azure::types::{self, Schema};
use crate::azure::{Azure, app_service, secrets};
use crate::engine::Source;
use crate::error::Result;
use crate::load::{Node, State};

#[derive(Default)]
pub struct Knowledge {
    pub schema: Option<Schema>,
    /// Paths to mask, in the definition and in the live resource.
    pub secret: Vec<String>,
    /// Warnings about the document, whatever is done with it.
    pub doubts: Vec<String>,
}

impl Knowledge {
    /// All that can be said before the resource is read.
    pub async fn of(
        azure: &Azure,
        spec: &Spec,
        node: &Node,
        api_version: Option<&str>,
    ) -> Result<Self> {
        let id = &spec.target.id;
        let mut knowledge = Knowledge {
            secret: spec.secret.clone(),
            ..Knowledge::default()
        };
        if spec.state != State::SpecialPost
            && id.is_resource()
            && let Some(index) = azure.types.index().await?
        {
            knowledge
                .doubts
                .extend(types::misspelt_type(&index, id, node));
            knowledge.schema = azure.types.schema(id, api_version).await?;
        }
        if let Some(definition) = &spec.definition {
            knowledge.learn(definition);
        }
        Ok(knowledge)
    }

    /// Takes in the definition or the live resource.
    pub fn learn(&mut self, document: &Value) {
        if let Some(schema) = &mut self.schema {
            schema.fit(document);
        }
        self.secret
            .extend(secrets::found_in(document, self.schema.as_ref()));
        self.secret.sort();
        self.secret.dedup();
    }

    pub fn check_fields(&mut self, spec: &Spec, node: &Node, live: &Value) {
        if let (Some(schema), Some(_)) = (&self.schema, &spec.definition) {
            self.doubts
                .extend(types::misspelt_fields(schema, node, live));
        }
    }

    /// Whether bodies must stay out of the log, which knows neither these paths nor the schema.
    pub fn is_confidential(&self) -> bool {
        !self.secret.is_empty() || self.schema.as_ref().is_some_and(Schema::has_secrets)
    }
}

/// What a run that reads nothing can learn from schemas in a folder or in the cache. Gives the typos, and has the
/// secrets masked by value, since `render` prints documents without asking their kind.
pub async fn review_offline(azure: &Azure, spec: &Spec, source: &Source) -> Result<Vec<String>> {
    let version = spec.target.api_version.as_deref();
    let mut knowledge = Knowledge::of(azure, spec, &source.node, version).await?;
    knowledge.check_fields(spec, &source.node, &Value::Null);
    if let Some(definition) = &spec.definition {
        // Settings are often plain words, which other documents may share.
        let settings = app_service::secret_paths(&spec.target.id);
        (knowledge.secret).retain(|path| !settings.contains(&path.as_str()));
        let known = source.merge.unknown.cleared(definition);
        azure.http.context.secrets.learn(&known, &knowledge.secret);
    }
    Ok(knowledge.doubts)
}
