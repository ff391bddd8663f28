//! `aws.launch_configuration`: an Auto Scaling launch configuration, which can be made and deleted but not changed.

mod fields;

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use fields::{Spelling, creation, parse_option};

use super::api::{Api, Query};
use super::location::Location;
use super::typed::{self, Described};
use super::xml::Element;
use super::{Aws, Client};
use crate::context::Task;
use crate::engine::{
    BatchPlan, Collection, Delta, Document, Done, Files, Identity, Intent, Kind, Lifecycle,
    Sibling, Sides, Source, Writes, decide,
};
use crate::error::{Cause, Error, Result};
use crate::http::json;
use crate::load::{Located, Many, State};
use crate::merge::{self, Merged, Options, Path};

const LARGEST_USER_DATA: usize = 16 << 10;
/// How long a delete waits for a group to let go, unless the document has a `polling_timeout`.
const IN_USE_WAIT: Duration = Duration::from_secs(300);

pub(crate) struct LaunchConfiguration;

/// An Auto Scaling launch configuration. Accounts made since October 2024 cannot create one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// The launch configuration's name.
    name: Located<String>,
    /// The AMI.
    image_id: Option<String>,
    /// The instance type, such as `t3.micro`.
    instance_type: Option<String>,
    /// The name of a key pair.
    key_name: Option<String>,
    /// Security groups, by id or by name.
    security_groups: Option<Many<Located<String>>>,
    /// The instances' user data as plain text, up to 16 KB.
    user_data: Option<Located<String>>,
    /// Any other field of CreateLaunchConfiguration, such as `IamInstanceProfile` or `BlockDeviceMappings`.
    options: Option<Map<String, Value>>,
    /// The AWS region. The default is --region, AWS_REGION, or the profile's.
    region: Option<Located<String>>,
    /// The AWS profile whose credentials to use.
    profile: Option<String>,
    /// The account that the credentials must belong to.
    account: Option<Located<String>>,
}

pub(crate) struct Spec {
    location: Location,
    name: String,
    /// The document's keys but for the groups, whose names are looked up later.
    written: Value,
    groups: Option<Vec<Located<String>>>,
}

pub(crate) struct Live {
    found: Option<Found>,
    groups: Result<BTreeSet<String>>,
}

struct Found {
    name: String,
    /// In a document's words.
    view: Value,
    response: Value,
    /// In base64, since it need not be text.
    user_data: Option<String>,
}

pub(crate) enum Write {
    Create(Location, Query),
    /// With a limit on the wait, if the document sets none.
    Delete(Location, Query, Option<Duration>),
}

#[async_trait]
impl Kind for LaunchConfiguration {
    const NAME: &'static str = "aws.launch_configuration";
    const READ_LAG: Duration = typed::READ_LAG;

    type Cloud = Aws;
    type Keys = Keys;
    type Spec = Spec;
    type Live = Live;
    type Write = Write;

    async fn parse(keys: Keys, source: &Source, aws: &Aws) -> Result<Spec> {
        let name = typed::parse_name(keys.name)?;
        let options = keys
            .options
            .and(source.node.get("options"))
            .map(|node| parse_option("options", node))
            .transpose()?;
        if let Some(data) = &keys.user_data
            && data.len() > LARGEST_USER_DATA
        {
            return Err(data.error(format!(
                "`user_data` has {} bytes, and AWS allows {LARGEST_USER_DATA}",
                data.len()
            )));
        }
        let written = json!({
            "name": name,
            "image_id": keys.image_id.as_deref().map(str::trim),
            "instance_type": keys.instance_type.map(|name| name.trim().to_lowercase()),
            "key_name": keys.key_name,
            "user_data": keys.user_data.map(|data| data.value),
            "options": options,
        });
        let copies_instance = written["options"].get("InstanceId").is_some();
        if source.common.state == State::Present && !copies_instance {
            let required = ["image_id", "instance_type"].into_iter();
            Error::all(required.filter(|key| written[key].is_null()).map(|key| {
                Error::input(format!("`{key}` is missing"))
                    .at(&source.node.place)
                    .hint(format!("add `{key}:` here"))
            }))?;
        }
        Ok(Spec {
            location: aws.locate(keys.region, keys.profile, keys.account).await?,
            name,
            written: typed::without(written, Value::is_null),
            groups: keys
                .security_groups
                .filter(|_| source.common.state != State::Absent)
                .map(|groups| groups.0),
        })
    }

    fn identity(spec: &Spec) -> Identity {
        typed::identity(Self::NAME, &spec.location, &spec.name)
    }

    async fn read(aws: &Aws, documents: &[Document<Spec>], _: &Files, _: &Task) -> Result<Live> {
        let spec = &Document::only(documents)?.spec;
        let client = aws.at(&spec.location);
        let (found, groups) = tokio::join!(
            configurations(client, Some(&spec.name)),
            group_ids(client, spec.groups.as_deref().unwrap_or_default())
        );
        Ok(Live {
            found: found?.pop(),
            groups,
        })
    }

