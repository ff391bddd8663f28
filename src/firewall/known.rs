//! The part of a firewall document or policy that can be planned while some of its values are not known yet.

use crate::load::{Data, Node};

/// Leaves out each unknown label, peer, rule and target, and the expectations that those could decide.
pub fn known_part(document: &Node) -> Node {
    let mut known = document.clone();
    // Each says whether a rule that has lost something denies.
    let mut incomplete = Vec::new();
    known.retain(|key, value| {
        match (key, &mut value.data) {
            ("rules" | "rules_egress" | "inbound" | "outbound", Data::List(rules)) => rules
                .retain_mut(|rule| {
                    drop_labels(rule);
                    incomplete.extend(rule.holds_unknown().then(|| may_deny(rule)));
                    drop_peers(rule);
                    !rule.holds_unknown()
                }),
            ("targets", Data::List(targets)) => {
                let is_known = |target: &Node| {
                    !target.is_unknown() && !target.children().any(Node::is_unknown)
                };
                if targets.iter().any(is_known) {
                    targets.retain(is_known);
                }
                for target in targets {
                    target.retain(|_, keys| {
                        drop_labels(keys);
                        true
                    });
                }
            }
            _ => {}
        }
        true
    });
    drop_labels(&mut known);
    // A GCE document is itself one rule.
    incomplete.extend(drop_peers(&mut known).then(|| may_deny(document)));
    known.retain(|key, value| {
        if let ("expect", Data::List(expectations)) = (key, &mut value.data) {
            // More allows can only open more, so a `deny` that is broken now stays broken.
            let stays_decided = |one: &Node| {
                incomplete
                    .iter()
                    .all(|denies| !denies && one.get("deny").is_some())
            };
            expectations.retain(|one| !one.holds_unknown() && stays_decided(one));
        }
        true
    });
    known
}

fn drop_labels(keys: &mut Node) {
    keys.retain(|key, value| {
        if key == "tags" {
            value.retain(|_, tag| !tag.is_unknown());
        }
        !(matches!(key, "description" | "rule_desc" | "group_desc" | "tags") && value.is_unknown())
    });
}

/// Whether it dropped any. A list keeps its last item, since an empty one may mean "any".
fn drop_peers(rule: &mut Node) -> bool {
    let mut dropped = false;
    rule.retain(|_, value| {
        if let Data::List(peers) = &mut value.data
            && !peers.iter().all(Node::is_unknown)
        {
            dropped |= peers.iter().any(Node::is_unknown);
            peers.retain(|peer| !peer.is_unknown());
        }
        true
    });
    dropped
}

fn may_deny(rule: &Node) -> bool {
    let allows = |access: &Node| {
        access
            .as_str()
            .is_some_and(|text| text.eq_ignore_ascii_case("allow"))
    };
    rule.is_unknown()
        || ["deny", "denied", "goto_next", "raw"]
            .iter()
            .any(|key| rule.get(key).is_some())
        || rule.get("access").is_some_and(|access| !allows(access))
}
