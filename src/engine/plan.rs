//! The plan of a whole run as one value, and the test of whether it covers what is about to be written.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::load::UnknownPaths;
use crate::report::Action;

/// Tells one item of a run from all others, and is the same in every run over the same files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub document: usize,
    /// The position in the document's loop.
    pub item: usize,
    /// The position among the documents that a policy expands into.
    pub part: usize,
}

/// Saved plans store it, so its fields and those of [`Sides`] are a released format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Change {
    #[serde(skip)]
    pub key: Key,
    /// `None` while the resource's address is not known.
    pub id: Option<String>,
    pub action: Action,
    pub diffs: Vec<Sides>,
    #[serde(skip)]
    pub secret_paths: Vec<String>,
    /// Some or all of the document could not be planned, and is shown as it is written.
    pub deferred: bool,
    /// The plan says that an update may become a replacement, or a replacement an update.
    pub may_replace: bool,
    /// It is a replacement because the cloud has refused the update.
    #[serde(skip)]
    pub refused: bool,
}

/// The two normalised sides of a diff. Null stands for a resource that does not exist.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sides {
    /// Set when it is about another resource than the document's own.
    pub label: Option<String>,
    pub before: Value,
    pub after: Value,
    /// The values in `after` that are not known yet.
    pub unknown_paths: UnknownPaths,
    /// What the cloud gives a new resource by itself, which the rest of the create may remove.
    pub defaults: Value,
    /// For firewalls: each item of a top-level list goes on one line, and items on both sides are only counted.
    #[serde(skip)]
    pub rules: bool,
    /// It is cloudbare's own bridge between two states, and exists only during a run.
    pub temporary: bool,
    /// It is a document that cannot be planned yet, rather than a resource.
    pub as_written: bool,
    /// It is deleted with the resource that it lies in.
    #[serde(skip)]
    pub cascades: bool,
}

impl Sides {
    pub fn new(before: Value, after: Value) -> Self {
        Self {
            before,
            after,
            ..Self::default()
        }
    }

    pub fn of_rules(before: Value, after: Value) -> Self {
        Self {
            rules: true,
            ..Self::new(before, after)
        }
    }

    pub fn labelled(self, label: impl Into<String>) -> Self {
        let label = Some(label.into());
        Self { label, ..self }
    }
}

/// What a fresh change does beyond what a plan showed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Excess {
    #[default]
    Nothing,
    Adds,
    /// It removes or overwrites something.
    Removes,
}

/// Every change that a run's plan showed.
#[derive(Default)]
pub(super) struct Plan(BTreeMap<Key, Arc<Change>>);

impl FromIterator<Arc<Change>> for Plan {
    fn from_iter<I: IntoIterator<Item = Arc<Change>>>(changes: I) -> Self {
        Self(
            changes
                .into_iter()
                .map(|change| (change.key, change))
                .collect(),
        )
    }
}

impl Plan {
    /// What it showed for an item. Where a loop or a policy held unknown values, its items may have moved since.
    pub fn shown_for(&self, key: Key, id: &str) -> Vec<Arc<Change>> {
        let is_same = |change: &Change| change.id.as_deref() == Some(id);
        if let Some(change) = self.0.get(&key).filter(|change| is_same(change)) {
            return vec![change.clone()];
        }
        let first = Key {
            item: 0,
            part: 0,
            ..key
        };
        let changes = self.0.range(first..).map(|(_, change)| change);
        changes
            .take_while(|change| change.key.document == key.document)
            .filter(|change| change.deferred || is_same(change) || change.key == key)
            .cloned()
            .collect()
    }
}

impl Change {
    /// Whether `fresh` writes nothing that this change did not show. A deferred one could not show what it adds.
    pub fn covers(&self, fresh: &Self) -> bool {
        match self.excess(fresh) {
            Excess::Nothing => true,
            Excess::Adds => self.deferred,
            Excess::Removes => self.foresaw_refusal(fresh),
        }
    }

    pub(super) fn may_destroy(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Replace) || self.may_replace
    }

    /// The change without the diffs of other resources that are `shown` elsewhere, as a policy's old rule may be under
    /// any of its documents. `None` if it had no others.
    pub(super) fn beyond<'a>(&self, shown: impl Iterator<Item = &'a Self> + Clone) -> Option<Self> {
        let mut rest = self.clone();
        rest.diffs.retain(|sides| {
            let is_shown = |shown: &Self| shown.excess_of(sides, false) == Excess::Nothing;
            sides.label.is_none() || !(sides.temporary || shown.clone().any(is_shown))
        });
        (!rest.diffs.is_empty() || self.diffs.is_empty()).then_some(rest)
    }

    /// The resources inside its own that it deletes: those that go with it, and those that an update drops from
    /// its lists.
    pub(super) fn lost_children(&self) -> BTreeSet<String> {
        let (mut lost, mut kept) = (BTreeSet::new(), BTreeSet::new());
        for sides in &self.diffs {
            match (&sides.label, &self.id) {
                (Some(label), _) if sides.cascades => _ = lost.insert(label.clone()),
                (None, Some(id)) if self.action == Action::Update => {
                    inline_children(&sides.before, &format!("{id}/"), &mut lost);
                    inline_children(&sides.after, &format!("{id}/"), &mut kept);
                }
                _ => {}
            }
        }
        &lost - &kept
    }

    /// An update that warned of a replacement covers that one, but no other resource that would be lost with it.
    fn foresaw_refusal(&self, fresh: &Self) -> bool {
        (self.action, fresh.action) == (Action::Update, Action::Replace)
            && self.id == fresh.id
            && self.may_replace
            && fresh.refused
            && fresh.diffs.iter().all(|sides| sides.label.is_none())
    }

    pub(super) fn excess(&self, fresh: &Self) -> Excess {
        use Action::{Create, Delete, Post, Replace, Update};
        let elsewhere = self.id.is_some() && self.id != fresh.id;
        let of_action = match (self.action, fresh.action) {
            (_, Action::None | Action::Read | Action::Skipped) => return Excess::Nothing,
            (_, Create) if elsewhere => return Excess::Adds,
            _ if elsewhere => return Excess::Removes,
            (Create | Replace, Create | Update) | (Update, Update) => Excess::Nothing,
            (Replace, Replace) | (Delete, Delete) | (Post, Post) => Excess::Nothing,
            (_, Create | Update) => Excess::Adds,
            (_, Replace | Delete | Post) => Excess::Removes,
        };
        let of_sides = fresh
            .diffs
            .iter()
            .map(|sides| match (&sides.label, fresh.action) {
                // A delete takes the resource whole, whatever it holds by then.
                (None, Delete) => Excess::Nothing,
                (None, Create | Replace) => self.excess_of(sides, true),
                _ => self.excess_of(sides, false),
            });
        of_sides.fold(of_action, Excess::max)
    }

    /// With `as_new`, only the resource that results is compared.
    pub(super) fn excess_of(&self, fresh: &Sides, as_new: bool) -> Excess {
        if fresh.temporary {
            return Excess::Nothing;
        }
        let nothing = Sides::default();
        let shown = self.diffs.iter().find(|shown| shown.label == fresh.label);
        let shown = shown.unwrap_or(&nothing);
        let (old, live) = match &shown.before {
            _ if as_new => (&Value::Null, &Value::Null),
            Value::Null => (&shown.defaults, &fresh.before),
            before => (before, &fresh.before),
        };
        excess(
            [old, &shown.after],
            &shown.unknown_paths,
            [live, &fresh.after],
        )
    }
}

