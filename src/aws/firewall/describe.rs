//! The calls that read security groups, their network interfaces and load balancers.

use std::collections::BTreeSet;

use super::group::{Group, read_service};
use super::permission::{Peer, Permission};
use crate::aws::Aws;
use crate::aws::api::{Api, Query};
use crate::aws::location::Location;
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::firewall::{Direction, Network};

/// EC2 refuses more filter values in one call.
const MAX_FILTER_VALUES: usize = 200;
const PAGE_SIZE: usize = 1000;
const BALANCERS: Api = Api::new(
    "elasticloadbalancing",
    "ELASTIC_LOAD_BALANCING_V2",
    "2015-12-01",
);
const CLASSIC_BALANCERS: Api = Api::new(
    "elasticloadbalancing",
    "ELASTIC_LOAD_BALANCING",
    "2012-06-01",
);

#[derive(Clone, Copy)]
pub(super) struct Ec2<'a> {
    pub aws: &'a Aws,
    pub location: &'a Location,
}

/// A network interface that is in some groups.
#[derive(Debug, Clone)]
pub(super) struct Interface {
    pub groups: Vec<String>,
    /// Its id and what it belongs to.
    pub label: String,
    /// AWS is about to remove it.
    pub is_leaving: bool,
}

impl Ec2<'_> {
    async fn groups(self, filtered: impl FnOnce(Query) -> Query) -> Result<Vec<Group>> {
        let Self { aws, location } = self;
        let query = Api::EC2.query("DescribeSecurityGroups");
        let query = filtered(query.with("MaxResults", PAGE_SIZE));
        aws.list(location, &query, "securityGroupInfo", Group::read)
            .await
    }

    pub async fn groups_of(self, vpc: &str) -> Result<Vec<Group>> {
        self.groups(|query| query.filter("vpc-id", [vpc])).await
    }

    pub async fn groups_named(self, vpc: &str, names: &BTreeSet<&str>) -> Result<Vec<Group>> {
        (self.groups(|query| query.filter("vpc-id", [vpc]).filter("group-name", names))).await
    }

    /// Uses a filter, since one missing id among the `GroupId` parameters would fail the whole call.
    pub async fn groups_with_ids(self, ids: BTreeSet<&str>) -> Result<Vec<Group>> {
        let mut groups = Vec::new();
        for ids in Vec::from_iter(ids).chunks(MAX_FILTER_VALUES) {
            groups.extend(self.groups(|query| query.filter("group-id", ids)).await?);
        }
        Ok(groups)
    }

    /// The network interfaces in these groups. They only inform messages and safety checks, so a missing permission
    /// gives an empty list.
    pub async fn interfaces(self, groups: &[&str]) -> Result<Vec<Interface>> {
        let Self { aws, location } = self;
        let mut interfaces = Vec::new();
        for groups in groups.chunks(MAX_FILTER_VALUES) {
            let query = Api::EC2
                .query("DescribeNetworkInterfaces")
                .filter("group-id", groups);
            let found = aws.list(location, &query, "networkInterfaceSet", Interface::read);
            match found.await {
                Err(error) if error.code() == "UnauthorizedOperation" => break,
                found => interfaces.extend(found?),
            }
        }
        Ok(interfaces)
    }

    pub async fn rule_id(self, group: &str, wanted: &Permission) -> Result<Option<String>> {
        let query = Api::EC2
            .query("DescribeSecurityGroupRules")
            .filter("group-id", [group]);
        let matching = |row: &Element| {
            let id = row.required("securityGroupRuleId")?;
            Ok((read_rule(row).as_ref() == Some(wanted)).then(|| id.to_owned()))
        };
        let ids = self
            .aws
            .list(self.location, &query, "securityGroupRuleSet", matching);
        Ok(ids.await?.into_iter().flatten().next())
    }

    /// The groups of an application or network load balancer, or else of a classic one.
    pub async fn balancer_groups(self, name: &str) -> Result<Vec<String>> {
        let ask = |api: Api, key| {
            api.query("DescribeLoadBalancers")
                .list(&format!("{key}.member"), [name])
        };
        let is_arn = name.starts_with("arn:");
        let key = if is_arn { "LoadBalancerArns" } else { "Names" };
        let mut lookups = vec![(ask(BALANCERS, key), "LoadBalancers")];
        if !is_arn {
            let query = ask(CLASSIC_BALANCERS, "LoadBalancerNames");
            lookups.push((query, "LoadBalancerDescriptions"));
        }
        for (query, list) in lookups {
            let answer = match self.aws.query(self.location, &query).await {
                Err(error) if error.code() == "LoadBalancerNotFound" => continue,
                answer => answer?,
            };
            let Some(balancer) = answer.items(list).first() else {
                continue;
            };
            let groups = balancer.items("SecurityGroups");
            if groups.is_empty() {
                return Err(Error::input(format!(
                    "the load balancer `{name}` has no security group"
                ))
                .hint("name its subnets with `cidr_ip`"));
            }
            return Ok(groups.iter().map(|id| id.text.clone()).collect());
        }
        Err(Error::missing(format!(
            "there is no load balancer `{name}` in this region"
        )))
    }
}

impl Interface {
    fn read(item: &Element) -> Result<Self> {
        let id = item.required("networkInterfaceId")?;
        let owner = item
            .text_at("attachment/instanceId")
            .or(item.text_at("description"));
        let groups = item
            .items("groupSet")
            .iter()
            .filter_map(|group| group.text_at("groupId"));
        let status = item.text_at("status");
        let is_managed = item.text_at("requesterManaged") == Some("true");
        Ok(Self {
            groups: groups.map(str::to_owned).collect(),
            label: match owner {
                Some(owner) => format!("network interface {id} ({owner})"),
                None => format!("network interface {id}"),
            },
            is_leaving: status == Some("detaching") || (is_managed && status == Some("available")),
        })
    }
}

fn read_rule(row: &Element) -> Option<Permission> {
    let network = row.text_at("cidrIpv4").or(row.text_at("cidrIpv6"));
    let peer = match (network, row.text_at("prefixListId")) {
        (Some(network), _) => Peer::Network(network.parse::<Network>().ok()?.net()),
        (None, Some(list)) => Peer::PrefixList(list.to_owned()),
        (None, None) => Peer::Group(row.text_at("referencedGroupInfo/groupId")?.to_owned()),
    };
    Some(Permission {
        direction: match row.text_at("isEgress") {
            Some("true") => Direction::Outbound,
            _ => Direction::Inbound,
        },
        service: read_service(row).ok()?,
        peer,
    })
}
