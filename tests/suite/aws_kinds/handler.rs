//! Cloud Control for one type, whose schema and habits a test describes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::cloud_control::resource;
use super::recorded::{action, sent};
use crate::support::{Answer, Mock, Rig, Seen};

type Resources = BTreeMap<String, Value>;

pub(super) struct Handler {
    pub rig: Rig,
    type_name: &'static str,
    mock: Mock,
    resources: Arc<Mutex<Resources>>,
}

/// A schema with these properties and a `Name` that identifies, unless `keywords` say otherwise.
pub(super) fn schema(mut properties: Value, keywords: Value) -> Value {
    properties["Name"] = text();
    let mut schema = json!({"primaryIdentifier": ["/properties/Name"], "properties": properties});
    for (keyword, value) in keywords.as_object().unwrap() {
        schema[keyword] = value.clone();
    }
    schema
}

pub(super) fn text() -> Value {
    json!({"type": "string"})
}

pub(super) fn map(properties: Value) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

pub(super) fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub(super) fn refusal(code: &str) -> Answer {
    Answer::json(400, json!({"__type": code, "Message": "refused"}))
}

pub(super) fn event(fields: Value) -> Answer {
    Answer::json(200, json!({"ProgressEvent": fields}))
}

impl Handler {
    pub fn new(type_name: &'static str, schema: Value) -> Self {
        Self::with(type_name, schema, |_| {}, |_| None)
    }

    /// `store` turns what is written into what reads return. `intercept` may answer a request first.
    pub fn with(
        type_name: &'static str,
        schema: Value,
        store: fn(&mut Value),
        mut intercept: impl FnMut(&Seen) -> Option<Answer> + Send + 'static,
    ) -> Self {
        let resources = Arc::new(Mutex::new(Resources::new()));
        let shared = resources.clone();
        let mock = Mock::start(move |request| {
            intercept(request)
                .unwrap_or_else(|| answer(request, &schema, store, &mut shared.lock().unwrap()))
        });
        Self {
            rig: Rig::with_endpoint(mock.url()),
            type_name,
            mock,
            resources,
        }
    }

    pub fn holding(self, identifier: &str, properties: Value) -> Self {
        self.resources
            .lock()
            .unwrap()
            .insert(identifier.into(), properties);
        self
    }

    pub fn stored(&self) -> Vec<Value> {
        self.resources.lock().unwrap().values().cloned().collect()
    }

    pub fn file(&self, definition: Value) -> String {
        resource(self.type_name, &format!("definition: {definition}"))
    }

    pub fn sent(&self, action: &str) -> Vec<Seen> {
        sent(&self.mock, action)
    }

    pub fn last_patch(&self) -> Value {
        embedded(&self.sent("UpdateResource").pop().unwrap(), "PatchDocument")
    }
}

pub(super) fn embedded(request: &Seen, field: &str) -> Value {
    serde_json::from_str(request.json()[field].as_str().unwrap_or("null")).unwrap()
}

fn answer(request: &Seen, schema: &Value, store: fn(&mut Value), all: &mut Resources) -> Answer {
    let mut identifier = request.json()["Identifier"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    match action(request).as_str() {
        "DescribeType" => {
            let schema = quick_xml::escape::escape(schema.to_string());
            return Answer::text(
                200,
                format!("<DescribeTypeResponse><Schema>{schema}</Schema></DescribeTypeResponse>"),
            );
        }
        "ListResourceRequests" => {
            return Answer::json(200, json!({"ResourceRequestStatusSummaries": []}));
        }
        "ListResources" => {
            let entries = Value::from_iter(all.keys().map(|it| json!({"Identifier": it})));
            return Answer::json(200, json!({"ResourceDescriptions": entries}));
        }
        "CreateResource" => {
            let mut state = embedded(request, "DesiredState");
            identifier = match schema["primaryIdentifier"] == json!(["/properties/Name"]) {
                true => state["Name"].as_str().unwrap().to_owned(),
                false => format!("id-{}", all.len()),
            };
            store(&mut state);
            all.insert(identifier.clone(), state);
        }
        _ if !all.contains_key(&identifier) => return refusal("ResourceNotFoundException"),
        "GetResource" => {
            let found =
                json!({"Identifier": identifier, "Properties": all[&identifier].to_string()});
            return Answer::json(200, json!({"ResourceDescription": found}));
        }
        "UpdateResource" => {
            let state = all.get_mut(&identifier).unwrap();
            for step in embedded(request, "PatchDocument").as_array().unwrap() {
                let (parent, key) = step["path"].as_str().unwrap().rsplit_once('/').unwrap();
                let parent = state.pointer_mut(parent).unwrap().as_object_mut().unwrap();
                match step.get("value") {
                    Some(value) => parent.insert(key.into(), value.clone()),
                    None => parent.shift_remove(key),
                };
            }
            store(state);
        }
        _ => drop(all.remove(&identifier)),
    }
    event(json!({"OperationStatus": "SUCCESS", "Identifier": identifier}))
}
