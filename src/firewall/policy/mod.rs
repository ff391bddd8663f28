//! `kind: firewall`: one policy, compiled for each of its targets to that cloud's own documents.

mod allows;
mod aws;
mod azure;
mod document;
mod gcp;
mod keys;
mod rule;

pub(crate) use keys::Keys;

use super::{Access, Direction, Expectation, Peers, Ruleset, Symbol, SymbolKind};
use crate::engine;
use crate::error::{Error, Place, Result};
use crate::load::{Common, Located, Node};
use document::{Fields, restore_unknown};
use keys::{RuleKeys, Target};
use rule::{Rule, member_name};

/// The native documents of a policy. `all_policies` are those that `firewall:NAME` may name.
///
/// One that is to be deleted needs no valid rules: without them, the documents only name what the policy owns.
pub(crate) fn expand(policy: &Node, all_policies: &[&Node], absent: bool) -> Result<Vec<Node>> {
    match compile(policy, all_policies, false) {
        Err(_) if absent => compile(policy, all_policies, true),
        documents => documents,
    }
}

fn compile(policy: &Node, all_policies: &[&Node], absent: bool) -> Result<Vec<Node>> {
    let policy = Policy::parse(policy, all_policies, absent)?;
    let compile = |target: &Located<Target>| match (&target.aws, &target.gcp, &target.azure) {
        (Some(aws), None, None) => aws::compile(&policy, aws, &target.place),
        (None, Some(gcp), None) => gcp::compile(&policy, gcp, &target.place),
        (None, None, Some(azure)) => azure::compile(&policy, azure, &target.place),
        _ => Err(target
            .error("a target is exactly one of `aws`, `gcp` and `azure`")
            .hint("start each target with its own `- `")),
    };
    let documents = Error::gather(policy.keys.targets.iter().map(compile))?;
    let mut documents: Vec<_> = documents.into_iter().flatten().collect();
    if policy.node.holds_unknown() {
        documents
            .iter_mut()
            .for_each(|document| restore_unknown(document, policy.node));
    }
    Ok(documents)
}

/// What the native documents no longer show: host bits, and rules that can never match.
pub(crate) fn warnings(policy: &Node) -> Vec<String> {
    let Ok(policy) = Policy::parse(policy, &[], false) else {
        return Vec::new();
    };
    let written = policy
        .rules()
        .flat_map(|rule| rule.warnings.iter().cloned());
    written.chain(policy.ruleset().warnings()).collect()
}

/// The compiled rules have names of their own, and a security group has none for a deny.
pub(crate) fn cite(policy: &Node, question: &engine::Question) -> Vec<String> {
    let Ok(policy) = Policy::parse(policy, &[], false) else {
        return Vec::new();
    };
    let own = Symbol::new(SymbolKind::Group, policy.name());
    let explained = policy
        .ruleset()
        .with_alias("self", own)
        .explain_asked(question);
    let findings = explained.map(|it| it.findings).unwrap_or_default();
    let line = |rule: &Rule| {
        let found = findings.iter().find(|it| it.rule.label == rule.label())?;
        let verb = match (rule.access, found.condition.is_some()) {
            (Access::Allow, false) => "allows",
            (Access::Deny, false) => "denies",
            (Access::Allow, true) => "may allow",
            (Access::Deny, true) => "may deny",
        };
        let what = if findings.len() > 1 {
            "some of it"
        } else {
            "it"
        };
        let Place { file, line, .. } = &rule.place;
        Some(format!(
            "in the policy, {} ({file}:{line}) {verb} {what}",
            rule.label()
        ))
    };
    policy.rules().filter_map(line).collect()
}

struct Policy<'a> {
    node: &'a Node,
    others: &'a [&'a Node],
    keys: Keys,
    absent: bool,
    inbound: Vec<Rule>,
    /// `None` allows everything.
    outbound: Option<Vec<Rule>>,
}

