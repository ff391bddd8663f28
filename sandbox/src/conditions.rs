//! How badly the clouds behave. Each field is a key of `--conditions`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    /// Added to every request, half on the way in and half on the way out.
    pub(super) delay_ms: u64,
    /// How long an asynchronous operation runs.
    pub(super) operation_ms: u64,
    /// Seconds sent as `Retry-After` while an Azure operation runs.
    pub(super) retry_after: Option<u64>,
    /// Most items on a page of any list, whatever the client asks for.
    pub(super) page_size: Option<usize>,
    /// Reads miss a write for this long.
    pub(super) lag_ms: u64,
    /// This many reads after a write miss it.
    pub(super) lag_reads: u64,
    /// Rules in an EC2 security group, per direction and address family.
    pub(super) rule_quota: usize,
    /// Entries in a network ACL, per direction and address family, with the final deny.
    pub(super) acl_quota: usize,
    /// Enforces each cloud's published token buckets.
    pub(super) rate_limits: bool,
    /// Adds every firewall to each write's line in the request log.
    pub(super) snapshots: bool,
    pub(super) hold: Option<Hold>,
    pub(super) fail: Vec<Failure>,
    pub(super) chaos: Option<Chaos>,
    /// How long a stalled connection stays silent before it is reset.
    pub(super) stall_ms: u64,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            delay_ms: 0,
            operation_ms: 20,
            retry_after: None,
            page_size: None,
            lag_ms: 0,
            lag_reads: 0,
            rule_quota: 60,
            acl_quota: 20,
            rate_limits: false,
            snapshots: false,
            hold: None,
            fail: Vec::new(),
            chaos: None,
            stall_ms: 1000,
        }
    }
}

/// Leaves one write unanswered, so that the client can be killed at that point.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    /// Which write, counted from 1 since the conditions were set.
    pub write: u64,
    /// Holds it after it took effect, not before.
    #[serde(default)]
    pub after: bool,
}

/// Strikes chosen requests with one fault.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Failure {
    pub cloud: Option<Cloud>,
    pub method: Option<String>,
    /// Text in the path, the AWS action or the body, in any letter case.
    pub matching: Option<String>,
    pub write: Option<bool>,
    /// Matches to let through first.
    pub skip: u64,
    pub times: u64,
    pub fault: Fault,
    /// The status, code and message of an `error`. A `failed_operation` takes the last two.
    pub status: Option<u16>,
    pub code: Option<String>,
    pub message: Option<String>,
}

impl Default for Failure {
    fn default() -> Self {
        Self {
            cloud: None,
            method: None,
            matching: None,
            write: None,
            skip: 0,
            times: 1,
            fault: Fault::Error,
            status: None,
            code: None,
            message: None,
        }
    }
}

/// Strikes a share of all requests, as a seed decides.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chaos {
    pub seed: u64,
    /// From 0 to 1.
    pub rate: f64,
    /// Left out: all of them.
    pub faults: Option<Vec<Fault>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// An error in the cloud's own form, 500 unless chosen; the request has no effect.
    Error,
    /// The same, after the request took effect.
    ErrorAfter,
    Throttle,
    ResetBefore,
    ResetAfter,
    /// The request takes effect, and the connection ends in the middle of the answer.
    Truncated,
    /// A gateway's 502 page; the request has no effect.
    Html,
    Stall,
    /// The read misses the writes of the last second.
    StaleRead,
    ExpiredToken,
    /// Somebody else changes the resource just before this write arrives.
    ConcurrentWrite,
    FailedOperation,
    /// Runs until the conditions are replaced or the sandbox restarts.
    EndlessOperation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Azure,
    Gcp,
    Aws,
}
