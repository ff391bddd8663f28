//! Actions: `…/NAME:verb` in most APIs, `…/NAME/verb` in Compute and the older ones.

use http::Method;
use serde_json::Value;

use crate::conform::conform;
use crate::error::{Error, Result};
use crate::gcp::conform::Field;
use crate::gcp::discovery::{Api, Operation};
use crate::gcp::{Call, Link};
use crate::load::Node;

pub(super) fn name(link: &Link) -> &str {
    link.verb().unwrap_or(link.name())
}

/// `getIamPolicy` only fetches; a POST to `listings` makes one.
pub(super) fn only_fetches(link: &Link, body: Option<&Value>) -> bool {
    let rest = name(link)
        .strip_prefix("get")
        .or_else(|| name(link).strip_prefix("list"));
    body.is_none() && rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_lowercase()))
}

/// The request for an action. It is a POST unless the document says otherwise, as it does for `:access`.
pub(in crate::gcp) fn action(api: Option<&Api>, link: &Link, body: Option<&Node>) -> Result<Call> {
    let mut call = Call {
        method: Method::POST,
        link: link.clone(),
        body: body.map(Node::to_json).filter(|body| !body.is_null()),
        retry_key: None,
        confidential: true,
    };
    let Some(api) = api else {
        return Ok(call);
    };
    let is_action = |name: &str, operation: &Operation| match operation.method() {
        Method::POST => true,
        Method::DELETE => false,
        // A GKE update is a message about one change, and no resource.
        _ => {
            operation.ends_in_word() && name != "list"
                || link.api() == "container" && name == "update"
        }
    };
    let methods = api.at(link).into_iter();
    let actions = methods.filter_map(|(name, it, _)| is_action(name, it).then_some(it));
    let Some(operation) = actions.min_by_key(|it| it.method() != Method::POST) else {
        let (own, name) = (link.api(), name(link));
        let error = Error::input(format!("the {own} API has no action `{name}` at this path"));
        let error = error.hint("end the path in NAME:verb, or for Compute in NAME/verb");
        return Err(if api.words().any(|word| word == name) {
            error
        } else {
            error.suggest(name, api.words())
        });
    };
    call.method = operation.method();
    let shape = operation.request().and_then(|request| api.shape(request));
    match (body.filter(|_| call.body.is_some()), shape) {
        (Some(body), Some(_)) => call.body = Some(conform(&Field::of(shape), body)?.to_json()),
        (Some(_), None) if call.body == Some(serde_json::json!({})) => call.body = None,
        (Some(body), None) => {
            let error = body.error("", format!("`{}` takes no body", name(link)));
            return Err(error.hint("put its parameters in the query of the path"));
        }
        (None, _) => {}
    }
    Ok(call)
}
