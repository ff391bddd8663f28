mod firewall;
mod merge;
#[cfg(feature = "sandbox")]
mod sandbox;
