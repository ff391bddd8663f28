use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::{authorization, calls, install, last, run};
use crate::support::{Answer, Mock, Rig};

const READ: &[&str] = &["apply", "-f", "main.yaml"];
const ROBOT: &str = "robot@shop.iam.gserviceaccount.com";

struct Google {
    rig: Rig,
    /// Has no firewall rules.
    api: Mock,
    /// Stands for the token services and the metadata server.
    issuer: Mock,
}

fn impersonated() -> Answer {
    let token = json!({"accessToken": "PLANTED-robot", "expireTime": "2099-01-01T00:00:00Z"});
    Answer::json(200, token)
}

impl Google {
    fn new() -> Self {
        let api = Mock::start(|request| match request.path.as_str() {
            path if path.ends_with(":generateAccessToken") => impersonated(),
            path if path.ends_with("/firewalls") => Answer::json(200, json!({"items": []})),
            _ => Answer::json(404, json!({"error": {"code": 404, "message": "not found"}})),
        });
        let issuer = Mock::start(|request| match request.path.as_str() {
            path if path.ends_with(":generateAccessToken") => impersonated(),
            path if path.ends_with("/project-id") => Answer::text(200, "machines"),
            "/refuse" => Answer::json(
                400,
                json!({"error": "invalid_grant", "error_description": format!("revoked: {}", request.body)}),
            ),
            _ => Answer::json(
                200,
                json!({"access_token": "PLANTED-issued", "token_type": "Bearer", "expires_in": 3600,
                    "issued_token_type": "urn:ietf:params:oauth:token-type:access_token"}),
            ),
        });
        let mut rig = Rig::new();
        rig.env("CLOUDBARE_GCP_ENDPOINT", api.url())
            .env("GCE_METADATA_HOST", issuer.host())
            .env("GOOGLE_CLOUD_PROJECT", "shop");
        rig.write(
            "main.yaml",
            "{kind: gcp.firewall, name: web, state: absent}",
        );
        install(&rig, "gcloud", "exit 1");
        Self { rig, api, issuer }
    }

    fn user(&self, path: &str) -> Value {
        json!({"type": "authorized_user", "client_id": "client1", "client_secret": "PLANTED-secret",
            "refresh_token": "PLANTED-refresh", "token_uri": format!("{}{path}", self.issuer.url())})
    }

    fn use_file(&mut self, file: &Value) {
        self.rig.write("credentials.json", file.to_string());
        self.rig
            .env("GOOGLE_APPLICATION_CREDENTIALS", "credentials.json");
    }

    #[track_caller]
    fn sends(&self, token: &str, project: &str) {
        run(&self.rig, READ).exits(0);
        assert_eq!(authorization(&self.api), format!("Bearer {token}"));
        assert!(
            last(&self.api)
                .path
                .contains(&format!("/projects/{project}/"))
        );
    }
}

#[test]
fn a_key_signs_its_own_token_and_gives_the_project() {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let key = json!({"type": "service_account", "project_id": "keyed", "client_email": ROBOT,
        "private_key_id": "1", "private_key": key.serialize_pem()});
    for (name, value) in [
        ("GOOGLE_APPLICATION_CREDENTIALS", "key.json".to_owned()),
        ("GCP_SERVICE_ACCOUNT_FILE", "key.json".to_owned()),
        ("GOOGLE_CREDENTIALS", key.to_string()),
    ] {
        let mut google = Google::new();
        google.rig.write("key.json", key.to_string());
        let rig = google.rig.unset("GOOGLE_CLOUD_PROJECT").env(name, value);
        let outcome = run(rig, READ).exits(0);
        let token = authorization(&google.api);
        let claims = token.split('.').nth(1).unwrap();
        outcome.never_says(claims).never_says("PRIVATE KEY");
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap();
        let claims: Value = serde_json::from_slice(&claims).unwrap();
        assert_eq!(claims["iss"], ROBOT);
        assert_eq!(
            claims["scope"],
            "https://www.googleapis.com/auth/cloud-platform"
        );
        assert!(last(&google.api).path.contains("/projects/keyed/"));
    }
}

#[test]
fn a_users_login_is_found_and_brings_its_quota_project() {
    let mut google = Google::new();
    let mut user = google.user("/token");
    user["quota_project_id"] = "billed".into();
    let path = ".config/gcloud/application_default_credentials.json";
    google
        .rig
        .write(google.rig.home().join(path), user.to_string());
    let rule = |n| {
        format!(
            "- {{kind: gcp.firewall, name: web{n}, project: shop, network: net{n}, state: absent}}\n"
        )
    };
    google
        .rig
        .write("main.yaml", (0..10).map(rule).collect::<String>());
    google.sends("PLANTED-issued", "shop");
    assert_eq!(google.issuer.requests().len(), 1);
    assert!(last(&google.issuer).body.contains("PLANTED-refresh"));
    assert_eq!(
        last(&google.api).header("x-goog-user-project"),
        Some("billed")
    );

    google.rig.env("GOOGLE_CLOUD_QUOTA_PROJECT", "other");
    google.sends("PLANTED-issued", "shop");
    assert_eq!(
        last(&google.api).header("x-goog-user-project"),
        Some("other")
    );
}

