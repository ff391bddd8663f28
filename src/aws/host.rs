//! The host at which a service answers in a region. No I/O.

use super::api::{Api, domain};
use super::table;
use crate::error::{Error, Result};

const HOSTS: &str = include_str!("hosts.txt");

/// Which of a service's endpoints the user asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Variant {
    pub fips: bool,
    pub dual_stack: bool,
}

impl Variant {
    /// `setting` gives the value of a key as a profile spells it.
    pub fn from_settings<'a>(setting: impl Fn(&str) -> Option<&'a str>) -> Self {
        let is_on = |key| setting(key).is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
        Self {
            fips: is_on("use_fips_endpoint"),
            dual_stack: is_on("use_dualstack_endpoint"),
        }
    }
}

/// A partition as the table calls it, and its dual-stack domain.
fn partition(region: &str) -> Option<(&'static str, &'static str)> {
    match domain(region) {
        "amazonaws.com" if region.starts_with("us-gov-") => Some(("aws-us-gov", "api.aws")),
        "amazonaws.com" => Some(("aws", "api.aws")),
        "amazonaws.com.cn" => Some(("aws-cn", "api.amazonwebservices.com.cn")),
        _ => None,
    }
}

/// Fails where the variant has no host, since whoever asks for FIPS must not get another endpoint.
pub(super) fn host(api: Api, region: &str, variant: Variant) -> Result<String> {
    let (partition, dual_stack_domain) = partition(region).unzip();
    let column = usize::from(variant.fips) + 2 * usize::from(variant.dual_stack);
    let listed = |place: &str| {
        let mut rows = table::rows(HOSTS, api.variable);
        rows.find_map(|mut row| (row.next()? == place).then(|| row.nth(column))?)
    };
    let fips = if variant.fips { "-fips" } else { "" };
    let domain = match variant.dual_stack {
        true => dual_stack_domain,
        false => Some(domain(region)),
    };
    let host = match listed(region).or_else(|| listed(partition?)) {
        Some("-") => None,
        Some("=") | None => domain.map(|domain| format!("{}{fips}.{region}.{domain}", api.host)),
        Some(host) => Some(host.replace('*', region)),
    };
    host.ok_or_else(|| {
        let sort = match (variant.fips, variant.dual_stack) {
            (true, true) => "FIPS dual-stack ",
            (true, false) => "FIPS ",
            (false, true) => "dual-stack ",
            (false, false) => "",
        };
        Error::input(format!("no {sort}endpoint of {} is known in {region}", api.name)).hint(format!(
            "set AWS_ENDPOINT_URL_{}, or switch off AWS_USE_FIPS_ENDPOINT and AWS_USE_DUALSTACK_ENDPOINT",
            api.variable
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fips_and_dual_stack_are_honoured_or_refused() {
        let (fips, dual) = ("use_fips_endpoint", "use_dualstack_endpoint");
        for (api, region, keys, expected) in [
            (
                Api::EC2,
                "us-east-2",
                &[][..],
                Some("ec2.us-east-2.amazonaws.com"),
            ),
            (
                Api::EC2,
                "us-east-2",
                &[fips],
                Some("ec2-fips.us-east-2.amazonaws.com"),
            ),
            (
                Api::EC2,
                "us-gov-east-1",
                &[fips],
                Some("ec2.us-gov-east-1.amazonaws.com"),
            ),
            (
                Api::STS,
                "us-west-2",
                &[fips, dual],
                Some("sts-fips.us-west-2.api.aws"),
            ),
            (
                Api::S3,
                "eu-north-1",
                &[dual],
                Some("s3.dualstack.eu-north-1.amazonaws.com"),
            ),
            (Api::S3, "cn-north-1", &[fips], None),
            (Api::EC2, "us-iso-east-1", &[dual], None),
        ] {
            let setting = |key: &str| Some(if keys.contains(&key) { "True" } else { "false" });
            let found = host(api, region, Variant::from_settings(setting));
            assert_eq!(found.ok().as_deref(), expected);
        }
    }
}
