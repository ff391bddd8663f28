//! Where a stack's record is kept: one object that is read whole, and replaced only if nobody else has written it.

use async_trait::async_trait;

use crate::error::Result;

/// Tells one write of an object from every other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Version(pub String);

/// What a `kind: stack` document says about its record.
#[derive(Debug, Clone)]
pub(crate) struct Site {
    /// As written, such as `s3://BUCKET/PREFIX`.
    pub record: String,
    /// The object's name below that, such as `shop.json`.
    pub file: String,
    pub region: Option<String>,
    pub profile: Option<String>,
}

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// The object's address, for messages.
    fn address(&self) -> String;

    /// The name of the bucket or the storage account that holds it, which a stack must not prune.
    fn holder(&self) -> Option<String>;

    /// `None` only if the store itself says that there is no such object. It takes one request.
    async fn read(&self) -> Result<Option<(Vec<u8>, Version)>>;

    /// Writes only if the object still has the version `expected`, or with `None`, does not exist. Gives `None` if
    /// that does not hold. It also works once the run is interrupted, so that a lock can be released.
    async fn write(&self, bytes: &[u8], expected: Option<&Version>) -> Result<Option<Version>>;
}
