//! One member in one role, which is the unit that is compared, added and removed.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::merge::checksum;
use crate::report::{Flow, Line, Traffic};

const PUBLIC: [&str; 2] = ["allUsers", "allAuthenticatedUsers"];
/// After these comes an e-mail address or a domain, whose case Google ignores.
const CASELESS: [&str; 4] = ["user", "group", "serviceAccount", "domain"];
const EXACT: [&str; 7] = [
    "principal",
    "principalSet",
    "principalHierarchy",
    "deleted",
    "projectOwner",
    "projectEditor",
    "projectViewer",
];

pub(super) type Grants = BTreeSet<Grant>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Grant {
    pub role: String,
    pub condition: Option<Condition>,
    pub member: Member,
}

/// When a binding applies. Bindings that differ in any of these keys are different bindings.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    /// A short name.
    #[serde(default)]
    pub title: String,
    /// What it is for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// In the Common Expression Language.
    pub expression: String,
}

impl Condition {
    pub fn trimmed(&self) -> Self {
        Self {
            title: self.title.trim().into(),
            description: self.description.trim().into(),
            expression: self.expression.trim().into(),
        }
    }
}

/// A principal, in the one spelling by which it is compared.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Member(String);

impl Member {
    /// Takes any text, since a live policy may hold sorts of members that are not known here.
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let among = |words: &[&'static str], word: &str| {
            (words.iter().copied()).find(|known| known.eq_ignore_ascii_case(word))
        };
        Self(match text.split_once(':') {
            None => among(&PUBLIC, text).unwrap_or(text).to_owned(),
            Some((sort, name)) => match among(&CASELESS, sort) {
                Some(sort) => format!("{sort}:{}", name.trim().to_ascii_lowercase()),
                None => format!("{}:{name}", among(&EXACT, sort).unwrap_or(sort)),
            },
        })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let member = Self::new(text);
        let sorts = || CASELESS.into_iter().chain(EXACT);
        let (sort, name) = member.0.split_once(':').unwrap_or((&member.0, ""));
        let is_whole = match sort {
            "user" | "group" => name.contains('@'),
            // A Kubernetes service account is PROJECT.svc.id.goog[NAMESPACE/NAME].
            "serviceAccount" => name.contains(['@', '[']),
            _ => !name.is_empty() && sorts().any(|known| known == sort),
        };
        if member.is_public() || (is_whole && !name.contains(char::is_control)) {
            return Ok(member);
        }
        let error = Error::input(format!("`{text}` is not a member"))
            .hint("write it like user:EMAIL, group:EMAIL, serviceAccount:EMAIL or domain:DOMAIN");
        Err(match sorts().any(|known| known == sort) {
            true => error,
            false => error.suggest(sort, sorts().chain(PUBLIC)),
        })
    }

    /// Anyone can get a Google account, so `allAuthenticatedUsers` is everyone too.
    pub fn is_public(&self) -> bool {
        PUBLIC.contains(&&*self.0)
    }

    /// The address of a service account that a user has made, and its project.
    pub fn service_account(&self) -> Option<(&str, &str)> {
        let address = self.0.strip_prefix("serviceAccount:")?;
        let (_, domain) = address.split_once('@')?;
        Some((address, domain.strip_suffix(".iam.gserviceaccount.com")?))
    }
}

pub(super) fn parse_role(text: &str) -> Result<String> {
    let role = text.trim();
    let parts = Vec::from_iter(role.split('/'));
    let is_role = matches!(
        parts[..],
        ["roles", _] | ["projects" | "organizations", _, "roles", _]
    );
    if is_role && !parts.contains(&"") && !role.contains(char::is_whitespace) {
        return Ok(role.to_owned());
    }
    Err(Error::input(format!("`{text}` is not a role"))
        .hint("write it like roles/pubsub.viewer or projects/PROJECT/roles/NAME"))
}

impl Grant {
    /// What a stack's record calls it. It is stored, so it must never change.
    pub fn name(&self) -> String {
        let condition = self.condition.as_ref().map(|it| checksum(&json!(it)));
        let condition = condition.map(|sum| format!(" if {sum:08x}"));
        let (role, Member(member)) = (&self.role, &self.member);
        format!("{role} {member}{}", condition.unwrap_or_default())
    }

    /// A binding of this grant's role and condition.
    pub fn binding(&self, members: Value) -> Value {
        self.with_condition(json!({"role": self.role, "members": members}))
    }

    fn with_condition(&self, mut fields: Value) -> Value {
        if let Some(condition) = &self.condition {
            fields["condition"] = json!(condition);
        }
        fields
    }
}

/// One line of a diff for each grant.
pub(super) fn view(grants: &Grants) -> Value {
    let line = |it: &Grant| it.with_condition(json!({"role": it.role, "member": it.member}));
    match grants.is_empty() {
        true => Value::Null,
        false => json!({"grants": Value::from_iter(grants.iter().map(line))}),
    }
}

/// As a document writes them.
pub(super) fn bindings(grants: &Grants) -> Value {
    let mut groups = BTreeMap::<_, (&Grant, Vec<&Member>)>::new();
    for grant in grants {
        let group = groups.entry((&grant.role, &grant.condition));
        group.or_insert((grant, Vec::new())).1.push(&grant.member);
    }
    (groups.into_values())
        .map(|(first, members)| first.binding(json!(members)))
        .collect()
}

/// What a change opens to everyone, and closes. `None` if it is about named members only.
pub(super) fn exposure(gained: &Grants, lost: &Grants) -> Option<Traffic> {
    let mut traffic = Traffic::default();
    for (opens, grants) in [(true, gained), (false, lost)] {
        for grant in grants.iter().filter(|grant| grant.member.is_public()) {
            let (role, Member(member)) = (&grant.role, &grant.member);
            let detail = (grant.condition.as_ref()).map(|it| format!("if {}", it.title));
            let words = [role, "to", member].into_iter().chain(detail.as_deref());
            traffic.lines.push(Line {
                opens,
                text: Vec::from_iter(words).join(" "),
                internet: opens,
            });
            let flow = Flow {
                direction: "inbound".into(),
                service: role.clone(),
                peer: member.clone(),
                detail,
                internet: true,
            };
            match opens {
                true => traffic.opened.push(flow),
                false => traffic.closed.push(flow),
            }
        }
    }
    (!traffic.lines.is_empty()).then_some(traffic)
}
