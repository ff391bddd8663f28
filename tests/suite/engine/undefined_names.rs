//! A misspelt name is an error, whatever else its expression holds.

use serde_json::json;

use super::*;

#[track_caller]
fn assert_typo_is_refused(conditions: &[&str]) {
    let rig = rig_with_group();
    rig.apply(&identity("app", "", "")).exits(0);
    for condition in conditions {
        let yaml = identity(
            "app",
            "",
            &format!("state: absent\nwhen: {}", json!(condition)),
        );
        rig.assert_refused(&yaml, &["--var", "stage=prod"], "stgae");
        rig.run_on(&yaml, &["validate", "--var", "stage=prod"])
            .exits(2)
            .says("stgae");
    }
    assert!(identity_exists(&rig, "app"));
}

#[test]
fn a_default_for_one_name_does_not_excuse_another() {
    assert_typo_is_refused(&[
        "stgae != 'prod' and cleanup | default(true)",
        "stgae != 'prod' and cleanup | d(true)",
        "stgae != cleanup | default('prod')",
    ]);
}

#[test]
fn testing_whether_one_name_is_defined_does_not_excuse_another() {
    assert_typo_is_refused(&[
        "stgae != 'prod' and cleanup is undefined",
        "stage is defined and stgae != 'prod'",
    ]);
}

#[test]
fn the_word_default_in_a_string_or_a_field_excuses_nothing() {
    assert_typo_is_refused(&[
        "stgae != 'default'",
        "stgae != 'd'",
        "stgae not in ['prod', 'defined']",
        "stgae != {'d': 'prod'}.d",
    ]);
}

#[test]
fn an_attribute_that_no_item_has_is_refused() {
    assert_typo_is_refused(&[
        "[{'stage': stage}] | selectattr('stgae', 'equalto', 'prod') | list == []",
        "[{'stage': stage}] | rejectattr('stgae') | list != []",
    ]);
    let rig = rig_with_group();
    let tag = "count: \"{{ [{'a': 1}, {}] | selectattr('a', 'eq', 1) | length }} \
               {{ [{}] | selectattr('a', 'defined') | length }}\"";
    rig.apply(&identity("app", tag, "")).exits(0);
    assert_eq!(tags_of(&rig, "app"), json!({"count": "1 0"}));
}

#[test]
fn a_misspelt_name_beside_a_default_is_refused_in_a_value_too() {
    let tag = "size: \"{{ 'large' if stgae == 'prod' else size | default('small') }}\"";
    rig_with_group().assert_refused(&identity("app", tag, ""), &["--var", "stage=prod"], "stgae");
}

#[test]
fn a_name_that_has_a_default_or_a_test_of_its_own_may_be_undefined() {
    let rig = rig_with_group();
    let tags = "a: \"{{ size | default('small') }}\", b: \"{{ sizes.web.disk | d('ssd') }}\", \
                c: \"{{ owner if owner is defined else 'nobody' }}\"";
    let when = "when: not (cleanup is defined and cleanup == 'all')";
    rig.apply(&identity("app", tags, when)).exits(0);
    assert_eq!(
        tags_of(&rig, "app"),
        json!({"a": "small", "b": "ssd", "c": "nobody"})
    );
}

#[test]
fn a_misspelt_name_beside_a_default_is_refused_in_an_ansible_task_too() {
    let tasks = "- geekq.azbare.resource: {group: shop, path: '', state: absent}\n  \
                 when: stgae != 'prod' and cleanup | default(true)";
    rig_with_group().assert_refused(tasks, &["--var", "stage=prod"], "stgae");
}