#[test]
fn a_federation_file_exchanges_its_token() {
    let mut google = Google::new();
    google.rig.write("jwt", "PLANTED-jwt");
    google.use_file(&json!({"type": "external_account", "audience": "//iam.googleapis.com/pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/v1/token", google.issuer.url()), "credential_source": {"file": "jwt"}}));
    google.sends("PLANTED-issued", "shop");
    assert_eq!(
        last(&google.issuer).param("subject_token").unwrap(),
        "PLANTED-jwt"
    );
    assert_eq!(last(&google.api).header("x-goog-user-project"), None);
}

#[test]
fn a_service_account_is_impersonated_by_file_or_variable() {
    let mut google = Google::new();
    let url = format!(
        "{}/v1/projects/-/serviceAccounts/{ROBOT}:generateAccessToken",
        google.issuer.url()
    );
    google.use_file(&json!({"type": "impersonated_service_account",
        "service_account_impersonation_url": url, "source_credentials": google.user("/token")}));
    google.sends("PLANTED-robot", "shop");
    assert_eq!(authorization(&google.issuer), "Bearer PLANTED-issued");

    let mut google = Google::new();
    google.rig.env("GOOGLE_OAUTH_ACCESS_TOKEN", "PLANTED-ready");
    google.rig.env("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", ROBOT);
    google.sends("PLANTED-robot", "shop");
    let exchange = &google.api.requests()[0];
    assert!(exchange.path.contains("/serviceAccounts/robot%40shop."));
    assert_eq!(
        exchange.header("authorization"),
        Some("Bearer PLANTED-ready")
    );
}

#[test]
fn gcloud_gives_the_token_and_the_project() {
    let mut google = Google::new();
    let script = "case $1 in auth) echo PLANTED-gcloud;; config) echo configured;; esac";
    install(&google.rig, "gcloud", script);
    google.rig.unset("GOOGLE_CLOUD_PROJECT");
    google.sends("PLANTED-gcloud", "configured");
    assert_eq!(calls(&google.rig, "gcloud").len(), 2);

    google.rig.write("token", "PLANTED-file\n");
    google.rig.env("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "token");
    google.rig.env("CLOUDSDK_CORE_PROJECT", "named");
    google.sends("PLANTED-file", "named");
    assert_eq!(calls(&google.rig, "gcloud").len(), 2);
}

#[test]
fn the_metadata_server_gives_the_token_and_the_project() {
    let mut google = Google::new();
    google
        .rig
        .unset("NO_GCE_CHECK")
        .unset("GOOGLE_CLOUD_PROJECT");
    google.sends("PLANTED-issued", "machines");
    assert_eq!(
        last(&google.issuer).header("metadata-flavor"),
        Some("Google")
    );
}

#[test]
fn a_file_that_fails_is_not_passed_over() {
    let mut google = Google::new();
    google.rig.unset("NO_GCE_CHECK");
    for (file, message) in [
        (google.user("/refuse"), "invalid_grant"),
        (json!({"type": "api_key"}), "`api_key`"),
        (
            json!({"type": "authorized_user", "client_secret": "PLANTED-secret"}),
            "missing field",
        ),
    ] {
        google.use_file(&file);
        run(&google.rig, READ).exits(2).says(message);
    }
    let rig = google
        .rig
        .env("GOOGLE_APPLICATION_CREDENTIALS", "PLANTED-key-in-base64");
    run(rig, READ)
        .exits(2)
        .says("cannot read the credentials in GOOGLE_APPLICATION_CREDENTIALS");
    assert!(google.api.requests().is_empty() && calls(rig, "gcloud").is_empty());
}

#[test]
fn without_credentials_the_error_lists_what_was_tried() {
    let mut google = Google::new();
    for _ in ["with a project", "without one"] {
        run(&google.rig, READ)
            .exits(2)
            .says("found no Google Cloud credentials")
            .says("switched off by NO_GCE_CHECK")
            .says("gcloud auth application-default login");
        google.rig.unset("GOOGLE_CLOUD_PROJECT");
    }
    assert!(google.issuer.requests().is_empty() && google.api.requests().is_empty());
}
