//! The life cycle of a resource, written once: from a document's state and its differences to an action.

use serde_json::Value;

use super::{Delta, Document, Intent, Sides, Source, Writes};
use crate::error::{Error, Result};
use crate::load::State;
use crate::report::Action;

/// What a kind says about one document: what differs, and how its API spells each write. None of it does I/O.
pub(crate) trait Lifecycle {
    /// What the document does not write carries over to a replacement. Otherwise it is made from the document alone.
    const CARRIES_OVER: bool = false;

    type Resource;
    /// The resource as it is to be, in the form that the writes are made from.
    type Draft;
    type Write;

    /// What holds whatever is done to the resource, such as its response as read.
    fn observe(&self, live: Option<&Self::Resource>) -> Delta;

    /// Whether the document says more than where its resource is, so that `state: check` has something to compare.
    fn describes(&self) -> bool {
        true
    }

    /// Notes in `delta` what differs, and what of that cannot change in place.
    fn compare(&self, live: Option<&Self::Resource>, delta: &mut Delta) -> Result<Self::Draft>;

    /// In a replacement, the writes before [`Intent::Create`] come before the delete too.
    fn create(&self, draft: Self::Draft, delta: &mut Delta) -> Result<Writes<Self::Write>>;

    fn update(
        &self,
        live: &Self::Resource,
        draft: Self::Draft,
        delta: &mut Delta,
    ) -> Result<Writes<Self::Write>>;

    /// Also shows in `delta` what is deleted.
    fn delete(&self, live: &Self::Resource, delta: &mut Delta) -> Result<Writes<Self::Write>>;

    /// The document that makes the resource `live` again after `delta.action`; without `live`, the keys that name it.
    /// It says its subscription, project or region. It is null, with a loss in `delta`, if none can do that.
    fn undo(&self, live: Option<&Self::Resource>, delta: &mut Delta) -> Result<Value>;
}

pub(crate) fn decide<S, L: Lifecycle>(
    document: &Document<S>,
    live: Option<&L::Resource>,
    kind: &L,
) -> Result<(Delta, Writes<L::Write>)> {
    let live = live.filter(|_| !document.recreated);
    let mut delta = kind.observe(live);
    let (action, writes) = match (document.state(), live) {
        (State::Check | State::SpecialPost | State::Released, _) => {
            if kind.describes() {
                kind.compare(live, &mut delta)?;
            }
            (Action::Read, Vec::new())
        }
        (State::Absent, None) => (Action::None, Vec::new()),
        (State::Absent, Some(live)) => (Action::Delete, kind.delete(live, &mut delta)?),
        (State::Present, None) => {
            let draft = kind.compare(None, &mut delta)?;
            (Action::Create, kind.create(draft, &mut delta)?)
        }
        (State::Present, Some(live)) => change(document, live, kind, &mut delta)?,
    };
    delta.action = action;
    if (document.memory.as_ref()).is_some_and(|it| {
        it.remembered.is_none() || action.writes() || !document.history.is_empty()
    }) {
        delta.address_keys = kind.undo(None, &mut Delta::default())?;
    }
    if document.wants_undo && action.writes() {
        let mut undo = kind.undo(live, &mut delta)?;
        match action {
            _ if undo.is_null() => {}
            Action::Create => undo["state"] = "absent".into(),
            Action::Replace => undo["replace"] = true.into(),
            _ => {}
        }
        if matches!(action, Action::Delete | Action::Replace) && !undo.is_null() {
            delta.undo.invented_id = invented_id(&kind.observe(live), &undo);
        }
        delta.undo.document = undo;
    }
    Ok((delta, writes))
}

/// An alias that the resource's own document does not say is one that the cloud has chosen.
fn invented_id(old: &Delta, document: &Value) -> Option<(String, String)> {
    let text = document.to_string();
    let id = old.aliases.iter().find(|alias| !text.contains(*alias))?;
    let mut fields = old.response.as_object()?.iter();
    let (field, _) = fields.find(|(_, value)| *value == id)?;
    Some((field.clone(), id.clone()))
}

fn change<S, L: Lifecycle>(
    document: &Document<S>,
    live: &L::Resource,
    kind: &L,
    delta: &mut Delta,
) -> Result<(Action, Writes<L::Write>)> {
    let draft = kind.compare(Some(live), delta)?;
    match delta.immutable.take() {
        _ if !delta.differs => return Ok((Action::None, Vec::new())),
        None => {}
        // What this run has just written is never replaced: the read lags, or the cloud has respelled the value.
        Some(_) if document.is_written() => {
            delta.not_visible_yet = true;
            return Ok((Action::Update, Vec::new()));
        }
        Some(reason) if document.source.common.replace => {
            return Ok((Action::Replace, replace(live, kind, draft, delta, &reason)?));
        }
        Some(reason) if delta.may_replace => {
            delta.may_replace = false;
            delta.warnings.push(format!(
                "{}, so without `replace: true` the run fails here if the new value turns out to differ",
                reason.message()
            ));
        }
        Some(reason) if reason.0.hint.is_some() => return Err(reason),
        Some(reason) => {
            let hint = "keep the live value, or allow delete and re-create with `replace: true`";
            return Err(reason.hint(hint));
        }
    }
    let writes = kind.update(live, draft, delta)?;
    let action = if delta.differs {
        Action::Update
    } else {
        Action::None
    };
    Ok((action, writes))
}

fn replace<L: Lifecycle>(
    live: &L::Resource,
    kind: &L,
    mut draft: L::Draft,
    delta: &mut Delta,
    reason: &Error,
) -> Result<Writes<L::Write>> {
    let mut old = kind.observe(Some(live));
    let deletes = kind.delete(live, &mut old)?;
    if !L::CARRIES_OVER {
        let mut new = kind.observe(None);
        draft = kind.compare(None, &mut new)?;
        if let (Some(sides), Some(old)) = (new.diffs.first_mut(), old.diffs.first_mut()) {
            sides.before = old.before.take();
        }
        (delta.diffs, delta.notes, delta.findings) = (new.diffs, new.notes, new.findings);
    }
    delta.response = Value::Null;
    let creates = kind.create(draft, delta);
    let mut writes = creates.map_err(|error| error.during("it cannot be replaced"))?;
    let create = writes
        .iter()
        .position(|(intent, _)| *intent == Intent::Create);
    let create = create.unwrap_or_default();
    writes.splice(create..create, deletes);
    delta.notes.push(match delta.may_replace {
        true => format!(
            "may replace: {}, and the new value is not known yet",
            reason.message()
        ),
        false => reason.message().to_owned(),
    });
    Ok(writes)
}

impl Delta {
    /// Makes it the plan of an action, which has exactly one write.
    pub fn post<W>(
        mut self,
        name: &str,
        body: Option<&Value>,
        source: &Source,
        write: W,
    ) -> (Self, Writes<W>) {
        self.action = Action::Post;
        self.diffs.extend(body.map(|body| Sides {
            unknown_paths: source.merge.unknown.clone(),
            ..Sides::new(Value::Null, body.clone())
        }));
        (self, vec![(Intent::part("post", [name]), write)])
    }
}
