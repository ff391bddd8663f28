//! A marker in every kind of secret, sought in all that every command prints.

use serde_json::{Value, json};

use crate::support::{Answer, Mock, Rig, SUBSCRIPTION};

const FILE: &str = r#"
- {group: shop, path: "", definition: {location: westeurope}}
- group: shop
  path: /providers/Microsoft.ServiceBus/namespaces/shop-bus
  definition: {location: westeurope, sku: {name: Standard}}
- group: shop
  path: /providers/Microsoft.ServiceBus/namespaces/shop-bus/authorizationRules/RootManageSharedAccessKey/listKeys
  state: special-post
  register: keys
- group: shop
  path: /providers/Example.Things/things/one
  api_version: 2020-01-01
  secret: [properties.seed]
  definition:
    location: westeurope
    tags: {key: plain-tag}
    properties:
      edition: "{{ edition }}"
      clientSecret: "MARKER-field-{{ edition }}"
      seed: MARKER-path
      filtered: "x{{ word | secret | upper }}"
      fromEnvironment: "{{ env.DB_PASSWORD }}"
      carried: "{{ keys.response.primaryKey }}"
      encoded: "{{ keys.response.secondaryKey | b64encode }}"
      script: "connect --to {{ keys.response.primaryConnectionString }}"
      link: "https://files.example/a?sv=1&sig=MARKER-signed"
      publicKey: ssh-ed25519 plain-public-key
      keyVaultId: /subscriptions/s/resourceGroups/g/providers/Microsoft.KeyVault/vaults/plain-vault
- kind: aws.resource
  type: AWS::SecretsManager::Secret
  match: {Name: db}
  definition: {Name: db, Description: "{{ edition }}", SecretString: MARKER-aws}
- kind: aws.resource
  state: special-post
  service: secretsmanager
  action: GetSecretValue
  when: edition > 1
  definition: {SecretId: db}
- kind: gcp.firewall
  name: web
  allowed: tcp:443
  source_ranges: [10.0.0.0/8]
  description: "{{ edition }} {{ env.DB_PASSWORD }}"
"#;

const VIEWS: [&[&str]; 4] = [&[], &["-v", "-o", "yaml"], &["-vv"], &["-vv", "-o", "json"]];

fn rig() -> Rig {
    let mut rig = Rig::with_conditions(json!({"operation_ms": 0}));
    for name in [
        "CLOUDBARE_AZURE_TOKEN",
        "CLOUDSDK_AUTH_ACCESS_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "DB_PASSWORD",
    ] {
        rig.env(name, format!("MARKER-{name}"));
    }
    rig.write("main.yaml", FILE);
    rig
}

#[test]
fn no_plan_undo_file_or_markdown_holds_a_secret() {
    let mut rig = rig();
    let (mut stored, mut keys) = (String::new(), Vec::new());
    let absent = [
        "  secret: [properties.seed]",
        "  match: {Name: db}",
        "  name: web",
    ]
    .into_iter()
    .fold(FILE.replace("edition > 1", "false"), |file, line| {
        file.replace(line, &format!("{line}\n  state: absent"))
    });
    for (edition, file) in [(1, FILE), (2, FILE), (2, &absent)] {
        rig.env("DB_PASSWORD", format!("MARKER-environment-{edition}"));
        let (edition, undo) = (
            format!("edition={edition}"),
            format!("undo-{}.yaml", stored.len()),
        );
        let run = |arguments: &[&str]| {
            let variables = ["--var", "word=marker-filter", "--var", &edition];
            rig.run_on(file, &[arguments, &variables].concat())
        };
        stored += &run(&["check", "-o", "markdown"]).exits(1).stdout;
        run(&["check", "--out", "plan.json", "--show-secrets"]).exits(1);
        run(&[
            "apply",
            "--plan",
            "plan.json",
            "--undo",
            &undo,
            "--show-secrets",
        ])
        .exits(0);
        for name in ["plan.json", &undo] {
            stored += &std::fs::read_to_string(rig.path(name)).unwrap();
        }
        let thing = "/resourceGroups/shop/providers/Example.Things/things/one";
        let thing = rig.sandbox().azure("GET", thing, Value::Null).json();
        let sent = ["carried", "encoded"].map(|field| thing["properties"][field].as_str());
        keys.extend(sent.into_iter().flatten().map(str::to_owned));
    }
    assert_eq!(keys.len(), 4);
    assert!(stored.contains("plain-public-key") && stored.contains("Takes back: delete"));
    let leak = (stored.lines()).find(|line| {
        line.to_lowercase().contains("marker") || keys.iter().any(|key| line.contains(key))
    });
    assert_eq!(leak, None, "{stored}");
}

