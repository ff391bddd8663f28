//! A loopback server that answers as a test tells it to and records what it was sent.

use std::collections::VecDeque;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use http::{HeaderMap, Method, Uri};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::http::RUNTIME;

/// A request that a [`Mock`] received.
#[derive(Debug, Clone)]
pub struct Seen {
    pub method: String,
    /// As sent, still percent-encoded, without the query.
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: String,
    /// The mock's own `http://127.0.0.1:PORT`, for answers that hold links.
    pub origin: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as JSON; null when it is something else.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// A decoded parameter of the query or of a form body.
    pub fn param(&self, name: &str) -> Option<String> {
        parameter(&self.query, name).or_else(|| parameter(&self.body, name))
    }
}

pub(super) fn parameter(form: &str, name: &str) -> Option<String> {
    let found = url::form_urlencoded::parse(form.as_bytes()).find(|(key, _)| key == name);
    found.map(|(_, value)| value.into_owned())
}

/// What a [`Mock`] sends back. `{origin}` in a header or the body becomes the mock's own origin.
#[derive(Debug, Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Answer {
    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    pub fn empty(status: u16) -> Self {
        Self::text(status, "")
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    fn into_response(self, origin: &str) -> http::Response<Body> {
        let mut response = http::Response::builder().status(self.status);
        for (name, value) in self.headers {
            response = response.header(name, value.replace("{origin}", origin));
        }
        response
            .body(self.body.replace("{origin}", origin).into())
            .unwrap()
    }
}

/// Stops when dropped.
pub struct Mock {
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    server: JoinHandle<()>,
}

impl Mock {
    /// Answers each request with `answer`, one request at a time.
    pub fn start(answer: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (origin, record, answer) = (url.clone(), seen.clone(), Arc::new(Mutex::new(answer)));
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let request = Seen {
                method: method.to_string(),
                path: uri.path().to_owned(),
                query: uri.query().unwrap_or_default().to_owned(),
                headers,
                body: String::from_utf8_lossy(&body).into_owned(),
                origin,
            };
            record.lock().unwrap().push(request.clone());
            let reply = tokio::task::block_in_place(|| answer.lock().unwrap()(&request));
            reply.into_response(&request.origin)
        };
        let server = RUNTIME.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, axum::Router::new().fallback(handler))
                .await
                .unwrap();
        });
        Self { url, seen, server }
    }

    /// Gives the answers in order, then repeats the last.
    pub fn scripted(answers: impl IntoIterator<Item = Answer>) -> Self {
        let mut queue: VecDeque<Answer> = answers.into_iter().collect();
        Self::start(move |_| match queue.len() {
            1 => queue[0].clone(),
            _ => queue
                .pop_front()
                .expect("a script holds at least one answer"),
        })
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> &str {
        &self.url
    }

    /// `127.0.0.1:PORT`
    pub fn host(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Everything received so far, oldest first.
    pub fn requests(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.abort();
    }
}
