//! What a schema and its cloud's rules say about the fields of a type, for `describe`. No I/O.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::merge::{Access, Path, Step};
use crate::secret::Secrets;

/// How far lists of lists and an example's maps are followed, since a type may hold itself.
const MAX_DEPTH: usize = 8;
const MAX_EXAMPLE_FIELDS: usize = 300;
/// The name of the resource in an example, and any other text in it.
pub(crate) const EXAMPLE: &str = "example";
/// Differs from [`EXAMPLE`], because a secret is masked wherever it shows.
const EXAMPLE_SECRET: &str = "replace-this-secret";

/// One place in a cloud's schema, as a reader sees it: read-only fields are there too.
pub(crate) trait Outline: Sized {
    /// The JSON types that the value may have; empty when anything goes.
    fn json_types(&self) -> Vec<&str>;

    /// The fields that the schema names. A name may repeat.
    fn members(&self) -> Vec<Member<Self>>;

    /// The items of a list.
    fn items(&self) -> Option<Self>;

    /// The values of a map whose keys the user chooses.
    fn entries(&self) -> Option<Self>;

    /// The values of an enum.
    fn values(&self) -> Vec<&str>;

    fn about(&self) -> &str;
}

pub(crate) struct Member<O> {
    pub name: String,
    pub is_required: bool,
    pub outline: O,
}

/// The rules by which a run treats the fields of one type. `sample` is a definition that holds only the field at `path`.
pub(crate) trait Treatment {
    fn access_to(&self, path: &Path, sample: &Value) -> Access;

    /// Whether a change needs a new resource.
    fn needs_replacing(&self, path: &Path) -> bool;

