//! Turns an entry into items: loops, conditions, variables, expansion and the kind's own checks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use super::entry::{Entry, Form};
use super::item::{Item, Status};
use super::{Engine, Identity, Mode, Source, unknown};
use crate::context::Polling;
use crate::error::{Error, Result};
use crate::load::{Common, Data, Key, MAX_VALUES, Node, State, UNKNOWN, Variables};
use crate::secret::MASK;

const MAX_LOOP_ITEMS: usize = 20_000;
/// These are evaluated apart from the rest of a document.
const CONTROL_KEYS: [&str; 3] = ["loop", "when", "until"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Run(Mode),
    /// Read the resource as it is, because another one's address is made from it.
    Peek,
}

pub(super) struct Resolver<'a> {
    pub engine: &'a Engine,
    pub purpose: Purpose,
    /// The documents that expand into others, which may refer to each other.
    pub expanding: &'a [Node],
    pub result_used: bool,
    /// Its unknown values come from an action that `check` may not send.
    pub unchecked: bool,
    /// Counts the values that loops and variables produce.
    pub produced: &'a AtomicUsize,
}

/// One pass through a document's loop.
struct Instance {
    node: Node,
    variables: Variables,
    status: Status,
    conditional: bool,
    warnings: Vec<String>,
    secret_paths: Vec<String>,
}