fn inline_children(value: &Value, prefix: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => (items.iter()).for_each(|item| inline_children(item, prefix, found)),
        Value::Object(fields) => {
            // Without a name beside it, an id is only a reference.
            let own = value["id"].as_str().filter(|_| fields.contains_key("name"));
            found.extend((own.map(str::to_lowercase)).filter(|id| id.starts_with(prefix)));
            (fields.values()).for_each(|field| inline_children(field, prefix, found));
        }
        _ => {}
    }
}

/// Compares two edits of one value, each given as its value before and after.
fn excess(shown: [&Value; 2], unknown: &UnknownPaths, fresh: [&Value; 2]) -> Excess {
    let [before, after] = fresh;
    let is = |kind: fn(&Value) -> bool| fresh.iter().all(|side| side.is_null() || kind(side));
    if before == after || unknown.is_whole() {
        Excess::Nothing
    } else if is(Value::is_object) {
        let keys = fresh
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(Map::keys);
        let field = |key: &String| {
            let [shown, fresh] = [shown, fresh].map(|sides| sides.map(|side| &side[key]));
            excess(shown, &unknown.under(key), fresh)
        };
        let keys: HashSet<_> = keys.collect();
        keys.into_iter().map(field).max().unwrap_or_default()
    } else if is(Value::is_array) {
        list_excess(shown.map(items), unknown, fresh.map(items))
    } else if !before.is_null() && (before != shown[0] || shown[0] == shown[1]) {
        Excess::Removes
    } else if after != shown[1] || shown[0] == shown[1] {
        if before.is_null() {
            Excess::Adds
        } else {
            Excess::Removes
        }
    } else {
        Excess::Nothing
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The items of `list` that `other` does not have, with their positions.
fn only_in<'a>(list: &'a [Value], other: &[Value]) -> Vec<(usize, &'a Value)> {
    let other: HashSet<_> = other.iter().collect();
    (list.iter().enumerate())
        .filter(|(_, item)| !other.contains(item))
        .collect()
}

fn list_excess(shown: [&[Value]; 2], unknown: &UnknownPaths, fresh: [&[Value]; 2]) -> Excess {
    if fresh[0] == fresh[1] {
        return Excess::Nothing;
    }
    let difference = |[before, after]: [_; 2]| (only_in(before, after), only_in(after, before));
    let ((shown_removed, shown_added), (mut removed, mut added)) =
        (difference(shown), difference(fresh));
    if removed.is_empty() && added.is_empty() && shown[0] == shown[1] {
        return Excess::Adds;
    }
    for (fresh, shown) in [(&mut removed, &shown_removed), (&mut added, &shown_added)] {
        let shown: HashSet<_> = shown.iter().map(|(_, item)| *item).collect();
        fresh.retain(|(_, item)| !shown.contains(item));
    }
    // What is left may be an item that was shown, with a value that was unknown or a field that has drifted.
    let namesake = |items: &[(usize, &'_ Value)], item: &Value| {
        let is_it =
            |(_, other): &(usize, &Value)| !item["name"].is_null() && other["name"] == item["name"];
        items.iter().position(is_it)
    };
    let mut worst = Excess::Nothing;
    for (_, new) in added {
        let old = namesake(&removed, new).map(|index| removed.swap_remove(index).1);
        let shown_old = old.and_then(|old| Some(shown_removed[namesake(&shown_removed, old)?].1));
        let [old, shown_old] = [old, shown_old].map(|item| item.unwrap_or(&Value::Null));
        let against = |(index, shown_new): &(usize, &Value)| {
            excess(
                [shown_old, shown_new],
                &unknown.under(&index.to_string()),
                [old, new],
            )
        };
        let unshown = if old.is_null() {
            Excess::Adds
        } else {
            Excess::Removes
        };
        worst = worst.max(shown_added.iter().map(against).min().unwrap_or(unshown));
    }
    if removed.is_empty() {
        worst
    } else {
        Excess::Removes
    }
}
