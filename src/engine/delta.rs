//! What a kind tells the engine: how each resource differs from its document, and the writes that close the gap.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value, json};

use super::Sides;
use super::stack::UniqueId;
use crate::error::{Error, Result};
use crate::load::{More, UnknownPaths};
use crate::merge::{self, Dialect, Findings, Merged, Path};
use crate::placeholder::{CHANGED_MASK, MASK, UNKNOWN};
use crate::report::{Action, Traffic};

#[derive(Debug, Clone, Default)]
pub(crate) struct Delta {
    /// Set by [`decide`](super::decide).
    pub action: Action,
    /// Replaces the identity's address where the read found a better one, such as an id that the cloud chose.
    pub address: Option<String>,
    /// Whether to write. A forced update does so without a diff.
    pub differs: bool,
    /// The first is the resource's own. Others show what changes along with it, such as a temporary rule.
    pub diffs: Vec<Sides>,
    /// The fields that differ, which are named if they do not stick.
    pub fields: Vec<String>,
    /// What to do if they do not stick, such as the option that would settle it.
    pub remedy: Option<String>,
    /// Says which difference cannot be changed in place.
    pub immutable: Option<Error>,
    /// That difference rests on a value that is not known yet, or only the write will show whether there is one.
    pub may_replace: bool,
    /// The cloud has refused this run's update, which is how that difference came to light.
    pub refused: bool,
    /// The read does not show an earlier write yet, so nothing can be planned from it.
    pub not_visible_yet: bool,
    /// Until it is written, what depends on it may be forbidden, as in a new project or an API that is not enabled.
    pub unlocks: bool,
    /// Names something that the resource needs, which neither exists nor is declared.
    pub lacks: Option<Error>,
    /// The resource as read. For one that is yet to be written, as much as is known of what it will be.
    pub response: Value,
    pub response_unknown: UnknownPaths,
    /// The fields that the response may gain once it is written.
    pub response_gains: More,
    /// Dotted paths in `diffs` and `response` to mask, beyond the fields whose names give them away.
    pub secret: Vec<String>,
    /// What other live resources call this one, beside its identity's id.
    pub aliases: Vec<String>,
    /// The ids and aliases of the resources that cannot be deleted while this one exists.
    pub pinned_to: Vec<String>,
    pub warnings: Vec<String>,
    /// Shown under a diff, and with `-v`: the api-version chosen, secrets that were not compared.
    pub notes: Vec<String>,
    pub traffic: Option<Traffic>,
    /// Filled in only for a document that wants it.
    pub undo: Undo,
    /// For a stack: what the document writes, and what needs a receipt.
    pub findings: Findings,
    /// For a stack: the keys that name the resource. Null where the record has them and nothing is written.
    pub address_keys: Value,
    /// For a kind whose response may be left out.
    pub unique_id: Option<UniqueId>,
    /// The ids of other resources that its update deletes, such as a policy's old rules.
    pub removes: Vec<String>,
    /// For a kind that decides where packets go. A large one is left out unless the files want an outlook.
    pub wanted: Option<super::Wanted>,
}

/// What takes one change back. Its documents may hold secrets, which are taken out before they are stored.
#[derive(Debug, Clone, Default)]
pub(crate) struct Undo {
    /// Set by [`decide`](super::decide). Null if there is none.
    pub document: Value,
    /// For other resources that the change writes, each with its id.
    pub others: Vec<(String, Value)>,
    /// Each says what cannot be taken back.
    pub losses: Vec<String>,
    /// For a resource that is deleted: the response's field that holds an id which the cloud chose, and that id.
    pub invented_id: Option<(String, String)>,
}

impl Undo {
    /// The keys of a raw document that take back an update.
    pub fn revert(
        &mut self,
        merged: &Merged,
        options: &merge::Options,
        dialect: &dyn Dialect,
    ) -> Value {
        if !merged.write_only.is_empty() {
            let fields = Path::join(&merged.write_only);
            (self.losses).push(format!("the cloud does not return the earlier {fields}"));
        }
        merge::revert(merged, options, dialect)
    }
}

