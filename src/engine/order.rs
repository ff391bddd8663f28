//! Turns waits into units that can run: breaks weak cycles, and joins the documents of a scope where that is safe.

use std::collections::{BTreeSet, HashMap, VecDeque};

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::item::Piece;
use super::relations::{Reason, Wait};
use crate::error::{Error, Result};

pub(super) struct Order {
    /// Pieces that are read and planned together.
    units: Vec<Vec<usize>>,
    /// For each piece, the pieces of other units that it waits for.
    pub waits: Vec<Vec<usize>>,
}

/// For each vertex, the number of its strongly connected component. What is awaited has a lower one than its waiter.
pub(super) fn components(
    vertices: usize,
    edges: impl Iterator<Item = (usize, usize)>,
) -> Vec<usize> {
    let mut graph = DiGraph::<(), (), usize>::default();
    (0..vertices).for_each(|_| _ = graph.add_node(()));
    edges.for_each(|(waiter, awaited)| {
        _ = graph.add_edge(NodeIndex::new(waiter), NodeIndex::new(awaited), ())
    });
    let mut component_of = vec![0; vertices];
    for (number, component) in kosaraju_scc(&graph).into_iter().enumerate() {
        component
            .into_iter()
            .for_each(|vertex| component_of[vertex.index()] = number);
    }
    component_of
}

fn components_of(vertices: usize, waits: &[Wait]) -> Vec<usize> {
    components(
        vertices,
        waits.iter().map(|wait| (wait.waiter, wait.awaited)),
    )
}

fn is_joint(piece: &Piece) -> bool {
    piece.items.iter().any(|item| item.joint_scope().is_some())
}

/// For each piece that writes in a joint scope, a tie to the first that does.
fn joint_ties(pieces: &[Piece], scope: &[usize]) -> Vec<Wait> {
    let mut first = HashMap::new();
    let writers = (0..pieces.len()).filter(|piece| {
        pieces[*piece]
            .items
            .iter()
            .any(|item| item.defines() && item.joint_scope().is_some())
    });
    writers
        .map(|waiter| Wait {
            waiter,
            awaited: *first.entry(scope[waiter]).or_insert(waiter),
            reason: Reason::Mention,
        })
        .collect()
}

fn torn_error(pieces: &[Piece], tie: &Wait) -> Error {
    let item = |piece: usize| {
        pieces[piece]
            .items
            .iter()
            .find(|item| item.joint_scope().is_some())
    };
    let [one, other] =
        [tie.waiter, tie.awaited].map(|piece| item(piece).map_or("", |item| &item.identity.name));
    let error = Error::input(format!("`{one}` and `{other}` must be planned together for a safe order, but a result or `depends_on` puts one after the other"))
        .hint("use a variable in place of the result, or apply them in two runs");
    item(tie.waiter)
        .into_iter()
        .fold(error, |error, item| error.at(&item.source.node.place))
}

/// Pieces with the same number belong to the same scopes.
fn scope_numbers(pieces: &[Piece]) -> Vec<usize> {
    let mut first_with = HashMap::new();
    let number = |(index, piece): (usize, &Piece)| {
        let joint = is_joint(piece);
        let scopes = piece.items.iter().filter_map(|item| {
            if joint {
                item.joint_scope()
            } else {
                item.scope()
            }
        });
        let scopes: BTreeSet<_> = scopes
            .map(|(kind, scope)| (kind, scope.to_owned()))
            .collect();
        if scopes.is_empty() {
            index
        } else {
            *first_with.entry(scopes).or_insert(index)
        }
    };
    pieces.iter().enumerate().map(number).collect()
}

impl Order {
    pub fn new(pieces: &[Piece], mut waits: Vec<Wait>) -> Result<Self> {
        let scope = scope_numbers(pieces);
        // The kind orders what refers to each other inside one scope.
        let inside = |wait: &Wait| {
            let declared = wait.reason == Reason::Declared && is_joint(&pieces[wait.waiter]);
            scope[wait.waiter] == scope[wait.awaited]
                && (wait.reason <= Reason::Mention || declared)
        };
        waits.retain(|wait| !(inside(wait) && wait.reason == Reason::Name));
        waits.retain(|wait| !(inside(wait) && is_joint(&pieces[wait.waiter])));
        // A name that only happens to match is no reason to split a scope.
        let joined = components(
            pieces.len(),
            waits
                .iter()
                .map(|wait| (scope[wait.waiter], scope[wait.awaited])),
        );
        let shared = |piece: usize| is_joint(&pieces[piece]);
        waits.retain(|wait| {
            let tangles = joined[scope[wait.waiter]] == joined[scope[wait.awaited]];
            !(wait.reason == Reason::Name
                && tangles
                && (shared(wait.waiter) || shared(wait.awaited)))
        });
        let ties = joint_ties(pieces, &scope);
        let mutual = [
            drop_in_cycles(pieces.len(), &mut waits, inside),
            ties.clone(),
        ]
        .concat();
        for reason in [Reason::Name, Reason::Mention, Reason::WrittenOrder] {
            drop_in_cycles(pieces.len(), &mut waits, |wait| {
                wait.reason <= reason && wait.waiter < wait.awaited
            });
            drop_in_cycles(pieces.len(), &mut waits, |wait| wait.reason <= reason);
        }
        let component = components_of(pieces.len(), &waits);
        if let Some(wait) = waits
            .iter()
            .find(|wait| component[wait.waiter] == component[wait.awaited])
        {
            return Err(cycle_error(pieces, &waits, wait));
        }

        // Joining a scope's pieces may close a cycle. Those scopes are split by how deep each piece lies.
        let between = || {
            waits
                .iter()
                .filter(|wait| !inside(wait))
                .map(|wait| (scope[wait.waiter], scope[wait.awaited]))
        };
        let joined = components(pieces.len(), between());
        let tangled: BTreeSet<usize> = between()
            .filter(|(a, b)| joined[*a] == joined[*b])
            .map(|(a, _)| joined[a])
            .collect();
        let depth = depths(&component, &waits, &mutual);
        let mut numbers = HashMap::new();
        let mut units: Vec<Vec<usize>> = Vec::new();
        let mut unit_of = Vec::with_capacity(pieces.len());
        for (piece, &scope) in scope.iter().enumerate() {
            let key = (
                scope,
                tangled.contains(&joined[scope]).then_some(depth[piece]),
            );
            let unit = *numbers.entry(key).or_insert(units.len());
            units.resize_with(units.len().max(unit + 1), Vec::new);
            units[unit].push(piece);
            unit_of.push(unit);
        }
        if let Some(tie) = ties
            .iter()
            .find(|tie| unit_of[tie.waiter] != unit_of[tie.awaited])
        {
            return Err(torn_error(pieces, tie));
        }
        let mut awaited = vec![Vec::new(); pieces.len()];
        for wait in waits
            .iter()
            .filter(|wait| unit_of[wait.waiter] != unit_of[wait.awaited])
        {
            awaited[wait.waiter].push(wait.awaited);
        }
        Ok(Self {
            units,
            waits: awaited,
        })
    }

