//! `apply --undo`: before each write, the document that takes it back goes into a file.

mod journal;

use futures::future::join_all;
use serde_json::Value;

pub(crate) use journal::Journal;
use journal::{Entry, Precedence};

use super::batch::Member;
use super::item::Item;
use super::{Address, Identity, Mode, Run};
use crate::context::Polling;
use crate::load::State;
use crate::report::Action;

const DATA_LOSS: &str = "its data, and whatever the cloud does not return, is not restored";
/// A document still means the same without a secret under one of these keys. Without a rule's source, it would not.
const PARTIAL_KEYS: [&str; 3] = ["definition", "tags", "description"];

impl Run {
    /// What takes back a member's latest plan.
    pub(super) async fn undo_entries(&self, member: &Member, action: Action) -> Vec<Entry> {
        let Member { item, outcome, .. } = member;
        let undo = outcome.delta.undo.clone();
        let is_incomplete = !undo.losses.is_empty();
        let mut own = Entry {
            id: item.identity.id.clone(),
            title: format!("{} {}", action.words().0, outcome.address),
            losses: undo.losses,
            document: undo.document,
            invented_id: undo.invented_id,
            precedence: match (self.options.mode, member.may_have_written()) {
                (Mode::Apply, false) => Precedence::Replaces(item.key),
                (Mode::Apply, true) if action == Action::Update => Precedence::Extends(item.key),
                _ => Precedence::Yields,
            },
            ..Entry::default()
        };
        if item.is_shared() {
            own.id = format!("{} {:?}", own.id, item.key);
        }
        match action {
            Action::Post if item.identity.only_fetches => return Vec::new(),
            Action::Post => {
                own.id = format!("{:?}", item.key);
                own.losses.push("an action has no opposite".into());
            }
            Action::Create if self.protected.within(&own.id).is_some() => {
                own.document = Value::Null;
                own.losses.push("it stays, because of `protect`".into());
            }
            Action::Create | Action::Update => own.follows.clone_from(&member.upstream.undone),
            Action::Delete | Action::Replace => self.note_destruction(item, &mut own),
            _ => {}
        }
        if is_incomplete {
            let_fail(&mut own.document);
        }
        let others = undo.others.into_iter().map(|(id, document)| Entry {
            id,
            title: format!("{}, which also writes this", own.title),
            document,
            ..Entry::default()
        });
        let mut entries = Vec::from_iter(others);
        entries.insert(0, own);
        let paths = member.latest.iter().flat_map(|change| &change.secret_paths);
        let paths = Vec::from_iter(paths.cloned());
        (entries.iter_mut()).for_each(|entry| self.take_out_secrets(entry, &paths));
        if matches!(action, Action::Delete | Action::Replace) && !member.may_have_written() {
            entries.extend(self.inner_entries(item).await);
        }
        entries
    }

    fn note_destruction(&self, item: &Item, entry: &mut Entry) {
        if !item.is_firewall() && !item.is_shared() {
            entry.losses.push(DATA_LOSS.into());
        }
        let Value::Object(document) = &mut entry.document else {
            return;
        };
        // It makes way for a replacement, so taking that back must delete it first again.
        let written_state = self.templates.all[item.key.document].state;
        if self.options.mode == Mode::Delete && written_state != Some(State::Absent) {
            document.insert("replace".into(), true.into());
        }
        if let Some((_, id)) = &entry.invented_id {
            (entry.losses).push(format!("it comes back with another id than {id}"));
        }
    }

    /// The exports of the resources that go with a deleted one.
    async fn inner_entries(&self, outer: &Item) -> Vec<Entry> {
        let mut inner = Vec::from_iter(self.spread.kept_in(outer).map(|it| it.identity.clone()));
        let mut entries = Vec::new();
        match self.children(outer, true).await {
            Ok(children) => inner.extend(children.into_iter().map(|child| child.identity)),
            Err(error) => entries.push(Entry {
                id: format!("{}/", outer.identity.id),
                title: format!("delete what lies in {}", outer.identity.address),
                losses: vec![format!("it could not be listed: {error}")],
                ..Entry::default()
            }),
        }
        inner.sort_by(|one, other| one.id.cmp(&other.id));
        inner.dedup_by(|one, other| one.id == other.id);
        for some in inner.chunks(self.options.parallel.max(1)) {
            let exports = join_all(some.iter().map(|identity| self.exported(identity))).await;
            entries.extend(exports.into_iter().flatten());
        }
        entries
    }

    /// `None` if the resource does not exist.
    async fn exported(&self, identity: &Identity) -> Option<Entry> {
        let address = Address {
            text: identity.address.clone(),
            api_version: None,
        };
        let export = async {
            let task = self.engine.task(Polling::default());
            (self.engine.cloud_of(&address).await?)
                .export(&address, &task)
                .await
        };
        let (document, loss) = match export.await {
            Ok(mut exports) => (
                exports.pop()?.document,
                format!("{DATA_LOSS}, nor are its own children"),
            ),
            Err(error) if error.status() == Some(404) => return None,
            Err(error) => (Value::Null, format!("it could not be exported: {error}")),
        };
        let mut entry = Entry {
            id: identity.id.clone(),
            title: format!("delete {} with its parent", identity.address),
            losses: vec![loss],
            document,
            ..Entry::default()
        };
        let declared = self.spread.declared(&identity.id);
        self.take_out_secrets(&mut entry, declared.map_or(&[], |item| &item.secret_paths));
        Some(entry)
    }

    fn take_out_secrets(&self, entry: &mut Entry, paths: &[String]) {
        let secrets = self.engine.context.secrets.concealing();
        let is_raw = entry.document.get("definition").is_some();
        let within = |path: &String| {
            // A list's items are in other places here than in the user's document.
            let steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
            let steps = steps.map(|step| {
                if step.parse::<usize>().is_ok() {
                    "*"
                } else {
                    step
                }
            });
            Vec::from_iter(is_raw.then_some("definition").into_iter().chain(steps)).join(".")
        };
        let paths = Vec::from_iter(paths.iter().map(within));
        let removed = secrets.remove_from(&mut entry.document, &paths);
        let is_partial =
            |path: &String| PARTIAL_KEYS.contains(&path.split('.').next().unwrap_or_default());
        if removed.is_empty() {
            return;
        }
        let document = &mut entry.document;
        let holds = removed.join(", ");
        if document["state"] == "absent" || !removed.iter().all(is_partial) {
            *document = Value::Null;
            (entry.losses).push(format!("its document would hold a secret in {holds}"));
            return;
        }
        if let Some(keys) = document.as_object_mut() {
            // The purge would remove the tag whose value is left out.
            keys.retain(|key, _| key != "purge_tags" || !holds.contains("tags"));
        }
        let_fail(document);
        entry.losses.push(format!("left out as secret: {holds}"));
    }
}

/// The cloud may insist on what a raw document lacks, and that must not stop the rest of the rollback.
fn let_fail(document: &mut Value) {
    if document.get("definition").is_some() && document["state"] != "absent" {
        document["ignore_errors"] = true.into();
    }
}
