//! Reads a VPC's route tables, and what their documents name.

use serde_json::{Value, json};

use super::route::{LOCAL, Origin, Route, Target};
use super::{RouteTable, Spec};
use crate::aws::Aws;
use crate::aws::api::{Api, Query};
use crate::aws::firewall::VpcName;
use crate::aws::location::Location;
use crate::aws::tagging::{self, Tags};
use crate::aws::typed::{self, Described};
use crate::aws::xml::Element;
use crate::engine::{Exported, Kind};
use crate::error::{Cause, Error, Result};

pub(super) const NAME_TAG: &str = "Name";

#[derive(Debug, Clone, Default)]
pub(super) struct Table {
    pub id: String,
    pub vpc: String,
    pub main: bool,
    pub routes: Vec<Route>,
    pub associations: Vec<Association>,
    pub tags: Tags,
}

#[derive(Debug, Clone)]
pub(super) struct Association {
    pub id: String,
    /// A subnet's id, or a gateway's.
    pub user: String,
}

impl Table {
    fn from_xml(item: &Element) -> Result<Self> {
        let is_current = |link: &&Element| {
            !matches!(
                link.text_at("associationState/state"),
                Some("disassociated" | "disassociating" | "failed")
            )
        };
        let links = || item.items("associationSet").iter().filter(is_current);
        let association = |link: &Element| {
            Some(Association {
                id: link.text_at("routeTableAssociationId")?.to_owned(),
                user: link
                    .text_at("subnetId")
                    .or(link.text_at("gatewayId"))?
                    .to_owned(),
            })
        };
        Ok(Self {
            id: item.required("routeTableId")?.to_owned(),
            vpc: item.required("vpcId")?.to_owned(),
            main: links().any(|link| link.text_at("main") == Some("true")),
            routes: item
                .items("routeSet")
                .iter()
                .filter_map(Route::from_xml)
                .collect(),
            associations: links().filter_map(association).collect(),
            tags: tagging::from_ec2(item),
        })
    }

    pub fn name(&self) -> Option<&str> {
        self.tags.get(NAME_TAG).map(String::as_str)
    }

    pub fn subnets(&self) -> impl Iterator<Item = &Association> {
        self.associations
            .iter()
            .filter(|link| link.user.starts_with("subnet-"))
    }

    /// The table in a document's words, with the routes that `shown` lets through.
    fn view_of(&self, shown: impl Fn(&Route) -> bool) -> Value {
        let mut routes: Vec<_> = self.routes.iter().filter(|route| shown(route)).collect();
        // Of two routes to one destination the static one counts, so it comes last.
        routes.sort_by_key(|route| (&route.destination, route.origin != Origin::Learned));
        let mut subnets: Vec<_> = self.subnets().map(|link| &link.user).collect();
        subnets.sort();
        let mut tags = self.tags.clone();
        let name = tags.remove(NAME_TAG);
        typed::view([
            ("name", json!(name)),
            ("vpc_id", json!(self.vpc)),
            (
                "routes",
                routes
                    .iter()
                    .map(|route| (route.destination.to_string(), route.target()))
                    .collect(),
            ),
            ("subnets", json!(subnets)),
            ("tags", tagging::own(&tags)),
        ])
    }

    pub fn view(&self) -> Value {
        self.view_of(|route| {
            route.origin == Origin::User || route.origin == Origin::Local && route.target() != LOCAL
        })
    }

    pub fn response(&self) -> Value {
        typed::extended(
            self.view_of(|_| true),
            [("id", json!(self.id)), ("main", json!(self.main))],
        )
    }

    /// With its routes even when there are none, so that one added later is noticed.
    fn exported(&self, location: &Location, others: &[Self]) -> Result<Exported> {
        let is_namesake = |other: &Self| {
            other.id != self.id && other.vpc == self.vpc && other.name() == self.name()
        };
        let Some(name) = self.name().filter(|name| {
            !name.trim().is_empty() && name.trim() == *name && !others.iter().any(is_namesake)
        }) else {
            return Err(Error::failed(format!(
                "{} has no Name tag of its own in {}, so no document could find it",
                self.id, self.vpc
            ))
            .hint("give it one"));
        };
        let view = self.view();
        let or_empty = |key, empty| (key, view.get(key).cloned().unwrap_or(empty));
        let lists = [
            or_empty("routes", json!({})),
            or_empty("subnets", json!([])),
        ];
        let mut exported = typed::exported(
            RouteTable::NAME,
            location,
            name,
            typed::extended(view.clone(), lists),
        );
        exported.name = format!("{}-{}", exported.name, self.vpc);
        Ok(exported)
    }
}

/// A subnet or an instance, with what a document may call it.
#[derive(Debug, Clone)]
pub(super) struct Named {
    pub id: String,
    pub names: Vec<String>,
}

