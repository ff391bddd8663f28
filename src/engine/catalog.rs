//! The list of kinds and clouds, with their types erased so that the engine can hold them side by side.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

use super::{
    Address, Addresses, Change, Cloud, Document, Done, Explanation, Exported, Files, Identity,
    Kind, Plan, Question, Source, Step,
};
use crate::context::{ByType, Task};
use crate::error::{Error, Result};
use crate::http::Http;
use crate::load::{Common, Node};

pub(super) type Anything = dyn Any + Send + Sync;
/// A variable's value, from a cloud's settings.
type Lookup = fn(&Clients) -> BoxFuture<'_, Result<String>>;

pub(crate) struct Catalog {
    pub kinds: &'static [&'static dyn AnyKind],
    pub expanders: &'static [Expander],
    pub clouds: &'static [&'static dyn AnyCloud],
    /// The kind of a document that leaves it out.
    pub implied_kind: fn(&Node) -> Option<&'static str>,
    /// Whether a key of this document helps to say which resource it is about.
    pub is_address_key: fn(&Node, &str) -> bool,
    /// Looked up only when an expression uses them.
    pub variables: &'static [(&'static str, Lookup)],
}

/// A kind that stands for documents of other kinds.
pub(crate) struct Expander {
    pub name: &'static str,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    /// What the documents that it expands into no longer show.
    pub warnings: fn(&Node) -> Vec<String>,
    /// Takes the document without the common keys, all documents of its kind, and whether it is `absent`.
    pub expand: fn(&Node, &[&Node], bool) -> Result<Vec<Node>>,
}

/// Each cloud's client, made on first use.
pub(crate) struct Clients {
    http: Arc<Http>,
    made: ByType,
}

impl Clients {
    pub fn new(http: Arc<Http>) -> Self {
        Self {
            http,
            made: ByType::default(),
        }
    }

    pub fn get<C: Cloud>(&self) -> Arc<C> {
        self.made.get_or_make(|| C::new(self.http.clone()))
    }
}

struct Erased<T>(PhantomData<T>);

pub(crate) const fn kind<K: Kind>() -> &'static dyn AnyKind {
    &Erased::<K>(PhantomData)
}

pub(crate) const fn cloud<C: Addresses>() -> &'static dyn AnyCloud {
    &Erased::<C>(PhantomData)
}

/// [`Kind`], for any kind.
#[async_trait]
pub(crate) trait AnyKind: Send + Sync {
    fn name(&self) -> &'static str;
    fn is_firewall(&self) -> bool;
    fn is_joint(&self) -> bool;
    fn has_actions(&self) -> bool;
    fn read_lag(&self) -> Duration;
    fn schema(&self, generator: &mut SchemaGenerator) -> Schema;
    async fn parse(&self, clients: &Clients, source: &Source) -> Result<(Arc<Anything>, Identity)>;
    async fn read_and_plan(
        &self,
        clients: &Clients,
        documents: &[&Document<Anything>],
        files: &Files,
        task: &Task,
    ) -> Result<Plan<Box<Anything>>>;
    async fn execute(&self, clients: &Clients, write: &Anything, task: &Task) -> Result<Done>;
    fn review(&self, documents: &[&Document<Anything>]) -> Result<Vec<Result<Vec<String>>>>;
    /// Reads the cloud first if `live` is given.
    async fn explain(
        &self,
        documents: &[&Document<Anything>],
        live: Option<(&Clients, &Files, &Task)>,
        question: &Question,
    ) -> Result<Vec<Explanation>>;
    async fn unmanaged(
        &self,
        clients: &Clients,
        documents: &[&Document<Anything>],
        files: &Files,
        task: &Task,
    ) -> Result<Vec<Change>>;
}

fn mixed_up() -> Error {
    Error::failed("internal error: a document reached the wrong kind")
}

fn typed<K: Kind>(documents: &[&Document<Anything>]) -> Result<Vec<Document<K::Spec>>> {
    let typed = |document: &&Document<Anything>| {
        Ok(Document {
            spec: document.spec.clone().downcast().map_err(|_| mixed_up())?,
            source: document.source.clone(),
            force_update: document.force_update,
            wants_response: document.wants_response,
            done: document.done.clone(),
            setbacks: document.setbacks.clone(),
        })
    };
    documents.iter().map(typed).collect()
}

