//! Questions about a run that write nothing: `validate`, `render`, `explain` and `check --unmanaged`.

use std::sync::Arc;

use futures::future::join_all;
use indexmap::IndexMap;
use serde_json::Value;

use super::catalog::{AnyKind, Anything};
use super::entry::Form;
use super::item::{Item, Status};
use super::outcome::{Outcome, Upstream};
use super::prepare::ids;
use super::{Document, Explanation, Question, Run, Verdict, locked};
use crate::context::Polling;
use crate::error::{Error, Result};
use crate::load::{Protected, State, UNKNOWN};

/// The parsed items of one scope, each with its index in the list that it came from.
struct Group {
    kind: &'static dyn AnyKind,
    indexes: Vec<usize>,
    documents: Vec<Document<Anything>>,
}

impl Group {
    fn documents(&self) -> Vec<&Document<Anything>> {
        self.documents.iter().collect()
    }
}

fn groups<'a>(items: impl Iterator<Item = (usize, &'a Item)>) -> Vec<Group> {
    let mut groups = IndexMap::new();
    for (index, item) in
        items.filter(|(_, item)| matches!(item.status, Status::Ready | Status::Waiting))
    {
        if let (Some((kind, _)), Some(document)) =
            (&item.parsed, item.document(&super::Options::default()))
        {
            let group = groups
                .entry(item.scope().ok_or(index))
                .or_insert_with(|| Group {
                    kind: *kind,
                    indexes: Vec::new(),
                    documents: Vec::new(),
                });
            group.indexes.push(index);
            group.documents.push(document);
        }
    }
    groups.into_values().collect()
}

impl Run {
    /// Gives each document the warnings and errors that need no network.
    pub fn review(&mut self) -> Result<()> {
        let items: Vec<&Item> = self.items().collect();
        let mut outcomes: Vec<Outcome> = items
            .iter()
            .map(|item| Outcome::of(item, &Upstream::default()))
            .collect();
        for group in groups(items.iter().copied().enumerate()) {
            for (&index, finding) in group
                .indexes
                .iter()
                .zip(group.kind.review(&group.documents())?)
            {
                match finding {
                    Ok(warnings) => outcomes[index].warnings.extend(warnings),
                    Err(error) => {
                        outcomes[index].error = super::unknown::real_mistakes(
                            error.at(&items[index].source.node.place),
                            &items[index].source.node,
                        )
                        .err();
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
        let secrets = &self.engine.context.secrets;
        let mut documents: Vec<(usize, Value)> = Vec::new();
        for piece in &self.pieces {
            let entry = &self.written.entries[piece.entry];
            if !entry.reads.is_empty() && matches!(entry.form, Form::Native(_)) {
                documents.push((
                    piece.entry,
                    self.written.variables(entry).fill_known(&entry.node),
                ));
                continue;
            }
            for item in piece
                .items
                .iter()
                .filter(|item| item.status != Status::Skipped)
            {
                let protected = Protected {
                    value: &item.source.node.to_json(),
                    tags: false,
                };
                documents.push((
                    piece.entry,
                    serde_json::to_value(protected).unwrap_or_default(),
                ));
            }
        }
        let mut later = None;
        for (entry, document) in documents.iter_mut().rev() {
            // A name can be registered only once.
            if later.replace(*entry) == Some(*entry)
                && let Some(fields) = document.as_object_mut()
            {
                fields.shift_remove("register");
            }
        }
        documents
            .iter()
            .map(|(_, document)| secrets.mask_written(document))
            .collect()
    }

    pub async fn explain(&self, question: &Question, live: bool) -> Result<Vec<Explanation>> {
        let is_firewall = |item: &Item| {
            self.engine
                .catalog
                .kinds
                .iter()
                .any(|kind| kind.name() == item.kind_name && kind.is_firewall())
        };
        let firewalls = self.items().filter(|item| {
            is_firewall(item)
                && item.status != Status::Skipped
                && (live || item.state() != State::Absent)
        });
        let (open, known): (Vec<&Item>, Vec<&Item>) = firewalls
            .partition(|item| item.parsed.is_none() || (live && item.status == Status::Waiting));
        known
            .iter()
            .filter(|_| live)
            .for_each(|item| self.engine.announce(&item.identity.account));
        let task = self.engine.task(Polling::default());
        let live = live.then_some((&self.engine.clients, &self.files, &task));
        let groups = groups(known.into_iter().enumerate());
        let answers = join_all(
            groups
                .iter()
                .map(async |group| group.kind.explain(&group.documents(), live, question).await),
        )
        .await;
        let mut answers = answers.into_iter().collect::<Result<Vec<_>>>()?.concat();
        answers.extend(open.into_iter().map(|item| Explanation {
            address: item.identity.address.clone(),
            verdict: Verdict::Undecided,
            reasons: vec![format!("some of its values are {UNKNOWN}")],
        }));
        if answers.is_empty() {
            return Err(Error::input("the files define no firewall"));
        }
        Ok(answers)
    }

    /// Follows a preview, and adds the firewalls that no file defines as changes.
    pub async fn find_unmanaged(&mut self) -> Result<()> {
        let items = locked(&self.planned).clone();
        let mut files = self.files.clone();
        files.defined.extend(ids(items.iter(), State::Present));
        files.deleted.extend(ids(items.iter(), State::Absent));
        let task = self.engine.task(Polling::default());
        let groups = groups(items.iter().enumerate());
        let found = join_all(groups.iter().filter(|group| group.kind.is_firewall()).map(
            async |group| {
                let _slot = self.slots.acquire().await;
                let changes = group
                    .kind
                    .unmanaged(&self.engine.clients, &group.documents(), &files, &task)
                    .await?;
                Ok(changes
                    .into_iter()
                    .map(|change| (group.kind.name(), change)))
            },
        ));
        let outcomes =
            Error::gather(found.await)?
                .into_iter()
                .flatten()
                .map(|(kind, mut change)| Outcome {
                    kind,
                    address: change.address.take().unwrap_or_default(),
                    action: crate::report::Action::Read,
                    changed: true,
                    warnings: vec![
                        "unmanaged: no file declares it; `cloudbare export` adopts it".into(),
                    ],
                    changes: vec![Arc::new(change)],
                    ..Outcome::default()
                });
        let mut outcomes: Vec<Outcome> = outcomes.collect();
        outcomes.sort_by(|a, b| a.address.cmp(&b.address));
        outcomes.dedup_by(|a, b| a.address == b.address);
        self.outcomes.push(outcomes);
        Ok(())
    }
}
