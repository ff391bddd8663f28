//! Tags on any EC2 resource.

use serde_json::{Value, json};

use super::{Ec2, Kind, done};
use crate::aws::query::Query;
use crate::json::{Json, entries};
use crate::wire::{Outcome, Refusal, require};

const RESERVED: &str = "aws:";

pub fn tag_set(record: &Value) -> Value {
    let tags: Vec<_> = entries(&record["tags"])
        .map(|(key, value)| json!({"key": key, "value": value}))
        .collect();
    tags.into_iter().rev().collect()
}

impl Ec2<'_> {
    pub fn tags_on_create(&self, kind: &Kind) -> Outcome<Value> {
        let mut tags = json!({});
        for specification in self.query.list("TagSpecification") {
            let given = specification.text("ResourceType");
            require!(
                given == kind.collection,
                "InvalidParameterValue",
                "'{given}' is not a valid taggable resource type for this operation."
            );
            require!(
                !specification.list("Tag").is_empty(),
                "InvalidParameterValue",
                "Tag specification must have at least one tag"
            );
            self.add_tags(&mut tags, specification)?;
        }
        Ok(tags)
    }

    /// A direct call may set `aws:` tags, as the services of AWS do.
    fn add_tags(&self, tags: &mut Value, holder: &Query) -> Outcome<()> {
        for tag in holder.list("Tag") {
            let (key, value) = (tag.text("Key"), tag.text("Value"));
            require!(
                (1..=128).contains(&key.chars().count()),
                "InvalidParameterValue",
                "Tag key must have 1 to 128 characters"
            );
            require!(
                value.chars().count() <= 256,
                "InvalidParameterValue",
                "Tag value exceeds the maximum length of 256 characters"
            );
            self.require_unreserved(key)?;
            tags.insert(key, value);
        }
        require!(
            entries(tags)
                .filter(|(key, _)| !key.starts_with(RESERVED))
                .count()
                <= 50,
            "TagLimitExceeded",
            "The maximum number of Tags for a resource has been reached."
        );
        Ok(())
    }

    fn require_unreserved(&self, key: &str) -> Outcome<()> {
        require!(
            self.world.direct || !key.starts_with(RESERVED),
            "InvalidParameterValue",
            "Tag keys starting with 'aws:' are reserved for internal use"
        );
        Ok(())
    }

    fn change_tags(&mut self, change: impl Fn(&Self, &mut Value) -> Outcome<()>) -> Outcome<Value> {
        let query = self.query;
        query.required("ResourceId.1")?;
        for id in query.texts("ResourceId") {
            let kind = Kind::of(id)
                .ok_or_else(|| Refusal::bad("InvalidID", format!("The ID '{id}' is not valid")))?;
            let default = self.store_default_acl(id);
            let mut record = default.map_or_else(|| self.load(kind, id), Ok)?;
            let mut tags = record.remove("tags");
            change(self, &mut tags)?;
            record.set("tags", tags);
            self.save(record);
        }
        done()
    }

    pub fn create_tags(&mut self) -> Outcome<Value> {
        self.query.required("Tag.1.Key")?;
        self.change_tags(|ec2, tags| ec2.add_tags(tags, ec2.query))
    }

    pub fn delete_tags(&mut self) -> Outcome<Value> {
        self.change_tags(|ec2, tags| {
            let named = ec2.query.list("Tag");
            named
                .iter()
                .try_for_each(|tag| ec2.require_unreserved(tag.text("Key")))?;
            let is_deleted = |key: &str, value: &Value| match named.is_empty() {
                true => !key.starts_with(RESERVED),
                false => named.iter().any(|tag| {
                    tag.text("Key") == key && tag.get("Value").is_none_or(|named| value == named)
                }),
            };
            if let Some(tags) = tags.as_object_mut() {
                tags.retain(|key, value| !is_deleted(key, value));
            }
            Ok(())
        })
    }
}
