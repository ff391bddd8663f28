use serde_json::json;

use super::{authorization, install, last, run};
use crate::support::{Answer, Mock, Rig};

pub(super) const GET: &[&str] = &["get", "sg-1"];
pub(super) const GROUPS: &str = "<DescribeSecurityGroupsResponse><securityGroupInfo><item>\
    <ownerId>123456789012</ownerId><groupId>sg-1</groupId><groupName>web</groupName>\
    <groupDescription>web</groupDescription><vpcId>vpc-1</vpcId><ipPermissions/><ipPermissionsEgress/>\
    </item></securityGroupInfo></DescribeSecurityGroupsResponse>";
const ROLE: &str = "arn:aws:iam::123456789012:role/deploy";
const SOURCE: &str = "[base]\naws_access_key_id = BASEKEY\naws_secret_access_key = PLANTED-base\n";
/// Single sign-on names its cache after the SHA-1 of the start URL, here `https://sso.invalid/start`.
const SSO_CACHE: &str = ".aws/sso/cache/24259bbb4f9566835fa614515705228e45bf6f67.json";

struct Aws {
    rig: Rig,
    ec2: Mock,
    /// Stands for STS, single sign-on, a container's agent and instance metadata.
    issuer: Mock,
}

fn issuer() -> Mock {
    Mock::start(
        |request| match (request.param("Action"), request.path.as_str()) {
            (Some(action), _) => Answer::text(
                200,
                format!(
                    "<{action}Response><{action}Result><Credentials><AccessKeyId>ISSUEDKEY</AccessKeyId>\
                 <SecretAccessKey>PLANTED-issued</SecretAccessKey><SessionToken>PLANTED-session</SessionToken>\
                 <Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></{action}Result></{action}Response>"
                ),
            ),
            (_, "/federation/credentials") => Answer::json(
                200,
                json!({"roleCredentials": {"accessKeyId": "ISSUEDKEY", "secretAccessKey": "PLANTED-issued",
                "sessionToken": "PLANTED-session", "expiration": 4_000_000_000_000_u64}}),
            ),
            (_, "/latest/api/token") => Answer::text(200, "PLANTED-imds")
                .header("x-aws-ec2-metadata-token-ttl-seconds", "21600"),
            (_, "/latest/meta-data/iam/security-credentials/") => Answer::text(200, "deploy"),
            _ => Answer::json(
                200,
                json!({"Code": "Success", "AccessKeyId": "ISSUEDKEY", "SecretAccessKey": "PLANTED-issued",
                "Token": "PLANTED-session", "Expiration": "2099-01-01T00:00:00Z"}),
            ),
        },
    )
}

impl Aws {
    fn new() -> Self {
        let (ec2, issuer) = (Mock::scripted([Answer::text(200, GROUPS)]), issuer());
        let mut rig = Rig::new();
        rig.env("AWS_ENDPOINT_URL", issuer.url())
            .env("AWS_ENDPOINT_URL_EC2", ec2.url())
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", issuer.url())
            .env("AWS_REGION", "eu-west-1");
        Self { rig, ec2, issuer }
    }

    fn with_config(config: &str) -> Self {
        let aws = Self::new();
        aws.rig.write(aws.rig.home().join(".aws/config"), config);
        aws.rig
            .write(aws.rig.home().join(".aws/credentials"), SOURCE);
        aws
    }

    #[track_caller]
    fn signed_with(&self, key: &str, session: Option<&str>) {
        let signature = authorization(&self.ec2);
        assert!(
            signature.contains(&format!("Credential={key}/")),
            "{signature}"
        );
        assert_eq!(last(&self.ec2).header("x-amz-security-token"), session);
    }

    #[track_caller]
    fn gets_issued_keys(&self) {
        run(&self.rig, GET).exits(0);
        self.signed_with("ISSUEDKEY", Some("PLANTED-session"));
    }
}

#[test]
fn keys_in_variables_come_first_unless_a_profile_is_named() {
    let mut aws = Aws::with_config("");
    let rig = aws.rig.env("AWS_PROFILE", "base");
    run(rig.env("AWS_ACCESS_KEY_ID", "OWNKEY"), GET)
        .exits(2)
        .says("only one of");
    rig.env("AWS_SECRET_ACCESS_KEY", "PLANTED-own");
    run(rig.env("AWS_SESSION_TOKEN", "PLANTED-session"), GET).exits(0);
    aws.signed_with("OWNKEY", Some("PLANTED-session"));
    run(&aws.rig, &["get", "sg-1", "--profile", "base"]).exits(0);
    aws.signed_with("BASEKEY", None);
    assert!(aws.issuer.requests().is_empty());
}

#[test]
fn a_profile_gives_the_region_and_the_endpoint() {
    let mut aws = Aws::new();
    let config = format!(
        "[profile base]\nregion = ap-south-1\nendpoint_url = {}\nservices = local\n\
         [services local]\nec2 =\n  endpoint_url = {}\n",
        aws.issuer.url(),
        aws.ec2.url()
    );
    aws.rig.write("config", config);
    aws.rig.write("keys", SOURCE);
    let rig = aws.rig.env("AWS_CONFIG_FILE", "config");
    rig.env("AWS_SHARED_CREDENTIALS_FILE", "keys");
    rig.unset("AWS_REGION")
        .unset("AWS_ENDPOINT_URL")
        .unset("AWS_ENDPOINT_URL_EC2");
    run(rig.env("AWS_PROFILE", "base"), GET).exits(0);
    assert!(authorization(&aws.ec2).contains("/ap-south-1/ec2/"));
}

