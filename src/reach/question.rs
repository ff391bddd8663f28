//! `reach`: judges each pair of a source and a destination, and gives one verdict for them all.

use std::collections::HashSet;
use std::fmt;

use super::passage::{Passage, client_ports};
use super::path::{Goal, Tracer, Way};
use super::peer::{Index, Peer};
use super::{Endpoint, Estate, Hop, Verdict, host};
use crate::error::{Cause, Error, Result};
use crate::firewall::{Addresses, Packets, Services, Words, checked_peers};

/// How many paths of each verdict an answer keeps. The others are only counted.
const MOST_PATHS: usize = 20;

#[derive(Debug, Clone)]
pub struct Question {
    pub services: Services,
    pub from: Vec<String>,
    pub to: Vec<String>,
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (services, from) = (self.services.phrases().join(" "), self.from.join(", "));
        write!(f, "{services} from {from} to {}", self.to.join(", "))
    }
}

pub struct Path {
    pub from: String,
    pub to: String,
    pub verdict: Verdict,
    pub hops: Vec<Hop>,
}

impl Path {
    /// The hop that best says why the verdict is not the wanted one.
    pub fn cause(&self, wanted: Verdict) -> Option<&Hop> {
        let first = |verdict| self.hops.iter().find(|hop| hop.verdict == verdict);
        let admitting = |hop: &&Hop| hop.admits && hop.verdict == Verdict::Allowed;
        match (self.verdict, wanted) {
            (Verdict::Unknown, _) => first(Verdict::Unknown),
            (_, Verdict::Allowed) => first(Verdict::Denied),
            _ => self
                .hops
                .iter()
                .rfind(admitting)
                .or(first(Verdict::Allowed)),
        }
    }
}

pub struct Answer {
    pub verdict: Verdict,
    pub paths: Vec<Path>,
    pub omitted: usize,
}

/// What is known of some connections, in the terms of a [`Passage`].
#[derive(Clone, Copy, Default)]
struct Tally {
    some_may: bool,
    some_do: bool,
    some_may_fail: bool,
    some_fail: bool,
}

impl Tally {
    fn and(self, other: Self) -> Self {
        Self {
            some_may: self.some_may || other.some_may,
            some_do: self.some_do || other.some_do,
            some_may_fail: self.some_may_fail || other.some_may_fail,
            some_fail: self.some_fail || other.some_fail,
        }
    }

    fn verdict(self) -> Verdict {
        match self {
            Self {
                some_may: false, ..
            } => Verdict::Denied,
            Self {
                some_may_fail: false,
                ..
            } => Verdict::Allowed,
            _ if self.some_do && self.some_fail => Verdict::Partly,
            _ => Verdict::Unknown,
        }
    }
}

impl Question {
    /// Fails on a bad service or a mistyped address.
    pub fn new(services: &[String], from: &Words, to: &Words) -> Result<Self> {
        Ok(Self {
            services: Services::parse(services).map_err(Error::input)?,
            from: checked_peers(from).map_err(Error::input)?,
            to: checked_peers(to).map_err(Error::input)?,
        })
    }

    pub fn ask(&self, estate: &Estate) -> Result<Answer> {
        let index = Index::new(estate);
        let resolve = |words: &[String], is_source| {
            let peers = words.iter().map(|word| index.resolve(word, is_source));
            Error::gather(peers).map(|peers| peers.concat())
        };
        let peers =
            resolve(&self.from, true).and_then(|from| Ok((from, resolve(&self.to, false)?)));
        let (sources, destinations) = match peers {
            Err(error) if error.cause() != Cause::Missing => return Err(error),
            _ if !estate.doubts.is_empty() => return Ok(self.doubted(&estate.doubts)),
            Err(error) => match &estate.unnamed {
                Some(why) => return Ok(self.doubted(&[format!("{}; {why}", error.message())])),
                None => return Err(error),
            },
            Ok(peers) => peers,
        };
        let (mut whole, mut paths, mut omitted) = (Tally::default(), Vec::<Path>::new(), 0);
        let is_one_pair = sources.len() == 1 && destinations.len() == 1;
        for from in &sources {
            for to in &destinations {
                let pair = Pair {
                    index: &index,
                    services: &self.services,
                    from,
                    to,
                };
                if pair.is_outside() || (!is_one_pair && pair.is_one_machine()) {
                    continue;
                }
                let (tally, hops) = pair.judge();
                whole = whole.and(tally);
                match paths
                    .iter()
                    .filter(|it| it.verdict == tally.verdict())
                    .count()
                {
                    MOST_PATHS.. => omitted += 1,
                    _ => paths.push(pair.path(tally.verdict(), hops)),
                }
            }
        }
        if paths.is_empty() {
            return self.without_pairs(&index, &sources, &destinations);
        }
        Ok(Answer {
            verdict: whole.verdict(),
            paths,
            omitted,
        })
    }

