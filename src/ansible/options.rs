//! A module's options: their names and aliases, and the ones that cannot be honoured.

use serde_json::Value;

use crate::error::{Error, Place, Result};
use crate::load::{Data, Key, Node, Style, has_templates};

/// An option's name, then its aliases; and what it takes.
pub(super) type Spec = (&'static [&'static str], Takes);

#[derive(Clone, Copy)]
pub(super) enum Takes {
    Any,
    /// Any, and the task must give it.
    Required,
    Flag,
    OneOf(&'static [&'static str]),
    /// A list, or text with commas.
    List,
    /// Tags, in which Ansible writes a boolean as Python does.
    Tags,
    /// A list of maps with options of their own.
    Each(&'static [Spec]),
    /// Text, which is empty if the option is written without a value.
    Text,
    /// Only its default, since cloudbare always behaves so. With a hint for any other value.
    Only(&'static str, &'static str),
    /// Nothing. With a hint.
    Refused(&'static str),
    /// Nothing, since files get shared. With the variable to set instead.
    Credential(&'static str),
}

/// Whether the value itself is yet to be filled in.
pub(super) fn is_pending(node: &Node) -> bool {
    node.is_unknown() || (node.as_str().is_some() && has_templates(node))
}

/// Options under their main names. One without a value counts as left out, as in Ansible.
#[derive(Debug, Clone)]
pub(super) struct Options(pub Node);

impl Options {
    pub fn empty(place: &Place) -> Self {
        Self(Node::new(Data::Map(Vec::new()), place))
    }

    /// A value that is pending passes unchecked, so this also serves before variables are filled in.
    pub fn read(written: &Node, specs: &[Spec], module: &str) -> Result<Self> {
        if !matches!(written.data, Data::Map(_) | Data::Null) {
            return Err(unexpected(
                written,
                &format!("{module} takes a map of options"),
            ));
        }
        let mut options = Self::empty(&written.place);
        let mut errors = Vec::new();
        for (key, value) in written.entries() {
            let added = options.add(key, value, specs, module);
            errors.extend(added.err().map(|error| error.at(&key.place)));
        }
        for (names, takes) in specs {
            if let ([name, ..], Takes::Required) = (names, takes) {
                errors.extend(options.require(name, module).err());
            }
        }
        Error::all(errors).map(|()| options)
    }

    fn add(&mut self, key: &Key, value: &Node, specs: &[Spec], module: &str) -> Result<()> {
        let written = key.name.as_str();
        let Some(&([name, ..], takes)) = specs.iter().find(|(names, _)| names.contains(&written))
        else {
            let known = specs.iter().flat_map(|(names, _)| names.iter().copied());
            let error = Error::input(format!("{module} has no option `{written}`"));
            return Err(error.suggest(written, known));
        };
        if self.has(name) {
            let error = Error::input(format!("`{name}` is given twice, under two of its names"));
            return Err(error.hint("remove one"));
        }
        if !matches!(value.data, Data::Null) {
            let mut value = convert(value, takes, written, module)?;
            value.place = key.place.clone();
            self.0.set(name, value);
        } else if matches!(takes, Takes::Text) {
            self.0.set(name, Node::from_json("".into(), &key.place));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.0.get(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Empty when it is left out.
    pub fn text(&self, name: &str) -> String {
        self.get(name).and_then(Node::as_text).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        match self.get(name)?.data {
            Data::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// Whether it is given and is no empty list.
    pub fn is_filled(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|node| !matches!(&node.data, Data::List(items) if items.is_empty()))
    }

    pub fn require(&self, name: &str, by: &str) -> Result<()> {
        match self.has(name) {
            true => Ok(()),
            false => Err(self.0.error("", format!("{by} needs `{name}`"))),
        }
    }

    /// A native document of this kind, with those of the named options that are given.
    pub fn document(&self, kind: &str, names: &[&str]) -> Self {
        let mut document = Self::empty(&self.0.place);
        document.put("kind", kind);
        document.copy_all(self, names);
        document
    }

    pub fn copy_all(&mut self, from: &Self, names: &[&str]) {
        names.iter().for_each(|name| self.copy(name, from, name));
    }

    /// Ansible takes an empty list for one that is left out.
    pub fn remove_if_empty(&mut self, name: &str) {
        if !self.is_filled(name) {
            self.0.remove(name);
        }
    }

    pub fn copy(&mut self, name: &str, from: &Self, its_name: &str) {
        if let Some(value) = from.get(its_name) {
            self.0.set(name, value.clone());
        }
    }

    pub fn put(&mut self, name: &str, value: impl Into<Value>) {
        let value = Node::from_json(value.into(), &self.0.place);
        self.0.set(name, value);
    }

    pub fn put_default(&mut self, name: &str, value: impl Into<Value>) {
        if !self.has(name) {
            self.put(name, value);
        }
    }

    /// Lets `change` at each map of a list option.
    pub fn change_each(
        &mut self,
        name: &str,
        mut change: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(mut list) = self.get(name).cloned() else {
            return Ok(());
        };
        if let Data::List(items) = &mut list.data {
            for item in items.iter_mut().filter(|item| !is_pending(item)) {
                let mut options = Self(item.clone());
                change(&mut options)?;
                *item = options.0;
            }
        }
        self.0.set(name, list);
        Ok(())
    }
}

/// The error for a value of the wrong type. `expected` says which is right.
pub(super) fn unexpected(node: &Node, expected: &str) -> Error {
    node.error("", format!("{expected}, not {}", node.describe()))
}

pub(super) fn as_flag(node: &Node) -> Result<bool> {
    let text = node.as_text().unwrap_or_default();
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "t" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "f" | "0" => Ok(false),
        _ => Err(unexpected(node, "expected true or false")),
    }
}

fn convert(value: &Node, takes: Takes, name: &str, module: &str) -> Result<Node> {
    let text = value.as_text().unwrap_or_default();
    let data = match (takes, &value.data) {
        (Takes::Credential(variable), _) => {
            let error = Error::input(format!("`{name}`: credentials do not belong in a task"));
            return Err(error.hint(format!("remove it, and set {variable}")));
        }
        (Takes::Refused(hint), _) => {
            return Err(Error::input(format!("`{name}` is not supported")).hint(hint));
        }
        _ if is_pending(value) => value.data.clone(),
        (Takes::Only(default, hint), _) => {
            let flag = as_flag(value).map(|flag| flag.to_string());
            if text != default && !flag.is_ok_and(|flag| flag == default) {
                let error = Error::input(format!("`{name}` is only supported as `{default}`"));
                return Err(error.hint(hint));
            }
            value.data.clone()
        }
        (Takes::Flag, _) => Data::Bool(as_flag(value)?),
        (Takes::OneOf(choices), _) => {
            let choice = text.trim().to_lowercase();
            if !choices.contains(&choice.as_str()) {
                let error = Error::input(format!("`{name}` cannot be {}", value.describe()));
                return Err(error.hint(format!("write one of: {}", choices.join(", "))));
            }
            Data::Text(choice, Style::Literal)
        }
        (Takes::List, Data::Text(..)) if text.contains(',') || text.is_empty() => {
            let items = text
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty());
            Node::from_json(items.collect(), &value.place).data
        }
        (Takes::Tags, Data::Map(entries)) => {
            let mut entries = entries.clone();
            for (_, tag) in &mut entries {
                if let Data::Bool(flag) = tag.data {
                    let text = if flag { "True" } else { "False" };
                    tag.data = Data::Text(text.into(), Style::Literal);
                }
            }
            Data::Map(entries)
        }
        (Takes::Each(specs), Data::List(items)) => {
            let owner = format!("an item of {module}'s `{name}`");
            Data::List(Error::gather(items.iter().map(|item| {
                match is_pending(item) {
                    true => Ok(item.clone()),
                    false => Options::read(item, specs, &owner).map(|options| options.0),
                }
            }))?)
        }
        (Takes::Each(_), _) => {
            return Err(Error::input(format!(
                "`{name}` is a list, not {}",
                value.describe()
            )));
        }
        _ => value.data.clone(),
    };
    Ok(Node {
        data,
        ..value.clone()
    })
}
