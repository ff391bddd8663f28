//! The keys of a `gcp.resource` document, and their checks.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::search::Wanted;
use super::{ResourceKeys, Spec, action};
use crate::conform::conform;
use crate::engine::Source;
use crate::error::{Error, Result};
use crate::gcp::conform::Field;
use crate::gcp::dialect::Google;
use crate::gcp::error::text;
use crate::gcp::link::{DOMAIN, is_version};
use crate::gcp::recipe::Recipe;
use crate::gcp::{Gcp, Link, quirks};
use crate::load::{Node, State, UnknownPaths};
use crate::matching;

/// A relative path that starts with one of these is not inside the project.
const OUTSIDE_PROJECTS: &[&str] = &[
    "projects",
    "organizations",
    "folders",
    "billingAccounts",
    "tagKeys",
    "tagValues",
    "tagBindings",
    "b",
];
/// APIs whose paths start with their own name.
const SELF_NAMING: &[&str] = &["bigquery", "compute", "deploymentmanager", "dns", "storage"];

/// Any resource, collection or action of a Google Cloud REST API.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// A full URL, or with `api` a path such as topics/NAME or projects/PROJECT/topics/NAME.
    path: String,
    /// The API of a relative path, such as pubsub or compute.
    api: Option<String>,
    /// The API's version. Default: v1, and v2 for bigquery and logging.
    api_version: Option<String>,
    /// Default: --project, then GOOGLE_CLOUD_PROJECT, then the credentials'.
    project: Option<String>,
    /// The resource as the REST API takes it. Only what is written here is compared.
    definition: Option<Value>,
    /// Fields that pick out one resource, where Google chooses the name. `path` is then its collection. A new one
    /// gets them.
    #[serde(rename = "match")]
    wanted: Option<Value>,
}

#[async_trait]
impl ResourceKeys for Keys {
    const KIND: &'static str = "gcp.resource";
    const RAW: bool = true;

    async fn into_spec(self, source: &Source, gcp: &Gcp) -> Result<Spec> {
        let (node, state) = (&source.node, source.common.state);
        let at_path = |error: Error| error.at(node.place_of(["path"]));
        let link = self.link(node, gcp).await;
        let mut link = link.and_then(with_address).map_err(at_path)?;
        if let Some(wanted) = &self.wanted {
            if state == State::SpecialPost {
                let error = node.error("match", "`match` does not go with this `state`");
                return Err(
                    error.hint("register the resource, and use its `name` in the action's `path`")
                );
            }
            matching::check(node, wanted, "{displayName: Errors}")?;
        } else if state == State::SpecialPost || state == State::Check && self.definition.is_none()
        {
            link = link.with_verb().map_err(at_path)?;
        }
        let project = self.project(&link, node, gcp).await?;
        let definition = match (state, self.definition) {
            // Not compared, but what it mentions must be deleted after it.
            (State::Absent, definition) => definition.filter(Value::is_object),
            (State::Present, None) => {
                return Err(node
                    .error("definition", "a resource that is to be present needs a `definition`")
                    .hint("write `definition: {}` if it has no settings, or `state: check` to only read it"));
            }
            (_, Some(value)) if !value.is_object() && !source.merge.unknown.is_whole() => {
                return Err(node
                    .error("definition", "`definition` must be a map")
                    .hint("write the fields of the REST body under it"));
            }
            (_, definition) => definition,
        };
        let mut options = source.merge.clone();
        options.secret.extend(quirks::secret_paths(&link));
        if let Some(wanted) = node.get("match") {
            for (key, _) in wanted.entries().iter().filter(|(_, it)| it.holds_unknown()) {
                options.unknown.nest(&key.name, UnknownPaths::whole());
            }
        }
        if let Some(definition) = &definition {
            (gcp.http.context.secrets).learn(&options.unknown.cleared(definition), &options.secret);
        }
        let spec = Spec {
            link,
            wanted: self.wanted,
            project,
            state,
            definition,
            options,
            vocabulary: None,
        };
        if gcp.settings().offline {
            source.unless_unknown(check_schema(&spec, node, gcp).await.map_err(at_path))?;
        }
        Ok(spec)
    }
}