    /// Starts each unit when all that it waits for is done. `start` gets its pieces and the results so far, and
    /// gives a result for each piece.
    pub async fn drive<'a, T: Default>(
        &'a self,
        mut start: impl FnMut(&'a [usize], &[T]) -> BoxFuture<'a, Vec<T>>,
    ) -> Vec<T> {
        let mut results: Vec<T> = self.waits.iter().map(|_| T::default()).collect();
        let mut waiters = vec![Vec::new(); results.len()];
        let mut open = vec![0_usize; self.units.len()];
        for (unit, pieces) in self.units.iter().enumerate() {
            for &awaited in pieces.iter().flat_map(|piece| &self.waits[*piece]) {
                waiters[awaited].push(unit);
                open[unit] += 1;
            }
        }
        let mut ready: VecDeque<usize> = (0..open.len()).filter(|unit| open[*unit] == 0).collect();
        let mut running = FuturesUnordered::new();
        loop {
            for unit in ready.drain(..) {
                let work = start(&self.units[unit], &results);
                running.push(async move { (unit, work.await) });
            }
            let Some((unit, finished)) = running.next().await else {
                return results;
            };
            for (&piece, result) in self.units[unit].iter().zip(finished) {
                results[piece] = result;
                for &waiter in &waiters[piece] {
                    open[waiter] -= 1;
                    ready.extend((open[waiter] == 0).then_some(waiter));
                }
            }
        }
    }
}

/// Removes the weak waits that lie on a cycle, and gives them.
fn drop_in_cycles(
    vertices: usize,
    waits: &mut Vec<Wait>,
    weak: impl Fn(&Wait) -> bool,
) -> Vec<Wait> {
    if !waits.iter().any(&weak) {
        return Vec::new();
    }
    let component = components_of(vertices, waits);
    waits
        .extract_if(.., |wait| {
            weak(wait) && component[wait.waiter] == component[wait.awaited]
        })
        .collect()
}

/// Each piece lies deeper than all that it waits for, and where it can, as deep as those it is `mutual` with.
fn depths(component: &[usize], waits: &[Wait], mutual: &[Wait]) -> Vec<usize> {
    const ATTEMPTS: usize = 8;
    let mut waits = waits.to_vec();
    waits.sort_by_key(|wait| component[wait.waiter]);
    let mut depth = vec![0; component.len()];
    for _ in 0..ATTEMPTS {
        for wait in mutual {
            let deeper = depth[wait.waiter].max(depth[wait.awaited]);
            (depth[wait.waiter], depth[wait.awaited]) = (deeper, deeper);
        }
        for wait in &waits {
            depth[wait.waiter] = depth[wait.waiter].max(depth[wait.awaited] + 1);
        }
        if mutual
            .iter()
            .all(|wait| depth[wait.waiter] == depth[wait.awaited])
        {
            break;
        }
    }
    depth
}

fn cycle_error(pieces: &[Piece], waits: &[Wait], closing: &Wait) -> Error {
    let mut awaited = vec![Vec::new(); pieces.len()];
    waits
        .iter()
        .for_each(|wait| awaited[wait.waiter].push(wait.awaited));
    let mut reached_from = HashMap::from([(closing.awaited, closing.waiter)]);
    let mut queue = VecDeque::from([closing.awaited]);
    while let Some(piece) = queue.pop_front() {
        for &next in &awaited[piece] {
            reached_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                piece
            });
        }
    }
    let earlier = |piece: &usize| {
        reached_from
            .get(piece)
            .copied()
            .filter(|earlier| *earlier != closing.waiter)
    };
    let mut cycle: Vec<usize> = std::iter::successors(Some(closing.waiter), earlier).collect();
    cycle.push(closing.waiter);
    let items: Vec<_> = cycle
        .iter()
        .rev()
        .filter_map(|piece| pieces[*piece].items.first())
        .collect();
    let labels = items.iter().map(|item| {
        let name = item
            .source
            .common
            .register
            .as_ref()
            .map_or(&item.identity.address, |name| &name.value);
        format!("{name} ({})", item.source.node.place)
    });
    let error = Error::input(format!(
        "documents wait for each other in a cycle: {}",
        labels.collect::<Vec<_>>().join(" -> ")
    ))
    .hint("each waits for the next: remove one `depends_on` or reference");
    match items.first() {
        Some(item) => error.at(&item.source.node.place),
        None => error,
    }
}
