//! Recognises different spellings that Google treats as the same value.

use std::net::IpAddr;

use azure_core::time::parse_rfc3339;
use ipnet::IpNet;
use serde_json::Value;

use super::discovery::Shape;
use super::link::DOMAIN;
use super::projects::{Projects, is_number};
use super::{Link, quirks};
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
/// Google stores these as they are written.
pub(super) const FREE_TEXT: &[&str] = &["description", "displayName", "title", "value", "filter"];
/// These are handed to a program as they are. A link in one still names a resource to wait for.
pub(super) const ARGUMENTS: &[&str] = &["args", "command", "commands", "entrypoint", "script"];
/// A URL in one of these is called or matched, so its host and version count.
const CALLED: &[&str] = &["uri", "url", "pushEndpoint", "audience"];

/// A resource and its location, against which its links are resolved.
#[derive(Clone, Copy)]
pub(super) struct Home<'a> {
    pub link: &'a Link,
    pub live: Option<&'a Value>,
    pub projects: Option<&'a Projects>,
    /// Also takes two links for one where only Google could tell whether they are.
    pub lenient: bool,
}

impl Home<'_> {
    /// `shape` is the field's, if there is a schema.
    pub fn same(&self, field: &str, shape: Option<Shape>, live: &str, written: &str) -> bool {
        let seconds = |text: &str| text.strip_suffix('s')?.parse::<f64>().ok();
        let says = |phrase| shape.is_some_and(|shape| shape.says(&[phrase]));
        let folds = live.eq_ignore_ascii_case(written);
        match field {
            _ if FREE_TEXT.contains(&field) || ARGUMENTS.contains(&field) => false,
            _ if CALLED.contains(&field) && (live.contains("://") || written.contains("://")) => {
                false
            }
            "portRange" => live.split_once('-') == Some((written, written)),
            "IPProtocol" | "ipProtocol" => protocol(live) == protocol(written),
            "location" | "storageClass" | "email" if folds => true,
            _ if folds && field.ends_with("Email") => true,
            "type" | "mode" if folds && self.link.api() == "bigquery" => true,
            _ => {
                self.same_link(field, live, written)
                    || self.are_synonyms(field, live, written)
                    || both(live, written, |text| text.parse::<IpNet>().ok())
                    || both(live, written, |text| text.parse::<IpAddr>().ok())
                    || shape.is_none_or(|shape| shape.format() == "google-duration")
                        && both(live, written, seconds)
                    || both(live, written, |text| parse_rfc3339(text).ok())
                    || folds && (shape.is_none() && is_enum(live) || says("case insensitive"))
                    // These ask Google to choose a range, or a release of a version.
                    || live.parse::<IpNet>().is_ok_and(|range| {
                        written == format!("/{}", range.prefix_len())
                            || written == "auto" && says("\"auto\"")
                    })
                    || (live.strip_prefix(written)).is_some_and(|rest| rest.starts_with(['.', '-']))
                        && says("version aliases")
            }
        }
    }

    fn are_synonyms(&self, field: &str, live: &str, written: &str) -> bool {
        let rows = quirks::rows(quirks::SYNONYMS, self.link).filter_map(|row| row.split_once(' '));
        rows.filter(|(name, _)| *name == field).any(|(_, values)| {
            let has = |text| values.split(' ').any(|it| it.eq_ignore_ascii_case(text));
            has(live) && has(written)
        })
    }

    fn same_link(&self, field: &str, live: &str, written: &str) -> bool {
        let apis = [live, written].map(|text| split_host(text).0);
        match [live, written].map(|text| reference(self.link, field, text)) {
            _ if matches!(apis, [Some(one), Some(other)] if one != other) => false,
            [Some(live), Some(written)] => self.same_path(&live, &written),
            [Some(live), None] => self.refers_to(written, &live),
            [None, Some(written)] => self.is_shortened(live, &written),
            [None, None] => false,
        }
    }

    fn same_path(&self, live: &[&str], written: &[&str]) -> bool {
        let ([_, one, live @ ..], [_, other, written @ ..]) = (live, written) else {
            return false;
        };
        let same_rest = match (live, written) {
            // A read gives the image that was the family's newest when the disk was made.
            (["global", "images", _], ["global", "images", "family", _]) => self.lenient,
            // A disk's key reads with the version that encrypts it.
            ([key @ .., "cryptoKeyVersions", _], _) if key == written => true,
            _ => live == written,
        };
        same_rest && self.same_project(one, other)
    }

    fn same_project(&self, one: &str, other: &str) -> bool {
        let known = self.projects.and_then(|projects| projects.same(one, other));
        one == other || known.unwrap_or(self.lenient && is_number(one) != is_number(other))
    }

    /// A bare name means the one in this project that is global, or in this resource's own region or zone.
    fn refers_to(&self, name: &str, path: &[&str]) -> bool {
        let own = self.link.relative().get(3).map_or("", String::as_str);
        let region = own.rsplit_once('-').map(|(region, _)| region);
        let ["projects", project, scope @ .., _, last] = path else {
            return false;
        };
        let is_here = match scope {
            [] | ["global"] => true,
            ["regions", place] if Some(*place) == region => true,
            ["regions" | "zones" | "locations", place] => *place == own,
            _ => false,
        };
        let is_own = |own| self.same_project(project, own);
        *last == name && is_here && self.link.project().is_some_and(is_own)
    }

    /// GKE reads a network as its bare name, even one that another project shares. Its link is in another field.
    fn is_shortened(&self, name: &str, written: &[&str]) -> bool {
        let Some(end @ [_, last]) = written.last_chunk().filter(|_| written.len() > 2) else {
            return false;
        };
        let links = self.live.map(|live| references(self.link, live));
        let mut links = Vec::from_iter(links.into_iter().flatten());
        links.retain(|link| link.ends_with(end));
        *last == name
            && match links.is_empty() {
                true => self.refers_to(name, written),
                false => links.iter().all(|link| self.same_path(link, written)),
            }
    }
}

