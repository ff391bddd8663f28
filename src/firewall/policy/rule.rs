//! A policy's rules, checked.

use super::keys::RuleKeys;
use crate::error::{Error, Place, Result};
use crate::firewall::{Access, Addresses, Direction, Network, Protocol, Services, located_words};
use crate::load::Located;

pub(super) struct Rule {
    pub place: Place,
    /// Counted from 1 in its direction.
    pub number: usize,
    pub direction: Direction,
    pub access: Access,
    /// As written; see [`Rule::for_ipv4`] and its siblings.
    services: Services,
    pub addresses: Addresses,
    /// The policies whose members it names. `self` is the policy's own name.
    pub members: Vec<Located<String>>,
    pub description: Option<Located<String>>,
    pub warnings: Vec<String>,
}

impl Rule {
    pub fn parse(
        keys: &Located<RuleKeys>,
        direction: Direction,
        number: usize,
        policy: &str,
    ) -> Result<Self> {
        let (access, services) = Access::one_of(keys.allow.as_ref(), keys.deny.as_ref())
            .ok_or_else(|| keys.error("a rule takes exactly one of `allow` and `deny`"))?;
        let (peers, other) = direction.far_and_near(&keys.from, &keys.to);
        let Some(peers) = (peers.as_ref()).filter(|peers| !peers.is_empty() && other.is_none())
        else {
            let key = direction.preposition();
            return Err(keys
                .error(format!("an {direction} rule names its peers with `{key}`"))
                .hint(format!("for every address, write `{key}: any`")));
        };
        let mut rule = Self {
            place: keys.place.clone(),
            number,
            direction,
            access,
            services: Services::parse(services).map_err(|why| services.error(why))?,
            addresses: Addresses::default(),
            members: Vec::new(),
            description: keys.description.clone(),
            warnings: Vec::new(),
        };
        let mut addresses = Vec::new();
        for (peer, word) in located_words(peers) {
            match member_name(word, policy) {
                Some(name) if rule.members.iter().any(|known| known.value == name) => {}
                Some(name) => rule.members.push(Located {
                    value: name.to_owned(),
                    place: peer.place.clone(),
                }),
                None => addresses.push(rule.address(word).map_err(|why| peer.error(why))?),
            }
        }
        rule.addresses = addresses.into_iter().collect();
        if rule.members.is_empty() && rule.by_family().is_empty() {
            return Err(services.error("ICMPv6 needs an IPv6 peer"));
        }
        Ok(rule)
    }

    fn address(&mut self, word: &str) -> Result<Addresses, String> {
        if Addresses::named(word).is_none() && !Network::is_meant_by(word) {
            return Err(format!(
                "`{word}` is not a peer; write a network, `any`, `internet`, `self` or `firewall:NAME`"
            ));
        }
        Addresses::parse(word, &mut self.warnings)
    }

    pub fn for_ipv4(&self) -> Services {
        if self.services.is_all() {
            return self.services.clone();
        }
        self.services.minus(&Services::protocol(Protocol::ICMPV6))
    }

    pub fn for_ipv6(&self) -> Services {
        self.services.for_ipv6()
    }

    /// A member may have addresses of both families.
    pub fn for_members(&self) -> Services {
        self.for_ipv4().union(&self.for_ipv6())
    }

    /// What it matches by address: one entry for each family that it has.
    pub fn by_family(&self) -> Vec<(Services, Addresses)> {
        let families = [
            (self.for_ipv4(), self.addresses.ipv4()),
            (self.for_ipv6(), self.addresses.ipv6()),
        ];
        (families.into_iter())
            .filter(|(services, addresses)| !services.is_empty() && !addresses.is_empty())
            .collect()
    }

    pub fn label(&self) -> String {
        format!("{} rule {}", self.direction, self.number)
    }

    pub fn refuse(&self, cloud: &str, reason: impl std::fmt::Display) -> Error {
        let label = self.label();
        Error::input(format!("{label} cannot be expressed on {cloud}: {reason}")).at(&self.place)
    }
}

pub(super) fn member_name<'a>(word: &'a str, policy: &'a str) -> Option<&'a str> {
    if word.eq_ignore_ascii_case("self") {
        return Some(policy);
    }
    let (prefix, name) = word.split_once(':')?;
    prefix.eq_ignore_ascii_case("firewall").then(|| name.trim())
}

/// Numbers the runs of allows and of denies: even for denies, odd for allows. Order matters only between runs, so
/// a priority taken from the run stays as it is when a rule is added to one.
pub(super) fn runs(rules: &[Rule]) -> impl Iterator<Item = (usize, &Rule)> {
    rules.iter().scan(0, |run, rule| {
        if (*run % 2 == 1) != (rule.access == Access::Allow) {
            *run += 1;
        }
        Some((*run, rule))
    })
}
