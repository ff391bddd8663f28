//! The public cloud and the sovereign ones.

use crate::context::Settings;
use crate::error::{Error, Result};

pub(crate) struct AzureCloud {
    /// As the az CLI, the Go SDK and Terraform call it.
    names: [&'static str; 3],
    pub endpoint: &'static str,
    pub audience: &'static str,
    pub authority: &'static str,
    /// What follows an account's name in the host of its blob service.
    pub blobs: &'static str,
}

static CLOUDS: [AzureCloud; 3] = [
    AzureCloud {
        names: ["AzureCloud", "AzurePublicCloud", "public"],
        endpoint: "https://management.azure.com",
        audience: "https://management.core.windows.net/",
        authority: "https://login.microsoftonline.com",
        blobs: "blob.core.windows.net",
    },
    AzureCloud {
        names: [
            "AzureUSGovernment",
            "AzureUSGovernmentCloud",
            "usgovernment",
        ],
        endpoint: "https://management.usgovcloudapi.net",
        audience: "https://management.core.usgovcloudapi.net/",
        authority: "https://login.microsoftonline.us",
        blobs: "blob.core.usgovcloudapi.net",
    },
    AzureCloud {
        names: ["AzureChinaCloud", "AzureChina", "china"],
        endpoint: "https://management.chinacloudapi.cn",
        audience: "https://management.core.chinacloudapi.cn/",
        authority: "https://login.chinacloudapi.cn",
        blobs: "blob.core.chinacloudapi.cn",
    },
];

impl AzureCloud {
    pub fn chosen(settings: &Settings) -> Result<&'static Self> {
        let name = settings.any_variable(&["AZURE_CLOUD_ENVIRONMENT", "ARM_ENVIRONMENT"]);
        let name = name.unwrap_or("AzureCloud");
        CLOUDS.iter().find(|cloud| cloud.names.iter().any(|own| own.eq_ignore_ascii_case(name)))
            .ok_or_else(|| {
                Error::input(format!("`{name}` is not an Azure cloud")).hint(
                    "set AZURE_CLOUD_ENVIRONMENT to AzureCloud, AzureUSGovernment or AzureChinaCloud",
                )
            })
    }

    pub fn with_blobs_at(domain: &str) -> Option<&'static Self> {
        CLOUDS.iter().find(|cloud| cloud.blobs == domain)
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }
}

/// The service that a token is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    ResourceManager,
    Storage,
}

impl Audience {
    /// The variable that gives such a token ready-made.
    pub(super) fn variable(self) -> &'static str {
        match self {
            Self::ResourceManager => "CLOUDBARE_AZURE_TOKEN",
            Self::Storage => "CLOUDBARE_AZURE_STORAGE_TOKEN",
        }
    }

    pub(super) fn resource(self, cloud: &AzureCloud) -> &'static str {
        match self {
            Self::ResourceManager => cloud.audience,
            // It is the same in every Azure cloud.
            Self::Storage => "https://storage.azure.com",
        }
    }

    pub(super) fn scope(self, cloud: &AzureCloud) -> String {
        format!("{}/.default", self.resource(cloud))
    }
}
