//! Resource ids: what a path names, and how it goes into a URL.

use std::fmt;

use percent_encoding::{AsciiSet, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::error::Error;
use crate::http::RESERVED;

/// Everything but the characters that are plain inside a path segment.
const SEGMENT: &AsciiSet = &RESERVED
    .remove(b'(')
    .remove(b')')
    .remove(b'@')
    .remove(b':')
    .remove(b'$')
    .remove(b',')
    .remove(b'=')
    .remove(b'*');

/// Namespaces whose resources lie outside any subscription, so that a path in them needs no `group`.
const IN_TENANT: &[&str] = &[
    "Microsoft.Billing",
    "Microsoft.BillingBenefits",
    "Microsoft.Capacity",
    "Microsoft.Management",
    "Microsoft.Marketplace",
    "Microsoft.Subscription",
    "microsoft.aadiam",
];

/// The path of a resource, a collection or an action. Its segments are checked against path traversal.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Id {
    segments: Vec<String>,
}

/// A `path` as a document writes it, taken apart.
#[derive(Debug, Clone)]
pub struct Written {
    /// Set if it was a whole URL.
    pub origin: Option<url::Origin>,
    /// What comes after the scope; the whole id if [`Written::is_full_id`].
    pub id: Id,
    /// `NAME=VALUE` pairs as written, since a signed URL must not be respelled.
    pub query: Vec<String>,
}

impl Written {
    pub fn parse(text: &str) -> Result<Written, String> {
        let (path, query) = text.split_once('?').unwrap_or((text, ""));
        // `Url` would resolve `..` and cut at `#`, so only the origin goes through it.
        let (origin, path) = match path.split_once("://") {
            Some((scheme, rest)) if !scheme.contains('/') => {
                let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let url = Url::parse(&format!("{scheme}://{host}"))
                    .map_err(|error| format!("not a URL: {error}"))?;
                (Some(url.origin()), path)
            }
            _ => (None, path),
        };
        let mut id = Id::default();
        if !path.is_empty() {
            for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
                id = match origin {
                    Some(_) => id.child(&percent_decode_str(segment).decode_utf8_lossy())?,
                    None => id.child(segment)?,
                };
            }
        }
        let query: Vec<_> = query.split_terminator('&').map(str::to_owned).collect();
        let is_name = |name: &str| {
            name.chars()
                .all(|c| c.is_ascii_alphanumeric() || "$%-_.".contains(c))
        };
        let is_pair = |pair: &String| pair.split_once('=').is_some_and(|(name, _)| is_name(name));
        if text.ends_with('?') || !query.iter().all(is_pair) {
            return Err(
                "what follows `?` is not a query of NAME=VALUE pairs, and a name cannot hold `?`"
                    .into(),
            );
        }
        Ok(Written { origin, id, query })
    }

    pub fn is_full_id(&self) -> bool {
        self.origin.is_some()
            || self.id.is_at(0, "subscriptions")
            || self.id.is_at(1, "Microsoft.Management")
    }
}

impl Id {
    /// Reads an id as ARM returns it.
    pub fn parse(text: &str) -> Result<Id, String> {
        let mut segments = text.trim_matches('/').split('/');
        segments.try_fold(Id::default(), Id::child)
    }

    /// The id of a live resource.
    pub fn of(resource: &Value) -> Result<Id, String> {
        Id::parse(resource["id"].as_str().unwrap_or_default())
    }

    /// A subscription, or one of its groups unless `group` is empty.
    pub fn scope(subscription: &str, group: &str) -> Result<Id, String> {
        let id = Id::default().child("subscriptions")?.child(subscription)?;
        if group.is_empty() {
            Ok(id)
        } else {
            id.child("resourceGroups")?.child(group)
        }
    }

    /// Appends one segment. Refuses names that a server might read as another path.
    pub fn child(mut self, name: &str) -> Result<Id, String> {
        if name.is_empty() {
            return Err(
                "a name in the path is empty (look for `//`, a final `/` or an empty variable)"
                    .into(),
            );
        }
        if name.chars().all(|c| c == '.' || c == ' ') || name.trim() != name {
            return Err(format!(
                "{name:?} cannot be a name: it is only dots, or starts or ends with a space"
            ));
        }
        if let Some(odd) = name
            .chars()
            .find(|&c| matches!(c, '/' | '\\') || c.is_control())
        {
            return Err(format!("{name:?} cannot be a name: it holds {odd:?}"));
        }
        self.segments.push(name.to_owned());
        Ok(self)
    }

    /// Appends several segments, each checked as by [`Id::child`].
    pub fn descendant(&self, names: &[&str]) -> Result<Id, Error> {
        let id = names.iter().copied().try_fold(self.clone(), Id::child);
        id.map_err(Error::input)
    }

    pub fn join(mut self, rest: &Id) -> Id {
        self.segments.extend(rest.segments.iter().cloned());
        self
    }