#[test]
fn a_role_is_assumed_once_for_many_documents_and_regions() {
    let mut aws = Aws::with_config(&format!(
        "[profile deploy]\nrole_arn = {ROLE}\nsource_profile = base\nexternal_id = shop\n"
    ));
    let read = |region| {
        format!("- {{kind: aws.security_group, group_id: sg-1, region: {region}, state: check}}\n")
    };
    aws.rig.write(
        "main.yaml",
        ["eu-west-1", "us-east-2", "ap-south-1"].map(read).concat(),
    );
    run(
        aws.rig.env("AWS_PROFILE", "deploy"),
        &["apply", "-f", "main.yaml"],
    )
    .exits(0);
    aws.signed_with("ISSUEDKEY", Some("PLANTED-session"));
    assert_eq!(aws.issuer.requests().len(), 1);
    assert_eq!(last(&aws.issuer).param("RoleArn").unwrap(), ROLE);
    assert_eq!(last(&aws.issuer).param("ExternalId").unwrap(), "shop");
    assert!(authorization(&aws.issuer).contains("Credential=BASEKEY/"));
}

#[test]
fn a_web_identity_is_exchanged() {
    let mut aws = Aws::new();
    aws.rig.write("jwt", "PLANTED-jwt");
    aws.rig
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", "jwt")
        .env("AWS_ROLE_ARN", ROLE);
    aws.gets_issued_keys();
    assert_eq!(
        last(&aws.issuer).param("WebIdentityToken").unwrap(),
        "PLANTED-jwt"
    );
}

#[test]
fn single_sign_on_uses_the_cached_login() {
    let aws = Aws::with_config(
        "[default]\nsso_start_url = https://sso.invalid/start\nsso_region = eu-west-1\n\
         sso_account_id = 123456789012\nsso_role_name = deploy\n",
    );
    run(&aws.rig, GET).exits(2).says("aws sso login");
    let login = json!({"accessToken": "PLANTED-sso", "expiresAt": "2099-01-01T00:00:00Z"});
    aws.rig
        .write(aws.rig.home().join(SSO_CACHE), login.to_string());
    aws.gets_issued_keys();
    assert_eq!(
        last(&aws.issuer).header("x-amz-sso_bearer_token"),
        Some("PLANTED-sso")
    );
}

#[test]
fn a_credential_process_is_run() {
    let aws = Aws::with_config("[default]\ncredential_process = vault\n");
    let keys = json!({"Version": 1, "AccessKeyId": "ISSUEDKEY", "SecretAccessKey": "PLANTED-issued",
        "SessionToken": "PLANTED-session"});
    install(&aws.rig, "vault", &format!("echo '{keys}'"));
    aws.gets_issued_keys();
    install(&aws.rig, "vault", "echo 'the vault is sealed' >&2; exit 1");
    run(&aws.rig, GET).exits(2).says("the vault is sealed");
    install(
        &aws.rig,
        "vault",
        r#"echo '{"Version": 1, "SecretAccessKey": "PLANTED-half"'"#,
    );
    run(&aws.rig, GET).exits(2);
}

#[test]
fn a_containers_role_and_an_instances_role_work() {
    let mut aws = Aws::new();
    let url = format!("{}/task", aws.issuer.url());
    aws.rig.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", url);
    aws.gets_issued_keys();
    assert_eq!(last(&aws.issuer).path, "/task");

    let mut aws = Aws::new();
    aws.rig.unset("AWS_EC2_METADATA_DISABLED");
    aws.gets_issued_keys();
    assert!(
        last(&aws.issuer)
            .path
            .ends_with("/security-credentials/deploy")
    );
}

#[test]
fn a_profile_that_fails_is_not_passed_over() {
    let mut aws = Aws::with_config(&format!(
        "[profile deploy]\nrole_arn = {ROLE}\nsource_profile = base\n\
         [profile admin]\nrole_arn = {ROLE}\nsource_profile = base\nmfa_serial = phone\n"
    ));
    let denied = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not allowed to assume it</Message></Error></ErrorResponse>";
    let sts = Mock::scripted([Answer::text(403, denied)]);
    let rig = aws.rig.env("AWS_ENDPOINT_URL_STS", sts.url());
    rig.unset("AWS_EC2_METADATA_DISABLED");
    for (profile, message) in [
        ("deploy", "not allowed to assume it"),
        ("depoly", "did you mean `deploy`"),
        ("admin", "export-credentials"),
    ] {
        run(rig.env("AWS_PROFILE", profile), GET)
            .exits(2)
            .says(message);
    }
    assert!(aws.issuer.requests().is_empty() && aws.ec2.requests().is_empty());
}

#[test]
fn without_credentials_the_error_lists_what_was_tried() {
    let mut aws = Aws::new();
    run(&aws.rig, GET)
        .exits(2)
        .says("found no AWS credentials")
        .says("the profile `default`")
        .says("switched off by AWS_EC2_METADATA_DISABLED")
        .says("aws configure");
    // A missing region is never looked up in instance metadata.
    let rig = aws.rig.unset("AWS_EC2_METADATA_DISABLED");
    run(rig.unset("AWS_REGION"), GET).exits(2).says("region");
    assert!(aws.issuer.requests().is_empty() && aws.ec2.requests().is_empty());
}
