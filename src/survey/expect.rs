//! `kind: expect`: connections that must get through the planned estate, or must not.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Scope, Survey, scopes_of};
use crate::engine::{Assertion, Engine, Prospect};
use crate::error::{Error, Place, Result};
use crate::firewall::{Access, Words};
use crate::load::{Located, Many, Node};
use crate::reach::{Estate, Question, Verdict};

pub(crate) const ASSERTION: Assertion = Assertion {
    name: "expect",
    schema: Keys::json_schema,
    validate: |node| parse(node).map(drop),
    verify: |engine, documents, plan| verify(engine, documents, plan).boxed(),
};

/// Connections that must be allowed or denied once the files are applied, or nothing is written.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// Each is judged as `reach -f` judges it.
    flows: Located<Vec<Located<FlowKeys>>>,
    /// What to read: aws:[PROFILE/]REGION, azure:SUBSCRIPTION or gcp:PROJECT. By default, what the files use.
    #[serde(rename = "in")]
    scopes: Option<Many<Located<String>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FlowKeys {
    /// Services that must get through, such as `tcp:5432`.
    allow: Option<Words>,
    /// Services that must not.
    deny: Option<Words>,
    /// An address, a network, `internet`, a machine's id or name, a group or tag, or `all`.
    from: Words,
    /// Written like `from`.
    to: Words,
}

struct Flow {
    access: Access,
    question: Question,
    place: Place,
}

fn parse(node: &Node) -> Result<(BTreeSet<Scope>, Vec<Flow>)> {
    let keys: Keys = node.parse_beside(&["kind"])?;
    if keys.flows.is_empty() {
        return Err(keys
            .flows
            .error("`flows` is empty, so nothing would be checked"));
    }
    let flow = |keys: &Located<FlowKeys>| {
        let (access, services) = Access::one_of(keys.allow.as_ref(), keys.deny.as_ref())
            .ok_or_else(|| keys.error("a flow takes exactly one of `allow` and `deny`"))?;
        let question = Question::new(services, &keys.from, &keys.to);
        Ok(Flow {
            access,
            question: question.map_err(|error| error.at(&keys.place))?,
            place: keys.place.clone(),
        })
    };
    let scope =
        |text: &Located<String>| text.parse::<Scope>().map_err(|error| error.at(&text.place));
    let scopes = Error::gather(keys.scopes.iter().flat_map(|all| &all.0).map(scope))?;
    Ok((
        BTreeSet::from_iter(scopes),
        Error::gather(keys.flows.iter().map(flow))?,
    ))
}

/// What the documents name under `in`.
pub(crate) fn scopes(documents: &[Node]) -> impl Iterator<Item = Scope> {
    documents
        .iter()
        .filter_map(|node| parse(node).ok())
        .flat_map(|(scopes, _)| scopes)
}

async fn verify(engine: &Engine, documents: &[Node], plan: &[Prospect]) -> Result<()> {
    let mut by_scopes = BTreeMap::<_, Vec<Flow>>::new();
    for node in documents {
        let (written, flows) = parse(node)?;
        let scopes = if written.is_empty() {
            scopes_of(plan)
        } else {
            written
        };
        if scopes.is_empty() {
            let error = Error::input("the files name no region, subscription or project to read");
            return Err(error
                .at(&node.place)
                .hint("add `in:`, such as `in: aws:eu-west-1`"));
        }
        by_scopes.entry(scopes).or_default().extend(flows);
    }
    let mut errors = Vec::new();
    for (scopes, flows) in by_scopes {
        let destinations = flows
            .iter()
            .map(|flow| flow.question.destinations())
            .collect();
        let estate = Survey::read(engine, scopes, plan, &destinations)
            .await?
            .estate(plan);
        if let Some(flow) = flows.first().filter(|_| estate.endpoints.is_empty()) {
            let place = &flow.place;
            let warning =
                format!("{place}: no machine was found, so the flows prove nothing; check `in`");
            engine.context.warn(&warning);
        }
        errors.extend(
            flows
                .iter()
                .filter_map(|flow| Some(flow.check(&estate).err()?.at(&flow.place))),
        );
    }
    Error::all(errors)
}

impl Flow {
    fn check(&self, estate: &Estate) -> Result<()> {
        let answer = self.question.ask(estate)?;
        let wanted = match self.access {
            Access::Allow => Verdict::Allowed,
            Access::Deny => Verdict::Denied,
        };
        if answer.verdict == wanted {
            return Ok(());
        }
        let found = match answer.verdict {
            Verdict::Partly => "would be partly allowed".to_owned(),
            Verdict::Unknown => "that is unknown".to_owned(),
            verdict => format!("would be {verdict}"),
        };
        let mut message = format!("{} must be {wanted}, but {found}", self.question);
        let mut failing = answer.paths.iter().filter(|path| path.verdict != wanted);
        if let Some(path) = failing.next() {
            let cause = path.cause(wanted).map(|hop| format!(": {hop}"));
            message += &format!(
                "; from {} to {}{}",
                path.from,
                path.to,
                cause.unwrap_or_default()
            );
        }
        let hint = match estate.doubts.is_empty() {
            true => "`cloudbare reach -f` shows each hop",
            false => {
                "a change that is not modelled has to be applied from files without this document"
            }
        };
        Err(Error::input(message).hint(hint))
    }
}
