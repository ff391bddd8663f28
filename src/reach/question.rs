//! `reach`: judges each pair of a source and a destination, and gives one verdict for them all.

use std::fmt;

use super::pair::{Pair, Tally};
use super::peer::{Index, Peer};
use super::{Estate, Hop, Verdict};
use crate::error::{Cause, Error, Result};
use crate::firewall::{Addresses, Network, Packets, Protocol, Services, Words, checked_peers};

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

/// A ping has no code but 0, so a rule for that code allows all of `icmp:8`.
fn as_sent(services: Services) -> Services {
    let pings = [(Protocol::ICMP, 8), (Protocol::ICMPV6, 128)];
    pings
        .into_iter()
        .fold(services, |services, (protocol, ping)| {
            let [any_code, real] =
                [None, Some(0)].map(|code| Services::icmp(protocol, Some(ping), code));
            match services.covers(&any_code) && !services.covers(&Services::protocol(protocol)) {
                true => services.minus(&any_code).union(&real),
                false => services,
            }
        })
}

impl Question {
    /// Fails on a bad service or a mistyped address.
    pub fn new(services: &[String], from: &Words, to: &Words) -> Result<Self> {
        Ok(Self {
            services: as_sent(Services::parse(services).map_err(Error::input)?),
            from: checked_peers(from).map_err(Error::input)?,
            to: checked_peers(to).map_err(Error::input)?,
        })
    }

    /// The addresses of the estate at which its connections may arrive.
    pub fn destinations(&self) -> Addresses {
        let each = self.to.iter().map(|word| match word.parse::<Network>() {
            Ok(network) => network.net().into(),
            Err(_) if word.eq_ignore_ascii_case("internet") => Addresses::default(),
            Err(_) => Addresses::any(),
        });
        each.collect()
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
