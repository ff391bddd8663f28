//! One guarantee of the engine in each test.

use serde_json::{Value, json};

use super::fake::{Fake, finish};
use crate::engine::Sides;
use crate::engine::plan::Change;
use crate::load::UnknownPaths;
use crate::report::Action::{self, Create, Delete, Post, Replace, Skipped, Update};
use crate::report::Report;

const NO_WRITES: [&str; 0] = [];

fn actions(report: &Report) -> Vec<Action> {
    let resources = report.resources.iter();
    resources.map(|resource| resource.action).collect()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[track_caller]
fn assert_fails(report: &Report, index: usize, message: &str) {
    assert!(report.failed, "{report:#?}");
    let error = report.resources[index].error.as_ref();
    assert_contains(error.map_or("", |error| &error.message), message);
}

/// Applies the documents, which must succeed and leave nothing to do, and gives the writes.
async fn converge(fake: &Fake, yaml: &str) -> Vec<String> {
    let applied = fake.apply(yaml).await;
    assert!(!applied.failed, "{applied:#?}");
    let again = fake.check(yaml).await;
    assert!(!again.changed && !again.failed, "{again:#?}");
    fake.take_log()
}

fn field(fake: &Fake, path: &str, name: &str) -> Value {
    fake.world().resources[path][name].clone()
}

#[tokio::test]
async fn a_resource_is_created_updated_and_deleted_once_each() {
    let fake = Fake::with("{}");
    for (yaml, action, diff) in [
        ("{path: /a, definition: {size: 1}}", Create, "+size: 1"),
        (
            "{path: /a, definition: {size: 2}}",
            Update,
            "-size: 1\n+size: 2",
        ),
        ("{path: /a, state: absent}", Delete, "-size: 2"),
    ] {
        let checked = fake.check(yaml).await;
        assert_eq!(actions(&checked), [action]);
        assert_contains(&checked.resources[0].diff, diff);
        assert_eq!(fake.take_log(), NO_WRITES);
        assert_eq!(converge(&fake, yaml).await, [format!("{action:?} /a")]);
        assert_eq!(actions(&fake.apply(yaml).await), [Action::None]);
        assert_eq!(fake.take_log(), NO_WRITES);
    }
}

#[tokio::test]
async fn an_action_is_sent_once_by_each_apply_and_never_by_check() {
    let fake = Fake::with("/a: {}");
    let yaml = "{path: /a, state: special-post, definition: {size: 1}}";
    assert_eq!(actions(&fake.check(yaml).await), [Post]);
    assert_eq!(converge(&fake, yaml).await, ["Post /a"]);
    assert_eq!(converge(&fake, yaml).await, ["Post /a"]);
}

#[tokio::test]
async fn an_immutable_field_stops_the_whole_run_unless_replace_is_set() {
    let fake = Fake::with("/a: {zone: east}");
    let yaml = "
- {path: /b}
- {path: /a, definition: {zone: west}, replace: false}";
    let refused = fake.apply(yaml).await;
    assert_fails(&refused, 1, "zone cannot change in place");
    assert_eq!(fake.take_log(), NO_WRITES);

    let yaml = "{path: /a, definition: {zone: west}, replace: true}";
    assert_eq!(actions(&fake.check(yaml).await), [Replace]);
    assert_eq!(converge(&fake, yaml).await, ["Delete /a", "Create /a"]);
}

#[tokio::test]
async fn parents_references_and_results_order_creates_and_deletes() {
    let fake = Fake::with("{}");
    let yaml = "
- {path: /d, definition: {host: '{{ c.response.id }}'}, state: present}
- {path: /c, definition: {uses: /a/b}, register: c, state: present}
- {path: /a/b, state: present}
- {path: /a, state: present}";
    let creates = ["Create /a", "Create /a/b", "Create /c", "Create /d"];
    assert_eq!(converge(&fake, yaml).await, creates);
    assert_eq!(field(&fake, "/d", "host"), "c-v1");

    let reversed: Vec<_> = yaml.lines().rev().collect();
    let yaml = reversed.join("\n").replace("present", "absent");
    let deletes = ["Delete /d", "Delete /c", "Delete /a/b", "Delete /a"];
    assert_eq!(converge(&fake, &yaml).await, deletes);
}

#[tokio::test]
async fn a_failure_skips_its_dependants_and_no_others() {
    let fake = Fake::with("{}");
    let yaml = "
- {path: /a, definition: {uses: /missing}}
- {path: /a/b, register: b}
- {path: /c, depends_on: b}
- {path: /d}";
    let applied = fake.apply(yaml).await;
    assert_fails(&applied, 0, "/missing");
    assert_eq!(actions(&applied)[1..], [Skipped, Skipped, Create]);
    assert_contains(&applied.resources[2].notes[0], "/a failed");
    assert_eq!(fake.take_log(), ["Create /d"]);
}

#[tokio::test]
async fn loop_items_keep_their_identity_when_they_wait_for_a_dependency() {
    // The items have one address, so only their position tells them apart.
    let fake = Fake::with("/a: {}");
    let yaml = "
- {path: /b, register: b}
- {path: /a, state: special-post, definition: {key: '{{ item }}'}, loop: [one, two], depends_on: b}
- {path: /a, state: special-post, definition: {key: '{{ item }}'}, loop: [three, four]}";
    assert!(!fake.apply(yaml).await.failed);
    let log = fake.world().log;
    let keys: Vec<_> = log
        .iter()
        .filter_map(|write| write.body.get("key"))
        .collect();
    assert_eq!(keys, ["one", "two", "three", "four"]);
}

#[tokio::test]
async fn a_loop_registers_its_results_in_written_order() {
    let fake = Fake::with("/two: {}");
    let yaml = "
- {path: '/{{ item }}', loop: [one, two], register: all, depends_on: b}
- {path: /b, register: b}
- path: /c
  definition: {first: '{{ all.results[0].response.id }}', second: '{{ all.results[1].response.id }}'}";
    let diff = &fake.check(yaml).await.resources[3].diff;
    assert_contains(diff, "+first: (known after apply)\n+second: two-v1");
    converge(&fake, yaml).await;
    assert_eq!(field(&fake, "/c", "first"), "one-v1");
    assert_eq!(field(&fake, "/c", "second"), "two-v1");
}

#[tokio::test]
async fn a_when_over_an_unknown_result_is_shown_and_decided_by_apply() {
    let fake = Fake::with("{/b: {}, /c: {}}");
    let yaml = "
- {path: /a, register: a}
- {path: /b, state: absent, when: a.response.id == 'a-v1'}
- {path: /c, state: absent, when: a.response.id != 'a-v1'}";
    let checked = fake.check(yaml).await;
    assert_eq!(actions(&checked), [Create, Delete, Delete]);
    assert!(checked.resources[1].conditional && checked.resources[2].conditional);
    assert_eq!(converge(&fake, yaml).await, ["Create /a", "Delete /b"]);
}

#[tokio::test]
async fn a_live_value_that_reads_like_the_placeholder_is_known() {
    let fake = Fake::with("{/a: {note: (known after apply)}, /b: {}}");
    let yaml = "
- {path: /a, register: a}
- {path: /b, state: absent, when: a.response.note == 'old'}";
    assert_eq!(actions(&fake.check(yaml).await), [Action::None, Skipped]);
    assert_eq!(converge(&fake, yaml).await, NO_WRITES);
}

#[tokio::test]
async fn a_read_that_follows_a_write_is_not_known_in_the_plan() {
    let fake = Fake::with("{/a: {size: 1}, /b: {size: 1}, /c: {}}");
    let yaml = "
- {path: /a, definition: {size: 2}}
- {path: /a, state: check, register: a}
- {path: /b, definition: {size: '{{ a.response.size }}'}}
- {path: /c, state: absent, when: a.response.size == 2}";
    let checked = fake.check(yaml).await;
    assert_eq!(actions(&checked)[2..], [Update, Delete]);
    assert!(checked.resources[3].conditional);
    assert_eq!(converge(&fake, yaml).await.len(), 3);
    assert_eq!(field(&fake, "/b", "size"), 2);
}

#[tokio::test]
async fn whether_an_ignored_write_fails_is_not_known_in_the_plan() {
    let fake = Fake::with("/b: {}");
    let yaml = "
- {path: /missing, state: special-post, ignore_errors: true, register: action}
- {path: /b, state: absent, when: action is failed}";
    assert_eq!(actions(&fake.check(yaml).await), [Post, Delete]);
    assert_eq!(converge(&fake, yaml).await, ["Delete /b"]);
}

#[tokio::test]
async fn a_delete_that_the_plan_did_not_show_is_never_sent() {
    let fake = Fake::with("{/a: {level: 1}, /b: {}}");
    let yaml = "
- {path: /a, definition: {size: 1}, register: a}
- {path: /b, state: absent, when: a.response.level == 2}";
    fake.edit(|world| {
        world.interference = Some(|all| all.get_mut("/a").unwrap()["level"] = 2.into())
    });
    assert_fails(&fake.apply(yaml).await, 1, "the plan did not show");
    assert_eq!(fake.take_log(), ["Update /a"]);
}

#[tokio::test]
async fn a_kept_child_stops_the_delete_of_its_parent() {
    for parent in [
        "path: /a, when: x.changed",
        "path: /a, when: x.response.id != ''",
        "path: \"{{ x.response.id | ternary('/a', '/c') }}\"",
    ] {
        let fake = Fake::with("{/a: {}, /a/b: {}}");
        let yaml = format!(
            "[{{{parent}, state: absent, cascade: true}}, {{path: /a/b}}, {{path: /x, register: x}}]"
        );
        assert_fails(&fake.apply(&yaml).await, 0, "/a/b lies inside /a");
        assert!(fake.world().resources.contains_key("/a/b"));
    }
}

#[tokio::test]
async fn a_child_that_may_not_be_created_again_needs_cascade() {
    for child in [
        "when: a.response.zone == 'west'",
        "ignore_errors: true, definition: {size: '{{ x.response.typo }}'}",
    ] {
        let fake = Fake::with("{/a: {zone: east}, /a/b: {}, /x: {}}");
        let yaml = format!(
            "
- {{path: /a, definition: {{zone: west}}, replace: true, register: a}}
- {{path: /a/b, {child}}}
- {{path: /x, register: x}}"
        );
        assert_fails(&fake.apply(&yaml).await, 0, "do not declare: /a/b");
        assert_eq!(fake.take_log(), NO_WRITES);
    }
}

#[tokio::test]
async fn a_resource_whose_address_is_unknown_may_be_replaced() {
    let fake = Fake::with("/a-v1: {zone: east}");
    let yaml = "
- {path: /a, register: a}
- {path: '/{{ a.response.id }}', definition: {zone: west}, replace: true}";
    let checked = fake.check(yaml).await;
    assert_contains(&checked.resources[1].notes[0], "may replace");
    let writes = ["Create /a", "Delete /a-v1", "Create /a-v1"];
    assert_eq!(converge(&fake, yaml).await, writes);
}

#[tokio::test]
async fn deleting_an_undeclared_child_needs_cascade() {
    let fake = Fake::with("{/a: {}, /a/b: {}}");
    let refused = fake.apply("{path: /a, state: absent}").await;
    assert_fails(&refused, 0, "the files do not delete: /a/b");
    assert_eq!(fake.take_log(), NO_WRITES);

    let yaml = "{path: /a, state: absent, cascade: true}";
    assert_contains(&fake.check(yaml).await.resources[0].diff, "--- live /a/b");
    assert_eq!(converge(&fake, yaml).await, ["Delete /a"]);
}

#[tokio::test]
async fn a_child_whose_delete_may_be_skipped_needs_cascade() {
    for when in ["c.response.size == 2", "c.response.id == 'other'"] {
        let fake = Fake::with("{/a: {}, /a/b: {}}");
        let yaml = format!(
            "
- {{path: /c, definition: {{size: 1}}, register: c}}
- {{path: /a/b, state: absent, when: {when}}}
- {{path: /a, state: absent}}"
        );
        assert_fails(&fake.apply(&yaml).await, 2, "do not delete: /a/b");
        assert_eq!(fake.take_log(), NO_WRITES);
    }
}

#[tokio::test]
async fn a_replacement_plans_its_children_as_creates() {
    let fake = Fake::with("{/a: {zone: east}, /a/b: {size: 1}, /a/c: {}}");
    let yaml = "
- {path: /a, definition: {zone: west}, replace: true, cascade: false}
- {path: /a/b, definition: {size: 1}}";
    assert_fails(&fake.apply(yaml).await, 0, "do not declare: /a/c");

    let yaml = &yaml.replace("cascade: false", "cascade: true");
    let checked = fake.check(yaml).await;
    assert_eq!(actions(&checked), [Replace, Create]);
    assert_contains(&checked.resources[0].diff, "--- live /a/c");
    assert_contains(&checked.resources[1].notes[0], "created again");
    let writes = ["Delete /a", "Create /a", "Create /a/b"];
    assert_eq!(converge(&fake, yaml).await, writes);
}

#[tokio::test]
async fn a_replacement_first_deletes_the_dependants_that_allow_it() {
    let fake = Fake::with("{/a: {zone: east}, /b: {host: a-v1}}");
    let yaml = "
- {path: /a, definition: {zone: west}, replace: true, register: a}
- {path: /b, definition: {host: '{{ a.response.id }}'}, replace: false}";
    assert_fails(&fake.apply(yaml).await, 0, "while /b is in it");

    let yaml = &yaml.replace("replace: false", "replace: true");
    assert_eq!(actions(&fake.check(yaml).await), [Replace, Replace]);
    let writes = ["Delete /b", "Delete /a", "Create /a", "Create /b"];
    assert_eq!(converge(&fake, yaml).await, writes);
    assert_eq!(field(&fake, "/b", "host"), "a-v2");
}

#[tokio::test]
async fn what_is_deleted_first_takes_its_children_only_as_shown() {
    let live = "{/a: {zone: east}, /b: {host: a-v1}, /b/c: {}, /b/d: {}}";
    let yaml = "
- {path: /a, definition: {zone: west}, replace: true, register: a}
- {path: /b, definition: {host: '{{ a.response.id }}'}, replace: true, cascade: false}
- {path: /b/c}";
    let fake = Fake::with(live);
    assert_fails(&fake.check(yaml).await, 0, "do not declare: /b/d");

    let yaml = &yaml.replace("cascade: false", "cascade: true");
    let checked = fake.check(yaml).await;
    assert_eq!(actions(&checked), [Replace, Replace, Create]);
    assert_contains(&checked.resources[1].diff, "--- live /b/d");
    let writes = [
        "Delete /b",
        "Delete /a",
        "Create /a",
        "Create /b",
        "Create /b/c",
    ];
    assert_eq!(converge(&fake, yaml).await, writes);
}

#[tokio::test]
async fn what_is_pinned_to_a_child_of_a_replacement_is_deleted_first() {
    let fake = Fake::with("{/a: {zone: east}, /a/b: {}, /c: {host: b-v1}}");
    let yaml = "
- {path: /a, definition: {zone: west}, replace: true}
- {path: /a/b, register: b}
- {path: /c, definition: {host: '{{ b.response.id }}'}, replace: true}";
    assert_eq!(actions(&fake.check(yaml).await), [Replace, Create, Replace]);
    let writes = [
        "Delete /c",
        "Delete /a",
        "Create /a",
        "Create /a/b",
        "Create /c",
    ];
    assert_eq!(converge(&fake, yaml).await, writes);
}

#[tokio::test]
async fn a_replacement_waits_for_the_delete_that_releases_it() {
    let fake = Fake::with("{/a: {zone: east}, /b: {host: a-v1}}");
    let yaml = "
- {path: /a, definition: {zone: west}, replace: true}
- {path: /b, state: absent}";
    let writes = ["Delete /b", "Delete /a", "Create /a"];
    assert_eq!(converge(&fake, yaml).await, writes);
}

#[tokio::test]
async fn an_unknown_immutable_value_shows_as_may_replace() {
    let yaml = "
- {path: /a, register: a}
- {path: /b, definition: {zone: '{{ a.response.id }}'}, replace: true}";
    let replaced = ["Create /a", "Delete /b", "Create /b"];
    for (zone, writes) in [("east", &replaced[..]), ("a-v1", &replaced[..1])] {
        let fake = Fake::with(&format!("/b: {{zone: {zone}}}"));
        let checked = fake.check(yaml).await;
        assert_eq!(actions(&checked), [Create, Replace]);
        assert_contains(&checked.resources[1].notes[0], "may replace: zone");
        assert_eq!(converge(&fake, yaml).await, writes);
    }
}

#[tokio::test]
async fn a_delete_waits_for_the_update_that_releases_it() {
    for reference in ["/old", "old-v1", "/old/new"] {
        let live = format!("{{/old: {{}}, /old/new: {{}}, /a: {{uses: {reference}}}}}");
        let fake = Fake::with(&live);
        let yaml = "
- {path: /old, state: absent, cascade: true}
- {path: /a, definition: {uses: /new}}
- {path: /new}";
        let writes = ["Create /new", "Update /a", "Delete /old"];
        assert_eq!(converge(&fake, yaml).await, writes);
    }
}

#[tokio::test]
async fn a_bound_plan_refuses_a_write_that_it_did_not_show() {
    let yaml = "
- {path: /a, definition: {size: 1}}
- {path: /b, definition: {size: 2}}
- {path: /c, definition: {size: 2}}";
    let fake = Fake::with("{/a: {size: 1}, /b: {size: 1}, /c: {size: 1}}");
    let run = fake.plan(yaml, true).await.unwrap();
    fake.edit(|world| {
        for (path, name) in [("/a", "size"), ("/b", "size"), ("/c", "other")] {
            let fields = world.resources.get_mut(path).unwrap();
            fields.insert(name.into(), 3.into());
        }
    });
    let applied = finish(run).await;
    assert_fails(&applied, 0, "the plan did not show");
    assert_fails(&applied, 1, "the plan did not show");
    assert_eq!(fake.take_log(), ["Update /c"]);
}

#[tokio::test]
async fn a_bound_delete_refuses_a_child_that_came_after_the_plan() {
    let fake = Fake::with("/a: {}");
    let yaml = "{path: /a, state: absent, cascade: true}";
    let run = fake.plan(yaml, true).await.unwrap();
    fake.edit(|world| world.add("/a/b", json!({})));
    assert_fails(&finish(run).await, 0, "the plan did not show");
    assert_eq!(fake.take_log(), NO_WRITES);
}

#[test]
fn a_change_covers_only_what_it_showed() {
    let change = |action, before, after| Change {
        id: Some("/a".into()),
        action,
        diffs: vec![Sides::new(before, after)],
        ..Change::default()
    };
    let update = |before, after| change(Update, before, after);
    let shown = update(
        json!({"a": 1, "b": 1, "l": [1, 2]}),
        json!({"a": 2, "b": 1, "l": [1, 3]}),
    );
    for (covered, why, before, after) in [
        (true, "a part of it", json!({"a": 1}), json!({"a": 2})),
        (
            true,
            "drift elsewhere",
            json!({"a": 1, "b": 5}),
            json!({"a": 2, "b": 5}),
        ),
        (
            true,
            "an item that stays",
            json!({"l": [2, 9]}),
            json!({"l": [3, 9]}),
        ),
        (false, "another new value", json!({"a": 1}), json!({"a": 3})),
        (false, "another old value", json!({"a": 3}), json!({"a": 2})),
        (false, "another field", json!({"b": 5}), json!({"b": 1})),
        (false, "a new field", json!({}), json!({"c": 1})),
        (
            false,
            "another removed item",
            json!({"l": [1, 2]}),
            json!({"l": [3]}),
        ),
    ] {
        assert_eq!(shown.covers(&update(before, after)), covered, "{why}");
    }
    for action in [Create, Replace, Delete, Post] {
        let fresh = Change {
            action,
            ..shown.clone()
        };
        assert!(!shown.covers(&fresh), "{action:?}");
    }
    let id = Some("/b".into());
    assert!(!shown.covers(&Change {
        id,
        ..shown.clone()
    }));
    assert!(shown.covers(&Change::default()));

    let mut unknown = shown.clone();
    unknown.diffs[0].unknown_paths = UnknownPaths::at(&["a"]);
    assert!(unknown.covers(&update(json!({"a": 1}), json!({"a": 7}))));
    assert!(!unknown.covers(&update(json!({"b": 1}), json!({"b": 7}))));

    let deferred = Change {
        deferred: true,
        ..change(Create, Value::Null, json!({}))
    };
    assert!(deferred.covers(&change(Create, Value::Null, json!({"a": 1}))));
    assert!(!deferred.covers(&update(json!({"a": 1}), json!({"a": 2}))));
    assert!(!deferred.covers(&change(Replace, json!({"a": 1}), json!({"a": 2}))));
}

#[tokio::test]
async fn a_lagging_read_repeats_no_write() {
    for (live, writes) in [
        ("{}", &["Create /a"][..]),
        ("/a: {zone: west}", &["Update /a"]),
        ("/a: {zone: east}", &["Delete /a", "Create /a"]),
    ] {
        let fake = Fake::with(live);
        fake.edit(|world| world.read_lag = 2);
        let yaml = "{path: /a, definition: {size: 2, zone: west}, replace: true}";
        let applied = fake.apply(yaml).await;
        let resource = &applied.resources[0];
        assert!(
            !applied.failed && resource.warnings.is_empty(),
            "{applied:#?}"
        );
        assert_eq!(resource.response["size"], 2);
        assert_eq!(fake.take_log(), writes);
    }
}

#[tokio::test]
async fn interference_stops_the_run_and_leaves_the_other_change() {
    let fake = Fake::with("/a: {size: 1, port: 443}");
    fake.edit(|world| {
        world.interference = Some(|all| all.get_mut("/a").unwrap()["port"] = 8443.into());
    });
    let yaml = "{kind: exclusive, path: /a, definition: {size: 2, port: 443}}";
    assert_fails(&fake.apply(yaml).await, 0, "someone else changed it");
    assert_eq!(fake.take_log(), ["Update /a"]);
    assert_eq!(field(&fake, "/a", "port"), 8443);
}
