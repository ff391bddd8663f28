//! `ec2_security_group`, which unlike `aws.security_group` revokes all ingress when `rules` is left out.

use serde_json::{Map, Value, json};

use super::{Live, Module, STATE, TRUST_THE_CA, Translation};
use crate::ansible::options::{Options, Spec, Takes, is_pending};
use crate::error::Result;

pub(super) struct SecurityGroup;

const KIND: &str = "aws.security_group";
const OPTIONS: &[Spec] = &[
    (&["name"], Takes::Any),
    (&["group_id"], Takes::Any),
    (&["description"], Takes::Any),
    (&["vpc_id"], Takes::Any),
    (&["rules"], Takes::Each(RULE)),
    (&["rules_egress", "egress_rules"], Takes::Each(RULE)),
    (&["purge_rules"], Takes::Flag),
    (&["purge_rules_egress", "purge_egress_rules"], Takes::Flag),
    (&["tags", "resource_tags"], Takes::Tags),
    (&["purge_tags"], Takes::Flag),
    STATE,
    (&["region", "aws_region", "ec2_region"], Takes::Any),
    (&["profile", "aws_profile"], Takes::Any),
    (
        &[
            "access_key",
            "aws_access_key_id",
            "aws_access_key",
            "ec2_access_key",
        ],
        Takes::Credential("AWS_ACCESS_KEY_ID"),
    ),
    (
        &[
            "secret_key",
            "aws_secret_access_key",
            "aws_secret_key",
            "ec2_secret_key",
        ],
        Takes::Credential("AWS_SECRET_ACCESS_KEY"),
    ),
    (
        &[
            "session_token",
            "aws_session_token",
            "security_token",
            "aws_security_token",
            "access_token",
        ],
        Takes::Credential("AWS_SESSION_TOKEN"),
    ),
    (
        &["endpoint_url", "aws_endpoint_url", "ec2_url"],
        Takes::Refused("remove it, and set AWS_ENDPOINT_URL"),
    ),
    (&["validate_certs"], Takes::Only("true", TRUST_THE_CA)),
    (&["aws_ca_bundle"], Takes::Refused(TRUST_THE_CA)),
    (
        &["aws_config"],
        Takes::Refused("remove it; it configures botocore, which is not used"),
    ),
    (
        &["debug_botocore_endpoint_logs"],
        Takes::Only("false", "-v prints each request"),
    ),
];
const RULE: &[Spec] = &[
    (&["proto"], Takes::Any),
    (&["ports"], Takes::List),
    (&["from_port"], Takes::Any),
    (&["to_port"], Takes::Any),
    (&["icmp_type"], Takes::Any),
    (&["icmp_code"], Takes::Any),
    (&["cidr_ip"], Takes::List),
    (&["cidr_ipv6"], Takes::List),
    (&["ip_prefix"], Takes::List),
    (&["group_id"], Takes::List),
    (&["group_name"], Takes::List),
    (&["group_desc"], Takes::Any),
    (&["rule_desc"], Takes::Text),
];
const PEERS: [&str; 5] = [
    "cidr_ip",
    "cidr_ipv6",
    "ip_prefix",
    "group_id",
    "group_name",
];

impl Module for SecurityGroup {
    fn names(&self) -> &'static [&'static str] {
        &[
            "ec2_security_group",
            "ec2_group",
            "amazon.aws.ec2_security_group",
            "amazon.aws.ec2_group",
        ]
    }

    fn options(&self) -> Vec<Spec> {
        OPTIONS.to_vec()
    }

    fn translate(&self, options: &Options, _: &Live) -> Result<Translation> {
        let address = ["name", "group_id", "vpc_id", "region", "profile", "state"];
        let mut document = options.document(KIND, &address);
        let mut warnings = Vec::new();
        if options.text("state") == "absent" {
            return Ok((vec![document], warnings));
        }
        for name in ["name", "description"] {
            options.require(name, "a group that is to be present")?;
        }
        document.copy_all(options, &["description", "rules", "purge_rules"]);
        document.copy_all(options, &["rules_egress", "purge_rules_egress", "tags"]);
        if options.flag("purge_rules") != Some(false) {
            document.put_default("rules", json!([]));
        }
        if options.has("tags") {
            document.copy("purge_tags", options, "purge_tags");
            document.put_default("purge_tags", true);
        }
        for list in ["rules", "rules_egress"] {
            document.change_each(list, |rule| {
                rule.put_default("proto", "tcp");
                // A list may be empty as long as another names a peer.
                for peer in PEERS {
                    rule.remove_if_empty(peer);
                }
                warnings.extend(drop_meaningless_ports(rule));
                Ok(())
            })?;
        }
        Ok((vec![document], warnings))
    }

    fn result(&self, options: &Options, response: &Value) -> Map<String, Value> {
        match response.as_object() {
            Some(group) if options.text("state") != "absent" => group.clone(),
            _ => Map::from_iter([("group_id".to_owned(), Value::Null)]),
        }
    }
}

/// Tasks habitually give ports to `all` and to protocols such as 50, and Ansible drops them.
fn drop_meaningless_ports(rule: &mut Options) -> Option<String> {
    let protocol = rule.text("proto").trim().to_lowercase();
    let portless = match protocol.parse::<i32>() {
        Ok(number) => ![1, 6, 17, 58].contains(&number),
        Err(_) => protocol == "all",
    };
    if !portless {
        return None;
    }
    let mut narrow = false;
    for name in ["ports", "from_port", "to_port", "icmp_type", "icmp_code"] {
        if let Some(ports) = rule.0.remove(name) {
            let text = ports.as_text().unwrap_or_default();
            narrow |=
                !matches!(text.as_str(), "-1" | "0" | "65535" | "0-65535") && !is_pending(&ports);
        }
    }
    narrow.then(|| {
        let line = rule.0.place.line;
        format!("the rule on line {line} names ports, but `proto: {protocol}` allows every port")
    })
}
