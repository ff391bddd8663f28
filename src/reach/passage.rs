//! Sends packets down a way, and says which of them arrive.

use std::fmt;

use serde::Serialize;

use super::way::{Step, Way};
use crate::error::Place;
use crate::firewall::{Packets, Ports};

/// A connection is denied only if it fails from every client port that is in use anywhere.
const FIRST_CLIENT_PORT: u16 = 1024;
/// It is allowed if it works from all that Linux and Windows choose. NAT and balancers choose from the whole range.
const FIRST_USUAL_PORT: u16 = 32768;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allowed,
    Partly,
    Unknown,
    Denied,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allowed => "allowed",
            Self::Partly => "partly",
            Self::Unknown => "unknown",
            Self::Denied => "denied",
        })
    }
}

/// What one rule or route does with some of the packets.
#[derive(Debug, Clone)]
pub struct Hop {
    /// The firewall, table or gateway.
    pub at: String,
    pub verdict: Verdict,
    pub rule: String,
    pub origin: Option<Place>,
    pub is_reply: bool,
    /// The traffic in words, where it is only a part of what was asked.
    pub part: Option<String>,
    pub(super) packets: Packets,
    /// It is an inbound rule.
    pub(super) admits: bool,
}

impl Hop {
    pub(super) fn new(at: String, verdict: Verdict, rule: String, packets: Packets) -> Self {
        Self {
            at,
            verdict,
            rule,
            origin: None,
            is_reply: false,
            part: None,
            packets,
            admits: false,
        }
    }
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reply = if self.is_reply { "the reply: " } else { "" };
        write!(f, "{reply}{}: {}", self.at, self.rule)?;
        if let Some(part) = &self.part {
            write!(f, ", for {part}")?;
        }
        match &self.origin {
            Some(place) => write!(f, " ({}:{})", place.file, place.line),
            None => Ok(()),
        }
    }
}

/// Sets of addresses and services. Connections of one address and service still differ in the client's port and in
/// the balancer's target, so some of them may arrive while others do not.
#[derive(Debug, Clone, Default)]
pub(super) struct Passage {
    pub some_may: Packets,
    pub some_do: Packets,
    pub all_may: Packets,
    pub all_do: Packets,
}

impl Passage {
    fn whole(packets: &Packets) -> Self {
        Self::default().map(|_| packets.clone())
    }

    pub fn map(&self, change: impl Fn(&Packets) -> Packets) -> Self {
        self.zip(self, |packets, _| change(packets))
    }

    fn zip(&self, other: &Self, join: impl Fn(&Packets, &Packets) -> Packets) -> Self {
        Self {
            some_may: join(&self.some_may, &other.some_may),
            some_do: join(&self.some_do, &other.some_do),
            all_may: join(&self.all_may, &other.all_may),
            all_do: join(&self.all_do, &other.all_do),
        }
    }

    /// For two addresses of one machine, of which a client can choose the one that works.
    pub fn or(&self, other: &Self) -> Self {
        self.zip(other, |one, other| {
            Packets::from_iter([one.clone(), other.clone()])
        })
    }

    /// For ways that together cover `asked`, among which the network chooses.
    pub fn of_ways<'a>(
        asked: &Packets,
        ways: impl IntoIterator<Item = Way<'a>>,
        hops: &mut Vec<Hop>,
    ) -> Self {
        let mut whole = Self {
            all_may: asked.clone(),
            all_do: asked.clone(),
            ..Self::default()
        };
        for way in ways {
            let (scope, passage) = (way.packets(), Self::of(&way, hops));
            whole.some_may.add(&passage.some_may);
            whole.some_do.add(&passage.some_do);
            whole.all_may.remove(&scope.minus(&passage.all_may));
            whole.all_do.remove(&scope.minus(&passage.all_do));
        }
        whole
    }

    pub fn of(way: &Way, hops: &mut Vec<Hop>) -> Self {
        let steps = Vec::from_iter(way.steps.iter().chain(way.back.iter().rev()));
        let (mut passage, mut first_port) = (Self::whole(&way.packets()), FIRST_USUAL_PORT);
        for leg in steps.split(|step| matches!(step, Step::Translate)) {
            let further = Self::of_leg(&passage.some_may, leg, first_port, hops);
            passage = passage.zip(&further, Packets::intersection);
            first_port = FIRST_CLIENT_PORT;
        }
        passage
    }

    /// For steps over which the client's port stays the same.
    fn of_leg(asked: &Packets, steps: &[&Step], first_port: u16, hops: &mut Vec<Hop>) -> Self {
        let mut alive = asked.with_ports(&Ports::between(FIRST_CLIENT_PORT, u16::MAX));
        let mut doubtful = Packets::default();
        for step in steps {
            match step {
                _ if alive.is_empty() => return Self::default(),
                Step::Filter(check) => {
                    let filtered = check.filter(&alive);
                    alive = filtered.passed;
                    doubtful.add(&filtered.doubtful);
                    hops.extend(filtered.hops);
                }
                Step::Fixed(hop) => {
                    let packets = alive.clone();
                    match hop.verdict {
                        Verdict::Denied => alive = Packets::default(),
                        Verdict::Unknown => doubtful.add(&alive),
                        _ => {}
                    }
                    hops.push(Hop {
                        packets,
                        ..hop.clone()
                    });
                }
                Step::Translate => {}
            }
        }
        let usual = asked.with_ports(&Ports::between(first_port, u16::MAX));
        let some = |arriving: &Packets| arriving.with_ports(&Ports::all());
        let all = |arriving: &Packets| asked.minus(&some(&usual.minus(arriving)));
        let (some_may, all_may) = (some(&alive), all(&alive));
        let (some_do, all_do) = match doubtful.is_empty() {
            true => (some_may.clone(), all_may.clone()),
            false => {
                let sure = alive.minus(&doubtful);
                (some(&sure), all(&sure))
            }
        };
        Self {
            some_may,
            some_do,
            all_may,
            all_do,
        }
    }
}

/// The client ports of these packets, unless they are all.
pub(super) fn client_ports(packets: &Packets) -> Option<String> {
    let every = Ports::between(FIRST_CLIENT_PORT, u16::MAX);
    if packets.with_ports(&every).minus(packets).is_empty() {
        return None;
    }
    let words = (packets.blocks().iter()).flat_map(|block| block.client_ports.words());
    let words = Vec::from_iter(words);
    let ports = Ports::parse(words.iter().map(String::as_str)).ok()?;
    Some(match ports == every {
        true => "some client ports".to_owned(),
        false => format!("client ports {ports}"),
    })
}