    /// The first `length` segments.
    pub fn prefix(&self, length: usize) -> Id {
        Id {
            segments: self.segments.iter().take(length).cloned().collect(),
        }
    }

    pub fn segments(&self) -> &[String] {
        &self.segments
    }

    /// The last segment: a resource's name, or an action's.
    pub fn name(&self) -> &str {
        self.segments.last().map_or("", String::as_str)
    }

    pub fn subscription(&self) -> Option<&str> {
        self.name_after(0, "subscriptions")
    }

    pub fn group(&self) -> Option<&str> {
        self.subscription()
            .and(self.name_after(2, "resourceGroups"))
    }

    pub fn is_group(&self) -> bool {
        self.segments.len() == 4 && self.group().is_some()
    }

    /// Whether it starts at `/providers/`, as the id of a resource of the tenant does.
    pub fn has_no_scope(&self) -> bool {
        self.is_at(0, "providers")
    }

    pub fn is_always_in_tenant(&self) -> bool {
        self.has_no_scope() && IN_TENANT.iter().any(|namespace| self.is_at(1, namespace))
    }

    /// The management group that this is, or lies in.
    pub fn management_group(&self) -> Option<Id> {
        let name = self.name_after(2, "managementGroups");
        (self.is_at(1, "Microsoft.Management") && name.is_some()).then(|| self.prefix(4))
    }

    /// Whether it ends in a type and a name, unlike a collection, an action, a namespace or a subscription.
    pub fn is_resource(&self) -> bool {
        let length = self.segments.len();
        length >= 4 && length.is_multiple_of(2) && !self.is_at(length - 2, "providers")
    }

    /// The resource that holds this one: the parent of a child, the target of an action or extension, or the group.
    pub fn parent(&self) -> Option<Id> {
        (0..self.segments.len())
            .rev()
            .map(|length| self.prefix(length))
            .find(Id::is_resource)
    }

    /// The namespace after the last `providers`, and the type names below it. A resource may itself
    /// be called `providers`, so only the positions of types count.
    pub fn provider(&self) -> Option<(&str, Vec<&str>)> {
        let at = (0..self.segments.len())
            .step_by(2)
            .rfind(|&at| self.is_at(at, "providers"))?;
        let types = self.segments.iter().skip(at + 2).step_by(2);
        let types = types.map(String::as_str).collect();
        Some((self.segments.get(at + 1)?, types))
    }

    /// Such as `microsoft.network/virtualnetworks/subnets`; empty outside any provider.
    pub fn resource_type(&self) -> String {
        let spell = |(namespace, types): (&str, Vec<&str>)| {
            format!("{namespace}/{}", types.join("/")).to_lowercase()
        };
        self.provider().map(spell).unwrap_or_default()
    }

    /// The id in lower case, for comparisons: ARM ignores letter case.
    pub fn key(&self) -> String {
        self.to_string().to_lowercase()
    }

    pub fn url_path(&self) -> String {
        self.segments
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, SEGMENT)))
            .collect()
    }

    /// The segment that follows `word`, if `word` is at `position`.
    fn name_after(&self, position: usize, word: &str) -> Option<&str> {
        let name = self.segments.get(position + 1)?;
        self.is_at(position, word).then_some(name)
    }

    fn is_at(&self, position: usize, word: &str) -> bool {
        self.segments
            .get(position)
            .is_some_and(|segment| segment.eq_ignore_ascii_case(word))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments
            .iter()
            .try_for_each(|segment| write!(f, "/{segment}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_follows_the_last_providers_segment() {
        let net = "/subscriptions/s/resourceGroups/providers/providers/Microsoft.Network/virtualNetworks/providers";
        let of = |rest: &str| Id::parse(&format!("{net}{rest}")).unwrap();
        assert_eq!(
            of("/subnets/a").resource_type(),
            "microsoft.network/virtualnetworks/subnets"
        );
        let lock = of("/providers/Microsoft.Authorization/locks/keep");
        assert_eq!(lock.resource_type(), "microsoft.authorization/locks");
        assert_eq!(lock.parent(), Some(of("")));
    }

    #[test]
    fn any_path_is_refused_or_reaches_the_url_segment_for_segment() {
        let pieces = [
            "/", "/", "a", "é", ".", "..", "%2e", "%2F", "%", "#", "?", "=", "&", " ", "\\", "\t",
            "://", "https",
        ];
        for seed in 0..5000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text: String = (0..rng.u8(1..9))
                .map(|_| rng.choice(pieces).unwrap())
                .collect();
            let Ok(Written { id, .. }) = Written::parse(&text) else {
                continue;
            };
            let url = Url::parse(&format!("https://arm.test/top{}", id.url_path())).unwrap();
            let sent = url
                .path_segments()
                .unwrap()
                .skip(1)
                .map(|s| percent_decode_str(s).decode_utf8_lossy());
            assert_eq!(sent.collect::<Vec<_>>(), id.segments(), "{text:?}");
        }
    }
}
