//! The public cloud and the sovereign ones.

use crate::context::Settings;
use crate::error::{Error, Result};

pub(super) struct AzureCloud {
    /// As the az CLI, the Go SDK and Terraform call it.
    names: [&'static str; 3],
    pub endpoint: &'static str,
    pub audience: &'static str,
    pub authority: &'static str,
}

static CLOUDS: [AzureCloud; 3] = [
    AzureCloud {
        names: ["AzureCloud", "AzurePublicCloud", "public"],
        endpoint: "https://management.azure.com",
        audience: "https://management.core.windows.net/",
        authority: "https://login.microsoftonline.com",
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
    },
    AzureCloud {
        names: ["AzureChinaCloud", "AzureChina", "china"],
        endpoint: "https://management.chinacloudapi.cn",
        audience: "https://management.core.chinacloudapi.cn/",
        authority: "https://login.chinacloudapi.cn",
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

    pub fn scope(&self) -> String {
        format!("{}/.default", self.audience)
    }
}
