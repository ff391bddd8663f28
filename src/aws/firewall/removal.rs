//! Deleting groups that other groups, or each other, hold on to.

use std::collections::{HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::call::Call;
use super::execute::held;
use super::group::Group;
use super::live::Live;
use super::spec::COLLECTION;
use super::steps::by_direction;
use crate::aws::location::Location;
use crate::engine::Files;
use crate::error::{Cause, Error, Result};

pub(super) struct Removal<'a> {
    live: &'a Live,
    files: &'a Files,
    location: &'a Location,
    /// The groups of this batch that stay, as they will be.
    kept: HashMap<&'a str, &'a Group>,
    /// For each group that goes, the others of its VPC whose rules name it. One in a peered VPC does not hold it.
    holders: HashMap<&'a str, Vec<&'a Group>>,
    /// The groups that go, in sets that hold on to each other. Most are alone in theirs.
    cycles: Vec<Vec<&'a str>>,
    cycle_of: HashMap<&'a str, usize>,
    /// The run deletes more in this region, whose interfaces may take a while to go.
    patient: bool,
}

impl<'a> Removal<'a> {
    pub fn new(
        live: &'a Live,
        files: &'a Files,
        location: &'a Location,
        doomed: &[&'a Group],
        kept: HashMap<&'a str, &'a Group>,
    ) -> Self {
        let mut graph = DiGraph::<&Group, ()>::new();
        let nodes: HashMap<&str, _> = (doomed.iter())
            .map(|group| (group.id.as_str(), graph.add_node(group)))
            .collect();
        let mut holders: HashMap<&str, Vec<&Group>> =
            nodes.keys().map(|id| (*id, Vec::new())).collect();
        for holder in live.groups.values() {
            for id in holder.peer_ids().collect::<HashSet<_>>() {
                let is_near = |held: &Group| held.vpc == holder.vpc && held.id != holder.id;
                let Some(&node) = nodes.get(id).filter(|node| is_near(graph[**node])) else {
                    continue;
                };
                holders.entry(id).or_default().push(holder);
                if let Some(&from) = nodes.get(holder.id.as_str()) {
                    graph.add_edge(from, node, ());
                }
            }
        }
        let cycles: Vec<Vec<&str>> = (kosaraju_scc(&graph).into_iter())
            .map(|cycle| {
                cycle
                    .into_iter()
                    .map(|node| graph[node].id.as_str())
                    .collect()
            })
            .collect();
        let positions = cycles.iter().enumerate();
        let key = location.key();
        Self {
            live,
            files,
            location,
            kept,
            holders,
            cycle_of: positions
                .flat_map(|(at, cycle)| cycle.iter().map(move |id| (*id, at)))
                .collect(),
            cycles,
            patient: (files.deleted.iter())
                .any(|id| id.starts_with(&key) && !id.contains(COLLECTION)),
        }
    }

    /// This round's writes. There are none while another group has yet to let go of this one.
    pub fn calls(&self, group: &Group) -> Result<Vec<Call>> {
        if group.name == "default" {
            return Err(Error::input("a VPC's default group cannot be deleted")
                .hint("empty it instead, with `rules: []` and `rules_egress: []`"));
        }
        let cycle = (self.cycle_of.get(group.id.as_str())).and_then(|at| self.cycles.get(*at));
        let cycle = cycle.map_or(&[][..], Vec::as_slice);
        // No rule is revoked in a cycle of which any member must stay.
        let obstacles: Vec<String> = cycle
            .iter()
            .flat_map(|id| self.obstacles(id, group))
            .collect();
        if !obstacles.is_empty() {
            return Err(held(&obstacles).because(Cause::Missing));
        }
        let in_cycle = |id: &str| self.cycle_of.get(id) == self.cycle_of.get(group.id.as_str());
        let in_batch = |id: &str| self.kept.contains_key(id) || self.cycle_of.contains_key(id);
        let mut holders = cycle.iter().flat_map(|id| self.holders_of(id));
        if holders.any(|holder| in_batch(&holder.id) && !in_cycle(&holder.id)) {
            return Ok(Vec::new());
        }
        let patient = self.patient;
        if cycle.len() <= 1 {
            let vpc = group.vpc.clone();
            return Ok(vec![Call::Delete { vpc, patient }]);
        }
        let links = by_direction(&group.rules, |rule, _| {
            (rule.peer.group_id()).is_some_and(|id| id != group.id && in_cycle(id))
        });
        let unlink = |rules| Call::Unlink {
            rules,
            cycle: cycle.iter().map(ToString::to_string).collect(),
            patient,
        };
        Ok(links.map(unlink).collect())
    }

    fn holders_of(&self, id: &str) -> &[&'a Group] {
        self.holders.get(id).map_or(&[], Vec::as_slice)
    }

    /// What holds the group `id` and will not let go during this run, in words for `asking`'s error.
    fn obstacles(&self, id: &str, asking: &Group) -> Vec<String> {
        let is_among = |ids, holder: &Group| self.live.is_among(ids, self.location, holder);
        let stays = |holder: &&&Group| match self.kept.get(holder.id.as_str()) {
            Some(after) => after.peer_ids().any(|peer| peer == id),
            None if self.cycle_of.contains_key(holder.id.as_str()) => false,
            // A document of another batch may let go first. If it does not, the delete will say so.
            None => {
                !is_among(&self.files.deleted, holder) && !is_among(&self.files.defined, holder)
            }
        };
        let rules = (self.holders_of(id).iter().filter(stays))
            .map(|holder| format!("the rules of {holder}"));
        let interfaces = (self.live.interfaces.iter())
            .filter(|interface| !self.patient && !interface.is_leaving)
            .filter(|interface| interface.groups.iter().any(|group| group == id));
        let through = if id == asking.id {
            String::new()
        } else {
            format!(" through {id}")
        };
        (rules.chain(interfaces.map(|interface| interface.label.clone())))
            .map(|holder| holder + &through)
            .collect()
    }
}