#[test]
fn no_command_prints_a_secret_unless_asked_to() {
    for view in VIEWS {
        let rig = rig();
        let mut printed = String::new();
        let mut run = |arguments: &[&str], exit| {
            let outcome = rig.run(&[arguments, view].concat()).exits(exit);
            printed += &outcome.to_string();
        };
        let on_file = |command: &[&'static str], edition| {
            [
                command,
                &[
                    "-f",
                    "main.yaml",
                    "--var",
                    "word=marker-filter",
                    "--var",
                    edition,
                ],
            ]
            .concat()
        };
        run(&on_file(&["validate"], "edition=1"), 0);
        run(&on_file(&["render"], "edition=1"), 0);
        run(&on_file(&["check"], "edition=1"), 1);
        run(&on_file(&["apply"], "edition=1"), 0);
        run(&on_file(&["check"], "edition=2"), 1);
        run(&on_file(&["apply"], "edition=2"), 0);

        let thing = rig
            .sandbox()
            .azure(
                "GET",
                "/resourceGroups/shop/providers/Example.Things/things/one",
                Value::Null,
            )
            .json();
        let sent = |field: &str| thing["properties"][field].as_str().unwrap().to_owned();
        let echo = format!(
            "refused MARKER-field-3 MARKER-path MARKER-DB_PASSWORD MARKER-aws {} {}",
            sent("carried"),
            sent("encoded")
        );
        rig.sandbox().set_conditions(
            json!({"fail": [{"write": true, "status": 400, "message": echo, "times": 99}]}),
        );
        run(&on_file(&["apply"], "edition=3"), 2);
        let echo = "bad token MARKER-CLOUDBARE_AZURE_TOKEN";
        rig.sandbox().set_conditions(
            json!({"fail": [{"cloud": "azure", "status": 403, "message": echo, "times": 99}]}),
        );
        run(
            &[
                "get",
                &format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/shop"),
            ],
            2,
        );
        rig.sandbox().set_conditions(json!({"operation_ms": 0}));
        run(&on_file(&["delete", "--yes"], "edition=2"), 0);

        for secret in [
            "MARKER".into(),
            "marker".into(),
            sent("carried"),
            sent("encoded"),
        ] {
            let leaks: Vec<_> = printed
                .lines()
                .filter(|line| line.contains(&secret))
                .collect();
            assert!(leaks.is_empty(), "{view:?}: {leaks:#?}");
        }
        for plain in [
            "plain-tag",
            "plain-public-key",
            "plain-vault",
            "(secret, changed)",
        ] {
            assert!(printed.contains(plain), "{view:?}: {plain}");
        }
    }
}

#[test]
fn show_secrets_and_query_reveal_secrets_but_never_credentials() {
    let rig = rig();
    let apply = |flags: &[&str]| {
        rig.run(
            &[
                &[
                    "apply",
                    "-f",
                    "main.yaml",
                    "--var",
                    "word=w",
                    "--var",
                    "edition=1",
                ],
                flags,
            ]
            .concat(),
        )
        .exits(0)
    };
    apply(&["--show-secrets", "-vv"])
        .says("MARKER-field-1")
        .never_says("MARKER-CLOUD")
        .never_says("MARKER-AWS");
    assert_eq!(
        apply(&["--query", "resources[3].response.properties.seed"]).stdout,
        "MARKER-path\n"
    );
}

#[test]
fn get_and_export_keep_secrets_and_signed_urls_out() {
    let properties =
        json!({"adminPassword": "MARKER-1", "link": "https://h/p?sig=MARKER-22", "plain": "shown"});
    let mock = Mock::start(move |request| match request.method.as_str() {
        "GET" => Answer::json(
            200,
            json!({"id": request.path, "location": "x", "properties": properties}),
        ),
        _ => Answer::empty(202).header(
            "location",
            "{origin}/operation?api-version=1&s=MARKER-signature&c=MARKER-certificate",
        ),
    });
    let rig = Rig::with_endpoint(mock.url());
    let yaml = "group: g\npath: /providers/A.B/c/d\napi_version: 2020-01-01\nstate: absent\nforce_async: true";
    for view in VIEWS {
        for command in ["get", "export"] {
            let arguments = [
                command,
                "/subscriptions/s/resourceGroups/g/providers/A.B/c/d",
                "--api-version",
                "1",
            ];
            rig.run(&[&arguments, view].concat())
                .exits(0)
                .says("shown")
                .never_says("MARKER");
        }
        rig.run_on(yaml, &[&["apply"], view].concat())
            .exits(0)
            .says("/operation?")
            .never_says("MARKER");
    }
}
