//! A bucket's website: as written, as compared, and as XML.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::{document, element, text};
use crate::aws::api::domain;
use crate::aws::tagging::check_text;
use crate::aws::typed;
use crate::aws::xml::Element;
use crate::error::{Error, Result};
use crate::http::json::items;
use crate::load::{Data, Located, Node};

const MOST_RULES: usize = 50;
/// The regions whose website hosts have a dash where newer ones have a dot. AWS's General Reference lists them, under
/// "Amazon S3 website endpoints".
const DASHED: [&str; 9] = [
    "us-east-1",
    "us-west-1",
    "us-west-2",
    "eu-west-1",
    "ap-southeast-1",
    "ap-southeast-2",
    "ap-northeast-1",
    "sa-east-1",
    "us-gov-west-1",
];
/// Each field's name in a document and in XML, in the order that S3's schema has them.
const CONDITION: [(&str, &str); 2] = [
    (
        "http_error_code_returned_equals",
        "HttpErrorCodeReturnedEquals",
    ),
    ("key_prefix_equals", "KeyPrefixEquals"),
];
const REDIRECT: [(&str, &str); 5] = [
    ("host_name", "HostName"),
    ("http_redirect_code", "HttpRedirectCode"),
    ("protocol", "Protocol"),
    ("replace_key_prefix_with", "ReplaceKeyPrefixWith"),
    ("replace_key_with", "ReplaceKeyWith"),
];

