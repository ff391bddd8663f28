//! A route's destination and target, and how EC2 spells them.

use std::fmt;

use ipnet::IpNet;

use crate::aws::api::Query;
use crate::aws::xml::Element;
use crate::error::{Error, Result};

/// How a target's id starts, and the parameter of CreateRoute that takes it, as in botocore's model of EC2.
const TARGETS: [(&str, &str); 11] = [
    ("igw-", "GatewayId"),
    ("vgw-", "GatewayId"),
    ("nat-", "NatGatewayId"),
    ("i-", "InstanceId"),
    ("eni-", "NetworkInterfaceId"),
    ("pcx-", "VpcPeeringConnectionId"),
    ("tgw-", "TransitGatewayId"),
    ("eigw-", "EgressOnlyInternetGatewayId"),
    ("vpce-", "VpcEndpointId"),
    ("lgw-", "LocalGatewayId"),
    ("cagw-", "CarrierGatewayId"),
];
const ARN_TARGETS: [(&str, &str); 2] = [
    (":core-network/", "CoreNetworkArn"),
    (":odb-network/", "OdbNetworkArn"),
];
/// Where a read puts the target. A route to an instance has its interface too, so the instance comes first.
const TARGET_ELEMENTS: [&str; 11] = [
    "instanceId",
    "natGatewayId",
    "networkInterfaceId",
    "gatewayId",
    "vpcPeeringConnectionId",
    "transitGatewayId",
    "egressOnlyInternetGatewayId",
    "localGatewayId",
    "carrierGatewayId",
    "coreNetworkArn",
    "odbNetworkArn",
];
pub(super) const LOCAL: &str = "local";

/// `nat-0a1b` is an id, while `nat-server` is a name.
fn is_id(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_hexdigit()))
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Destination {
    Network(IpNet),
    PrefixList(String),
}

impl Destination {
    /// With a warning if host bits were cleared.
    pub fn parse(written: &str) -> Result<(Self, Option<String>)> {
        let text = written.trim().to_ascii_lowercase();
        if is_id("pl-", &text) {
            return Ok((Self::PrefixList(text), None));
        }
        let network: IpNet = text.parse().map_err(|_| {
            Error::input(format!("`{written}` is not a destination")).hint("write a network with its length, such as 0.0.0.0/0 or 10.0.0.5/32, or a prefix list's id")
        })?;
        let warning = (network != network.trunc()).then(|| {
            format!(
                "{network} has host bits set; it is read as {}",
                network.trunc()
            )
        });
        Ok((Self::Network(network.trunc()), warning))
    }

    pub fn parameter(&self) -> &'static str {
        match self {
            Self::Network(IpNet::V4(_)) => "DestinationCidrBlock",
            Self::Network(IpNet::V6(_)) => "DestinationIpv6CidrBlock",
            Self::PrefixList(_) => "DestinationPrefixListId",
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) => network.fmt(f),
            Self::PrefixList(id) => f.write_str(id),
        }
    }
}

/// A target as written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Target {
    /// An id, an ARN or `local`.
    Exact(String),
    InternetGateway,
    InstanceNamed(String),
}

impl Target {
    pub fn parse(written: &str) -> Result<Self> {
        let (text, lower) = (written.trim(), written.trim().to_ascii_lowercase());
        match lower.replace('-', "_").as_str() {
            "" => Err(Error::input("the route has no target")),
            "internet_gateway" | "igw" => Ok(Self::InternetGateway),
            LOCAL => Ok(Self::Exact(lower)),
            _ if TARGETS.iter().any(|(prefix, _)| is_id(prefix, &lower)) => Ok(Self::Exact(lower)),
            _ if parameter(text).is_some() => Ok(Self::Exact(text.to_owned())),
            _ => Ok(Self::InstanceNamed(text.to_owned())),
        }
    }
}

fn parameter(target: &str) -> Option<&'static str> {
    let by_id = TARGETS.iter().find(|(prefix, _)| is_id(prefix, target));
    let by_arn = || {
        ARN_TARGETS
            .iter()
            .find(|(part, _)| target.starts_with("arn:") && target.contains(part))
    };
    by_id.or_else(by_arn).map(|(_, parameter)| *parameter)
}

pub(super) fn with_target(query: Query, target: &str) -> Query {
    match parameter(target) {
        Some(name) => query.with(name, target),
        None if target == LOCAL => query.with("LocalTarget", true),
        None => query.with("GatewayId", target),
    }
}

/// Who made a route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    User,
    /// The VPC's own range. Its target can be replaced, but it cannot be removed.
    Local,
    /// A gateway endpoint or VPC Lattice keeps it.
    Service,
    /// Propagated or advertised. A static route may share its destination.
    Learned,
}

#[derive(Debug, Clone)]
pub(super) struct Route {
    pub destination: Destination,
    /// As EC2 holds it, which for an old route may be with host bits.
    pub spelling: String,
    /// The names of its one target.
    pub targets: Vec<String>,
    pub origin: Origin,
    /// The target is gone.
    pub blackhole: bool,
    /// The internet gateway passes it through a firewall.
    pub is_inspected: bool,
}

impl Route {
    /// `None` for a sort of route that no document can write, and that is therefore left alone.
    pub fn from_xml(item: &Element) -> Option<Self> {
        let spelling = [
            "destinationCidrBlock",
            "destinationIpv6CidrBlock",
            "destinationPrefixListId",
        ]
        .iter()
        .find_map(|name| item.text_at(name))?;
        let (destination, _) = Destination::parse(spelling).ok()?;
        let gateway = item.text_at("gatewayId").unwrap_or_default();
        let origin = match item.text_at("origin") {
            Some("CreateRouteTable") => Origin::Local,
            _ if gateway == LOCAL => Origin::Local,
            _ if gateway == "VpcLattice" => Origin::Service,
            // An endpoint's route says CreateRoute like the user's own.
            _ if gateway.starts_with("vpce-")
                && matches!(destination, Destination::PrefixList(_)) =>
            {
                Origin::Service
            }
            Some("CreateRoute") | None => Origin::User,
            Some(_) => Origin::Learned,
        };
        Some(Self {
            destination,
            spelling: spelling.to_owned(),
            targets: TARGET_ELEMENTS
                .iter()
                .filter_map(|name| item.required(name).ok())
                .collect(),
            origin,
            blackhole: item.text_at("state") == Some("blackhole"),
            is_inspected: item.get("igwFirewall").is_some(),
        })
    }

    pub fn target(&self) -> &str {
        self.targets.first().map_or("(none)", String::as_str)
    }
}
