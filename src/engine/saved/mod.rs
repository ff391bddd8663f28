//! A plan as a file: what `check --out` saves and `apply --plan` is held to. `docs/plans.md` has the format.

mod gate;
mod seal;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::item::{Item, Status, Unit, items_of};
use super::outcome::Outcome;
use super::plan::Change;
use super::{Identity, Run};
use crate::error::{Error, Place, Result};
use crate::load;
use seal::Digester;

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedPlan {
    format: u64,
    salt: Uuid,
    /// The subscriptions, projects, regions and accounts that the documents lead to.
    accounts: BTreeSet<String>,
    changes: Vec<SavedChange>,
    /// The addresses of the resources that need no change.
    unchanged: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedChange {
    address: String,
    /// The digest of its document, with the variables filled in.
    document: String,
    /// With a mask in place of each secret.
    #[serde(flatten)]
    change: Change,
    /// The digest of each secret, by its JSON pointer.
    secrets: BTreeMap<String, String>,
}

impl SavedPlan {
    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
        }
        let (text, file) = (
            load::read_text(path, MAX_BYTES)?,
            path.display().to_string(),
        );
        let damaged = |error: serde_json::Error| {
            let what = match error.is_eof() {
                true => "is cut short",
                false => "is damaged, or is not a saved plan",
            };
            let place = Place {
                line: error.line().try_into().unwrap_or_default(),
                column: error.column().try_into().unwrap_or_default(),
                ..Place::whole(&file)
            };
            (Error::input(format!("the file {what}")).at(&place))
                .hint("make a plan with `cloudbare check --out FILE`")
        };
        match serde_json::from_str(&text).map_err(damaged)? {
            Head { format: FORMAT } => serde_json::from_str(&text).map_err(damaged),
            Head { format } => {
                let message = format!(
                    "the plan has format {format}, and this cloudbare reads format {FORMAT}"
                );
                Err((Error::input(message).at(&Place::whole(&file)))
                    .hint("apply it with the version that made it, or plan again"))
            }
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self).map_err(std::io::Error::from);
        text.and_then(|text| std::fs::write(path, text + "\n"))
            .map_err(|error| {
                Error::failed(format!("the plan cannot be saved: {error}"))
                    .at(&Place::whole(&path.display().to_string()))
            })
    }
}

impl Run {
    /// Follows [`Run::plan`]. It holds no secret, even where the run shows them.
    pub async fn to_saved(&self) -> Result<SavedPlan> {
        if !self.refusals.is_empty() || self.outcomes().any(Outcome::fails_run) {
            return Err(Error::input("a plan that has failed cannot be saved"));
        }
        let (salt, secrets) = (Uuid::new_v4(), self.engine.context.secrets.concealing());
        let mut digester = Digester::new(salt);
        let (mut changes, mut unchanged) = (Vec::new(), BTreeSet::new());
        for (document, outcomes) in self.documents().iter().zip(&self.outcomes) {
            for outcome in outcomes {
                let address = secrets.mask_text(&outcome.address);
                let Some(change) = outcome.reviewable() else {
                    unchanged.extend(
                        outcome
                            .item
                            .iter()
                            .map(|item| secrets.mask_text(&item.identity.address)),
                    );
                    continue;
                };
                let (change, hidden) = seal::seal(&change, &secrets);
                let digests = (hidden.into_iter())
                    .map(|(pointer, value)| Ok((pointer, digester.slow(&value)?)));
                let digests = digests.collect::<Result<_>>()?;
                changes.push(SavedChange {
                    address,
                    document: match secrets.is_in(document) {
                        true => digester.slow(document)?,
                        false => digester.fast(document),
                    },
                    change,
                    secrets: digests,
                });
            }
        }
        Ok(SavedPlan {
            format: FORMAT,
            salt,
            accounts: self.accounts().await?,
            changes,
            unchanged,
        })
    }

    /// What each unit is made from, and then each that `--only` leaves out. None of it depends on the cloud, or on
    /// the names and order of the files.
    fn documents(&self) -> Vec<Value> {
        let mut seen = HashMap::new();
        let document = |unit: &Unit| {
            let template = &self.templates.all[unit.template];
            let variables = || self.templates.variables(unit.template);
            let waiting =
                (!template.reads.is_empty()).then(|| variables().fill_known(&template.node));
            let items = unit.items.iter().flat_map(|item| {
                let nodes = std::iter::once(&item.source.node).chain(&item.set_aside);
                nodes
                    .filter(|_| item.status != Status::Skipped)
                    .map(load::Node::to_json)
            });
            let mut parts = Vec::from_iter(items.chain(waiting));
            parts.iter_mut().for_each(Value::sort_all_objects);
            // An action that is written twice is sent twice.
            let count: &mut usize = seen.entry(parts.clone()).or_default();
            *count += 1;
            parts.push((*count).into());
            parts.into()
        };
        self.units
            .iter()
            .chain(&self.left_out)
            .map(document)
            .collect()
    }

    async fn accounts(&self) -> Result<BTreeSet<String>> {
        let context = &self.engine.context;
        let items = items_of(&self.units).chain(items_of(&self.left_out));
        let located = items.filter(|item| item.is_located && item.is_active());
        let mut accounts = BTreeSet::from_iter(located.map(|item| item.identity.account.clone()));
        for cloud in self.engine.catalog.clouds {
            accounts.extend(
                (cloud.client)(&self.engine.clients)
                    .unnamed_accounts()
                    .await?,
            );
        }
        accounts.remove("");
        accounts.extend(context.settings.sealed.then(|| "the sandbox".to_owned()));
        let secrets = context.secrets.concealing();
        Ok(accounts.iter().map(|it| secrets.mask_text(it)).collect())
    }
}

impl Outcome {
    /// The change that a review must have seen, if there is one.
    fn reviewable(&self) -> Option<Change> {
        let item = self
            .item
            .as_ref()
            .filter(|it| self.has_work() && !it.identity.only_fetches)?;
        Some(item.named(Change::clone(self.changes.first()?)))
    }
}

impl Item {
    /// The change with an id that can be stored. An identity's own may be made of a secret, respelled past masking.
    fn named(&self, mut change: Change) -> Change {
        let Identity {
            account, address, ..
        } = &self.identity;
        change.id = change.id.map(|_| format!("{address} in {account}"));
        change
    }
}