    /// The paths to mask, beyond the fields whose names give them away on every cloud.
    fn secret_paths(&self, _sample: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Whether an example holds this field although the schema does not require it.
    fn is_usual(&self, _path: &Path) -> bool {
        false
    }
}

/// What `describe` is asked for.
pub(crate) enum Topic {
    /// Those below this dotted path, which is empty for the top.
    Fields(String),
    Example,
}

pub(crate) enum Described {
    Fields(Box<Description>),
    /// A whole document.
    Example(Value),
}

#[derive(Serialize)]
pub(crate) struct Description {
    #[serde(rename = "type")]
    pub type_name: String,
    /// The field that `--field` names.
    pub field: Option<Field>,
    pub fields: Vec<Field>,
}

#[derive(Serialize)]
pub(crate) struct Field {
    /// Dotted, as `--field` takes it.
    pub path: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub marks: Vec<Mark>,
    pub values: Vec<String>,
    pub description: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub(crate) enum Mark {
    Required,
    ReadOnly,
    WriteOnly,
    Immutable,
    Secret,
}

impl From<Mark> for &str {
    fn from(mark: Mark) -> Self {
        match mark {
            Mark::Required => "required",
            Mark::ReadOnly => "read-only",
            Mark::WriteOnly => "write-only",
            Mark::Immutable => "immutable",
            Mark::Secret => "secret",
        }
    }
}

/// A field, or the whole definition, with what it inherits from the fields above it.
struct Spot<O> {
    outline: O,
    path: Path,
    /// The names of the fields on the way here, without the items and entries between them.
    names: Vec<String>,
    marks: Vec<Mark>,
}

/// The fields of `root` below the dotted path `field`.
pub(crate) fn fields<O: Outline>(
    type_name: String,
    root: O,
    rules: &dyn Treatment,
    field: &str,
) -> Result<Described> {
    let spot = Spot::root(root).find(field, &type_name, rules)?;
    let mut fields = Vec::new();
    for child in spot.children(rules) {
        fields.push(child.field());
        if child.is_envelope() {
            fields.extend(child.children(rules).iter().map(Spot::field));
        }
    }
    Ok(Described::Fields(Box::new(Description {
        type_name,
        field: (!spot.names.is_empty()).then(|| spot.field()),
        fields,
    })))
}

/// A definition with the required and the usual fields, each with a made-up value.
pub(crate) fn example<O: Outline>(root: O, rules: &dyn Treatment) -> Value {
    let mut room = MAX_EXAMPLE_FIELDS;
    Spot::root(root).example_fields(rules, &mut room).into()
}

impl<O: Outline> Spot<O> {
    fn root(outline: O) -> Self {
        Self {
            outline,
            path: Path::default(),
            names: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Azure keeps nearly every field of a resource in this one.
    fn is_envelope(&self) -> bool {
        self.names == ["properties"]
    }

    fn name(&self) -> &str {
        self.names.last().map_or("", String::as_str)
    }

    /// Its fields, or those of its items or entries, by name.
    fn children(&self, rules: &dyn Treatment) -> Vec<Self> {
        let (mut members, path) = members_within(&self.outline, self.path.clone(), MAX_DEPTH);
        members.sort_by_cached_key(|member| (member.name.to_lowercase(), member.name.clone()));
        members.dedup_by(|one, other| one.name == other.name);
        let child = |member: Member<O>| {
            let path = path.key(&member.name);
            Self {
                marks: self.marks_of(&member, &path, rules),
                names: [&self.names[..], &[member.name]].concat(),
                outline: member.outline,
                path,
            }
        };
        members.into_iter().map(child).collect()
    }

    fn marks_of(&self, member: &Member<O>, path: &Path, rules: &dyn Treatment) -> Vec<Mark> {
        let sample = holding(path, probe(&member.outline));
        let access = rules.access_to(path, &sample);
        let inherits = |mark| self.marks.contains(&mark);
        let masked = Secrets::new(false).mask_document(&sample, &rules.secret_paths(&sample));
        let is_secret = masked != sample;
        let is_writable = access != Access::ReadOnly && !inherits(Mark::ReadOnly);
        let is_hidden = inherits(Mark::WriteOnly)
            || access == Access::WriteOnly
            || access == Access::Secret && !is_secret;
        let marks = [
            (Mark::Required, is_writable && member.is_required),
            (Mark::ReadOnly, !is_writable),
            (Mark::WriteOnly, is_writable && is_hidden),
            (Mark::Immutable, is_writable && rules.needs_replacing(path)),
            (Mark::Secret, is_secret),
        ];
        (marks.into_iter())
            .filter_map(|(mark, holds)| holds.then_some(mark))
            .collect()
    }

    /// Reads the path as text, so that a name with dots in it needs no quoting. An index or `*` is passed over.
    fn find(mut self, path: &str, type_name: &str, rules: &dyn Treatment) -> Result<Self> {
        let path = path.trim().replace('[', ".").replace(']', "");
        let mut rest = path.as_str();
        while !rest.is_empty() {
            let (word, after) = rest.split_once('.').unwrap_or((rest, ""));
            let mut children = self.children(rules);
            let fit = |(index, child): (usize, &Self)| {
                let (head, tail) = rest.split_at_checked(child.name().len())?;
                let tail = tail.strip_prefix('.').or(tail.is_empty().then_some(""))?;
                let rank = (head.len(), head == child.name());
                (head.eq_ignore_ascii_case(child.name())).then_some((rank, index, tail))
            };
            match children.iter().enumerate().filter_map(fit).max() {
                Some((_, index, tail)) => (self, rest) = (children.swap_remove(index), tail),
                None if word == "*" || word.bytes().all(|byte| byte.is_ascii_digit()) => {
                    rest = after;
                }
                None => return Err(self.lacks(word, &children, type_name, rules)),
            }
        }
        Ok(self)
    }

    fn lacks(&self, word: &str, fields: &[Self], type_name: &str, rules: &dyn Treatment) -> Error {
        let (subject, hint) = match self.names.is_empty() {
            true => (
                type_name.to_owned(),
                "without --field, all are listed".into(),
            ),
            false => {
                let path = self.names.join(".");
                let hint = format!("`--field {path}` says what it holds");
                (format!("`{path}`"), hint)
            }
        };
        let error = Error::input(format!("{subject} has no field `{word}`")).hint(hint);
        let envelope = fields.iter().filter(|field| field.is_envelope());
        let mut inside = envelope.flat_map(|field| field.children(rules));
        match inside.find(|field| field.name().eq_ignore_ascii_case(word)) {
            Some(meant) => error.hint(format!("did you mean `{}`?", meant.names.join("."))),
            None => error.suggest(word, fields.iter().map(Self::name)),
        }
    }

    fn field(&self) -> Field {
        let items = self.outline.items();
        let mut values = self.outline.values();
        values.extend(items.iter().flat_map(O::values));
        let mut seen = std::collections::HashSet::new();
        values.retain(|value| seen.insert(*value));
        Field {
            path: self.names.join("."),
            type_name: type_words(&self.outline, MAX_DEPTH),
            marks: self.marks.clone(),
            values: values.into_iter().map(str::to_owned).collect(),
            description: self.outline.about().trim().to_owned(),
        }
    }

    fn example_fields(&self, rules: &dyn Treatment, room: &mut usize) -> Map<String, Value> {
        let mut fields = Map::new();
        if self.names.len() >= MAX_DEPTH {
            return fields;
        }
        for child in self.children(rules) {
            let is_wanted = child.marks.contains(&Mark::Required) || rules.is_usual(&child.path);
            let is_writable = !child.marks.contains(&Mark::ReadOnly);
            if *room == 0 || !is_writable || !is_wanted && !child.is_envelope() {
                continue;
            }
            *room -= 1;
            let value = child.example_value(&child.outline, MAX_DEPTH, rules, room);
            if is_wanted || value.as_object().is_some_and(|inner| !inner.is_empty()) {
                fields.insert(child.name().to_owned(), value);
            }
        }
        fields
    }

    /// `outline` is the field's own, or that of its items.
    fn example_value(
        &self,
        outline: &O,
        depth: usize,
        rules: &dyn Treatment,
        room: &mut usize,
    ) -> Value {
        let mut values = outline.values().into_iter();
        if let Some(value) = values.find(|it| !it.is_empty() && !it.ends_with("UNSPECIFIED")) {
            return value.into();
        }
        match main_type(outline) {
            "object" if outline.members().is_empty() => json!({}),
            "object" => self.example_fields(rules, room).into(),
            "array" => (outline.items().filter(|_| depth > 0).iter())
                .map(|item| self.example_value(item, depth - 1, rules, room))
                .collect(),
            "integer" | "number" => 1.into(),
            "boolean" => false.into(),
            _ if self.marks.contains(&Mark::Secret) => EXAMPLE_SECRET.into(),
            _ => EXAMPLE.into(),
        }
    }
}

/// The fields of a map, or of what a list or a map of the user's keys holds, and the path to their map.
fn members_within<O: Outline>(outline: &O, path: Path, depth: usize) -> (Vec<Member<O>>, Path) {
    let members = outline.members();
    if !members.is_empty() || depth == 0 {
        return (members, path);
    }
    match (outline.items(), outline.entries()) {
        (Some(item), _) => members_within(&item, path.item(0, &Value::Null), depth - 1),
        (_, Some(entry)) => members_within(&entry, path.key(EXAMPLE), depth - 1),
        _ => (members, path),
    }
}

/// The richest of the types that a value may have.
fn main_type(outline: &impl Outline) -> &'static str {
    let types = outline.json_types();
    let ranked = ["object", "array", "integer", "number", "boolean", "string"];
    match ranked.into_iter().find(|name| types.contains(name)) {
        Some(name) => name,
        None if outline.members().is_empty() => "string",
        None => "object",
    }
}

/// Such as `list of string` or `object or string`.
fn type_words(outline: &impl Outline, depth: usize) -> String {
    let has_members = !outline.members().is_empty();
    let of = |holder: &str, inner: Option<_>| match inner.filter(|_| depth > 0) {
        Some(inner) => format!("{holder} of {}", type_words(&inner, depth / 2)),
        None => holder.to_owned(),
    };
    let mut types = outline.json_types();
    types.sort_unstable();
    types.dedup();
    let words = types.into_iter().map(|name| match name {
        "array" => of("list", outline.items()),
        "object" if !has_members && outline.entries().is_some() => of("map", outline.entries()),
        other => other.to_owned(),
    });
    match Vec::from_iter(words) {
        words if !words.is_empty() => words.join(" or "),
        _ if has_members => "object".into(),
        _ => "any".into(),
    }
}

/// A value of the field's type, to see whether it would be masked.
fn probe(outline: &impl Outline) -> Value {
    let single = |type_name| match type_name {
        "object" | "array" => json!({EXAMPLE: EXAMPLE}),
        "boolean" => true.into(),
        _ => EXAMPLE.into(),
    };
    match main_type(outline) {
        "array" => json!([single(outline.items().as_ref().map_or("", main_type))]),
        other => single(other),
    }
}

/// A document that holds only this value.
fn holding(path: &Path, value: Value) -> Value {
    (path.steps().iter().rev()).fold(value, |inner, step| match step {
        Step::Key(key) => json!({key: inner}),
        Step::Item { .. } => json!([inner]),
    })
}

/// Describes a type and each of its fields, and gives its example.
#[cfg(test)]
pub(crate) fn sweep(describe: impl Fn(&Topic) -> Result<Described>) -> Value {
    let at = |path: &str| match describe(&Topic::Fields(path.into())).unwrap() {
        Described::Fields(description) => description,
        Described::Example(_) => panic!("fields were asked for"),
    };
    let top = at("").fields.into_iter();
    for field in top.filter(|field| field.type_name.contains("object")) {
        assert_eq!(at(&field.path).field.unwrap().marks, field.marks);
    }
    match describe(&Topic::Example).unwrap() {
        Described::Example(document) => document,
        Described::Fields(_) => panic!("an example was asked for"),
    }
}
