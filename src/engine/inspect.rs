//! Questions about a run that write nothing: `validate`, `render` and `explain`.

use std::sync::Arc;

use futures::future::join_all;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::catalog::{AnyKind, Anything};
use super::item::{Item, Status, items_of};
use super::outcome::{Effect, Outcome};
use super::reuse::{Leftovers, drop_waits_for_missing};
use super::template::Form;
use super::{Document, Options, Run, Stage, only, unknown};
use crate::context::Polling;
use crate::error::{Error, Result};
use crate::load::{Data, Node, State, Style};

/// What `explain` asks, as the user typed it.
#[derive(Debug, Clone)]
pub(crate) struct Question {
    pub service: String,
    pub inbound: bool,
    pub peer: String,
}

/// One firewall's answer.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Explanation {
    pub address: String,
    pub verdict: Verdict,
    /// A line for each rule that decides a part, and for what cannot be seen.
    pub reasons: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Allowed,
    Denied,
    Partly,
    /// It depends on something that cannot be seen.
    Undecided,
}

/// The parsed items of one batch, each with its index in the list that they came from.
pub(super) type Group = (AnyKind, Vec<(usize, Document<Anything>)>);

pub(super) fn groups<'a>(items: impl Iterator<Item = &'a Item>) -> Vec<Group> {
    let mut groups = IndexMap::<_, Group>::new();
    for (index, item) in items.enumerate().filter(|(_, item)| item.is_active()) {
        if let (Some((kind, _)), Some(document)) =
            (&item.parsed, item.document(&Options::default()))
        {
            let group = groups
                .entry(item.batch().ok_or(index))
                .or_insert((*kind, Vec::new()));
            group.1.push((index, document));
        }
    }
    groups.into_values().collect()
}

pub(super) fn documents((_, members): &Group) -> Vec<&Document<Anything>> {
    members.iter().map(|(_, document)| document).collect()
}

impl Run {
    /// Gives each document the warnings and errors that need no network.
    pub fn review(&mut self) -> Result<()> {
        let items = self.units.iter().flat_map(|unit| &unit.items);
        let mut outcomes: Vec<_> = items
            .map(|item| Outcome::of(item, Effect::Settled))
            .collect();
        for group in groups(items_of(&self.units)) {
            let findings = group.0.calls.review(&documents(&group))?;
            for ((index, document), finding) in group.1.iter().zip(findings) {
                match finding {
                    Ok(warnings) => outcomes[*index].warnings.extend(warnings),
                    Err(error) => {
                        outcomes[*index].error =
                            unknown::forgive(error, &document.source.node).err()
                    }
                }
            }
        }
        self.outcomes = vec![outcomes];
        Ok(())
    }

    /// The documents with their variables filled in, as values that read back the same. One that waits for
    /// results keeps those expressions.
    pub fn rendered(&self) -> Vec<Value> {
        let mut documents: Vec<(usize, Value)> = Vec::new();
        let mut leftovers = Leftovers::new(&self.engine.context.secrets);
        for unit in &self.units {
            let (template, variables) = (
                &self.templates.all[unit.template],
                self.templates.variables(unit.template),
            );
            let mut fill = |node: &Node| leftovers.fill_known(template, &variables, node);
            let is_expanded = |item: &Arc<Item>| {
                item.origin.is_some() && item.set_aside.is_none() && !item.conditional
            };
            let is_native = matches!(template.form, Form::Native(_));
            let has_loop = template.node.get("loop").is_some();
            if !template.reads.is_empty()
                && (is_native || has_loop || !unit.items.iter().all(is_expanded))
            {
                documents.push((unit.template, fill(&template.node)));
                continue;
            }
            for item in unit
                .items
                .iter()
                .filter(|item| item.status != Status::Skipped)
            {
                let mut node = item.source.node.clone();
                restore_expressions(&mut node, &template.node);
                if item.status == Status::Released {
                    node.set(
                        "state",
                        Node::from_json("released".into(), &template.node.place),
                    );
                }
                documents.push((unit.template, fill(&node)));
            }
        }
        let mut later = None;
        for (template, document) in documents.iter_mut().rev() {
            // A name can be registered only once.
            if later.replace(*template) == Some(*template)
                && let Some(fields) = document.as_object_mut()
            {
                fields.shift_remove("register");
            }
        }
        let mut documents = Vec::from_iter(documents.into_iter().map(|(_, document)| document));
        drop_waits_for_missing(&mut documents);
        let variables = leftovers.document();
        let (secrets, stack) = (&self.engine.context.secrets, self.stack.iter());
        let assertions = Vec::from_iter(self.assertions.iter().map(Node::to_json));
        (stack
            .map(|stack| &stack.document)
            .chain(&variables)
            .chain(&assertions)
            .chain(&documents))
        .map(|document| secrets.mask_written(document))
        .collect()
    }

