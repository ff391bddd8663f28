//! JSON values written as the XML of the Query protocols and S3.

use std::fmt::Write;

use quick_xml::escape::escape;
use serde_json::{Value, json};

use crate::json::Json;
use crate::stamps;
use crate::wire::Reply;

pub fn ec2_reply(action: &str, mut result: Value) -> Reply {
    result.set("requestId", stamps::guid());
    reply(
        200,
        &format!("{action}Response"),
        "http://ec2.amazonaws.com/doc/2016-11-15/",
        &result,
        "item",
    )
}

pub fn query_reply(service: &str, action: &str, result: Value) -> Reply {
    let mut body = json!({"ResponseMetadata": {"RequestId": stamps::guid()}});
    body.insert(&format!("{action}Result"), result);
    reply(
        200,
        &format!("{action}Response"),
        &format!("https://{service}.amazonaws.com/doc/"),
        &body,
        "member",
    )
}

/// A list's entries are `item` elements; if that is empty, the list's own element is repeated.
pub fn reply(status: u16, root: &str, namespace: &str, body: &Value, item: &str) -> Reply {
    let mut text = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}");
    if !namespace.is_empty() {
        text.extend([" xmlns=\"", &escape(namespace), "\""]);
    }
    text.push('>');
    content(&mut text, body, item);
    text.extend(["</", root, ">"]);
    Reply::typed(status, "text/xml;charset=UTF-8", text)
}

fn content(text: &mut String, value: &Value, item: &str) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, value)| element(text, name, value, item)),
        Value::Array(items) => items
            .iter()
            .for_each(|value| element(text, item, value, item)),
        Value::String(string) => text.push_str(&escape(string.as_str())),
        other => drop(write!(text, "{other}")),
    }
}

fn element(text: &mut String, name: &str, value: &Value, item: &str) {
    match value {
        Value::Null => {}
        Value::Array(items) if item.is_empty() => items
            .iter()
            .for_each(|value| element(text, name, value, item)),
        Value::Array(items) if items.is_empty() => text.extend(["<", name, "/>"]),
        _ => {
            text.extend(["<", name, ">"]);
            content(text, value, item);
            text.extend(["</", name, ">"]);
        }
    }
}
