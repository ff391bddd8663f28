//! Finds an API's discovery document: in the user's folder, in the cache on disk, or at Google.

mod document;
mod shape;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;

pub(super) use document::{Api, Collection, Operation};
pub(super) use shape::Shape;

use super::link::DOMAIN;
use super::{Gcp, Link, error};
use crate::context::Details;
use crate::error::{Cause, Error, Result};
use crate::http::{Request, Response, Service};

const FOLDER: &str = "CLOUDBARE_GCP_DISCOVERY";
/// A field that Google adds is refused for at most this long.
const CACHE_LIFE: Duration = Duration::from_secs(24 * 3600);

impl Gcp {
    /// Looked for once a run. `None`, after a warning, when there is none to be had.
    pub(super) async fn discover(&self, link: &Link) -> Result<Option<Arc<Api>>> {
        let api = match link.api() {
            "translation" => "translate",
            "sql" => "sqladmin",
            api => api,
        };
        let root = link.root();
        let version = root.name();
        if version.is_empty() || !api.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Ok(None);
        }
        let find = async {
            match self.find_document(link, api, version).await {
                Ok(document) => Ok(Some(Arc::new(document))),
                Err(error) if matches!(error.cause(), Cause::Input | Cause::Interrupted) => {
                    Err(error)
                }
                Err(_) if self.settings().offline => Ok(None),
                Err(error) => {
                    self.http.context.log(Details::Info, || error.to_string());
                    self.http.context.warn(&format!(
                        "no discovery document for {api} {version}: Google's conventions are assumed, and field names are not checked"
                    ));
                    Ok(None)
                }
            }
        };
        self.documents
            .get((api.to_owned(), version.to_owned()), find)
            .await
    }

    async fn find_document(&self, link: &Link, api: &str, version: &str) -> Result<Api> {
        let name = format!("{api}.{version}.json");
        if let Some(folder) = self.settings().variable(FOLDER) {
            return from_folder(Path::new(folder), &name);
        }
        let file = self.cache_folder()?.map(|folder| folder.join(name));
        let cached = || Api::parse(&std::fs::read(file.as_ref()?).ok()?).ok();
        let age = file
            .as_ref()
            .and_then(|file| file.metadata().ok()?.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age < CACHE_LIFE)
            && let Some(document) = cached()
        {
            return Ok(document);
        }
        match self.download(link, api, version).await {
            Ok((document, bytes)) => {
                if let Some(Err(error)) = file.as_ref().map(|file| store(file, &bytes)) {
                    self.http.context.log(Details::Info, || {
                        format!("the discovery document is not cached: {error}")
                    });
                }
                Ok(document)
            }
            // An old document is better than none.
            Err(error) if error.cause() != Cause::Interrupted => cached().ok_or(error),
            Err(error) => Err(error),
        }
    }

    /// What another endpoint serves is kept apart from what Google does.
    fn cache_folder(&self) -> Result<Option<PathBuf>> {
        let source = match self.endpoint()? {
            Some(endpoint) => format!(
                "google-{:08x}",
                crc32fast::hash(endpoint.as_str().as_bytes())
            ),
            None => "google".into(),
        };
        Ok(self
            .settings()
            .cache_folder()
            .map(|folder| folder.join(source)))
    }

    async fn download(&self, link: &Link, api: &str, version: &str) -> Result<(Api, Vec<u8>)> {
        let from = async |url: String| {
            let mut request = self.request(Method::GET, &Link::parse(&url)?, None)?;
            request.confidential = true;
            let body = self.http.send(&Anonymous, &request).await?.body;
            let document =
                Api::parse(&body).map_err(|error| Error::failed(format!("{request}: {error}")))?;
            Ok((document, body))
        };
        // An API's own URL does not name it, so an endpoint for all APIs can serve only the directory's.
        if api != "compute" && self.endpoint()?.is_none() {
            let own = from(format!(
                "https://{}/$discovery/rest?version={version}",
                link.host()
            ))
            .await;
            if own.is_ok() {
                return own;
            }
        }
        from(format!(
            "https://www{DOMAIN}/discovery/v1/apis/{api}/{version}/rest"
        ))
        .await
    }
}

fn from_folder(folder: &Path, name: &str) -> Result<Api> {
    if !folder.is_dir() {
        return Err(Error::input(format!(
            "{FOLDER} names {}, which is not a folder",
            folder.display()
        )));
    }
    let file = folder.join(name);
    let bytes = std::fs::read(&file)
        .map_err(|error| Error::failed(format!("{}: {error}", file.display())))?;
    Api::parse(&bytes).map_err(|error| {
        Error::input(format!(
            "{} is not a discovery document: {error}",
            file.display()
        ))
        .hint("replace or remove it")
    })
}

/// Atomically, as other runs may be reading it.
fn store(file: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(bytes)?;
    temporary.persist(file)?;
    Ok(())
}

/// The documents are public, so no token goes with a request for one.
struct Anonymous;

#[async_trait]
impl Service for Anonymous {
    async fn authorize(&self, _: &mut Request) -> Result<()> {
        Ok(())
    }

    fn error(&self, request: &Request, response: &Response) -> Error {
        error::from_response(request, response)
    }

    fn allowance(&self, _: &Request) -> String {
        "google discovery".into()
    }
}
