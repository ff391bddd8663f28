//! The calls that read security groups, their network interfaces and load balancers.

use std::collections::BTreeSet;

use super::group::{Group, read_service};
use super::permission::{Peer, Permission};
use crate::aws::Client;
use crate::aws::action::Service;
use crate::aws::api::{Api, Query};
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::firewall::{Direction, Network};

/// EC2 refuses more filter values in one call.
const MAX_FILTER_VALUES: usize = 200;
const PAGE_SIZE: usize = 1000;

/// A network interface that is in some groups.
#[derive(Debug, Clone)]
pub(super) struct Interface {
    pub groups: Vec<String>,
    /// Its id and what it belongs to.
    pub label: String,
    /// AWS is about to remove it.
    pub is_leaving: bool,
}

fn describe_groups() -> Query {
    Api::EC2
        .query("DescribeSecurityGroups")
        .with("MaxResults", PAGE_SIZE)
}

impl Client<'_> {
    async fn groups(self, query: Query) -> Result<Vec<Group>> {
        self.list(&query, "securityGroupInfo", Group::read).await
    }

    pub(super) async fn all_groups(self) -> Result<Vec<Group>> {
        self.groups(describe_groups()).await
    }

    pub(super) async fn groups_of(self, vpc: &str) -> Result<Vec<Group>> {
        self.groups(describe_groups().filter("vpc-id", [vpc])).await
    }

    pub(super) async fn groups_named(
        self,
        vpc: &str,
        names: &BTreeSet<&str>,
    ) -> Result<Vec<Group>> {
        let query = describe_groups().filter("vpc-id", [vpc]);
        self.groups(query.filter("group-name", names)).await
    }

    /// Uses a filter, since one missing id among the `GroupId` parameters would fail the whole call.
    pub(super) async fn groups_with_ids(self, ids: BTreeSet<&str>) -> Result<Vec<Group>> {
        let mut groups = Vec::new();
        for ids in Vec::from_iter(ids).chunks(MAX_FILTER_VALUES) {
            let query = describe_groups().filter("group-id", ids);
            groups.extend(self.groups(query).await?);
        }
        Ok(groups)
    }

    /// The network interfaces in these groups. They only inform messages and safety checks, so a missing permission
    /// gives an empty list.
    pub(super) async fn interfaces(self, groups: &[String]) -> Result<Vec<Interface>> {
        let mut interfaces = Vec::new();
        for groups in groups.chunks(MAX_FILTER_VALUES) {
            let query = Api::EC2
                .query("DescribeNetworkInterfaces")
                .filter("group-id", groups);
            let found = self.list(&query, "networkInterfaceSet", Interface::read);
            match found.await {
                Err(error) if error.code() == "UnauthorizedOperation" => break,
                found => interfaces.extend(found?),
            }
        }
        Ok(interfaces)
    }

    pub(super) async fn rule_id(self, group: &str, wanted: &Permission) -> Result<Option<String>> {
        let query = Api::EC2
            .query("DescribeSecurityGroupRules")
            .filter("group-id", [group]);
        let matching = |row: &Element| {
            let id = row.required("securityGroupRuleId")?;
            Ok((read_rule(row).as_ref() == Some(wanted)).then_some(id))
        };
        let ids = self.list(&query, "securityGroupRuleSet", matching);
        Ok(ids.await?.into_iter().flatten().next())
    }

    /// The groups of an application or network load balancer, or else of a classic one.
    pub(super) async fn balancer_groups(self, name: &str) -> Result<Vec<String>> {
        let lookups: &[_] = match name.starts_with("arn:") {
            true => &[("elbv2", "LoadBalancerArns", "LoadBalancers")],
            false => &[
                ("elbv2", "Names", "LoadBalancers"),
                ("elb", "LoadBalancerNames", "LoadBalancerDescriptions"),
            ],
        };
        for (service, key, list) in lookups {
            let query = Service::find(service)?.api.query("DescribeLoadBalancers");
            let query = query.list(&format!("{key}.member"), [name]);
            let answer = match self.query(&query).await {
                Err(error) if error.code() == "LoadBalancerNotFound" => continue,
                answer => answer?,
            };
            let Some(balancer) = answer.items(list).next() else {
                continue;
            };
            let groups = Vec::from_iter(balancer.items("SecurityGroups").map(|id| id.text.clone()));
            if groups.is_empty() {
                return Err(Error::input(format!(
                    "the load balancer `{name}` has no security group"
                ))
                .hint("name its subnets with `cidr_ip`"));
            }
            return Ok(groups);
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
        let groups = item.items("groupSet");
        let groups = groups.filter_map(|group| group.required("groupId").ok());
        let status = item.text_at("status");
        let is_managed = item.is_true("requesterManaged");
        Ok(Self {
            groups: groups.collect(),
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
        direction: match row.is_true("isEgress") {
            true => Direction::Outbound,
            false => Direction::Inbound,
        },
        service: read_service(row).ok()?,
        peer,
    })
}
