//! `aws.key_pair`: a public key imported into EC2. The private key never leaves this machine.

mod material;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use material::{Key, Origin};

use super::api::{Api, Query};
use super::location::Location;
use super::tagging::{self, Tags, WrittenTags};
use super::typed::{self, Described};
use super::xml::Element;
use super::{Aws, Client};
use crate::context::Task;
use crate::engine::{
    BatchPlan, Collection, Delta, Document, Done, Files, Identity, Intent, Kind, Lifecycle,
    Sibling, Sides, Source, Writes, decide,
};
use crate::error::{Error, Result};
use crate::load::{Located, State, UnknownPaths};
use crate::merge::Memory;
use crate::placeholder::UNKNOWN;
use crate::report::Action;

const KEY_KEYS: [&str; 3] = ["public_key", "public_key_path", "private_key_path"];
const STALE: [&str; 2] = ["InvalidKeyPair.Duplicate", "InvalidKeyPair.NotFound"];

pub(crate) struct KeyPair;

/// An EC2 key pair, imported from a key of your own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// The key pair's name.
    name: Located<String>,
    /// An OpenSSH public key, RSA or Ed25519.
    public_key: Option<Located<String>>,
    /// A file that holds the public key. A relative path starts at this file's folder.
    public_key_path: Option<Located<String>>,
    /// A private key file whose public half is imported. If it is missing, `apply` generates it.
    private_key_path: Option<Located<String>>,
    /// Tags to set.
    tags: Option<BTreeMap<String, Located<String>>>,
    /// Remove the tags that `tags` does not have.
    #[serde(default)]
    purge_tags: bool,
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
    origin: Option<Origin>,
    tags: WrittenTags,
}

struct Pair {
    name: String,
    id: String,
    fingerprint: String,
    key: Option<Key>,
    tags: Tags,
}

pub(crate) struct Live {
    pair: Option<Pair>,
    /// The document's key as its file holds it now.
    own: Option<Key>,
}

pub(crate) enum Write {
    Generate {
        path: PathBuf,
        comment: String,
    },
    /// The call still lacks its key, which an earlier step may have to generate.
    Import(Location, Query, Origin),
    Call(Location, Query),
}

#[async_trait]
impl Kind for KeyPair {
    const NAME: &'static str = "aws.key_pair";
    const READ_LAG: Duration = typed::READ_LAG;

    type Cloud = Aws;
    type Keys = Keys;
    type Spec = Spec;
    type Live = Live;
    type Write = Write;

    async fn parse(keys: Keys, source: &Source, aws: &Aws) -> Result<Spec> {
        if !keys.name.is_ascii() {
            return Err(keys.name.error("a key pair's name can hold only ASCII"));
        }
        let file = |path: Located<String>| resolve(&path, aws);
        let origin = match (keys.public_key, keys.public_key_path, keys.private_key_path) {
            _ if source.common.state == State::Absent => None,
            (None, None, None) => None,
            (Some(text), None, None) => Some(Origin::Written(
                Key::parse(&text).map_err(|error| error.at(&text.place))?,
            )),
            (None, Some(path), None) => Some(Origin::PublicFile(file(path)?)),
            (None, None, Some(path)) => Some(Origin::PrivateFile(file(path)?)),
            _ => {
                return Err(source
                    .node
                    .error(key_of(source), "the key is given in more than one way")
                    .hint(format!("keep one of {}", KEY_KEYS.join(", "))));
            }
        };
        load(origin.as_ref(), source)?;
        Ok(Spec {
            location: aws.locate(keys.region, keys.profile, keys.account).await?,
            name: typed::parse_name(keys.name)?,
            origin,
            tags: WrittenTags::parse(keys.tags, keys.purge_tags)?,
        })
    }

    fn identity(spec: &Spec) -> Identity {
        typed::identity(Self::NAME, &spec.location, &spec.name)
    }

    async fn read(aws: &Aws, documents: &[Document<Spec>], _: &Files, _: &Task) -> Result<Live> {
        let Document { spec, source, .. } = Document::only(documents)?;
        Ok(Live {
            pair: pairs(aws.at(&spec.location), Some(&spec.name)).await?.pop(),
            own: load(spec.origin.as_ref(), source)?,
        })
    }

    fn plan(documents: &[Document<Spec>], live: &Live, _: &Files) -> BatchPlan<Write> {
        let plan = |document: &Document<Spec>| {
            let planner = Planner {
                spec: &document.spec,
                source: &document.source,
                memory: document.memory.as_ref(),
                key: live.own.as_ref(),
            };
            decide(document, live.pair.as_ref(), &planner)
        };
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
        let pairs = pairs(aws.at(&spec.location), None).await?;
        Ok(pairs
            .iter()
            .map(|pair| typed::sibling(Self::NAME, &pair.name))
            .collect())
    }

