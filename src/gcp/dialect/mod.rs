//! Tells the merge what the schema and the tables know about one Google resource.

mod choice;
mod statement;

use serde_json::{Map, Value};

use super::discovery::Shape;
use super::projects::Projects;
use super::quirks;
use super::recipe::Recipe;
use super::spelling::{ARGUMENTS, FREE_TEXT, Home};
use crate::http::json;
use crate::merge::{Access, Dialect, Options, Path, Step};
use crate::secret::is_secret_field;

/// How descriptions say that a list is a set.
const UNORDERED: &[&str] = &[
    "unordered list",
    "order does not matter",
    "order doesn't matter",
    "order is not significant",
];
/// Read-only fields that only record, beyond those that every cloud has.
const RECORDS: &[&str] = &[
    "generation",
    "metageneration",
    "observedGeneration",
    "updated",
    "timeCreated",
    "reconciling",
];
/// The priority from which the rules of a firewall policy are Google's own.
const FIRST_DEFAULT_RULE: u64 = 2_147_483_644;

pub(super) struct Google<'a> {
    recipe: &'a Recipe,
    home: Home<'a>,
    options: Option<&'a Options>,
}

/// The answers that hold for any cloud.
pub(super) struct Usual;

impl Dialect for Usual {}

impl<'a> Google<'a> {
    pub fn new(recipe: &'a Recipe, live: Option<&'a Value>) -> Self {
        let home = Home {
            link: &recipe.link,
            live,
            projects: None,
            lenient: false,
        };
        Self {
            recipe,
            home,
            options: None,
        }
    }

    /// Adds what only a comparison with a definition needs.
    pub fn knowing(mut self, projects: &'a Projects, options: &'a Options) -> Self {
        (self.home.projects, self.options) = (Some(projects), Some(options));
        self
    }

    /// Also takes two links for one where only Google could tell whether they are.
    pub fn lenient(mut self) -> Self {
        self.home.lenient = true;
        self
    }