impl Keys {
    async fn link(&self, node: &Node, gcp: &Gcp) -> Result<Link> {
        let tidy = |text: &str| text.to_ascii_lowercase();
        let api = self.api.as_deref().map(str::trim);
        let api = api.map(|api| tidy(api.trim_end_matches(DOMAIN)));
        let version = self.api_version.as_deref().map(str::trim).map(tidy);
        let path = self.path.trim();
        let scheme = path.split('/').next().unwrap_or_default();
        if scheme.ends_with(':') {
            let link = Link::parse(path)?;
            let root = link.root();
            for (key, given, in_path) in [
                ("api", &api, link.api()),
                ("api_version", &version, root.name()),
            ] {
                if let Some(given) = given.as_ref().filter(|given| *given != in_path) {
                    return Err(contradiction(node, key, given, in_path));
                }
            }
            return Ok(link);
        }
        let api = api.ok_or_else(|| {
            Error::input("a relative `path` needs `api`")
                .hint("add it, like `api: pubsub`, or write the full https:// URL")
        })?;
        let version = version.unwrap_or_else(|| match &*api {
            "bigquery" | "logging" => "v2".into(),
            _ => "v1".into(),
        });
        if !is_version(&version) {
            return Err(node
                .error("api_version", format!("`{version}` is not a version"))
                .hint("write it like v1 or beta"));
        }
        if api.is_empty() || !api.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(node
                .error("api", format!("`{api}` is not the name of an API"))
                .hint("write it like pubsub"));
        }
        let prefix = match &*api {
            "sqladmin" if version == "v1beta4" => format!("sql/{version}"),
            api if SELF_NAMING.contains(&api) => format!("{api}/{version}"),
            _ => version,
        };
        let root = Link::parse(&format!("https://{api}{DOMAIN}/{prefix}"))?;
        let path = path.strip_prefix('/').unwrap_or(path);
        let path = path.strip_prefix(&format!("{prefix}/")).unwrap_or(path);
        let first = path.split(['/', '?']).next().unwrap_or_default();
        if OUTSIDE_PROJECTS.contains(&first) {
            return root.join(path);
        }
        let project = gcp.project_in(node, self.project.as_deref()).await?;
        root.child("projects")?.child(&project)?.join(path)
    }

    async fn project(&self, link: &Link, node: &Node, gcp: &Gcp) -> Result<Option<String>> {
        match (link.project(), self.project.as_deref()) {
            (Some(in_path), Some(given)) if !given.trim().eq_ignore_ascii_case(in_path) => {
                Err(contradiction(node, "project", given, in_path))
            }
            (Some(in_path), _) => Ok(Some(in_path.to_owned())),
            (None, Some(given)) => gcp.project_in(node, Some(given)).await.map(Some),
            // Only a create needs it, and says so.
            (None, None) if link.api().starts_with("storage") => Ok(gcp.project(None).await.ok()),
            (None, None) => Ok(None),
        }
    }
}

/// The resource that another kind's document names with the same keys, and its project.
pub(in crate::gcp) async fn locate(node: &Node, gcp: &Gcp) -> Result<(Link, Option<String>)> {
    let own = node.only(|key, _| matches!(key, "path" | "api" | "api_version" | "project"));
    let keys: Keys = own.parse()?;
    let link = keys.link(node, gcp).await.and_then(with_address);
    let link = link.map_err(|error| error.at(node.place_of(["path"])))?;
    let project = keys.project(&link, node, gcp).await?;
    Ok((link, project))
}

/// A service account is created by its id, but found only by the address that is made from it.
fn with_address(link: Link) -> Result<Link> {
    let name = link.name();
    let is_id = name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.contains(['@', ':']);
    let is_account = link.api() == "iam" && link.collection() == "serviceAccounts";
    match link.project() {
        Some(project) if is_id && is_account && link.query().is_empty() => {
            let address = format!("{name}@{project}.iam.gserviceaccount.com");
            link.parent().child(&address)
        }
        _ => Ok(link),
    }
}

fn contradiction(node: &Node, key: &str, given: &str, in_path: &str) -> Error {
    node.error(
        key,
        format!("`{key}` is {given}, but `path` says {in_path}"),
    )
    .hint(format!("leave `{key}` out"))
}

