//! `aws.s3_bucket`: a bucket with its tags and website. Its objects are never touched.

pub(super) mod calls;
mod website;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Value, json};

use calls::{Call, document, element, text};

use super::client::read_all;
use super::error::stale_on;
use super::location::Location;
use super::tagging::{self, Tags, WrittenTags};
use super::typed::{self, Described};
use super::{Aws, Client};
use crate::context::Task;
use crate::engine::{
    BatchPlan, Collection, Delta, Document, Done, Files, Identity, Intent, Kind, Lifecycle,
    Sibling, Sides, Source, Writes, decide,
};
use crate::error::{Error, Result};
use crate::load::{Located, State};

const NAME_RULE: &str = "a new bucket's name has 3 to 63 lower-case letters, digits, dots and dashes, starts and ends with a letter or digit, and is no IP address";
const READS_AT_ONCE: usize = 8;
const STALE: [&str; 3] = [
    "NoSuchBucket",
    "BucketAlreadyOwnedByYou",
    "OperationAborted",
];

pub(crate) struct S3Bucket;

/// An S3 bucket.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// The bucket's name, which no other account may have taken.
    name: Located<String>,
    /// The bucket's website, or `false` for none. Left out, it stays as it is.
    #[serde(default)]
    #[schemars(schema_with = "website_schema")]
    website: Option<Value>,
    /// Tags to set.
    tags: Option<BTreeMap<String, Located<String>>>,
    /// Remove the tags that `tags` does not have.
    #[serde(default)]
    purge_tags: bool,
    /// The bucket's region. Left out, a new bucket goes in the default region and an old one stays where it is.
    region: Option<Located<String>>,
    /// The AWS profile whose credentials to use.
    profile: Option<String>,
    /// The account that the credentials must belong to.
    account: Option<Located<String>>,
}

fn website_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [{"enum": [false, "no"]}, generator.subschema_for::<website::Website>()]})
}

pub(crate) struct Spec {
    location: Location,
    name: String,
    /// Null turns it off.
    website: Option<Value>,
    tags: WrittenTags,
}

#[derive(Clone)]
pub(crate) struct Bucket {
    location: Location,
    name: String,
    website: Value,
    tags: Tags,
}

#[async_trait]
impl Kind for S3Bucket {
    const NAME: &'static str = "aws.s3_bucket";
    const READ_LAG: Duration = typed::READ_LAG;

    type Cloud = Aws;
    type Keys = Keys;
    type Spec = Spec;
    type Live = Option<Bucket>;
    type Write = Call;

    async fn parse(keys: Keys, source: &Source, aws: &Aws) -> Result<Spec> {
        check_name(&keys.name).map_err(|error| error.at(&keys.name.place))?;
        Ok(Spec {
            location: aws.locate(keys.region, keys.profile, keys.account).await?,
            name: keys.name.value,
            website: keys
                .website
                .and(source.node.get("website"))
                .map(website::parse)
                .transpose()?,
            tags: WrittenTags::parse(keys.tags, keys.purge_tags)?,
        })
    }

    fn identity(spec: &Spec) -> Identity {
        // A name is one bucket in all regions and accounts of a partition.
        let partition = super::api::domain(&spec.location.region);
        Identity {
            id: format!("aws:s3:{partition}/{}", spec.name),
            ..typed::identity(Self::NAME, &spec.location, &spec.name)
        }
    }

    async fn read(
        aws: &Aws,
        documents: &[Document<Spec>],
        _: &Files,
        _: &Task,
    ) -> Result<Self::Live> {
        let spec = &Document::only(documents)?.spec;
        read(aws.at(&spec.location), &spec.name, Some(spec)).await
    }

    fn plan(documents: &[Document<Spec>], live: &Self::Live, _: &Files) -> BatchPlan<Call> {
        let plan = |document| decide(document, live.as_ref(), document);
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
            true,
        )))
    }

    async fn siblings(aws: &Aws, spec: &Spec, _: &Collection) -> Result<Vec<Sibling>> {
        let names = calls::bucket_names(aws.at(&spec.location)).await?;
        Ok(names
            .iter()
            .map(|name| typed::sibling(Self::NAME, name))
            .collect())
    }

    async fn execute(aws: &Aws, call: &Call, _: &Task) -> Result<Done> {
        match call.send(aws).await {
            Ok(_) => Ok(Done::default()),
            Err(error) => Err(match error.code() {
                "NoSuchBucket" if call.action == "DeleteBucket" => return Ok(Done::default()),
                "BucketNotEmpty" => error.hint(
                    "cloudbare never deletes objects: empty the bucket first, old versions too",
                ),
                "BucketAlreadyExists" => {
                    error.hint("another account has this name; choose another")
                }
                _ => stale_on(&STALE, error),
            }),
        }
    }

    fn review(documents: &[Document<Spec>]) -> Vec<Result<Vec<String>>> {
        let review = |document: &Document<Spec>| {
            let name = &document.spec.name;
            let warning = format!("`{name}` works only if the bucket exists: {NAME_RULE}");
            Ok(Vec::from_iter((!is_valid_for_new(name)).then_some(warning)))
        };
        documents.iter().map(review).collect()
    }
}

