//! Compares each policy with its document, and orders the writes of its rules and associations.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use serde_json::{Map, Value, json};

use super::keys::Spec;
use super::policy::{self, PRIORITIES, Policy, Scope, network_link};
use super::rule::Rule;
use super::{OTHER_FIREWALLS, Write};
use crate::engine::{BatchPlan, Delta, Document, Files, Intent, Lifecycle, Sides, Writes, decide};
use crate::error::{Error, Result};
use crate::firewall::layer::Layer;
use crate::firewall::numbered::{self, Impasse, Limits, List, Step};
use crate::firewall::schedule::{self, Nouns, Planned, bridge_intent, is_own_bridge, move_intent};
use crate::gcp::{Call, Link};
use crate::load::State;
use crate::merge::{Findings, Path, Unwritten};

type Work = schedule::Work<Write>;

const CONTENTS: [&str; 3] = ["description", "networks", "rules"];
const NOUNS: Nouns = Nouns {
    firewall: "policy",
    firewalls: "policies",
    key: "networks",
};

pub fn plan(batch: &[Document<Spec>], scope: &Scope, files: &Files) -> BatchPlan<Write> {
    schedule::plan(batch, &NOUNS, |document| {
        let live = scope.find(document.spec.link.name())?;
        let planner = Planner {
            document,
            scope,
            batch,
            files,
        };
        let (delta, works) = decide(document, live.as_ref(), &planner)?;
        let id = live.map(|policy| policy.name);
        Ok(Planned { id, delta, works })
    })
}

struct Planner<'a> {
    document: &'a Document<Spec>,
    scope: &'a Scope,
    /// All the documents of the scope.
    batch: &'a [Document<Spec>],
    files: &'a Files,
}

fn write(method: Method, link: Link, body: Option<Value>) -> Write {
    Write {
        call: Call::compute(method, link, body),
        bridge: None,
    }
}

