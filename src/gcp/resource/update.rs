//! Spells a change as the requests that the API wants. They are made from the two sides of the diff, so that they
//! do what it shows and no more.

use http::Method;
use indexmap::IndexSet;
use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::rules;
use crate::engine::{Intent, Writes};
use crate::error::Result;
use crate::gcp::Call;
use crate::gcp::dialect::Google;
use crate::gcp::discovery::Shape;
use crate::gcp::error::text;
use crate::gcp::quirks;
use crate::gcp::recipe::{Body, Recipe, Route, Setter, put};
use crate::http::json;
use crate::merge::{Merged, Path, Step};

const RANGES: &str = "secondaryIpRanges";
/// Their PATCH is a JSON merge patch: what it leaves out stays, and null removes.
const MERGE_PATCH: &[&str] = &["bigquery", "compute", "sqladmin", "storage"];

/// A path of keys.
type Field<'a> = Vec<&'a str>;

pub struct Update<'a> {
    recipe: &'a Recipe,
    dialect: Google<'a>,
    live: &'a Value,
    merged: &'a Merged,
}

impl<'a> Update<'a> {
    pub fn new(recipe: &'a Recipe, live: &'a Value, merged: &'a Merged) -> Self {
        Self {
            recipe,
            dialect: Google::new(recipe, Some(live)),
            live,
            merged,
        }
    }

