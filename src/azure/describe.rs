//! `describe` for an Azure resource type.

use serde_json::{Value, json};

use super::dialect::{Arm, Purpose};
use super::id::Id;
use super::types::{Index, Schema, Scope};
use super::versions::is_stable;
use super::{Azure, secrets};
use crate::conform::describe::{self, Described, EXAMPLE, Outline, Topic, Treatment};
use crate::error::{Error, Result};
use crate::merge::{Access, Dialect, Path};

const GROUP_TYPE: &str = "Microsoft.Resources/resourceGroups";

/// A made-up resource of the type.
struct Subject {
    id: Id,
    schema: Schema,
}

/// `written` is `NAMESPACE/TYPE`, with or without `@VERSION`.
pub(crate) async fn describe(azure: &Azure, written: &str, topic: &Topic) -> Result<Described> {
    let (name, version) = match written.split_once('@') {
        Some((name, version)) => (name, Some(version)),
        None => (written, None),
    };
    let index = azure.types.index().await?.ok_or_else(unavailable)?;
    let name = spelled(&index, name.trim_end_matches('/'))?;
    let id = made_up(azure, name, version).await?;
    let version = chosen_version(&index, &id, name, version)?;
    let schema = azure.types.schema(&id, Some(version)).await?;
    let mut subject = Subject {
        schema: schema.ok_or_else(unavailable)?,
        id,
    };
    let Topic::Fields(field) = topic else {
        // The first one chooses the branches, whose own fields the second one then has.
        let first = describe::example(subject.schema.root(), &subject);
        subject.schema.fit(&first);
        return Ok(Described::Example(subject.example(version)));
    };
    let title = format!("{name}@{version}");
    describe::fields(title, subject.schema.root(), &subject, field)
}

fn unavailable() -> Error {
    Error::input("there is no schema of this Azure type at hand").hint(
        "CLOUDBARE_AZURE_TYPES must be unset, or name a folder or URL that has it; the sandbox has none",
    )
}

/// The type's name as Microsoft spells it.
fn spelled<'a>(index: &'a Index, written: &str) -> Result<&'a str> {
    let mut names = Vec::from_iter(index.names().map(|(_, name)| name));
    names.sort_unstable();
    let found = names.iter().find(|name| name.eq_ignore_ascii_case(written));
    found.copied().ok_or_else(|| {
        Error::input(format!("Azure's schemas have no type `{written}`"))
            .hint("write it like Microsoft.Storage/storageAccounts")
            .suggest(written, names)
    })
}

/// An id without a scope. Where a type allows only one name, such as `default`, it has that name.
async fn made_up(azure: &Azure, type_name: &str, version: Option<&str>) -> Result<Id> {
    if type_name.eq_ignore_ascii_case(GROUP_TYPE) {
        return Id::scope(EXAMPLE, EXAMPLE).map_err(Error::input);
    }
    let (namespace, types) = type_name.split_once('/').unwrap_or((type_name, ""));
    let mut id = Id::default().descendant(&["providers", namespace])?;
    for word in types.split('/') {
        let unnamed = id.descendant(&[word, EXAMPLE])?;
        let schema = azure.types.schema(&unnamed, version).await?;
        let name = (schema.as_ref()).and_then(|schema| schema.root().field("name"));
        let only = match name.as_ref().map(Outline::values).as_deref() {
            Some([only]) => id.descendant(&[word, only]).ok(),
            _ => None,
        };
        id = only.unwrap_or(unnamed);
    }
    Ok(id)
}

/// The one that is asked for, else the newest stable one, else the newest.
fn chosen_version<'a>(
    index: &'a Index,
    id: &Id,
    name: &str,
    asked: Option<&str>,
) -> Result<&'a str> {
    let mut known = Vec::from_iter(index.entries(id).iter().map(|it| it.version.as_str()));
    known.sort_unstable();
    let chosen = match asked {
        Some(asked) => known.iter().find(|it| it.eq_ignore_ascii_case(asked)),
        None => known.iter().max_by_key(|it| is_stable(it)),
    };
    chosen.copied().ok_or_else(|| {
        let asked = asked.unwrap_or_default();
        Error::input(format!(
            "Azure's schemas have no version `{asked}` of {name}"
        ))
        .hint(format!("they have {}", known.join(", ")))
    })
}

impl Subject {
    fn example(&self, version: &str) -> Value {
        let mut definition = describe::example(self.schema.root(), self);
        if let Some(location) = definition.get_mut("location") {
            *location = "westeurope".into();
        }
        let (key, scope, path) = match self.schema.scope() {
            _ if self.id.is_group() => ("group", EXAMPLE, String::new()),
            Scope::Group => ("group", EXAMPLE, self.id.to_string()),
            Scope::Subscription => ("group", "", self.id.to_string()),
            Scope::Tenant => ("subscription_id", "", self.id.to_string()),
        };
        json!({"kind": "azure.resource", key: scope, "path": path, "api_version": version, "definition": definition})
    }
}

impl Treatment for Subject {
    fn access_to(&self, path: &Path, sample: &Value) -> Access {
        Arm::new(&self.id, sample, Some(&self.schema), Purpose::Update).access(path)
    }

    /// Of any other field, only Azure's refusal tells.
    fn needs_replacing(&self, path: &Path) -> bool {
        path.matches("location")
    }

    fn secret_paths(&self, sample: &Value) -> Vec<String> {
        secrets::of_resource(&self.id, sample, Some(&self.schema))
    }

    /// Many schemas do not require it although Azure does.
    fn is_usual(&self, path: &Path) -> bool {
        path.matches("location")
    }
}