impl<'a> Planner<'a> {
    fn name(&self) -> &'a str {
        self.document.spec.link.name()
    }

    fn method(&self, name: &str) -> Result<Link> {
        self.document.spec.link.child(name)
    }

    /// The other present document that lists this network.
    fn other_owner(&self, network: &str) -> Option<&'a Document<Spec>> {
        self.batch.iter().find(|other| {
            other.spec.link.name() != self.name()
                && other.state() == State::Present
                && (other.spec.networks.as_ref()).is_some_and(|it| it.contains(network))
        })
    }

    /// What the document writes, and of the rest what a stack has not written before.
    fn wanted(&self, live: &Policy, findings: &mut Findings) -> Policy {
        let Document { spec, memory, .. } = self.document;
        let mut new = live.clone();
        if let Some(memory) = memory {
            let name = |priority: &u32| format!("[priority={priority}]");
            let item = |(priority, rule): (&u32, &Rule)| (name(priority), rule.view(*priority));
            let (old, written) = (live.rules.iter(), spec.rules.iter().flatten());
            let dropped = memory.track("rules", old.map(item), written.map(item), findings);
            (new.rules).retain(|priority, _| !dropped.contains(&name(priority)));

            let item = |network: &String| (network.clone(), Value::Null);
            let (old, written) = (live.networks.keys(), spec.networks.iter().flatten());
            let dropped =
                memory.track_unnamed("networks", old.map(item), written.map(item), findings);
            new.networks.retain(|network, _| !dropped.contains(network));

            let item = |text: &String| ("description".to_owned(), text.as_str().into());
            let (old, written) = ([item(&live.description)], spec.description.iter().map(item));
            if !memory.track("settings", old, written, findings).is_empty() {
                new.description.clear();
            }
        }
        if let Some(description) = &spec.description {
            new.description.clone_from(description);
        }
        if let Some(rules) = &spec.rules {
            new.rules.clone_from(rules);
        }
        if let Some(networks) = &spec.networks {
            new.networks = associations(networks, live);
        }
        new
    }

    fn check_networks(&self) -> Result<()> {
        let Document { spec, source, .. } = self.document;
        let refuse = |message: String, hint| Err(source.node.error("networks", message).hint(hint));
        for network in spec.networks.iter().flatten() {
            if let Some(other) = self.other_owner(network) {
                let other = other.spec.link.name();
                return refuse(
                    format!("the network {network} is also listed by the policy {other}"),
                    "a network has one global policy, and one in each region",
                );
            }
            let id = network_link(&spec.project, network)?.id();
            if self.scope.missing_networks.contains(network) && !self.files.defined.contains(&id) {
                return refuse(
                    format!(
                        "the network {network} does not exist in project {}",
                        spec.project
                    ),
                    "correct its name, or define it with a gcp.network document",
                );
            }
        }
        Ok(())
    }

    /// The policy that a network comes from. It is taken only from one whose own document shows that it leaves.
    fn giver(&self, network: &str) -> Result<Option<Policy>> {
        let Some(name) = self.scope.holders(network).find(|it| *it != self.name()) else {
            return Ok(None);
        };
        let holder = self.scope.find(name)?.unwrap_or_default();
        let lets_go = |document: &'a Document<Spec>| match document.state() {
            _ if document.spec.link.name() != name => false,
            State::Absent => true,
            State::Present => {
                let after = Planner { document, ..*self }.wanted(&holder, &mut Findings::default());
                !after.networks.contains_key(network)
            }
            _ => false,
        };
        if self.batch.iter().any(lets_go) {
            return Ok(Some(holder));
        }
        let message =
            format!("the network {network} uses the policy {name}, and can have only one here");
        Err(self.document.source.node.error("networks", message).hint(format!(
            "to move it, add a document for {name} to this run, with `networks` that leave it out or `state: absent`"
        )))
    }

    /// Attaches and detaches networks, and adds what each move means for the network's traffic.
    fn moves(&self, old: &Policy, new: &Policy, delta: &mut Delta) -> Result<Writes<Work>> {
        let (own, mut works) = (Some(self.name().to_owned()), Vec::new());
        let mut show = |network: &str, before: &Layer, after: &Layer| {
            let traffic = delta.traffic.get_or_insert_default();
            traffic.add_on(&format!("network {network}"), before.traffic_to(after));
        };
        for (network, association) in &old.networks {
            if new.networks.contains_key(network) {
                continue;
            }
            let work = if self.other_owner(network).is_some() {
                Work::Yield
            } else {
                show(network, &old.layer(), &Layer::default());
                let link = self.method("removeAssociation")?.with("name", association);
                let write = write(Method::POST, link, None);
                Work::Move {
                    from: own.clone(),
                    to: None,
                    write,
                }
            };
            works.push((move_intent(network), work));
        }
        for (network, association) in &new.networks {
            if old.networks.contains_key(network) {
                continue;
            }
            let giver = self.giver(network)?;
            let before = giver.as_ref().map(Policy::layer).unwrap_or_default();
            show(network, &before, &new.layer());
            let mut link = self.method("addAssociation")?;
            if giver.is_some() {
                link = link.with("replaceExistingAssociation", "true");
            }
            let target = network_link(&self.document.spec.project, network)?;
            let body =
                json!({"name": association, "attachmentTarget": target.relative().join("/")});
            let work = Work::Move {
                from: giver.map(|policy| policy.name),
                to: own.clone(),
                write: write(Method::POST, link, Some(body)),
            };
            works.push((move_intent(network), work));
        }
        Ok(works)
    }

    fn without_bridges(&self, live: &Policy) -> Policy {
        let mut policy = live.clone();
        (policy.rules).retain(|priority, rule| !is_own_bridge(self.document, *priority, rule));
        policy
    }

    fn refusal(&self, impasse: Impasse) -> Error {
        let mut message = "no hitless order was found for the rules".to_owned();
        if let Some((priority, gap)) = impasse.gap {
            message += &format!(": at rule {priority}, {gap}");
        }
        self.document.source.node.error("rules", message).hint(
            "leave gaps between the priorities; or write the new rules as a policy of another name, to which each network moves in one step",
        )
    }

    fn rule_writes(&self, live: &Policy, new: &Policy, delta: &mut Delta) -> Result<Writes<Work>> {
        // Networks leave before the rules change, and come afterwards.
        let steps = if keeps_a_network(live, new) {
            // Google's quota counts the attributes of rules, and its own refusal stops a change in a safe state.
            let limits = Limits {
                numbers: PRIORITIES,
                room: usize::MAX,
            };
            let [old, wanted] = [live, new].map(|policy| {
                List::from_iter(
                    policy
                        .rules
                        .clone()
                        .into_iter()
                        .chain(live.defaults.clone()),
                )
            });
            numbered::hitless_order(&old, &wanted, &limits).map_err(|it| self.refusal(it))?
        } else {
            numbered::any_order(&live.rules, &new.rules)
        };
        let temporary = steps.iter().filter(|step| step.is_bridge);
        let views = temporary.filter_map(|step| Some(step.after.as_ref()?.view(step.number)));
        let views = Vec::from_iter(views);
        if !views.is_empty() {
            delta.diffs.push(schedule::bridges(json!({"rules": views})));
        }
        steps.iter().map(|step| self.rule_write(step)).collect()
    }

    fn rule_write(&self, step: &Step<Rule>) -> Result<(Intent, Work)> {
        let priority = step.number;
        let keyed =
            |name| Ok::<_, Error>(self.method(name)?.with("priority", &priority.to_string()));
        let Some(rule) = &step.after else {
            let write = write(Method::POST, keyed("removeRule")?, None);
            return Ok((
                Intent::part("remove", [format!("rule {priority}")]),
                Work::Rule(write),
            ));
        };
        let link = match step.before {
            Some(_) => keyed("patchRule")?,
            None => self.method("addRule")?,
        };
        let mut write = write(
            Method::POST,
            link,
            Some(rule.body(priority, step.before.as_ref())),
        );
        let intent = match step.is_bridge {
            true => bridge_intent(priority, rule),
            false => Intent::part("set", [format!("rule {priority} to {rule}")]),
        };
        write.bridge = step.is_bridge.then(|| intent.to_string());
        Ok((intent, Work::Rule(write)))
    }
}

