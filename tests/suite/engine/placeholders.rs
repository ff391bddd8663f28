//! Unknown and secret are properties of a value. Text that looks like a placeholder is only text.

use serde_json::json;

use super::*;

/// Somebody else's identity `flag`, whose tag `note` reads like a placeholder, and a document that reads it.
fn flag(rig: &Rig, note: &str) -> String {
    let path = "ManagedIdentity/userAssignedIdentities/flag";
    let body = json!({"location": "westeurope", "tags": {"note": note}});
    rig.sandbox().azure("PUT", &azure_id(path), body).ok();
    azure(path, "state: check\nregister: flag")
}

#[test]
fn a_live_tag_that_reads_known_after_apply_leaves_a_false_when_false() {
    let rig = rig_with_group();
    rig.apply(&identity("app", "", "")).exits(0);
    let yaml = flag(&rig, "(known after apply)")
        + &identity(
            "app",
            "",
            "state: absent\nwhen: flag.response.tags.note == 'expired'",
        );
    let report = rig.apply_json(&yaml).exits(0).json();
    assert!(identity_exists(&rig, "app"));
    assert_eq!(actions(&report), ["read", "skipped"]);
    rig.check(&yaml).exits(0);
}

#[test]
fn a_live_value_that_reads_like_a_placeholder_is_copied_as_it_is() {
    for note in ["(known after apply)", "the (secret) sauce"] {
        let rig = rig_with_group();
        rig.converge(
            &(flag(&rig, note) + &identity("app", "copy: '{{ flag.response.tags.note }}'", "")),
        );
        assert_eq!(tags_of(&rig, "app"), json!({"copy": note}));
    }
}

#[track_caller]
fn assert_written_as_it_is(text: &str) {
    let rig = rig_with_group();
    let yaml = identity("app", &format!("note: '{text}'"), "")
        + &format!(
            "kind: aws.security_group\nname: web\ndescription: '{text}'\nrules: []\n---\n\
             kind: gcp.firewall\nname: web\ndescription: '{text}'\nallowed: tcp:443\nsource_ranges: 10.0.0.0/8\n"
        );
    rig.converge(&yaml);
    assert_eq!(tags_of(&rig, "app"), json!({"note": text}));
    for cloud in ["aws", "gcp"] {
        assert_eq!(firewalls(&rig, cloud, "web")[0]["description"], text);
    }
}

#[test]
fn a_description_may_hold_the_word_secret_in_brackets() {
    assert_written_as_it_is("Serves the (secret) menu");
}

#[test]
fn a_description_may_hold_known_after_apply_in_brackets() {
    assert_written_as_it_is("Its address is (known after apply)");
}

#[test]
fn a_password_that_is_all_digits_is_masked() {
    for value in ["{{ db_password }}", "pin-{{ db_password }}"] {
        let rig = Rig::with_sandbox();
        let definition = json!({"Name": "database", "Type": "String", "Value": value});
        let yaml = aws("SSM::Parameter", &format!("definition: {definition}"));
        let commands: [(&[&str], i32); 5] = [
            (&["check"], 1),
            (&["check", "-o", "json"], 1),
            (&["render"], 0),
            (&["apply", "-vv"], 0),
            (&["apply", "-o", "json"], 0),
        ];
        for (command, code) in commands {
            rig.run_on(
                &yaml,
                &[command, &["--var", "db_password=84629173"]].concat(),
            )
            .exits(code)
            .never_says("84629173");
        }
        assert!(rig.sandbox().state().to_string().contains("84629173"));
    }
}
