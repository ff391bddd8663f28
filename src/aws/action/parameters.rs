//! A JSON input as the dotted parameters of a Query request.

use serde_json::Value;

use crate::aws::api::Query;
use crate::aws::table;

const IRREGULAR: &str = include_str!("parameters.txt");

/// The table's entry for a field of the structure at `name`.
fn irregular(query: &Query, name: &str, field: &str) -> Option<&'static str> {
    let mut steps = name.split('.').rev().peekable();
    // A list's items are `NAME.1` on EC2, and `NAME.ITEM.1` elsewhere.
    if steps
        .next_if(|step| step.parse::<usize>().is_ok())
        .is_some()
        && query.api.name != "ec2"
    {
        steps.next();
    }
    let holder = steps.next().filter(|step| !step.is_empty());
    let holder = holder.unwrap_or(&query.action);
    let is_here = |place: &str| match place.split_once('/') {
        Some(place) => place == (query.action.as_str(), holder),
        None => place == holder,
    };
    table::rows(IRREGULAR, query.api.variable).find_map(|mut row| {
        let (written, wire) = (row.next()?, row.next()?);
        (written == field && row.any(is_here)).then_some(wire)
    })
}

fn below(prefix: &str, name: &str) -> String {
    match prefix {
        "" => name.to_owned(),
        _ => format!("{prefix}.{name}"),
    }
}

fn push_scalar(query: &mut Query, name: &str, value: &Value) {
    match value {
        Value::Null => {}
        Value::String(text) => query.push(name, text),
        _ => query.push(name, value),
    }
}

/// Outside EC2, list items are `NAME.member.1` and so on, unless the table knows better.
pub(in crate::aws) fn push_members(query: &mut Query, name: &str, value: &Value) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                push_field(query, name, key, field);
            }
        }
        Value::Array(items) => push_items(query, name, "member", items),
        _ => push_scalar(query, name, value),
    }
}

fn push_field(query: &mut Query, holder: &str, key: &str, value: &Value) {
    let wire = irregular(query, holder, key).unwrap_or_default();
    match (value, Vec::from_iter(wire.split(['.', ':'])).as_slice()) {
        (Value::Array(items), [name, item]) => push_items(query, &below(holder, name), item, items),
        (Value::Object(entries), [name, key_name, value_name]) => {
            for (number, (key, value)) in (1..).zip(entries) {
                let entry = format!("{}.entry.{number}", below(holder, name));
                query.push(below(&entry, key_name), key);
                push_members(query, &below(&entry, value_name), value);
            }
        }
        (_, [name]) if !name.is_empty() => push_members(query, &below(holder, name), value),
        _ => push_members(query, &below(holder, key), value),
    }
}

fn push_items(query: &mut Query, name: &str, item_name: &str, items: &[Value]) {
    // Leaving an empty list out would mean "do not change".
    if items.is_empty() {
        query.push(name, "");
    }
    for (number, item) in (1..).zip(items) {
        push_members(query, &format!("{name}.{item_name}.{number}"), item);
    }
}

pub(super) fn push_ec2(query: &mut Query, name: &str, value: &Value) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                let key = match irregular(query, name, key) {
                    Some(wire) => wire,
                    None if field.is_array() => usual_ec2_name(key, name.is_empty()),
                    None => key,
                };
                push_ec2(query, &below(name, key), field);
            }
        }
        Value::Array(items) => {
            for (number, item) in (1..).zip(items) {
                push_ec2(query, &format!("{name}.{number}"), item);
            }
        }
        _ => push_scalar(query, name, value),
    }
}

/// The wire name of most lists. As a rule, it also serves actions that are newer than the table.
fn usual_ec2_name(list: &str, at_top: bool) -> &str {
    let is_singular = matches!(list, "Filters" | "Values" | "Tags" | "TagSpecifications")
        || at_top && (list.ends_with("Ids") || list.ends_with("Names"));
    list.strip_suffix('s')
        .filter(|_| is_singular)
        .unwrap_or(list)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::aws::api::Api;

    fn spelled(push: fn(&mut Query, &str, &Value), input: Value) -> String {
        let mut query = Api::EC2.query("Act");
        push(&mut query, "", &input);
        let pairs = query
            .parameters
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        pairs.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn query_lists_have_members() {
        assert_eq!(
            spelled(
                push_members,
                json!({"A": [{"B": {"C": 1}}], "D": [], "E": null})
            ),
            "A.member.1.B.C=1 D="
        );
    }

    #[test]
    fn ec2_lists_take_their_wire_names() {
        let input = json!({
            "VpcIds": ["a"], "Filters": [{"Values": ["b"]}], "IpPermissions": [{"PrefixListIds": [{"PrefixListId": "c"}]}],
        });
        assert_eq!(
            spelled(push_ec2, input),
            "VpcId.1=a Filter.1.Value.1=b IpPermissions.1.PrefixListIds.1.PrefixListId=c"
        );
    }
}