fn keeps_a_network(old: &Policy, new: &Policy) -> bool {
    old.networks.keys().any(|it| new.networks.contains_key(it))
}

/// Each network with its association. A new one is named after its network, unless that name is taken.
fn associations(networks: &BTreeSet<String>, live: &Policy) -> BTreeMap<String, String> {
    let mut taken = BTreeSet::from_iter(live.networks.values().cloned());
    let entry = |network: &String| {
        let numbered = (1..).map(|number| format!("association-{number}"));
        let mut names = std::iter::once(network.clone()).chain(numbered);
        let existing = live.networks.get(network).cloned();
        let name = existing.or_else(|| names.find(|name| taken.insert(name.clone())));
        (network.clone(), name.unwrap_or_default())
    };
    networks.iter().map(entry).collect()
}

impl Lifecycle for Planner<'_> {
    type Resource = Policy;
    type Draft = Policy;
    type Write = Work;

    fn observe(&self, live: Option<&Policy>) -> Delta {
        Delta {
            warnings: self.document.spec.warnings.clone(),
            ..Delta::of(live.map(Policy::response).unwrap_or_default())
        }
    }

    fn describes(&self) -> bool {
        self.document.source.has_any(&CONTENTS) || !self.document.spec.expect.is_empty()
    }

    fn compare(&self, live: Option<&Policy>, delta: &mut Delta) -> Result<Policy> {
        let blank = Policy {
            name: self.name().to_owned(),
            ..Policy::default()
        };
        let old = live.unwrap_or(&blank);
        let new = self.wanted(old, &mut delta.findings);
        delta.wanted = Some(std::sync::Arc::new(new.clone()));
        let only_reads = self.document.state() == State::Check;
        let result = if only_reads { old } else { &new };
        result.layer().check_all(&self.document.spec.expect)?;
        if !only_reads {
            self.check_networks()?;
        } else if !self.document.source.has_any(&CONTENTS) {
            return Ok(new);
        }
        if self.document.wants_unwritten && self.document.spec.rules.is_none() {
            let item = |(priority, rule): (&u32, &Rule)| {
                Unwritten::new(
                    Path::default().key("rules"),
                    &["priority"],
                    rule.view(*priority),
                )
            };
            delta.findings.unwritten = new.rules.iter().map(item).collect();
        }
        let before = live.map(|live| self.without_bridges(live).view());
        delta.show(Sides::of_rules(before.unwrap_or_default(), new.view()));
        delta.differs |= old.rules != new.rules;
        if delta.differs {
            delta.notes.push(OTHER_FIREWALLS.to_owned());
            // A network that comes or goes has lines of its own.
            if only_reads
                || keeps_a_network(old, &new)
                || old.networks.len() + new.networks.len() == 0
            {
                delta.traffic = Some(old.layer().traffic_to(&new.layer()));
            }
        }
        Ok(new)
    }

    /// Google adds its default rules first, so the rules and networks follow in the next round.
    fn create(&self, policy: Policy, delta: &mut Delta) -> Result<Writes<Work>> {
        delta.response = policy.response();
        delta.will_learn(&["id", "creationTimestamp", "selfLink"]);
        let body = json!({"name": policy.name, "description": policy.description});
        let insert = write(Method::POST, self.document.spec.link.parent(), Some(body));
        let mut works = vec![(Intent::Create, Work::Create(insert))];
        works.extend(self.moves(&Policy::default(), &policy, delta)?);
        Ok(works)
    }

    fn update(&self, live: &Policy, policy: Policy, delta: &mut Delta) -> Result<Writes<Work>> {
        delta.response = policy.response();
        let mut works = Vec::new();
        // It goes first, since any other write changes the fingerprint.
        if live.description != policy.description {
            let body = json!({"description": policy.description, "fingerprint": live.fingerprint});
            let patch = write(Method::PATCH, self.document.spec.link.clone(), Some(body));
            works.push((Intent::part("set", ["the description"]), Work::Label(patch)));
        }
        works.extend(self.rule_writes(live, &policy, delta)?);
        works.extend(self.moves(live, &policy, delta)?);
        Ok(works)
    }

    fn delete(&self, policy: &Policy, delta: &mut Delta) -> Result<Writes<Work>> {
        delta.show(Sides::of_rules(policy.view(), Value::Null));
        let mut works = self.moves(policy, &Policy::default(), delta)?;
        let delete = write(Method::DELETE, self.document.spec.link.clone(), None);
        works.push((Intent::Delete, Work::Delete(delete)));
        Ok(works)
    }

    fn undo(&self, live: Option<&Policy>, delta: &mut Delta) -> Result<Value> {
        let link = &self.document.spec.link;
        let Some(live) = live else {
            return Ok(policy::document(link, Map::new()));
        };
        if self.document.state() == State::Absent {
            let loss = |field| format!("the kind has no key for its {field}");
            delta.undo.losses.extend(live.extras.keys().map(loss));
        }
        let keys = self.without_bridges(live).keys();
        Ok(delta.narrow(policy::document(link, keys), &CONTENTS))
    }
}
