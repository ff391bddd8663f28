//! Generated estates, in terms that every cloud can express.

use std::net::IpAddr;

use fastrand::Rng;
use ipnet::IpNet;

pub const NETWORKS: usize = 3;
/// The middle network is peered with both others, which are not peered with each other.
pub const PEERINGS: [(usize, usize); 2] = [(0, 1), (1, 2)];
pub const PREFIX_LIST: [&str; 2] = ["10.1.0.0/24", "8.8.8.0/31"];
pub const NAT_PUBLIC: &str = "198.51.100.200";
/// The subnet of AWS's NAT gateway and balancer.
pub const EDGE: usize = 0;
pub const NAT_PRIVATE: &str = "10.0.0.200";
pub const FRONT_PUBLIC: &str = "198.51.100.100";
pub const FRONT_PRIVATE: &str = "10.0.0.100";
pub const FRONT_PORT: u16 = 81;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cloud {
    Aws,
    Azure,
    Gcp,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Allow,
    Deny,
    Next,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Peer {
    Range(IpNet),
    /// A group of this network.
    Group(usize, usize),
    PrefixList,
    VirtualNetwork,
    Internet,
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub action: Action,
    pub inbound: bool,
    /// `None` is every protocol, and then every port.
    pub protocol: Option<&'static str>,
    pub ports: (u16, u16),
    pub peer: Peer,
    /// On Google Cloud, the group that it is for.
    pub target: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Gateway,
    Nat,
    Nowhere,
}

#[derive(Debug, Clone)]
pub struct Subnet {
    /// AWS's ACL, or Azure's group.
    pub rules: Option<Vec<Rule>>,
    pub exit: Exit,
    /// On AWS, whether it has routes to the peers.
    pub knows_peers: bool,
}

#[derive(Debug, Clone)]
pub struct Machine {
    /// Each network has two.
    pub subnet: usize,
    pub v4: IpAddr,
    pub v6: Option<IpAddr>,
    pub public: Option<IpAddr>,
    pub groups: Vec<usize>,
    /// Azure's group on the interface.
    pub rules: Option<Vec<Rule>>,
}

#[derive(Debug, Clone)]
pub struct Network {
    /// AWS's security groups.
    pub groups: Vec<Vec<Rule>>,
    pub vpc_rules: Vec<Rule>,
    pub policy: Vec<Rule>,
    pub policy_first: bool,
}

#[derive(Debug, Clone)]
pub struct World {
    pub cloud: Cloud,
    pub networks: Vec<Network>,
    pub subnets: Vec<Subnet>,
    pub machines: Vec<Machine>,
    /// Google's hierarchical policy, or Azure's admin rules.
    pub above: Vec<Rule>,
    /// The machines behind the balancer, all in the first network.
    pub targets: Vec<usize>,
    pub target_port: u16,
    pub keeps_client: bool,
}

pub fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// Azure's IPv6 ranges are private, and the others' public.
pub fn ranges(cloud: Cloud, network: usize) -> [IpNet; 2] {
    let start = if cloud == Cloud::Azure {
        "fd00:db8"
    } else {
        "2001:db8"
    };
    [
        format!("10.{network}.0.0/16"),
        format!("{start}:{network}::/48"),
    ]
    .map(|it| it.parse().unwrap())
}

pub fn peers_of(network: usize) -> impl Iterator<Item = usize> {
    let both_ways = PEERINGS
        .into_iter()
        .flat_map(|(one, other)| [(one, other), (other, one)]);
    both_ways
        .filter(move |pair| pair.0 == network)
        .map(|pair| pair.1)
}

struct Dice {
    rng: Rng,
    cloud: Cloud,
}

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn rules(&mut self, actions: &[Action], special: &[Peer]) -> Vec<Rule> {
        let own = ranges(self.cloud, self.rng.usize(..NETWORKS));
        let texts = [
            "0.0.0.0/0",
            "0.0.0.0/0",
            "::/0",
            "10.0.0.0/8",
            "10.0.1.0/24",
            "8.8.8.2/31",
            "198.51.100.0/25",
        ];
        let networks = texts.iter().map(|text| text.parse().unwrap()).chain(own);
        let peers = Vec::from_iter(networks.map(Peer::Range).chain(special.iter().copied()));
        let ports = [
            (80, 80),
            (81, 82),
            (0, 65535),
            (80, 82),
            (32768, 65535),
            (1024, 40000),
        ];
        let rule = |_| {
            let (protocol, peer) = (
                self.pick(&[None, Some("tcp"), Some("tcp"), Some("udp")]),
                self.pick(&peers),
            );
            let is_tag = self.cloud == Cloud::Gcp && matches!(peer, Peer::Group(..));
            Rule {
                action: self.pick(actions),
                inbound: is_tag || self.chance(60),
                protocol,
                ports: protocol.map_or((0, 65535), |_| self.pick(&ports)),
                peer,
                target: None,
            }
        };
        (0..4).map(rule).collect()
    }

    /// Most lists end by allowing much, or hardly any connection would get through.
    fn lenient(&mut self, actions: &[Action], special: &[Peer]) -> Vec<Rule> {
        let mut rules = self.rules(actions, special);
        for (inbound, percent) in [(true, 60), (false, 90)] {
            let ranges = ["0.0.0.0/0", "::/0"]
                .into_iter()
                .filter(|_| self.chance(percent));
            rules.extend(ranges.map(|range| Rule {
                action: Action::Allow,
                inbound,
                protocol: None,
                ports: (0, 65535),
                peer: Peer::Range(range.parse().unwrap()),
                target: None,
            }));
        }
        rules
    }

    fn of_groups(&self, network: usize) -> Vec<Peer> {
        let mut special = vec![Peer::Group(network, 0), Peer::Group(network, 1)];
        match self.cloud {
            Cloud::Aws => special.extend(
                peers_of(network)
                    .map(|it| Peer::Group(it, 0))
                    .chain([Peer::PrefixList]),
            ),
            Cloud::Azure => special.extend([Peer::VirtualNetwork, Peer::Internet]),
            Cloud::Gcp => {}
        }
        special
    }
}

