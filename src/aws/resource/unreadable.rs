//! The types that Cloud Control cannot read, and what to use in their place.

use crate::aws::NetworkAcl;
use crate::engine::Kind;
use crate::error::Error;

/// Types without a read handler, and readable ones that do their work. All start with `AWS::`. A test holds both
/// columns to the registry's schemas.
#[rustfmt::skip]
pub(super) const SUBSTITUTES: &[(&str, &[&str])] = &[
    ("AmazonMQ::ConfigurationAssociation", &["AmazonMQ::Broker"]),
    ("IAM::Policy", &["IAM::RolePolicy", "IAM::UserPolicy", "IAM::GroupPolicy"]),
    ("IAM::UserToGroupAddition", &["IAM::User"]),
    ("KinesisAnalytics::Application", &["KinesisAnalyticsV2::Application"]),
    ("PinpointEmail::ConfigurationSet", &["SES::ConfigurationSet"]),
    ("PinpointEmail::ConfigurationSetEventDestination", &["SES::ConfigurationSetEventDestination"]),
    ("PinpointEmail::DedicatedIpPool", &["SES::DedicatedIpPool"]),
    ("PinpointEmail::Identity", &["SES::EmailIdentity"]),
    ("Route53::RecordSetGroup", &["Route53::RecordSet"]),
    ("SNS::TopicPolicy", &["SNS::TopicInlinePolicy"]),
    ("SQS::QueuePolicy", &["SQS::QueueInlinePolicy"]),
    ("WAF::IPSet", &["WAFv2::IPSet"]),
    ("WAF::Rule", &["WAFv2::RuleGroup"]),
    ("WAF::WebACL", &["WAFv2::WebACL"]),
    ("WAFRegional::IPSet", &["WAFv2::IPSet"]),
    ("WAFRegional::RateBasedRule", &["WAFv2::RuleGroup"]),
    ("WAFRegional::RegexPatternSet", &["WAFv2::RegexPatternSet"]),
    ("WAFRegional::Rule", &["WAFv2::RuleGroup"]),
    ("WAFRegional::WebACL", &["WAFv2::WebACL"]),
    ("WAFRegional::WebACLAssociation", &["WAFv2::WebACLAssociation"]),
];

/// Advice that names the types or the kind to use, if there are any.
pub(super) fn advice(type_name: &str) -> Option<String> {
    let short = type_name.strip_prefix("AWS::")?;
    if short == "EC2::NetworkAclEntry" {
        let kind = NetworkAcl::NAME;
        return Some(format!(
            "use `kind: {kind}`, which manages an ACL with all its entries"
        ));
    }
    let (_, others) = SUBSTITUTES.iter().find(|(name, _)| *name == short)?;
    let others = others.join(" or AWS::");
    Some(format!("use AWS::{others}, which Cloud Control can read"))
}

pub(super) fn refusal(type_name: &str) -> Error {
    let otherwise =
        "only CloudFormation can; `state: special-post` can call the service's own actions";
    Error::input(format!("Cloud Control cannot manage {type_name}"))
        .hint(advice(type_name).unwrap_or_else(|| otherwise.into()))
}
