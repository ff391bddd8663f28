use serde_json::json;

use super::{authorization, calls, install, last, run};
use crate::support::{Answer, Mock, Rig, SUBSCRIPTION};

const GROUP: &str = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop";
pub(super) const GET: &[&str] = &["get", GROUP, "--api-version", "2021-04-01"];
const CLI_TOKEN: &str =
    r#"echo '{"accessToken": "PLANTED-cli", "expires_on": 4000000000, "tokenType": "Bearer"}'"#;

struct Azure {
    rig: Rig,
    arm: Mock,
    entra: Mock,
}

/// Each token differs from the one before.
fn entra(life: u32) -> Mock {
    let mut count = 0;
    Mock::start(move |_| {
        count += 1;
        let token = format!("PLANTED-token-{count}");
        Answer::json(200, json!({"access_token": token, "expires_in": life}))
    })
}

/// Its answer repeats the token, as a careless service might.
fn arm() -> Mock {
    Mock::start(|request| {
        let echo = request.header("authorization");
        Answer::json(200, json!({"id": request.path, "tags": {"echo": echo}}))
    })
}

impl Azure {
    fn new() -> Self {
        Self::with(arm(), entra(3600))
    }

    fn with(arm: Mock, entra: Mock) -> Self {
        let mut rig = Rig::new();
        rig.env("CLOUDBARE_AZURE_ENDPOINT", arm.url())
            .env("AZURE_AUTHORITY_HOST", entra.url());
        install(&rig, "az", "echo \"Please run 'az login'\" >&2; exit 1");
        Self { rig, arm, entra }
    }

