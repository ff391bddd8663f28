//! How Azure and Google spell the parts of a rule. Their own kinds and the policies that compile to them share this.

use serde_json::{Map, Value};

use super::{Access, Direction, Ports, Protocol};

/// The protocols that an NSG rule can name.
pub fn nsg_protocol(protocol: Protocol) -> Option<&'static str> {
    Some(match protocol {
        Protocol::All => "*",
        Protocol::TCP => "Tcp",
        Protocol::UDP => "Udp",
        Protocol::ICMP => "Icmp",
        Protocol::ESP => "Esp",
        Protocol::AH => "Ah",
        Protocol::Number(_) => return None,
    })
}

pub fn nsg_ports(ports: &Ports) -> Vec<String> {
    if ports.is_all() {
        return vec!["*".to_owned()];
    }
    ports.words()
}

/// The fields of an NSG rule that ARM and users spell alike.
pub fn nsg_heading(
    priority: usize,
    direction: Direction,
    access: Access,
    protocol: Protocol,
) -> Map<String, Value> {
    let direction = match direction {
        Direction::Inbound => "Inbound",
        Direction::Outbound => "Outbound",
    };
    let access = match access {
        Access::Allow => "Allow",
        Access::Deny => "Deny",
    };
    Map::from_iter([
        ("priority".into(), priority.into()),
        ("direction".into(), direction.into()),
        ("access".into(), access.into()),
        ("protocol".into(), nsg_protocol(protocol).into()),
    ])
}

pub fn gce_direction(direction: Direction) -> &'static str {
    match direction {
        Direction::Inbound => "INGRESS",
        Direction::Outbound => "EGRESS",
    }
}

/// Whether Compute takes the text as the name of a rule, a network or a network tag.
pub fn is_gce_name(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && !text.ends_with('-')
        && text
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}
