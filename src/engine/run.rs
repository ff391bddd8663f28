//! The two passes over the order: the preview, which writes nothing, and the apply.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Semaphore;

use super::item::{Item, Piece};
use super::order::Order;
use super::outcome::{Effect, Outcome, Responses, Upstream, registered};
use super::prepare::{Written, claims, defined_twice, ids};
use super::resolve::Purpose;
use super::scope::{Scope, Surroundings};
use super::{Change, Engine, Files, Options, locked, relations};
use crate::context::Event;
use crate::error::{Cause, Error, Place};
use crate::load::{State, Variables};
use crate::report::{Failure, Report};

/// A plan that has waited longer than this for its turn is made again.
const PLAN_LIFE: Duration = Duration::from_secs(120);

/// A scope's documents, each by its place and id.
type ScopeKey = Vec<(Place, String)>;

pub(crate) struct Run {
    pub(super) engine: Arc<Engine>,
    pub(super) options: Options,
    pub(super) written: Written,
    pub(super) pieces: Vec<Piece>,
    order: Order,
    pub(super) files: Files,
    pub(super) slots: Semaphore,
    /// Scopes as the preview left them, so that `apply` need not read twice.
    previewed: Mutex<HashMap<ScopeKey, Scope>>,
    /// The items that the latest pass planned.
    pub(super) planned: Mutex<Vec<Item>>,
    /// For each piece, from the latest pass.
    pub(super) outcomes: Vec<Vec<Outcome>>,
}

/// One walk through the order.
struct Pass<'a> {
    run: &'a Run,
    preview: bool,
    /// The diffs that the preview showed, by id.
    shown: HashMap<&'a str, Vec<Arc<Change>>>,
    /// Where each id was defined, including those that results have led to.
    claimed: Mutex<HashMap<String, Place>>,
    /// Each holds whether something was written under it.
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<bool>>>>,
    produced: AtomicUsize,
}

/// A piece that is about to run.
struct Start<'a> {
    piece: &'a Piece,
    upstream: Upstream,
    /// For a piece that waited for results: its variables, and whether a result was refused.
    results: Option<(Variables, bool)>,
}

impl Run {
    pub(super) fn new(
        engine: Arc<Engine>,
        written: Written,
        pieces: Vec<Piece>,
        order: Order,
        files: Files,
        options: Options,
    ) -> Self {
        let slots = Semaphore::new(options.parallel.clamp(1, 4096));
        let (previewed, planned) = Default::default();
        Self {
            engine,
            options,
            written,
            pieces,
            order,
            files,
            slots,
            previewed,
            planned,
            outcomes: Vec::new(),
        }
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &Item> {
        self.pieces.iter().flat_map(|piece| &piece.items)
    }

    /// In written order.
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.outcomes
            .iter()
            .flatten()
            .filter(|outcome| !outcome.hidden)
    }

    /// Reads and plans all that can be known.
    pub async fn preview(&mut self) {
        self.items()
            .filter(|item| item.status != super::item::Status::Skipped)
            .for_each(|item| self.engine.announce(&item.identity.account));
        self.outcomes = self.pass(true).await;
    }

    /// Tells the user what the preview found.
    pub fn show(&self) {
        let context = &self.engine.context;
        for outcome in self.outcomes() {
            context.tell(Event::Planned(
                &outcome.resource(&context.secrets, Responses::Omitted),
            ));
        }
    }

    /// Whether the preview found a mistake or a refusal, so that `apply` will write nothing.
    pub fn is_refused(&self) -> bool {
        self.outcomes().any(Outcome::stops_run)
    }

    pub fn has_work(&self) -> bool {
        self.outcomes().any(Outcome::has_work)
    }

    /// Follows [`Run::preview`].
    pub async fn apply(&mut self) {
        if self.is_refused() {
            let waiting = self
                .outcomes
                .iter_mut()
                .flatten()
                .filter(|outcome| outcome.has_work());
            return waiting.for_each(|outcome| outcome.never_start("the plan was refused"));
        }
        self.engine.context.tell(Event::Queued(
            self.outcomes().filter(|outcome| outcome.has_work()).count(),
        ));
        self.outcomes = self.pass(false).await;
    }

    pub fn report(&self, responses: Responses) -> Report {
        let context = &self.engine.context;
        let interrupted = context
            .is_interrupted()
            .then(|| Failure::from(&Error::new(Cause::Interrupted, "interrupted")));
        Report {
            changed: self.outcomes().any(|outcome| outcome.changed),
            failed: interrupted.is_some() || self.outcomes().any(Outcome::fails_run),
            resources: self
                .outcomes()
                .map(|outcome| outcome.resource(&context.secrets, responses))
                .collect(),
            errors: interrupted.into_iter().collect(),
        }
    }