    /// The field at the top that guards an update against a concurrent one.
    pub fn guard(&self) -> &'static str {
        if matches!(self.recipe.link.api(), "compute" | "deploymentmanager") {
            "fingerprint"
        } else {
            "etag"
        }
    }

    /// Whether a nested field is a concurrency token. It is sent back as it was read, whatever the definition says.
    pub fn is_inner_guard(&self, field: &str) -> bool {
        matches!(
            (self.recipe.link.api(), field),
            ("compute", "fingerprint") | ("orgpolicy", "etag") | ("sqladmin", "settingsVersion")
        )
    }

    /// Whether the schema or the table says that this field, or one that holds it, cannot change.
    pub fn is_immutable(&self, path: &Path) -> bool {
        let mut shape = self.recipe.shape();
        let mut on_the_way = path.steps().iter().map_while(|step| {
            shape = shape?.step(step);
            shape
        });
        self.lists(quirks::IMMUTABLE, path.keys().next().unwrap_or_default())
            || on_the_way.any(Shape::is_immutable)
    }

    pub fn shape(&self, path: &Path) -> Option<Shape<'a>> {
        path.steps()
            .iter()
            .try_fold(self.recipe.shape()?, Shape::step)
    }

    fn lists(&self, table: quirks::Table, field: &str) -> bool {
        quirks::lists(table, &self.recipe.link, field)
    }

    /// Whether a field at the top is read-only, and says no more than the URL does about where the resource is.
    pub fn repeats_place(&self, field: &str, value: &Value) -> bool {
        let place = value.as_str().and_then(|text| text.rsplit('/').next());
        self.place(field).is_some_and(|own| Some(own) == place)
            && self.access(&Path::default().key(field)) == Access::ReadOnly
    }

    /// The name that the URL gives for a field such as `region`.
    fn place(&self, field: &str) -> Option<&str> {
        let pairs = self.recipe.link.relative().as_chunks().0.iter().take(2);
        let mut pairs = pairs.map(|[collection, name]| (collection.strip_suffix('s'), name));
        let found = pairs.find(|(scope, _)| *scope == Some(field.trim_end_matches("Id")));
        found.map(|(_, name)| name.as_str())
    }

    /// Whether the field holds the resource's name, or is its etag or fingerprint.
    fn identifies(&self, path: &Path) -> bool {
        let mut names = self.recipe.names.iter();
        names.any(|(name, _)| name.split('.').eq(path.keys())) || path.keys().eq([self.guard()])
    }

    /// Whether the field repeats the URL, is the etag or fingerprint, or is set by Google.
    fn is_server_owned(&self, path: &Path, field: &str, shape: Option<Shape>) -> bool {
        let is_marked = shape.is_some_and(Shape::is_read_only);
        let is_compute = self.recipe.link.api() == "compute";
        match path.steps() {
            _ if self.identifies(path) => true,
            [_] if self.recipe.has_setter(field) => false,
            [_] if is_compute && matches!(field, "region" | "zone") => {
                is_marked || self.place(field).is_some()
            }
            [_] => is_marked || self.lists(quirks::READ_ONLY, field),
            _ => is_marked || self.lists(quirks::READ_ONLY_INSIDE, field),
        }
    }

    /// The live values at `path`, in any item of the lists above it.
    pub fn live_at(&self, path: &Path) -> Vec<&'a Value> {
        let start = Vec::from_iter(self.home.live);
        path.steps().iter().fold(start, |values, step| match step {
            Step::Key(key) => values.into_iter().filter_map(|it| it.get(key)).collect(),
            Step::Item { .. } => values.into_iter().flat_map(json::items).collect(),
        })
    }

    /// Whether the read has a value here, and not a blank or a mask in its place.
    fn is_returned(&self, path: &Path) -> bool {
        let is_mask = |text: &str| {
            text.chars().all(|c| c == '*') || text.to_ascii_lowercase().contains("redacted")
        };
        (self.live_at(path).iter()).any(|it| is_set(it) && !it.as_str().is_some_and(is_mask))
    }

    /// Some fields that are marked as input only are returned all the same, whole or in part. Those are compared.
    fn is_input_only(&self, path: &Path) -> bool {
        let (mut above, mut shape) = (Path::default(), self.recipe.shape());
        let mut is_within = false;
        for step in path.steps() {
            shape = shape.and_then(|shape| shape.step(step));
            let Step::Key(field) = step else {
                above = above.item(0, &Value::Null);
                continue;
            };
            above = above.key(field);
            let is_marked =
                shape.is_some_and(Shape::is_input_only) || self.lists(quirks::INPUT_ONLY, field);
            if is_marked && !self.lists(quirks::STORED, field) {
                if !self.is_returned(&above) {
                    return above.steps().len() == path.steps().len();
                }
                is_within = true;
            }
        }
        is_within && !self.is_returned(path)
    }

    /// Whether the field holds a secret, and not the name of one.
    fn is_secret(&self, path: &Path) -> bool {
        let holder = path.keys().nth_back(1).unwrap_or_default();
        let is_value = |shape: Shape| {
            let may_refer = path.field().to_ascii_lowercase().ends_with("secret");
            shape.kind() == "string"
                && !(may_refer && shape.says(&["name of the secret", "projects/"]))
        };
        is_secret_field(path.field())
            && !holder.ends_with("Ref")
            && self.shape(path).is_none_or(is_value)
    }

    /// Whether the resource exists, and only its create could have carried this field.
    pub fn is_spent(&self, path: &Path) -> bool {
        let is_fixed = || {
            self.is_immutable(path) || self.recipe.link.api() == "compute" && !self.is_secret(path)
        };
        self.home.live.is_some()
            && (self.is_input_only(path) && is_fixed()
                || path.steps().len() == 1 && self.recipe.create_option(path.field()).is_some())
    }

    /// The field that must go from the map at `path` when that is written empty.
    fn emptied(&self, path: &Path) -> Option<&'static str> {
        let rows = quirks::rows(quirks::EMPTIED, &self.recipe.link);
        let mut rows = rows.filter_map(|row| row.split_once(' '));
        (rows.find(|(map, _)| path.keys().eq([*map]))).map(|(_, field)| field)
    }
}

/// Whether a value says more than protobuf's default for it.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(value) => *value,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

