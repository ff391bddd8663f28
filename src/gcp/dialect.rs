//! Tells the merge what the schema and the tables know about one Google resource.

use serde_json::Value;

use super::discovery::Shape;
use super::error::text;
use super::quirks;
use super::recipe::Recipe;
use super::spelling::Home;
use crate::merge::{Access, Dialect, Path, Step};
use crate::secret::is_secret_field;

pub(super) struct Google<'a> {
    recipe: &'a Recipe,
    home: Home<'a>,
    exists: bool,
}

impl<'a> Google<'a> {
    pub fn new(recipe: &'a Recipe, live: Option<&'a Value>) -> Self {
        let name = live.and_then(|live| text(live, "name"));
        let project = name.and_then(|name| name.strip_prefix("projects/")?.split('/').next());
        let number = project.filter(|project| project.bytes().all(|byte| byte.is_ascii_digit()));
        Self {
            recipe,
            home: Home {
                link: &recipe.link,
                number,
            },
            exists: live.is_some(),
        }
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
            ("compute", "fingerprint") | ("sqladmin", "settingsVersion")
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

    /// Whether the field repeats the URL, is the etag or fingerprint, or is set by Google.
    fn is_server_owned(&self, path: &Path, field: &str) -> bool {
        let mut names = self.recipe.names.iter();
        let is_name = names.any(|(name, _)| name.split('.').eq(path.keys()));
        match path.steps() {
            [_] => is_name || field == self.guard() || self.lists(quirks::READ_ONLY, field),
            _ => is_name || self.lists(quirks::READ_ONLY_INSIDE, field),
        }
    }
}

impl Dialect for Google<'_> {
    fn access(&self, path: &Path) -> Access {
        let Some(Step::Key(field)) = path.steps().last() else {
            return Access::ReadWrite;
        };
        let shape = self.shape(path);
        if self.is_server_owned(path, field) || shape.is_some_and(Shape::is_read_only) {
            return Access::ReadOnly;
        }
        let secret = is_secret_field(field) && shape.is_none_or(|shape| shape.kind() == "string");
        let input_only =
            shape.is_some_and(Shape::is_input_only) || self.lists(quirks::INPUT_ONLY, field);
        let create_only = input_only
            && (self.is_immutable(path) || self.recipe.link.api() == "compute" && !secret)
            || path.steps().len() == 1 && self.recipe.create_option(field).is_some();
        match () {
            () if create_only && self.exists => Access::ReadOnly,
            () if input_only => Access::WriteOnly,
            () if secret => Access::Secret,
            () => Access::ReadWrite,
        }
    }

    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        let format = self.shape(path).map(Shape::format);
        let same = |live: &str, written: &str| self.home.same(path.field(), format, live, written);
        match (live, written) {
            (Value::String(live), Value::String(written)) => same(live, written),
            (Value::String(live), Value::Number(written)) => same(live, &written.to_string()),
            _ => false,
        }
    }

    fn same_as_absent(&self, path: &Path, written: &Value) -> bool {
        let network = quirks::is_compute(&self.recipe.link, "networks");
        match written {
            // Without it a network is a legacy one.
            _ if network && path.field() == "autoCreateSubnetworks" => false,
            _ if network && path.field() == "mtu" => written == 1460,
            _ if path.is_in_free_form() => false,
            Value::Bool(value) => !value,
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::String(text) if text == "0" => self
                .shape(path)
                .is_some_and(|shape| shape.format().contains("int")),
            Value::String(text) => text.ends_with("_UNSPECIFIED"),
            _ => false,
        }
    }

    fn empty_matters(&self, path: &Path) -> bool {
        let is_marker = |shape: Shape| shape.is_message() && shape.fields().next().is_none();
        // A subscription with an empty expiration policy never expires; one with none does after 31 days.
        matches!(path.steps().last(), Some(Step::Key(key)) if key == "automatic" || key == "expirationPolicy")
            || self.shape(path).is_some_and(is_marker)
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

    fn list_keys(&self, path: &Path) -> &[&[&str]] {
        quirks::list_keys(&self.recipe.link, path.field())
    }

    fn ordered(&self, path: &Path) -> bool {
        !self.lists(quirks::SETS, path.field())
            && !self
                .shape(path)
                .is_some_and(|shape| shape.says(&["unordered list"]))
    }
}
