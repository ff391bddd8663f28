//! Security groups: create, describe, delete.

use serde_json::{Value, json};

use super::describe::Listing;
use super::permission::{Rule, permissions, require_plain};
use super::vpc::DEFAULT_VPC;
use super::{Ec2, GROUP, INTERFACE, VPC, key, tags};
use crate::aws::ACCOUNT;
use crate::json::Json;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};

const GROUPS: Listing = Listing {
    ids: "GroupId",
    set: "securityGroupInfo",
    filters: &[
        ("group-id", "id"),
        ("group-name", "name"),
        ("vpc-id", "vpc"),
        ("description", "description"),
        ("ip-permission.group-id", "ingress.peer"),
        ("ip-permission.cidr", "ingress.peer"),
        ("egress.ip-permission.group-id", "egress.peer"),
        ("egress.ip-permission.cidr", "egress.peer"),
    ],
    largest_page: 1000,
};

const RULES: Listing = Listing {
    ids: "SecurityGroupRuleId",
    set: "securityGroupRuleSet",
    filters: &[
        ("group-id", "row.groupId"),
        ("security-group-rule-id", "id"),
    ],
    largest_page: 1000,
};

/// Holds the id of the group with this name, which is unique in its VPC whatever its letter case.
fn name_key(region: &str, vpc: &str, name: &str) -> String {
    format!("group-names/{region}/{vpc}/{}", name.to_lowercase())
}

/// Saves a new group, with the rules that it cannot be created without.
pub fn add(
    store: &mut Store,
    region: &str,
    vpc: &Value,
    name: &str,
    description: &str,
    tags: Value,
) -> Value {
    let id = GROUP.new_id();
    let mut rules = vec![Rule::all_traffic(true, "0.0.0.0/0")];
    rules.extend(vpc.has("ipv6").then(|| Rule::all_traffic(true, "::/0")));
    rules.extend((name == "default").then(|| Rule::all_traffic(false, &id)));
    let group = json!({"id": id, "name": name, "description": description, "vpc": vpc["id"], "region": region, "tags": tags, "rules": rules});
    store.put(&name_key(region, vpc.text("id"), name), id.as_str().into());
    store.put(&key(region, &id), group.clone());
    group
}

pub fn remove(store: &mut Store, region: &str, group: &Value) {
    store.remove(&name_key(region, group.text("vpc"), group.text("name")));
    store.remove(&key(region, group.text("id")));
}

