//! Recognises different spellings that Google treats as the same value.

use std::net::IpAddr;

use azure_core::time::parse_rfc3339;
use ipnet::IpNet;

use super::Link;
use super::link::DOMAIN;
use crate::firewall::Protocol;

/// Compute takes any other protocol by number.
pub(super) const NAMED_PROTOCOLS: [Protocol; 6] = [
    Protocol::TCP,
    Protocol::UDP,
    Protocol::ICMP,
    Protocol::ESP,
    Protocol::AH,
    Protocol::SCTP,
];
const FREE_TEXT: &[&str] = &["description", "displayName", "title", "value", "filter"];

/// The location of a resource, against which its relative links are resolved.
pub(super) struct Home<'a> {
    pub link: &'a Link,
    /// The project's number, if the resource's own name contains it.
    pub number: Option<&'a str>,
}

impl Home<'_> {
    /// `format` is the schema's, if there is a schema.
    pub fn same(&self, field: &str, format: Option<&str>, live: &str, written: &str) -> bool {
        let seconds = |text: &str| text.strip_suffix('s')?.parse::<f64>().ok();
        match field {
            _ if FREE_TEXT.contains(&field) => false,
            "portRange" => live.split_once('-') == Some((written, written)),
            "IPProtocol" | "ipProtocol" => protocol(live) == protocol(written),
            "location" | "storageClass" | "email" if live.eq_ignore_ascii_case(written) => true,
            _ => {
                self.same_link(live, written)
                    || both(live, written, |text| text.parse::<IpNet>().ok())
                    || both(live, written, |text| text.parse::<IpAddr>().ok())
                    || format.is_none_or(|format| format == "google-duration")
                        && both(live, written, seconds)
                    || both(live, written, |text| parse_rfc3339(text).ok())
                    || format.is_none() && is_enum(live) && live.eq_ignore_ascii_case(written)
            }
        }
    }

    fn same_link(&self, live: &str, written: &str) -> bool {
        match (self.path(live), self.path(written)) {
            (Some(live), Some(written)) => live == written,
            (Some(live), None) => self.refers_to(written, &live),
            (None, _) => false,
        }
    }

    /// A bare name means the one in this project that is global, or in this resource's own region or zone.
    fn refers_to(&self, name: &str, path: &[&str]) -> bool {
        let own = self.link.relative();
        let is_here = |scope: &[&str]| own.get(2..4).is_some_and(|own| own == scope);
        match path {
            ["projects", project, scope @ .., _, last]
                if *last == name && Some(*project) == self.link.project() =>
            {
                matches!(scope, [] | ["global"]) || is_here(scope)
            }
            _ => false,
        }
    }

    /// The segments of a link from `projects` on, whatever its host and version.
    pub fn path<'t>(&'t self, text: &'t str) -> Option<Vec<&'t str>> {
        let text = match text.split_once(DOMAIN) {
            Some((_, rest)) => rest.get(rest.find("/projects/")?..)?,
            None => text,
        };
        let segments: Vec<_> = text.trim_start_matches('/').split('/').collect();
        let (project, rest) = match segments.as_slice() {
            ["projects", project, rest @ ..] if Some(*project) == self.number => {
                (self.link.project()?, rest)
            }
            ["projects", project, rest @ ..] => (*project, rest),
            rest @ ["global" | "regions" | "zones", _, ..] => (self.link.project()?, rest),
            _ => return None,
        };
        Some([&["projects", project], rest].concat())
    }
}

fn both<T: PartialEq>(a: &str, b: &str, parse: impl Fn(&str) -> Option<T>) -> bool {
    parse(a).is_some_and(|a| parse(b) == Some(a))
}

fn protocol(text: &str) -> String {
    let is_it =
        |named: &&Protocol| matches!(named, Protocol::Number(number) if number.to_string() == text);
    NAMED_PROTOCOLS
        .iter()
        .find(is_it)
        .map_or(text.to_ascii_lowercase(), Protocol::to_string)
}

fn is_enum(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_spellings_are_equal_and_near_misses_are_not() {
        let link = Link::compute("p", &["regions", "r", "addresses", "a"]).unwrap();
        let home = Home {
            link: &link,
            number: Some("42"),
        };
        let network = "https://www.googleapis.com/compute/v1/projects/p/global/networks/n";
        for (field, live, written, same) in [
            ("network", network, "global/networks/n", true),
            ("network", network, "n", true),
            (
                "network",
                network,
                "https://compute.googleapis.com/compute/beta/projects/p/global/networks/n",
                true,
            ),
            (
                "network",
                network,
                "projects/other/global/networks/n",
                false,
            ),
            ("network", "projects/other/global/networks/n", "n", false),
            (
                "subnetwork",
                "projects/p/regions/r/subnetworks/s",
                "s",
                true,
            ),
            (
                "subnetwork",
                "projects/p/regions/far/subnetworks/s",
                "s",
                false,
            ),
            ("topic", "projects/42/topics/t", "projects/p/topics/t", true),
            (
                "topic",
                "projects/43/topics/t",
                "projects/p/topics/t",
                false,
            ),
            ("portRange", "80-80", "80", true),
            ("portRange", "80-81", "80", false),
            ("IPProtocol", "tcp", "6", true),
            (
                "range",
                "fd20:eb5:88a:0:0:0:0:0/48",
                "fd20:eb5:88a::/48",
                true,
            ),
            ("ttl", "1.500s", "1.5s", true),
            (
                "expireTime",
                "2030-01-01T08:00:00Z",
                "2030-01-01T00:00:00.000-08:00",
                true,
            ),
            ("location", "EU", "eu", true),
            ("description", "WEB", "web", false),
        ] {
            assert_eq!(
                home.same(field, None, live, written),
                same,
                "{live} and {written}"
            );
        }
    }
}
