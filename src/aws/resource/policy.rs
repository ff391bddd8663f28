//! IAM policy documents, compared by what they mean.
//!
//! The spellings are those of "IAM JSON policy element reference" in the IAM User Guide.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::lookup::text;
use super::shape::one_or_many;

/// Other documents have a `Statement` too, such as a web ACL's rule or a data protection policy.
pub(super) fn is_policy(document: &Value) -> bool {
    let grants = |statement: &Value| {
        let mut keys = ["Effect", "Action", "NotAction"].into_iter();
        keys.any(|key| statement.get(key).is_some())
    };
    document.get("Statement").is_some_and(|statements| {
        let statements = one_or_many(statements);
        // Statements that are not known yet are no maps.
        statements.iter().any(grants) || !statements.iter().any(Value::is_object)
    })
}

/// Services add a `Version`, an `Id` or a `Sid` where none is written, and those grant nothing.
pub(super) fn same(live: &Value, written: &Value) -> bool {
    let has_variables = written.to_string().contains("${");
    let settings = |policy: &Value| {
        let mut fields = filled(policy);
        fields.retain(|key, value| match key.as_str() {
            "Statement" => false,
            _ if !written[key].is_null() => true,
            // The newer version differs from the default one only in that it reads variables.
            "Version" => has_variables && value != "2008-10-17",
            key => key != "Id",
        });
        fields
    };
    let statements = |policy: &Value, named: bool| {
        let all = one_or_many(&policy["Statement"]).iter();
        let chosen = all.filter(|it| !named || filled(it).contains_key("Sid"));
        BTreeSet::from_iter(chosen.map(|it| meaning(it, named)))
    };
    settings(live) == settings(written)
        && statements(live, false) == statements(written, false)
        && statements(written, true).is_subset(&statements(live, true))
}

/// The same for one value, in a policy that is merged piece by piece.
pub(super) fn same_value(field: &str, live: &Value, written: &Value) -> bool {
    !live.is_object() && !written.is_object() && values(field, live) == values(field, written)
}

/// The account whose root this ARN names.
pub(super) fn account_of_root(arn: &str) -> Option<&str> {
    let (_, account) = arn.strip_prefix("arn:")?.split_once(":iam::")?;
    account.strip_suffix(":root")
}

fn filled(map: &Value) -> Map<String, Value> {
    let mut fields = map.as_object().cloned().unwrap_or_default();
    fields.retain(|_, value| !value.is_null() && value != "");
    fields
}

/// Each path of keys in a statement, with the values that it leads to.
type Meaning = BTreeSet<(Vec<String>, BTreeSet<String>)>;

fn meaning(statement: &Value, with_name: bool) -> Meaning {
    let mut meaning = Meaning::new();
    gather(Vec::new(), statement, &mut meaning);
    meaning.retain(|(keys, _)| with_name || keys[..] != ["Sid"]);
    meaning
}

fn gather(mut keys: Vec<String>, value: &Value, meaning: &mut Meaning) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                gather(
                    [&keys[..], std::slice::from_ref(key)].concat(),
                    field,
                    meaning,
                );
            }
        }
        _ => {
            if keys[..] == ["Principal"] && value == "*" {
                keys.push("AWS".into());
            }
            let values = values(keys.last().map_or("", String::as_str), value);
            meaning.insert((keys, values));
        }
    }
}

/// One value is a list of one, no list has an order, and an account stands for its root.
fn values(field: &str, value: &Value) -> BTreeSet<String> {
    let plain = |text: String| match field {
        "Action" | "NotAction" => text.to_lowercase(),
        "AWS" => account_of_root(&text).unwrap_or(&text).to_owned(),
        _ => text,
    };
    one_or_many(value).iter().map(text).map(plain).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(more: Value) -> Value {
        let mut statement = json!({"Effect": "Allow", "Action": "sqs:SendMessage"});
        crate::merge::overlay(&mut statement, &more);
        json!({"Statement": [statement]})
    }

    #[test]
    fn spellings_are_equal_and_any_other_access_is_not() {
        let when = |value| json!({"Condition": {"Bool": {"aws:SecureTransport": value}}});
        for (live, written, equal) in [
            (
                json!({"Principal": {"AWS": "*"}}),
                json!({"Principal": "*"}),
                true,
            ),
            (
                json!({}),
                json!({"Action": ["SQS:sendmessage"], "Condition": null}),
                true,
            ),
            (when(json!("false")), when(json!([false])), true),
            (json!({"Sid": "1"}), json!({}), true),
            (json!({"Sid": "1"}), json!({"Sid": "2"}), false),
            (when(json!("false")), when(json!(true)), false),
            (when(json!("false")), json!({}), false),
            (json!({"Resource": "a"}), json!({"Resource": "A"}), false),
            (json!({"Resource": "a"}), json!({"NotResource": "a"}), false),
            (
                json!({"Resource": ["a", "b"]}),
                json!({"Resource": "a"}),
                false,
            ),
            (
                json!({"Principal": {"AWS": "arn:aws:iam::1:user/root"}}),
                json!({"Principal": {"AWS": "1"}}),
                false,
            ),
        ] {
            let (live, written) = (policy(live), policy(written));
            assert_eq!(same(&live, &written), equal, "{live} {written}");
        }
    }
}
