//! What a cloud provides beside its kinds: a client, and the commands that take an address.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::context::Task;
use crate::error::{Error, Result};
use crate::http::Http;

/// A cloud's client, made once a run and only when a document or an address needs it.
pub(crate) trait Cloud: Send + Sync + 'static {
    /// Does no I/O. Settings and secrets are at `http.context`.
    fn new(http: Arc<Http>) -> Self
    where
        Self: Sized;
}

/// An ADDRESS on the command line.
#[derive(Debug, Clone)]
pub(crate) struct Address {
    pub text: String,
    /// `--api-version`
    pub api_version: Option<String>,
}

/// A live resource as a document that `check` finds unchanged.
#[derive(Debug, Clone)]
pub(crate) struct Exported {
    /// Its file under `--out`, without the extension. Unsafe characters and clashes are dealt with later.
    pub name: String,
    /// With `kind` first, and without secrets. Text that looks like a template is protected later.
    pub document: Value,
    /// What other resources know it by: each a field of its response, with that field's value.
    pub ids: Vec<(String, String)>,
}

impl Exported {
    pub fn new(name: String, document: Value) -> Self {
        Self {
            name,
            document,
            ids: Vec::new(),
        }
    }

    /// Takes as its ids those of these fields that `response` has as text.
    pub fn known_by(mut self, fields: &[&str], response: &Value) -> Self {
        let id = |field: &&str| Some((field.to_string(), response[field].as_str()?.to_owned()));
        self.ids.extend(fields.iter().filter_map(id));
        self
    }
}

/// For `delete`, whose address must never stand for more than the user has named.
pub(crate) fn not_one_resource(address: &Address) -> Error {
    Error::input(format!(
        "`{}` is not the address of one resource",
        address.text
    ))
    .hint("name each one, or `export` them to a file and delete that with -f")
}

#[async_trait]
pub(crate) trait Addresses: Cloud {
    /// Whether the text has the form of this cloud's addresses. Azure is asked first, then AWS, then Google.
    fn recognises(address: &str) -> bool
    where
        Self: Sized;

    /// The subscription, project or region that the address leads to, worded like an identity's `account`.
    async fn account(&self, address: &Address) -> Result<String>;

    /// The accounts that the documents so far lead to without naming them, because the credentials decide. Each is
    /// in words, under the name of its credentials.
    async fn unnamed_accounts(&self) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    /// One resource, or every page of a list. A missing one is an error.
    async fn get(&self, address: &Address, task: &Task) -> Result<Value>;

    /// Sends an action once, waits for it, and gives its answer.
    async fn post(&self, address: &Address, body: Option<&Value>, task: &Task) -> Result<Value>;

    /// The keys that name the one resource at this address.
    async fn document(&self, address: &Address, task: &Task) -> Result<Value>;

    /// The addresses of the everyday collections, if this one stands for a whole project or region.
    fn collections(&self, _address: &Address) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// One resource, or all of a collection.
    async fn export(&self, address: &Address, task: &Task) -> Result<Vec<Exported>>;
}
