//! Decides the calls for one route table. Whatever adds comes before whatever removes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::Value;

use super::Spec;
use super::live::{Association, Named, Network, Table};
use super::route::{Destination, LOCAL, Origin, Route, Target, with_target};
use crate::aws::api::{Api, Query};
use crate::aws::tagging;
use crate::engine::{self, Delta, Document, Intent, Lifecycle, Sides, decide};
use crate::error::{Error, Result};
use crate::load::{Located, State};
use crate::report::Action;

/// For how many reads a run keeps the table that it made, while another run may yet delete its table of that name.
const READS_BEFORE_GIVING_WAY: usize = 7;

type Writes = engine::Writes<Query>;

pub(super) struct Planner<'a> {
    document: &'a Document<Spec>,
    spec: &'a Spec,
    network: &'a Network,
    /// The VPC's other documents that write.
    others: Vec<&'a Document<Spec>>,
}

impl<'a> Planner<'a> {
    pub fn new(
        document: &'a Document<Spec>,
        all: &'a [Document<Spec>],
        network: &'a Network,
    ) -> Self {
        let others = all.iter().filter(|other| {
            other.spec.name != document.spec.name && other.state() == State::Present
        });
        Self {
            document,
            spec: &document.spec,
            network,
            others: others.collect(),
        }
    }

    pub fn plan(&self) -> Result<(Delta, Writes)> {
        let is_named = |table: &&Table| table.name() == Some(&self.spec.name);
        let named: Vec<_> = self.network.tables.iter().filter(is_named).collect();
        let is_own = |table: &&&Table| {
            let mut history = self.document.history.iter();
            history.any(|(intent, id)| *intent == Intent::Create && *id == *table.id)
        };
        let has_given_way = self.document.has_sent(&give_way());
        match (named.as_slice(), named.iter().find(is_own)) {
            ([], _) if has_given_way => {
                let message = "another run made a route table of this name at the same time, and now neither is left";
                Err(Error::failed(message).hint("apply again, once the other run has ended"))
            }
            ([] | [_], _) => decide(self.document, named.first().copied(), self),
            (_, Some(own)) => self.settle_duplicate(own, &named),
            (_, None) => Err(self.ambiguous(&named)),
        }
    }

    /// This run made `own` because its read had missed another table of the name, perhaps a concurrent run's. All
    /// runs rank the tables alike, so only the one that ranks first is kept.
    fn settle_duplicate(&self, own: &Table, named: &[&Table]) -> Result<(Delta, Writes)> {
        let rank = |table: &Table| {
            (
                table.associations.len(),
                table.routes.len(),
                Reverse(table.id.clone()),
            )
        };
        let ranks_first = named.iter().all(|other| rank(other) <= rank(own));
        let mut delta = self.observe(Some(own));
        delta.action = Action::Update;
        if ranks_first && self.document.rereads < READS_BEFORE_GIVING_WAY {
            delta.not_visible_yet = true;
            return Ok((delta, Vec::new()));
        }
        match own.associations.is_empty() {
            true => Ok((delta, vec![(give_way(), call("DeleteRouteTable", own))])),
            false => Err(self.ambiguous(named)),
        }
    }

    fn ambiguous(&self, named: &[&Table]) -> Error {
        let ids: Vec<_> = named.iter().map(|table| table.id.as_str()).collect();
        let message = format!(
            "{} route tables are named `{}`: {}",
            ids.len(),
            self.spec.name,
            ids.join(", ")
        );
        let error = self.document.source.node.error("name", message);
        error.hint("rename or delete all but one")
    }

    /// The table as EC2 would create it.
    fn blank(&self) -> Result<Table> {
        let at_key = |error: &Error| {
            error
                .clone()
                .at(self.document.source.node.place_of(["vpc_id"]))
        };
        // Every table of a VPC starts with the same local routes.
        let routes = self
            .network
            .tables
            .iter()
            .take(1)
            .flat_map(|table| &table.routes);
        let local = routes
            .filter(|route| route.origin == Origin::Local)
            .map(|route| Route {
                targets: vec![LOCAL.into()],
                ..route.clone()
            });
        Ok(Table {
            vpc: self.network.vpc.as_ref().map_err(at_key)?.clone(),
            routes: local.collect(),
            ..Table::default()
        })
    }

    fn routes(&self, table: &Table, draft: &mut Draft) -> Result<()> {
        let Some(written) = &self.spec.routes else {
            return Ok(());
        };
        Error::all(written.iter().filter_map(|(destination, target)| {
            self.route(table, destination, target, draft).err()
        }))?;
        let is_purged = |route: &Route| {
            self.spec.purge_routes
                && route.origin == Origin::User
                && !written.contains_key(&route.destination)
        };
        for route in table.routes.iter().filter(|route| is_purged(route)) {
            let query =
                call("DeleteRoute", table).with(route.destination.parameter(), &route.spelling);
            draft.removing.push((
                Intent::part("remove the route to", [&route.spelling]),
                query,
            ));
        }
        draft.table.routes.retain(|route| !is_purged(route));
        Ok(())
    }

