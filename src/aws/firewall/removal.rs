//! Deleting groups that other groups, or each other, hold on to.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::call::{Call, Deletion};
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
    /// For each group that is deleted, the others of its VPC whose rules name it. One in a peered VPC does not hold it.
    holders: HashMap<&'a str, Vec<&'a Group>>,
    /// For each group that is deleted, its strongly connected component. Most are alone in theirs.
    cycles: HashMap<&'a str, Rc<[&'a str]>>,
    /// The run deletes more in this region, whose interfaces may take a while to go.
    wait_for_users: bool,
}

impl<'a> Removal<'a> {
    pub fn new(
        live: &'a Live,
        files: &'a Files,
        location: &'a Location,
        deleted: &[&'a Group],
        kept: HashMap<&'a str, &'a Group>,
    ) -> Self {
        let mut graph = DiGraph::<&Group, ()>::new();
        let nodes: HashMap<&str, _> = (deleted.iter())
            .map(|group| (group.id.as_str(), graph.add_node(group)))
            .collect();
        let mut holders: HashMap<&str, Vec<&Group>> = HashMap::new();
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
        let mut cycles = HashMap::new();
        for nodes in kosaraju_scc(&graph) {
            let cycle: Rc<[&str]> = nodes.iter().map(|node| graph[*node].id.as_str()).collect();
            cycles.extend(cycle.iter().map(|id| (*id, cycle.clone())));
        }
        let key = location.key();
        Self {
            live,
            files,
            location,
            kept,
            holders,
            cycles,
            wait_for_users: (files.deleted.iter())
                .any(|id| id.starts_with(&key) && !id.contains(COLLECTION)),
        }
    }

    /// This round's writes. There are none while another group has yet to let go of this one.
    pub fn calls(&self, group: &Group) -> Result<Vec<Call>> {
        if group.name == "default" {
            return Err(Error::input("a VPC's default group cannot be deleted")
                .hint("empty it instead, with `rules: []` and `rules_egress: []`"));
        }
        let cycle = self.cycle_of(&group.id);
        // No rule is revoked in a cycle of which any member must stay.
        let obstacles: Vec<String> = cycle
            .iter()
            .flat_map(|id| self.obstacles(id, group))
            .collect();
        if !obstacles.is_empty() {
            return Err(held(&obstacles).because(Cause::Missing));
        }
        let in_cycle = |id: &str| self.cycle_of(id).first() == cycle.first();
        let in_batch = |id: &str| self.kept.contains_key(id) || self.cycles.contains_key(id);
        let mut holders = cycle.iter().flat_map(|id| self.holders_of(id));
        if holders.any(|holder| in_batch(&holder.id) && !in_cycle(&holder.id)) {
            return Ok(Vec::new());
        }
        let deletion = Deletion {
            vpc: group.vpc.clone(),
            groups: cycle.iter().map(ToString::to_string).collect(),
            wait_for_users: self.wait_for_users,
        };
        if cycle.len() <= 1 {
            return Ok(vec![Call::Delete(deletion)]);
        }
        let links = by_direction(&group.rules, |rule, _| {
            (rule.peer.group_id()).is_some_and(|id| id != group.id && in_cycle(id))
        });
        let unlink = |rules| Call::Unlink(rules, deletion.clone());
        Ok(links.map(unlink).collect())
    }

    fn cycle_of(&self, id: &str) -> &[&'a str] {
        self.cycles.get(id).map_or(&[], Rc::as_ref)
    }

    fn holders_of(&self, id: &str) -> &[&'a Group] {
        self.holders.get(id).map_or(&[], Vec::as_slice)
    }

    /// What holds the group `id` and will not let go during this run, in words for `asking`'s error.
    fn obstacles(&self, id: &str, asking: &Group) -> Vec<String> {
        let is_among = |ids, holder: &Group| self.live.is_among(ids, self.location, holder);
        let stays = |holder: &&&Group| match self.kept.get(holder.id.as_str()) {
            Some(after) => after.peer_ids().any(|peer| peer == id),
            None if self.cycles.contains_key(holder.id.as_str()) => false,
            // A document of another batch may let go first. If it does not, the delete will say so.
            None => {
                !is_among(&self.files.deleted, holder) && !is_among(&self.files.defined, holder)
            }
        };
        let rules = (self.holders_of(id).iter().filter(stays))
            .map(|holder| format!("the rules of {holder}"));
        let interfaces = (self.live.interfaces.iter())
            .filter(|interface| !self.wait_for_users && !interface.is_leaving)
            .filter(|interface| interface.groups.iter().any(|group| group == id));
        let through = match id == asking.id {
            true => String::new(),
            false => format!(" through {id}"),
        };
        (rules.chain(interfaces.map(|interface| interface.label.clone())))
            .map(|holder| holder + &through)
            .collect()
    }
}
