//! What the three clouds' object stores share: the URL of a stack's record, and the requests for it.

#[cfg(all(test, feature = "sandbox"))]
mod tests;

use http::Method;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::context::Context;
use crate::engine::{Site, Version};
use crate::error::{Cause, Error, Result};
use crate::http::{RESERVED, Request, unexpected_answer};

const FORMS: &str = "write s3://BUCKET[/PREFIX], gs://BUCKET[/PREFIX], https://ACCOUNT.blob.core.windows.net/CONTAINER[/PREFIX], or a folder";

/// One object, named by a URL that has been checked.
#[derive(Debug, Clone)]
pub(crate) struct Object {
    /// In lower case.
    pub scheme: String,
    /// A bucket's name, or a storage account's host.
    pub host: String,
    /// The steps of the path, unescaped. The last ones are the file's.
    pub steps: Vec<String>,
}

/// It does not repeat the URL, which may hold a password or a signature.
pub(crate) fn refusal(why: impl std::fmt::Display) -> Error {
    Error::input(format!("`record` cannot be used: {why}")).hint(FORMS)
}

impl Object {
    pub fn at(site: &Site) -> Result<Self> {
        let split = site.record.trim().split_once("://");
        let (scheme, rest) = split.ok_or_else(|| refusal("it is not a URL"))?;
        let scheme = scheme.to_ascii_lowercase();
        let mut parts = rest.trim_end_matches('/').split('/');
        let host = parts.next().unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if rest.contains(['?', '#']) {
            return Err(refusal("it has a query or a fragment"));
        }
        if host.contains(['@', ':']) {
            return Err(refusal("it has a user or a port"));
        }
        if !host.starts_with(|c: char| c.is_ascii_alphanumeric()) || !host.chars().all(is_plain) {
            return Err(refusal("it names no bucket or storage account"));
        }
        // The clouds' own tools take s3:// and gs:// literally, while a blob's URL is a real one.
        let unescape = |step: &str| match scheme.as_str() {
            "https" => match percent_decode_str(step).decode_utf8() {
                Ok(step) => Ok(step.into_owned()),
                Err(_) => Err(refusal("its path is not UTF-8")),
            },
            _ => Ok(step.to_owned()),
        };
        let mut steps = parts.map(unescape).collect::<Result<Vec<_>>>()?;
        if scheme == "https" && steps.is_empty() {
            return Err(refusal("it names no container"));
        }
        steps.extend(site.file.split('/').map(str::to_owned));
        for step in &steps {
            if matches!(step.trim(), "" | "." | "..") {
                return Err(refusal("a step of its path is empty, `.` or `..`"));
            }
            // Azure reads a backslash as a slash.
            if step.contains(|c: char| c.is_control() || c == '/' || c == '\\') {
                return Err(refusal(
                    "its path holds a backslash, an escaped slash or a control character",
                ));
            }
        }
        Ok(Self {
            scheme,
            host: host.to_owned(),
            steps,
        })
    }

    pub fn key(&self) -> String {
        self.steps.join("/")
    }

    pub fn address(&self) -> String {
        format!("{}://{}/{}", self.scheme, self.host, self.key())
    }

    /// Names the object in an error. No cause is left that would make the engine plan again or wait for a document.
    pub fn blame(&self, error: Error) -> Error {
        match error.cause() {
            Cause::Stale | Cause::Missing => error.because(Cause::Failed),
            _ => error,
        }
        .during(self.address())
    }
}

/// Adds steps to the path of `base`, each escaped whole.
pub(crate) fn below(mut base: Url, steps: &[impl AsRef<str>]) -> Url {
    let mut path = base.path().trim_end_matches('/').to_owned();
    for step in steps {
        path.push('/');
        path.extend(utf8_percent_encode(step.as_ref(), RESERVED));
    }
    base.set_path(&path);
    base.set_query(None);
    base
}

/// A read that starts after an interrupt is sent all the same, since it checks a write that released the lock.
pub(crate) fn read_request(context: &Context, url: Url) -> Request {
    let mut request = Request::new(Method::GET, url).confidential(true);
    request.uninterruptible = context.is_interrupted();
    request
}

/// The caller adds a condition, which makes it safe to repeat.
pub(crate) fn write_request(method: Method, url: Url, bytes: &[u8]) -> Request {
    let mut request = Request::new(method, url)
        .body("application/json", bytes.to_vec())
        .repeatable(true)
        .confidential(true);
    request.uninterruptible = true;
    request
}

/// The condition of S3 and Azure.
pub(crate) fn require_etag(request: &mut Request, expected: Option<&Version>) -> Result<()> {
    match expected {
        Some(Version(etag)) => request.set_header("if-match", etag),
        None => request.set_header("if-none-match", "*"),
    }
}

/// Without a version the next write could have no condition.
pub(crate) fn version(given: Option<&str>) -> Result<Version> {
    let version = given.map(|text| Version(text.to_owned()));
    version.ok_or_else(|| unexpected_answer("the answer gives no version of the object".into()))
}

/// Explains a 404 that says neither that the object is missing nor that its bucket is.
pub(crate) fn foreign_not_found(error: Error) -> Error {
    error.hint("this 404 is not the store's own; check the endpoint and any proxy")
}
