use serde_json::json;

use super::*;

#[test]
fn later_variables_win_and_var_wins_over_all() {
    let mut rig = rig_with_group();
    rig.env("REGION_CODE", "we");
    rig.write("a.yaml", "one: a\ntwo: a\nthree: a\nversion: 1.10");
    rig.write("b.json", r#"{"two": "b", "three": "b"}"#);
    let tags = "t: '{{ one }}{{ two }}{{ three }}-{{ env.REGION_CODE }}', v: '{{ version }}', s: '{{ subscription_id[:8] }}'";
    rig.run_on(
        &identity("app", tags, ""),
        &[
            "apply", "--var", "three=c", "--vars", "a.yaml", "--vars", "b.json",
        ],
    )
    .exits(0);
    assert_eq!(
        tags_of(&rig, "app"),
        json!({"t": "abc-we", "v": "1.10", "s": "00000000"})
    );
}

#[test]
fn a_value_is_never_evaluated_again_and_cannot_change_the_structure() {
    let rig = rig_with_group();
    let text = "{{ 7 * 7 }}\nstate: absent";
    let first = identity(
        "first",
        "t: '{{ text }}', raw: !unsafe '{{ x }}'",
        "register: first",
    );
    let second = identity("second", "t: '{{ first.response.tags.t }}'", "");
    rig.run_on(
        &(first + &second),
        &["apply", "--var", &format!("text={text}")],
    )
    .exits(0);
    assert_eq!(tags_of(&rig, "first"), json!({"t": text, "raw": "{{ x }}"}));
    assert_eq!(tags_of(&rig, "second"), json!({"t": text}));
}

#[test]
fn an_undefined_name_is_an_error_before_any_request() {
    let rig = rig_with_group();
    let yaml = identity("fine", "", "") + &identity("app", "t: '{{ stgae }}'", "");
    rig.run_on(&yaml, &["apply", "--var", "stage=x"])
        .exits(2)
        .says("main.yaml:10:")
        .says("did you mean `stage`");
    rig.apply(&identity("app", "t: '{{ env.NOT_SET }}'", ""))
        .exits(2)
        .says("NOT_SET is not set");
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn a_loop_repeats_a_document_and_when_skips_items() {
    let rig = rig_with_group();
    let looped = identity(
        "app-{{ item.name }}",
        "",
        "loop: [{name: a, wanted: true}, {name: b, wanted: 'no'}]\nwhen: item.wanted\nregister: apps",
    );
    let user = identity(
        "user",
        "made: \"{{ apps.results | selectattr('changed') | map(attribute='response.name') | join(',') }}\"",
        "",
    );
    assert_eq!(
        actions(&rig.apply_json(&(looped + &user)).exits(0).json()),
        ["create", "skipped", "create"]
    );
    assert_eq!(tags_of(&rig, "user"), json!({"made": "app-a"}));
}

#[test]
fn false_on_the_command_line_or_in_the_environment_is_false() {
    let mut rig = rig_with_group();
    rig.env("WANTED", "False");
    let yaml = identity("one", "", "when: wanted") + &identity("two", "", "when: env.WANTED");
    rig.run_on(&yaml, &["apply", "--var", "wanted=false"])
        .exits(0)
        .says("2 skipped");
    assert!(rig.sandbox().take_requests().is_empty());
}

#[test]
fn omit_removes_a_key() {
    let rig = rig_with_group();
    rig.apply(&identity("app", "a: x, b: '{{ b | default(omit) }}'", ""))
        .exits(0);
    assert_eq!(tags_of(&rig, "app"), json!({"a": "x"}));
}

#[test]
fn render_prints_documents_that_mean_the_same() {
    let rig = rig_with_group();
    let yaml = identity("app-{{ item }}", "t: '{{ text }}'", "loop: [a, b]")
        + &identity("first", "", "register: first")
        + &identity("user", "t: '{{ stage }}-{{ first.response.name }}'", "");
    let rendered = rig
        .run_on(
            &yaml,
            &["render", "--var", "text={{ x }}", "--var", "stage=test"],
        )
        .exits(0)
        .says("app-b")
        .never_says("item");
    assert!(rig.sandbox().take_requests().is_empty());
    rig.apply(&rendered.stdout).exits(0);
    assert_eq!(tags_of(&rig, "app-a"), json!({"t": "{{ x }}"}));
    assert_eq!(tags_of(&rig, "user"), json!({"t": "test-first"}));
}

#[test]
fn a_rendered_mask_is_never_sent_as_the_value() {
    let rig = rig_with_group();
    let rendered = rig
        .run_on(
            &identity("app", "t: '{{ \"hunter22\" | secret }}'", ""),
            &["render"],
        )
        .exits(0)
        .never_says("hunter22");
    rig.apply(&rendered.stdout).exits(2).says("holds the mask");
}
