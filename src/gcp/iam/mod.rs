//! `gcp.iam`: some of the grants in the IAM policy of any Google resource.

mod grant;
mod methods;
mod plan;
mod policy;

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use grant::{Condition, Grant, Grants, Member};
use methods::GET;
pub(super) use methods::Methods;
use policy::Policy;

use super::error::is_not_found;
use super::link::DOMAIN;
use super::resource::locate;
use super::{Call, Gcp, Link};
use crate::context::Task;
use crate::engine::{BatchPlan, Delta, Document, Done, Exported, Files, Identity, Kind, Source};
use crate::error::{Cause, Error, Result};
use crate::load::{Located, Many, Node, State};

pub(crate) struct Iam;

/// Who has which role on a Google Cloud resource. Other members of its policy stay as they are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "`locate` reads the keys that name the resource")]
pub(crate) struct Keys {
    /// The resource: a full URL, or with `api` a path such as topics/NAME, b/BUCKET or projects/PROJECT.
    path: String,
    /// The API of a relative path, such as pubsub, storage or cloudresourcemanager.
    api: Option<String>,
    /// The API's version. Default: v1, and v2 for bigquery and logging.
    api_version: Option<String>,
    /// Default: --project, then GOOGLE_CLOUD_PROJECT, then the credentials'.
    project: Option<String>,
    /// The roles to grant, or with `state: absent` to revoke.
    bindings: Option<Many<Binding>>,
    /// Remove the members of these roles that no document has. Other roles are never touched.
    #[serde(default)]
    purge_members: bool,
}

/// A role and who has it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Binding {
    /// Such as roles/pubsub.publisher or projects/PROJECT/roles/NAME.
    role: Located<String>,
    /// Such as user:EMAIL, group:EMAIL, serviceAccount:EMAIL, domain:DOMAIN or allUsers.
    members: Many<Located<String>>,
    /// Grants the role only while this holds.
    condition: Option<Located<Condition>>,
}

#[derive(Default)]
pub(crate) struct Spec {
    resource: Link,
    /// Also for a bucket, whose URL has none.
    project: Option<String>,
    grants: Grants,
    /// With those that have no members.
    roles: BTreeSet<String>,
    purge_members: bool,
    /// Its bindings hold a value that is not known yet.
    is_open: bool,
    has_unknown_role: bool,
}

pub(crate) enum Write {
    Policy {
        call: Box<Call>,
        /// The names of the grants that it adds.
        gained: Vec<String>,
        names_new_account: bool,
    },
    /// The document's change is in the policy that another one has just written.
    Included,
}

pub(crate) struct Live {
    methods: Methods,
    /// `None` while the resource does not exist.
    policy: Option<Policy>,
    /// The grants that go with the resource, if that is replaced.
    outgoing: Grants,
    names_declared_account: bool,
}

#[async_trait]
impl Kind for Iam {
    const NAME: &'static str = "gcp.iam";
    const SHARED: bool = true;
    const READ_LAG: Duration = Duration::from_secs(60);

    type Cloud = Gcp;
    type Keys = Keys;
    type Spec = Spec;
    type Live = Live;
    type Write = Write;

    async fn parse(keys: Keys, source: &Source, gcp: &Gcp) -> Result<Spec> {
        let node = &source.node;
        let at_path = |error: Error| error.at(node.place_of(["path"]));
        let (resource, project) = locate(node, gcp).await?;
        if !resource.query().is_empty() || resource.name().ends_with("etIamPolicy") {
            let error = Error::input("`path` must name the resource, with no method and no query");
            return Err(at_path(error.hint("end it in the resource's name")));
        }
        if keys.bindings.is_none() && source.common.state != State::Check {
            let hint = "write them like [{role: roles/viewer, members: [user:EMAIL]}]";
            return Err(node.error("bindings", "`bindings` is missing").hint(hint));
        }
        let mut spec = Spec {
            resource,
            project,
            purge_members: keys.purge_members,
            is_open: node.get("bindings").is_some_and(Node::holds_unknown),
            ..Spec::default()
        };
        let bindings = keys.bindings.unwrap_or_default();
        Error::gather(bindings.iter().map(|binding| spec.add(binding, source)))?;
        if gcp.settings().offline {
            source.unless_unknown(gcp.iam_methods(&spec.resource).await.map_err(at_path))?;
        }
        Ok(spec)
    }

    fn identity(spec: &Spec) -> Identity {
        let project = spec.resource.prerequisites(spec.project.as_deref());
        Identity {
            id: spec.id(),
            address: spec.resource.clone().calling(Some(GET)).to_string(),
            name: spec.resource.name().to_owned(),
            account: spec.resource.account(spec.project.as_deref()),
            batch: Some(spec.id()),
            needs: spec.service_accounts().chain(project).collect(),
            ..Identity::default()
        }
    }

