//! The keys of an `azure.resource` document, and their checks.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Spec, knowledge};
use crate::azure::id::{Id, Written};
use crate::azure::target::Target;
use crate::azure::{Azure, document, secrets, spelling};
use crate::engine::Source;
use crate::error::Result;
use crate::load::{Node, State};

/// Any Azure Resource Manager resource, collection or action.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    /// The resource group; "" for the subscription level. Not needed with a full id.
    #[serde(alias = "resource_group")]
    #[schemars(extend("x-aliases" = ["resource_group"]))]
    group: Option<String>,
    /// Below the group, such as /providers/Microsoft.Network/virtualNetworks/NAME; "" for the group itself.
    /// May be a full id or URL, and may carry a query.
    path: String,
    /// Default: --subscription, then AZURE_SUBSCRIPTION_ID, then the az CLI's. "" with no group for the tenant level.
    subscription_id: Option<String>,
    /// Default: the newest stable one.
    api_version: Option<String>,
    /// The body as the REST API takes it. Only what is written here is compared.
    definition: Option<Value>,
}

impl Keys {
    pub(super) async fn into_spec(self, source: &Source, azure: &Azure) -> Result<Spec> {
        let (node, state) = (&source.node, source.common.state);
        let written = self.full_path(node, azure).await?;
        let target = Target::new(azure, written, self.api_version.as_deref())
            .map_err(|error| error.at(node.place_of(["path"])))?;
        check_shape(&target, state, node)?;

        let definition = match (state, self.definition) {
            (State::Absent, _) => None,
            (State::Present, None) => {
                return Err(node.error("definition", "a resource that is to be present needs a `definition`")
                    .hint("write `definition: {}` if it has no settings, or `state: check` to only read it"));
            }
            (State::Present | State::Check, Some(value))
                if !value.is_object() && !source.merge.unknown.is_whole() =>
            {
                return Err(node
                    .error("definition", "`definition` must be a map")
                    .hint("write the fields of the REST body under it"));
            }
            (State::SpecialPost, body) => body,
            (_, definition) => {
                definition.map(|value| document::written(&target.id.resource_type(), &value))
            }
        };
        let secret = [
            source.merge.secret.clone(),
            secrets::of_type(&target.id),
            secrets::found_in(definition.as_ref().unwrap_or(&Value::Null), None),
        ]
        .concat();
        if let Some(definition) = &definition {
            (azure.http.context.secrets)
                .suspect(&source.merge.unknown.cleared(definition), &secret);
        }
        let mut spec = Spec {
            target,
            state,
            definition,
            secret,
            doubts: Vec::new(),
        };
        if azure.http.context.settings.offline {
            spec.doubts = knowledge::review_offline(azure, &spec, source).await?;
        }
        Ok(spec)
    }

    async fn full_path(&self, node: &Node, azure: &Azure) -> Result<Written> {
        let mut written = Written::parse(&self.path).map_err(|why| node.error("path", why))?;
        if written.is_full_id() {
            let id = &written.id;
            for (key, given, in_path) in [
                ("group", &self.group, id.group()),
                ("subscription_id", &self.subscription_id, id.subscription()),
            ] {
                if let (Some(given), Some(in_path)) = (given, in_path)
                    && !given.is_empty()
                    && !spelling::same_but_case(given, in_path)
                {
                    let message =
                        format!("`{key}` is {given}, but the full id in `path` says {in_path}");
                    let hint = format!("with a full id, leave `{key}` out");
                    return Err(node.error(key, message).hint(hint));
                }
            }
            return Ok(written);
        }
        let Some(group) = &self.group else {
            let has_no_subscription = self.subscription_id.as_deref() == Some("");
            if written.id.is_always_in_tenant() || has_no_subscription && written.id.has_no_scope()
            {
                return Ok(written);
            }
            return Err(node
                .error("path", "`path` is not a full id, so it needs a `group`")
                .hint(
                    "name the resource group, or write `group: \"\"` for the subscription level",
                ));
        };
        if let [namespace, ..] = written.id.segments()
            && namespace.contains('.')
        {
            return Err(node
                .error("path", format!("`{namespace}` must follow `/providers/`"))
                .hint(format!("write /providers{}", written.id)));
        }
        let subscription = azure.subscription(self.subscription_id.as_deref()).await?;
        Id::scope(&subscription, "").map_err(|why| node.error("subscription_id", why))?;
        written.id = Id::scope(&subscription, group)
            .map_err(|why| node.error("group", why))?
            .join(&written.id);
        Ok(written)
    }
}

/// A write must name exactly one resource, so that a lost name cannot leave it pointing at the parent.
fn check_shape(target: &Target, state: State, node: &Node) -> Result<()> {
    let id = &target.id;
    let refuse = |message: &str, hint| Err(node.error("path", message).hint(hint));
    match state {
        State::Check | State::SpecialPost => Ok(()),
        _ if !id.is_resource() => refuse(
            &format!("{id} does not end in a resource's type and name"),
            "use `state: check` to read a list, or `state: special-post` for an action",
        ),
        _ if target.has_path_in_query() => refuse(
            "the query holds a `/`, as if a name had a `?` in it",
            "in a query, write it as %2F",
        ),
        _ => match target.doubtful_parameter() {
            Some(pair) => refuse(
                &format!("`?{pair}` would be sent as a query, and a name cannot hold `?`"),
                "correct the name; if a query is meant, put `api-version=…` into it too",
            ),
            None => Ok(()),
        },
    }
}
