//! A JSON input as the dotted parameters of a Query request.

use serde_json::Value;

use crate::aws::api::Query;

/// Inputs that are maps rather than structures, with the names of an entry's two parts. SNS and Auto Scaling have them.
const MAPS: [(&str, &str, &str); 2] = [
    ("Attributes", "key", "value"),
    ("MessageAttributes", "Name", "Value"),
];

/// EC2 lists whose wire name is not the one that the SDKs use.
const EC2_LISTS: [(&str, &str); 7] = [
    ("Filters", "Filter"),
    ("Values", "Value"),
    ("Tags", "Tag"),
    ("TagSpecifications", "TagSpecification"),
    ("Resources", "ResourceId"),
    ("Owners", "Owner"),
    ("UserIdGroupPairs", "Groups"),
];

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

/// Outside EC2, list items are `NAME.member.1` and so on.
pub(in crate::aws) fn push_members(query: &mut Query, name: &str, value: &Value) {
    match value {
        Value::Object(fields) => {
            let entry_names = MAPS.iter().find(|(map, ..)| *map == name);
            for (number, (key, field)) in (1..).zip(fields) {
                match entry_names {
                    Some((_, key_name, value_name)) => {
                        query.push(format!("{name}.entry.{number}.{key_name}"), key);
                        push_members(query, &format!("{name}.entry.{number}.{value_name}"), field);
                    }
                    None => push_members(query, &below(name, key), field),
                }
            }
        }
        // Leaving it out would mean "do not change".
        Value::Array(items) if items.is_empty() => query.push(name, ""),
        Value::Array(items) => {
            for (number, item) in (1..).zip(items) {
                push_members(query, &format!("{name}.member.{number}"), item);
            }
        }
        _ => push_scalar(query, name, value),
    }
}

pub(super) fn push_ec2(query: &mut Query, name: &str, value: &Value) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                let key = match field {
                    Value::Array(_) => ec2_list_name(key, name.is_empty()),
                    _ => key,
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

fn ec2_list_name(name: &str, at_top: bool) -> &str {
    match EC2_LISTS.iter().find(|(sdk, _)| *sdk == name) {
        Some((_, wire)) => wire,
        None if at_top && (name.ends_with("Ids") || name.ends_with("Names")) => {
            name.trim_end_matches('s')
        }
        None => name,
    }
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
    fn query_lists_have_members_and_maps_have_entries() {
        assert_eq!(
            spelled(
                push_members,
                json!({"A": [{"B": {"C": 1}}], "D": [], "E": null, "Attributes": {"k": true}})
            ),
            "A.member.1.B.C=1 D= Attributes.entry.1.key=k Attributes.entry.1.value=true"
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