impl Delta {
    pub fn of(response: Value) -> Self {
        Self {
            response,
            ..Self::default()
        }
    }

    /// Takes two views of the resource, and notes the fields in which they differ, if any.
    pub fn show(&mut self, sides: Sides) {
        let (before, after) = (&sides.before, &sides.after);
        if before == after && sides.unknown_paths.is_empty() {
            return;
        }
        let maps = [before, after].into_iter().filter_map(Value::as_object);
        let keys: BTreeSet<_> = maps.flat_map(Map::keys).collect();
        let differing = keys
            .into_iter()
            .filter(|key| before.get(key) != after.get(key));
        self.fields = differing.cloned().collect();
        self.differs = true;
        self.diffs.push(sides);
    }

    /// Takes the diff, the notes and the warnings of a merge.
    pub fn show_merged(&mut self, merged: &Merged) {
        if merged.write {
            let mut sides = Sides::new(merged.before.clone(), merged.after.clone());
            // Neither side has a value that the cloud never returns, so it gets a line of its own.
            for path in merged.pushed.iter().map(ToString::to_string) {
                merge::overlay(&mut sides.before, &json!({&path: MASK}));
                merge::overlay(&mut sides.after, &json!({path: CHANGED_MASK}));
            }
            sides.unknown_paths = merged.unknown.clone();
            self.show(sides);
        }
        if !merged.dropped.is_empty() {
            let fields = Path::join(&merged.dropped);
            (self.notes).push(format!(
                "the stack wrote these, and they have left the file: {fields}"
            ));
        }
        self.findings = merged.findings.clone();
        self.differs = merged.write;
        self.fields = merged.changes.iter().map(ToString::to_string).collect();
        self.notes.extend_from_slice(&merged.notes);
        self.warnings.clone_from(&merged.warnings);
    }

    /// Makes the response what it will be once the merge is written.
    pub fn predict(&mut self, merged: &Merged) {
        merge::overlay(&mut self.response, &merged.after);
        self.response_unknown = merged.unknown.clone();
        for changes_with_each_write in ["etag", "fingerprint"] {
            (self.response_unknown).nest(changes_with_each_write, UnknownPaths::whole());
        }
    }

    /// Marks fields of the response whose values the cloud has yet to choose.
    pub fn will_learn(&mut self, fields: &[&str]) {
        for field in fields {
            merge::overlay(&mut self.response, &Value::from_iter([(*field, UNKNOWN)]));
            self.response_unknown.nest(field, UnknownPaths::whole());
        }
    }

    /// Notes the fields that cannot change in place, each with whether its new value is known.
    pub fn cannot_change(
        &mut self,
        fields: Vec<(String, bool)>,
        error: impl FnOnce(&[String]) -> Error,
    ) {
        let is_certain = fields.iter().any(|(_, known)| *known);
        let counted = fields.into_iter().filter(|(_, known)| *known == is_certain);
        let names: Vec<_> = counted.map(|(name, _)| name).collect();
        if !names.is_empty() {
            (self.immutable, self.may_replace) = (Some(error(&names)), !is_certain);
        }
    }

    /// Whether each field that differs is one that gets a receipt.
    pub fn is_all_echoes(&self) -> bool {
        let echoes = self
            .findings
            .echoes
            .iter()
            .filter(|echo| !echo.is_write_only);
        let paths = Vec::from_iter(echoes.map(|echo| format!("{}.", echo.path)));
        let is_echo = |field: &String| {
            paths
                .iter()
                .any(|path| format!("{field}.").starts_with(path))
        };
        !self.fields.is_empty() && self.fields.iter().all(is_echo)
    }

    /// The resource as its diff shows it after the change.
    pub fn after(&self) -> &Value {
        (self.diffs.first()).map_or(&Value::Null, |sides| &sides.after)
    }

