//! Files as people really save and type them.

use serde_json::{Value, json};

use crate::support::Rig;

const CLEAN: &str = "kind: aws.security_group\nname: web\ndescription: Web\npurge_tags: true\ntags:\n  café: 1.10\n\
                     rules:\n  - proto: tcp\n    ports: [80, 443]\n    cidr_ip: 10.0.0.0/8\n";

fn plan(rig: &Rig, bytes: impl AsRef<[u8]>) -> Value {
    rig.write("main.yaml", bytes);
    let checked = rig.run(&["check", "-f", "main.yaml", "-o", "json"]);
    let mut report = checked.exits(1).json();
    report["resources"][0]["location"].take();
    report
}

#[test]
fn every_way_to_save_or_spell_a_file_gives_the_same_plan() {
    let rig = Rig::with_sandbox();
    let clean = plan(&rig, CLEAN);
    assert!(
        clean["resources"][0]["diff"]
            .as_str()
            .unwrap()
            .contains("café: \"1.10\""),
        "{clean:#}"
    );
    let marked = format!("\u{feff}{CLEAN}");
    let as_json = json!([{"kind": "aws.security_group", "name": "web", "description": "Web", "purge_tags": true,
        "tags": {"café": "1.10"}, "rules": [{"proto": "tcp", "ports": [80, 443], "cidr_ip": "10.0.0.0/8"}]}]);
    let variants: [Vec<u8>; 11] = [
        marked.clone().into(),
        CLEAN.replace('\n', "\r\n").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("---\n# nothing\n---\n{CLEAN}---\n").into(),
        CLEAN.replace("[80, 443]", "80,443").into(),
        CLEAN.replace("[80, 443]", "['80', \"443\"]").into(),
        CLEAN
            .replace("tcp", "TCP")
            .replace("aws.security_group", "AWS.Security_Group\nstate: Present")
            .into(),
        CLEAN.replace("true", "Yes").into(),
        CLEAN
            .replace(
                "- proto: tcp\n    ports: [80, 443]",
                "- &rule {ports: 80, cidr_ip: 10.0.0.0/8}\n  - <<: *rule\n    ports: 443",
            )
            .into(),
        format!("{as_json:#}").replace("  ", "\t").into(),
    ];
    for variant in variants {
        assert_eq!(
            plan(&rig, &variant),
            clean,
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
    let piped = rig.run_with_input(&["check", "-f", "-", "-o", "json"], CLEAN);
    assert_eq!(piped.resources()[0]["diff"], clean["resources"][0]["diff"]);
}

#[test]
fn what_is_ambiguous_is_refused_by_its_cause() {
    let rig = Rig::new();
    let cases: [(Vec<u8>, &str); 13] = [
        (format!("```yaml\n{CLEAN}```").into(), "Markdown fence"),
        (
            CLEAN.replace("name: ", "name:\u{a0}").into(),
            "no-break space",
        ),
        (format!("// web\n{CLEAN}").into(), "not //"),
        (
            format!("{CLEAN}name: other").into(),
            "main.yaml:11:1: duplicate",
        ),
        (CLEAN.replace("web", "{{ name }}").into(), "needs quotes"),
        (
            CLEAN.replace("web", "{{ name }}-web").into(),
            "needs quotes",
        ),
        (CLEAN.replace("web", "!Ref web").into(), "the tag !Ref"),
        (CLEAN.replace("\n  café", "\n\tcafé").into(), "not tabs"),
        (
            CLEAN
                .replace(
                    "proto: tcp\n    ports: [80, 443]\n    cidr_ip: 10.0.0.0/8",
                    "{ports: 80,443, cidr_ip: 10.0.0.0/8}",
                )
                .into(),
            "a comma ends the value",
        ),
        (
            CLEAN.chars().map(|character| character as u8).collect(),
            "not UTF-8",
        ),
        (
            CLEAN
                .replace('é', "e")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
            "UTF-16",
        ),
        ("# nothing\n".into(), "there is no document in main.yaml"),
        ("just words".into(), "a document is a map"),
    ];
    for (bytes, cause) in cases {
        rig.write("main.yaml", bytes);
        rig.run(&["validate", "-f", "main.yaml"])
            .exits(2)
            .says(cause);
    }
    rig.run(&["validate", "-f", "nowhere.yaml"])
        .exits(2)
        .says("nowhere.yaml: cannot be read");
    rig.write("empty/readme.txt", "");
    rig.run(&["validate", "-f", "empty"])
        .exits(2)
        .says("there is no document in empty");
}

#[test]
fn values_in_a_definition_stay_as_written() {
    let yaml = "group: shop\npath: ''\ndefinition: {location: x, a: 012345678901, b: 1.10, c: no, d: 1234e567, e: 2017-04-01, f: 1.5, g: true, 1: 0x1F, h: 99999999999999999999999}";
    let rendered = Rig::new()
        .run_on(yaml, &["render", "-o", "json"])
        .exits(0)
        .json();
    let expected = json!({"location": "x", "a": "012345678901", "b": "1.10", "c": "no", "d": "1234e567", "e": "2017-04-01",
        "f": 1.5, "g": true, "1": "0x1F", "h": "99999999999999999999999"});
    assert_eq!(rendered[0]["definition"], expected);
}

#[test]
fn an_account_id_keeps_its_leading_zero() {
    Rig::with_sandbox()
        .check(&format!("{CLEAN}account: 012345678901"))
        .exits(2)
        .says("012345678901");
}

#[test]
fn a_folder_is_read_recursively_in_sorted_order_and_each_file_once() {
    let rig = Rig::new();
    let group = |name| {
        format!(
            "{{\"group\": \"{name}\", \"path\": \"\", \"definition\": {{\"location\": \"x\"}}}}"
        )
    };
    for name in ["b.YML", "a/z.json", "c.yaml", ".hidden/x.yaml", "notes.txt"] {
        rig.write(format!("all/{name}"), group(name.replace(['/', '.'], "")));
    }
    rig.write("all/empty.yaml", "");
    let rendered = rig
        .run(&[
            "render",
            "-f",
            "all",
            "-f",
            "all/c.yaml",
            "--query",
            "[].group",
        ])
        .exits(0)
        .json();
    assert_eq!(rendered, json!(["azjson", "bYML", "cyaml"]));
}

#[test]
fn a_slip_inside_a_definition_is_an_error_and_a_written_null_still_removes() {
    let rig = Rig::with_sandbox();
    let group = |tags: &str| {
        format!("group: shop\npath: ''\ndefinition:\n  location: westeurope\n  tags:{tags}\n")
    };
    rig.apply(&group("\n    team: red")).exits(0);
    rig.assert_refused(
        &group("\n  team: red"),
        &[],
        "main.yaml:5:3: `tags` has no value",
    );
    rig.assert_refused(&group(" {team: }"), &[], "`team` has no value");
    rig.assert_refused(
        &group(" {1: a, '1': b}"),
        &[],
        "the key `1` is written twice",
    );
    for null in [" null", " ~"] {
        rig.check(&group(null)).exits(1).says("-  team: red");
    }
}

#[test]
fn an_unquoted_password_that_yaml_misreads_is_not_repeated() {
    for password in [
        "!hunter2",
        "!!hunter2",
        "*hunter2",
        "&hunter2",
        "!hunter2{x",
    ] {
        let yaml = format!("group: shop\npath: ''\ndefinition:\n  password: {password}\n");
        Rig::new()
            .validate(&yaml)
            .exits(2)
            .says("main.yaml:4")
            .never_says("hunter2");
    }
}

#[test]
fn a_long_number_and_a_steering_character_survive_the_cloud_and_an_export() {
    let rig = Rig::with_sandbox();
    let yaml = "- {group: shop, path: '', definition: {location: westeurope}}\n\
                - {group: shop, path: /providers/Example.Things/things/one, api_version: 2020-01-01, \
                   definition: {location: westeurope, tags: {\"k\\u202e\": \"a\\u202eb\", c: !unsafe \"{{ \\u202e\"}, properties: {size: 449.49106478873813}}}";
    let address = rig.converge_by(yaml, "create")["address"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        rig.sandbox()
            .writes()
            .iter()
            .any(|write| write.body.contains("449.49106478873813"))
    );
    let exported = rig
        .run(&["export", &address, "--api-version", "2020-01-01"])
        .exits(0);
    rig.check(
        &exported
            .never_says("\u{202e}")
            .says("449.49106478873813")
            .stdout,
    )
    .exits(0);
}