impl Resolver<'_> {
    pub async fn items(&self, entry: &Entry, variables: &Variables) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for instance in self.instances(entry, variables)? {
            let status = instance.status;
            // One mistake, repeated by a loop, is reported once.
            match self.expand(entry, &instance).await {
                Ok(expanded) => items.extend(expanded),
                Err(_) if matches!(status, Status::Skipped | Status::Idle) => {
                    items.push(self.unparsed(entry.form.name(), instance.node.clone(), &instance))
                }
                Err(error) => {
                    unknown::real_mistakes(error.at(&entry.node.place), &instance.node)?;
                    items.push(self.unparsed(entry.form.name(), instance.node.clone(), &instance));
                }
            }
        }
        Ok(items)
    }

    /// The documents that an entry stands for, before they are expanded or parsed.
    pub fn nodes(&self, entry: &Entry, variables: &Variables) -> Result<Vec<Node>> {
        let instances = self.instances(entry, variables)?.into_iter();
        Ok(instances
            .filter(|instance| instance.status != Status::Skipped)
            .map(|instance| own_keys(&instance.node))
            .collect())
    }

    fn instances(&self, entry: &Entry, variables: &Variables) -> Result<Vec<Instance>> {
        let Some(written) = entry.node.get("loop") else {
            return Ok(vec![self.instance(entry, variables.clone())?]);
        };
        let values = match variables.render(written)?.map(|values| values.to_json()) {
            Some(Value::Array(values)) if values.len() <= MAX_LOOP_ITEMS => values,
            Some(Value::Array(_)) => {
                return Err(
                    Error::input(format!("a loop has at most {MAX_LOOP_ITEMS} items"))
                        .at(&written.place),
                );
            }
            Some(unknown) if unknown == UNKNOWN => {
                let instance = self.instance(entry, variables.with("item", unknown))?;
                let status = if instance.status == Status::Ready {
                    Status::Waiting
                } else {
                    instance.status
                };
                return Ok(vec![Instance { status, ..instance }]);
            }
            _ => {
                let error = Error::input("`loop` must be a list").at(&written.place);
                return Err(
                    error.hint("write a list, or \"{{ name }}\" for a variable that holds one")
                );
            }
        };
        values
            .into_iter()
            .map(|value| self.instance(entry, variables.with("item", value)))
            .collect()
    }

    fn instance(&self, entry: &Entry, variables: Variables) -> Result<Instance> {
        let holds = match entry.node.get("when") {
            Some(when) if self.purpose != Purpose::Peek || entry.uses.is_empty() => {
                // "Create it unless it exists" must not turn into "delete it unless it exists".
                entry
                    .guards
                    .iter()
                    .fold(variables.clone(), |variables, name| {
                        variables.with(name, UNKNOWN.into())
                    })
                    .holds(when)?
            }
            _ => Some(true),
        };
        let mut node = self.render(entry, &variables, holds == Some(false))?;
        if entry.templated || entry.node.get("loop").is_some() {
            let size = node.size();
            if self.produced.fetch_add(size, Relaxed) + size > MAX_VALUES {
                let error = Error::input(format!(
                    "loops and variables produce more than {MAX_VALUES} values"
                ));
                return Err(error
                    .hint("split the work into several runs")
                    .at(&node.place));
            }
        }
        let state = node
            .get("state")
            .and_then(|state| state.parse().ok())
            .unwrap_or(State::Present);
        let misspelt = node
            .get("state")
            .is_some_and(|state| state.parse::<State>().is_err());
        let (mut status, mut warnings) = (Status::Ready, Vec::new());
        let unguarded = holds.is_none() && !entry.guards.is_empty();
        warnings.extend(
            unguarded.then(|| "its `when` depends on a result, so `delete` ignores it".to_owned()),
        );
        let place = node.place.clone();
        let secret_paths = [
            entry.secret_paths.clone(),
            super::taint::holding(&node, &self.engine.context.secrets),
        ]
        .concat();
        match (self.purpose, state) {
            _ if holds == Some(false) => status = Status::Skipped,
            _ if misspelt => {}
            (Purpose::Run(Mode::Delete), State::Check | State::SpecialPost)
            | (Purpose::Peek, State::SpecialPost) => status = Status::Idle,
            (Purpose::Run(Mode::Delete), _) => {
                node.set("state", Node::from_json(json!("absent"), &place))
            }
            (Purpose::Peek, _) => node.set("state", Node::from_json(json!("check"), &place)),
            (Purpose::Run(Mode::Apply), _) => {}
        }
        if entry.absent || self.purpose == Purpose::Peek {
            self.keep_known(&mut node);
        } else if self.unchecked && !unknown::blocks_planning(&node) {
            let paths = unknown::prune_definition(&mut node);
            warnings.extend(
                paths
                    .iter()
                    .map(|path| format!("unchecked: {path} comes from an action that was refused")),
            );
        }
        if status == Status::Ready && unknown::blocks_planning(&node) {
            status = Status::Waiting;
            if self.unchecked {
                status = Status::Skipped;
                warnings
                    .push("unchecked: it needs the answer of an action that was refused".into());
            } else if entry.absent && entry.reads.is_empty() {
                status = Status::Skipped;
                warnings.push(
                    "its address comes from a resource that does not exist, or from an action"
                        .into(),
                );
            }
        }
        Ok(Instance {
            node,
            variables,
            status,
            conditional: holds.is_none() && !unguarded,
            warnings,
            secret_paths,
        })
    }

    fn render(&self, entry: &Entry, variables: &Variables, skipped: bool) -> Result<Node> {
        let only_address = entry.absent || self.purpose == Purpose::Peek;
        let entries = entry
            .node
            .entries()
            .iter()
            .filter(|(key, _)| !CONTROL_KEYS.contains(&key.name.as_str()));
        let entries = Error::gather(entries.map(|(key, value)| {
            let needed =
                !only_address || key.name == "state" || self.is_address_key(&entry.node, key);
            let value = match entry.templated {
                false => Some(value.clone()),
                true if needed && !skipped => variables.render(value)?,
                true => variables.render_leniently(value)?,
            };
            Ok(value.map(|value| (key.clone(), value)))
        }))?;
        let mut node = Node {
            place: entry.node.place.clone(),
            data: Data::Map(entries.into_iter().flatten().collect()),
        };
        if let Some(until) = entry
            .node
            .get("until")
            .filter(|_| self.purpose != Purpose::Peek)
        {
            node.set("until", until.clone());
        }
        Ok(node)
    }

    /// A `definition` may hold the address, but most of it never does.
    fn is_address_key(&self, node: &Node, key: &Key) -> bool {
        key.name != "definition" && (self.engine.catalog.is_address_key)(node, &key.name)
    }

    /// Drops what is unknown and no part of the address.
    fn keep_known(&self, node: &mut Node) {
        // Without a part of its address, a definition could fit another resource.
        if !(self.engine.catalog.is_address_key)(node, "definition") {
            unknown::prune_definition(node);
        }
        let unknown = node.entries().iter().filter(|(key, value)| {
            value.holds_unknown()
                && !matches!(key.name.as_str(), "state" | "definition")
                && !self.is_address_key(node, key)
        });
        for name in unknown.map(|(key, _)| key.name.clone()).collect::<Vec<_>>() {
            node.remove(&name);
        }
    }

    async fn expand(&self, entry: &Entry, instance: &Instance) -> Result<Vec<Item>> {
        let Form::Expanded(expander) = entry.form else {
            return Ok(vec![
                self.parse(entry.form, instance.node.clone(), instance)
                    .await?,
            ]);
        };
        let own = own_keys(&instance.node);
        let absent = common_of(&instance.node)?.state == State::Absent;
        let mut items = Vec::new();
        for mut node in (expander.expand)(&own, &self.expanding.iter().collect::<Vec<_>>(), absent)?
        {
            for (key, value) in instance.node.entries() {
                if Common::KEYS.contains(&key.name.as_str()) && node.get(&key.name).is_none() {
                    node.set(&key.name, value.clone());
                }
            }
            let form = Form::of(self.engine.catalog, &node, &instance.variables)?;
            let mut item = match self.parse(form, node.clone(), instance).await {
                Ok(item) => item,
                Err(error) => unknown::real_mistakes(error, &node)
                    .map(|()| self.unparsed(form.name(), node, instance))?,
            };
            item.origin = own.get("name").and_then(Node::as_text);
            items.push(item);
        }
        if let Some(first) = items.first_mut().filter(|_| !absent) {
            first.warnings.extend((expander.warnings)(&own));
        }
        Ok(items)
    }

    async fn parse(&self, form: Form, node: Node, instance: &Instance) -> Result<Item> {
        let Form::Native(kind) = form else {
            return Err(Error::input("a policy cannot hold another"));
        };
        if !kind.is_firewall() {
            self.engine.context.secrets.learn_written(&node.to_json());
        }
        let mut masked = false;
        node.each_text(&mut |text| masked |= text.contains(MASK));
        if masked {
            let error = Error::input(format!(
                "this document holds the mask {MASK} in place of a value"
            ));
            return Err(error.hint("put the value back, for example as \"{{ env.NAME }}\", or render with --show-secrets"));
        }
        let common = common_of(&node)?;
        let polling = common.polling()?;
        if common.state == State::SpecialPost && !kind.has_actions() {
            let error = node.error("state", format!("{} has no actions", kind.name()));
            return Err(
                error.hint("`special-post` is for azure.resource, gcp.resource and aws.resource")
            );
        }
        if common.force_async && kind.is_firewall() {
            let error = node.error(
                "force_async",
                "a firewall cannot be written without waiting",
            );
            return Err(
                error.hint("remove `force_async`: a safe order of writes needs each to finish")
            );
        }
        let source = Source { node, common };
        let (spec, identity) = kind.parse(&self.engine.clients, &source).await?;
        if source.common.until.is_some()
            && source.common.state == State::SpecialPost
            && !identity.only_fetches
        {
            let error = source
                .node
                .error("until", "`until` would send this action again and again");
            return Err(error.hint("put `until` on a document with `state: check` that follows it"));
        }
        Ok(Item {
            parsed: Some((kind, spec)),
            identity: Arc::new(identity),
            polling,
            status: instance.status,
            ..self.item(kind.name(), source, instance)
        })
    }

    /// An item that is known by little more than its line.
    fn unparsed(&self, kind_name: &'static str, node: Node, instance: &Instance) -> Item {
        let mut known = node.clone();
        if let Data::Map(entries) = &mut known.data {
            entries.retain(|(_, value)| !value.holds_unknown());
        }
        let name = node.get("name").and_then(Node::as_text).unwrap_or_default();
        let address = node
            .get("path")
            .and_then(Node::as_text)
            .unwrap_or_else(|| name.clone());
        let address = if address.is_empty() {
            node.place.to_string()
        } else {
            address
        };
        let source = Source {
            node,
            common: common_of(&known).unwrap_or_default(),
        };
        Item {
            identity: Arc::new(Identity {
                address,
                name,
                ..Identity::default()
            }),
            ..self.item(kind_name, source, instance)
        }
    }

    fn item(&self, kind_name: &'static str, source: Source, instance: &Instance) -> Item {
        Item {
            kind_name,
            source: Arc::new(source),
            parsed: None,
            identity: Arc::default(),
            origin: None,
            status: if instance.status == Status::Ready {
                Status::Waiting
            } else {
                instance.status
            },
            conditional: instance.conditional,
            polling: Polling::default(),
            variables: instance.variables.clone(),
            result_used: self.result_used,
            warnings: instance.warnings.clone(),
            secret_paths: instance.secret_paths.clone(),
        }
    }
}

fn with_keys(node: &Node, keep: impl Fn(&str) -> bool) -> Node {
    let entries = node.entries().iter().filter(|(key, _)| keep(&key.name));
    Node {
        place: node.place.clone(),
        data: Data::Map(entries.cloned().collect()),
    }
}

fn own_keys(node: &Node) -> Node {
    with_keys(node, |key| !Common::KEYS.contains(&key))
}

fn common_of(node: &Node) -> Result<Common> {
    with_keys(node, |key| key != "kind" && Common::KEYS.contains(&key)).parse()
}
