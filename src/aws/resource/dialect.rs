//! How a type's schema steers the merge.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::schema::{Pointer, Schema};
use super::shape::{Shape, one_or_many};
use super::{choice, lists, policy, spelling};
use crate::merge::{Access, Dialect, Path};

impl Schema {
    /// Some types have a field of the same name whose parts the schema lists.
    fn is_pattern(&self, path: &Path) -> bool {
        spelling::PATTERNS.contains(&path.field()) && {
            let shape = self.shape().at(path);
            !shape.is_opaque() && shape.field_names().next().is_none() && shape.types() != ["array"]
        }
    }
}

impl Dialect for Schema {
    fn access(&self, path: &Path) -> Access {
        let named = |pointers: &[Pointer]| pointers.iter().any(|pointer| pointer.names(path));
        if named(&self.read_only) {
            Access::ReadOnly
        } else if named(&self.write_only) {
            Access::WriteOnly
        } else {
            Access::ReadWrite
        }
    }

    fn same(&self, path: &Path, live: &Value, written: &Value) -> bool {
        let shape = self.shape().at(path);
        if let Some(written) = policy_of_one(&shape, path, written) {
            return policy::same(&json!({"Statement": live}), &written);
        }
        if self.is_pattern(path) {
            return spelling::same_pattern(live, written);
        }
        // AWS stores the `Value` of a tag or a parameter as it is, even if it looks like JSON.
        let is_verbatim = path.field() == "Value" && live.is_string() && written.is_string();
        let mut transforms = (self.transforms.iter()).filter(|(at, _)| at.covers(path.keys()));
        if !is_verbatim && spelling::same_document(live, written)
            || shape.is_opaque()
                && is_in_statement(path)
                && policy::same_value(path.field(), live, written)
            || transforms.any(|(_, code)| spelling::transformed(code, live, written))
        {
            return true;
        }
        let (Some(live), Some(written)) = (live.as_str(), written.as_str()) else {
            return shape.is_opaque() && one_or_many(live) == one_or_many(written);
        };
        let spellings =
            BTreeSet::from_iter(shape.choices().filter(|it| it.eq_ignore_ascii_case(live)));
        spellings.len() == 1 && live.eq_ignore_ascii_case(written)
            || !shape.is_opaque()
                && spelling::same_by_field(path, live, written)
                && self.shape().declares(path)
            || self.is_fixed(path.keys()) && spelling::same_when_fixed(live, written)
    }

    fn is_atomic(&self, path: &Path, written: &Value) -> bool {
        let is_shared = || self.shared_policies.iter().any(|it| path.matches(it));
        if self.is_pattern(path) {
            return !is_shared();
        }
        let is_policy = policy::is_policy(written);
        if !is_policy && path.field() != "Statement" {
            return false;
        }
        let shape = self.shape().at(path);
        is_policy && !shape.has_field("Statement") && !is_shared()
            || policy_of_one(&shape, path, written).is_some()
    }

    fn is_displaced(
        &self,
        path: &Path,
        live: &Map<String, Value>,
        written: &Map<String, Value>,
    ) -> bool {
        choice::is_displaced(self, path, live, written)
    }

    /// A missing map or a missing `true` may mean that a feature is off, whatever the defaults are.
    fn same_as_absent(&self, path: &Path, written: &Value) -> bool {
        path.steps().len() == 1 && *written != true && self.shape().at(path).defaults_to(written)
    }

    /// `DefaultAction: {Allow: {}}` says something; an empty `VpcConfig` at the top does not.
    fn empty_matters(&self, path: &Path) -> bool {
        path.steps().len() > 1
            && (self.shape().at(path).is_closed() || choice::is_branch(self, path))
    }

    fn free_form(&self, path: &Path) -> bool {
        let shape = self.shape().at(path);
        shape.is_text_map()
            || (self.tags().names(path)
                || path.field().ends_with("Variables") && !shape.is_opaque())
                && shape.field_names().next().is_none()
                && shape.types() != ["array"]
    }

    fn keeps_types(&self, path: &Path) -> bool {
        path.keys().any(|key| spelling::PATTERNS.contains(&key))
            && self.shape().at(path).is_opaque()
    }

    fn list_keys(&self, path: &Path) -> &[&[&str]] {
        match self.shape().at(path).is_opaque() {
            true => lists::TAG_KEYS,
            false => lists::ITEM_KEYS,
        }
    }

    /// S3 names a lifecycle rule that has no `Id`.
    fn invents_keys(&self, path: &Path) -> bool {
        let item = self.shape().at(path).item();
        path.field().ends_with("Rules") && item.has_field("Id") && !item.requires("Id")
    }

