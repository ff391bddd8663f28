//! Protocols, ports, and sets of both.

use std::fmt;
use std::str::FromStr;

use super::Ranges;

const LAST_PORT: u128 = u16::MAX as u128;

const PROTOCOL_NAMES: [(&str, u8); 11] = [
    ("icmp", 1),
    ("igmp", 2),
    ("ipip", 4),
    ("tcp", 6),
    ("udp", 17),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("icmpv6", 58),
    ("vrrp", 112),
    ("sctp", 132),
];

/// A bare number in this list is far more likely a port than the obsolete IP protocol of that number.
const FAMILIAR_PORTS: [u8; 17] = [
    20, 21, 22, 23, 25, 53, 67, 68, 69, 80, 81, 110, 111, 123, 139, 143, 179,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    All,
    Number(u8),
}

impl Protocol {
    pub const ICMP: Self = Self::Number(1);
    pub const TCP: Self = Self::Number(6);
    pub const UDP: Self = Self::Number(17);
    pub const ESP: Self = Self::Number(50);
    pub const AH: Self = Self::Number(51);
    pub const ICMPV6: Self = Self::Number(58);
    pub const SCTP: Self = Self::Number(132);

    pub fn has_ports(self) -> bool {
        matches!(self, Self::TCP | Self::UDP | Self::SCTP)
    }

    pub fn is_icmp(self) -> bool {
        matches!(self, Self::ICMP | Self::ICMPV6)
    }

    /// The range of numbers that encodes this protocol in [`Services`].
    fn span(self) -> (u128, u128) {
        match self {
            Self::All => (0, 255 << 16 | LAST_PORT),
            Self::Number(number) => {
                let first = u128::from(number) << 16;
                (first, first | LAST_PORT)
            }
        }
    }
}

/// A name in any letter case, a number, or `all`, `any`, `*` or `-1`.
impl FromStr for Protocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        match name.as_str() {
            "all" | "any" | "*" | "-1" => return Ok(Self::All),
            "icmp6" | "ipv6-icmp" => return Ok(Self::ICMPV6),
            _ => {}
        }
        let named = PROTOCOL_NAMES.iter().find(|(known, _)| *known == name);
        let number = named.map(|(_, number)| *number).or_else(|| digits(&name));
        number.map(Self::Number).ok_or_else(|| {
            format!("{text:?} is not a protocol; use tcp, udp, icmp, all, or a number up to 255")
        })
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Number(number) = self else {
            return f.write_str("all");
        };
        match PROTOCOL_NAMES.iter().find(|(_, known)| known == number) {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "{number}"),
        }
    }
}

/// A number with no sign.
pub(super) fn digits<T: FromStr>(text: &str) -> Option<T> {
    let text = text.trim();
    let plain = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| plain)
}

/// A set of ports.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ports(pub(super) Ranges);

impl Ports {
    pub fn all() -> Self {
        Self::between(0, u16::MAX)
    }

    pub fn between(first: u16, last: u16) -> Self {
        Self(Ranges::span(first.into(), last.into()))
    }

    /// One port, a range in either order, or `*`, as its first and last port.
    pub fn parse_range(text: &str) -> Result<(u16, u16), String> {
        let word = text.trim().to_ascii_lowercase();
        if matches!(word.as_str(), "*" | "all" | "any") {
            return Ok((0, u16::MAX));
        }
        let (first, last) = word.split_once('-').unwrap_or((&word, &word));
        match (digits::<u16>(first), digits::<u16>(last)) {
            (Some(first), Some(last)) => Ok((first.min(last), first.max(last))),
            _ => Err(format!(
                "{text:?} is not a port; use a number up to 65535, or a range such as 8000-8080"
            )),
        }
    }

    /// The union of ports and ranges, at least one.
    pub fn parse<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let ranges = words.into_iter().map(|word| {
            Self::parse_range(word).map(|(first, last)| (u128::from(first), u128::from(last)))
        });
        let ranges: Ranges = ranges.collect::<Result<_, String>>()?;
        if ranges.is_empty() {
            return Err("the list of ports is empty; name a port, or `*` for every port".into());
        }
        Ok(Self(ranges))
    }

    pub fn is_all(&self) -> bool {
        self.0.iter().next() == Some((0, LAST_PORT))
    }

    /// The first and last port of each range, in order.
    pub fn ranges(&self) -> impl Iterator<Item = (u16, u16)> + '_ {
        self.0
            .iter()
            .map(|(first, last)| (first as u16, last as u16))
    }

    /// Each range as `22` or `8000-8080`.
    pub fn words(&self) -> Vec<String> {
        self.ranges().map(range_word).collect()
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words().join(","))
    }
}

fn range_word((first, last): (u16, u16)) -> String {
    if first == last {
        first.to_string()
    } else {
        format!("{first}-{last}")
    }
}

/// A set of protocols and destination ports. For ICMP, `type * 256 + code` stands where the port would.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Services(pub(super) Ranges);

impl Services {
    pub fn all() -> Self {
        Self::protocol(Protocol::All)
    }

