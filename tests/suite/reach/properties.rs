//! `reach` and `exposure` against a packet walker, on generated estates. `CLOUDBARE_TEST_SEEDS` asks for more.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::serve::scope;
use super::world::*;
use crate::ec2::seeds;

const OUTSIDE: [&str; 2] = ["8.8.8.0/30", "2600::1/128"];

/// The addresses of a path's end, which is a network or `NAME (ADDRESS)`.
fn addresses(end: &Value) -> Vec<IpAddr> {
    match end.as_str().unwrap().split(['(', ')']).collect::<Vec<_>>()[..] {
        ["8.8.8.0/30"] => (0..4).map(|it| address(&format!("8.8.8.{it}"))).collect(),
        [_, one, _] => vec![address(one)],
        _ => vec![end.as_str().unwrap().parse::<IpNet>().unwrap().addr()],
    }
}

impl World {
    fn verdict(&self, path: &Value, protocol: &'static str, ports: &[u16]) -> &'static str {
        let mut results = Vec::new();
        for from in addresses(&path["from"]) {
            for to in addresses(&path["to"])
                .into_iter()
                .filter(|to| to.is_ipv4() == from.is_ipv4())
            {
                results.extend(
                    ports
                        .iter()
                        .map(|port| self.walk(from, to, protocol, *port)),
                );
            }
        }
        match (results.iter().any(|it| it.0), results.iter().all(|it| it.1)) {
            (false, _) => "denied",
            (true, true) => "allowed",
            (true, false) => "partly",
        }
    }

    /// These estates hold two doubts: whether the rule of an AWS balancer's target knows the client's groups, and
    /// whether on Google Cloud a reply to the internet needs a route.
    fn may_be_unknown(&self, path: &Value) -> bool {
        let to = addresses(&path["to"])[0];
        let is_cut_off = |it: &Machine| {
            [it.public, it.v6].contains(&Some(to)) && self.subnets[it.subnet].exit == Exit::Nowhere
        };
        match self.cloud {
            Cloud::Aws => self.keeps_client && to == address(FRONT_PRIVATE),
            Cloud::Azure => false,
            Cloud::Gcp => self.machines.iter().any(is_cut_off),
        }
    }
}

fn agrees_with_the_walker(cloud: Cloud) {
    let (name, mut counts) = (format!("{cloud:?}").to_lowercase(), BTreeMap::new());
    for seed in seeds(4) {
        let world = World::new(cloud, seed);
        let served = world.listings().serve();
        let join = |pick: fn(&Machine) -> Option<IpAddr>, more: &[&str]| {
            let own = world
                .machines
                .iter()
                .filter_map(pick)
                .map(|it| it.to_string());
            Vec::from_iter(own.chain(more.iter().map(|it| it.to_string()))).join(",")
        };
        let front: &[_] = if cloud == Cloud::Aws {
            &[FRONT_PRIVATE]
        } else {
            &[]
        };
        let ends = [
            (join(|it| Some(it.v4), &[]), join(|it| Some(it.v4), front)),
            (
                join(|it| Some(it.v4), &OUTSIDE[..1]),
                join(|it| it.public, &[FRONT_PUBLIC, OUTSIDE[0]]),
            ),
            (
                join(|it| it.v6, &OUTSIDE[1..]),
                join(|it| it.v6, &OUTSIDE[1..]),
            ),
        ];
        let services = [
            ("tcp", 81, 81),
            [("tcp", 80, 82), ("udp", 80, 81)][seed as usize % 2],
        ];
        for ((from, to), (protocol, first, last)) in ends
            .iter()
            .flat_map(|it| services.map(|service| (it, service)))
        {
            if !from.contains(',') {
                continue;
            }
            let answer = served.reach(&name, &format!("{protocol}:{first}-{last}"), from, to);
            for path in answer["paths"].as_array().unwrap() {
                let expected = world.verdict(path, protocol, &Vec::from_iter(first..=last));
                let is_its = |hop: &&Value| hop["from"] == path["from"] && hop["to"] == path["to"];
                assert!(
                    path["verdict"] == expected
                        || (path["verdict"] == "unknown" && world.may_be_unknown(path)),
                    "seed {seed}, {protocol}:{first}-{last}: the walker says {expected} of {path}\n{:#}",
                    Value::from_iter(
                        answer["hops"]
                            .as_array()
                            .unwrap()
                            .iter()
                            .filter(is_its)
                            .cloned()
                    ),
                );
                *counts.entry(expected).or_insert(0) += 1;
            }
        }

        let exposure = served
            .rig
            .run(&["exposure", "--in", &scope(&name), "-o", "json"])
            .exits(0)
            .json();
        let public = world
            .machines
            .iter()
            .filter_map(|it| it.public)
            .chain([address(FRONT_PUBLIC)]);
        for to in public {
            let is_open = |from: &str| world.walk(address(from), to, "tcp", 81).0;
            let is_listed = exposure["exposed"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["address"] == to.to_string());
            assert!(
                is_listed || !["8.8.8.0", "8.8.8.2", "9.9.9.9"].into_iter().any(is_open),
                "seed {seed}: {to} in {exposure:#}"
            );
        }
        for entry in exposure["exposed"].as_array().unwrap() {
            let to = address(entry["address"].as_str().unwrap());
            if entry["verdict"] != "unknown"
                && entry["peer"] == "internet"
                && to.is_ipv4()
                && entry["service"].as_str().unwrap().starts_with("tcp:81")
            {
                assert!(
                    world.walk(address("9.9.9.9"), to, "tcp", 81).0,
                    "seed {seed}: {entry}"
                );
            }
        }
    }
    assert!(counts.len() == 3 && counts["allowed"] > 20, "{counts:?}");
}

#[test]
fn aws_agrees_with_the_walker() {
    agrees_with_the_walker(Cloud::Aws);
}

#[test]
fn azure_agrees_with_the_walker() {
    agrees_with_the_walker(Cloud::Azure);
}

#[test]
fn google_agrees_with_the_walker() {
    agrees_with_the_walker(Cloud::Gcp);
}
