//! From documents to a run: everything that is checked before the first request.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use serde_json::Value;
use tokio::sync::Semaphore;

use super::entry::{self, Entry, Form};
use super::item::{Item, Piece, Status};
use super::order::{Order, components};
use super::outcome::{Upstream, registered};
use super::relations::{self, with_parents};
use super::resolve::{Purpose, Resolver};
use super::scope::{Scope, Surroundings};
use super::{Engine, Files, Mode, Options, Run, only};
use crate::error::{Error, Result};
use crate::load::{Node, State, UNKNOWN, Variables};

/// The documents as written, and what it takes to resolve any of them.
pub(super) struct Written {
    pub entries: Vec<Entry>,
    variables: Variables,
    /// The live resources that the addresses of deleted documents are made from.
    peeked: HashMap<usize, Value>,
    expanding: Vec<Node>,
    results_used: HashSet<usize>,
}

impl Written {
    /// The variables of an entry, with every result that it uses unknown or peeked at.
    pub fn variables(&self, entry: &Entry) -> Variables {
        entry
            .uses
            .iter()
            .fold(self.variables.clone(), |variables, other| {
                let name = self.entries[*other].register.as_deref().unwrap_or_default();
                let peeked = self
                    .peeked
                    .get(other)
                    .filter(|_| entry.address_uses.contains(other) && !entry.reads.contains(other));
                variables.with(name, peeked.cloned().unwrap_or_else(|| UNKNOWN.into()))
            })
    }

    pub fn resolver<'a>(
        &'a self,
        engine: &'a Engine,
        entry: usize,
        purpose: Purpose,
        produced: &'a AtomicUsize,
    ) -> Resolver<'a> {
        let result_used = self.results_used.contains(&entry);
        Resolver {
            engine,
            purpose,
            expanding: &self.expanding,
            result_used,
            unchecked: false,
            produced,
        }
    }

    /// Whether its registered name stands for a list of results.
    pub fn has_several_results(&self, entry: usize) -> bool {
        self.entries[entry].node.get("loop").is_some()
            || matches!(self.entries[entry].form, Form::Expanded(_))
    }

    async fn pieces(&self, engine: &Engine, mode: Mode) -> Result<Vec<Piece>> {
        let (mut pieces, mut errors, produced) = (Vec::new(), Vec::new(), AtomicUsize::new(0));
        for (index, entry) in self.entries.iter().enumerate() {
            match self
                .resolver(engine, index, Purpose::Run(mode), &produced)
                .items(entry, &self.variables(entry))
                .await
            {
                Ok(items) if entry.reads.is_empty() => {
                    pieces.extend(items.into_iter().map(|item| Piece {
                        entry: index,
                        items: vec![item],
                    }));
                }
                Ok(items) => pieces.push(Piece {
                    entry: index,
                    items,
                }),
                Err(error) => errors.push(error),
            }
        }
        Error::all(errors).map(|()| pieces)
    }

    /// Reads what addresses are made from, before any of it is deleted.
    async fn peek(&mut self, engine: &Engine, options: &Options) -> Result<()> {
        let entries = &self.entries;
        let mut needed: BTreeSet<usize> = entries
            .iter()
            .flat_map(|entry| entry.peeks.iter().copied())
            .collect();
        let edges = entries
            .iter()
            .enumerate()
            .flat_map(|(index, entry)| entry.address_uses.iter().map(move |other| (index, *other)));
        let rank = components(entries.len(), edges);
        let mut by_rank: Vec<usize> = (0..entries.len()).collect();
        by_rank.sort_by_key(|entry| rank[*entry]);
        for entry in by_rank.iter().rev() {
            if needed.contains(entry) {
                needed.extend(&entries[*entry].address_uses);
            }
        }
        let (files, slots, produced) = (Files::default(), Semaphore::new(1), AtomicUsize::new(0));
        for index in by_rank.into_iter().filter(|entry| needed.contains(entry)) {
            let entry = &self.entries[index];
            let variables =
                entry
                    .address_uses
                    .iter()
                    .fold(self.variables(entry), |variables, other| {
                        let name = self.entries[*other].register.as_deref().unwrap_or_default();
                        variables.with(
                            name,
                            self.peeked
                                .get(other)
                                .cloned()
                                .unwrap_or_else(|| UNKNOWN.into()),
                        )
                    });
            let mut outcomes = Vec::new();
            for item in self
                .resolver(engine, index, Purpose::Peek, &produced)
                .items(entry, &variables)
                .await?
            {
                let mut outcome = super::Outcome::of(&item, &Upstream::default());
                if item.status == Status::Ready
                    && let Some(mut scope) = Scope::new(vec![(item, Upstream::default())], options)
                {
                    scope
                        .members
                        .iter()
                        .for_each(|member| engine.announce(&member.item.identity.account));
                    scope
                        .plan(Surroundings {
                            engine,
                            options,
                            files: &files,
                            slots: &slots,
                        })
                        .await;
                    outcome = scope.outcomes().pop().unwrap_or(outcome);
                }
                match outcome.error.take() {
                    Some(error) if error.cause() != crate::error::Cause::Missing => {
                        return Err(error);
                    }
                    _ if outcome.response.is_null() => outcome.response = Arc::new(UNKNOWN.into()),
                    _ => {}
                }
                outcomes.push(outcome);
            }
            let several = self.has_several_results(index);
            let result = registered(
                &outcomes.iter().collect::<Vec<_>>(),
                several,
                false,
                &engine.context.secrets,
            );
            self.peeked.insert(index, result);
        }
        Ok(())
    }
}

