//! Tags, and the `tags` and `purge_tags` keys of AWS's typed kinds.

use std::collections::BTreeMap;

use serde_json::Value;

use super::api::{Api, Query};
use super::xml::Element;
use crate::engine::{Intent, Writes};
use crate::error::{Error, Result};
use crate::load::Located;
use crate::merge::{Findings, Memory};

pub(super) type Tags = BTreeMap<String, String>;

pub(super) const MOST_TAGS: usize = 50;

#[derive(Debug, Clone, Default)]
pub(super) struct WrittenTags {
    pub tags: Tags,
    pub purge: bool,
}

/// AWS's own, which can be neither set nor removed.
pub(super) fn is_reserved(key: &str) -> bool {
    key.get(..4)
        .is_some_and(|start| start.eq_ignore_ascii_case("aws:"))
}

/// XML cannot carry a control character, so it would not read back as written.
pub(super) fn check_text(what: &str, text: &str, longest: usize) -> Result<()> {
    if text.chars().any(char::is_control) {
        return Err(Error::input(format!("{what} holds a control character")).hint("remove it"));
    }
    if text.chars().count() > longest {
        return Err(Error::input(format!(
            "{what} is longer than {longest} characters"
        )));
    }
    Ok(())
}

impl WrittenTags {
    /// Tags that are left out are not managed, so there is then nothing to purge.
    pub fn parse(written: Option<BTreeMap<String, Located<String>>>, purge: bool) -> Result<Self> {
        let purge = purge && written.is_some();
        let tag = |(index, (key, value)): (usize, (String, Located<String>))| {
            if index == MOST_TAGS {
                return Err(value.error(format!("AWS allows {MOST_TAGS} tags")));
            }
            if key.trim().is_empty() || is_reserved(&key) {
                return Err(value
                    .error(format!("`{key}` cannot be a tag's key"))
                    .hint("a key is not empty and does not start with aws:"));
            }
            check_text("a tag's key", &key, 128)
                .and_then(|()| check_text(&format!("the tag `{key}`"), &value, 256))
                .map_err(|error| error.at(&value.place))?;
            Ok((key, value.value))
        };
        let tags = Error::gather(written.into_iter().flatten().enumerate().map(tag))?;
        Ok(Self {
            tags: tags.into_iter().collect(),
            purge,
        })
    }

    pub fn are_managed(&self) -> bool {
        self.purge || !self.tags.is_empty()
    }

    /// The tags that the resource is to have.
    pub fn onto(&self, live: &Tags, memory: Option<&Memory>, findings: &mut Findings) -> Tags {
        let mut tags = live.clone();
        let dropped = memory
            .map(|it| it.track_tags(live, &self.tags, findings))
            .unwrap_or_default();
        tags.retain(|key, _| (!self.purge && !dropped.contains(key)) || is_reserved(key));
        tags.extend(self.tags.clone());
        tags
    }
}

/// The tags that a new resource can be given.
pub(super) fn settable(mut tags: Tags) -> Tags {
    tags.retain(|key, _| !is_reserved(key));
    tags
}

/// The tags that a document can write.
pub(super) fn own(tags: &Tags) -> Value {
    settable(tags.clone()).into_iter().collect()
}

/// Reads the tags in the list `set`, whose entries have these two elements.
pub(super) fn from_xml(holder: &Element, set: &str, [key, value]: [&str; 2]) -> Tags {
    let tag = |tag: &Element| Some((tag.text_at(key)?.to_owned(), tag.string(value)));
    holder.items(set).filter_map(tag).collect()
}

pub(super) fn from_ec2(resource: &Element) -> Tags {
    from_xml(resource, "tagSet", ["key", "value"])
}

fn push(query: &mut Query, prefix: &str, tags: &Tags) {
    for (number, (key, value)) in (1..).zip(tags) {
        query.push(format!("{prefix}.{number}.Key"), key);
        query.push(format!("{prefix}.{number}.Value"), value);
    }
}

/// Tags an EC2 resource in the call that creates it.
pub(super) fn at_creation(mut query: Query, resource_type: &str, tags: &Tags) -> Query {
    if !tags.is_empty() {
        query.push("TagSpecification.1.ResourceType", resource_type);
        push(&mut query, "TagSpecification.1.Tag", tags);
    }
    query
}

/// The EC2 calls from one set of tags to another, with their intents. Removing comes first, to make room.
pub(super) fn ec2_writes(id: &str, before: &Tags, after: &Tags) -> Writes<Query> {
    let call = |action| Api::EC2.query(action).with("ResourceId.1", id).repeatable();
    let mut writes = Vec::new();
    let mut removed = before.clone();
    removed.retain(|key, _| !after.contains_key(key));
    // DeleteTags without a key removes every tag.
    if !removed.is_empty() {
        let mut query = call("DeleteTags");
        for (number, key) in (1..).zip(removed.keys()) {
            query.push(format!("Tag.{number}.Key"), key);
        }
        writes.push((Intent::only("remove tags"), query));
    }
    let mut set = after.clone();
    set.retain(|key, value| before.get(key) != Some(value));
    if !set.is_empty() {
        let mut query = call("CreateTags");
        push(&mut query, "Tag", &set);
        writes.push((Intent::only("set tags"), query));
    }
    writes
}