/// The whole website configuration: what is left out is removed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Website {
    /// What is served for a folder, such as `index.html`.
    index_document: Option<Located<String>>,
    /// The key of the page for errors.
    error_document: Option<String>,
    /// Redirects, of which the first that fits is used.
    routing_rules: Option<Vec<Located<RoutingRule>>>,
    /// A host, with or without `https://`, that gets every request. It excludes the other keys.
    redirect_all_requests_to: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RoutingRule {
    /// Which requests to redirect. Left out: all of them.
    condition: Option<Condition>,
    /// Where to.
    redirect: Redirect,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Condition {
    /// The status that the request would get, such as 404.
    http_error_code_returned_equals: Option<String>,
    /// How the key starts.
    key_prefix_equals: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Redirect {
    /// The host to redirect to.
    host_name: Option<String>,
    /// The status of the redirect, such as 301.
    http_redirect_code: Option<String>,
    /// `http` or `https`.
    protocol: Option<Protocol>,
    /// What replaces the condition's prefix.
    replace_key_prefix_with: Option<String>,
    /// What replaces the whole key.
    replace_key_with: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Host {
    host_name: String,
    protocol: Option<Protocol>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Http,
    Https,
}

/// The written website as it is compared; null for `false`. Refuses all that S3 is known to refuse.
pub(super) fn parse(node: &Node) -> Result<Value> {
    if !matches!(node.data, Data::Map(_)) {
        return match node.parse::<bool>() {
            Ok(false) => Ok(Value::Null),
            _ => Err(Error::input(format!(
                "`website` must be false or a map, not {}",
                node.describe()
            ))
            .at(&node.place)
            .hint("write it like `website: {index_document: index.html}`")),
        };
    }
    for text in node.descendants().filter_map(Node::as_str) {
        check_text("a text in `website`", text, 1024).map_err(|error| error.at(&node.place))?;
    }
    let website: Website = node.parse()?;
    if let Some(target) = website
        .redirect_all_requests_to
        .and(node.get("redirect_all_requests_to"))
    {
        if node.entries().len() > 1 {
            return Err(node
                .error(
                    "redirect_all_requests_to",
                    "a website that redirects every request has no documents or rules",
                )
                .hint("remove one or the other"));
        }
        return Ok(json!({"redirect_all_requests_to": parse_host(target)?}));
    }
    let Some(index) = website.index_document else {
        return Err(
            Error::input("a website needs `index_document` or `redirect_all_requests_to`")
                .at(&node.place),
        );
    };
    if index.is_empty() || index.contains('/') {
        return Err(index
            .error("`index_document` must be a name without `/`")
            .hint("write it like index.html"));
    }
    let rules = website.routing_rules.unwrap_or_default();
    if rules.len() > MOST_RULES {
        return Err(node.error(
            "routing_rules",
            format!("S3 allows {MOST_RULES} routing rules"),
        ));
    }
    Ok(typed::view(json!({
        "index_document": index.value,
        "error_document": website.error_document,
        "routing_rules": Error::gather(rules.iter().map(parse_rule))?,
    })))
}

fn parse_host(node: &Node) -> Result<Value> {
    let host = match node.as_str().map(|text| text.trim().trim_end_matches('/')) {
        None => node.parse()?,
        Some(text) => {
            let parts = text.split_once("://");
            let protocol =
                parts.map(|(scheme, _)| Node::from_json(scheme.into(), &node.place).parse());
            Host {
                host_name: parts.map_or(text, |(_, name)| name).to_owned(),
                protocol: protocol.transpose()?,
            }
        }
    };
    if host.host_name.is_empty() {
        return Err(Error::input("`redirect_all_requests_to` has no host").at(&node.place));
    }
    Ok(without_nulls(host))
}

fn parse_rule(rule: &Located<RoutingRule>) -> Result<Value> {
    if rule.redirect.replace_key_with.is_some() && rule.redirect.replace_key_prefix_with.is_some() {
        return Err(rule
            .error("a redirect replaces the key or its prefix, not both")
            .hint("keep one"));
    }
    let condition = without_nulls(&rule.condition);
    let redirect = without_nulls(&rule.redirect);
    if condition == json!({}) {
        return Err(rule
            .error("`condition` is empty")
            .hint("to redirect every request, leave it out"));
    }
    if redirect == json!({}) {
        return Err(rule
            .error("`redirect` is empty")
            .hint("say where to, as with `host_name` or `replace_key_with`"));
    }
    Ok(without_nulls(
        json!({"condition": condition, "redirect": redirect}),
    ))
}

/// An empty text stays: replacing a prefix with nothing removes it.
fn without_nulls(map: impl Serialize) -> Value {
    typed::without(json!(map), Value::is_null)
}

pub(super) fn from_xml(root: &Element) -> Value {
    let fields = |holder: &Element, path: &str, names: &[(&str, &str)]| -> Value {
        let field = |&(key, name): &(&str, &str)| {
            Some((key.to_owned(), &*holder.get(path)?.get(name)?.text))
        };
        names.iter().filter_map(field).collect()
    };
    let rule = |rule: &Element| {
        typed::view(json!({
            "condition": fields(rule, "Condition", &CONDITION),
            "redirect": fields(rule, "Redirect", &REDIRECT),
        }))
    };
    typed::view(json!({
        "index_document": root.text_at("IndexDocument/Suffix"),
        "error_document": root.text_at("ErrorDocument/Key"),
        "routing_rules": Value::from_iter(root.items("RoutingRules").map(rule)),
        "redirect_all_requests_to": fields(root, "RedirectAllRequestsTo", &REDIRECT),
    }))
}

pub(super) fn to_xml(website: &Value) -> String {
    let unless_empty = |name: &str, inner: String| match inner.is_empty() {
        true => inner,
        false => element(name, &inner),
    };
    let fields = |name: &str, holder: &Value, names: &[(&str, &str)]| {
        let field = |(key, name): &(&str, &str)| Some(text(name, holder[key].as_str()?));
        unless_empty(name, names.iter().filter_map(field).collect())
    };
    let rule = |rule: &Value| {
        let condition = fields("Condition", &rule["condition"], &CONDITION);
        let redirect = fields("Redirect", &rule["redirect"], &REDIRECT);
        element("RoutingRule", &(condition + &redirect))
    };
    let host = &website["redirect_all_requests_to"];
    let rules = items(&website["routing_rules"]);
    let parts = [
        fields("ErrorDocument", website, &[("error_document", "Key")]),
        fields("IndexDocument", website, &[("index_document", "Suffix")]),
        fields("RedirectAllRequestsTo", host, &REDIRECT),
        unless_empty("RoutingRules", rules.map(rule).collect()),
    ];
    document("WebsiteConfiguration", &parts.concat())
}

/// The host that serves the site, over plain HTTP only.
pub(super) fn endpoint(bucket: &str, region: &str) -> String {
    let separator = if DASHED.contains(&region) { '-' } else { '.' };
    format!("{bucket}.s3-website{separator}{region}.{}", domain(region))
}