impl Named {
    fn from_xml(item: &Element, id: &str) -> Result<Self> {
        let network = item.text_at("cidrBlock").map(str::to_owned);
        let names = tagging::from_ec2(item)
            .remove(NAME_TAG)
            .into_iter()
            .chain(network)
            .collect();
        Ok(Self {
            id: item.required(id)?.to_owned(),
            names,
        })
    }
}

/// One VPC.
pub(crate) struct Network {
    /// Its id. That there is none is a mistake only for a table that is to exist.
    pub(super) vpc: Result<String>,
    pub(super) tables: Vec<Table>,
    pub(super) gateway: Option<String>,
    pub(super) subnets: Vec<Named>,
    pub(super) instances: Vec<Named>,
}

fn describe_tables() -> Query {
    Api::EC2
        .query("DescribeRouteTables")
        .with("MaxResults", 100)
}

/// `specs` are the documents of one VPC. Only what they need is read.
pub(super) async fn read(
    aws: &Aws,
    location: &Location,
    vpc: &VpcName,
    specs: &[&Spec],
) -> Result<Network> {
    let vpcs = aws.vpcs.including(aws, location, &[vpc]).await?;
    let vpc = match vpc.find(&vpcs) {
        Ok(vpc) => vpc.id.clone(),
        Err(error) if error.cause() == Cause::Missing => {
            return Ok(Network {
                vpc: Err(error),
                tables: Vec::new(),
                gateway: None,
                subnets: Vec::new(),
                instances: Vec::new(),
            });
        }
        Err(error) => return Err(error),
    };
    let in_vpc = |query: Query| query.filter("vpc-id", [&vpc]);
    let targets = || {
        specs
            .iter()
            .flat_map(|spec| spec.routes.iter().flatten())
            .map(|(_, target)| &target.value)
    };
    let wants_gateway = targets().any(|target| *target == Target::InternetGateway);
    let wants_subnets = specs.iter().any(|spec| {
        spec.subnets
            .as_ref()
            .is_some_and(|subnets| !subnets.is_empty())
    });
    let mut names = Vec::new();
    for target in targets() {
        if let Target::InstanceNamed(name) = target {
            names.push(name.as_str());
        }
    }
    names.sort_unstable();
    names.dedup();

    let tables = async {
        aws.list(
            location,
            &in_vpc(describe_tables()),
            "routeTableSet",
            Table::from_xml,
        )
        .await
    };
    let gateway = async {
        if !wants_gateway {
            return Ok(None);
        }
        let query = Api::EC2
            .query("DescribeInternetGateways")
            .filter("attachment.vpc-id", [&vpc]);
        let id = |gateway: &Element| gateway.required("internetGatewayId").map(str::to_owned);
        Ok(aws
            .list(location, &query, "internetGatewaySet", id)
            .await?
            .pop())
    };
    let subnets = async {
        if !wants_subnets {
            return Ok(Vec::new());
        }
        let query = in_vpc(Api::EC2.query("DescribeSubnets"));
        aws.list(location, &query, "subnetSet", |subnet| {
            Named::from_xml(subnet, "subnetId")
        })
        .await
    };
    let instances = async {
        let mut instances = Vec::new();
        // A call takes 200 filter values.
        for names in names.chunks(190) {
            let query = in_vpc(Api::EC2.query("DescribeInstances"))
                .filter("tag:Name", names)
                .filter(
                    "instance-state-name",
                    ["pending", "running", "stopping", "stopped"],
                );
            let members = |reservation: &Element| -> Result<Vec<_>> {
                reservation
                    .items("instancesSet")
                    .iter()
                    .map(|instance| Named::from_xml(instance, "instanceId"))
                    .collect()
            };
            instances.extend(
                aws.list(location, &query, "reservationSet", members)
                    .await?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(instances)
    };
    let (mut tables, gateway, subnets, instances) =
        tokio::try_join!(tables, gateway, subnets, instances)?;
    tables.retain(|table| table.vpc == vpc);
    Ok(Network {
        vpc: Ok(vpc),
        tables,
        gateway,
        subnets,
        instances,
    })
}

/// `which` is a table's id, a VPC's id with `/NAME`, or a name alone.
pub(in crate::aws) async fn describe(
    aws: &Aws,
    location: &Location,
    which: Option<&str>,
) -> Result<Vec<Described>> {
    let tables = aws
        .list(
            location,
            &describe_tables(),
            "routeTableSet",
            Table::from_xml,
        )
        .await?;
    let is_meant = |table: &&Table| {
        which.is_none_or(|which| {
            let name = which
                .strip_prefix(&format!("{}/", table.vpc))
                .unwrap_or(which);
            table.id == which || table.name() == Some(name)
        })
    };
    let described = |table: &Table| Described {
        response: table.response(),
        exported: table.exported(location, &tables),
    };
    Ok(tables.iter().filter(is_meant).map(described).collect())
}