impl World {
    pub fn new(cloud: Cloud, seed: u64) -> Self {
        use Action::{Allow, Deny, Next};
        let dice = &mut Dice {
            rng: Rng::with_seed(seed * 3 + cloud as u64),
            cloud,
        };
        let network = |number| {
            let special = dice.of_groups(number);
            let mut vpc_rules = dice.lenient(&[Allow, Deny], &special);
            for rule in &mut vpc_rules {
                rule.target = dice.pick(&[None, None, Some(0), Some(1)]);
            }
            Network {
                groups: vec![
                    dice.lenient(&[Allow], &special),
                    dice.rules(&[Allow], &special),
                ],
                vpc_rules,
                policy: dice.rules(&[Allow, Deny, Next], &[]),
                policy_first: dice.chance(50),
            }
        };
        let networks = (0..NETWORKS).map(network).collect();
        let subnet = |number: usize| {
            let special = if cloud == Cloud::Azure {
                dice.of_groups(number / 2)
            } else {
                Vec::new()
            };
            let exit = match (cloud, number) {
                (Cloud::Aws, EDGE) | (Cloud::Azure, _) | (Cloud::Gcp, 0..4) => Exit::Gateway,
                (Cloud::Gcp, _) => Exit::Nowhere,
                (Cloud::Aws, 1) => dice.pick(&[Exit::Nat, Exit::Nat, Exit::Gateway]),
                (Cloud::Aws, _) => dice.pick(&[Exit::Gateway, Exit::Gateway, Exit::Nowhere]),
            };
            Subnet {
                rules: dice
                    .chance(50)
                    .then(|| dice.lenient(&[Allow, Allow, Deny], &special)),
                exit,
                knows_peers: dice.chance(85),
            }
        };
        let subnets = (0..NETWORKS * 2).map(subnet).collect();
        let machine = |(number, subnet): (usize, usize)| {
            let (network, host) = (subnet / 2, number + 10);
            let prefix = ranges(cloud, network)[1].addr().to_string();
            let special = dice.of_groups(network);
            Machine {
                subnet,
                v4: address(&format!("10.{network}.{}.{host}", subnet % 2)),
                v6: dice.chance(50).then(|| address(&format!("{prefix}{host}"))),
                public: dice
                    .chance(60)
                    .then(|| address(&format!("198.51.100.{host}"))),
                groups: dice.pick(&[&[0][..], &[0, 1], &[0, 1], &[1]]).to_vec(),
                rules: dice
                    .chance(60)
                    .then(|| dice.lenient(&[Allow, Allow, Deny], &special)),
            }
        };
        Self {
            cloud,
            networks,
            subnets,
            machines: [0, 1, 1, 2, 4]
                .into_iter()
                .enumerate()
                .map(machine)
                .collect(),
            above: dice.rules(&[Allow, Deny, Next, Next], &[])[..2].to_vec(),
            targets: dice.pick(&[&[1][..], &[0, 2]]).to_vec(),
            target_port: if cloud == Cloud::Gcp {
                FRONT_PORT
            } else {
                dice.pick(&[80, 82])
            },
            keeps_client: cloud != Cloud::Aws || dice.chance(50),
        }
    }
}
