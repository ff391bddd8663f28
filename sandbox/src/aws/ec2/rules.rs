//! The calls that change a security group's rules. Each takes effect whole or not at all.

use serde_json::{Value, json};

use super::group::unknown_rule;
use super::permission::{PeerKind, Rule, description, permissions};
use super::vpc::DEFAULT_VPC;
use super::{Ec2, GROUP, PEERING, PREFIX_LIST, done};
use crate::json::{Json, repeated};
use crate::wire::{Outcome, Refusal, require};

impl Ec2<'_> {
    /// The call's permissions, one rule for each peer.
    fn sent_rules(&self, egress: bool) -> Outcome<Vec<Rule>> {
        let mut rules = Vec::new();
        for permission in self.query.list("IpPermissions") {
            for (list, field, kind) in [
                ("IpRanges", "CidrIp", PeerKind::Ipv4),
                ("Ipv6Ranges", "CidrIpv6", PeerKind::Ipv6),
                ("PrefixListIds", "PrefixListId", PeerKind::PrefixList),
                ("Groups", "GroupId", PeerKind::Group),
            ] {
                for holder in permission.list(list) {
                    let peer = match holder.get("GroupName") {
                        Some(name) if holder.get(field).is_none() => self.id_of_name(name)?,
                        _ => holder.required(field)?.to_owned(),
                    };
                    rules.push(Rule::parse(egress, permission, kind, &peer, holder)?);
                }
            }
        }
        if let Some(block) = self.query.get("CidrIp") {
            rules.push(Rule::parse(
                egress,
                self.query,
                PeerKind::Ipv4,
                block,
                self.query,
            )?);
        }
        require!(
            !rules.is_empty(),
            "MissingParameter",
            "The request must contain the parameter ipPermissions, with a source or destination"
        );
        Ok(rules)
    }

    /// A group of the caller's must exist, in the same VPC or a peered one. Another account's is taken on trust.
    fn resolve_peer(&self, group: &Value, rule: &mut Rule) -> Outcome<()> {
        if rule.kind() != PeerKind::Group {
            return Ok(());
        }
        if rule.owner.is_some() {
            rule.peering = Some(("vpc-0fff".to_owned(), "pcx-0fff".to_owned()));
            return Ok(());
        }
        let (own, other) = (group.text("vpc"), self.get(&GROUP, &rule.peer)?.text("vpc"));
        if own != other {
            let joins = |peering: &&Value| {
                [own, other]
                    .iter()
                    .all(|vpc| peering.texts("vpcs").contains(vpc))
            };
            let apart = || {
                Refusal::bad(
                    GROUP.not_found,
                    "You have specified two resources that belong to different networks.",
                )
            };
            let peering = self.all(&PEERING).find(joins).ok_or_else(apart)?;
            rule.peering = Some((other.to_owned(), peering.text("id").to_owned()));
        }
        Ok(())
    }

    /// How many of the quota's places a rule takes in one address family.
    fn weight(&self, rule: &Rule, family: PeerKind) -> usize {
        match rule.kind() {
            PeerKind::Group => 1,
            PeerKind::PrefixList => {
                let list = self.get(&PREFIX_LIST, &rule.peer).unwrap_or(&Value::Null);
                let same = (list["family"] == "IPv6") == (family == PeerKind::Ipv6);
                if same {
                    list.integer("size").unwrap_or(1) as usize
                } else {
                    0
                }
            }
            kind => usize::from(kind == family),
        }
    }

    fn save_rules(&mut self, mut group: Value, rules: &[Rule]) -> Outcome<()> {
        if let Some(twice) = repeated(rules.iter().map(Rule::identity))
            && let Some(rule) = rules.iter().find(|rule| rule.identity() == twice)
        {
            return Err(Refusal::bad(
                "InvalidPermission.Duplicate",
                format!("the specified rule \"{rule}\" already exists"),
            ));
        }
        let before = Rule::of(&group);
        for (egress, family) in [false, true]
            .into_iter()
            .flat_map(|egress| [(egress, PeerKind::Ipv4), (egress, PeerKind::Ipv6)])
        {
            let count = |rules: &[Rule]| {
                rules
                    .iter()
                    .filter(|rule| rule.egress == egress)
                    .map(|rule| self.weight(rule, family))
                    .sum::<usize>()
            };
            require!(
                self.world.direct
                    || count(rules) <= self.world.conditions.rule_quota.max(count(&before)),
                "RulesPerSecurityGroupLimitExceeded",
                "The maximum number of rules per security group has been reached."
            );
        }
        group.set("rules", json!(rules));
        self.save(group);
        Ok(())
    }

    pub fn authorize(&mut self, egress: bool) -> Outcome<Value> {
        let group = self.group()?;
        let mut added = self.sent_rules(egress)?;
        require!(
            repeated(added.iter().map(Rule::identity)).is_none(),
            "InvalidParameterValue",
            "The same permission must not appear multiple times"
        );
        added
            .iter_mut()
            .try_for_each(|rule| self.resolve_peer(&group, rule))?;
        let rows: Value = added
            .iter()
            .map(|rule| rule.row(group.text("id")))
            .collect();
        let rules = [Rule::of(&group), added].concat();
        self.save_rules(group, &rules)?;
        Ok(json!({"return": true, "securityGroupRuleSet": rows}))
    }

    pub fn revoke(&mut self, egress: bool) -> Outcome<Value> {
        let group = self.group()?;
        let mut rules = Rule::of(&group);
        let (mut revoked, mut unknown) = (Vec::new(), Vec::new());
        let ids = self.query.texts("SecurityGroupRuleId");
        for id in &ids {
            let place = rules
                .iter()
                .position(|rule| rule.id == *id && rule.egress == egress);
            revoked.push(rules.remove(place.ok_or_else(|| unknown_rule(id))?));
        }
        for sent in if ids.is_empty() {
            self.sent_rules(egress)?
        } else {
            Vec::new()
        } {
            match rules
                .iter()
                .position(|rule| rule.identity() == sent.identity())
            {
                Some(place) => revoked.push(rules.remove(place)),
                None if group["vpc"] == DEFAULT_VPC => unknown.push(sent),
                None => return Err(unknown_permission()),
            }
        }
        let rows: Value = revoked
            .iter()
            .map(|rule| rule.row(group.text("id")))
            .collect();
        self.save_rules(group, &rules)?;
        let unknown = (!unknown.is_empty()).then(|| permissions(unknown.iter()));
        Ok(
            json!({"return": true, "revokedSecurityGroupRuleSet": rows, "unknownIpPermissionSet": unknown}),
        )
    }

    pub fn update_descriptions(&mut self, egress: bool) -> Outcome<Value> {
        let group = self.group()?;
        let mut rules = Rule::of(&group);
        let by_id = self.query.list("SecurityGroupRuleDescription");
        for change in &by_id {
            let id = change.text("SecurityGroupRuleId");
            let rule = rules
                .iter_mut()
                .find(|rule| rule.id == id && rule.egress == egress);
            rule.ok_or_else(|| unknown_rule(id))?.description = description(change)?;
        }
        for sent in if by_id.is_empty() {
            self.sent_rules(egress)?
        } else {
            Vec::new()
        } {
            let rule = rules
                .iter_mut()
                .find(|rule| rule.identity() == sent.identity());
            rule.ok_or_else(unknown_permission)?.description = sent.description;
        }
        self.save_rules(group, &rules)?;
        done()
    }

    pub fn modify_rules(&mut self) -> Outcome<Value> {
        let group = self.group()?;
        let mut rules = Rule::of(&group);
        self.query
            .required("SecurityGroupRule.1.SecurityGroupRuleId")?;
        for change in self.query.list("SecurityGroupRule") {
            let (id, sent) = (
                change.text("SecurityGroupRuleId"),
                change.at("SecurityGroupRule"),
            );
            let old = rules
                .iter_mut()
                .find(|rule| rule.id == id)
                .ok_or_else(|| unknown_rule(id))?;
            let fields = [
                ("CidrIpv4", PeerKind::Ipv4),
                ("CidrIpv6", PeerKind::Ipv6),
                ("PrefixListId", PeerKind::PrefixList),
                ("ReferencedGroupId", PeerKind::Group),
            ];
            let mut peers = fields
                .into_iter()
                .filter_map(|(field, kind)| Some((sent.get(field)?, kind)));
            let none = || {
                Refusal::bad(
                    "MissingParameter",
                    "The request must contain exactly one of: cidrIp, cidrIpv6, prefixListId, or referencedGroupId",
                )
            };
            let (peer, kind) = peers.next().ok_or_else(none)?;
            require!(
                peers.next().is_none(),
                "InvalidParameterCombination",
                "Only one of cidrIp, cidrIpv6, prefixListId, or referencedGroupId can be specified"
            );
            require!(
                kind == old.kind(),
                "InvalidParameterValue",
                "Invalid rule type for security group rule '{id}'. The kind of its peer cannot change."
            );
            let mut new = Rule::parse(old.egress, sent, kind, peer, sent)?;
            if new.peer == old.peer {
                (new.owner, new.peering) = (old.owner.take(), old.peering.take());
            } else {
                self.resolve_peer(&group, &mut new)?;
            }
            *old = Rule {
                id: id.to_owned(),
                ..new
            };
        }
        self.save_rules(group, &rules)?;
        done()
    }
}

fn unknown_permission() -> Refusal {
    Refusal::bad(
        "InvalidPermission.NotFound",
        "The specified rule does not exist in this security group.",
    )
}