    async fn execute(aws: &Aws, write: &Write, _: &Task) -> Result<Done> {
        match write {
            Write::Generate { path, comment } => material::generate(path, comment)?,
            Write::Import(location, query, origin) => {
                let key = origin
                    .load()?
                    .ok_or_else(|| Error::failed("the private key file has disappeared"))?;
                let material = BASE64_STANDARD.encode(key.text);
                let query = query.clone().with("PublicKeyMaterial", material);
                aws.at(location).write(&query, &STALE).await?;
            }
            Write::Call(location, query) => {
                aws.at(location).write(query, &STALE).await?;
            }
        }
        Ok(Done::default())
    }
}

/// Which of its three keys the document uses.
fn key_of(source: &Source) -> &'static str {
    KEY_KEYS
        .into_iter()
        .find(|key| source.node.get(key).is_some())
        .unwrap_or("name")
}

fn load(origin: Option<&Origin>, source: &Source) -> Result<Option<Key>> {
    let key = origin.map_or(Ok(None), Origin::load);
    key.map_err(|error| error.at(source.node.place_of([key_of(source)])))
}

fn resolve(written: &Located<String>, aws: &Aws) -> Result<PathBuf> {
    if written.trim().is_empty() || written.ends_with('/') {
        return Err(written.error("this must be the path of a file"));
    }
    match written.strip_prefix("~/") {
        Some(rest) => match aws.http.context.settings.home() {
            Some(home) => Ok(home.join(rest)),
            None => Err(written
                .error("there is no home folder for `~` in this run")
                .hint("write the whole path")),
        },
        None => Ok(Path::new(&*written.place.file).with_file_name(&written.value)),
    }
}

async fn pairs(client: Client<'_>, name: Option<&str>) -> Result<Vec<Pair>> {
    let query = Api::EC2
        .query("DescribeKeyPairs")
        .list("KeyName", name)
        .with("IncludePublicKey", true);
    let mut pairs = match client.list(&query, "keySet", Pair::from_xml).await {
        Err(error) if error.code() == "InvalidKeyPair.NotFound" => Vec::new(),
        pairs => pairs?,
    };
    pairs.retain(|pair| name.is_none_or(|name| pair.name == name));
    Ok(pairs)
}

impl Pair {
    fn from_xml(item: &Element) -> Result<Self> {
        Ok(Self {
            name: item.required("keyName")?,
            id: item.required("keyPairId")?,
            fingerprint: item.string("keyFingerprint"),
            key: Key::parse(&item.string("publicKey")).ok(),
            tags: tagging::from_ec2(item),
        })
    }

    fn view(&self, tags: &Tags) -> Value {
        view(&self.name, self.key.as_ref().map(|key| &*key.text), tags)
    }

    fn response(&self, tags: &Tags) -> Value {
        let ids = json!({"id": self.id, "fingerprint": self.fingerprint});
        typed::extended(self.view(tags), ids)
    }

    /// `None` when there is no telling.
    fn holds(&self, key: &Key) -> Option<bool> {
        self.key
            .as_ref()
            .map(|live| live == key)
            .or_else(|| key.has_fingerprint(&self.fingerprint))
    }
}

fn view(name: &str, key: Option<&str>, tags: &Tags) -> Value {
    typed::view(json!({"name": name, "public_key": key, "tags": tagging::own(tags)}))
}

struct Planner<'a> {
    spec: &'a Spec,
    source: &'a Source,
    memory: Option<&'a Memory>,
    /// `None` if the document has no key, or it is yet to be generated.
    key: Option<&'a Key>,
}

impl Planner<'_> {
    fn call(&self, query: Query) -> Write {
        Write::Call(self.spec.location.clone(), query)
    }

    /// The key pair with the document's key.
    fn imported(&self, tags: &Tags) -> Value {
        let key = self.key.map_or(UNKNOWN, |key| &key.text);
        view(&self.spec.name, Some(key), tags)
    }

    /// Why the live key pair cannot stay, if it cannot.
    fn other_key(&self, pair: &Pair, delta: &mut Delta) -> Option<String> {
        self.spec.origin.as_ref()?;
        let name = &pair.name;
        match self.key.map(|key| pair.holds(key)) {
            Some(Some(true)) => None,
            Some(None) => {
                let warning = "AWS did not return the public key, so it was not compared";
                delta.warnings.push(warning.into());
                None
            }
            Some(Some(false)) => Some(format!(
                "the key pair `{name}` holds another key, and a key cannot change in place"
            )),
            None => Some(format!(
                "the key pair `{name}` exists but its private key file does not, and a new key would differ"
            )),
        }
    }
}