impl Engine {
    /// Validates and orders the documents. It sends no request, unless the address of something to delete is made
    /// from another resource that is deleted too.
    pub async fn prepare(
        self: &Arc<Self>,
        documents: Vec<Node>,
        mut variables: Variables,
        options: Options,
    ) -> Result<Run> {
        let names = if options.rendered {
            BTreeSet::new()
        } else {
            entry::all_names(&documents)
        };
        for (name, look_up) in self.catalog.variables {
            if names.contains(*name) && variables.get(name).is_none() {
                variables.set(name, look_up(&self.clients).await?.into());
            }
        }
        let entries = entry::analyse(self.catalog, documents, &variables, &options)?;
        let results_used = entries
            .iter()
            .flat_map(|entry| entry.reads.iter().copied())
            .chain((0..entries.len()).filter(|_| options.results_used))
            .collect();
        let mut written = Written {
            entries,
            variables,
            peeked: HashMap::new(),
            expanding: Vec::new(),
            results_used,
        };
        let produced = AtomicUsize::new(0);
        let expanding = written
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| matches!(entry.form, Form::Expanded(_)));
        // Their mistakes are reported below, among all the others.
        written.expanding = expanding
            .flat_map(|(index, entry)| {
                written
                    .resolver(self, index, Purpose::Run(options.mode), &produced)
                    .nodes(entry, &written.variables(entry))
            })
            .flatten()
            .collect();

        let mut pieces = written.pieces(self, options.mode).await?;
        if written.entries.iter().any(|entry| !entry.peeks.is_empty())
            && !self.context.settings.offline
        {
            written.peek(self, &options).await?;
            pieces = written.pieces(self, options.mode).await?;
        }
        let items = || pieces.iter().flat_map(|piece| &piece.items);
        refuse_contradictions(items())?;
        let defined = ids(items(), State::Present).collect();
        let waits = |pieces: &[Piece]| {
            relations::by_content(pieces)
                .into_iter()
                .chain(relations::by_reference(pieces, &written.entries))
                .collect::<Vec<_>>()
        };
        if !options.only.is_empty() {
            let mut selected = only::select(&pieces, &waits(&pieces), &options)?.into_iter();
            let left_out: Vec<Piece> = pieces
                .extract_if(.., |_| !selected.next().unwrap_or(false))
                .collect();
            only::warn_of_left_out(&mut pieces, &left_out);
        }
        let deleted = ids(pieces.iter().flat_map(|piece| &piece.items), State::Absent).collect();
        let order = Order::new(&pieces, waits(&pieces))?;
        Ok(Run::new(
            self.clone(),
            written,
            pieces,
            order,
            Files {
                defined,
                deleted,
                cascade: options.cascade,
            },
            options,
        ))
    }
}

pub(super) fn ids<'a>(
    items: impl Iterator<Item = &'a Item>,
    state: State,
) -> impl Iterator<Item = String> {
    items
        .filter(move |item| item.defines() && item.state() == state)
        .map(|item| item.identity.id.clone())
}

/// Whether it surely defines the resource that its id names.
pub(super) fn claims(item: &Item) -> bool {
    item.defines()
        && !item.conditional
        && !item.identity.id.is_empty()
        && !item.identity.id.to_lowercase().contains(UNKNOWN)
}

pub(super) fn defined_twice(item: &Item, first: &crate::error::Place) -> Error {
    Error::input(format!("{} is defined twice", item.identity.address))
        .hint(format!("the other definition is at {first}; merge the two"))
        .at(&item.source.node.place)
}

fn refuse_contradictions<'a>(items: impl Iterator<Item = &'a Item> + Clone) -> Result<()> {
    let mut by_id: HashMap<&str, &Item> = HashMap::new();
    let mut errors = Vec::new();
    for item in items.clone().filter(|item| claims(item)) {
        errors.extend(
            by_id
                .insert(&item.identity.id, item)
                .map(|first| defined_twice(item, &first.source.node.place)),
        );
    }
    for item in items.filter(|item| claims(item) && item.state() == State::Present) {
        let parents = with_parents(&item.identity.id)
            .skip(1)
            .filter_map(|id| by_id.get(id));
        errors.extend(
            parents
                .filter(|parent| parent.state() == State::Absent)
                .take(1)
                .map(|parent| {
                    Error::input(format!(
                        "{} lies inside {}, which is to be deleted",
                        item.identity.address, parent.identity.address
                    ))
                    .hint(format!(
                        "set it `absent` too, or change {}",
                        parent.source.node.place
                    ))
                    .at(&item.source.node.place)
                }),
        );
    }
    Error::all(errors)
}
