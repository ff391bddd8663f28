//! The traffic model, `azure.nsg` and `gcp.firewall`, as users meet them.

pub mod evaluate;
