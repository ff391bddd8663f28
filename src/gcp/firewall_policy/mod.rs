//! `gcp.firewall_policy`: a global or regional network firewall policy, with its rules and its networks.

mod keys;
mod plan;
mod policy;
pub(super) mod reach;
pub(super) mod rule;

use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use serde_json::Value;

use self::keys::{Keys, Spec};
use self::policy::{Policy, Scope, network_link};
use super::{Call, Gcp, Link, account, quirks};
use crate::context::Task;
use crate::engine::{
    BatchPlan, Delta, Document, Done, Explanation, Files, Identity, Kind, Question, Sides, Source,
    Verdict,
};
use crate::error::{Cause, Error, Result};
use crate::firewall::layer::Layer;
use crate::load::State;

const OTHER_FIREWALLS: &str = "VPC rules and other policies are not read: they may decide first, and they decide what this policy passes on";

pub(crate) struct FirewallPolicy;

pub(crate) struct Write {
    call: Call,
    /// Names the temporary rule that it makes.
    bridge: Option<String>,
}

impl Spec {
    /// What can be said without the live policy: its warnings, or the expectations that its rules break.
    fn review(&self) -> Result<Vec<String>> {
        let mut warnings = self.warnings.clone();
        if let Some(rules) = self.rules.as_ref().map(rule::layer) {
            rules.check_all(&self.expect)?;
            warnings.extend(rules.warnings());
        }
        Ok(warnings)
    }
}

#[async_trait]
impl Kind for FirewallPolicy {
    const NAME: &'static str = "gcp.firewall_policy";
    const FIREWALL: bool = true;
    const JOINT: bool = true;
    const READ_LAG: Duration = Duration::from_secs(10);

    type Cloud = Gcp;
    type Keys = Keys;
    type Spec = Spec;
    type Live = Scope;
    type Write = Write;

    async fn parse(keys: Keys, source: &Source, gcp: &Gcp) -> Result<Spec> {
        let project = gcp.project_in(&source.node, keys.project.as_deref());
        let project = project.await?;
        keys.check(project, source)
    }

    fn identity(spec: &Spec) -> Identity {
        let id = |network: &String| Some(network_link(&spec.project, network).ok()?.id());
        Identity {
            id: spec.link.id(),
            address: spec.link.to_string(),
            name: spec.link.name().to_owned(),
            account: account(&spec.project),
            batch: Some(spec.link.parent().id()),
            needs: spec.networks.iter().flatten().filter_map(id).collect(),
            ..Identity::default()
        }
    }

    async fn read(gcp: &Gcp, documents: &[Document<Spec>], _: &Files, _: &Task) -> Result<Scope> {
        Scope::read(gcp, documents).await
    }

    fn plan(documents: &[Document<Spec>], scope: &Scope, files: &Files) -> BatchPlan<Write> {
        plan::plan(documents, scope, files)
    }

    async fn execute(gcp: &Gcp, Write { call, bridge }: &Write, task: &Task) -> Result<Done> {
        gcp.write(call, task).await.map_err(|mut error| {
            if call.method == Method::POST && is_stale(&error) {
                error = error.because(Cause::Stale);
            }
            match bridge {
                Some(bridge) => error.during(bridge),
                None => error,
            }
        })
    }

    async fn foresee(_: &Gcp, Document { spec, .. }: &Document<Spec>) -> Result<Delta> {
        spec.review()?;
        let traffic = |rules| Layer::default().traffic_to(&rule::layer(rules));
        Ok(Delta {
            traffic: spec.rules.as_ref().map(traffic),
            ..Delta::default()
        })
    }

    fn review(documents: &[Document<Spec>]) -> Vec<Result<Vec<String>>> {
        documents.iter().map(|it| it.spec.review()).collect()
    }

    fn explain(
        documents: &[Document<Spec>],
        live: Option<&Scope>,
        question: &Question,
    ) -> Result<Vec<Explanation>> {
        let mut explanations = Vec::new();
        for document in documents {
            let (spec, address) = (&document.spec, document.spec.link.to_string());
            let rules = match live.map(|scope| scope.find(spec.link.name())).transpose()? {
                Some(Some(policy)) => Some(policy.layer()),
                _ if document.state() == State::Absent => continue,
                Some(None) => {
                    let error = Error::failed(format!("{address} does not exist"));
                    return Err(error.hint("apply it first, or leave out --live"));
                }
                None => spec.rules.as_ref().map(rule::layer),
            };
            let mut explanation = match rules {
                Some(rules) => rules.answer(&address, question)?,
                None => Explanation {
                    address,
                    verdict: Verdict::Undecided,
                    reasons: vec!["`rules` is left out; --live reads it".to_owned()],
                },
            };
            explanation.reasons.push(OTHER_FIREWALLS.to_owned());
            explanations.push(explanation);
        }
        Ok(explanations)
    }

    async fn unmanaged(
        gcp: &Gcp,
        documents: &[Document<Spec>],
        files: &Files,
        _: &Task,
    ) -> Result<Vec<Delta>> {
        let spec = &Document::only(documents)?.spec;
        let mut strays = Vec::new();
        for (name, live) in Scope::list(gcp, spec).await?.of_users() {
            let link = spec.link.parent().child(name)?;
            if files.defined.contains(&link.id())
                || files.deleted.contains(&link.id())
                || documents.iter().any(|it| it.spec.link.name() == name)
            {
                continue;
            }
            let view = Policy::read(live).map_or_else(|_| live.clone(), |policy| policy.view());
            strays.push(Delta {
                address: Some(link.to_string()),
                diffs: vec![Sides::of_rules(view, Value::Null)],
                ..Delta::of(live.clone())
            });
        }
        Ok(strays)
    }
}

/// Whether Compute refused a write since a priority is taken, or is empty: the read was out of date.
fn is_stale(error: &Error) -> bool {
    let signs = ["same priorities", "does not contain a rule"];
    let message = error.message().to_lowercase();
    error.status() == Some(400) && signs.iter().any(|sign| message.contains(sign))
}

/// Whether the link is to a network policy. A hierarchical one is in no project.
pub(super) fn is_at(link: &Link) -> bool {
    quirks::is_compute(link, "firewallPolicies") && link.project().is_some()
}

/// A live network policy as a document of this kind. `None` for anything else, and for one that the kind cannot say.
pub(super) fn export(link: &Link, live: &Value) -> Option<Value> {
    if !is_at(link) {
        return None;
    }
    let policy = Policy::read(live).ok().filter(|it| it.extras.is_empty())?;
    let mut keys = policy.keys();
    keys.retain(|_, value| value != "");
    Some(policy::document(link, keys))
}
