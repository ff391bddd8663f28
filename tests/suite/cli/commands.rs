use serde_json::json;

use crate::examples::definitions;
use crate::support::{Rig, SUBSCRIPTION};

const GROUP: &str = "group: shop\npath: ''\ndefinition: {location: westeurope}";

#[test]
fn the_quickstart_converges_and_an_edit_shows_as_one_line() {
    let rig = Rig::new();
    for entry in std::fs::read_dir(definitions().join("quickstart"))
        .unwrap()
        .map(Result::unwrap)
    {
        rig.write(
            format!("quickstart/{}", entry.file_name().display()),
            std::fs::read(entry.path()).unwrap(),
        );
    }
    let run = |command: &[&str]| {
        rig.run(&[command, &["-f", "quickstart", "--sandbox", "cloud"]].concat())
            .says("This is the sandbox")
    };
    run(&["apply"])
        .exits(0)
        .says("6 created, 1 posted")
        .says("Using Azure subscription")
        .says("Using Google")
        .says("Using AWS");
    assert_eq!(
        run(&["apply", "-o", "json"]).exits(0).json()["changed"],
        false
    );

    let file = rig.path("quickstart/1-service-bus.yaml");
    std::fs::write(
        &file,
        std::fs::read_to_string(&file)
            .unwrap()
            .replace("1024", "2048"),
    )
    .unwrap();
    let check = run(&["check"]).exits(1);
    let changed: Vec<_> = check
        .stdout
        .lines()
        .filter(|line| line.starts_with(['+', '-']))
        .collect();
    assert_eq!(
        changed,
        [
            "--- live",
            "+++ desired",
            "-  maxSizeInMegabytes: 1024",
            "+  maxSizeInMegabytes: 2048"
        ]
    );
    assert_eq!(run(&["apply", "--check"]).exits(1).stdout, check.stdout);
    run(&["apply"]).exits(0).says("1 updated");
    run(&["check"]).exits(0);

    let action = format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/quickstart/providers/Microsoft.ServiceBus/namespaces/quickstart-bus\
         /authorizationRules/RootManageSharedAccessKey/listKeys"
    );
    let key = rig
        .run(&[
            "post",
            &action,
            "--query",
            "primaryKey",
            "--sandbox",
            "cloud",
        ])
        .exits(0)
        .stdout;
    let whole = rig
        .run(&["post", &action, "-o", "json", "--sandbox", "cloud"])
        .exits(0)
        .json();
    assert_eq!(key, format!("{}\n", whole["primaryKey"].as_str().unwrap()));
    run(&["apply"]).never_says(key.trim());
    run(&["apply", "--show-secrets"]).says(key.trim());
    assert_eq!(
        run(&["apply", "--query", "resources[3].response.primaryKey"]).stdout,
        key
    );

    let file = rig.path("quickstart/2-firewalls.yaml");
    std::fs::write(
        &file,
        std::fs::read_to_string(&file)
            .unwrap()
            .replace("10.0.0.0/24", "10.0.0.0/23"),
    )
    .unwrap();
    let (_, shown) = include_str!("../../../README.md")
        .split_once("```diff\n")
        .unwrap();
    let (_, diff) = shown
        .split("```")
        .next()
        .unwrap()
        .split_once(" (web)")
        .unwrap();
    run(&["check"]).exits(1).says(diff);

    run(&["delete", "--check"]).exits(1).says("6 to delete");
    run(&["delete", "--yes"]).exits(0).says("6 deleted");
    assert!(
        rig.strays().is_empty(),
        "--sandbox must ignore the user's endpoints and proxy"
    );
}

#[test]
fn the_report_has_its_documented_fields() {
    let rig = Rig::with_sandbox();
    let mut report = rig
        .check_json(&format!("{GROUP}\nregister: shop"))
        .exits(1)
        .json();
    assert_eq!(report["resources"][0]["response"].take()["name"], "shop");
    let resource = json!({
        "kind": "azure.resource", "address": format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/shop"), "name": "shop", "register": "shop",
        "action": "create", "changed": true, "failed": false, "diff": "--- live\n+++ desired\n@@ -0,0 +1 @@\n+location: westeurope\n",
        "response": null, "warnings": [], "notes": [], "async_url": null, "traffic": null, "error": null,
        "location": "main.yaml:1:1", "changes": [{"path": "location", "before": null, "after": "westeurope"}],
    });
    assert_eq!(report["summary"].take()["create"], 1);
    assert_eq!(
        report,
        json!({"format": 1, "changed": true, "failed": false, "summary": null, "resources": [resource], "errors": []})
    );
    rig.run_on(GROUP, &["check", "-o", "yaml"])
        .exits(1)
        .says("changed: true\nfailed: false\n");
}