    /// The changes that only a new resource can have, each with whether its new value is known.
    pub fn fixed(&self) -> Vec<(&'a Path, bool)> {
        let fixed = |path: &'a Path| {
            let top = path.keys().next()?;
            let is_fixed = self.setter(&Field::from_iter(path.keys())).is_none()
                && (self.recipe.update.is_none() || self.dialect.is_immutable(path));
            is_fixed.then(|| (path, self.merged.unknown.under(top).is_empty()))
        };
        self.merged.changes.iter().filter_map(fixed).collect()
    }

    /// The changes that no request can make in place: the fixed ones, or all without a setter if the API's update
    /// cannot be used.
    pub fn stuck(&self) -> Vec<Path> {
        match self.recipe.update {
            Some(Err(_)) => {
                let changes = self.merged.changes.iter().cloned();
                Vec::from_iter(
                    changes.filter(|it| self.setter(&Field::from_iter(it.keys())).is_none()),
                )
            }
            _ => Vec::from_iter(self.fixed().into_iter().map(|(path, _)| path.clone())),
        }
    }

    /// Each request with its intent, in order. All carry the guards of one read, so only the first can be sent.
    pub fn calls(&self) -> Result<Writes<Call>> {
        let Merged { before, after, .. } = self.merged;
        let fields = self.differences(before, after, self.recipe.shape(), &[]);
        let mut calls: Writes<Call> = Vec::new();
        let mut rest = Vec::new();
        for field in &fields {
            match self.setter(field) {
                Some(setter) => {
                    let intent = Intent::part("set", [&setter.field]);
                    if calls.iter().all(|(planned, _)| *planned != intent) {
                        calls.push((intent, self.set(setter)));
                    }
                }
                None if self.holds_rules(field) => {
                    calls.extend(rules::calls(&self.recipe.link, self.merged)?)
                }
                None => rest.push(field.clone()),
            }
        }
        let write_only = &self.merged.write_only;
        if fields.is_empty() && write_only.is_empty() {
            rest = self.forced();
        }
        for field in write_only.iter().map(|path| self.maskable(path)) {
            if !rest.iter().any(|other| field.starts_with(other)) && !self.holds_rules(&field) {
                rest.push(field);
            }
        }
        let Some(route) = self.recipe.update.as_ref().filter(|_| !rest.is_empty()) else {
            return Ok(calls);
        };
        let route = route.as_ref().map_err(|error| {
            let fields = Vec::from_iter(rest.iter().map(|field| field.join(".")));
            (error.clone()).during(format!("updating {}", fields.join(", ")))
        })?;
        // A PUT also carries the fields that have setters, so it comes last, when they already hold.
        if !quirks::lists(quirks::ALONE, &self.recipe.link, "") {
            calls.push((Intent::Update, self.update(route, &rest, &self.merged.body)));
            return Ok(calls);
        }
        for top in tops(&rest) {
            let update = |verb, body: &Value| {
                (
                    Intent::part(verb, [top]),
                    self.update(route, &[vec![top]], body),
                )
            };
            if let Some(kept) = self.kept_ranges().filter(|_| top == RANGES) {
                calls.push(update("remove from", &json!({RANGES: kept})));
            }
            calls.push(update("update", &self.merged.body));
        }
        Ok(calls)
    }

    /// The deepest fields that differ. A mask cannot name an item of a list, and few APIs let it name a map's key.
    fn differences(
        &self,
        before: &'a Value,
        after: &'a Value,
        shape: Option<Shape>,
        at: &[&'a str],
    ) -> Vec<Field<'a>> {
        let inner = format!("{}.", at.join("."));
        let holds_setter = (self.recipe.setters.iter()).any(|it| it.field.starts_with(&inner));
        let is_whole = |top: &&str| {
            !shape.is_some_and(Shape::is_message) && !holds_setter
                || quirks::lists(quirks::MASKED_WHOLE, &self.recipe.link, top)
        };
        let inside = |key: &'a String| {
            let shape = shape.and_then(|shape| shape.field(key));
            self.differences(&before[key], &after[key], shape, &[at, &[key]].concat())
        };
        match (before, after) {
            _ if before == after => Vec::new(),
            (Value::Object(old), Value::Object(new)) if !at.first().is_some_and(is_whole) => {
                let removed = old.keys().filter(|key| !new.contains_key(*key));
                new.keys().chain(removed).flat_map(inside).collect()
            }
            // A message that comes or goes whole may hold fields with a method each.
            (Value::Object(fields), Value::Null) | (Value::Null, Value::Object(fields))
                if holds_setter =>
            {
                fields.keys().flat_map(inside).collect()
            }
            _ => vec![at.to_vec()],
        }
    }

    /// As much of a path as a mask can name.
    fn maskable(&self, path: &'a Path) -> Field<'a> {
        let whole = quirks::lists(quirks::MASKED_WHOLE, &self.recipe.link, "");
        let (mut field, mut shape) = (Vec::new(), self.recipe.shape());
        for step in path.steps() {
            match step {
                Step::Key(key)
                    if field.is_empty() || !whole && shape.is_some_and(Shape::is_message) =>
                {
                    field.push(key.as_str())
                }
                _ => break,
            }
            shape = shape.and_then(|shape| shape.step(step));
        }
        field
    }

    /// With nothing changed and nothing hidden, a forced update writes one field back as it is: a mask of all of
    /// them would name some that the API refuses to update.
    fn forced(&self) -> Vec<Field<'a>> {
        let can_change = |key: &&str| {
            !self.dialect.is_immutable(&Path::default().key(key))
                && self.setter(&[key]).is_none()
                && !self.holds_rules(&[key])
        };
        let keys = json::fields(&self.merged.body).map(|(key, _)| key.as_str());
        let harmless = keys
            .filter(can_change)
            .min_by_key(|key| !matches!(*key, "labels" | "description" | "displayName"));
        harmless.map(|key| vec![key]).into_iter().collect()
    }

    fn update(&self, route: &Route, fields: &[Field], merged: &Value) -> Call {
        let link = &self.recipe.link;
        let merges = route.method == Method::PATCH && MERGE_PATCH.contains(&link.api());
        let mut body = merged.clone();
        if let Value::Object(fields) = &mut body {
            fields.retain(|key, _| !self.recipe.is_set_apart(key));
        }
        if route.method == Method::PATCH && (merges || !route.has_mask()) {
            mark_removed(&self.merged.before, &self.merged.after, &mut body);
        }
        let is_partial = merges || route.has_mask() && !quirks::is_org_policy(link);
        if let (true, Value::Object(body)) = (is_partial, &mut body) {
            let shape = self.recipe.shape().filter(|_| !merges);
            let is_required = |key: &str| {
                shape
                    .and_then(|shape| shape.field(key))
                    .is_some_and(Shape::is_required)
            };
            body.retain(|key, _| tops(fields).contains(key.as_str()) || is_required(key));
        }
        if !merges || route.link.bare() != link.bare() {
            self.recipe.add_names(&mut body);
        }
        let mut route = route.clone();
        let guard = self.dialect.guard();
        match (link.api(), text(self.live, guard)) {
            // These three give an etag but take none in a body.
            ("storage", _) => {
                if let Some(generation) = text(self.live, "metageneration") {
                    route.link = route.link.with("ifMetagenerationMatch", generation);
                }
            }
            ("bigquery" | "sqladmin", _) | (_, None) => {}
            (_, Some(_)) if link.collection() == "serviceAccounts" => {}
            (_, Some(value)) => put(&mut body, &[guard], value.into()),
        }
        let root = quirks::is_org_policy(link).then_some("policy");
        let dotted =
            |field: &Field| Field::from_iter(root.into_iter().chain(field.clone())).join(".");
        route.call(Some(body), &Vec::from_iter(fields.iter().map(dotted)))
    }

    fn holds_rules(&self, field: &[&str]) -> bool {
        field == [rules::RULES] && quirks::has_rule_methods(&self.recipe.link)
    }

    /// The method for this field or for one that holds it, if it can make this change.
    fn setter(&self, path: &[&str]) -> Option<&'a Setter> {
        let field = *path.first()?;
        let [before, after] = [&self.merged.before, &self.merged.after].map(|side| side.get(field));
        let range = |side: Option<&Value>| side?.as_str()?.parse::<IpNet>().ok();
        let possible = match field {
            "autoCreateSubnetworks" => before == Some(&true.into()) && after == Some(&false.into()),
            "ipCidrRange" if !self.merged.unknown.under(field).is_empty() => false,
            "ipCidrRange" => range(before)
                .zip(range(after))
                .is_none_or(|(old, new)| new.contains(&old)),
            _ => true,
        };
        // Without the field, a resource is as a new one is: switched on.
        let leads_there = |setter: &Setter| match &setter.body {
            Body::Switch { value, is_on } => after.map_or(*is_on, |after| after == value),
            _ => setter.can_remove() || self.value_for(setter).is_some(),
        };
        let mut setters = self.recipe.setters.iter();
        setters.find(|setter| possible && setter.covers(path) && leads_there(setter))
    }

    fn value_for(&self, setter: &Setter) -> Option<&'a Value> {
        (setter.field.split('.')).try_fold(&self.merged.body, Value::get)
    }

    fn set(&self, setter: &Setter) -> Call {
        let value = self.value_for(setter).cloned();
        let mut body = Value::Object(Map::new());
        let put = |body: &mut Value, key: &str, value: Option<Value>| {
            if let Some(value) = value.filter(|it| !it.is_null()) {
                put(body, &Field::from_iter(key.split('.')), value);
            }
        };
        match &setter.body {
            Body::Nothing => return setter.route.call(None, &[]),
            Body::Switch { .. } => {}
            Body::Value => {
                body = value.unwrap_or(body);
                let own = self.live[&setter.field].get("fingerprint");
                put(&mut body, "fingerprint", own.cloned());
            }
            Body::At {
                key,
                is_text,
                blank,
            } => {
                let value = match value.or(blank.clone()).unwrap_or_default() {
                    Value::Number(number) if *is_text => number.to_string().into(),
                    value => value,
                };
                put(&mut body, key, Some(value));
            }
        }
        if let Some((guard, place)) = &setter.guard {
            put(&mut body, place, self.live.get(guard).cloned());
        }
        setter.route.call(Some(body), &[])
    }

    /// One request cannot both remove and add secondary ranges, nor edit one. Gives those that stay, if it would.
    fn kept_ranges(&self) -> Option<Value> {
        let [old, new] =
            [&self.merged.before, &self.merged.after].map(|side| side.get(RANGES)?.as_array());
        let (old, new) = old.zip(new)?;
        let mut kept = old.clone();
        kept.retain(|range| new.contains(range));
        (kept.len() < old.len() && kept.len() < new.len()).then(|| kept.into())
    }
}

/// The fields at the top that hold these, each once.
fn tops<'a>(fields: &[Field<'a>]) -> IndexSet<&'a str> {
    fields.iter().filter_map(|it| it.first().copied()).collect()
}

/// Puts a null in `body` for each key that `after` no longer has.
pub fn mark_removed(before: &Value, after: &Value, body: &mut Value) {
    let (Value::Object(before), Value::Object(after), Value::Object(body)) = (before, after, body)
    else {
        return;
    };
    for (key, old) in before {
        match (after.get(key), body.get_mut(key)) {
            (None, _) if old.is_array() => _ = body.insert(key.clone(), json!([])),
            (None, _) => _ = body.insert(key.clone(), Value::Null),
            (Some(new), Some(sent)) => mark_removed(old, new, sent),
            (Some(_), None) => {}
        }
    }
}