    fn plain(&self, verdict: Verdict, reasons: &[String]) -> Answer {
        let hop = |why: &String| {
            Hop::new(
                "the estate".into(),
                verdict,
                why.clone(),
                Packets::default(),
            )
        };
        let path = Path {
            from: self.from.join(", "),
            to: self.to.join(", "),
            verdict,
            hops: reasons.iter().map(hop).collect(),
        };
        Answer {
            verdict,
            paths: vec![path],
            omitted: 0,
        }
    }

    fn doubted(&self, doubts: &[String]) -> Answer {
        self.plain(Verdict::Unknown, doubts)
    }

    /// Neither end is a machine of the estate, or one end stands for no machine but the other.
    fn without_pairs(&self, index: &Index, from: &[Peer], to: &[Peer]) -> Result<Answer> {
        let networks = || index.estate.networks.values();
        let inside = Addresses::from_iter(networks().map(|it| it.ranges.clone()));
        let unseen = networks()
            .flat_map(|it| &it.unseen)
            .map(|(set, _)| set.clone());
        let unseen = Addresses::from_iter(unseen.chain(networks().map(|it| it.platform.clone())));
        let vacant = inside.minus(&unseen);
        let private = Addresses::any()
            .minus(&Addresses::internet())
            .minus(&unseen);
        let lie_in = |peers: &[Peer], set: &Addresses| {
            (peers.iter()).all(|peer| matches!(peer, Peer::Range(range) if set.covers(range)))
        };
        let is_public = |peer: &Peer| match peer {
            Peer::Range(range) => Addresses::internet().minus(&inside).covers(range),
            peer => matches!(peer, Peer::Internet),
        };
        let is_inside = |peer: &Peer| !matches!(peer, Peer::Internet | Peer::Range(_));
        let (verdict, why) = if from.is_empty() || to.is_empty() {
            (Verdict::Denied, "it holds no machine")
        } else if from.iter().any(is_inside) {
            (Verdict::Denied, "it holds no other machine")
        } else if lie_in(from, &vacant)
            || lie_in(to, &vacant)
            || (from.iter().all(is_public) && lie_in(to, &private))
        {
            (Verdict::Denied, "nothing holds the address")
        } else {
            (Verdict::Unknown, "neither end is a machine that was read")
        };
        Ok(self.plain(verdict, &[why.to_owned()]))
    }
}

struct Pair<'a> {
    index: &'a Index<'a>,
    services: &'a Services,
    from: &'a Peer,
    to: &'a Peer,
}

fn positions(peer: &Peer) -> &[usize] {
    match peer {
        Peer::Machine(positions) => positions,
        Peer::Private(position) | Peer::Public(position) => std::slice::from_ref(position),
        Peer::Internet | Peer::Range(_) => &[],
    }
}

impl<'a> Pair<'a> {
    fn endpoints(&self, peer: &'a Peer) -> impl Iterator<Item = &'a Endpoint> + Clone + use<'a> {
        let all = &self.index.estate.endpoints;
        positions(peer).iter().filter_map(|index| all.get(*index))
    }

    fn is_outside(&self) -> bool {
        positions(self.from).is_empty() && positions(self.to).is_empty()
    }

    fn is_one_machine(&self) -> bool {
        let id = |peer| self.endpoints(peer).next().map(|it| &it.machine.id);
        id(self.from) == id(self.to)
    }

    /// The end that lies outside the estate, with its addresses.
    fn outside(&self) -> Option<(&'a Peer, Addresses)> {
        [self.from, self.to]
            .into_iter()
            .find_map(|peer| match peer {
                Peer::Internet => Some((peer, Addresses::internet())),
                Peer::Range(range) => Some((peer, range.clone())),
                _ => None,
            })
    }

