//! What a cloud's handlers work on: the records, the operations and the passing of time.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::conditions::{Cloud, Conditions};
use super::lag::Lag;
use super::operations::{Operation, OperationError, Operations};
use super::stamps::unix_ms;
use super::store::Store;
use super::wire::{Call, Outcome, Refusal, Request};

pub struct World {
    pub store: Store,
    pub operations: Operations,
    pub conditions: Conditions,
    /// The present request meets none of the conditions.
    pub direct: bool,
    /// What becomes of the operation that the present request starts. Starting one uses it up.
    pub fate: Option<Fate>,
    lag: BTreeMap<Cloud, Lag>,
}

pub enum Fate {
    Fails(OperationError),
    NeverEnds,
}

/// Part of a list, and the token for the rest.
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

impl World {
    pub fn open(dir: &Path, conditions: Conditions) -> io::Result<Self> {
        let mut store = Store::open(dir)?;
        for cloud in Cloud::ALL {
            cloud.provider().seed(&mut store, None);
        }
        store.commit()?;
        let mut operations = Operations::default();
        store
            .under("operations")
            .filter_map(|(_, saved)| Operation::deserialize(saved).ok())
            .for_each(|operation| operations.add(operation));
        let mut world = Self {
            store,
            operations,
            conditions: Conditions::default(),
            direct: false,
            fate: None,
            lag: BTreeMap::new(),
        };
        world.reset(conditions)?;
        Ok(world)
    }

    /// Ends every operation and all lag, and goes on under new conditions.
    pub fn reset(&mut self, conditions: Conditions) -> io::Result<()> {
        self.end_operations(u64::MAX)?;
        self.lag.clear();
        self.conditions = conditions;
        Ok(())
    }

    pub fn end_operations(&mut self, by_ms: u64) -> io::Result<()> {
        while let Some(operation) = self.operations.end_next(by_ms) {
            operation
                .cloud
                .provider()
                .finish(&mut self.store, &operation);
            self.store.remove(&operation.key());
            self.commit(operation.cloud, !operation.direct)?;
        }
        Ok(())
    }

    pub fn commit(&mut self, cloud: Cloud, may_lag: bool) -> io::Result<()> {
        let replaced = self.store.commit()?;
        let lag = self.lag.entry(cloud).or_default();
        match may_lag {
            _ if replaced.is_empty() => {}
            true => lag.record(replaced, &self.conditions),
            false => lag.reveal(&replaced),
        }
        Ok(())
    }

    /// Handles one request as one transaction. A `stale` read misses the last second's writes.
    pub fn serve(&mut self, request: &Request, call: &Call, stale: bool) -> Outcome {
        let cloud = request.cloud();
        let provider = request.provider();
        // All three object stores are strongly consistent.
        let may_lag = !self.direct && request.object.is_none();
        let unsaved = |error| {
            let message = format!("The sandbox cannot write its folder: {error}");
            Refusal::new(507, "SandboxFolderError", message)
        };
        self.end_operations(unix_ms()).map_err(unsaved)?;
        provider.seed(&mut self.store, Some(request));
        self.commit(cloud, false).map_err(unsaved)?;
        if may_lag && !(call.write || call.poll) {
            let lag = self.lag.entry(cloud).or_default();
            let present = self.store.swap(lag.read(&self.conditions, stale));
            let outcome = provider.handle(self, request);
            self.store.roll_back();
            self.store.swap(present);
            return outcome;
        }
        let outcome = provider.handle(self, request);
        if outcome.is_err() {
            self.store.roll_back();
        }
        self.commit(cloud, may_lag).map_err(unsaved)?;
        outcome
    }

    /// Starts an operation. Call it last, since a later refusal would not stop it.
    pub fn start(&mut self, mut operation: Operation) -> Operation {
        operation.direct = self.direct;
        operation.ends_ms = match self.direct {
            true => 0,
            false => unix_ms().saturating_add(self.conditions.operation_ms),
        };
        match self.fate.take() {
            Some(Fate::Fails(error)) => operation.error = Some(error),
            Some(Fate::NeverEnds) => operation.ends_ms = u64::MAX,
            None => {}
        }
        self.store.put(&operation.key(), json!(operation));
        self.operations.add(operation.clone());
        operation
    }

    /// Whether the operation about to start will fail.
    pub fn doomed(&self) -> bool {
        matches!(self.fate, Some(Fate::Fails(_)))
    }

    /// The operation that stands in the way of a write to this record.
    pub fn busy(&self, key: &str) -> Option<&Operation> {
        self.operations.running_on(key).filter(|_| !self.direct)
    }

    /// Whether a record is so new that even a write does not find it.
    pub fn too_new(&mut self, cloud: Cloud, key: &str) -> bool {
        let lag = self.lag.entry(cloud).or_default();
        !self.direct && lag.misses(key, &self.conditions)
    }

    /// The page after `token` of items that come in the order of their keys.
    pub fn page<K: AsRef<str>, T>(
        &self,
        items: impl Iterator<Item = (K, T)>,
        token: Option<&str>,
        size: usize,
    ) -> Page<T> {
        use base64::prelude::{BASE64_URL_SAFE_NO_PAD as TOKENS, Engine};
        let imposed = self.conditions.page_size.filter(|_| !self.direct);
        let size = size.min(imposed.unwrap_or(usize::MAX)).max(1);
        let after = TOKENS.decode(token.unwrap_or_default()).unwrap_or_default();
        let mut rest = items.skip_while(|(key, _)| key.as_ref().as_bytes() <= after.as_slice());
        let (keys, items): (Vec<K>, Vec<T>) = rest.by_ref().take(size).unzip();
        let last = rest.next().and(keys.last());
        Page {
            items,
            next: last.map(|key| TOKENS.encode(key.as_ref())),
        }
    }

    /// Every firewall, but those on their way out.
    pub fn firewalls(&self) -> Value {
        let [azure, gcp, aws] = Cloud::ALL.map(|cloud| cloud.provider().firewalls(self));
        json!({"aws": aws, "azure": azure, "gcp": gcp})
    }
}
