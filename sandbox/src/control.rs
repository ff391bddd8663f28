//! The controls under `/_sandbox/`.

use std::collections::BTreeMap;

use serde_json::json;

use super::conditions::Conditions;
use super::faults::Faults;
use super::server::{Server, Shared, pause};
use super::stamps::unix_ms;
use super::wire::{Reply, Request};

/// Keeps a client that asks in a loop from spinning.
const HELD_WAIT_MS: u64 = 5;

pub async fn answer(server: &Server, name: &str, request: &Request) -> Reply {
    if name == "held" && server.lock().held.is_none() {
        pause(HELD_WAIT_MS).await;
    }
    control(&mut server.lock(), name, request)
        .unwrap_or_else(|error| Reply::json(400, &json!({"error": error.to_string()})))
}

fn control(shared: &mut Shared, name: &str, request: &Request) -> std::io::Result<Reply> {
    shared.world.end_operations(unix_ms())?;
    Ok(match (request.method.as_str(), name) {
        ("PUT", "conditions") => {
            let conditions: Conditions = serde_json::from_str(&request.body)?;
            shared.faults = Faults::new(&conditions);
            (shared.writes, shared.held) = (0, None);
            shared.world.reset(conditions)?;
            Reply::empty(204)
        }
        ("GET", "requests") => Reply::json(200, &shared.log),
        ("DELETE", "requests") => Reply::json(200, &std::mem::take(&mut shared.log)),
        ("GET", "state") => {
            let clouds = ["aws", "azure", "gcp", "objects"].into_iter();
            let records = clouds.flat_map(|cloud| shared.world.store.under(cloud));
            Reply::json(200, &records.collect::<BTreeMap<_, _>>())
        }
        ("GET", "firewalls") => Reply::json(200, &shared.world.firewalls()),
        ("GET", "events") => {
            let events =
                json!({"actions": shared.actions, "foreign_changes": shared.foreign_changes});
            Reply::json(200, &events)
        }
        ("GET", "held") => Reply::json(200, &shared.held.is_some()),
        ("DELETE", "held") => {
            let released = shared.held.take().is_some_and(|held| held.send(()).is_ok());
            Reply::json(200, &released)
        }
        (method, _) => Reply::json(
            404,
            &json!({"error": format!("no control {method} {name}")}),
        ),
    })
}
