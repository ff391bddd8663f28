//! IPv4 and IPv6 networks, and sets of addresses.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::{IpNet, Ipv4Subnets, Ipv6Subnets};

use super::Ranges;
use super::service::digits;

static ANY: LazyLock<Addresses> = LazyLock::new(|| Addresses {
    v4: Ranges::span(0, u32::MAX.into()),
    v6: Ranges::span(0, u128::MAX),
});

/// The documentation ranges count as public, since that is what they stand for in examples.
static INTERNET: LazyLock<Addresses> = LazyLock::new(|| {
    let special = [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "224.0.0.0/3",
    ];
    constant(&["0.0.0.0/0", "2000::/3"]).minus(&constant(&special))
});

pub fn constant(networks: &[&str]) -> Addresses {
    let parsed = networks
        .iter()
        .filter_map(|text| text.parse::<IpNet>().ok());
    parsed.collect()
}

/// A network as somebody wrote it: a CIDR, perhaps with host bits, or a bare address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Network(IpNet);

impl Network {
    /// Without host bits.
    pub fn net(self) -> IpNet {
        self.0.trunc()
    }

    pub fn warning(self) -> Option<String> {
        let (written, net) = (self.0, self.net());
        (written != net).then(|| format!("{written} has host bits set and is read as {net}"))
    }

    /// Whether the text was meant as an address rather than a name, however badly it is typed.
    pub fn is_meant_by(text: &str) -> bool {
        let head = text.split('/').next().unwrap_or(text).trim();
        let dotted = head.contains('.') && head.chars().all(|c| !c.is_alphabetic());
        let colons = head.matches(':').count() > 1;
        dotted || colons
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (address, length) = text.split_once('/').unzip();
        let address = address.unwrap_or(text);

        let address: IpAddr = address.trim().parse().map_err(|_| {
            let padded = |part: &str| part.len() > 1 && part.starts_with('0');
            let cause = if text.contains("${") {
                "; a variable is written \"{{ name }}\""
            } else if address.contains('.') && address.split('.').any(padded) {
                "; leave out the leading zero, which some tools read as octal"
            } else {
                ""
            };
            format!("{text:?} is not an address or a network such as 10.0.0.0/24 or 2001:db8::/32{cause}")
        })?;
        let host = IpNet::from(address);
        let Some(length) = length else {
            return Ok(Self(host));
        };

        let net = digits(length).and_then(|length| IpNet::new(address, length).ok());
        net.map(Self).ok_or_else(|| {
            let most = host.max_prefix_len();
            format!("{text:?} is not a network: the length after `/` goes from 0 to {most}")
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Addresses {
    v4: Ranges,
    v6: Ranges,
}

impl Addresses {
    /// Every address of both families.
    pub fn any() -> Self {
        ANY.clone()
    }

    /// Every public address of both families.
    pub fn internet() -> Self {
        INTERNET.clone()
    }

    /// A network, a bare address, `any` (or `*`) or `internet`. Host bits add to `warnings`.
    pub fn parse(text: &str, warnings: &mut Vec<String>) -> Result<Self, String> {
        if let Some(named) = Self::named(text) {
            return Ok(named);
        }
        let network: Network = text.parse()?;
        warnings.extend(network.warning());
        Ok(network.net().into())
    }

    /// The set that `any`, `*` or `internet` stands for.
    pub fn named(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "any" | "*" => Some(Self::any()),
            "internet" => Some(Self::internet()),
            _ => None,
        }
    }

    pub fn ipv4(&self) -> Self {
        Self {
            v4: self.v4.clone(),
            v6: Ranges::default(),
        }
    }

    pub fn ipv6(&self) -> Self {
        Self {
            v4: Ranges::default(),
            v6: self.v6.clone(),
        }
    }

    pub fn has_ipv4(&self) -> bool {
        !self.v4.is_empty()
    }

    pub fn has_ipv6(&self) -> bool {
        !self.v6.is_empty()
    }

    /// The whole of each family that the set has a part of.
    pub fn families(&self) -> Self {
        match (self.has_ipv4(), self.has_ipv6()) {
            (true, true) => Self::any(),
            (true, false) => ANY.ipv4(),
            (false, true) => ANY.ipv6(),
            (false, false) => Self::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.v4.is_empty() && self.v6.is_empty()
    }

    pub fn is_any(&self) -> bool {
        *self == *ANY
    }

    /// Whether it holds more of the internet than one organisation would: a /8, or an IPv6 /16.
    pub fn is_public_at_large(&self) -> bool {
        let public = self.intersection(&INTERNET);
        public.v4.size() >= 1 << 24 || public.v6.size() >= 1 << 112
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.v4.overlaps(&other.v4) || self.v6.overlaps(&other.v6)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.v4.covers(&other.v4) && self.v6.covers(&other.v6)
    }

    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, Ranges::union)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, Ranges::intersection)
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.combine(other, Ranges::minus)
    }

    fn combine(&self, other: &Self, operation: fn(&Ranges, &Ranges) -> Ranges) -> Self {
        Self {
            v4: operation(&self.v4, &other.v4),
            v6: operation(&self.v6, &other.v6),
        }
    }

    /// The fewest networks that make up the set, in order, IPv4 first.
    pub fn networks(&self) -> Vec<IpNet> {
        let v4 = |(first, last)| Ipv4Subnets::new((first as u32).into(), (last as u32).into(), 0);
        let v6 = |(first, last): (u128, u128)| Ipv6Subnets::new(first.into(), last.into(), 0);
        let v4 = self.v4.iter().flat_map(v4).map(IpNet::V4);
        let v6 = self.v6.iter().flat_map(v6).map(IpNet::V6);
        v4.chain(v6).collect()
    }

    pub fn cidrs(&self) -> Vec<String> {
        self.networks().iter().map(ToString::to_string).collect()
    }

    /// Its networks as text, with `internet` standing for all of that.
    pub fn words(&self) -> Vec<String> {
        let words = self.cidrs();
        if self.covers(&INTERNET) {
            let named = [vec!["internet".to_owned()], self.minus(&INTERNET).cidrs()].concat();
            if named.len() < words.len() {
                return named;
            }
        }
        words
    }

    /// A member, and one that reads like a real machine if there is any.
    pub(super) fn example(&self) -> Option<IpAddr> {
        let likely = [
            constant(&["203.0.113.0/24"]),
            INTERNET.ipv4(),
            constant(&["10.0.0.0/8"]),
            ANY.ipv4(),
            constant(&["2001:db8::/32"]),
            Self::any(),
        ];
        let mut parts = likely.iter().map(|part| self.intersection(part));
        let net = *parts.find(|part| !part.is_empty())?.networks().first()?;
        Some(match net {
            _ if net.prefix_len() == net.max_prefix_len() => net.addr(),
            IpNet::V4(net) => Ipv4Addr::from(u32::from(net.addr()) | 1).into(),
            IpNet::V6(net) => Ipv6Addr::from(u128::from(net.addr()) | 1).into(),
        })
    }
}

/// The shorter of two phrases: the set's networks, or a wider set and what it lacks.
impl fmt::Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_any() {
            return f.write_str("any");
        }
        let mut best = self.words();
        let mut phrase = best.join(", ");
        if best.len() <= 2 {
            return f.write_str(&phrase);
        }
        let hull = Self {
            v4: hull(&self.v4),
            v6: hull(&self.v6),
        };
        let public = self
            .intersection(&INTERNET)
            .families()
            .intersection(&INTERNET);
        let names = [
            (Self::any(), "any"),
            (Self::internet(), "internet"),
            (INTERNET.ipv4(), "the IPv4 internet"),
        ];
        for wider in [hull, public] {
            if !wider.covers(self) {
                continue;
            }
            let name = match names.iter().find(|(set, _)| *set == wider) {
                Some((_, name)) => (*name).to_owned(),
                None => wider.words().join(", "),
            };
            let missing = wider.minus(self).words();
            if missing.len() + 1 < best.len() {
                phrase = match missing.as_slice() {
                    [] => name,
                    _ => format!("{name} except {}", missing.join(", ")),
                };
                best = missing;
            }
        }
        f.write_str(&phrase)
    }
}

