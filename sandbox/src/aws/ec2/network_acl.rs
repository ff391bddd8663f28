//! Network ACLs. Entries are kept as they go on the wire. A VPC's default ACL is stored only once it is written to, and
//! holds every subnet that no other does.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::describe::Listing;
use super::{Ec2, NETWORK_ACL, SUBNET, VPC, done, tags};
use crate::aws::ACCOUNT;
use crate::json::Json;
use crate::stamps;
use crate::wire::{Outcome, Refusal, require};

const ACLS: Listing = Listing {
    ids: "NetworkAclId",
    set: "networkAclSet",
    filters: &[
        ("network-acl-id", "id"),
        ("vpc-id", "vpc"),
        ("default", "default"),
    ],
    largest_page: 1000,
};

/// The final denies, and in a default ACL the rules that allow everything.
fn first_entries(vpc: &Value, is_default: bool) -> Vec<Value> {
    let mut entries = Vec::new();
    let families = [("cidrBlock", "0.0.0.0/0", 0), ("ipv6CidrBlock", "::/0", 1)];
    for (field, block, offset) in &families[..1 + usize::from(vpc.has("ipv6"))] {
        for egress in [false, true] {
            let entry = |number: i64, action| json!({"ruleNumber": number + offset, "protocol": "-1", "ruleAction": action, "egress": egress, *field: block});
            entries.extend(is_default.then(|| entry(100, "allow")));
            entries.push(entry(32767, "deny"));
        }
    }
    entries
}

