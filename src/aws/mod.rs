//! AWS: credentials, the client, operations, and the kinds of document.