impl Dialect for Google<'_> {
    fn access(&self, path: &Path) -> Access {
        let Some(Step::Key(field)) = path.steps().last() else {
            return Access::ReadWrite;
        };
        match () {
            () if self.is_server_owned(path, field, self.shape(path)) => Access::ReadOnly,
            () if self.is_spent(path) => Access::ReadOnly,
            () if self.is_input_only(path) => Access::WriteOnly,
            () if self.is_secret(path) => Access::Secret,
            () => Access::ReadWrite,
        }
    }

    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        let same =
            |live, written: &str| (self.home).same(path.field(), self.shape(path), live, written);
        match (live, written) {
            (Value::String(live), Value::String(written)) => same(live, written),
            (Value::String(live), Value::Number(written)) => same(live, &written.to_string()),
            (Value::Object(fields), Value::Object(_)) => match self.emptied(path) {
                Some(field) => !fields.get(field).is_some_and(is_set),
                None => self.same_statement(path, live, written),
            },
            _ => false,
        }
    }

    fn is_atomic(&self, path: &Path, written: &Value) -> bool {
        let mut lists = self.options.iter().flat_map(|it| it.lists.values());
        match path.steps().last() {
            _ if !written.is_object() => false,
            // An item under `absent` is a pattern, which names a statement by some of its fields.
            _ if lists.any(|list| list.absent.contains(written)) => false,
            Some(Step::Item { .. }) => self.is_statement(path, self.shape(path)),
            _ => !is_set(written) && self.emptied(path).is_some(),
        }
    }

    fn is_displaced(
        &self,
        path: &Path,
        live: &Map<String, Value>,
        written: &Map<String, Value>,
    ) -> bool {
        self.is_abandoned(path, live, written)
    }

    /// What only a create carries gets a note of its own.
    fn is_bookkeeping(&self, path: &Path) -> bool {
        Usual.is_bookkeeping(path)
            || RECORDS.contains(&path.field())
            || self.identifies(path)
            || self.is_spent(path)
    }

    fn is_exact(&self, path: &Path) -> bool {
        Usual.is_exact(path)
            || FREE_TEXT.contains(&path.field())
            || ARGUMENTS.contains(&path.field())
    }

    fn same_as_absent(&self, path: &Path, written: &Value) -> bool {
        let network = quirks::is_compute(&self.recipe.link, "networks");
        let shape = self.shape(path);
        let defaults_to = |value: &str| shape.is_some_and(|shape| shape.defaults_to(value));
        // A read also leaves out a zero and an enum's first value, which may mean something other than the default.
        let is_unset = |shape: Shape| {
            let first = shape.choices().first();
            shape.format().is_empty() && first.is_none_or(|it| it.contains("UNSPECIFIED"))
        };
        match written {
            // Without it a network is a legacy one.
            _ if network && path.field() == "autoCreateSubnetworks" => false,
            _ if network && path.field() == "mtu" => written == 1460,
            _ if path.is_in_free_form() || self.lists(quirks::EXPLICIT, path.field()) => false,
            _ if quirks::returns_zeros(&self.recipe.link)
                && shape.is_some_and(Shape::defaults_to_nonzero)
                && (written == 0.0 || written == "0") =>
            {
                false
            }
            Value::Bool(value) => !value && !defaults_to("true"),
            Value::Number(number) => number.as_f64() == Some(0.0),
            // Discovery: this word unsets the field.
            Value::String(text) if path.field() == "minCpuPlatform" => {
                text.eq_ignore_ascii_case("automatic")
            }
            Value::String(text) if text == "0" => {
                shape.is_some_and(|it| it.format().contains("int"))
            }
            Value::String(text) => {
                text.ends_with("UNSPECIFIED") || shape.is_some_and(is_unset) && defaults_to(text)
            }
            _ => false,
        }
    }

    fn empty_matters(&self, path: &Path) -> bool {
        let is_marker = |shape: Shape| {
            shape.is_message()
                && (shape.fields().next().is_none()
                    || shape.says(&["presence of this field", "presence for this field"]))
        };
        // A subscription with an empty expiration policy never expires; one with none does after 31 days.
        matches!(path.steps().last(), Some(Step::Key(key)) if key == "automatic" || key == "expirationPolicy")
            || self.shape(path).is_some_and(is_marker)
            || self.is_new_branch(path)
    }

    fn free_form(&self, path: &Path) -> bool {
        match self.shape(path) {
            Some(shape) => shape.is_free_form(),
            None => matches!(
                path.field(),
                "labels"
                    | "annotations"
                    | "userLabels"
                    | "resourceLabels"
                    | "redisConfigs"
                    | "attributes"
            ),
        }
    }

    fn keeps_types(&self, path: &Path) -> bool {
        let mut shape = self.recipe.shape();
        let mut on_the_way = path.steps().iter().map_while(|step| {
            shape = shape?.step(step);
            shape
        });
        on_the_way.any(|shape| shape.kind() == "any")
    }

    fn list_keys(&self, path: &Path) -> &[&[&str]] {
        quirks::list_keys(&self.recipe.link, path.field())
    }

    fn grants_access(&self, path: &Path) -> bool {
        let field = path.field();
        ["allowed", "authorized"]
            .iter()
            .any(|it| field.starts_with(it))
            || self.lists(quirks::GRANTS, field)
    }

    fn ordered(&self, path: &Path) -> bool {
        let shape = self.shape(path);
        !self.lists(quirks::SETS, path.field())
            && !self.grants_access(path)
            && !self.is_statement(path, shape.and_then(Shape::item))
            && !shape.is_some_and(|shape| shape.says(UNORDERED))
    }

    /// Every firewall policy ends in rules that pass all traffic on, and they cannot be changed.
    fn service_owned(&self, path: &Path, item: &Value) -> bool {
        quirks::is_compute(&self.recipe.link, "firewallPolicies")
            && path.keys().eq(["rules"])
            && item["action"] == "goto_next"
            && item["priority"].as_u64() >= Some(FIRST_DEFAULT_RULE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gcp::Link;
    use crate::gcp::discovery::Api;
    use crate::merge::merge;

    const BUCKET: &str = "storage.googleapis.com/storage/v1/b/b";
    const SERVICE: &str = "compute.googleapis.com/compute/v1/projects/p/global/backendServices/b";
    const TRIGGER: &str = "cloudbuild.googleapis.com/v1/projects/p/locations/l/triggers/t";

    fn yaml(text: &str) -> Value {
        serde_saphyr::from_str(&format!("{{{text}}}")).unwrap()
    }

    #[test]
    fn zeros_that_say_something_and_the_order_of_steps_are_sent_as_written() {
        #[rustfmt::skip]
        let cases = [
            (BUCKET, "rule: [{condition: {age: 30}}]", "rule: [{condition: {age: 30, isLive: false}}]"),
            (BUCKET, "rule: [{condition: {isLive: true}}]", "rule: [{condition: {age: 0, isLive: true}}]"),
            (SERVICE, "backends: [{group: g}]", "backends: [{group: g, capacityScaler: 0}]"),
            (SERVICE, "cdnPolicy: {}", "cdnPolicy: {defaultTtl: 0}"),
            (TRIGGER, "steps: [{name: b}, {name: a}]", "steps: [{name: a}, {name: b}]"),
            (TRIGGER, "steps: [{name: a}, {name: c}]", "steps: [{name: a}, {name: b}, {name: c}]"),
            (TRIGGER, "steps: [{name: a, args: [x]}]", "steps: [{name: a, args: [x]}, {name: a, args: [z]}]"),
        ];
        for (url, live, written) in cases {
            let link = Link::parse(&format!("https://{url}")).unwrap();
            let recipe = Recipe::new(None, &link, Some("p")).unwrap();
            let (live, written) = (yaml(live), yaml(written));
            let google = Google::new(&recipe, Some(&live));
            let merged = merge(Some(&live), &written, &Options::default(), &google, false).unwrap();
            assert_eq!((merged.write, merged.body), (true, written));
        }
    }

    #[test]
    fn a_stated_default_is_zero_or_not() {
        for (description, nonzero) in [
            ("Default value is 1, which means all.", true),
            ("The default is 0.5 unless set.", true),
            ("Defaults to `1000`.", true),
            ("The default value is 0. 1 is the most.", false),
            ("From 1 to 9.", false),
        ] {
            let document = serde_json::json!({"resources": {}, "schemas": {"A": {"properties": {"a": {"description": description}}}}});
            let api = Api::parse(document.to_string().as_bytes()).unwrap();
            let field = api.shape("A").unwrap().field("a").unwrap();
            assert_eq!(field.defaults_to_nonzero(), nonzero, "{description}");
        }
    }
}
