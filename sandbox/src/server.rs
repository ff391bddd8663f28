//! The way of a request: delay, hold, faults, the cloud's handler, the log.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::conditions::{Cloud, Failure, Fault};
use super::faults::Faults;
use super::operations::OperationError;
use super::stamps::unix_ms;
use super::wire::{Call, ForeignChange, Refusal, Reply, Request};
use super::world::{Fate, World};
use super::{control, gcp};

const LARGEST_BODY: usize = 16 << 20;
/// Older lines of the request log are dropped.
const LONGEST_LOG: usize = 200_000;
/// How long Compute's `wait` blocks at most, and how often it looks.
const LONGEST_WAIT_MS: u64 = 2000;
const WAIT_STEP_MS: u64 = 50;

pub struct Server {
    pub origin: String,
    shared: Mutex<Shared>,
}

pub struct Shared {
    pub world: World,
    pub faults: Faults,
    pub log: VecDeque<Logged>,
    pub actions: BTreeMap<String, u64>,
    pub foreign_changes: Vec<ForeignChange>,
    /// Writes since the conditions were set.
    pub writes: u64,
    /// Sending lets the held write go on; dropping ends its connection.
    pub held: Option<oneshot::Sender<()>>,
}

#[derive(Serialize)]
pub struct Logged {
    cloud: Cloud,
    method: String,
    path: String,
    query: String,
    action: String,
    write: bool,
    poll: bool,
    status: u16,
    body: String,
    if_match: Option<String>,
    fault: Option<Fault>,
    firewalls: Value,
}

enum Delivery {
    Whole(Reply),
    Half(Reply),
    Reset { after_ms: u64 },
}

const RESET: Delivery = Delivery::Reset { after_ms: 0 };