/// The API that a URL or a full resource name says, and the rest from `/projects/` on.
fn split_host(text: &str) -> (Option<&str>, &str) {
    let split = text.split_once(DOMAIN).and_then(|(host, rest)| {
        let host = host.trim_start_matches("https:").trim_start_matches('/');
        let api = match host {
            "www" => rest.split('/').nth(1)?,
            _ => host.split('.').next()?.rsplit('-').next()?,
        };
        let path = rest.get(rest.find("/projects/")?..)?;
        (!host.contains('/')).then_some((Some(api), path))
    });
    split.unwrap_or((None, text))
}

/// The segments of a link from `projects` on, whatever its host and version. `own` is the resource that holds it.
pub(super) fn segments<'t>(own: &'t Link, text: &'t str) -> Option<Vec<&'t str>> {
    let segments: Vec<_> = (split_host(text).1.trim_start_matches('/').split('/')).collect();
    match segments.as_slice() {
        ["projects", _, ..] => Some(segments),
        rest @ ["global" | "regions" | "zones", _, ..] => {
            Some([&["projects", own.project()?], rest].concat())
        }
        _ => None,
    }
}

/// Like [`segments`], and a bare word in a field that holds projects is a link to one.
fn reference<'t>(own: &'t Link, field: &str, text: &'t str) -> Option<Vec<&'t str>> {
    let field = field.trim_end_matches('s').trim_end_matches("Id");
    let is_project = field == "project" || field.ends_with("Project");
    match is_project && !text.is_empty() && !text.contains('/') {
        true => Some(vec!["projects", text]),
        false => segments(own, text),
    }
}

/// Every link in a document.
pub(super) fn references<'t>(own: &'t Link, document: &'t Value) -> Vec<Vec<&'t str>> {
    let (mut pending, mut found) = (vec![("", document)], Vec::new());
    while let Some((field, value)) = pending.pop() {
        match value {
            Value::Object(map) => pending.extend(map.iter().map(|(key, it)| (key.as_str(), it))),
            Value::Array(items) => pending.extend(items.iter().map(|item| (field, item))),
            Value::String(text) if !FREE_TEXT.contains(&field) => {
                found.extend(reference(own, field, text))
            }
            _ => {}
        }
    }
    found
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
            live: None,
            projects: Some(&Projects::of(
                &link,
                &serde_json::json!({"name": "projects/42/x/a"}),
            )),
            lenient: false,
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
            ("network", "n", network, true),
            ("network", "n", "projects/other/global/networks/n", false),
            ("projectIds", "projects/42", "p", true),
            ("projectIds", "projects/42", "other", false),
            (
                "target",
                "//run.googleapis.com/projects/p/jobs/j",
                "//batch.googleapis.com/projects/p/jobs/j",
                false,
            ),
            (
                "kmsKeyName",
                "projects/p/cryptoKeys/k/cryptoKeyVersions/1",
                "projects/p/cryptoKeys/k",
                true,
            ),
            ("range", "10.4.0.0/20", "/20", true),
            ("range", "10.4.0.0/14", "/20", false),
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
            ("args", network, "n", false),
            ("args", "1.0s", "1s", false),
            (
                "uri",
                "https://run.googleapis.com/v1/projects/p/jobs/j:run",
                "https://run.googleapis.com/v2/projects/p/jobs/j:run",
                false,
            ),
            (
                "uri",
                "projects/42/functions/f",
                "projects/p/functions/f",
                true,
            ),
        ] {
            assert_eq!(
                home.same(field, None, live, written),
                same,
                "{live} and {written}"
            );
        }
    }
}