/// Buckets from before 2018 may have capitals and underscores, so those are refused only on create.
fn check_name(name: &str) -> Result<()> {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b".-_".contains(&b);
    match (3..=255).contains(&name.len()) && name.bytes().all(is_allowed) && !name.contains("..") {
        true => Ok(()),
        false => Err(Error::input(format!("`{name}` cannot be a bucket's name")).hint(NAME_RULE)),
    }
}

fn is_valid_for_new(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|c| is_plain(c) || c == '-')
    };
    (3..=63).contains(&name.len())
        && name.split('.').all(is_label)
        && name.parse::<std::net::Ipv4Addr>().is_err()
}

/// Permission to read a part is needed only if `spec` manages it; with no `spec`, all parts are needed.
async fn read(client: Client<'_>, name: &str, spec: Option<&Spec>) -> Result<Option<Bucket>> {
    let Some(location) = calls::locate(client, name).await? else {
        return Ok(None);
    };
    // The answer's root must be `root`, and S3 answers with the code `unset` for a part that is not set.
    let part = async |action, root, unset: &str, needed: bool| {
        let call = Call::new(&location, name, action, String::new());
        match call.send(client.aws).await {
            Err(error) if error.code() == unset => Ok(None),
            Err(error) if error.code() == "AccessDenied" && !needed => Ok(None),
            response => calls::rooted(&response?, root).map(Some),
        }
    };
    let website = part(
        "GetBucketWebsite",
        "WebsiteConfiguration",
        "NoSuchWebsiteConfiguration",
        spec.is_none_or(|spec| spec.website.is_some()),
    );
    let needs_tags = spec.is_none_or(|spec| spec.tags.are_managed());
    let tags = part("GetBucketTagging", "Tagging", "NoSuchTagSet", needs_tags);
    let (website, tags) = match tokio::try_join!(website, tags) {
        Err(error) if error.code() == "NoSuchBucket" => return Ok(None),
        parts => parts?,
    };
    Ok(Some(Bucket {
        location,
        name: name.to_owned(),
        website: website.as_ref().map(website::from_xml).unwrap_or_default(),
        tags: tagging::from_xml(&tags.unwrap_or_default(), "TagSet", ["Key", "Value"]),
    }))
}

impl Bucket {
    fn view(&self) -> Value {
        typed::view(json!({
            "name": self.name,
            "region": self.location.region,
            "website": self.website,
            "tags": tagging::own(&self.tags),
        }))
    }

    /// As a document writes it.
    fn keys(&self) -> Value {
        let mut keys = self.view();
        if self.website.is_null() {
            keys["website"] = false.into();
        }
        keys
    }

    fn response(&self) -> Value {
        let endpoint =
            (!self.website.is_null()).then(|| website::endpoint(&self.name, &self.location.region));
        let url = endpoint.as_ref().map(|host| format!("http://{host}"));
        let more = json!({"website_endpoint": endpoint, "website_url": url});
        typed::extended(self.view(), more)
    }

    fn call(&self, action: &'static str, body: String) -> Call {
        Call::new(&self.location, &self.name, action, body)
    }

    fn creation(&self) -> Call {
        let body = match self.location.region.as_str() {
            // Naming the default region is an error.
            "us-east-1" => String::new(),
            region => document(
                "CreateBucketConfiguration",
                &text("LocationConstraint", region),
            ),
        };
        self.call("CreateBucket", body)
    }

    /// Each PUT replaces its whole part, so the tags of others and of AWS are sent too.
    fn writes_since(&self, website: &Value, tags: &Tags) -> Writes<Call> {
        let mut writes = Vec::new();
        let mut write =
            |verb, action, body| writes.push((Intent::only(verb), self.call(action, body)));
        if self.tags != *tags {
            let tag = |(key, value): (&String, &String)| {
                element("Tag", &(text("Key", key) + &text("Value", value)))
            };
            let set = element("TagSet", &self.tags.iter().map(tag).collect::<String>());
            match self.tags.is_empty() {
                true => write("remove tags", "DeleteBucketTagging", String::new()),
                false => write("set tags", "PutBucketTagging", document("Tagging", &set)),
            }
        }
        match &self.website {
            same if same == website => {}
            Value::Null => write("remove the website", "DeleteBucketWebsite", String::new()),
            website => write(
                "set the website",
                "PutBucketWebsite",
                website::to_xml(website),
            ),
        }
        writes
    }
}

