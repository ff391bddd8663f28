//! A cloud in memory, its kind of document, and an engine that knows only these.
//!
//! ```yaml
//! path: /a/b        # `/a` is its parent, and deleting that deletes it too
//! definition:
//!   size: 1         # changes in place, as does any field that is not named below
//!   zone: east      # cannot change in place
//!   uses: /c        # the path or id of another resource, which then cannot be deleted
//!   host: d-v1      # the same, but it cannot change in place
//! ```
//!
//! The cloud adds an `id`, which is the name and how often that path has been created.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::context::{Context, Settings, Task};
use crate::engine::{
    BatchPlan, Catalog, Child, Cloud, Delta, Document, Done, Engine, Files, Identity, Intent, Kind,
    Lifecycle, Options, Responses, Run, Sides, Source, Writes, decide, kind, locked,
};
use crate::error::{Error, Result};
use crate::http::Http;
use crate::load::{Node, State, Variables, parse_documents};
use crate::report::Report;

const IMMUTABLE: [&str; 2] = ["zone", "host"];
const REFERENCES: [&str; 2] = ["uses", "host"];

/// The code of every error that the cloud gives, as opposed to the engine.
pub const REFUSED: &str = "Refused";

pub type Fields = Map<String, Value>;
pub type Resources = BTreeMap<String, Fields>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Delete,
    Post,
}

#[derive(Debug, Clone)]
pub struct Write {
    pub verb: Verb,
    pub path: String,
    /// The fields to set. A null removes its field.
    pub body: Fields,
}

#[derive(Clone, Default)]
pub struct World {
    pub resources: Resources,
    /// Every write that went through, oldest first.
    pub log: Vec<Write>,
    /// How many reads miss each write.
    pub read_lag: usize,
    /// What someone else does right after the next write.
    pub interference: Option<fn(&mut Resources)>,
    /// Varies how long writes take, so that an order which is right only by luck shows.
    pub latency: Option<Rng>,
    stale_reads: Vec<Resources>,
    creations: BTreeMap<String, usize>,
}

pub fn is_inside(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer)
        .is_some_and(|rest| rest.starts_with('/'))
}