#[test]
fn the_report_is_printed_for_a_mistake_too() {
    let report = Rig::new()
        .apply_json("group: shop\npath: ''\ndefintion: {}")
        .exits(2)
        .json();
    assert_eq!(report["failed"], true);
    assert_eq!(report["errors"][0]["location"], "main.yaml:3:1");
}

#[test]
fn mistakes_give_file_line_and_hint_and_send_nothing() {
    let rig = Rig::with_sandbox();
    let group = "kind: aws.security_group\nname: web\ndescription: d\n";
    for (yaml, place, hint) in [
        (
            "group: shop\npath: ''\ndefintion: {}".to_owned(),
            "main.yaml:3:1",
            "did you mean `definition`",
        ),
        (
            format!("{GROUP}\nregistr: x"),
            "main.yaml:4:1",
            "did you mean `register`",
        ),
        (
            "group: shop\npath: ''".to_owned(),
            "main.yaml:1:1",
            "definition",
        ),
        (
            format!("{GROUP}\nstate: absnet"),
            "main.yaml:4:8",
            "did you mean `absent`",
        ),
        (
            "kind: aws.securitygroup\nname: web".to_owned(),
            "main.yaml:1:1",
            "did you mean `aws.security_group`",
        ),
        (
            format!("{group}rules:\n- {{ports: 22, cidr_ip: 10.0.0.0/33}}"),
            "main.yaml:5:",
            "from 0 to 32",
        ),
        (format!("{group}rules:\n"), "main.yaml:4:", "write `[]`"),
        (
            format!("{group}force_async: true"),
            "main.yaml:4:1",
            "remove `force_async`",
        ),
        (
            format!("{GROUP}\ndepends_on: nobody"),
            "main.yaml:4:13",
            "`register`",
        ),
    ] {
        for command in ["apply", "validate"] {
            rig.run_on(
                &format!("{yaml}\n---\n{}", GROUP.replace("shop", "fine")),
                &[command],
            )
            .exits(2)
            .says(place)
            .says(hint);
        }
    }
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn all_mistakes_are_reported_at_once() {
    let yaml =
        format!("{GROUP}\nwehn: x\nlopo: []\n---\nkind: gcp.firewall\nname: a\nallowed: tcp:22");
    Rig::new()
        .validate(&yaml)
        .exits(2)
        .says("`wehn`")
        .says("`lopo`")
        .says("main.yaml:7:");
}

#[test]
fn validate_needs_no_credentials_and_no_network() {
    let rig = Rig::new();
    rig.run(&[
        "validate",
        "-f",
        definitions().join("quickstart").to_str().unwrap(),
    ])
    .exits(0)
    .says("Valid: 7 resources");
    assert!(rig.strays().is_empty());
}

#[test]
fn delete_without_a_terminal_needs_yes() {
    let rig = Rig::with_sandbox();
    rig.apply(GROUP).exits(0);
    rig.sandbox().take_requests();
    rig.run_on(GROUP, &["delete"]).exits(2).says("--yes");
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn export_writes_a_file_each_and_keeps_an_edited_one() {
    let rig = Rig::with_sandbox();
    rig.apply(
        "kind: aws.security_group\nname: ../a b\ndescription: '{{ \"{{ x }}\" }}'\nrules: []",
    )
    .exits(0);
    let export = || rig.run(&["export", "vpc-0abc", "--out", "out"]);
    assert_eq!(
        export()
            .exits(0)
            .stdout
            .lines()
            .collect::<std::collections::BTreeSet<_>>(),
        ["out/_a_b.yaml", "out/default.yaml"].into()
    );
    rig.run(&["check", "-f", "out", "--unmanaged"]).exits(0);
    rig.write(
        "all.json",
        rig.run(&["export", "vpc-0abc", "-o", "json"])
            .exits(0)
            .stdout,
    );
    rig.run(&["check", "-f", "all.json"])
        .exits(0)
        .says("2 unchanged");
    export().exits(0);
    rig.write("out/default.yaml", "edited");
    export().exits(2).says("exists with other content");
}

#[test]
fn every_command_has_an_example_and_every_shell_a_completion() {
    let rig = Rig::new();
    for command in
        "apply check delete get post export describe validate render explain sandbox schema completions"
            .split(' ')
    {
        rig.run(&[command, "--help"])
            .exits(0)
            .says("Example:")
            .says(&format!("cloudbare {command}"));
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        rig.run(&["completions", shell])
            .exits(0)
            .says("force-update");
    }
    rig.run(&["apply"]).exits(2);
    rig.run(&["get", "nonsense"])
        .exits(2)
        .says("is not an address");
}