impl<'a> Policy<'a> {
    fn parse(node: &'a Node, others: &'a [&'a Node], absent: bool) -> Result<Self> {
        // These shape the documents, while other values only pass into them.
        let tags = node
            .descendants()
            .filter_map(|target| target.get("target_tags"));
        if let Some(unknown) = tags
            .chain(node.get("name"))
            .find(|value| value.holds_unknown())
        {
            return Err(Error::input("this value is not known yet").at(&unknown.place));
        }
        let mut keys: Keys = node.parse_beside(Common::KEYS)?;
        keys.name.value = keys.name.trim().to_owned();
        if keys.targets.is_empty() {
            return Err((keys.targets.error("the policy has no target"))
                .hint("add one, such as `- aws: {vpc_id: vpc-0abc}`"));
        }
        let rules = |written: &Option<Vec<Located<RuleKeys>>>, direction| {
            let numbered = (1..).zip(written.iter().flatten().filter(|_| !absent));
            Error::gather(
                numbered.map(|(number, rule)| Rule::parse(rule, direction, number, &keys.name)),
            )
        };
        let inbound = rules(&keys.inbound, Direction::Inbound);
        let outbound = rules(&keys.outbound, Direction::Outbound);
        let expect = Expectation::validate_all(&keys.expect).err();
        let mistakes = [&inbound, &outbound].map(|rules| rules.as_ref().err().cloned());
        Error::all(mistakes.into_iter().flatten().chain(expect))?;
        Ok(Self {
            node,
            others,
            absent,
            inbound: inbound?,
            outbound: keys.outbound.as_ref().and(Some(outbound?)),
            keys,
        })
    }

    fn name(&self) -> &str {
        &self.keys.name
    }

    /// The directions that end in a deny.
    fn directions(&self) -> impl Iterator<Item = (Direction, &[Rule])> {
        let outbound = self.outbound.as_deref();
        std::iter::once((Direction::Inbound, self.inbound.as_slice()))
            .chain(outbound.map(|rules| (Direction::Outbound, rules)))
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.directions().flat_map(|(_, rules)| rules)
    }

    fn ruleset(&self) -> Ruleset {
        Ruleset::new(self.rules().flat_map(|rule| {
            let members = (rule.members.iter()).map(|name| Symbol::new(SymbolKind::Group, name));
            let families = rule.by_family().into_iter();
            families
                .map(|(services, addresses)| (services, addresses.into()))
                .chain([(rule.for_members(), Peers::members(members))])
                .map(|(services, peers)| {
                    super::Rule::new(rule.label(), rule.direction, rule.access, services, peers)
                })
        }))
    }

    /// The targets of the policy that a rule names with `firewall:NAME`.
    fn targets_of(&self, name: &Located<String>) -> Result<Vec<Target>> {
        let name_of = |policy: &Node| Some(policy.get("name")?.as_text()?.trim().to_owned());
        let is_named = |policy: &&&Node| name_of(policy).as_ref() == Some(&name.value);
        let named = Vec::from_iter(self.others.iter().filter(is_named));
        if named.is_empty() {
            let names = Vec::from_iter(self.others.iter().copied().filter_map(name_of));
            return Err(name
                .error(format!("the files define no policy `{}`", name.value))
                .hint("pass its file too")
                .suggest(name, names.iter().map(String::as_str)));
        }
        let targets = named.into_iter().filter_map(|policy| policy.get("targets"));
        // A target that does not parse is that policy's own mistake.
        Ok((targets.flat_map(Node::items))
            .filter_map(|target| target.parse().ok())
            .collect())
    }

    fn document(&self, kind: &str, place: &Place) -> Fields {
        Fields::new(place, serde_json::json!({"kind": kind}))
    }

    /// Adds `expect` and `allow_gap` to the document that stands for a target. `spell` gives that cloud's words
    /// for a policy's members.
    fn guard(
        &self,
        mut document: Fields,
        spell: impl Fn(&Located<String>) -> Result<Vec<String>>,
    ) -> Result<Fields> {
        if self.keys.allow_gap {
            document = document.with("allow_gap", true);
        }
        let Some(written) = self.node.get("expect").filter(|_| !self.absent) else {
            return Ok(document);
        };
        let mut expectations = written.items().to_vec();
        for (node, expectation) in expectations.iter_mut().zip(&self.keys.expect) {
            for (key, peers) in [("from", &expectation.from), ("to", &expectation.to)] {
                let Some(peers) = peers else { continue };
                let words = peers
                    .split()
                    .map(|word| match member_name(word, self.name()) {
                        Some(name) => spell(&Located {
                            value: name.to_owned(),
                            place: node.place.clone(),
                        }),
                        None => Ok(vec![word.to_owned()]),
                    });
                let words = Error::gather(words)?.concat();
                node.set(key, Node::from_json(words.into(), &node.place));
            }
        }
        Ok(document.list("expect", expectations))
    }
}

/// Whether two targets may mean one place. A value that is left out has a default that is not known here.
fn may_agree(one: &Option<Located<String>>, other: &Option<Located<String>>) -> bool {
    let fold = |text: &str| text.replace(' ', "").to_lowercase();
    match (one, other) {
        (Some(one), Some(other)) => fold(one) == fold(other),
        _ => true,
    }
}

fn no_target_beside(name: &Located<String>, place: &str) -> Error {
    name.error(format!(
        "the policy `{}` has no target in {place}",
        name.value
    ))
    .hint("give it one, or name its machines by their addresses")
}