pub fn parent(path: &str) -> Option<&str> {
    Some(path.rsplit_once('/')?.0).filter(|parent| !parent.is_empty())
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

fn references(fields: &Fields) -> impl Iterator<Item = &str> {
    REFERENCES
        .iter()
        .filter_map(|key| fields.get(*key)?.as_str())
}

fn patch(fields: &mut Fields, body: &Fields) {
    fields.extend(body.clone());
    fields.retain(|_, value| !value.is_null());
}

fn writable(fields: &Fields) -> Fields {
    let mut fields = fields.clone();
    fields.shift_remove("id");
    fields
}

impl World {
    /// Takes a YAML map from paths to fields, in an order in which they can be created.
    pub fn of(yaml: &str) -> Self {
        let mut world = Self::default();
        let resources = crate::load::parse_value(yaml, "live").unwrap();
        for (path, fields) in resources.entries() {
            world.add(&path.name, fields.to_json());
        }
        world
    }

    /// Creates a resource without logging it.
    pub fn add(&mut self, path: &str, fields: Value) {
        let create = Write {
            verb: Verb::Create,
            path: path.into(),
            body: serde_json::from_value(fields).unwrap(),
        };
        self.write(&create).unwrap();
        self.log.pop();
    }

    /// The path of the resource that a path or an id refers to.
    pub fn resolve(&self, reference: &str) -> Option<&str> {
        let mut all = self.resources.iter();
        let (path, _) =
            all.find(|(path, fields)| *path == reference || fields["id"] == reference)?;
        Some(path)
    }

    fn refusal(&self, Write { verb, path, body }: &Write) -> Option<String> {
        let exists = |path: &str| self.resources.contains_key(path);
        let is_deleted = |other: &str| other == path || is_inside(other, path);
        if let Some(missing) = references(body).find(|other| self.resolve(other).is_none()) {
            return Some(format!("it refers to {missing}, which does not exist"));
        }
        match verb {
            Verb::Create if exists(path) => Some("it exists already".into()),
            Verb::Create => (parent(path).is_some_and(|parent| !exists(parent)))
                .then(|| "its parent does not exist".into()),
            _ if !exists(path) => Some("it does not exist".into()),
            Verb::Update => (IMMUTABLE.iter().any(|key| body.contains_key(*key)))
                .then(|| "an immutable field was sent".into()),
            Verb::Delete => {
                let mut others = self
                    .resources
                    .iter()
                    .filter(|(other, _)| !is_deleted(other));
                let (user, _) = others.find(|(_, fields)| {
                    references(fields).any(|used| self.resolve(used).is_some_and(is_deleted))
                })?;
                Some(format!("it is in use by {user}"))
            }
            Verb::Post => None,
        }
    }

    pub fn write(&mut self, write: &Write) -> Result<()> {
        if let Some(reason) = self.refusal(write) {
            return Err(Error::failed(reason).with_status(409).with_code(REFUSED));
        }
        self.stale_reads = vec![self.resources.clone(); self.read_lag];
        let Write { verb, path, body } = write;
        match verb {
            Verb::Create => {
                let count = self.creations.entry(path.clone()).or_default();
                *count += 1;
                let id = format!("{}-v{count}", name(path));
                let mut fields = Fields::from_iter([("id".into(), id.into())]);
                patch(&mut fields, body);
                self.resources.insert(path.clone(), fields);
            }
            Verb::Update => patch(self.resources.get_mut(path).unwrap(), body),
            Verb::Delete => {
                (self.resources).retain(|other, _| other != path && !is_inside(other, path))
            }
            Verb::Post => {}
        }
        self.log.push(write.clone());
        if let Some(interfere) = self.interference.take() {
            interfere(&mut self.resources);
        }
        Ok(())
    }
}

struct Client(Mutex<World>);

impl Cloud for Client {
    fn new(_: Arc<Http>) -> Self {
        Self(Mutex::default())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Spec {
    path: String,
    #[serde(default)]
    definition: Fields,
}

/// `kind: thing`, which is the default, or `kind: exclusive`.
struct Thing<const EXCLUSIVE: bool>;

#[async_trait]
impl<const EXCLUSIVE: bool> Kind for Thing<EXCLUSIVE> {
    const NAME: &'static str = if EXCLUSIVE { "exclusive" } else { "thing" };
    const EXCLUSIVE: bool = EXCLUSIVE;
    const RAW: bool = true;
    const READ_LAG: Duration = Duration::from_secs(30);

    type Cloud = Client;
    type Keys = Spec;
    type Spec = Spec;
    type Live = Resources;
    type Write = Write;

    async fn parse(keys: Spec, _: &Source, _: &Client) -> Result<Spec> {
        Ok(keys)
    }

    fn identity(spec: &Spec) -> Identity {
        identity(&spec.path)
    }

    async fn read(cloud: &Client, _: &[Document<Spec>], _: &Files, _: &Task) -> Result<Resources> {
        let mut world = locked(&cloud.0);
        let stale = world.stale_reads.pop();
        Ok(stale.unwrap_or_else(|| world.resources.clone()))
    }

    fn plan(documents: &[Document<Spec>], live: &Resources, files: &Files) -> BatchPlan<Write> {
        let plan = |document: &Document<Spec>| {
            let Spec { path, definition } = &*document.spec;
            let planner = Planner {
                document,
                by_field: EXCLUSIVE,
                lacks_parent: parent(path).is_some_and(|parent| {
                    !live.contains_key(parent) && !files.defined.contains(parent)
                }),
            };
            if document.state() != State::SpecialPost {
                return decide(document, live.get(path), &planner);
            }
            let body = Value::from(definition.clone());
            let write = planner.write(Verb::Post, definition.clone());
            Ok(Delta::default().post("act", Some(&body), &document.source, write))
        };
        documents.iter().map(plan).collect()
    }

    async fn execute(cloud: &Client, write: &Write, _: &Task) -> Result<Done> {
        let turns = (locked(&cloud.0).latency.as_mut()).map_or(1, |rng| rng.usize(..4));
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        locked(&cloud.0).write(write)?;
        Ok(Done {
            answer: json!({}),
            async_url: None,
        })
    }

    async fn children(cloud: &Client, spec: &Spec, _: bool) -> Result<Vec<Child>> {
        let world = locked(&cloud.0);
        let inside = (world.resources.iter()).filter(|(path, _)| is_inside(path, &spec.path));
        let child = |(path, fields): (&String, &Fields)| Child {
            identity: identity(path),
            view: fields.clone().into(),
        };
        Ok(inside.map(child).collect())
    }
}

fn identity(path: &str) -> Identity {
    Identity {
        id: path.into(),
        address: path.into(),
        name: name(path).into(),
        ..Identity::default()
    }
}

struct Planner<'a> {
    document: &'a Document<Spec>,
    /// An update's intent names its fields, as a firewall's names its rules.
    by_field: bool,
    lacks_parent: bool,
}

impl Planner<'_> {
    fn write(&self, verb: Verb, body: Fields) -> Write {
        let path = self.document.spec.path.clone();
        Write { verb, path, body }
    }

    fn predict(&self, mut fields: Fields, body: &Fields, delta: &mut Delta) {
        patch(&mut fields, body);
        delta.response = fields.into();
        delta.response_unknown = self.document.source.merge.unknown.clone();
    }
}

impl Lifecycle for Planner<'_> {
    type Resource = Fields;
    /// The fields that differ.
    type Draft = Fields;
    type Write = Write;

    fn observe(&self, live: Option<&Fields>) -> Delta {
        let Some(live) = live else {
            return Delta::default();
        };
        Delta {
            aliases: Vec::from_iter(live["id"].as_str().map(str::to_owned)),
            pinned_to: references(live).map(str::to_owned).collect(),
            ..Delta::of(live.clone().into())
        }
    }

    fn compare(&self, live: Option<&Fields>, delta: &mut Delta) -> Result<Fields> {
        let Document { spec, source, .. } = self.document;
        let before = live.map(writable);
        let mut after = before.clone().unwrap_or_default();
        let mut body = spec.definition.clone();
        body.retain(|key, value| after.get(key).unwrap_or(&Value::Null) != value);
        patch(&mut after, &body);
        delta.show(Sides {
            unknown_paths: source.merge.unknown.clone(),
            ..Sides::new(before.into(), after.into())
        });
        let fixed = (body.keys()).filter(|key| live.is_some() && IMMUTABLE.contains(&key.as_str()));
        let fixed = fixed.map(|key| (key.clone(), source.merge.unknown.under(key).is_empty()));
        delta.cannot_change(fixed.collect(), |fields| {
            Error::input(format!("{} cannot change in place", fields.join(", ")))
        });
        Ok(body)
    }

    fn create(&self, body: Fields, delta: &mut Delta) -> Result<Writes<Write>> {
        self.predict(Fields::new(), &body, delta);
        delta.will_learn(&["id"]);
        delta.lacks = (self.lacks_parent).then(|| Error::missing("no file defines its parent"));
        Ok(vec![(Intent::Create, self.write(Verb::Create, body))])
    }

    fn update(&self, live: &Fields, body: Fields, delta: &mut Delta) -> Result<Writes<Write>> {
        self.predict(live.clone(), &body, delta);
        let intent = match self.by_field {
            true => Intent::part("set", body.keys()),
            false => Intent::Update,
        };
        Ok(vec![(intent, self.write(Verb::Update, body))])
    }

    fn delete(&self, live: &Fields, delta: &mut Delta) -> Result<Writes<Write>> {
        delta.show(Sides::new(writable(live).into(), Value::Null));
        let write = self.write(Verb::Delete, Fields::new());
        Ok(vec![(Intent::Delete, write)])
    }

    fn undo(&self, live: Option<&Fields>, delta: &mut Delta) -> Result<Value> {
        let mut document = json!({"path": self.document.spec.path});
        if let Some(live) = live {
            let added = delta.after().as_object().into_iter().flat_map(Map::keys);
            let mut definition = Fields::from_iter(added.map(|key| (key.clone(), Value::Null)));
            definition.extend(writable(live));
            document["definition"] = definition.into();
        }
        Ok(document)
    }
}