impl Ec2<'_> {
    /// A name reaches only the default VPC.
    pub fn id_of_name(&self, name: &str) -> Outcome<String> {
        let id = self
            .world
            .store
            .get(&name_key(self.region, DEFAULT_VPC, name))
            .and_then(Value::as_str);
        let message =
            || format!("The security group '{name}' does not exist in default VPC '{DEFAULT_VPC}'");
        id.map(str::to_owned)
            .ok_or_else(|| Refusal::bad(GROUP.not_found, message()))
    }

    /// The group that the call is about.
    pub fn group(&mut self) -> Outcome<Value> {
        let id = match self.query.get("GroupName") {
            Some(name) if self.query.get("GroupId").is_none() => self.id_of_name(name)?,
            _ => self.query.required("GroupId")?.to_owned(),
        };
        require!(
            id.starts_with("sg-"),
            "InvalidGroupId.Malformed",
            "Invalid id: \"{id}\" (expecting \"sg-...\")"
        );
        self.load(&GROUP, &id)
    }

    pub fn create_group(&mut self) -> Outcome<Value> {
        let query = self.query;
        let (name, description) = (
            query.required("GroupName")?.trim_end_matches(' '),
            query.required("GroupDescription")?,
        );
        require_plain("security group name", name)?;
        require_plain("security group description", description)?;
        require!(
            !name.starts_with("sg-"),
            "InvalidParameterValue",
            "Group names may not be in the format sg-*."
        );
        require!(
            name != "default",
            "InvalidParameterValue",
            "Cannot use reserved security group name: default"
        );
        let vpc = self
            .get(&VPC, query.get("VpcId").unwrap_or(DEFAULT_VPC))?
            .clone();
        require!(
            !self
                .world
                .store
                .contains(&name_key(self.region, vpc.text("id"), name)),
            "InvalidGroup.Duplicate",
            "The security group '{name}' already exists for VPC '{}'",
            vpc.text("id")
        );
        let tags = self.tags_on_create(&GROUP)?;
        let group = add(
            &mut self.world.store,
            self.region,
            &vpc,
            name,
            description,
            tags,
        );
        Ok(
            json!({"return": true, "groupId": group["id"], "securityGroupArn": arn(&group), "tagSet": tags::tag_set(&group)}),
        )
    }

    pub fn delete_group(&mut self) -> Outcome<Value> {
        let group = self.group()?;
        let id = group.text("id");
        require!(
            group["name"] != "default",
            "CannotDelete",
            "the specified group: \"{id}\" name: \"default\" cannot be deleted by a user"
        );
        let refers = |other: &Value| {
            other["vpc"] == group["vpc"]
                && other["id"] != id
                && other.list("rules").iter().any(|rule| rule["peer"] == id)
        };
        let in_use = self.all(&GROUP).any(refers)
            || self
                .all(&INTERFACE)
                .any(|interface| interface.texts("groups").contains(&id));
        require!(
            !in_use,
            "DependencyViolation",
            "resource {id} has a dependent object"
        );
        remove(&mut self.world.store, self.region, &group);
        Ok(json!({"return": true, "groupId": id}))
    }

    pub fn describe_groups(&self) -> Outcome<Value> {
        let names = self.query.texts("GroupName").into_iter();
        let mut ids = names
            .map(|name| self.id_of_name(name))
            .collect::<Outcome<Vec<_>>>()?;
        ids.extend(self.query.texts("GroupId").into_iter().map(str::to_owned));
        ids.sort();
        ids.dedup();
        let groups: Vec<&Value> = match ids.is_empty() {
            true => self.all(&GROUP).collect(),
            false => ids
                .iter()
                .map(|id| self.get(&GROUP, id))
                .collect::<Outcome<_>>()?,
        };
        if !self
            .query
            .list("Filter")
            .iter()
            .any(|filter| filter.text("Name").contains("ip-permission"))
        {
            return self.list(groups, &GROUPS, view);
        }
        let groups: Vec<Value> = groups.into_iter().map(with_directions).collect();
        self.list(groups.iter().collect(), &GROUPS, view)
    }

    pub fn describe_rules(&self) -> Outcome<Value> {
        let filters = self.query.list("Filter");
        let named = filters
            .iter()
            .find(|filter| filter.text("Name") == "group-id")
            .map(|filter| filter.texts("Value"));
        let groups = self.all(&GROUP).filter(|group| {
            named
                .as_ref()
                .is_none_or(|ids| ids.contains(&group.text("id")))
        });
        let rows = |group: &Value| -> Vec<Value> {
            Rule::of(group)
                .iter()
                .map(|rule| json!({"id": rule.id, "row": rule.row(group.text("id"))}))
                .collect()
        };
        let rules: Vec<Value> = groups.flat_map(rows).collect();
        let find = |id| {
            rules
                .iter()
                .find(|rule| rule["id"] == id)
                .ok_or_else(|| unknown_rule(id))
        };
        let mut rules: Vec<&Value> = match self.query.texts(RULES.ids) {
            ids if ids.is_empty() => rules.iter().collect(),
            ids => ids.into_iter().map(find).collect::<Outcome<_>>()?,
        };
        rules.sort_by_key(|rule| rule.text("id"));
        self.list(rules, &RULES, |rule| rule["row"].clone())
    }
}

pub fn unknown_rule(id: &str) -> Refusal {
    Refusal::bad(
        "InvalidSecurityGroupRuleId.NotFound",
        format!("The security group rule ID '{id}' does not exist"),
    )
}

/// With the rules of each direction in a list of their own, for the filters.
fn with_directions(group: &Value) -> Value {
    let mut split = group.clone();
    for rule in group.list("rules") {
        split.push(
            if rule["egress"] == true {
                "egress"
            } else {
                "ingress"
            },
            rule.clone(),
        );
    }
    split
}

fn arn(group: &Value) -> String {
    format!(
        "arn:aws:ec2:{}:{ACCOUNT}:security-group/{}",
        group.text("region"),
        group.text("id")
    )
}

fn view(group: &Value) -> Value {
    let rules = Rule::of(group);
    let mut view = json!({
        "ownerId": ACCOUNT, "groupId": group["id"], "groupName": group["name"], "groupDescription": group["description"],
        "vpcId": group["vpc"], "securityGroupArn": arn(group),
    });
    view.set(
        "ipPermissions",
        permissions(rules.iter().filter(|rule| !rule.egress)),
    );
    view.set(
        "ipPermissionsEgress",
        permissions(rules.iter().filter(|rule| rule.egress)),
    );
    view.set("tagSet", tags::tag_set(group));
    view
}
