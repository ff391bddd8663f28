//! The services that we call, where they live, and how a Query request is spelled.

use std::fmt::Display;

use url::form_urlencoded;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Api {
    /// Its name in a signature.
    pub name: &'static str,
    /// The start of its host name.
    pub host: &'static str,
    /// The end of its `AWS_ENDPOINT_URL_…` variable.
    pub variable: &'static str,
    /// A Query service's `Version`, or what a JSON service puts before the action in `X-Amz-Target`.
    pub version: &'static str,
}

impl Api {
    pub const EC2: Self = Self::new("ec2", "EC2", "2016-11-15");
    pub const AUTO_SCALING: Self = Self::new("autoscaling", "AUTO_SCALING", "2011-01-01");
    pub const CLOUD_CONTROL: Self = Self::new("cloudcontrolapi", "CLOUDCONTROL", "CloudApiService");
    pub const CLOUDFORMATION: Self = Self::new("cloudformation", "CLOUDFORMATION", "2010-05-15");
    pub const S3: Self = Self::new("s3", "S3", "2006-03-01");
    pub const STS: Self = Self::new("sts", "STS", "2011-06-15");

    pub const fn new(name: &'static str, variable: &'static str, version: &'static str) -> Self {
        Self {
            name,
            host: name,
            variable,
            version,
        }
    }

    pub fn query(self, action: &str) -> Query {
        Query {
            api: self,
            action: action.to_owned(),
            parameters: Vec::new(),
            filters: 0,
            repeatable: only_reads(action),
            confidential: false,
        }
    }
}

pub(super) fn only_reads(action: &str) -> bool {
    ["Describe", "Get", "List"]
        .iter()
        .any(|verb| action.starts_with(verb))
}

/// The domain of a region's partition, from botocore's `partitions.json`.
pub(crate) fn domain(region: &str) -> &'static str {
    const PARTITIONS: [(&str, &str); 6] = [
        ("cn-", "amazonaws.com.cn"),
        ("eusc-", "amazonaws.eu"),
        ("us-iso-", "c2s.ic.gov"),
        ("us-isob-", "sc2s.sgov.gov"),
        ("eu-isoe-", "cloud.adc-e.uk"),
        ("us-isof-", "csp.hci.ic.gov"),
    ];
    PARTITIONS
        .iter()
        .find(|(prefix, _)| region.starts_with(prefix))
        .map_or("amazonaws.com", |(_, domain)| domain)
}

/// One call of a Query service, as data.
#[derive(Debug, Clone)]
pub(crate) struct Query {
    pub api: Api,
    pub action: String,
    pub parameters: Vec<(String, String)>,
    filters: usize,
    /// True at first for `Describe…`, `Get…` and `List…`.
    pub repeatable: bool,
    pub confidential: bool,
}

impl Query {
    pub fn push(&mut self, name: impl Into<String>, value: impl Display) {
        self.parameters.push((name.into(), value.to_string()));
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.push(name, value);
        self
    }

    /// `NAME.1`, `NAME.2` and so on. Outside EC2 the name ends in `.member`.
    pub fn list(mut self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        for (number, value) in (1..).zip(values) {
            self.push(format!("{name}.{number}"), value);
        }
        self
    }

    /// An EC2 filter for any of these values, taken literally: `*` and `?` are no wildcards.
    pub fn filter(mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.filters += 1;
        let filter = format!("Filter.{}", self.filters);
        let literal = |value: &str| {
            value
                .replace('\\', "\\\\")
                .replace('*', "\\*")
                .replace('?', "\\?")
        };
        self.with(&format!("{filter}.Name"), name).list(
            &format!("{filter}.Value"),
            values.into_iter().map(|value| literal(value.as_ref())),
        )
    }

    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Escaped exactly as AWS's own SDKs do, since some compatible servers check the signature against that.
    pub(super) fn body(&self) -> Vec<u8> {
        form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", &self.action)
            .append_pair("Version", self.api.version)
            .extend_pairs(&self.parameters)
            .finish()
            .replace('*', "%2A")
            .replace("%7E", "~")
            .into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_value_stays_text() {
        let query = Api::EC2
            .query("DescribeVpcs")
            .filter("tag:Name", ["a*&b=?"]);
        assert_eq!(
            String::from_utf8(query.body()).unwrap(),
            "Action=DescribeVpcs&Version=2016-11-15&Filter.1.Name=tag%3AName&Filter.1.Value.1=a%5C%2A%26b%3D%5C%3F"
        );
    }

    #[test]
    fn each_partition_has_its_domain() {
        assert_eq!(domain("us-gov-west-1"), "amazonaws.com");
        assert_eq!(domain("cn-north-1"), "amazonaws.com.cn");
        assert_eq!(domain("us-isob-east-1"), "sc2s.sgov.gov");
    }
}
