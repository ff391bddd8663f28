//! `schema`: the file format as a JSON Schema, made from the types that load the files.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use super::Exit;
use super::output::Output;
use crate::engine::{reuse, stack};
use crate::error::Result;
use crate::http::json::items;
use crate::kinds::{CATALOG, IMPLIED_KIND};
use crate::load::{Common, MODULE};

pub(super) fn run(output: &Output) -> Result<Exit> {
    output.write(&format!("{:#}\n", schema()));
    Ok(Exit::Same)
}

fn schema() -> Value {
    // Draft 7 is the one that yaml-language-server knows best.
    let mut generator = SchemaSettings::draft07().into_generator();
    let common = Common::json_schema(&mut generator);
    let mut kinds: Vec<(&str, Schema)> = Vec::new();
    for kind in CATALOG.kinds {
        kinds.push((kind.name, kind.calls.schema(&mut generator)));
    }
    for expander in CATALOG.expanders {
        kinds.push((expander.name, (expander.schema)(&mut generator)));
    }
    kinds.push((stack::KIND, stack::Keys::json_schema(&mut generator)));
    kinds.push((MODULE, reuse::ModuleKeys::json_schema(&mut generator)));
    let variables = reuse::VariablesKeys::json_schema(&mut generator);
    kinds.push((reuse::VARIABLES, variables));
    let assertion = CATALOG.assertion.as_ref();
    kinds.extend(assertion.map(|it| (it.name, (it.schema)(&mut generator))));
    let is_resource = |name| name != stack::KIND && assertion.is_none_or(|it| it.name != name);
    let names: Vec<&str> = kinds.iter().map(|(name, _)| *name).collect();
    let mut definitions: Map<String, Value> = generator.take_definitions(false);
    for (name, keys) in kinds {
        let mut properties = Map::from_iter([("kind".to_owned(), json!(true))]);
        for part in [&keys]
            .into_iter()
            .chain((is_resource(name) && !reuse::KINDS.contains(&name)).then_some(&common))
        {
            if let Some(Value::Object(own)) = part.get("properties") {
                properties.extend(own.clone());
            }
        }
        let mut document = keys;
        document.insert("properties".into(), properties.into());
        definitions.insert(name.to_owned(), document.into());
    }
    for definition in definitions.values_mut() {
        if let Ok(schema) = <&mut Schema>::try_from(definition) {
            RecursiveTransform(accept_as_typed).transform(schema);
        }
    }
    let by_kind = names.iter().map(|name| {
        let required: &[&str] = if *name == IMPLIED_KIND { &[] } else { &["kind"] };
        json!({"if": {"properties": {"kind": {"const": name}}, "required": required}, "then": {"$ref": format!("#/definitions/{name}")}})
    });
    let kind = json!({"description": "What the document defines. Without it, `group` and `path` make an Azure resource.", "enum": names});
    definitions.insert("document".into(), json!({"type": "object", "properties": {"kind": kind}, "allOf": by_kind.collect::<Vec<_>>()}));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "cloudbare definition",
        "if": {"type": "array"},
        "then": {"items": {"$ref": "#/definitions/document"}},
        "else": {"$ref": "#/definitions/document"},
        "definitions": definitions,
    })
}

/// Widens a schema to what the loader takes: a template anywhere, a quoted number, `yes`, a number as text.
fn accept_as_typed(schema: &mut Schema) {
    const TEMPLATE: &str = r"\{\{";
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (name, mut property) in properties.clone() {
            let aliases = property
                .as_object_mut()
                .and_then(|property| property.shift_remove("x-aliases"))
                .unwrap_or_default();
            for name in items(&aliases).filter_map(Value::as_str).chain([&*name]) {
                properties.insert(name.to_owned(), property.clone());
            }
        }
    }
    // What is required depends on `state` and on aliases, so `validate` is the judge of that.
    schema.remove("required");
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    let as_choices = |words| items(&words).map(|word| json!({"const": word})).collect();
    let listed = schema.remove("enum").map(as_choices);
    if let Some(choices) = schema.remove("oneOf").or(listed) {
        let words =
            items(&choices).flat_map(|choice| items(&choice["enum"]).chain(choice.get("const")));
        let both_cases =
            |c: char| format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase());
        let any_case = |word: &str| word.chars().map(both_cases).collect();
        let words: Vec<String> = words.filter_map(Value::as_str).map(any_case).collect();
        let as_typed =
            json!({"type": "string", "pattern": format!("{TEMPLATE}|^({})$", words.join("|"))});
        let choices = items(&choices).cloned().chain([as_typed]);
        schema.insert("anyOf".into(), choices.collect());
        return;
    }
    let types = match schema.get("type") {
        Some(Value::Array(types)) if types.len() == 2 && types.contains(&json!("null")) => {
            types.first().and_then(Value::as_str)
        }
        other => other.and_then(Value::as_str),
    };
    let (name, also) = match types {
        Some("string") if schema.get("pattern").is_none() => {
            schema.remove("format");
            schema.insert("type".into(), json!(["string", "number", "boolean"]));
            return;
        }
        Some(name @ ("integer" | "number")) => (name, "|^-?[0-9.]+$"),
        Some(name @ "boolean") => (name, "|^([Yy]es|[Nn]o|[Tt]rue|[Ff]alse|on|off)$"),
        Some(name @ ("array" | "object")) => (name, ""),
        _ => return,
    };
    let types = json!([name, "string"]);
    schema.remove("format");
    schema.insert("type".into(), types);
    schema.insert("pattern".into(), format!("{TEMPLATE}{also}").into());
}