    fn route(
        &self,
        table: &Table,
        destination: &Destination,
        written: &Located<Target>,
        draft: &mut Draft,
    ) -> Result<()> {
        let target = self.resolve(written)?;
        let is_there =
            |route: &Route| route.destination == *destination && route.origin != Origin::Learned;
        let live = table.routes.iter().find(|route| is_there(route));
        let (action, spelling) = match live {
            Some(route) if route.targets.contains(&target) => return Ok(()),
            Some(route) if route.origin == Origin::Service => {
                return Err(written
                    .error(format!(
                        "the route to {destination} belongs to {}",
                        route.target()
                    ))
                    .hint("change it at the endpoint, and leave it out here"));
            }
            _ if target == LOCAL && live.is_none_or(|route| route.origin != Origin::Local) => {
                return Err(written.error(format!(
                    "{destination} is not a range of the VPC, so its target cannot be `local`"
                )));
            }
            Some(route) => ("ReplaceRoute", route.spelling.clone()),
            None => ("CreateRoute", destination.to_string()),
        };
        let query = with_target(
            call(action, table).with(destination.parameter(), &spelling),
            &target,
        );
        draft.adding.push((
            Intent::part("route", [format!("{destination} to {target}")]),
            query,
        ));
        draft.table.routes.retain(|route| !is_there(route));
        draft.table.routes.push(Route {
            destination: destination.clone(),
            spelling,
            targets: vec![target],
            origin: live.map_or(Origin::User, |route| route.origin),
            blackhole: false,
        });
        Ok(())
    }

    fn resolve(&self, target: &Located<Target>) -> Result<String> {
        let resolved = match &target.value {
            Target::Exact(id) => Ok(id.clone()),
            Target::InternetGateway => self.network.gateway.clone().ok_or_else(|| Error::missing("the VPC has no internet gateway").hint("attach one")),
            Target::InstanceNamed(name) => pick("instance", name, &self.network.instances).map_err(|error| {
                error.hint("a target is `internet_gateway`, an id such as nat-… or tgw-…, or one instance's Name").suggest(name, ["internet_gateway"])
            }),
        };
        resolved.map_err(|error| error.at(&target.place))
    }

    fn subnets(&self, table: &Table, draft: &mut Draft) -> Result<()> {
        let Some(written) = &self.spec.subnets else {
            return Ok(());
        };
        let resolve = |subnet: &Located<String>| {
            let id = pick("subnet", subnet, &self.network.subnets).map_err(|error| {
                error
                    .at(&subnet.place)
                    .hint("name one subnet of this VPC by its id, its Name or its range")
            })?;
            match self
                .claimant(&id)
                .filter(|_| self.document.state() == State::Present)
            {
                Some(other) => Err(subnet
                    .error(format!(
                        "{id} is also listed by the route table `{}`",
                        other.spec.name
                    ))
                    .hint("a subnet has one route table")),
                None => Ok(id),
            }
        };
        let wanted: BTreeSet<_> = Error::gather(written.iter().map(resolve))?
            .into_iter()
            .collect();
        for subnet in wanted
            .iter()
            .filter(|subnet| table.subnets().all(|link| link.user != **subnet))
        {
            let elsewhere = self.network.tables.iter().find_map(|other| {
                Some((other, other.subnets().find(|link| link.user == *subnet)?))
            });
            let query = match elsewhere {
                // In one call, so that the subnet never falls back to the main table.
                Some((other, link)) => {
                    draft.notes.push(format!(
                        "{subnet} leaves {}",
                        other.name().unwrap_or(&other.id)
                    ));
                    call("ReplaceRouteTableAssociation", table).with("AssociationId", &link.id)
                }
                None => call("AssociateRouteTable", table).with("SubnetId", subnet),
            };
            draft
                .adding
                .push((Intent::part("associate", [subnet]), query));
            draft.table.associations.push(Association {
                id: String::new(),
                user: subnet.clone(),
            });
        }
        for link in table.subnets().filter(|link| !wanted.contains(&link.user)) {
            if self.claimant(&link.user).is_none() {
                draft.removing.push(disassociate(link));
            }
            draft.table.associations.retain(|kept| kept.id != link.id);
        }
        Ok(())
    }

    /// The other document that lists this subnet.
    fn claimant(&self, id: &str) -> Option<&'a Document<Spec>> {
        let is_it = |subnet: &Located<String>| {
            pick("subnet", subnet, &self.network.subnets).is_ok_and(|found| found == id)
        };
        self.others
            .iter()
            .copied()
            .find(|other| other.spec.subnets.iter().flatten().any(is_it))
    }
}

