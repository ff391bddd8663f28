//! Blocking HTTP calls to loopback servers.

use std::sync::{LazyLock, mpsc};

use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// One runtime on a thread of its own, so that plain and async tests can both wait for it.
pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
});

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder()
        .no_proxy()
        .pool_max_idle_per_host(0);
    builder
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
});

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub text: String,
}

impl Response {
    /// The body as JSON; null when it is empty.
    #[track_caller]
    pub fn json(&self) -> Value {
        if self.text.is_empty() {
            return Value::Null;
        }
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {}", self.text))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The text of every XML element with this name, in document order.
    #[track_caller]
    pub fn xml_all(&self, element: &str) -> Vec<String> {
        let document = roxmltree::Document::parse(&self.text).unwrap();
        let found = document
            .descendants()
            .filter(|node| node.tag_name().name() == element);
        found
            .map(|node| node.text().unwrap_or_default().to_owned())
            .collect()
    }

    /// The text of the first XML element with this name.
    #[track_caller]
    pub fn xml(&self, element: &str) -> String {
        let first = self.xml_all(element).into_iter().next();
        first.unwrap_or_else(|| panic!("no <{element}> in {}", self.text))
    }

    /// Fails the test unless the status is 2xx.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(
            (200..300).contains(&self.status),
            "HTTP {}: {}",
            self.status,
            self.text
        );
        self
    }
}

/// Sends one request. An `Err` is a broken connection, never a status.
pub fn send(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> reqwest::Result<Response> {
    assert!(
        url.starts_with("http://127.0.0.1:"),
        "tests stay on loopback: {url}"
    );
    let mut request = CLIENT
        .request(method.parse().unwrap(), url)
        .body(body.to_owned());
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let exchange = async move {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Response {
            status,
            headers,
            text: response.text().await?,
        })
    };
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(exchange.await) });
    receiver.recv().unwrap()
}