    fn grants_access(&self, path: &Path) -> bool {
        lists::grants_access(&self.name, path.field())
    }

    fn ordered(&self, path: &Path) -> bool {
        let shape = self.shape().at(path);
        match shape.is_opaque() {
            true => !is_in_statement(path),
            false => lists::is_ordered(&shape, path),
        }
    }

    fn is_sequence(&self, path: &Path) -> bool {
        lists::is_sequence(&self.name, path.field())
    }

    fn service_owned(&self, path: &Path, item: &Value) -> bool {
        let key = item["Key"].as_str().unwrap_or_default();
        self.tags().names(path) && key.starts_with("aws:")
    }
}

/// A property that holds a single statement, as an event bus policy's does, as a whole policy.
fn policy_of_one(shape: &Shape, path: &Path, written: &Value) -> Option<Value> {
    (path.field() == "Statement" && !shape.is_opaque() && written.get("Effect").is_some())
        .then(|| json!({"Statement": written}))
}

fn is_in_statement(path: &Path) -> bool {
    path.keys().any(|key| key == "Statement")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merge::{Options, merge};

    fn yaml(text: &str) -> Value {
        serde_saphyr::from_str(&format!("{{{text}}}")).unwrap()
    }

    /// The body of the write, if there is one.
    fn sent(of_type: &str, live: &str, written: &str, options: &Options) -> Option<Value> {
        let set = json!({"type": "array", "insertionOrder": false, "items": {"type": ["object", "string"]}});
        let map =
            json!({"type": "object", "patternProperties": {".+": {"type": ["string", "number"]}}});
        let document = json!({"type": ["object", "string"]});
        let schema = json!({
            "primaryIdentifier": ["/properties/Id"],
            "properties": {
                "EventPattern": document, "FilterPolicy": document, "Columns": set, "Functions": set,
                "Variables": map, "Settings": map,
            },
        });
        let schema = Schema::parse(of_type, &schema.to_string(), "FULLY_MUTABLE").unwrap();
        let schema = schema.steered_by(options);
        let merged = merge(Some(&yaml(live)), &yaml(written), options, &*schema, false).unwrap();
        merged.write.then_some(merged.body)
    }

    #[test]
    fn patterns_sequences_and_variables_are_sent_as_written() {
        #[rustfmt::skip]
        let cases = [
            ("", "EventPattern: {a: [x], b: [z]}", "EventPattern: {a: [x]}", true),
            ("", "FilterPolicy: {a: ['1']}", "FilterPolicy: {a: [1]}", true),
            ("", "EventPattern: {a: ['1']}", "EventPattern: {a: [2]}", true),
            ("", "EventPattern: {a: ['true']}", "EventPattern: {a: [true]}", true),
            ("", "EventPattern: {a: [{numeric: ['>', 1, '<', 5]}]}", "EventPattern: {a: [{numeric: ['>', 5, '<', 1]}]}", true),
            ("", "EventPattern: {a: [x, {prefix: z}]}", "EventPattern: {a: [{prefix: z}, x], b: null}", false),
            ("", r#"FilterPolicy: '{"a": [1, 2]}'"#, "FilterPolicy: {a: [2, 1]}", false),
            ("AWS::Glue::Table", "Columns: [{Name: a}, {Name: b}]", "Columns: [{Name: b}, {Name: a}]", true),
            ("AWS::AppSync::Resolver", "Functions: [a, b]", "Functions: [b, a]", true),
            ("", "Functions: [a, b]", "Functions: [b, a]", false),
            ("", "Variables: {Type: A}", "Variables: {Type: a}", true),
            ("", "Variables: {A: x}", "Variables: {A: x, B: ''}", true),
            ("", "Settings: {Protocol: TCP}", "Settings: {Protocol: tcp}", true),
        ];
        for (of_type, live, written, differs) in cases {
            let body = sent(of_type, live, written, &Options::default());
            assert_eq!(body, differs.then(|| yaml(written)), "{written}");
        }
    }

    #[test]
    fn an_option_that_reaches_into_a_pattern_has_it_merged() {
        let options = Options {
            ignore: vec!["EventPattern.b".into()],
            ..Options::default()
        };
        let body = sent(
            "",
            "EventPattern: {a: ['1'], b: [x]}",
            "EventPattern: {a: [1], b: [z]}",
            &options,
        );
        assert_eq!(body, Some(yaml("EventPattern: {a: [1], b: [x]}")));
    }
}