    /// With `live`, the results that the firewalls use are read first.
    pub async fn explain(&self, question: &Question, live: bool) -> Result<Vec<Explanation>> {
        let is_firewall = |item: &Item| {
            let mut kinds = self.engine.catalog.kinds.iter();
            kinds
                .find(|kind| kind.name == item.kind_name)
                .is_none_or(|kind| kind.is_firewall)
        };
        let mut planned = Vec::new();
        if live
            && items_of(&self.units)
                .any(|item| is_firewall(item) && item.status == Status::Deferred)
        {
            planned = self.pass(Stage::Plan).await.concat();
        }
        let planned = planned.iter().filter_map(|outcome| outcome.item.as_deref());
        let items: Vec<_> = match planned.clone().next() {
            Some(_) => planned.collect(),
            None => items_of(&self.units).collect(),
        };
        let firewalls = items.into_iter().filter(|item| {
            only::is_asked_for(item, &self.options)
                && is_firewall(item)
                && !item.is_inert()
                && (live || item.state() != State::Absent)
        });
        let (open, known): (Vec<&Item>, Vec<&Item>) = firewalls.partition(|item| match live {
            true => item.status == Status::Deferred,
            false => item.parsed.is_none() || item.set_aside.as_ref().is_some_and(decides_traffic),
        });
        for item in known.iter().filter(|_| live) {
            self.engine.announce(&item.identity.account);
        }
        let task = self.engine.task(Polling::default());
        let live = live.then_some((&self.engine.clients, &self.files, &task));
        let groups = groups(known.iter().copied());
        let answers = (groups.iter()).map(async |group| {
            group
                .0
                .calls
                .explain(&documents(group), live, question)
                .await
        });
        let mut answers = join_all(answers)
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .concat();
        for answer in answers.iter_mut().filter(|_| live.is_none()) {
            let is_its = |item: &&&Item| {
                (item.origin.as_ref()).is_some_and(|policy| {
                    item.identity.address == answer.address
                        || answer.address.starts_with(&format!("policy {policy} in "))
                })
            };
            let cited = known
                .iter()
                .find(is_its)
                .and_then(|item| self.cite(item, question));
            answer.reasons.extend(cited.unwrap_or_default());
        }
        answers.extend(open.into_iter().map(|item| Explanation {
            address: item.identity.address.clone(),
            verdict: Verdict::Undecided,
            reasons: vec!["some of its values are known only after apply".into()],
        }));
        if answers.is_empty() {
            return Err(Error::input("the files define no firewall"));
        }
        Ok(answers)
    }

    /// The lines of the policy that an item was expanded from which decide the traffic.
    fn cite(&self, item: &Item, question: &Question) -> Option<Vec<String>> {
        let template = self.templates.all.get(item.key.document)?;
        let Form::Expanded(expander) = &template.form else {
            return None;
        };
        let is_its = |policy: &&Node| {
            let name = policy.get("name").and_then(Node::as_text);
            policy.place == template.node.place
                && name.as_deref().map(str::trim) == item.origin.as_deref()
        };
        let policy = self.templates.policies.iter().find(is_its)?;
        Some((expander.cite)(policy, question))
    }
}

pub(super) fn decides_traffic(set_aside: &Node) -> bool {
    (set_aside.entries().iter())
        .any(|(key, _)| !matches!(key.name.as_str(), "tags" | "description"))
}

/// Puts back the expression that each unknown value came from, and makes all other text literal.
fn restore_expressions(node: &mut Node, written: &Node) {
    match &mut node.data {
        Data::Unknown(_) => *node = written.find(&node.place).unwrap_or(node).clone(),
        Data::Text(_, style) => *style = Style::Literal,
        Data::List(items) => items
            .iter_mut()
            .for_each(|item| restore_expressions(item, written)),
        Data::Map(entries) => {
            for (key, value) in entries {
                key.name = crate::load::protect(&key.name);
                restore_expressions(value, written);
            }
        }
        _ => {}
    }
}