impl Document<Spec> {
    /// Says so if the document names a region and the bucket is in another.
    fn misplaced(&self, live: &Bucket) -> Option<String> {
        let (is, wanted) = (&live.location.region, &self.spec.location.region);
        (self.source.has_any(&["region"]) && is != wanted)
            .then(|| format!("the bucket `{}` is in {is}, not {wanted}", live.name))
    }
}

impl Lifecycle for Document<Spec> {
    const CARRIES_OVER: bool = true;

    type Resource = Bucket;
    type Draft = Bucket;
    type Write = Call;

    fn observe(&self, live: Option<&Bucket>) -> Delta {
        Delta::of(live.map(Bucket::response).unwrap_or_default())
    }

    fn describes(&self) -> bool {
        self.source.has_any(&["website", "tags"])
    }

    fn compare(&self, live: Option<&Bucket>, delta: &mut Delta) -> Result<Bucket> {
        let spec = &self.spec;
        let mut desired = live.cloned().unwrap_or_else(|| Bucket {
            location: spec.location.clone(),
            name: spec.name.clone(),
            website: Value::Null,
            tags: Tags::new(),
        });
        desired.tags = (spec.tags).onto(&desired.tags, self.memory.as_ref(), &mut delta.findings);
        if let Some(memory) = &self.memory {
            let sites = [Some(&desired.website), spec.website.as_ref()];
            let [live, written] = sites.map(|site| {
                site.filter(|it| !it.is_null())
                    .map(|it| ("website".to_owned(), it.clone()))
            });
            if !memory
                .track("settings", live, written, &mut delta.findings)
                .is_empty()
            {
                desired.website = Value::Null;
            }
        }
        if let Some(website) = &spec.website {
            if desired.website.is_null() && website.get("index_document").is_some() {
                let note =
                    "S3 serves the site only once its objects are public, which new buckets block";
                delta.notes.push(note.into());
            }
            desired.website = website.clone();
        }
        if let Some(misplaced) = live.and_then(|live| self.misplaced(live)) {
            let message = misplaced + ", and a bucket cannot move";
            delta.immutable = Some(self.source.node.error("region", message));
            desired.location = spec.location.clone();
            desired.tags = tagging::settable(desired.tags);
        }
        delta.show(Sides::new(
            live.map(Bucket::view).unwrap_or_default(),
            desired.view(),
        ));
        Ok(desired)
    }

    fn create(&self, desired: Bucket, delta: &mut Delta) -> Result<Writes<Call>> {
        if !is_valid_for_new(&desired.name) {
            let message = format!("`{}` cannot be a new bucket's name", desired.name);
            return Err(self.source.node.error("name", message).hint(NAME_RULE));
        }
        delta.response = desired.response();
        let mut writes = vec![(Intent::Create, desired.creation())];
        writes.extend(desired.writes_since(&Value::Null, &Tags::new()));
        Ok(writes)
    }

    fn update(&self, live: &Bucket, desired: Bucket, delta: &mut Delta) -> Result<Writes<Call>> {
        delta.response = desired.response();
        Ok(desired.writes_since(&live.website, &live.tags))
    }

    fn delete(&self, live: &Bucket, delta: &mut Delta) -> Result<Writes<Call>> {
        if let Some(misplaced) = self
            .misplaced(live)
            .filter(|_| self.state() == State::Absent)
        {
            let hint = "if that is the one to delete, correct `region`";
            return Err(self.source.node.error("region", misplaced).hint(hint));
        }
        delta.show(Sides::new(live.view(), Value::Null));
        Ok(vec![(
            Intent::Delete,
            live.call("DeleteBucket", String::new()),
        )])
    }

    fn undo(&self, live: Option<&Bucket>, delta: &mut Delta) -> Result<Value> {
        let keys = match live {
            Some(bucket) => delta.narrow(bucket.keys(), &["website", "tags"]),
            None => json!({"name": self.spec.name}),
        };
        Ok(self.spec.location.document(S3Bucket::NAME, keys))
    }
}

pub(super) async fn describe(client: Client<'_>, name: Option<&str>) -> Result<Vec<Described>> {
    let names = match name {
        Some(name) => check_name(name).map(|()| vec![name.to_owned()])?,
        None => calls::bucket_names(client).await?,
    };
    let reads = names.iter().map(|name| read(client, name, None)).collect();
    let buckets = read_all(reads, READS_AT_ONCE).await?;
    let described = |bucket: &Bucket| Described {
        response: bucket.response(),
        exported: Ok(typed::exported(
            S3Bucket::NAME,
            &bucket.location,
            bucket.keys(),
        )),
    };
    Ok(buckets.iter().map(described).collect())
}
