//! Cloud Control. A write takes effect when its request ends, and a failure arrives as HTTP 200.

use serde_json::{Value, json};

use super::model::Models;
use super::types::{CREATE_ONLY, READ_ONLY, Type};
use super::{patch, unknown_action};
use crate::conditions::Cloud;
use crate::json::Json;
use crate::operations::Operation;
use crate::stamps;
use crate::store::Store;
use crate::wire::{Outcome, Refusal, require};
use crate::world::World;

const INVALID: &str = "ValidationException";
const PAGE: usize = 100;

pub fn handle(world: &mut World, region: &str, action: &str, input: &Value) -> Outcome<Value> {
    match action {
        "GetResourceRequestStatus" => {
            let token = input.text("RequestToken");
            let missing = || {
                Refusal::bad(
                    "RequestTokenNotFoundException",
                    format!("Request with token {token} was not found"),
                )
            };
            let operation = world.operations.get(token).ok_or_else(missing)?;
            return Ok(json!({"ProgressEvent": progress(operation)}));
        }
        "ListResourceRequests" => return Ok(list_requests(world, region, input)),
        _ => {}
    }
    let models = Models {
        of: Type::named(input.text("TypeName"))?,
        region,
    };
    match action {
        "GetResource" => {
            let model = read(&world.store, models, &identifier(models, input))?;
            Ok(
                json!({"TypeName": models.of.name, "ResourceDescription": description(models, &model)}),
            )
        }
        "ListResources" => {
            let page = world.page(
                world.store.under(&models.collection()),
                input["NextToken"].as_str(),
                PAGE,
            );
            // As from many real types, a list gives no more than the identifier.
            let brief = |record| {
                description(
                    models,
                    &json!({models.of.identifier: models.read(record).at(models.of.identifier)}),
                )
            };
            let mut list = json!({"TypeName": models.of.name, "ResourceDescriptions": page.items.into_iter().map(brief).collect::<Value>()});
            list.fill(&json!({"NextToken": page.next}));
            Ok(list)
        }
        "CreateResource" | "UpdateResource" | "DeleteResource" => {
            let operation = write(
                world,
                models,
                &action.trim_end_matches("Resource").to_uppercase(),
                input,
            )?;
            Ok(json!({"ProgressEvent": progress(&operation)}))
        }
        _ => Err(unknown_action(action)),
    }
}

/// It is the value itself, or a JSON object that holds it.
fn identifier(models: Models, input: &Value) -> String {
    let text = input.text("Identifier");
    let object = serde_json::from_str::<Value>(text).unwrap_or_default();
    object[models.of.identifier]
        .as_str()
        .unwrap_or(text)
        .to_owned()
}

fn read(store: &Store, models: Models, identifier: &str) -> Outcome<Value> {
    let missing = || {
        let message = format!(
            "{} Handler returned status FAILED: '{identifier}' was not found (HandlerErrorCode: NotFound)",
            models.of.name
        );
        Refusal::bad("ResourceNotFoundException", message)
    };
    store
        .get(&models.key(identifier))
        .map(|record| models.read(record))
        .ok_or_else(missing)
}

fn description(models: Models, model: &Value) -> Value {
    json!({"Identifier": model[models.of.identifier], "Properties": model.to_string()})
}

fn embedded_json(input: &Value, field: &str) -> Outcome<Value> {
    serde_json::from_str(input.text(field))
        .map_err(|error| Refusal::bad(INVALID, format!("{field} is not valid JSON: {error}")))
}

fn write(world: &mut World, models: Models, verb: &str, input: &Value) -> Outcome<Operation> {
    let (token, fingerprint) = (
        input["ClientToken"].as_str(),
        stamps::digest(format!("{verb}{input}")),
    );
    if let Some(earlier) = token.and_then(|token| world.operations.with_token(token)) {
        require!(
            earlier.about["input"] == fingerprint,
            "ClientTokenConflictException",
            "ClientToken is already associated with an existing operation with RequestToken {}",
            earlier.id
        );
        return Ok(earlier.clone());
    }
    let model = match verb {
        "CREATE" => created(models, input)?,
        "UPDATE" => updated(
            models,
            &read(&world.store, models, &identifier(models, input))?,
            input,
        )?,
        _ => json!({models.of.identifier: identifier(models, input)}),
    };
    let id = model.text(models.of.identifier);
    let key = models.key(id);
    let (exists, busy) = (world.store.contains(&key), world.busy(&key).is_some());
    require!(
        verb == "CREATE" || !busy,
        "ConcurrentOperationException",
        "Another resource operation is currently being performed on this resource."
    );
    let about = json!({
        "token": token, "input": fingerprint, "type": models.of.name, "region": models.region,
        "verb": verb, "model": model, "time": stamps::unix_ms() as f64 / 1000.0,
    });
    let mut operation = Operation::new(Cloud::Aws, &key, about).deleting(verb == "DELETE");
    let named = format!(
        "Resource of type '{}' with identifier '{id}'",
        models.of.name
    );
    match verb {
        "CREATE" if exists || busy => {
            operation = operation.failing("AlreadyExists", format!("{named} already exists."))
        }
        "DELETE" if !exists => {
            operation = operation.failing("NotFound", format!("{named} was not found."))
        }
        "DELETE" => {
            // Tried now only to learn whether it will work.
            let trial = models.remove(&mut world.store, id);
            world.store.roll_back();
            if let Err(refusal) = trial {
                operation = operation.failing("InvalidRequest", refusal.message);
            }
        }
        _ => {}
    }
    Ok(world.start(operation))
}