#[async_trait]
impl<K: Kind> AnyKind for Erased<K> {
    fn name(&self) -> &'static str {
        K::NAME
    }

    fn is_firewall(&self) -> bool {
        K::FIREWALL
    }

    fn is_joint(&self) -> bool {
        K::JOINT
    }

    fn has_actions(&self) -> bool {
        K::ACTIONS
    }

    fn read_lag(&self) -> Duration {
        K::READ_LAG
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        <K::Keys as schemars::JsonSchema>::json_schema(generator)
    }

    async fn parse(&self, clients: &Clients, source: &Source) -> Result<(Arc<Anything>, Identity)> {
        let spec = K::parse(
            source.node.parse_beside(Common::KEYS)?,
            source,
            &clients.get(),
        )
        .await?;
        let identity = K::identity(&spec);
        Ok((Arc::new(spec), identity))
    }

    async fn read_and_plan(
        &self,
        clients: &Clients,
        documents: &[&Document<Anything>],
        files: &Files,
        task: &Task,
    ) -> Result<Plan<Box<Anything>>> {
        let documents = typed::<K>(documents)?;
        let live = K::read(&clients.get(), &documents, files, task).await?;
        let Plan { changes, lanes } = K::plan(&documents, &live, files);
        if changes.len() != documents.len()
            || lanes
                .iter()
                .flatten()
                .flatten()
                .any(|step| step.document >= changes.len())
        {
            return Err(mixed_up());
        }
        let erase = |Step {
                         document,
                         intent,
                         write,
                     }| Step {
            document,
            intent,
            write: Box::new(write) as Box<Anything>,
        };
        let lanes = lanes.into_iter().map(|lane| {
            lane.into_iter()
                .map(|batch| batch.into_iter().map(erase).collect())
                .collect()
        });
        Ok(Plan {
            changes,
            lanes: lanes.collect(),
        })
    }

    async fn execute(&self, clients: &Clients, write: &Anything, task: &Task) -> Result<Done> {
        K::execute(
            &clients.get(),
            write.downcast_ref().ok_or_else(mixed_up)?,
            task,
        )
        .await
    }

    fn review(&self, documents: &[&Document<Anything>]) -> Result<Vec<Result<Vec<String>>>> {
        Ok(K::review(&typed::<K>(documents)?))
    }

    async fn explain(
        &self,
        documents: &[&Document<Anything>],
        live: Option<(&Clients, &Files, &Task)>,
        question: &Question,
    ) -> Result<Vec<Explanation>> {
        let documents = typed::<K>(documents)?;
        let live = match live {
            Some((clients, files, task)) => {
                Some(K::read(&clients.get(), &documents, files, task).await?)
            }
            None => None,
        };
        K::explain(&documents, live.as_ref(), question)
    }

    async fn unmanaged(
        &self,
        clients: &Clients,
        documents: &[&Document<Anything>],
        files: &Files,
        task: &Task,
    ) -> Result<Vec<Change>> {
        K::unmanaged(&clients.get(), &typed::<K>(documents)?, files, task).await
    }
}

/// [`Addresses`], for any cloud.
#[async_trait]
pub(crate) trait AnyCloud: Send + Sync {
    fn recognises(&self, address: &str) -> bool;
    async fn account(&self, clients: &Clients, address: &Address) -> Result<String>;
    async fn get(&self, clients: &Clients, address: &Address, task: &Task) -> Result<Value>;
    async fn post(
        &self,
        clients: &Clients,
        address: &Address,
        body: Option<&Value>,
        task: &Task,
    ) -> Result<Value>;
    async fn export(
        &self,
        clients: &Clients,
        address: &Address,
        task: &Task,
    ) -> Result<Vec<Exported>>;
}

#[async_trait]
impl<C: Addresses> AnyCloud for Erased<C> {
    fn recognises(&self, address: &str) -> bool {
        C::recognises(address)
    }

    async fn account(&self, clients: &Clients, address: &Address) -> Result<String> {
        Addresses::account(&*clients.get::<C>(), address).await
    }

    async fn get(&self, clients: &Clients, address: &Address, task: &Task) -> Result<Value> {
        Addresses::get(&*clients.get::<C>(), address, task).await
    }

    async fn post(
        &self,
        clients: &Clients,
        address: &Address,
        body: Option<&Value>,
        task: &Task,
    ) -> Result<Value> {
        Addresses::post(&*clients.get::<C>(), address, body, task).await
    }

    async fn export(
        &self,
        clients: &Clients,
        address: &Address,
        task: &Task,
    ) -> Result<Vec<Exported>> {
        Addresses::export(&*clients.get::<C>(), address, task).await
    }
}