impl Lifecycle for Planner<'_> {
    type Resource = Table;
    type Draft = Draft;
    type Write = Query;

    fn observe(&self, live: Option<&Table>) -> Delta {
        Delta {
            aliases: live.iter().map(|table| table.id.clone()).collect(),
            pinned_to: live.iter().map(|table| table.vpc.clone()).collect(),
            warnings: self.spec.warnings.clone(),
            ..Delta::of(live.map(Table::response).unwrap_or_default())
        }
    }

    fn describes(&self) -> bool {
        self.document.source.has_any(&["routes", "subnets", "tags"])
    }

    fn compare(&self, live: Option<&Table>, delta: &mut Delta) -> Result<Draft> {
        let table = live.cloned().map_or_else(|| self.blank(), Ok)?;
        let mut draft = Draft {
            table: table.clone(),
            ..Draft::default()
        };
        let planned = [
            self.routes(&table, &mut draft),
            self.subnets(&table, &mut draft),
        ];
        Error::all(planned.into_iter().filter_map(Result::err))?;
        draft.table.tags = self.spec.tags.onto(&table.tags);
        delta.show(Sides::new(
            live.map(Table::view).unwrap_or_default(),
            draft.table.view(),
        ));
        let dead = draft.table.routes.iter().filter(|route| route.blackhole);
        delta.warnings.extend(dead.map(|route| {
            format!(
                "the route to {} drops its traffic: {} is gone or stopped",
                route.destination,
                route.target()
            )
        }));
        delta.notes.append(&mut draft.notes);
        Ok(draft)
    }

    /// The routes need the table's id, so they follow in the next round.
    fn create(&self, Draft { table, .. }: Draft, delta: &mut Delta) -> Result<Writes> {
        delta.response = table.response();
        delta.will_learn(&["id"]);
        // The Name goes in this call, since a table without it could not be found again.
        let query = Api::EC2.query("CreateRouteTable").with("VpcId", &table.vpc);
        Ok(vec![(
            Intent::Create,
            tagging::at_creation(query, "route-table", &table.tags),
        )])
    }

    fn update(&self, live: &Table, draft: Draft, delta: &mut Delta) -> Result<Writes> {
        delta.response = draft.table.response();
        let tags = tagging::ec2_writes(&live.id, &live.tags, &draft.table.tags);
        Ok([draft.adding, draft.removing, tags].concat())
    }

    fn delete(&self, table: &Table, delta: &mut Delta) -> Result<Writes> {
        if table.main {
            let message = format!(
                "{} is the main route table of {}, which cannot be deleted",
                table.id, table.vpc
            );
            let error = self.document.source.node.error("name", message);
            return Err(error.hint("make another table the main one first"));
        }
        delta.show(Sides::new(table.view(), Value::Null));
        let unclaimed = table
            .associations
            .iter()
            .filter(|link| self.claimant(&link.user).is_none());
        let mut writes: Writes = unclaimed.map(disassociate).collect();
        // A subnet that another document takes over moves in one step, and the delete waits a round for that.
        if writes.len() == table.associations.len() {
            writes.push((Intent::Delete, call("DeleteRouteTable", table)));
        }
        Ok(writes)
    }
}

/// A table as it will be, and the calls that make it so.
#[derive(Default)]
pub(super) struct Draft {
    table: Table,
    adding: Writes,
    removing: Writes,
    notes: Vec<String>,
}

fn call(action: &str, table: &Table) -> Query {
    Api::EC2.query(action).with("RouteTableId", &table.id)
}

fn give_way() -> Intent {
    Intent::only("delete the duplicate that this run made")
}

fn disassociate(link: &Association) -> (Intent, Query) {
    (
        Intent::part("disassociate", [&link.user]),
        Api::EC2
            .query("DisassociateRouteTable")
            .with("AssociationId", &link.id),
    )
}

fn pick(noun: &str, written: &str, candidates: &[Named]) -> Result<String> {
    let is_it = |candidate: &&Named| {
        candidate.id.eq_ignore_ascii_case(written.trim())
            || candidate.names.iter().any(|name| name == written.trim())
    };
    let ids: Vec<_> = candidates
        .iter()
        .filter(is_it)
        .map(|found| found.id.as_str())
        .collect();
    match *ids {
        [] => Err(Error::missing(format!("the VPC has no {noun} `{written}`"))),
        [only] => Ok(only.to_owned()),
        _ => Err(Error::input(format!(
            "{} {noun}s are called `{written}`: {}",
            ids.len(),
            ids.join(", ")
        ))),
    }
}
