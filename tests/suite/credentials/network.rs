//! Proxies, private certificate authorities, and metadata servers that never answer.

use std::net::TcpListener as SilentListener;
use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use super::{authorization, aws, azure, install, last, run};
use crate::support::{Answer, Mock, Rig};

/// Names that resolve nowhere, so that only the proxy can reach them.
const HOSTS: [&str; 4] = [
    "login.invalid",
    "arm.invalid",
    "sts.invalid",
    "oauth.invalid",
];

/// A proxy that ends every tunnel itself, under a certificate of its own, and hands the requests to one mock.
struct Proxy {
    url: String,
    certificate: String,
    tunnels: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Proxy {
    fn to(mock: &Mock) -> Self {
        let made = rcgen::generate_simple_self_signed(HOSTS.map(String::from)).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let tunnels = Arc::new(Mutex::new(Vec::new()));
        let (record, behind) = (tunnels.clone(), mock.host().to_owned());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(tunnel(
                    client,
                    acceptor.clone(),
                    behind.clone(),
                    record.clone(),
                ));
            }
        });
        Self {
            url,
            certificate: made.cert.pem(),
            tunnels,
            _runtime: runtime,
        }
    }

    fn rig(&self) -> Rig {
        let mut rig = Rig::new();
        let certificate = rig.write("ca.pem", &self.certificate);
        rig.env("HTTPS_PROXY", &self.url)
            .env("SSL_CERT_FILE", certificate.display());
        rig
    }

    fn reached(&self, host: &str) -> bool {
        let tunnels = self.tunnels.lock().unwrap();
        tunnels
            .iter()
            .any(|line| line.starts_with(&format!("CONNECT {host}:443 ")))
    }
}

async fn tunnel(
    client: TcpStream,
    acceptor: TlsAcceptor,
    behind: String,
    record: Arc<Mutex<Vec<String>>>,
) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head).await? > 2 {}
    record.lock().unwrap().push(head);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let mut client = acceptor.accept(client).await?;
    copy_bidirectional(&mut client, &mut TcpStream::connect(behind).await?).await?;
    Ok(())
}

fn token_and_resource() -> Mock {
    Mock::start(|request| match request.method.as_str() {
        "POST" => Answer::json(
            200,
            json!({"access_token": "PLANTED-issued", "token_type": "Bearer", "expires_in": 3600}),
        ),
        _ => Answer::json(200, json!({})),
    })
}

#[test]
fn azure_goes_through_a_proxy_whose_certificate_is_trusted_and_no_other() {
    let mock = token_and_resource();
    let proxy = Proxy::to(&mock);
    let mut rig = proxy.rig();
    rig.env("AZURE_AUTHORITY_HOST", "https://login.invalid")
        .env("CLOUDBARE_AZURE_ENDPOINT", "https://arm.invalid")
        .env("AZURE_TENANT_ID", "tenant1")
        .env("AZURE_CLIENT_ID", "client1")
        .env("AZURE_CLIENT_SECRET", "PLANTED-secret");
    run(&rig, azure::GET).exits(0);
    assert!(proxy.reached("login.invalid") && proxy.reached("arm.invalid"));
    assert_eq!(authorization(&mock), "Bearer PLANTED-issued");

    let other = rcgen::generate_simple_self_signed(["other.invalid".to_owned()]).unwrap();
    rig.write("ca.pem", other.cert.pem());
    run(&rig, azure::GET).exits(2).says("certificate");
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn aws_assumes_a_role_through_a_proxy() {
    let mock = Mock::scripted([
        Answer::text(
            200,
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
            <AccessKeyId>ISSUEDKEY</AccessKeyId><SecretAccessKey>PLANTED-issued</SecretAccessKey>\
            <SessionToken>PLANTED-session</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>\
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
        ),
        Answer::text(200, aws::GROUPS),
    ]);
    let proxy = Proxy::to(&mock);
    let mut rig = proxy.rig();
    rig.write("jwt", "PLANTED-jwt");
    rig.env("AWS_ENDPOINT_URL", mock.url())
        .env("AWS_ENDPOINT_URL_STS", "https://sts.invalid")
        .env("AWS_REGION", "eu-west-1")
        .env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/deploy")
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", "jwt");
    run(&rig, aws::GET).exits(0);
    assert!(proxy.reached("sts.invalid"));
    assert!(authorization(&mock).contains("Credential=ISSUEDKEY/"));
}

#[test]
fn google_refreshes_a_login_through_a_proxy() {
    let mock = token_and_resource();
    let proxy = Proxy::to(&mock);
    let user = json!({"type": "authorized_user", "client_id": "client1", "client_secret": "PLANTED-secret",
        "refresh_token": "PLANTED-refresh", "token_uri": "https://oauth.invalid/token"});
    let mut rig = proxy.rig();
    rig.env("CLOUDBARE_GCP_ENDPOINT", mock.url())
        .env("GOOGLE_CREDENTIALS", user);
    let network = "https://compute.googleapis.com/compute/v1/projects/shop/global/networks/default";
    run(&rig, &["get", network]).exits(0);
    assert!(proxy.reached("oauth.invalid"));
    assert_eq!(
        last(&mock).header("authorization"),
        Some("Bearer PLANTED-issued")
    );
}

#[test]
fn a_metadata_server_that_never_answers_is_given_up_on() {
    let silent = SilentListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap();
    let mut rig = Rig::new();
    install(&rig, "az", "exit 1");
    install(&rig, "gcloud", "exit 1");
    rig.env(
        "AZURE_POD_IDENTITY_AUTHORITY_HOST",
        format!("http://{host}"),
    )
    .env(
        "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        format!("http://{host}"),
    )
    .env("GCE_METADATA_HOST", host)
    .env("AZURE_SUBSCRIPTION_ID", "sub1")
    .env("AWS_REGION", "eu-west-1")
    .env("GOOGLE_CLOUD_PROJECT", "shop")
    .unset("CLOUDBARE_AZURE_METADATA_DISABLED")
    .unset("AWS_EC2_METADATA_DISABLED")
    .unset("NO_GCE_CHECK");
    let reads = "
- {group: shop, path: '', api_version: 2021-04-01, state: check}
- {kind: aws.security_group, group_id: sg-1, state: check}
- {kind: gcp.firewall, name: web, state: absent}";
    rig.check(reads)
        .exits(2)
        .says("a managed identity: no answer")
        .says("instance metadata: ")
        .says("the metadata server: no answer");
}