    fn with_secret(mut self) -> Self {
        self.rig
            .env("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION)
            .env("AZURE_TENANT_ID", "tenant1")
            .env("AZURE_CLIENT_ID", "client1")
            .env("AZURE_CLIENT_SECRET", "PLANTED-secret");
        self
    }

    fn log_in_to_cli(&self) {
        let profile = json!({"subscriptions": [
            {"id": "other", "isDefault": false}, {"id": "chosen", "isDefault": true}]});
        let path = self.rig.home().join(".azure/azureProfile.json");
        self.rig.write(path, format!("\u{feff}{profile}"));
    }
}

fn reads(count: usize) -> String {
    let read = |n| format!("- {{group: g{n}, path: '', api_version: 2021-04-01, state: check}}\n");
    (0..count).map(read).collect()
}

#[test]
fn a_client_secret_works_under_the_names_of_the_sdks_ansible_and_terraform() {
    for (tenant, client, secret) in [
        ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"),
        ("AZURE_TENANT", "AZURE_CLIENT_ID", "AZURE_SECRET"),
        ("ARM_TENANT_ID", "ARM_CLIENT_ID", "ARM_CLIENT_SECRET"),
    ] {
        let mut azure = Azure::new();
        let rig = azure.rig.env("AZURE_CLIENT_ID", "another-tools");
        rig.env(tenant, "tenant1").env(client, "client1");
        run(rig.env(secret, "PLANTED-a&b"), GET)
            .exits(0)
            .says(secret);
        let login = last(&azure.entra);
        assert_eq!(login.path, "/tenant1/oauth2/v2.0/token");
        assert_eq!(login.param("client_id").unwrap(), "client1");
        assert_eq!(login.param("client_secret").unwrap(), "PLANTED-a&b");
        assert_eq!(authorization(&azure.arm), "Bearer PLANTED-token-1");
    }
}

#[test]
fn a_federated_token_is_exchanged() {
    for (name, value) in [
        ("AZURE_FEDERATED_TOKEN_FILE", "jwt"),
        ("ARM_OIDC_TOKEN", "PLANTED-jwt"),
    ] {
        let mut azure = Azure::new().with_secret();
        azure.rig.write("jwt", "PLANTED-jwt\n");
        run(azure.rig.unset("AZURE_CLIENT_SECRET").env(name, value), GET).exits(0);
        let assertion = last(&azure.entra).param("client_assertion");
        assert_eq!(assertion.unwrap(), "PLANTED-jwt");
        assert_eq!(authorization(&azure.arm), "Bearer PLANTED-token-1");
    }
}

#[test]
fn ansibles_credentials_file_gives_the_principal_and_the_subscription() {
    let mut azure = Azure::new();
    let profiles = "[default]\nsecret=PLANTED-wrong\n[prod]\nsubscription_id = sub2\nclient_id=c\nsecret=PLANTED=x\ntenant=t\n";
    let path = azure.rig.home().join(".azure/credentials");
    azure.rig.write(path, profiles);
    azure
        .rig
        .env("AZURE_PROFILE", "prod")
        .apply(&reads(1))
        .exits(0);
    let secret = last(&azure.entra).param("client_secret");
    assert_eq!(secret.unwrap(), "PLANTED=x");
    assert!(last(&azure.arm).path.starts_with("/subscriptions/sub2/"));
    run(azure.rig.env("AZURE_PROFILE", "test"), GET)
        .exits(2)
        .says("`test`");
}

#[test]
fn the_az_cli_runs_once_and_its_subscription_is_the_default() {
    let azure = Azure::new();
    azure.log_in_to_cli();
    install(&azure.rig, "az", CLI_TOKEN);
    azure.rig.write("main.yaml", reads(20));
    run(&azure.rig, &["apply", "-f", "main.yaml"]).exits(0);
    assert_eq!(
        calls(&azure.rig, "az"),
        [
            "account get-access-token -o json --scope https://management.core.windows.net//.default --subscription chosen"
        ]
    );
    assert!(last(&azure.arm).path.starts_with("/subscriptions/chosen/"));
    assert_eq!(authorization(&azure.arm), "Bearer PLANTED-cli");
}

fn identity_service() -> Mock {
    let token = json!({"access_token": "PLANTED-identity", "expires_on": "4000000000"});
    Mock::scripted([Answer::json(200, token)])
}

#[test]
fn a_machines_identity_is_asked_last_and_never_through_the_proxy() {
    let (mut azure, metadata) = (Azure::new(), identity_service());
    let rig = azure
        .rig
        .env("AZURE_POD_IDENTITY_AUTHORITY_HOST", metadata.url());
    run(rig, GET).exits(2).says("switched off");
    assert!(metadata.requests().is_empty());

    rig.unset("CLOUDBARE_AZURE_METADATA_DISABLED");
    run(rig.env("AZURE_CLIENT_ID", "assigned"), GET).exits(0);
    let asked = last(&metadata);
    assert_eq!(asked.path, "/metadata/identity/oauth2/token");
    assert_eq!(asked.header("metadata"), Some("true"));
    assert_eq!(asked.param("client_id").unwrap(), "assigned");
    assert_eq!(authorization(&azure.arm), "Bearer PLANTED-identity");

    run(rig.unset("NO_PROXY"), GET).exits(2);
    assert_eq!(metadata.requests().len(), 2);
}

#[test]
fn app_services_identity_is_asked_with_its_header() {
    let (mut azure, service) = (Azure::new(), identity_service());
    let rig = azure.rig.env("IDENTITY_HEADER", "PLANTED-header");
    rig.env("IDENTITY_ENDPOINT", format!("{}/msi/token", service.url()));
    run(rig.env("ARM_USE_MSI", "true"), GET).exits(0);
    let asked = last(&service);
    assert_eq!(asked.header("x-identity-header"), Some("PLANTED-header"));
    assert!(calls(rig, "az").is_empty());
    assert_eq!(authorization(&azure.arm), "Bearer PLANTED-identity");
}

#[test]
fn a_sovereign_cloud_has_its_own_audience_and_endpoint() {
    for (variable, name, domain) in [
        (
            "AZURE_CLOUD_ENVIRONMENT",
            "AzureUSGovernment",
            "usgovcloudapi.net",
        ),
        ("ARM_ENVIRONMENT", "china", "chinacloudapi.cn"),
    ] {
        let mut azure = Azure::new().with_secret();
        run(azure.rig.env(variable, name), GET).exits(0);
        let scope = last(&azure.entra).param("scope").unwrap();
        assert_eq!(scope, format!("https://management.core.{domain}//.default"));

        // A URL in another cloud is refused before any request, with the name of the right one.
        let public = format!("https://management.azure.com{GROUP}?api-version=2021-04-01");
        let rig = azure.rig.unset("CLOUDBARE_AZURE_ENDPOINT");
        run(rig, &["get", &public])
            .exits(2)
            .says(&format!("management.{domain}"));
        assert!(rig.strays().is_empty());
    }
    let mut azure = Azure::new().with_secret();
    let rig = azure.rig.env("AZURE_CLOUD_ENVIRONMENT", "Mars");
    run(rig, GET).exits(2).says("`Mars` is not an Azure cloud");
}

#[test]
fn a_login_that_fails_is_not_passed_over() {
    let why = "AADSTS7000215: Invalid client secret PLANTED-secret.\r\nTrace ID: 1";
    let refusal = json!({"error": "invalid_client", "error_description": why});
    let azure = Azure::with(arm(), Mock::scripted([Answer::json(401, refusal)]));
    let mut azure = azure.with_secret();
    install(&azure.rig, "az", CLI_TOKEN);
    run(&azure.rig, GET)
        .exits(2)
        .says("AADSTS7000215: Invalid client secret");
    assert_eq!(azure.entra.requests().len(), 1);
    run(azure.rig.unset("AZURE_TENANT_ID"), GET)
        .exits(2)
        .says("set AZURE_TENANT_ID");
    let rig = azure.rig.unset("AZURE_CLIENT_SECRET");
    run(rig.env("AZURE_CLIENT_CERTIFICATE_PATH", "a.pem"), GET)
        .exits(2)
        .says("not supported");
    assert!(calls(rig, "az").is_empty());

    let (mut azure, metadata) = (Azure::new(), identity_service());
    azure.log_in_to_cli();
    let rig = azure
        .rig
        .env("AZURE_POD_IDENTITY_AUTHORITY_HOST", metadata.url());
    run(rig.unset("CLOUDBARE_AZURE_METADATA_DISABLED"), GET)
        .exits(2)
        .says("`az login` again");
    assert!(metadata.requests().is_empty());
}

#[test]
fn without_credentials_the_error_lists_what_was_tried() {
    let azure = Azure::new();
    run(&azure.rig, GET)
        .exits(2)
        .says("found no Azure credentials")
        .says("AZURE_CLIENT_SECRET")
        .says("the az CLI: Please run 'az login'")
        .says("a managed identity");
    assert!(azure.arm.requests().is_empty() && azure.rig.strays().is_empty());
}

#[test]
fn one_token_serves_many_documents() {
    let azure = Azure::new().with_secret();
    azure.rig.apply(&reads(50)).exits(0);
    assert_eq!(azure.arm.requests().len(), 50);
    assert_eq!(azure.entra.requests().len(), 1);
}

/// An action whose operation ends once it is polled with a second token. The first gets `stale`.
fn operation_that_outlives_a_token(stale: Answer) -> Mock {
    Mock::start(
        move |request| match (request.method.as_str(), request.header("authorization")) {
            ("POST", _) => Answer::empty(202).header("location", "{origin}/operation"),
            (_, Some("Bearer PLANTED-token-1")) => stale.clone(),
            _ => Answer::json(200, json!({"status": "Succeeded"})),
        },
    )
}

#[test]
fn a_token_that_expires_during_a_poll_is_replaced() {
    let expired = json!({"error": {"code": "ExpiredAuthenticationToken", "message": "expired"}});
    // Once the cloud says so, and once ahead of time.
    for (stale, life) in [(Answer::json(401, expired), 3600), (Answer::empty(202), 1)] {
        let azure = Azure::with(operation_that_outlives_a_token(stale), entra(life)).with_secret();
        let action = "{group: shop, path: /providers/Microsoft.Compute/virtualMachines/a/restart, api_version: 2024-07-01, state: special-post, polling_interval: 0.1, polling_timeout: 30}";
        azure.rig.write("main.yaml", action);
        run(&azure.rig, &["apply", "-f", "main.yaml"]).exits(0);
        let requests = azure.arm.requests();
        assert_eq!(
            requests.iter().filter(|seen| seen.method == "POST").count(),
            1
        );
        assert_ne!(authorization(&azure.arm), "Bearer PLANTED-token-1");
    }
}

#[test]
fn a_ready_token_and_the_sandbox_start_nothing_else() {
    let mut azure = Azure::new().with_secret();
    let group = "{group: shop, path: '', definition: {location: westeurope}}";
    azure
        .rig
        .run_on(group, &["apply", "--sandbox", "box"])
        .exits(0);
    azure.rig.validate(group).exits(0);
    assert!(azure.arm.requests().is_empty());
    run(azure.rig.env("CLOUDBARE_AZURE_TOKEN", "PLANTED-ready"), GET).exits(0);
    assert_eq!(authorization(&azure.arm), "Bearer PLANTED-ready");
    assert!(azure.entra.requests().is_empty() && calls(&azure.rig, "az").is_empty());
}
