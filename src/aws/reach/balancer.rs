//! Reads network load balancers, down to their targets.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;

use super::read::{is_forbidden, lacks};
use crate::aws::Client;
use crate::aws::action::Service;
use crate::aws::api::Query;
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::firewall::{Ports, Protocol, Services};
use crate::http::all_pages;
use crate::reach::Listed;

const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";

pub(super) struct Balancer {
    pub listeners: Listed<Listener>,
}

pub(super) struct Listener {
    pub services: Services,
    pub groups: Vec<Result<TargetGroup, String>>,
}

pub(super) struct TargetGroup {
    pub keeps_client: Option<bool>,
    pub crosses_zones: bool,
    pub targets: Vec<Target>,
}

pub(super) struct Target {
    /// An instance's id, an address, or an application balancer's ARN.
    pub id: String,
    pub port: Option<u16>,
    pub is_healthy: bool,
}

fn query(action: &str) -> Result<Query> {
    Ok(Service::find("elbv2")?.api.query(action))
}

async fn list(client: Client<'_>, query: &Query, set: &str) -> Result<Vec<Element>> {
    let fetch = |marker: Option<String>| async move {
        let query = marker
            .iter()
            .fold(query.clone(), |query, it| query.with("Marker", it));
        let page = client.query(&query).await?;
        let marker = page.text_at("NextMarker").map(str::to_owned);
        Ok((page.items(set).cloned().collect(), marker))
    };
    all_pages(format!("the pages of {} do not end", query.action), fetch).await
}

/// The list `set` of the resource that `key` names.
async fn details(
    client: Client<'_>,
    action: &str,
    key: [&str; 2],
    set: &str,
) -> Result<Listed<Element>> {
    match list(client, &query(action)?.with(key[0], key[1]), set).await {
        Err(error) if is_forbidden(&error) => {
            Ok(Err(lacks(&format!("elasticloadbalancing:{action}"))))
        }
        listed => listed.map(Ok),
    }
}

fn flag(attributes: &[Element], key: &str) -> Option<bool> {
    let attribute = attributes
        .iter()
        .find(|it| it.text_at("Key") == Some(key))?;
    attribute.text_at("Value")?.parse().ok()
}

fn description(balancer: &Element) -> String {
    let arn = balancer.string("LoadBalancerArn");
    format!(
        "ELB {}",
        arn.split_once(":loadbalancer/")
            .map_or("", |(_, path)| path)
    )
}

/// By the description that their interfaces have.
pub(super) async fn read(
    client: Client<'_>,
    descriptions: &BTreeSet<&str>,
) -> Result<HashMap<String, Balancer>> {
    let all = list(client, &query("DescribeLoadBalancers")?, "LoadBalancers").await?;
    let own = all
        .iter()
        .filter(|it| descriptions.contains(description(it).as_str()));
    let read = try_join_all(Vec::from_iter(own.map(|item| balancer(client, item)))).await?;
    Ok(HashMap::from_iter(read))
}

async fn balancer(client: Client<'_>, item: &Element) -> Result<(String, Balancer)> {
    let arn = item.required("LoadBalancerArn")?;
    let key = ["LoadBalancerArn", arn.as_str()];
    let (listeners, attributes) = tokio::try_join!(
        details(client, "DescribeListeners", key, "Listeners"),
        details(client, "DescribeLoadBalancerAttributes", key, "Attributes"),
    )?;
    let listeners = match (listeners, attributes) {
        (Ok(listeners), Ok(attributes)) => {
            let crosses = flag(&attributes, CROSS_ZONE).unwrap_or(false);
            let each = listeners.iter().map(|item| listener(client, item, crosses));
            Ok(try_join_all(Vec::from_iter(each)).await?)
        }
        (Err(why), _) | (_, Err(why)) => Err(why),
    };
    Ok((description(item), Balancer { listeners }))
}

async fn listener(client: Client<'_>, item: &Element, crosses_zones: bool) -> Result<Listener> {
    let protocols: &[_] = match item.text_at("Protocol") {
        Some("UDP" | "QUIC") => &[Protocol::UDP],
        Some("TCP_UDP" | "TCP_QUIC") => &[Protocol::TCP, Protocol::UDP],
        _ => &[Protocol::TCP],
    };
    let ports = Ports::parse([item.string("Port").as_str()]).map_err(Error::failed)?;
    let mut arns = Vec::new();
    for action in item.items("DefaultActions") {
        let weighted = action.items("ForwardConfig/TargetGroups");
        let used = weighted.filter(|group| group.text_at("Weight") != Some("0"));
        arns.extend(
            used.chain([action])
                .filter_map(|it| it.text_at("TargetGroupArn")),
        );
    }
    arns.sort_unstable();
    arns.dedup();
    let groups = arns
        .iter()
        .map(|arn| target_group(client, arn, crosses_zones));
    Ok(Listener {
        services: protocols
            .iter()
            .map(|it| Services::ports(*it, &ports))
            .collect(),
        groups: try_join_all(Vec::from_iter(groups)).await?,
    })
}

async fn target_group(
    client: Client<'_>,
    arn: &str,
    crosses_zones: bool,
) -> Result<Result<TargetGroup, String>> {
    let key = ["TargetGroupArn", arn];
    let (health, attributes) = tokio::try_join!(
        details(
            client,
            "DescribeTargetHealth",
            key,
            "TargetHealthDescriptions"
        ),
        details(client, "DescribeTargetGroupAttributes", key, "Attributes"),
    )?;
    let target = |item: &Element| {
        let state = item.string("TargetHealth/State");
        (!state.contains("draining") && state != "unused").then(|| Target {
            id: item.string("Target/Id"),
            port: item.string("Target/Port").parse().ok(),
            is_healthy: state != "unhealthy" && state != "initial",
        })
    };
    Ok(health.and_then(|health| {
        let attributes = attributes?;
        Ok(TargetGroup {
            keeps_client: flag(&attributes, "preserve_client_ip.enabled"),
            crosses_zones: flag(&attributes, CROSS_ZONE).unwrap_or(crosses_zones),
            targets: health.iter().filter_map(target).collect(),
        })
    }))
}