static CATALOG: Catalog = Catalog {
    kinds: &[kind::<Thing<false>>(), kind::<Thing<true>>()],
    expanders: &[],
    assertion: None,
    clouds: &[],
    implied_kind: |_| Some("thing"),
    is_address_key: |_, key| matches!(key, "kind" | "path"),
    known_part: Node::clone,
    variables: &[],
    unique_id: |_, _| None,
    spellings: |address, _| vec![address.to_owned()],
    may_be_one: |_, _| false,
    store: |_, _| Err(Error::input("only a folder holds a record here")),
};

/// An engine with its cloud.
pub struct Fake(Arc<Engine>);

impl Fake {
    pub fn new(world: World) -> Self {
        let settings = Settings {
            sealed: true,
            ..Settings::default()
        };
        let context = Context::new(settings, Arc::new(|_| {}));
        let fake = Self(Engine::new(context, &CATALOG));
        fake.edit(|empty| *empty = world);
        fake
    }

    /// See [`World::of`].
    pub fn with(live: &str) -> Self {
        Self::new(World::of(live))
    }

    pub fn edit<T>(&self, edit: impl FnOnce(&mut World) -> T) -> T {
        edit(&mut locked(&self.0.clients.get::<Client>().0))
    }

    pub fn world(&self) -> World {
        self.edit(|world| world.clone())
    }

    /// Empties the log, and gives it as lines such as `Create /a`.
    pub fn take_log(&self) -> Vec<String> {
        let log = self.edit(|world| std::mem::take(&mut world.log));
        let line = |write: &Write| format!("{:?} {}", write.verb, write.path);
        log.iter().map(line).collect()
    }

    /// With `check`, the run is bound to its plan.
    pub async fn plan(&self, yaml: &str, check: bool) -> Result<Run> {
        let documents = parse_documents(yaml, "test.yaml")?;
        let variables = Variables::new(self.0.context.secrets.clone());
        let options = Options {
            check,
            ..Options::default()
        };
        let mut run = self.0.prepare(documents, variables, options).await?;
        run.plan().await;
        Ok(run)
    }

    pub async fn check(&self, yaml: &str) -> Report {
        let run = self.plan(yaml, true).await.unwrap();
        run.report(Responses::Masked)
    }

    pub async fn apply(&self, yaml: &str) -> Report {
        finish(self.plan(yaml, false).await.unwrap()).await
    }
}

pub async fn finish(mut run: Run) -> Report {
    run.apply().await;
    run.report(Responses::Masked)
}