impl Ec2<'_> {
    pub fn network_acl_action(&mut self, action: &str) -> Option<Outcome<Value>> {
        Some(match action {
            "CreateNetworkAcl" => self.create_acl(),
            "DescribeNetworkAcls" => self.describe_acls(),
            "DeleteNetworkAcl" => self.delete_acl(),
            "CreateNetworkAclEntry" | "ReplaceNetworkAclEntry" | "DeleteNetworkAclEntry" => {
                self.change_entry(action)
            }
            "ReplaceNetworkAclAssociation" => self.move_subnet(),
            _ => return None,
        })
    }

    fn unstored_defaults(&self) -> Vec<Value> {
        let default = |vpc: &Value| {
            json!({
                "id": vpc.text("id").replacen("vpc", "acl", 1), "vpc": vpc["id"], "default": true,
                "entries": first_entries(vpc, true), "associations": [], "tags": {},
            })
        };
        let defaults = self.all(&VPC).map(default);
        Vec::from_iter(defaults.filter(|acl| self.get(&NETWORK_ACL, acl.text("id")).is_err()))
    }

    /// Stores the default ACL of this id, if it is one, so that it can be written to like any other.
    pub fn store_default_acl(&mut self, id: &str) -> Option<Value> {
        let acl = (self.unstored_defaults().into_iter()).find(|acl| acl["id"] == id)?;
        self.save(acl.clone());
        Some(acl)
    }

    fn acl(&mut self) -> Outcome<Value> {
        let id = self.query.required("NetworkAclId")?;
        (self.store_default_acl(id)).map_or_else(|| self.load(&NETWORK_ACL, id), Ok)
    }

    /// Each subnet of a VPC with its ACL, as an association.
    fn associations(&self, vpc: &Value) -> Vec<Value> {
        let association = |subnet: &Value| {
            let mut stored = self
                .all(&NETWORK_ACL)
                .flat_map(|acl| acl.list("associations"));
            let found = stored.find(|link| link["subnetId"] == subnet["id"]);
            found.cloned().unwrap_or_else(|| json!({
                "networkAclAssociationId": subnet.text("id").replacen("subnet", "aclassoc", 1),
                "networkAclId": subnet.text("vpc").replacen("vpc", "acl", 1), "subnetId": subnet["id"],
            }))
        };
        let subnets = self.all(&SUBNET).filter(|subnet| subnet["vpc"] == *vpc);
        subnets.map(association).collect()
    }

    fn acl_view(&self, acl: &Value) -> Value {
        let mut associations = self.associations(&acl["vpc"]);
        associations.retain(|link| link["networkAclId"] == acl["id"]);
        json!({
            "networkAclId": acl["id"], "vpcId": acl["vpc"], "default": acl["default"], "ownerId": ACCOUNT,
            "entrySet": acl["entries"], "associationSet": associations, "tagSet": tags::tag_set(acl),
        })
    }

    fn describe_acls(&self) -> Outcome<Value> {
        let (defaults, ids) = (self.unstored_defaults(), self.query.texts(ACLS.ids));
        let mut acls = Vec::from_iter(self.all(&NETWORK_ACL).chain(&defaults));
        if let Some(id) = ids
            .iter()
            .find(|id| acls.iter().all(|acl| acl["id"] != **id))
        {
            return Err(NETWORK_ACL.missing(id));
        }
        acls.retain(|acl| ids.is_empty() || ids.contains(&acl.text("id")));
        acls.sort_by_key(|acl| acl.text("id"));
        self.list(acls, &ACLS, |acl| self.acl_view(acl))
    }

    fn create_acl(&mut self) -> Outcome<Value> {
        let token = self.query.get("ClientToken");
        let is_earlier = |acl: &&Value| token.is_some_and(|token| acl["token"] == token);
        let earlier = self.all(&NETWORK_ACL).find(is_earlier).cloned();
        let acl = match earlier {
            Some(acl) => acl,
            None => {
                let vpc = self.get(&VPC, self.query.required("VpcId")?)?;
                let acl = json!({"vpc": vpc["id"], "default": false, "entries": first_entries(vpc, false), "associations": [], "token": token});
                self.create(&NETWORK_ACL, acl)?
            }
        };
        Ok(json!({"networkAcl": self.acl_view(&acl), "clientToken": token}))
    }

    fn delete_acl(&mut self) -> Outcome<Value> {
        let acl = self.acl()?;
        let id = acl.text("id");
        require!(
            acl["default"] != true,
            "InvalidParameterValue",
            "cannot delete default network ACL {id}"
        );
        require!(
            self.acl_view(&acl).list("associationSet").is_empty(),
            "DependencyViolation",
            "The networkAcl '{id}' has dependencies and cannot be deleted."
        );
        self.remove(id)
    }

    /// The entry that the call describes, without its number and direction.
    fn entry(&self) -> Outcome<Value> {
        let query = self.query;
        let invalid =
            |name: &str| Refusal::bad("InvalidParameterValue", format!("Invalid value for {name}"));
        let within = |name: &str, least: i64, most: i64| {
            query.required(name)?;
            (query.number(name)?.filter(|it| (least..=most).contains(it)))
                .ok_or_else(|| invalid(name))
        };
        let (protocol, action) = (within("Protocol", -1, 255)?, query.required("RuleAction")?);
        require!(
            matches!(action, "allow" | "deny"),
            "InvalidParameterValue",
            "Invalid value for RuleAction"
        );
        let mut entry = json!({"protocol": protocol.to_string(), "ruleAction": action});
        let block = |name| query.get(name).map(str::parse::<IpNet>);
        match (block("CidrBlock"), block("Ipv6CidrBlock")) {
            (Some(Ok(block @ IpNet::V4(_))), None) => {
                entry.set("cidrBlock", block.trunc().to_string())
            }
            (None, Some(Ok(block @ IpNet::V6(_)))) => {
                entry.set("ipv6CidrBlock", block.trunc().to_string())
            }
            _ => return Err(invalid("CidrBlock")),
        }
        if matches!(protocol, 6 | 17) {
            let from = within("PortRange.From", 0, 65535)?;
            entry.set(
                "portRange",
                json!({"from": from, "to": within("PortRange.To", from, 65535)?}),
            );
        } else if protocol == 1 || (protocol == 58 && entry.has("ipv6CidrBlock")) {
            let message = json!({"type": within("Icmp.Type", -1, 255)?, "code": within("Icmp.Code", -1, 255)?});
            entry.set("icmpTypeCode", message);
        }
        Ok(entry)
    }

    fn change_entry(&mut self, action: &str) -> Outcome<Value> {
        let mut acl = self.acl()?;
        let number = self.query.number("RuleNumber")?.unwrap_or_default();
        let egress = self.query.required("Egress")? == "true";
        require!(
            (1..=32766).contains(&number),
            "InvalidParameterValue",
            "Invalid value for RuleNumber"
        );
        let mut entries = acl.list("entries").to_vec();
        entries.retain(|entry| entry["ruleNumber"] != number || entry["egress"] != egress);
        let (exists, creates) = (
            entries.len() < acl.list("entries").len(),
            action.starts_with("Create"),
        );
        require!(
            !(exists && creates),
            "NetworkAclEntryAlreadyExists",
            "The network acl entry identified by {number} already exists."
        );
        require!(
            exists || creates,
            "InvalidNetworkAclEntry.NotFound",
            "The network acl entry identified by {number} does not exist."
        );
        if !action.starts_with("Delete") {
            let mut entry = self.entry()?;
            entry.fill(&json!({"ruleNumber": number, "egress": egress}));
            let is_rival = |other: &&Value| {
                other["egress"] == egress
                    && other.has("cidrBlock") == entry.has("cidrBlock")
                    && other.integer("ruleNumber") < Some(32767)
            };
            // The quota also counts the new entry and the final deny.
            require!(
                self.world.direct
                    || entries.iter().filter(is_rival).count() + 2
                        <= self.world.conditions.acl_quota,
                "NetworkAclEntryLimitExceeded",
                "The maximum number of network acl entries has been reached."
            );
            entries.push(entry);
        }
        entries.sort_by_key(|entry| (entry["egress"] != true, entry.integer("ruleNumber")));
        acl.set("entries", entries);
        self.save(acl);
        done()
    }

    fn move_subnet(&mut self) -> Outcome<Value> {
        let (old, target) = (self.query.required("AssociationId")?, self.acl()?);
        let mut links = self.associations(&target["vpc"]).into_iter();
        let Some(mut link) = links.find(|link| link["networkAclAssociationId"] == old) else {
            let message = format!("The association ID '{old}' does not exist");
            return Err(Refusal::bad("InvalidAssociationID.NotFound", message));
        };
        if let Ok(mut holder) = self.get(&NETWORK_ACL, link.text("networkAclId")).cloned() {
            let mut kept = holder.list("associations").to_vec();
            kept.retain(|other| *other != link);
            holder.set("associations", kept);
            self.save(holder);
        }
        let id = format!("aclassoc-0{}", stamps::hex(16));
        link.set("networkAclAssociationId", id.as_str());
        link.set("networkAclId", target.text("id"));
        let mut target = self.get(&NETWORK_ACL, target.text("id"))?.clone();
        target.push("associations", link);
        self.save(target);
        Ok(json!({"newAssociationId": id}))
    }
}
