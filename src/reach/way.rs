//! One way that a connection can take: the filters and routes that it meets, and those that its reply does.

use super::filter::{Check, End};
use super::{Endpoint, Guard, Hop, Obstacle, Target, Verdict, host};
use crate::firewall::{Addresses, Direction, Packets, Services};

#[derive(Clone)]
pub(super) enum Step<'a> {
    Filter(Box<Check<'a>>),
    /// It has one verdict for all that takes this way.
    Fixed(Hop),
    /// A new connection starts here, from another client port.
    Translate,
}

#[derive(Clone)]
pub(super) struct Way<'a> {
    /// Those of the end that lies outside the estate. Between two endpoints, all.
    pub addresses: Addresses,
    pub services: Services,
    pub steps: Vec<Step<'a>>,
    /// The reply's steps, last first.
    pub back: Vec<Step<'a>>,
    /// Set once a balancer has chosen it.
    pub target: Option<&'a Target>,
    pub is_ipv6: bool,
}

pub(super) fn own_end(endpoint: &Endpoint) -> End<'_> {
    End {
        groups: &endpoint.groups,
        ..End::among(host(endpoint.address))
    }
}

pub(super) fn fixed(at: &dyn ToString, verdict: Verdict, rule: impl Into<String>) -> Hop {
    Hop::new(at.to_string(), verdict, rule.into(), Packets::default())
}

impl<'a> Way<'a> {
    pub fn new(addresses: Addresses, services: Services, is_ipv6: bool) -> Self {
        Self {
            addresses,
            services,
            steps: Vec::new(),
            back: Vec::new(),
            target: None,
            is_ipv6,
        }
    }

    pub fn packets(&self) -> Packets {
        Packets::new(self.addresses.clone(), self.services.clone())
    }

    /// Past the endpoint's stateful filters, and nothing else.
    pub fn straight_to(mut self, to: &'a Endpoint) -> Self {
        self.pass_guards(to, Direction::Inbound, [&own_end(to), &End::default()]);
        self
    }

    pub fn at(&self, addresses: Addresses) -> Self {
        Self {
            addresses,
            ..self.clone()
        }
    }

    pub fn of(&self, services: Services) -> Self {
        Self {
            services,
            ..self.clone()
        }
    }

    pub fn then(mut self, hop: Hop) -> Self {
        self.steps.push(Step::Fixed(hop));
        self
    }

    pub fn meet(self, endpoint: &Endpoint, obstacle: Option<&Obstacle>) -> Self {
        match obstacle {
            Some(Obstacle::Stop(why)) => self.then(fixed(endpoint, Verdict::Denied, why)),
            Some(Obstacle::Doubt(why)) => self.then(fixed(endpoint, Verdict::Unknown, why)),
            None => self,
        }
    }

    pub fn translate(&mut self) {
        self.steps.extend(self.back.drain(..).rev());
        self.steps.push(Step::Translate);
    }

    fn check(&self, guard: &'a Guard, direction: Direction, ends: [&End<'a>; 2]) -> Check<'a> {
        Check {
            guard,
            direction,
            near: ends[0].clone(),
            far: ends[1].clone(),
            port: self.target.and_then(|target| target.port),
            is_reply: false,
            is_ipv6: self.is_ipv6,
        }
    }

    pub fn pass_guards(&mut self, of: &'a Endpoint, direction: Direction, ends: [&End<'a>; 2]) {
        let mut guards = Vec::from_iter(of.guards.iter());
        if direction == Direction::Outbound {
            guards.reverse();
        }
        for guard in guards {
            let check = self.check(guard, direction, ends);
            self.steps.push(Step::Filter(check.into()));
        }
    }

    /// An ACL keeps no state, so the reply meets it too.
    pub fn pass_acl(&mut self, of: &'a Endpoint, direction: Direction, far: &End<'a>) {
        let Some(acl) = &of.subnet.acl else {
            return;
        };
        let there = self.check(acl, direction, [&own_end(of), far]);
        let reply = Check {
            direction: direction
                .far_and_near(Direction::Outbound, Direction::Inbound)
                .0,
            is_reply: true,
            ..there.clone()
        };
        self.steps.push(Step::Filter(there.into()));
        self.back.push(Step::Filter(reply.into()));
    }
}