impl Lifecycle for Planner<'_> {
    const CARRIES_OVER: bool = true;

    type Resource = Pair;
    type Draft = Tags;
    type Write = Write;

    fn observe(&self, live: Option<&Pair>) -> Delta {
        Delta::of(live.map_or(Value::Null, |pair| pair.response(&pair.tags)))
    }

    fn describes(&self) -> bool {
        self.source.has_any(&KEY_KEYS) || self.source.has_any(&["tags"])
    }

    fn compare(&self, live: Option<&Pair>, delta: &mut Delta) -> Result<Tags> {
        let before = live.map(|pair| pair.view(&pair.tags)).unwrap_or_default();
        let tags = self.spec.tags.onto(
            live.map_or(&Tags::new(), |pair| &pair.tags),
            self.memory,
            &mut delta.findings,
        );
        let reason = live.and_then(|pair| self.other_key(pair, delta));
        delta.show(match (live, &reason) {
            (Some(pair), None) => Sides::new(before, pair.view(&tags)),
            _ if self.key.is_some() => Sides::new(before, self.imported(&tags)),
            _ => Sides {
                unknown_paths: UnknownPaths::at(&["public_key"]),
                ..Sides::new(before, self.imported(&tags))
            },
        });
        delta.immutable = reason.map(|reason| self.source.node.error(key_of(self.source), reason));
        Ok(tags)
    }

    fn create(&self, tags: Tags, delta: &mut Delta) -> Result<Writes<Write>> {
        let Spec { name, location, .. } = self.spec;
        let Some(origin) = &self.spec.origin else {
            let message =
                format!("the key pair `{name}` does not exist, and there is no key to import");
            let hint = format!("add one of {}", KEY_KEYS.join(", "));
            return Err(self.source.node.error("name", message).hint(hint));
        };
        delta.response = self.imported(&tags);
        delta.will_learn(&["id", "fingerprint"]);
        let mut writes = Vec::new();
        if let (Origin::PrivateFile(path), None) = (origin, self.key) {
            delta.will_learn(&["public_key"]);
            delta.notes.push(format!(
                "a new private key is written to {}",
                path.display()
            ));
            let generate = Write::Generate {
                path: path.clone(),
                comment: name.clone(),
            };
            writes.push((Intent::only("generate the private key"), generate));
        }
        let bits = self.key.and_then(|key| key.rsa_bits);
        if let Some(bits) = bits.filter(|bits| ![1024, 2048, 4096].contains(bits)) {
            delta.warnings.push(format!(
                "EC2 documents RSA keys of 1024, 2048 and 4096 bits, and this one has {bits}"
            ));
        }
        let query = Api::EC2.query("ImportKeyPair").with("KeyName", name);
        let query = tagging::at_creation(query, "key-pair", &tagging::settable(tags));
        writes.push((
            Intent::Create,
            Write::Import(location.clone(), query, origin.clone()),
        ));
        Ok(writes)
    }

    fn update(&self, live: &Pair, tags: Tags, delta: &mut Delta) -> Result<Writes<Write>> {
        delta.response = live.response(&tags);
        let writes = tagging::ec2_writes(&live.id, &live.tags, &tags);
        Ok(typed::map_writes(writes, |query| self.call(query)))
    }

    fn delete(&self, live: &Pair, delta: &mut Delta) -> Result<Writes<Write>> {
        delta.show(Sides::new(live.view(&live.tags), Value::Null));
        let query = Api::EC2.query("DeleteKeyPair").with("KeyName", &live.name);
        Ok(vec![(Intent::Delete, self.call(query))])
    }

    fn undo(&self, live: Option<&Pair>, delta: &mut Delta) -> Result<Value> {
        let keys = match live {
            None => json!({"name": self.spec.name}),
            Some(pair) if pair.key.is_none() && delta.action != Action::Update => {
                let loss = "AWS did not return the public key, so it is not made again";
                delta.undo.losses.push(loss.into());
                return Ok(Value::Null);
            }
            Some(pair) => delta.narrow(pair.view(&pair.tags), &["public_key"]),
        };
        Ok(self.spec.location.document(KeyPair::NAME, keys))
    }
}

pub(super) async fn describe(client: Client<'_>, name: Option<&str>) -> Result<Vec<Described>> {
    let exported = |keys| typed::exported(KeyPair::NAME, client.location, keys);
    let described = |pair: &Pair| Described {
        response: pair.response(&pair.tags),
        exported: Ok(exported(pair.view(&pair.tags))),
    };
    Ok(pairs(client, name).await?.iter().map(described).collect())
}