    fn plan(documents: &[Document<Spec>], live: &Live, _: &Files) -> BatchPlan<Write> {
        let plan = |document| decide(document, live.found.as_ref(), &Planner { document, live });
        documents.iter().map(plan).collect()
    }

    async fn collection(
        _: &Aws,
        document: &Document<Spec>,
        _: &Value,
    ) -> Result<Option<Collection>> {
        Ok(Some(typed::collection(
            Self::NAME,
            &document.spec.location,
            false,
        )))
    }

    async fn siblings(aws: &Aws, spec: &Spec, _: &Collection) -> Result<Vec<Sibling>> {
        let all = configurations(aws.at(&spec.location), None).await?;
        Ok(all
            .iter()
            .map(|found| typed::sibling(Self::NAME, &found.name))
            .collect())
    }

    async fn execute(aws: &Aws, write: &Write, task: &Task) -> Result<Done> {
        match write {
            Write::Create(location, query) => {
                aws.at(location).write(query, &["AlreadyExists"]).await?;
            }
            Write::Delete(location, query, limit) => {
                let mut task = task.clone();
                task.polling.timeout = limit.or(task.polling.timeout);
                delete(aws.at(location), query, &task).await?;
            }
        }
        Ok(Done::default())
    }
}

async fn configurations(client: Client<'_>, name: Option<&str>) -> Result<Vec<Found>> {
    let query = Api::AUTO_SCALING
        .query("DescribeLaunchConfigurations")
        .list("LaunchConfigurationNames.member", name);
    let read = |item: &Element| {
        let view = fields::view(item);
        let arn = json!({"arn": item.text_at("LaunchConfigurationARN")});
        Ok(Found {
            name: item.required("LaunchConfigurationName")?,
            response: typed::extended(view.clone(), arn),
            view,
            user_data: item.text_at("UserData").map(str::to_owned),
        })
    };
    let mut all = client.list(&query, "LaunchConfigurations", read).await?;
    all.retain(|found| name.is_none_or(|name| found.name == name));
    Ok(all)
}

/// Auto Scaling takes only ids for the groups of a VPC.
async fn group_ids(client: Client<'_>, written: &[Located<String>]) -> Result<BTreeSet<String>> {
    let names: Vec<_> = written
        .iter()
        .map(|group| group.trim())
        .filter(|group| !group.starts_with("sg-"))
        .collect();
    let mut groups = Vec::new();
    if !names.is_empty() {
        let query = Api::EC2
            .query("DescribeSecurityGroups")
            .filter("group-name", &names);
        let read = |group: &Element| Ok((group.required("groupName")?, group.required("groupId")?));
        groups = client.list(&query, "securityGroupInfo", read).await?;
    }
    let ids = Error::gather(written.iter().map(|group| {
        let name = group.trim();
        let ids: Vec<_> = groups
            .iter()
            .filter(|(found, _)| found == name)
            .map(|(_, id)| id.as_str())
            .collect();
        match *ids {
            _ if name.starts_with("sg-") => Ok(name.to_owned()),
            [id] => Ok(id.to_owned()),
            [] => Err(Error::missing(format!(
                "there is no security group `{name}` in {}",
                client.location
            ))
            .at(&group.place)),
            _ => Err(group
                .error(format!(
                    "several VPCs have a group `{name}`: {}",
                    ids.join(", ")
                ))
                .hint("write its id")),
        }
    }))?;
    Ok(BTreeSet::from_iter(ids))
}

struct Planner<'a> {
    document: &'a Document<Spec>,
    live: &'a Live,
}

