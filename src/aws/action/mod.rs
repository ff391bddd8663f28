//! Any action of a Query or JSON service, for `state: special-post` and the `post` command.

mod answer;
mod parameters;

use serde_json::{Value, json};

pub(super) use answer::to_json;
pub(super) use parameters::push_members;

use super::api::Api;
use super::client::JSON_1_0;
use super::location::Location;
use super::{Client, table};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Ec2,
    Query,
    /// With its content type.
    Json(&'static str),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Service {
    /// As the `aws` command calls it.
    pub name: &'static str,
    pub api: Api,
    protocol: Protocol,
    /// The one region that serves it, if it is global.
    home: Option<&'static str>,
}

impl Service {
    fn all() -> impl Iterator<Item = Self> {
        let lines = include_str!("services.txt").lines();
        lines
            .filter(|line| !line.starts_with('#'))
            .filter_map(Self::from_line)
    }

    fn from_line(line: &'static str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let mut word = || words.next();
        let (name, host, signing_name, variable) = (word()?, word()?, word()?, word()?);
        let protocol = match word()? {
            "ec2" => Protocol::Ec2,
            "query" => Protocol::Query,
            "json-1.0" => Protocol::Json(JSON_1_0),
            _ => Protocol::Json("application/x-amz-json-1.1"),
        };
        let api = Api {
            host,
            ..Api::new(signing_name, variable, word()?)
        };
        Some(Self {
            name,
            api,
            protocol,
            home: word(),
        })
    }

    pub fn find(written: &str) -> Result<Self> {
        let wanted = folded(written);
        let found = Self::all()
            .find(|service| folded(service.name) == wanted)
            .or_else(|| Self::all().find(|service| folded(service.api.variable) == wanted));
        found.ok_or_else(|| {
            let error = Error::input(format!(
                "`{written}` is not an AWS service with Query or JSON actions"
            ));
            if matches!(
                wanted.as_str(),
                "s3" | "s3api" | "lambda" | "route53" | "eks" | "cloudfront"
            ) {
                return error.hint("it has a REST API, whose actions cannot be sent");
            }
            error
                .hint("name it as the aws command does, such as iam or secretsmanager")
                .suggest(written, Self::all().map(|service| service.name))
        })
    }

    /// An action's name on the wire. `list-mfa-devices`, as the aws command spells it, is `ListMFADevices`.
    pub fn action(&self, written: &str) -> Result<String> {
        let name = parse_name(written)?;
        let mut irregular = table::rows(include_str!("actions.txt"), self.api.variable).flatten();
        let known = irregular.find(|known| known.eq_ignore_ascii_case(&name));
        Ok(known.map_or(name, str::to_owned))
    }

    /// The region that answers a caller in `region`. Each partition has its own home for a global service.
    fn region<'a>(&self, region: &'a str) -> &'a str {
        match self.home {
            Some(_) if region.starts_with("us-gov-") => "us-gov-west-1",
            Some(_) if region.starts_with("cn-") && matches!(self.name, "iam" | "support") => {
                "cn-north-1"
            }
            Some(_) if region.starts_with("cn-") => "cn-northwest-1",
            Some(home) if super::api::domain(region) == "amazonaws.com" => home,
            _ => region,
        }
    }
}

/// A name without its letter case and separators, so that `image_id` finds `ImageId`.
pub(super) fn folded(name: &str) -> String {
    let kept = name.chars().filter(|c| !matches!(c, '_' | '-' | ' '));
    kept.map(|c| c.to_ascii_lowercase()).collect()
}

/// Joins the words of a name, each with a capital.
fn parse_name(written: &str) -> Result<String> {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        let first = letters.next().map(|first| first.to_ascii_uppercase());
        first.into_iter().chain(letters).collect::<String>()
    };
    let name: String = written.trim().split(['-', '_']).map(capitalised).collect();
    if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric()) {
        return Err(
            Error::input(format!("`{written}` is not the name of an action"))
                .hint("write it like ListAccessKeys"),
        );
    }
    Ok(name)
}

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(super) service: Service,
    pub(super) action: String,
    /// A map.
    pub(super) input: Value,
}

impl Call {
    pub(super) fn new(service: Service, action: String, input: Option<Value>) -> Result<Self> {
        let input = input.unwrap_or_else(|| json!({}));
        if !input.is_object() {
            return Err(Error::input(format!(
                "the input of {action} must be a map of its parameters"
            )));
        }
        let is_ours = |name: &str| {
            input.get(name).is_some() && !matches!(service.protocol, Protocol::Json(_))
        };
        if let Some(name) = ["Action", "Version"].into_iter().find(|name| is_ours(name)) {
            return Err(
                Error::input(format!("`{name}` is not a parameter of {action}"))
                    .hint("remove it: it is filled in"),
            );
        }
        Ok(Self {
            service,
            action,
            input,
        })
    }

    /// Sends it once, whatever becomes of the answer.
    pub(super) async fn send(&self, client: Client<'_>) -> Result<Value> {
        let location = Location {
            region: self.service.region(&client.location.region).to_owned(),
            ..client.location.clone()
        };
        let (client, api) = (client.aws.at(&location), self.service.api);
        let mut query = api.query(&self.action);
        (query.repeatable, query.confidential) = (false, true);
        match self.service.protocol {
            Protocol::Ec2 => parameters::push_ec2(&mut query, "", &self.input),
            Protocol::Query => push_members(&mut query, "", &self.input),
            Protocol::Json(content_type) => {
                let answer = client.json(api, content_type, &self.action, &self.input, false);
                return answer.await;
            }
        }
        Ok(answer::of_action(&client.query(&query).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::host;

    #[test]
    fn each_service_is_reached_at_its_own_host() {
        for (name, region, host) in [
            ("IAM", "eu-west-1", "iam.amazonaws.com"),
            ("iam", "us-gov-east-1", "iam.us-gov.amazonaws.com"),
            ("iam", "cn-northwest-1", "iam.cn-north-1.amazonaws.com.cn"),
            (
                "organizations",
                "eu-west-1",
                "organizations.us-east-1.amazonaws.com",
            ),
            ("billing", "eu-west-1", "billing.us-east-1.api.aws"),
            ("freetier", "us-west-2", "freetier.us-east-1.api.aws"),
            ("invoicing", "us-east-1", "invoicing.us-east-1.api.aws"),
            (
                "bcm-data-exports",
                "eu-west-1",
                "bcm-data-exports.us-east-1.api.aws",
            ),
            (
                "kendra-ranking",
                "eu-west-1",
                "kendra-ranking.eu-west-1.api.aws",
            ),
            ("budgets", "eu-west-1", "budgets.amazonaws.com"),
            ("ecr", "eu-west-1", "api.ecr.eu-west-1.amazonaws.com"),
            (
                "Secrets Manager",
                "eu-west-1",
                "secretsmanager.eu-west-1.amazonaws.com",
            ),
        ] {
            let service = Service::find(name).unwrap();
            let found = host::host(service.api, service.region(region), Default::default());
            assert_eq!(found.unwrap(), host);
        }
    }

    #[test]
    fn an_action_is_a_bare_word() {
        assert_eq!(parse_name("list-access-keys").unwrap(), "ListAccessKeys");
        assert_eq!(
            parse_name("DescribeDBInstances").unwrap(),
            "DescribeDBInstances"
        );
        for bad in ["", "A&Action=B", "a.b", "é"] {
            assert!(parse_name(bad).is_err(), "{bad}");
        }
    }
}
