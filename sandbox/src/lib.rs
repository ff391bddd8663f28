//! A stateful stand-in for the three clouds, served over HTTP on loopback.
//!
//! It shares no code with the clients, so that a mistake on one side is not mirrored on the other.

mod aws;
mod azure;
mod conditions;
mod control;
mod faults;
mod folder;
mod gcp;
mod json;
mod lag;
mod objects;
mod operations;
mod server;
mod stamps;
mod store;
mod wire;
mod world;

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio::task::JoinHandle;

pub use conditions::Conditions;
use server::Server;

const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
const PROJECT: &str = "sandbox";
const REGION: &str = "us-east-1";

/// A running sandbox. Dropping it stops it, flushes its folder to disk and frees the folder for another process.
pub struct Sandbox {
    server: Arc<Server>,
    task: JoinHandle<io::Result<()>>,
}

/// Serves the resources kept in `dir` on 127.0.0.1, on the caller's runtime. Port 0 picks a free one.
pub async fn start(dir: &Path, port: u16, conditions: Conditions) -> io::Result<Sandbox> {
    let world = world::World::open(dir, conditions)?;
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket
        .bind((Ipv4Addr::LOCALHOST, port).into())
        .map_err(|error| {
            let message = format!("cannot listen on port {port}: {error}; choose another port");
            io::Error::new(error.kind(), message)
        })?;
    let listener = socket.listen(1024)?;
    let origin = format!("http://{}", listener.local_addr()?);
    let server = Arc::new(Server::new(world, origin));
    let router = axum::Router::new()
        .fallback(server::answer)
        .with_state(server.clone());
    // Without it an answer may be slower, but is still right.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let task = tokio::spawn(async move { axum::serve(listener, router).await });
    Ok(Sandbox { server, task })
}

impl Sandbox {
    /// The variables that point a client at this sandbox.
    pub fn environment(&self) -> Vec<(String, String)> {
        let origin = self.server.origin.as_str();
        let blobs = format!("{origin}/{}", objects::BLOBS);
        [
            ("CLOUDBARE_AZURE_ENDPOINT", origin),
            ("CLOUDBARE_AZURE_TOKEN", "sandbox-azure-token"),
            ("CLOUDBARE_AZURE_STORAGE_ENDPOINT", &blobs),
            ("CLOUDBARE_AZURE_STORAGE_TOKEN", "sandbox-storage-token"),
            ("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION),
            ("CLOUDBARE_AZURE_TYPES", "off"),
            ("CLOUDBARE_GCP_ENDPOINT", origin),
            ("CLOUDSDK_AUTH_ACCESS_TOKEN", "sandbox-google-token"),
            ("GOOGLE_CLOUD_PROJECT", PROJECT),
            ("AWS_ENDPOINT_URL", origin),
            ("AWS_ACCESS_KEY_ID", "SANDBOXKEYID"),
            ("AWS_SECRET_ACCESS_KEY", "sandbox-aws-secret"),
            ("AWS_REGION", REGION),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.task.abort();
        self.server.lock().world.store.close();
    }
}