impl Lifecycle for Planner<'_> {
    /// An instance profile that the document does not write, say, must not be lost unseen.
    const CARRIES_OVER: bool = true;

    type Resource = Found;
    type Draft = Merged;
    type Write = Write;

    fn observe(&self, live: Option<&Found>) -> Delta {
        Delta::of(live.map_or(Value::Null, |found| found.response.clone()))
    }

    fn describes(&self) -> bool {
        let keys = [
            "image_id",
            "instance_type",
            "key_name",
            "security_groups",
            "user_data",
            "options",
        ];
        self.document.source.has_any(&keys)
    }

    fn compare(&self, live: Option<&Found>, delta: &mut Delta) -> Result<Merged> {
        let Document { spec, source, .. } = self.document;
        let groups = self.live.groups.clone()?;
        let mut desired = spec.written.clone();
        if spec.groups.is_some() {
            desired["security_groups"] = json!(groups);
        }
        let before = live.map(|found| &found.view);
        let options = self.document.remembering(&Options::default());
        let merge = |options: &Options| merge::merge(before, &desired, options, &Spelling, false);
        // What has left the file takes a replacement like any other change, which needs consent.
        let merged = match source.common.replace {
            true => merge(&options),
            false => merge::sparing(&options, merge, |it| {
                match it.dropped.len() == it.changes.len() {
                    true => it.dropped.clone(),
                    false => Vec::new(),
                }
            }),
        };
        let merged = merged.map_err(|error| error.locate(&source.node))?;
        (delta.findings, delta.warnings) = (merged.findings.clone(), merged.warnings.clone());
        if !merged.write {
            return Ok(merged);
        }
        delta.show(Sides::new(
            before.cloned().unwrap_or_default(),
            merged.after.clone(),
        ));
        if live.is_some() {
            delta.fields = merged
                .changed_fields()
                .iter()
                .map(Path::to_string)
                .collect();
            let message = format!(
                "{} of the launch configuration `{}` cannot change in place",
                delta.fields.join(", "),
                spec.name
            );
            let key = delta.fields.first().map_or("name", String::as_str);
            delta.immutable = Some(source.node.error(key, message));
        }
        Ok(merged)
    }

    fn create(&self, merged: Merged, delta: &mut Delta) -> Result<Writes<Write>> {
        let spec = &self.document.spec;
        let kept_data = match spec.written.get("user_data") {
            None => (self.live.found.as_ref()).and_then(|found| found.user_data.as_deref()),
            Some(_) => None,
        };
        let write = Write::Create(spec.location.clone(), creation(&merged.body, kept_data));
        delta.response = merged.after;
        delta.will_learn(&["arn"]);
        Ok(vec![(Intent::Create, write)])
    }

    /// Every difference takes a replacement.
    fn update(&self, _: &Found, _: Merged, _: &mut Delta) -> Result<Writes<Write>> {
        Ok(Vec::new())
    }

    fn delete(&self, live: &Found, delta: &mut Delta) -> Result<Writes<Write>> {
        let Document { spec, source, .. } = self.document;
        delta.show(Sides::new(live.view.clone(), Value::Null));
        let query = Api::AUTO_SCALING
            .query("DeleteLaunchConfiguration")
            .with("LaunchConfigurationName", &spec.name);
        let limit = (source.common.polling_timeout.is_none()).then_some(IN_USE_WAIT);
        let write = Write::Delete(spec.location.clone(), query, limit);
        Ok(vec![(Intent::Delete, write)])
    }

    fn undo(&self, live: Option<&Found>, delta: &mut Delta) -> Result<Value> {
        let spec = &self.document.spec;
        let Some(Found { view: old, .. }) = live else {
            let keys = json!({"name": spec.name});
            return Ok(spec.location.document(LaunchConfiguration::NAME, keys));
        };
        let (new, losses) = (delta.after().clone(), &mut delta.undo.losses);
        let mut keys = old.clone();
        if let Some(keys) = keys.as_object_mut()
            && keys.shift_remove("user_data").is_some()
            && old["user_data"] != new["user_data"]
        {
            losses.push("left out as secret: user_data".into());
        }
        // A replacement carries over what a document leaves out.
        for (key, none) in [
            ("key_name", json!("")),
            ("user_data", json!("")),
            ("security_groups", json!([])),
        ] {
            if old[key].is_null() && !new[key].is_null() {
                keys[key] = none;
            }
        }
        let added = json::fields(&new["options"]).filter(|(key, _)| old["options"][key].is_null());
        losses.extend(added.map(|(key, _)| format!("the new option {key} stays")));
        Ok(spec.location.document(LaunchConfiguration::NAME, keys))
    }
}

async fn delete(client: Client<'_>, query: &Query, task: &Task) -> Result<()> {
    let mut waiting = task.waiting(None);
    loop {
        // A ValidationError is how Auto Scaling says that there is none.
        match client.write(query, &["ValidationError"]).await {
            Err(error) if error.code() == "ResourceInUse" => {
                waiting.pause("in use", None).await.map_err(|stopped| match stopped.cause() {
                    Cause::Interrupted => stopped,
                    _ => error.during(stopped.message()).hint("give the Auto Scaling group another launch configuration first, or raise `polling_timeout`"),
                })?;
            }
            result => return result.map(drop),
        }
    }
}

pub(super) async fn describe(client: Client<'_>, name: Option<&str>) -> Result<Vec<Described>> {
    let (kind, context) = (LaunchConfiguration::NAME, &client.aws.http.context);
    let described = |mut found: Found| {
        if let Value::Object(keys) = &mut found.view
            && keys.shift_remove("user_data").is_some()
        {
            context.warn(&format!("{kind}/{}: left out user_data", found.name));
        }
        Described {
            response: found.response,
            exported: Ok(typed::exported(kind, client.location, found.view)),
        }
    };
    let all = configurations(client, name).await?;
    Ok(all.into_iter().map(described).collect())
}
