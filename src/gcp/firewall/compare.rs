//! One document against its own live rule.

use serde_json::{Value, json};

use super::keys::Spec;
use super::plan::sides;
use super::rule::Rule;
use super::{Firewall, Live, NETWORKS, export};
use crate::engine::{Delta, Document, Files, Kind, Lifecycle, Writes, decide};
use crate::error::{Error, Result};
use crate::gcp::Link;
use crate::gcp::resource::no_network;

/// Gives no writes, since those are ordered for a whole network.
pub fn compare(
    document: &Document<Spec>,
    old: Option<&Rule>,
    live: &Live,
    files: &Files,
) -> Result<Delta> {
    let Document { spec, source, .. } = document;
    let may_move = spec.in_any_network || (source.common.replace && spec.rule.is_some());
    if let Some(old) = old.filter(|old| old.network != spec.network.name() && !may_move) {
        let message = format!(
            "a rule named {} exists in network {}, not {}",
            old.name,
            old.network,
            spec.network.name()
        );
        let hint = "names are unique in a project: choose another, correct `network`, or add `replace: true` to move the rule";
        return Err(source.node.error("network", message).hint(hint));
    }
    Ok(decide(
        document,
        old,
        &Comparison {
            document,
            live,
            files,
        },
    )?
    .0)
}

struct Comparison<'a> {
    document: &'a Document<Spec>,
    live: &'a Live,
    files: &'a Files,
}

impl<'a> Lifecycle for Comparison<'a> {
    const CARRIES_OVER: bool = true;

    type Resource = Rule;
    type Draft = &'a Rule;
    type Write = ();

    fn observe(&self, old: Option<&Rule>) -> Delta {
        let spec = &self.document.spec;
        let network =
            old.and_then(|old| Link::reference(&spec.project, NETWORKS, &old.network).ok());
        let response = old.and_then(|old| self.live.rules.get(&*old.name));
        Delta {
            pinned_to: network.iter().map(Link::id).collect(),
            warnings: spec.warnings.clone(),
            ..Delta::of(response.cloned().unwrap_or_default())
        }
    }

    fn describes(&self) -> bool {
        self.document.spec.rule.is_some()
    }

    fn compare(&self, old: Option<&Rule>, delta: &mut Delta) -> Result<&'a Rule> {
        let Document {
            spec,
            source,
            force_update,
            ..
        } = self.document;
        let new = spec
            .rule
            .as_ref()
            .ok_or_else(|| Error::input("the rule's values are not known yet"))?;
        if old != Some(new) {
            delta.show(sides(old, Some(new)));
        }
        delta.differs = old != Some(new) || *force_update;
        if old.is_some_and(|old| old.names_targets() && !new.names_targets()) {
            let warning =
                "the rule loses its targets, so it will apply to every machine in the network";
            delta.warnings.push(warning.into());
        }
        delta.immutable = old.and_then(|old| new.fixed_difference(old)).map(|key| {
            let what = match key {
                "direction" | "network" => format!("`{key}`"),
                _ => "`allowed` or `denied`".to_owned(),
            };
            let error = source
                .node
                .error(key, format!("a rule's {what} cannot change in place"));
            error.hint("add `replace: true`; a temporary rule bridges the change")
        });
        Ok(new)
    }

    fn create(&self, new: &Rule, delta: &mut Delta) -> Result<Writes<()>> {
        let Document { spec, source, .. } = self.document;
        let network = &spec.network;
        if self.live.missing_networks.contains(network.name())
            && !self.files.defined.contains(&network.id())
        {
            return Err(no_network(network).at(source.node.place_of(["network"])));
        }
        let own = spec.link.relative().join("/");
        let mut response = new.insert_body(&spec.project);
        response.insert(
            "selfLink".into(),
            format!("https://www.googleapis.com/compute/v1/{own}").into(),
        );
        delta.response = Value::Object(response);
        Ok(Vec::new())
    }

    fn update(&self, _: &Rule, _: &Rule, _: &mut Delta) -> Result<Writes<()>> {
        Ok(Vec::new())
    }

    fn delete(&self, old: &Rule, delta: &mut Delta) -> Result<Writes<()>> {
        delta.show(sides(Some(old), None));
        Ok(Vec::new())
    }

    fn undo(&self, old: Option<&Rule>, _: &mut Delta) -> Result<Value> {
        let spec = &self.document.spec;
        let name = spec.link.name();
        match old.and(self.live.rules.get(name)) {
            Some(live) => export(live, &spec.project),
            None => Ok(json!({
                "kind": Firewall::NAME, "project": spec.project, "name": name, "network": spec.network.name(),
            })),
        }
    }
}