fn created(models: Models, input: &Value) -> Outcome<Value> {
    let mut model = embedded_json(input, "DesiredState")?;
    models.validate(&model)?;
    for name in models.of.marked(READ_ONLY) {
        require!(
            !model.has(name),
            INVALID,
            "Model validation failed (#: read-only property [{name}] cannot be specified)"
        );
    }
    models.complete(&mut model);
    Ok(model)
}

/// The patch is applied to a fresh read, so a write-only property that it does not add is lost.
fn updated(models: Models, live: &Value, input: &Value) -> Outcome<Value> {
    let (steps, mut model) = (embedded_json(input, "PatchDocument")?, live.clone());
    require!(
        steps.is_array(),
        INVALID,
        "PatchDocument must be a list of operations"
    );
    for step in steps.as_array().into_iter().flatten() {
        let name = step.text("path").split('/').nth(1).unwrap_or_default();
        for (mark, list, code) in [
            (CREATE_ONLY, "createOnlyProperties", "NotUpdatableException"),
            (READ_ONLY, "readOnlyProperties", INVALID),
        ] {
            require!(
                !models.of.marked(mark).contains(&name),
                code,
                "Invalid patch update: {list} [/properties/{name}] cannot be updated"
            );
        }
        require!(
            patch::apply(&mut model, step).is_some(),
            INVALID,
            "Invalid patch update: cannot {} at {}",
            step.text("op"),
            step.text("path")
        );
    }
    models.validate(&model)?;
    Ok(model)
}

fn progress(operation: &Operation) -> Value {
    let about = &operation.about;
    let status = match operation.failure() {
        Some(_) => "FAILED",
        None if operation.done => "SUCCESS",
        None => "IN_PROGRESS",
    };
    let mut event = json!({
        "TypeName": about["type"], "RequestToken": operation.id, "Operation": about["verb"],
        "OperationStatus": status, "EventTime": about["time"],
    });
    if let Ok(of) = Type::named(about.text("type")) {
        let generated = about["verb"] == "CREATE" && of.marked(READ_ONLY).contains(&of.identifier);
        if status == "SUCCESS" || !generated {
            event.set("Identifier", about.at("model").text(of.identifier));
        }
    }
    if let Some(error) = operation.failure() {
        event.fill(&json!({"ErrorCode": error.code, "StatusMessage": error.message}));
    }
    event
}

fn list_requests(world: &World, region: &str, input: &Value) -> Value {
    let filter = input.at("ResourceRequestStatusFilter");
    let wants = |list: &str, value: &str| {
        filter.list(list).is_empty() || filter.texts(list).contains(&value)
    };
    let finished = ["SUCCESS", "FAILED"]
        .iter()
        .any(|status| wants("OperationStatuses", status))
        .then(|| world.operations.finished());
    let operations = world
        .operations
        .running()
        .chain(finished.into_iter().flatten());
    let mut events: Vec<(&str, Value)> = operations
        .filter(|operation| operation.cloud == Cloud::Aws && operation.about["region"] == region)
        .map(|operation| (operation.id.as_str(), progress(operation)))
        .filter(|(_, event)| {
            wants("Operations", event.text("Operation"))
                && wants("OperationStatuses", event.text("OperationStatus"))
        })
        .collect();
    events.sort_by_key(|(id, _)| *id);
    let page = world.page(events.into_iter(), input["NextToken"].as_str(), PAGE);
    let mut list = json!({"ResourceRequestStatusSummaries": page.items});
    list.fill(&json!({"NextToken": page.next}));
    list
}

pub fn finish(store: &mut Store, operation: &Operation) {
    let about = &operation.about;
    let (Ok(of), None) = (Type::named(about.text("type")), &operation.error) else {
        return;
    };
    let (models, model) = (
        Models {
            of,
            region: about.text("region"),
        },
        about.at("model"),
    );
    match operation.deletes {
        // It stays if something has come to depend on it since the request began.
        true => drop(models.remove(store, model.text(of.identifier))),
        false => models.write(store, model.clone()),
    }
}