/// The smallest single prefix around the ranges.
fn hull(ranges: &Ranges) -> Ranges {
    let (Some((first, _)), Some((_, last))) = (ranges.iter().next(), ranges.iter().last()) else {
        return Ranges::default();
    };
    let common_bits = (first ^ last).leading_zeros();
    let host = u128::MAX.checked_shr(common_bits).unwrap_or(0);
    Ranges::span(first & !host, first | host)
}

impl From<IpNet> for Addresses {
    fn from(net: IpNet) -> Self {
        Self::from_iter([net])
    }
}

impl FromIterator<IpNet> for Addresses {
    fn from_iter<I: IntoIterator<Item = IpNet>>(networks: I) -> Self {
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for net in networks {
            match net {
                IpNet::V4(net) => v4.push((
                    net.network().to_bits().into(),
                    net.broadcast().to_bits().into(),
                )),
                IpNet::V6(net) => v6.push((net.network().to_bits(), net.broadcast().to_bits())),
            }
        }
        Self {
            v4: v4.into_iter().collect(),
            v6: v6.into_iter().collect(),
        }
    }
}

impl FromIterator<Self> for Addresses {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        let (v4, v6): (Vec<_>, Vec<_>) = sets.into_iter().map(|set| (set.v4, set.v6)).unzip();
        Self {
            v4: Ranges::from_iter(v4),
            v6: Ranges::from_iter(v6),
        }
    }
}