    /// Every port, or every type, of a protocol.
    pub fn protocol(protocol: Protocol) -> Self {
        let (first, last) = protocol.span();
        Self(Ranges::span(first, last))
    }

    /// Some ports of a protocol, or all of a protocol that has none.
    pub fn ports(protocol: Protocol, ports: &Ports) -> Self {
        if !protocol.has_ports() {
            return Self::protocol(protocol);
        }
        let (base, _) = protocol.span();
        let shifted = ports.0.iter().map(|(low, high)| (base + low, base + high));
        Self(shifted.collect())
    }

    /// ICMP or ICMPv6 messages. `None` is every type, or every code of the type.
    pub fn icmp(protocol: Protocol, message_type: Option<u8>, code: Option<u8>) -> Self {
        let Some(message_type) = message_type else {
            return Self::protocol(protocol);
        };
        let base = protocol.span().0 | u128::from(message_type) << 8;
        let (first, last): (u128, u128) = code.map_or((0, 255), |code| (code.into(), code.into()));
        Self(Ranges::span(base | first, base | last))
    }

    /// The union of several strings as [`FromStr`] reads them, at least one.
    pub fn parse(words: &[String]) -> Result<Self, String> {
        if words.is_empty() {
            return Err("the list of services is empty; name one, such as tcp:443".into());
        }
        words.iter().map(|word| word.parse::<Self>()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_all(&self) -> bool {
        self.0.iter().next() == Some(Protocol::All.span())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.overlaps(&other.0)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.0.covers(&other.0)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0))
    }

    pub fn minus(&self, other: &Self) -> Self {
        Self(self.0.minus(&other.0))
    }

    /// The same services for an IPv6 peer, where `icmp` means ICMPv6. Type numbers stay as they are.
    pub fn for_ipv6(&self) -> Self {
        let icmp = self.intersection(&Self::protocol(Protocol::ICMP));
        if icmp.is_empty() || self.is_all() {
            return self.clone();
        }
        let shift = Protocol::ICMPV6.span().0 - Protocol::ICMP.span().0;
        let moved = icmp.0.iter().map(|(low, high)| (low + shift, high + shift));
        self.minus(&icmp).union(&Self(moved.collect()))
    }

    /// For IPv6 packets that are asked about as `icmp`: ICMPv6 also stands where ICMP would.
    pub fn with_icmpv6_as_icmp(&self) -> Self {
        let icmpv6 = self.intersection(&Self::protocol(Protocol::ICMPV6));
        let shift = Protocol::ICMPV6.span().0 - Protocol::ICMP.span().0;
        let moved = icmpv6
            .0
            .iter()
            .map(|(low, high)| (low - shift, high - shift));
        (self.minus(&Self::protocol(Protocol::ICMP))).union(&Self(moved.collect()))
    }

    /// The whole of TCP and of UDP, each if the set has this port of it.
    pub fn protocols_with(&self, port: u16) -> Self {
        let both = [Protocol::TCP, Protocol::UDP]
            .map(Self::protocol)
            .into_iter();
        both.filter(|whole| self.covers(&whole.at_port(port)))
            .collect()
    }

    /// This port of TCP and of UDP, each if the set has any port of it.
    pub fn at_port(&self, port: u16) -> Self {
        let both = [Protocol::TCP, Protocol::UDP].into_iter();
        let used = both.filter(|protocol| self.overlaps(&Self::protocol(*protocol)));
        used.map(|protocol| Self::ports(protocol, &Ports::between(port, port)))
            .collect()
    }

    /// Each protocol in the set with its ports, or `All` alone.
    pub fn by_protocol(&self) -> Vec<(Protocol, Ports)> {
        if self.is_all() {
            return vec![(Protocol::All, Ports::all())];
        }
        let mut numbers: Vec<u128> = (self.0.iter())
            .flat_map(|(first, last)| first >> 16..=last >> 16)
            .collect();
        numbers.dedup();
        let with_ports = |number: u128| {
            let protocol = Protocol::Number(number as u8);
            let part = self.intersection(&Self::protocol(protocol)).0;
            let ports = part
                .iter()
                .map(|(low, high)| (low & LAST_PORT, high & LAST_PORT));
            (protocol, Ports(ports.collect()))
        };
        numbers.into_iter().map(with_ports).collect()
    }

    /// Whether it holds only some of the messages of ICMP or ICMPv6.
    pub fn names_icmp_types(&self) -> bool {
        let mut protocols = self.by_protocol().into_iter();
        protocols.any(|(protocol, types)| protocol.is_icmp() && !types.is_all())
    }

    /// One word for each protocol, such as `tcp:80,443`, which [`FromStr`] reads back.
    pub fn words(&self) -> Vec<String> {
        let word = |(protocol, ports): (Protocol, Ports)| match protocol {
            Protocol::Number(number) if FAMILIAR_PORTS.contains(&number) => format!("ip:{number}"),
            _ if ports.is_all() => protocol.to_string(),
            _ if protocol.is_icmp() => format!("{protocol}:{}", icmp_words(&ports).join(",")),
            _ => format!("{protocol}:{ports}"),
        };
        self.by_protocol().into_iter().map(word).collect()
    }