    /// Cuts a kind's exported document down to what takes this change back. In an update, those of the `optional`
    /// keys that do not change are left out, so that what others write there later survives the rollback.
    pub fn narrow(&self, mut document: Value, optional: &[&str]) -> Value {
        let changes = |key: &str| {
            (self.diffs.first()).is_some_and(|sides| sides.before[key] != sides.after[key])
        };
        if let (Value::Object(keys), Action::Update) = (&mut document, self.action) {
            keys.retain(|key, _| changes(key) || !optional.contains(&key.as_str()));
        }
        if changes("tags") && self.action != Action::Delete {
            merge::overlay(&mut document, &json!({"tags": {}, "purge_tags": true}));
        }
        document
    }

    /// For an update that `replace: true` lets become a replacement, if the cloud refuses it.
    pub fn replace_if_refused(&mut self) {
        self.may_replace = true;
        let note = "it is replaced if the cloud refuses to change it in place";
        self.notes.push(note.into());
    }
}

/// What a write is for. A document's intent is carried out once: when it is planned again, the read has missed the
/// write, so the engine reads again for the kind's lag and then reports that the change did not stick.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Intent {
    Create,
    Update,
    Delete,
    /// One of several writes of a change, as a verb and what it applies to.
    Part(&'static str, Vec<String>),
}

impl Intent {
    pub fn part(verb: &'static str, subjects: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::Part(
            verb,
            subjects
                .into_iter()
                .map(|subject| subject.to_string())
                .collect(),
        )
    }

    pub fn only(verb: &'static str) -> Self {
        Self::Part(verb, Vec::new())
    }
}

impl fmt::Display for Intent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create => f.write_str("create"),
            Self::Update => f.write_str("update"),
            Self::Delete => f.write_str("delete"),
            Self::Part(verb, subjects) => match subjects.as_slice() {
                [] => f.write_str(verb),
                [only] => write!(f, "{verb} {only}"),
                [first, rest @ ..] => write!(f, "{verb} {first} and {} more", rest.len()),
            },
        }
    }
}

/// One document's writes, in order.
pub(crate) type Writes<W> = Vec<(Intent, W)>;

pub(crate) struct Step<W> {
    /// The index of the document that it serves.
    pub document: usize,
    pub intent: Intent,
    pub write: W,
}

/// Stages that run one after another. The steps of one stage run side by side.
pub(crate) type Lane<W> = Vec<Vec<Step<W>>>;

pub(crate) struct BatchPlan<W> {
    /// One for each document, in their order. A document with an error has no steps.
    pub deltas: Vec<Result<Delta>>,
    /// Lanes run side by side. A lane stops at its first error, and if that is final, so do all documents that
    /// still had steps in it: a later write may be safe only after an earlier one.
    pub lanes: Vec<Lane<W>>,
}

/// For documents that have nothing to do with each other, each of which gets a lane of its own.
impl<W> FromIterator<Result<(Delta, Writes<W>)>> for BatchPlan<W> {
    fn from_iter<I: IntoIterator<Item = Result<(Delta, Writes<W>)>>>(planned: I) -> Self {
        let (mut deltas, mut lanes) = (Vec::new(), Vec::new());
        for (document, planned) in planned.into_iter().enumerate() {
            deltas.push(planned.map(|(delta, writes)| {
                let stage = |(intent, write)| {
                    vec![Step {
                        document,
                        intent,
                        write,
                    }]
                };
                lanes.push(writes.into_iter().map(stage).collect());
                delta
            }));
        }
        Self { deltas, lanes }
    }
}

/// What a write came to.
#[derive(Debug, Clone, Default)]
pub(crate) struct Done {
    /// An action's result. For other writes, whatever the next round needs, such as a new id.
    pub answer: Value,
    /// Set when `force_async` left an operation running. The document is then not read back.
    pub async_url: Option<String>,
}
