//! One document, checked and normalised.

use std::collections::BTreeSet;

use super::keys::{Keys, RuleKeys};
use super::text::{check_name, check_tag, check_text, parse_id};
use super::vpc::VpcName;
use super::written::{Reference, Written, parse_list};
use crate::aws::Aws;
use crate::aws::location::Location;
use crate::aws::tagging::{MOST_TAGS, WrittenTags};
use crate::aws::typed::id_segment;
use crate::engine::{Identity, Source};
use crate::error::{Error, Result};
use crate::firewall::{Direction, Expectation};
use crate::load::{Located, State};

/// Between a location and the rest in the id of every group.
pub(super) const COLLECTION: &str = "/security-group/";

pub(crate) struct Spec {
    pub(super) location: Location,
    /// Empty where only `group_id` is given.
    pub(super) name: String,
    pub(super) group_id: Option<String>,
    pub(super) vpc: VpcName,
    pub(super) description: Option<String>,
    pub(super) rules: Vec<Written>,
    inbound: Managed,
    outbound: Managed,
    pub(super) tags: Option<WrittenTags>,
    pub(super) expect: Vec<Located<Expectation>>,
    pub(super) allow_gap: bool,
    pub(super) warnings: Vec<String>,
}

/// How much of one direction's rules the document speaks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Managed {
    Nothing,
    OwnRules,
    Everything,
}

impl Managed {
    fn of(list: Option<&[Located<RuleKeys>]>, purge: Option<bool>) -> Self {
        match (list, purge) {
            (None, _) => Self::Nothing,
            (Some(_), Some(false)) => Self::OwnRules,
            (Some(_), _) => Self::Everything,
        }
    }
}

pub(super) fn list_key(direction: Direction) -> &'static str {
    match direction {
        Direction::Inbound => "rules",
        Direction::Outbound => "rules_egress",
    }
}

impl Spec {
    pub(super) async fn parse(mut keys: Keys, source: &Source, aws: &Aws) -> Result<Self> {
        if source.common.state == State::Absent {
            (keys.rules, keys.rules_egress) = (None, None);
            (keys.description, keys.tags, keys.expect) = (None, None, Vec::new());
        }
        let mut errors = mistakes(&keys, source);
        let (mut rules, mut warnings) = (Vec::new(), Vec::new());
        let lists = [keys.rules.as_deref(), keys.rules_egress.as_deref()];
        for (direction, list) in Direction::BOTH.into_iter().zip(lists) {
            match parse_list(list.unwrap_or_default(), direction, &mut warnings) {
                Ok(written) => rules.extend(written),
                Err(error) => errors.push(error),
            }
        }
        let location = aws.locate(keys.region, keys.profile, keys.account).await;
        errors.extend(location.as_ref().err().cloned());
        Error::all(errors).map_err(|error| error.at(&source.node.place))?;
        Ok(Self {
            location: location?,
            // EC2 drops the spaces at the end of a name.
            name: (keys.name.map(|name| name.trim_end().to_owned())).unwrap_or_default(),
            group_id: keys.group_id.and_then(|id| parse_id("sg-", &id)),
            vpc: VpcName::parse(keys.vpc_id.as_deref().map(String::as_str)),
            description: (keys.description.map(|text| text.value))
                .filter(|text| !text.trim().is_empty()),
            rules,
            inbound: Managed::of(lists[0], keys.purge_rules),
            outbound: Managed::of(lists[1], keys.purge_rules_egress),
            tags: keys.tags.map(|tags| WrittenTags {
                tags: tags.value,
                purge: keys.purge_tags,
            }),
            expect: keys.expect,
            allow_gap: keys.allow_gap,
            warnings,
        })
    }

    pub(super) fn managed(&self, direction: Direction) -> Managed {
        match direction {
            Direction::Inbound => self.inbound,
            Direction::Outbound => self.outbound,
        }
    }

    /// Whether it says anything that a group could differ from.
    pub(super) fn defines_something(&self) -> bool {
        (self.inbound, self.outbound) != (Managed::Nothing, Managed::Nothing) || self.tags.is_some()
    }

    /// The other groups that its rules name.
    pub(super) fn peer_names(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().filter_map(|rule| match &rule.peer {
            Reference::Name(name, _) if !name.eq_ignore_ascii_case(&self.name) => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    pub(super) fn identity(&self) -> Identity {
        let named = |name| id_by_name(&self.location, &self.vpc, name);
        let (id, address) = match (&self.group_id, &self.vpc) {
            (Some(id), _) => (id_by_group_id(&self.location, id), id.clone()),
            (None, VpcName::Default) => (named(&self.name), self.name.clone()),
            (None, VpcName::Id(vpc) | VpcName::Tag(vpc)) => {
                (named(&self.name), format!("{vpc}/{}", self.name))
            }
        };
        let needs: BTreeSet<_> = self.peer_names().map(named).collect();
        let name = Some(&self.name).filter(|name| !name.is_empty());
        Identity {
            name: name.unwrap_or(&address).clone(),
            id,
            address,
            account: self.location.to_string(),
            batch: Some(self.location.key()),
            needs: needs.into_iter().collect(),
            ..Identity::default()
        }
    }
}

fn mistakes(keys: &Keys, source: &Source) -> Vec<Error> {
    let mut errors = Vec::new();
    let mut check = |value: &Option<Located<String>>, test: &dyn Fn(&str) -> Result<(), String>| {
        if let Some(value) = value {
            errors.extend(test(value).err().map(|why| value.error(why)));
        }
    };
    check(&keys.name, &|name| match name.trim() {
        "" => Err("`name` is empty".into()),
        _ => check_name(name),
    });
    check(&keys.group_id, &|id| match parse_id("sg-", id) {
        Some(_) => Ok(()),
        None => Err(format!(
            "`{id}` is not the id of a security group; a name goes in `name`"
        )),
    });
    check(&keys.vpc_id, &|vpc| match vpc.trim() {
        "" => Err("`vpc_id` is empty; remove it to use the default VPC".into()),
        _ => Ok(()),
    });
    check(&keys.description, &check_text);
    if keys.name.is_none() && keys.group_id.is_none() {
        errors.push(
            Error::input("`name` is missing")
                .hint("add `name:`, or `group_id:` for a group that exists"),
        );
    }
    if let Some(tags) = &keys.tags {
        let faults =
            (tags.iter()).filter_map(|(key, value)| Some((key, check_tag(key, value).err()?)));
        errors.extend(
            faults.map(|(key, why)| Error::input(why).at(source.node.place_of(["tags", key]))),
        );
        if tags.len() > MOST_TAGS {
            errors.push(tags.error(format!("a group can have at most {MOST_TAGS} tags")));
        }
    }
    errors.extend(Expectation::validate_all(&keys.expect).err());
    errors
}

/// Names are unique ignoring case. A `/` in one must not make it another's child.
pub(super) fn id_by_name(location: &Location, vpc: &VpcName, name: &str) -> String {
    let vpc = match vpc {
        VpcName::Id(id) => id.clone(),
        VpcName::Tag(name) => format!("name={}", id_segment(name)),
        VpcName::Default => "default".to_owned(),
    };
    let name = id_segment(&name.to_lowercase());
    format!("{}{COLLECTION}{vpc}/{name}", location.key())
}

pub(super) fn id_by_group_id(location: &Location, id: &str) -> String {
    format!("{}{COLLECTION}{id}", location.key())
}
