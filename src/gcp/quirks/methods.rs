//! The fields that change through a method of their own, where their names do not lead to it.

use super::collection;
use crate::gcp::Link;

/// Pairs of methods that switch a resource on and off, each with the states that it may lead to.
pub const SWITCHES: [[(&str, &[&str]); 2]; 2] = [
    [
        ("enable", &["ENABLED", "ACTIVE"]),
        ("disable", &["DISABLED"]),
    ],
    [
        ("resume", &["ENABLED", "ACTIVE", "RUNNING"]),
        ("pause", &["PAUSED"]),
    ],
];

/// Dotted fields, each with its method and its dotted place in that method's request. Discovery is the source of each.
pub fn setters(link: &Link) -> &'static [[&'static str; 3]] {
    match (link.api(), collection(link)) {
        ("compute", "backendServices") => &[
            ["securityPolicy", "setSecurityPolicy", "securityPolicy"],
            [
                "edgeSecurityPolicy",
                "setEdgeSecurityPolicy",
                "securityPolicy",
            ],
        ],
        ("compute", "disks") => &[["sizeGb", "resize", "sizeGb"]],
        ("compute", "networks") => &[["autoCreateSubnetworks", "switchToCustomMode", ""]],
        ("compute", "reservations") => {
            &[["specificReservation.count", "resize", "specificSkuCount"]]
        }
        ("compute", "subnetworks") => &[
            ["ipCidrRange", "expandIpCidrRange", "ipCidrRange"],
            [
                "privateIpGoogleAccess",
                "setPrivateIpGoogleAccess",
                "privateIpGoogleAccess",
            ],
        ],
        ("container", "clusters") => &[
            ["legacyAbac.enabled", "setLegacyAbac", "enabled"],
            [
                "privateClusterConfig.masterGlobalAccessConfig",
                "update",
                "update.desiredPrivateClusterConfig.masterGlobalAccessConfig",
            ],
            [
                "networkConfig.enableIntraNodeVisibility",
                "update",
                "update.desiredIntraNodeVisibilityConfig.enabled",
            ],
            [
                "networkConfig.enableL4ilbSubsetting",
                "update",
                "update.desiredL4ilbSubsettingConfig.enabled",
            ],
        ],
        ("container", "nodePools") => &[
            ["version", "update", "nodeVersion"],
            ["initialNodeCount", "setSize", "nodeCount"],
            [
                "networkConfig.enablePrivateNodes",
                "update",
                "nodeNetworkConfig.enablePrivateNodes",
            ],
        ],
        _ => &[],
    }
}
