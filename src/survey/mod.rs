//! Reads the clouds for `reach`, `exposure` and `kind: expect`, and builds the estate as it is or as a plan leaves it.

pub(crate) mod expect;
mod scope;

use std::collections::BTreeSet;

pub(crate) use scope::Scope;

use crate::engine::{Engine, Prospect};
use crate::error::Result;
use crate::firewall::Addresses;
use crate::reach::Estate;
use crate::{aws, azure, gcp};

pub(crate) struct Survey {
    scopes: BTreeSet<Scope>,
    aws: aws::reach::Inventory,
    azure: azure::reach::Inventory,
    gcp: gcp::reach::Inventory,
}

/// The regions, subscriptions and projects that the documents use.
pub(crate) fn scopes_of(plan: &[Prospect]) -> BTreeSet<Scope> {
    let accounts = BTreeSet::from_iter(plan.iter().map(|it| it.account.as_str()));
    accounts.into_iter().filter_map(Scope::of_account).collect()
}

impl Survey {
    /// Balancers that lie outside `destinations` need not be followed.
    pub async fn read(
        engine: &Engine,
        scopes: BTreeSet<Scope>,
        plan: &[Prospect],
        destinations: &Addresses,
    ) -> Result<Self> {
        let (mut regions, mut subscriptions, mut projects) = (Vec::new(), Vec::new(), Vec::new());
        for scope in &scopes {
            engine.announce(&scope.to_string());
            match scope.clone() {
                Scope::Aws(profile, region) => regions.push((profile, region)),
                Scope::Azure(subscription) => subscriptions.push(subscription),
                Scope::Gcp(project) => projects.push(project),
            }
        }
        let clients = &engine.clients;
        let (of_aws, of_azure, of_gcp) = (clients.get(), clients.get(), clients.get());
        let (aws, azure, gcp) = tokio::try_join!(
            aws::reach::Inventory::read(&of_aws, &regions, plan, destinations),
            azure::reach::Inventory::read(&of_azure, &subscriptions),
            gcp::reach::Inventory::read(&of_gcp, &projects),
        )?;
        Ok(Self {
            scopes,
            aws,
            azure,
            gcp,
        })
    }

    /// With an empty plan, the estate as it is.
    pub fn estate(&self, plan: &[Prospect]) -> Estate {
        let mut estate = Estate::default();
        self.aws.add_to(&mut estate, plan);
        self.azure.add_to(&mut estate, plan);
        self.gcp.add_to(&mut estate, plan);
        estate.join_fronts();
        for change in plan
            .iter()
            .filter(|it| it.changes && self.may_be_misled_by(it))
        {
            let place = String::from_iter(
                change
                    .place()
                    .map(|it| format!(" ({}:{})", it.file, it.line)),
            );
            let why = match change.is_sure {
                true => "is not modelled",
                false => "cannot be worked out before it is applied",
            };
            let address = &change.address;
            estate.doubts.push(format!(
                "what the change of {address}{place} does to traffic {why}"
            ));
        }
        estate
    }

    fn may_be_misled_by(&self, change: &Prospect) -> bool {
        let is_modelled = match change.kind.split_once('.') {
            Some(("aws", _)) => aws::reach::is_modelled(change),
            Some(("azure", _)) => azure::reach::is_modelled(change),
            Some(("gcp", _)) => gcp::reach::is_modelled(change),
            // A policy that has not been expanded may be for any cloud.
            _ => return true,
        };
        let home = Scope::of_account(&change.account).filter(|_| change.is_sure);
        let sees = |scope: &Scope| match &home {
            Some(home) => scope.may_see(home),
            None => change.kind.starts_with(scope.prefix()),
        };
        !is_modelled && self.scopes.iter().any(sees)
    }
}