/// What the discovery document can tell without the resource. `validate` has only those already on this machine.
pub(super) async fn check_schema(spec: &Spec, node: &Node, gcp: &Gcp) -> Result<()> {
    let api = gcp.discover(&spec.link).await?;
    if spec.state == State::SpecialPost {
        action(api.as_deref(), &spec.link, node.get("definition"))?;
    } else if api.is_some() && spec.wanted.is_some() {
        let wanted = Wanted::new(api, spec, node)?;
        if spec.state != State::Absent {
            prepare(spec, &wanted.listing.unnamed, Some(&wanted), None, node)?;
        }
    } else if api.is_some() && (spec.state != State::Check || spec.definition.is_some()) {
        let recipe = Recipe::new(api, &spec.link, spec.project.as_deref())?;
        if spec.state != State::Absent {
            prepare(spec, &recipe, None, None, node)?;
        }
    }
    Ok(())
}

/// The definition as the merge takes it: held to its schema, and with no say in names or guards.
pub(super) fn prepare(
    spec: &Spec,
    recipe: &Recipe,
    wanted: Option<&Wanted>,
    live: Option<&Value>,
    node: &Node,
) -> Result<Value> {
    let mut definition = spec.definition.clone().unwrap_or(json!({}));
    for (field, own) in &recipe.names {
        let written = field
            .split('.')
            .try_fold(&definition, |value, key| value.get(key));
        let last = |value: &Value| Some(value.as_str()?.rsplit('/').next()?.to_owned());
        if let Some((written, own)) = written.and_then(last).zip(last(own))
            && written != own
            && spec.options.unknown.below(field.split('.')).is_empty()
            && !node.get("path").is_some_and(Node::holds_unknown)
            && live
                .and_then(|live| last(live.get(field)?))
                .is_none_or(|live| live != written)
        {
            let message = format!("`{field}` is {written}, but `path` names {own}");
            return Err(node
                .error(&format!("definition.{field}"), message)
                .hint(format!("leave `{field}` out")));
        }
    }
    match recipe.shape().zip(node.get("definition")) {
        Some((shape, written)) => {
            let field = Field {
                shape: Some(shape),
                live: Vec::from_iter(live),
                recipe: Some(recipe),
            };
            definition = conform(&field, written)?.to_json();
        }
        None => quote_labels(&mut definition),
    }
    if let Some(wanted) = wanted {
        let pinned = wanted.pin(&mut definition, &spec.options.unknown, live.is_some());
        pinned.map_err(|error| error.at(node.place_of(["match"])))?;
    }
    if spec.state == State::Present {
        check_state(recipe, &definition, live, &spec.options.unknown, node)?;
    }
    let dialect = Google::new(recipe, live);
    remove_inner_guards(&mut definition, &dialect);
    if let Value::Object(fields) = &mut definition {
        fields.retain(|key, value| !dialect.repeats_place(key, value));
    }
    Ok(definition)
}

/// Only Google puts a resource into a state that no method stands for.
fn check_state(
    recipe: &Recipe,
    definition: &Value,
    live: Option<&Value>,
    unknown: &UnknownPaths,
    node: &Node,
) -> Result<()> {
    let states = Vec::from_iter(recipe.switches("state").filter_map(|(it, _)| it.as_str()));
    match text(definition, "state").filter(|_| unknown.under("state").is_empty()) {
        Some(state)
            if !states.is_empty()
                && !states.contains(&state)
                && live.and_then(|live| text(live, "state")) != Some(state) =>
        {
            let message = format!("the API has no method that makes `state` {state}");
            Err((node.error("definition.state", message))
                .hint(format!("write {}", states.join(" or "))))
        }
        _ => Ok(()),
    }
}

fn quote_labels(definition: &mut Value) {
    let labels = definition.get_mut("labels").and_then(Value::as_object_mut);
    for (_, value) in labels.into_iter().flatten() {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    }
}

pub(in crate::gcp) fn remove_inner_guards(value: &mut Value, dialect: &Google) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !dialect.is_inner_guard(key));
            let inside = fields.iter_mut().filter(|(key, _)| *key != "labels");
            inside.for_each(|(_, field)| remove_inner_guards(field, dialect));
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| remove_inner_guards(item, dialect)),
        _ => {}
    }
}
