//! Decides the calls for one route table. Whatever adds comes before whatever removes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Spec;
use super::live::{Association, Named, Network, Table};
use super::route::{Destination, LOCAL, Origin, Route, Target, with_target};
use crate::aws::api::{Api, Query};
use crate::aws::{tagging, typed};
use crate::engine::{Change, Document};
use crate::error::{Error, Result};
use crate::load::{Located, State};

pub(super) const CREATE: &str = "create";

type Writes = Vec<(String, Query)>;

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

    pub fn plan(&self) -> Result<(Change, Writes)> {
        let source = &self.document.source;
        let (table, surplus) = self.find()?;
        let (mut change, mut writes) = match (table, self.document.state()) {
            (Some(table), State::Absent) => self.delete(table)?,
            (Some(table), _) => self.update(table)?,
            (None, state)
                if state == State::Absent
                    || typed::only_reads(source, &["routes", "subnets", "tags"]) =>
            {
                (
                    typed::change(Value::Null, Value::Null, Value::Null),
                    Vec::new(),
                )
            }
            (None, _) => self.create()?,
        };
        if let Some(surplus) = surplus {
            writes.insert(
                0,
                (
                    format!(
                        "delete {}, which an earlier run had already made",
                        surplus.id
                    ),
                    call("DeleteRouteTable", surplus),
                ),
            );
        }
        change.warnings.extend(self.spec.warnings.iter().cloned());
        Ok((change, writes))
    }

    /// The table, and one that this run made only because a lagging read had missed the first.
    fn find(&self) -> Result<(Option<&'a Table>, Option<&'a Table>)> {
        let named: Vec<_> = self
            .network
            .tables
            .iter()
            .filter(|table| table.name() == Some(&self.spec.name))
            .collect();
        let is_new = |table: &Table| {
            self.document
                .done
                .iter()
                .any(|(intent, id)| intent == CREATE && *id == *table.id)
                && table.associations.is_empty()
        };
        match *named {
            [] => Ok((None, None)),
            [only] => Ok((Some(only), None)),
            [old, new] | [new, old] if is_new(new) => Ok((Some(old), Some(new))),
            _ => {
                let ids: Vec<_> = named.iter().map(|table| table.id.as_str()).collect();
                let message = format!(
                    "{} route tables are named `{}`: {}",
                    ids.len(),
                    self.spec.name,
                    ids.join(", ")
                );
                Err(self
                    .document
                    .source
                    .node
                    .error("name", message)
                    .hint("rename or delete all but one"))
            }
        }
    }

    /// Only creates it: the routes need its id, and follow in the next round.
    fn create(&self) -> Result<(Change, Writes)> {
        let vpc = self.network.vpc.as_ref().map_err(|error| {
            error
                .clone()
                .at(self.document.source.node.place_of(["vpc_id"]))
        })?;
        // Every table of a VPC starts with the same local routes.
        let local = self
            .network
            .tables
            .iter()
            .take(1)
            .flat_map(|table| &table.routes)
            .filter(|route| route.origin == Origin::Local);
        let routes = local
            .map(|route| Route {
                targets: vec![LOCAL.into()],
                ..route.clone()
            })
            .collect();
        let (mut change, _) = self.update(&Table {
            vpc: vpc.clone(),
            routes,
            ..Table::default()
        })?;
        let after = change
            .diffs
            .pop()
            .map(|diff| diff.after)
            .unwrap_or_default();
        // The Name goes in this call, since a table without it could not be found again.
        let query = tagging::at_creation(
            Api::EC2.query("CreateRouteTable").with("VpcId", vpc),
            "route-table",
            &self.spec.tags.tags,
        );
        let change = Change {
            notes: change.notes,
            ..typed::change(Value::Null, after.clone(), after)
        };
        Ok((change, vec![(CREATE.into(), query)]))
    }

    fn delete(&self, table: &Table) -> Result<(Change, Writes)> {
        if table.main {
            let message = format!(
                "{} is the main route table of {}, which cannot be deleted",
                table.id, table.vpc
            );
            return Err(self
                .document
                .source
                .node
                .error("name", message)
                .hint("make another table the main one first"));
        }
        let mut writes: Writes = table
            .associations
            .iter()
            .filter(|link| self.claimant(&link.user).is_none())
            .map(disassociate)
            .collect();
        // A subnet that another document takes over moves in one step, and the delete waits a round for that.
        if writes.len() == table.associations.len() {
            writes.push(("delete".into(), call("DeleteRouteTable", table)));
        }
        Ok((
            typed::change(table.view(), Value::Null, table.response()),
            writes,
        ))
    }

    fn update(&self, table: &Table) -> Result<(Change, Writes)> {
        let mut draft = Draft {
            table: table.clone(),
            ..Draft::default()
        };
        Error::all(
            [
                self.routes(table, &mut draft),
                self.subnets(table, &mut draft),
            ]
            .into_iter()
            .filter_map(Result::err),
        )?;
        draft.table.tags = self.spec.tags.onto(&table.tags);
        let mut change = typed::change(table.view(), draft.table.view(), table.response());
        let dead = draft.table.routes.iter().filter(|route| route.blackhole);
        change.warnings.extend(dead.map(|route| {
            format!(
                "the route to {} drops its traffic: {} is gone or stopped",
                route.destination,
                route.target()
            )
        }));
        change.notes = draft.notes;
        Ok((
            change,
            [
                draft.adding,
                draft.removing,
                tagging::ec2_writes(&table.id, &table.tags, &draft.table.tags),
            ]
            .concat(),
        ))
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
            draft
                .removing
                .push((format!("remove the route to {}", route.spelling), query));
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
        draft
            .adding
            .push((format!("route {destination} to {target}"), query));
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
            draft.adding.push((format!("associate {subnet}"), query));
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

/// A table as it will be, and the calls that make it so.
#[derive(Default)]
struct Draft {
    table: Table,
    adding: Writes,
    removing: Writes,
    notes: Vec<String>,
}

fn call(action: &str, table: &Table) -> Query {
    Api::EC2.query(action).with("RouteTableId", &table.id)
}

fn disassociate(link: &Association) -> (String, Query) {
    (
        format!("disassociate {}", link.user),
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