    async fn read(gcp: &Gcp, batch: &[Document<Spec>], files: &Files, _: &Task) -> Result<Live> {
        let Document { spec, source, .. } = Document::only(batch)?;
        let at_path = |error: Error| error.at(source.node.place_of(["path"]));
        let methods = gcp.iam_methods(&spec.resource).await.map_err(at_path)?;
        let is_declared = files.defined.contains(&spec.resource.id());
        let is_needed = batch.iter().any(|it| it.state() == State::Present);
        let mut outgoing = Grants::new();
        let policy = match methods.fetch(gcp).await {
            old if batch.iter().any(|document| document.recreated) => {
                outgoing = old.map(|policy| policy.grants()).unwrap_or_default();
                None
            }
            Ok(policy) => Some(policy),
            Err(error) if is_not_found(&error) && (is_declared || !is_needed) => None,
            Err(error) if is_not_found(&error) => {
                let error = Error::missing(format!("{} does not exist", spec.resource));
                return Err(at_path(
                    error.hint("correct `path`, or define the resource"),
                ));
            }
            // A project or a service account that is yet to be created is forbidden rather than missing.
            Err(error) if error.status() == Some(403) && is_declared => {
                return Err(error.because(Cause::Missing));
            }
            Err(error) => return Err(error),
        };
        let mut accounts = batch.iter().flat_map(|it| it.spec.service_accounts());
        Ok(Live {
            methods,
            policy,
            outgoing,
            names_declared_account: accounts.any(|id| files.defined.contains(&id)),
        })
    }

    fn plan(batch: &[Document<Spec>], live: &Live, files: &Files) -> BatchPlan<Write> {
        plan::plan(batch, live, files)
    }

    async fn execute(gcp: &Gcp, write: &Write, task: &Task) -> Result<Done> {
        let Write::Policy {
            call,
            gained,
            names_new_account,
        } = write
        else {
            return Ok(Done::default());
        };
        match gcp.write(call, task).await {
            Ok(done) => Ok(Done {
                answer: json!(gained),
                ..done
            }),
            // Other services learn of a new service account only after a while.
            Err(error) if *names_new_account && lacks_account(&error) => {
                Err(error.because(Cause::Stale))
            }
            Err(error) => Err(error),
        }
    }

    async fn foresee(gcp: &Gcp, document: &Document<Spec>) -> Result<Delta> {
        let (spec, mut warnings) = (&document.spec, Vec::new());
        let is_located = !document
            .source
            .node
            .get("path")
            .is_some_and(Node::holds_unknown);
        if is_located && (spec.purge_members || document.memory.is_some()) {
            // Its resource may not exist yet, and then there is nothing to lose.
            let policy = async { gcp.iam_methods(&spec.resource).await?.fetch(gcp).await };
            let granted = policy.await.map(|it| it.grants()).unwrap_or_default();
            warnings.extend(plan::at_risk(document, &granted));
        }
        Ok(Delta {
            warnings,
            traffic: grant::exposure(&document.spec.grants, &Grants::new()),
            ..Delta::default()
        })
    }
}

fn lacks_account(error: &Error) -> bool {
    let message = error.message().to_ascii_lowercase();
    error.status() == Some(400)
        && message.contains("service account")
        && message.contains("does not exist")
}

impl Spec {
    /// The policy lies inside its resource, which orders the two.
    fn id(&self) -> String {
        format!("{}/:iamPolicy", self.resource.id())
    }

    fn add(&mut self, binding: &Binding, source: &Source) -> Result<()> {
        let Binding {
            role,
            members,
            condition,
        } = binding;
        let parsed = grant::parse_role(role).map_err(|error| error.at(&role.place));
        let parsed = source.unless_unknown(parsed)?;
        let written = source.node.find(&role.place);
        self.has_unknown_role |= written.is_some_and(Node::holds_unknown);
        let role = parsed.unwrap_or_else(|| role.value.clone());
        if let Some(condition) = condition
            && [&condition.title, &condition.expression]
                .iter()
                .any(|text| text.trim().is_empty())
        {
            return Err(condition.error("a condition needs a `title` and an `expression`"));
        }
        let members = Error::gather(members.iter().map(|member| {
            source.unless_unknown(Member::parse(member).map_err(|error| error.at(&member.place)))
        }))?;
        let grants = members.into_iter().flatten().map(|member| Grant {
            role: role.clone(),
            condition: condition.as_ref().map(|condition| condition.trimmed()),
            member,
        });
        self.grants.extend(grants);
        self.roles.insert(role);
        Ok(())
    }

    /// The ids of the service accounts among its members.
    fn service_accounts(&self) -> impl Iterator<Item = String> {
        let accounts = (self.grants.iter()).filter_map(|grant| grant.member.service_account());
        accounts.map(|(address, project)| {
            format!("iam{DOMAIN}/projects/{project}/serviceAccounts/{address}")
        })
    }

    /// A document that gives these grants on its resource.
    fn document(&self, grants: &Grants) -> Value {
        let mut document = json!({"kind": Iam::NAME, "path": self.resource.to_string()});
        if let (Some(project), None) = (&self.project, self.resource.project()) {
            document["project"] = json!(project);
        }
        document["bindings"] = grant::bindings(grants);
        document
    }
}

/// The resource, if this is the address of its policy.
pub(super) fn resource_of(address: &Link) -> Option<Link> {
    let link = address.clone().with_verb().ok()?;
    (link.verb() == Some(GET) && link.query().is_empty()).then(|| link.bare())
}

impl Gcp {
    async fn iam_methods(&self, resource: &Link) -> Result<Methods> {
        Methods::new(self.discover(resource).await?.as_deref(), resource)
    }

    pub(super) async fn iam_policy(&self, resource: &Link) -> Result<Value> {
        let policy = self.iam_methods(resource).await?.fetch(self).await?;
        Ok(policy.json().clone())
    }

    pub(super) async fn export_iam(&self, resource: Link) -> Result<Exported> {
        let policy = self.iam_methods(&resource).await?.fetch(self).await?;
        let spec = Spec {
            resource,
            ..Spec::default()
        };
        let name = format!("{}-iam", spec.resource.name());
        Ok(Exported::new(name, spec.document(&policy.grants())))
    }
}
