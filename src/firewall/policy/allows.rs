//! Turns first-match rules into allows alone, by taking the denies out of the allows that follow them.

use std::collections::BTreeMap;

use super::rule::Rule;
use crate::error::{Error, Result};
use crate::firewall::{Access, Addresses, Protocol, Services};

const CLOUD: &str = "EC2";

/// These services, from or to any of these addresses.
type Flows = (Services, Addresses);

/// What is left of one allow rule.
pub(super) struct Allow<'a> {
    pub rule: &'a Rule,
    pub by_address: Vec<Flows>,
    /// For each of the rule's `members`.
    pub by_member: Vec<Services>,
}

/// Fails where the answer would depend on the addresses of a policy's members, which only the cloud knows.
pub(super) fn allows(rules: &[Rule]) -> Result<Vec<Allow<'_>>> {
    let mut earlier = Earlier::default();
    let mut allows = Vec::new();
    for rule in rules {
        if rule.access == Access::Allow {
            allows.push(earlier.allow(rule));
        } else {
            earlier.deny(rule);
        }
    }
    Error::gather(allows)
}

/// What the rules so far have decided.
#[derive(Default)]
struct Earlier<'a> {
    allowed: Vec<Flows>,
    allowed_members: BTreeMap<&'a str, Services>,
    /// Without what was allowed before them, so that a later allow is cut no more than it must be.
    denied: Vec<(&'a Rule, Flows)>,
    denied_members: Vec<(&'a Rule, &'a str, Services)>,
}

impl<'a> Earlier<'a> {
    fn deny(&mut self, rule: &'a Rule) {
        let flows = subtract(rule.by_family(), &self.allowed);
        self.denied
            .extend(flows.into_iter().map(|flows| (rule, flows)));
        for name in &rule.members {
            let undecided = self.undecided(name, &rule.for_members());
            let services = undecided.into_iter().map(|(services, _)| services);
            self.denied_members.push((rule, name, services.collect()));
        }
    }

    fn allow(&mut self, rule: &'a Rule) -> Result<Allow<'a>> {
        let by_address = subtract(rule.by_family(), self.denied_flows());
        for (services, _) in subtract(by_address.clone(), &self.allowed) {
            self.spare_denied_members(rule, &services)?;
        }
        let by_member = (rule.members.iter()).map(|name| self.allow_members(rule, name));
        let by_member = by_member.collect::<Result<Vec<_>>>()?;
        self.allowed.extend(by_address.iter().cloned());
        Ok(Allow {
            rule,
            by_address,
            by_member,
        })
    }

    /// A group rule holds at every address, so each service must be allowed at all of them or at none.
    fn allow_members(&mut self, rule: &Rule, name: &'a str) -> Result<Services> {
        let wanted = rule.for_members().minus(&self.denied_to(name));
        let undecided = self.undecided(name, &wanted);
        let undecided: Services = undecided.into_iter().map(|flows| flows.0).collect();
        self.spare_denied_members(rule, &undecided)?;
        let mut services = wanted;
        for (deny, (denied, _)) in &self.denied {
            if denied.overlaps(&undecided) {
                let denied = denied.intersection(&undecided);
                return Err(unknowable(rule, deny, &denied, name));
            }
            services = services.minus(denied);
        }
        let allowed = self.allowed_members.entry(name).or_default();
        *allowed = allowed.union(&services);
        Ok(services)
    }

    fn spare_denied_members(&self, rule: &Rule, services: &Services) -> Result<()> {
        let mut denies = self.denied_members.iter();
        match denies.find(|(_, _, denied)| denied.overlaps(services)) {
            Some((deny, name, denied)) => {
                Err(unknowable(rule, deny, &denied.intersection(services), name))
            }
            None => Ok(()),
        }
    }

    /// Where a member of `name` can be without any rule so far deciding these services for it.
    fn undecided(&self, name: &str, services: &Services) -> Vec<Flows> {
        let allowed = self.allowed_members.get(name).cloned().unwrap_or_default();
        let services = services.minus(&allowed).minus(&self.denied_to(name));
        let without = |protocol| services.minus(&Services::protocol(protocol));
        let everywhere = vec![
            (without(Protocol::ICMPV6), Addresses::any().ipv4()),
            (without(Protocol::ICMP), Addresses::any().ipv6()),
        ];
        subtract(everywhere, self.allowed.iter().chain(self.denied_flows()))
    }

    fn denied_to(&self, name: &str) -> Services {
        (self.denied_members.iter())
            .filter(|(_, denied, _)| *denied == name)
            .map(|(_, _, services)| services.clone())
            .collect()
    }

    fn denied_flows(&self) -> impl Iterator<Item = &Flows> {
        self.denied.iter().map(|(_, flows)| flows)
    }
}

fn unknowable(rule: &Rule, deny: &Rule, services: &Services, name: &str) -> Error {
    let deny = deny.label();
    let reason = format!(
        "a security group has no deny, and what {deny} takes out of it for {services} depends on which \
         machines are members of `{name}`"
    );
    rule.refuse(CLOUD, reason).hint(format!(
        "move it above {deny}, or keep their services apart"
    ))
}

/// Splits by service alone, so the flows never outnumber the ports and protocols that the rules name.
fn subtract<'a>(mut flows: Vec<Flows>, holes: impl IntoIterator<Item = &'a Flows>) -> Vec<Flows> {
    for (hole_services, hole_addresses) in holes {
        let mut cut = Vec::new();
        for (services, addresses) in &mut flows {
            if services.overlaps(hole_services) && addresses.overlaps(hole_addresses) {
                cut.push((
                    services.intersection(hole_services),
                    addresses.minus(hole_addresses),
                ));
                *services = services.minus(hole_services);
            }
        }
        flows.extend(cut);
    }
    let mut merged: BTreeMap<Addresses, Services> = BTreeMap::new();
    for (services, addresses) in flows {
        if !services.is_empty() && !addresses.is_empty() {
            let shared = merged.entry(addresses).or_default();
            *shared = shared.union(&services);
        }
    }
    (merged.into_iter())
        .map(|(addresses, services)| (services, addresses))
        .collect()
}