    async fn pass(&self, preview: bool) -> Vec<Vec<Outcome>> {
        let mut shown: HashMap<&str, Vec<_>> = HashMap::new();
        for outcome in self.outcomes().filter(|outcome| outcome.has_work()) {
            shown
                .entry(&outcome.id)
                .or_default()
                .extend(outcome.changes.iter().cloned());
        }
        let fixed = self
            .pieces
            .iter()
            .filter(|piece| self.written.entries[piece.entry].reads.is_empty());
        let claimed = fixed
            .flat_map(|piece| &piece.items)
            .filter(|item| claims(item));
        let claimed = Mutex::new(
            claimed
                .map(|item| (item.identity.id.clone(), item.source.node.place.clone()))
                .collect(),
        );
        locked(&self.planned).clear();
        let pass = &Pass {
            run: self,
            preview,
            shown,
            claimed,
            locks: Mutex::default(),
            produced: AtomicUsize::new(0),
        };
        self.order
            .drive(|unit, outcomes: &[Vec<Outcome>]| {
                let starts = unit
                    .iter()
                    .map(|piece| pass.start(*piece, outcomes))
                    .collect();
                pass.unit(starts).boxed()
            })
            .await
    }
}

impl<'a> Pass<'a> {
    fn start(&self, index: usize, outcomes: &[Vec<Outcome>]) -> Start<'a> {
        let Run {
            written,
            pieces,
            order,
            engine,
            ..
        } = self.run;
        let (piece, awaited) = (&pieces[index], &order.waits[index]);
        let mut before = Upstream::default();
        if self.run.options.after_unborn {
            before.effect = Effect::Unborn;
        }
        let upstream = before.after(awaited.iter().flat_map(|other| &outcomes[*other]));
        let entry = &written.entries[piece.entry];
        let results = (!entry.reads.is_empty() && upstream.failure.is_none()).then(|| {
            let (mut variables, mut unchecked) = (written.variables(entry), false);
            let awaited: BTreeSet<usize> = awaited.iter().copied().collect();
            for &read in &entry.reads {
                let sources = awaited.iter().filter(|other| pieces[**other].entry == read);
                let sources: Vec<&Outcome> = sources.flat_map(|other| &outcomes[*other]).collect();
                unchecked |= sources.iter().any(|outcome| outcome.unchecked);
                let result = registered(
                    &sources,
                    written.has_several_results(read),
                    self.preview,
                    &engine.context.secrets,
                );
                variables = variables.with(
                    written.entries[read]
                        .register
                        .as_deref()
                        .unwrap_or_default(),
                    result,
                );
            }
            (variables, unchecked)
        });
        Start {
            piece,
            upstream,
            results,
        }
    }

    /// Resolves the pieces that waited for results, which may put their items in an order of their own.
    async fn unit(&self, starts: Vec<Start<'a>>) -> Vec<Vec<Outcome>> {
        let mut outcomes = vec![Vec::new(); starts.len()];
        // Here a piece's `entry` is its index in `starts`.
        let mut pieces = Vec::new();
        for (index, start) in starts.iter().enumerate() {
            match self.resolve(start).await {
                Ok(items) => pieces.extend(items.into_iter().map(|item| Piece {
                    entry: index,
                    items: vec![item],
                })),
                Err(error) => outcomes[index] = self.failed(start, &error),
            }
        }
        let mut halted = HashMap::new();
        for (start, failed) in starts.iter().zip(&outcomes) {
            let failure = start
                .upstream
                .failure
                .as_ref()
                .or(failed.first().map(|outcome| &outcome.address));
            let scopes = start.piece.items.iter().filter_map(Item::joint_scope);
            halted.extend(scopes.filter_map(|scope| Some((scope, failure?.clone()))));
        }
        let items = || pieces.iter().flat_map(|piece| &piece.items);
        let mut files = None;
        if starts.iter().any(|start| start.results.is_some())
            && items().any(|item| item.scope().is_some())
        {
            let files = files.insert(self.run.files.clone());
            files.defined.extend(ids(items(), State::Present));
            files.deleted.extend(ids(items(), State::Absent));
        }
        let Run {
            engine,
            options,
            slots,
            ..
        } = self.run;
        let around = Surroundings {
            engine,
            options,
            slots,
            files: files.as_ref().unwrap_or(&self.run.files),
        };
        let order = match Order::new(
            &pieces,
            relations::by_content(&pieces).into_iter().collect(),
        ) {
            Ok(order) => order,
            Err(error) => {
                return starts
                    .iter()
                    .map(|start| self.failed(start, &error))
                    .collect();
            }
        };
        let finished = order.drive(|unit, finished: &[Outcome]| {
            let items = unit.iter().flat_map(|&index| {
                let awaited = order.waits[index].iter().map(|other| &finished[*other]);
                let upstream = starts[pieces[index].entry].upstream.clone().after(awaited);
                pieces[index]
                    .items
                    .iter()
                    .map(move |item| (item.clone(), upstream.clone()))
            });
            let mut items: Vec<_> = items.collect();
            let failure = items.iter().find_map(|(item, upstream)| {
                let scope = item.joint_scope()?;
                upstream
                    .failure
                    .clone()
                    .or_else(|| halted.get(&scope).cloned())
            });
            for (_, upstream) in items
                .iter_mut()
                .filter(|(_, upstream)| upstream.failure.is_none())
            {
                upstream.failure.clone_from(&failure);
            }
            self.scope(items, around).boxed()
        });
        for (piece, outcome) in pieces.iter().zip(finished.await) {
            outcomes[piece.entry].push(outcome);
        }
        outcomes
    }

    async fn resolve(&self, start: &Start<'_>) -> Result<Vec<Item>, Error> {
        let Some((variables, unchecked)) = &start.results else {
            return Ok(start.piece.items.clone());
        };
        let Run {
            written,
            engine,
            options,
            ..
        } = self.run;
        let mut resolver = written.resolver(
            engine,
            start.piece.entry,
            Purpose::Run(options.mode),
            &self.produced,
        );
        resolver.unchecked = *unchecked;
        let items = resolver
            .items(&written.entries[start.piece.entry], variables)
            .await?;
        for item in items.iter().filter(|item| claims(item)) {
            if let Some(first) = locked(&self.claimed)
                .insert(item.identity.id.clone(), item.source.node.place.clone())
            {
                return Err(defined_twice(item, &first));
            }
        }
        Ok(items)
    }

    fn failed(&self, start: &Start<'_>, error: &Error) -> Vec<Outcome> {
        let mut outcome = start
            .piece
            .items
            .first()
            .map(|item| Outcome::of(item, &start.upstream))
            .unwrap_or_default();
        outcome.fail(error.clone());
        vec![outcome]
    }

    /// One outcome for each item, in their order.
    async fn scope(&self, items: Vec<(Item, Upstream)>, around: Surroundings<'_>) -> Vec<Outcome> {
        let unplanned: Vec<_> = items
            .iter()
            .map(|(item, upstream)| Outcome::without_plan(item, upstream, self.preview))
            .collect();
        let ready = items
            .into_iter()
            .zip(&unplanned)
            .filter(|(_, outcome)| outcome.is_none())
            .map(|(ready, _)| ready);
        let mut planned = Vec::new().into_iter();
        if let Some(mut scope) = Scope::new(ready.collect(), around.options) {
            scope
                .members
                .iter()
                .for_each(|member| around.engine.announce(&member.item.identity.account));
            locked(&self.run.planned)
                .extend(scope.members.iter().map(|member| member.item.clone()));
            let key = scope.members.iter().map(|member| {
                (
                    member.item.source.node.place.clone(),
                    member.item.identity.id.clone(),
                )
            });
            let key: ScopeKey = key.collect();
            if self.preview {
                scope.preview(around).await;
                planned = scope.outcomes().into_iter();
                if scope.is_reusable() && !around.options.check {
                    locked(&self.run.previewed).insert(key, scope);
                }
            } else {
                let previewed = locked(&self.run.previewed)
                    .remove(&key)
                    .filter(|_| scope.is_reusable());
                planned = self.apply(scope, previewed, around).await.into_iter();
            }
        }
        unplanned
            .into_iter()
            .map(|outcome| outcome.or_else(|| planned.next()).unwrap_or_default())
            .collect()
    }

    async fn apply(
        &self,
        fresh: Scope,
        previewed: Option<Scope>,
        around: Surroundings<'_>,
    ) -> Vec<Outcome> {
        let idle = previewed
            .as_ref()
            .is_some_and(|scope| scope.lanes.is_empty());
        let names: BTreeSet<&String> = fresh
            .members
            .iter()
            .filter(|_| !idle)
            .filter_map(|member| member.item.identity.lock.as_ref())
            .collect();
        let mut held = Vec::new();
        for name in names {
            let lock = locked(&self.locks).entry(name.clone()).or_default().clone();
            held.push(lock.lock_owned().await);
        }
        // A lone document keeps its slot until it is read back, or that read would queue behind all other writes.
        let alone = fresh.members.len() == 1 && !idle;
        let slot = if alone {
            around.slots.acquire().await.ok()
        } else {
            None
        };
        let own_slots = Semaphore::new(around.options.parallel);
        let within = if alone {
            Surroundings {
                slots: &own_slots,
                ..around
            }
        } else {
            around
        };
        let undisturbed = held.iter().all(|written| !**written);
        let mut scope = match previewed {
            Some(scope) if idle || scope.members.iter().all(|member| member.closed) => scope,
            Some(scope) if undisturbed && scope.planned_at.elapsed() < PLAN_LIFE => scope,
            _ => {
                let mut scope = fresh;
                scope.plan(within).await;
                scope
            }
        };
        for member in &mut scope.members {
            member.shown = self
                .shown
                .get(member.item.identity.id.as_str())
                .cloned()
                .unwrap_or_default();
        }
        scope.converge(within).await;
        drop(slot);
        let written = scope
            .members
            .iter()
            .any(|member| member.may_have_written() || member.outcome.changed);
        held.into_iter().for_each(|mut lock| *lock |= written);
        let context = &around.engine.context;
        for index in 0..scope.members.len() {
            scope.wait_until(index, around).await;
            let member = &mut scope.members[index];
            member.conclude();
            if member.outcome.has_work() || member.outcome.error.is_some() {
                let brief = Outcome {
                    changes: Vec::new(),

                    ..member.outcome.clone()
                };
                context.tell(Event::Finished(
                    &brief.resource(&context.secrets, Responses::Omitted),
                ));
            }
        }
        scope.outcomes()
    }
}