impl Server {
    pub fn new(world: World, origin: String) -> Self {
        let shared = Shared {
            faults: Faults::new(&world.conditions),
            world,
            log: VecDeque::new(),
            actions: BTreeMap::new(),
            foreign_changes: Vec::new(),
            writes: 0,
            held: None,
        };
        Self {
            origin,
            shared: Mutex::new(shared),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn exchange(&self, request: Request) -> Delivery {
        let call = request.provider().classify(&request);
        if request.header("x-sandbox-direct").is_some() {
            return Delivery::Whole(self.lock().serve_directly(&request, &call));
        }
        let delay = self.lock().world.conditions.delay_ms;
        pause(delay / 2).await;
        if let Some(id) = gcp::awaited_operation(&request) {
            self.wait_for(id).await;
        }
        let hold = {
            let mut shared = self.lock();
            shared.writes += u64::from(call.write);
            let hold = shared.world.conditions.hold;
            hold.filter(|hold| call.write && hold.write == shared.writes)
        };
        if hold.is_some_and(|hold| !hold.after) && !self.hold().await {
            return RESET;
        }
        let delivery = self.lock().serve(&request, call);
        if hold.is_some_and(|hold| hold.after) && !self.hold().await {
            return RESET;
        }
        pause(delay - delay / 2).await;
        delivery
    }

    /// True if the request was released, false if it was dropped.
    async fn hold(&self) -> bool {
        let (sender, receiver) = oneshot::channel();
        self.lock().held = Some(sender);
        receiver.await.is_ok()
    }

    async fn wait_for(&self, id: &str) {
        let deadline = unix_ms() + LONGEST_WAIT_MS;
        loop {
            let ends = match self.lock().world.operations.get(id) {
                Some(operation) if !operation.done => operation.ends_ms,
                _ => 0,
            };
            match ends.min(deadline).saturating_sub(unix_ms()) {
                0 => return,
                left => pause(left.min(WAIT_STEP_MS)).await,
            }
        }
    }
}

impl Shared {
    fn serve_directly(&mut self, request: &Request, call: &Call) -> Reply {
        self.world.direct = true;
        let reply = self.handle(request, call, false);
        self.world.direct = false;
        reply
    }

    fn handle(&mut self, request: &Request, call: &Call, stale: bool) -> Reply {
        let outcome = self.world.serve(request, call, stale);
        if let (Ok(_), Some(name), false) = (&outcome, &call.counted_as, self.world.direct) {
            *self.actions.entry(name.clone()).or_default() += 1;
        }
        outcome.unwrap_or_else(|refusal| request.provider().refuse(request, &refusal))
    }

    fn serve(&mut self, request: &Request, call: Call) -> Delivery {
        let (delivery, fault) = self.meet_conditions(request, &call);
        if self.log.len() >= LONGEST_LOG {
            self.log.pop_front();
        }
        let snapshot = call.write && self.world.conditions.snapshots;
        self.log.push_back(Logged {
            cloud: request.cloud(),
            method: request.method.clone(),
            path: request.path.clone(),
            query: request.query.clone(),
            action: call.action,
            write: call.write,
            poll: call.poll,
            status: match &delivery {
                Delivery::Whole(reply) | Delivery::Half(reply) => reply.status,
                Delivery::Reset { .. } => 0,
            },
            body: request.body.clone(),
            if_match: request.header("if-match").map(str::to_owned),
            fault,
            firewalls: if snapshot {
                self.world.firewalls()
            } else {
                Value::Null
            },
        });
        delivery
    }

    fn meet_conditions(&mut self, request: &Request, call: &Call) -> (Delivery, Option<Fault>) {
        let provider = request.provider();
        let mut headroom = None;
        if self.world.conditions.rate_limits
            && let Some(bucket) = provider.bucket(request, call)
        {
            let Some(left) = self.faults.take_token(&bucket) else {
                let reply = provider.refuse(request, &provider.throttled(request));
                return (Delivery::Whole(reply), Some(Fault::Throttle));
            };
            headroom = bucket.header.map(|name| (name, left.to_string()));
        }
        let Some(strike) = self.faults.pick(&self.world.conditions, request, call) else {
            let mut reply = self.handle(request, call, false);
            reply.headers.extend(headroom);
            return (Delivery::Whole(reply), None);
        };
        let (delivery, struck) = self.strike(&strike.failure, request, call);
        if !struck {
            self.faults.give_back(&strike);
        }
        (delivery, struck.then_some(strike.failure.fault))
    }

    /// Also tells whether the fault found something to act on.
    fn strike(&mut self, failure: &Failure, request: &Request, call: &Call) -> (Delivery, bool) {
        let provider = request.provider();
        let refuse = |refusal| Delivery::Whole(provider.refuse(request, &refusal));
        let code = failure
            .code
            .as_deref()
            .unwrap_or(provider.internal_error(request));
        let message = failure
            .message
            .as_deref()
            .unwrap_or("The sandbox injected this failure.");
        let error = Refusal::new(failure.status.unwrap_or(500), code, message);
        let mut struck = true;
        let delivery = match failure.fault {
            Fault::Error => refuse(error),
            Fault::Throttle => refuse(provider.throttled(request)),
            Fault::ExpiredToken => refuse(provider.expired(request)),
            Fault::Html => {
                let page = "<html><body><h1>502 Bad Gateway</h1></body></html>";
                Delivery::Whole(Reply::typed(502, "text/html", page.to_owned()))
            }
            Fault::ResetBefore => RESET,
            Fault::Stall => Delivery::Reset {
                after_ms: self.world.conditions.stall_ms,
            },
            Fault::ErrorAfter => {
                self.handle(request, call, false);
                refuse(error)
            }
            Fault::ResetAfter => {
                self.handle(request, call, false);
                RESET
            }
            Fault::Truncated => Delivery::Half(self.handle(request, call, false)),
            Fault::StaleRead => Delivery::Whole(self.handle(request, call, true)),
            Fault::ConcurrentWrite => {
                struck = self.interfere(request).is_some();
                Delivery::Whole(self.handle(request, call, false))
            }
            Fault::FailedOperation | Fault::EndlessOperation => {
                self.world.fate = Some(match failure.fault {
                    Fault::EndlessOperation => Fate::NeverEnds,
                    _ => Fate::Fails(OperationError {
                        code: error.code,
                        message: error.message,
                    }),
                });
                let reply = self.handle(request, call, false);
                struck = self.world.fate.take().is_none();
                Delivery::Whole(reply)
            }
        };
        (delivery, struck)
    }

    fn interfere(&mut self, request: &Request) -> Option<()> {
        let cloud = request.cloud();
        let key = format!("foreign-{}", self.foreign_changes.len() + 1);
        self.world.end_operations(unix_ms()).ok()?;
        let change = request
            .provider()
            .interfere(&mut self.world.store, request, &key)?;
        self.world.commit(cloud, false).ok()?;
        self.foreign_changes.push(change);
        Some(())
    }
}

pub async fn answer(
    State(server): State<Arc<Server>>,
    request: axum::extract::Request,
) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, LARGEST_BODY).await else {
        return respond(Reply::empty(413), Body::from);
    };
    let request = Request::new(head, &body, &server.origin);
    if let Some(name) = request.path.strip_prefix("/_sandbox/") {
        return respond(control::answer(&server, name, &request).await, Body::from);
    }
    // A task of its own, because a cloud goes on with a request whose client has gone.
    let exchange = tokio::spawn(async move { server.exchange(request).await });
    match exchange.await {
        Ok(Delivery::Whole(reply)) => respond(reply, Body::from),
        Ok(Delivery::Half(reply)) if !reply.body.is_empty() => {
            let length = reply.body.len();
            respond(reply.header("content-length", length), first_half)
        }
        Ok(Delivery::Half(_)) => broken(),
        Ok(Delivery::Reset { after_ms }) => {
            pause(after_ms).await;
            broken()
        }
        Err(error) => respond(
            Reply::typed(500, "text/plain", error.to_string()),
            Body::from,
        ),
    }
}

fn respond(reply: Reply, body: fn(String) -> Body) -> Response {
    let mut response = Response::new(body(reply.body));
    *response.status_mut() = reply
        .status
        .try_into()
        .unwrap_or(http::StatusCode::INTERNAL_SERVER_ERROR);
    for (name, value) in reply.headers {
        if let Ok(value) = value.try_into() {
            response.headers_mut().append(name, value);
        }
    }
    response
}

/// A body that fails at once makes the server close the connection before it has sent the head.
fn broken() -> Response {
    Response::new(Body::from_stream(stream::iter([cut()])))
}

fn first_half(body: String) -> Body {
    let mut bytes = body.into_bytes();
    bytes.truncate(bytes.len() / 2);
    let end = async {
        // Lets the server flush what it has.
        pause(2).await;
        cut()
    };
    Body::from_stream(stream::iter([Ok(bytes)]).chain(stream::once(end)))
}

fn cut() -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::ConnectionReset.into())
}

pub async fn pause(ms: u64) {
    if ms > 0 {
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
}