    /// [`Self::words`], or one phrase that says what is missing when the set holds most protocols.
    pub fn phrases(&self) -> Vec<String> {
        if self.is_all() || self.0.size() < 128 << 16 {
            return self.words();
        }
        let missing = Self::all().minus(self).words();
        vec![format!("all except {}", missing.join(" "))]
    }

    /// One member, and a familiar one if there is any.
    pub(super) fn example(&self) -> Self {
        let familiar = [
            Self::ports(Protocol::TCP, &Ports::between(22, 22)),
            Self::ports(Protocol::TCP, &Ports::between(1, u16::MAX)),
            Self::ports(Protocol::UDP, &Ports::between(1, u16::MAX)),
            Self::icmp(Protocol::ICMP, Some(8), None),
            Self::all(),
        ];
        let first = (familiar.iter()).find_map(|some| self.intersection(some).0.iter().next());
        let Some((point, _)) = first else {
            return Self::default();
        };
        match Protocol::Number((point >> 16) as u8) {
            protocol if protocol.has_ports() || protocol.is_icmp() => {
                Self(Ranges::span(point, point))
            }
            protocol => Self::protocol(protocol),
        }
    }
}

impl FromIterator<Self> for Services {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        Self(sets.into_iter().map(|set| set.0).collect())
    }
}

/// Whole types as `8` or `0-7`, and part of a type as `3/4` or `3/0-3`.
fn icmp_words(messages: &Ports) -> Vec<String> {
    let mut words = Vec::new();
    for (first, last) in messages.ranges() {
        let (mut next, end) = (u32::from(first), u32::from(last) + 1);
        while next < end {
            let message_type = (next >> 8) as u16;
            if next & 255 == 0 && end - next >= 256 {
                next = end & !255;
                words.push(range_word((message_type, ((next - 1) >> 8) as u16)));
            } else {
                let stop = end.min((next | 255) + 1);
                let codes = range_word(((next & 255) as u16, ((stop - 1) & 255) as u16));
                words.push(format!("{message_type}/{codes}"));
                next = stop;
            }
        }
    }
    words
}

/// `tcp:80,443;udp:1-25;icmp`, gcloud's `tcp:80,tcp:443,icmp`, `icmp:3/4` for a type and code, or `47`.
impl FromStr for Services {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        for group in text.split(';').filter(|group| !group.trim().is_empty()) {
            // The protocol that a bare number after a comma belongs to.
            let mut current = None;
            for (position, item) in group.split(',').map(str::trim).enumerate() {
                let numeric = item.starts_with(|c: char| c.is_ascii_digit());
                parts.push(match (item.split_once(':'), current) {
                    (Some((prefix, number)), _) if prefix.eq_ignore_ascii_case("ip") => {
                        current = None;
                        Self::protocol(number.parse()?)
                    }
                    (Some((protocol, detail)), _) => {
                        detailed(*current.insert(protocol.parse()?), detail)?
                    }
                    (None, Some(protocol)) if numeric => detailed(protocol, item)?,
                    (None, _) if numeric && (position > 0 || looks_like_port(item)) => {
                        return Err(format!(
                            "{item:?} needs a protocol, as in \"tcp:{item}\" (quote a service that \
                             has commas; an IP protocol by number is ip:NUMBER)"
                        ));
                    }
                    (None, _) => {
                        current = None;
                        Self::protocol(item.parse()?)
                    }
                });
            }
        }
        if parts.is_empty() {
            return Err("the service is empty; write one such as tcp:443".into());
        }
        Ok(parts.into_iter().collect())
    }
}

fn looks_like_port(item: &str) -> bool {
    digits::<u8>(item).is_none_or(|number| FAMILIAR_PORTS.contains(&number))
}

/// One port range or ICMP message of a protocol.
fn detailed(protocol: Protocol, detail: &str) -> Result<Services, String> {
    if protocol.has_ports() {
        return Ok(Services::ports(protocol, &Ports::parse([detail])?));
    }
    if !protocol.is_icmp() {
        return Err(format!(
            "protocol {protocol} has no ports; write it alone, or name tcp or udp"
        ));
    }
    let byte_range = |text| Ports::parse_range(text).ok().filter(|range| range.1 < 256);
    let (types, codes) = detail.split_once('/').unwrap_or((detail, "0-255"));
    match (byte_range(types), byte_range(codes)) {
        (Some(types), Some(codes)) if types.0 == types.1 || codes == (0, 255) => {
            let at = |message_type: u16, code: u16| {
                protocol.span().0 | u128::from(message_type << 8 | code)
            };
            let (first, last) = (at(types.0, codes.0), at(types.1, codes.1));
            Ok(Services(Ranges::span(first, last)))
        }
        _ => Err(format!(
            "{detail:?} is not an ICMP message; use a type up to 255, or a type and code such as 3/4"
        )),
    }
}

impl fmt::Display for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.phrases().join(" "))
    }
}
