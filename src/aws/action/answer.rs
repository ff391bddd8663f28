//! A Query service's XML as JSON. XML does not say what is a list or a number, so names decide.

use serde_json::{Map, Value};

use crate::aws::xml::Element;

/// The answer without its request id.
pub(super) fn of_action(answer: &Element) -> Value {
    let is_metadata = |field: &Element| matches!(&*field.name, "requestId" | "ResponseMetadata");
    object(answer.children.iter().filter(|field| !is_metadata(field)))
}

/// Numbers stay text, since an account id or a version only looks like one.
pub(in crate::aws) fn to_json(element: &Element) -> Value {
    let (name, text, children) = (&element.name, &element.text, &element.children);
    let Some(first) = children.first() else {
        let is_free_text = name.eq_ignore_ascii_case("value")
            || name.eq_ignore_ascii_case("key")
            || name.ends_with("Name");
        return match text.as_str() {
            _ if text.trim().is_empty() && is_list_name(name) => Value::Array(Vec::new()),
            "true" | "false" if !is_free_text => Value::Bool(text == "true"),
            _ => Value::String(text.clone()),
        };
    };
    if children.iter().all(|child| child.name == first.name) {
        if let Some(map) = children.iter().map(entry).collect::<Option<Map<_, _>>>() {
            return map.into();
        }
        let names_its_items =
            is_list_name(name) && (name.contains(&first.name) || !first.children.is_empty());
        if matches!(first.name.as_str(), "member" | "item") || children.len() > 1 || names_its_items
        {
            return children.iter().map(to_json).collect();
        }
    }
    object(children.iter())
}

fn object<'a>(fields: impl Iterator<Item = &'a Element>) -> Value {
    fields.map(|field| (&field.name, to_json(field))).collect()
}

fn entry(element: &Element) -> Option<(String, Value)> {
    let key = element.text_at("key").filter(|_| element.name == "entry")?;
    Some((key.to_owned(), to_json(element.get("value")?)))
}

fn is_list_name(name: &str) -> bool {
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    ends(&["s", "Set", "List", "KeyMetadata"]) && !ends(&["ss", "us", "Options"])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_is_a_list_with_one_item_or_none() {
        let xml = "<R><requestId>1</requestId><Users><member><Id>007</Id></member></Users><Tags/><Status/>\
            <DBInstances><DBInstance><Up>true</Up></DBInstance></DBInstances><Monitoring><Enabled>false</Enabled></Monitoring>\
            <Attributes><entry><key>k</key><value>true</value></entry></Attributes></R>";
        assert_eq!(
            of_action(&Element::parse(xml.as_bytes()).unwrap()),
            json!({
                "Users": [{"Id": "007"}], "Tags": [], "Status": "", "DBInstances": [{"Up": true}],
                "Monitoring": {"Enabled": false}, "Attributes": {"k": "true"},
            })
        );
    }
}