    /// The addresses at which the destination is tried. A machine's public ones count only for a source that has
    /// no private way to it.
    fn goals(&self, source: Option<&Endpoint>) -> Vec<Goal<'a>> {
        let own = self.endpoints(self.to);
        let (private, public) = (own.clone(), own.filter(|it| it.public.is_some()));
        let is_near = |to: &Endpoint| {
            source.is_some_and(|source| {
                let routes = source
                    .table
                    .iter()
                    .flat_map(|it| it.split(&host(to.address)));
                let mut routes = routes.filter_map(|(_, route)| route);
                source.network() == to.network()
                    || routes.any(|it| it.next == super::Next::Peer(to.network().to_owned()))
            })
        };
        match (self.from, self.to) {
            (_, Peer::Internet | Peer::Range(_)) => vec![Goal::Outside],
            (Peer::Internet, Peer::Private(_)) => public
                .filter(|it| it.is_global())
                .map(Goal::Public)
                .collect(),
            (_, Peer::Private(_)) => private.map(Goal::Private).collect(),
            (Peer::Internet, _) | (_, Peer::Public(_)) => public.map(Goal::Public).collect(),
            _ => {
                let public = public.filter(|it| !it.is_global() && !is_near(it));
                (private.map(Goal::Private).chain(public.map(Goal::Public))).collect()
            }
        }
    }

    fn judge(&self) -> (Tally, Vec<Hop>) {
        let (estate, outside) = (self.index.estate, self.outside());
        let range = outside.as_ref().map(|(_, range)| range);
        let inside = self.endpoints(self.from).chain(self.endpoints(self.to));
        let platform = Addresses::from_iter(inside.map(|it| self.index.platform(it)));
        let (mut asked, mut passage, mut hops) =
            (Packets::default(), Passage::default(), Vec::new());
        let mut sources = Vec::from_iter(self.endpoints(self.from).map(Some));
        sources.extend(sources.is_empty().then_some(None));
        for source in sources {
            for goal in self.goals(source) {
                let to = match goal {
                    Goal::Private(to) | Goal::Public(to) => Some(to),
                    Goal::Outside => None,
                };
                let Some(way) = self.start(source, to, range, self.services.clone()) else {
                    continue;
                };
                let packets = way.packets();
                let ways = Tracer::new(estate, None).trace(way, source, goal);
                passage = passage.or(&Passage::of_ways(&packets, ways, &mut hops));
                asked.add(&packets);
            }
            if matches!(self.to, Peer::Machine(_)) && source.is_none() {
                self.through_balancers(range, &mut asked, &mut passage, &mut hops);
            }
        }
        let at = self.name(self.to);
        if let Some((Peer::Range(range), _)) = &outside
            && range.overlaps(&platform)
        {
            let own = Packets::new(range.intersection(&platform), self.services.clone());
            passage = passage.map(|packets| packets.minus(&own));
            passage.some_may.add(&own);
            passage.all_may.add(&own);
            asked.add(&own);
            hops.iter_mut().for_each(|hop| hop.packets.remove(&own));
            let why = "the cloud's own services follow rules of their own".to_owned();
            hops.push(Hop::new(
                range.intersection(&platform).to_string(),
                Verdict::Unknown,
                why,
                own,
            ));
        }
        let narrow = |packets: Packets| match &outside {
            Some((peer, _)) => self.index.narrow(packets, peer, &platform),
            None => packets,
        };
        let any = |packets: Packets| !narrow(packets).is_empty();
        let tally = Tally {
            some_may: any(passage.some_may),
            some_do: any(passage.some_do),
            some_may_fail: asked.is_empty() || any(asked.minus(&passage.all_do)),
            some_fail: asked.is_empty() || any(asked.minus(&passage.all_may)),
        };
        let mut seen = HashSet::new();
        hops.retain_mut(|hop| {
            hop.packets = narrow(std::mem::take(&mut hop.packets));
            hop.part = self.part(&hop.packets, &asked, range.is_some());
            !hop.packets.is_empty() && seen.insert((hop.verdict as u8, hop.to_string()))
        });
        if asked.is_empty() {
            let why = match self.from {
                Peer::Internet if matches!(self.to, Peer::Private(_)) => "the address is private",
                Peer::Internet => "it has no public address",
                _ => "the two ends have no address family in common",
            };
            hops.push(Hop::new(at, Verdict::Denied, why.to_owned(), asked));
        }
        (tally, hops)
    }

    /// `None` if the ends are of different address families.
    fn start(
        &self,
        source: Option<&Endpoint>,
        to: Option<&Endpoint>,
        range: Option<&Addresses>,
        services: Services,
    ) -> Option<Way<'a>> {
        let address = source.or(to)?.address;
        let addresses = range.map_or_else(Addresses::any, |range| {
            range.intersection(&host(address).families())
        });
        let agree = to.is_none_or(|to| to.address.is_ipv6() == address.is_ipv6());
        (agree && !addresses.is_empty()).then(|| Way::new(addresses, services, address.is_ipv6()))
    }

    /// Adds what public balancers forward to the destination. The service is the one that arrives there.
    fn through_balancers(
        &self,
        range: Option<&Addresses>,
        asked: &mut Packets,
        passage: &mut Passage,
        hops: &mut Vec<Hop>,
    ) {
        let estate = self.index.estate;
        for position in positions(self.to) {
            let fronts = self.index.fronts.get(position).into_iter().flatten();
            for front in fronts.filter_map(|front| estate.endpoints.get(*front)) {
                let Some(way) = self.start(None, Some(front), range, Services::all()) else {
                    continue;
                };
                let whole = Packets::new(way.addresses.clone(), self.services.clone());
                let tracer = Tracer::new(estate, Some(*position));
                for mut way in tracer.trace(way, None, Goal::Public(front)) {
                    let Some(port) = way.target.map(|target| target.port) else {
                        continue;
                    };
                    way.services = way.services.intersection(&match port {
                        Some(port) => self.services.protocols_with(port),
                        None => self.services.clone(),
                    });
                    if way.services.is_empty() {
                        continue;
                    }
                    let arriving = |packets: &Packets| {
                        let moved = packets.blocks().iter().map(|block| {
                            let services = port.map(|port| block.services.at_port(port));
                            let services = services.unwrap_or_else(|| block.services.clone());
                            Packets::new(block.addresses.clone(), services)
                        });
                        moved.collect()
                    };
                    *passage = passage.or(&Passage::of(&way, hops).map(arriving));
                    asked.add(&whole);
                }
            }
        }
    }

    /// Says which traffic a hop is about, unless that is all that was asked.
    fn part(&self, packets: &Packets, asked: &Packets, has_range: bool) -> Option<String> {
        let all = Addresses::from_iter(asked.blocks().iter().map(|it| it.addresses.clone()));
        let phrase = |(services, addresses): (Services, Addresses)| {
            let word = if positions(self.from).is_empty() {
                "from"
            } else {
                "to"
            };
            let services = (services != *self.services).then(|| services.phrases().join(" "));
            let addresses = (has_range && addresses != all).then(|| format!("{word} {addresses}"));
            Vec::from_iter(services.into_iter().chain(addresses)).join(" ")
        };
        let mut phrases = Vec::from_iter(packets.summary().into_iter().map(phrase));
        phrases.extend(client_ports(packets));
        phrases.retain(|phrase| !phrase.is_empty());
        (!phrases.is_empty()).then(|| phrases.join("; "))
    }

    fn name(&self, peer: &'a Peer) -> String {
        let Some(endpoint) = self.endpoints(peer).next() else {
            return match peer {
                Peer::Range(range) => range.to_string(),
                _ => "internet".to_owned(),
            };
        };
        let address = match peer {
            Peer::Private(_) => Some(endpoint.address),
            Peer::Public(_) => endpoint.public,
            _ => None,
        };
        let stopped = (endpoint.machine.is_stopped).then(|| "stopped, judged as if it ran".into());
        let details = Vec::from_iter(address.map(|it| it.to_string()).into_iter().chain(stopped));
        match details.is_empty() {
            true => endpoint.to_string(),
            false => format!("{endpoint} ({})", details.join(", ")),
        }
    }

    fn path(&self, verdict: Verdict, hops: Vec<Hop>) -> Path {
        Path {
            from: self.name(self.from),
            to: self.name(self.to),
            verdict,
            hops,
        }
    }
}
